"""The effects of several groupings together, by Laplace's method on one sparse matrix.

It is exact for normal rows and effects. The matrices of many draws are factorised in one call,
as the blocks of a larger one.
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cache
from math import log, pi
from typing import Any, NamedTuple, Self

import numpy as np

from lossprior.models.hierarchy.groups import Members
from lossprior.models.hierarchy.integral import Batch, Integral, has_normal_rows, in_blocks
from lossprior.models.hierarchy.linearised import Linearised
from lossprior.models.hierarchy.rows import GroupedRows
from lossprior.models.hierarchy.space import Parts, Space
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats

_SETTLED = 1e-5  # Of the squared Newton decrement.
_MOST_STEPS = 40


class _Peak(NamedTuple):
    """The effects' joint peak at each draw, with the curvature of the rows and of each grouping."""

    effects: Floats
    height: Floats
    weights: Floats
    bends: list[Floats]
    factors: "_Factors"


class _Factors:
    """Positive definite matrices with one pattern, given their entries as (entry, draw)."""

    def __init__(self, rows: Any, starts: Any, values: Floats) -> None:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        size, (n_entries, count) = len(starts) - 1, values.shape
        columns = np.repeat(np.arange(size), np.diff(starts))
        # A draw that has overflowed gets the identity, and no density.
        self._is_sound = np.isfinite(values).all(0) & (values[rows == columns] > 0).all(0)
        values = np.where(self._is_sound, values, 0.0)
        values[rows == columns] = np.where(self._is_sound, values[rows == columns] * (1 + 1e-13), 1)
        blocks = np.arange(count)[:, None]
        layout = (
            (rows + size * blocks).ravel(),
            np.append(starts[:-1] + n_entries * blocks, values.size),
        )
        matrix = sparse.csc_array((values.T.ravel(), *layout), (size * count,) * 2)
        self._lu = splu(matrix, "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def solve(self, vectors: Floats) -> Floats:
        """Return each matrix's inverse times its own column."""
        vectors = np.nan_to_num(vectors, posinf=0, neginf=0)
        return self._lu.solve(vectors.T.ravel()).reshape(vectors.shape[::-1]).T

    def log_pivots(self) -> Floats:
        """Return each effect's part of the log determinant, as (effect, draw)."""
        pivots = self._lu.U.diagonal()[self._lu.perm_c].reshape(len(self._is_sound), -1)
        return np.where(self._is_sound, np.log(pivots).T, np.nan)


class Laplace(Integral):
    """All effects stand in one vector, with the most numerous groupings first to limit fill-in."""

    def __init__(self, space: Space, rows: GroupedRows) -> None:
        from scipy import sparse

        super().__init__(space, rows)
        self.is_approximate = not (has_normal_rows(rows) and all(e.is_normal for e in space.levels))
        self.method = "by Laplace's method" if self.is_approximate else "exactly"
        self.guides: list[Linearised] = []
        self._places: list[Any] = [None] * len(rows.members)
        self.size = 0
        for j in np.argsort([-len(each) for each in rows.members], kind="stable"):
            shape = len(rows.members[j]), len(rows.members[j].z)
            self._places[j] = self.size + np.arange(np.prod(shape)).reshape(shape).T
            self.size += self._places[j].size
        index = np.vstack([p[:, m.codes] for p, m in zip(self._places, rows.members, strict=True)])
        z, every = np.vstack([each.z for each in rows.members]), np.arange(len(rows))
        weighted = z * rows.records.weights
        self._scorer = sparse.csr_array(
            (weighted.ravel(), (index.ravel(), np.tile(every, len(z)))), (self.size, len(rows))
        )
        own = [each + self.size * each[:, None] for each in self._places]
        keys = np.concatenate([(index + self.size * index[:, None]).ravel(), *map(np.ravel, own)])
        keys, entry = np.unique(keys, return_inverse=True)
        self._pattern = keys % self.size, keys.searchsorted(self.size * np.arange(self.size + 1))
        self._own = [keys.searchsorted(each) for each in own]
        count = len(z) ** 2
        self._bender = sparse.csr_array(
            ((weighted * z[:, None]).ravel(), (entry[: count * len(rows)], np.tile(every, count))),
            (len(keys), len(rows)),
        )

    @property
    def cost(self) -> float:
        return (len(self.rows) + 20 * self._bender.shape[0]) * (1 + 4 * self.is_approximate)

    def near(self, point: Floats) -> Self:
        guided = copy(self)
        guided.guides = self.linearised(point) if self.is_approximate else []
        return guided

    def apart(self, effects: Floats) -> list[Floats]:
        """Return each grouping's part of vectors of effects."""
        return [effects[places][:, :, None] for places in self._places]

    def _together(self, parts: list[Floats]) -> Floats:
        effects = np.empty((self.size, max(each.shape[-1] for each in parts)))
        for places, part in zip(self._places, parts, strict=True):
            effects[places] = part[:, :, 0]
        return effects

    def _log_joint(self, parts: Parts, effects: Floats) -> Floats:
        apart = self.apart(effects)
        total = self.rows.log_values(self.rows.predictor(parts.gamma, apart), parts.v)
        return total + sum(
            e.log_density(b).sum((0, 1)) for e, b in zip(parts.effects, apart, strict=True)
        )

    def _peak(self, parts: Parts, start: Floats | None = None) -> _Peak:
        effects = np.zeros((self.size, len(parts.gamma))) if start is None else start
        if self.guides and start is None:
            effects = self._together([each.conditional(parts)[0] for each in self.guides])
        height = self._log_joint(parts, effects)
        for _ in range(_MOST_STEPS):
            apart = self.apart(effects)
            eta = self.rows.predictor(parts.gamma, apart)
            _, first, second = (each[:, 0] for each in self.rows.terms.eta_slopes(eta, parts.v))
            _, pulls, bends = zip(
                *(e.slopes(b) for e, b in zip(parts.effects, apart, strict=True)), strict=True
            )
            gradient, values = (
                self._scorer @ first + self._together(list(pulls)),
                self._bender @ second,
            )
            for places, bend in zip(self._own, bends, strict=True):
                values[places] += bend[:, :, :, 0]
            factors = _Factors(*self._pattern, values)
            step = factors.solve(gradient)
            is_moving = (step * gradient).sum(0) > _SETTLED * self.size
            for _ in range(20):
                there = self._log_joint(parts, effects + step)
                is_worse = is_moving & ~(there >= height)
                if not (self.is_approximate and is_worse.any()):
                    break
                step[:, is_worse] /= 4
            effects, gain, height = effects + step, there - height, there
            if not (self.is_approximate and (is_moving & (gain > 1e-6)).any()):
                break
        return _Peak(effects, height, second, list(bends), factors)

    def _log_integral(self, peak: _Peak) -> Floats:
        return peak.height + (self.size * log(2 * pi) - peak.factors.log_pivots().sum(0)) / 2

    def _in_blocks(self, compute: Any, points: Floats) -> Floats:
        return in_blocks(compute, points, (len(self.rows) + self._bender.shape[0]) // 4)

    def log_values(self, points: Floats) -> Floats:
        return self._in_blocks(
            lambda p: self._log_integral(self._peak(self.space.split(p))), points
        )

    def by_unit(self) -> Callable[[Floats], Floats]:
        rows, constants = self.rows, self.rows.unit_constants()
        owners = np.empty(self.size, dtype=int)
        for places, members in zip(self._places, rows.members, strict=True):
            owners[places[:, members.codes]] = rows.units
        of_rows = Members(rows.units, np.ones((1, 1)), constants).adder(rows.records.weights)
        of_effects = Members(owners, np.ones((1, 1)), constants).adder(np.ones(self.size))

        def compute(block: Floats) -> Floats:
            parts = self.space.split(block)
            peak = self._peak(parts)
            if self.is_approximate:  # The curvature was that before the last step.
                peak = self._peak(parts, peak.effects)
            apart, own = self.apart(peak.effects), (log(2 * pi) - peak.factors.log_pivots()) / 2
            for places, second, effects in zip(self._places, parts.effects, apart, strict=True):
                own[places[0]] += second.log_density(effects)[:, 0]
            values = rows.terms.values(rows.predictor(parts.gamma, apart), parts.v)[:, 0]
            return of_rows @ values + of_effects @ own + constants

        return lambda points: self._in_blocks(compute, points)

    def modes(self, point: Floats) -> list[Floats]:
        return self.apart(self._peak(self.space.split(point[None])).effects)

    def proposed(self, points: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return effects from the normal approximation, and the logs of unbiased likelihoods."""

        def compute(block: Floats) -> Floats:
            parts = self.space.split(block)
            peak = self._peak(parts)
            # A sum of noises with the curvature as its covariance, then solved, has the inverse.
            noise = np.sqrt(peak.weights / self.rows.records.weights[:, None])
            own = [
                stacks.times(
                    stacks.cholesky(bend), rng.standard_normal((*places.shape, 1, len(block)))
                )
                for places, bend in zip(self._places, peak.bends, strict=True)
            ]
            noise = self._scorer @ (noise * rng.standard_normal(noise.shape)) + self._together(own)
            move = peak.factors.solve(noise)
            # A draw and its mirror image cancel the skewness; one is kept, by its weight.
            ahead, behind = (
                np.fmax(self._log_joint(parts, peak.effects + m), -np.inf) for m in (move, -move)
            )
            side = np.where(ahead - behind > rng.logistic(size=len(block)), 1, -1)
            excess = np.logaddexp(ahead, behind) - log(2) - peak.height + (move * noise).sum(0) / 2
            return np.vstack([peak.effects + side * move, self._log_integral(peak) + excess])

        found = self._in_blocks(compute, points)
        return found[:-1], found[-1]

    def batches(self, points: Floats) -> Iterator[Batch]:
        drawn = cache(lambda: self.apart(self.proposed(points, np.random.default_rng(0))[0]))
        for j, members in enumerate(self.rows.members):
            yield Batch(j, slice(0, len(members)), lambda j=j: drawn()[j][:, :, 0])  # type: ignore[misc]
