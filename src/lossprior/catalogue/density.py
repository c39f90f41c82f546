"""A family's log-density as a NumPy function of its coordinates."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.form import Form
from lossprior.numerics.arrays import Floats, floats
from lossprior.symbolic.domains import Coordinates
from lossprior.symbolic.numpy_code import compiled


def at_full_shape(family: Form, expression: sp.Expr, *leading: sp.Symbol) -> Callable[..., Any]:
    """Compile a function of `leading` and the coordinates, whose result has all their shapes."""
    function = compiled([*leading, *family.u, *family.unset], expression)

    def broadcast(*arguments: Any) -> Floats:
        shape = np.broadcast_shapes(*map(np.shape, arguments))
        return np.broadcast_to(floats(function(*map(np.asarray, arguments))), shape)

    return broadcast


class LogDensity:
    """The log-density or log mass, which is minus infinity off the support."""

    def __init__(self, family: Form) -> None:
        self.family = family
        self.expression = family.stable(family.log_density)

    @cached_property
    def unbounded(self) -> Callable[..., Any]:
        """The formula in x and each coordinate, with no regard to the support."""
        return at_full_shape(self.family, self.expression, self.family.x)

    def __call__(self, x: Floats, u: Coordinates) -> Floats:
        low, high = self.family.bounds(u)
        outside = (x < low) | (x > high) | np.isinf(x)
        if self.family.discrete:
            outside |= x > np.floor(x)
        value = self.unbounded(x, *u)
        if not self.family.discrete and np.isnan(value).any():
            nudged = np.clip(x, np.nextafter(low, high), np.nextafter(high, low))
            value = np.where(np.isnan(value), self.unbounded(nudged, *u), value)
        return np.where(outside, -np.inf, value)


@lru_cache(maxsize=256)
def log_density(family: Form) -> LogDensity:
    """Return the family's log-density, compiled once."""
    return LogDensity(family)
