"""All of a regression's predictor rows, in a basis in which its coefficients are well scaled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.linalg import lapack

from lossprior.models.regression.rows import Predictors, variables
from lossprior.numerics.arrays import Floats

_TILE = 2**15  # Cells in a block of draws by rows: its temporaries then stay in the cache.
_TILE_ROWS = 512
_CHUNK = 2**11
_SAMPLE = 4000
_COLLINEAR, _ROUNDING = 1e-9, 1e-15

Factors = tuple[Floats, Floats, tuple[int, ...]]


class DesignMatrix:
    """Stacked predictors. With coefficients β = `to_stated` @ γ, the predictor is γ @ `columns`.

    The columns are centred, if some of them add up to a constant, and then made nearly orthonormal
    under the given weights. So neither an offset of 1e12 nor a unit of 1e-12 costs any digits.

    Attributes
    ----------
    columns
        Of shape (coefficients, rows).
    spans
        The places in γ of each linear predictor's coefficients.
    level
        The γ that adds 1 to every row's predictor, if there is one.
    collinear
        Columns of which a combination is 0 in every row; the basis is then only scaled.
    """

    xp: Any = np  # The array namespace of the blocks.
    dtype: Any = np.float64
    is_sparse = False
    _parts: tuple["DesignMatrix", ...] = ()

    def __init__(self, stacked: Predictors, weights: Floats) -> None:
        matrix, self.offset, self.constant = stacked.matrix, stacked.offset, stacked.constant
        self.n_rows, self.size = matrix.shape
        self.spans = stacked.spans
        width = max(_TILE // 2 // self.size, _TILE_ROWS * 2)
        self._chunks = [slice(start, start + width) for start in range(0, self.n_rows, width)]
        self._ones = _constant_combination(matrix)
        self._stride = 0
        self._sample: Floats | None = None
        self._centre, self._triangle, self.collinear = self._factorised(matrix, weights)
        self._inverse = lapack.dtrtri(self._triangle)[0]
        self.columns = self._in_basis(matrix)
        if self._stride:
            self._sample = self.rebased(matrix[:: self._stride]).T
        self.to_stated = self._inverse - self._ones[:, None] * (self._centre @ self._inverse)
        self.level = self._triangle @ self._ones if self._ones.any() else None

    @property
    def parts(self) -> tuple["DesignMatrix", ...]:
        """The layout of each linear predictor alone."""
        return self._parts or (self,)

    @property
    def main(self) -> "DesignMatrix":
        """The first of the `parts`, whose coefficients begin a point."""
        return self.parts[0]

    def places(self, n_variables: int) -> list[slice]:
        """Return the places in a point (γ, v) that belong to each of a response's variables."""
        own = range(self.size, self.size + n_variables - len(self.spans))
        return [*self.spans, *(slice(j, j + 1) for j in own)]

    @property
    def log_volume(self) -> float:
        """The log of the determinant of `to_stated`."""
        return -float(np.log(np.abs(self._triangle.diagonal())).sum())

    def _factorised(self, matrix: Floats, weights: Floats) -> Factors:
        """Return the centre, the triangle that maps centred coefficients to γ, and `collinear`."""
        # A sample that is well conditioned shows that all the rows are, and is basis enough.
        stride = self.n_rows // max(_SAMPLE, 100 * self.size)
        if stride > 1 and (found := self._by_cholesky(matrix[::stride], weights[::stride])):
            self._stride = stride
            return found
        return self._by_cholesky(matrix, weights) or self._by_qr(matrix, weights)

    def _in_basis(self, matrix: Floats) -> Floats:
        columns = np.empty((self.size, self.n_rows))
        for rows in self._chunks:
            np.matmul(self._inverse.T, (matrix[rows] - self._centre).T, out=columns[:, rows])
        return columns

    @cached_property
    def pairs(self) -> tuple[Any, Any]:
        """The entries of x xᵀ's lower triangle that some row fills."""
        return _lower_triangle(self.size)

    @cached_property
    def apart(self) -> Any:
        """Columns that are known to share no row with each other."""
        return np.empty(0, dtype=int)

    def _centre_of(self, matrix: Floats, shares: Floats) -> Floats:
        return shares @ matrix * (1 - self._ones) * self._ones.any()

    def _by_cholesky(self, matrix: Floats, weights: Floats) -> Factors | None:
        """Return the centre and R of the weighted columns' QR, if they are far from collinear."""
        shares = weights / weights.sum()
        centre, gram = self._centre_of(matrix, shares), np.zeros((self.size, self.size))
        for start in range(0, len(matrix), _CHUNK):
            rows = matrix[start : start + _CHUNK] - centre
            gram += rows.T * shares[start : start + _CHUNK] @ rows
        triangle, failed = lapack.dpotrf(gram)
        least = 1e-4 * np.sqrt(gram.diagonal()) + _ROUNDING * np.abs(centre)
        return None if failed or not (triangle.diagonal() > least).all() else (centre, triangle, ())

    def _by_qr(self, matrix: Floats, weights: Floats) -> Factors:
        """Return the same without squaring the condition number, and any collinear columns."""
        shares = weights / weights.sum()
        centre, triangle = self._centre_of(matrix, shares), np.zeros((self.size, self.size))
        # A constant column must vanish exactly, or its rounding would be scaled up.
        centre = np.where((np.ptp(matrix, axis=0) == 0) & (centre != 0), matrix[0], centre)
        for start in range(0, len(matrix), _CHUNK):
            rows = slice(start, start + _CHUNK)
            chunk = (matrix[rows] - centre) * np.sqrt(shares[rows, None])
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, chunk]), mode="r"))
        norms = np.hypot.reduce(triangle, axis=0)
        weak = np.abs(triangle.diagonal()) <= _COLLINEAR * norms + _ROUNDING * np.abs(centre)
        if not weak.any():
            return centre, triangle, ()
        last = int(weak.argmax())
        null = np.zeros(self.size)
        null[:last], null[last] = np.linalg.solve(triangle[:last, :last], triangle[:last, last]), -1
        null -= self._ones * (centre @ null)
        sizes = np.abs(null) * (norms + np.abs(centre) * 1e-6)
        involved = {last, *np.flatnonzero(sizes > 1e-6 * sizes.max()).tolist()}
        return centre, np.diag(np.where(norms > 0, norms, 1.0)), tuple(sorted(involved))

    def gram(self, weights: Floats, roughly: bool = False) -> Floats:
        """Return the sum over the rows of weight × x xᵀ; `roughly`, from a sample of them."""
        if len(self._chunks) == 1:
            return self.columns * weights @ self.columns.T
        if roughly and self._sample is not None:
            return self._sample * (self._stride * weights[:: self._stride]) @ self._sample.T
        total = np.zeros((self.size, self.size))
        for rows in self._chunks:
            total += self.columns[:, rows] * weights[rows] @ self.columns[:, rows].T
        return total

    def quadratic(self, matrix: Floats) -> Floats:
        """Return xᵀ `matrix` x for each row."""
        chunks = (self.columns[:, rows] for rows in self._chunks)
        return np.concatenate([np.einsum("ij,ij->j", matrix @ each, each) for each in chunks])

    def unseen_direction(self, weights: Floats) -> Floats | None:
        """Return a γ that moves none of the rows that have weight, if there is one."""
        if weights.all() and not self.collinear:
            return None
        sizes, axes = np.linalg.eigh(self.gram(weights))
        return axes[:, 0] if sizes[0] <= 1e-13 * sizes[-1] else None

    def involved(self, direction: Floats) -> list[int]:
        """Return the coefficients that a direction in γ changes."""
        sizes = np.abs(self.to_stated @ direction) / np.hypot.reduce(self.to_stated, axis=1)
        return np.flatnonzero(sizes > 1e-6 * sizes.max()).tolist()

    def from_stated(self, coefficients: Floats) -> Floats:
        """Return γ for each row of coefficients."""
        centred = coefficients + (coefficients @ self._centre)[..., None] * self._ones
        return centred @ self._triangle.T

    def rebased(self, matrix: Floats) -> Floats:
        """Return further rows of predictors in the basis."""
        return (matrix - (matrix @ self._ones)[:, None] * self._centre) @ self._inverse

    def predictor(self, gamma: Floats) -> Floats:
        """Return the linear predictor at every row."""
        eta = gamma @ self.columns
        return eta if self.offset is None else eta + self.offset

    def variables(self, points: Floats) -> list[Any]:
        """Return each linear predictor at every row, then the own coordinates."""
        if len(self.spans) > 1:
            return self.in_tile(points, self.columns, slice(None))
        own = points[self.size :] if points.ndim == 1 else points.T[self.size :, :, None]
        return [self.predictor(points[..., : self.size]), *own]

    def in_tile(self, points: Floats, columns: Any, rows: Any) -> list[Any]:
        """Return the `variables` at some rows, whose `columns` are given."""
        offset = None if self.offset is None else self.offset[rows]
        return variables(points, columns, self.spans, offset)

    def expanded(self, v: Sequence[Any], columns: Floats | None = None) -> list[Any]:
        """Return v with the coefficients that begin it, one block a further predictor, applied.

        They are applied to some rows' `columns`, or by default to the average row.
        """
        if not (spans := self.spans[1:]):
            return list(v)
        columns = self.columns.mean(1) if columns is None else columns
        return [*(each @ columns[s] for each, s in zip(v, spans, strict=False)), *v[len(spans) :]]

    def in_basis(self, rows: Predictors) -> Predictors:
        """Return further rows in the basis, so that their `arguments` take points (γ, v)."""
        return replace(rows, matrix=self.rebased(rows.matrix))

    def totals(self, by_row: Floats) -> Floats:
        """Return Σ value × x, where the values' last axis runs over the rows."""
        return by_row @ self.columns.T

    def constants(self, rows: Any = slice(None)) -> tuple[Floats, ...]:
        """Return the rows' trials or standard errors, if the model has either."""
        return () if self.constant is None else (self.constant[rows],)

    def tiles(self, n_draws: int, index: Any = None) -> Iterator[tuple[slice, Any, list[slice]]]:
        """Yield cache-sized blocks: places in `index`, their rows, and the slices of draws."""
        count = self.n_rows if index is None else len(index)
        width, cells = self._tile_shape(n_draws)
        width = -(-count // -(-count // width)) if count else 1
        height = cells // min(width, cells)
        draws = [slice(start, start + height) for start in range(0, n_draws, height)]
        for start in range(0, count, width):
            places = slice(start, start + width)
            yield places, places if index is None else index[places], draws

    def _tile_shape(self, n_draws: int) -> tuple[int, int]:
        """Return the most rows, and the most cells, in a block."""
        return max(_TILE_ROWS, _TILE // max(n_draws, 1)), _TILE

    def cast(self, values: Floats) -> Floats:
        """Return values in the precision of the blocks."""
        return values.astype(self.dtype, copy=False)

    def columns_at(self, rows: Any) -> Any:
        """Return a tile's columns, as an array of `xp`."""
        return self.columns[:, rows]

    def products_at(self, rows: Any, shares: Floats) -> Any:
        """Return the `pairs` of share × x xᵀ, with a row for each of a tile's."""
        columns, (below, beside) = self.columns_at(rows), self.pairs
        return (columns[below] * (columns * self.cast(shares))[beside]).T

    def native(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function of NumPy's arrays as one that takes blocks."""
        return function

    def block(self, gamma: Floats, columns: Floats, rows: Any) -> Floats:
        """Return the predictor for some draws at some rows, whose `columns` are given."""
        eta = gamma @ columns
        return eta if self.offset is None else eta + self.offset[rows]


@lru_cache(maxsize=16)
def _lower_triangle(size: int) -> tuple[Any, Any]:
    return np.tril_indices(size)


def _constant_combination(matrix: Floats) -> Floats:
    """Return 1 for a run of columns that sum to 1 in each row, such as an intercept; else 0."""
    ones = np.zeros(matrix.shape[1])
    if (matrix[:, 0] == 1).all():
        ones[0] = 1
        return ones
    head = matrix[:: max(len(matrix) // 50, 1)]
    is_share: Any = ((head >= 0) & (head <= 1)).all(0)
    for start in np.flatnonzero(is_share):
        totals = head[:, start:].cumsum(1)
        for stop in start + 1 + np.flatnonzero((totals == 1).all(0) & is_share[start:]):
            if (matrix[:, start:stop].sum(1) == 1).all():
                ones[start:stop] = 1
                return ones
    return ones
