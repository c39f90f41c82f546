"""The distribution that censored and truncated rows imply, by self-consistency.

The rows' ends cut the line into cells. The cells' probabilities maximise the likelihood of the
rows and the belief; within a cell, mass keeps the shape of the belief and the exact rows. Under
right censoring this is the Dirichlet process's posterior mean, and with no belief Kaplan-Meier.
"""

from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.typing import NDArray

from lossprior.beliefs.base import Belief, Delegating, Integrand
from lossprior.beliefs.records import Records
from lossprior.errors import ConvergenceError, InputError
from lossprior.messages import C
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.listed import SLACK
from lossprior.numerics.distributions.univariate import Inverted

_Cells = NDArray[np.intp]


def _unidentified(reason: str) -> InputError:
    return InputError(
        f"These censored or truncated rows do not identify {reason}. Add a belief that has mass "
        "there (c > 0), or use a fitted model's predictive()."
    )


@dataclass(frozen=True, eq=False, repr=False)
class _Reweighted(Inverted, Delegating):
    """`known`, with its mass in cell j, (edges[j], edges[j + 1]], multiplied by `factors[j]`.

    Where the mass `unplaced` lies beyond `horizon` is not known.
    """

    known: Belief
    edges: Floats
    masses: Floats
    factors: Floats
    horizon: float = inf
    unplaced: float = 0.0

    @property
    def inner(self) -> Belief:
        return self.known

    def describe(self) -> str:
        return self.known.describe()

    def _require(self, identified: bool | np.bool_) -> None:
        if self.unplaced and not identified:
            raise _unidentified(
                f"where the {100 * self.unplaced:.3g}% of the mass above {self.horizon:g} lies"
            )

    def _cell(self, x: Floats) -> _Cells:
        self._require(not ((x > self.horizon) & (x < inf)).any())
        return self.edges[1:-1].searchsorted(x)

    def integral(self, fn: Integrand, breaks: Floats) -> float:
        self._require(False)

        def weighted(x: Floats) -> Floats:
            factor = self.factors[self._cell(x)]
            return np.where(factor > 0, fn(x) * factor, 0.0)

        return self.known.integral(weighted, np.concatenate([breaks, self.edges[1:-1]]))

    def _density(self, x: Floats) -> Floats:
        return self.known._density(x) * self.factors[self._cell(x)]

    def _log_density(self, x: Floats) -> Floats:
        return np.log(self._density(x))

    def _tail(self, x: Floats, upper: bool) -> Floats:
        cell = self._cell(x)
        ends = (x, self.edges[cell + 1]) if upper else (self.edges[cell], x)
        beyond = self._above[cell + 1] if upper else self._below[cell]
        within = self.factors[cell] * mass_between(self.known, *ends)
        return np.where(x == inf, float(not upper), np.minimum(beyond + within, 1))

    @property
    def _below(self) -> Floats:
        return np.append(0, np.cumsum(self.masses))

    @property
    def _above(self) -> Floats:
        return np.append(np.cumsum(self.masses[::-1])[::-1], 0) + self.unplaced

    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        self._require((above >= self.unplaced * (1 - SLACK)).all())
        filled = np.flatnonzero(self.masses)
        from_below = self._below[filled[:-1] + 1].searchsorted(below * (1 - SLACK))
        from_above = (-self._above[filled[:-1] + 1]).searchsorted(-above * (1 + SLACK))
        cell = filled[np.where(below < 0.5, from_below, from_above)]
        start, end, factor = self.edges[cell], self.edges[cell + 1], self.factors[cell]
        lower = self.known._cdf(start) + (below - self._below[cell]) / factor
        upper = self.known._sf(end) + (above - self._above[cell + 1]) / factor
        points = np.where(
            lower < upper,
            self.known._ppf(np.clip(lower, 0, 0.75)),
            self.known._isf(np.clip(upper, 0, 0.75)),
        )
        return np.clip(points, start, end)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        self._require(False)
        return self._ppf(np.asarray(rng.random(shape)))


def mass_between(belief: Belief, low: Floats, high: Floats) -> Floats:
    """Return the mass above `low`, up to `high`, taken from the nearer tail."""
    below = belief._cdf(high)
    mass = np.where(below < 0.5, below - belief._cdf(low), belief._sf(low) - belief._sf(high))
    return np.maximum(mass, 0)


@dataclass(frozen=True)
class _Ranges:
    """Weighted rows, each covering the cells from `start` up to, but not including, `stop`."""

    start: _Cells
    stop: _Cells
    weights: Floats

    @classmethod
    def between(cls, edges: Floats, low: Floats, high: Floats, weights: Floats) -> "_Ranges":
        """Return the rows with these ends, each of which is an edge, with repeats merged."""
        codes = edges.searchsorted(low) * len(edges) + edges.searchsorted(high)
        distinct, position = np.unique(codes, return_inverse=True)
        summed = np.bincount(position, weights).astype(np.float64)
        return cls(distinct // len(edges), distinct % len(edges), summed)

    def masses(self, cells: Floats) -> Floats:
        below, above = np.append(0, np.cumsum(cells)), np.append(np.cumsum(cells[::-1])[::-1], 0)
        lower = below[self.stop] < above[self.start]
        return np.where(
            lower, below[self.stop] - below[self.start], above[self.start] - above[self.stop]
        )

    def spread(self, values: Floats, n_cells: int) -> Floats:
        """Return, for each cell, the sum of the values of the rows that cover it."""
        steps = np.bincount(self.start, values, n_cells + 1).astype(np.float64)
        return np.cumsum(steps - np.bincount(self.stop, values, n_cells + 1))[:-1]

    def starting_after(self, n_cells: int) -> Floats:
        """Return, for each cell, the weight of the rows that start beyond it."""
        return _sum_beyond(np.bincount(self.start, self.weights, n_cells).astype(np.float64))


def _sum_beyond(values: Floats) -> Floats:
    return np.append(np.cumsum(values[:0:-1])[::-1], 0)


def _product_limit(exact: Floats, censored: _Ranges, windows: _Ranges) -> tuple[Floats, float, int]:
    """Return the cells' masses, the mass left when nothing is at risk, and the cell where."""
    n_cells = len(exact)
    later = _sum_beyond(exact) + censored.starting_after(n_cells)
    survivors = later - windows.starting_after(n_cells)
    survivors[survivors < 1e-12 * later] = 0
    at_risk = exact + survivors
    stop = int(np.append(at_risk, 0).argmin())
    reaching = np.append(1, np.cumprod(survivors[:stop] / at_risk[:stop]))
    if exact[np.count_nonzero(reaching[:stop]) :].any():
        raise _unidentified("the mass in a range where truncation left no row at risk")
    masses = np.zeros(n_cells)
    masses[:stop] = reaching[:-1] * exact[:stop] / at_risk[:stop]
    return masses, float(reaching[-1]), stop


def _self_consistent(exact: Floats, censored: _Ranges, windows: _Ranges) -> Floats:
    """Return the cells' masses by Turnbull's iteration, with squared extrapolation."""
    n_cells, filled = len(exact), exact > 0
    untruncated = exact.sum() + censored.weights.sum() - windows.weights.sum()
    if untruncated < 1e-12 * exact.sum():
        untruncated = 0.0
        if not (windows.spread(np.ones(len(windows.start)), n_cells) > 0.5).all():
            raise _unidentified("the mass outside the range in which they could be seen")
    if not (censored.masses(filled.astype(np.float64)) > 0).all():
        raise _unidentified("where the mass lies in an interval that holds no exact value")

    def step(log_masses: Floats) -> Floats:
        masses = np.zeros(n_cells)
        masses[filled] = np.exp(log_masses - log_masses.max())
        masses /= masses.sum()
        expected = exact + masses * censored.spread(
            censored.weights / censored.masses(masses), n_cells
        )
        exposure = untruncated + windows.spread(windows.weights / windows.masses(masses), n_cells)
        ratio = expected[filled] / exposure[filled]
        return np.log(ratio / ratio.sum())

    current, longest = np.log(exact[filled] / exact.sum()), 1.0
    with np.errstate(all="ignore"):
        for _ in range(max(200, min(20_000, 50_000_000 // n_cells))):
            once = step(current)
            twice = step(once)
            change, bend = once - current, twice - 2 * once + current
            if np.abs(change).max() < 1e-12:
                masses = np.zeros(n_cells)
                masses[filled] = np.exp(twice)
                return masses
            length = np.clip(np.linalg.norm(change) / np.linalg.norm(bend), 1, longest)
            leap = step(current + 2 * length * change + length**2 * bend)
            if np.abs(step(leap) - leap).max() <= 2 * np.abs(change).max():
                current, longest = leap, longest * (4 if length == longest else 1)
            else:
                current, longest = twice, max(longest / 4, 1)
    raise ConvergenceError(
        "The distribution that these censored or truncated rows imply did not settle. Add a "
        "belief with a larger " + C + ", or use a fitted model's predictive()."
    )


def redistributed(known: Belief | None, worth: float, records: Records) -> Belief:
    """Return the distribution, given the belief and the exact rows as `known`, of that size."""
    if known is None:
        raise _unidentified("a distribution, since no value is exact")
    rows = records[~records.is_exact]
    truncation, seen = np.empty((2, 0)), np.empty(0)
    low, high = rows.low, rows.high
    if records.truncation is not None and rows.truncation is not None:
        narrowed = np.isfinite(records.truncation).any(axis=0)
        truncation, seen = records.truncation[:, narrowed], records.weights[narrowed]
        low, high = np.maximum(low, rows.truncation[0]), np.minimum(high, rows.truncation[1])
    edges = np.unique(np.concatenate([[-inf, inf], low, high, *truncation]))
    shares = mass_between(known, edges[:-1], edges[1:])
    censored = _Ranges.between(edges, low, high, rows.weights)
    windows = _Ranges.between(edges, truncation[0], truncation[1], seen)
    unplaced, stop = 0.0, len(shares)
    if (high == inf).all() and (truncation[1] == inf).all():
        masses, unplaced, stop = _product_limit(worth * shares, censored, windows)
    else:
        masses = _self_consistent(worth * shares, censored, windows)
    factors = np.divide(masses, shares, out=np.zeros_like(masses), where=shares > 0)
    return _Reweighted(known, edges, masses, factors, edges[stop] if unplaced else inf, unplaced)
