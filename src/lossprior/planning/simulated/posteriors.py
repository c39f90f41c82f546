"""Many data sets' posteriors at once, by importance sampling from a Student t at each one's peak.

References
----------
Geweke (1989). Bayesian inference in econometric models using Monte Carlo integration. Econometrica
57(6), 1317-1339.
"""

from functools import lru_cache, partial
from math import inf
from typing import Any

import numpy as np
from scipy.special import fdtri, ndtri

from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.optimise.many_peaks import Heights, ascend_all, differenced, whitened
from lossprior.planning.simulated.funnel import Funnel, at_duration, at_peaks
from lossprior.planning.simulated.trials import Density, Trials

_CELLS = 1 << 16  # Of points by rows at a time, so that the temporaries stay in the cache.
_N_PROBED = 24  # Data sets at whose peaks the prior is to be right.
_FAR, _LEAST_FALL = 8.0, 3.0  # In sd and in log-density; a Cauchy density falls by 3.5 there.
_WELL_FITTED = 0.6  # The share of draws that count, below which a proposal is fitted to them.


class Posteriors:
    """It has a proposal for each data set and part of the prior. Callers silence NumPy."""

    def __init__(self, trials: Trials, outcomes: Floats, starts: Floats) -> None:
        self._likelihood, self._n_rows = trials.log_likelihood(outcomes), outcomes.shape[1]
        self.size = size = starts.shape[1]
        self._longest = np.array([inf if domain.is_line else 1.5 for domain in trials.domains])
        self._priors, self._funnel = trials.log_priors(_spanning(starts)), Funnel()
        heights, every = partial(self._heights, self._priors[0]), np.arange(len(starts))
        widths = _widths(heights, starts[:8])
        self._funnel = at_duration(trials, outcomes, np.median(starts, axis=0), widths)
        self._climb(self._funnel.outward(starts[:, None], every, -1)[0][:, 0])
        if self._funnel.tips is None and size > 1:
            self._funnel = at_peaks(trials, heights, self._centres[0].copy(), self._bases[0])
            if self._funnel.tips is not None:
                self._climb(self._centres[0])
        axes = np.vstack([np.eye(size), -np.eye(size)])
        around = self._centres[0][:, None] + 2 * axes @ self._bases[0].swapaxes(1, 2)
        around = self._funnel.outward(around, every)[0].reshape(-1, size)
        self._priors = trials.log_priors(_spanning(around))

    def _climb(self, starts: Floats) -> None:
        """Place the proposals. One that falls short of its peak shows it in uneven weights."""
        self._centres: list[Floats] = []
        self._bases: list[Floats] = []
        for prior in self._priors:
            heights = partial(self._heights, prior)
            basis = np.diag(_widths(heights, starts[:8]))
            centres = ascend_all(differenced(heights), starts, basis, 0.2, self._longest).points
            bases = np.broadcast_to(basis, (len(starts), *basis.shape))
            for spacing in (0.05, 0.7):
                bases = whitened(heights, centres, bases, spacing)[0]
            self._centres.append(centres)
            self._bases.append(bases)

    def _heights(self, prior: Density, points: Floats, chosen: Any) -> Floats:
        found = np.empty(points.shape[:2])
        step = max(_CELLS // (points.shape[1] * min(self._n_rows + 1, 64)), 1)
        for start in range(0, len(points), step):
            some = slice(start, start + step)
            at, log_slope = self._funnel.outward(points[some], chosen[some])
            found[some] = self._likelihood(at, chosen[some]) + prior(at) + log_slope
        return np.where(found < inf, found, -inf)

    def is_level(self, chosen: Any) -> Mask:
        """Say which posteriors hardly fall along some axis, as one that is improper would."""
        axes = _FAR * np.vstack([np.zeros(self.size), np.eye(self.size), -np.eye(self.size)])
        points = self._centres[0][chosen, None] + axes @ self._bases[0][chosen].swapaxes(1, 2)
        heights = self._heights(self._priors[0], points, chosen)
        return ~(heights[:, 1:].max(1) < heights[:, 0] - _LEAST_FALL)

    def draws(self, chosen: Any, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return points and weights by data set, `count` for each part; and learn from them."""
        standard, log_proposal = _standard_points(self.size, count)
        points, logs = [], []
        for prior, centres, bases in zip(self._priors, self._centres, self._bases, strict=True):
            # Each data set turns the points its own way, so that their errors are not shared.
            turns = np.linalg.qr(rng.standard_normal((len(chosen), self.size, self.size)))[0]
            turns *= rng.choice([-1.0, 1.0], (len(chosen), 1, self.size))
            at = centres[chosen, None] + standard @ (bases[chosen] @ turns).swapaxes(1, 2)
            volumes = np.linalg.slogdet(bases[chosen])[1]
            points.append(at)
            logs.append(self._heights(prior, at, chosen) - log_proposal + volumes[:, None])
            _refit(centres, bases, chosen, at, _normalised(logs[-1]))
        return self._funnel.outward(np.hstack(points), chosen)[0], _normalised(np.hstack(logs))


def _normalised(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def _spanning(points: Floats) -> Floats:
    """Return a few of the points, among them nearly the outermost along each axis."""
    points = points[np.isfinite(points).all(1)]
    outer = points.argsort(0)[[len(points) // 200, -1 - len(points) // 200]].ravel()
    return np.vstack([points[outer], points[:: len(points) // _N_PROBED + 1]])


def _widths(heights: Heights, starts: Floats) -> Floats:
    """Return about one sd along each axis: the least step over which the density bends."""
    steps, (count, size) = 8.0 ** np.arange(-12, 13), starts.shape
    offsets = np.multiply.outer(np.outer([1, -1], steps), np.eye(size)).reshape(-1, size)
    found = heights(starts[:, None] + np.vstack([0 * offsets[0], offsets]), np.arange(count))
    bends = found[:, :1, None] - found[:, 1:].reshape(count, 2, -1, size).mean(1)
    return np.median(steps[(~(np.abs(bends) < 0.1)).argmax(1)], axis=0) / 2


def _refit(centres: Floats, bases: Floats, chosen: Any, points: Floats, weights: Floats) -> None:
    """Move the proposals that fit badly toward their draws' moments, as far as those are known."""
    counts = 1 / np.vecdot(weights, weights)
    is_bad = counts < _WELL_FITTED * weights.shape[1]
    chosen, points, weights, counts = (each[is_bad] for each in (chosen, points, weights, counts))
    z = np.linalg.solve(bases[chosen], (points - centres[chosen, None]).swapaxes(1, 2))
    means, size = z @ weights[..., None], centres.shape[1]
    covariances = (z - means) * weights[:, None] @ (z - means).swapaxes(1, 2)
    trust = (counts / (counts + size))[:, None, None]
    centres[chosen] += (bases[chosen] @ (trust * means))[..., 0]
    bases[chosen] @= np.linalg.cholesky(trust * covariances + (1 - trust) * np.eye(size))


@lru_cache(maxsize=32)
def _standard_points(size: int, count: int) -> tuple[Floats, Floats]:
    """Return evenly spread points of a spherical t, and their log-density short of a constant.

    The directions are a Kronecker sequence. Tails that are heavier in fewer dimensions waste about
    the same share of the draws.
    """
    freedom, places = 1.0 + size, np.arange(count) + 0.5
    golden = 2.0
    for _ in range(40):
        golden = (1 + golden) ** (1 / (size + (size < 2) * 1 + (size > 2)))
    if size <= 2:
        angles = 2 * np.pi * (places - 0.5) * (golden if size == 2 else 0.5)
        directions = np.column_stack([np.cos(angles), np.sin(angles)])[:, :size]
    else:
        directions = ndtri((0.5 + np.outer(places, golden ** -np.arange(1.0, size + 1))) % 1)
    squares = size * fdtri(size, freedom, places / count)
    directions *= np.sqrt(squares / np.vecdot(directions, directions))[:, None]
    return directions, -(freedom + size) / 2 * np.log1p(squares / freedom)
