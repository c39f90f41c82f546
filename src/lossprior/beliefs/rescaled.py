"""A family's member, with its mass in each of some cells scaled to what a user stated."""

from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from lossprior.beliefs.continuous import Continuous
from lossprior.beliefs.foreign import ForeignCount
from lossprior.beliefs.records import Records
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.member import Distribution
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.distributions.univariate import Inverted
from lossprior.symbolic.stable import log1mexp

_GENTLE = 0.7  # A larger log ratio of masses bends the quantile function sharply beside a knot.
_SOLVED_REACH = 13.0  # The normal score beyond which a quantile is not worth solving for.
_quietly = np.errstate(all="ignore")


@dataclass(frozen=True, eq=False, repr=False)
class Rescaled(Inverted, Continuous):
    """The density p f(x) / P in each of the `intervals`: p is its weight, and P f's own mass."""

    member: Distribution
    intervals: Records

    @classmethod
    def whole(cls, member: Distribution) -> "Rescaled":
        """Return the member itself."""
        support = member.family.support
        return cls(member, Records(np.array([support.low]), np.array([support.high]), np.ones(1)))

    @cached_property
    @_quietly
    def _own(self) -> tuple[Floats, Floats, Floats]:
        """The log of the member's mass below each cell, inside it and above it."""
        if self._is_whole:
            return np.full(1, -inf), np.zeros(1), np.full(1, -inf)
        ends = np.array([self.intervals.low, self.intervals.high])
        below, above = self.member.logcdf(ends), self.member.logsf(ends)
        return below[0], log_masses(*below, *above), above[1]

    @cached_property
    def _stated(self) -> tuple[Floats, Floats]:
        """The stated mass below each cell, and above it."""
        weights = self.intervals.weights
        return np.append(0, weights[:-1].cumsum()), np.append(weights[:0:-1].cumsum()[::-1], 0)

    @property
    def _spans_the_support(self) -> bool:
        support = self.member.family.support
        return self.support() == (support.low, support.high)

    @property
    def _is_whole(self) -> bool:
        return len(self.intervals) == 1 and self._spans_the_support

    @property
    def knots(self) -> tuple[float, ...]:
        below, above = self._stated
        return tuple(np.where(below[1:] < 0.5, ndtri(below[1:]), -ndtri(above[:-1])).tolist())

    @property
    def _is_smooth(self) -> bool:
        log_ratios = np.log(self.intervals.weights) - self._own[1]
        return self._spans_the_support and np.abs(log_ratios).max() < _GENTLE

    @property
    def _reach(self) -> float:
        return inf if self.member.family.declaration.quantile else _SOLVED_REACH

    def _is_accurate(self, scores: Floats, points: Floats) -> Mask | bool:
        return np.abs(scores) <= self._reach

    def support(self) -> tuple[float, float]:
        return float(self.intervals.low[0]), float(self.intervals.high[-1])

    def _cell_of(self, x: Floats) -> Any:
        return self.intervals.low[1:].searchsorted(x)

    def _log_density(self, x: Floats) -> Floats:
        cells, k = self.intervals, self._cell_of(x)
        value = self.member._log_density(x) + (np.log(cells.weights) - self._own[1])[k]
        return np.where((x < cells.low[k]) | (x > cells.high[k]), -inf, value)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        cells, k = self.intervals, self._cell_of(x)
        x = np.clip(x, cells.low[k], cells.high[k])
        ends = np.array([x, cells.high[k]] if upper else [cells.low[k], x])
        inside = log_masses(*self.member.logcdf(ends), *self.member.logsf(ends))
        share = np.minimum(np.exp(inside - self._own[1][k]), 1)
        return self._stated[upper][k] + cells.weights[k] * share

    @_quietly
    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        if self._is_whole:
            return self._own_quantile(np.log(below), np.log(above))
        cells, (before, after), is_low = self.intervals, self._stated, below <= above
        k = np.where(is_low, before[1:].searchsorted(below), (-after[:-1]).searchsorted(-above))
        near = np.where(is_low, below - before[k], above - after[k]) / cells.weights[k]
        near = near.clip(0, 1)
        under, inside, over = (each[k] for each in self._own)
        log_p = np.logaddexp(under, inside + np.log(np.where(is_low, near, 1 - near)))
        log_q = np.logaddexp(over, inside + np.log(np.where(is_low, 1 - near, near)))
        found = self._own_quantile(log_p, log_q)
        end = np.where((near == 0) == is_low, cells.low[k], cells.high[k])
        return np.where((near == 0) | (near == 1), end, found.clip(cells.low[k], cells.high[k]))

    def _own_quantile(self, log_p: Floats, log_q: Floats) -> Floats:
        """Return the member's quantile; only the smaller of the two tails has all its digits."""
        rest, is_low = np.log1p(-np.exp(np.minimum(log_p, log_q))), log_p < log_q
        tails = np.where(is_low, log_p, rest), np.where(is_low, rest, log_q)
        return kernels(self.member.family).quantile(*tails, self.member.u)

    def _at_scores(self, scores: Floats) -> Floats:
        scores = scores.clip(-self._reach, self._reach)
        return self._quantiles(ndtr(scores), ndtr(-scores))

    def mean(self) -> float:
        own = self.member.mean() if self._is_whole else inf
        return own if own < inf else super().mean()

    def var(self) -> float:
        own = self.member.var() if self._is_whole else inf
        return own if own < inf else super().var()


class CountMember(ForeignCount):
    """A member of a count family, which needs none of the checks on another library's."""

    @cached_property
    def _centre_and_spread(self) -> tuple[float, float]:
        mean, sd = self.distribution.mean(), self.distribution.std()
        if not sd < 3 * (mean - self.ends[0] + 1):  # The moments lie far from the bulk.
            return super()._centre_and_spread
        return float(np.round(mean)), max(1.35 * sd, 2.0)

    def mean(self) -> float:
        return self.moment("mean", 1) or super().mean()


def log_masses(cdf_low: Floats, cdf_high: Floats, sf_low: Floats, sf_high: Floats) -> Floats:
    """Return log P(low < X <= high) from the logs of both tails, by whichever keeps its digits."""
    is_upper = sf_low < cdf_high
    whole, part = np.where(is_upper, sf_low, cdf_high), np.where(is_upper, sf_high, cdf_low)
    return np.where(whole == -inf, -inf, whole + log1mexp(np.minimum(part - whole, 0)))
