"""Plotting positions: the distribution of some rows, with no model.

References
----------
Meeker and Escobar (1998). Statistical Methods for Reliability Data, chapters 3, 6 and 11.
Turnbull (1976). The empirical distribution function with arbitrarily grouped, censored and
truncated data. Journal of the Royal Statistical Society B 38(3), 290-295.
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from lossprior.beliefs.atoms import Atoms
from lossprior.beliefs.mixture import updated
from lossprior.beliefs.records import Records
from lossprior.numerics.arrays import Floats

_MOST_ENDS = 200  # Of intervals; more are widened to these, or the iteration would take seconds.
_SLIGHT = 1e-4  # Of the failures: the weight that lets mass lie where no value is exact.


class Steps(NamedTuple):
    """The cdf rises at each `x` from `before` to `after`; a point belongs at `positions`."""

    x: Floats
    before: Floats
    after: Floats
    positions: Floats
    name: str


def outer_bounds(records: Records) -> tuple[Records, float, float]:
    """Return the rows less the truncation that they all share, and its two ends."""
    if (truncation := records.truncation) is None:
        return records, -inf, inf
    low, high = truncation[0].min(), truncation[1].max()
    inner = np.where(truncation == [[low], [high]], [[-inf], [inf]], truncation)
    return replace(records, truncation=inner if np.isfinite(inner).any() else None), low, high


def _widened(records: Records) -> Records:
    ends = np.unique([each[~records.is_exact] for each in (records.low, records.high)])
    if len(ends) <= _MOST_ENDS or records.truncation is not None:
        return records
    ends = ends[np.linspace(0, len(ends) - 1, _MOST_ENDS).astype(int)]
    low = ends[ends.searchsorted(records.low, "right").clip(1) - 1]
    high = ends[ends.searchsorted(records.high).clip(max=_MOST_ENDS - 1)]
    low, high = (np.where(records.is_exact, records.low, each) for each in (low, high))
    return replace(records, low=low, high=high)


def _innermost(records: Records) -> Floats:
    """Return the upper ends of the intervals that hold no other end, where all the mass lies."""
    seen_above, seen_up_to = records.window_or_line()
    lows = np.sort(np.append(records.low[~records.is_exact], seen_up_to))
    highs = np.unique(np.append(records.high, seen_above[seen_above > records.low.min()]))
    is_next = np.diff(lows.searchsorted(highs), prepend=0) > 0
    return highs[is_next | np.isin(highs, records.low[records.is_exact])]


def steps(records: Records, is_count: bool, cdf: Callable[[Floats], Floats]) -> Steps:
    """Return the Kaplan-Meier estimate, or with intervals Turnbull's.

    An exact value's position is halfway up its step, so (i - 1/2) / n with no censoring. Truncated
    rows say nothing of the mass outside all their bounds, so that is taken from the fitted `cdf`.
    """
    records, low, high = outer_bounds(records)
    exact = np.unique(records.low[records.is_exact])
    if (records.is_exact | (records.high == inf)).all():
        x, name = exact, "" if records.is_exact.all() else "Kaplan–Meier"
        after = updated(None, 0, records, is_count).cdf(x) if len(x) else x
    else:
        records, name = _widened(records), "Turnbull"
        x = _innermost(records)
        places = np.minimum(x, np.finfo(float).max)
        slight = _SLIGHT * float(records.weights @ (records.high < inf))
        estimate = updated(Atoms.of(places, np.full(len(x), 1 / len(x))), slight, records, is_count)
        after = estimate.cdf(x := x[x < inf])
        is_step = (np.diff(after, prepend=0) > 3 * slight / records.total) | np.isin(x, exact)
        x, after = x[is_step], np.where(after > 1 - slight / records.total, 1, after)[is_step]
    before = np.append(0, after)[:-1]
    if (low, high) != (-inf, inf):
        start, stop = (cdf(np.array([e]))[0] if abs(e) < inf else e > 0 for e in (low, high))
        before, after = (start + (float(stop) - start) * each for each in (before, after))
        name = ", ".join(filter(None, [name, "adjusted for truncation"]))
    # An interval beyond the exact values, such as a historical flood, would lie off any paper.
    is_point = (np.isin(x, exact) | ((after >= 1) & bool(len(exact)))) & (not is_count)
    return Steps(x, before, after, np.where(is_point, (before + after) / 2, after), name)
