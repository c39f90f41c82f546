"""The part of a prior that does not come from the belief or the data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from lossprior.numerics.arrays import by_fields
from lossprior.numerics.lumps import Lumps
from lossprior.symbolic.domains import Coordinates, Domain


@dataclass(frozen=True)
class InformationRule:
    """J to a power, where `option` names the way in which the information gives J."""

    option: str | None = "independent"
    power: float = 0.5

    def describe(self) -> str:
        """Return the rule in a few words."""
        return f"loss matching, information={self.option!r}"


class Factor(ABC):
    """A density over a model's parameters, perhaps improper. It is a frozen dataclass."""

    is_stated = False  # Whether it is made of the user's own distributions.
    holds_belief = False  # Whether it says anything that the user, and not the model, put there.
    __reduce__ = by_fields

    @abstractmethod
    def log_density(self, u: Coordinates) -> Any:
        """Return the log-density of the stated parameters, at their coordinates `u`.

        It is called far into the tails, with NumPy's warnings off, and returns NaN where it cannot
        be computed. It need not be right outside `limits` and `conditions`.
        """

    def log_density_of_coordinates(self, u: Coordinates, domains: Sequence[Domain]) -> Any:
        """Return the log-density of `u` itself. Override it where the two terms cancel."""
        return self.log_density(u) + sum(map(Domain.log_slope, domains, u))

    @property
    def rough(self) -> "Factor":
        """A quick stand-in with the same tails, whose log is off by a bounded amount; or itself."""
        return self

    @abstractmethod
    def describe(self) -> str:
        """Return the construction's name in a few words."""

    def statement(self) -> dict[str, Any] | None:
        """Return what a saved file holds: a "kind" and its settings. None refuses saving."""
        return None

    @property
    def expression(self) -> sp.Expr | None:
        """The density in the stated parameters' symbols, if it has a closed form."""
        return None

    @property
    def limits(self) -> Mapping[str, tuple[float, float]]:
        """The range of each parameter that the factor confines."""
        return {}

    @property
    def conditions(self) -> tuple[sp.Expr, ...]:
        """Expressions, linear in each parameter, that are positive on a joint support."""
        return ()

    @property
    def corners(self) -> Mapping[str, tuple[float, ...]]:
        """The values of each parameter at which the density is not smooth."""
        return {}

    @property
    def starting_points(self) -> Mapping[str, tuple[float, ...]]:
        """Values of each parameter, such as quantiles, near which the factor has its own mass."""
        return {}

    @property
    def lumps(self) -> Mapping[str, Lumps]:
        """The jumps and valleys of each parameter whose own distribution has any."""
        return {}

    @property
    def proper_margins(self) -> Mapping[int, Any]:
        """By position, each parameter's own proper distribution."""
        return {j: each for j, each in getattr(self, "margins", {}).items() if each.is_proper}

    def over(self, names: tuple[str, ...], domains: tuple[Domain, ...]) -> "Factor":
        """Return the factor on a regression's parameters, which only its rows can name."""
        return self
