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
_LANDING, _SCATTER = 2.0, 1.5  # Of the margin of the row at which a jump aims.
_N_WARM_UP, _FIRST_LENGTH = 40, 250


def by_pivots(target: RegressionTarget, asked: str | None) -> Sampled:
    """Return draws that pass the checks."""
    kernel = target.kernel
    cells = _Rows(kernel) if can_pivot(kernel) else getattr(target, "cells", None)
    if cells is None:
        raise Declined("Pivoting needs few enough binary outcomes, under Jeffreys's prior.")
    n_sweeps, most = pivot_lengths(*cells.columns.shape)
    chains = _Pivots(cells, target.laplace.point)

    def move() -> Floats:
        for _ in range(n_sweeps):
            chains.sweep()
        return cells.points(chains.points.copy())

    for _ in range(_N_WARM_UP):
        move()
    found = until_mixed(move, "Pivoting chains", LEAST_ESS, _FIRST_LENGTH, most)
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
        self._y = totals / np.where(self._counts > 0, self._counts, 1)
        self.offset = 0.0 if kernel.layout.offset is None else kernel.layout.offset

    def at(self, z: Floats, eta: Floats) -> tuple[Floats, Floats]:
        values, weights = self._function(self._y, eta, *self._layout.constants())
        return values @ self._counts, weights * self._design


class _Pivots:
    """Each chain's point, set of rows and u."""

    def __init__(self, cells: Cells, peak: Floats) -> None:
        self._cells, start = cells, cells.linear(peak[None])
        eta, self._rng = start @ cells.columns + cells.offset, np.random.default_rng(1)
        self._sides = np.where(eta[0] > 0, 1.0, -1.0) * cells.borders
        rows = heaviest_basis(cells.columns, (-cells.at(start, eta)[1][0]).argsort())
        self.points, self._sets = np.tile(start, (N_CHAINS, 1)), np.tile(rows, (N_CHAINS, 1))
        self._u = np.zeros(self.points.shape)

    def sweep(self) -> None:
        """Step along each of the p lines; line j moves only the j-th row of S."""
        rng, columns, chains = self._rng, self._cells.columns, np.arange(N_CHAINS)
        lines = np.linalg.inv(columns.T[self._sets]).swapaxes(1, 2).copy()
        eta = self.points @ columns + self._cells.offset
        height, weights = self._cells.at(self.points, eta)
        for j in range(len(columns)):
            line = lines[:, j].copy()
            self._u -= np.vecdot(self._u, columns.T[self._sets[:, j]])[:, None] * line
            slopes, r = line @ columns, self._u @ columns
            slopes *= slopes * slopes > 1e-18 * np.vecdot(line, line)[:, None]  # Else rounding.
            products = np.stack([slopes * slopes, slopes * r, r * r], 1)
            here = _on_line(height, weights, products)
            offer = _Offer(eta * self._sides, slopes * self._sides, here[1], rng)
            moved = eta + offer.step[:, None] * slopes
            height, new_weights = self._cells.at(self.points + offer.step[:, None] * line, moved)
            there = _on_line(height, new_weights, products)
            held = chains[:, None], np.delete(self._sets, j, 1)  # Their weights may still move.
            gain = there[0] - here[0] + offer.log_ratio(there[1])
            gain += np.log(new_weights[held] / weights[held]).sum(1)
            taken = gain > -rng.standard_exponential(N_CHAINS)
            eta[taken], weights[taken] = moved[taken], new_weights[taken]
            _, precision, pull, height = np.where(taken, there, here)
            self.points += np.where(taken, offer.step, 0)[:, None] * line

            noise = rng.standard_normal(N_CHAINS) * np.sqrt(precision)
            self._u += ((noise - pull) / precision)[:, None] * line
            shares = (weights * products[:, 0]).cumsum(1)
            row = self._sets[:, j] = (shares > rng.random((N_CHAINS, 1)) * shares[:, -1:]).argmax(1)
            pivot = line / slopes[chains, row, None]
            lines[:, j + 1 :] -= lines[:, j + 1 :] @ columns.T[row, :, None] * pivot[:, None]


def _on_line(height: Floats, weights: Floats, products: Floats) -> Floats:
    """Return the log-density with the line's row and u's part along it summed out, then pieces."""
    precision, pull, rest = np.vecdot(products, weights[:, None]).T
    value = height + (np.log(precision) + pull * pull / precision - rest) / 2
    return np.array([value, precision, pull, height])


class _Offer:
    """A local step, or a jump to the first row that the line would misfit in either direction."""

    def __init__(
        self, margins: Floats, slopes: Floats, precision: Floats, rng: np.random.Generator
    ) -> None:
        chains, crossings = np.arange(N_CHAINS), margins / slopes
        back = np.where(slopes > 0, crossings, np.inf).argmin(1)
        ends = np.array([back, np.where(slopes < 0, crossings, -np.inf).argmax(1)])
        ends = np.where(slopes[chains, ends] * [[1], [-1]] > 0, ends, ends[::-1])
        self._margins, self._slopes = margins[chains, ends], slopes[chains, ends]
        self._precision = precision
        kind, noise = rng.random(N_CHAINS), rng.logistic(size=N_CHAINS)
        jumps = (_LANDING + _SCATTER * noise - self._margins) / self._slopes
        local = np.minimum(_STRIDE / np.sqrt(precision), _LONGEST) * noise
        self.step = np.where(kind < 0.5, np.where(kind < 0.25, *jumps), local)

    def log_ratio(self, new_precision: Floats) -> Floats:
        """Return the log of the chance of offering the way back, over that of the way forth."""
        strides = np.minimum(_STRIDE / np.sqrt([self._precision, new_precision]), _LONGEST)
        landings = np.array([self._margins + self.step * self._slopes, self._margins])
        jumps = _logistic((landings - _LANDING) / _SCATTER) * np.abs(self._slopes) / _SCATTER
        forth, back = jumps.sum(1) / 2 + _logistic(self.step / strides) / strides
        return np.log(back / forth)
