"""The jumps and valleys of a density that is known only by its values."""

from typing import NamedTuple

import numpy as np
from scipy import special

from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.symbolic.domains import Domain

MOST_JUMPS = 500  # More than this are each too slight to matter by themselves.
_LEVELS = special.ndtr(np.linspace(-5.5, 5.5, 45))
_SLIGHT, _DIP = 1e-4, 0.3  # In log-density.


class Lumps(NamedTuple):
    """Where a distribution's density jumps, and a low point between each two of its peaks."""

    distribution: Univariate
    jumps: Floats
    valleys: Floats


@np.errstate(all="ignore")
def find_lumps(distribution: Univariate) -> Lumps:
    """Return what makes a histogram, or a pool of experts who disagree, hard to integrate.

    Examples
    --------
    >>> from lossprior import from_histogram
    >>> find_lumps(from_histogram([0, 1, 2.5, 3], [3, 0, 4])).jumps.round(9)
    array([1. , 2.5])
    """
    marks = np.unique(distribution.ppf(_LEVELS))
    marks = np.interp(np.linspace(0, 1, 600), np.linspace(0, 1, len(marks)), marks)
    return Lumps(distribution, _jumps(distribution, marks), _valleys(distribution, marks))


def _valleys(distribution: Univariate, marks: Floats) -> Floats:
    # A density that only rises toward both ends of its support has one peak in its coordinate.
    domain = Domain(*distribution.support())
    logs = distribution.logpdf(marks) + domain.log_slope(domain.coordinate(marks))
    rim = np.minimum(np.fmax.accumulate(logs), np.fmax.accumulate(logs[::-1])[::-1])
    low = np.flatnonzero(logs < rim - _DIP)
    runs = np.split(low, np.flatnonzero(np.diff(low) > 1) + 1)
    return marks[[run[logs[run].argmin()] for run in runs if len(run)]]


def _jumps(distribution: Univariate, marks: Floats) -> Floats:
    """Halve each interval while the log-density bends across it, which only a jump keeps up."""
    low, high, found = marks[:-1], marks[1:], [np.empty(0)]
    ends = np.array(distribution.support())
    for _ in range(200):
        middle = (low + high) / 2
        logs = np.maximum(distribution.logpdf(np.concatenate([low, middle, high])), -1e3)
        bent = np.abs(np.array([1, -2, 1]) @ logs.reshape(3, -1)) > _SLIGHT
        narrow = high - low < 1e-14 * np.abs(middle) + 1e-20 * (marks[-1] - marks[0])
        # Close to an end, a smooth density may bend on every scale.
        inside = np.abs(middle[:, None] - ends).min(-1) > 1e4 * (high - low)
        found.append(middle[bent & narrow & inside])
        low, middle, high = (each[bent & ~narrow] for each in (low, middle, high))
        low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
        if not 0 < len(low) < 40 * MOST_JUMPS:
            break
    jumps = np.unique(np.concatenate(found))
    jumps = jumps[np.diff(jumps, prepend=-np.inf) > 1e-12 * np.abs(jumps)]
    return jumps if len(jumps) <= MOST_JUMPS else jumps[:0]
