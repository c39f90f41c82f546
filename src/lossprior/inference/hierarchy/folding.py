"""Coordinates in which a hierarchy's funnels are straight.

The coefficients spread as the groups do, and the effects as their own level does. Each is measured
here from its mean given the parameters above it, in units of its sd.
"""

from collections.abc import Sequence

import numpy as np

from lossprior.models.hierarchy.integral import in_blocks
from lossprior.models.hierarchy.linearised import Linearised
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats
from lossprior.numerics.ascent import by_differences
from lossprior.priors.hierarchy.kernel import HierarchyKernel


class Folding:
    """The maps from folded points and effects to true ones. Any such map leaves results exact."""

    def __init__(
        self, kernel: HierarchyKernel, guides: Sequence[Linearised], peak: Floats, root: Floats
    ) -> None:
        self.kernel, self.space, self.guides, self.peak = kernel, kernel.space, guides, peak
        size = self.space.size
        self._stiffness = np.zeros((size, size))
        if guides:
            steps = 0.3 / np.sqrt(np.linalg.inv(root @ root.T).diagonal()[:size])

            def first_level(gamma: Floats) -> Floats:
                rest = np.broadcast_to(peak[size:], (len(gamma), len(peak) - size))
                return kernel.first.log_values(kernel.first_points(np.hstack([gamma, rest])))

            curvature = by_differences(first_level, peak[:size], steps, True).curvature
            sizes, axes = np.linalg.eigh(curvature)  # type: ignore[arg-type]
            self._stiffness = axes * np.maximum(sizes, 0) @ axes.T
            self._centre, self._root = self._coefficients(peak[None])
            self._inverse = np.linalg.inv(self._root[..., 0])

    def _coefficients(self, points: Floats) -> tuple[Floats, Floats]:
        """Return roughly γ's mean given the other parameters, and a root of its covariance."""
        size, space = self.space.size, self.space
        points = np.hstack(
            [np.broadcast_to(self.peak[:size], (len(points), size)), points[:, size:]]
        )
        parts, mean, covariance = space.split(points), 0.0, 0.0
        for guide in self.guides:
            matrix = np.moveaxis(guide.quadratic(parts), 0, -1)
            precision = matrix[:size, :size] + self._stiffness[..., None] * guide.tightening(
                parts.v
            )
            pull = matrix[:size, size] + np.tensordot(
                guide.origin - self.peak[:size], matrix[:size, :size], 1
            )
            for slot in space.slots:
                if (
                    slot.margin.is_centred
                ):  # Its prior's pull, by differences over the present width.
                    row = space.layout.to_stated[slot.coefficient]
                    move = np.zeros(points.shape)
                    move[:, :size] = space.layout.from_stated(np.eye(size)[slot.coefficient])
                    step = (stacks.solve_lower(stacks.cholesky(precision), row) ** 2).sum(0) ** 0.5
                    low, middle, high = (
                        self.kernel.log_second(points + side * step[:, None] * move)
                        for side in (-1, 0, 1)
                    )
                    bend = np.nan_to_num((2 * middle - low - high) / step**2, posinf=0, neginf=0)
                    slope = np.nan_to_num((high - low) / (2 * step), posinf=0, neginf=0)
                    precision = precision + np.outer(row, row)[..., None] * np.maximum(bend, 0)
                    pull = pull + row[:, None] * slope
            inverse = stacks.solve_lower(stacks.cholesky(precision), stacks.identity(size, 1))
            own = stacks.squared(inverse.swapaxes(0, 1))
            mean, covariance = mean + stacks.times(own, pull), covariance + own
        return mean / len(self.guides), stacks.cholesky(covariance)  # type: ignore[arg-type,return-value]

    def _unfolded(self, folded: Floats) -> Floats:
        size, (mean, root) = self.space.size, self._coefficients(folded)
        scores = self._inverse @ (folded[:, :size] - self.peak[:size]).T
        gamma = self.peak[:size, None] + mean - self._centre + stacks.times(root, scores)
        log_stretch = stacks.log_determinant(root) - stacks.log_determinant(self._root)
        return np.vstack([gamma, folded.T[size:], log_stretch])

    def unfolded(self, folded: Floats) -> tuple[Floats, Floats]:
        """Return the true points, and the log determinant of the map."""
        if not self.guides:
            return folded, np.zeros(len(folded))
        width = sum(each.n_distinct for each in self.guides) + self.space.size**2
        found = in_blocks(self._unfolded, folded, width // 4)
        return found[:-1].T, found[-1]

    def folded(self, points: Floats) -> Floats:
        """Invert `unfolded`."""
        size, (mean, root) = self.space.size, self._coefficients(points)
        scores = stacks.solve_lower(
            root, (points[:, :size] - self.peak[:size]).T - mean + self._centre
        )
        return np.hstack([self.peak[:size] + (self._root[..., 0] @ scores).T, points[:, size:]])

    def effects(self, points: Floats, scores: Sequence[Floats]) -> tuple[list[Floats], Floats]:
        """Return the effects with these scores at true points, and the log determinant of the map."""
        parts = self.space.split(points)
        normals = [guide.conditional(parts) for guide in self.guides]
        effects = [m + stacks.solve_upper(r, e) for (m, r), e in zip(normals, scores, strict=True)]
        return effects, -sum(stacks.log_determinant(root).sum((0, 1)) for _, root in normals)  # type: ignore[return-value]

    def scores(self, points: Floats, effects: Sequence[Floats]) -> tuple[list[Floats], Floats]:
        """Invert `effects`; the log determinant is still that of `effects`."""
        parts = self.space.split(points)
        normals = [guide.conditional(parts) for guide in self.guides]
        scores = [
            stacks.times(r.swapaxes(0, 1), b - m)
            for (m, r), b in zip(normals, effects, strict=True)
        ]
        return scores, -sum(stacks.log_determinant(root).sum((0, 1)) for _, root in normals)  # type: ignore[return-value]
