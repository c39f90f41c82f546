"""Sums over each data set's quantile residuals, from which the tests are made.

A record is a cell of probability under its own fitted distribution: a point if it is exact, and
wider if it is censored or a count. A function of the residual is averaged over the cell, as in Gray
and Pierce (1985, Annals of Statistics 13(2)), so nothing is filled in at random.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from lossprior.analysis.goodness.refits import Samples
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.member import Distribution
from lossprior.numerics.arrays import Floats, floats

_N_LEVELS = 50
_EDGE = 1e-15  # Nearer to 1, a probability has no digits left.
_THINNEST = 1e-9  # The width that stands for a point's, beside the size of its probability.
_NARROW = 1e-3  # In normal scores: the middle of such a cell is as good as its average.


class Cells(NamedTuple):
    """Each record lies between these probabilities, given that it could be seen at all."""

    samples: Samples
    low: Floats
    high: Floats

    @classmethod
    def of(cls, samples: Samples, members: Distribution) -> Self:
        """Return the cells, where `members` has an entry for each record."""
        records, family = samples.records, members.family
        window, functions = records.truncation, kernels(family)

        def place(x: Floats, at: Any) -> Floats:
            u = [each[at] for each in members.u]
            if window is None:
                return np.exp(functions.log_cdf(x[at], u))
            part, whole = (functions.log_between(window[0, at], e[at], u) for e in (x, window[1]))
            return np.exp(np.fmax(part - whole, -np.inf))

        high, is_atom = np.ones(len(records)), records.high == family.declaration.atom
        if (at := records.high < np.inf).any():
            high[at] = place(records.high, at)
        low = np.where(records.is_exact & ~is_atom, high, 0.0)
        if (at := (family.discrete | ~records.is_exact) & (records.low > -np.inf)).any():
            low[at] = place(records.low - records.is_exact, at)
        low = low.clip(_EDGE, 1 - _EDGE)
        return cls(samples, low, high.clip(low, 1 - _EDGE))

    def totals(self, values: Any) -> Floats:
        """Return each data set's weighted sum."""
        samples = self.samples
        return floats(np.bincount(samples.owners, samples.records.weights * values, samples.n_sets))

    @property
    def root_information(self) -> Floats:
        """The root of the number of exact values that each data set is worth, plus 1.

        A cell leaves its width squared, as a share, of a uniform residual's variance unseen. Sums
        are divided by this, so a scheme of censoring that is only roughly right does little harm.
        """
        return np.sqrt(1 + self.totals(1 - (self.high - self.low) ** 2))[:, None]

    def levels(self) -> Floats:
        """Return probabilities that are spread evenly over the part that was observed."""
        ends = np.append(self.low, self.high)
        weights = np.tile(self.samples.records.weights * (1 - (self.high - self.low)), 2)
        weights = weights * ((ends > _EDGE) & (ends < 1 - _EDGE)) + 1e-300
        shares = (np.arange(_N_LEVELS) + 0.5) / _N_LEVELS
        return np.quantile(ends, shares, weights=weights, method="inverted_cdf")

    def gaps(self, levels: Floats) -> Floats:
        """Return the number of residuals below each level, less the number expected."""
        samples, size = self.samples, len(levels) + 1
        high = np.maximum(self.high, self.low * (1 + _THINNEST))
        rates = samples.records.weights / (high - self.low)
        first, last = (levels.searchsorted(e) + size * samples.owners for e in (self.low, high))
        rates = rates * (first < last)  # Only a cell that spans a level is shared out.

        def running(places: Any, values: Floats) -> Floats:
            sums = np.bincount(places, values, size * samples.n_sets)
            return sums.reshape(-1, size).cumsum(1)[:, :-1]

        slopes = running(first, rates) - running(last, rates)
        starts = running(first, rates * self.low) - running(last, rates * self.low)
        below = running(last, samples.records.weights) + slopes * levels - starts
        return (below - self.totals(1.0)[:, None] * levels) / self.root_information

    @property
    def surprises(self) -> Floats:
        """Minus the log of the chance of each record or one further out, on its own side."""
        return -np.log(np.minimum(self.high, 1 - self.low))

    def greatest_surprise(self) -> Floats:
        """Return the greatest in each data set, less the log of its size."""
        found = np.zeros(self.samples.n_sets)
        np.maximum.at(found, self.samples.owners, self.surprises)
        return found - np.log(self.totals(1.0))

    def moments(self, bases: tuple[Floats, Floats]) -> list[Floats]:
        """Return the sums of z, and of z² - 1, times each column of a basis over the rows."""
        low, high, samples = ndtri(self.low), ndtri(self.high), self.samples
        near, far = (np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) for z in (low, high))
        is_wide, z, widths = high - low > _NARROW, (low + high) / 2, self.high - self.low
        first = np.where(is_wide, (near - far) / widths, z)
        second = np.where(is_wide, (low * near - high * far) / widths, z**2 - 1)
        places, size = samples.owners * len(bases[0]) + samples.rows, samples.n_sets * len(bases[0])
        by_row = (np.bincount(places, samples.records.weights * e, size) for e in (first, second))
        return [
            sums.reshape(samples.n_sets, -1) @ basis / self.root_information
            for sums, basis in zip(by_row, bases, strict=True)
        ]


def polynomials(column: Floats, weights: Floats) -> Floats:
    """Return orthonormal columns of degree 1 to 3 in a predictor's rank; 0 where it has none."""
    _, codes = np.unique(column, return_inverse=True)
    shares = np.bincount(codes, weights) / weights.sum()
    ranks, count = shares.cumsum() - shares / 2, min(len(shares), 4)
    powers = np.vander(ranks - 0.5, count, increasing=True) * np.sqrt(shares)[:, None]
    found = np.linalg.qr(powers)[0][:, 1:] / np.sqrt(shares)[:, None]
    return np.pad(found, ((0, 0), (0, 4 - count)))[codes]
