"""A one-sample prior's density as a formula for people to read."""

import numpy as np
import sympy as sp

from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.priors.factor import Factor
from lossprior.symbolic.functions import in_plain_functions, trigamma_excess
from lossprior.symbolic.logs import stabilise
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.statistics import split


@np.errstate(all="ignore")
def sample_formula(family: Family, factor: Factor, measure: Records, latex: bool) -> str:
    """Return the factor times the exponential of the loss, with numbers wherever it has them."""
    show = sp.latex if latex else str
    arguments = ", ".join(map(show, family.symbols))
    if factor.expression is None:
        parts = [rf"\pi_0({arguments})" if latex else f"factor({arguments})"]
    else:
        plain = factor.expression.replace(trigamma_excess, trigamma_excess.definition)
        shape = sp.factor_terms(plain).as_independent(*family.symbols, as_Add=False)[1]
        parts = (
            []
            if shape == 1
            else [show(shape) if latex else str(shape).replace("polygamma(1, ", "trigamma(")]
        )

    exact = measure[measure.is_exact]
    if len(exact):
        exponent = show(_exponent(family, exact))
        parts.append(rf"\exp\left({exponent}\right)" if latex else f"exp({exponent})")
    for label, present in (
        ("censored", len(exact) < len(measure)),
        ("window", measure.window is not None),
    ):
        if present:
            text = "P(censored rows)" if label == "censored" else "1/P(truncation bounds)"
            parts.append(rf"\text{{{text}}}" if latex else text)
    return (r" \cdot " if latex else " × ").join(parts) or "1"


def _exponent(family: Family, exact: Records) -> sp.Expr:
    """Return the summed log-density; a sum that depends on the parameters stays an expectation."""
    x, total = family.x, sp.S.Zero
    expectation = sp.Function("E")
    for statistic, weight in split(stabilise(family.log_density), x, expand_data=True).items():
        weight = in_plain_functions(weight)
        if statistic.has(*family.symbols):
            readable = in_plain_functions(statistic).replace(sp.exp, _as_power)
            mean = expectation(readable.xreplace({x: sp.Symbol("X")}))
            total += sp.Float(exact.total, 4) * weight.replace(sp.exp, _as_power) * mean
        else:
            values = compiled([x], statistic)(exact.low) * exact.weights
            total += sp.expand_mul(sp.Float(float(values.sum()), 6) * weight)
    return total.as_independent(*family.symbols, as_Add=True)[1]


def _as_power(exponent: sp.Expr) -> sp.Expr:
    """Return exp(k log b) as b**k."""
    logs = [each for each in sp.Mul.make_args(exponent) if isinstance(each, sp.log)]
    return logs[0].args[0] ** (exponent / logs[0]) if len(logs) == 1 else sp.exp(exponent)
