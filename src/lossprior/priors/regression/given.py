"""A regression's factor as a term of its kernel: the user's own, the default, or some of each."""

from typing import Any

import numpy as np

from lossprior.errors import InputError
from lossprior.messages import Keyword
from lossprior.models.regression.derivatives import Derivatives
from lossprior.models.regression.information import entries
from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.likelihood import Likelihood
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import Local
from lossprior.priors.factor import Factor, InformationRule
from lossprior.priors.regression.average import AtAverage
from lossprior.priors.regression.factors import Determinant, Flat, Shifting, Summed
from lossprior.priors.regression.term import Term, stated_coordinates
from lossprior.priors.stated_factor import StatedFactor
from lossprior.symbolic.domains import Domain


class Given(Term):
    """A `Factor` over the parameters with these names, times the default on any that it leaves."""

    def __init__(self, factor: Factor, names: tuple[str, ...], default: Term) -> None:
        super().__init__(default.response, default.layout)
        self._factor, self._names, self._default = factor, names, default

    @property
    def default(self) -> Term:
        return self._default

    def stated_values(self, points: Floats) -> Any:
        size = self.layout.size
        u = stated_coordinates(self.response, self.layout, points)
        values = self._factor.log_density(u) + np.zeros(len(points))
        domains = [Domain()] * size + list(self.response.stated_domains)
        for name, (low, high) in self._factor.limits.items():
            place = self._names.index(name)
            stated = domains[place].value(u[place])
            values[(stated < low) | (stated > high)] = -np.inf
        return values

    def log_values(self, points: Floats) -> Floats:
        return self.stated_values(points) + self.default.log_values(points)

    def rough_log_values(self, points: Floats) -> Floats:
        return self.stated_values(points) + self.default.rough_log_values(points)

    def add_slopes(self, slopes: Derivatives, point: Floats, variables: list[Any]) -> Local | None:
        rest = self.default.add_slopes(slopes, point, variables)
        own = self._differenced(self.stated_values, point, bool(slopes.curvature))
        if rest is None:
            return own
        bends = None if rest.curvature is None else np.add(rest.curvature, own.curvature)  # type: ignore[arg-type]
        return Local(own.value + rest.value, own.gradient + rest.gradient, bends)


def _is_at_average(response: Response, layout: DesignMatrix) -> bool:
    """Say whether the default is one sample's at the average row, and not a determinant.

    So it is where a row's information is unknown, infinite, a long sum, or moves with a further
    predictor: the determinant then has thin ridges, on which a few rows leave a simpler family.
    """
    family = response.family
    varies = any(part.size > 1 or part.level is None for part in layout.parts[1:])
    return bool(
        varies or family.parts or response.threshold or (family.unset and response.auxiliary)
    )


def factor_term(
    factor: Factor | InformationRule,
    likelihood: Likelihood,
    design: Floats,
    names: tuple[str, ...],
) -> Term:
    """Return the factor as a term of the kernel; `design` is its weight on each row."""
    rule, held = factor if isinstance(factor, InformationRule) else InformationRule(None), {}
    if isinstance(factor, StatedFactor) and factor.unstated:
        rule, held = factor.rule, {j: each.bulk[0] for j, each in factor.margins.items()}
    response, layout = likelihood.response, likelihood.layout
    term: Term = Flat(response, layout)
    if rule.option is not None and rule.power:
        if response.family.parts and rule.option != "independent":
            raise InputError(
                f"A regression on {response.family.name} has only the default, "
                + Keyword("information", "'independent'")
                + ", which takes each part's own."
            )
        if rule.option == "independent" and _is_at_average(response, layout):
            term = AtAverage(likelihood, design, rule, held)
        else:
            kind = Shifting if entries(response).is_uniform else Determinant
            term = (Summed if rule.option == "sum" else kind)(response, layout, design, rule, held)
    return Given(factor, names, term) if isinstance(factor, Factor) else term
