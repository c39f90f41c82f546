"""A distribution on a finite list of values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.univariate import Univariate

SLACK = 1e-13  # So that rounding in a sum of weights does not move a quantile to the next value.


@dataclass(frozen=True, eq=False, repr=False)
class Listed(Univariate):
    """Distinct rising values, with positive weights that sum to 1.

    A list that stands for a longer distribution carries that one's mean and variance as `moments`.
    """

    values: Floats
    weights: Floats
    moments: tuple[float, float] | None = None
    discrete = True

    @classmethod
    def of(
        cls, values: Floats, weights: Floats, moments: tuple[float, float] | None = None
    ) -> Self:
        """Return the distribution for any values, and weights of 0 or more."""
        distinct, position = np.unique(values[weights > 0], return_inverse=True)
        summed = np.bincount(position, weights[weights > 0])
        return cls(distinct, summed / summed.sum(), moments)

    def listing(self) -> tuple[Floats, Floats]:
        return self.values, self.weights

    def mean(self) -> float:
        return self.moments[0] if self.moments else float(self.values @ self.weights)

    def var(self) -> float:
        if self.moments:
            return self.moments[1]
        return float((self.values - self.mean()) ** 2 @ self.weights)

    def support(self) -> tuple[float, float]:
        return float(self.values[0]), float(self.values[-1])

    def __repr__(self) -> str:
        return f"<distribution on {len(self.values)} values>"

    @cached_property
    def _below(self) -> Floats:
        return np.concatenate([[0], np.minimum(np.cumsum(self.weights[:-1]), 1), [1]])

    @cached_property
    def _above(self) -> Floats:
        return np.concatenate([[1], np.minimum(np.cumsum(self.weights[:0:-1])[::-1], 1), [0]])

    def _density(self, x: Floats) -> Floats:
        nearest = self.values[:-1].searchsorted(x)
        return np.where(self.values[nearest] == x, self.weights[nearest], 0.0)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        chances = self._above if upper else self._below
        return np.where(np.isnan(x), x, chances[self.values.searchsorted(x, "right")])

    def _point(self, q: Floats, upper: bool) -> Floats:
        if upper:
            return self.values[(-self._above[1:]).searchsorted(-q * (1 + SLACK))]
        found = self.values[self._below[1:].searchsorted(q * (1 - SLACK))]
        return np.where(q == 1, self.values[-1], found)
