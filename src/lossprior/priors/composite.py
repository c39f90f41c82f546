"""A composite's default factor: each part's own, as if it were known which part gave each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.family import Family
from lossprior.errors import InputError
from lossprior.messages import Keyword
from lossprior.priors.factor import Factor
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.ties import log_tie, weight_counts
from lossprior.symbolic.domains import Coordinates, Domain
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.parse import number


@dataclass(frozen=True)
class CompositeFactor(InformationFactor):
    """The parts' factors, Jeffreys's for an added chance, and a flat one for a threshold.

    If it `is_tied`, several parts are held near each other, since one may have given no row.
    """

    is_tied: bool = True

    def describe(self) -> str:
        return f"each part's {super().describe()}"

    @cached_property
    def _parts(self) -> list[tuple[Factor, tuple[int, ...]]]:
        held, found = dict(self.held), []
        for part, places in self.family.parts:
            own = tuple((k, held[j]) for k, j in enumerate(places) if j in held)
            if len(own) < len(places):
                factor = information_factor(part, self.option, self.power, own)
                found.append((factor.rough if self.is_rough else factor, places))
        return found

    @cached_property
    def rough(self) -> Factor:
        is_costly = any(each.rough is not each for each, _ in self._parts)
        return replace(self, is_rough=True) if is_costly else self

    @cached_property
    def _log_rest(self) -> sp.Expr:
        """The log of all but the parts' own factors."""
        family, total = self.family, log_tie(self.family) if self.is_tied else sp.S.Zero
        assert family.declaration.recipe is not None
        for j in self._free:
            if (name := family.names[j]) in family.declaration.recipe.shares:
                a, b = weight_counts(family, name) or (1 - number(self.power),) * 2
                total += (a - 1) * sp.log(family.symbols[j])
                total += (b - 1) * sp.log(1 - family.symbols[j])
        held = {
            family.symbols[j]: family.domains[j].value(u) for j, u in self.held if u is not None
        }
        return total.xreplace({symbol: sp.Float(value) for symbol, value in held.items()})

    @cached_property
    def _rest(self) -> Callable[..., Any]:
        return compiled(self.family.u, self.family.stable(self._log_rest))

    @property
    def expression(self) -> sp.Expr | None:
        product = sp.Mul(*map(sp.exp, sp.Add.make_args(self._log_rest)))
        for factor, places in self._parts:
            if (own := factor.expression) is None:
                return None
            inner = factor.family.symbols  # type: ignore[attr-defined]
            product *= own.xreplace(
                {inner[k]: self.family.symbols[j] for k, j in enumerate(places)}
            )
        return product

    def log_density(self, u: Coordinates) -> Any:
        return self.log_density_of_coordinates(u, self.family.domains) - self._log_slopes(u)

    def log_density_of_coordinates(self, u: Coordinates, domains: Sequence[Domain]) -> Any:
        total, added = self._rest(*map(np.asarray, u)), set(self._free)
        for factor, places in self._parts:
            own = [u[j] for j in places], [domains[j] for j in places]
            total, added = total + factor.log_density_of_coordinates(*own), added - set(places)
        return total + sum(domains[j].log_slope(u[j]) for j in added)


def information_factor(
    family: Family,
    option: str | None = "independent",
    power: float = 0.5,
    held: tuple[tuple[int, float | None], ...] = (),
    is_tied: bool = True,
) -> InformationFactor:
    """Return J to a power, for any family."""
    if family.parts and option == "independent" and power:
        return CompositeFactor(family, option, power, held, is_tied=is_tied)
    if log_tie(family) != 0:
        raise InputError(
            f"That prior is improper for {family.name}, whatever the data, since a part may have "
            "given no row. Leave " + Keyword("information") + " and gamma at their defaults."
        )
    return InformationFactor(family, option, power, held)
