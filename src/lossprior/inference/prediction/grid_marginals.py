"""One parameter's distribution from the quadrature, and what it shares with a derived one."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import partial
from math import inf, nan
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError, InputError
from lossprior.inference.prediction.gridded import Gridded
from lossprior.messages import C
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.univariate import Inverted
from lossprior.numerics.quadrature.cuts import Shares
from lossprior.numerics.quadrature.grid import Grid
from lossprior.numerics.quadrature.level_sets import AxisLevels, CrossingLevels, Levels
from lossprior.numerics.quadrature.products import lost_mass
from lossprior.numerics.quadrature.series import SeriesLevels
from lossprior.symbolic.domains import Coordinates

_ORDINARY = 4e-3  # A smaller tail probability is worked out on a grid that reaches farther.
_DEEPEST = 1e-24
TABLE_REACH = {True: 1e-8, False: 1e-7}  # By whether the grid can reach far into the tails.
_quietly = np.errstate(all="ignore")


class GridVariable(Inverted):
    """A rising function of a well-scaled variable y, whose levels are found on the grid."""

    def __init__(self, solution: Gridded) -> None:
        self.solution = solution
        self._levels: dict[int, Levels] = {}
        self._least = _DEEPEST
        self.table_reach = TABLE_REACH[solution.can_deepen]

    def with_tolerance(self, least: float) -> "GridVariable":
        return self._with(_least=max(least, _DEEPEST))

    @abstractmethod
    def _levels_on(self, grid: Grid) -> Levels: ...

    @abstractmethod
    def _scaled(self, x: Floats) -> Floats:
        """Return y, which is infinite for an x beyond the variable's range."""

    @abstractmethod
    def _unscaled(self, y: Floats) -> tuple[Floats, Any]:
        """Return x, and the log of dx/dy."""

    @property
    @abstractmethod
    def _moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""

    def _reaching(self, probability: float) -> Levels:
        """Return levels on a grid that resolves a tail of this probability."""
        depth = (
            0 if probability >= _ORDINARY else int(-np.log10(max(probability, _DEEPEST)) // 4) + 1
        )
        if depth not in self._levels:
            self._levels[depth] = self._levels_on(self.solution.grid(depth))
        return self._levels[depth]

    def _shares(self, x: Floats, with_density: bool = False) -> Shares:
        y = self._scaled(x).ravel()
        finite = np.isfinite(y)
        found = np.array([y == inf, y == -inf, 0 * finite], dtype=float)
        found[:, np.isnan(y)] = nan
        pending, reach = finite, 1.0
        while pending.any():
            found[:, pending] = self._reaching(reach).shares(y[pending], with_density)
            tails = np.maximum(np.minimum(found[0], found[1]), 0)
            resolved = min(reach, _ORDINARY)
            pending = (
                pending & (tails < resolved) & (resolved > self._least) & self.solution.can_deepen
            )
            reach = max(min(tails[pending].min(initial=1.0), resolved / 10), resolved * 1e-8)
        found[2, finite] *= np.exp(-self._unscaled(y[finite])[1])
        below, above, density = np.maximum(found, 0).reshape(3, *x.shape)
        return Shares(
            np.where(above < below, 1 - above, below),
            np.where(below < above, 1 - below, above),
            density,
        )

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return self._shares(x).above if upper else self._shares(x).below

    def _density(self, x: Floats) -> Floats:
        return self._shares(x, with_density=True).density

    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        tails = np.minimum(below, above)
        y = np.where(below == 0, -inf, inf)
        if (inside := tails > 0).any():
            least = float(tails[inside].min())
            if least < _DEEPEST:
                raise InputError(f"Quantiles go as far as {_DEEPEST:g} into a tail, not {least:g}.")
            if least < 1e4 * lost_mass(self.solution.grid()):
                raise ConvergenceError(
                    f"The quantile {least:g} into a tail cannot be computed: the distribution is "
                    "only just proper, and runs past floating point. More data or a larger "
                    + C
                    + " would tame it."
                )
            y[inside] = self._reaching(least).quantiles(below[inside], above[inside])
        return self._unscaled(y)[0]

    def mean(self) -> float:
        return self._moments[0]

    def std(self) -> float:
        return self._moments[1]

    def var(self) -> float:
        return self._moments[1] * self._moments[1]


def mean_and_sd(grid: Grid, values: Floats, order: int) -> tuple[float, float]:
    """Return the first `order` of a tabulated variable's mean and sd, and NaN for the rest."""
    masses = grid.masses
    values = np.asarray(values).reshape((1,) * (masses.ndim - np.ndim(values)) + np.shape(values))
    masses = masses.sum(tuple(j for j, size in enumerate(values.shape) if size == 1), keepdims=True)
    # The moments are known to exist, so what overflows where there is no mass adds nothing.
    values = np.where(np.isfinite(values) | (masses > 1e-14), values, 0.0)
    mean = float(np.vdot(masses, values)) if order else nan
    gaps = np.sqrt(masses) * (values - mean)
    gaps /= (unit := np.abs(gaps).max() or 1.0)  # Their squares could overflow.
    sd = float(unit * np.sqrt(np.vdot(gaps, gaps))) if order > 1 else nan
    return (mean if abs(mean) < inf else nan), (abs(sd) if sd < inf else nan)


@dataclass
class Known:
    """What has been worked out about one parameter."""

    levels: dict[int, Levels] = field(default_factory=dict)
    moments: tuple[float, float] | None = None


class Parameter(GridVariable):
    """The marginal distribution of the family's parameter j.

    The solution keeps what is `known`, and not this view of it: in a cycle, its grids would outlive
    their last use.
    """

    def __init__(self, solution: Gridded, j: int, known: Known) -> None:
        super().__init__(solution)
        self._known, self._levels = known, known.levels
        self.j, self.space = j, solution.integration.space
        self.domain, self.axis = self.space.family.domains[j], self.space.order.index(j)
        self._on_axis = not self.space.moves_with_others(j)
        warp = solution.grid().warp
        self._upright = self._on_axis and warp.is_upright(self.axis)
        if self._upright and solution.can_deepen:
            self.table_reach = 0.0
        peak = solution.integration.peak
        self._unit = 1.0 if self._upright else float(np.hypot.reduce(peak.basis[self.axis]))

    def __repr__(self) -> str:
        return f"<distribution of {self.space.family.names[self.j]}>"

    def _levels_on(self, grid: Grid) -> Levels:
        if self._upright:
            return AxisLevels(grid, self.axis)

        space, j, axis, on_axis, unit = self.space, self.j, self.axis, self._on_axis, self._unit

        def variable(v: Coordinates) -> Floats:
            return (v[axis] if on_axis else space.in_frame(v)[0][j]) / unit

        exact = partial(CrossingLevels, self.solution.integration.quadrature, grid, variable)
        if grid is not (shared := self.solution.shared).grid:
            return exact()
        return SeriesLevels(variable(grid.held.points), shared, partial(exact, error=shared.error))

    def _scaled(self, x: Floats) -> Floats:
        u = self.space.inward(
            self.j, self.domain.coordinate(np.clip(x, self.domain.low, self.domain.high))
        )
        return floats(self.space.unbend(self.j, u) if self._on_axis else u) / self._unit

    def _unscaled(self, y: Floats) -> tuple[Floats, Any]:
        space, j, v = self.space, self.j, y * self._unit
        u, log_slope = space.bend(j, v) if self._on_axis else (v, 0.0)
        u = space.outward_one(j, np.where(np.isinf(v), np.clip(v, *space.limits[j]), u))
        log_slope = log_slope + self.domain.log_slope(u) + np.log(self._unit * space.stretches[j])
        return self.domain.value(u), log_slope

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        if not self.table_reach:
            return super()._draw(shape, rng)
        u = self.solution.draw(int(np.prod(shape or ())), rng)
        return np.reshape(self.domain.value(u[self.j]), shape or ())

    @property
    def _moments(self) -> tuple[float, float]:
        self._known.moments = self._known.moments or self._integrated_moments()
        return self._known.moments

    @_quietly
    def _integrated_moments(self) -> tuple[float, float]:
        grid, order = self.solution.grid_for_moments(self.j)
        u = self.space.one_in_frame(self.j, grid.points)
        if not self.domain.is_line:
            return mean_and_sd(grid, self.domain.value(self.space.outward_one(self.j, u)), order)
        mean, sd = mean_and_sd(grid, u, order)
        return float(self.space.outward_one(self.j, mean)), sd * self.space.stretches[self.j]
