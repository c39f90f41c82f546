"""Distributions of one parameter, or of a function of the parameters, from the quadrature."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from math import inf, nan
from typing import TYPE_CHECKING, Any

import numpy as np

from lossprior.catalogue.member import Member
from lossprior.errors import ConvergenceError, InputError, warn
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.grid import Grid
from lossprior.numerics.level_sets import AxisLevels, CrossingLevels, Levels, Shares
from lossprior.numerics.products import lost_mass
from lossprior.numerics.roots import least_integer
from lossprior.numerics.univariate import Inverted
from lossprior.symbolic.domains import Coordinates

if TYPE_CHECKING:
    from lossprior.inference.one_sample import SampleSolution

_ORDINARY = 4e-3  # A smaller tail probability is worked out on a grid that reaches farther.
_DEEPEST = 1e-24
_MOST_STEPS = 400
TABLE_REACH = {True: 1e-8, False: 1e-7}  # By whether the grid can reach far into the tails.
_quietly = np.errstate(all="ignore")


class GridVariable(Inverted):
    """A rising function of a well-scaled variable y, whose levels are found on the grid."""

    def __init__(self, solution: "SampleSolution") -> None:
        self.solution = solution
        self._levels: dict[int, Levels] = {}
        self._least = _DEEPEST
        self.table_reach = TABLE_REACH[solution.can_deepen]

    def blunted(self, least: float) -> "GridVariable":
        view = object.__new__(type(self))
        vars(view).update(vars(self), _least=max(least, _DEEPEST))
        return view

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

    @_quietly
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

    def _cdf(self, x: Floats) -> Floats:
        return self._shares(x).below

    def _sf(self, x: Floats) -> Floats:
        return self._shares(x).above

    def _density(self, x: Floats) -> Floats:
        return self._shares(x, with_density=True).density

    @_quietly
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
                    "only just proper, and runs past floating point. More data or a larger c "
                    "would tame it."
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
    sd = float(np.hypot.reduce(np.sqrt(masses) * (values - mean), axis=None)) if order > 1 else nan
    return (mean if abs(mean) < inf else nan), (abs(sd) if sd < inf else nan)


class Parameter(GridVariable):
    """The marginal distribution of the family's parameter j."""

    def __init__(self, solution: "SampleSolution", j: int) -> None:
        super().__init__(solution)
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

        def variable(v: Coordinates) -> Floats:
            return (
                v[self.axis] if self._on_axis else self.space.in_frame(v)[0][self.j]
            ) / self._unit

        return CrossingLevels(self.solution.integration.quadrature, grid, variable)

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

    @_quietly
    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        if not self.table_reach:
            return super()._draw(shape, rng)
        u = self.solution.draw(int(np.prod(shape or ())), rng)
        return np.reshape(self.domain.value(u[self.j]), shape or ())

    @cached_property
    @_quietly
    def _moments(self) -> tuple[float, float]:
        grid, order = self.solution.grid_for_moments(self.j)
        u = self.space.in_frame(grid.points)[0][self.j]
        if not self.domain.is_line:
            return mean_and_sd(grid, self.domain.value(self.space.outward_one(self.j, u)), order)
        mean, sd = mean_and_sd(grid, u, order)
        return float(self.space.outward_one(self.j, mean)), sd * self.space.stretches[self.j]


def applied(fn: Callable[[Any], Any], member: Member) -> Floats:
    """Return a user's function of the family at an array of parameter values."""
    shape = np.broadcast_shapes(*map(np.shape, member.u))
    flat = Member(member.family, [np.broadcast_to(each, shape).ravel() for each in member.u])
    result = fn(flat)
    try:
        return np.broadcast_to(floats(result), flat.u[0].shape).reshape(shape)
    except (TypeError, ValueError):
        raise InputError(
            "derive needs one number for each parameter value, as from lambda f: f.ppf(0.1). "
            "Call it once for each quantity."
        ) from None


class Derived(GridVariable):
    """The distribution of a function of the family's coordinates."""

    @_quietly
    def __init__(
        self, solution: "SampleSolution", function: Callable[[Coordinates], Floats]
    ) -> None:
        super().__init__(solution)
        self.function = function
        grid = solution.grid()
        self._on_grid = function(solution.integration.space.coordinates(grid.points))
        values = np.broadcast_to(self._on_grid, grid.masses.shape)
        if (undefined := grid.masses[np.isnan(values)].sum()) > 1e-9:
            raise InputError(
                f"The function is NaN for parameter values that hold {undefined:.2g} of the "
                "probability. Make it defined for all of them."
            )
        held = (grid.masses > 1e-18) & np.isfinite(values)
        values, masses = values[held], grid.masses[held]
        order = values.argsort()
        self._sorted = values[order], masses[order].cumsum()
        steps = np.unique(values)
        is_whole = (steps == np.floor(steps)).all() and np.abs(
            self._rough([0.25, 0.75])
        ).max() < 1e12
        self.discrete = len(steps) == 1 or bool(is_whole and len(steps))
        self._steps = steps if self.discrete else None

        # A quantity that is never negative, or never above 1, may crowd against that bound.
        is_positive = not self.discrete and len(steps) > 0 and steps[0] >= 0
        self._floor = 0.0 if is_positive else -inf
        self._ceiling = 1.0 if is_positive and steps[-1] <= 1 else inf
        quartiles = self._rough([0.25, 0.5, 0.75])
        self._typical_size = max(np.abs(quartiles).max(), 1e-300)
        low, self._centre, high = np.clip(
            self._spread_out(quartiles), *(-700, 700) if is_positive else (-inf, inf)
        )
        self._unit = float(high - low) or 1.0

    def __reduce__(self) -> tuple[Any, ...]:
        source = {name: value for name, value in vars(self).items() if name == "_source"}
        return Derived, (self.solution, self.function), source

    def _rough(self, levels: Any) -> Floats:
        """Return quantiles among the nodes' own values."""
        values, below = self._sorted
        return values[below[:-1].searchsorted(levels)] if len(values) else 0 * floats(levels)

    def __repr__(self) -> str:
        return "<distribution of a derived quantity>"

    def _at(self, v: Coordinates) -> Floats:
        if v is self.solution.grid().points:
            return self._on_grid
        return self.function(self.solution.integration.space.coordinates(v))

    @_quietly
    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        u = self.solution.draw(int(np.prod(shape or ())), rng)
        return np.reshape(np.broadcast_to(self.function(u), u[0].shape), shape or ())

    def _spread_out(self, x: Any) -> Any:
        if self._floor < 0:
            return x
        x = np.clip(x, 0, self._ceiling)
        return np.log(x) - (np.log1p(-x) if self._ceiling == 1 else 0)

    def _scaled(self, x: Floats) -> Floats:
        if self._steps is not None:
            x = (
                np.floor(x) + 0.5
                if len(self._steps) > 1
                else np.where(x >= self._steps[0], inf, -inf)
            )
        return self._ranked(x)

    def _ranked(self, x: Any) -> Floats:
        return 4 * np.arcsinh((self._spread_out(x) - self._centre) / (3 * self._unit))

    def _unscaled(self, y: Floats) -> tuple[Floats, Any]:
        z = self._centre + 3 * self._unit * np.sinh(y / 4)
        log_slope = np.log(0.75 * self._unit * np.cosh(y / 4))
        if self._floor < 0:
            return z, log_slope
        x = np.exp(z) if self._ceiling > 1 else 1 / (1 + np.exp(-z))
        return x, log_slope + np.log(x) + (np.log1p(-x) if self._ceiling == 1 else 0)

    def _levels_on(self, grid: Grid) -> Levels:
        quadrature = self.solution.integration.quadrature
        return CrossingLevels(quadrature, grid, lambda v: self._ranked(self._at(v)))

    def _density(self, x: Floats) -> Floats:
        if self._steps is None:
            return super()._density(x)
        return np.where(np.isin(x, self._steps), self._cdf(x) - self._cdf(x - 1), 0.0)

    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        if self._steps is None:
            return super()._quantiles(below, above)
        return least_integer(
            lambda x: self._cdf(x) >= below, self._rough(below), *self._steps[[0, -1]]
        )

    def _log_power(self, power: int, v: Coordinates) -> list[Floats]:
        log_size = np.log(np.hypot(self._at(v), self._typical_size))
        return [np.where(log_size < inf, power * log_size, nan)]

    @cached_property
    def order(self) -> int:
        """How many of the first two moments exist."""
        return self.solution.exact_existence.moments_of(self.function)

    @cached_property
    @_quietly
    def _moments(self) -> tuple[float, float]:
        order, steps = self.order, self._steps
        if order == 0:
            return nan, nan
        if steps is not None and steps[-1] - steps[0] < _MOST_STEPS:
            values = np.arange(steps[0], steps[-1] + 0.5)
            masses = (
                np.diff(
                    self._reaching(1.0).shares(self._scaled(values[:-1])).below, prepend=0, append=1
                )
                if len(values) > 1
                else np.ones(1)
            )
            mean = float(masses @ values)
            return mean, float(np.sqrt(masses @ (values - mean) ** 2)) if order > 1 else nan
        quadrature = self.solution.integration.quadrature
        for power in range(order, 0, -1):
            try:
                grid = quadrature.tabulate(
                    partial(self._log_power, power), self.solution.grid(), slack=8
                ).grid
                return mean_and_sd(grid, self._at(grid.points), power)
            except ConvergenceError:
                warn(f"The {'sd' if power > 1 else 'mean'} could not be computed, so it is NaN.")
        return nan, nan
