"""The columns that a formula needs from a file, and the rows at which to predict."""

from __future__ import annotations

from argparse import Namespace
from math import isfinite
from typing import Any

import numpy as np

import lossprior as lp
from lossprior.cli.column_kinds import binary_outcome, categories, column_within, event_flags
from lossprior.cli.data_options import (
    Data,
    companions,
    grouping,
    is_binary,
    open_table,
    terms_in,
    warn_of_unread_status,
    with_companions,
)
from lossprior.cli.files.cells import as_flag
from lossprior.cli.findings import asking_option
from lossprior.cli.notation import as_float, read_label, read_settings
from lossprior.cli.regression_options import SETTINGS
from lossprior.errors import InputError
from lossprior.models.columns import converted
from lossprior.models.expressions import of_column
from lossprior.models.observed import DataOptions

_CENSORING = ("event", "censored", "seen")
_NEW = "new"  # A group that the file lacks, even if its groups are numbered.


def read_rows(args: Namespace, *models: lp.Regression) -> Data:
    """Return the columns under the names that the formulas give them, each of its proper kind."""
    from lossprior.models.regression.syntax import ANY_COLUMNS, factors_of, parsed

    sides = [parsed(model.formula or "", ANY_COLUMNS) for model in models]
    group_terms = [term for model in models for term in model.group_terms]
    effects = [parsed(term.effects) for term in group_terms]
    effects += [parsed(formula) for model in models for _, formula in model.further]
    factors = [each for side in (*sides, *effects) for each in factors_of(side.terms)]
    groups = [name for term in group_terms for name in term.columns]
    outcomes = {each: model for model in models for each in model.left.values}
    roles = [pair for model in models for pair in model.left.roles.items()]
    terms = [*outcomes, *(each for _, each in roles), *factors, *map(of_column, groups)]
    settings = [getattr(model, name) for model in models for name in SETTINGS]
    table = open_table(args, [name for each in terms for name in each.variables if name], settings)
    measures = terms_in(table, settings)
    terms += measures
    has_totals = args.weights is not None or "weights" in dict(roles)

    def column(name: str) -> Any:
        own = of_column(name)
        if own in outcomes and outcomes[own].labels is not None:
            return categories(table, name)
        if own in outcomes and args.success is not None:
            return table.labels(name)
        if own in outcomes and is_binary(outcomes[own].family):
            return binary_outcome(table, name, has_totals, "Or name the success with --success.")
        if any(each == own and role in _CENSORING for role, each in roles):
            return event_flags(table, name, "Surv(time, {})")
        if own in (*outcomes, *measures, *(each for _, each in roles)):
            return table.numbers(name)
        if name in groups:
            return categories(table, name)
        return column_within(table, name, terms, f"For categories, write C({own.text}).")

    read = dict.fromkeys(name for each in terms for name in each.variables)
    columns = {name: column(name) for name in read if name and table.matches(name)}
    unread = [name for side in sides for name in side.removed]
    unread = [name for name in unread if name not in (*read, *companions(args, table))]
    blank = np.zeros(len(table.lines), bool)
    columns |= {name: blank for name in unread if table.matches(name)}
    others = (*columns, *companions(args, table), *grouping(args))
    taken = {j for name in others for j in table.matches(name)}
    is_censored = any(len(model.left.values) > 1 for model in models) or any(
        role in _CENSORING for role, _ in roles
    )
    if not (is_censored or "" in read or any(model.family.discrete for model in models)):
        warn_of_unread_status(args, table, taken)
    for j, name in enumerate(table.names):
        if name and j not in taken:
            # Without a dot the rest are only there to be listed, if a name is misspelt.
            columns[name] = column(name) if "" in read else blank
    if "" in read:  # A dot keeps the file's order.
        columns = {name: columns[name] for name in sorted(columns, key=table.place)}
    return with_companions(args, table, columns)


def rows_at(args: Namespace, data: Data, model: Any) -> dict[str, Any]:
    """Return the row that each --at states, with values of the same kinds as the file's."""
    if args.formula is None or not (asking_option(args) or args.at):
        return {}
    if args.by is not None:
        raise InputError("A regression's predictions are for one fit. Drop --by.")
    import pandas as pd

    from lossprior.models.regression.rows import dot_columns, predictor_columns

    dot = dot_columns(model, data.columns, DataOptions(**data.keywords))
    needed = list(dict.fromkeys(predictor_columns(model, dot, data.columns)))
    trials = model.left.roles["trials"].variables if model.left.is_pair else ()

    groups = [name for term in model.group_terms for name in term.columns]

    def row(text: str) -> Any:
        values = typed_rows([text], "--at", data, groups)
        if lacking := [name for name in needed if name not in (*values, *trials)]:
            listed = ",".join(f"{name}={_NEW if name in groups else '…'}" for name in needed)
            own = ", or name a group of the file" * bool(groups)
            raise InputError(
                f'A prediction needs a value of {lacking[0]}. Give --at "{listed}"{own}.'
            )
        return pd.DataFrame(values, index=[0])

    return {text: row(text) for text in args.at or [""]}


def typed_rows(texts: list[str] | None, option: str, data: Data | None, groups: Any = ()) -> Any:
    """Return the rows that an option states, by column, as any file's own columns hold them."""
    if texts is None:
        return None
    rows, columns = [read_settings(each, option, fold=str) for each in texts], {}
    if any(row.keys() != rows[0].keys() for row in rows):
        raise InputError(f"Each {option} must name the same columns.")
    for name in rows[0]:
        cells = [row[name].strip("'\"") for row in rows]
        if data is None:
            columns[name] = list(map(read_label, cells))
            continue
        places = [data.table.place(name)]
        for each in (each for each in data.columns if data.table.matches(each) == places):
            columns[each] = [
                cell
                if each in groups and cell == _NEW
                else _like(data.columns[each], option, name, cell)
                for cell in cells
            ]
    return columns


def _like(column: Any, option: str, name: str, text: str) -> Any:
    """Return a typed value as a column of labels, flags or numbers would hold it."""
    import pandas as pd

    kind = pd.api.types.infer_dtype(np.asarray(converted(column), dtype=object), skipna=True)
    if kind not in ("integer", "floating", "boolean", "decimal", "mixed-integer-float"):
        return text
    number = as_flag(text) if as_float(text) is None else as_float(text)
    if number is None or not isfinite(number):
        raise InputError(
            f"{option} needs a number for {name}, as the file has, but got {text!r:.60}. "
            f"For a new group, write {name}={_NEW}."
        )
    return int(number) if number.is_integer() and kind == "integer" else number
