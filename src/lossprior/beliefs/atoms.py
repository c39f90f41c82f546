"""A belief that is a finite list of exact values."""

from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from lossprior.beliefs.base import Belief, Integrand, Tail
from lossprior.beliefs.diffuse import outside_error
from lossprior.beliefs.records import Records
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.support import Support

SLACK = 1e-13  # So that rounding in a sum of weights does not move a quantile to the next atom.


@dataclass(frozen=True, eq=False, repr=False)
class Atoms(Belief):
    """Distinct rising values, with positive weights that sum to 1."""

    values: Floats
    weights: Floats
    discrete = True

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Atoms":
        """Return the belief for any values and weights of 0 or more."""
        distinct, position = np.unique(values[weights > 0], return_inverse=True)
        summed = np.bincount(position, weights[weights > 0])
        return cls(distinct, summed / summed.sum())

    def atoms(self) -> Records:
        return Records(self.values, self.values, self.weights)

    def nodes(
        self, integrand: Integrand | None = None, tolerance: float = 1e-9
    ) -> tuple[Floats, Floats]:
        return np.empty(0), np.empty(0)

    def tails(self) -> tuple[Tail, ...]:
        return ()

    def span(self) -> tuple[float, float]:
        return inf, -inf

    def support(self) -> tuple[float, float]:
        return float(self.values[0]), float(self.values[-1])

    def describe(self) -> str:
        return f"{len(self.values)} values"

    def integral(self, fn: Integrand, breaks: Floats) -> float:
        with np.errstate(all="ignore"):
            return float(fn(self.values) @ self.weights)

    def check_within(self, support: Support) -> None:
        check_records(self.atoms(), support)

    @cached_property
    def _below(self) -> Floats:
        return np.concatenate([[0], np.minimum(np.cumsum(self.weights[:-1]), 1), [1]])

    @cached_property
    def _above(self) -> Floats:
        return np.concatenate([[1], np.minimum(np.cumsum(self.weights[:0:-1])[::-1], 1), [0]])

    def _density(self, x: Floats) -> Floats:
        nearest = self.values[:-1].searchsorted(x)
        return np.where(self.values[nearest] == x, self.weights[nearest], 0.0)

    def _cdf(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), x, self._below[self.values.searchsorted(x, "right")])

    def _sf(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), x, self._above[self.values.searchsorted(x, "right")])

    def _ppf(self, q: Floats) -> Floats:
        found = self.values[self._below[1:].searchsorted(q * (1 - SLACK))]
        return np.where(q == 1, self.values[-1], found)

    def _isf(self, q: Floats) -> Floats:
        return self.values[(-self._above[1:]).searchsorted(-q * (1 + SLACK))]


def check_records(records: Records, support: Support) -> None:
    """Raise an `InputError` if any of a belief's rows could not come from the support."""
    low, high, exact = records.low, records.high, records.is_exact
    outside = (high < support.low) | np.where(exact, low > support.high, low >= support.high)
    if support.discrete:
        outside |= np.where(exact, low != np.floor(low), np.floor(high) <= low)
    if outside.any():
        row = int(outside.argmax())
        value = high[row] if np.isfinite(high[row]) else low[row]
        error = outside_error(np.log(records.weights[outside].sum()), support)
        raise InputError(f"The belief includes the value {value:.15g}. {error}")
