"""The factor J(θ)^gamma, from a family's Fisher information."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information, tidy
from lossprior.errors import InputError
from lossprior.priors.factor import Factor
from lossprior.priors.integrated_information import log_determinant, log_sum
from lossprior.symbolic.domains import Coordinates, Domain
from lossprior.symbolic.logs import log_of
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.parse import number


@dataclass(frozen=True)
class InformationFactor(Factor):
    """J to a `power`, where the `option` says how the information matrix I gives J.

    "det" is its determinant; "independent" divides that by the information on the location, so
    that the prior is flat in it; "sum" adds up its entries; None is 1.
    """

    family: Family
    option: str | None = "independent"
    power: float = 0.5

    def __post_init__(self) -> None:
        family = self.family
        if self.option in ("det", "sum") and not self.is_flat and information(family).jumps:
            edge = family.names[information(family).jumps[0]]
            raise InputError(
                f"The {family.name} family has no Fisher information, because its density jumps "
                f"at a point that moves with {edge}. Jeffreys's prior does not exist; use "
                "lp.loss_matching with its default, information='independent'."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return InformationFactor, (self.family, self.option, self.power)

    @property
    def is_flat(self) -> bool:
        """Whether the factor is 1."""
        return self.option is None or self.power == 0

    def describe(self) -> str:
        if self.is_flat:
            return "flat"
        return f"{self.option} information" + (
            f", to the power {self.power:g}" * (self.power != 0.5)
        )

    @property
    def expression(self) -> sp.Expr | None:
        j = sp.S.One if self.is_flat else _closed_form(self.family, self.option)
        if j is None:
            return None
        # Each base keeps one sign, so it can be raised on its own once that sign is plus.
        family, power = self.family, number(self.power)
        trial = family.values([row[0] for row in family.trial_points])
        with np.errstate(all="ignore"):
            return sp.Mul(
                *(
                    (base if compiled(family.symbols, base)(*trial) > 0 else -base) ** (k * power)
                    for base, k in (each.as_base_exp() for each in sp.Mul.make_args(j))
                )
            )

    @cached_property
    def _log_j(self) -> Callable[..., Any]:
        return _log_j(self.family, self.option)

    def log_density(self, u: Coordinates) -> Any:
        if self.is_flat:
            return 0.0
        return self.power * (
            self._log_j(*u) - 2 * sum(map(Domain.log_slope, self.family.domains, u))
        )

    def log_density_of_coordinates(self, u: Coordinates, domains: Sequence[Domain]) -> Any:
        if self.power == 0.5 and self.option:
            return 0.5 * self._log_j(*u)
        return super().log_density_of_coordinates(u, domains)


@lru_cache(maxsize=256)
def _closed_form(family: Family, option: str) -> sp.Expr | None:
    derived = information(family)
    if derived.matrix is None:
        return None
    if option == "sum":
        return tidy(sp.Add(*derived.matrix))
    j = derived.location if option == "independent" else None
    if j is None:
        return derived.determinant
    unit = 1 if family.domains[j].is_line else family.symbols[j] - family.domains[j].ends()[0]
    return tidy(derived.determinant / (derived.matrix[j, j] * unit**2))


@lru_cache(maxsize=256)
def _log_j(family: Family, option: str) -> Callable[..., Any]:
    """Return the log of J times each parameter's squared slope, with which it mostly cancels."""
    closed = _closed_form(family, option)
    if closed is not None:
        slopes = sp.Mul(*information(family).slopes)
        return compiled(family.u, log_of(family.stable(closed)) + 2 * log_of(slopes))
    return partial(log_sum, family) if option == "sum" else log_determinant(family, option)
