"""A layout that keeps the zeros with which factors and splines fill most of their columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from lossprior.models.regression.joint_layout import JointLayout
from lossprior.models.regression.layout import DesignMatrix, Factors
from lossprior.models.regression.rows import Predictors
from lossprior.numerics.arrays import Floats

_FEWEST_CELLS, _FEWEST_COLUMNS = 20_000, 16
_TILE, _TILE_ROWS = 2**16, 4096
_MOST_PRODUCTS = 2**24
_LEAST_PIVOT = 3e-3  # Of columns with unit length; nearer to collinear, they are made orthogonal.


def design_matrix(parts: Sequence[Predictors], weights: Floats) -> DesignMatrix:
    """Return the rows in whichever layout is cheaper."""
    stacked = Predictors.joined(parts)
    if stacked.owners:
        return JointLayout(stacked, weights)
    n_rows, size = stacked.matrix.shape
    if size >= _FEWEST_COLUMNS and n_rows * size >= _FEWEST_CELLS:
        is_mostly_zero = 3 * np.count_nonzero(stacked.matrix[0]) <= size
        width = int(np.count_nonzero(stacked.matrix, axis=1).max()) if is_mostly_zero else size
        if 3 * width <= size and n_rows * width**2 / 2 <= _MOST_PRODUCTS:
            try:
                return SparseDesignMatrix(stacked, weights, width)
            except np.linalg.LinAlgError:
                pass
    return DesignMatrix(stacked, weights)


class SparseDesignMatrix(DesignMatrix):
    """Columns are only scaled, and centred if they have no zeros. A row has `width` entries.

    Building one raises `LinAlgError` if the columns are nearly collinear.
    """

    is_sparse = True

    def __init__(self, stacked: Predictors, weights: Floats, width: int) -> None:
        self._width = width
        super().__init__(stacked, weights)

    def _factorised(self, matrix: Floats, weights: Floats) -> Factors:
        from scipy import sparse

        size, width, shares = self.size, self._width, weights / weights.sum()
        is_used = matrix != 0
        centre = self._centre_of(matrix, shares) * is_used.all(0)
        # A row with fewer entries is padded with some of its zeros.
        places = np.sort(np.argpartition(~is_used, width, axis=1)[:, :width], axis=1)
        values = np.take_along_axis(matrix, places, 1) - centre[places]
        lengths = np.bincount(places.ravel(), (values**2 * shares[:, None]).ravel(), size) ** 0.5
        values /= lengths[places]

        def by_rows(values: Floats, places: Any, count: int) -> Any:
            starts = np.arange(self.n_rows + 1) * values.shape[1]
            return sparse.csr_array((values.ravel(), places.ravel(), starts), (self.n_rows, count))

        later, earlier = np.tril_indices(width)
        keys, entry = np.unique(places[:, later] * size + places[:, earlier], return_inverse=True)
        self._rows = by_rows(values, places, size)
        self._products = by_rows(values[:, later] * values[:, earlier], entry, len(keys))
        self._products.eliminate_zeros()
        self.pairs = np.divmod(keys, size)
        triangle, failed = lapack.dpotrf(self.gram(shares))
        is_lost = lengths <= 1e-9 * np.abs(centre)
        if failed or not (triangle.diagonal() > _LEAST_PIVOT).all() or is_lost.any():
            raise np.linalg.LinAlgError
        return centre, np.diag(lengths), ()

    def _in_basis(self, matrix: Floats) -> Floats:
        return np.ascontiguousarray(self._rows.T.toarray())

    @cached_property
    def apart(self) -> Any:
        """Columns of which no two share a row, such as a factor's levels."""
        used = np.unique(self._products.indices)
        touches = np.zeros((self.size, self.size), dtype=bool)
        touches[self.pairs[0][used], self.pairs[1][used]] = True
        touches |= touches.T
        chosen = np.zeros(self.size, dtype=bool)
        for place in touches.sum(1).argsort(kind="stable"):
            chosen[place] = not touches[place, chosen].any()
        return np.flatnonzero(chosen)

    def gram(self, weights: Floats, roughly: bool = False) -> Floats:
        total = np.zeros((self.size, self.size))
        total[self.pairs] = total[self.pairs[::-1]] = weights @ self._products
        return total

    def quadratic(self, matrix: Floats) -> Floats:
        both = matrix + matrix.T - np.diag(matrix.diagonal())
        return np.asarray(self._products @ both[self.pairs])

    def predictor(self, gamma: Floats) -> Floats:
        return self.block(gamma, self._rows.T, slice(None))

    def totals(self, by_row: Floats) -> Floats:
        return np.asarray(by_row @ self._rows)

    def columns_at(self, rows: Any) -> Any:
        return self._rows[rows].T

    def products_at(self, rows: Any, shares: Floats) -> Any:
        products = self._products[rows]
        products.data = products.data * shares.repeat(np.diff(products.indptr))
        return products

    def _tile_shape(self, n_draws: int) -> tuple[int, int]:
        # A sparse product has a high fixed cost, and is quickest for a dozen or more draws.
        return max(_TILE_ROWS, _TILE // max(n_draws, 1)), _TILE
