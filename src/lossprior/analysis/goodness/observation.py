"""How the rows were observed, as far as they show it, and new data sets observed in that way."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any, Self

import numpy as np

from lossprior.analysis.goodness.refits import Samples
from lossprior.beliefs.records import ANY_AGE, MASKED, Records
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.member import Distribution
from lossprior.numerics.arrays import Floats

_OFF_GRID = 0.05  # Of a step: rounded values that were converted to another unit lie this close.
_FELT = 0.02  # Σ weight × a cell's chance squared, below which rounding moves no statistic.


def resolution(records: Records, members: Distribution) -> tuple[float, float]:
    """Return a value and the step of the grid that the exact ones were rounded to; 0 if none."""
    exact = records.is_exact & (records.low != members.family.declaration.atom)
    values, weights = np.unique(records.low[exact]), records.weights[exact]
    if members.discrete or not 1 < len(values) < weights.sum():
        return 0.0, 0.0
    gaps = np.diff(values)
    multiples = gaps / gaps.min()
    if np.abs(multiples - multiples.round()).max() > _OFF_GRID:
        return 0.0, 0.0
    step = float(np.ptp(values) / multiples.round().sum())
    chances = step * members.pdf(records.low)[exact]
    return float(values[0]), step * bool(weights @ chances**2 > _FELT)


def _unseen_limits(low: Floats, high: Floats, window: Floats, w: Floats, rng: Any) -> Floats:
    """Return the value past which each row would have been right-censored.

    A censored row shows its own. The others draw one beyond their value from the Kaplan-Meier
    estimate of the limits' distribution: the conditional bootstrap of Davison and Hinkley (1997,
    Bootstrap Methods and their Application, section 3.5).
    """
    is_cut = (high >= window[1]) & (low > window[0]) & (low < high)
    if not is_cut.any():
        return window[1].copy()
    times, which = np.unique(low[is_cut], return_inverse=True)
    stopped = np.bincount(which, w[is_cut])

    def beyond(values: Floats) -> Floats:
        return np.bincount(times.searchsorted(values), w, len(times) + 1)[:0:-1].cumsum()[::-1]

    going = beyond(np.where(is_cut, low, high)) - beyond(window[0])
    hazards = np.append(0, np.log1p(stopped / np.maximum(going, 1e-12 * stopped)).cumsum())
    reached = hazards[times.searchsorted(high)] + rng.standard_exponential(len(low))
    drawn = np.append(times, inf)[hazards.searchsorted(reached) - 1]
    return np.where(is_cut, low, np.minimum(drawn, window[1]))


@dataclass(frozen=True)
class Observation:
    """Row i stands for `counts[i]` units, each of which is watched in the same way.

    Attributes
    ----------
    cuts
        Four rising rows. A unit is seen only between the outer two, which is truncation. It is
        censored outside the inner two.
    edges, strides, phases
        Between those, a row is inspected at every `strides[i]`-th of the `edges`, counting from
        `phases[i]`. With a stride of 0 it is exact.
    grid
        As `resolution` gives it.
    masked
        The share of failures with no cause, if any has one.
    """

    counts: Any
    cuts: Floats
    edges: Floats
    strides: Any
    phases: Any
    grid: tuple[float, float]
    masked: float | None

    @classmethod
    def of(cls, records: Records, members: Distribution, rng: np.random.Generator) -> Self:
        """Return the scheme that the records show, with what they hide taken from one another."""
        family, weights, exact = members.family, records.weights, records.is_exact
        window, (least, most) = records.window_or_line(), members.support()
        floor = family.support.low - family.discrete
        window = np.array(
            [np.maximum(window[0], floor), np.minimum(window[1], family.support.high)]
        )
        if family.declaration.atom == 0:  # A zero is a value, so it lies above the window's start.
            window[0, window[0] == 0] = -inf
        low = np.maximum(records.low - exact * family.discrete, window[0])
        high = np.minimum(records.high, window[1])
        inner = exact | ((low > window[0]) & (high < window[1]))
        low, high = np.where(exact, records.low, low), np.where(exact, records.low, high)
        right = _unseen_limits(low, high, window, weights, rng)
        left = -_unseen_limits(-high, family.discrete * exact - low, -window[::-1], weights, rng)
        left = np.where(exact & family.discrete, np.minimum(left, low - 1), left)
        edges = np.unique(np.concatenate([low[~exact], high[~exact], [-inf, inf]]))
        donors = np.arange(len(records))
        if inner.any():
            shares = weights * inner / (weights @ inner)
            donors = np.where(inner, donors, rng.choice(len(records), len(records), p=shares))
        else:  # Each unit was inspected once.
            left = right = np.where(high < window[1], high, low)
        phases = edges.searchsorted(low[donors])
        strides = (edges.searchsorted(high[donors]) - phases) * ~exact[donors]
        if family.discrete:  # The ends are counted together, since most units may be there.
            left = np.where(strides, left, np.clip(least, left, right))
            right = np.where(strides, right, np.clip(most - 1, left, right))
        if family.declaration.atom == inf:
            right = np.minimum(right, ANY_AGE)
        grid, masked = resolution(records, members), None
        if records.causes is not None and exact.any() and not grid[1]:
            masked = float(np.average(records.causes[exact] == MASKED, weights=weights[exact]))
        cuts = np.array([window[0], left, right, window[1]])
        return cls(weights, cuts, edges, strides, phases, grid, masked)

    def log_chances(self, members: Distribution) -> Floats:
        """Return the log chance of each of the three stretches between the cuts, as rows."""
        found = np.full((3, len(self.counts)), -inf)
        for row, low, high in zip(found, self.cuts, self.cuts[1:], strict=False):
            if (some := low < high).any():
                u = [each[some] for each in members.u]
                row[some] = kernels(members.family).log_between(low[some], high[some], u)
        return np.fmax(found, -inf)

    def thinned(self, share: float, rng: np.random.Generator) -> tuple[Any, Self]:
        """Return the rows that keep any of a systematic sample of the units, and their scheme."""
        order = rng.permutation(len(self.counts))
        counts = np.empty(len(order), dtype=np.int64)
        counts[order] = np.diff(np.floor(self.counts[order].cumsum() * share + 0.5), prepend=0)
        at = np.flatnonzero(counts)
        kept = {"strides": self.strides[at], "phases": self.phases[at]}
        return at, replace(self, counts=counts[at], cuts=self.cuts[:, at], **kept)

    def rounded(self, records: Records, members: Distribution) -> Records:
        """Return the records with each rounded value as its cell."""
        (origin, step), low, high = self.grid, records.low, records.high
        if not step:
            return records
        exact = records.is_exact & (low != members.family.declaration.atom)
        middles, window = origin + step * ((low - origin) / step).round(), records.window_or_line()
        start = np.maximum(window[0], members.family.support.low)
        low = np.where(exact, np.maximum(middles - step / 2, start), low)
        high = np.where(exact, np.minimum(middles + step / 2, window[1]), high)
        return Records(low, high, records.weights, records.truncation)

    def simulated(
        self, members: Distribution, count: int, is_truncated: bool, rng: np.random.Generator
    ) -> Samples:
        """Return data sets from the family at each row. Units censored together are one record."""
        logs, cuts, family = self.log_chances(members), self.cuts, members.family
        chances = np.exp(logs - logs.max(0)).T
        split = rng.multinomial(
            self.counts, chances / chances.sum(1)[:, None], (count, len(logs.T))
        )
        owners, rows = (each.repeat(split[..., 1].ravel()) for each in np.indices(split.shape[:2]))
        u, shares = [each[rows] for each in members.u], rng.random(len(rows))
        log_p = np.logaddexp(members.logcdf(cuts[1])[rows], np.log(shares) + logs[1, rows])
        log_q = np.logaddexp(members.logsf(cuts[2])[rows], np.log1p(-shares) + logs[1, rows])
        x = (
            kernels(family).quantile(log_p.clip(max=0), log_q.clip(max=0), u)
            if len(rows)
            else log_p
        )
        if not family.discrete and family.declaration.atom != 0:  # An end has no density.
            x = x.clip(np.nextafter(cuts[1, rows], inf), np.nextafter(cuts[2, rows], -inf))
        low, high, weights = x, x, np.ones(len(x))
        if (strides := self.strides[rows]).any():
            cell = self.edges.searchsorted(x) - 1
            cell -= (cell - self.phases[rows]) % np.maximum(strides, 1)
            low, high = (self.edges.take(e, mode="clip") for e in (cell, cell + strides))
            low = np.where(strides, np.maximum(low, cuts[1, rows]), x)
            high = np.where(strides, np.minimum(high, cuts[2, rows]), x)
        causes = self._causes(family, x, u, low == high, rng)
        for side in (0, 2):
            some, at = np.nonzero(split[..., side])
            owners, rows = np.append(owners, some), np.append(rows, at)
            low, high = np.append(low, cuts[side, at]), np.append(high, cuts[side + 1, at])
            weights = np.append(weights, split[some, at, side])
        if family.discrete:  # A density is quicker than a tail.
            high = np.minimum(high, members.support()[1][rows])
            low = np.where(high == low + 1, high, low)
        if causes is not None:
            causes = np.append(causes, np.full(len(low) - len(causes), MASKED))
        records = Records(low, high, weights, cuts[::3, rows] if is_truncated else None, causes)
        return Samples(self.rounded(records, members), owners, rows, count)

    def _causes(self, family: Any, x: Floats, u: Any, is_exact: Any, rng: Any) -> Floats | None:
        if self.masked is None:
            return None
        logs = [kernels(family).log_term(k)(x, u) for k in range(len(family.declaration.by_cause))]
        causes = (np.array(logs) + rng.gumbel(size=(len(logs), len(x)))).argmax(0)
        return np.where(is_exact & (rng.random(len(x)) >= self.masked), causes, float(MASKED))
