"""A proposal for completely separated binary data, whose posterior is a cone with thin spikes.

By the Cauchy-Binet formula the determinant is a sum over sets of p rows. Under one set's term
those rows' predictors are independent, and the other rows only cut the cone down. So a mixture
over the sets that matter follows every spike, which no bell shape or Markov chain does well.
"""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from lossprior.models.regression.forms import forms
from lossprior.models.regression.information import entries
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.determinants import heaviest_basis
from lossprior.numerics.optimise.ascent import ascend
from lossprior.numerics.sampling.importance import evenly, mean_and_covariance
from lossprior.numerics.sampling.proposals import Proposal, spread_over
from lossprior.priors.regression.factors import Determinant
from lossprior.priors.regression.kernel import Kernel

_EDGES = 4 * np.sinh(np.linspace(-4, 4, 2001))
_N_FRESH_SETS, _MOST_SETS = 500, 2000
_GUARD = 0.1
_MOST_WORK = 4e8  # Steps times rows: a few minutes.
_OVERHEAD = 130  # A step's fixed cost, in rows.


class Cells(ABC):
    """A density that is a likelihood times √det Σ weight × x xᵀ, over some fixed `columns`.

    Each has the predictor eta = z x + `offset`, which is near 0 where its weight is greatest. The
    likelihood falls away only beyond those that `borders` marks.
    """

    columns: Floats
    offset: Floats | float
    borders: Floats | float = 1.0
    dtype: Any = np.float64  # Of eta, as `at` is given it.

    @abstractmethod
    def at(self, z: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Return the log-likelihood and the weights, for each row of z and of eta."""

    def points(self, z: Floats) -> Floats:
        """Return the kernel's points."""
        return z

    def linear(self, points: Floats) -> Floats:
        """Invert `points`."""
        return points


def pivot_lengths(size: int, count: int) -> tuple[int, int]:
    """Return the sweeps that make one move, and the most moves, given the cells' shape."""
    n_sweeps = 1 + size // 4
    return n_sweeps, int(_MOST_WORK / (n_sweeps * size * (count + _OVERHEAD)))


def is_small(size: int, count: int) -> bool:
    """Say whether there is time for about the moves that pivoting takes."""
    return pivot_lengths(size, count)[1] >= 100 * size


def can_pivot(kernel: Kernel) -> bool:
    """Say whether this is a binary likelihood times Jeffreys's factor, and small enough."""
    factor, records = kernel.factor, kernel.likelihood.records
    is_plain = records.is_exact.all() and records.truncation is None
    is_jeffreys = isinstance(factor, Determinant) and factor.rule.power == 0.5
    is_quick = is_small(kernel.size, kernel.layout.n_rows)
    return bool(kernel.response.is_binary and is_plain and is_jeffreys and is_quick)


def is_separated(kernel: Kernel, peak: Floats) -> bool:
    """Say whether some coefficients fit every row almost perfectly."""
    likelihood = kernel.likelihood
    is_penalised = kernel.response.is_binary and isinstance(kernel.factor, Determinant)
    if not is_penalised or not likelihood.records.total:
        return False
    # The factor holds the peak back from a perfect fit by about a half for each coefficient.
    if likelihood.log_values(peak[None])[0] + likelihood.constant < -2 * kernel.size - 2:
        return False
    return ascend(kernel.likelihood_alone, peak, tolerance=0.01).value + likelihood.constant > -0.3


class RowSets:
    """Learns, from each round of weighted draws, the sets of rows that matter."""

    def __init__(self, kernel: Kernel, peak: Floats) -> None:
        self.layout, response = kernel.layout, kernel.response
        self.sides = (self.layout.predictor(peak) > 0).astype(int)
        middles, ones = (_EDGES[1:] + _EDGES[:-1]) / 2, [1.0] * len(response.constants)
        # One row's own term, a little widened, for a failure and for a success.
        logs = 0.45 * entries(response).log_of_weight(middles, *ones) + np.array(
            [forms(response).exact.value(y, middles, *ones) for y in (0.0, 1.0)]
        )
        masses = np.exp(np.fmax(logs, -60)) * np.diff(_EDGES)
        masses /= masses.sum(1, keepdims=True)
        self.log_heights = np.log(masses / np.diff(_EDGES))
        self.below = np.pad(masses.cumsum(1), ((0, 0), (1, 0)))
        self._counts: Counter[tuple[int, ...]] = Counter()

    def __call__(self, points: Floats, weights: Floats) -> "_OverSets":
        layout = self.layout
        for rows in self._counts:
            self._counts[rows] *= 0.85  # type: ignore[assignment]
        chosen, times = np.unique(evenly(weights, _N_FRESH_SETS), return_counts=True)
        for eta, count in zip(layout.predictor(points[chosen]), times, strict=True):
            rows = tuple(sorted(heaviest_basis(layout.columns, np.abs(eta).argsort())))
            self._counts[rows] += count
        sets, counts = map(np.array, zip(*self._counts.most_common(_MOST_SETS), strict=True))
        centre, covariance = mean_and_covariance(points, weights)
        root = floats(np.linalg.cholesky(covariance))
        shares = counts**0.7 / (counts**0.7).sum()
        return _OverSets(self, sets, shares * (1 - _GUARD), Proposal(centre, root, 5.0))


@dataclass(frozen=True)
class _OverSets:
    source: RowSets
    sets: np.ndarray
    shares: Floats
    guard: Proposal

    @property
    def size(self) -> int:
        return self.guard.size

    def points(self, normals: Floats) -> tuple[Floats, Floats]:
        source, layout = self.source, self.source.layout
        matrices = layout.columns.T[self.sets]
        chosen = spread_over(np.append(self.shares, _GUARD), len(normals))
        points, own = self.guard.points(normals)[0], chosen < len(self.sets)
        rows, levels = self.sets[chosen[own]], ndtr(normals[own, 1:])
        eta = np.choose(source.sides[rows], [np.interp(levels, b, _EDGES) for b in source.below])
        eta -= 0 if layout.offset is None else layout.offset[rows]
        points[own] = np.einsum("ijk,ik->ij", np.linalg.inv(matrices)[chosen[own]], eta)

        used, places = np.unique(self.sets, return_inverse=True)
        belongs = np.zeros((len(used), len(self.sets)))
        belongs[places.reshape(self.sets.shape), np.arange(len(self.sets))[:, None]] = 1
        constants = np.log(self.shares) + np.linalg.slogdet(matrices)[1]
        logs = np.log(_GUARD) + self.guard.at_radius(self.guard.squared_radius(points))
        for start in range(0, len(points), 256):
            eta = layout.block(points[start : start + 256], layout.columns[:, used], used)
            heights = source.log_heights[source.sides[used], _EDGES[1:-1].searchsorted(eta)]
            parts = np.where(np.abs(eta) < _EDGES[-1], heights, -1e3) @ belongs + constants
            top = parts.max(1)
            total = top + np.log(np.exp(parts - top[:, None]).sum(1))
            logs[start : start + 256] = np.logaddexp(logs[start : start + 256], total)
        return points, logs
