"""Carry a function on, by its limiting slopes, to where it can no longer be computed."""

from collections.abc import Callable

import numpy as np

from lossprior.numerics.arrays import Floats

_BOXES = (29.9, 20.0, 14.0, 11.0, 9.0, 7.4, 4.4)
_FEW_BOXES = (29.9, 7.4, 4.4)  # With several coordinates, the edges share fewer points.


def extended(function: Callable[[Floats], Floats], points: Floats) -> Floats:
    """Return the log of a quantity that ends as a power of each parameter, at log coordinates.

    `points` has a row for each point, and `function` gives NaN where it fails. Such a point is
    reached from the edge of the widest box that works. The nearest whole power goes on for ever,
    and what is left of the slope fades, as the slope of a logarithm does.
    """
    result = np.full(len(points), np.nan)
    for size in _BOXES if points.shape[1] == 1 else _FEW_BOXES:
        pending = np.flatnonzero(np.isnan(result))
        if size < _BOXES[0]:
            pending = pending[np.abs(points[pending]).max(-1, initial=0) > size]
        if not len(pending):
            continue
        edge = np.clip(points[pending], -size, size)
        beyond = np.abs(points[pending] - edge)
        row, axis = np.nonzero(beyond)
        inward = edge[row]
        inward[np.arange(len(row)), axis] -= np.sign(inward[np.arange(len(row)), axis])
        values = function(np.vstack([edge, inward]))
        slopes, distances = values[row] - values[len(edge) :], beyond[row, axis]
        powers = np.round(slopes)
        gains = powers * distances + (slopes - powers) * size * np.log1p(distances / size)
        result[pending] = values[: len(edge)] + np.bincount(row, gains, len(edge))
    return result
