"""Proposals for importance sampling: a multivariate t, and a mixture of them."""

from dataclasses import dataclass
from functools import lru_cache
from math import lgamma, log, pi
from typing import Any, Protocol

import numpy as np
from scipy import special

from lossprior.numerics.arrays import Floats
from lossprior.symbolic.stable import softplus

_GUARD, _GUARD_DF = 0.15, 2.0
_KEPT_FOR_MODES = 0.4
_GOLDEN = (5**0.5 - 1) / 2


class Source(Protocol):
    """Anything that importance draws can come from."""

    @property
    def size(self) -> int:
        """The dimension."""

    def points(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return points and their log-density, from normal scores with one column to spare."""


@lru_cache(maxsize=8)
def _stretches(df: float) -> tuple[Floats, Floats]:
    """Return normal scores, and the log of the factor that makes a normal point a mixture's."""
    logs = np.linspace(-4, 14, 7201)
    parts = [(share, each, each * np.exp(-2 * logs)) for share, each in _mixture(df)]
    below = sum(share * special.chdtrc(each, x) for share, each, x in parts)
    above = sum(share * special.chdtr(each, x) for share, each, x in parts)
    scores = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    return scores[np.abs(scores) < 8], logs[np.abs(scores) < 8]


def _mixture(df: float) -> tuple[tuple[float, float], ...]:
    return (1 - _GUARD, df), (_GUARD, _GUARD_DF)


@dataclass(frozen=True)
class Proposal:
    """A multivariate t whose scale matrix is `root @ root.T`, with `root` lower triangular.

    A share of it has far heavier tails, which bounds the weights where a pilot run saw nothing.
    """

    centre: Floats
    root: Floats
    df: float

    @property
    def size(self) -> int:
        """The dimension."""
        return len(self.centre)

    def points(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return points and their log-density, from normal scores with one column to spare."""
        stretch = np.exp(np.interp(normals[:, 0], *_stretches(self.df)))
        standard = normals[:, 1:] * stretch[:, None]
        return self.centre + standard @ self.root.T, self.at_radius((standard**2).sum(1))

    def squared_radius(self, points: Floats) -> Floats:
        """Return each point's squared Mahalanobis distance from the centre."""
        return (((points - self.centre) @ np.linalg.inv(self.root).T) ** 2).sum(1)

    def at_radius(self, squared: Floats) -> Floats:
        """Return the log-density at squared Mahalanobis distances."""
        size = len(self.centre)
        bulk, guard = (
            log(share)
            - size / 2 * log(df * pi)
            + lgamma((df + size) / 2)
            - lgamma(df / 2)
            - (df + size) / 2 * np.log1p(squared / df)
            for share, df in _mixture(self.df)
        )
        return bulk + softplus(guard - bulk) - np.log(self.root.diagonal()).sum()


def spread_over(shares: Floats, count: int) -> Any:
    """Return a part for each of `count` draws, evenly and in proportion to the shares."""
    return shares.cumsum()[:-1].searchsorted(np.arange(count) * _GOLDEN % 1)


@dataclass(frozen=True)
class Mixture:
    """Several proposals, for a density that is shaped like a cone or a banana."""

    parts: tuple[Proposal, ...]
    shares: Floats

    @property
    def size(self) -> int:
        """The dimension."""
        return self.parts[0].size

    def points(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return points and their log-density, from normal scores with one column to spare."""
        chosen = spread_over(self.shares, len(normals))
        points = np.empty((len(normals), normals.shape[1] - 1))
        for index, part in enumerate(self.parts):
            points[chosen == index] = part.points(normals[chosen == index])[0]
        return points, self.log_density(points)

    def log_density(self, points: Floats) -> Floats:
        """Return the log-density at points."""
        logs = np.array([part.at_radius(part.squared_radius(points)) for part in self.parts])
        top = logs.max(0)
        return top + np.log(self.shares @ np.exp(logs - top))


def fitted_mixture(points: Floats, weights: Floats) -> Mixture:
    """Return up to ten parts fitted by EM, starting from slices across the points' longest axis."""
    kept = weights > 1e-3 / len(weights)
    points, weights = points[kept], weights[kept] / weights[kept].sum()
    size, centred = points.shape[1], points - weights @ points
    count = int(np.clip(1 / (weights @ weights) / (size**2 + 30), 2, 10))
    overall = centred.T * weights @ centred
    scales = np.sqrt(overall.diagonal())
    order = (
        centred / scales @ np.linalg.eigh(overall / scales / scales[:, None])[1][:, -1]
    ).argsort()
    slices = np.empty(len(points))
    slices[order] = np.minimum(weights[order].cumsum() * count // 1, count - 1)
    belongs = (slices == np.arange(count)[:, None]) + 1e-6
    for _ in range(8):
        parts, loads = [], belongs * weights + 1e-300
        for load in loads / loads.sum(1, keepdims=True):
            centre, trust = load @ points, 1 / (1 + (size + 2) * (load @ load))
            spread = trust * (points - centre).T * load @ (points - centre) + (1 - trust) * overall
            parts.append(Proposal(centre, np.linalg.cholesky(spread), 15.0))
        logs = [
            -part.squared_radius(points) / 2 - np.log(part.root.diagonal()).sum() for part in parts
        ]
        belongs = special.softmax(logs + np.log(loads.sum(1, keepdims=True)), axis=0)
    shares = loads.sum(1) + 0.1 / count
    return Mixture(tuple(parts), shares / shares.sum())


def covering_mixture(fixed: Mixture, points: Floats, weights: Floats) -> Mixture:
    """Return `fitted_mixture`, with a share kept for a `fixed` one so that no mode can be lost."""
    fitted = fitted_mixture(points, weights)
    shares = np.append((1 - _KEPT_FOR_MODES) * fitted.shares, _KEPT_FOR_MODES * fixed.shares)
    return Mixture(fitted.parts + fixed.parts, shares)
