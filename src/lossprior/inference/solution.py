"""What inference makes of a construction, whatever the method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from lossprior.errors import ConvergenceError, ImproperError, InputError
from lossprior.messages import C
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.priors.construction import Settings


class Propriety(NamedTuple):
    """Whether the integral is finite, or None if undecided; if not True, why and what helps."""

    is_proper: bool | None
    reason: str = ""


class Posterior(ABC):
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

    def table(self, levels: Floats) -> Floats | None:
        """Return each marginal's quantiles, mean and sd as a row, if that is any quicker."""
        return None

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Return draws of the parameters."""

    @abstractmethod
    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        """Return the distribution of `fn(f)`, where f is the family at the parameters."""

    @abstractmethod
    def predictive(self, new: Any = None) -> Univariate:
        """Return the distribution of the next observation."""

    @property
    def lost_mass(self) -> float:
        """The share of the distribution that lies beyond floating point, and so is left out."""
        return 0.0

    def checked(self) -> Self:
        """Return this, after refusing a solution that gives no distribution."""
        is_proper, reason = self.propriety
        if not is_proper:
            raise ImproperError(reason)
        if self.lost_mass > 1e-6:
            raise ConvergenceError(
                "This distribution is only just proper, and spreads over more than floating "
                "point can hold. More data or a larger " + C + " would tame it."
            )
        return self

    @abstractmethod
    def prior_share(self, along: Floats) -> Floats:
        """Return the prior's share of what is known `along` rows of slopes in the coordinates."""

    def exponentiated(self, name: str) -> Univariate | None:
        """Return the distribution of exp(coefficient), or None if this is not a coefficient."""
        return None

    def notes(self) -> list[str]:
        """Return plain lines that belong under a summary, such as why a moment is missing."""
        return []


class Weighted(Posterior):
    """A mixture, or a distribution on a finite set."""

    @property
    @abstractmethod
    def weights(self) -> Floats:
        """The probability of each part, or of each candidate."""


class Grouped(Posterior):
    """A hierarchy's distribution."""

    @abstractmethod
    def effects(self, probabilities: list[float]) -> dict[str, Any]:
        """Return columns: each effect's "group", "grouping", "term" and "numbers"."""

    @abstractmethod
    def new_group(self, name: str | None, at: Any = None, scale: str = "response") -> Univariate:
        """Return the distribution of a new group's level in the named grouping."""


class ExactPosterior(Posterior):
    """A distribution in closed form, or on a finite set."""

    prior: Any

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {"method": "exact", "error": 0.0}

    def prior_share(self, along: Floats) -> Floats:
        """Return the share for complete rows, each of which has the same expected information."""
        prior = self.prior
        return np.full(len(along), prior.prior_sample_size / (prior.prior_sample_size + prior.n))

    @classmethod
    def solve(cls: Any, prior: Any, settings: Settings) -> Posterior:
        """Return the distribution. There is no choice of method or device, so either is refused."""
        if settings.method not in (None, "auto", "exact") or settings.device not in (None, "cpu"):
            raise InputError("This posterior is exact. Leave method and device out.")
        return cls(prior)


def refuse_rows(new: Any) -> None:
    """Refuse rows of predictors for a model that has none."""
    if new is not None:
        raise InputError("new is for a regression's predictors. One sample has none: leave it out.")
