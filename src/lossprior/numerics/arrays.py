"""Array types and small helpers that every layer shares."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lossprior.errors import InputError, unknown

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = int | np.random.Generator | None


def floats(values: ArrayLike) -> Floats:
    """Return the values as float64, without a copy where they already are."""
    return np.asarray(values, dtype=np.float64)


def frozen(values: ArrayLike) -> Floats:
    """Return a read-only float64 copy."""
    copy = np.array(values, dtype=np.float64)
    copy.flags.writeable = False
    return copy


def plain(values: ArrayLike) -> Any:
    """Return a Python float for one number and an array otherwise, as users expect."""
    array = floats(values)
    return float(array) if array.ndim == 0 else array


def named_values(names: Sequence[str], values: Mapping[str, Any]) -> list[Floats]:
    """Return a user's parameter values in the order of `names`; they broadcast together."""
    for name in values:
        if name not in names:
            raise unknown("parameter", name, names)
    missing = [name for name in names if name not in values]
    if missing:
        raise InputError(f"Give a value for {', '.join(missing)} too.")
    try:
        arrays = [floats(values[name]) for name in names]
        np.broadcast_shapes(*(array.shape for array in arrays))
    except (TypeError, ValueError) as error:
        raise InputError(f"Parameter values are numbers, or arrays of one shape: {error}") from None
    return arrays


def draws_shape(size: tuple[int, ...] | None, entries: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape of draws from a distribution that has these entries, as SciPy reads it."""
    try:
        return np.broadcast_shapes(size or (), entries)
    except ValueError:
        asked = tuple(map(int, size or ()))
        raise InputError(
            f"This distribution has entries of shape {entries}, and size must end with that, but "
            f"is {asked}. For that many draws of each, give size={(*asked, *entries)}."
        ) from None


def distinct_rows(columns: Sequence[Any]) -> tuple[list[Any], Any]:
    """Return the distinct rows of columns that broadcast together, and which one each row is."""
    flat = [each.ravel() for each in np.broadcast_arrays(*columns)]
    varying = [each for each in flat if (each != each[:1]).any()] or flat[:1]
    order = np.lexsort(varying[::-1]) if len(varying) > 1 else varying[0].argsort()
    is_new = np.zeros(len(order), dtype=bool)
    is_new[:1] = True
    for each in (each[order] for each in varying):
        is_new[1:] |= each[1:] != each[:-1]
    inverse = np.empty(len(order), dtype=np.intp)
    inverse[order] = is_new.cumsum() - 1
    shape = np.broadcast_shapes(*map(np.shape, columns))
    return [each[order[is_new]] for each in flat], inverse.reshape(shape)


def by_fields(value: Any) -> tuple[Any, ...]:
    """Pickle a dataclass by its fields alone, since what it has cached may hold compiled code."""
    return type(value), tuple(getattr(value, each.name) for each in fields(value))
