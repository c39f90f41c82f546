"""The level of a group that has not been seen, and its worth in observations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats
from lossprior.numerics.drawn import Scored, existing
from lossprior.numerics.monotone import RisingCurve
from lossprior.symbolic.domains import Domain

_SCORES = np.linspace(-5.6, 5.6, 57)
_BULK = 3.3  # The normal score within which the density's curvature is measured.


@dataclass(frozen=True, eq=False, repr=False)
class NewGroup(Scored):
    """A new group's own rate, chance or mean. It is worth `c` observations."""

    c: float = 0.0

    def describe(self) -> str:
        """Return the distribution in one line."""
        return f"a new group's level, with median {self.median():.4g}, worth c = {self.c:.3g}"

    def __repr__(self) -> str:
        return f"<{self.describe()}>"


def on_response_scale(response: Response, eta: Floats) -> Floats:
    """Return the coordinate of the tied parameter on its own domain."""
    if response.link == "probit":
        from scipy.special import log_ndtr

        return log_ndtr(eta) - log_ndtr(-eta)
    return np.log(np.expm1(np.exp(eta.clip(-700, 6.5)))) if response.link == "cloglog" else eta


def level_curve(
    drawn: Floats, weights: Floats, tails: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """Return normal scores and quantiles of a mixture, given one draw from each of its members.

    The draws only place the knots; `tails` gives the mass below and above each from the members'
    own distribution functions, which keeps the heavy tails on which robust borrowing rests.
    """
    order = drawn.argsort()
    shares, values = weights[order], drawn[order]
    below, above = shares.cumsum() - shares / 2, shares[::-1].cumsum() - shares[::-1] / 2
    tail = ndtr(-np.abs(_SCORES))
    knots = np.unique(
        np.where(_SCORES < 0, np.interp(tail, below, values), np.interp(tail, above, values[::-1]))
    )
    below, above = tails(knots)
    scores = np.where(below < above, ndtri(below), -ndtri(above))
    kept, last = [], -np.inf
    for place in np.flatnonzero(np.isfinite(scores)):
        if scores[place] > last + 0.08:
            kept.append(place)
            last = scores[place]
    return scores[kept], knots[kept]


def worth(scores: Floats, knots: Floats, information: Callable[[Floats], Floats]) -> float:
    """Return the log-density's mean curvature over one observation's mean information.

    Both are on the link's scale, and over the central 99.7%. The result is a + b for a beta, the
    rate for a gamma, and σ²/s² for a normal. Unlike a match of moments it exists however heavy the
    tails are, and unlike the mean of the ratio it cannot turn negative in them.
    """
    bulk = np.abs(scores) < _BULK
    low, middle, high = np.interp([-1, 0, 1], scores, knots)
    width = 1.5 * (high - low)
    smooth = np.polynomial.Chebyshev.fit(
        scores[bulk], np.arcsinh((knots[bulk] - middle) / width), 11
    )
    z = np.linspace(scores[bulk][0], scores[bulk][-1], 801)
    eta = middle + width * np.sinh(smooth(z))
    log_density = -(z**2) / 2 - np.log(np.abs(np.gradient(eta, z, edge_order=2)))
    curvature = -np.gradient(np.gradient(log_density, eta, edge_order=2), eta, edge_order=2)
    weights = np.exp(-(z**2) / 2) * (np.abs(z) < 3)
    return float(weights @ curvature / (weights * information(eta)).sum())


def new_level(
    scores: Floats,
    coordinates: Floats,
    domain: Domain,
    moments: tuple[float, float],
    n_moments: int,
    c: float,
) -> NewGroup:
    """Return the distribution whose coordinate on `domain` has these quantiles."""
    rising = np.diff(coordinates, prepend=-np.inf) > 0
    curve = RisingCurve(scores[rising], coordinates[rising])
    return NewGroup(curve, domain, partial(existing, *moments, n_moments), c)
