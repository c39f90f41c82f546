"""An interval, and the unconstrained coordinate that runs over it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from lossprior.symbolic import functions, stable
from lossprior.symbolic.logs import stabilise
from lossprior.symbolic.parse import number

Coordinates = Sequence[Any] | np.ndarray[Any, Any]
"""One array for each parameter, in its `Domain`'s coordinate; they broadcast together."""


@dataclass(frozen=True)
class Domain:
    """An open interval. Its coordinate is the value itself, a log distance or a logit."""

    low: float = -inf
    high: float = inf

    def __str__(self) -> str:
        return f"({self.low:g}, {self.high:g})"

    @property
    def is_line(self) -> bool:
        """Whether the coordinate is the value itself."""
        return self.low == -inf and self.high == inf

    @property
    def ordinary(self) -> float:
        """A coordinate to start from: 0, or that of a value just above 0 if that lies inside."""
        straddles = self.low < 0 < self.high and not self.is_line
        return float(self.coordinate(0.05 * min(self.high, 1))) if straddles else 0.0

    def symbol(self, name: str) -> sp.Symbol:
        """Return a symbol that knows the sign of the interval."""
        sign = "positive" if self.low >= 0 else "negative" if self.high <= 0 else "real"
        return sp.Symbol(name, **{sign: True})

    def value(self, u: Any) -> Any:
        """Return the value at the coordinate `u`; it rises with `u`."""
        if self.high == inf:
            return u if self.low == -inf else self.low + np.exp(u)
        if self.low == -inf:
            return self.high - np.exp(-u)
        return self.low + (self.high - self.low) * special.expit(np.float64(u))

    def coordinate(self, value: Any) -> Any:
        """Return the coordinate of a value: infinite at an end, and NaN beyond it."""
        if self.high == inf:
            return value if self.low == -inf else np.log(value - self.low)
        if self.low == -inf:
            return -np.log(self.high - value)
        return np.log(value - self.low) - np.log(self.high - value)

    def log_slope(self, u: Any) -> Any:
        """Return log d(value)/du."""
        if self.high == inf:
            return 0.0 if self.low == -inf else u
        if self.low == -inf:
            return -u
        return np.log(self.high - self.low) - stable.softplus(u) - stable.softplus(-u)

    def log_slope_derivatives(self, u: float) -> tuple[float, float, float]:
        """Return `log_slope`, then its first two derivatives."""
        if self.high - self.low == inf:
            return self.log_slope(u), self.log_slope(1.0), 0.0
        half = np.tanh(u / 2)
        return self.log_slope(u), -half, (half * half - 1) / 2

    def log_size(self, u: Any) -> Any:
        """Return log(1 + |value|), or a function that grows as it does, without overflow."""
        if self.is_line:
            return np.log1p(np.abs(u))
        return 0 * u if self.high - self.low < inf else stable.softplus(self.log_slope(u))

    def ends(self) -> tuple[sp.Expr, sp.Expr]:
        """Return the two ends as SymPy numbers."""
        return number(self.low), number(self.high)


def coordinate_between(x: Any, low: Any, high: Any) -> Any:
    """Return `Domain.coordinate` for arrays of ends."""
    above = np.where(np.isfinite(low), np.log(x - low), 0.0)
    below = np.where(np.isfinite(high), np.log(high - x), 0.0)
    return np.where(np.isfinite(low) | np.isfinite(high), above - below, x)


def value_between(u: Any, low: Any, high: Any) -> Any:
    """Invert `coordinate_between`."""
    from_low = low + np.where(np.isfinite(high), (high - low) * special.expit(u), np.exp(u))
    return np.where(np.isfinite(low), from_low, np.where(np.isfinite(high), high - np.exp(-u), u))


def distances(u: sp.Expr, low: sp.Expr, high: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """Return how far the point with coordinate `u` lies above `low` and below `high`."""
    if high == sp.oo or low == -sp.oo:
        return sp.exp(u), sp.exp(-u)
    softplus = functions.softplus
    return (high - low) * sp.exp(-softplus(-u)), (high - low) * sp.exp(-softplus(u))


def slope(u: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    """Return the derivative of the value by its coordinate `u`."""
    above, below = distances(u, low, high)
    if high == sp.oo:
        return sp.S.One if low == -sp.oo else above
    return below if low == -sp.oo else above * below / (high - low)


def substitute(
    expression: sp.Expr, symbol: sp.Symbol, u: sp.Expr, low: sp.Expr, high: sp.Expr
) -> sp.Expr:
    """Write `symbol`, which lies between `low` and `high`, in its coordinate `u`.

    A distance from an end, such as 1 - p, is substituted whole, so that it keeps its digits.
    """
    if low == -sp.oo and high == sp.oo:
        return expression.xreplace({symbol: u})
    above, below = distances(u, low, high)
    rules = {symbol: high - below if low == -sp.oo else low + above}
    for total in expression.atoms(sp.Add):
        rest, part = total.as_independent(symbol, as_Add=True)
        rate, bare = part.as_independent(symbol, as_Add=False)
        for end, offset in ((low, above), (high, -below)):
            if bare == symbol and end.is_finite and rest + rate * end == 0:
                rules[total] = rate * offset
    return expression.xreplace(rules)


def in_coordinates(
    expression: sp.Expr, coordinates: Mapping[sp.Symbol, tuple[sp.Expr, Domain]]
) -> sp.Expr:
    """Return the stable form of an expression, with each symbol written in its coordinate."""
    for symbol, (u, domain) in coordinates.items():
        expression = substitute(expression, symbol, u, *domain.ends())
    return stabilise(expression)
