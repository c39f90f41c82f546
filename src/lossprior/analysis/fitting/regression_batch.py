"""Newton steps for many versions of one regression at once."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import sympy as sp

from lossprior.models.regression.derivatives import Derivatives, pairs_of
from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.response import Response
from lossprior.models.regression.rows import variables
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.many_peaks import Peaks, Slopes, ascend_all
from lossprior.priors.regression.kernel import Kernel
from lossprior.symbolic.numpy_code import compiled

_CELLS = 2**15  # Of draws by records: the temporaries then stay in the cache.
_MOST_PRODUCTS = 2**22
_ROUNDINGS = (0.1, 0.01, 1e-3, 1e-4, 1e-5)  # Of a kink, in typical residuals.

Terms = Callable[[Floats, Any], Derivatives]
"""From the draws' points and positions, to `Likelihood.record_terms`."""


class Batch:
    """Turns each record's derivatives by (eta, v) into each draw's by its point (γ, v)."""

    def __init__(self, columns: Floats, layout: DesignMatrix, response: Response) -> None:
        self.columns, self._places = columns, layout.places(len(response.variables))
        self._blocks = [columns[span] for span in layout.spans]

    @classmethod
    def of(cls, kernel: Kernel) -> "Batch":
        """Return the batch for a kernel's own records."""
        return cls(
            kernel.likelihood.by_record(kernel.layout.columns), kernel.layout, kernel.response
        )

    def loads(self, moves: Floats) -> list[Floats]:
        """Return how each variable changes at each record, for each row of moves of a point."""
        return variables(moves, self.columns, self._places[: len(self._blocks)], None)

    def by_point(self, score: Sequence[Floats]) -> Floats:
        """Return each record's score by the point, with a row for each coordinate."""
        return np.vstack([*map(np.multiply, self._blocks, score), *score[len(self._blocks) :]])

    def gradients(self, score: Sequence[Floats], places: Any = slice(None)) -> Floats:
        """Return each draw's gradient, from the weighted scores of the records at `places`."""
        by_etas = (
            term @ block[:, places].T for block, term in zip(self._blocks, score, strict=False)
        )
        return np.column_stack([*by_etas, *(term.sum(1) for term in score[len(self._blocks) :])])

    @cached_property
    def _products(self) -> dict[tuple[int, int], Floats]:
        blocks, (size, count) = self._blocks, self.columns.shape
        pairs = pairs_of(len(blocks)) if size**2 * count <= _MOST_PRODUCTS else []
        return {(j, k): (blocks[j][:, None] * blocks[k]).reshape(-1, count).T for j, k in pairs}

    def _block(self, j: int, k: int, weights: Floats) -> Floats:
        """Return each draw's curvature across the coordinates of variables j and k."""
        blocks = self._blocks
        if j >= len(blocks):
            return weights.sum(1)[:, None, None]
        if k >= len(blocks):
            return (weights @ blocks[j].T)[..., None]
        if not self._products:
            return np.array([blocks[j] * row @ blocks[k].T for row in weights])
        return (weights @ self._products[j, k]).reshape(-1, len(blocks[j]), len(blocks[k]))

    def _sums(self, terms: Derivatives, weights: Floats) -> tuple[Floats, Floats, Floats]:
        places = self._places
        curvature = np.empty((len(weights), places[-1].stop, places[-1].stop))
        for (j, k), term in terms.curvature.items():
            curvature[:, places[j], places[k]] = block = self._block(j, k, weights * term)
            curvature[:, places[k], places[j]] = block.swapaxes(1, 2)
        gradients = self.gradients([weights * each for each in terms.score])
        return (weights * terms.value).sum(1), gradients, curvature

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

    def terms(points: Floats, chosen: Any) -> Derivatives:
        eta, *v = kernel.layout.variables(points)
        return kernel.likelihood.record_terms(eta, v, 2)

    return Batch.of(kernel).slopes(terms, weights)


@lru_cache(maxsize=64)
def _rounded_terms(response: Response) -> Callable[..., Any]:
    """Return an exact record's terms, with each kink rounded over a width that is given first."""
    width, by = sp.Dummy(positive=True), response.variables
    value = response.log_density.replace(sp.Abs, lambda z: sp.sqrt(z**2 + width**2))
    bends = [-value.diff(*pair) for pair in combinations_with_replacement(by, 2)]
    terms = [value, *map(value.diff, by), *bends]
    return compiled((width, response.family.x, *response.arguments), terms)


def climb_all(kernel: Kernel, weights: Floats, start: Floats, basis: Floats) -> Peaks:
    """Return the maximum under each row of weights. Kinks are rounded, ever more narrowly."""
    points, response = np.tile(start, (len(weights), 1)), kernel.response
    if not kernel.likelihood.has_kink:
        # An own parameter may run off to where rounding hides so small a gain.
        tolerance = 0.01 if response.auxiliary else 1e-6
        return ascend_all(own_slopes(kernel, weights), points, basis, tolerance, longest(kernel))
    records, index, size = kernel.likelihood.records, kernel.likelihood.index, kernel.size
    exact = np.flatnonzero(records.is_exact)
    rows, y = exact if index is None else index[exact], records.low[exact]
    residual = np.abs(response.linked(y) - kernel.layout.predictor(start[:size])[rows]).mean()

    def terms(points: Floats, chosen: Any) -> Derivatives:
        eta, *v = kernel.layout.variables(points)
        found = kernel.likelihood.record_terms(eta, v, 2)
        arguments = y, *kernel.likelihood.arguments(rows, eta, v)
        for total, term in zip(
            found.entries, _rounded_terms(response)(width, *arguments), strict=True
        ):
            total[:, exact] = term
        return found

    slopes = Batch.of(kernel).slopes(terms, weights)
    for rounding in _ROUNDINGS[: None if len(weights) == 1 else 3]:
        width = rounding * residual
        peaks = ascend_all(slopes, points, basis, rounding**0.5 / 3, longest(kernel))
        points = peaks.points
    return peaks


def longest(kernel: Kernel) -> Floats:
    """Return the longest step that each coordinate of a point may take."""
    own = [np.inf if domain.is_line else 1.5 for domain in kernel.response.domains]
    size = kernel.layout.main.size
    return np.array([np.inf] * size + [1.5] * (kernel.size - size) + own)
