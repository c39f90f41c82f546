"""A belief stated as chips in bins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from lossprior.beliefs.base import Belief
from lossprior.beliefs.continuous import Continuous
from lossprior.beliefs.records import Records
from lossprior.beliefs.stated import MOST_STATED, flag, numbers, shares
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Histogram(Continuous):
    """Mass in proportion to `counts`, spread evenly between neighbouring `edges`."""

    edges: tuple[float, ...]
    counts: tuple[float, ...]
    complete: bool = True

    def cells(self) -> Records:
        return Records(*self._bins)

    @cached_property
    def _bins(self) -> tuple[Floats, Floats, Floats]:
        """The start, end and mass of each bin that has any."""
        edges, counts = np.array(self.edges), np.array(self.counts)
        filled = counts > 0
        return edges[:-1][filled], edges[1:][filled], counts[filled] / counts.sum()

    @cached_property
    def _mirrored(self) -> "Histogram":
        return Histogram(tuple(-edge for edge in reversed(self.edges)), self.counts[::-1])

    @cached_property
    def _before(self) -> Floats:
        return np.concatenate([[0], np.cumsum(self._bins[2][:-1])])

    @property
    def knots(self) -> tuple[float, ...]:
        return tuple(ndtri(np.minimum(self._before[1:], 1)).tolist())

    @property
    def _is_smooth(self) -> bool:
        return False  # A wide bin that starts near 0 is rough in log x.

    def _shape(self, x: Floats) -> Floats:
        return np.log(x)[None] if self.support()[0] >= 0 else x[None]

    def support(self) -> tuple[float, float]:
        return float(self._bins[0][0]), float(self._bins[1][-1])

    def _density(self, x: Floats) -> Floats:
        start, end, mass = self._bins
        row = start[1:].searchsorted(x, "right")
        return np.where((x >= start[row]) & (x <= end[row]), (mass / (end - start))[row], 0.0)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        if upper:
            return self._mirrored._cdf(-x)
        start, end, mass = self._bins
        row = start[1:].searchsorted(x, "right")
        passed = np.clip((x - start[row]) / (end - start)[row], 0, 1)
        return np.where(x >= end[-1], 1.0, self._before[row] + mass[row] * passed)

    def _point(self, q: Floats, upper: bool) -> Floats:
        if upper:
            return 0.0 - self._mirrored._ppf(q)
        start, end, mass = self._bins
        row = self._before[1:].searchsorted(q)
        point = start[row] + (q - self._before[row]) / mass[row] * (end - start)[row]
        return np.where(q == 1, end[-1], np.minimum(point, end[row]))

    def describe(self) -> str:
        return f"histogram of {len(self.counts)} bins from {self.edges[0]:g} to {self.edges[-1]:g}"


def from_histogram(edges: ArrayLike, counts: ArrayLike, *, complete: bool = True) -> Belief:
    """Return the belief of an expert who has placed chips in bins.

    Parameters
    ----------
    edges : array of n + 1 rising numbers
    counts : array of n numbers
        The chips in each bin. Only their proportions matter.
    complete : bool
        The family that the belief is used with gives the shape within each bin. With no family,
        or with False, the chips are spread evenly over it.

    Examples
    --------
    >>> from_histogram([0, 10, 20, 40], [2, 5, 3]).cdf(15)
    0.45
    """
    ends, chips = numbers(edges, "A histogram's edges"), shares(counts, "A histogram's counts")
    if len(ends) != len(chips) + 1 or len(chips) > MOST_STATED:
        raise InputError(
            f"A histogram has one more edge than it has counts, and at most {MOST_STATED:,} bins, "
            f"but got {len(ends)} edges and {len(chips)} counts."
        )
    if not (rising := ends[1:] > ends[:-1]).all():
        row = int(rising.argmin())
        raise InputError(
            f"A histogram's edges must rise, but {ends[row]:g} is followed by {ends[row + 1]:g}."
        )
    return Histogram(tuple(ends.tolist()), tuple(chips.tolist()), flag(complete, "complete"))
