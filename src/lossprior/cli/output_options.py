"""The options that write files: the saved prior, plots and the report."""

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
from lossprior.report.display import KINDS

_PICTURES = (".png", ".pdf", ".svg")
_DPI = 150


def add_options(parser: ArgumentParser, is_design: bool = False) -> None:
    """Add the files to write."""
    add = parser.add_argument_group("files to write").add_argument
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--report", metavar="FILE", help="one self-contained HTML page")
    add("--plot", metavar="FILE", help=f"a picture: {', '.join(_PICTURES)}", **repeated)
    if not is_design:
        add(
            "--kind",
            choices=KINDS,
            metavar="KIND",
            help=f"of each --plot in turn, or of the report's first: {', '.join(KINDS)}",
            **repeated,
        )
        add("--x", metavar="COLUMN", help="the predictor to plot against, or to split the rows by")
        add("--save", metavar="FILE", help="the result and its rows as JSON, for a later --prior")
    add("--title", metavar="TEXT", help="of the plots and the report")
    add("--unit", metavar="TEXT", help="the outcome's, such as hours")


def _is_same_file(output: Path, other: str) -> bool:
    """Say whether two names, or a name and standard input, lead to one file."""
    with suppress(OSError, ValueError):
        status = os.fstat(sys.stdin.fileno()) if other == "-" else Path(other).stat()
        return os.path.samestat(output.stat(), status)
    return output == Path(os.path.realpath(other))


def _check_pictures(args: Namespace) -> None:
    for name in () if args.plot or args.report else ("kind", "x", "title", "unit"):
        if getattr(args, name, None):
            raise InputError(f"--{name} is for a picture or a page. Give --plot or --report.")
    if len(getattr(args, "kind", ())) not in (0, len(args.plot) or 1):
        raise InputError("Give one --kind for each --plot, in the same order.")
    for name in args.plot:
        if not name.lower().endswith(_PICTURES):
            raise InputError(f"--plot writes {', '.join(_PICTURES)}. End {name} with one of those.")


def check_options(args: Namespace) -> None:
    """Refuse, before anything slow, an output that cannot be written or is also an input."""
    _check_pictures(args)
    taken = [("the data", getattr(args, "file", None))]
    for key in ("prior", "earlier", "vague", "control_prior", "control_vague"):
        taken.append((f"--{key.replace('_', '-')}", getattr(args, key, None)))
    taken += [("--truth-from", each) for each in getattr(args, "truth_from", ())]
    outputs = [("--save", getattr(args, "save", None)), ("--report", args.report)]
    for option, name in (*outputs, *(("--plot", each) for each in args.plot)):
        if name is None:
            continue
        if name == "-":
            raise InputError(f"{option} needs a file's name, since the summary is printed.")
        output = writable(name)
        for role, other in taken:
            if other is not None and _is_same_file(output, other):
                raise InputError(
                    f"{option} {name} would overwrite the file of {role}. Give another name."
                )
        taken.append((option, name))


def _draw(name: str, result: Any, *truths: Any, **keywords: Any) -> None:
    import matplotlib as mpl

    mpl.use("agg")  # No window is wanted, and there may be no screen.
    result.plot(*truths, **keywords).savefig(name, dpi=_DPI)


def _command(args: Namespace) -> str:
    return shlex.join(["lossprior", *args.typed])


def write(args: Namespace, result: lp.Prior, questions: Any, rows: Mapping[str, Any] = {}) -> None:
    """Write the files that were asked for; they show the `questions` and `rows` of --at too."""
    shown = {"title": args.title, "unit": args.unit, "x": args.x, "level": questions.level}
    for name, kind in zip(args.plot, args.kind or [None] * len(args.plot), strict=False):
        at = None
        if rows and kind not in (None, "forest"):
            from lossprior.report.covariates import predictors_of

            at = predictors_of(result.internals.construction.core, rows.values())
        _draw(name, result, kind=kind, at=at, **shown)
    if args.save is not None:
        result.save(args.save)
    if args.report is not None:
        shown |= {"kind": next(iter(args.kind), None), "command": _command(args)}
        result.report(args.report, derived=questions.answers, **shown)


def write_design(args: Namespace, plan: lp.Design, truths: Any, notes: Any, effort: Any) -> None:
    """Write a design's files, given each --truth and the lines that belong in its report."""
    arms: list[Any] = [
        {name: [each[name] for each in arm] for name in arm[0]} if isinstance(arm[0], dict) else arm
        for arm in map(list, zip(*truths, strict=True))
    ]
    shown = {"title": args.title, "unit": args.unit, **effort}
    for name in args.plot:
        _draw(name, plan, *arms, **shown)
    if args.report is not None:
        truth = (arms if len(arms) > 1 else arms[0]) if arms else None
        plan.report(args.report, truth=truth, notes=notes, command=_command(args), **shown)
