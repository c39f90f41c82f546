"""One grouping's rows as a weighted least-squares problem, reduced to a few numbers a group.

For normal rows this is the likelihood itself. For others it is the quadratic that touches the
likelihood at one place, which says where each group's effects lie as the parameters move.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.models.hierarchy.groups import row_hashes
from lossprior.models.hierarchy.rows import GroupedRows
from lossprior.models.hierarchy.space import Parts
from lossprior.models.regression.information import entries
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats

_RANK = 1e-12


class Linearised:
    """Grouping j's least squares around one point, at which the groupings have these `effects`.

    With c = (γ₀ − γ, 1), a group's sum of squares is |`between` c − `root` b|², plus its part of
    cᵀ `within` c. With `apart`, each group's part is kept, for `group_values`. `more` holds
    further columns, whose coefficients come first in c, for `expanded`.
    """

    def __init__(
        self,
        rows: GroupedRows,
        j: int,
        parts: Parts,
        effects: Sequence[Floats] = (),
        apart: bool = False,
        more: Sequence[Floats] = (),
    ) -> None:
        self.j, self.origin, self._entries = j, parts.gamma[0], entries(rows.response)
        self._layout = rows.layout
        self._reference = self._information(parts.v)
        members = rows.members[j]
        eta = rows.predictor(parts.gamma, effects)
        _, first, second = (each.ravel() for each in rows.terms.eta_slopes(eta, parts.v))
        self.precisions = np.maximum(
            second, 1e-12 * second.mean() + 1e-6 * first**2 * bool(effects)
        )
        residuals = first / self.precisions + (
            members.at_rows(effects[j]).ravel() if effects else 0
        )
        table, weights = (
            np.vstack([*more, rows.matrix.T, residuals]),
            self.precisions * rows.records.weights,
        )

        z = members.z
        self.information = members.totals(z * (weights * z)[:, None])
        self.pulls = members.totals(table * (weights * z)[:, None]).swapaxes(1, 2)
        self.root, whitener = _roots(self.information)
        self.between = stacks.times(whitener[..., None], self.pulls)
        fitted = stacks.times(whitener.swapaxes(0, 1)[..., None], self.between)
        left = table.T - members.at_rows(fitted)
        self.within = left.T * weights @ left
        if apart:
            self._withins = np.vstack([members.totals(left.T * (weights * e)) for e in left.T]).T

    def _information(self, v: Sequence[Any]) -> Any:
        is_scaled = len(v) and self._entries.is_flat
        return self._entries(0.0, *self._layout.expanded(v))[0] if is_scaled else 1.0

    def tightening(self, v: Sequence[Any]) -> Any:
        """Return the rows' precision, as a multiple of what it is at the origin."""
        return self._information(v) / self._reference

    def _moves(self, gamma: Floats) -> Floats:
        moves = np.ones((len(self.origin) + 1, len(gamma)))
        np.subtract(self.origin[:, None], gamma.T, out=moves[:-1])
        return moves

    def conditional(self, parts: Parts, groups: Any = slice(None)) -> tuple[Floats, Floats]:
        """Return the effects' means given the parameters, and the roots of their precisions."""
        ratio = self.tightening(parts.v)
        information = self.information[:, :, groups, None, None] * ratio
        root = stacks.cholesky(information + parts.effects[self.j].precision)
        pulls = (self.pulls[:, groups] @ (self._moves(parts.gamma) * ratio))[:, :, None]
        return stacks.solve_upper(root, stacks.solve_lower(root, pulls)), root

    @cached_property
    def _pooled(self) -> tuple[Floats, Floats, Floats]:
        """`root`, `between` and a count, with groups of one design replaced by a few stand-ins."""
        size, n_groups, width = self.between.shape
        flat = self.root.reshape(-1, n_groups)
        counts, kinds = _kinds(flat)
        is_pooled = (counts > 2 * size * width)[kinds]
        pieces = [
            (self.root[..., ~is_pooled], self.between[:, ~is_pooled], np.ones((~is_pooled).sum()))
        ]
        order = np.flatnonzero(is_pooled)
        order = order[kinds[order].argsort(kind="stable")]
        for chosen in (
            np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1) if len(order) else ()
        ):
            stacked = self.between[:, chosen].swapaxes(0, 1).reshape(len(chosen), -1)
            few = np.reshape(np.linalg.qr(stacked, mode="r"), (-1, size, width)).swapaxes(0, 1)
            count = few.shape[1]
            pieces.append(
                (self.root[..., [chosen[0]] * count], few, np.full(count, len(chosen) / count))
            )
        roots, betweens, weights = zip(*pieces, strict=True)
        return np.concatenate(roots, 2), np.concatenate(betweens, 1), np.concatenate(weights)

    @property
    def n_distinct(self) -> int:
        """The number of groups that `log_values` works through."""
        return len(self._pooled[2])

    def _spread(self, parts: Parts, ratio: Any, roots: Floats | None = None) -> Floats:
        """Return the root of the covariance of `between` c, in units of the rows' own."""
        effects = parts.effects[self.j]
        own = getattr(effects, "root", None)
        own = effects.precision**-0.5 if own is None else own
        roots = self._pooled[0] if roots is None else roots
        loaded = stacks.times(roots[:, :, None, :, None], own[:, :, 0] * np.sqrt(ratio))
        return stacks.cholesky(stacks.squared(loaded) + stacks.identity(len(own), 2))

    def log_values(self, parts: Parts) -> Floats:
        """Return the log of exp(−sum of squares / 2), averaged over normal effects."""
        (_, between, counts), ratio = self._pooled, self.tightening(parts.v)
        moves, root = self._moves(parts.gamma), self._spread(parts, ratio)
        scores = stacks.solve_lower(root, between @ moves)
        squares = stacks.inner(scores, scores).sum(0) + (self.within @ moves * moves).sum(0)
        return -0.5 * ratio * squares - counts @ stacks.log_determinant(root)

    def group_values(self, parts: Parts) -> Floats:
        """Return each group's part of `log_values`."""
        ratio, moves = self.tightening(parts.v), self._moves(parts.gamma)
        root = self._spread(parts, ratio, self.root)
        scores = stacks.solve_lower(root, self.between @ moves)
        within = self._withins @ (moves[:, None] * moves).reshape(-1, moves.shape[1])
        return -0.5 * ratio * (stacks.inner(scores, scores) + within) - stacks.log_determinant(root)

    @cached_property
    def _by_design(self) -> tuple[Floats, Floats, Floats]:
        """Each distinct `root`, its count, and its groups' total products of `between`."""
        roots, between, counts = self._pooled
        kinds = _kinds(roots.reshape(-1, len(counts)))[1]
        order = kinds.argsort()
        starts, between = np.flatnonzero(np.diff(kinds[order], prepend=-1)), between[:, order]
        products = np.add.reduceat(np.einsum("jga,kgb->abjkg", between, between), starts, -1)
        totals = np.add.reduceat(counts[order], starts)
        return roots[..., order[starts]], totals, products.reshape(between.shape[-1] ** 2, -1)

    @property
    def n_designs(self) -> int:
        """The number of groups that `expanded` works through."""
        return len(self._by_design[1])

    def expanded(self, parts: Parts) -> tuple[Floats, Floats]:
        """Return `log_values` where c is 0, and the stack of M by which it falls as cᵀ M c / 2."""
        (roots, counts, products), ratio = self._by_design, self.tightening(parts.v)
        root = self._spread(parts, ratio, roots)
        weights = stacks.squared(
            stacks.solve_lower(root, stacks.identity(len(root), 2)).swapaxes(0, 1)
        )
        total = products @ weights.reshape(products.shape[1], -1) + self.within.reshape(-1, 1)
        total *= ratio
        return -counts @ stacks.log_determinant(root), total.reshape(*self.within.shape, -1)


def _kinds(columns: Floats) -> tuple[Any, Any]:
    """Return how many columns there are of each kind, and each one's kind."""
    _, kinds, counts = np.unique(row_hashes(columns), return_inverse=True, return_counts=True)
    return counts, kinds


def _roots(information: Floats) -> tuple[Floats, Floats]:
    """Return R with RᵀR equal to each matrix, and the pseudo-inverse of Rᵀ."""
    if len(information) == 1:
        root = np.sqrt(information)
        return root, np.where(root > 0, 1 / root, 0.0)
    matrices = np.moveaxis(information, -1, 0)
    scales = np.sqrt(matrices.diagonal(0, 1, 2))[:, None]
    scales = np.where(scales > 0, scales, 1.0)
    sizes, axes = np.linalg.eigh(matrices / scales / scales.swapaxes(1, 2))
    sizes = np.sqrt(np.where(sizes > _RANK, sizes, 0.0))[:, :, None]
    axes = axes.swapaxes(1, 2)
    root, whitener = sizes * axes * scales, np.where(sizes > 0, axes / sizes, 0.0) / scales
    return np.moveaxis(root, 0, -1), np.moveaxis(whitener, 0, -1)
