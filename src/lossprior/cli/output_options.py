"""The options that write files: the saved prior, and the report."""

from __future__ import annotations

import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import lossprior as lp
from lossprior.errors import InputError
from lossprior.export.saving.files import writable


def add_options(parser: ArgumentParser) -> None:
    """Add the files to write."""
    add = parser.add_argument_group("files to write").add_argument
    add("--save", metavar="FILE", help="the result and its rows as JSON, for a later --prior")
    add("--report", metavar="FILE", help="one self-contained HTML page")


def _is_same_file(output: Path, other: str) -> bool:
    """Say whether two names, or a name and standard input, lead to one file."""
    with suppress(OSError, ValueError):
        status = os.fstat(sys.stdin.fileno()) if other == "-" else Path(other).stat()
        return os.path.samestat(output.stat(), status)
    return output == Path(os.path.realpath(other))


def check_options(args: Namespace) -> None:
    """Refuse, before anything slow, an output that cannot be written or is also an input."""
    taken = {"the data": getattr(args, "file", None), "--prior": args.prior}
    taken |= {"--earlier": getattr(args, "earlier", None), "--vague": args.vague}
    for option, name in (("--save", args.save), ("--report", args.report)):
        if name is None:
            continue
        if name == "-":
            raise InputError(f"{option} needs a file's name, since the summary is printed.")
        output = writable(name)
        for role, other in taken.items():
            if other is not None and _is_same_file(output, other):
                raise InputError(
                    f"{option} {name} would overwrite the file of {role}. Give another name."
                )
        taken[option] = name


def write(args: Namespace, result: lp.Prior, derived: Mapping[str, Any]) -> None:
    """Write the files that were asked for; the report shows the `derived` quantities too."""
    if args.save is not None:
        result.save(args.save)
    if args.report is not None:
        result.report(args.report, derived=derived, command=shlex.join(["lossprior", *args.typed]))
