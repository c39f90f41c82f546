"""Many one-peaked functions on the real line at once: where each peaks, and its integral."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats

_MANY, _SAFE = 500, 600.0  # Rows; and a log whose exponential keeps all its digits.
LineFunction = Callable[[Floats], Floats]
"""Maps points of shape (..., k), or (k,) for all lines, to log values of shape (..., k)."""

_ZOOM = np.linspace(0.0, 1.0, 17)
_MAX_ZOOMS = 18
_LADDER_STEP = 2.0


class Peaks(NamedTuple):
    """Each line's highest point, its log value, and how far off each side's mass lies."""

    centre: Floats
    height: Floats
    left: Floats
    right: Floats


def log_sum_exp(values: Floats, axis: int = -1) -> Floats:
    """Return log(sum(exp(values))), without the overhead of SciPy's."""
    if axis == -1 and values.size > _MANY * values.shape[-1] > 0:
        # NumPy reduces many short rows slowly, and most of them need no shift.
        with np.errstate(all="ignore"):
            found = np.log(np.exp(values) @ np.ones(values.shape[-1]))
        if (is_far := ~(np.abs(found) < _SAFE)).any():
            found[is_far] = log_sum_exp(values[is_far], 1)
        return found
    top = values.max(axis=axis, keepdims=True)
    shift = np.where(np.isfinite(top), top, 0.0)
    return np.log(np.exp(values - shift).sum(axis=axis)) + shift.squeeze(axis)


def _known(values: Floats) -> Floats:
    return np.where(values < np.inf, values, -np.inf)  # Where a formula broke down, no mass.


def _pick(values: Floats, index: Any) -> Floats:
    return np.take_along_axis(values, index[..., None], axis=-1)[..., 0]


def locate(log_f: LineFunction, reach: float, flatness: float = 0.1) -> Peaks:
    """Find each line's peak, with no starting value.

    Distances from 0, and widths, may be anything from exp(-reach) to exp(reach). A peak is
    placed to within `flatness` of its log height.
    """
    rungs = _rungs(reach)
    points = np.concatenate([-rungs[::-1], [0.0], rungs])
    for _ in range(_MAX_ZOOMS):
        values = _known(log_f(points))
        points = np.broadcast_to(points, values.shape)
        best = values.argmax(axis=-1)
        before, after = np.maximum(best - 1, 0), np.minimum(best + 1, values.shape[-1] - 1)
        centre, height = _pick(points, best), _pick(values, best)
        low, high = _pick(points, before), _pick(points, after)
        fall = height - np.minimum(_pick(values, before), _pick(values, after))
        rough = (fall > flatness + 1e-9 * np.abs(height)) & (high - low > 1e-13 * np.abs(centre))
        if not rough.any():
            break
        # The best point stays in the stencil, so that a zoom can never lose it.
        points = np.concatenate(
            [
                low[..., None] + (centre - low)[..., None] * _ZOOM[:-1:2],
                centre[..., None] + (high - centre)[..., None] * _ZOOM[::2],
            ],
            axis=-1,
        )
    return Peaks(centre, height, *widths_at(log_f, centre, reach))


def _rungs(reach: float) -> Floats:
    return np.exp(np.arange(-reach, reach + _LADDER_STEP, _LADDER_STEP))


def widths_at(log_f: LineFunction, centre: Floats, reach: float) -> list[Floats]:
    """Return how far from `centre` the mass lies, to the left and to the right."""
    widths, rungs = [], _rungs(reach)
    for side in (-1.0, 1.0):
        spots = centre[..., None] + side * rungs
        moved = np.where(spots == centre[..., None], -np.inf, np.log(rungs))
        widths.append(rungs[_known(log_f(spots) + moved).argmax(axis=-1)])
    return widths


@cache
def half_line(step: float) -> tuple[Floats, Floats]:
    """Return distances and log weights for an integral from 0 to infinity, of width about 1.

    The nodes are even in log distance around 1, and double-exponential toward both ends.
    """
    t = np.arange(-4.75, 9.5, step)
    inward, outward = np.exp(-t - 1.5), np.exp(t - 5)
    log_distance = t - inward + outward
    return np.exp(log_distance), log_distance + np.log(step * (1 + inward + outward))


def around(peaks: Peaks, step: float) -> tuple[Floats, Floats]:
    """Return rising nodes and their log weights for the whole line, split at each peak."""
    distance, log_weight = half_line(step)
    left, right = peaks.left[..., None], peaks.right[..., None]
    offsets = np.concatenate([-left * distance[::-1], right * distance], axis=-1)
    log_weights = np.concatenate([np.log(left) + log_weight[::-1], np.log(right) + log_weight], -1)
    return peaks.centre[..., None] + offsets, log_weights


def between(marks: list[Peaks], step: float) -> tuple[Floats, Floats]:
    """Return `around` for several peaks or corners, each of which serves halfway to the next."""
    if len(marks) == 1:
        return around(marks[0], step)
    centres, _, left, right = (
        np.stack(np.broadcast_arrays(*e), -1) for e in zip(*marks, strict=True)
    )
    order = centres.argsort(-1)
    centres, left, right = (np.take_along_axis(each, order, -1) for each in (centres, left, right))
    rooms = np.maximum(np.diff(centres, prepend=-np.inf, append=np.inf) / 2, 1e-300)
    (distance, log_weight), sides = half_line(step), []
    for sign, width, room in ((-1, left, rooms[..., :-1]), (1, right, rooms[..., 1:])):
        width = np.minimum(width, room)[..., None]
        squeeze = 1 + width / room[..., None] * distance
        nodes = centres[..., None] + sign * width * distance / squeeze
        log_weights = np.log(width) + log_weight - 2 * np.log(squeeze)
        sides.append((nodes[..., ::sign], log_weights[..., ::sign]))
    shape = (*centres.shape[:-1], -1)
    nodes, log_weights = (np.concatenate(e, -1).reshape(shape) for e in zip(*sides, strict=True))
    return nodes, log_weights
