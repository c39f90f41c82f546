"""Users' labels and rows of numbers, as the data of the vector families."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lossprior.catalogue.vector import as_label
from lossprior.errors import InputError
from lossprior.messages import Keyword, Place
from lossprior.models.columns import (
    as_labels,
    as_numbers,
    check_aligned,
    column_names,
    column_of,
    converted,
)
from lossprior.models.observed import DataOptions, Outcome, looked_up, observe
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.distributions.support import Support


class Tally(NamedTuple):
    """The weight of each label, any categories that the column declares, and the dropped rows."""

    counts: dict[Hashable, float]
    declared: tuple[Hashable, ...] | None
    n_dropped: int


class Rows(NamedTuple):
    """Usable rows with their weights, any names of their columns, and the dropped rows."""

    values: Floats
    weights: Floats
    columns: tuple[Any, ...] | None
    n_dropped: int


def _value_columns(data: Any, options: DataOptions, family: str) -> list[Any] | None:
    """Return the names of a table's columns of values, or None if the data are not a table."""
    if any(
        each is not None for each in (options.censored, options.event, options.truncated)
    ) or hasattr(type(data), "num_censored"):
        raise InputError(f"The {family} family takes no censored or truncated data.")
    if options.column is not None:
        is_several = isinstance(options.column, list | tuple)
        return list(options.column) if is_several else [options.column]
    names, weights = column_names(data), options.weights
    return names and [name for name in names if not (isinstance(weights, str) and name == weights)]


def _weighed(data: Any, missing: Mask, options: DataOptions) -> tuple[Mask, Floats, int]:
    """Return which rows count, their weights, and how many were dropped for a missing value."""
    weights = looked_up(data, options.weights, "weights")
    check_aligned({"The data": data, "weights": weights})
    stand_in = np.where(missing, np.nan, 0.0)
    if hasattr(data, "iloc"):  # So that a warning names the rows by their index.
        stand_in = data.index.to_series().to_frame().iloc[:, :0].assign(row=stand_in)["row"]
    seen = observe(stand_in, Outcome(Support()), replace(DataOptions(), weights=weights))
    return seen.kept, seen.records.weights, seen.n_dropped


def tally(data: Any, options: DataOptions) -> Tally:
    """Return the total weight of each label in the data."""
    names = _value_columns(data, options, "categorical")
    if names is not None and len(names) != 1:
        raise InputError(
            "Say which one column holds the labels with "
            + Keyword("column")
            + f". There are: {names!r:.200}. For counts, give the labels as the data and the "
            "counts as " + Keyword("weights") + "."
        )
    column = converted(data if names is None else column_of(data, names[0]))
    labels, missing = as_labels(column, "The data")
    kept, weights, n_dropped = _weighed(data, missing, options)
    codes: dict[Any, int] = dict.fromkeys(labels[~missing].tolist(), 0)
    codes = {label: code for code, label in enumerate(codes)}
    totals = np.bincount([codes[each] for each in labels[kept].tolist()], weights, len(codes))
    listed = getattr(getattr(column, "dtype", None), "categories", None)
    declared = None if listed is None else tuple(map(as_label, listed))
    return Tally(dict(zip(map(as_label, codes), totals.tolist(), strict=True)), declared, n_dropped)


def read_rows(data: Any, options: DataOptions, dimension: int | None, known: Any = None) -> Rows:
    """Return a table's rows. Its columns are matched to any earlier ones, named in `known`."""
    names = _value_columns(data, options, "multivariate_normal")
    if names is None:
        table = data if isinstance(data, np.ndarray) else np.array(data, dtype=object)
        table = table[None] if table.shape == (dimension,) and dimension != 1 else table
        if table.ndim != 2:
            raise InputError(
                "The data are a table with a row for each observation and a column for each "
                f"variable, but have the shape {table.shape}."
            )
        columns = [as_numbers(each, f"Column {j}") for j, each in enumerate(table.T)]
    else:
        names = list(known) if known and options.column is None else names
        names = list(known) if known and set(known) == set(names) else names
        given = {f"Column {name!r}": column_of(data, name) for name in names}
        check_aligned(given)
        columns = [as_numbers(each, role) for role, each in given.items()]
    if len(set(map(len, columns))) != 1 or len(columns) != (dimension or len(columns)):
        raise InputError(
            f"The data must have {dimension or 'some'} columns of one length, but have "
            f"{len(columns)}. With a table, column=[...] picks them."
        )
    values = np.column_stack(columns)
    if (wrong := np.argwhere(np.abs(values) > 1e150)).size:
        row, j = wrong[0]
        raise InputError(
            Place("Row", [row])
            + f" of column {j} is {values[row, j]:g}. Correct it, or drop the row."
        )
    kept, weights, n_dropped = _weighed(data, np.asarray(np.isnan(values).any(axis=1)), options)
    return Rows(values[kept], weights, None if names is None else tuple(names), n_dropped)
