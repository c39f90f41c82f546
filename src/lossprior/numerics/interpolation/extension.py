"""Carry a function on, by its limiting slopes, to where it can no longer be computed."""

from collections.abc import Sequence

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.interpolation.tiles import RowFunction

_CORE = 4.0  # A coordinate within this is ordinary, and is left where it is.
_ASTRIDE = 0.45  # A slope this far from the whole powers' runs along a bend, and is kept.


def extended(function: RowFunction, boxes: Sequence[float], step: float, points: Floats) -> Floats:
    """Return the log of a quantity that ends as a power of each parameter, at log coordinates.

    A point outside the first of the falling `boxes`, or at which `function` fails, is reached from
    the edge of the widest that works, along a ray that keeps its extreme coordinates in proportion.
    Each one's nearest whole power goes on for ever, and what is left of the slope fades:
    geometrically if it was doing so, else as a log's does.
    """
    sizes = np.abs(points).max(-1)
    is_inside = sizes <= boxes[0]
    if is_inside.all():
        result = function(points) if len(points) else sizes
    else:
        result = np.full(len(points), np.nan)
        if is_inside.any():
            result[is_inside] = function(points[is_inside])
    for size in boxes:
        pending = np.flatnonzero(np.isnan(result) & (sizes > size) & (sizes < np.inf))
        if not len(pending):
            continue
        inner = min(_CORE, size)
        core = np.clip(points[pending], -inner, inner)
        ray = (points[pending] - core) / (sizes[pending, None] - inner)
        distances_out = size - inner - step * np.arange(3.0)
        stops = core + distances_out[:, None, None] * ray
        row, axis = np.nonzero(ray * ((ray != 0).sum(-1, keepdims=True) > 1))
        aside = stops[0, row] - step * np.eye(points.shape[1])[axis] * np.sign(ray[row])
        values = function(np.vstack([*stops, aside]))
        edge, near, nearer = values[: 3 * len(ray)].reshape(3, -1)
        slopes, distances = (edge - near) / step, sizes[pending] - size
        parts = np.round((edge[row] - values[3 * len(ray) :]) / step) * np.abs(ray[row, axis])
        powers = np.round(slopes)
        powers[row] = np.bincount(row, parts)[row]
        powers[row] = np.where(np.abs(slopes - powers) < _ASTRIDE, powers, slopes)[row]
        left = slopes - powers
        ratio = left / ((near - nearer) / step - powers)
        geometric = np.clip(ratio, 0, 0.7**step)
        fading = np.where(
            ratio > geometric,
            size * np.log1p(distances / size),
            step * geometric * (1 - geometric ** (distances / step)) / (1 - geometric),
        )
        result[pending] = (
            edge + powers * distances + np.where(np.abs(left) < 1e-9, 0, left * fading)
        )
    return result
