"""The map from a free vector to the parameters and back, and the program that it is part of."""

from dataclasses import dataclass, field
from math import inf
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from lossprior.export.program.arrays import Arrays
from lossprior.export.program.code import Code
from lossprior.export.program.functions import where
from lossprior.numerics.arrays import Floats
from lossprior.symbolic import functions as fn
from lossprior.symbolic.domains import Domain, slope, substitute
from lossprior.symbolic.logs import log_of

FAR = 1e15  # Stands for a limit that is absent only at some parameter values.


@dataclass
class Chart:
    """Code from a `point` of R^d to the `values` of the parameters, and from `stated` ones back.

    Attributes
    ----------
    coordinates
        Each symbol in which the density is written, and the same quantity given `stated`.
    log_jacobian
        The log of the determinant of the derivative of `values` by `point`.
    recovered
        The point, given `stated`. It is not finite outside the parameter space.
    """

    code: Code
    point: sp.Symbol
    stated: sp.Symbol
    values: sp.Expr = sp.S.Zero
    recovered: sp.Expr = sp.S.Zero
    log_jacobian: sp.Expr = sp.S.Zero
    coordinates: dict[sp.Expr, sp.Expr] = field(default_factory=dict)

    @classmethod
    def of_size(cls, size: int, n_values: int | None = None) -> "Chart":
        """Return an empty chart, with code of its own."""
        code = Code()
        return cls(code, code.symbol("point", (size,)), code.symbol("stated", (n_values or size,)))

    @np.errstate(all="ignore")
    def at(self, point: Floats, *outputs: sp.Expr) -> list[Any]:
        """Return the outputs' values at a point."""
        return Arrays().run(self.code, outputs, {self.point: point})

    @np.errstate(all="ignore")
    def point_of(self, values: Floats) -> Floats:
        """Return the point that has these parameter values."""
        return Arrays().run(self.code, [self.recovered], {self.stated: values})[0]

    def bent(self, v: sp.Expr, low: Any, high: Any, width: Any) -> sp.Expr:
        """Return v, bent smoothly into (low, high) and left alone well inside."""
        u, low, high = v, sp.S(low), sp.S(high)
        if low != -inf:
            gap = self.code.formula(low - v) / width
            u += width * fn.softplus(gap)
            self.log_jacobian -= fn.softplus(gap)
        if high != inf:
            gap = self.code.formula(v - high) / width
            u -= width * fn.softplus(gap)
            self.log_jacobian -= fn.softplus(gap)
        if low != -inf and high != inf:
            self.log_jacobian += fn.log1mexp(self.code.formula(low - high) / width)
        return self.code.formula(u, "coordinate")

    def unbent(self, u: sp.Expr, low: Any, high: Any, width: Any) -> sp.Expr:
        """Invert `bent`."""
        v = u
        if sp.S(low) != -inf:
            v += width * fn.log1mexp(self.code.formula(low - u) / width)
        if sp.S(high) != inf:
            v -= width * fn.log1mexp(self.code.formula(u - high) / width)
        return v

    def in_domain(self, u: sp.Expr, domain: Domain) -> sp.Expr:
        """Return the value at a domain's coordinate, and count its slope in the Jacobian."""
        self.log_jacobian += log_of(slope(u, *domain.ends()))
        return value_at(u, domain)


def value_at(u: sp.Expr, domain: Domain) -> sp.Expr:
    """Return `Domain.value` as an expression."""
    symbol = sp.Dummy()
    return substitute(symbol, symbol, u, *domain.ends())


def coordinate_of(code: Code, value: sp.Expr, domain: Domain) -> sp.Expr:
    """Return `Domain.coordinate` as an expression."""
    low, high = domain.ends()
    above = sp.log(code.formula(value - low)) if low.is_finite else 0
    below = sp.log(code.formula(high - value)) if high.is_finite else 0
    return value if domain.is_line else above - below


def clipped_coordinate(code: Code, value: sp.Expr, domain: Domain) -> sp.Expr:
    """Return a value's coordinate, or `FAR` on either side if it lies beyond the domain."""
    value = code.formula(value, "edge")
    low, high = domain.ends()
    inside = value if domain.is_line else sp.S.Zero
    inside += sp.log(value - low) if low.is_finite else 0
    inside -= sp.log(high - value) if high.is_finite else 0
    inside = where(value < (high if high.is_finite else FAR), inside, FAR)
    return code.formula(where(value > (low if low.is_finite else -FAR), inside, -FAR), "limit")


def robust_spread(points: Floats, most: Any = 1.0) -> tuple[Floats, Floats]:
    """Return the middle of some draws, and a root of their covariance that heavy tails spare.

    No scale exceeds `most`, so that a sampler starts at ordinary values even in a vague prior.
    """
    points = points[np.isfinite(points).all(1)]
    low, middle, high = np.quantile(points, [0.25, 0.5, 0.75], axis=0)
    scores = special.ndtri((points.argsort(0).argsort(0) + 0.5) / len(points))
    correlation = np.atleast_2d(np.corrcoef(scores.T)) + 1e-6 * np.eye(len(middle))
    scales = np.clip((high - low) / 1.35, 1e-300, most)
    return middle, scales[:, None] * np.linalg.cholesky(correlation)


@dataclass(frozen=True)
class Density:
    """What one kind of construction provides.

    Attributes
    ----------
    log_kernel
        The log-density of the parameters, in the chart's coordinates, short of any constant.
    centre, root
        A typical point, and a root of the covariance around it; a vector stands for a diagonal.
        A matrix may cover only the first entries, if the others are standardised already.
    """

    chart: Chart
    log_kernel: sp.Expr
    centre: Floats
    root: Floats
