"""Checks on the numbers and the range that a user states for a belief."""

from math import ceil, floor, inf, isfinite
from typing import Any, TypeAlias

import numpy as np

from lossprior.beliefs.base import LARGEST
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import Support

Range: TypeAlias = Support | tuple[float | None, float | None] | None

MOST_STATED = 10_000


def number(value: Any, role: str) -> float:
    """Return the value as a float, after checking that it is one finite number."""
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        result = inf
    if isinstance(value, str | bytes) or not abs(result) <= LARGEST:
        raise InputError(f"{role} must be a number within ±{LARGEST:g}, but is {value!r}.")
    return result


def flag(value: Any, role: str) -> bool:
    """Return True or False, and refuse anything else."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{role} is True or False, but got {value!r:.60}.")
    return bool(value)


def numbers(values: Any, role: str) -> Floats:
    """Return a flat list of finite numbers as a new array."""
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{role} must be a list of numbers ({error}).") from None
    if array.ndim != 1:
        raise InputError(f"{role} must be a flat list of numbers, but have shape {array.shape}.")
    usable = np.abs(array) <= LARGEST
    if not usable.all():
        position = int(usable.argmin())
        raise InputError(
            f"{role} must be numbers within ±{LARGEST:g}, but position {position} is "
            f"{array[position]:g}. Correct it or leave it out."
        )
    return array


def shares(values: Any, role: str) -> Floats:
    """Return weights as an array, after checking that none is negative and not all are 0."""
    array = numbers(values, role)
    if not len(array) or array.min() < 0 or array.max() == 0:
        raise InputError(f"{role} must be 0 or more, and not all 0, but are {array}.")
    return array


def read_range(support: Range, discrete: bool) -> Support | None:
    """Return a user's `support=` as a `Support`, or None if it is left to the family."""
    if isinstance(support, Support) or (support is None and not discrete):
        return support
    try:
        low, high = (0, inf) if support is None else support
        ends = -inf if low is None else float(low), inf if high is None else float(high)
    except (TypeError, ValueError):
        ends = inf, -inf
    if not ends[0] < ends[1]:
        raise InputError(f"support is a rising pair such as (0, inf), but got {support!r}.")
    return whole(Support(*ends)) if discrete else Support(*ends)


def whole(support: Support) -> Support:
    """Return the integers in a range."""
    low, high = support.low, support.high
    return Support(
        float(ceil(low)) if isfinite(low) else low,
        float(floor(high)) if isfinite(high) else high,
        discrete=True,
    )


def settled(stated: Support | None, family: Support) -> Support:
    """Return the stated range, on the integers for a count family; if none, the family's."""
    if stated is None:
        return family
    return whole(stated) if family.discrete else stated
