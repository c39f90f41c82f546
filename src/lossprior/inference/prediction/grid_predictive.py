"""The distribution of the next observation, averaged over a one-sample prior."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from math import inf, nan

import numpy as np

from lossprior.catalogue.inversion import COUNTABLE, invert
from lossprior.catalogue.kernels import Kernels, kernels
from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError
from lossprior.inference.prediction.grid_averages import SMALL, Averages, Kernel, absolute_size
from lossprior.inference.prediction.grid_derived import Derived
from lossprior.inference.prediction.grid_marginals import TABLE_REACH
from lossprior.inference.prediction.gridded import Gridded
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.univariate import Inverted
from lossprior.numerics.interpolation.chebyshev import at_many
from lossprior.symbolic.domains import Coordinates, Domain

_MANY = 40


class Averaged(Inverted):
    """A weighted average of a family's members."""

    _kernels: Kernels

    @abstractmethod
    def _log_average(self, kernel: Kernel, x: Floats) -> Floats: ...

    def _log_density(self, x: Floats) -> Floats:
        return self._log_average(self._kernels.log_density, x)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        kernel = self._kernels.log_sf if upper else self._kernels.log_cdf
        return np.exp(np.minimum(self._log_average(kernel, x), 0))


class Predictive(Averaged):
    """Many points at once are interpolated from a few."""

    def __init__(self, solution: Gridded) -> None:
        self.solution, self.space = solution, solution.integration.space
        self.family = self.space.family
        self.discrete = self.family.discrete
        self._kernels = kernels(self.family)
        self._domain = Domain(self.family.support.low, self.family.support.high)
        self._least = 0.0
        self.table_reach = TABLE_REACH[solution.can_deepen]
        self._averages = Averages(solution)

    def __repr__(self) -> str:
        return f"<predictive distribution of one {self.family.name} observation>"

    def with_tolerance(self, least: float) -> "Predictive":
        return self._with(_least=min(least, TABLE_REACH[False]))

    @cached_property
    def _typical(self) -> Distribution:
        return Distribution(
            self.family, self.space.coordinates(self.solution.integration.peak.point)
        )

    @cached_property
    def _bulk(self) -> Floats:
        """The coordinates of two central quantiles of the member at the peak."""
        return self._domain.coordinate(self._typical.ppf([0.3, 0.7]))

    def _log_average(self, kernel: Kernel, x: Floats) -> Floats:
        exactly = partial(self._averages.at, kernel, least=self._least)
        distinct, inverse = np.unique(x, return_inverse=True)
        if self.discrete or len(distinct) < _MANY or not 0 < np.ptp(self._bulk) < inf:
            return exactly(distinct)[inverse].reshape(x.shape)
        centre, unit = self._bulk.mean(), 2 * np.ptp(self._bulk)
        places = np.arcsinh((self._domain.coordinate(distinct) - centre) / unit)
        values, inside = np.empty(len(places)), np.isfinite(places)

        def at(places: Floats) -> Floats:
            return exactly(self._domain.value(centre + unit * np.sinh(places)))

        values[inside] = at_many(at, places[inside], self._averages.tolerance)
        values[~inside] = exactly(distinct[~inside])
        return values[inverse].reshape(x.shape)

    def _log_density(self, x: Floats) -> Floats:
        if self.discrete and (huge := (x > COUNTABLE) & (x < self.family.support.high)).any():
            raise InputError(
                f"The chance of exactly {x[huge].flat[0]:g} is lost in rounding, as it is for any "
                f"count above {COUNTABLE:g}. Ask for a range, with cdf or sf."
            )
        return super()._log_density(x) - np.log(self.space.loss.frame.unit)

    def _solve(
        self, kernel: Kernel, sign: int, target: Floats, start: Floats, step: float
    ) -> Floats:
        """Return where the log of a tail meets `target`; `sign` says whether that tail rises."""

        def root(average: Callable[[Floats], Floats], start: Floats, step: float) -> Floats:
            return invert(lambda x: sign * (average(x) - target), self.family, start, step, 1e-7)

        # The short rule does the searching, and one full integral then corrects it.
        quick = partial(self._averages.roughly, kernel)
        if target.min() > np.log(SMALL):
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
        first, last = np.arcsinh((ends - low) / step)
        places = np.linspace(first, last, 10_000)
        logs = self._log_average(kernel, domain.value(low + step * np.sinh(places)))
        return domain.value(low + step * np.sinh(np.interp(np.log(tails), logs, places)))

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        u = self.solution.draw(int(np.prod(shape or ())), rng)
        return np.reshape(Distribution(self.family, u).rvs(rng=rng), shape or ())

    def _size(self, u: Coordinates) -> Floats:
        return absolute_size(Distribution(self.family, u))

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
