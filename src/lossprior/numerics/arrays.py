"""Array types and small helpers that every layer shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
