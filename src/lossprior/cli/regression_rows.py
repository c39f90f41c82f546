"""The columns that a formula needs from a file, and the rows at which to predict."""

from __future__ import annotations

import re
from argparse import Namespace
from math import isfinite
from typing import Any

import numpy as np

import lossprior as lp
from lossprior.cli.data_options import (
    Data,
    companions,
    grouping,
    is_binary,
    open_table,
    with_companions,
)
from lossprior.cli.files.cells import as_flag, is_number
from lossprior.cli.files.table import Table
from lossprior.cli.notation import as_float, read_settings
from lossprior.cli.regression_options import SETTINGS
from lossprior.errors import InputError

_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]*)`|'(?P<single>[^']*)'|"(?P<double>[^"]*)"|(?P<word>[\w.]+\(?)"""
)


def _words(text: str) -> list[str]:
    """Return all that could name a column; the model itself says which of these must."""
    found = (token["quoted"] or token["word"] for token in _TOKEN.finditer(text))
    return [word for word in found if word and not word.endswith("(") and not is_number(word)]


def read_rows(args: Namespace, model: lp.Regression) -> Data:
    """Return the columns under the names that the formula gives them, each of its proper kind."""
    terms = [each for name in SETTINGS if isinstance(each := getattr(model, name), str)]
    measured = [word for term in terms for word in (term, *_words(term))]
    words = _words(args.formula)
    table = open_table(args, [*words, *measured])
    outcome = args.formula.partition("~")[0].strip().strip("`")

    def column(name: str) -> Any:
        if name == outcome and args.success is not None:
            return table.labels(name)
        if name in measured or (name == outcome and not is_binary(model.family)):
            return table.numbers(name)
        if any(name in term.columns for term in model.group_terms):
            return _groups(table, name)
        return _predictor(table, name, args.formula, is_outcome=name == outcome)

    named = [name for name in dict.fromkeys([*words, *measured]) if table.matches(name)]
    columns = {name: column(name) for name in named}
    taken = {
        j for name in (*named, *companions(args), *grouping(args)) for j in table.matches(name)
    }
    for j, name in enumerate(table.names):
        if name and j not in taken:
            # Without a dot the rest are only there to be listed, if a name is misspelt.
            columns[name] = column(name) if "." in words else np.zeros(len(table.lines), bool)
    return with_companions(args, table, columns)


def rows_at(args: Namespace, data: Data) -> dict[str, Any]:
    """Return the row that each --at states, with values of the same kinds as the file's."""
    if args.formula is None or not (args.quantile or args.survival_at or args.at):
        return {}
    if args.by is not None:
        raise InputError("A regression's predictions are for one fit. Drop --by.")
    import pandas as pd

    terms = [args.formula.partition("~")[2], *(vars(args)[name] for name in SETTINGS)]
    words = dict.fromkeys(word for term in terms if isinstance(term, str) for word in _words(term))
    needed = [word for word in words if word in data.columns]

    def row(text: str) -> Any:
        values = {}
        for name, value in read_settings(text, "--at", fold=str).items():
            data.table.cells(name)  # Refuses a name that the file lacks.
            places = data.table.matches(name)
            for each in data.columns:
                if data.table.matches(each) == places:
                    values[each] = [_like(data.columns[each], name, value.strip("'\""))]
        if lacking := [name for name in needed if name not in values]:
            listed = ",".join(f"{name}=…" for name in needed)
            raise InputError(f'A prediction needs a value of {lacking[0]}. Give --at "{listed}".')
        return pd.DataFrame(values, index=[0])

    return {text: row(text) for text in args.at or [""]}


def _like(column: Any, name: str, text: str) -> Any:
    """Return a typed value as a column of labels, flags or numbers would hold it."""
    if isinstance(column, list):
        return text
    number = as_flag(text) if as_float(text) is None else as_float(text)
    if number is None or not isfinite(number):
        raise InputError(
            f"--at needs a number for {name}, as the file has, but got {text!r:.60}. "
            "For a new group, give one that the file lacks."
        )
    return int(number) if number.is_integer() and not isinstance(column, np.ndarray) else number


def _groups(table: Table, name: str) -> Any:
    """Return the groups as numbers, unless that would merge two of them, such as 1.1 and 1.10."""
    labels, values = table.labels(name), table.categories(name)
    seen = {(label, value) for label, value in zip(labels, values, strict=True) if label}
    return values if len({value for _, value in seen}) == len(seen) else labels


def _as_written(levels: Any) -> Any:
    """Return whole numbers as integers, so that a coefficient is named for 2 and not for 2.0."""
    import pandas as pd

    return pd.Series(levels).convert_dtypes().array if isinstance(levels, np.ndarray) else levels


def _predictor(table: Table, name: str, formula: str, is_outcome: bool) -> Any:
    quoted = {token["single"] or token["double"] for token in _TOKEN.finditer(formula)} - {None}
    if quoted and not quoted.isdisjoint(table.distinct(name)):
        return table.labels(name)  # The formula speaks of one, as in C(smoker, Treatment("no")).
    if re.search(rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", formula):
        return _as_written(table.categories(name))
    advice = (
        "Or name the success with --success." if is_outcome else f"For categories, write C({name})."
    )
    return table.inferred(name, advice)
