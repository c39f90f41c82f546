"""The file around a saved prior: its signature, its version and its limits."""

import json
import warnings
from typing import Any, NoReturn

from lossprior.errors import InputError
from lossprior.export.saving.entry import Entry, Json
from lossprior.export.saving.files import as_path, write_whole
from lossprior.export.saving.reading import read_prior
from lossprior.export.saving.writing import write_prior
from lossprior.priors.construction import Construction, Settings

FORMAT, VERSION = "lossprior", 2
MAX_BYTES = 1_000_000_000


def save(construction: Construction, settings: Settings, path: Any, package: Any) -> None:
    """Write the file, once it is known to load."""
    try:
        prior = write_prior(construction, settings)
        text = _laid_out({"format": FORMAT, "version": VERSION, "prior": prior}) + "\n"
        if len(text) > MAX_BYTES:
            raise InputError(f"It takes {len(text):,} bytes, and the limit is {MAX_BYTES:,}.")
        names = _rebuilt(json.loads(text), package, quietly=True).names
        if names != construction.names:
            raise InputError(f"It would come back with other parameters: {names!r:.200}.")
    except RecursionError:
        raise InputError("Cannot save this prior. Its beliefs are nested too deeply.") from None
    except InputError as error:
        raise InputError("Cannot save this prior. " + str(error)) from None
    write_whole(path, text)


def _laid_out(value: Any, indent: str = "") -> str:
    """Return JSON with a line for each member, but each list of numbers on one line."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = (f"{inner}{json.dumps(key)}: {_laid_out(v, inner)}" for key, v in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + _laid_out(v, inner) for v in value) + f"\n{indent}]"
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError(f"{value!r:.60} is neither text nor a finite number.") from None


def _rebuilt(document: Json, package: Any, quietly: bool = False) -> Any:
    root = Entry(document, package)
    with warnings.catch_warnings():
        if quietly:  # The user had these warnings when the prior was stated.
            warnings.simplefilter("ignore")
        prior = read_prior(root["prior"])
    del document["format"], document["version"]
    root.check_all_read()
    return prior


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _distinct(pairs: list[tuple[str, Any]]) -> Json:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


def _parsed(path: Any) -> Any:
    try:
        with as_path(path).open("rb") as file:
            content = b""
            while len(content) <= MAX_BYTES and (more := file.read(len(content) + 2**16)):
                content += more
                if not content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                    return None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    if not content:
        raise InputError(f"{path} is empty. Save the prior again.")
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than a saved prior may be: {MAX_BYTES:,} bytes.")
    try:
        return json.loads(content, parse_constant=_no_constant, object_pairs_hook=_distinct)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not complete, valid JSON ({error!s:.120}). It may have been truncated or "
            "damaged: copy it again, or save the prior again."
        ) from None


def load(path: Any, package: Any) -> Any:
    """Return the `Prior` in a file."""
    document = _parsed(path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(
            f"{path} is not a saved lossprior prior. Give a file that Prior.save or --save wrote; "
            "the output of --json is only a summary."
        )
    version = document.get("version")
    if type(version) is not int or version < 1 or "prior" not in document:
        raise InputError(f"{path} is damaged: it needs a version, such as 1, and a prior.")
    if version > VERSION:
        raise InputError(
            f"{path} is in version {version} of the format, which is newer than this lossprior "
            f"reads (up to {VERSION}). Upgrade lossprior."
        )
    try:
        if version == 1:
            from lossprior.export.saving.migrations import formulas, priors

            formulas.from_version_1(document["prior"])
            priors.from_version_1(document["prior"], package)
        return _rebuilt(document, package)
    except InputError as error:
        raise InputError(f"{path} does not hold a usable prior. {error}") from None
