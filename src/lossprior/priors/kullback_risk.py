"""Barron's prior with a chosen asymptotic Kullback risk."""

from dataclasses import dataclass

import sympy as sp

from lossprior.priors.derived import DerivedFactor, Form, in_parameters, require_information
from lossprior.priors.information_factor import InformationFactor
from lossprior.symbolic.numpy_code import compiled


@dataclass(frozen=True)
class RiskFactor(DerivedFactor):
    """Jeffreys's prior times exp(-risk), where `risk` is text in the parameters."""

    kind = "kullback_risk"
    risk: str

    def describe(self) -> str:
        return f"Kullback risk {self.risk}"

    def derive(self) -> Form:
        family = self.family
        require_information(family, "A Kullback-risk prior")
        risk, jeffreys = in_parameters(family, self.risk, "risk"), InformationFactor(family, "det")
        penalty = compiled(family.u, family.stable(risk))
        closed = None if jeffreys.expression is None else jeffreys.expression * sp.exp(-risk)
        return Form(lambda *u: jeffreys.log_density(u) - penalty(*u), closed)
