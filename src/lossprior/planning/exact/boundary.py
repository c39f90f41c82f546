"""The first arm's totals at which a study succeeds, for each total of the second arm."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.roots import root_between
from lossprior.planning.criteria import Criterion
from lossprior.planning.exact.arm import Arm
from lossprior.planning.exact.chances import Chances, gaps_of
from lossprior.planning.exact.panels import crossings

# Distances are in standard deviations of a total.
_WIDEST, _MARGIN = 60.0, 12.0  # Of the second arm's totals that go together; beside them.
_DENSE, _DENSER = 1.0, 0.1  # Between probes; where success may come and go between two of them.
_LADDER = 6.0 ** np.arange(1, 8)  # Out to where a total that far off is beyond belief.
_MOST_PROBES, _MOST_COLUMNS = 3000, 2000
_TIE = 1e-7  # A chance that equals its threshold by symmetry must not exceed it by rounding.


class Passing(NamedTuple):
    """Runs of success: the second arm's total by its position, and `above` < first <= `at_most`."""

    columns: Any
    above: Floats
    at_most: Floats


class Boundary:
    """It is right for the first arm's totals `within` a range. Callers silence NumPy's warnings.

    Attributes
    ----------
    has_improper
        Whether some outcome has left a posterior improper. That is never a success.
    """

    def __init__(
        self, arms: Sequence[Arm], criteria: Sequence[Criterion], within: tuple[float, float]
    ) -> None:
        self.arms, self.criteria, self.total = arms, criteria, arms[0].total
        self.has_improper = False
        self._ends = self.total.score(np.array(within))
        self._is_monotone = all(each.is_monotone for each in criteria)
        self._spacing = _DENSE if self._is_monotone else _DENSER
        tie = _TIE if self.total.discrete else 0
        self._thresholds = ndtri([each.probability + tie for each in criteria])
        self._last: tuple[float, float, Floats, Chances] | None = None

    def passing(self, seconds: Floats) -> Passing:
        """Return the runs for rising totals of the second arm; with one arm, for any one number."""
        scores = self.arms[-1].total.score(seconds) if len(self.arms) > 1 else np.zeros(1)
        is_close = scores[-1] - scores[0] <= _WIDEST and len(seconds) <= _MOST_COLUMNS
        if is_close and (found := self._block(seconds, scores[0], scores[-1])) is not None:
            return found
        half = scores.searchsorted((scores[0] + scores[-1]) / 2, "right")
        parts = self.passing(seconds[:half]), self.passing(seconds[half:])
        later = parts[1]._replace(columns=parts[1].columns + half)
        return Passing(*map(np.concatenate, zip(parts[0], later, strict=True)))

    def _totals(self, scores: Floats) -> Floats:
        totals = self.total.at_score(scores.clip(*self._ends))
        return np.unique(np.round(totals) if self.total.discrete else totals)

    def _between(self, low: float, high: float, most: float = inf) -> Floats:
        return np.linspace(low, high, int(min((high - low) / self._spacing + 2, most)))

    def _window(self, seconds: Floats) -> tuple[float, float]:
        """Return the scores between which the decision would turn if the priors were vague."""
        low, high = self._ends
        if high - low <= 2 * _WIDEST:
            return low, high
        first, second = self.arms[0], self.arms[-1]
        if len(self.arms) > 1:
            means = seconds[[0, -1]] / (second.n or 1) + second.start
            centres = first.n * (means - first.start)
        else:
            u, gap = first.first_edges(np.empty(0)), gaps_of(self.criteria[0], self.arms)[0]
            centres = first.expected(np.append(crossings(gap, u, np.zeros(1))[-1], 0)[[0, 0]])
        scores = self.total.score(centres.clip(self.total.low + 1e-30)).clip(low, high)
        return max(scores[0] - _MARGIN, low), min(scores[0] + _WIDEST, scores[1] + _MARGIN, high)

    def _block(self, seconds: Floats, least: float, most: float) -> Passing | None:
        """Return the runs, or None if they lie too far apart for one set of nodes."""
        window = self._window(seconds)
        probes, is_whole = self._totals(self._between(*window)), window == tuple(self._ends)
        others = self.arms[-1].total.at_score(np.linspace(least, most, int(most - least) + 2))
        chances, is_searched = None, is_whole
        if self._last and self._last[0] - 1 <= least and most <= self._last[1] + 1:
            probes, chances = self._last[2:]
        while len(probes) <= _MOST_PROBES or len(seconds) == 1:
            if chances is None:
                chances = Chances(self.arms, self.criteria, probes, others)
                self._last = least, most, probes, chances
            given = chances.given(seconds)
            margins = self._margins(given @ chances.first.masses(probes).T, np.s_[:, None, None])
            turns, scores = np.diff(margins > 0), self.total.score(probes)
            is_wide = (np.diff(scores) > 2 * self._spacing) & turns.any((0, 1))
            is_wide &= np.diff(probes) > self.total.discrete
            more = [self._between(scores[k], scores[k + 1], 24) for k in np.flatnonzero(is_wide)]
            if not (is_searched or (self._is_monotone and turns.any(2).all())):
                more, is_searched = [*more, window[0] - _LADDER, window[1] + _LADDER], True
            finer = np.union1d(probes, self._totals(np.concatenate(more))) if more else probes
            if len(finer) == len(probes):
                self.has_improper |= bool(np.isneginf(margins).any())
                return self._runs(chances, given, probes, margins)
            probes, chances = finer, None
        return None

    def _margins(self, chances: Floats, criteria: Any) -> Floats:
        """Return by how much chances exceed their thresholds, on a scale that is nearly linear."""
        return np.fmax(ndtri(chances.clip(1e-12, 1 - 1e-12)) - self._thresholds[criteria], -inf)

    def _runs(self, chances: Chances, given: Floats, probes: Floats, margins: Floats) -> Passing:
        holds = margins > 0
        which, columns, cells = np.nonzero(np.diff(holds))
        weights, was_held = given[which, columns], holds[which, columns, cells]

        def margin(firsts: Floats) -> Floats:
            return self._margins(np.vecdot(chances.first.masses(firsts), weights), which)

        low, high = probes[cells], probes[cells + 1]
        while self.total.discrete and (high - low > 1).any():
            middle = (low + high) // 2
            is_same = (margin(middle) > 0) == was_held
            low, high = np.where(is_same, middle, low), np.where(is_same, high, middle)
        if len(low) and not self.total.discrete:
            values = margins[which, columns, cells], margins[which, columns, cells + 1]
            low = root_between(margin, (low, high), values, 1e-6 * (high - low))
        # Count the criteria that fail, along each column; its last step clears the count.
        every, ends = np.arange(holds.shape[1]), np.full(holds.shape[1], inf)
        at, columns = np.concatenate([-ends, low, ends]), np.concatenate([every, columns, every])
        steps = [(~holds[..., 0]).sum(0), np.where(was_held, 1, -1), -(~holds[..., -1]).sum(0)]
        order = np.lexsort((at, columns))
        at, failing = at[order], np.concatenate(steps)[order].cumsum()
        (starts,) = np.nonzero((failing[:-1] == 0) & (at[1:] > at[:-1]))
        return Passing(columns[order][starts], at[starts], at[starts + 1])
