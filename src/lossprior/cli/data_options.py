"""The options that name a file and its columns, and the data that they select."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

import lossprior as lp
from lossprior.cli.files.cells import is_value
from lossprior.cli.files.layout import read_table
from lossprior.cli.files.table import Table
from lossprior.cli.notation import as_float
from lossprior.cli.wording import naming_rows
from lossprior.errors import InputError
from lossprior.numerics.support import BINARY


def add_options(parser: ArgumentParser) -> None:
    """Add the file, and the options that say how to read it."""
    group = parser.add_argument_group("data")
    add = group.add_argument
    add("file", metavar="FILE", help="CSV, TSV, Excel or Parquet; - is standard input")
    add("--column", help="the observations; needed if several columns could be")
    either = group.add_mutually_exclusive_group().add_argument
    either("--censored", metavar="COLUMN", help="true where the value is only a lower bound")
    either("--event", metavar="COLUMN", help="its opposite: true where the failure was seen")
    either = group.add_mutually_exclusive_group().add_argument
    either("--left-censored", metavar="COLUMN", help="true where the value is only an upper bound")
    either(
        "--upper",
        metavar="COLUMN",
        help="the value lies between --column and this; an empty cell in either is an open end",
    )
    add("--weights", metavar="COLUMN", help="how many times each row counts")
    add(
        "--truncated",
        metavar="LOW,HIGH",
        help="the bounds outside which a row would never have been seen; each is a number, "
        "a column, or left out",
    )
    add("--sheet", help="the sheet of a workbook, if several could be meant")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , where a file leaves it open")
    add("--encoding", default="utf-8", help="of a text file (default: utf-8)")


@dataclass(frozen=True)
class Data:
    """Converted columns under the names that were typed, and `update`'s keywords for them."""

    table: Table
    columns: dict[str, Any]
    keywords: dict[str, Any]

    def posterior(self, prior: lp.Prior) -> lp.Prior:
        """Return the prior updated with these rows; messages give the file's own lines."""
        with naming_rows(self.table.unit, self.table.lines.__getitem__):
            return prior.update(self.columns, **self.keywords)


def _bounds(text: str | None) -> list[float | str]:
    if text is None:
        return []
    ends = [end.strip() for end in text.strip("()[] ").split(",")]
    if len(ends) > 2 or not any(ends):
        raise InputError(f"--truncated is LOW,HIGH, as in 10,inf or entry_age, but got {text!r}.")
    bounds: list[float | str] = []
    for end, default in zip([*ends, ""], (-inf, inf), strict=False):
        number = as_float(end) if end else default
        bounds.append(end if number is None else number)
    return bounds


def companions(args: Namespace) -> list[str]:
    """Return the columns named for censoring, weights and truncation."""
    named = [args.censored, args.event, args.left_censored, args.upper, args.weights]
    named += _bounds(args.truncated)
    return [name for name in named if isinstance(name, str)]


def open_table(args: Namespace, wanted: list[str]) -> Table:
    """Return the file's table, whose header is expected to hold `wanted` and the companions."""
    settings = {"encoding": args.encoding, "sheet": args.sheet, "decimal": args.decimal}
    used = [*wanted, *companions(args)]
    table = read_table(args.file, [*used, *grouping(args)], **settings)
    for name in grouping(args):
        if table.cells(name) and any(table.matches(name) == table.matches(each) for each in used):
            raise InputError(f"Column {name!r} names the groups, so it can have no other role.")
    return table


def grouping(args: Namespace) -> list[str]:
    """Return the column of the groups' labels, if there is one."""
    by = getattr(args, "by", None)
    return [] if by is None else [by]


def with_companions(
    args: Namespace, table: Table, columns: dict[str, Any], **keywords: Any
) -> Data:
    """Return the model's own columns together with those for censoring, weights and truncation."""
    flags = (args.censored, args.event, args.left_censored)
    for name in companions(args):
        columns[name] = table.flags(name) if name in flags else table.numbers(name)
    roles = {role: getattr(args, role) for role in ("censored", "event", "weights")}
    return Data(table, columns, keywords | roles | {"truncated": _bounds(args.truncated) or None})


def is_binary(family: lp.Family) -> bool:
    """Whether an observation is a success or a failure."""
    return family.support == BINARY


def read_sample(args: Namespace, family: Any) -> Data:
    """Return one sample of observations from a family."""
    is_scalar = isinstance(family, lp.Family)
    if (args.left_censored or args.upper) and (not is_scalar or is_binary(family)):
        raise InputError(f"--left-censored and --upper are for numbers, not for {family.name}.")
    if not is_scalar and not family.discrete:
        return _read_vectors(args)
    table = open_table(args, [] if args.column is None else [args.column])
    taken = [*companions(args), *grouping(args)]
    name = _only_column(table, taken) if args.column is None else args.column
    if any(table.cells(name) is table.cells(other) for other in companions(args)):
        raise InputError(f"Column {name!r} holds the observations, so it can have no other role.")
    advice = "" if args.column else "If it is the header, name it with --column."
    values: Any
    if not is_scalar:
        values = table.categories(name)
    elif is_binary(family):
        values = table.flags(name, 'For other labels, use --formula "y ~ 1" with --success.')
    else:
        values = table.numbers(name, advice)
    data = with_companions(args, table, {name: values}, column=name)
    if args.left_censored is not None:  # Such a row has its value as the upper end, and no lower.
        flags, upper = data.columns[args.left_censored], f"{name}, at most"
        data.columns[name] = np.where(flags == 0, values, np.nan)
        data.columns[upper] = np.where(np.isnan(flags), np.nan, values)
        data.keywords["column"] = (name, upper)
    elif args.upper is not None:
        data.keywords["column"] = (name, args.upper)
    return data


def _read_vectors(args: Namespace) -> Data:
    if args.column is None:
        raise InputError("This family takes several columns. Name them as in --column a,b,c.")
    names = [name.strip() for name in args.column.split(",")]
    table = open_table(args, names)
    return with_companions(args, table, {name: table.numbers(name) for name in names}, column=names)


def _only_column(table: Table, taken: list[str]) -> str:
    """Return the one column with no other role, or else the one of them that is not all text."""
    used = {j for name in taken for j in table.matches(name)}
    spare = [j for j, name in enumerate(table.names) if name and j not in used]
    # A number among the names suggests a file with no header, whose first row would be lost.
    if len(spare) > 1 and not any(map(is_value, table.names)):
        spare = [j for j in spare if any(map(is_value, table.columns[j]))]
    if len(spare) != 1:
        listed = ", ".join(map(repr, filter(None, table.names[:40])))
        raise InputError(f"Say which column holds the values with --column. There are: {listed}.")
    return table.names[spare[0]]
