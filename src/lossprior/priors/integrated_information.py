"""log J, times each parameter's squared slope, where the information has no closed form."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.catalogue.symmetry import symmetry
from lossprior.numerics.arrays import Floats
from lossprior.numerics.extension import extended
from lossprior.numerics.tiles import Tiled

_N_TRIALS = 10


def log_sum(family: Family, free: list[int], *u: Any) -> Any:
    """Return the log of the sum of the information's entries for the `free` parameters."""
    slopes = [family.domains[j].log_slope(u[j]) for j in free]
    others = [sum(slopes[:j] + slopes[j + 1 :]) for j in range(len(free))]
    logs = np.stack(np.broadcast_arrays(*others, *u)[: len(free)], axis=-1)
    top, matrices = logs.max(-1), information(family).integrated(u)[..., free, :][..., free]
    units = np.exp(logs - top[..., None])
    return 2 * top + np.log(np.einsum("...j,...jk,...k", units, matrices, units))


def log_determinant(family: Family, free: list[int], location: int | None) -> Callable[..., Any]:
    """Return log J from integrals, which only the parameters that set the shape can change."""
    derived, kept = information(family), np.array([float(j != location) for j in free])
    trial = symmetry(family).standardised(family.trial_points)[0]
    shapes = [j for j, each in enumerate(trial) if np.abs(each).max() > 1e-9]
    on_line = np.array([family.domains[j].is_line for j in shapes], dtype=bool)

    def at_standard(points: Floats) -> Floats:
        u = np.zeros((len(trial), len(points)))
        u[shapes] = np.where(on_line, np.sinh(points), points).T
        matrices = derived.integrated(list(u))[..., free, :][..., free]
        roots = np.sqrt(np.einsum("...jj->...j", matrices))
        correlations = matrices / roots[..., :, None] / roots[..., None, :]
        eigenvalues = np.linalg.eigvalsh(np.where(np.isfinite(correlations), correlations, 0))
        # Below this, the least eigenvalue is mostly quadrature error.
        log_volume = np.where(eigenvalues[..., 0] > 5e-9, np.log(eigenvalues).sum(-1), np.nan)
        return log_volume + 2 * np.log(roots) @ kept

    with np.errstate(all="ignore"):
        table = _tabulated(at_standard, len(shapes))

    def log_j(*u: Any) -> Any:
        standard, _, log_unit = symmetry(family).standardised(u)
        columns = np.broadcast_arrays(*(standard[j] for j in shapes), 0.0)
        points = np.stack(columns, axis=-1).reshape(-1, len(columns))[:, :-1]
        values = table(np.where(on_line, np.arcsinh(points), points) if on_line.any() else points)
        stretches = derived.stretches(log_unit)[..., free]
        return values.reshape(columns[0].shape) + 2 * np.log(stretches) @ kept

    return log_j


def _tabulated(function: Callable[[Floats], Floats], size: int) -> Callable[[Floats], Floats]:
    """Return a quick form of a function of rows of `size` coordinates, which also holds far out.

    A shape that only raises x to a power, as a Weibull's does, leaves log J linear along some
    direction. The table then needs one coordinate fewer.
    """
    if size == 0:
        constant = function(np.empty((1, 0)))
        return lambda points: np.broadcast_to(constant, len(points))
    trials = np.random.default_rng(0).uniform(-2, 2, (_N_TRIALS, size))
    heights = function(trials)
    for direction in map(np.array, product((0, 1, -1), repeat=size)):
        pivot = int(np.abs(direction).argmax())
        if direction[pivot] == 1:
            rises = function(trials + direction) - heights
            if np.abs(rises - (slope := np.round(rises[0]))).max() < 1e-7:
                rest = _tabulated(partial(_with_zero, function, pivot), size - 1)
                return partial(_along, rest, direction, pivot, slope)
    return partial(extended, Tiled(function))


def _with_zero(function: Callable[[Floats], Floats], pivot: int, points: Floats) -> Floats:
    return function(np.insert(points, pivot, 0, axis=1))


def _along(
    rest: Callable[[Floats], Floats], direction: Floats, pivot: int, slope: float, points: Floats
) -> Floats:
    distance = points[:, pivot]
    return rest(np.delete(points - distance[:, None] * direction, pivot, 1)) + slope * distance
