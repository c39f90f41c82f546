"""The part of a regression's kernel that comes from neither the belief nor the data."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from lossprior.models.regression.derivatives import Derivatives, assembled
from lossprior.models.regression.layout import DesignMatrix
from lossprior.numerics.arrays import Floats
from lossprior.numerics.determinants import (
    blocked_log_determinants,
    checked_log_determinants,
    graded_log_determinants,
    log_determinants,
)
from lossprior.numerics.optimise.ascent import Local, by_differences, positive_inverse
from lossprior.priors.regression.term import InformationTerm, Term

_MOST_PRODUCTS = 60  # With more coefficients, one product a draw beats the rows' outer products.
_MOST_MATRIX_CELLS = 2**22
# With few rows, it pays more to keep the matrices in the cache than to share the rows' products.
_CACHED_CELLS, _FEW_ROWS = 2**18, 512
_PROBES = np.array([[-3.1], [-0.7], [2.3]])  # Values of v at which a formula shows any bend.
_LINEAR = 1e-11  # What is left of a linear function, at those values, by rounding.
_STEP = 1e-5  # Near the cube root of the rounding error, which suits a central difference.


class Flat(Term):
    """No factor."""

    def log_values(self, points: Floats) -> Floats:
        return np.zeros(len(points))

    def add_slopes(self, slopes: Derivatives, point: Floats, variables: list[Any]) -> None:
        return None


class Summed(InformationTerm):
    """The paper's J: the sum of all the information's entries, in the stated parameters."""

    @cached_property
    def row_sums(self) -> Floats:
        """Each row's sum of the main predictor's columns."""
        return self._sums(self.layout.spans[0])

    def _sums(self, span: slice) -> Floats:
        return self.layout.from_stated(1.0 * self.is_free)[span] @ self.layout.columns[span]

    def log_values(self, points: Floats) -> Floats:
        layout, points = self.layout, self.anchored(points)
        row_sums = [self.row_sums, *map(self._sums, layout.spans[1:])]
        scales = np.zeros((len(self.response.v), len(points)))
        for k, log_slope in zip(self.own, self._log_own_slopes(points), strict=True):
            scales[k] = np.exp(-log_slope)
        total, function = np.zeros(len(points)), layout.native(self._entries.exact)
        for _, rows, blocks in layout.tiles(len(points), self._index):
            for draws in blocks:
                eta, *v = layout.in_tile(points[draws], layout.columns_at(rows), rows)
                by = [*(each[rows] for each in row_sums), *(each[draws, None] for each in scales)]
                found = function(eta, *v, *layout.constants(rows))
                pairs = zip(self._entries.pairs, found, strict=True)
                sums = sum((1 + (i != j)) * by[i] * by[j] * entry for (i, j), entry in pairs)
                total[draws] += (sums + layout.xp.zeros(eta.shape)) @ self.design[rows]
        return self.rule.power * np.log(total)


class Shifting(InformationTerm):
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

    @cached_property
    def _plane(self) -> tuple[float, Floats] | None:
        """The height at v = 0 and the slopes, if it is linear in v, as it is for a scale."""
        size, n_own = self.layout.size, len(self.response.v)
        if self._entries.expressions is None:
            return None
        points = np.zeros((1 + n_own + len(_PROBES), size + n_own))
        points[1 : 1 + n_own, size:] = np.eye(n_own)
        points[1 + n_own :, size:] = _PROBES * (1 + np.arange(n_own) / 3)
        values = self._computed(points)
        slopes = values[1 : 1 + n_own] - values[0]
        is_linear = np.abs(values - values[0] - points[:, size:] @ slopes).max() < _LINEAR
        return (float(values[0]), slopes) if is_linear else None

    def log_values(self, points: Floats) -> Floats:
        if self._plane is None:
            return self._computed(points)
        return self._plane[0] + points[:, self.layout.size :] @ self._plane[1]

    def _computed(self, points: Floats) -> Floats:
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

    def add_slopes(self, slopes: Derivatives, point: Floats, variables: list[Any]) -> None:
        if self.response.v and self._plane:
            height, rates = self._plane
            slopes.add_own(Local(height + float(point[self.layout.size :] @ rates), rates))
        elif self.response.v:
            self._add_own_slopes(slopes, point)


class Determinant(InformationTerm):
    """The determinant of the whole information, which for a GLM is Firth's penalty.

    Beside further predictors, a main one that only shifts y or log y is treated as in `Shifting`:
    by default, the determinant is divided by that of its own block.
    """

    is_determinant = True

    def through(self, cast: Callable[[DesignMatrix], DesignMatrix]) -> Self:
        moved = copy(self)
        moved.layout = cast(self.layout)
        return moved

    @property
    def is_divided(self) -> bool:
        """Whether the main predictor's block is divided out."""
        is_beside = bool(self.response.further) and self._entries.is_flat
        return is_beside and self.rule.option == "independent"

    @cached_property
    def is_of_own(self) -> bool:
        """Whether no coefficient changes it, as when a further predictor only stretches y."""
        found = self._entries.expressions
        if not self.is_divided or found is None:
            return False
        rest = zip(self._entries.pairs[1:], found[1:], strict=True)
        return all(not each.has(*self.response.etas) if j else each == 0 for (j, _), each in rest)

    @cached_property
    def _free_spans(self) -> list[slice]:
        ends = np.cumsum([self.is_free[span].sum() for span in self.layout.spans]).tolist()
        return list(map(slice, [0, *ends], ends))

    @cached_property
    def _kept_volume(self) -> float:
        """`log_volume`, less the part of a block that is divided out."""
        if not self.is_divided:
            return self.log_volume
        main = self.layout.main
        free = main.from_stated(np.eye(main.size)[self.is_free[: main.size]])
        return self.log_volume + float(np.log(np.abs(np.linalg.qr(free.T)[1].diagonal())).sum())

    def log_values(self, points: Floats) -> Floats:
        values = self._of_blocks(points, self._entries.exact)
        if not self.own and not self.response.further:
            lost = np.flatnonzero(np.isnan(values))
            height = max(_MOST_MATRIX_CELLS // self.free_columns.size, 1) if len(lost) else 1
            for places in (lost[start : start + height] for start in range(0, len(lost), height)):
                values[places] = self._graded(self.anchored(points[places]))
        return values

    def rough_log_values(self, points: Floats) -> Floats:
        return self._of_blocks(points, self._entries.fast)

    def _of_blocks(self, points: Floats, function: Callable[..., list[Any]]) -> Floats:
        """Return the log-density, with NaN where the rows' weights differ by too much for it."""
        cells = _CACHED_CELLS if self.layout.n_rows <= _FEW_ROWS else _MOST_MATRIX_CELLS
        height = max(cells // points.shape[1] ** 2, 1)
        blocks = (points[start : start + height] for start in range(0, len(points), height))
        return np.concatenate(
            [self._of_matrices(self._matrices(self.anchored(e), function), e) for e in blocks]
        )

    def _of_matrices(self, matrices: Floats, points: Floats) -> Floats:
        matrices = self._on_free(matrices)
        if self.response.further:
            values = blocked_log_determinants(matrices, self._free_spans, self.is_divided)
        else:
            apart = () if self.held else self.layout.apart
            values = checked_log_determinants(matrices, max(self.size, 1), apart)
        shift = 2 * (self._kept_volume + sum(self._log_own_slopes(points)))
        return self.rule.power * (values.astype(float) - shift)

    def _graded(self, points: Floats) -> Floats:
        layout, columns = self.layout, self.free_columns
        logs = self._entries.log_of_weight(*layout.variables(points), *layout.constants())
        logs = np.broadcast_to(logs + np.log(self.design), (len(points), columns.shape[1]))
        value = graded_log_determinants(columns, logs)
        return self.rule.power * (value - 2 * self.log_volume)

    @cached_property
    def _moments(self) -> Floats:
        """The design's mean of x xᵀ, with 1 as the column of each own parameter."""
        own = np.ones((len(self.response.v), self.layout.n_rows))
        columns = np.vstack([self.layout.columns, own])
        return columns * self.design @ columns.T

    def _matrices(self, points: Floats, function: Callable[..., list[Any]]) -> Floats:
        """Return the lower triangle of the information on (γ, v) at each point."""
        layout, main, xp = self.layout, self.layout.main, self.layout.xp
        places, n_etas, size = self._places, len(layout.spans), main.size
        by_products = layout.is_sparse or (size <= _MOST_PRODUCTS and len(points) > size)
        shape = (points.shape[1], points.shape[1])
        if by_products and not layout.is_sparse:  # Elimination then runs across all the points.
            matrices = np.zeros((*shape, len(points)), layout.dtype).transpose(2, 0, 1)
        else:
            matrices = np.zeros((len(points), *shape))
        if self.is_of_own:
            found = function(*[0.0] * n_etas, *points.T[layout.size :, :, None, None])
            for (j, k), entry in zip(self._entries.pairs, found, strict=True):
                matrices[:, places[k], places[j]] = entry * self._moments[places[k], places[j]]
            return matrices
        function = layout.native(function)
        below, beside = main.pairs
        packed = np.zeros((len(below) * by_products, len(points)), layout.dtype)
        for _, rows, blocks in layout.tiles(len(points), self._index):
            columns, shares = layout.columns_at(rows), layout.cast(self.design[rows])
            own = [columns[span] for span in layout.spans] if n_etas > 1 else [columns]
            products = main.products_at(rows, shares) if by_products else None
            for draws in blocks:
                eta, *v = layout.in_tile(points[draws], columns, rows)
                weights, *others = function(eta, *v, *layout.constants(rows))
                weights = xp.broadcast_to(weights, eta.shape) if n_etas > 1 else weights
                if products is not None:
                    packed[:, draws] += products.T @ weights.T
                else:
                    for matrix, row in zip(matrices[draws], xp.sqrt(weights * shares), strict=True):
                        rooted = own[0] * row
                        matrix[:size, :size] += rooted @ rooted.T
                for (j, k), entry in zip(self._entries.pairs[1:], others, strict=True):
                    if np.ndim(entry) == 0 and entry == 0:
                        continue
                    entry = xp.broadcast_to(entry, eta.shape)
                    if j >= n_etas:
                        block = (entry @ shares)[:, None, None]
                    elif k >= n_etas:
                        block = (entry * shares @ own[j].T)[:, None]
                    else:
                        block = xp.stack([entry @ (own[j] * (shares * z)).T for z in own[k]], 1)
                    matrices[draws, places[k], places[j]] += block
        if by_products:
            matrices.transpose(1, 2, 0)[below, beside] = packed
        return matrices

    @cached_property
    def _places(self) -> list[slice]:
        return self.layout.places(len(self.response.variables))

    def leverages(self, weights: Floats) -> tuple[float, Floats]:
        """Return the log-density and each row's leverage, for a family with no own parameter."""
        shares = self.design * weights
        gram = self.layout.gram(shares)
        log_det = log_determinants(self._on_free(gram)) - 2 * self.log_volume
        return self.rule.power * log_det, shares * self.layout.quadratic(self._inverse(gram))

    def add_slopes(self, slopes: Derivatives, point: Floats, variables: list[Any]) -> None:
        layout, power = self.layout, self.rule.power
        if self._entries.weight_and_slopes is not None:
            weights, first, second = self._entries.weight_and_slopes(
                *variables, *layout.constants()
            )
            value, leverages = self.leverages(weights)
            slopes.slack = float(leverages.max()) * 2 * power
            leverages *= power
            slopes.value += value
            slopes.score[0] = slopes.score[0] + leverages * first
            if slopes.curvature:
                slopes.curvature[0, 0] = slopes.curvature[0, 0] - leverages * second
            return
        if self.is_of_own and self.response.v:
            self._add_own_slopes(slopes, point)
        elif self.is_of_own:
            slopes.value += self.log_values(point[None])[0]
        else:
            self._add_row_slopes(slopes, point, variables[: len(layout.spans)])

    def _add_row_slopes(self, slopes: Derivatives, point: Floats, etas: list[Floats]) -> None:
        """Add the derivatives by each row's etas, from d log det I = tr(I⁻¹ dI), and those by v.

        One call gives the entries for all the differences, since each call has a high cost.
        """
        layout, pairs, size = self.layout, self._entries.pairs, self.layout.size
        moving = range(self._entries.is_flat, len(etas))

        def at_own(own: Floats) -> Floats:
            count, total = len(own), len(own) + 2 * len(moving)
            points, moves = np.empty((total, len(point))), np.zeros((len(etas), total, 1))
            points[:], points[:count, size:] = point, own
            for row, place in enumerate(moving):
                moves[place, count + 2 * row :][:2, 0] = _STEP, -_STEP
            v = self.anchored(points).T[size:, :, None]
            found = self._entries(*map(np.add, etas, moves), *v, *layout.constants())
            found = [np.broadcast_to(each * self.design, (total, len(etas[0]))) for each in found]
            sums = [
                e if j < len(etas) else e.sum(1) for e, (j, _) in zip(found, pairs, strict=True)
            ]
            rows = (dict(zip(pairs, (e[k] for e in sums), strict=True)) for k in range(count))
            matrices = np.array([assembled(each, layout, self._places) for each in rows])
            loads = self._loads(matrices[0])
            for row, place in zip(range(count, total, 2), moving, strict=True):
                changes = (
                    load * (e[row] - e[row + 1]) for load, e in zip(loads, found, strict=True)
                )
                slopes.score[place] = slopes.score[place] + self.rule.power / (2 * _STEP) * sum(
                    changes
                )
            if self.own or self.response.further:
                return self._of_matrices(matrices, points[:count])
            return self.log_values(points[:count])

        v = point[size:]
        slopes.add_own(by_differences(at_own, v, np.full(len(v), 3e-3), bool(slopes.curvature)))

    def _loads(self, matrix: Floats) -> list[Any]:
        """Return the derivative of the log determinant by each of a row's entries."""
        layout, parts, places = self.layout, self.layout.parts, self._places
        inverse = self._inverse(matrix)
        if self.is_divided:
            size, count = layout.main.size, self._free_spans[0].stop
            axes = np.eye(size) if self.basis is None else self.basis[:size, :count]
            block = axes.T @ matrix[:size, :size] @ axes
            inverse[:size, :size] -= axes @ positive_inverse(block) @ axes.T if count else 0
        loads = []
        for j, k in self._entries.pairs:
            block = inverse[places[k], places[j]] * (1 + (j != k))
            if j == k < len(parts):
                loads.append(parts[j].quadratic(block))
            else:
                block = block @ parts[j].columns if j < len(parts) else block
                loads.append((block * parts[k].columns).sum(0) if k < len(parts) else block[0])
        return loads
