"""The point at which a few residuals are least, by Gauss-Newton steps from their values alone."""

from collections.abc import Callable
from math import inf, isfinite, sqrt
from typing import NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats

Residuals = Callable[[Floats], Floats]
"""From points, as columns, to their residuals, as rows; at least as many as there are axes."""

_MOST_STEPS = 80
_SPACING = 3e-4  # Of a difference, in residuals; its error is about the square.
_FLAT = 1e-6  # A unit step that moves the residuals less than this is lost in that error.
_LONGEST = 2.0
_RISE, _EXACT = 10.0, 1e-7
_PATIENCE = 0.01
_STRIDES = 2.0 ** np.arange(0, -14, -1)


class Solved(NamedTuple):
    """The columns of `basis` are steps that move the residuals by 1, or else are of unit length."""

    point: Floats
    basis: Floats
    misfit: float
    rank: int

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are all 0."""
        return self.misfit < _EXACT


def least_squares(residuals: Residuals, start: Floats, is_linear: Floats) -> Solved | None:
    """Return where the descent from `start` ends, or None if there are no residuals there.

    The unit of an axis is 1, or with `is_linear` the size of its value if that is more. A
    direction in which the residuals do not change is left as it starts, and lowers the `rank`.

    Examples
    --------
    >>> found = least_squares(lambda at: np.exp(at.T) - 2, np.zeros(1), np.zeros(1))
    >>> found.point.round(9), found.is_exact
    (array([0.69314718]), True)
    """
    size = len(start)
    offsets = _SPACING * np.hstack([np.zeros((size, 1)), np.eye(size), -np.eye(size)])
    point, basis, move = start, np.eye(size), 0 * start
    last = best = None
    for count in range(_MOST_STEPS):
        values = residuals(point[:, None] + basis @ offsets)
        misfit = sqrt(values[0] @ values[0])
        # A step along a bent valley must climb its side, so at first a rise is allowed.
        if not misfit < (max(last.misfit, _RISE * 0.85**count) if last else inf):
            if last is None:
                return None
            tried = last.point[:, None] + move[:, None] * _STRIDES
            misfits = np.fmin((residuals(tried) ** 2).sum(1) ** 0.5, inf)
            if not misfits.min() < last.misfit:
                break
            point = tried[:, misfits.argmin()]
            continue
        slopes = (values[1 : size + 1] - values[size + 1 :]) / (2 * _SPACING)
        if not isfinite(slopes.sum()):
            basis = basis / 16
            continue
        units = (1 + is_linear * np.abs(point))[:, None]
        axes, sizes, images = np.linalg.svd(np.linalg.solve(basis.T, slopes) * units, False)
        axes, rank = axes * units, int((sizes > _FLAT).sum())
        basis, removed = axes / np.maximum(sizes, 1), images[:rank] @ values[0]
        # A weak direction waits for the stronger ones, or it could leap onto a plateau.
        gains = removed**2
        steps = -removed * sizes[:rank] / (sizes[:rank] ** 2 + _PATIENCE * (gains.cumsum() - gains))
        longest, gain = np.abs(steps).max(initial=0), sqrt(gains.sum())
        move = axes[:, :rank] @ steps / max(1, longest / _LONGEST)
        if misfit < _EXACT and gain < 0.01 * sizes[rank - 1]:
            return Solved(point + move, basis, misfit, rank)
        last = Solved(point, basis, misfit, rank)
        if gain <= 0.1 * misfit and longest < 0.1:
            return last._replace(point=point + move)
        best, point = last if best is None or misfit < best.misfit else best, point + move
    return best and best._replace(misfit=max(best.misfit, _EXACT))
