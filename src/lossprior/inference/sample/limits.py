"""Limits on a parameter's coordinate, and the smooth map that respects them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.family import Family
from lossprior.numerics.optimise.bisection import least_where
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.stable import log1mexp


def soft_clip(v: Any, low: Any, high: Any, width: float) -> tuple[Any, Any]:
    """Map the line onto (low, high), leaving alone what is well inside; also give the log slope."""
    u, log_slope = np.minimum(np.maximum(v, low), high), log1mexp((low - high) / width)
    for limit, inward in ((low, 1.0), (high, -1.0)):
        if np.isfinite(limit).any():
            depth = (v - limit) * (inward / width)
            rounding = np.log1p(np.exp(-np.minimum(np.abs(depth), 600)))
            u = u + (inward * width) * rounding
            log_slope = log_slope + (np.minimum(depth, 0) - rounding)
    return u, log_slope


def unclip(u: Any, low: float, high: float, width: float) -> Any:
    """Invert `soft_clip`; a value at or beyond a limit goes to infinity."""
    return u + width * (log1mexp((low - u) / width) - log1mexp((u - high) / width))


@lru_cache(maxsize=256)
def solver(family: Family, condition: sp.Expr, j: int) -> Callable[..., tuple[Any, Any]]:
    """Return a function of (x, values) that gives parameter j's range where `condition` > 0.

    The condition rises or falls with the parameter throughout its domain.
    """
    symbol, domain = family.symbols[j], family.domains[j]
    arguments = [family.x, *family.symbols]
    value, slope = (compiled(arguments, each) for each in (condition, condition.diff(symbol)))
    is_linear = not condition.diff(symbol).has(symbol)

    def solve(x: float, values: Sequence[Any]) -> tuple[Any, Any]:
        def at(function: Callable[..., Any], theta: Any) -> Any:
            return function(x, *values[:j], theta, *values[j + 1 :])

        rate = at(slope, domain.value(np.float64(0.5)))
        if is_linear:
            edge = -at(value, np.float64(0.0)) / rate
        else:
            ends = np.broadcast_arrays(domain.low, domain.high, rate)[:2]
            edge = least_where(lambda theta: (at(value, theta) > 0) == (rate > 0), *ends)
        return np.where(rate > 0, edge, -np.inf), np.where(rate < 0, edge, np.inf)

    return solve
