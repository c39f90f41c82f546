"""Separation where an outcome has several levels or intervals, and what pivoting needs there."""

from typing import Self

import numpy as np

from lossprior.inference.regression.separated import Cells, is_small
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import ascend, positive_inverse
from lossprior.priors.regression.partitioned import Jeffreys, PartitionedKernel

_SETTLED = 0.45  # Of a predictor's move in a Newton step. Under separation it is about 1 or more.
_FLAT = 1e-5  # A curvature that the likelihood has only on its way to a limit.
_FINE = 8.0  # A column's range over its least spacing, which is about how far a spike reaches.


def has_spikes(kernel: PartitionedKernel, peak: Floats) -> bool:
    """Say whether Jeffreys's factor alone holds the coefficient of a finely spaced column."""
    layout = kernel.layout
    if not isinstance(kernel.factor, Jeffreys):
        return False
    _, gradient, curvature, _ = kernel.likelihood_alone(peak, True)
    step = positive_inverse(np.asarray(curvature)) @ gradient
    if all(np.abs(step[span] @ layout.columns[span]).max() < _SETTLED for span in layout.spans):
        return False
    limit = ascend(kernel.likelihood_alone, peak, None, _FLAT**2, True).point
    sizes, axes = np.linalg.eigh(
        np.nan_to_num(np.asarray(kernel.likelihood_alone(limit, True).curvature))
    )
    moves = layout.to_stated @ axes[: layout.size, sizes < _FLAT]
    is_loose = np.linalg.norm(moves, axis=1) > 1e-3 * np.linalg.norm(layout.to_stated, axis=1)
    for column in (layout.from_stated(np.eye(layout.size)) @ layout.columns)[is_loose]:
        gaps = np.diff(np.sort(column))
        if ((gaps > 1e-9 * np.abs(column).max()) & (gaps * _FINE < gaps.sum())).any():
            return True
    return False


class PartitionCells(Cells):
    """z holds γ and the partition's steps."""

    def __init__(self, kernel: PartitionedKernel, factor: Jeffreys, peak: Floats) -> None:
        self._kernel, self._factor, origin = kernel, factor, np.zeros((1, len(factor.basis)))
        (self.columns,), partition = factor.cell_columns(origin), kernel.response.partition
        cells = partition.cells(factor.variables(origin), factor.worth[..., None])
        self.offset = np.concatenate([by.get(0, 0) * factor.offset for by, _ in cells])
        self._kept = factor.cell_weights(kernel.start[None])[0] > 0
        self.columns, self.offset = self.columns[:, self._kept], self.offset[self._kept]
        self.borders = (
            1.0 * (partition.borders(factor.variables(peak[None])) & self._kept)[self._kept]
        )

    @classmethod
    def of(cls, kernel: PartitionedKernel, peak: Floats) -> Self | None:
        """Return the cells, if they are levels' under Jeffreys's factor, fixed and not many."""
        factor, size, count = kernel.factor, len(kernel.names), len(kernel.response.variables)
        partition = kernel.response.partition
        is_fixed = partition.labels is not None and not getattr(partition, "has_scale", False)
        if not (isinstance(factor, Jeffreys) and is_fixed):
            return None
        cells = cls(kernel, factor, peak) if is_small(size, factor.worth.shape[1] * count) else None
        return cells if cells and is_small(*cells.columns.shape) else None

    def at(self, z: Floats, eta: Floats) -> tuple[Floats, Floats]:
        points = self.points(z)
        return self._kernel.merged.log_values(points), self._factor.cell_weights(points)[
            :, self._kept
        ]

    def points(self, z: Floats) -> Floats:
        size, partition = self._kernel.size, self._kernel.response.partition
        return np.column_stack([z[:, :size], *partition.from_steps([*z.T[size:]])])

    def linear(self, points: Floats) -> Floats:
        size, partition = self._kernel.size, self._kernel.response.partition
        return np.column_stack([points[:, :size], *partition.steps([*points.T[size:]])])
