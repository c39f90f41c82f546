"""The factor J(θ)^gamma, from a family's Fisher information."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information, tidy
from lossprior.catalogue.symmetry import symmetry
from lossprior.errors import InputError
from lossprior.messages import InPython, Keyword
from lossprior.priors.factor import Factor
from lossprior.priors.integrated_information import LogDeterminant, log_sum
from lossprior.symbolic.domains import Coordinates, Domain
from lossprior.symbolic.logs import log_of
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.parse import number


@dataclass(frozen=True)
class InformationFactor(Factor):
    """J to a `power`, where the `option` says how the information matrix I gives J.

    "det" is its determinant; "independent" divides that by the information on the location, so
    that the prior is flat in it; "sum" adds up its entries; None is 1.

    `held` has the position of each parameter that is left out of I, and the coordinate at which it
    is held there; with None it keeps its own.
    """

    family: Family
    option: str | None = "independent"
    power: float = 0.5
    held: tuple[tuple[int, float | None], ...] = ()
    is_rough: bool = False

    def __post_init__(self) -> None:
        family = self.family
        if self.option in ("det", "sum") and not self.is_flat and information(family).jumps:
            edge = family.names[information(family).jumps[0]]
            raise InputError(
                f"The {family.name} family has no Fisher information, because its density jumps "
                f"at a point that moves with {edge}. Jeffreys's prior does not exist; use "
                + InPython("lp.loss_matching with its default, ")
                + Keyword("information", "'independent'")
                + "."
            )

    @property
    def is_flat(self) -> bool:
        """Whether the factor is 1."""
        return self.option is None or self.power == 0

    @cached_property
    def _free(self) -> tuple[int, ...]:
        return tuple(j for j in range(len(self.family.names)) if j not in dict(self.held))

    def describe(self) -> str:
        if self.is_flat:
            return "flat"
        return f"{self.option} information" + (
            f", to the power {self.power:g}" * (self.power != 0.5)
        )

    @property
    def expression(self) -> sp.Expr | None:
        j = sp.S.One if self.is_flat else _closed_form(self.family, self.option, self._free)
        if j is None:
            return None
        # Each base keeps one sign, so it can be raised on its own once that sign is plus.
        family, power = self.family, number(self.power)
        fixed = {k: family.domains[k].value(u) for k, u in self.held if u is not None}
        j = j.xreplace({family.symbols[k]: sp.Float(value) for k, value in fixed.items()})
        trial = family.values([row[0] for row in family.trial_points])
        with np.errstate(all="ignore"):
            return sp.Mul(
                *(
                    (base if compiled(family.symbols, base)(*trial) > 0 else -base) ** (k * power)
                    for base, k in (each.as_base_exp() for each in sp.Mul.make_args(j))
                )
            )

    @cached_property
    def rough(self) -> Factor:
        log_j = None if self.is_flat else _log_j(self.family, self.option, self._free)
        is_costly = getattr(log_j, "rough", None) and not self.is_rough
        return replace(self, is_rough=True) if is_costly else self

    @cached_property
    def _log_j(self) -> Callable[..., Any]:
        log_j: Any = _log_j(self.family, self.option, self._free)
        log_j = log_j.rough if self.is_rough else log_j
        if not self.held:
            return log_j
        fixed = {j: np.float64(u) for j, u in self.held if u is not None}
        return lambda *u: log_j(*(fixed.get(j, each) for j, each in enumerate(u)))

    def _log_slopes(self, u: Coordinates) -> Any:
        return sum(self.family.domains[j].log_slope(u[j]) for j in self._free)

    def log_density(self, u: Coordinates) -> Any:
        return 0.0 if self.is_flat else self.power * (self._log_j(*u) - 2 * self._log_slopes(u))

    def log_density_of_coordinates(self, u: Coordinates, domains: Sequence[Domain]) -> Any:
        """Return the log-density of the coordinates that are not held."""
        if self.power == 0.5 and self.option:
            return 0.5 * self._log_j(*u)
        return self.log_density(u) + self._log_slopes(u)


def _location(family: Family, option: str, free: tuple[int, ...]) -> int | None:
    """Return the parameter in which the prior is flat, if it shifts x without the held ones."""
    location, shifts = information(family).location, symmetry(family).shifts or ()
    is_alone = all(j in free for j, moves in enumerate(shifts) if moves)
    return location if option == "independent" and location in free and is_alone else None


@lru_cache(maxsize=256)
def _closed_form(family: Family, option: str, free: tuple[int, ...]) -> sp.Expr | None:
    derived = information(family)
    if derived.matrix is None:
        return None
    block = derived.matrix[list(free), list(free)]
    if option == "sum":
        return tidy(sp.Add(*block))
    is_whole = len(free) == len(family.names)
    determinant = derived.determinant if is_whole else tidy(block.det(method="berkowitz"))
    if (j := _location(family, option, free)) is None:
        return determinant
    end = next((each for each in family.domains[j].ends() if each.is_finite), None)
    unit = 1 if end is None else family.symbols[j] - end
    return tidy(determinant / (derived.matrix[j, j] * unit**2))


@lru_cache(maxsize=256)
def _log_j(family: Family, option: str, free: tuple[int, ...]) -> Callable[..., Any]:
    """Return the log of J times each free parameter's squared slope, which mostly cancel."""
    closed = _closed_form(family, option, free)
    if closed is not None:
        slopes = sp.Mul(*(information(family).slopes[j] for j in free))
        return compiled(family.u, log_of(family.stable(closed)) + 2 * log_of(slopes))
    location, threshold = _location(family, option, free), information(family).threshold
    if threshold in free and threshold != location:
        if option != "independent" or location is not None:
            raise InputError(
                f"The information on {family.names[threshold]} is infinite for some members of "
                f"{family.name}, so this prior does not exist. Use the default information, or "
                "state a prior for that parameter."
            )
        location = threshold
    if option == "sum":
        return partial(log_sum, family, list(free))
    return LogDeterminant(family, list(free), location)
