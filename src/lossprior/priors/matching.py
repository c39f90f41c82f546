"""Priors whose posterior quantiles of one parameter have their nominal coverage to O(1/n)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.catalogue.symmetry import symmetry
from lossprior.errors import InputError
from lossprior.messages import Call
from lossprior.numerics.arrays import Floats
from lossprior.priors.derived import DerivedFactor, Form, require_information
from lossprior.priors.minors import TOLERANCE, Term, gradients, log_product, product_form, without
from lossprior.priors.reference import first_entangled, reference_terms
from lossprior.symbolic.domains import Coordinates


@dataclass(frozen=True)
class MatchingFactor(DerivedFactor):
    """A solution of Peers's equation, div(π η) = 0, where η_j = I^ij / sqrt(I^ii)."""

    kind = "probability_matching"
    interest: str

    def describe(self) -> str:
        return f"probability matching for {self.interest} ({self.form.note})"

    def derive(self) -> Form:
        family, i = self.family, self.family.names.index(self.interest)
        require_information(family, "A probability-matching prior")
        for terms, note in _candidates(family, i):
            if _residual(family, i, terms) < TOLERANCE:
                return product_form(family, terms, note)
        raise InputError(
            f"No matching prior for {self.interest} can be singled out in the {family.name} "
            "family: the solutions of Peers's equation differ by an arbitrary function, and "
            "neither a symmetry nor the reference prior picks one. Use "
            + Call("lp.jeffreys")
            + ", and check its intervals with "
            + Call("lp.coverage")
            + "."
        )


def _flow(family: Family, i: int, u: Coordinates) -> Floats:
    """Return η on the coordinates, on a last axis."""
    row = np.linalg.inv(information(family).in_coordinates(u))[..., i, :]
    return row / np.sqrt(row[..., i, None])


def _residual(family: Family, i: int, terms: list[Term]) -> float:
    """Return the largest div(π η) / (π |η|) at the trial points."""
    points = family.trial_points

    def flux(u: Coordinates) -> Floats:
        log_ratio = log_product(family, terms, u) - log_product(family, terms, points)
        return np.exp(log_ratio)[..., None] * _flow(family, i, u)

    divergence = np.einsum("jnj->n", gradients(flux, points))
    return float(np.abs(divergence / np.abs(_flow(family, i, points)).max(axis=-1)).max())


def _shape_parameter(family: Family) -> int | None:
    """Return the one parameter that is not a location, a scale or a rate."""
    size, maps = len(family.names), symmetry(family)
    if size == 2:
        location = information(family).location
        return None if location is None else 1 - location
    unmoved = [j for j, power in enumerate(maps.powers or ()) if power == 0]
    return unmoved[0] if len(unmoved) == 1 else None


def _keeps_its_sign(family: Family, i: int, s: int) -> bool:
    domain, line = family.domains[s], np.linspace(-3, 3, 25)
    ends = domain.coordinate(
        np.array(family.ranges.get(family.names[s], (domain.low, domain.high)))
    )
    u = [np.clip(line, *ends) if j == s else 0 * line for j in range(len(family.names))]
    flow = _flow(family, i, u)
    share = flow[:, s] / np.abs(flow).max(axis=-1)
    return bool((share > 1e-7).all() or (share < -1e-7).all())


def _candidates(family: Family, i: int) -> Iterator[tuple[list[Term], str]]:
    """Yield densities that may solve the equation, in our order of preference."""
    size = len(family.names)
    every, others = without(size), without(size, i)
    s = _shape_parameter(family)
    if s is not None and _keeps_its_sign(family, i, s):
        # 1 / |η_s|, by Cramer's rule.
        terms = [Term(every, every, 0.5, (s,)), Term(others, others, 0.5, (s,))]
        terms.append(Term(others, without(size, s), -1.0, (s,)))
        moved = " and ".join(family.names[j] for j in without(size, s))
        yield terms, f"the solution that is invariant in {moved}"
    groups: list[tuple[int, ...]] = [(j,) for j in (i, *others)]
    if first_entangled(family, groups) is None:
        yield reference_terms(groups), "the reference prior" if others else "Jeffreys's prior"
    yield (
        [Term((i,), (i,), 0.5, every), Term(others, others, 0.5, others)],
        f"orthogonal, with the others' Jeffreys prior at {family.names[i]} = "
        f"{family.domains[i].value(0.0):g}",
    )
