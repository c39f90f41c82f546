"""Markov chains for separated or nearly separated outcomes, which move as the simplex does.

Under Jeffreys's factor the mass lies wherever p rows have a predictor near 0 and the rest are
fitted well. Such places can be a thousand times further out than the mode, along thin spikes that
chains with one step size never enter. With G = Σ w x xᵀ, by Cauchy and Binet's formula,

    √det G = det G / √det G  ∝  Σ_S det(X_S)² Π_S w  ×  ∫ exp(-uᵀ G u / 2) du.

So a chain carries a set S of p rows and a vector u, and needs no determinant. Each step moves along
the line on which all but one row of S stay fixed, and then draws that row and u's part afresh.
Where the outcome has several levels, each row stands for several such `Cells`.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from lossprior.errors import Declined
from lossprior.inference.methods.approximation import Sampled
from lossprior.inference.regression.separated import Cells, can_pivot, pivot_lengths
from lossprior.inference.regression.target import RegressionTarget
from lossprior.models.regression.forms import forms
from lossprior.models.regression.information import entries
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats
from lossprior.numerics.determinants import heaviest_basis
from lossprior.numerics.sampling.chains import N_CHAINS, until_mixed
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.importance import LEAST_ESS
from lossprior.priors.regression.kernel import Kernel
from lossprior.symbolic.numpy_code import compiled

_STRIDE, _LONGEST = 1.3, 1e9  # Of a local step: in sds along its line, and at most.
_LANDING, _SCATTER = 1.7, 1.35  # Of the margin of the row at which a jump aims.
_FAR, _NEAR = (0.25, 0.92), 0.03  # The shares of jumps to the line's other end, and to this one.
_N_TUNING, _FIRST_DRAWS = 10, 6000  # Sweeps that set the first share; draws before any check.
_MOST_CHAINS, _CELLS = 256, 2**15  # More chains share a step's fixed cost, but each must warm up.
_NO_SLOPE = 1e-9  # Of a line's length: a row's slope below this is rounding.
_HUGE, _SIGNS = 1e30, np.array([[1], [-1]], np.float32)


def by_pivots(target: RegressionTarget, asked: str | None) -> Sampled:
    """Return draws that pass the checks."""
    kernel = target.kernel
    cells = _Rows(kernel) if can_pivot(kernel) else getattr(target, "cells", None)
    if cells is None:
        raise Declined("Pivoting needs few enough binary outcomes, under Jeffreys's prior.")
    n_sweeps, most = pivot_lengths(*cells.columns.shape)
    count = N_CHAINS * int(
        np.clip(_CELLS / cells.columns.shape[1], N_CHAINS, _MOST_CHAINS) / N_CHAINS
    )
    chains = _Pivots(cells, target.laplace.point, count)
    # Jumps pay where the mass is at the corners of a thin cone, and local steps where it is round.
    rates = [chains.sweep() for _ in range(_N_TUNING)]
    chains.far = float(np.clip(3 * np.mean(rates[_N_TUNING // 2 :]), *_FAR))

    def move() -> Floats:
        for _ in range(n_sweeps):
            chains.sweep()
        return cells.points(chains.points.T.copy())

    first, most = _FIRST_DRAWS // count, 2 * most * N_CHAINS // count
    found = until_mixed(move, "Pivoting chains", LEAST_ESS, first, most, are_short=True)
    return Sampled(target, Draws.of_chains(found, kernel.log_density))


@lru_cache(maxsize=16)
def _terms(response: Response) -> Any:
    """Return a row's log-likelihood, which is linear in y, and its information."""
    terms = [forms(response).exact.expression, sp.exp(entries(response).log_weight)]
    return compiled((response.family.x, *response.arguments), terms)


def _logistic(z: Floats) -> Floats:
    return 0.25 / np.cosh(z / 2) ** 2


class _Rows(Cells):
    """A binary outcome's cells are its rows."""

    def __init__(self, kernel: Kernel) -> None:
        likelihood, self._layout = kernel.likelihood, kernel.layout
        self._function, self._design = _terms(kernel.response), kernel.design
        self._counts, self.columns = likelihood.row_weights, kernel.layout.columns
        totals = likelihood.by_row(likelihood.records.low * likelihood.records.weights)
        self.offset = 0.0 if kernel.layout.offset is None else kernel.layout.offset
        if kernel.response.link == "logit":  # The others overflow too soon in single precision.
            self.dtype = np.float32
        y = totals / np.where(self._counts > 0, self._counts, 1)
        self._y, self._counts, self._design, *self._constants = (
            each.astype(self.dtype)
            for each in (y, self._counts, self._design, *self._layout.constants())
        )

    def at(self, z: Floats, eta: Floats) -> tuple[Floats, Floats]:
        values, weights = self._function(self._y, eta, *self._constants)
        return values @ self._counts, weights * self._design


class _Pivots:
    """Each chain's point, set of rows and u. The chains run along the last axis."""

    def __init__(self, cells: Cells, peak: Floats, count: int) -> None:
        self._cells, start = cells, cells.linear(peak[None])
        eta, self._rng = start @ cells.columns + cells.offset, np.random.default_rng(1)
        self._sides = (np.where(eta > 0, 1.0, -1.0) * cells.borders).T.astype(cells.dtype)
        rows = heaviest_basis(cells.columns, (-cells.at(start, eta)[1][0]).argsort())
        self.points, self._sets = np.tile(start.T, count), np.tile(rows, (count, 1))
        self._rows, self._u = np.ascontiguousarray(cells.columns.T), np.zeros(self.points.shape)
        self.far = 0.5

    def _at(self, points: Floats, eta: Floats) -> tuple[Floats, Floats]:
        height, weights = self._cells.at(points.T, eta.T)
        return height, weights.T

    def sweep(self) -> float:
        """Step along each of the p lines, and return the share of far jumps that were taken.

        Line j moves only the j-th row of S.
        """
        rng, rows, dtype, (size, count) = (
            self._rng,
            self._rows,
            self._cells.dtype,
            self.points.shape,
        )
        lines, chains = np.linalg.inv(rows[self._sets]).T.copy(), np.arange(count)
        eta = (rows @ self.points + np.reshape(self._cells.offset, (-1, 1))).astype(dtype)
        (height, weights), n_far, n_taken = self._at(self.points, eta), 0, 0
        for j, line in enumerate(lines):
            self._u -= np.einsum("ic,ci->c", self._u, rows[self._sets[:, j]]) * line
            exact_slopes = rows @ line
            slopes, r = exact_slopes.astype(dtype), (rows @ self._u).astype(dtype)
            here = _on_line(height, weights, slopes, r)
            least = _NO_SLOPE * np.sqrt(np.einsum("ic,ic->c", line, line)).astype(dtype)
            ends = _ends(eta * self._sides, slopes * self._sides, least)
            offer = _Offer(*ends, here[1], self.far, rng)
            step = offer.step.astype(dtype)
            height, moved = self._at(self.points + step * line, eta + step * slopes)
            there = _on_line(height, moved, slopes, r)
            gain = there[0] - here[0] + offer.log_ratio(there[1])
            if not isinstance(self._cells, _Rows):  # The other cells of S may change their weights.
                held = np.delete(self._sets, j, 1).T, chains
                gain += np.log(moved[held] / weights[held]).sum(0)
            taken = gain > -rng.standard_exponential(count)
            n_far, n_taken = n_far + offer.is_far.sum(), n_taken + (offer.is_far & taken).sum()
            step, share = np.where(taken, step, 0), taken.astype(dtype)
            eta += step * slopes
            self.points += step * line
            weights = weights * (1 - share) + np.fmin(moved, _HUGE) * share
            _, precision, pull, height = np.where(taken, there, here)

            self._u += (rng.standard_normal(count) * np.sqrt(precision) - pull) / precision * line
            row = self._sets[:, j] = _drawn(weights * slopes * slopes, rng)
            pivot = line / exact_slopes[row, chains]
            lines[j + 1 :] -= (
                np.einsum("kic,ic->kc", lines[j + 1 :], rows[row].T.copy())[:, None] * pivot
            )
        return n_taken / max(n_far, size)


def _drawn(shares: Floats, rng: np.random.Generator) -> Any:
    """Return a row of each column, in proportion to its share: a block first, as sums are quick."""

    def among(values: Floats) -> Any:
        running = values.cumsum(0)
        return (running < rng.uniform(1e-6, 1, values.shape[1]) * running[-1]).sum(0)

    (n_rows, count), width = shares.shape, int(len(shares) ** 0.5)
    padded = np.concatenate([shares, np.zeros((-n_rows % width, count), shares.dtype)])
    blocks = padded.reshape(-1, width, count)
    block = among(blocks.sum(1))
    return block * width + among(blocks[block, :, np.arange(count)].T)


def _on_line(height: Floats, weights: Floats, slopes: Floats, r: Floats) -> Floats:
    """Return the log-density with the line's row and u's part along it summed out, then pieces."""
    loads = weights * slopes
    precision, pull = np.einsum("ic,ic->c", loads, slopes), np.einsum("ic,ic->c", loads, r)
    # The square is completed by row, since two large sums would cancel.
    left = r - pull / precision * slopes
    value = height + (np.log(precision) - np.einsum("ic,ic->c", weights * left, left)) / 2
    return np.array([value, precision, pull, height])


def _ends(margins: Floats, slopes: Floats, least: Floats) -> tuple[Floats, Floats]:
    """Return the margin and slope of the first row that a line would misfit, in either direction.

    Where one direction has no such row, the other's is given twice.
    """
    crossings, chains = margins / slopes, np.arange(slopes.shape[1])
    places = np.arange(len(slopes), dtype=np.int32)[:, None]
    # Arithmetic along the chains is several times quicker than `where` and `argmin` across them.
    back = np.fmax(crossings, (least - slopes) * _HUGE)
    forth = np.fmin(crossings, (-least - slopes) * _HUGE)
    ends = np.array(
        [((e == best) * places).max(0) for e, best in ((back, back.min(0)), (forth, forth.max(0)))]
    )
    ends = np.where(slopes[ends, chains] * _SIGNS > least, ends, ends[::-1])
    return margins[ends, chains], slopes[ends, chains]


class _Offer:
    """A local step, or a jump to one of a line's ends: most often, the one that is further off."""

    def __init__(
        self,
        margins: Floats,
        slopes: Floats,
        precision: Floats,
        far: float,
        rng: np.random.Generator,
    ) -> None:
        self._margins, self._slopes, self._precision, self._far = margins, slopes, precision, far
        kind, noise = rng.random(len(precision)), rng.logistic(size=len(precision))
        self.is_far = kind < far
        jumps = (_LANDING + _SCATTER * noise - margins) / slopes
        jump = np.where(self.is_far == _is_first_further(margins), *jumps)
        local = np.minimum(_STRIDE / np.sqrt(precision), _LONGEST) * noise
        self.step = np.where(kind < far + _NEAR, jump, local)

    def log_ratio(self, new_precision: Floats) -> Floats:
        """Return the log of the chance of offering the way back, over that of the way forth."""
        strides = np.minimum(_STRIDE / np.sqrt([self._precision, new_precision]), _LONGEST)
        landings = np.array([self._margins + self.step * self._slopes, self._margins])
        first, second = (
            _logistic((landings - _LANDING) / _SCATTER) * np.abs(self._slopes)
        ).swapaxes(0, 1)
        shares = np.where(_is_first_further(landings[::-1].swapaxes(0, 1)), self._far, _NEAR)
        jumps = (shares * first + (self._far + _NEAR - shares) * second) / _SCATTER
        forth, back = jumps + (1 - self._far - _NEAR) * _logistic(self.step / strides) / strides
        return np.log(back / forth)


def _is_first_further(margins: Floats) -> Any:
    return np.abs(margins[0] - _LANDING) > np.abs(margins[1] - _LANDING)
