"""The part of a regression's kernel that comes from neither the belief nor the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from lossprior.models.regression.information import entries
from lossprior.models.regression.layout import Layout
from lossprior.models.regression.likelihood import RowSlopes
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats
from lossprior.numerics.ascent import Local, by_differences, positive_inverse
from lossprior.numerics.determinants import (
    checked_log_determinants,
    graded_log_determinant,
    log_determinants,
)
from lossprior.priors.factor import InformationRule

_MOST_PRODUCTS = 60  # With more coefficients, one product a draw beats the rows' outer products.
_MOST_MATRIX_CELLS = 2**22


class Term(ABC):
    """A log-density of the stated parameters, as a function of points (γ, v)."""

    def __init__(self, response: Response, layout: Layout) -> None:
        self.response, self.layout = response, layout

    @abstractmethod
    def log_values(self, points: Floats) -> Floats:
        """Return the log-density at each point."""

    @property
    def default(self) -> "Term":
        """The part that the user did not state."""
        return self

    def stated_values(self, points: Floats) -> Any:
        """Return the log-density of the part that the user did state."""
        return 0.0

    def rough_log_values(self, points: Floats) -> Floats:
        """Return the same for a sampler: good to about 1e-3, and NaN where there is no mass."""
        return self.log_values(points)

    def add_slopes(self, slopes: RowSlopes, point: Floats, eta: Floats) -> Local | None:
        """Add to `slopes` what can be written by row, and return the rest."""
        return self._differenced(self.log_values, point, slopes.second is not None)

    def _differenced(self, values: Callable[[Floats], Any], point: Floats, curved: bool) -> Local:
        steps: Any = np.full(len(point), 1e-3)
        steps[: self.layout.size] *= np.mean(
            entries(self.response).unit(point[self.layout.size :], self.layout.constants())
        )
        return by_differences(values, point, steps, curved)

    def _add_own_slopes(self, slopes: RowSlopes, point: Floats) -> None:
        gamma, v = point[: self.layout.size], point[self.layout.size :]

        def of_own(own: Floats) -> Floats:
            return self.log_values(np.hstack([np.broadcast_to(gamma, (len(own), len(gamma))), own]))

        local = by_differences(of_own, v, np.full(len(v), 3e-3), slopes.second is not None)
        slopes.value += local.value
        slopes.first[1:] = slopes.first[1:] + local.gradient
        if slopes.second is not None and local.curvature is not None:
            bends = local.curvature[np.triu_indices(len(v))]
            slopes.second[len(v) + 1 :] = slopes.second[len(v) + 1 :] + bends


class Flat(Term):
    """No factor."""

    def log_values(self, points: Floats) -> Floats:
        return np.zeros(len(points))

    def add_slopes(self, slopes: RowSlopes, point: Floats, eta: Floats) -> None:
        return None


class _Information(Term):
    """J from the information on the parameters that are not `held`.

    A held coefficient keeps its value, since to fix one would depend on its predictor's origin. A
    held own parameter is put at the coordinate given for it.

    Attributes
    ----------
    size, own
        The number of free coefficients, and the places of the free own parameters.
    basis, log_volume
        Orthonormal columns that span the free directions of (γ, v), or None if all are free; and
        the log determinant of the free coefficients by the coordinates along those columns.
    """

    def __init__(
        self,
        response: Response,
        layout: Layout,
        design: Floats,
        rule: InformationRule,
        held: Mapping[int, float] | None = None,
    ) -> None:
        super().__init__(response, layout)
        self.design, self.rule, self.held = design, rule, held or {}
        self._entries = entries(response)
        self._index = None if design.all() else np.flatnonzero(design)
        self.is_free = np.array([j not in self.held for j in range(layout.size)])
        self.own = [k for k in range(len(response.v)) if layout.size + k not in self.held]
        self.size, self.log_volume = int(self.is_free.sum()), layout.log_volume
        self.basis: Floats | None = None
        if self.held:
            axes, triangle = np.linalg.qr(layout.from_stated(np.eye(layout.size)[self.is_free]).T)
            self.basis = block_diag(axes, np.eye(len(response.v))[:, self.own])
            self.log_volume = -float(np.log(np.abs(triangle.diagonal())).sum())

    @property
    def free_columns(self) -> Floats:
        """The layout's columns along the free coefficients' axes."""
        columns = self.layout.columns
        return (
            columns if self.basis is None else self.basis[: len(columns), : self.size].T @ columns
        )

    def anchored(self, points: Floats) -> Floats:
        """Return points with each held own parameter put in its place."""
        places = [j for j in self.held if j >= self.layout.size]
        if places:
            points = points.copy()
            points[..., places] = [self.held[j] for j in places]
        return points

    def _on_free(self, matrix: Floats) -> Floats:
        """Return the free parameters' block of a lower triangle on (γ, v), or on γ alone."""
        if self.basis is None:
            return matrix
        basis = self._basis_for(matrix)
        return basis.T @ (np.tril(matrix) + np.tril(matrix, -1).swapaxes(-1, -2)) @ basis

    def _basis_for(self, matrix: Floats) -> Floats:
        assert self.basis is not None
        is_whole = matrix.shape[-1] > self.layout.size
        return self.basis if is_whole else self.basis[: self.layout.size, : self.size]

    def _inverse(self, matrix: Floats) -> Floats:
        """Return the inverse of a symmetric matrix's free block, on the matrix's own axes."""
        if self.basis is None:
            return positive_inverse(matrix)
        basis = self._basis_for(matrix)
        return (
            basis @ positive_inverse(self._on_free(matrix)) @ basis.T if basis.size else 0 * matrix
        )

    def _log_own_slopes(self, points: Floats) -> list[Any]:
        domains = self.response.domains
        return [domains[k].log_slope(points[:, self.layout.size + k]) for k in self.own]


class Summed(_Information):
    """The paper's J: the sum of all the information's entries, in the stated parameters."""

    @cached_property
    def row_sums(self) -> Floats:
        """Each row's sum of predictors."""
        return self.layout.from_stated(1.0 * self.is_free) @ self.layout.columns

    def log_values(self, points: Floats) -> Floats:
        layout, points = self.layout, self.anchored(points)
        gamma, v = points[:, : layout.size], points[:, layout.size :].T[:, :, None]
        scales = np.zeros((len(v), len(points)))
        for k, log_slope in zip(self.own, self._log_own_slopes(points), strict=True):
            scales[k] = np.exp(-log_slope)
        total, function = np.zeros(len(points)), layout.native(self._entries.exact)
        for _, rows, blocks in layout.tiles(len(points), self._index):
            for draws in blocks:
                eta = layout.block(gamma[draws], layout.columns_at(rows), rows)
                by = [self.row_sums[rows], *(each[draws, None] for each in scales)]
                found = function(eta, *v[:, draws], *layout.constants(rows))
                pairs = zip(self._entries.pairs, found, strict=True)
                sums = sum((1 + (i != j)) * by[i] * by[j] * entry for (i, j), entry in pairs)
                total[draws] += (sums + layout.xp.zeros(eta.shape)) @ self.design[rows]
        return self.rule.power * np.log(total)


class Shifting(_Information):
    """The determinant where eta only shifts y or log y, so that the coefficients drop out."""

    @cached_property
    def _at_own(self) -> Callable[[bytes], list[Any]]:
        """The entries at own coordinates, remembered since they may take an integral each."""
        function, n_own = self._entries, len(self.response.v)
        return lru_cache(4)(lambda own: function(0.0, *np.frombuffer(own).reshape(-1, n_own).T))

    @cached_property
    def _of_design(self) -> tuple[float, Any]:
        """The design's log determinant, and the share of a constant that its columns explain."""
        layout, weights = self.layout, self.design
        if layout.constant is not None:
            weights = weights * self._entries(0.0, layout.constant)[0]
        gram, mean = layout.gram(weights), layout.columns @ weights
        is_all = layout.level is not None and self.is_free.all()
        explained = 1.0 if is_all else mean @ self._inverse(gram) @ mean
        return np.linalg.slogdet(self._on_free(gram))[1] - 2 * self.log_volume, explained

    def log_values(self, points: Floats) -> Floats:
        size, n_own = self.layout.size, len(self.response.v)
        log_det, explained = self._of_design
        is_whole = self.rule.option == "det"
        if not n_own:
            return np.full(len(points), self.rule.power * log_det * is_whole)
        found = self._at_own(self.anchored(points)[:, size:].tobytes())
        rest = np.empty((len(points), n_own, n_own))
        for (i, j), entry in zip(self._entries.pairs[n_own + 1 :], found[n_own + 1 :], strict=True):
            shared = 0 if not np.any(found[i]) else found[i] / found[0] * found[j] * explained
            rest[:, i - 1, j - 1] = rest[:, j - 1, i - 1] = entry - shared
        values = np.zeros(len(points))
        if self.own:
            rest = rest[:, self.own][:, :, self.own] if self.held else rest
            values = log_determinants(rest) - 2 * sum(self._log_own_slopes(points))
        of_coefficients = log_det + self.size * np.log(found[0]) if is_whole else 0
        return self.rule.power * (values + of_coefficients)

    def add_slopes(self, slopes: RowSlopes, point: Floats, eta: Floats) -> None:
        if self.response.v:
            self._add_own_slopes(slopes, point)


class Determinant(_Information):
    """The determinant of the whole information, which for a GLM is Firth's penalty."""

    def log_values(self, points: Floats) -> Floats:
        values = self._of_blocks(points, self._entries.exact)
        if not self.own:
            for place in np.flatnonzero(np.isnan(values)):
                values[place] = self._graded(self.anchored(points[place]))
        return values

    def rough_log_values(self, points: Floats) -> Floats:
        return self._of_blocks(points, self._entries.fast)

    def _of_blocks(self, points: Floats, function: Callable[..., list[Any]]) -> Floats:
        """Return the log-density, with NaN where the rows' weights differ by too much for it."""
        height = max(_MOST_MATRIX_CELLS // points.shape[1] ** 2, 1)
        blocks = (points[start : start + height] for start in range(0, len(points), height))
        matrices = (self._on_free(self._matrices(self.anchored(each), function)) for each in blocks)
        size, apart = max(self.size, 1), () if self.held else self.layout.apart
        values = np.concatenate([checked_log_determinants(m, size, apart) for m in matrices])
        slopes = self.log_volume + sum(self._log_own_slopes(points))
        return self.rule.power * (values - 2 * slopes)

    def _graded(self, point: Floats) -> float:
        layout, (gamma, v) = self.layout, np.split(point, [self.layout.size])
        log_weights = self._entries.log_of_weight(layout.predictor(gamma), *v, *layout.constants())
        value = graded_log_determinant(self.free_columns, log_weights + np.log(self.design))
        return self.rule.power * (value - 2 * self.log_volume)

    def _matrices(self, points: Floats, function: Callable[..., list[Any]]) -> Floats:
        """Return the lower triangle of the information on (γ, v) at each point."""
        layout, size, xp = self.layout, self.layout.size, self.layout.xp
        function = layout.native(function)
        gamma, v = points[:, :size], points[:, size:].T[:, :, None]
        matrices = np.zeros((len(points), points.shape[1], points.shape[1]))
        below, beside = layout.pairs
        by_products = layout.is_sparse or (size <= _MOST_PRODUCTS and len(points) > size)
        packed = np.zeros((len(points), len(below) * by_products))
        for _, rows, blocks in layout.tiles(len(points), self._index):
            columns, shares = layout.columns_at(rows), self.design[rows]
            products = layout.products_at(rows, shares) if by_products else None
            for draws in blocks:
                eta = layout.block(gamma[draws], columns, rows)
                weights, *others = function(eta, *v[:, draws], *layout.constants(rows))
                if products is not None:
                    packed[draws] += weights @ products
                else:
                    for matrix, row in zip(matrices[draws], xp.sqrt(weights * shares), strict=True):
                        rooted = columns * row
                        matrix[:size, :size] += rooted @ rooted.T
                for (i, j), entry in zip(self._entries.pairs[1:], others, strict=True):
                    if np.ndim(entry) == 0 and entry == 0:
                        continue
                    entry = xp.broadcast_to(entry, eta.shape)
                    if i:
                        matrices[draws, size + j - 1, size + i - 1] += entry @ shares
                    else:
                        matrices[draws, size + j - 1, :size] += entry * shares @ columns.T
        if by_products:
            matrices[:, below, beside] = packed
        return matrices

    def leverages(self, weights: Floats) -> tuple[float, Floats]:
        """Return the log-density and each row's leverage, for a family with no own parameter."""
        shares = self.design * weights
        gram = self.layout.gram(shares)
        log_det = log_determinants(self._on_free(gram)) - 2 * self.log_volume
        return self.rule.power * log_det, shares * self.layout.quadratic(self._inverse(gram))

    def add_slopes(self, slopes: RowSlopes, point: Floats, eta: Floats) -> None:
        layout, power, size = self.layout, self.rule.power, self.layout.size
        if self._entries.weight_and_slopes is not None:
            weights, first, second = self._entries.weight_and_slopes(eta, *layout.constants())
            value, leverages = self.leverages(weights)
            slopes.slack = float(leverages.max()) * 2 * power
            leverages *= power
            slopes.value += value
            slopes.first[0] = slopes.first[0] + leverages * first
            if slopes.second is not None:
                slopes.second[0] = slopes.second[0] - leverages * second
            return
        anchored = self.anchored(point)
        lower = self._matrices(anchored[None], self._entries.exact)[0]
        inverse = self._inverse(lower + np.tril(lower, -1).T - np.triu(lower, 1))
        crossed = inverse[size:, :size] @ layout.columns
        arguments = (*anchored[size:], *layout.constants())
        ahead, behind = (self._entries(eta + step, *arguments) for step in (1e-5, -1e-5))
        for (i, j), high, low in zip(self._entries.pairs, ahead, behind, strict=True):
            if i:
                load = inverse[size + i - 1, size + j - 1] * (1 + (i != j))
            else:
                load = 2 * crossed[j - 1] if j else layout.quadratic(inverse[:size, :size])
            slopes.first[0] = slopes.first[0] + power * self.design * load * (high - low) / 2e-5
        if self.response.v:
            self._add_own_slopes(slopes, point)
        else:
            slopes.value += self.log_values(point[None])[0]
