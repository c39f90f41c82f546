"""A smooth variable's distribution, from its Fourier series.

A coefficient is the expectation of a wave in the variable, which the grid integrates like any
smooth function until the waves are too short for its nodes. If the coefficients have died away by
then, the series is the distribution, and no line need be cut. A corner, a turn or an atom keeps
them from dying away.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.quadrature.adaptive import Tabulation
from lossprior.numerics.quadrature.cuts import Shares
from lossprior.numerics.quadrature.level_sets import Levels

_BINS, _TERMS = 2048, 256
_WAVES = 2j * np.pi * np.arange(1, _TERMS + 1)
# Within a bin, a wave is three terms of its Taylor series in the offset.
_TAYLOR = np.array([_WAVES**0, -_WAVES / _BINS, (_WAVES / _BINS) ** 2 / 2])
# The error is what lies in the quietest run of terms, of a quarter as many as come before it.
_STARTS = np.arange(8, _TERMS * 4 // 5 - 2)
_STOPS = _STARTS + _STARTS // 4 + 2
_TOLERANCE = {2: 1e-7, 3: 1e-6}  # By dimension.
_RESOLVED = {2: 2e4, 3: 1e3}  # The least tail that the series gives, over its error.
_WIDEST = 30.0  # A longer range, in units of the spread, would take too many terms.


class SeriesLevels(Levels):
    """`values` are the variable, with a spread of about 1, at the grid's `held` nodes.

    The `exact` levels serve for far tails, and for everything if the series does not converge.
    """

    def __init__(self, values: Floats, shared: Tabulation, exact: Callable[[], Levels]) -> None:
        masses, dimension = shared.grid.held.masses, len(shared.grid.axes)
        self._exact, self._dimension, self._least = exact, dimension, np.inf
        low, high = float(values.min()), float(values.max())
        if dimension < 2 or not 0 < high - low < np.inf:
            return
        if high - low > _WIDEST:  # What lies this far out only needs to be on the right side.
            centre = float(masses @ values)
            low, high = max(low, centre - _WIDEST / 2), min(high, centre + _WIDEST / 2)
            values = values.clip(low, high)
        self._start, self._width = low - 0.05, high - low + 0.1
        places = (values - self._start) * (_BINS / self._width)
        bins = (places + 0.5).astype(np.intp)
        offsets = places - bins
        moments = masses, masses * offsets, masses * offsets**2
        sums = [np.bincount(bins, each, _BINS) for each in moments]
        terms = 2 * (np.fft.rfft(sums)[:, 1 : _TERMS + 1] * _TAYLOR).sum(0) / _WAVES
        sizes = np.abs(terms).cumsum()
        errors = sizes[_STOPS] - sizes[_STARTS]
        best = errors.argmin()
        if errors[best] < max(_TOLERANCE[dimension], shared.error / 6):
            self._terms = terms[: (_STARTS[best] + _STOPS[best]) // 2]
            self._offset = -self._terms.real.sum()
            self._least = max(errors[best], _TOLERANCE[dimension] / 10) * _RESOLVED[dimension]

    @property
    def has_converged(self) -> bool:
        """Whether the series is of any use."""
        return self._least < 1

    @cached_property
    def exact(self) -> Levels:
        """The levels that cut each line."""
        return self._exact()

    def _at(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return the cdf and its slope, at shares of the way along the range."""
        rates = _WAVES[: len(self._terms)]
        waves = np.exp(shares[:, None] * rates) * self._terms
        return shares + self._offset + waves.real.sum(1), 1 + (waves @ rates).real

    def _in_blocks(self, compute: Callable[[Floats], object], points: Floats) -> Floats:
        starts = range(0, max(len(points), 1), _BINS)
        return np.concatenate([np.asarray(compute(points[i : i + _BINS])) for i in starts], -1)

    def shares(self, values: Floats, with_density: bool = False) -> Shares:
        # A slope loses a digit, which only the looser tolerance can spare.
        if not self.has_converged or (with_density and self._dimension < 3):
            return self.exact.shares(values, with_density)
        below, slope = self._in_blocks(self._at, ((values - self._start) / self._width).clip(0, 1))
        found = np.array([below, 1 - below, slope / self._width])
        if (is_far := found[:2].min(0) < self._least).any():
            found[:, is_far] = self.exact.shares(values[is_far], with_density)
        return Shares(*found)

    @cached_property
    def _table(self) -> Floats:
        """The cdf at the bins."""
        spectrum = np.append(0, self._terms) * (_BINS / 2)
        below = np.fft.irfft(spectrum, _BINS) + self._offset + np.arange(_BINS) / _BINS
        return np.maximum.accumulate(below)

    def quantiles(self, below: Floats, above: Floats) -> Floats:
        if np.minimum(below, above).min() < self._least:
            return self.exact.quantiles(below, above)
        start = np.interp(below, self._table, np.arange(_BINS) / _BINS)
        reached, slope = self._in_blocks(self._at, start)
        return self._start + self._width * (start + (below - reached) / slope)
