"""Distributions of greatest entropy on a range, given a mean and perhaps a variance."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import inf, isfinite, log

import numpy as np
from scipy.special import exprel

from lossprior.beliefs.continuous import Continuous
from lossprior.beliefs.counts import Count
from lossprior.beliefs.diffuse import Diffuse
from lossprior.errors import ConvergenceError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import Support
from lossprior.numerics.distributions.univariate import Inverted
from lossprior.numerics.optimise.bisection import least_where
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.numerics.quadrature.panels import ORDER, block_rule, blocks, interval_rule
from lossprior.numerics.sampling.tilting import balancing_rates

_FARTHEST = 750.0  # In scales. An exponential density underflows there, and no tail is heavier.


@dataclass(frozen=True, eq=False, repr=False)
class Exponential(Continuous):
    """An exponential distance from `origin`, whose mean `scale` is negative if it runs down."""

    origin: float
    scale: float

    def support(self) -> tuple[float, float]:
        return (self.origin, inf) if self.scale > 0 else (-inf, self.origin)

    def _log_density(self, x: Floats) -> Floats:
        distance = (x - self.origin) / self.scale
        return np.where(distance < 0, -inf, -distance - log(abs(self.scale)))

    def _tail(self, x: Floats, upper: bool) -> Floats:
        distance = np.maximum((x - self.origin) / self.scale, 0)
        return np.exp(-distance) if upper == (self.scale > 0) else -np.expm1(-distance)

    def _point(self, q: Floats, upper: bool) -> Floats:
        return self.origin - self.scale * (np.log(q) if upper == (self.scale > 0) else np.log1p(-q))


@dataclass(frozen=True, eq=False, repr=False)
class _LogQuadratic(Inverted, Diffuse):
    """A log density quadratic in (x - centre) / scale, summed over panels between `edges`."""

    limits: Support
    centre: float
    scale: float
    coefficients: tuple[float, float, float]
    edges: Floats

    def support(self) -> tuple[float, float]:
        return self.limits.low, self.limits.high

    def _log_density(self, x: Floats) -> Floats:
        constant, linear, square = self.coefficients
        outside = (x < self.limits.low) | (x > self.limits.high) | np.isinf(x)
        if self.discrete:
            outside |= x != np.floor(x)
        t = (x - self.centre) / self.scale
        return np.where(outside, -inf, constant + t * (linear + t * square))

    def _between(self, low: Floats, high: Floats) -> Floats:
        points, weights = (block_rule if self.discrete else interval_rule)(low, high)
        return (self._density(points) * weights).sum(axis=-1)

    @cached_property
    def _cumulative(self) -> tuple[Floats, Floats]:
        """The mass below, and from, each edge."""
        mass = self._between(self.edges[:-1], self.edges[1:])
        return np.append(0, np.cumsum(mass)), np.append(np.cumsum(mass[::-1])[::-1], 0)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        edges = self.edges
        cut = np.clip(np.floor(x) + 1 if self.discrete else x, edges[0], edges[-1]).ravel()
        row = edges[1:-1].searchsorted(cut, "right")
        if upper:
            mass = self._cumulative[1][row + 1] + self._between(cut, edges[row + 1])
        else:
            mass = self._cumulative[0][row] + self._between(edges[row], cut)
        return np.where(np.isnan(x), x, np.clip(mass, 0, 1).reshape(x.shape))

    @abstractmethod
    def _solve(self, q: Floats, above: bool) -> Floats:
        """Return the points with mass `q`, at most a half, below or above them."""

    def _panel_holding(self, q: Floats, above: bool) -> tuple[Floats, Floats, Floats]:
        """Return the outer and inner edge of the quantile's panel, and the mass left to cover."""
        order = slice(None, None, -1 if above else 1)
        edges, before = self.edges[order], self._cumulative[above][order]
        row = before[1:-1].searchsorted(q)
        return edges[row], edges[row + 1], q - before[row]

    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        points = np.where(below == 0, self.limits.low, self.limits.high).astype(np.float64)
        for mass, rows, side in ((below, below <= above, False), (above, below > above, True)):
            points[rows & (mass > 0)] = self._solve(np.asarray(mass)[rows & (mass > 0)], side)
        return points


class _LogQuadraticDensity(_LogQuadratic, Continuous):
    @property
    def _is_smooth(self) -> bool:
        return self.coefficients[2] <= 0  # Otherwise it may have two modes and a gulf between.

    def _solve(self, q: Floats, above: bool) -> Floats:
        outer, inner, mass = self._panel_holding(q, above)
        low, high = np.minimum(outer, inner), np.maximum(outer, inner)
        _, linear, square = self.coefficients
        x = outer
        for _ in range(5):  # Each step is exact for a straight log density.
            gap = np.copysign(mass, inner - outer) - self._between(outer, x)
            step = np.sign(gap) * np.exp(np.log(np.abs(gap)) - self._log_density(x))
            slope = (linear + 2 * square * (x - self.centre) / self.scale) / self.scale
            x = np.clip(x + step / exprel(np.log1p(np.maximum(slope * step, -0.999))), low, high)
        return x


class _LogQuadraticCount(_LogQuadratic, Count):
    def _solve(self, q: Floats, above: bool) -> Floats:
        outer, inner, _ = self._panel_holding(q, above)
        return least_where(
            lambda x: self._sf(x) <= q * (1 + 1e-13) if above else self._cdf(x) >= q * (1 - 1e-13),
            np.minimum(outer, inner) - 1,
            np.maximum(outer, inner),
        )


def _edges(limits: Support, centre: float, scale: float) -> Floats:
    """Return panels that are fine near the centre, and finer near each end of the range."""
    low = limits.low if isfinite(limits.low) else centre - _FARTHEST * scale
    high = limits.high if isfinite(limits.high) else centre + _FARTHEST * scale
    widest = log((high - low) / scale + 2)
    middle = scale * 10 * np.sinh(np.arange(0, min(widest, 6), 0.03))
    from_end = scale * np.exp(np.arange(-12, widest, 0.4))
    edges = [centre - middle, centre + middle, [low, high]]
    if isfinite(limits.low):
        edges.append(low + from_end)
    if isfinite(limits.high):
        edges.append(high - from_end)
    inside = np.clip(np.concatenate(edges), low, high)
    if not limits.discrete:
        return np.unique(inside)
    # Whole blocks in the bulk, so that a narrow belief is listed and a wide one thinned.
    cuts = np.unique(np.append(np.floor(inside), np.floor(high) + 1))
    cuts = cuts[np.append(True, np.diff((cuts - cuts[0]) // ORDER) > 0) | (cuts == cuts[-1])]
    return np.append(blocks(cuts[:-1], cuts[1:])[0], cuts[-1])


def greatest_entropy(limits: Support, mean: float, sd: float | None) -> Diffuse:
    """Return exp(a x + b x**2), normalised, with these moments; without `sd`, b is 0."""
    scale = sd or min(mean - limits.low, limits.high - mean)
    if limits.discrete:
        scale = max(scale, 1.0)
    edges = _edges(limits, mean, scale)
    points, weights = (block_rule if limits.discrete else interval_rule)(edges[:-1], edges[1:])
    t, log_weights = (points[weights > 0] - mean) / scale, np.log(weights[weights > 0])
    variance = (sd / scale) ** 2 if sd else 0.0
    gaps = np.array([t, t * t - variance] if sd else [t])

    start = np.array([0.0, -0.5] if sd else [np.sign(2 * mean - limits.low - limits.high)])
    rates = balancing_rates(gaps, log_weights, start)
    if rates is None:
        raise ConvergenceError(
            f"No distribution on {limits} with mean {mean:g} and sd {sd} could be found: they are "
            "too near the limit of what the range allows. Give quantiles or a distribution instead."
        )
    linear, square = rates[0], rates[1] if sd else 0.0
    constant = -float(log_sum_exp(rates @ gaps + log_weights)) - square * variance
    kind = _LogQuadraticCount if limits.discrete else _LogQuadraticDensity
    return kind(limits, mean, scale, (constant, linear, square), edges)
