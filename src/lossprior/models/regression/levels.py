"""An outcome's labels as positions, and the rule for their order."""

from collections.abc import Sequence
from contextlib import suppress
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from lossprior.catalogue.partitions.base import MOST_PARTS
from lossprior.catalogue.vector import as_label
from lossprior.errors import InputError
from lossprior.messages import InPython, Keyword
from lossprior.models.columns import converted
from lossprior.models.regression.frames import as_levels
from lossprior.numerics.arrays import Floats, Mask


class Labels(NamedTuple):
    """The levels that a table's outcomes are positions in, and whether its column listed them."""

    values: tuple[Any, ...]
    is_listed: bool = False


def as_number(label: Any) -> float | None:
    """Return the number that a label is or spells, if any."""
    with suppress(TypeError, ValueError):
        return number if isfinite(number := float(label)) else None
    return None


def key_of(label: Any) -> Any:
    """Return what makes two labels one level, so that 2, 2.0 and "2" are."""
    return label if (number := as_number(label)) is None else number


def checked_levels(levels: Any) -> tuple[Any, ...]:
    """Return a list of levels as plain labels."""
    is_list = np.iterable(levels) and not isinstance(levels, str | set | frozenset)
    labels = tuple(map(as_label, levels)) if is_list else ()
    if len(labels) > MOST_PARTS:
        raise InputError(
            f"An outcome may have {MOST_PARTS} levels, not {len(labels):,}. Merge some, or use a "
            "family for numbers."
        )
    if not 2 <= len(labels) == len(set(map(key_of, labels))):
        raise InputError(f"An outcome has two or more different levels, not {levels!r:.80}.")
    return labels


def read_labels(column: Any, name: str, missing: Mask) -> tuple[Floats, Labels]:
    """Return each row's position among the column's levels, with NaN for one that is missing."""
    import pandas as pd

    column = converted(column)
    is_listed = isinstance(getattr(column, "dtype", None), pd.CategoricalDtype)
    levels = as_levels(pd.Series(column)[~missing] if missing.any() else column, name)
    positions = np.full(len(missing), np.nan)
    positions[~missing] = np.where(levels.codes < 0, np.nan, levels.codes)
    return positions, Labels(tuple(map(as_label, levels.categories.tolist())), is_listed)


def positions_in(levels: Sequence[Any], labels: Sequence[Any], role: str) -> Any:
    """Return the place of each label among the levels."""
    places = {key_of(each): place for place, each in enumerate(levels)}
    for label in (each for each in labels if key_of(each) not in places):
        raise InputError(
            f"{role} has the level {label!r:.60}, which is not among "
            f"{', '.join(map(repr, levels))}. Correct it, or list every level with "
            + Keyword("levels")
            + "."
        )
    return np.array([places[key_of(each)] for each in labels], dtype=np.intp)


def in_order(
    tables: Sequence[Labels], believed: Sequence[Any], is_ordered: bool
) -> tuple[Any, ...]:
    """Return the levels of some tables and of a belief; none, if there are fewer than two.

    The first column that lists its levels gives the order. Otherwise numbers rise, and text is
    sorted, unless the order matters: then only a belief can give it.
    """
    named = [*(label for each in tables for label in each.values), *believed]
    every = list({key_of(label): label for label in reversed(named)}.values())
    if listed := [each.values for each in tables if each.is_listed]:
        every = list(listed[0])
    elif all(as_number(each) is not None for each in every):
        every.sort(key=key_of)
    elif not is_ordered:
        every.sort(key=str)
    elif believed:
        every = list(believed)
    elif 1 < len(every) <= MOST_PARTS:
        raise InputError(
            f"Text has no order of its own, so list {', '.join(sorted(map(repr, every)))} from "
            "the lowest to the highest, with "
            + Keyword("levels")
            + InPython(", or make the column a pandas Categorical")
            + "."
        )
    return checked_levels(every) if len(every) > 1 else ()
