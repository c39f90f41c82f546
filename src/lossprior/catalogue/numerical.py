"""Integrals under a family's density, for families that have no closed form."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from lossprior.catalogue.features import CORNERS, components, corners
from lossprior.catalogue.form import Form
from lossprior.catalogue.symmetry import distinct_members
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, distinct_rows
from lossprior.numerics.distributions.support import Support
from lossprior.numerics.optimise.lines import Peaks, between, locate, log_sum_exp, widths_at
from lossprior.numerics.optimise.roots import newton_root
from lossprior.symbolic.domains import Coordinates, coordinate_between, slope, substitute
from lossprior.symbolic.logs import stabilise
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.stable import log1mexp

MAX_LISTED = 20_000
STEP = 1 / 10
_FINE_STEPS = (1 / 20, 1 / 60)
_FIRST_STEP, _FIRST_TOLERANCE = 1 / 9, 1e-12  # It is enough for most smooth densities.
_TOLERANCE = 3e-10
_BLOCK = 128
_MOST_CLIMBS = 24
_MANY = 200  # For more members than this, climbing to the peak is cheaper than searching.
OVERFLOW = 750.0  # No search helps a member whose parameters floating point cannot hold.
_SMALL_TAIL = -7.0  # The log of a chance that, as 1 less the rest, would lose three digits.

# A sum over counts is listed at first and integrated from there on. The handover is so smooth
# that the two parts add up exactly.
_LISTED = np.arange(66.0)
_HANDOVER, _HANDOVER_WIDTH = 32.0, 4.2

# Most counts need no search for their peak: one fixed rule of the same kind serves them all.
_SHORT_LISTED, _SHORT_STEP, _SHORT_REACHES = np.arange(26.0), 0.08, (7.0, 15.0)

Rule = tuple[Floats, Floats]
Reduction = Callable[[Floats, Floats, list[Floats]], Floats]


class Integrator:
    """Nodes and log weights under the density, for many parameter values at once.

    Nodes are in a variable y: x itself for counts, and otherwise the coordinate of x on the
    support, in which no node overflows.
    """

    def __init__(self, family: Form) -> None:
        self.family = family
        self.y = sp.Dummy("y", real=True)
        low, high = family.ends
        log_slope = 0 if family.discrete else sp.log(slope(self.y, low, high))
        self._log_density_expression = self._rewritten(family.log_density + log_slope)
        self._log_density = self._compiled(self._log_density_expression)
        self.has_corner = family.log_density.has(*CORNERS)
        self.corners = [] if family.discrete else corners(family.log_density, family.x)
        self._corners = compiled(family.symbols, self.corners)
        humps = [] if family.discrete else components(family.log_density, family.x)
        self._humps = [self.function(each + log_slope) for each in humps]
        self.is_one_hump = not (self.corners or humps)
        # On a bounded support, each end may make a peak of its own in y.
        is_open = (high - low).is_infinite and not family.conditions
        self._is_climbable = bool(self.is_one_hump and is_open and not self.has_corner)

    def _rewritten(self, expression: sp.Expr) -> sp.Expr:
        family = self.family
        if not family.discrete:
            expression = substitute(expression, family.x, self.y, *family.ends)
        return family.stable(expression)

    def _compiled(self, expressions: Any) -> Callable[..., Any]:
        family = self.family
        variable = family.x if family.discrete else self.y
        return compiled([variable, *family.u, *family.unset], expressions)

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

    def log_f(self, y: Floats, u: list[Floats], part: Any = None) -> Floats:
        """Return the log-density of y, or of one `part` of it, for coordinates as columns."""
        shape = np.broadcast_shapes(y.shape, u[0].shape) if u else (1, *y.shape[-1:])
        values = np.broadcast_to((part or self._log_density)(y, *u), shape)
        return np.where(values < np.inf, values, -np.inf)

    @cached_property
    def _fall_and_bend(self) -> Callable[..., Any]:
        slope = self._log_density_expression.diff(self.y)
        return self._compiled([-stabilise(slope), -stabilise(slope.diff(self.y))])

    def summits(self, u: Coordinates) -> Floats:
        """Return where a smooth density of y peaks, to full precision, at flat coordinates."""
        u, steps = np.broadcast_arrays(*u), iter(range(_MOST_CLIMBS))

        def fall(y: Floats, rows: Any) -> tuple[Floats, Floats]:
            if next(steps, None) is None:  # The few absurd members that are left give NaN.
                return y * np.nan, y
            value, bend = self._fall_and_bend(y, *(each[rows] for each in u))
            return np.where(np.isnan(value), np.sign(y), value), bend + 0 * y

        return newton_root(fall, np.zeros(len(u[0])), 1.0)

    def corners_at(self, u: Coordinates) -> list[Any]:
        """Return the values of x at which the density is not smooth."""
        return self._corners(*self.family.values(u))

    def marks(self, u: list[Floats]) -> list[Peaks]:
        """Return the highest peak of the density of y, then any others, then its corners."""
        reach = 2 * np.ceil(4 + 0.55 * self._size(u)) + (30 if self.family.fixed else 0)
        if self._is_climbable and u and len(u[0]) > _MANY:
            centre = self.summits([each[:, 0] for each in u])
            height = self.log_f(centre[:, None], u)[:, 0]
            peak = np.array([centre, height, *widths_at(partial(self.log_f, u=u), centre, reach)])
            if (lost := np.flatnonzero(~np.isfinite(height))).size:
                peak[:, lost] = locate(partial(self.log_f, u=[e[lost] for e in u]), reach, 0.5)
            return [Peaks(*peak)]
        flatness = 1e-9 if self.has_corner and not self.corners else 0.5
        found = [
            locate(partial(self.log_f, u=u, part=each), reach, flatness)
            for each in self._humps or [self._log_density]
        ]
        if self._humps:
            heights = np.array([each.height for each in found])
            order = np.argsort(-heights - np.log([e.left + e.right for e in found]), axis=0)
            found = [Peaks(*e) for e in np.take_along_axis(np.array(found), order[:, None], 0)]
        first = found[0]
        for x in self.corners_at(u):
            y = np.ravel(coordinate_between(x, *self.family.bounds(u)))
            y = np.where(np.isfinite(y), y, first.centre)
            found.append(Peaks(y, first.height, *widths_at(partial(self.log_f, u=u), y, reach)))
        return found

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
            # Between the first few counts the formula may mean nothing, and has no share.
            return np.where((log_offset > 0) & (log_offset < 700), value, -np.inf)

        marks = [peak := locate(log_rest, 10.0, 0.5)]
        if np.any(peak.centre > np.log(4 * _HANDOVER)):  # The handover is then a feature too.
            ones = np.ones_like(peak.centre)
            marks.append(Peaks(np.log(_HANDOVER) * ones, ones, ones / 8, ones / 8))
        log_offsets, log_weights = between(marks, 1.4 * step)
        listed = first + direction * _LISTED
        head = self.log_f(listed, u) + special.log_ndtr((_HANDOVER - _LISTED) / _HANDOVER_WIDTH)
        rest = first + direction * np.exp(np.minimum(log_offsets, 700))
        x = np.concatenate([np.broadcast_to(listed, head.shape), rest], axis=-1)
        return x, np.concatenate([head, log_rest(log_offsets) + log_weights], axis=-1)

    def _rule(self, u: list[Floats], step: float) -> Rule:
        if not self.family.discrete:
            y, log_weights = between(self.marks(u), step)
            return y, log_weights + self.log_f(y, u)
        low, high = self.family.bounds(u)
        if np.isfinite(low).all():
            return self._counts_from(np.ceil(low), 1, u, step)
        if np.isfinite(high).all():
            return self._counts_from(np.floor(high), -1, u, step)
        halves = self._counts_from(-1.0, -1, u, step), self._counts_from(0.0, 1, u, step)
        y, log_weights = (np.concatenate(parts, axis=-1) for parts in zip(*halves, strict=True))
        return y, log_weights

    def _counts_up_to(self, log_reach: float, u: list[Floats]) -> Rule:
        rest = np.exp(np.arange(1.1, log_reach, _SHORT_STEP))
        shares = special.log_ndtr(np.append(14 - _SHORT_LISTED, rest - 14) / 1.6)
        shares[len(_SHORT_LISTED) :] += np.log(_SHORT_STEP * rest)
        x = self.family.support.low + np.append(_SHORT_LISTED, rest)[None]
        return x, shares + self.log_f(x, u)

    def _from_origin(self, u: list[Floats]) -> Rule:
        """Return a rule for a density with an edge near y = 0 and a tail that is far longer."""
        reach = max(6 + 1.2 * self._size(u), 45 if self.family.support == Support() else 0)
        t = np.arange(-reach, reach + 1e-9, 1 / 7)
        y = np.sinh(t)
        return y, np.log(np.cosh(t) / 7) + self.log_f(y, u)

    def masses(self, u: Coordinates) -> Floats:
        """Return the density's integral at each parameter value."""
        columns = [np.reshape(each, (-1, 1)) for each in u]
        return np.exp(log_sum_exp(self._rule(columns, STEP / 10)[1]))

    def integrate(
        self, reduce: Reduction, u: Coordinates, size: int = 1, rough: bool = False
    ) -> Floats:
        """Return `reduce(y, log_weights, u)`, of shape (rows, size), at every parameter value.

        The rule is refined until it gives the density a mass of 1; NaN marks where it never does.
        If `rough`, the first rule must do, and need give only three digits.
        """
        shape = np.broadcast_shapes(*map(np.shape, u))
        result = np.full((int(np.prod(shape)), size), np.nan)
        rules: list[Callable[[list[Floats]], Rule]] = [
            partial(self._rule, step=step) for step in _FINE_STEPS
        ]
        support, n_guesses = self.family.support, 1
        if not support.discrete:
            rules.insert(1, self._from_origin)
            rules, n_guesses = [partial(self._rule, step=_FIRST_STEP), *rules], 2
        elif support.low > -np.inf and support.high == np.inf:
            rules = [partial(self._counts_up_to, each) for each in _SHORT_REACHES] + rules
            n_guesses = len(_SHORT_REACHES)
        rules, loosest = (rules[:1], 1e-3) if rough and not support.discrete else (rules, 1e-7)
        for rows, columns in blocks(u, shape):
            for attempt, rule in enumerate(rules):
                y, log_weights = rule(columns)
                error = np.abs(log_sum_exp(log_weights))
                values = reduce(y, log_weights, columns)
                is_rough = (error > _FIRST_TOLERANCE) & (
                    attempt == 0 and len(rules) > 1 and not support.discrete
                )
                is_rough |= error > (_TOLERANCE if attempt < len(rules) - 1 else loosest)
                good = ~(is_rough | np.isnan(error) | np.isnan(values).any(-1))
                result[rows[good]] = values[good]
                # Where the density is integrated to rounding, a finer rule would fail as well.
                retry = ~good & ~(error < 1e-14) & ((error < 1e-3) | (attempt < n_guesses))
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
        # One count outside it would choose the rule for all the others.
        x = np.clip(np.where(np.isinf(x), 0.0, x), *self.family.bounds(u))
        (x, *u), inverse = distinct_rows([x, *u])
        below, above = np.empty((2, len(x)))
        for rows, (count, *columns) in blocks([x, *u], x.shape):
            is_listed = np.all(count - self.family.bounds(columns)[0] < MAX_LISTED / 10)
            if is_listed:
                below[rows] = log_sum_exp(self._counts_from(count, -1, columns, STEP)[1])
                above[rows] = log1mexp(below[rows])
            # Only a small upper tail needs a sum of its own, which is far slower.
            far = ~(above[rows] > _SMALL_TAIL) if is_listed else np.ones(len(rows), dtype=bool)
            if far.any():
                rule = self._counts_from(count[far] + 1, 1, [each[far] for each in columns], STEP)
                above[rows[far]] = log_sum_exp(rule[1])
            if not is_listed:
                below[rows] = log1mexp(above[rows])
        return below[inverse], above[inverse]

    def _size(self, u: list[Floats]) -> float:
        """Return the log of how extreme a width these coordinates could give a density."""
        pairs = zip(self.family.domains, map(np.abs, u), strict=True)
        sizes = (np.fmin(e, 2 * np.log1p(e) + 10) if d.is_line else e for d, e in pairs)
        return min(max((each[each < OVERFLOW].max(initial=0) for each in sizes), default=0), 300)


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
def integrator(family: Form) -> Integrator:
    """Return the family's integrator, compiled once."""
    return Integrator(family)
