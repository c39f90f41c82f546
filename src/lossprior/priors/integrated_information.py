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
from lossprior.numerics.interpolation.extension import extended
from lossprior.numerics.interpolation.tiles import Lattice, RowFunction, Tiled, directly

_N_TRIALS = 5
_BOXES: tuple[float, ...] = (28.4, 19.4, 13.4, 10.4, 7.4, 4.4)
_LATTICE_BOX = 12.0


def log_sum(family: Family, free: list[int], *u: Any) -> Any:
    """Return the log of the sum of the information's entries for the `free` parameters."""
    slopes = [family.domains[j].log_slope(u[j]) for j in free]
    others = [sum(slopes[:j] + slopes[j + 1 :]) for j in range(len(free))]
    logs = np.stack(np.broadcast_arrays(*others, *u)[: len(free)], axis=-1)
    top, matrices = logs.max(-1), information(family).integrated(u)[..., free, :][..., free]
    units = np.exp(logs - top[..., None])
    return 2 * top + np.log(np.einsum("...j,...jk,...k", units, matrices, units))


class LogDeterminant:
    """log J from integrals, which only the parameters that set the shape can change.

    A shape that only raises x to a power, as a Weibull's does, leaves log J linear along some
    direction. Each such direction takes one more coordinate out of the table.
    """

    @np.errstate(all="ignore")
    def __init__(self, family: Family, free: list[int], location: int | None) -> None:
        # A location that shifts x, and not log x, is flat in its value whatever its range.
        self._flat = [j for j in free if j == location == information(family).threshold]
        self.family, self._kept = family, [j for j in free if j != location]
        self._order = [j for j in free if j == location] + self._kept
        trial = symmetry(family).standardised(family.trial_points)[0]
        self._shapes = [j for j, each in enumerate(trial) if np.abs(each).max() > 1e-9]
        self._straight: list[tuple[Any, int, float]] = []
        function: RowFunction = self._at_standard
        size = len(self._shapes)
        while size and (found := _straight_direction(function, size)):
            self._straight.append(found)
            function, size = partial(_with_zero, function, found[1]), size - 1
        self._constant = function(np.empty((1, 0)))[0] if size == 0 else 0.0
        self._exact = partial(extended, Tiled(function), _BOXES, 1.0)
        self.rough: Callable[..., Any] | None = None
        if size > 1:
            spacing, boxes = 2.0, _BOXES[2:]
            if (
                len(self._order) > 3 and size > 2
            ):  # Then each integral is dear, and the lattice is large.
                spacing, boxes, function = 4.0, _BOXES[-2:], partial(self._at_standard, rough=True)
                for _, pivot, _ in self._straight:
                    function = partial(_with_zero, function, pivot)
            mended = partial(extended, partial(directly, function), (*boxes, 2.9), 1.0)
            lattice = Lattice(partial(_off_zeros, mended), spacing)
            table = partial(extended, lattice, (_LATTICE_BOX,), spacing)
            self.rough = partial(self._from, table)

    def _log_slopes(self, u: Any) -> Any:
        """Return the part of log J that is known beforehand: the bend of a bounded coordinate."""
        domains = self.family.domains
        bounded = (j for j in self._kept if domains[j].high - domains[j].low < np.inf)
        return sum(2 * domains[j].log_slope(u[j]) for j in bounded)

    def _at_standard(self, points: Floats, rough: bool = False) -> Floats:
        u = np.zeros((len(self.family.names), len(points)))
        for j, each in zip(self._shapes, points.T, strict=True):
            u[j] = np.sinh(each) if self.family.domains[j].is_line else each
        pivots = information(self.family).log_pivots(list(u), self._order, rough)
        return pivots[:, len(self._order) - len(self._kept) :].sum(-1) - self._log_slopes(u)

    def _from(self, table: RowFunction, *u: Any) -> Any:
        standard, _, log_unit = symmetry(self.family).standardised(u)
        columns = [
            np.arcsinh(standard[j]) if self.family.domains[j].is_line else standard[j]
            for j in self._shapes
        ]
        stretches = information(self.family).stretches(log_unit)[..., self._kept]
        total = self._constant + self._log_slopes(standard) + 2 * np.log(stretches).sum(-1)
        total = total + sum(2 * self.family.domains[j].log_slope(u[j]) for j in self._flat)
        for direction, pivot, slope in self._straight:
            distance = columns[pivot]
            columns = [
                c - distance * d if d else c for c, d in zip(columns, direction, strict=True)
            ]
            del columns[pivot]
            total = total + slope * distance
        if not columns:
            return total
        points = np.stack(np.broadcast_arrays(*columns), axis=-1)
        return total + table(points.reshape(-1, len(columns))).reshape(points.shape[:-1])

    def __call__(self, *u: Any) -> Any:
        return self._from(self._exact, *u)


def _straight_direction(function: RowFunction, size: int) -> tuple[Any, int, float] | None:
    """Return a direction in which the function is linear, its first axis, and the slope."""
    directions = np.array(
        [d for d in product((0, 1, -1), repeat=min(size, 4)) if next(filter(None, d), 0) == 1]
    )
    if size > 4:  # Too many to try, so only the axes.
        directions = np.eye(size, dtype=int)
    trials = np.random.default_rng(0).uniform(-2, 2, (_N_TRIALS, size))
    moved = trials + np.vstack([np.zeros(size), directions])[:, None]
    heights = function(moved.reshape(-1, size)).reshape(-1, _N_TRIALS)
    for direction, rises in zip(directions, heights[1:] - heights[0], strict=True):
        if np.abs(rises - (slope := np.round(rises[0]))).max() < 5e-7:
            return direction, int(np.abs(direction).argmax()), slope
    return None


def _off_zeros(function: RowFunction, points: Floats) -> Floats:
    """Return the function, taken a little aside where J is 0, as when two components are equal."""
    values = function(points)
    if (failed := np.isnan(values)).any():
        values[failed] = function(points[failed] + np.sin(np.arange(points.shape[1]) + 1.0) / 2)
    return values


def _with_zero(function: RowFunction, pivot: int, points: Floats) -> Floats:
    return function(np.insert(points, pivot, 0, axis=1))
