"""Files that are written whole or not at all."""

import os
import shutil
from pathlib import Path
from typing import Any

from lossprior.errors import InputError


def as_path(path: Any) -> Path:
    """Return a user's file name as a path."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise InputError(f"A path is a file's name, such as 'prior.json', but got {path!r:.60}.")
    return Path(path)


def writable(path: Any) -> Path:
    """Return the file that a name leads to, through any links, if one can be put there."""
    target = Path(os.path.realpath(as_path(path)))
    if os.path.lexists(target) and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device. Give a file's name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission is denied.")
    return target


def write_whole(path: Any, text: str) -> None:
    """Put text in a file. If that fails, an earlier file of the same name is left as it was."""
    target = writable(path)
    draft = target.with_name(f".lossprior-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("x", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            if target.exists():
                shutil.copymode(target, draft)  # A private file stays private.
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)
