"""Carry a function on, by its limiting slopes, to where it can no longer be computed."""

from collections.abc import Callable

import numpy as np

from lossprior.numerics.arrays import Floats

_BOXES = (28.4, 19.4, 13.4, 10.4, 7.4, 4.4)
_FEW_BOXES = (28.4, 7.4, 4.4)  # With several coordinates, the edges share fewer points.


def extended(function: Callable[[Floats], Floats], points: Floats) -> Floats:
    """Return the log of a quantity that ends as a power of each parameter, at log coordinates.

    `points` has a row for each point, and `function` gives NaN where it fails. Such a point is
    reached from the edge of the widest box that works. The nearest whole power goes on for ever,
    and what is left of the slope fades: geometrically if it was doing so, else as a log's does.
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
        step = np.eye(points.shape[1])[axis] * np.sign(edge[row])
        values = function(np.vstack([edge, edge[row] - step, edge[row] - 2 * step]))
        near, nearer = values[len(edge) :].reshape(2, -1)
        powers, distances = np.round(values[row] - near), beyond[row, axis]
        left = values[row] - near - powers
        ratio = left / (near - nearer - powers)
        geometric = np.clip(ratio, 0, 0.7)
        fading = np.where(
            ratio > 0.7,
            size * np.log1p(distances / size),
            geometric * (1 - geometric**distances) / (1 - geometric),
        )
        gains = powers * distances + np.where(np.abs(left) < 1e-9, 0, left * fading)
        result[pending] = values[: len(edge)] + np.bincount(row, gains, len(edge))
    return result
