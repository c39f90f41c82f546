"""The maximum of a smooth function: Newton steps from afar, then BFGS updates."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from lossprior.numerics.arrays import Floats

_MOST_STEPS = 200
_NEAR = 2.0  # Below this squared Newton decrement, a fresh curvature is not worth its cost.


class Local(NamedTuple):
    """A function at a point. `curvature` is roughly minus its Hessian, if that was asked for.

    `slack` bounds the share of a short Newton step by which that curvature could mislead.
    """

    value: float
    gradient: Floats
    curvature: Floats | None = None
    slack: float = 1.0


class Peak(NamedTuple):
    """Where the ascent ended, and twice the gain that a further step promised."""

    point: Floats
    value: float
    decrement: float


def positive_inverse(matrix: Floats) -> Floats:
    """Return a symmetric matrix's inverse, with any eigenvalue that is not positive made so."""
    _, inverse, failed = lapack.dposv(matrix, np.eye(len(matrix)))
    if not failed:
        return inverse
    scale = np.sqrt(np.abs(matrix.diagonal())) + 1e-100
    sizes, axes = np.linalg.eigh(np.nan_to_num(matrix / scale / scale[:, None]))
    axes /= scale[:, None]
    return axes / np.maximum(np.abs(sizes), 1e-10) @ axes.T


def ascend(
    evaluate: Callable[[Floats, bool], Local],
    start: Floats,
    longest: Floats | None = None,
    tolerance: float = 1e-13,
    is_exact: bool = False,
) -> Peak:
    """Climb from `start`; `evaluate(point, True)` also gives the curvature.

    No step moves a coordinate by more than its entry of `longest`. If the curvature `is_exact`, and
    cheap, every step is Newton's.

    Examples
    --------
    >>> hill = lambda x, _: Local(float(2 * x[0] - np.exp(x[0])), 2 - np.exp(x), np.exp([x]))
    >>> ascend(hill, np.zeros(1)).point.round(9)
    array([0.69314718])
    """
    point, here = start, evaluate(start, True)
    decrement, length, is_whole = np.inf, 1.0, False
    for count in range(_MOST_STEPS):
        if here.curvature is not None:
            inverse = positive_inverse(here.curvature)
        step = inverse @ here.gradient
        before, decrement = decrement, float(step @ here.gradient)
        left = decrement * min(here.slack**2 + here.slack * decrement, 1.0)
        if is_exact and is_whole and decrement < before < _NEAR:  # Each step squares the error.
            left = decrement * (decrement / before) ** 2
        if not left > tolerance:
            return Peak(point + step, here.value, left)
        excess = 1.0 if longest is None else max(1.0, (np.abs(step) / longest).max())
        step /= excess
        afresh = is_exact or decrement > _NEAR or count % 12 == 11
        length, floor = 1.0, here.value - 1e-13 * abs(here.value)
        while not (there := evaluate(point + length * step, afresh)).value >= floor:
            # Near the top, rounding can hide a gain that the gradient still shows.
            is_level = decrement < 1e-3 and there.value > here.value - 1e-4
            if is_level and there.gradient @ inverse @ there.gradient < decrement / 2:
                break
            length /= 3
            if length < 1e-14 or (decrement < 1e-9 and length < 0.01):
                return Peak(point, here.value, decrement)
        step *= length
        is_whole = length == excess
        if not afresh and (bend := step @ (change := here.gradient - there.gradient)) > 0:
            image = inverse @ change / bend
            half = step[:, None] * ((0.5 + 0.5 * (change @ image)) / bend * step - image)
            inverse = inverse + half + half.T
        point, here = point + step, there
    return Peak(point, here.value, decrement)


@lru_cache(maxsize=32)
def _stencil(size: int, with_curvature: bool) -> tuple[Floats, Any]:
    """Return the moves, in steps; and for each entry of a matrix, the place of its pair of them."""
    axes, (rows, columns) = np.eye(size), np.triu_indices(size * with_curvature)
    half = np.vstack([axes / 30, axes[rows] + axes[columns]])
    places = np.zeros((size, size), dtype=int)
    places[rows, columns] = places[columns, rows] = size + np.arange(len(rows))
    return np.vstack([np.zeros(size), half, -half]), places


def by_differences(
    values: Callable[[Floats], Floats], point: Floats, steps: Floats, with_curvature: bool
) -> Local:
    """Return a vectorised function's `Local` by central differences, in one call."""
    size, (moves, places) = len(point), _stencil(len(point), with_curvature)
    around = values(point + moves * steps)
    middle, (ahead, behind) = float(around[0]), around[1:].reshape(2, -1)
    gradient = (ahead[:size] - behind[:size]) * 15 / steps
    if not with_curvature:
        return Local(middle, gradient)
    bends = (2 * middle - ahead - behind)[places]
    own = bends.diagonal() / 4
    curvature = (bends - own - own[:, None]) / (2 * steps * steps[:, None])
    return Local(middle, gradient, np.where(np.isfinite(curvature), curvature, 0.0))
