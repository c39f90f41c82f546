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
_NO_VARIANCE, _NO_MEAN = 0.58, 0.85  # One over an index: 1/2 and 1, moved by about two errors.
_FEW_BEYOND = 40  # Draws beyond a value, below which they give its chance poorly.
_MOST_REFINED = 16  # Entries in one call, since each costs as much as the whole batch did.
_quietly = np.errstate(all="ignore")


@_quietly
def weighted_moments(values: Floats, weights: Floats, n_moments: Any) -> tuple[Any, Any]:
    """Return the mean and variance over the first axis; NaN beyond the `n_moments` that exist."""
    mean = np.einsum("i,i...", weights, values)  # BLAS would wake its threads for this.
    variance = np.einsum("i,i...", weights, (values - mean) ** 2)
    return existing(mean, variance, n_moments)


def moments_below(order: float) -> int:
    """Return how many of the first two moments exist, if those below this order do."""
    return int(order > 1 + 1e-7) + int(order > 2 + 1e-7)


def moments_in_tail(largest: Floats) -> int:
    """Return how many of two moments a tail has, by the spacing of its largest draws, in order.

    This is the estimate of one over its index by Hill (1975), Annals of Statistics 3(5).
    """
    heaviness = np.log(largest[1:] / largest[0]).mean() if largest[0] > 0 else 0.0
    return 0 if not heaviness < _NO_MEAN else 1 if heaviness > _NO_VARIANCE else 2


def existing(mean: Any, variance: Any, n_moments: Any) -> tuple[Any, Any]:
    """Return a mean and a variance, with NaN for one that does not exist or has overflowed."""
    return (
        plain(np.where((n_moments >= 1) & np.isfinite(mean), mean, np.nan)),
        plain(np.where((n_moments >= 2) & np.isfinite(variance), variance, np.nan)),
    )


class ScoreSpline(Univariate):
    """A continuous distribution whose coordinate on `domain` is a `curve` of a normal score."""

    curve: RisingCurve
    domain: Domain

    def _coordinate(self, x: Floats) -> Floats:
        return self.domain.coordinate(x.clip(self.domain.low, self.domain.high))

    def _log_density(self, x: Floats) -> Floats:
        score = self.curve.inverse(u := self._coordinate(x))
        log_slope = np.log(self.curve.slope(score)) + self.domain.log_slope(u)
        return np.where(np.isinf(score), -np.inf, -(score**2 + np.log(2 * np.pi)) / 2 - log_slope)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        score = self.curve.inverse(self._coordinate(x))
        return ndtr(-score if upper else score)

    def _point(self, q: Floats, upper: bool) -> Floats:
        return self._at_scores(-ndtri(q) if upper else ndtri(q))

    def _at_scores(self, scores: Floats) -> Floats:
        return self.domain.value(self.curve(scores))


@dataclass(frozen=True, eq=False)
class QuantileSpline(ScoreSpline):
    """`moments` is called for the mean and the variance, so that they cost nothing until then."""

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

    `n_moments` is how many of the mean and the variance exist, which draws cannot tell; or a
    function that counts them, if that is costly.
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
        n_moments = self.n_moments() if callable(self.n_moments) else self.n_moments
        return weighted_moments(self.values, self.weights, n_moments)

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

    def _tail(self, x: Floats, upper: bool) -> Floats:
        found = self._each(lambda v, below, x: np.append(0, below)[v.searchsorted(x, "right")], x)
        return 1 - found if upper else found

    def _point(self, q: Floats, upper: bool) -> Floats:
        return self._each(lambda v, below, q: v[below.searchsorted(q)], 1 - q if upper else q)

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

    def _tail(self, x: Floats, upper: bool) -> Floats:
        found = self._ordinary._tail(x, upper)
        is_rare = self._is_rare(found) & np.isfinite(x)
        return self._refined("sf" if upper else "cdf", x, found, is_rare)

    def _point(self, q: Floats, upper: bool) -> Floats:
        found, is_rare = self._ordinary._point(q, upper), self._is_rare(q) & (q > 0) & (q < 1)
        return self._refined("isf" if upper else "ppf", q, found, is_rare)

    def _density(self, x: Floats) -> Floats:
        return self._ordinary._density(x)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return self._ordinary._draw(shape, rng)

    def with_tolerance(self, least: float) -> Univariate:
        return self._ordinary if least > 1e-4 else self
