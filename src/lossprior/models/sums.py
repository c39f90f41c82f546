"""Weighted sums over rows of one kind, as functions of a family's coordinates.

The weights may have a row for each of many samples, and so may the values. The coordinates then
have the shape (samples, probes...), and `chosen` has those samples' positions.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from math import prod
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.family import Family
from lossprior.catalogue.kernels import kernels
from lossprior.models.censoring import Kind
from lossprior.numerics.arrays import Floats, distinct_rows, floats
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.symbolic.domains import Coordinates
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.statistics import separate

_BLOCK = 1 << 15  # Values computed at a time, so that the temporaries stay in cache.
_ROWS_AT_ONCE = 1 << 12
_ROUNDING = 2e-16


def over_rows(
    term: Callable[..., Any],
    rows: Sequence[Floats],
    weights: Floats,
    u: Coordinates,
    chosen: Any = 0,
    in_logs: bool = False,
) -> Any:
    """Return the sum of weights x `term(*rows, *u)`; with `in_logs`, all three are logs."""
    if weights.ndim > 1:
        rows = [each if each.ndim == 1 else each[chosen, None] for each in rows]
        return _by_sample(term, rows, weights[chosen], u, in_logs)

    def total(rows: Sequence[Floats], weights: Floats, u: Coordinates) -> Any:
        values = term(*rows, *[each[..., None] for each in u])
        if in_logs:
            return log_sum_exp(values + weights)
        return (
            values @ weights if np.shape(values)[-1:] == weights.shape else values * weights.sum()
        )

    u = [np.asarray(each) for each in u]
    shape = u[0].shape if len(u) == 1 else np.broadcast_shapes(*(each.shape for each in u))
    if prod(shape) * len(weights) <= _BLOCK:
        return total(rows, weights, u)
    flat = [np.broadcast_to(each, shape).ravel() for each in u]
    step = max(_BLOCK // min(len(weights), _ROWS_AT_ONCE), 1)
    result = np.full(prod(shape), -np.inf if in_logs else 0.0)
    for first in range(0, len(weights), _ROWS_AT_ONCE):
        some = slice(first, first + _ROWS_AT_ONCE)
        for start in range(0, len(result), step):
            block = slice(start, start + step)
            part = total([each[some] for each in rows], weights[some], [f[block] for f in flat])
            result[block] = np.logaddexp(result[block], part) if in_logs else result[block] + part
    return result.reshape(shape)


def _by_sample(
    term: Callable[..., Any], rows: Sequence[Floats], weights: Floats, u: Any, in_logs: bool
) -> Any:
    if len(u) and u[0].ndim > 2:
        u = np.broadcast_arrays(*u)
        flat = [each.reshape(len(each), -1) for each in u]
        return _by_sample(term, rows, weights, flat, in_logs).reshape(u[0].shape)
    values = term(*rows, *(each[..., None] for each in u))
    if in_logs:
        return log_sum_exp(values + weights[:, None])
    if np.shape(values)[-1:] != weights.shape[-1:]:
        values = values * np.ones(weights.shape[-1])
    return (values @ weights[:, :, None]).reshape(len(weights), -1)


class Separation:
    """A term's statistics and their combination, compiled."""

    def __init__(self, family: Family, expression: sp.Expr) -> None:
        self.statistics, self._total = separate(expression, family.x, family.u)
        self._arguments = [*family.u, *(each.symbol for each in self.statistics)]
        self.total = compiled(self._arguments, self._total)
        self.functions = [
            compiled([family.x, *(family.u[j] for j in each.needs)], each.expression)
            for each in self.statistics
        ]
        self.is_idle = [
            not (each.needs or self._total.diff(each.symbol).has(*family.u))
            for each in self.statistics
        ]
        """Whether each statistic only adds a constant, which no posterior depends on."""
        size = len(family.u)
        self.is_nonseparable = any(
            len(each.needs) >= min(size, 2) and each.kind != "distance" for each in self.statistics
        )

    @cached_property
    def magnitude(self) -> Callable[..., Any]:
        """The sum of the sizes of the terms that cancel in `total`."""
        terms = compiled(self._arguments, list(sp.Add.make_args(sp.expand_mul(self._total))))
        return lambda *arguments: sum(map(abs, terms(*arguments)))


@lru_cache(maxsize=512)
def separation(family: Family, kind: Kind) -> Separation | None:
    """Return a kind of term split into statistics, or None where it must be summed row by row."""
    if kind == "density":
        return Separation(family, kernels(family).log_density_expression)
    if isinstance(kind, int):
        return Separation(family, kernels(family).log_cause_expression(kind))
    tails = kernels(family).log_tail_expressions
    if kind == "between" or tails is None or family.conditions:
        return None
    return Separation(family, tails[kind == "sf"])


class RowSum(ABC):
    """One kind of term, summed over weighted rows; `rows` holds one array, or two for "between"."""

    is_nonseparable = True
    """Whether it takes a pass over the rows for every combination of the parameters."""
    takes_a_pass = True
    """Whether it does so for each value of some parameter."""

    def __init__(self, family: Family, kind: Kind, rows: Sequence[Floats], weights: Floats) -> None:
        self.family, self.kind, self.rows, self.weights = family, kind, rows, weights

    @abstractmethod
    def __call__(self, u: Coordinates, extended: bool = False, chosen: Any = 0) -> Any:
        """Return the sum; with `extended`, terms that cancel do so in extended precision."""

    @abstractmethod
    def with_rounding(self, u: Coordinates, chosen: Any = 0) -> tuple[Any, Any]:
        """Return the sum, and a bound on its rounding error from the size of its terms."""


class _Separated(RowSum):
    def __init__(self, parts: Separation, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._parts, self.is_nonseparable = parts, parts.is_nonseparable
        self.takes_a_pass = any(e.needs and e.kind != "distance" for e in parts.statistics)
        self._sums: list[tuple[Any, tuple[int, ...]]] = []
        for statistic, function in zip(parts.statistics, parts.functions, strict=True):
            summed: Callable[[Coordinates, Any], Any]
            if statistic.kind == "distance" and statistic.needs and self.rows[0].ndim == 1:
                summed = _Distances(function, self.rows[0], self.weights)
            else:
                term = partial(_distance, function) if statistic.kind == "distance" else function
                in_logs = statistic.kind == "log_sum"
                weights = np.log(self.weights) if in_logs else self.weights
                summed = partial(over_rows, term, self.rows, weights, in_logs=in_logs)
            needs = statistic.needs
            self._sums.append((summed if needs else summed((), slice(None)), needs))

    def _statistics(self, u: Coordinates, chosen: Any) -> list[Any]:
        at = (chosen, ..., *[None] * (np.ndim(u[0]) - 2)) if self.weights.ndim > 1 else ()
        return [
            each([u[j] for j in needs], chosen) if needs else each[at] for each, needs in self._sums
        ]

    def __call__(self, u: Coordinates, extended: bool = False, chosen: Any = 0) -> Any:
        precise = [np.asarray(each, dtype=np.longdouble) for each in u] if extended else u
        return self._parts.total(*precise, *self._statistics(u, chosen))

    def with_rounding(self, u: Coordinates, chosen: Any = 0) -> tuple[Any, Any]:
        arguments = [*u, *self._statistics(u, chosen)]
        return self._parts.total(*arguments), _ROUNDING * self._parts.magnitude(*arguments)


def _distance(centre: Callable[..., Any], x: Floats, *u: Any) -> Any:
    return np.abs(x - centre(0.0, *u))


class _Distances:
    """The sum of |x - centre|, from running sums, in time that does not grow with the rows."""

    def __init__(self, centre: Callable[..., Any], x: Floats, weights: Floats) -> None:
        order = x.argsort()
        self._centre, self._x = centre, x[order]
        weights = np.insert(np.atleast_2d(weights)[:, order], 0, 0.0, axis=1)
        self._mass, self._moment = weights.cumsum(1), (weights * np.append(0, self._x)).cumsum(1)

    def __call__(self, u: Coordinates, chosen: Any = 0) -> Any:
        centre = self._centre(0.0, *u)
        below, mass, moment = self._x.searchsorted(centre), self._mass, self._moment
        at = np.arange(len(mass))[chosen]
        at = at.reshape(-1, *[1] * (below.ndim - 1)) if at.ndim else at
        return (
            centre * (2 * mass[at, below] - mass[at, -1]) + moment[at, -1] - 2 * moment[at, below]
        )


class _Direct(RowSum):
    def __call__(self, u: Coordinates, extended: bool = False, chosen: Any = 0) -> Any:
        method, count = kernels(self.family).log_term(self.kind), len(self.rows)
        return over_rows(
            lambda *a: method(*a[:count], a[count:]), self.rows, self.weights, u, chosen
        )

    def with_rounding(self, u: Coordinates, chosen: Any = 0) -> tuple[Any, Any]:
        value = self(u, False, chosen)
        return value, _ROUNDING * np.abs(value)


def merged(rows: Sequence[Floats], weights: Floats) -> tuple[list[Floats], Floats]:
    """Return the distinct rows in order, each with the total weight of its copies."""
    distinct, inverse = distinct_rows(rows)
    return distinct, floats(np.bincount(inverse, weights))


def row_sum(family: Family, kind: Kind, rows: Sequence[Floats], weights: Floats) -> RowSum:
    """Return the cheapest way to sum a kind of term over rows."""
    parts = separation(family, kind)
    if weights.ndim == 1 and (parts is None or parts.is_nonseparable or family.discrete):
        rows, weights = merged(rows, weights)
    if parts is None:
        return _Direct(family, kind, rows, weights)
    return _Separated(parts, family, kind, rows, weights)
