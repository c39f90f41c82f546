"""Integrals of a tabulated density times a factor, and what overflow takes from them."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lossprior.numerics.quadrature.grid import Grid

_NOTHING = -1e5  # The log of an integral that is 0 however well it is computed.
_EXTREME = 10.0  # The log of a value; an end that is nearer than this is a true one.
_LOST: WeakKeyDictionary[Grid, float] = WeakKeyDictionary()


def cut_off(grid: Grid, log_factor: Any = 0.0) -> float:
    """Estimate the share of an integral that is lost to overflow, which looks like an end.

    A factor is NaN where it overflows. A tail that is long enough to overflow falls so slowly that
    the last tenth of the way there holds about as much as all that lies beyond.
    """
    lost = np.isnan(log_factor) | (grid.values == -np.inf)
    if not lost.any():
        return 0.0
    total = 0.0
    for j, points in enumerate(grid.points):
        inner = tuple(range(j + 1, lost.ndim))
        gone = lost.all(inner, keepdims=True)
        logs = np.arcsinh(points) if grid.warp.heavy[j] else points
        for end, reach in ((0, -logs), (-1, logs)):
            edge = np.where(gone, -np.inf, reach).max(j, keepdims=True)
            last = gone.take([end], j) & (edge > _EXTREME) & (reach > 0.9 * edge)
            if last.any():
                total += float((shares_of_product(grid, log_factor) * last).sum())
    return total


def lost_mass(grid: Grid) -> float:
    """Return `cut_off` for the density itself, worked out once for each grid."""
    if grid not in _LOST:
        _LOST[grid] = cut_off(grid)
    return _LOST[grid]


def shares_of_product(grid: Grid, log_factor: Any) -> Any:
    """Return each node's share of the integral of the density times a factor."""
    if np.size(log_factor) < grid.values.size and np.abs(log_factor).max() < 100:
        product = grid.masses * np.exp(log_factor)  # Far fewer exponentials.
    else:
        logs = np.fmax(grid.log_masses + log_factor, -np.inf)
        top = np.unravel_index(logs.argmax(), logs.shape)
        is_inside = all(0 < index < size - 1 for index, size in zip(top, logs.shape, strict=True))
        if is_inside and logs[top] < _NOTHING:
            return 0.0
        product = np.exp(logs - logs[top])
    total = product.sum()
    return product / total if total > 0 else 0.0
