"""Coordinates in which a hierarchy's funnels are straight.

The coefficients spread as the groups do, and the effects as their own level does. Each is measured
here from its mean given the parameters above it, in units of its sd.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lossprior.inference.hierarchy.marginal import Marginal
from lossprior.inference.target import Parameterisation
from lossprior.models.hierarchy.integral import in_blocks
from lossprior.models.hierarchy.space import Parts, Slot
from lossprior.models.regression.information import entries
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats
from lossprior.numerics.determinants import heaviest_basis
from lossprior.numerics.optimise.ascent import by_differences
from lossprior.numerics.optimise.modes import lower_root


class NonCentredHierarchy(Parameterisation):
    """The maps from folded points and effects to true ones. Any such map leaves results exact."""

    def __init__(self, marginal: Marginal) -> None:
        kernel, peak, root = marginal.kernel, marginal.peak, marginal.root
        self.marginal, self.kernel, self.space, self.peak = marginal, kernel, kernel.space, peak
        self.guides = marginal.integral.linearised(peak) if marginal.integral else []
        self._layout, self._entries = self.space.layout.main, entries(kernel.response)
        size = self._layout.size
        self._precision = np.linalg.inv(root @ root.T)[:size, :size]

        def first_level(gamma: Floats) -> Floats:
            rest = np.broadcast_to(peak[size:], (len(gamma), len(peak) - size))
            return kernel.first.log_values(kernel.first_points(np.hstack([gamma, rest])))

        steps = 0.3 / np.sqrt(self._precision.diagonal())
        curvature = by_differences(first_level, peak[:size], steps, True).curvature
        sizes, axes = np.linalg.eigh(curvature)  # type: ignore[arg-type]
        self._stiffness = axes * np.maximum(sizes, 0) @ axes.T
        own = self.space.split(peak[None]).v
        is_scaled = own and self._entries.is_flat and kernel.first.has_belief
        self._at_peak = self._information(own) if is_scaled else None
        self._centre, self._root = self._coefficients(peak[None])
        self._inverse = np.linalg.inv(self._root[..., 0])

    @cached_property
    def _normal(self) -> tuple[Floats, Floats]:
        peak, root = self.peak, self.marginal.root
        around = self.inverse(peak + np.vstack([root.T, -root.T]) / 10)
        basis, stretch = (
            np.subtract(*np.split(each, 2)) * 5 for each in (around, self.centred_points(around)[1])
        )
        return peak + stretch @ basis, lower_root(basis.T)

    @cached_property
    def centre(self) -> Floats:  # type: ignore[override]
        """The mode in these coordinates."""
        return self._normal[0]

    @cached_property
    def root(self) -> Floats:  # type: ignore[override]
        """The root of the covariance there."""
        return self._normal[1]

    def row_axes(self) -> Floats:
        """Return the predictors at some of the most telling rows, then each other coordinate.

        Rows with few events skew the posterior along their own predictors.
        """
        rows, axes = self.kernel.rows, np.eye(self.space.dimension)
        order = np.argsort(-self.guides[0].precisions * rows.records.weights)
        for part, span in zip(rows.layout.parts, rows.layout.spans, strict=True):
            columns = part.columns[:, rows.index]
            if len(chosen := heaviest_basis(columns, order)) == len(columns):
                axes[span, span] = columns[:, chosen].T
        return axes

    def _information(self, v: Sequence[Floats]) -> Floats:
        return self._entries(0.0, *self.space.layout.expanded(v))[0]

    def _first_precision(self, parts: Parts) -> Floats:
        """Return the precision that the first level's prior gives γ."""
        stiffness = self._stiffness[..., None]
        if self._at_peak is None:
            return stiffness
        return stiffness * self._information(parts.v) / self._at_peak

    def _before_data(self, parts: Parts) -> Floats:
        """Return γ's precision where a belief about a group is all that bears on its centre."""
        precision = self._first_precision(parts) + np.zeros(len(parts.gamma))
        is_shaped = self.kernel.first.has_belief
        for level, effects in zip(self.space.levels, parts.effects, strict=True):
            for k, (margin, _, place) in enumerate(level.slots):
                if margin.is_centred and (
                    worth := self.kernel.second[margin.label].prior_sample_size
                ):
                    row, is_shaped = self._layout.to_stated[place], True
                    precision += (
                        np.outer(row, row)[..., None] * worth * effects.precision[k, k, 0, 0]
                    )
        floor = 1e-30 if is_shaped else 1.0
        return precision + floor * self._precision[..., None]

    def _second_pull(self, slot: Slot, points: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """Return the slope and curvature of a second level's prior in γ, over γ's present width."""
        size, layout = self._layout.size, self._layout
        row, move = layout.to_stated[slot.coefficient], np.zeros(points.shape[1])
        move[:size] = layout.from_stated(np.eye(size)[slot.coefficient])
        step = (stacks.solve_lower(stacks.cholesky(precision), row) ** 2).sum(0) ** 0.5
        low, middle, high = (
            self.kernel.log_second(points + side * step[:, None] * move) for side in (-1, 0, 1)
        )
        slope, bend = np.nan_to_num(
            [(high - low) / (2 * step), (2 * middle - low - high) / step**2], posinf=0, neginf=0
        )
        return row[:, None] * slope, np.outer(row, row)[..., None] * np.maximum(bend, 0)

    def _coefficients(self, points: Floats) -> tuple[Floats, Floats]:
        """Return roughly γ's mean given the other parameters, and a root of its covariance."""
        size, points = self._layout.size, points.copy()
        points[:, :size] = self.peak[:size]
        parts = self.space.split(points)
        if not self.guides:
            return np.zeros((size, 1)), stacks.cholesky(stacks.inverse(self._before_data(parts)))
        means, covariances, first = [], [], self._first_precision(parts)
        for guide in self.guides:
            matrix = guide.expanded(parts)[1]
            pull = np.tensordot(np.append(guide.origin - self.peak[:size], 1), matrix[:, :size], 1)
            precision = matrix[:size, :size] + first
            for slot in self.space.slots:
                if slot.margin.is_centred:
                    slope, bend = self._second_pull(slot, points, precision)
                    pull, precision = pull + slope, precision + bend
            covariances.append(stacks.inverse(precision))
            means.append(stacks.times(covariances[-1], pull))
        return np.mean(means, axis=0), stacks.cholesky(np.sum(covariances, axis=0))

    def _centred_block(self, z_points: Floats) -> Floats:
        size, (mean, root) = self._layout.size, self._coefficients(z_points)
        scores = self._inverse @ (z_points[:, :size] - self.peak[:size]).T
        gamma = self.peak[:size, None] + mean - self._centre + stacks.times(root, scores)
        log_stretch = stacks.log_determinant(root) - stacks.log_determinant(self._root)
        return np.vstack([gamma, z_points.T[size:], log_stretch])

    def centred_points(self, z_points: Floats) -> tuple[Floats, Floats]:
        """Return the true points, and the log determinant of the map."""
        width = sum(each.n_distinct for each in self.guides) + self._layout.size**2
        found = in_blocks(self._centred_block, z_points, width // 4)
        return found[:-1].T, found[-1]

    def points(self, z: Floats) -> Floats:
        return self.centred_points(z)[0] if len(z) else z

    def log_density(self, z: Floats, roughly: bool = True) -> Floats:
        points, log_stretch = self.centred_points(z)
        return self.marginal.log_density(points, roughly=roughly) + log_stretch

    def inverse(self, points: Floats) -> Floats:
        size, (mean, root) = self._layout.size, self._coefficients(points)
        scores = stacks.solve_lower(
            root, (points[:, :size] - self.peak[:size]).T - mean + self._centre
        )
        return np.hstack([self.peak[:size] + (self._root[..., 0] @ scores).T, points[:, size:]])

    def effects(self, points: Floats, scores: Sequence[Floats]) -> tuple[list[Floats], Floats]:
        """Return the effects with these scores at true points, and the map's log determinant."""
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
