"""The distribution of the sum or the product of two independent quantities, by quadrature."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from math import asinh, sinh

import numpy as np
from scipy.special import ndtri

from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.table import quick
from lossprior.numerics.distributions.transformed import at_scores, moments, scores_of
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.quadrature.panels import halve_intervals, normal_rule, refine

_EDGES = np.array([-10.0, -7.0, -3.5, 0.0, 3.5, 7.0, 10.0])  # As far as posteriors have quantiles.
_STARTING_LEVELS = np.array([-7.0, -4.5, -2.0, 0.0, 2.0, 4.5, 7.0])


def _ends(distribution: Univariate) -> Floats:
    return np.ravel(floats(distribution.support()))


@dataclass(frozen=True, eq=False)
class Combination(Univariate):
    """A symmetric operation on two independent quantities, at least one of them continuous.

    A chance is the mean, over the `outer` quantity, of the chance that the `inner` one completes
    it. The mean is taken in the outer one's normal score, where heavy tails are short.
    """

    left: Univariate
    right: Univariate
    table_reach = 1e-11

    @staticmethod
    @abstractmethod
    def apply(left: Floats, right: Floats) -> Floats:
        """Return the operation's result."""

    @abstractmethod
    def _partner(self, total: float, value: Floats) -> tuple[Floats, Floats]:
        """Return what gives `total` together with `value`, and the total's derivative in it."""

    @abstractmethod
    def _width(self, quartiles: Floats) -> float:
        """Return how much a quantity with these quartiles varies the result."""

    @property
    def sources(self) -> frozenset[Hashable]:
        return self.left.sources | self.right.sources

    @cached_property
    def _outer_and_inner(self) -> tuple[Univariate, Univariate]:
        """Averaging over the narrower quantity leaves the smoother integrand."""

        def width(part: Univariate) -> float:
            return -1.0 if part.discrete else self._width(part._ppf(floats([0.25, 0.5, 0.75])))

        outer, inner = sorted(map(quick, (self.left, self.right)), key=width)
        return outer, inner

    @cached_property
    def _listing(self) -> tuple[Floats, Floats]:
        return self._outer_and_inner[0].listing()

    @cached_property
    def _landmarks(self) -> Floats:
        inner = self._outer_and_inner[1]
        return np.append(at_scores(inner, _STARTING_LEVELS), _ends(inner))

    def _average(self, total: float, chance: Callable[[float, Floats], Floats]) -> float:
        outer = self._outer_and_inner[0]
        if outer.discrete:
            values, weights = self._listing
            return float(chance(total, values) @ weights)

        def integrand(scores: Floats) -> Floats:
            values = chance(total, at_scores(outer, scores))
            return np.where(np.isfinite(values), values, 0.0)

        # Panels end where the inner quantity passes its landmarks, so none of it is stepped over.
        crossings = np.append(self._partner(total, self._landmarks)[0], 0)
        edges = np.append(_EDGES, scores_of(outer, crossings[np.isfinite(crossings)]))
        edges = np.unique(np.clip(edges[~np.isnan(edges)], _EDGES[0], _EDGES[-1]))
        panels = refine(
            normal_rule, halve_intervals, (edges[:-1], edges[1:]), integrand, 1e-8, floor=1e-9
        )
        scores, weights = (each.ravel() for each in normal_rule(*panels))
        return float(integrand(scores) @ weights)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        inner = self._outer_and_inner[1]

        def chance(total: float, value: Floats) -> Floats:
            partner, slope = self._partner(total, value)
            result = np.full(value.shape, float((total < 0) == upper))  # Where the slope is 0.
            for rows, side in ((slope > 0, upper), (slope < 0, not upper)):
                if (rows := rows & ~np.isnan(partner)).any():
                    result[rows] = inner._tail(partner[rows], side)
            return result

        return np.clip(self._each(x, chance, floats((x <= self.support()[0]) == upper)), 0, 1)

    def _each(
        self, x: Floats, chance: Callable[[float, Floats], Floats], outside: Floats
    ) -> Floats:
        """Return the average at each x in the support, and `outside` at the others."""
        low, high = self.support()
        result, inside = (
            np.where(np.isnan(x), x, outside),
            (x >= low) & (x <= high) & np.isfinite(x),
        )
        result[inside] = [self._average(total, chance) for total in x[inside].tolist()]
        return result

    def _density(self, x: Floats) -> Floats:
        def density(total: float, value: Floats) -> Floats:
            partner, slope = self._partner(total, value)
            result, rows = np.zeros(value.shape), np.isfinite(partner)
            result[rows] = self._outer_and_inner[1]._density(partner[rows]) / np.abs(slope[rows])
            return result

        return self._each(x, density, np.zeros(x.shape))

    def _hull(self, first: Floats, second: Floats) -> tuple[float, float]:
        with np.errstate(all="ignore"):
            corners = self.apply(first[:, None], second)
        corners[np.isnan(corners)] = 0  # 0 times infinity
        return float(corners.min()), float(corners.max())

    @cached_property
    def _support(self) -> tuple[float, float]:
        return self._hull(_ends(self.left), _ends(self.right))

    def support(self) -> tuple[float, float]:
        return self._support

    def _bracket(self, mass: float) -> tuple[float, float]:
        """Return an interval that leaves out no more than `mass`."""
        scores = ndtri(mass / 4) * np.array([1.0, -1.0])
        return self._hull(*(at_scores(part, scores) for part in self._outer_and_inner))

    def _quantile(self, mass: float, above: bool) -> float:
        from scipy.optimize import brentq

        if mass > 0.5:
            mass, above = 1 - mass, not above
        if mass == 0:
            return self.support()[above]
        low, high = np.clip(self._bracket(mass), -1e300, 1e300).tolist()
        # The search runs in a signed log distance from the point of the bracket nearest 0.
        origin, (lower, upper) = min(max(low, 0), high), self._bracket(0.5)
        unit = min(abs(origin) or np.inf, (upper - lower) / 1e3)
        if origin == 0 <= lower:  # A chance that is tiny keeps its digits.
            unit = min(unit, max(lower, 1e-290))

        def gap(distance: float) -> float:
            found = self._tail(floats(origin + unit * sinh(distance)), above).item()
            return float(ndtri(min(max(found, 1e-300), 1 - 1e-16)) - ndtri(mass))

        start, stop = (asinh(min(max((end - origin) / unit, -1e300), 1e300)) for end in (low, high))
        return origin + unit * sinh(brentq(gap, start - 1e-6, stop + 1e-6, xtol=1e-10))

    def _point(self, q: Floats, upper: bool) -> Floats:
        return floats([self._quantile(mass, upper) for mass in q.ravel()]).reshape(q.shape)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return self.apply(self.left._draw(shape, rng), self.right._draw(shape, rng))


class Sum(Combination):
    """The sum of two independent quantities."""

    @staticmethod
    def apply(left: Floats, right: Floats) -> Floats:
        return left + right

    def _partner(self, total: float, value: Floats) -> tuple[Floats, Floats]:
        return total - value, np.ones(value.shape)

    def _width(self, quartiles: Floats) -> float:
        return float(quartiles[2] - quartiles[0])

    def mean(self) -> float:
        return moments(self.left)[0] + moments(self.right)[0]

    def var(self) -> float:
        return moments(self.left)[1] + moments(self.right)[1]


class Product(Combination):
    """The product of two independent quantities."""

    @staticmethod
    def apply(left: Floats, right: Floats) -> Floats:
        return left * right

    def _partner(self, total: float, value: Floats) -> tuple[Floats, Floats]:
        return total / value, value

    def _width(self, quartiles: Floats) -> float:
        return float((quartiles[2] - quartiles[0]) / np.abs(quartiles).sum())

    @property
    def is_mixed(self) -> bool:
        return any(part.discrete and part.pmf(0) > 0 for part in (self.left, self.right))

    def mean(self) -> float:
        return moments(self.left)[0] * moments(self.right)[0]

    def var(self) -> float:
        (mean, variance), (other_mean, other_variance) = moments(self.left), moments(self.right)
        return variance * other_variance + variance * other_mean**2 + other_variance * mean**2
