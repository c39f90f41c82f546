"""The distribution of the next observation, averaged over a one-sample prior."""

from collections.abc import Callable
from functools import cached_property, partial
from math import inf, nan
from typing import TYPE_CHECKING, Any

import numpy as np

from lossprior.catalogue.information import information
from lossprior.catalogue.inversion import invert
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.member import Member
from lossprior.catalogue.numerical import CORNERS
from lossprior.inference.marginals import TABLE_REACH, Derived
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.cubature import Rule, by_marginals, by_panels
from lossprior.numerics.grid import Grid
from lossprior.numerics.interpolation import at_many
from lossprior.numerics.lines import log_sum_exp
from lossprior.numerics.univariate import Inverted
from lossprior.symbolic.domains import Coordinates, Domain

if TYPE_CHECKING:
    from lossprior.inference.one_sample import SampleSolution

Kernel = Callable[[Floats, Coordinates], Floats]

_AT_ONCE, _MANY = 200_000, 40
_SMALL, _GAP = 1e-4, 3e-8
_WIDER_GAPS = (
    2.5e-6,
    1e-5,
)  # Of a probability and a density in three dimensions, where all is slow.
_quietly = np.errstate(all="ignore")


class Predictive(Inverted):
    """A probability that a short rule cannot vouch for, such as a tiny one, is its own integral."""

    def __init__(self, solution: "SampleSolution") -> None:
        self.solution, self.space = solution, solution.integration.space
        self.family = self.space.family
        self.discrete = self.family.discrete
        self._kernels = kernels(self.family)
        self._domain = Domain(self.family.support.low, self.family.support.high)
        has_corner = self.family.log_density.has(*CORNERS) and not self.discrete
        self._is_smooth = not (has_corner or information(self.family).jumps)
        self._least = 0.0
        self.table_reach = TABLE_REACH[solution.can_deepen]
        self._rules: dict[Callable[[Grid], Rule], Rule] = {}

    def __repr__(self) -> str:
        return f"<predictive distribution of one {self.family.name} observation>"

    def blunted(self, least: float) -> "Predictive":
        view = object.__new__(Predictive)
        vars(view).update(vars(self), _least=min(least, TABLE_REACH[False]))
        return view

    @cached_property
    def _makers(self) -> list[Callable[[Grid], Rule]]:
        """The short rules to try, with the shortest first."""
        is_large = self.solution.grid().values.size > _AT_ONCE
        return [by_marginals] * is_large + [by_panels] * (self._is_smooth or not is_large)

    def _rule(self, make: Callable[[Grid], Rule]) -> Rule:
        """Return a short rule, with its points as coordinates in the frame."""
        if make not in self._rules:
            points, weights = make(self.solution.grid())
            self._rules[make] = Rule(self.space.in_frame(points)[0], weights)
        return self._rules[make]

    def _quickly(
        self, kernel: Kernel, x: Floats, make: Callable[[Grid], Rule]
    ) -> tuple[Floats, Mask]:
        """Return the log of each average on a short rule, and whether that is good enough."""
        u, weights = self._rule(make)
        column, step = self.space.loss.frame.x(x).reshape(-1, 1), _AT_ONCE // len(u[0]) + 1
        blocks = (column[first : first + step] for first in range(0, max(len(column), 1), step))
        best, check = np.vstack([np.exp(kernel(each, u)) @ weights.T for each in blocks]).T
        gap = _GAP * best
        if len(u) > 2:
            gap = np.minimum(2e-3 * best, _WIDER_GAPS[kernel is self._kernels.log_density])
        # Two rules on the same points can agree in missing a corner.
        is_good = (best > _SMALL) & (np.abs(best - check) < gap)
        if kernel is not self._kernels.log_density:
            is_good |= (np.abs(best - check) < self._least) & (best > 0)
        is_good &= self._is_smooth or (make is by_marginals and len(u) < 3)
        return np.log(best).reshape(x.shape), is_good.reshape(x.shape)

    def _adaptively(self, kernel: Kernel, x: Floats) -> Floats:
        space, quadrature = self.space, self.solution.integration.quadrature
        distinct, inverse = np.unique(space.loss.frame.x(x), return_inverse=True)
        start, results = self.solution.grid(), []
        step = _AT_ONCE // start.values.size + 1
        latest: list[Any] = []

        def factors(column: Floats, v: Coordinates) -> Any:
            latest[:] = [kernel(column, space.in_frame(v)[0])]
            return latest[0]

        for first in range(0, len(distinct), step):
            column = distinct[first : first + step].reshape(-1, *[1] * start.values.ndim)
            slack = 4 * start.values.ndim if self._is_smooth else 0.3
            grid = quadrature.tabulate(partial(factors, column), start, slack=slack).grid
            terms = np.fmax(grid.log_masses + latest[0], -inf)
            results.append(log_sum_exp(terms.reshape(len(column), -1)))
        return np.concatenate(results)[inverse]

    @cached_property
    def _typical(self) -> Member:
        return Member(self.family, self.space.coordinates(self.solution.integration.peak.point))

    @cached_property
    def _bulk(self) -> Floats:
        """The coordinates of two central quantiles of the member at the peak."""
        return self._domain.coordinate(self._typical.ppf([0.3, 0.7]))

    @_quietly
    def _log_average(self, kernel: Kernel, x: Floats) -> Floats:
        distinct, inverse = np.unique(x, return_inverse=True)
        if self.discrete or len(distinct) < _MANY or not 0 < np.ptp(self._bulk) < inf:
            return self._at_each(kernel, distinct)[inverse].reshape(x.shape)
        centre, unit = self._bulk.mean(), 2 * np.ptp(self._bulk)
        places = np.arcsinh((self._domain.coordinate(distinct) - centre) / unit)
        values, inside = np.empty(len(places)), np.isfinite(places)

        def at(places: Floats) -> Floats:
            return self._at_each(kernel, self._domain.value(centre + unit * np.sinh(places)))

        values[inside] = at_many(at, places[inside], self._tolerance)
        values[~inside] = self._at_each(kernel, distinct[~inside])
        return values[inverse].reshape(x.shape)

    def _tolerance(self, logs: Floats) -> Any:
        """Return how well runs of log averages must be interpolated: about as they are known."""
        if self.solution.can_deepen:
            return 1e-7 if self._is_smooth else 5e-6
        return np.minimum(1e-6 / np.exp(logs.max(-1)), 2e-4)

    def _at_each(self, kernel: Kernel, x: Floats) -> Floats:
        values, pending = np.full(x.shape, nan), np.array(~np.isnan(x))
        for make in self._makers:
            if pending.any():
                values[pending], is_good = self._quickly(kernel, x[pending], make)
                pending[pending] = ~is_good
        if pending.any():
            values[pending] = self._adaptively(kernel, x[pending])
        return values

    def _log_density(self, x: Floats) -> Floats:
        return self._log_average(self._kernels.log_density, x) - np.log(self.space.loss.frame.unit)

    def _density(self, x: Floats) -> Floats:
        return np.exp(self._log_density(x))

    def _cdf(self, x: Floats) -> Floats:
        return np.exp(np.minimum(self._log_average(self._kernels.log_cdf, x), 0))

    def _sf(self, x: Floats) -> Floats:
        return np.exp(np.minimum(self._log_average(self._kernels.log_sf, x), 0))

    def _solve(
        self, kernel: Kernel, sign: int, target: Floats, start: Floats, step: float
    ) -> Floats:
        """Return where the log of a tail meets `target`; `sign` says whether that tail rises."""

        def root(average: Callable[[Floats], Floats], start: Floats, step: float) -> Floats:
            return invert(lambda x: sign * (average(x) - target), self.family, start, step, 1e-7)

        def quick(x: Floats) -> Floats:
            return np.fmax(self._quickly(kernel, x, self._makers[0])[0], -inf)

        # The short rule does the searching, and one full integral then corrects it.
        if target.min() > np.log(_SMALL):
            x = root(quick, start, step)
            if np.isfinite(x).all():
                start, step = self._domain.coordinate(x), step / 100
                bias = self._log_average(kernel, x) - quick(x)
                if np.abs(bias).max() < 1e-4 and not self.discrete:
                    return root(lambda x: quick(x) + bias, start, step)
        return root(
            partial(self._log_average, kernel),
            start if self._domain.is_line else np.clip(start, -700, 700),
            step,
        )

    @_quietly
    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        domain = self._domain
        result = np.where(below == 0, domain.low, domain.high)
        for chosen, tail, sign in (
            ((below <= above) & (below > 0), below, 1),
            ((below > above) & (above > 0), above, -1),
        ):
            if chosen.any():
                result[chosen] = self._in_one_tail(sign, tail[chosen])
        return result

    def _in_one_tail(self, sign: int, tails: Floats) -> Floats:
        """Return the quantiles with these masses below them, or if `sign` is negative, above."""
        kernel = self._kernels.log_cdf if sign > 0 else self._kernels.log_sf
        domain, (low, high) = self._domain, self._bulk
        step = (high - low) / 3 if 0 < high - low < inf else 1.0

        def solved(tails: Floats) -> Floats:
            guess = self._typical.ppf(tails) if sign > 0 else self._typical.isf(tails)
            start = np.nan_to_num(domain.coordinate(guess), posinf=high, neginf=low)
            return self._solve(kernel, sign, np.log(tails), start, step)

        if self.discrete or len(tails) < _MANY / 4:
            return solved(tails)
        # It is quicker to read many quantiles off one fine table of the tail.
        ends = domain.coordinate(solved(np.array([tails.min() * 0.99, tails.max() * 1.01])))
        if not np.isfinite(ends).all():
            return solved(tails)
        places = np.linspace(*np.arcsinh((ends - low) / step), 10_000)
        logs = self._log_average(kernel, domain.value(low + step * np.sinh(places)))
        return domain.value(low + step * np.sinh(np.interp(np.log(tails), logs, places)))

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        u = self.solution.draw(int(np.prod(shape or ())), rng)
        return np.reshape(Member(self.family, u).rvs(rng=rng), shape or ())

    def _size(self, u: Coordinates) -> Floats:
        """Return a stand-in for E|X|, which a wild scale can make infinite by itself."""
        member = Member(self.family, u)
        spread = member.ppf(0.75) - member.ppf(0.25) if self.family.support.low < 0 else 0.0
        return np.fmax(np.abs(member.mean()), spread)

    @cached_property
    def _means(self) -> Derived | None:
        exists = self.solution.exact_existence.moments_of(self._size)
        return Derived(self.solution, self._kernels.mean) if exists else None

    def mean(self) -> float:
        return self._means.mean() if self._means else nan

    def var(self) -> float:
        between = self._means.var() if self._means else nan
        existence = self.solution.exact_existence
        if np.isnan(between) or not existence.moments_of(self._kernels.variance):
            return nan
        return between + Derived(self.solution, self._kernels.variance).mean()
