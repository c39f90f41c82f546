"""A family's density, tails, quantiles and moments as NumPy functions of its coordinates.

Callers silence NumPy's floating-point warnings: infinities are part of the arithmetic here.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.density import at_full_shape, log_density
from lossprior.catalogue.form import Form
from lossprior.catalogue.integrated_tails import IntegratedTails
from lossprior.catalogue.inversion import Inversion, by_shape
from lossprior.catalogue.numerical import OVERFLOW, integrator
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.domains import Coordinates, Domain
from lossprior.symbolic.logs import log_complement
from lossprior.symbolic.stable import log1mexp, mended

_CANCELLING = 1e-4  # A smaller difference between log cdfs near 0 keeps under twelve digits.
_NARROW = 1e-5  # An interval with less of its tail's mass than this is better done by density.


class Kernels:
    """Each function takes `u`: the family's coordinates, then any unset constants."""

    def __init__(self, family: Form) -> None:
        self.family = family
        self.log_density = log_density(family)
        self.log_density_expression = self.log_density.expression

    def _declared(self, text: str, *leading: sp.Symbol) -> Callable[..., Any]:
        family = self.family
        return at_full_shape(family, family.stable(family.expression(text, *leading)), *leading)

    @cached_property
    def log_tail_expressions(self) -> tuple[sp.Expr, sp.Expr] | None:
        """The stable log cdf and log survival, if the family declares either."""
        family, declaration = self.family, self.family.declaration
        below, above = (
            None if text is None else family.stable(sp.log(family.expression(text), evaluate=False))
            for text in (declaration.cdf, declaration.sf)
        )
        if below is None:
            return None if above is None else (log_complement(above), above)
        return below, log_complement(below) if above is None else above

    @cached_property
    def _log_tails(self) -> list[Callable[..., Any]]:
        family = self.family
        if self.log_tail_expressions:
            return [at_full_shape(family, each, family.x) for each in self.log_tail_expressions]
        return [lambda x, *u, side=side: integrated(family, x, u)[side] for side in (0, 1)]

    def _log_tail(self, upper: bool, x: Floats, u: Coordinates) -> Floats:
        x = np.floor(x) if self.family.discrete else x
        return self._held(upper, x, u, self._log_tails[upper](x, *u))

    def _held(self, upper: bool, x: Floats, u: Coordinates, value: Floats) -> Floats:
        """Return a log tail's formula inside the support, and its limits outside."""
        low, high = self.family.bounds(u)
        if self.family.discrete:
            x, low = np.floor(x), np.ceil(low) - 1
        value = np.asarray(np.minimum(value, 0.0))
        at_low, at_high = (0.0, -np.inf) if upper else (-np.inf, 0.0)
        is_below = x < low if self.family.declaration.atom == 0 else x <= low
        for is_outside, limit in ((x >= high, at_high), (is_below, at_low)):
            value = np.where(is_outside, limit, value) if np.any(is_outside) else value
        return value

    def log_cdf(self, x: Floats, u: Coordinates) -> Floats:
        """Return log P(X <= x)."""
        return self._log_tail(False, x, u)

    def log_sf(self, x: Floats, u: Coordinates) -> Floats:
        """Return log P(X > x)."""
        return self._log_tail(True, x, u)

    def _log_cdfs(self, low: Floats, high: Floats, u: Coordinates) -> tuple[Floats, Floats]:
        """Return the log cdf at both ends; once at each end that intervals in a row share."""
        is_row = np.ndim(low) == 1 and np.shape(high) == np.shape(low)
        if not (is_row and all(np.shape(each)[-1:] == (1,) for each in u)):
            return self.log_cdf(low, u), self.log_cdf(high, u)
        edges, places = np.unique(np.append(low, high), return_inverse=True)
        logs = self.log_cdf(edges, u)
        return logs[..., places[: len(low)]], logs[..., places[len(low) :]]

    def log_between(self, low: Floats, high: Floats, u: Coordinates) -> Floats:
        """Return log P(low < X <= high), from whichever tail keeps its digits."""
        if self.log_tail_expressions:
            part, whole = self._log_cdfs(low, high, u)
            if (is_upper := (part > -0.01) & (whole - part < _CANCELLING)).any():
                whole = mended(whole, lambda x, *u: self.log_sf(x, u), is_upper, low, *u)
                part = mended(part, lambda x, *u: self.log_sf(x, u), is_upper, high, *u)
        else:  # One integration gives both tails at both ends.
            ends = np.stack(np.broadcast_arrays(low, high, *u)[:2])
            found = integrated(self.family, np.floor(ends) if self.family.discrete else ends, u)
            below, above = (self._held(side, ends, u, found[side]) for side in (False, True))
            whole, part = np.where(below[0] > -0.01, above, below[::-1])
        log_share = part - whole
        value = np.where(whole == -np.inf, whole, whole + log1mexp(log_share))
        domain = Domain(self.family.support.low, self.family.support.high)
        start, end = domain.coordinate(low), domain.coordinate(high)
        narrow = (log_share > -_NARROW) | (end - start < _NARROW**1.5 * (not domain.is_line))
        if self.family.discrete or self.family.conditions or not narrow.any():
            return value
        middle = (start + end) / 2
        by_density = self.log_density(domain.value(middle), u) + domain.log_slope(middle)
        return np.where(narrow & np.isfinite(middle), by_density + np.log(end - start), value)

    def log_cause_expression(self, cause: int) -> sp.Expr:
        """Return the stable log-density of a failure from one of several competing causes."""
        family = self.family
        return family.stable(family.expression([*family.declaration.by_cause.values()][cause]))

    def log_term(self, kind: str | int) -> Callable[..., Floats]:
        """Return the kernel that is "log_" and this name, or the log-density of this cause."""
        if isinstance(kind, str):
            return getattr(self, f"log_{kind}")
        function = at_full_shape(self.family, self.log_cause_expression(kind), self.family.x)
        return lambda x, u: function(x, *u)

    @cached_property
    def _quantile(self) -> Callable[..., Any] | None:
        text = self.family.declaration.quantile
        return self._declared(text, *sp.symbols("log_p log_q", negative=True)) if text else None

    def quantile(self, log_p: Floats, log_q: Floats, u: Coordinates) -> Floats:
        """Return the point with log probability `log_p` at or below it, and `log_q` above."""
        found = (
            self._quantile(log_p, log_q, *u)
            if self._quantile
            else by_shape(self._solve, self.family, log_p, log_q, u)
        )
        if np.all(log_p + log_q > -np.inf) and np.shape(found) == np.broadcast(log_p, *u, 0).shape:
            return np.array(found, dtype=np.float64)
        low, high = self.family.bounds(u)
        return np.where(log_p == -np.inf, low, np.where(log_q == -np.inf, high, found))

    def _solve(self, log_p: Floats, log_q: Floats, u: Coordinates) -> Floats:
        if self.log_tail_expressions or self.family.discrete:
            return Inversion(self, log_p, log_q, u).solved()
        return IntegratedTails(self.family, u).quantile(log_p, log_q)

    @cached_property
    def _moments(self) -> list[Callable[..., Any]]:
        declaration = self.family.declaration
        if declaration.mean and declaration.variance:
            return [self._declared(declaration.mean), self._declared(declaration.variance)]
        moments = integrator(self.family).moments
        return [lambda *u: moments(u)[0], lambda *u: moments(u)[1]]

    def mean(self, u: Coordinates) -> Floats:
        """Return the mean, which is infinite where there is none."""
        return self._moments[0](*u)

    def variance(self, u: Coordinates) -> Floats:
        """Return the variance, which is infinite where there is none."""
        return self._moments[1](*u)


def integrated(family: Form, x: Floats, u: Coordinates) -> tuple[Floats, Floats]:
    """Return the log cdf and the log survival inside the support, from the density alone."""
    if family.discrete:
        return integrator(family).count_tails(x, u)
    logs = (np.abs(e) for e, domain in zip(u, family.domains, strict=False) if not domain.is_line)
    is_held: Any = reduce(np.maximum, logs, 0.0) < OVERFLOW
    if np.all(is_held):
        return IntegratedTails(family, u).log_tails(x)
    x, is_held, *u = np.broadcast_arrays(x, is_held, *u)
    tails = np.full((2, *x.shape), np.nan)
    if is_held.any():
        tails[:, is_held] = integrated(family, x[is_held], [each[is_held] for each in u])
    return tails[0], tails[1]


@lru_cache(maxsize=256)
def kernels(family: Form) -> Kernels:
    """Return the family's kernels; each is compiled on first use."""
    return Kernels(family)
