"""Hartigan's prior, under which the Bayes estimate agrees with the maximum likelihood one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information, tidy
from lossprior.errors import ConvergenceError, InputError
from lossprior.messages import Call
from lossprior.numerics.arrays import Floats
from lossprior.numerics.quadrature.panels import interval_rule
from lossprior.priors.derived import (
    DerivedFactor,
    Form,
    closed_form,
    require_information,
    stated_slopes,
)
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.minors import TOLERANCE, crossed, gradients, positive_product
from lossprior.symbolic.domains import Coordinates

_TABLE = np.linspace(-4, 4, 161)  # In asinh of a coordinate.


@dataclass(frozen=True)
class HartiganFactor(DerivedFactor):
    """The prior with the gradient I^jk E[l_ij l_k] in its log.

    That is the gradient of the log of Jeffreys's prior less half the `skewness`, I^jk E[l_i l_j
    l_k], which needs no second derivatives and so holds for a density with a kink too.
    """

    kind = "hartigan"

    def describe(self) -> str:
        return "Hartigan's maximum likelihood prior"

    def derive(self) -> Form:
        family, derived = self.family, information(self.family)
        require_information(family, "Hartigan's prior")
        if derived.natural_parameters is not None:
            jacobian = sp.Matrix(derived.natural_parameters).jacobian(family.symbols)
            volume = tidy(jacobian.det(method="berkowitz"))
            return closed_form(family, positive_product(family, [(volume, 1.0)]))

        slopes = gradients(derived.skewness, family.trial_points)
        if not np.isfinite(slopes).all():
            raise ConvergenceError(
                f"The third moments of the {family.name} family's score could not be integrated, "
                "and Hartigan's prior needs them. Use " + Call("lp.jeffreys") + "."
            )
        curl = np.abs(slopes - slopes.transpose(2, 1, 0)).max(axis=1)
        if curl.max() > TOLERANCE * (1 + np.abs(slopes).max()):
            first, second = (family.names[j] for j in np.unravel_index(curl.argmax(), curl.shape))
            raise InputError(
                f"Hartigan's prior does not exist for the {family.name} family: its equations "
                f"for {first} and {second} contradict each other (the field has a curl of "
                f"{curl.max():.3g}). Use "
                + Call("lp.reference")
                + " or "
                + Call("lp.jeffreys")
                + ", or fix one of the two."
            )
        jeffreys, skewness = InformationFactor(family, "det"), derived.skewness(family.trial_points)
        skewness = np.round(skewness, 10)  # So that a symmetric density's is exactly 0.
        is_constant = np.ptp(skewness, axis=0).max() < 1e-8
        if (
            is_constant
            and derived.determinant is not None
            and not any(map(_is_bounded, family.domains))
        ):
            powers = [(derived.determinant, 0.5)]
            rates = (skewness[0] / -2).tolist()
            for j, (slope, rate) in enumerate(zip(stated_slopes(family), rates, strict=True)):
                base = sp.exp(family.symbols[j]) if family.domains[j].is_line else slope
                powers.append((base, -rate if np.isfinite(family.domains[j].high) else rate))
            return closed_form(family, positive_product(family, powers))
        potential = (
            (lambda u: sum(map(np.multiply, skewness[0], u))) if is_constant else _potential(family)
        )
        return Form(lambda *u: jeffreys.log_density(u) - potential(u) / 2)


def _is_bounded(domain: Any) -> bool:
    return bool(np.isfinite(domain.high - domain.low))


def _potential(family: Family) -> Callable[[Coordinates], Any]:
    """Return the integral of the skewness from the coordinates' origin."""
    skewness, size = information(family).skewness, len(family.names)
    spreads = [np.ptp(skewness(crossed(family, (j,)))[..., j], axis=1).max() for j in range(size)]
    if max(spreads) < 1e-8:
        along = [_along_axis(family, j) for j in range(size)]
        return lambda u: sum(integral(each) for integral, each in zip(along, u, strict=True))
    edges = np.array([0, 0.1, 0.4, 1])
    shares, weights = (each.ravel() for each in interval_rule(edges[:-1], edges[1:]))

    def along_a_line(u: Coordinates) -> Any:
        fields = skewness([np.asarray(each)[..., None] * shares for each in u])
        return sum(each * (fields[..., j] @ weights) for j, each in enumerate(u))

    return along_a_line


def _along_axis(family: Family, j: int) -> Callable[[Floats], Floats]:
    """Tabulate one coordinate's share; beyond the table it goes on only if it has settled."""
    from scipy.interpolate import make_interp_spline

    u = [np.sinh(_TABLE) * (i == j) for i in range(len(family.names))]
    field, middle = information(family).skewness(u)[:, j], len(_TABLE) // 2
    broken = np.flatnonzero(~np.isfinite(field))
    kept = slice(
        broken[broken < middle].max(initial=-1) + 1, broken[broken > middle].min(initial=999)
    )
    z, field = _TABLE[kept], field[kept]
    integral = make_interp_spline(z, field * np.cosh(z), k=7).antiderivative()
    settled = np.isclose(field[[0, -1]], field[[2, -3]], rtol=1e-3, atol=1e-4)
    below, above = np.where(settled, field[[0, -1]], np.nan)

    def potential(u: Floats) -> Floats:
        inside = np.clip(u, np.sinh(z[0]), np.sinh(z[-1]))
        beyond = np.where(u < inside, below, np.where(u > inside, above, 0.0))
        return integral(np.arcsinh(inside)) + beyond * (u - inside)

    return potential
