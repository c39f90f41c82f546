"""The coefficients and the effects as one latent vector, at many values of the spreads at once.

The grouping with the most effects is integrated out group by group, by adaptive quadrature, so
small groups do no harm. What is left, x, holds the other groupings' effects and then γ. Its
derivatives are Louis's (1982) moments of the rows' own, over each group's nodes.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, lapack

from lossprior.models.hierarchy.conditional import Conditional, Groups, Quadratic, factorised
from lossprior.models.hierarchy.gram import Gram
from lossprior.models.hierarchy.integral import has_normal_rows
from lossprior.models.hierarchy.quadrature import chained
from lossprior.models.hierarchy.rows import GroupedRows
from lossprior.models.hierarchy.space import Parts, Space
from lossprior.models.regression.derivatives import Derivatives
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats

_MOST_STEPS = 50
_SETTLED = 3e-3  # Of the squared Newton decrement of x; the determinant moves with what is left.
_NOISE = 0.5  # In the log-density.
_GROUP_SETTLED = 0.05  # The same for a group, before one last step.
_LONGEST = 1.0  # Of a first step in a group's effect, in `unit`s; an exponential would overflow.
_DENSE = 20_000  # Cells of a grouping's columns, below which sparse products save nothing.
_CELLS = 2**16  # In a block of columns.
_NARROWEST = 24  # Of a block, since NumPy is slow along a short last axis.
_LARGE = 2**17  # A column with this many cells goes alone, to save memory.


@lru_cache(maxsize=32)
def _rule(size: int, count: int) -> tuple[Floats, Floats, Floats]:
    """Return Gauss-Hermite nodes, their log weights, and their powers up to the second."""
    line, weights = np.polynomial.hermite_e.hermegauss(count)
    places = np.indices([count] * size).reshape(size, -1)
    places = places[:, weights[places].prod(0) > 1e-9 * weights.max() ** size]
    nodes, degree = line[places], min(count - 1, 2)
    choices = (c for k in range(degree + 1) for c in combinations_with_replacement(range(size), k))
    logs = (np.log(weights) + line**2 / 2)[places].sum(0)
    powers = np.array([nodes[list(c)].prod(0) for c in choices])
    return nodes[:, None, :, None], logs[:, None], powers


class Latent:
    """The log-density of x, under a `prior` on γ and with `n_nodes` along each inner effect.

    `unit` is a change in eta that matters to one row. Columns of x go with rows of `points`, of
    which only the part after γ is read. `kind` is the precision of the rows' terms in `around`.
    """

    def __init__(
        self, space: Space, rows: GroupedRows, prior: Quadratic, n_nodes: int, unit: float
    ) -> None:
        self.space, self.rows, self.prior = space, rows, prior
        self.kind: type = float
        self.n_nodes, self.unit, self._is_flat = n_nodes, unit, has_normal_rows(rows)
        self.inner = int(np.argmax([len(each) * len(each.z) for each in rows.members]))
        self.members = inner = rows.members[self.inner]

        outer = {
            j: len(rows) * len(each) * len(each.z) < _DENSE
            for j, each in enumerate(rows.members)
            if j != self.inner
        }
        self.places: dict[int, Any] = {}
        self.n_outer = split = 0
        places, entries = [np.empty((0, len(rows)), dtype=int)], [np.empty((0, len(rows)))]
        blocks = []
        for j in sorted(outer, key=outer.__getitem__):
            each, start = rows.members[j], self.n_outer
            self.n_outer += len(each) * len(each.z)
            self.places[j] = np.arange(start, self.n_outer).reshape(len(each.z), -1)
            if outer[j]:
                blocks.append(each.adder(each.z).T.toarray())
            else:
                split = self.n_outer
                places.append(self.places[j][:, each.codes])
                entries.append(each.z)
        self.size, self._split = self.n_outer + space.size, split
        # Each further predictor's rows follow the main one's.
        further = [each.columns.T[rows.index] for each in rows.layout.parts[1:]]
        self._dense = block_diag(np.hstack([*blocks, rows.matrix]), *further)
        self._n_etas, every = 1 + len(further), np.arange(len(rows))
        at, values = np.vstack(places), np.vstack(entries)
        self._sparse = sparse.csr_array(
            (values.T.ravel(), at.T.ravel(), len(at) * np.arange(len(rows) + 1)), (len(rows), split)
        )
        self._transposed = self._sparse.T
        self._of_rows, self._of_groups = (
            Gram(np.tile(codes, self._n_etas), at, values, split, self._dense)
            for codes in (every, inner.codes)
        )
        offset = rows.layout.offset
        self._offset = 0.0 if offset is None else offset[rows.index, None, None]

    @property
    def n_points(self) -> int:
        """The nodes for one group."""
        return len(_rule(len(self.members.z), self.n_nodes)[1])

    def _etas(self, x: Floats) -> Floats:
        """Return what x adds to the predictors, as (predictor, row, column)."""
        etas = (self._dense @ x[self._split :]).reshape(self._n_etas, len(self.rows), -1)
        if self._split:
            etas[0] += self._sparse @ x[: self._split]
        return etas

    def _given(self, parts: Parts, x: Floats) -> tuple[Floats, list[Floats]]:
        """Return the main predictor without the inner effects, and v with x's further γ."""
        further = [x[self.n_outer :][span].T for span in self.rows.layout.spans[1:]]
        return self._etas(x)[0][:, None] + self._offset, [*further, *parts.v[len(further) :]]

    def _solved(self, spread: Floats, pulls: Floats) -> Floats:
        return stacks.solve_upper(spread, stacks.solve_lower(spread, pulls))

    def effects(self, found: Conditional) -> list[Floats]:
        """Return each grouping's effects at a mode."""
        effects = {j: found.mode[places][..., None, None] for j, places in self.places.items()}
        return [effects.get(j, found.groups.peaks) for j in range(len(self.rows.members))]

    def followed(self, groups: Groups, moves: Floats) -> Floats:
        """Return how far the groups' peaks go when x moves, to first order."""
        pushes = stacks.inner(groups.bends, self._etas(moves))[:, None]
        return -self._solved(groups.spread, self.rows.by_group(self.inner, pushes, 1))

    def _group_peaks(self, parts: Parts, x: Floats, start: Floats) -> tuple[Floats, Floats]:
        """Return each inner group's likeliest effects, and the root of their precision."""
        given = self.rows.given(self.inner, *self._given(parts, x))
        second, peaks, before, reach = parts.effects[self.inner], start, 0 * start, _LONGEST
        for _ in range(_MOST_STEPS):
            gradient, curvature = map(np.add, given.slopes(peaks)[1:], second.slopes(peaks)[1:])
            root = stacks.cholesky(curvature)
            half = stacks.solve_lower(root, gradient)
            step = stacks.solve_upper(root, half)
            if self._is_flat or not (stacks.inner(half, half) > _GROUP_SETTLED).any():
                return peaks + step, root
            # A group that has turned back has overshot, and one that has not may stride further.
            reach = np.where(stacks.inner(step, before) < 0, reach / 3, 1.5 * reach)  # type: ignore[assignment]
            step *= np.minimum(reach * self.unit / np.sqrt(stacks.inner(step, step) + 1e-300), 1)
            peaks, before = peaks + step, step
        return peaks, root

    def _at_nodes(
        self, parts: Parts, x: Floats, peaks: Floats, root: Floats, curved: bool
    ) -> tuple[Floats, Floats, Floats, Derivatives]:
        """Return the groups' log-likelihood, their nodes and shares, and the rows' terms there."""
        rows, (eta, v), kind = self.rows, self._given(parts, x), float if curved else self.kind
        nodes, log_weights, _ = _rule(len(peaks), self.n_nodes)
        effects = peaks + stacks.solve_upper(root, nodes)
        etas = self.members.at_rows(effects.astype(kind, copy=False))
        etas += eta.astype(kind, copy=False)
        terms = rows.terms.by_etas(etas, v, self._n_etas, curved)
        logs = rows.by_group(self.inner, terms.value)
        logs += parts.effects[self.inner].log_density(effects)
        logs += log_weights
        if not logs.min() > -1e30:  # An overflow, at a node with no mass.
            is_held = (logs > -1e30).take(self.members.codes, 0)
            terms = Derivatives.of([np.where(is_held, e, 0) for e in terms.entries], self._n_etas)
            logs = np.fmax(logs, -1e30)
        top = logs.max(1, keepdims=True)
        logs -= top
        shares = np.exp(logs.astype(kind, copy=False))
        totals: Floats = np.ones((1, len(log_weights)), kind) @ shares
        shares /= totals
        value = (top + np.log(totals) - stacks.log_determinant(root)).sum((0, 1))
        return value, effects, shares, terms

    def _profiled(self, parts: Parts, groups: Groups, effects: Floats, slopes: Floats) -> Floats:
        """Return moments of the rows' weighted slopes, less what their group's gradient explains.

        That gradient averages 0, and without it the nodes have little left to integrate.
        """
        pulls = self.rows.by_group(self.inner, slopes[0], 1)
        pulls -= stacks.times(parts.effects[self.inner].precision, effects)
        moves = self.members.at_rows(self._solved(groups.spread, pulls))
        return (slopes - groups.bends[:, :, None] * moves) * self.rows.records.weights[
            :, None, None
        ]

    def _whole(self, parts: Parts, x: Floats, value: Floats, scores: Floats) -> Any:
        """Return the log-density and gradient of x, given the rows' part."""
        gradient = self._dense.T @ scores.reshape(len(self._dense), -1)
        if self._split:
            gradient = np.vstack([self._transposed @ scores[0], gradient])
        own, slopes = self.prior.at(x[self.n_outer :])
        value = value + own
        gradient[self.n_outer :] += slopes
        for j, places in self.places.items():
            own, slopes, _ = parts.effects[j].slopes(x[places][:, :, None])
            value += own.sum((0, 1))
            gradient[places] += slopes[:, :, 0]
        return value, gradient

    def around(self, parts: Parts, found: Conditional, moves: Floats) -> tuple[Floats, Floats]:
        """Return the log-density and its gradient at columns of moves from a mode."""
        groups, results = found.groups, []
        step = max(_CELLS // (len(self.rows) * self.n_points), _NARROWEST)
        for start in range(0, moves.shape[1], step):
            block = moves[:, start : start + step]
            x, peaks = found.mode[:, None] + block, groups.peaks + self.followed(groups, block)
            value, effects, shares, terms = self._at_nodes(parts, x, peaks, groups.root, False)
            by_row = shares.take(self.members.codes, 0)
            slopes = np.array([np.einsum("nmd,nmd->nd", by_row, each) for each in terms.score])
            means = np.einsum("kgmd,gmd->kgd", effects, shares)[:, :, None]
            scores = self._profiled(parts, groups, means, slopes[:, :, None])[:, :, 0]
            results.append(np.vstack(self._whole(parts, x, value, scores)))
        table = np.hstack(results)
        return table[0], table[1:]

    def inner_draws(
        self, parts: Parts, found: Conditional, moves: Floats, rng: np.random.Generator
    ) -> Floats:
        """Return a draw of the inner effects at each column of moves from a mode."""
        groups, second = found.groups, parts.effects[self.inner]
        peaks = groups.peaks + self.followed(groups, moves)
        if self._is_flat:
            noise = stacks.solve_upper(groups.root, rng.standard_normal(peaks.shape))
            return (peaks + noise)[:, :, 0]
        given = self.rows.given(self.inner, *self._given(parts, found.mode[:, None] + moves))
        return chained(given, second, peaks, groups.root, self.n_nodes // 2 + 4, rng)

    def _expanded(self, parts: Parts, x: Floats, start: Floats) -> Any:
        """Return the log-density, its gradient, the groups, and minus the Hessian's lower half."""
        rows, members, count = self.rows, self.members, self._n_etas
        peaks, root = self._group_peaks(parts, x, start)
        value, effects, shares, terms = self._at_nodes(parts, x, peaks, root, True)
        by_row = shares.take(members.codes, 0)
        bends = np.empty((count, count, len(rows), x.shape[1]))
        for (j, k), each in terms.curvature.items():
            bends[j, k] = bends[k, j] = np.einsum("nmd,nmd->nd", by_row, each)
        second = parts.effects[self.inner]
        spread = stacks.cholesky(
            rows.by_group(self.inner, bends[0, 0][:, None], 2) + second.precision
        )
        groups = Groups(peaks, root, spread, bends[0])
        powers = _rule(len(peaks), self.n_nodes)[2]
        slopes = np.array([powers @ (by_row * each) for each in terms.score])
        slopes = self._profiled(parts, groups, powers @ (shares * effects), slopes)
        value, gradient = self._whole(parts, x, value, slopes[:, :, 0])

        # The rows' mean curvature, less what each group's effects take up and its score's variance.
        bends = bends * rows.records.weights[:, None]
        precision = np.zeros((x.shape[1], self.size, self.size))
        own = np.eye(count).repeat(len(rows), 0)[:, None]
        self._of_rows.add(precision, own, np.moveaxis(bends, 0, -1).reshape(len(own), -1, count))
        taken = stacks.solve_lower(spread[:, :, :, 0].take(members.codes, 2), members.z[..., None])
        loadings = [taken[:, None] * bends[0]]
        if len(powers) > 1:  # The slopes along polynomials that are orthonormal on the nodes.
            gram = np.tensordot(powers * powers[:, None], shares, (2, 1))
            gram = stacks.cholesky(gram + 1e-12 * stacks.identity(len(gram), 2))
            along = np.moveaxis(slopes, 2, 0)
            loadings.append(stacks.solve_lower(gram.take(members.codes, 2)[:, :, None], along)[1:])
        stacked = np.concatenate(loadings).reshape(-1, len(own), x.shape[1])
        self._of_groups.add(precision, np.moveaxis(stacked, 0, -1))
        precision[:, self.n_outer :, self.n_outer :] += self.prior.precision
        for j, places in self.places.items():
            own = parts.effects[j].precision[:, :, :, 0]
            precision[:, places[:, None], places] += np.moveaxis(own, -1, 0)
        return value, gradient, groups, precision

    def solve(
        self, points: Floats, x: Floats, peaks: Floats, slack: Floats
    ) -> Iterator[Conditional | None]:
        """Yield the mode of x at each point, or None, by Newton's steps from x and these peaks.

        Each point's tolerance is multiplied by its `slack`.
        """
        grams = self._of_rows.cells // 4, self._of_groups.cells
        cells = max(len(self.rows) * (self.n_points + 2), *grams, self.size**2 // 4)
        step = max(_CELLS // cells, _NARROWEST) if cells < _LARGE else 1
        for at in (slice(start, start + step) for start in range(0, len(points), step)):
            yield from self._newton(points[at], x[:, at].copy(), peaks[..., at].copy(), slack[at])

    def _newton(
        self, points: Floats, x: Floats, peaks: Floats, slack: Floats
    ) -> list[Conditional | None]:
        found: list[Conditional | None] = [None] * len(points)
        left: Any = np.arange(len(points))
        best, promised = np.full(len(points), -np.inf), np.ones(len(points))
        steps, moves = 0 * x, 0 * peaks
        for _ in range(_MOST_STEPS // 2):
            value, gradient, groups, precision = self._expanded(
                self.space.split(points[left]), x + steps, peaks + moves
            )
            # The rule's own error moves with its nodes, so a small loss shows nothing.
            is_better, settled = value > best - _NOISE, {}
            x += steps * is_better
            overshoots = np.fmax(-(steps * gradient).sum(0) / promised, 0)
            steps, promised = steps / 3, promised / 3
            for i in np.flatnonzero(is_better):
                cholesky, damping = factorised(precision[i])
                steps[:, i] = lapack.dpotrs(cholesky.T, gradient[:, i])[0] / (1 + overshoots[i])
                best[i], promised[i] = value[i], steps[:, i] @ gradient[:, i]
                if not damping and (self._is_flat or promised[i] < _SETTLED * slack[left[i]]):
                    settled[i] = cholesky
            peaks = np.where(is_better, groups.peaks, peaks)
            moves = np.where(is_better, self.followed(groups, steps), moves / 3)
            for i, cholesky in settled.items():
                own = Groups(*(each[..., i, None] for each in groups))
                own = own._replace(peaks=own.peaks + moves[..., i, None])
                height = best[i] + promised[i] / 2
                found[left[i]] = Conditional(x[:, i] + steps[:, i], height, cholesky, own)
            is_left = np.isfinite(best + promised) & (best > -1e29)
            is_left[list(settled)] = False
            if not is_left.any():
                break
            left, best, promised, x, steps, peaks, moves = (
                each[..., is_left] for each in (left, best, promised, x, steps, peaks, moves)
            )
        return found
