"""What a method makes of a target."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from lossprior.inference.target import Target
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions import drawn
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.sampling.draws import Draws
from lossprior.symbolic.domains import Domain

MomentCount = Callable[[], int]
"""Gives how many of the first two moments exist, which may be slow to work out."""
# Beside an exact method, what is still taken from 4,000 draws is good to 2.5 standard errors.
FROM_DRAWS = {"error_from_draws": 0.02}


class Approximation(ABC):
    """A normalised target. Callers silence NumPy's warnings."""

    lost_mass = 0.0

    def __init__(self, target: Target) -> None:
        self.target = target

    @property
    @abstractmethod
    def diagnostics(self) -> dict[str, Any]:
        """The "method", and its measures of its own error."""

    @property
    @abstractmethod
    def log_normaliser(self) -> float | None:
        """The log of the integral of the target's `log_density`, if the method gives it."""

    @property
    def log_constant(self) -> float:
        """What `log_normaliser` leaves out."""
        return self.target.log_constant

    @abstractmethod
    def marginal(self, j: int, n_moments: MomentCount, raised: bool) -> Univariate:
        """Return the distribution of parameter j, or if `raised`, of its exponential."""

    def table(self, levels: Floats) -> Floats | None:
        """Return what `Posterior.table` does, if the method has all the marginals together."""
        return None

    @property
    def draws(self) -> Draws | None:
        """Weighted points that are good for any quantity, if the method gives them."""
        return None

    def sample(self, n: int, rng: np.random.Generator) -> list[Floats] | None:
        """Return fresh draws of the parameters, if they need not come from `draws`."""
        return None

    def derived(self, fn: Callable[[Any], Any], new: Any) -> Univariate | None:
        """Return a function's distribution, if the method does better than draws would."""
        return None

    def predictive(self, new: Any) -> Univariate | None:
        """Return the next outcome's distribution, likewise."""
        return None

    def _domain(self, j: int, raised: bool) -> Domain:
        return Domain(0, inf) if raised else self.target.supports[j]


class Sampled(Approximation):
    """Weighted draws."""

    def __init__(self, target: Target, draws: Draws | None = None) -> None:
        super().__init__(target)
        self._draws = draws

    @property
    def draws(self) -> Draws | None:
        return self._draws

    @property
    def _given(self) -> Draws:
        assert self.draws is not None
        return self.draws

    @property
    def diagnostics(self) -> dict[str, Any]:
        return self._given.diagnostics

    @property
    def log_normaliser(self) -> float | None:
        return self._given.log_normaliser

    @cached_property
    def _coordinates(self) -> Any:
        return self.target.coordinates(self._given.points)

    def _coordinate(self, j: int, raised: bool) -> Floats:
        own = self._coordinates[j]
        return self.target.supports[j].value(own) if raised else own

    def marginal(self, j: int, n_moments: MomentCount, raised: bool) -> Univariate:
        weights, domain = self._given.weights, self._domain(j, raised)
        return drawn.smoothed(self._coordinate(j, raised), weights, domain, n_moments)
