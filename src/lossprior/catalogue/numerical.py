"""Integrals under a family's density, for families that have no closed form."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp
from scipy import special

from lossprior.catalogue.symmetry import distinct_members
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, distinct_rows
from lossprior.numerics.lines import Peaks, around, locate, log_sum_exp
from lossprior.numerics.support import Support
from lossprior.symbolic.domains import Coordinates, slope, substitute
from lossprior.symbolic.logs import stabilise
from lossprior.symbolic.numpy_code import compiled

if TYPE_CHECKING:
    from lossprior.catalogue.family import Family

CORNERS = (sp.Abs, sp.Piecewise, sp.Max, sp.Min, sp.sign)
MAX_LISTED = 20_000
STEP = 1 / 10
_FINE_STEPS = (1 / 20, 1 / 60)
_TOLERANCE = 1e-9
_BLOCK = 512

# A sum over counts is listed at first and integrated from there on. The handover is so smooth
# that the two parts add up exactly.
_LISTED = np.arange(66.0)
_HANDOVER, _HANDOVER_WIDTH = 32.0, 4.2

Rule = tuple[Floats, Floats]
Reduction = Callable[[Floats, Floats, list[Floats]], Floats]


class Integrator:
    """Nodes and log weights under the density, for many parameter values at once.

    Nodes are in a variable y: x itself for counts, and otherwise the coordinate of x on the
    support, in which no node overflows.
    """

    def __init__(self, family: "Family") -> None:
        self.family = family
        self.y = sp.Dummy("y", real=True)
        low, high = family.ends
        log_slope = 0 if family.discrete else sp.log(slope(self.y, low, high))
        self._log_density = self.function(family.log_density + log_slope)
        self.has_corner = family.log_density.has(*CORNERS)

    def _rewritten(self, expression: sp.Expr) -> sp.Expr:
        family = self.family
        if not family.discrete:
            expression = substitute(expression, family.x, self.y, *family.ends)
        return family.stable(expression)

    def _compiled(self, expressions: Any) -> Callable[..., Any]:
        return compiled(
            [self.family.x if self.family.discrete else self.y, *self.family.u], expressions
        )

    def function(self, expressions: Any) -> Callable[..., Any]:
        """Compile an expression in x and the parameters, or a list, as a function of (y, *u)."""
        many = isinstance(expressions, list)
        return self._compiled(
            list(map(self._rewritten, expressions)) if many else self._rewritten(expressions)
        )

    @cached_property
    def scores(self) -> Callable[..., Any]:
        """The log-density's derivatives by the coordinates, as a function of (y, *u)."""
        family = self.family
        if not family.conditions:
            log_density = self._rewritten(family.log_density)
            return self._compiled([stabilise(log_density.diff(each)) for each in family.u])
        # Here y moves with the parameters, so x must be held still while they change.
        parameters = zip(family.symbols, family.u, family.domains, strict=True)
        return self.function(
            [family.log_density.diff(s) * slope(u, *d.ends()) for s, u, d in parameters]
        )

    def log_f(self, y: Floats, u: list[Floats]) -> Floats:
        """Return the log-density of y, for coordinates as columns."""
        shape = np.broadcast_shapes(y.shape, u[0].shape) if u else (1, *y.shape[-1:])
        values = np.broadcast_to(self._log_density(y, *u), shape)
        return np.where(values < np.inf, values, -np.inf)

    def peaks(self, u: list[Floats]) -> Peaks:
        """Return where the density of y peaks, for coordinates as columns."""
        reach = 2 * np.ceil(4 + 0.55 * _size(u)) + (30 if self.family.fixed else 0)
        return locate(lambda y: self.log_f(y, u), reach, 1e-9 if self.has_corner else 0.5)

    def _counts_from(self, first: Any, direction: int, u: list[Floats], step: float) -> Rule:
        """Return the rule for the counts from `first` on, to the end of the support."""
        low, high = self.family.bounds(u)
        room = high - first if direction > 0 else first - low
        if np.isfinite(room).all():
            if np.max(room) > MAX_LISTED:
                raise InputError(
                    f"A family of your own may have {MAX_LISTED:,} values on a bounded support. "
                    "Use a built-in family, or a continuous one."
                )
            offsets = np.arange(max(np.max(room), 0) + 1)
            x = first + direction * offsets
            return x, np.where(offsets <= room, self.log_f(x, u), -np.inf)

        def log_rest(log_offset: Floats) -> Floats:
            offset = np.exp(np.minimum(log_offset, 700))
            share = special.log_ndtr((offset - _HANDOVER) / _HANDOVER_WIDTH)
            value = self.log_f(first + direction * offset, u) + share + log_offset
            return np.where(log_offset < 700, value, -np.inf)

        log_offsets, log_weights = around(locate(log_rest, 10.0, 0.5), min(1.5 * step, 1 / 13))
        listed = first + direction * _LISTED
        head = self.log_f(listed, u) + special.log_ndtr((_HANDOVER - _LISTED) / _HANDOVER_WIDTH)
        rest = first + direction * np.exp(np.minimum(log_offsets, 700))
        x = np.concatenate([np.broadcast_to(listed, head.shape), rest], axis=-1)
        return x, np.concatenate([head, log_rest(log_offsets) + log_weights], axis=-1)

    def _rule(self, u: list[Floats], step: float) -> Rule:
        if not self.family.discrete:
            y, log_weights = around(self.peaks(u), step)
            return y, log_weights + self.log_f(y, u)
        low, high = self.family.bounds(u)
        if np.isfinite(low).all():
            return self._counts_from(np.ceil(low), 1, u, step)
        if np.isfinite(high).all():
            return self._counts_from(np.floor(high), -1, u, step)
        halves = self._counts_from(-1.0, -1, u, step), self._counts_from(0.0, 1, u, step)
        y, log_weights = (np.concatenate(parts, axis=-1) for parts in zip(*halves, strict=True))
        return y, log_weights

    def _from_origin(self, u: list[Floats]) -> Rule:
        """Return a rule for a density with an edge near y = 0 and a tail that is far longer."""
        reach = max(6 + 1.2 * _size(u), 45 if self.family.support == Support() else 0)
        t = np.arange(-reach, reach + 1e-9, 1 / 7)
        y = np.sinh(t)
        return y, np.log(np.cosh(t) / 7) + self.log_f(y, u)

    def masses(self, u: Coordinates) -> Floats:
        """Return the density's integral at each parameter value."""
        columns = [np.reshape(each, (-1, 1)) for each in u]
        return np.exp(log_sum_exp(self._rule(columns, STEP / 10)[1]))

    def integrate(self, reduce: Reduction, u: Coordinates, size: int = 1) -> Floats:
        """Return `reduce(y, log_weights, u)`, of shape (rows, size), at every parameter value.

        The rule is refined until it gives the density a mass of 1; NaN marks where it never does.
        """
        shape = np.broadcast_shapes(*map(np.shape, u))
        result = np.full((int(np.prod(shape)), size), np.nan)
        rules: list[Callable[[list[Floats]], Rule]] = [
            partial(self._rule, step=step) for step in _FINE_STEPS
        ]
        if not self.family.discrete:
            rules.insert(1, self._from_origin)
        for rows, columns in blocks(u, shape):
            for attempt, rule in enumerate(rules):
                y, log_weights = rule(columns)
                error = np.abs(log_sum_exp(log_weights))
                values = reduce(y, log_weights, columns)
                good = error < (_TOLERANCE if attempt < len(rules) - 1 else 1e-7)
                good &= ~np.isnan(values).any(-1)
                result[rows[good]] = values[good]
                retry = ~good & (error < (1.0 if attempt == 0 else 1e-3))
                if not retry.any():
                    break
                rows, columns = rows[retry], [each[retry] for each in columns]
        return result.reshape(*shape, size)

    @cached_property
    def _x_and_log_size(self) -> Callable[..., Any]:
        return self.function([self.family.x, sp.log(abs(self.family.x))])

    def moments(self, u: Coordinates) -> tuple[Floats, Floats]:
        """Return the mean and the variance; each is infinite where its integral does not end."""

        def reduce(y: Floats, log_weights: Floats, u: list[Floats]) -> Floats:
            x, log_size = self._x_and_log_size(y, *u)
            mean = np.nansum(np.sign(x) * np.exp(log_weights + log_size), -1, keepdims=True)
            log_spread = np.where(np.isfinite(x), np.log(np.abs(x - mean)), log_size)
            variance = np.nansum(np.exp(log_weights + 2 * log_spread), -1)
            held = log_weights > -np.inf
            ends = np.stack([held.argmax(-1), held.shape[-1] - 1 - held[:, ::-1].argmax(-1)], -1)
            is_open = np.isinf(np.stack(np.broadcast_arrays(*self.family.bounds(u), mean)[:2], -1))
            finite = []
            for terms in (log_weights + log_size, log_weights + 2 * log_spread):
                known = np.fmax(terms, -np.inf)
                fallen = np.take_along_axis(known, ends, -1) < known.max(-1, keepdims=True) - 10
                finite.append((fallen | ~is_open[:, 0]).all(-1))
            return np.where(np.transpose(finite), np.stack([mean[:, 0], variance], -1), np.inf)

        members = distinct_members(self.family, u)
        both, unit = self.integrate(reduce, members.u, 2).reshape(-1, 2), np.exp(members.log_unit)
        return members.shift + unit * both[members.rows, 0], unit * unit * both[members.rows, 1]

    def count_tails(self, x: Floats, u: Coordinates) -> tuple[Floats, Floats]:
        """Return a discrete family's log cdf and log survival at points inside the support."""
        (x, *u), inverse = distinct_rows([x, *u])
        below, above = np.empty((2, len(x)))
        for rows, (count, *columns) in blocks([x, *u], x.shape):
            above[rows] = log_sum_exp(self._counts_from(count + 1, 1, columns, STEP)[1])
            below[rows] = np.log(-np.expm1(np.minimum(above[rows], 0)))
            if np.all(count - self.family.bounds(columns)[0] < MAX_LISTED / 10):
                below[rows] = log_sum_exp(self._counts_from(count, -1, columns, STEP)[1])
        return below[inverse], above[inverse]


def _size(u: list[Floats]) -> float:
    """Return the log of how extreme a width these coordinates could give a density."""
    return min(max((np.nan_to_num(np.abs(each)).max() for each in u), default=0.0), 300)


def blocks(
    arrays: Coordinates, shape: tuple[int, ...], step: int = _BLOCK
) -> Iterator[tuple[Any, list[Floats]]]:
    """Yield row numbers, and the flattened arrays as columns, a few hundred rows at a time."""
    flat = [np.broadcast_to(each, shape).reshape(-1, 1) for each in arrays]
    size = int(np.prod(shape))
    for start in range(0, size, step):
        rows = np.arange(start, min(start + step, size))
        yield rows, [each[rows] for each in flat]


@lru_cache(maxsize=256)
def integrator(family: "Family") -> Integrator:
    """Return the family's integrator, compiled once."""
    return Integrator(family)
