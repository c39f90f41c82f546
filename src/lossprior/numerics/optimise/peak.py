"""The peak of a log-density in a few dimensions, from its values alone."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.lines import locate

Points = Sequence[Any] | np.ndarray[Any, Any]
"""An array for each axis; they broadcast together."""

LogDensity = Callable[[Points], Floats]
"""NaN counts as no mass."""

_STRIDES = np.concatenate([2.0 ** np.arange(-9, 7), [0.7, 1.4]])
_MAX_STEPS = 120


class Peak(NamedTuple):
    """A maximum. The columns of `basis` are uncorrelated steps of one standard deviation."""

    point: Floats
    basis: Floats
    height: float
    converged: bool


@cache
def stencil(size: int) -> tuple[Floats, Floats]:
    """Return offsets as columns, and the matrix from values there to gradient and Hessian."""
    eye = np.eye(size)
    pairs = [eye[a] + sign * eye[b] for a, b in combinations(range(size), 2) for sign in (1, -1)]
    half = np.array([*eye, *pairs])
    offsets = np.vstack([np.zeros(size), half, -half])
    weights = np.zeros((size + 1, size, len(offsets)))
    for j in range(size):
        weights[0, j, [1 + j, 1 + j + len(half)]] = 0.5, -0.5
        weights[1 + j, j, [0, 1 + j, 1 + j + len(half)]] = -2, 1, 1
    for index, (a, b) in enumerate(combinations(range(size), 2)):
        at = 1 + size + 2 * index + np.array([0, 1, len(half), len(half) + 1])
        weights[1 + a, b, at] = weights[1 + b, a, at] = 0.25, -0.25, 0.25, -0.25
    return offsets.T.copy(), weights


def _sweep(log_density: LogDensity, point: Floats) -> Floats:
    """Move each coordinate in turn to its own best value, however far off that is."""
    point = point.copy()

    def along(j: int, t: Floats) -> Floats:
        return log_density([*point[:j], point[j] + t, *point[j + 1 :]])

    for j in range(len(point)):
        peak = locate(partial(along, j), 30, 1)
        point[j] += peak.centre if np.isfinite(peak.height) else 0.0
    return point


def maximise(
    log_density: LogDensity,
    start: Floats,
    width: float,
    tolerance: float = 0.1,
    spacing: float = 0.4,
) -> Peak:
    """Climb to a maximum by Newton steps, to within `tolerance` standard deviations.

    `width` is a guess at the standard deviation. The differences are taken over `spacing` of it,
    by default so much that the result describes the peak's bulk even where the peak is a corner.
    """
    offsets, weights = stencil(len(start))
    point, basis, swept = start, np.eye(len(start)) * width, False
    values = np.array([-np.inf])
    for _ in range(_MAX_STEPS):
        values = log_density(point[:, None] + basis @ (spacing * offsets))
        if not abs(values[0]) < 1e15 and not swept:
            point, swept = _sweep(log_density, _sweep(log_density, point)), True
            continue
        if not np.isfinite(values[0]):
            break
        derivatives = weights @ values
        if not np.abs(derivatives[1:]).max() < 30:
            bends = np.nan_to_num(np.abs(np.diag(derivatives[1:])), nan=1e4, posinf=1e4)
            basis = basis / np.sqrt(np.clip(bends, 4, 1e4))
            continue
        curvatures, directions = np.linalg.eigh(derivatives[1:] / -(spacing**2))
        scales = np.maximum(np.abs(curvatures), 0.02) ** -0.5
        basis = basis @ directions * scales
        step = derivatives[0] @ directions * scales / spacing
        length, settled = np.sqrt(step @ step), curvatures[0] > 0.3 and curvatures[-1] < 3
        move = basis @ step
        if length < tolerance and settled:
            return Peak(point + move, basis, values[0] + length**2 / 2, True)
        if length > 1 or not settled:
            move = move * min(1, (10 + np.abs(point).max()) / (np.abs(move).max() + 1e-300) / 4)
            heights = np.fmax(log_density(point[:, None] + move[:, None] * _STRIDES), -np.inf)
            best = np.where(heights < np.inf, heights, -np.inf).argmax()
            if not heights[best] > values[0] and settled:
                return Peak(point, basis, values[0], True)
            move = move * _STRIDES[best] if heights[best] > values[0] else 0 * move
        point = point + move
        if np.abs(point).max() > 1e30 or np.abs(basis).max() > 1e30:
            break
    return Peak(point, basis, values[0], False)


def polish(log_density: LogDensity, near: Peak, has_kinks: bool = False) -> Floats | None:
    """Return the exact local maximum uphill from `near`, or None if the climb never ends."""
    if has_kinks:
        return _polish_corner(log_density, near)
    offsets, weights = stencil(len(near.point))
    point, spacing = near.point, 0.01
    stencils = near.basis @ np.hstack([offsets * spacing, offsets * 2 * spacing])
    for _ in range(_MAX_STEPS):
        values = log_density(point[:, None] + stencils).reshape(2, -1)
        if not np.isfinite(values).all():
            return None
        fine, coarse = weights @ values[0], weights @ values[1]
        gradient = (8 * fine[0] - coarse[0]) / (6 * spacing)  # Richardson's extrapolation.
        curvatures, directions = np.linalg.eigh(fine[1:] / -(spacing**2))
        step = directions @ (gradient @ directions / np.maximum(np.abs(curvatures), 1e-12))
        length = np.sqrt(step @ step)
        if length < 1e-5:
            noise = 1e-6 + 1e-10 * abs(values[0, 0])
            return point + near.basis @ step if curvatures[0] > noise else None
        # Short steps, so as not to leap over a shallow maximum toward an unbounded edge.
        move = near.basis @ step * min(1, 1 / length)
        if length > 0.05:
            strides = _STRIDES[_STRIDES <= 1]
            heights = np.fmax(log_density(point[:, None] + move[:, None] * strides), -np.inf)
            if heights.max() < values[0, 0] + 1e-9:  # It levels off toward an edge.
                return None
            move = move * strides[heights.argmax()]
        point = point + move
    return None


def _polish_corner(log_density: LogDensity, near: Peak) -> Floats | None:
    """Zoom in on the best point of a small grid, whose axes run along the corners."""
    size, sds = len(near.point), np.hypot.reduce(near.basis, axis=1)
    marks = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4] if size < 4 else [0, -1, 1, -2, 2])
    offsets = np.array(list(product(marks / marks[-1], repeat=size))).T
    point, reach = near.point, 1.0
    for _ in range(3 * _MAX_STEPS):
        heights = np.fmax(log_density(point[:, None] + reach * sds[:, None] * offsets), -np.inf)
        best = int((heights >= heights.max() - 2e-16 * abs(heights[0])).argmax())
        point = point + reach * sds * offsets[:, best]
        reach = min(2 * reach, 1) if np.abs(offsets[:, best]).max() == 1 else reach / 3
        if reach < 1e-8:
            around = log_density(point[:, None] + 3 * np.hstack([near.basis, -near.basis]))
            return None if (around > heights[best] - 1e-6).any() else point
    return None
