"""``lossprior fit --by``: a posterior for each group, as text, JSON or CSV."""

from __future__ import annotations

import csv
import io
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from math import isnan
from typing import Any

import lossprior as lp
from lossprior.cli import tables
from lossprior.cli.data_options import Data
from lossprior.cli.files.cells import as_label
from lossprior.cli.findings import Questions
from lossprior.cli.notation import as_float
from lossprior.cli.printing import Answer, sentences
from lossprior.cli.wording import in_file, in_options, naming_rows
from lossprior.errors import InputError
from lossprior.messages import relocated

_LABEL = "\0label"  # No column of a file has this name.
_FORMULA_MARKS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_MOST_NAMED = 5


def add_options(parser: ArgumentParser) -> None:
    """Add the column of labels and what goes with it."""
    add = parser.add_argument_group("many fits").add_argument
    add("--by", metavar="COLUMN", help="fit each group of rows with the same label here, apart")
    add("--csv", action="store_true", help="print the groups' table as CSV")
    add("--jobs", type=int, metavar="N", help="the number of processes; -1 is one a core")


def check_options(args: Namespace) -> None:
    """Refuse options that would be silently unused."""
    if args.by is None and (args.csv or args.jobs is not None):
        raise InputError(f"{'--csv' if args.csv else '--jobs'} needs --by.")
    if args.csv and args.json:
        raise InputError("Give --csv or --json, not both.")
    for name in ("save", "report", "plot", "check") if args.by is not None else ():
        if getattr(args, name, None) not in (None, False, []):
            raise InputError(f"--{name} is for one posterior. With --by, use --csv or --json.")


def answer(args: Namespace, prior: lp.Prior, data: Data, questions: Questions) -> Answer:
    """Return the groups' summaries, in the order in which the file first has their labels."""
    import pandas as pd

    table, cells = data.table, data.table.cells(args.by)
    # A label is never read as a number or a word for missing: 007 and NA are parts like any other.
    labels = [as_label(cell) or None if cell == cell else None for cell in cells]
    columns = dict(data.columns)
    columns[_LABEL] = pd.Categorical(labels, [each for each in dict.fromkeys(labels) if each])
    with naming_rows(table.unit, table.lines):
        fitted = prior.update_by(
            columns,
            _LABEL,
            level=questions.level,
            exp=questions.ratios,
            derived={tables.quantity_label(entry): of for _, entry, of in questions.asked},
            n_jobs=args.jobs,
            **data.keywords,
        )
    lines = in_file(table.unit, table.lines)
    notes = {note: in_options(relocated(note, lines)) for note in set(fitted["note"])}
    groups: dict[str, Any] = {}
    for label, name, *numbers, n, note in fitted.to_numpy().tolist():
        group = groups.setdefault(label, {"n": n, "parameters": {}, "notes": {}})
        group["parameters"][name] = dict(zip(fitted.columns[2:-2].tolist(), numbers, strict=True))
        group["notes"] |= {name: notes[note]} if note else {}
    found = {"by": args.by, "groups": groups, "level": questions.level, "exp": questions.ratios}
    found["description"] = facts = prior.internals.construction.facts()
    if args.csv or args.json:
        return Answer(found, [_as_csv(args.by, groups)] if args.csv else [])
    heading = tables.description(facts | {"groups": f"{len(groups):,}, by {args.by}"})
    return Answer(found, [heading, tables.groups(args.by, groups), sentences(_notes(groups))])


def _notes(groups: dict[str, Any]) -> Iterator[str]:
    """Yield each note once, with the groups that it is about."""
    subjects: dict[str, dict[str, None]] = {}
    for label, group in groups.items():
        for note in group["notes"].values():
            subjects.setdefault(note, {})[label] = None
    for note, labels in subjects.items():
        more = len(labels) - _MOST_NAMED
        named = ", ".join(list(labels)[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
        yield f"{'Every group' if len(labels) == len(groups) > 1 else named}: {note}"


def _as_text(cell: str) -> str:
    """Return text that a spreadsheet will not run as a formula.

    Examples
    --------
    >>> _as_text("=1+1"), _as_text("-40"), _as_text("pump")
    ("'=1+1", '-40', 'pump')
    """
    is_live = cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(_FORMULA_MARKS)
    is_number = as_float(cell) is not None and cell[-1].isdigit()
    return f"'{cell}" if is_live and not is_number else cell


def _as_csv(by: str, groups: dict[str, Any]) -> str:
    text = io.StringIO()
    # Quotes keep a semicolon in a label from starting a cell where that is the usual separator.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for label, group in groups.items():
        for name, row in group["parameters"].items():
            if not text.tell():
                writer.writerow([_as_text(by), "parameter", *row, "n", "note"])
            numbers = ["" if isnan(each) else each for each in (*row.values(), group["n"])]
            note = group["notes"].get(name, "")
            writer.writerow([_as_text(label), _as_text(name), *numbers, _as_text(note)])
    return text.getvalue().removesuffix("\n")
