"""Parameters one after another, each within limits that may depend on the earlier ones."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import sympy as sp

from lossprior.errors import InputError
from lossprior.export.program.chart import FAR, Chart, clipped_coordinate, coordinate_of, value_at
from lossprior.export.program.functions import where
from lossprior.symbolic.domains import Domain


class Parameter(NamedTuple):
    """One parameter, whose coordinate is offset + stretch x (a point's entry, bent into limits).

    `limits` and `width`, the sharpness of the bend, are in the unit of that entry.
    """

    symbol: sp.Symbol
    domain: Domain
    limits: tuple[float, float] = (-inf, inf)
    width: float = 1.0
    offset: float = 0.0
    stretch: float = 1.0


class Condition(NamedTuple):
    """An expression that is positive, in the parameters before their offsets or after them."""

    expression: sp.Expr
    is_framed: bool = False


class Placed(NamedTuple):
    """The parameters' coordinates in the frame and out of it, their values, and their entries."""

    framed: list[sp.Expr]
    coordinates: list[sp.Expr]
    values: list[sp.Expr]
    recovered: list[sp.Expr]


def _edge(condition: sp.Expr, symbol: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """Return the value at which a condition is 0, and what has the sign of its slope there."""
    rate = condition.diff(symbol)
    if not rate.has(symbol):
        return -condition.subs(symbol, 0) / rate, rate
    roots = sp.solve(condition, symbol)
    if len(roots) != 1:
        raise InputError(
            f"An export needs to solve the end of the support, {condition} = 0, for {symbol}, "
            "and it has no single solution. Write the family with that end as a parameter."
        )
    return roots[0], rate.subs(symbol, roots[0])


def place(
    chart: Chart,
    parameters: Sequence[Parameter],
    conditions: Sequence[Condition] = (),
    order: Sequence[int] | None = None,
    first: int = 0,
) -> Placed:
    """Add parameters to a chart from entry `first` on. A condition binds its last in `order`."""
    code, order = chart.code, order or range(len(parameters))
    binding: dict[int, list[Condition]] = {}
    for each in conditions:
        used = [j for j in order if each.expression.has(parameters[j].symbol)]
        binding.setdefault(used[-1], []).append(each)

    def outward(j: int, u: sp.Expr) -> sp.Expr:
        own = parameters[j]
        return code.formula((u if own.stretch == 1 else own.stretch * u) + own.offset, "coordinate")

    def inward(j: int, u: sp.Expr) -> sp.Expr:
        return code.formula(code.formula(u - parameters[j].offset) / parameters[j].stretch)

    def limits(j: int, framed: dict[int, sp.Expr]) -> list[Any]:
        own, ends = parameters[j], list[Any](parameters[j].limits)
        for expression, is_framed in binding.get(j, ()):
            earlier = {
                parameters[i].symbol: value_at(
                    u if is_framed else outward(i, u), parameters[i].domain
                )
                for i, u in framed.items()
            }
            edge, rate = (each.xreplace(earlier) for each in _edge(expression, own.symbol))
            rate = code.formula(rate) if (rate > 0).free_symbols else rate
            edge = where(sp.Ne(rate, 0), edge, 0) if (rate > 0).free_symbols else edge
            edge = clipped_coordinate(code, edge, own.domain)
            edge = edge if is_framed else inward(j, edge)
            for side, (test, tighter) in enumerate([(rate > 0, sp.Max), (rate < 0, sp.Min)]):
                if test != sp.false:
                    end = code.formula(where(test, edge, (-FAR, FAR)[side]), "limit")
                    is_first = ends[side] in (-inf, inf)
                    ends[side] = end if is_first else code.formula(tighter(ends[side], end))
        return [*ends, own.width]

    framed: dict[int, sp.Expr] = {}
    given: dict[int, sp.Expr] = {}
    recovered = {}
    for j in order:
        framed_entry = chart.bent(code.take(chart.point, first + j), *limits(j, framed))
        stated = code.take(chart.stated, first + j)
        given_entry = inward(j, coordinate_of(code, stated, parameters[j].domain))
        recovered[j] = chart.unbent(given_entry, *limits(j, given))
        framed[j], given[j] = framed_entry, given_entry
        chart.coordinates[framed_entry] = given_entry
        chart.log_jacobian += sp.log(parameters[j].stretch)
    places = range(len(parameters))
    coordinates = [outward(j, framed[j]) for j in places]
    values = [chart.in_domain(coordinates[j], parameters[j].domain) for j in places]
    return Placed([framed[j] for j in places], coordinates, values, [recovered[j] for j in places])
