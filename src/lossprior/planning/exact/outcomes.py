"""The distribution of an arm's total before the study: at true values, or averaged over a prior."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from lossprior.errors import ImproperError
from lossprior.messages import InPython
from lossprior.numerics.arrays import Floats
from lossprior.planning.exact.arm import STEP, Arm, Posteriors, lattice
from lossprior.planning.exact.totals import Total

FEW = 1000  # Outcomes an arm, up to which all are worked out at once.
_LEFT_OUT = 1e-8  # Of a prior's mass, on each side.
_CELLS = 1 << 20


class Outcomes(ABC):
    """It gives a row for each case, and a column for each total. Callers silence NumPy.

    Attributes
    ----------
    span
        The least and the greatest total that is at all likely.
    """

    total: Total
    span: tuple[float, float]

    @abstractmethod
    def _averaged(self, function: Callable[..., Floats], y: Floats, far_above: float) -> Floats:
        """Return function(y, m), which is 0 for y far below m and `far_above` on the other side."""

    @abstractmethod
    def edges(self) -> Floats:
        """Return scores that divide the span into parts on which the density is smooth."""

    def density(self, y: Floats) -> Floats:
        """Return the mass at totals, or the density of their scores."""
        total = self.total
        return self._averaged(
            lambda y, m: np.exp(total.log_likelihood(y, m) + total.log_base(y)), y, 0
        )

    def between(self, above: Floats, at_most: Floats) -> Floats:
        """Return the chance of each run of totals."""
        y, places = np.unique([above, at_most], return_inverse=True)
        inside = (y >= self.total.low) & (y < self.total.high) & np.isfinite(y)
        found = self._averaged(self.total.cdf, y[inside], 1)
        below = np.tile((y >= self.total.high) * 1.0, (len(found), 1))
        below[:, inside] = found
        return np.diff(below[:, places.reshape(2, -1)], axis=1)[:, 0]


class AtTruths(Outcomes):
    """A case for each coordinate."""

    def __init__(self, arm: Arm, u: Floats) -> None:
        self.total = arm.total
        self._expected, self._places = np.unique(arm.expected(u), return_inverse=True)
        self.span = self.total.span(*self._expected[[0, -1]])

    def _averaged(self, function: Callable[..., Floats], y: Floats, far_above: float) -> Floats:
        return function(y, self._expected[:, None])[self._places]

    def edges(self) -> Floats:
        scores = lattice(self.total.score(self._expected), self.total.reach)
        return np.unique(scores.clip(*self.total.score(np.array(self.span))))


class OverPrior(Outcomes):
    """One case: the prior predictive distribution."""

    def __init__(self, arm: Arm) -> None:
        every = np.arange(arm.total.high + 1 if arm.total.high <= FEW else 0, dtype=float)
        self.total, self._prior = arm.total, Posteriors.resolving(arm, np.empty(0), every)
        (masses,) = self._prior.masses()
        if np.isnan(masses).any():
            raise ImproperError(
                "Truths cannot be drawn from an improper prior. Give a proper one for each arm"
                + InPython(
                    ", as in assurance(a, b), or use power.", " as --truth-from, or give --truth."
                )
            )
        self._below = masses.cumsum()
        self._held = self._expected_between(_LEFT_OUT)
        self.span = self.total.span(*self._held)

    def _expected_between(self, tail: float) -> Floats:
        return np.sort(self._prior.expected[self._below.searchsorted([tail, 1 - tail])])

    def central(self, chance: float) -> tuple[float, float]:
        """Return totals between which lies at least about this chance."""
        tail = (1 - chance) / 2
        scores = self.total.score(self._expected_between(tail)) + ndtri([tail, 1 - tail])
        low, high = self.total.at_score(scores)
        return (np.floor(low), np.ceil(high)) if self.total.discrete else (low, high)

    def _averaged(self, function: Callable[..., Floats], y: Floats, far_above: float) -> Floats:
        prior = self._prior.split_at(self._prior.arm.coordinates_near(y))
        (masses,), expected = prior.masses(), prior.expected
        scores, found = self.total.score(expected), np.empty(len(y))
        step = max(_CELLS // len(scores), 1)
        for start in range(0, len(y), step):
            some = y[start : start + step]
            distances: Any = self.total.score(some)[:, None] - scores
            table = (distances > 0) * float(far_above)
            rows, columns = np.nonzero(np.abs(distances) < self.total.reach)
            table[rows, columns] = function(some[rows], expected[columns])
            found[start : start + step] = table @ masses
        return found[None]

    def edges(self) -> Floats:
        own = self.total.score(self._prior.arm.expected(self._prior.axis.edges))
        beside = lattice(self.total.score(self._held), self.total.reach)
        scores = np.concatenate([np.round(own / STEP) * STEP, beside])
        return np.unique(scores.clip(*self.total.score(np.array(self.span))))
