"""A belief that is a finite list of exact values."""

from math import inf

import numpy as np

from lossprior.beliefs.base import Belief, Integrand
from lossprior.beliefs.diffuse import outside_error
from lossprior.beliefs.records import Records
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.listed import Listed
from lossprior.numerics.distributions.support import Support
from lossprior.numerics.tails.divergence import Tail


class OnlyAtoms:
    """For a belief whose `atoms` hold all of its mass, which leaves nothing to integrate."""

    def nodes(
        self, integrand: Integrand | None = None, tolerance: float = 1e-9
    ) -> tuple[Floats, Floats]:
        return np.empty(0), np.empty(0)

    def tails(self) -> tuple[Tail, ...]:
        return ()

    def span(self) -> tuple[float, float]:
        return inf, -inf


class Atoms(OnlyAtoms, Listed, Belief):
    """Distinct rising values, with positive weights that sum to 1."""

    def atoms(self) -> Records:
        return Records(self.values, self.values, self.weights)

    def describe(self) -> str:
        return f"{len(self.values)} values"

    def integral(self, fn: Integrand, breaks: Floats) -> float:
        with np.errstate(all="ignore"):
            return float(fn(self.values) @ self.weights)

    def check_within(self, support: Support) -> None:
        check_records(self.atoms(), support)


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
        raise InputError(f"The belief includes the value {value:.15g}. " + str(error))
