"""What inference makes of a construction, whatever the method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.univariate import Univariate


class Propriety(NamedTuple):
    """Whether the integral is finite, or None if undecided; if not True, why and what would help."""

    is_proper: bool | None
    reason: str = ""


class Solution(ABC):
    """A normalised distribution over the parameters, computed lazily and deterministically.

    Only `propriety` and `mode` are asked of an improper one. What cannot be computed to the
    stated accuracy raises `ConvergenceError`.
    """

    @property
    @abstractmethod
    def propriety(self) -> Propriety:
        """Whether there is a distribution at all."""

    @property
    @abstractmethod
    def log_normaliser(self) -> float:
        """The log of the integral of the construction's kernel."""

    @property
    @abstractmethod
    def diagnostics(self) -> dict[str, Any]:
        """The "method", and that method's measures of its own error."""

    @abstractmethod
    def mode(self) -> dict[str, float]:
        """Return the interior maximum in the stated parameters; NaN if there is none."""

    @abstractmethod
    def marginal(self, name: str) -> Univariate:
        """Return one parameter's distribution."""

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Return draws of the parameters."""

    @abstractmethod
    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        """Return the distribution of `fn(f)`, where f is the family at the parameters."""

    @abstractmethod
    def predictive(self, new: Any = None) -> Univariate:
        """Return the distribution of the next observation."""

    def exponentiated(self, name: str) -> Univariate | None:
        """Return the distribution of exp(coefficient), or None if this is not a coefficient."""
        return None

    def notes(self) -> list[str]:
        """Return plain lines that belong under a summary, such as why a moment is missing."""
        return []
