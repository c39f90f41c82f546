"""Weighted sums of beliefs: several experts pooled, and a belief joined with data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from lossprior.beliefs.atoms import Atoms, check_records
from lossprior.beliefs.base import Belief, Delegating, Integrand
from lossprior.beliefs.records import Records
from lossprior.beliefs.redistribution import redistributed
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.listed import SLACK
from lossprior.numerics.distributions.support import Support
from lossprior.numerics.optimise.bisection import least_where
from lossprior.numerics.tails.divergence import Tail


@dataclass(frozen=True, eq=False, repr=False)
class Pool(Belief):
    """A mixture of `parts`, with positive `weights` that sum to 1.

    Where some parts are continuous and some not, `pdf` is the density of the continuous mass.
    """

    parts: tuple[Belief, ...]
    weights: tuple[float, ...]

    @property
    def _pairs(self) -> list[tuple[Belief, float]]:
        return list(zip(self.parts, self.weights, strict=True))

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        """Whether all the mass is on separate values."""
        return all(part.discrete for part in self.parts)

    @property
    def is_mixed(self) -> bool:
        return not self.discrete and any(part.discrete or part.is_mixed for part in self.parts)

    @property
    def is_only_a_mean(self) -> bool:
        return any(part.is_only_a_mean for part in self.parts)

    def leaves(self) -> list[tuple[Belief, float]]:
        return [(leaf, w * share) for part, w in self._pairs for leaf, share in part.leaves()]

    def mapped(self, change: Callable[[Belief], Belief]) -> Belief:
        parts = tuple(part.mapped(change) for part in self.parts)
        return self if parts == self.parts else Pool(parts, self.weights)

    def on(self, support: Support, open_tails: bool = False) -> Belief:
        return self.mapped(lambda leaf: leaf.on(support, open_tails))

    def check_within(self, support: Support) -> None:
        for position, (part, weight) in enumerate(self._pairs):
            try:
                part.check_within(support)
            except InputError as error:
                where = f"position {position} of the pool ({part.describe()}, weight {weight:.3g})"
                raise InputError(f"At {where}: {error}") from None

    def atoms(self) -> Records:
        return Records.joined([part.atoms().scaled(weight) for part, weight in self._pairs])

    def nodes(
        self, integrand: Integrand | None = None, tolerance: float = 1e-9
    ) -> tuple[Floats, Floats]:
        rules = [part.nodes(integrand, tolerance) for part in self.parts]
        points = np.concatenate([rule[0] for rule in rules])
        weights = np.concatenate([r[1] * w for r, w in zip(rules, self.weights, strict=True)])
        return points[weights > 0], weights[weights > 0]

    def tails(self) -> tuple[Tail, ...]:
        return tuple(tail for part in self.parts for tail in part.tails())

    def span(self) -> tuple[float, float]:
        lows, highs = zip(*(part.span() for part in self.parts), strict=True)
        return min(lows), max(highs)

    def support(self) -> tuple[float, float]:
        lows, highs = zip(*(part.support() for part in self.parts), strict=True)
        return min(lows), max(highs)

    def describe(self) -> str:
        return " + ".join(f"{weight:.3g} × [{part.describe()}]" for part, weight in self._pairs)

    def integral(self, fn: Integrand, breaks: Floats) -> float:
        return sum(weight * part.integral(fn, breaks) for part, weight in self._pairs)

    def mean(self) -> float:
        return sum(weight * part.mean() for part, weight in self._pairs)

    def _log_density(self, x: Floats) -> Floats:
        alike = [(part, weight) for part, weight in self._pairs if part.discrete == self.discrete]
        return np.logaddexp.reduce([np.log(w) + part._log_density(x) for part, w in alike])

    def _tail(self, x: Floats, upper: bool) -> Floats:
        total = sum(weight * part._tail(x, upper) for part, weight in self._pairs)
        return floats(total / sum(self.weights))  # Exactly 1 where all the parts are.

    def _point(self, q: Floats, upper: bool) -> Floats:
        bounds = [part._point(q.ravel(), upper) for part in self.parts]
        below, above = (1 - q.ravel(), q.ravel()) if upper else (q.ravel(), 1 - q.ravel())
        lower = below <= above

        def reached(x: Floats) -> np.ndarray:
            passed = np.empty(x.shape, dtype=bool)
            if lower.any():
                passed[lower] = self._cdf(x[lower]) >= below[lower] * (1 - SLACK)
            if not lower.all():
                passed[~lower] = self._sf(x[~lower]) <= above[~lower] * (1 + SLACK)
            return passed

        # The mixture's quantile lies among those of its parts.
        least, greatest = self.support()
        low, high = (
            np.fmax(np.min(bounds, axis=0), least),
            np.fmin(np.max(bounds, axis=0), greatest),
        )
        found = least_where(reached, low, high)
        return np.where(below == 0, least, np.where(above == 0, greatest, found)).reshape(q.shape)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        chosen = np.asarray(rng.choice(len(self.parts), size=shape, p=self.weights))
        draws = np.empty(chosen.shape)
        for position, part in enumerate(self.parts):
            rows = chosen == position
            draws[rows] = part._draw((int(rows.sum()),), rng)
        return draws


@dataclass(frozen=True, eq=False, repr=False)
class Updated(Delegating):
    """A belief worth `c` observations, if there is one, together with observed rows.

    A model sees censored and truncated rows as they are. As a distribution, it spreads each such
    row over the mass that the row allows, in proportion: without a belief, that is Kaplan-Meier.
    """

    belief: Belief | None
    c: float
    records: Records

    @property
    def total(self) -> float:
        return self.c + self.records.total

    @cached_property
    def inner(self) -> Belief:
        records, belief = self.records, self.belief
        exact = records[records.is_exact]
        known: Belief | None = Atoms.of(exact.low, exact.weights) if len(exact) else belief
        worth = self.c + exact.total
        if belief is not None and known is not None and len(exact):
            known = Pool((belief, known), (self.c / worth, exact.total / worth))
        if known is not None and len(exact) == len(records) and records.truncation is None:
            return known
        return redistributed(known, worth, records)

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        """Whether all the mass is on separate values."""
        return self.belief is None or self.belief.discrete

    @property
    def is_only_a_mean(self) -> bool:
        return self.belief is not None and self.belief.is_only_a_mean

    def leaves(self) -> list[tuple[Belief, float]]:
        inner = [] if self.belief is None else self.belief.leaves()
        return [(leaf, share * self.c / self.total) for leaf, share in inner]

    def mapped(self, change: Callable[[Belief], Belief]) -> Belief:
        belief = self.belief and self.belief.mapped(change)
        return self if belief is self.belief else Updated(belief, self.c, self.records)

    def on(self, support: Support, open_tails: bool = False) -> Belief:
        return self.mapped(lambda leaf: leaf.on(support, open_tails))

    def check_within(self, support: Support) -> None:
        check_records(self.records.scaled(1 / self.total), support)
        if self.belief is not None:
            self.belief.check_within(support)

    def atoms(self) -> Records:
        stated = [] if self.belief is None else [self.belief.atoms().scaled(self.c)]
        return Records.joined([*stated, self.records]).scaled(1 / self.total)

    def nodes(
        self, integrand: Integrand | None = None, tolerance: float = 1e-9
    ) -> tuple[Floats, Floats]:
        if self.belief is None:
            return np.empty(0), np.empty(0)
        points, weights = self.belief.nodes(integrand, tolerance)
        weights = weights * (self.c / self.total)
        return points[weights > 0], weights[weights > 0]

    def tails(self) -> tuple[Tail, ...]:
        return () if self.belief is None else self.belief.tails()

    def span(self) -> tuple[float, float]:
        return (inf, -inf) if self.belief is None else self.belief.span()

    def support(self) -> tuple[float, float]:
        """Return the ends of the belief and of the values that the rows state."""
        stated = np.concatenate([self.records.low, self.records.high])
        stated = stated[np.isfinite(stated)]
        low, high = (inf, -inf) if self.belief is None else self.belief.support()
        return float(stated.min(initial=low)), float(stated.max(initial=high))

    def describe(self) -> str:
        total, censored = self.records.total, self.records.censored_weight
        rows = f"{total:,.6g} observation{'s' * (total != 1)}"
        rows += f" ({censored:,.6g} censored)" if censored else ""
        if self.belief is None:
            return rows
        return f"[{self.belief.describe()}] worth {self.c:g}, and {rows}"


def updated(belief: Belief | None, c: float, records: Records, discrete: bool = False) -> Belief:
    """Return Mn = (c M0 + the rows) / (c + n).

    `discrete` says that the rows are counts, so that a row censored to one count is exact.

    Examples
    --------
    >>> first = updated(None, 0, Records.exactly([1.0, 3.0]))
    >>> updated(first, 2, Records.exactly([8.0, 8.0])).mean()
    5.0
    """
    if discrete and not records.is_exact.all():
        single = np.floor(records.high) == np.floor(records.low) + 1
        low, high = (
            np.where(single, np.floor(records.high), end) for end in (records.low, records.high)
        )
        records = Records(low, high, records.weights, records.truncation)
    if belief is None or c == 0:
        if not len(records):
            raise InputError("There is no belief yet: c is 0 and there are no observations.")
        return Updated(None, 0.0, records)
    if not len(records):
        return belief
    if isinstance(belief, Updated):  # Stay flat, however many updates there are.
        factor = c / belief.total
        earlier = belief.records.scaled(factor)
        return Updated(belief.belief, belief.c * factor, Records.joined([earlier, records]))
    return Updated(belief, c, records)
