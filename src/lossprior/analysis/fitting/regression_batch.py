"""Newton steps for many versions of one regression at once."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import sympy as sp

from lossprior.models.regression.response import ETA, Response
from lossprior.numerics.arrays import Floats
from lossprior.numerics.many_peaks import Peaks, Slopes, ascend_all
from lossprior.priors.regression.kernel import Kernel
from lossprior.symbolic.numpy_code import compiled

_CELLS = 2**15  # Of draws by records: the temporaries then stay in the cache.
_MOST_PRODUCTS = 2**22
_ROUNDINGS = (0.1, 0.01, 1e-3, 1e-4, 1e-5)  # Of a kink, in typical residuals.

Terms = Callable[[Floats, Any], Sequence[Any]]
"""From the draws' points and positions, to `Likelihood.record_terms`."""


class Batch:
    """Turns each record's derivatives by (eta, v) into each draw's by its point (γ, v)."""

    def __init__(self, columns: Floats, n_own: int) -> None:
        self.columns, self.size, self.n_own = columns, len(columns), n_own

    @classmethod
    def of(cls, kernel: Kernel) -> "Batch":
        """Return the batch for a kernel's own records."""
        return cls(kernel.likelihood.by_record(kernel.layout.columns), len(kernel.response.v))

    @cached_property
    def _products(self) -> Floats | None:
        if self.columns.size * self.size > _MOST_PRODUCTS:
            return None
        return (self.columns[:, None] * self.columns).reshape(self.size**2, -1).T

    def _grams(self, weights: Floats) -> Floats:
        if self._products is None:
            return np.array([self.columns * row @ self.columns.T for row in weights])
        return (weights @ self._products).reshape(-1, self.size, self.size)

    def _sums(self, terms: Sequence[Any], weights: Floats) -> tuple[Floats, Floats, Floats]:
        size, n_own = self.size, self.n_own
        value, by_eta, *rest = (weights * each for each in terms)
        gradient = np.column_stack([by_eta @ self.columns.T, *(e.sum(1) for e in rest[:n_own])])
        curvature = np.empty((len(weights), size + n_own, size + n_own))
        pairs = zip(*np.triu_indices(1 + n_own), rest[n_own:], strict=True)
        for i, j, term in pairs:
            a, b = size + i - 1, size + j - 1
            if not j:
                curvature[:, :size, :size] = self._grams(term)
            elif not i:
                curvature[:, :size, b] = curvature[:, b, :size] = term @ self.columns.T
            else:
                curvature[:, a, b] = curvature[:, b, a] = term.sum(1)
        return value.sum(1), gradient, curvature

    def slopes(self, terms: Terms, weights: Floats) -> Slopes:
        """Return the derivatives of the records' sum, under each row of `weights`."""
        height = max(_CELLS // weights.shape[1], 1)

        def some(points: Floats, chosen: Any) -> tuple[Floats, Floats, Floats]:
            return self._sums(terms(points, chosen), weights[chosen])

        def slopes(points: Floats, bases: Floats, spacing: Floats, chosen: Any) -> Any:
            blocks = (slice(start, start + height) for start in range(0, len(points), height))
            parts = zip(*(some(points[each], chosen[each]) for each in blocks), strict=True)
            value, gradient, curvature = map(np.concatenate, parts)
            along = np.einsum("bj,bjk->bk", gradient, bases)
            return value, along, bases.swapaxes(1, 2) @ curvature @ bases

        return slopes


def own_slopes(kernel: Kernel, weights: Floats) -> Slopes:
    """Return the derivatives of a kernel's own records, under each row of `weights`."""

    def terms(points: Floats, chosen: Any) -> Sequence[Any]:
        eta = kernel.layout.predictor(points[:, : kernel.size])
        return list(kernel.likelihood.record_terms(eta, list(points.T[kernel.size :, :, None]), 2))

    return Batch.of(kernel).slopes(terms, weights)


@lru_cache(maxsize=64)
def _rounded_terms(response: Response) -> Callable[..., Any]:
    """Return an exact record's terms, with each kink rounded over a width that is given first."""
    width, variables = sp.Dummy(positive=True), (ETA, *response.v)
    value = response.log_density.replace(sp.Abs, lambda z: sp.sqrt(z**2 + width**2))
    bends = [-value.diff(*pair) for pair in combinations_with_replacement(variables, 2)]
    terms = [value, *map(value.diff, variables), *bends]
    return compiled((width, response.family.x, *response.arguments), terms)


def climb_all(kernel: Kernel, weights: Floats, start: Floats, basis: Floats) -> Peaks:
    """Return the maximum under each row of weights. Kinks are rounded, ever more narrowly."""
    points, response = np.tile(start, (len(weights), 1)), kernel.response
    if not kernel.likelihood.has_kink:
        # An own parameter may run off to where rounding hides so small a gain.
        tolerance = 0.01 if response.v else 1e-6
        return ascend_all(own_slopes(kernel, weights), points, basis, tolerance, longest(kernel))
    records, index, size = kernel.likelihood.records, kernel.likelihood.index, kernel.size
    exact = np.flatnonzero(records.is_exact)
    rows, y = exact if index is None else index[exact], records.low[exact]
    residual = np.abs(response.linked(y) - kernel.layout.predictor(start[:size])[rows]).mean()

    def terms(points: Floats, chosen: Any) -> Sequence[Any]:
        eta, v = kernel.layout.predictor(points[:, :size]), list(points.T[size:, :, None])
        found = kernel.likelihood.record_terms(eta, v, 2)
        arguments = y, eta[:, rows], *v, *kernel.layout.constants(rows)
        for total, term in zip(found, _rounded_terms(response)(width, *arguments), strict=True):
            total[:, exact] = term
        return list(found)

    slopes = Batch.of(kernel).slopes(terms, weights)
    for rounding in _ROUNDINGS[: None if len(weights) == 1 else 3]:
        width = rounding * residual
        peaks = ascend_all(slopes, points, basis, rounding**0.5 / 3, longest(kernel))
        points = peaks.points
    return peaks


def longest(kernel: Kernel) -> Floats:
    """Return the longest step that each coordinate of a point may take."""
    own = [np.inf if domain.is_line else 1.5 for domain in kernel.response.domains]
    return np.array([np.inf] * kernel.size + own)
