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
_GOLDEN = (5**0.5 - 1) / 2


class Source(Protocol):
    """Anything that importance draws can come from."""

    @property
    def size(self) -> int:
        """The dimension."""

    def points(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return points and their log-density, from normal scores with one column to spare."""


@lru_cache(maxsize=8)
def stretches(df: float, guard: float = _GUARD) -> tuple[Floats, Floats]:
    """Return normal scores, and the log of the factor that makes a normal point a guarded t's."""
    logs = np.linspace(-4, 14, 7201)
    parts = [(share, each, each * np.exp(-2 * logs)) for share, each in _mixture(df, guard)]
    below = sum(share * special.chdtrc(each, x) for share, each, x in parts)
    above = sum(share * special.chdtr(each, x) for share, each, x in parts)
    scores = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    return scores[np.abs(scores) < 8], logs[np.abs(scores) < 8]


def _mixture(df: float, guard: float = _GUARD) -> tuple[tuple[float, float], ...]:
    return (1 - guard, df), (guard, _GUARD_DF)


def log_t(squared: Floats, df: float, size: int) -> Floats:
    """Return a standard multivariate t's log-density at squared distances from its centre."""
    constant = lgamma((df + size) / 2) - lgamma(df / 2) - size / 2 * log(df * pi)
    return constant - (df + size) / 2 * np.log(1 + squared / df)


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
        stretch = np.exp(np.interp(normals[:, 0], *stretches(self.df)))
        standard = normals[:, 1:] * stretch[:, None]
        return self.centre + standard @ self.root.T, self.at_radius((standard**2).sum(1))

    def squared_radius(self, points: Floats) -> Floats:
        """Return each point's squared Mahalanobis distance from the centre."""
        return (((points - self.centre) @ np.linalg.inv(self.root).T) ** 2).sum(1)

    def log_density(self, points: Floats) -> Floats:
        """Return the log-density at points."""
        return self.at_radius(self.squared_radius(points))

    def at_radius(self, squared: Floats) -> Floats:
        """Return the log-density at squared Mahalanobis distances."""
        bulk, guard = (
            log(share) + log_t(squared, df, self.size) for share, df in _mixture(self.df)
        )
        return bulk + softplus(guard - bulk) - np.log(self.root.diagonal()).sum()


def spread_over(shares: Floats, count: int) -> Any:
    """Return a part for each of `count` draws, evenly and in proportion to the shares."""
    return shares.cumsum()[:-1].searchsorted(np.arange(count) * _GOLDEN % 1)


def dealt(shares: Floats, normals: Floats) -> tuple[Any, Floats]:
    """Return each draw's part, by its spare score, and the scores with that one made normal again.

    The points in a slice of an evenly spread sequence are even too, so each part's stay so.
    """
    levels, ends = special.ndtr(normals[:, 0]), shares.cumsum()
    chosen = ends[:-1].searchsorted(levels)
    within = ((ends[chosen] - levels) / shares[chosen]).clip(1e-12, 1 - 1e-12)
    return chosen, np.column_stack([special.ndtri(within), normals[:, 1:]])


@dataclass(frozen=True)
class Mixture:
    """Several proposals that each have a `log_density`, as for a density with several modes."""

    parts: tuple[Any, ...]
    shares: Floats

    @property
    def size(self) -> int:
        """The dimension."""
        return self.parts[0].size

    def points(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return points and their log-density, from normal scores with one column to spare."""
        chosen, normals = dealt(self.shares, normals)
        points, is_lost = np.empty((len(normals), self.size)), np.zeros(len(normals), dtype=bool)
        for index, part in enumerate(self.parts):
            points[chosen == index], logs = part.points(normals[chosen == index])
            is_lost[chosen == index] = logs == np.inf
        return points, np.where(is_lost, np.inf, self.log_density(points))

    def log_density(self, points: Floats) -> Floats:
        """Return the log-density at points."""
        logs = np.array([part.log_density(points) for part in self.parts])
        top = logs.max(0)
        return top + np.log(self.shares @ np.exp(logs - top))
