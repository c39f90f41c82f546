"""Split a log-density into statistics of the data and their coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import sympy as sp

_MAX_TERMS = 24

Terms = dict[sp.Expr, sp.Expr]


def split(expression: sp.Expr, x: sp.Symbol, *, expand_data: bool = False) -> Terms:
    """Return `{statistic: coefficient}`, whose products sum to the expression.

    A coefficient is free of x, and a statistic holds as few parameters as it can. A function of
    x alone stays whole, as 1 - x does, unless `expand_data` is set.

    Examples
    --------
    >>> x, m = sp.symbols("x m")
    >>> split((x - m) ** 2, x)
    {x**2: 1, x: -2*m, 1: m**2}
    """
    if not expression.has(x):
        return {sp.S.One: expression}
    if expression.free_symbols == {x} and not expand_data:
        weight, statistic = expression.as_coeff_Mul()
        return {statistic: weight}
    terms: Terms = {}
    if expression.is_Add:
        for part in expression.args:
            for statistic, weight in split(part, x, expand_data=expand_data).items():
                terms[statistic] = terms.get(statistic, 0) + weight
    elif expression.is_Mul and any(each.has(x) for each in expression.atoms(sp.Rel)):
        weight, statistic = expression.as_independent(x)  # Multiplied out, it would only cancel.
        return {statistic: weight}
    elif expression.is_Mul:
        terms = reduce(_times, (split(f, x, expand_data=expand_data) for f in expression.args))
    elif expression.is_Pow and expression.exp in (2, 3, 4):
        terms = reduce(
            _times, [split(expression.base, x, expand_data=expand_data)] * expression.exp
        )
    elif isinstance(expression, sp.exp):
        exponent = split(expression.args[0], x)
        offset = exponent.pop(sp.S.One, sp.S.Zero)
        terms = {sp.exp(sp.Add(*(s * w for s, w in exponent.items()))): sp.exp(offset)}
    if not terms or (len(terms) > _MAX_TERMS and not expression.is_Add):
        return {expression: sp.S.One}
    return terms


def _times(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > _MAX_TERMS:
        left, right = ({sp.Add(*(s * w for s, w in t.items())): sp.S.One} for t in (left, right))
    product: Terms = {}
    for first, first_weight in left.items():
        for second, second_weight in right.items():
            product[first * second] = product.get(first * second, 0) + first_weight * second_weight
    return product


@dataclass(frozen=True)
class Statistic:
    """One weighted sum over the rows, which `symbol` stands for.

    By `kind`: "sum" adds up `expression`; "log_sum" is the log of the sum of its exponentials;
    "distance" adds up |x - expression|. `needs` lists the parameters that `expression` holds.
    """

    symbol: sp.Symbol
    kind: Literal["sum", "log_sum", "distance"]
    expression: sp.Expr
    needs: tuple[int, ...]


def separate(
    expression: sp.Expr, x: sp.Symbol, parameters: Sequence[sp.Symbol]
) -> tuple[list[Statistic], sp.Expr]:
    """Return statistics, and the expression's weighted sum over rows in terms of their symbols."""

    def needs(part: sp.Expr) -> tuple[int, ...]:
        return tuple(index for index, each in enumerate(parameters) if part.has(each))

    terms = split(expression, x)
    nonseparable = [each for each in terms if len(needs(each)) == len(parameters) > 1]
    if len(nonseparable) > 1:  # They gain nothing apart, and share work together.
        terms[sp.Add(*(_joined(terms.pop(each), each) for each in nonseparable))] = sp.S.One

    statistics, total = [], sp.S.Zero
    for index, (part, weight) in enumerate(terms.items()):
        symbol = sp.Symbol(f"s{index}", real=True)
        line = part.args[0].diff(x) if isinstance(part, sp.Abs) and needs(part) else sp.S.Zero
        if isinstance(part, sp.exp):
            statistics.append(Statistic(symbol, "log_sum", part.args[0], needs(part)))
            total += _joined(weight, sp.exp(symbol))
        elif line != 0 and not line.has(x):
            centre = -part.args[0].subs(x, 0) / line
            statistics.append(Statistic(symbol, "distance", centre, needs(centre)))
            total += weight * abs(line) * symbol
        else:
            statistics.append(Statistic(symbol, "sum", part, needs(part)))
            total += weight * symbol
    return statistics, total


def _joined(weight: sp.Expr, statistic: sp.Expr) -> sp.Expr:
    """Return the product, with its exponentials merged so that neither overflows alone."""
    return sp.Add(*(sp.powsimp(part * statistic) for part in sp.Add.make_args(weight)))
