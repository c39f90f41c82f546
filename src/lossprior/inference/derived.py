"""The distribution of a function of the parameters, from the quadrature."""

from collections.abc import Callable
from functools import cached_property, partial
from math import inf, nan
from typing import TYPE_CHECKING, Any

import numpy as np

from lossprior.catalogue.member import Member
from lossprior.errors import ConvergenceError, InputError, warn
from lossprior.inference.marginals import GridVariable, mean_and_sd
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.cuts import summit, values_between_nodes
from lossprior.numerics.grid import Grid
from lossprior.numerics.level_sets import CrossingLevels, Levels
from lossprior.numerics.roots import least_integer
from lossprior.symbolic.domains import Coordinates

if TYPE_CHECKING:
    from lossprior.inference.methods.sample_grid import SampleGrid

_MOST_STEPS = 400
_LEAST_ATOM = 1e-7
_quietly = np.errstate(all="ignore")


def applied(fn: Callable[[Any], Any], member: Member) -> Floats:
    """Return a user's function of the family at an array of parameter values."""
    shape = np.broadcast_shapes(*map(np.shape, member.u))
    flat = Member(member.family, [np.broadcast_to(each, shape).ravel() for each in member.u])
    advice = InputError(
        "derive needs one number for each parameter value, as from lambda f: f.ppf(0.1). "
        "Call it once for each quantity."
    )
    try:
        result = fn(flat)
    except ValueError as error:
        if "broadcast" in str(error):  # NumPy's word, as for f.sf([50, 100]).
            raise advice from error
        raise
    try:
        return np.broadcast_to(floats(result), flat.u[0].shape).reshape(shape)
    except (TypeError, ValueError):
        raise advice from None


def applied_at(fn: Callable[[Any], Any], family: Any, u: Coordinates) -> Floats:
    """Return `applied` at the family's coordinates."""
    return applied(fn, Member(family, u))


class Derived(GridVariable):
    """The distribution of a function of the family's coordinates."""

    @_quietly
    def __init__(self, solution: "SampleGrid", function: Callable[[Coordinates], Floats]) -> None:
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
        table, held = values, (grid.masses > 1e-18) & np.isfinite(values)
        values, masses = values[held], grid.masses[held]
        order = values.argsort()
        self._sorted = values[order], masses[order].cumsum()
        steps = self._sorted[0][np.diff(self._sorted[0], prepend=-inf) > 0]
        if table.ndim < 3 and self._is_discrete(steps):  # A narrow band may hold no node.
            found = values_between_nodes(grid, self._at, table)
            steps = np.union1d(steps, found[np.isfinite(found)])
        self.discrete = self._is_discrete(steps)
        self._steps = steps if self.discrete else None

        # It may sit on a bound, as the chance of passing a support's end does on 0.
        self._atoms: list[tuple[int, float, float]] = []
        ends = []
        for side, end in zip((-1, 1), steps[[0, -1]] if len(steps) else (), strict=False):
            there = np.where(table == end, grid.masses, 0.0)
            is_flat = not there.any()  # It was found between the nodes.
            if not self.discrete and there.sum() > _LEAST_ATOM:
                node = np.unravel_index(there.argmax(), there.shape)
                end, is_flat = summit(grid, self._at, node, side)
            if is_flat and not self.discrete:
                self._atoms.append((side, float(end), float(there.sum()) or 1.0))
            ends.append(end)
        # A quantity that is never negative, or never above 1, may crowd against that bound.
        is_positive = not self.discrete and len(steps) > 0 and ends[0] >= 0
        self._floor = 0.0 if is_positive else -inf
        self._ceiling = 1.0 if is_positive and ends[1] <= 1 else inf
        quartiles = self._rough([0.25, 0.5, 0.75])
        self._median = quartiles[1]
        self._width = max(quartiles[2] - quartiles[0], 1e-6 * np.abs(quartiles).max(), 1e-300)
        reach = (-700, 37 if self._ceiling == 1 else 700) if is_positive else (-inf, inf)
        low, self._centre, high = np.clip(self._spread_out(quartiles), *reach)
        self._unit = float(high - low) or 1.0

    def __reduce__(self) -> tuple[Any, ...]:
        source = {name: value for name, value in vars(self).items() if name == "_source"}
        return Derived, (self.solution, self.function), source

    def _is_discrete(self, steps: Floats) -> bool:
        is_whole = (steps == np.floor(steps)).all() and abs(self._rough([0.25, 0.75])).max() < 1e12
        return len(steps) == 1 or bool(is_whole and len(steps))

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
        for side, end, _ in self._atoms:
            at_end = end + max(abs(end) * 1e-14, 1e-300) if side < 0 else inf
            x = np.where(x == end, at_end, np.where(side * (x - end) > 0, side * inf, x))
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
        view = self._with(_levels={})  # No cycle.
        return CrossingLevels(quadrature, grid, view.ranked_at, view.blur)

    def blur(self, y: Floats) -> Floats:
        """Return the quantity's rounding error at values of `ranked_at`, on that scale."""
        x, log_slope = self._unscaled(y)
        return np.fmin(np.abs(np.spacing(x)) * np.exp(-log_slope), 1)

    def ranked_at(self, v: Coordinates) -> Floats:
        """Return the quantity at the grid's points, on a scale where its spread is about 1."""
        values = self._at(v)
        for side, end, _ in self._atoms:  # Left flat, its edge would be lost on a secant search.
            values = np.where(values == end, side * inf, values)
        return self._ranked(values)

    def _density(self, x: Floats) -> Floats:
        if self._steps is None:
            return super()._density(x)
        return np.where(np.isin(x, self._steps), self._cdf(x) - self._cdf(x - 1), 0.0)

    def _mass_on(self, side: int, end: float) -> float:
        if side < 0:
            return float(self._cdf(floats(end)))
        return float(self._sf(floats(end - max(abs(end) * 1e-14, 1e-300))))

    @property
    def is_mixed(self) -> bool:
        # Values that only round to a bound, as a high reliability does to 1, have close neighbours.
        values = self._sorted[0]
        return any(
            mass > 1e-4
            and np.abs(values[values != end] - end).min(initial=1) > 1e-13 * abs(end) + 1e-200
            for _, end, mass in self._atoms
        )

    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        if self._steps is None:
            result, is_open = np.empty(below.shape), np.ones(below.shape, dtype=bool)
            for side, end, rough in self._atoms:
                tails = below if side < 0 else above
                if (tails < 3 * rough + 1e-3).any():
                    on_atom = tails <= self._mass_on(side, end)
                    result[on_atom], is_open[on_atom] = end, False
            result[is_open] = super()._quantiles(below[is_open], above[is_open])
            return result
        return least_integer(
            lambda x: self._cdf(x) >= below, self._rough(below), *self._steps[[0, -1]]
        )

    def _log_power(self, power: int, v: Coordinates) -> list[Floats]:
        # Positive, as large as the quantity, and with each of its corners.
        gap = self._at(v) - self._median
        log_size = np.log(np.hypot(gap, 2 * self._width) + gap / 2)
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
