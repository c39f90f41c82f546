"""Berger and Bernardo's reference prior, for ordered groups of parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.catalogue.symmetry import symmetry
from lossprior.errors import InputError
from lossprior.messages import Call, FamilyWith
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.numerics.quadrature.panels import interval_rule
from lossprior.priors.derived import DerivedFactor, Form, log_slopes
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.minors import (
    TOLERANCE,
    Positions,
    Term,
    crossed,
    log_product,
    product_form,
    without,
)
from lossprior.priors.non_regular import limit_at_jumps, simulated


@dataclass(frozen=True)
class ReferenceFactor(DerivedFactor):
    """`order` lists the groups, most important first.

    `simulation` is None, or the size and the number of the samples of the numerical algorithm.
    """

    kind = "reference"
    order: tuple[tuple[str, ...], ...]
    simulation: tuple[int, int] | None = None

    def statement(self) -> dict[str, Any]:
        sizes = dict(zip("km", self.simulation or (), strict=False))
        return {"kind": self.kind, "order": self.order, **sizes}

    def describe(self) -> str:
        groups = ", then ".join(" and ".join(group) for group in self.order)
        return f"reference prior for {groups}" + (f" ({self.form.note})" if self.form.note else "")

    def derive(self) -> Form:
        family = self.family
        if self.simulation:
            return simulated(family, *self.simulation)
        if len(family.names) == 1 and any(end.free_symbols for end in family.ends):
            return limit_at_jumps(family) or simulated(family)
        # At a moving jump, the squared mean score stands for the information (Ghosal 1997).
        groups = [tuple(sorted(map(family.names.index, group))) for group in self.order]
        entangled = first_entangled(family, groups)
        if entangled is None:
            return product_form(family, reference_terms(groups))
        maps, default = symmetry(family), InformationFactor(family)
        if (
            information(family).jumps
            and len(groups) == len(family.names) == 2
            and maps.shifts
            and maps.powers
        ):
            # Two moving ends are a location and a scale, whose prior is the right Haar measure.
            return Form(lambda *u: default.log_density(u), default.expression)
        return _on_compact_set(family, groups, entangled)


def _root_of_h(groups: list[Positions], k: int, free: Positions) -> list[Term]:
    """Return the root of the information on group k that is left once later groups are unknown."""
    block, later = (tuple(sorted(sum(groups[start:], ()))) for start in (k, k + 1))
    return [Term(block, block, 0.5, free), Term(later, later, -0.5, free)]


def reference_terms(groups: list[Positions]) -> list[Term]:
    """Return the reference prior, provided that no group is entangled."""
    return [term for k, group in enumerate(groups) for term in _root_of_h(groups, k, group)]


def first_entangled(family: Family, groups: list[Positions]) -> Positions | None:
    """Return a group whose information is not a function of it times a function of the rest."""
    every = without(len(family.names))
    for k, group in enumerate(groups):
        logs = log_product(family, _root_of_h(groups, k, every), crossed(family, group))
        if not np.abs(logs - logs[:1] - logs[:, :1] + logs[0, 0]).max() < TOLERANCE:
            return group
    return None


def _on_compact_set(family: Family, groups: list[Positions], entangled: Positions) -> Form:
    """Return the prior for two groups, the second of which is one parameter on a closed range."""
    j, every = groups[-1][0], without(len(family.names))
    name, domain = family.names[j], family.domains[j]
    ends = domain.coordinate(np.array(family.ranges.get(name, (domain.low, domain.high))))
    fits = len(groups) == 2 and len(groups[1]) == 1
    if not (fits and np.isfinite(ends).all()):
        names = " and ".join(family.names[each] for each in entangled)
        bound = f"Bound {name}, as in " + FamilyWith(None, name) + f" inside {domain}, or use "
        raise InputError(
            f"The {family.name} family has no one reference prior in this order: the information "
            f"on {names} does not factorise, so the answer would depend on a choice of compact "
            "sets. "
            + (bound if fits else "Use ")
            + Call("lp.jeffreys")
            + ", which takes all the parameters as one group."
        )
    edges = np.linspace(ends[0], ends[1], 2 + min(int((ends[1] - ends[0]) / 3), 15))
    nodes, weights = (each.ravel() for each in interval_rule(edges[:-1], edges[1:]))
    first, second = (_root_of_h(groups, k, every) for k in (0, 1))

    def log_density(*u: Any) -> Any:
        across = [nodes if i == j else np.asarray(u[i])[..., None] for i in every]
        log_masses = log_product(family, second, across) + np.log(weights)
        log_total = log_sum_exp(log_masses)
        shares = np.exp(log_masses - log_total[..., None])
        marginal = (shares * log_product(family, first, across)).sum(-1)
        return marginal + log_product(family, second, u) - log_total - log_slopes(family, u)

    return Form(log_density, None, f"on the range of {name}")
