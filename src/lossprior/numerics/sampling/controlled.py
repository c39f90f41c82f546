"""Marginals from weighted draws, with the normal that they were drawn around as a control variate.

Each quantity is nearly a rising function of one direction of that normal, whose quantiles are
known. So the draws' error on the normal is seen, and is taken off their answer for the quantity
(Hesterberg and Nelson 1998, Management Science 44). What is left comes only from the difference
between the two densities, and a few hundred draws can be worth many thousands.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import pi
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermeder, hermeval, hermevander
from scipy.special import ndtr

from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import KNOT_SCORES, QuantileSpline, existing
from lossprior.numerics.interpolation.monotone import RisingCurve
from lossprior.symbolic.domains import Domain

_DEGREE = 7  # It follows a t with 3 degrees of freedom to a twentieth of 4,000 draws' error.
_RAMP = 0.7  # In normal scores: a smoothed quantile feels the draws over about this width.
_MISFIT = 3.0  # Standard errors by which a raw quantile may differ from the smoothed one.
_JUDGED = np.array([-2.576, -1.96, 0, 1.96, 2.576])  # The median, and 95% and 99% intervals.
# One draw's variance at each. Quasi-random pairs err far less than independent ones would, and at
# the 99% ends, where a few pairs decide the estimate, half of that gain is counted.
_ALLOWED = ndtr(_JUDGED) * ndtr(-_JUDGED) * [2, 1, 1, 1, 2]
_STEPS = (_JUDGED / _RAMP).astype(np.float32)[:, None, None]
_CELLS = 2**13

_LEVELS = ndtr(KNOT_SCORES)
_ERRORS = np.sqrt(_LEVELS * (1 - _LEVELS) * 2 * pi) * np.exp(KNOT_SCORES**2 / 2)  # Of one draw.
_SERIES = np.linalg.pinv(hermevander(KNOT_SCORES, _DEGREE) / _ERRORS[:, None]) / _ERRORS
_INNER = slice(2, -2)  # A polynomial is least sure at its ends, so its last knots go unused.
_SMOOTH, _AT_JUDGED = (hermeval(at, _SERIES) for at in (KNOT_SCORES[_INNER], _JUDGED))
_SLOPE, _SLOPE_AT_JUDGED = (
    hermeval(at, hermeder(_SERIES)) for at in (KNOT_SCORES[_INNER], _JUDGED)
)


@dataclass(frozen=True)
class Controlled:
    """Each quantity's draws, its `quantiles` at the knots' scores, and the worth of the worst.

    `stretch` is the variance that the draws give to the standard normal in each direction.
    """

    values: Floats
    weights: Floats
    quantiles: Floats
    stretch: Floats
    ess: float

    def curve(self, rows: Any = slice(None)) -> RisingCurve:
        """Return the quantiles of one quantity, or of each, by their normal score."""
        return RisingCurve(KNOT_SCORES[_INNER], self.quantiles[rows])

    def moments(self, values: Floats, n_moments: Any, rows: Any = slice(None)) -> tuple[Any, Any]:
        """Return the means and variances of some rising functions of those quantities' draws."""
        means = values @ self.weights
        gaps = (values.T - means).T
        return existing(means, gaps * gaps @ self.weights / self.stretch[rows], n_moments)

    def marginal(self, j: int, domain: Domain, n_moments: Callable[[], int]) -> QuantileSpline:
        """Return the distribution whose coordinate on `domain` is quantity j."""
        return QuantileSpline(
            self.curve(j),
            domain,
            lambda: self.moments(domain.value(self.values[j]), n_moments(), j),
        )


def nearest_directions(values: Floats, normals: Floats, shares: Floats) -> tuple[Floats, float]:
    """Return, as unit rows, the normal's directions that the quantities follow most nearly.

    With them comes the most by which a quantity bends away from its line, in its own sds.
    """
    shares = shares / shares.sum()
    weighted, centred = normals * shares, values - (values @ shares)[:, None]
    slopes = np.linalg.solve(weighted @ normals.T, weighted @ centred.T).T
    lengths = np.hypot.reduce(np.abs(slopes), axis=1, keepdims=True)
    misses = (centred - slopes @ normals) / lengths
    return slopes / lengths, float((misses * misses @ shares).max() ** 0.5)


def controlled(values: Floats, weights: Floats, scores: Floats, shares: Floats) -> Controlled:
    """Summarise each row of `values`, in whose columns each draw is followed by its mirror image.

    The `weights` take the draws to the density, and the `shares` take each row of `scores` to the
    standard normal. Both sum to 1.
    """
    means = values @ weights
    centred = values - means[:, None]
    stretch = scores * scores @ shares
    centred /= (sds := np.sqrt(centred * centred @ weights / stretch))[:, None]
    # A few quantities at a time stay in the cache.
    height = max(_CELLS // len(weights), 1)
    blocks = [slice(start, start + height) for start in range(0, len(values), height)]
    raw = np.concatenate([_quantiles(centred[e], weights, scores[e], shares) for e in blocks])
    variances = [_worst_variance(centred[e], weights, scores[e], shares, raw[e]) for e in blocks]
    smooth, slopes = raw @ _SMOOTH, raw @ _SLOPE
    misfit = (np.abs(raw[:, _INNER] - smooth) / (slopes * _ERRORS[_INNER]))[:, _INNER].max()
    ess = 1 / np.max([*variances, (misfit / _MISFIT) ** 2]) if slopes.min() > 0 else 0.0
    quantiles = means[:, None] + sds[:, None] * smooth
    return Controlled(values, weights, quantiles, stretch, float(ess))


def _quantiles(centred: Floats, weights: Floats, scores: Floats, shares: Floats) -> Floats:
    """Return each row's quantiles at the levels which the draws give to the knots' scores."""
    (own, below), (normal, normal_below) = _rising(centred, weights), _rising(scores, shares)
    rows = zip(own, below, normal, normal_below, strict=True)
    found = [np.interp(np.interp(KNOT_SCORES, s, at), by, x) for x, by, s, at in rows]
    # Past the last draw, the quantity goes on as the normal does.
    return found + KNOT_SCORES - np.minimum(np.maximum(KNOT_SCORES, normal[:, :1]), normal[:, -1:])


def _rising(rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each row in order, and the weight below the middle of each entry."""
    # Sorting numbers whose last bits hold their places is three times quicker than `argsort`.
    mask = (1 << len(weights).bit_length()) - 1
    keys = np.ascontiguousarray(rows).view(np.int64) & ~mask | np.arange(len(weights))
    (ordered := keys.view(np.float64)).sort()
    own = weights.take(keys & mask)
    return ordered, own.cumsum(1) - own / 2


def _worst_variance(
    centred: Floats, weights: Floats, scores: Floats, shares: Floats, raw: Floats
) -> float:
    """Return the largest variance of a mean, a variance or a quantile, over that from one draw.

    Each is the sum over pairs of their squared influence, as though the pairs were independent.
    """
    x, w, s, r = (each.astype(np.float32) for each in (centred, weights, scores, shares))

    def variance(terms: Any) -> Floats:
        pairs = terms[..., ::2] + terms[..., 1::2]
        return np.asarray(np.vecdot(pairs, pairs))

    excess, known = (e - (e @ by)[:, None] for e, by in ((x * x, w), (s * s, r)))
    found = [variance(w * x), variance(w * excess - r * known) / (excess * excess @ w)]
    knots, rates = (
        each.T[:, :, None].astype(np.float32)
        for each in (raw @ _AT_JUDGED, 1 / (_RAMP * raw @ _SLOPE_AT_JUDGED))
    )
    ramps = (x - knots) * rates, s * np.float32(1 / _RAMP) - _STEPS
    for ramp, by in zip(ramps, (w, r), strict=True):
        np.clip(ramp, -0.5, 0.5, out=ramp)
        ramp -= (ramp @ by)[..., None]
        ramp *= by
    return float(np.vstack([*found, variance(ramps[0] - ramps[1]) / _ALLOWED[:, None]]).max())
