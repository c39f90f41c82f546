"""One row's log-likelihood as an expression, whether it is exact, censored or truncated."""

from functools import lru_cache
from typing import Any

import sympy as sp

from lossprior.catalogue.family import Family
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.numerical import MAX_LISTED
from lossprior.errors import InputError
from lossprior.export.program.functions import COUNTER, LOG_ZERO, define, log_tail, where
from lossprior.messages import Call
from lossprior.models.censoring import Terms
from lossprior.symbolic import functions as fn
from lossprior.symbolic.domains import slope, substitute


def _summed_tails(family: Family, last: float) -> tuple[sp.Expr, sp.Expr]:
    """Return the tails of a count with no formula for them, up to the count `last`."""
    x, low, arguments = family.x, family.support.low, (family.x, *family.u, *family.unset)
    if not last - low < MAX_LISTED or family.conditions:
        raise InputError(
            f"Exporting censored or truncated {family.name} counts needs the family's cdf. Give "
            "one with " + Call("lp.Family", "..., cdf=...") + "."
        )
    mass = kernels(family).log_density_expression.xreplace({x: low + COUNTER})
    term = where(low + COUNTER <= x, mass, LOG_ZERO)
    below = define("counts_below", arguments, term, int(last - low) + 1)(*arguments)
    return below, fn.log1mexp(below)


@lru_cache(maxsize=256)
def _integrated_tails(family: Family) -> tuple[sp.Expr, sp.Expr]:
    x, y, (low, high) = family.x, sp.Dummy("y", real=True), family.ends
    log_density = substitute(family.log_density, x, y, low, high) + sp.log(slope(y, low, high))
    above = sp.log(x - low) if low != -sp.oo else 0
    position = family.stable((above - (sp.log(high - x) if high != sp.oo else 0)) or x)
    below, beyond = (
        log_tail(name, family.stable(log_density), y, family.u, upper)(position, *family.u)
        for name, upper in (("mass_below", False), ("mass_above", True))
    )
    return below, beyond


def _tails(family: Family, last: float) -> list[sp.Expr]:
    """Return the log cdf and log survival, which hold beyond an end that moves too."""
    tails = list(
        kernels(family).log_tail_expressions
        or (_summed_tails(family, last) if family.discrete else _integrated_tails(family))
    )
    conditions, high = list(family.conditions), family.ends[1]
    conditions += [high - family.x] if family.unset and high.has(*family.unset) else []
    for condition in conditions:
        is_lower = family.stable(condition.diff(family.x)) > 0
        for side, outside in enumerate([(LOG_ZERO, 0), (0, LOG_ZERO)]):
            tails[side] = where(
                family.stable(condition) > 0, tails[side], where(is_lower, *outside)
            )
    return tails


def row_term(family: Family, group: Terms) -> Any:
    """Return a group's term, as a function of its ends, the coordinates and any constants."""
    rest = (*family.u, *family.unset)
    if isinstance(group.kind, int):
        term = kernels(family).log_cause_expression(group.kind)
        return sp.Lambda((family.x, *family.u), term)
    if group.kind == "density":
        return sp.Lambda((family.x, *rest), kernels(family).log_density_expression)
    tails = _tails(family, max(each.max() for each in group.ends))
    below, above = (
        define(name, (family.x, *rest), each)
        for name, each in zip(("log_cdf", "log_sf"), tails, strict=True)
    )
    if group.kind != "between":
        return below if group.kind == "cdf" else above
    # The mass between two ends comes from whichever tail keeps its digits.
    low, high, up_to, past = sp.symbols("low high up_to past", cls=sp.Dummy, real=True)
    difference = where(
        up_to < past,
        up_to + fn.log1mexp(below(low, *rest) - up_to),
        past + fn.log1mexp(above(high, *rest) - past),
    )
    chosen = define("tail_difference", (up_to, past, low, high, *rest), difference)
    body = chosen(below(high, *rest), above(low, *rest), low, high, *rest)
    return define("log_between", (low, high, *rest), body)
