"""What a column of a file is taken for, from the use that a command makes of it."""

import ast
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from lossprior.cli.files.cells import is_number
from lossprior.cli.files.table import Table
from lossprior.errors import InputError, unknown
from lossprior.models.expressions import FACTORS, Expression, column_in, function_in, is_text

_MONTH = (
    "(jan|febr?)(uary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|(sept?|oct|nov|dec)(.?m?ber)?"
)
# Dates, times, percentages and money: quantities, though they are not plain numbers.
_QUANTITY = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d{4}-(0\d|1[012])|(\d+ days?,? )?\d+:\d\d)([ T:.+Z].*)?"
    rf"|\d\d?[-/. ]*({_MONTH})[-\d,:/. ]*|({_MONTH})[-/., ]+\d[-\d,:/ ]*"
    r"|[-+]?([\d., ]+[%$£€]|[$£€][-\d., ]+)",
    re.IGNORECASE,
)
_STRAY = re.compile(r"[-–—?*._]+|#[A-Z/0]+[!?]|\.[a-z]")  # Other marks for what is missing.


def categories(table: Table, name: str) -> Any:
    """Return numbers, which have an order, unless that would merge two such as 1.1 and 1.10."""
    if table.arrays is not None:
        return table.arrays[table.place(name)]
    labels = table.labels(name)
    kinds = set(filter(None, labels))
    if all(map(is_number, kinds)):
        numbers = table.numbers(name)
        return numbers if len(np.unique(numbers[~np.isnan(numbers)])) == len(kinds) else labels
    if (marks := list(filter(_STRAY.fullmatch, kinds))) and "+" not in kinds:
        raise InputError(
            f"{table.described(name, min(map(labels.index, marks)))}, which could be a label or "
            "mark a missing value. Leave it empty if it is missing, or else spell it out."
        )
    return labels


def column_within(table: Table, name: str, terms: Iterable[Expression], advice: str = "") -> Any:
    """Return a column as the kind that the expressions which read it take it for."""
    if table.arrays is not None:
        return categories(table, name)
    nodes = [node for each in terms if name in each.variables for node in ast.walk(each.tree)]
    texts = {each.value for each in nodes if isinstance(each, ast.Constant) and is_text(each)}
    sides = ([each.left, *each.comparators] for each in nodes if isinstance(each, ast.Compare))
    is_compared = any(name in map(column_in, pair) and any(map(is_text, pair)) for pair in sides)
    if is_compared or (texts and not texts.isdisjoint(table.distinct(name))):
        return table.labels(name)  # The terms speak of one, as in C(smoker, Treatment("no")).
    calls = (each for each in nodes if isinstance(each, ast.Call) and function_in(each) in FACTORS)
    if any(column_in(each.args[0]) == name for each in calls):
        return _as_written(categories(table, name))
    values = table.inferred(name, advice)
    if isinstance(values, list):
        kinds = set(filter(None, values))
        is_quantity = 2 * sum(bool(_QUANTITY.fullmatch(each)) for each in kinds) > len(kinds)
        return table.numbers(name, advice) if is_quantity else categories(table, name)
    if any(map(is_number, table.distinct(name))):
        return values
    return np.where(np.isnan(values), None, values == 1) if np.isnan(values).any() else values == 1


def _as_written(levels: Any) -> Any:
    """Return whole numbers as integers, so that a coefficient is named for 2 and not for 2.0."""
    import pandas as pd

    return pd.Series(levels).convert_dtypes().array if isinstance(levels, np.ndarray) else levels


def event_flags(table: Table, name: str, spelling: str) -> Any:
    """Return a column of flags; `spelling` shows where a comparison would go in its place."""
    if not table.matches(name):
        error = unknown("column", name, filter(None, table.names))
        raise InputError(f"{error} For a label, write {spelling.format(f'status == {name!r}')}.")
    ways = " or ".join(spelling.format(f"{name} == {each}") for each in ("2", "'Failed'"))
    if {each.lower() for each in table.distinct(name)} == {"f"}:
        raise InputError(
            f"Column {name!r} holds only F, which could mean false or failed. Say which value "
            f"counts, as in {ways}."
        )
    return table.flags(name, f"Or say which value counts, as in {ways}.")


def binary_outcome(table: Table, name: str, has_totals: bool, advice: str) -> Any:
    """Return flags; or numbers, which with totals may be proportions."""
    if has_totals and all(map(is_number, table.distinct(name))):
        return table.numbers(name)
    return table.flags(name, f"{advice} For proportions, give their totals as --weights.")
