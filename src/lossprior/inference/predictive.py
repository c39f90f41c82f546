"""The distribution of the next observation, averaged over a one-sample prior."""

from collections.abc import Callable
from functools import cached_property, partial
from math import inf, nan
from typing import TYPE_CHECKING, Any

import numpy as np

from lossprior.catalogue.kernels import invert, kernels
from lossprior.catalogue.member import Member
from lossprior.inference.marginals import Derived
from lossprior.numerics.arrays import Floats
from lossprior.numerics.lines import log_sum_exp
from lossprior.numerics.univariate import Univariate
from lossprior.symbolic.domains import Coordinates, Domain

if TYPE_CHECKING:
    from lossprior.inference.one_sample import SampleSolution

Kernel = Callable[[Floats, Coordinates], Floats]

_AT_ONCE = 400_000
_quietly = np.errstate(all="ignore")


class Predictive(Univariate):
    """Each probability is its own adaptive integral, so a tiny one keeps its relative accuracy."""

    def __init__(self, solution: "SampleSolution") -> None:
        self.solution, self.space = solution, solution.integration.space
        self.family = self.space.family
        self.discrete = self.family.discrete
        self._kernels = kernels(self.family)

    def __repr__(self) -> str:
        return f"<predictive distribution of one {self.family.name} observation>"

    @_quietly
    def _log_average(self, kernel: Kernel, x: Floats) -> Floats:
        space, quadrature = self.space, self.solution.integration.quadrature
        distinct, inverse = np.unique(space.loss.frame.x(x), return_inverse=True)
        start = self.solution.grid()
        step, results = max(_AT_ONCE // start.values.size, 1), [np.empty(0)]
        for first in range(0, len(distinct), step):
            column = distinct[first : first + step].reshape(-1, *[1] * start.values.ndim)
            latest: list[Any] = []

            def factors(v: Coordinates, column: Floats = column, latest: list[Any] = latest) -> Any:
                latest[:] = [kernel(column, space.in_frame(v)[0])]
                return latest[0]

            grid = quadrature.tabulate(
                factors, start, slack=0.3 if self.family.conditions else 8
            ).grid
            terms = np.fmax(grid.log_masses + latest[0], -inf)
            results.append(log_sum_exp(terms.reshape(len(column), -1)))
        return np.where(np.isnan(x), nan, np.concatenate(results)[inverse].reshape(x.shape))

    def _log_density(self, x: Floats) -> Floats:
        return self._log_average(self._kernels.log_density, x) - np.log(self.space.loss.frame.unit)

    def _density(self, x: Floats) -> Floats:
        return np.exp(self._log_density(x))

    def _cdf(self, x: Floats) -> Floats:
        return np.exp(np.minimum(self._log_average(self._kernels.log_cdf, x), 0))

    def _sf(self, x: Floats) -> Floats:
        return np.exp(np.minimum(self._log_average(self._kernels.log_sf, x), 0))

    def _excess(self, kernel: Kernel, target: Floats, sign: int, x: Floats) -> Floats:
        return sign * (self._log_average(kernel, x) - target)

    @_quietly
    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        support = self.family.support
        result = np.where(below == 0, support.low, support.high)
        typical = Member(self.family, self.space.coordinates(self.solution.integration.peak.point))
        domain = Domain(support.low, support.high)
        low, high = domain.coordinate(typical.ppf([0.3, 0.7]))
        for chosen, kernel, tail, sign in (
            ((below <= above) & (below > 0), self._kernels.log_cdf, below, 1),
            ((below > above) & (above > 0), self._kernels.log_sf, above, -1),
        ):
            if chosen.any():
                target = np.log(tail[chosen])
                guess = typical.ppf(tail[chosen]) if sign > 0 else typical.isf(tail[chosen])
                start = np.nan_to_num(domain.coordinate(guess), posinf=high, neginf=low)
                result[chosen] = invert(
                    partial(self._excess, kernel, target, sign),
                    self.family,
                    start,
                    (high - low) / 3,
                    1e-7,
                )
        return result

    def _ppf(self, q: Floats) -> Floats:
        return self._quantiles(q, 1 - q)

    def _isf(self, q: Floats) -> Floats:
        return self._quantiles(1 - q, q)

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
