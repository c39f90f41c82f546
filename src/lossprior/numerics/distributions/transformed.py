"""The distributions of a X + b and of 1 / X, for a continuous X."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from math import inf, nan
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from lossprior.errors import ConvergenceError, InputError
from lossprior.numerics.arrays import Floats, floats, plain
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.quadrature.panels import halve_intervals, normal_rule, refine
from lossprior.numerics.tails.divergence import Tail, diverges, growth


def moments(distribution: Univariate) -> tuple[float, float]:
    """Return the mean and the variance of a single distribution."""
    return floats(distribution.mean()).item(), floats(distribution.var()).item()


def at_scores(distribution: Univariate, scores: Floats) -> Floats:
    """Return the quantiles at normal scores, each taken from its own tail."""
    points, lower, mass = np.empty_like(scores), scores < 0, ndtr(-np.abs(scores))
    for rows, quantile in ((lower, distribution._ppf), (~lower, distribution._isf)):
        if rows.any():
            points[rows] = quantile(mass[rows])
    return points


def scores_of(distribution: Univariate, x: Floats) -> Floats:
    """Return the normal scores of a flat array of values, each taken from its own tail."""
    below = distribution._cdf(x)
    scores, upper = ndtri(below), below > 0.5
    if upper.any():
        scores[upper] = -ndtri(distribution._sf(x[upper]))
    return scores


@dataclass(frozen=True, eq=False)
class _Transformed(Univariate):
    base: Univariate

    @property
    def sources(self) -> frozenset[Hashable]:
        return self.base.sources

    @property
    def is_mixed(self) -> bool:
        return self.base.is_mixed


@dataclass(frozen=True, eq=False)
class Affine(_Transformed):
    """`base` times a `scale` other than 0, plus `shift`."""

    scale: float
    shift: float

    def _undone(self, x: Floats) -> Floats:
        point = (x - self.shift) / self.scale
        # Turned around, a value with mass of its own passes to the other side.
        return floats(np.nextafter(point, -inf) if self.scale < 0 and self.is_mixed else point)

    def _density(self, x: Floats) -> Floats:
        return self.base._density(self._undone(x)) / abs(self.scale)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return self.base._tail(self._undone(x), upper == (self.scale > 0))

    def _point(self, q: Floats, upper: bool) -> Floats:
        return self.base._point(q, upper == (self.scale > 0)) * self.scale + self.shift

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return self.base._draw(shape, rng) * self.scale + self.shift

    def mean(self) -> Any:
        return plain(self.base.mean() * self.scale + self.shift)

    def var(self) -> Any:
        return plain(self.base.var() * self.scale**2)


@dataclass(frozen=True, eq=False)
class Reciprocal(_Transformed):
    """One over `base`, which is positive or lies on both sides of 0."""

    @cached_property
    def _sides(self) -> tuple[float, float]:
        """The chances of a negative and of a positive value."""
        return self.base._cdf(floats(0)).item(), self.base._sf(floats(0)).item()

    def _density(self, x: Floats) -> Floats:
        density = self.base._density(floats(1 / x)) / x / x
        return np.where((x == 0) | np.isinf(x), 0.0, density)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        base, side = self.base, self._sides[upper]
        point = floats(-1 / (0.0 - x) if upper else 1 / (x + 0.0))  # The sign of a 0 matters here.
        if upper and self._sides[0] == 0:  # No subtraction, so the far tail keeps its digits.
            return np.clip(np.where(x > 0, base._cdf(point), 1.0), 0, 1)
        own, other = base._tail(point, upper), base._tail(point, not upper)
        return np.clip(np.where(x > 0 if upper else x < 0, side - own, side + other), 0, 1)

    def _point(self, q: Floats, upper: bool) -> Floats:
        negative = self._sides[0]
        if upper and negative == 0:
            return 1 / np.abs(self.base._ppf(q))
        q = floats(1 - q) if upper else q
        left, beyond = (q <= negative) & (negative > 0), floats(np.abs(q - negative))
        size = 1 / np.abs(np.where(left, self.base._ppf(beyond), self.base._isf(beyond)))
        if 0 < negative < 1:
            size = np.where((q == 0) | (q == 1), inf, size)
        return np.where(left, -size, size)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return 1 / self.base._draw(shape, rng)

    @cached_property
    def _moments(self) -> tuple[float, float]:
        size = self.base
        if size.support()[0] < 0:
            return nan, nan
        with np.errstate(all="ignore"):
            reach, tail = _toward_zero(size)
            mean = _inverse_moment(size, reach, tail, 1, 0.0)
            variance = nan if np.isnan(mean) else _inverse_moment(size, reach, tail, 2, mean)
        return mean, variance

    def mean(self) -> float:
        return self._moments[0]

    def var(self) -> float:
        return self._moments[1]


def _toward_zero(size: Univariate) -> tuple[float, Tail]:
    """Return the deepest normal score that a positive distribution resolves, and its tail there."""
    for reach in (30.0, 21.0, 15.0, 10.0, 7.0, 5.0, 3.0, 1.5):
        scores = -reach * np.sqrt([0.25, 0.5, 1])
        try:
            points = at_scores(size, scores)
        except (InputError, ConvergenceError):  # A posterior's quantiles do not go so far.
            if reach < 2:
                raise
            continue
        masses = size._cdf(points)
        if points[2] > 1e-140 and np.allclose(masses, ndtr(scores), rtol=1e-5, atol=0):
            break
    return reach, Tail(points, np.log(ndtr(scores)))


def _inverse_moment(size: Univariate, reach: float, tail: Tail, order: int, centre: float) -> float:
    """Return E (1 / X - centre)**order."""
    log_values = -order * np.log(tail.points)
    if diverges(log_values, tail):
        return nan

    def values(scores: Floats) -> Floats:
        return (1 / at_scores(size, scores) - centre) ** order

    edges = np.linspace(-reach, 8, 9)
    panels = refine(normal_rule, halve_intervals, (edges[:-1], edges[1:]), values, 1e-8)
    scores, weights = (each.ravel() for each in normal_rule(*panels))
    rest = ndtr(-reach) * values(edges[:1])[0] / (1 - min(growth(log_values, tail)[1], 0.9999))
    return float(values(scores) @ weights + rest)
