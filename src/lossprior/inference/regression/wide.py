"""A stand-in for the kernel of a regression with many coefficients, with gradients in blocks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from lossprior.models.regression.information import entries
from lossprior.models.regression.layout import DesignMatrix
from lossprior.numerics.arrays import Floats
from lossprior.numerics.sampling.importance import quasi_normals
from lossprior.priors.regression.factors import Determinant, Flat, Shifting
from lossprior.priors.regression.kernel import Kernel

_MOST_CELLS = 2**25  # Of the rows by the coefficients, or by their pairs.
_STEP = 1e-4
_N_ROTATIONS = 4
_BLOCK_CELLS = 2**20


def has_surrogate(kernel: Kernel, is_full: bool = False) -> bool:
    """Say whether a `WideKernel` can be made."""
    is_known = isinstance(kernel.factor, Determinant | Flat | Shifting)
    is_known = is_known and not kernel.response.further
    layout, width = kernel.layout, kernel.size
    if is_full and isinstance(kernel.factor, Determinant) and not layout.is_sparse:
        width = len(layout.pairs[0])
    return is_known and width * layout.n_rows <= _MOST_CELLS


class DiagonalDeterminant:
    """Nearly log det Σ weight × x xᵀ, less a constant, at the cost of one product with the rows.

    In a basis that makes the matrix the identity at the `typical` weights, it is the sum of the
    logs of the diagonal, less each row's own second-order share in the other entries. The basis
    is localised on few rows, so the result is exact for the levels of a factor.
    """

    def __init__(self, columns: Floats, typical: Floats) -> None:
        basis = np.linalg.qr((columns * np.sqrt(typical)).T)[0].T
        anchors = linalg.qr(basis, mode="r", pivoting=True)[1][: len(basis)]
        local = linalg.polar(basis[:, anchors])[0].T @ basis
        for _ in range(_N_ROTATIONS):  # Quartimax.
            local = linalg.polar(basis @ (local * local * local).T)[0].T @ basis
        self._shares = np.maximum(local**2, 1e-15).astype(np.float32)
        self._most_excess = 0.08 / np.linalg.norm(self._shares, axis=1)
        self._own = np.sqrt(np.abs(self._shares.sum(0) ** 2 - (self._shares**2).sum(0)))

    def __call__(self, ratios: Floats) -> tuple[Floats, Floats]:
        """Return values and derivatives by the log weights, from weights over the typical ones."""
        ratios, count = np.maximum(ratios, 1e-20).astype(np.float32), len(ratios)
        means = np.vstack([ratios, np.log(ratios)]) @ self._shares.T
        diagonal, least = means[:count], means[count:]
        # A few stray rows must not hold up an entry whose own rows have all faded.
        excess = np.tanh((np.log(diagonal) - least) / self._most_excess)
        faded, own = excess * excess, self._own * (ratios - 1)
        values = (least + self._most_excess * excess).sum(1) + (np.log(1 + own) - own).sum(1)
        slopes = np.vstack([(1 - faded) / diagonal, faded]) @ self._shares
        return values, ratios * (slopes[:count] - self._own * own / (1 + own)) + slopes[count:]


class FullDeterminant:
    """The same without approximation, at the cost of a factorisation for each point."""

    def __init__(self, layout: DesignMatrix, typical: Floats) -> None:
        self._products, self._size = layout.products_at(slice(None), typical), layout.size
        below, beside = layout.pairs
        self._places, self._repeats = beside * layout.size + below, 2.0 - (below == beside)

    def __call__(self, ratios: Floats) -> tuple[Floats, Floats]:
        """Return values and derivatives by the log weights, from weights over the typical ones."""
        flat, pivots = np.zeros((len(ratios), self._size**2)), np.zeros((len(ratios), self._size))
        flat[:, self._places] = ratios @ self._products
        for matrix, found in zip(flat.reshape(-1, self._size, self._size), pivots, strict=True):
            triangle, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
            if not failed:
                found[:] = triangle.diagonal()
                matrix.T[:] = lapack.dpotri(triangle, lower=True, overwrite_c=True)[0]
        leverages = ratios * (flat[:, self._places] * self._repeats @ self._products.T)
        return 2 * np.log(pivots).sum(1), leverages


class WideKernel:
    """`Kernel.log_density` and its gradient, less a constant, and with any determinant simplified.

    The coefficients' part is a `DiagonalDeterminant`, or with `is_full` a `FullDeterminant`.
    """

    def __init__(self, kernel: Kernel, peak: Floats, root: Floats, is_full: bool = False) -> None:
        self.kernel, self._entries = kernel, entries(kernel.response)
        records, index = kernel.likelihood.records, kernel.likelihood.index
        places = np.arange(len(records))
        self._to_rows = sparse.csr_array(
            (records.weights, (places if index is None else index, places)),
            shape=(kernel.layout.n_rows, len(records)),
        )
        self._determinant: Callable[[Floats], tuple[Floats, Floats]] | None = None
        if isinstance(kernel.factor, Determinant):
            around = peak + quasi_normals(len(peak), 0, 128) @ root.T
            self._typical = self._diagonal(*self._arguments(around))[0][0].mean(0) + 1e-300
            layout, shares = kernel.layout, self._typical * kernel.design
            self._determinant = (
                FullDeterminant(layout, shares)
                if is_full
                else DiagonalDeterminant(layout.columns, shares)
            )
            self._power = kernel.factor.rule.power

    def _arguments(self, points: Floats) -> tuple[Floats, Floats]:
        size = self.kernel.size
        return self.kernel.layout.predictor(points[:, :size]), points[:, size:].T[:, :, None]

    def _diagonal(self, eta: Floats, v: Floats) -> list[Any]:
        """Return the information's diagonal entries, then their logs' derivatives by eta and v."""
        constants, pairs = self.kernel.layout.constants(), self._entries.pairs
        if self._entries.weight_and_slopes is not None:
            return [[each] for each in self._entries.weight_and_slopes(eta, *constants)[:2]]

        def at(move: Floats) -> Floats:
            found = self._entries.fast(eta + move[0], *(v + move[1:, None, None]), *constants)
            own = (entry for entry, (i, j) in zip(found, pairs, strict=True) if i == j)
            return np.array(np.broadcast_arrays(eta, *own)[1:]) + 1e-300

        here = at(np.zeros(1 + len(v)))
        return [here, *((at(move) / here - 1) / _STEP for move in _STEP * np.eye(1 + len(v)))]

    def _of_own(self, points: Floats) -> Floats:
        """Return the terms that no coefficient changes."""
        values = self.kernel.log_jacobian(points[:, self.kernel.size :])
        if self._determinant:
            return (1 - 2 * self._power) * values
        return values + self.kernel.factor.log_values(points)

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        count = min(1 + len(points) * max(self._to_rows.shape) // _BLOCK_CELLS, len(points))
        values, gradients = zip(*map(self._of_block, np.array_split(points, count)), strict=True)
        return np.concatenate(values), np.vstack(gradients)

    def _of_block(self, points: Floats) -> tuple[Floats, Floats]:
        kernel, likelihood = self.kernel, self.kernel.likelihood
        eta, v = self._arguments(points)
        terms = likelihood.record_terms(eta, list(v))
        values, (by_eta, *by_own) = terms.value, terms.score
        weights = likelihood.records.weights
        values, by_eta = values @ weights + self._of_own(points), (self._to_rows @ by_eta.T).T
        moves = _STEP * np.eye(points.shape[1])[kernel.size :]
        by_own = [
            each @ weights + (self._of_own(points + h) - self._of_own(points - h)) / (2 * _STEP)
            for each, h in zip(by_own, moves, strict=True)
        ]
        if self._determinant:
            for place, (entry, *slopes) in enumerate(zip(*self._diagonal(eta, v), strict=True)):
                if place:
                    total = entry @ kernel.design
                    log_det, shares = np.log(total), entry * kernel.design / total[:, None]
                else:
                    log_det, shares = self._determinant(entry / self._typical)
                along_eta, *along_own = (self._power * shares * each for each in slopes)
                values, by_eta = values + self._power * log_det, by_eta + along_eta
                by_own = [a + b.sum(1) for a, b in zip(by_own, along_own, strict=True)]
        return values, np.column_stack([kernel.layout.totals(by_eta), *by_own])
