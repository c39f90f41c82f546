"""A Laplace approximation corrected by a few hundred draws.

Under the normal, any linear function of the point has known moments. The draws need only
estimate the difference that the weights make, so they are worth about n / var(weights).
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import log, pi
from typing import Any, Self

import numpy as np
from scipy.special import exprel, ndtr

from lossprior.errors import Declined
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import QuantileSpline, curve_moments
from lossprior.numerics.interpolation.monotone import RisingCurve
from lossprior.numerics.sampling.importance import (
    LEAST_ESS,
    LogDensity,
    evaluated,
    normalised,
    pareto_k,
    quasi_normals,
)
from lossprior.symbolic.domains import Domain

SCORES = np.linspace(-3.92, 3.92, 17)
_MOST_PAIRS = 2048
_MOST_VARIANCE = 0.35
_MOST_SKEW, _MOST_KURTOSIS = 0.4, 0.4  # Within these, Cornish-Fisher errs by under 0.01 sd.
_MOST_BEND = 0.2  # The stretch then leaves out only what lies beyond five sds on the short side.
_WIDENING = 5.0  # The variance that is added to the draws, over all the coordinates together.
_AIM = 1.25 * LEAST_ESS
_TOO_FAR = "The posterior is too far from normal."


def _quantile_error(z: float) -> Floats:
    """Return how each Hermite moment moves a quantile, in standard errors of one draw."""
    error = np.sqrt(ndtr(z) * ndtr(-z) * 2 * pi) * np.exp(z * z / 2)
    return np.array([1, z / 2, (z * z - 1) / 6, z * (z * z - 3) / 24]) / error


# The mean, the variance, and the quantiles out to 0.5% and 99.5%.
_SUMMARIES = np.array(
    [[1, 0, 0, 0], [0, 0.5**0.5, 0, 0], *map(_quantile_error, (-2.576, -1.96, 0, 1.96, 2.576))]
)


@dataclass(frozen=True)
class NearNormal:
    """The moments of some linear functions, and their quantiles at the normal `SCORES`.

    `distance` is the chi-squared divergence of the density from the normal with `centre` and
    `root`. No expectation under that normal is off by more than sqrt(distance) sd.
    """

    means: Floats
    variances: Floats
    quantiles: Floats
    log_normaliser: float
    centre: Floats
    root: Floats
    distance: float
    ess: float
    weights: Floats

    def curve(self, place: int) -> RisingCurve:
        """Return one function's quantile, by its normal score."""
        return RisingCurve(SCORES, self.quantiles[place])

    def marginal(self, place: int, domain: Domain, n_moments: Callable[[], int]) -> QuantileSpline:
        """Return the distribution whose coordinate on `domain` is one of the functions."""
        curve = self.curve(place)

        def moments() -> tuple[float, float]:
            if domain.is_line:
                return float(self.means[place]), float(self.variances[place])
            return curve_moments(curve, domain, n_moments())

        return QuantileSpline(curve, domain, moments)

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The method, and its measures of its own error."""
        return {
            "method": "Laplace approximation, corrected by importance sampling",
            "ess": self.ess,
            "pareto_k": pareto_k(self.weights),
            "n_draws": len(self.weights),
        }


def near_normal(
    log_density: LogDensity, mode: Floats, root: Floats, functions: Floats
) -> NearNormal:
    """Summarise `functions @ point`, or decline if the density is too far from normal."""
    size = len(mode)
    loadings = functions @ root
    spreads = np.sqrt((loadings**2).sum(1))
    directions = (loadings / spreads[:, None]).T

    def log_ratios(centre: Floats, half: Floats) -> Floats:
        """Return the log weights of each draw and its mirror image, in two rows."""
        moves = half @ root.T
        values = evaluated(log_density, centre + np.vstack([moves, -moves]))
        return values.reshape(2, -1) + (half**2).sum(1) / 2

    # A tail draw's pull grows as the seventh power of its score, so such draws are made commoner.
    width = min(1 + _WIDENING / size, 2.0) ** 0.5

    def drawn(start: int, stop: int) -> Floats:
        return width * quasi_normals(size, start, stop)

    def shares(half: Floats) -> Floats:
        """Return the weights, with a mean of 1, that make the pairs standard normal."""
        return normalised((half**2).sum(1) * (width**-2 - 1) / 2)[0] * len(half)

    half = drawn(0, max(64, 1 << (3 * size).bit_length()))
    centre, ratios, share = mode, log_ratios(mode, half), shares(half)
    if not np.isfinite(ratios).all():
        raise Declined(_TOO_FAR)
    odd, even = (ratios[0] - ratios[1]) / 2, ratios.mean(0)
    shift = np.linalg.solve(half.T * share @ half, half.T * share @ odd)
    unexplained = share @ (odd - half @ shift) ** 2 / (len(half) - size)
    unevenness = share @ (even - share @ even / len(half)) ** 2 / len(half)
    distance = float(unexplained * (1 + size / len(half)) + unevenness)
    if distance > _MOST_VARIANCE:
        raise Declined(_TOO_FAR)
    shifted = mode + root @ shift

    while True:
        share = shares(half)
        weights, log_mean = normalised((ratios + np.log(share)).ravel())
        terms = _hermite_terms(half @ directions, weights.reshape(2, -1) * weights.size - share)
        errors = np.tensordot(_SUMMARIES, terms, 1)
        ess = float(len(half) / max(errors.var(1).max(), 1e-9))
        if ess >= _AIM:
            break
        if centre is mode:
            count = max(len(half), 1 << int(2 * _AIM * distance).bit_length() >> 1)
            centre, half = shifted, drawn(0, min(count, _MOST_PAIRS))
            ratios = log_ratios(centre, half)
        elif len(half) >= _MOST_PAIRS or _usual_variance(errors) * _AIM > 1.3 * _MOST_PAIRS:
            raise Declined(_TOO_FAR)
        else:
            more = drawn(len(half), 2 * len(half))
            half, ratios = np.vstack([half, more]), np.hstack([ratios, log_ratios(centre, more)])

    mean, variance, skew, kurtosis = _cumulants(*terms.mean(1))
    if not (np.abs(skew).max() < _MOST_SKEW and np.abs(kurtosis).max() < _MOST_KURTOSIS):
        raise Declined(_TOO_FAR)
    z = SCORES[:, None]
    curve = z + skew * (z**2 - 1) / 6 + kurtosis * (z**3 - 3 * z) / 24
    curve -= skew**2 * (2 * z**3 - 5 * z) / 36
    if not (curve[1:] > curve[:-1]).all():
        raise Declined(_TOO_FAR)
    means, variances = functions @ centre + spreads * mean, spreads**2 * variance
    log_normaliser = log_mean + size / 2 * log(2 * pi) + np.log(root.diagonal()).sum()
    quantiles = (means + np.sqrt(variances) * curve).T
    weights = normalised(ratios.ravel())[0]
    return NearNormal(
        means, variances, quantiles, float(log_normaliser), shifted, root, distance, ess, weights
    )


@dataclass(frozen=True)
class Unskewed:
    """Coordinates in which some of a density's own lose their skew, by a Box-Cox stretch."""

    log_original: LogDensity
    mode: Floats
    rates: Floats

    @classmethod
    def fitted(cls, log_density: LogDensity, mode: Floats, root: Floats, places: Any) -> Self:
        """Measure each place's skew two sds either way, along the ridge of the others."""
        rates, spreads = np.zeros(len(mode)), np.linalg.norm(root[places], axis=1)
        if len(spreads):
            moves = 2 * root[places] @ root.T / spreads[:, None]
            ahead, behind = evaluated(log_density, mode + np.vstack([moves, -moves])).reshape(2, -1)
            bends = np.nan_to_num((ahead - behind) / 8).clip(-_MOST_BEND, _MOST_BEND)
            rates[places] = bends / spreads
        return cls(log_density, mode, rates)

    def original(self, points: Floats) -> Floats:
        """Return the points in the density's own coordinates."""
        places = np.flatnonzero(self.rates)
        moves, result = points[:, places] - self.mode[places], points.copy()
        result[:, places] += moves * (exprel(moves * self.rates[places]) - 1)
        return result

    def log_density(self, points: Floats) -> Floats:
        """Return the log-density in these coordinates."""
        return self.log_original(self.original(points)) + (points - self.mode) @ self.rates


def _usual_variance(errors: Floats) -> float:
    """Return the worst variance without the most extreme pair, which more draws would dilute."""
    squares = (errors - np.median(errors, axis=1, keepdims=True)) ** 2
    return float((squares.sum(1) - squares.max(1)).max() / errors.shape[1])


def _hermite_terms(s: Floats, excess: Floats) -> Floats:
    """Return each pair's estimate of E He_k(s), for k from 1 to 4."""
    odd, even = (excess[0] - excess[1])[:, None] / 2, (excess[0] + excess[1])[:, None] / 2
    square = s * s
    return np.array(
        [odd * s, even * (square - 1), odd * s * (square - 3), even * (square * (square - 6) + 3)]
    )


def _cumulants(first: Floats, second: Floats, third: Floats, fourth: Floats) -> tuple[Floats, ...]:
    """Return the mean, variance, skewness and excess kurtosis, from the Hermite moments."""
    variance = 1 + second - first**2
    skew = third - 3 * first * second + 2 * first**3
    excess = fourth - 4 * first * third - 3 * second**2 + 12 * first**2 * second - 6 * first**4
    return first, variance, skew / variance**1.5, excess / variance**2
