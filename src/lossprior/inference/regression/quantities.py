"""Derived quantities and predictions, from the family at weighted draws of its parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from lossprior.catalogue.inversion import invert
from lossprior.catalogue.member import Member
from lossprior.errors import InputError
from lossprior.inference.regression.tails import Prober
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats, draws_shape, floats
from lossprior.numerics.drawn import Drawn, existing
from lossprior.numerics.importance import evenly
from lossprior.numerics.poles import has_pole
from lossprior.numerics.univariate import Univariate
from lossprior.symbolic.domains import Domain

MAX_DERIVED_VALUES = 100_000_000
_BLOCK = 2**20
_FEWEST_POINTS = 37
_N_SCOUTS = 128
_quietly = np.errstate(all="ignore")


class AtRows(Member):
    """The family at draws (the first axis) and rows (the last); it knows the coefficients too."""

    def __init__(
        self, response: Response, arguments: list[Floats], named: Callable[[], Mapping[str, Floats]]
    ) -> None:
        super().__init__(response.family, np.broadcast_arrays(*response.coordinates(*arguments)))
        self._named = named

    @property
    def parameters(self) -> dict[str, Any]:
        """The family's parameters, and the regression's under their own names."""
        return {**super().parameters, **self._named()}


Members = Callable[[Floats, Any, bool], AtRows]
"""Gives the family at points and at a slice of the new rows; if asked, with the rows first."""


def _applied(fn: Callable[[Any], Any], members: Members, n_rows: int, points: Floats) -> Floats:
    """Return fn(f), with a row for each point."""
    # The number of points is made one that no number of rows or of entries can be confused with.
    count = max(len(points), _FEWEST_POINTS)
    count += count == n_rows
    padded = points if count == len(points) else points[np.arange(count) % len(points)]

    def result(rows_first: bool) -> Floats:
        given = fn(members(padded, slice(None), rows_first))
        try:
            return floats(given)
        except (TypeError, ValueError):
            raise InputError(f"The function must give numbers, but gave {given!r:.60}.") from None

    values = result(False)
    if count not in values.shape[:1] + values.shape[-1:]:
        values = result(True)  # It picks rows as in f.mean()[1].
    if values.shape[:1] != (count,):
        if values.shape[-1:] != (count,):
            raise InputError(
                "The function must give a value for each draw. f's methods return arrays of shape "
                "(draws, rows), so a difference of two rows is f.mean()[:, 1] - f.mean()[:, 0]."
            )
        values = np.moveaxis(values, -1, 0)
    return (values[:, 0] if values.shape[1:] == (1,) else values)[: len(points)]


@_quietly
def derived(
    fn: Callable[[Any], Any],
    members: Members,
    n_rows: int,
    points: Floats,
    weights: Floats,
    prober: Prober,
) -> Drawn:
    """Return the distribution of fn(f), with its moments judged along the probes."""
    if len(points) * n_rows > MAX_DERIVED_VALUES:
        raise InputError(
            f"derive takes up to {MAX_DERIVED_VALUES // len(points):,} rows at a time here, not "
            f"{n_rows:,}. Split the new rows."
        )
    applied = partial(_applied, fn, members, n_rows)
    probes = prober(applied)
    values = applied(np.vstack([points, probes.near, probes.far, weights @ points]))
    drawn, near, far, centre = np.split(values, len(points) + len(probes.falls) * np.arange(3))
    undefined = np.isnan(drawn)
    if undefined.any():
        share = float(np.max(np.tensordot(weights, undefined, 1)))
        if share > 1e-7:
            raise InputError(
                f"The function gives NaN for parameters that hold {share:.2g} of the probability. "
                "Make it defined for every member of the family."
            )
        drawn = np.where(undefined, centre[0], drawn)
    n_moments = probes.n_moments(near, far, centre[0])
    return Drawn(drawn, weights, np.where(has_pole(applied, points, drawn), 0, n_moments))


@dataclass(frozen=True, eq=False, repr=False)
class Predictive(Univariate):
    """The next outcome at each new row: the family, averaged over weighted draws."""

    members: Members
    shape: tuple[int, ...]
    points: Floats
    weights: Floats
    prober: Prober

    def __repr__(self) -> str:
        return f"<predictive distribution at {int(np.prod(self.shape))} rows>"

    @cached_property
    def _family(self) -> Any:
        return self.members(self.points[:1], slice(1), False).family

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        """Whether the outcome is a whole number."""
        return bool(self._family.discrete)

    @_quietly
    def member_means(self) -> Drawn:
        """Return the distribution of each row's mean, for its quantiles alone."""
        return Drawn(floats(self.members(self.points, slice(None), False).mean()), self.weights, 0)

    @_quietly
    def _by_row(self, compute: Callable[[AtRows, Floats], Floats], x: Floats) -> Floats:
        """Apply `compute` to blocks of pairs of a row and a value."""
        x, rows = np.broadcast_arrays(
            x, np.arange(np.prod(self.shape, dtype=int)).reshape(self.shape)
        )
        flat, rows, result = x.ravel(), rows.ravel(), np.empty(x.size)
        width = max(_BLOCK // 4 // len(self.points), 1)
        for start in range(0, x.size, width):
            block = slice(start, start + width)
            result[block] = compute(self.members(self.points, rows[block], False), flat[block])
        return result.reshape(x.shape)

    def _log_density(self, x: Floats) -> Floats:
        return self._by_row(lambda f, at: logsumexp(f.logpdf(at), 0, self.weights[:, None]), x)

    def _density(self, x: Floats) -> Floats:
        return np.exp(self._log_density(x))

    def _cdf(self, x: Floats) -> Floats:
        return self._by_row(lambda f, at: np.minimum(self.weights @ f.cdf(at), 1), x)

    def _sf(self, x: Floats) -> Floats:
        return self._by_row(lambda f, at: np.minimum(self.weights @ f.sf(at), 1), x)

    def _quantile(self, q: Floats, upper: bool) -> Floats:
        support = self._family.support
        domain = Domain(support.low, support.high)
        few = evenly(self.weights, _N_SCOUTS)

        def solve(f: AtRows, level: Floats) -> Floats:
            inner = np.where((level > 0) & (level < 1), level, 0.5)
            # Work in the nearer tail, where the probability keeps its digits.
            from_above, mass = (inner > 0.5) != upper, np.minimum(inner, 1 - inner)

            def excess(u: list[Floats], weights: Floats, x: Floats) -> Floats:
                """Only the entries that have moved are worked out again."""
                moved, seen[:] = x != seen, x
                for side, is_side in ((1, ~from_above), (-1, from_above)):
                    if (some := moved & is_side).any():
                        part = Member(f.family, u if some.all() else [e[:, some] for e in u])
                        tail = weights @ (part.cdf if side > 0 else part.sf)(x[some])
                        known[some] = side * np.log(tail / mass[some])
                return known.copy()

            scouts = [each[few] for each in f.u]
            typical = Member(f.family, [each[:: _N_SCOUTS // 2 - 1] for each in scouts])
            low, high = (np.median(domain.coordinate(typical.ppf(p)), 0) for p in (0.2, 0.8))
            start, step = (low + high) / 2, high - low
            # A few draws come close for little, which leaves all of them only a few steps.
            for u, weights, tolerance in (
                (scouts, np.full(_N_SCOUTS, 1 / _N_SCOUTS), 1e-2),
                (f.u, self.weights, 1e-6),
            ):
                seen, known = np.full((2, len(level)), np.nan)
                found = invert(partial(excess, u, weights), f.family, start, step, tolerance)
                nearer = domain.coordinate(found + f.family.discrete / 2)
                start, step = np.where(np.isfinite(nearer), nearer, start), step / 20
            least, greatest = typical.ppf(0.0).min(0), typical.ppf(1.0).max(0)
            return np.where(inner == level, found, np.where((level == 0) == upper, greatest, least))

        return self._by_row(solve, q)

    def _ppf(self, q: Floats) -> Floats:
        return self._quantile(q, False)

    def _isf(self, q: Floats) -> Floats:
        return self._quantile(q, True)

    @_quietly
    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        shape = draws_shape(shape, self.shape)
        picks = rng.choice(len(self.weights), shape, p=self.weights)
        chosen, levels = (
            each.reshape(-1, int(np.prod(self.shape))) for each in (picks, rng.random(shape))
        )
        columns = [
            self.members(self.points[draws.astype(int)], slice(row, row + 1), False).ppf(
                level[:, None]
            )
            for row, (draws, level) in enumerate(zip(chosen.T, levels.T, strict=True))
        ]
        return np.hstack(columns).reshape(shape)

    @_quietly
    def _exists(self, fn: Callable[[AtRows], Floats]) -> Any:
        if self._family.support.high - self._family.support.low < np.inf:
            return np.ones(self.shape, dtype=bool)

        def at(points: Floats) -> Floats:
            return fn(self.members(points, slice(None), False))

        probes = self.prober(at)
        values = at(np.vstack([probes.near, probes.far, self.weights @ self.points]))
        count = len(probes.falls)
        return (probes.n_moments(values[:count], values[count:-1], values[-1]) > 0).reshape(
            self.shape
        )

    @cached_property
    def _mean(self) -> Any:
        mean = self._by_row(lambda f, _: self.weights @ f.mean(), floats(0))
        # The mean needs E|Y|, which the spread can make infinite by itself.
        exists = self._exists(lambda f: np.fmax(np.abs(f.mean()), f.ppf(0.75) - f.ppf(0.25)))
        family = self._family
        if family.name == "student_t" and family.ranges.get("df", (2,))[0] <= 1:
            exists = 0 * exists  # E|Y| grows as 1 / (df - 1), whose integral diverges.
        return existing(mean, mean, exists)[0]

    def mean(self) -> Any:
        return self._mean

    def var(self) -> Any:
        second = self._by_row(
            lambda f, m: self.weights @ (f.var() + (f.mean() - m) ** 2), floats(self._mean)
        )
        return existing(second, second, self._exists(lambda f: np.fmax(f.var(), f.mean() ** 2)))[0]
