"""A one-sample prior's density as a formula for people to read."""

import numpy as np
import sympy as sp

from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.priors.factor import Factor
from lossprior.symbolic.functions import in_plain_functions
from lossprior.symbolic.logs import stabilise
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.statistics import split

_LONGEST_FACTOR = 40  # Operations; a longer factor is only named.


@np.errstate(all="ignore")
def sample_formula(family: Family, factor: Factor, measure: Records, latex: bool) -> str:
    """Return the factor times the exponential of the loss, with numbers wherever it has them."""

    def show(expression: sp.Expr) -> str:
        if latex:
            words = {each: rf"\mathrm{{{each}}}" for each in family.symbols if _is_word(each)}
            return sp.latex(expression, symbol_names=words, mul_symbol=r"\,")
        return sp.sstr(expression, full_prec=False).replace("polygamma(1, ", "trigamma(")

    shape = _shape(family, factor)
    parts = [] if shape == 1 else [show(shape)]
    exact = measure[measure.is_exact]
    if len(exact):
        exponent = show(_exponent(family, exact))
        parts.append(rf"\exp\left({exponent}\right)" if latex else f"exp({exponent})")
    words = ["P(censored rows)"] * (len(exact) < len(measure))
    words += ["1/P(truncation bounds)"] * (measure.truncation is not None)
    parts += [rf"\text{{{each}}}" if latex else each for each in words]
    return (r" \cdot " if latex else " × ").join(parts) or "1"


def _is_word(symbol: sp.Symbol) -> bool:
    """Say whether a name would be set as a product of letters, unlike alpha or s."""
    return len(symbol.name) > 1 and sp.latex(symbol) == symbol.name


def _shape(family: Family, factor: Factor) -> sp.Expr:
    """Return the factor without its constant, or just its name if that would not be readable."""
    if factor.expression is not None:
        plain = sp.factor_terms(in_plain_functions(factor.expression))
        is_named = any("_" in type(each).__name__ for each in plain.atoms(sp.Function))
        if not is_named and sp.count_ops(plain) <= _LONGEST_FACTOR:
            plain = plain.xreplace({e: _number(float(e), 12) for e in plain.atoms(sp.Float)})
            return plain.as_independent(*family.symbols, as_Add=False)[1]
    return sp.Function("factor")(*family.symbols)


def _number(value: float, digits: int = 6) -> sp.Expr:
    rounded = float(f"{value:.{digits}g}")
    return (
        sp.Integer(rounded)
        if rounded.is_integer() and abs(rounded) < 1e12
        else sp.Float(rounded, digits)
    )


def _exponent(family: Family, exact: Records) -> sp.Expr:
    """Return the summed log-density; a sum that depends on the parameters stays an expectation."""
    x, total = family.x, sp.S.Zero

    def mean_of(values: np.ndarray) -> float:
        return float((values * exact.weights).sum() / exact.total)

    # A square keeps its centre, as (mean - 3)**2 + 4: multiplied out, it would need every digit.
    log_density, squares = stabilise(family.log_density), {}
    for term in sp.Add.make_args(log_density):
        square = term.as_independent(x, as_Add=False)[1]
        if square.is_Pow and square.exp == 2 and square.base.is_Add:
            rest, data = square.base.as_independent(x, as_Add=True)
            if not data.has(*family.symbols):
                values = compiled([x], data)(exact.low)
                centre, variance = mean_of(values), mean_of((values - mean_of(values)) ** 2)
                digits = 6 + int(
                    np.clip(np.log10(abs(centre) / np.sqrt(variance + 1e-300) + 1), 0, 9)
                )
                stand_in = sp.Dummy()
                squares[stand_in] = (-rest - _number(centre, digits)) ** 2 + _number(variance)
                log_density = log_density.xreplace({square: stand_in})

    for statistic, weight in split(log_density, x, expand_data=True).items():
        weight = in_plain_functions(weight).replace(sp.exp, _as_power)
        if statistic.has(*family.symbols):
            readable = in_plain_functions(statistic).replace(sp.exp, _as_power)
            mean = sp.Function("E")(readable.xreplace({x: sp.Symbol("X")}))
            total += _number(exact.total) * weight * mean
        else:
            summed = _number(exact.total * mean_of(compiled([x], statistic)(exact.low)))
            total += sp.expand_mul(summed * weight)
    return total.xreplace(squares).as_independent(*family.symbols, as_Add=True)[1]


def _as_power(exponent: sp.Expr) -> sp.Expr:
    """Return exp(k log b) as b**k."""
    logs = [each for each in sp.Mul.make_args(exponent) if isinstance(each, sp.log)]
    return logs[0].args[0] ** (exponent / logs[0]) if len(logs) == 1 else sp.exp(exponent)
