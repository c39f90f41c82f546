"""One-dimensional distributions that are known through weighted draws."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from lossprior.numerics.arrays import Floats, draws_shape, plain
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.interpolation.monotone import RisingCurve
from lossprior.symbolic.domains import Domain

KNOT_SCORES = np.linspace(-3.185, 3.185, 27)
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()
_FEW_BEYOND = 40  # Draws beyond a value, below which they give its chance poorly.
_MOST_REFINED = 16  # Entries in one call, since each costs as much as the whole batch did.
_quietly = np.errstate(all="ignore")


@_quietly
def weighted_moments(values: Floats, weights: Floats, n_moments: Any) -> tuple[Any, Any]:
    """Return the mean and variance over the first axis; NaN beyond the `n_moments` that exist."""
    mean = np.tensordot(weights, values, 1)
    variance = np.tensordot(weights, (values - mean) ** 2, 1)
    return existing(mean, variance, n_moments)


def moments_below(order: float) -> int:
    """Return how many of the first two moments exist, if those below this order do."""
    return int(order > 1 + 1e-7) + int(order > 2 + 1e-7)


def existing(mean: Any, variance: Any, n_moments: Any) -> tuple[Any, Any]:
    """Return a mean and a variance, with NaN for one that does not exist or has overflowed."""
    return (
        plain(np.where((n_moments >= 1) & np.isfinite(mean), mean, np.nan)),
        plain(np.where((n_moments >= 2) & np.isfinite(variance), variance, np.nan)),
    )


@dataclass(frozen=True, eq=False)
class QuantileSpline(Univariate):
    """A continuous distribution whose coordinate on `domain` is a curve of a normal score.

    `moments` is called for the mean and the variance, so that they cost nothing until asked for.
    """

    curve: RisingCurve
    domain: Domain
    moments: Callable[[], tuple[float, float]]

    def __repr__(self) -> str:
        return f"<distribution with median {self.median():.6g}>"

    @cached_property
    @_quietly
    def _moments(self) -> tuple[float, float]:
        return self.moments()

    def mean(self) -> float:
        return self._moments[0]

    def var(self) -> float:
        return self._moments[1]

    @_quietly
    def _score(self, x: Floats) -> Floats:
        return self.curve.inverse(self.domain.coordinate(x.clip(self.domain.low, self.domain.high)))

    @_quietly
    def _density(self, x: Floats) -> Floats:
        score = self._score(x)
        log_slope = np.log(self.curve.slope(score)) + self.domain.log_slope(self.curve(score))
        return np.where(
            np.isinf(score), 0.0, np.exp(-(score**2) / 2 - log_slope) / (2 * np.pi) ** 0.5
        )

    def _cdf(self, x: Floats) -> Floats:
        return ndtr(self._score(x))

    def _sf(self, x: Floats) -> Floats:
        return ndtr(-self._score(x))

    @_quietly
    def _ppf(self, q: Floats) -> Floats:
        return self.domain.value(self.curve(ndtri(q)))

    @_quietly
    def _isf(self, q: Floats) -> Floats:
        return self.domain.value(self.curve(-ndtri(q)))


@_quietly
def curve_moments(curve: RisingCurve, domain: Domain, n_moments: int) -> tuple[float, float]:
    """Return the mean and variance of the `QuantileSpline` distribution with this curve."""
    return weighted_moments(domain.value(curve(_NODES)), _NODE_WEIGHTS, n_moments)


def score_curve(values: Floats, weights: Floats) -> RisingCurve:
    """Return the curve from normal scores to the weighted quantiles of continuous draws."""
    order = values.argsort()
    shares = weights[order]
    scores, levels, values = KNOT_SCORES, shares.cumsum() - shares / 2, values[order]
    knots = np.interp(ndtr(scores), levels, values)
    # A step far longer than those on both sides spans a valley between peaks, and needs more knots.
    steps = np.pad(np.diff(knots), 2, constant_values=np.inf)
    shorter = np.minimum(steps[:-1], steps[1:])
    if (valleys := np.flatnonzero(steps[2:-2] > 3 * np.maximum(shorter[:-3], shorter[3:]))).size:
        scores = np.union1d(scores, np.linspace(scores[valleys], scores[valleys + 1], 33))
        knots = np.interp(ndtr(scores), levels, values)
    rising = np.diff(knots, prepend=-np.inf) > 0
    return RisingCurve(scores[rising], knots[rising])


def smoothed(
    coordinates: Floats, weights: Floats, domain: Domain, n_moments: Callable[[], int]
) -> QuantileSpline:
    """Return the distribution on `domain` of continuous draws, given as its coordinates."""

    def moments() -> tuple[float, float]:
        return weighted_moments(domain.value(coordinates), weights, n_moments())

    return QuantileSpline(score_curve(coordinates, weights), domain, moments)


@dataclass(frozen=True, eq=False)
class Drawn(Univariate):
    """The distribution of draws along the first axis; any further axes are a batch.

    `n_moments` is how many of the mean and the variance exist, which draws cannot tell.
    """

    values: Floats
    weights: Floats
    n_moments: Any = 2

    def __repr__(self) -> str:
        return f"<distribution with median {np.array2string(np.asarray(self.median()))}>"

    @cached_property
    def discrete(self) -> bool:  # type: ignore[override]
        """Whether the draws are all whole numbers, or all the same."""
        values = self.values
        return bool((values == np.floor(values)).all() or (values == values[0]).all())

    @cached_property
    def _moments(self) -> tuple[Any, Any]:
        return weighted_moments(self.values, self.weights, self.n_moments)

    def mean(self) -> Any:
        return self._moments[0]

    def var(self) -> Any:
        return self._moments[1]

    @cached_property
    def _sorted(self) -> tuple[Floats, Floats]:
        """Each member's rising values, and the weight up to and including each."""
        columns = np.array(self.values.reshape(len(self.weights), -1).T, order="C")
        if (self.weights == self.weights[0]).all():
            columns.sort()
            even = np.arange(1, len(self.weights) + 1) / len(self.weights)
            return columns, np.broadcast_to(even, columns.shape)
        below = np.empty(columns.shape)
        for values, shares in zip(columns, below, strict=True):
            order = values.argsort()
            values[:], shares[:] = values[order], self.weights[order].cumsum()
            shares /= shares[-1]
        return columns, below

    def _each(self, look_up: Callable[[Floats, Floats, Floats], Floats], at: Floats) -> Floats:
        values, below = self._sorted
        at, member = np.broadcast_arrays(at, np.arange(len(values)).reshape(self.values.shape[1:]))
        result = np.empty(at.size)
        groups = member.ravel().argsort(kind="stable").reshape(len(values), -1)
        for index, places in enumerate(groups):
            result[places] = look_up(values[index], below[index], at.flat[places])
        return np.where(np.isnan(at), np.nan, result.reshape(at.shape))

    def _cdf(self, x: Floats) -> Floats:
        return self._each(lambda v, below, x: np.append(0, below)[v.searchsorted(x, "right")], x)

    def _ppf(self, q: Floats) -> Floats:
        return self._each(lambda values, below, q: values[below.searchsorted(q)], q)

    @_quietly
    def _density(self, x: Floats) -> Floats:
        if self.discrete:
            return self._cdf(x) - self._cdf(np.nextafter(x, -np.inf))
        level = self._cdf(x)
        low, high = (ndtr(ndtri(level) + step) for step in (-0.2, 0.2))
        return np.where(high > low, (high - low) / (self._ppf(high) - self._ppf(low)), 0 * level)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return super()._draw(draws_shape(shape, self.values.shape[1:]), rng)


@dataclass(frozen=True, eq=False, repr=False)
class Refined(Drawn):
    """A batch that leaves a rare chance to the `entry` at its place, which has accurate tails."""

    entry: Callable[[tuple[int, ...]], Univariate] = field(kw_only=True)

    @classmethod
    def of(cls, batch: Drawn, entry: Callable[[tuple[int, ...]], Univariate]) -> "Refined":
        """Return the batch, with each entry built when it is first needed."""
        return cls(batch.values, batch.weights, batch.n_moments, entry=cache(entry))

    def __reduce__(self) -> tuple[Any, ...]:
        source = {name: value for name, value in vars(self).items() if name == "_source"}
        return Drawn, (self.values, self.weights, self.n_moments), source  # `entry` holds code.

    def _refined(self, method: str, at: Floats, found: Floats, is_rare: Any) -> Floats:
        shape, found = self.values.shape[1:], np.array(found)
        at, places, is_rare = np.broadcast_arrays(
            at, np.arange(self.values[0].size).reshape(shape), is_rare
        )
        needed = np.unique(places[is_rare])
        for place in needed if len(needed) <= _MOST_REFINED else ():
            index = tuple(map(int, np.unravel_index(place, shape)))
            own, entry = is_rare & (places == place), self.entry(index)
            found[own] = getattr(entry, method)(at[own])
        return found

    @cached_property
    def _ordinary(self) -> Drawn:
        return Drawn(self.values, self.weights, self.n_moments)

    def _is_rare(self, chances: Floats) -> Any:
        return np.minimum(chances, 1 - chances) < _FEW_BEYOND / max(len(self.weights), 2**13)

    def _cdf(self, x: Floats) -> Floats:
        found = self._ordinary._cdf(x)
        return self._refined("cdf", x, found, self._is_rare(found) & np.isfinite(x))

    def _sf(self, x: Floats) -> Floats:
        found = 1 - self._ordinary._cdf(x)
        return self._refined("sf", x, found, self._is_rare(found) & np.isfinite(x))

    def _ppf(self, q: Floats) -> Floats:
        found = self._ordinary._ppf(q)
        return self._refined("ppf", q, found, self._is_rare(q) & (q > 0) & (q < 1))

    def _isf(self, q: Floats) -> Floats:
        found = self._ordinary._ppf(1 - q)
        return self._refined("isf", q, found, self._is_rare(q) & (q > 0) & (q < 1))

    def _density(self, x: Floats) -> Floats:
        return self._ordinary._density(x)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return self._ordinary._draw(shape, rng)

    def with_tolerance(self, least: float) -> Univariate:
        return self._ordinary if least > 1e-4 else self
