"""The options of a regression, and the columns that its formula needs."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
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
from lossprior.errors import InputError

_SETTINGS = ("offset", "trials", "se")
_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]*)`|'(?P<single>[^']*)'|"(?P<double>[^"]*)"|(?P<word>[\w.]+\(?)"""
)


def add_options(parser: ArgumentParser, several: bool = False) -> None:
    """Add the formula, or `several` to be ranked, and what goes with it."""
    add = parser.add_argument_group("regression").add_argument
    usage = "give it once for each model" if several else "it replaces --column"
    example = f'such as "y ~ dose * arm + log(age)"; {usage}'
    add("--formula", action="append" if several else "store", help=example)
    add("--link", help="identity, log, logit, probit or cloglog (default: the family's usual one)")
    add("--trials", metavar="COLUMN", help="a binomial's number of trials; a column or a number")
    add("--offset", metavar="TERM", help='added to the linear predictor, such as "log(exposure)"')
    add("--se", metavar="COLUMN", help="each row's known standard error, for the normal family")
    add("--success", metavar="LABEL", help="the outcome's label that counts as 1")
    if not several:
        add("--exp", action="store_true", help="report coefficients as odds, rate or time ratios")
        add(
            "--at",
            action="append",
            metavar="NAME=VALUE,...",
            help='predictors for --quantile and --survival-at, as in "dose=2,arm=B"; may repeat',
        )


def adopt_model(args: Namespace, model: Any) -> None:
    """Fill in the options from a saved prior's model, after refusing any that differ from it."""
    if isinstance(model, lp.Regression) and model.formula is None:
        raise InputError("--prior holds a regression on arrays, with no formula. Use lp.load.")
    for name in ("formula", "link", *_SETTINGS, "success"):
        typed, saved = getattr(args, name), getattr(model, name, None)
        if typed is not None and _squeezed(typed) != _squeezed(saved):
            held = f"no {name}" if saved is None else f"the {name} {saved!r}"
            raise InputError(f"--prior has {held}, but --{name} is {typed!r}. Leave it out.")
        setattr(args, name, saved)


def _squeezed(setting: Any) -> Any:
    return None if setting is None else _number_or_term("".join(str(setting).split()))


def check_options(args: Namespace) -> None:
    """Refuse options that belong to the other kind of model, which would be silently unused."""
    has_formula = args.formula is not None
    own = ("link", *_SETTINGS, "success", "exp", "at")
    for name in ("column", "left_censored", "upper") if has_formula else own:
        if getattr(args, name, None) not in (None, False, []):
            option = "--" + name.replace("_", "-")
            if has_formula:
                raise InputError(f"{option} is for one sample. Leave it out, or drop --formula.")
            raise InputError(f'{option} needs --formula; with no predictors, that is "y ~ 1".')


def build_model(args: Namespace, family: Any) -> lp.Regression:
    """Return the regression that the options state."""
    settings = {name: _number_or_term(getattr(args, name)) for name in _SETTINGS}
    return lp.Regression(args.formula, family, link=args.link, success=args.success, **settings)


def _number_or_term(text: str | None) -> Any:
    number = None if text is None else as_float(text)
    return text if number is None else number


def _words(text: str) -> list[str]:
    """Return all that could name a column; the model itself says which of these must."""
    found = (token["quoted"] or token["word"] for token in _TOKEN.finditer(text))
    return [word for word in found if word and not word.endswith("(") and not is_number(word)]


def read_rows(args: Namespace, model: lp.Regression) -> Data:
    """Return the columns under the names that the formula gives them, each of its proper kind."""
    terms = [each for name in _SETTINGS if isinstance(each := getattr(model, name), str)]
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
    is_asked = bool(args.quantile or args.survival_at)
    if args.at and not is_asked:
        raise InputError("--at needs --quantile or --survival-at.")
    if args.formula is None or not is_asked:
        return {}
    if args.by is not None:
        raise InputError("With --formula, --quantile and --survival-at are for one fit. Drop --by.")
    import pandas as pd

    terms = [args.formula.partition("~")[2], *(vars(args)[name] for name in _SETTINGS)]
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
        raise InputError(f"--at needs a number for {name}, but got {text!r:.60}.")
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
