"""Quantiles from a family's cdf, where it has no formula for them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossprior.catalogue.form import Form
from lossprior.catalogue.integrated_tails import tail_excess
from lossprior.catalogue.symmetry import distinct_members
from lossprior.numerics.arrays import Floats, distinct_rows
from lossprior.numerics.interpolation.chebyshev import at_many
from lossprior.numerics.optimise.roots import least_integer, newton_root, rising_root
from lossprior.symbolic.domains import Coordinates, Domain, coordinate_between, value_between
from lossprior.symbolic.stable import log1mexp

COUNTABLE = 1e12  # Beyond this, rounding hides single counts.
_OVERFLOW = 1e307  # A root here is only the jump to a mass at infinity.
_MANY = 100


class Inversion:
    """Points with log probability `log_p` at or below them, and `log_q` above, at coordinates `u`.

    Inner methods take the rows that are still unsolved.
    """

    def __init__(self, kernels: Any, log_p: Floats, log_q: Floats, u: Coordinates) -> None:
        self._kernels, self._family = kernels, kernels.family
        self._members = members = distinct_members(self._family, u)
        (self._log_p, self._log_q, rows), self._inverse = distinct_rows(
            [log_p, log_q, members.rows]
        )
        self._u, self._lower = [each[rows] for each in members.u], self._log_p < self._log_q
        self._low, high = (np.broadcast_to(end, rows.shape) for end in self._family.bounds(self._u))
        self._high = high + self._family.discrete  # Count k stands for the values from k to k + 1.

    def _tails(self, x: Floats, rows: Any) -> tuple[Floats, Floats]:
        """Return the log cdf and the log survival, from the one that will be the smaller."""
        lower, tail = self._lower[rows], np.empty(len(x))
        for side, log_tail in ((lower, self._kernels.log_cdf), (~lower, self._kernels.log_sf)):
            if side.any():
                tail[side] = log_tail(x[side], [each[rows[side]] for each in self._u])
        rest = log1mexp(tail)
        return np.where(lower, tail, rest), np.where(lower, rest, tail)

    def _excess(self, y: Floats, rows: Any) -> tuple[Floats, Floats]:
        low, high, discrete = self._low[rows], self._high[rows], self._family.discrete
        x = value_between(y, low, high)
        slope = np.where(np.isinf(low) & np.isinf(high), 1.0, 1 / (1 / (x - low) + 1 / (high - x)))
        least_step = 2 + np.abs(x) / COUNTABLE if discrete else np.spacing(np.abs(x))
        x = np.floor(x) if discrete else x
        log_density = self._kernels.log_density(x, [each[rows] for each in self._u]) + np.log(slope)
        targets = self._log_p[rows], self._log_q[rows]
        value, rate = tail_excess(*self._tails(x, rows), *targets, log_density)
        # The root may lie between an end and the float beside it.
        is_stuck = np.where(value > 0, x - low, high - x) <= np.spacing(np.abs(x))
        is_close = (np.abs(value / rate) * slope < least_step) | is_stuck
        return np.where(is_close, 0.0, value), rate

    def _exact_counts(self, guesses: Floats) -> Floats:
        rows, support = np.flatnonzero(np.abs(guesses) < COUNTABLE), self._family.support
        seen, holds = np.full(len(rows), np.nan), np.zeros(len(rows), dtype=bool)

        def reached(x: Floats) -> Any:
            moved, seen[:] = x != seen, x
            at = rows[moved]
            below, above = self._tails(x[moved], at)
            excess = np.where(self._lower[at], below - self._log_p[at], self._log_q[at] - above)
            holds[moved] = excess >= -1e-13
            return holds.copy()

        counts = np.floor(guesses)
        counts[rows] = least_integer(reached, guesses[rows], support.low, support.high)
        return counts

    def solved(self) -> Floats:
        """Return the points, by Newton's method from the mean."""
        family, ends = self._family, (self._low, self._high)
        mean = self._kernels.mean(self._u) if family.declaration.mean else np.nan
        start = coordinate_between(mean + family.discrete / 2, *ends)
        start = np.where(np.isfinite(start), start, 0.0)
        found = value_between(newton_root(self._excess, start, 1.0), *ends)
        found = self._exact_counts(found) if family.discrete else found
        return self._members.shift + np.exp(self._members.log_unit) * found[self._inverse]


def by_shape(
    solve: Callable[..., Floats], family: Form, log_p: Floats, log_q: Floats, u: Coordinates
) -> Floats:
    """Return `solve(log_p, log_q, u)`, interpolated if it is a few quantiles of many shapes."""
    is_table = np.ndim(log_p) == 1 and all(np.shape(each)[-1:] == (1,) for each in u)
    if is_table and not family.discrete and np.broadcast(*u, 0).size >= _MANY and len(log_p):
        pairs = zip(log_p, log_q, strict=True)
        return np.concatenate([by_shape(solve, family, *each, u) for each in pairs], -1)
    if family.discrete or np.ndim(log_p) or np.broadcast(*u, 0).size < _MANY:
        return solve(log_p, log_q, u)
    members = distinct_members(family, u)
    shapes = [j for j, each in enumerate(members.u) if (each != each[0]).any()]
    if len(shapes) != 1 or members.size < _MANY:
        return solve(log_p, log_q, u)

    def at(values: Floats) -> Floats:
        some = [values if j in shapes else each[0] for j, each in enumerate(members.u)]
        return coordinate_between(solve(log_p, log_q, some), *family.bounds(some))

    found = value_between(
        at_many(at, members.u[shapes[0]], lambda _: 1e-10), *family.bounds(members.u)
    )
    return members.shift + np.exp(members.log_unit) * found[members.rows]


def invert(
    excess: Callable[[Floats], Floats],
    family: Form,
    start: Floats,
    step: Any = 1.0,
    tolerance: float = 1e-12,
) -> Floats:
    """Return the least x on the family's support at which the rising `excess` reaches 0.

    The search begins at `start`, in the support's coordinate.
    """
    support = family.support
    domain = Domain(support.low, support.high)
    if support.discrete:
        guess = domain.value(start)
        return least_integer(lambda x: excess(x) >= -1e-13, guess, support.low, support.high)
    found = domain.value(rising_root(lambda y: excess(domain.value(y)), start, step, tolerance))
    return np.where(found > _OVERFLOW, np.inf, found)
