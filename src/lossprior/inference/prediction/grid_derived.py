"""The distribution of a function of the parameters, from the quadrature."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from math import inf, nan
from typing import Any

import numpy as np

from lossprior.catalogue.member import Distribution
from lossprior.errors import ConvergenceError, InputError, warn
from lossprior.inference.prediction.grid_marginals import GridVariable, mean_and_sd
from lossprior.inference.prediction.gridded import Gridded
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.optimise.roots import least_integer
from lossprior.numerics.quadrature.adaptive import Quadrature, Tabulation
from lossprior.numerics.quadrature.cuts import Variable, summit, values_between_nodes
from lossprior.numerics.quadrature.grid import Grid
from lossprior.numerics.quadrature.level_sets import CrossingLevels, Levels
from lossprior.numerics.quadrature.ranking import Ranking
from lossprior.numerics.quadrature.series import SeriesLevels
from lossprior.symbolic.domains import Coordinates

_MOST_STEPS = 400
_LEAST_ATOM = 1e-7
_ROUGH_NODES = 20_000  # Enough for quantiles that only set a scale or start a search.
_quietly = np.errstate(all="ignore")


def applied(fn: Callable[[Any], Any], member: Distribution) -> Floats:
    """Return a user's function of the family at an array of parameter values."""
    shape = np.broadcast_shapes(*map(np.shape, member.u))
    flat = Distribution(member.family, [np.broadcast_to(each, shape).ravel() for each in member.u])
    advice = InputError(
        "derive needs one number for each parameter value, as from lambda f: f.ppf(0.1), "
        "or a list of up to 2,000 such quantities."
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
    return applied(fn, Distribution(family, u))


def _ranked_on(rule: Quadrature, on: Tabulation, ranking: Ranking, at: Variable) -> CrossingLevels:
    return CrossingLevels(rule, on.grid, lambda v: ranking.of(at(v)), ranking.blur, error=on.error)


class GridFunction(GridVariable):
    """The distribution of any function of a grid's points."""

    @_quietly
    def __init__(self, solution: Any, quadrature: Quadrature, at: Variable) -> None:
        super().__init__(solution)
        grid, self._quadrature = solution.grid(), quadrature
        mask, points, masses = grid.held
        values = np.broadcast_to(at(points), masses.shape)
        on_grid = cache(lambda: at(grid.points))
        self._at: Variable = lambda v: on_grid() if v is grid.points else at(v)
        if (undefined := masses[np.isnan(values)].sum()) > 1e-9:
            raise InputError(
                f"The function is NaN for parameter values that hold {undefined:.2g} of the "
                "probability. Make it defined for all of them."
            )
        self._held, is_finite = values, np.isfinite(values)
        self._values = values[is_finite]
        stride = len(values) // _ROUGH_NODES | 1
        order = self._values[::stride].argsort()
        below = masses[is_finite][::stride][order].cumsum()
        self._sorted = self._values[::stride][order], below / below[-1:]
        is_whole = (self._values == np.floor(self._values)).all()
        steps = np.unique(self._values) if is_whole else self._values
        steps = steps if is_whole else np.unique([steps.min(), steps.max()])
        if mask.ndim < 3 and self._is_discrete(steps, is_whole):  # A band may hold no node.
            found = values_between_nodes(grid, at, np.broadcast_to(on_grid(), mask.shape))
            steps = np.union1d(steps, found[np.isfinite(found)])
            is_whole = (steps == np.floor(steps)).all()
        self.discrete = self._is_discrete(steps, is_whole)
        self._steps = steps if self.discrete else None

        # It may sit on a bound, as the chance of passing a support's end does on 0.
        self._atoms: list[tuple[int, float, float]] = []
        ends = []
        for side, end in zip((-1, 1), steps[[0, -1]] if len(steps) else (), strict=False):
            there = np.where(values == end, masses, 0.0)
            is_flat = not there.any()  # It was found between the nodes.
            if not self.discrete and there.sum() > _LEAST_ATOM:
                end, is_flat = summit(grid, at, np.argwhere(mask)[there.argmax()], side)
            if is_flat and not self.discrete:
                self._atoms.append((side, float(end), float(there.sum()) or 1.0))
            ends.append(end)
        self._ends, self._quartiles = ends or [nan, nan], self._rough([0.25, 0.5, 0.75])

    @cached_property
    @_quietly
    def _ranking(self) -> Ranking:
        """A pole that lies between the nodes can take the quantity past the bounds seen there."""
        seen, at = [nan, nan] if self.discrete else list(self._ends), self._at
        shared = self.solution.shared
        if not (self.discrete or self._atoms):
            ranking = Ranking.fitted(self._quartiles, seen[0], seen[1], ())
            exact = partial(_ranked_on, self._quadrature, shared, ranking, at)
            series = SeriesLevels(ranking(self._held), shared, exact)
            if series.has_converged:
                self._levels[0] = series
                return ranking

        def watched(v: Sequence[Any]) -> Floats:
            values = at(v)
            if seen[0] >= 0:
                seen[0] = np.fmin.reduce(values, axis=None, initial=seen[0])
                seen[1] = np.fmax.reduce(values, axis=None, initial=seen[1])
            return values

        while True:
            ranking = Ranking.fitted(self._quartiles, seen[0], seen[1], self._atoms)
            self._levels[0] = levels = _ranked_on(self._quadrature, shared, ranking, watched)
            if not levels.lines.turns_back or not (
                seen[0] < ranking.floor or seen[1] > ranking.ceiling
            ):
                return ranking

    @property
    @abstractmethod
    def order(self) -> int:
        """How many of the first two moments exist."""

    def _is_discrete(self, steps: Floats, is_whole: Any) -> bool:
        is_whole = is_whole and abs(self._rough([0.25, 0.75])).max() < 1e12
        return len(steps) == 1 or bool(is_whole and len(steps))

    def _rough(self, levels: Any) -> Floats:
        """Return quantiles among the nodes' own values."""
        values, below = self._sorted
        return values[below[:-1].searchsorted(levels)] if len(values) else 0 * floats(levels)

    def __repr__(self) -> str:
        return "<distribution of a derived quantity>"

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
        return self._ranking(x)

    def _unscaled(self, y: Floats) -> tuple[Floats, Any]:
        return self._ranking.inverse(y)

    def _levels_on(self, grid: Grid) -> Levels:
        ranking = self._ranking
        if grid is self.solution.grid():
            return self._levels[0]
        return _ranked_on(self._quadrature, Tabulation(grid, 0.0), ranking, self._at)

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
        values = self._values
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

    def _log_power(self, power: int, v: Sequence[Any]) -> list[Floats]:
        # Positive, as large as the quantity, and with each of its corners.
        low, middle, high = self._quartiles
        gap, width = self._at(v) - middle, max(high - low, 1e-6 * max(-low, high), 1e-300)
        log_size = np.log(np.hypot(gap, 2 * width) + gap / 2)
        return [np.where(log_size < inf, power * log_size, nan)]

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
        slack = 1 if self.solution.can_deepen else 8  # A corner needs the tighter, if affordable.
        for power in range(order, 0, -1):
            try:
                grid = self._quadrature.tabulate(
                    partial(self._log_power, power), self.solution.grid(), slack=slack
                ).grid
                return mean_and_sd(grid, self._at(grid.points), power)
            except ConvergenceError:
                warn(f"The {'sd' if power > 1 else 'mean'} could not be computed, so it is NaN.")
        return nan, nan


class Derived(GridFunction):
    """The distribution of a function of the family's coordinates, under a one-sample prior."""

    def __init__(self, solution: Gridded, function: Callable[[Coordinates], Floats]) -> None:
        self.function, space, held = function, solution.integration.space, solution.grid().held

        def at(v: Sequence[Any]) -> Floats:
            return function(solution.held_coordinates if v is held.points else space.coordinates(v))

        super().__init__(solution, solution.integration.quadrature, at)

    def __reduce__(self) -> tuple[Any, ...]:
        source = {name: value for name, value in vars(self).items() if name == "_source"}
        return Derived, (self.solution, self.function), source

    @cached_property
    def order(self) -> int:
        return self.solution.exact_existence.moments_of(self.function)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        u = self.solution.draw(int(np.prod(shape or ())), rng)
        return np.reshape(np.broadcast_to(self.function(u), u[0].shape), shape or ())
