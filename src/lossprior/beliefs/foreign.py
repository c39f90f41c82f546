"""Another library's distribution, read through one set of method names and checked far out."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, nan
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from lossprior.beliefs.base import LARGEST, Belief, Integrand
from lossprior.beliefs.continuous import BULK, Continuous
from lossprior.beliefs.counts import Count
from lossprior.beliefs.density_tail import DensityTail, Ray, density_tail
from lossprior.beliefs.diffuse import Diffuse
from lossprior.beliefs.scipy_private import searches_for_quantiles, unchecked_quantiles
from lossprior.numerics.arrays import Floats, Mask, floats
from lossprior.numerics.distributions.univariate import Inverted, Univariate
from lossprior.numerics.optimise.roots import least_integer
from lossprior.numerics.tails.divergence import diverges
from lossprior.symbolic.domains import Domain

_NEW_STYLE_NAMES = {
    "ppf": "icdf",
    "isf": "iccdf",
    "sf": "ccdf",
    "logsf": "logccdf",
    "var": "variance",
}
# SciPy's quantiles for these are right as far as floats go, so they need no checks.
RELIABLE = frozenset(
    {"cauchy", "chi2", "expon", "gamma", "gumbel_l", "gumbel_r", "invgamma", "logistic"}
    | {"lognorm", "lomax", "norm", "pareto", "rayleigh", "uniform", "weibull_min"}
)
_LOPSIDED = 5.2  # The ratio of its halves past which quantiles turn sharply: a gamma(0.4)'s.
_HANDOVER = 5.0  # The normal score beyond which a doubtful tail is rebuilt from the density.


def method_of(distribution: Any, name: str) -> Any:
    """Return a distribution's method by its frozen SciPy name, in either style, or None."""
    found = getattr(distribution, name, None)
    return found or getattr(distribution, _NEW_STYLE_NAMES.get(name, name), None)


def is_discrete(distribution: Any) -> bool:
    """Say whether all the mass is on separate values."""
    if isinstance(stated := getattr(distribution, "discrete", None), bool):
        return stated
    if hasattr(distribution, "kind"):  # PreliZ
        return bool(distribution.kind == "discrete")
    if hasattr(distribution, "icdf"):  # SciPy's new style has both pdf and pmf.
        return any(kind.__name__ == "DiscreteDistribution" for kind in type(distribution).__mro__)
    return hasattr(distribution, "pmf")


@dataclass(frozen=True, eq=False, repr=False)
class Foreign(Diffuse):
    """Calls into the distribution, with defaults for the methods that it lacks."""

    distribution: Any
    ends: tuple[float, float]

    def _call(self, name: str, *x: Floats) -> Floats:
        if x and not x[0].size:
            return x[0]
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Far tails are probed on purpose, then checked.
            return floats(method_of(self.distribution, name)(*x))

    @property
    def _is_integrated(self) -> bool:
        """Whether it is one of ours, whose every value is an integral over a posterior."""
        return isinstance(self.distribution, Inverted)

    @property
    def _precision(self) -> tuple[float, float]:
        """Minus the log of the least tail that is worth computing, and the log-density's error."""
        if not self._is_integrated:
            return 690.0, 1e-9
        can_deepen = getattr(getattr(self.distribution, "solution", None), "can_deepen", True)
        return (30.0, 1e-6) if can_deepen else (8.0, 1e-3)

    def _has(self, name: str) -> bool:
        return callable(method_of(self.distribution, name))

    def support(self) -> tuple[float, float]:
        return self.ends

    def _log_density(self, x: Floats) -> Floats:
        name = "pmf" if self.discrete and self._has("pmf") else "pdf"
        if self._has(f"log{name}"):
            return np.where(np.isinf(x), -np.inf, self._call(f"log{name}", x))
        return np.log(self._call(name, x))

    def _tail(self, x: Floats, upper: bool) -> Floats:
        if upper and not self._has("sf"):
            return 1 - self._cdf(x)
        return self._call("sf" if upper else "cdf", np.floor(x) if self.discrete else x)

    def _point(self, q: Floats, upper: bool) -> Floats:
        low, high = self.ends
        if upper and self._has("isf"):
            found = self._call("isf", q)
        else:
            found = self._call("ppf", 1 - q if upper else q)
        if upper and self.discrete and not np.isfinite(found[q > 0]).all():  # It came from 1 - q.
            found = least_integer(lambda x: self._sf(x) <= q, found, low, high)
        return np.where(q == upper, low, np.where(q == 1 - upper, high, np.maximum(found, low)))

    def _log_mass_outside(self, low: float, high: float) -> float:
        if not (self._has("logcdf") and self._has("logsf")):
            return super()._log_mass_outside(low, high)
        below, above = self._call("logcdf", floats(low)), self._call("logsf", floats(high))
        return float(np.logaddexp(below, above))

    def moment(self, name: str, order: int) -> float | None:
        """Return the distribution's own mean or variance, NaN if infinite, None if it has none."""
        with np.errstate(divide="ignore"):
            if any(diverges(order * np.log(np.abs(tail.points)), tail) for tail in self.tails()):
                return nan  # Some closed forms are applied outside the range where they hold.
        value = float(self._call(name)) if self._has(name) else nan
        return value if isfinite(value) or self._is_integrated else None


class ForeignCount(Foreign, Count):
    """A distribution on the integers."""

    @property
    def _depth(self) -> float:
        return self._precision[0]


class ForeignContinuous(Foreign, Continuous):
    """Where its own quantiles are wrong or slow, they are rebuilt from its density."""

    @cached_property
    def _is_reliable(self) -> bool:
        family = getattr(self.distribution, "dist", None)
        is_scipy = type(family).__module__.startswith("scipy.stats")
        return is_scipy and getattr(family, "name", None) in RELIABLE

    @property
    def _is_smooth(self) -> bool:
        if not self._is_reliable:
            return False
        grid, points, _, _ = self._survey
        marks = points[grid.scores.searchsorted([-3.5, 0, 3.5])]
        below, above = np.diff(Domain(*self.ends).coordinate(marks))
        is_held = self._limits[0] < marks[0] and marks[2] < self._limits[1]
        return bool(is_held and max(below, above) < _LOPSIDED * min(below, above))

    def _own_quantiles(self, scores: Floats) -> Floats:
        try:
            return super()._at_scores(scores)
        except (ArithmeticError, RuntimeError, ValueError):  # A root search fails far out.
            points, near = np.full_like(scores, nan), np.abs(scores) <= BULK
            points[near] = super()._at_scores(scores[near])
            return points

    def _round_trips(self, scores: Floats, points: Floats) -> Mask:
        passed = np.isfinite(points)
        for side, mass in ((scores < -BULK, self._cdf), (scores > BULK, self._sf)):
            rows = side & passed
            passed[rows] = np.abs(mass(points[rows]) / ndtr(-np.abs(scores[rows])) - 1) < 1e-4
        return passed

    @cached_property
    def _handover(self) -> float:
        """The normal score beyond which the density is used: 0 if each quantile is a search."""
        is_searched = searches_for_quantiles(getattr(self.distribution, "dist", None))
        return 0.0 if is_searched or self._is_integrated else _HANDOVER

    def _tail_from_density(self, direction: int, end: float) -> DensityTail | None:
        if self._handover:
            scores = direction * np.array([self._handover - 0.2, self._handover, 25.0])
            if isfinite(end):
                return None
            inner, start, far = points = self._own_quantiles(scores)
            if (abs(far) > LARGEST / 2 and isfinite(far)) or self._round_trips(scores, points)[2]:
                return None
        else:
            start, inner = super()._point(ndtr([0.0, direction]), False)
        if not (0 < abs(start - inner) < LARGEST and start != end):
            return None
        ray, log_mass = Ray(start, end, abs(start - inner)), log_ndtr(-self._handover)
        return density_tail(self._log_density, ray, log_mass, *self._precision)

    @cached_property
    @np.errstate(all="ignore")
    def _rebuilt_tails(self) -> dict[int, DensityTail]:
        sides = () if self._is_reliable else zip((-1, 1), self.ends, strict=True)
        return {side: tail for side, end in sides if (tail := self._tail_from_density(side, end))}

    @property
    def _is_tabulated(self) -> bool:
        return not self._handover and len(self._rebuilt_tails) == 2

    def _point(self, q: Floats, upper: bool) -> Floats:
        if self._is_reliable and q.size and q.min() > 0 and q.max() < 1:
            return floats(unchecked_quantiles(self.distribution, q, upper))
        if self._is_integrated or not self._is_tabulated:
            return super()._point(q, upper)
        return self._at_scores(np.ravel(-ndtri(q) if upper else ndtri(q))).reshape(q.shape)

    @np.errstate(all="ignore")
    def quick_log_density(self, x: Floats) -> Floats:
        """Return the log-density; from the tables if there are any, whose far tails are smooth."""
        if not self._is_tabulated:
            return self._log_density(x)
        lower, upper = self._rebuilt_tails.values()
        found = np.where(x < lower.ray.start, lower.log_density(x), upper.log_density(x))
        return np.where((x > self.ends[0]) & (x < self.ends[1]) & np.isfinite(x), found, -np.inf)

    def _refined(
        self, integrand: Integrand, tolerance: float, breaks: Floats
    ) -> tuple[Floats, Floats]:
        return super()._refined(integrand, max(tolerance, 1e-7 * self._is_integrated), breaks)

    @property
    def knots(self) -> tuple[float, ...]:
        return tuple(side * self._handover for side in self._rebuilt_tails)

    def _at_scores(self, scores: Floats) -> Floats:
        if not self._rebuilt_tails:
            return self._own_quantiles(scores)
        points, own = np.empty_like(scores), np.ones(scores.shape, dtype=bool)
        for side, tail in self._rebuilt_tails.items():
            far = side * scores >= self._handover
            points[far] = tail.points(log_ndtr(-side * scores[far]))
            own &= ~far
        points[own] = self._own_quantiles(scores[own])
        return points

    def _is_accurate(self, scores: Floats, points: Floats) -> Mask | bool:
        if self._is_reliable:
            return True
        rebuilt = np.isin(np.sign(scores), list(self._rebuilt_tails))
        accurate = self._round_trips(scores, np.where(rebuilt, nan, points))
        for side, tail in self._rebuilt_tails.items():
            accurate |= (side * scores > 0) & (-log_ndtr(-side * scores) <= tail.curve.x[-1])
        return accurate


def quick_log_density(distribution: Univariate) -> Callable[[Floats], Floats]:
    """Return a continuous distribution's log-density, for use inside another integral."""
    if not isinstance(distribution, Inverted) or isinstance(distribution, Belief):
        return distribution.logpdf
    return ForeignContinuous(distribution, distribution.support()).quick_log_density
