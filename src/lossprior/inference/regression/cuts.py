"""Coordinates in which an ordinal regression's ridges and funnels are straight.

The rows fix (cut - η) / scale, at the cuts that are near them. So given the gaps and the scale's
coefficients, γ is measured from the weighted least squares that keep those ratios as they are at
the peak, in units of its standard errors; and the gaps stretch with the scale of the rows in them.
"""

import numpy as np

from lossprior.inference.target import Parameterisation
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats, distinct_rows
from lossprior.numerics.optimise.modes import Laplace
from lossprior.priors.regression.partitioned import PartitionedKernel

_CELLS = 2**16  # Of rows by draws in a block.
_MOST_MOVE = 25.0  # In a log scale. Further, the least squares would lose all their digits.
_TRACE = 1e-9  # Of a weight, so that rows with none still have a place.


class CutCoordinates(Parameterisation):
    """Any such map leaves the results exact."""

    def __init__(self, kernel: PartitionedKernel, laplace: Laplace) -> None:
        layout, peak, likelihood = kernel.layout, laplace.point, kernel.likelihood
        self._kernel, self._peak, self._partition = kernel, peak, kernel.response.partition
        self._main, self._own = layout.spans[0], slice(layout.spans[0].stop, layout.size)
        y, last = likelihood.records.low, len(peak) - layout.size + 1
        is_inner = (y > 0) & (y < last) | (last == 1)
        inner = likelihood.by_row(likelihood.records.weights * is_inner) + _TRACE
        self._typical = layout.columns[self._own] @ inner / inner.sum()

        variables = layout.variables(peak)
        found = self._partition.information(variables, [likelihood.row_weights + _TRACE])
        keys, kinds = distinct_rows(list(layout.columns))
        self._x, self._z = np.array(keys)[self._main], np.array(keys)[self._own]
        # Each row's information on η, and the shares of it that lie at the cuts after the first.
        places = 0, *range(len(layout.spans), len(variables))
        sums = np.array([np.bincount(kinds, found[0, j]) for j in places]).T
        self._weights, self._shares = sums[:, :1], -sums[:, 1:] / sums[:, :1]
        self._margins = self._centres(peak[None]) - (peak[self._main] @ self._x)[:, None]
        self._root = self._given(peak[None])[1][..., 0]
        self.centre, self.root = self.around(laplace)

    def _centres(self, points: Floats) -> Floats:
        """Return the place that each row says most about, measured from the first cut."""
        steps = self._partition.steps([*points.T[self._kernel.size :]])
        return self._shares @ np.reshape(steps, (len(steps), len(points)))

    def _stretch(self, points: Floats) -> Floats:
        return (points - self._peak)[:, self._own] @ self._typical[:, None]

    def _given(self, points: Floats) -> tuple[Floats, Floats]:
        """Return γ's centre, and the root of its precision."""
        moves = (points - self._peak)[: None if len(self._z) else 1, self._own].T
        scales = np.exp((self._z.T @ moves).clip(-_MOST_MOVE, _MOST_MOVE))
        weights = self._weights / scales / scales
        gram = np.array([self._x * each @ weights for each in self._x])
        root = stacks.cholesky(gram * (1 + 1e-14 * np.eye(len(gram))[..., None]))
        pulls = self._x @ (weights * (self._centres(points) - self._margins * scales))
        return stacks.solve_upper(root, stacks.solve_lower(root, pulls)), root

    def _mapped(self, z: Floats) -> Floats:
        """Return the points, with the log of the map's determinant as a last column."""
        points = np.column_stack([z, np.full(len(z), np.log(self._root.diagonal()).sum())])
        points[:, self._kernel.size : -1] += self._stretch(z)
        centre, root = self._given(points[:, :-1])
        scores = self._root.T @ (z - self._peak)[:, self._main].T
        points[:, self._main] = (centre + stacks.solve_upper(root, scores)).T
        points[:, -1] -= stacks.log_determinant(root)
        return points

    def _in_blocks(self, z: Floats) -> Floats:
        count = min(1 + len(z) * self._x.shape[1] // _CELLS, 1 + len(z) // 16)
        return np.vstack(list(map(self._mapped, np.array_split(z, count))))

    def points(self, z: Floats) -> Floats:
        return self._in_blocks(z)[:, :-1]

    def inverse(self, points: Floats) -> Floats:
        (centre, root), z = self._given(points), points.copy()
        scores = stacks.times(root.swapaxes(0, 1), points[:, self._main].T - centre)
        z[:, self._main] = self._peak[self._main] + np.linalg.solve(self._root.T, scores).T
        z[:, self._kernel.size :] -= self._stretch(points)
        return z

    def log_density(self, z: Floats, roughly: bool = True) -> Floats:
        found = self._in_blocks(z)
        return self._kernel.log_density(found[:, :-1], roughly) + found[:, -1]
