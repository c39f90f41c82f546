"""Inversion of a monotone function, exact to the last bit, so that it lands on jumps."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lossprior.numerics.arrays import Floats, Mask


def _mirror_negatives(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Map a float's bits to its rank among all floats, or back."""
    return np.where(bits < 0, -(bits & np.iinfo(np.int64).max), bits)


def _from_rank(rank: NDArray[np.int64]) -> Floats:
    return np.copysign(np.asarray(np.abs(rank)).view(np.float64), rank)


def least_where(holds: Callable[[Floats], Mask], low: ArrayLike, high: ArrayLike) -> Floats:
    """Return the least float from `low` to `high` at which a rising condition holds, else `high`.

    Examples
    --------
    >>> float(least_where(lambda x: x >= -0.1, -np.inf, np.inf))
    -0.1
    """
    below, above = (
        _mirror_negatives(np.array(end, dtype=np.float64).view(np.int64))
        for end in np.broadcast_arrays(low, high)
    )
    while (below < above).any():
        middle = (below >> 1) + (above >> 1) + (below & above & 1)
        passed = holds(_from_rank(middle))
        below, above = np.where(passed, below, middle + 1), np.where(passed, middle, above)
        below = np.minimum(below, above)
    return _from_rank(above)
