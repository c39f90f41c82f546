"""Jeffreys's factor, and the kernel, of a regression whose outcome is divided into parts."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.catalogue.partitions.base import Cell, Entries
from lossprior.errors import InputError
from lossprior.messages import Keyword
from lossprior.models.regression.derivatives import Derivatives
from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.likelihood import Likelihood
from lossprior.models.regression.partitioned import HazardResponse, PartitionedResponse
from lossprior.models.regression.rows import Predictors, Rows
from lossprior.numerics.arrays import Floats, distinct_rows, floats
from lossprior.numerics.determinants import checked_log_determinants, graded_log_determinants
from lossprior.numerics.optimise.ascent import Local, positive_inverse
from lossprior.priors.factor import Factor, InformationRule
from lossprior.priors.regression.given import Given
from lossprior.priors.regression.kernel import Kernel
from lossprior.priors.regression.term import Term, stated_coordinates
from lossprior.priors.stated_factor import StatedFactor

_CELLS = 2**15  # Of rows, draws and levels in a block: its temporaries then stay in the cache.
_MOST_PRODUCTS = 2**22  # Of the rows by the pairs of columns, to be kept.
_NEGLIGIBLE = 30.0  # So far below the best likelihood, a factor lost in rounding is left lost.
_STEP = 1e-5  # Near the cube root of the rounding error, which suits a central difference.

Worths = Sequence[tuple[Predictors, Floats]]
"""Rows, with their weights or their times at risk in each interval on a first axis."""


class Jeffreys(Term):
    """The root of the determinant of the information on the stated parameters that are not held.

    The information is built on γ and the partition's steps, in which those parameters are linear.

    Attributes
    ----------
    worth
        Each distinct row's share of the design, or of the time at risk in each interval.
    to_stated, basis
        That linear map, and orthonormal columns that span the free parameters' directions.
    """

    response: PartitionedResponse
    is_relative, is_determinant = False, True

    def __init__(
        self, response: PartitionedResponse, layout: DesignMatrix, rows: Worths, held: Any = ()
    ) -> None:
        super().__init__(response, layout)
        every = Predictors.joined([part for part, _ in rows])
        offset = np.zeros(len(every)) if every.offset is None else every.offset
        (*distinct, self.offset), kinds = distinct_rows([*every.matrix.T, offset])
        self.worth: Floats = np.array(
            [np.bincount(kinds, e) for e in np.hstack([w for _, w in rows])]
        )
        columns = layout.rebased(np.transpose(distinct)).T
        self._places = layout.places(len(response.variables))
        ones = [np.ones((1, columns.shape[1]))] * len(response.v)
        self.blocks: list[Floats] = [*(columns[span] for span in layout.spans), *ones]
        self._kept: dict[tuple[int, int], Floats] = {}

        linear = np.eye(self._places[-1].stop)
        self.to_stated = np.array(stated_coordinates(response, layout, linear, is_linear=True))
        self.free = [j for j in range(len(linear)) if j not in held]
        self.basis, self._log_volume = np.eye(len(linear)), layout.log_volume
        if len(held):
            self.basis, triangle = np.linalg.qr(np.linalg.inv(self.to_stated)[:, self.free])
            self._log_volume = -float(np.log(np.abs(triangle.diagonal())).sum())

    def beside_groups(self) -> Self:
        """Take a hazard's information relative to its total, as `FirstLevel` does a Poisson's."""
        changed = copy(self)
        changed.is_relative = isinstance(self.response, HazardResponse)
        return changed

    def variables(self, points: Floats) -> list[Floats]:
        """Return the response's variables, with the axes (row, draw)."""
        pairs = zip(self.blocks, self._places[: len(self.layout.spans)], strict=False)
        eta, *further = (block.T @ points.T[span] for block, span in pairs)
        return [eta + self.offset[:, None], *further, *points.T[self.layout.size :, None]]

    def _block(self, j: int, k: int, entry: Floats) -> Floats:
        """Return an entry's sum over the rows, times the columns of variables k and j."""
        first, second = self.blocks[k], self.blocks[j]
        if first.size * len(second) * len(self.layout.spans) ** 2 > _MOST_PRODUCTS:
            return np.stack([first * each @ second.T for each in entry.T], -1)
        if (j, k) not in self._kept:
            self._kept[j, k] = (first[:, None] * second).reshape(-1, first.shape[1])
        return (self._kept[j, k] @ entry).reshape(len(first), len(second), -1)

    def _entries(self, variables: Sequence[Floats]) -> Entries:
        return self.response.partition.information(variables, self.worth[..., None])

    def _summed(self, entries: Entries) -> Floats:
        """Return the sum over the rows, as a matrix for each draw."""
        places, size = self._places, len(self.to_stated)
        matrices = np.zeros((size, size, entries[0, 0].shape[1]))
        for (j, k), entry in entries.items():
            matrices[places[k], places[j]] = block = self._block(j, k, entry)
            matrices[places[j], places[k]] = block.swapaxes(0, 1)
        return np.moveaxis(matrices, -1, 0)

    def matrices(self, points: Floats) -> Floats:
        """Return the information along the `basis` at each point."""
        return self._on_free(self._entries(self.variables(points)))

    def _on_free(self, entries: Entries) -> Floats:
        matrices, is_whole = self._summed(entries), len(self.free) == len(self.basis)
        if self.is_relative:
            matrices /= entries[0, 0].sum(0)[:, None, None]
        return matrices if is_whole else self.basis.T @ matrices @ self.basis

    def _log_root(self, matrices: Floats) -> Floats:
        return checked_log_determinants(matrices, len(self.free), ()) / 2 - self._log_volume

    def rough_log_values(self, points: Floats) -> Floats:
        work = max(self.worth.shape[1] * len(self._places), points.shape[1] ** 2 // 8)
        # Many columns make each block dear, whatever its height.
        height = max(_CELLS // work, min(self.layout.size // 2, 16), 1)
        blocks = (points[start : start + height] for start in range(0, len(points), height))
        return np.concatenate([self._log_root(self.matrices(each)) for each in blocks])

    def log_values(self, points: Floats) -> Floats:
        values = self.rough_log_values(points)
        lost = np.flatnonzero(np.isnan(values))
        work = len(lost) * self.worth.shape[1] * len(self._places) ** 2 * len(self.basis)
        for some in (
            np.array_split(lost, min(len(lost), 1 + work // _MOST_PRODUCTS)) if work else ()
        ):
            columns, weights = self.cell_columns(points[some]), self.cell_weights(points[some])
            weights /= weights.sum(1, keepdims=True) if self.is_relative else 1
            found = graded_log_determinants(self.basis.T @ columns, np.log(weights))
            values[some] = found / 2 - self._log_volume
        return values

    def _cells(self, points: Floats) -> list[Cell]:
        return self.response.partition.cells(self.variables(points), self.worth[..., None])

    def cell_columns(self, points: Floats) -> Floats:
        """Return each point's x, in the information Σ weight × x xᵀ. Only a scale moves them."""
        zeros, blocks = np.zeros((len(points), 1, 1)), list(enumerate(self.blocks))
        return np.block(
            [
                [(np.atleast_2d(by.get(j, 0)).T[:, None] + zeros) * x for by, _ in cells]
                for cells in [self._cells(points)]
                for j, x in blocks
            ]
        )

    def cell_weights(self, points: Floats) -> Floats:
        """Return each point's weights in that sum."""
        return np.vstack([weight for _, weight in self._cells(points)]).T

    def add_slopes(self, slopes: Derivatives, point: Floats, variables: list[Any]) -> Local | None:
        """Return the gradient, from d log det I = tr(I⁻¹ dI), and roughly the curvature."""
        if self.is_relative:
            return super().add_slopes(slopes, point, variables)
        places, blocks, count = self._places, self.blocks, len(self._places)
        moves = _STEP * np.hstack([np.eye(count), -np.eye(count), np.zeros((count, 1))])
        entries = self._entries(list(map(np.add, self.variables(point[None]), moves)))
        here = {pair: entry[:, -1:] for pair, entry in entries.items()}
        matrices, traces = self._on_free(here), np.zeros(())
        inverse = self.basis @ positive_inverse(matrices[0]) @ self.basis.T
        for (j, k), entry in entries.items():
            loads = (inverse[places[k], places[j]] @ blocks[j] * blocks[k]).sum(0)
            traces = traces + entry.T * (loads * (1 + (j != k)))
        by_row = (traces[:count] - traces[count:-1]) / (4 * _STEP)
        gradient = np.concatenate(list(map(np.matmul, blocks, by_row)))
        curvature = self._curvature(point, here, traces[-1]) if slopes.curvature else None
        return Local(float(self._log_root(matrices)[0]), gradient, curvature)

    def _curvature(self, point: Floats, entries: Entries, leverages: Floats) -> Floats:
        """Return the information of half an outcome at each level, for a row of full leverage.

        That is what the factor adds to a saturated model. To a hazard's it adds no curvature.
        """
        partition, size = self.response.partition, self.layout.size
        if (labels := partition.labels) is None:
            return np.zeros((len(point), len(point)))
        added = leverages / self.worth[0] * len(labels) / max(2 * len(labels) - 2, 1)
        added = np.nan_to_num(added.clip(0), posinf=0)[:, None]
        (matrix,) = self._summed({pair: entry * added for pair, entry in entries.items()})
        jacobian = np.eye(len(point))
        jacobian[size:, size:] = np.tri(len(point) - size) * np.exp(point[size:])  # Of the steps.
        return jacobian.T @ matrix @ jacobian


class PartitionedKernel(Kernel):
    """A hazard's design is the time at risk of the rows in `at_risk`."""

    response: PartitionedResponse

    def __init__(
        self,
        response: PartitionedResponse,
        names: tuple[str, ...],
        loss: Sequence[Rows],
        design: Sequence[tuple[Predictors, Floats]],
        factor: Factor | InformationRule,
        columns: tuple[int, ...] | None,
        at_risk: Sequence[Rows],
    ) -> None:
        flat = InformationRule(None)
        super().__init__(response, names, loss, design, flat, columns)
        self.rule, held = factor if isinstance(factor, InformationRule) else flat, {}
        if isinstance(factor, StatedFactor) and factor.unstated:
            self.rule, held = factor.rule, factor.margins
        if self.rule.option is not None and self.rule.power:
            if self.rule.option == "sum" or self.rule.power != flat.power:
                raise InputError(
                    f"A regression on the {response.family.name} family has Jeffreys's factor or "
                    "none. Leave " + Keyword("information") + " and gamma at their defaults."
                )
            rows = self._worths(design, at_risk)
            rows = rows if columns is None else [(each.on_columns(columns), w) for each, w in rows]
            self.factor = Jeffreys(response, self.layout, rows, held)
        if isinstance(factor, Factor):
            self.factor = Given(factor, names, self.factor)

    def _worths(
        self, design: Sequence[tuple[Predictors, Floats]], at_risk: Sequence[Rows]
    ) -> Worths:
        if not isinstance(self.response, HazardResponse):
            return [(part, weights[None]) for part, weights in design]
        total = sum(rows.records.total for rows in at_risk) or 1.0
        nobody = Rows(design[0][0], Records.exactly(np.zeros(len(design[0][0]))))
        return [
            (
                part if index is None else part[index],
                self.response.partition.at_risk(records) / total,
            )
            for part, records, index in at_risk or [nobody]
        ]

    @cached_property
    def merged(self) -> Likelihood:
        """The likelihood with like records as one, since factors alone leave few kinds."""
        every, layout = self.likelihood, self.layout
        records, index = every.records, every.index
        index = np.arange(layout.n_rows) if index is None else index
        keys = [records.low, records.high, *records.window_or_line(), *layout.columns[:, index]]
        kinds = distinct_rows(keys if layout.offset is None else [*keys, layout.offset[index]])[1]
        first = np.unique(kinds, return_index=True)[1]
        if not 2 * len(first) < len(records):
            return every
        merged = replace(records[first], weights=floats(np.bincount(kinds, records.weights)))
        return Likelihood(self.response, layout, merged, index[first])

    def log_density(self, points: Floats, roughly: bool = True) -> Floats:
        fits = self.merged.log_values(points)
        factors = (self.factor.rough_log_values if roughly else self.factor.log_values)(points)
        if (lost := np.isnan(factors) & (fits > np.fmax.reduce(fits) - _NEGLIGIBLE)).any():
            factors[lost] = self.factor.log_values(points[lost])
        return fits + factors + self.log_jacobian(points[:, self.size :])

    @cached_property
    def start(self) -> Floats:
        """The point at which the predictors do nothing, and the baseline suits the outcomes."""
        records, layout = self.likelihood.records, self.layout
        partition: Any = self.response.partition
        is_hazard, seen = isinstance(self.response, HazardResponse), records.high < np.inf
        worth = partition.at_risk(records).sum(1) if is_hazard else records.weights
        level, v = partition.start(records.high[seen], records.weights[seen], worth)
        level -= 0.0 if layout.offset is None or not partition.baseline else layout.offset.mean()
        return np.append(np.zeros(self.size) if layout.level is None else level * layout.level, v)
