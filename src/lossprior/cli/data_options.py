"""The options that name a file and its columns, and the data that they select."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Container, Iterable
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

import lossprior as lp
from lossprior.cli.column_kinds import binary_outcome, categories, column_within, event_flags
from lossprior.cli.files.cells import is_value
from lossprior.cli.files.layout import read_table
from lossprior.cli.files.table import Table
from lossprior.cli.notation import as_float
from lossprior.cli.planning import read_summary
from lossprior.cli.wording import naming_rows
from lossprior.errors import InputError, warn
from lossprior.models.columns import as_flags
from lossprior.models.expressions import Expression, of_column, setting
from lossprior.models.observed import looked_up
from lossprior.numerics.distributions.support import BINARY

# What people call the column that says which rows are censored.
_STATUS = re.compile(r"status|state$|event|cens|fail|susp|running|dead$|died|death", re.IGNORECASE)
_MOST_STATES = 3  # Such as failed, suspended and running.


def add_options(parser: ArgumentParser, needs_file: bool = True) -> None:
    """Add the file, and the options that say how to read it."""
    group = parser.add_argument_group("data")
    add = group.add_argument
    optional: dict[str, Any] = {} if needs_file else {"nargs": "?"}
    add("file", metavar="FILE", help="CSV, TSV, Excel or Parquet; - is standard input", **optional)
    if not needs_file:
        add("--summarised", metavar="SUMMARY", help='in place of FILE, such as "n=23,total=16"')
    add("--column", help="the observations; needed if several columns could be")
    either = group.add_mutually_exclusive_group().add_argument
    either("--censored", metavar="COLUMN", help="true where the value is only a lower bound")
    either(
        "--event",
        metavar="COLUMN",
        help="its opposite: true where the failure was seen. Either may be a comparison, such as "
        '"status == 2" or status=Failed',
    )
    either = group.add_mutually_exclusive_group().add_argument
    either("--left-censored", metavar="COLUMN", help="true where the value is only an upper bound")
    either(
        "--upper",
        metavar="COLUMN",
        help="the value lies between --column and this; an empty cell in either is an open end",
    )
    add("--cause", metavar="COLUMN", help="under competing(...), each failure's cause, if known")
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
        if self.table is None:
            return prior.update(self.columns)
        with naming_rows(self.table.unit, self.table.lines):
            return prior.update(self.columns, **self.keywords)


def refuse_without_file(args: Namespace) -> None:
    """Refuse the options that say how to read a file, when there is none."""
    reading = (
        "column",
        "censored",
        "event",
        "left_censored",
        "upper",
        "weights",
        "truncated",
        "cause",
    )
    for name in (*reading, "sheet", "decimal", "by", "earlier"):
        if getattr(args, name, None) is not None:
            raise InputError(f"--{name.replace('_', '-')} needs a FILE of data.")


def read_summarised(args: Namespace, model: Any) -> Data:
    """Return the data that --summarised states."""
    if (args.file is None) == (args.summarised is None):
        raise InputError('Give a FILE of data, or else --summarised, as in "n=23,total=16".')
    if args.formula is not None:
        raise InputError("--summarised is for one sample. A regression needs a FILE of rows.")
    refuse_without_file(args)
    return Data(None, read_summary(args.summarised, "--summarised"), {})  # type: ignore[arg-type]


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


def terms_in(table: Table | None, texts: Iterable[Any]) -> list[Expression]:
    """Return what some options say. With no table yet, any part of one may be a column."""
    texts = [each for each in texts if isinstance(each, str)]
    if table is None:
        words = (word for text in texts for word in (text, *re.split(r"[`=!<>()+*/&|~-]", text)))
        return [of_column(word.strip()) for word in words if word.strip()]
    return [setting(each, lambda name: bool(table.matches(name))) for each in texts]


def _companion_texts(args: Namespace) -> list[Any]:
    flags = [args.censored, args.event, args.left_censored]
    return [*flags, args.upper, args.weights, *_bounds(args.truncated)]


def companions(args: Namespace, table: Table | None) -> list[str]:
    """Return the columns read for censoring, weights and truncation."""
    read = [name for each in terms_in(table, _companion_texts(args)) for name in each.variables]
    return read + [args.cause] * bool(args.cause)


def open_table(args: Namespace, wanted: list[str], settings: Iterable[Any] = ()) -> Table:
    """Return the file's table, whose header is expected to hold `wanted` and the companions."""

    def used(table: Table | None) -> list[str]:
        read = [name for each in terms_in(table, settings) for name in each.variables]
        return [*wanted, *read, *companions(args, table)]

    options = {"encoding": args.encoding, "sheet": args.sheet, "decimal": args.decimal}
    table = read_table(args.file, [*used(None), *grouping(args)], **options)
    for name in grouping(args):
        if any([table.place(name)] == table.matches(each) for each in used(table)):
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
    flags = {"censored": args.censored, "event": args.event, "left-censored": args.left_censored}
    spelt = {}
    for text in filter(lambda each: isinstance(each, str), _companion_texts(args)):
        (term,) = terms_in(table, [text])
        spelt[text] = text if term.column == text else term.text
        option = next((option for option, each in flags.items() if each == text), None)
        for name in term.variables:
            if term.column is None:
                columns.setdefault(name, column_within(table, name, [term]))
            elif option:
                columns[name] = event_flags(table, name, f'--{option} "{{}}"')
            else:
                columns[name] = table.numbers(name)
    roles = {role: spelt.get(getattr(args, role)) for role in ("censored", "event", "weights")}
    if args.cause:
        if grouping(args):
            raise InputError("--cause cannot be used with --by. Fit each group on its own.")
        columns[args.cause], roles["cause"] = table.labels(args.cause), args.cause
    bounds = [spelt.get(each, each) for each in _bounds(args.truncated)]
    return Data(table, columns, keywords | roles | {"truncated": bounds or None})


def warn_of_unread_status(args: Namespace, table: Table, used: Container[int]) -> None:
    """Warn if no row is taken as censored, though a column seems to say that some are."""
    if args.censored or args.event or args.left_censored or args.upper:
        return
    for j, name in enumerate(table.names):
        is_named = name and _STATUS.search(name) and table.matches(name) == [j]
        if is_named and j not in used and 1 < len(set(table.distinct(name))) <= _MOST_STATES:
            warn(
                f"Column {name!r} is not used, so no row counts as censored. If it marks the "
                "failures, name it in --event or --censored."
            )
            return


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
    taken = [*companions(args, table), *grouping(args)]
    name = _only_column(table, taken) if args.column is None else args.column
    whole = [each.column for each in terms_in(table, _companion_texts(args)) if each.column]
    if any([table.place(name)] == table.matches(other) for other in whole):
        raise InputError(f"Column {name!r} holds the observations, so it can have no other role.")
    advice = "" if args.column else "If it is the header, name it with --column."
    values: Any
    if not is_scalar:
        values = categories(table, name)
    elif is_binary(family):
        advice = 'For other labels, use --formula "y ~ 1" with --success.'
        values = binary_outcome(table, name, args.weights is not None, advice)
    else:
        values = table.numbers(name, advice)
        if not family.discrete:
            used = {j for each in (name, *taken) for j in table.matches(each)}
            warn_of_unread_status(args, table, used)
    data = with_companions(args, table, {name: values}, column=name)
    if args.left_censored is not None:  # Such a row has its value as the upper end, and no lower.
        (term,), upper = terms_in(table, [args.left_censored]), f"{name}, at most"
        flags = as_flags(
            looked_up(data.columns, term.column or term.text, "event"), "--left-censored"
        )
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
