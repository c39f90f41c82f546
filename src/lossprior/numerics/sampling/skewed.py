"""A normal with a few skewed directions and funnels, fitted to a density's log at a few draws."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats

_FLOOR = 0.3  # The least slope of a bend: on its short side, a normal's tail is still there.
_MOST_SKEW = 0.3  # Of a bend's curvature; the skewness is about three times that.
_GROWTHS = (-0.5, 0.7)  # The least and the most by which the log of a variance is changed.
_DEEPEST = 12.0  # A log ratio further below the median would only drag the fit.


@dataclass(frozen=True)
class Skewed:
    """`centre + root @ e`, where e is standard normal and is then changed in two ways.

    Its first entries, t, become about t + skew × (t² - 1) / 2, with tails like a log-gamma's. And
    the first few of those scale all the rest by exp(`funnels` @ t).
    """

    centre: Floats
    root: Floats
    skews: Floats
    funnels: Floats

    def points(self, normals: Floats) -> tuple[Floats, Any]:
        """Return a row for each column of `normals`, and the log of the map's Jacobian there."""
        log_slopes = np.linalg.slogdet(self.root)[1]
        if count := len(self.skews):
            t, skews, normals = normals[:count], self.skews[:, None], normals.copy()
            bent = skews / (1 - _FLOOR) * t
            fading = 1 / (2 + np.abs(bent))
            growth = 1 + bent * fading
            normals[:count] += skews / 2 * (growth * t * t - 1)
            log_slopes += np.log(1 + skews * t * (growth + bent * fading * fading)).sum(0)
        if count := len(self.funnels):
            logs = self.funnels @ normals[:count]
            normals[count:] *= np.exp(logs)
            log_slopes += (len(normals) - count) * logs
        return (self.root @ normals + self.centre[:, None]).T, log_slopes


class Fit(NamedTuple):
    """A fitted `normal`; and the variance of the log ratio to it, and to the one drawn from."""

    normal: Skewed
    distance: float
    unfitted: float


def fitted(
    centre: Floats,
    root: Floats,
    normals: Floats,
    shares: Floats,
    ratios: Floats,
    n_skewed: int,
    n_funnels: int,
) -> Fit:
    """Fit to the log `ratios` of a density to a normal, at mirrored pairs of its draws.

    A small move, skew, funnel or change of scale adds a Hermite polynomial to the log-density, so
    each is a coefficient of a regression. Only the scales need terms of second order. With T the
    third derivatives, the move b adds T b to the covariance, whose trace is 2 |b|²; and T itself
    adds |T|² / 2, which is three times the variance of the cubic.
    """
    half, shares = normals[:, ::2], 2 * shares[::2]
    size, count = half.shape
    ratios = np.maximum(ratios - np.partition(ratios, count)[count], -_DEEPEST)

    def regressed(terms: list[Floats], values: Floats) -> tuple[Floats, float]:
        matrix = np.concatenate(terms)
        weighted = matrix * shares
        found: Any = np.linalg.solve(weighted @ matrix.T, weighted @ values)
        misses = values - found @ matrix
        return found, float(shares @ misses**2) * count / (count - 1.5 * len(matrix))

    squares, odd, even = half * half - 1, ratios[::2] - ratios[1::2], ratios[::2] + ratios[1::2]
    cubes = half[:n_skewed] * (squares[:n_skewed] - 2)
    by_odd, odd_left = regressed(
        [half, cubes, half[:n_funnels] * squares[n_funnels:].sum(0)], odd / 2
    )
    rest = squares[n_skewed:].sum(0, keepdims=True)[: size - n_skewed]
    by_even, even_left = regressed([np.ones((1, count)), squares[:n_skewed], rest], even / 2)
    move, skews, funnels = by_odd[:size], 2 * by_odd[size:][:n_skewed], by_odd[size + n_skewed :]

    by_move, by_cubic = np.zeros(size), np.full(size, 3 * odd_left / size)
    by_move[n_funnels:] = 2 * funnels @ move[:n_funnels]
    by_move[:n_skewed] += 3 * skews * move[:n_skewed]
    by_move += max(2 * move @ move - by_move.sum(), 0) / size
    by_cubic[:n_skewed] += 4.5 * skews**2
    by_cubic[:n_funnels] += 2 * (size - n_funnels) * funnels**2
    by_cubic[n_funnels:] += 2 * funnels @ funnels
    growths = 2 * by_even[1 + np.minimum(np.arange(size), n_skewed)] + by_move + by_cubic
    scaled, skews = root * np.exp(growths.clip(*_GROWTHS) / 2), skews.clip(-_MOST_SKEW, _MOST_SKEW)
    unfitted = float(shares @ (odd**2 + (even - shares @ even) ** 2)) / 4
    return Fit(Skewed(centre + root @ move, scaled, skews, funnels), odd_left + even_left, unfitted)
