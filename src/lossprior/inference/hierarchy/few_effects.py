"""The parameters together with the few effects that some rows need, for aiming draws at a tail."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np

from lossprior.inference.hierarchy.target import HierarchyTarget
from lossprior.inference.prediction import groups
from lossprior.inference.prediction.derived import at_points
from lossprior.models.hierarchy.integral import Batch, Integral, in_blocks
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats

MOST_EFFECTS = 40  # A proposal with a full covariance cannot be fitted to many more.


class FewEffects:
    """A state is the non-centred point, the seen groups' scores, and the new groups' normals.

    The other clusters' effects stay integrated out. If the rows' own clusters hold too many, as
    crossed groups do, only the rows' effects are kept, and their scores are taken to be normal.
    """

    def __init__(self, target: HierarchyTarget, frame: Any) -> None:
        self.target, self.frame, self.kernel = target, frame, target.marginal.kernel
        rows, placed = self.kernel.rows, groups.placements(target.tails, frame)
        self._groups = [np.unique(each.codes[each.codes >= 0]) for each in placed]
        self._cluster: Integral | None = None
        sizes = [len(each.z) for each in placed]
        if any(map(len, self._groups)):
            pairs = zip(rows.members, self._groups, strict=True)
            is_own = np.any([np.isin(members.codes, own) for members, own in pairs], 0)
            is_near = np.isin(rows.units, rows.units[is_own])
            near = [np.unique(members.codes[is_near]) for members in rows.members]
            has_rows = all(each.all() for each in map(np.isin, self._groups, near))
            if has_rows and np.dot(sizes, list(map(len, near))) <= MOST_EFFECTS:
                self._groups = near
                self._cluster = self.kernel.integral_of(rows[is_near]).near(target.marginal.peak)
                self._rows = rows[is_near]
        counts = [*map(len, self._groups), *(each.n_new for each in placed)]
        self._shapes = list(zip(2 * sizes, counts, strict=True))
        self._ends = np.cumsum([self.kernel.space.dimension, *map(prod, self._shapes)])
        self.n_effects = int(self._ends[-1] - self._ends[0])

    def _normals(self, points: Floats) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield each grouping with seen groups, and their effects' mean and root of precision."""
        parts = self.kernel.space.split(points)
        for j, chosen in enumerate(self._groups):
            if len(chosen):
                yield j, *self.target.noncentred.guides[j].conditional(parts, chosen)

    def states(self, drawn: groups.EffectDraws) -> Floats:
        """Return the states of ordinary draws, to which the normal scores are fitted too."""
        count, batches = len(drawn.points), list(drawn.batches())
        columns = [self.target.noncentred.inverse(drawn.points).T]
        for j, mean, root in self._normals(drawn.points):
            chosen, pieces = self._groups[j], []
            for run, draw in ((each.groups, each.draw) for each in batches if each.j == j):
                if len(own := chosen[(chosen >= run.start) & (chosen < run.stop)]):
                    pieces.append(draw()[:, own - run.start, None])
            scores = stacks.times(root.swapaxes(0, 1), np.concatenate(pieces, 1) - mean)
            columns.append(scores.reshape(-1, count))
        seen = np.vstack(columns).T
        given, scores = np.c_[np.ones(count), seen[:, : self._ends[0]]], seen[:, self._ends[0] :]
        self._slopes = np.linalg.lstsq(given, scores)[0]
        left = scores - given @ self._slopes
        self._whitening = np.linalg.inv(np.linalg.cholesky(left.T @ left / count)).T
        fresh = np.random.default_rng(0).standard_normal((count, self._ends[-1] - seen.shape[1]))
        return np.hstack([seen, fresh])

    def _effects(self, states: Floats) -> tuple[Floats, dict[int, Floats], list[Floats], Any]:
        """Return the points, the seen effects, the new normals, and the map's log determinant."""
        z, *parts, _ = np.split(states.T, self._ends)
        scores = [p.reshape(*s, 1, len(states)) for p, s in zip(parts, self._shapes, strict=True)]
        points, effects, log_scale = self.target.noncentred.points(z.T), {}, 0.0
        for j, mean, root in self._normals(points):
            effects[j] = mean + stacks.solve_upper(root, scores[j])
            log_scale = log_scale - stacks.log_determinant(root).sum((0, 1))
        return points, effects, scores[len(self._groups) :], log_scale

    def log_density(self, states: Floats) -> Floats:
        """Return the log-density of states, up to a constant."""
        z, scores, fresh = np.hsplit(states, self._ends[[0, len(self._groups)]])
        total = self.target.noncentred.log_density(z) - (fresh**2).sum(1) / 2
        if self._cluster is None:
            left = scores - self._slopes[0] - z @ self._slopes[1:]
            return total - ((left @ self._whitening) ** 2).sum(1) / 2
        if (is_held := np.isfinite(total)).any():
            total[is_held] += in_blocks(self._log_conditional, states[is_held], len(self._rows))
        return np.fmax(total, -np.inf)

    def _log_conditional(self, states: Floats) -> Floats:
        assert self._cluster is not None
        points, effects, _, log_scale = self._effects(states)
        joint = self.kernel.log_given(self._rows, points, list(effects.values()))
        return joint + log_scale - self._cluster.log_values(points)

    def quantity(self, fn: Callable[[Any], Any], states: Floats) -> Floats:
        """Return a function of the family at the rows."""
        points, effects, fresh, _ = self._effects(states)
        batches = [
            Batch(j, slice(group, group + 1), each[:, k : k + 1, 0].copy)
            for j, each in effects.items()
            for k, group in enumerate(self._groups[j])
        ]
        drawn = groups.EffectDraws(points, lambda: iter(batches), fresh)
        members, wide, _ = groups.at_rows(self.target.tails, drawn, self.frame)
        return at_points(fn, members, len(self.frame), wide)
