"""Observed outcomes, and the columns of predictors that go with them."""

from collections.abc import Collection, Mapping
from math import inf
from typing import Any

import numpy as np

from lossprior.beliefs.records import MASKED, Records
from lossprior.errors import InputError
from lossprior.export.saving.entry import Entry, Json, present, written
from lossprior.models.columns import converted
from lossprior.models.regression import frames
from lossprior.models.regression.matrices import labelled, labels_of
from lossprior.numerics.arrays import Floats

MAX_ROWS = 20_000_000
_WINDOW = ("seen_above", "seen_up_to")


def write_weights(weights: Floats) -> Json:
    """Return the member that holds weights, unless they are all 1."""
    return {} if (weights == 1).all() else {"weights": written(weights)}


def read_weights(entry: Entry, n_rows: int) -> Floats:
    """Return a positive weight for each row."""
    weights = entry.get("weights", lambda each: each.numbers(n_rows), np.ones(n_rows))
    if not ((weights > 0) & (weights < inf)).all():
        raise entry.refusal("Each weight must be finite and above 0.")
    return weights


def write_window(truncation: Floats | None) -> Json:
    """Return the members that hold the bounds of truncation, if there are any."""
    return {} if truncation is None else dict(zip(_WINDOW, written(truncation), strict=True))


def read_window(entry: Entry, n_rows: int) -> Floats | None:
    """Return the bounds within which each row could have been seen."""
    return (
        np.array([entry[key].numbers(n_rows) for key in _WINDOW]) if _WINDOW[0] in entry else None
    )


def write_outcomes(records: Records) -> Json:
    """Return exact values, or the ends between which each row is known to lie."""
    if records.is_exact.all():
        saved = {"values": written(records.low)}
    else:
        saved = {"low": written(records.low), "high": written(records.high)}
    saved |= {} if records.causes is None else {"causes": written(records.causes)}
    return saved | write_window(records.truncation) | write_weights(records.weights)


def read_outcomes(entry: Entry) -> Records:
    """Return rows that make sense as rows; a model's support is checked when it takes them."""
    if "values" in entry:
        low = high = entry["values"].numbers()
    else:
        low = entry["low"].numbers()
        high = entry["high"].numbers(len(low))
    usable, truncation = (low <= high) & (low < inf) & (high > -inf), read_window(entry, len(low))
    if truncation is not None:
        usable &= (truncation[0] <= low) & (high <= truncation[1]) & (truncation[0] < truncation[1])
    causes = entry.get("causes", lambda each: each.numbers(len(low)))
    if causes is not None:
        usable &= (causes == MASKED) | ((low == high) & (causes >= 0) & (causes % 1 == 0))
    if not usable.all():
        raise entry.refusal(
            f"Row {usable.argmin()} must be a finite value or a rising pair of ends, inside any "
            "bounds within which it was seen."
        )
    return Records(low, high, read_weights(entry, len(low)), truncation, causes)


def update_keywords(weights: Floats, truncation: Floats | None, discrete: bool) -> Json:
    """Return `update`'s keywords for the rows' weights and truncation."""
    # `truncated` includes its ends. Halfway between two counts, that makes no difference.
    return {
        "weights": weights,
        "truncated": None if truncation is None else (*truncation + discrete / 2,),
    }


def write_frame(
    frame: Any, used: Collection[str] | None, levels: Mapping[str, list[Any]] = {}
) -> Json:
    """Return a matrix, or a frame's `used` columns. Its other columns and its index stay out."""
    if isinstance(frame, np.ndarray):
        labels = labels_of(frame)
        return present(matrix=written(frame), names=list(labels) if any(labels) else None)
    names = [name for name in frame.columns if isinstance(name, str)]
    names = names if used is None else [name for name in names if name in used]
    return {"size": len(frame), "columns": {n: _column(frame, n, levels.get(n)) for n in names}}


def _column(frame: Any, name: str, levels: list[Any] | None) -> Json:
    if frames.missing_rows(frame, [name]).any():
        raise InputError(f"Column {name!r} has a missing value. Fill it in, or drop the row.")
    column = converted(frame[name].infer_objects())
    if levels is None and column.dtype.kind in "biuf":
        return {"values": column.tolist()}
    labels = frames.as_levels(column, name)
    is_listed = column.dtype == "category" or "interval" in str(column.dtype)
    own = labels.categories.tolist() if is_listed else None
    return present(values=labels.tolist(), levels=levels or own)


def read_frame(entry: Entry) -> Any:
    """Return a matrix or a pandas frame."""
    if "matrix" in entry:
        matrix = entry["matrix"].matrix()
        with entry.checking():
            return entry.get("names", lambda each: labelled(matrix, each.texts()), matrix)
    import pandas as pd

    size = entry["size"].count()
    if size > MAX_ROWS:  # With no columns, nothing else in the file bounds it.
        raise entry.refusal(f"A table may have {MAX_ROWS:,} rows, not {size:,}.")

    def column(each: Entry) -> Any:
        values = each["values"].labels()
        if len(values) != size:
            raise each.refusal(f"Expected {size:,} values, but found {len(values):,}.")
        if "levels" not in each:
            return values
        levels = each["levels"].labels()
        if strays := set(values).difference(levels):
            raise each.refusal(f"The value {strays.pop()!r:.60} is not among the levels.")
        return pd.Categorical(values, levels)

    with entry.checking():
        return pd.DataFrame(entry["columns"].members(column), index=range(size))
