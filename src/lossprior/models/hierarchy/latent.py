"""The coefficients and the effects as one latent vector, at given spreads.

The grouping with the most effects is integrated out group by group, by adaptive quadrature, so
small groups do no harm. What is left, x, holds the other groupings' effects and then γ. Its
derivatives are Louis's (1982) moments of the rows' own, over each group's nodes.
"""

from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from lossprior.models.hierarchy.integral import has_normal_rows
from lossprior.models.hierarchy.rows import GroupedRows
from lossprior.models.hierarchy.space import Parts
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats

_MOST_STEPS = 50
_SETTLED = 3e-3  # Of the squared Newton decrement of x; the determinant moves with what is left.
_NOISE = 0.5  # In the log-density.
_GROUP_SETTLED = 0.05  # The same for a group, before one last step.
_LONGEST = 1.0  # Of a first step in a group's effect, in `unit`s; an exponential would overflow.
_DENSE = 20_000  # Cells, below which sparse products cost more than they save.


class Quadratic(NamedTuple):
    """A log-density of γ, to second order about `centre`."""

    centre: Floats
    gradient: Floats
    precision: Floats

    def at(self, gamma: Floats) -> tuple[Floats, Floats]:
        """Return the value and the gradient at each column."""
        moves = gamma - self.centre[:, None]
        slopes = self.gradient[:, None] - self.precision @ moves
        return ((slopes + self.gradient[:, None]) * moves).sum(0) / 2, slopes


class Conditional(NamedTuple):
    """The mode of x, the log-density there, its precision's Cholesky factor, and groups' peaks."""

    mode: Floats
    height: float
    cholesky: Floats
    peaks: Floats

    @property
    def log_integral(self) -> float:
        """Laplace's approximation to the integral over x."""
        log_volume = len(self.mode) * np.log(2 * np.pi) / 2 - np.log(self.cholesky.diagonal()).sum()
        return float(self.height + log_volume)


@lru_cache(maxsize=32)
def _rule(size: int, count: int) -> tuple[Floats, Floats, Floats]:
    """Return Gauss-Hermite nodes, their log weights, and low powers that span the slopes."""
    line, weights = np.polynomial.hermite_e.hermegauss(count)
    places = np.indices([count] * size).reshape(size, -1)
    nodes, degree = line[places], min(count - 1, 2)
    choices = (c for k in range(degree) for c in combinations_with_replacement(range(size), k + 1))
    logs = (np.log(weights) + line**2 / 2)[places].sum(0)
    return (
        nodes[:, None, :, None],
        logs[:, None],
        np.array([nodes[list(c)].prod(0) for c in choices]),
    )


class Latent:
    """The log-density of x, under a `prior` on γ and with `n_nodes` along each inner effect.

    `unit` is a change in eta that matters to one row.
    """

    def __init__(self, rows: GroupedRows, prior: Quadratic, n_nodes: int, unit: float) -> None:
        self.rows, self.prior, self.n_nodes, self.unit = rows, prior, n_nodes, unit
        self._is_flat = has_normal_rows(rows)
        sizes = [len(each) * len(each.z) for each in rows.members]
        self.inner = int(np.argmax(sizes))
        self.members = rows.members[self.inner]
        outer = [j for j in range(len(sizes)) if j != self.inner]
        ends = np.cumsum([0, *(sizes[j] for j in outer)])
        self._places = {
            j: np.arange(*ends[k : k + 2]).reshape(len(rows.members[j].z), -1)
            for k, j in enumerate(outer)
        }
        self.n_outer, self.size = int(ends[-1]), int(ends[-1]) + rows.matrix.shape[1]
        blocks = [rows.members[j].adder(rows.members[j].z).T for j in outer]
        self._sparse: Any = sparse.hstack(blocks, format="csr") if outer else None
        self._dense = rows.matrix
        if outer and len(rows) * self.n_outer < _DENSE:
            self._dense = np.hstack([*(each.toarray() for each in blocks), rows.matrix])
            self._sparse = None
        self._split = self.size - self._dense.shape[1]
        self._transposed: Any = None if self._sparse is None else self._sparse.T.tocsr()
        offset = rows.layout.offset
        self._offset = 0.0 if offset is None else offset[rows.index, None]

    def _group_peaks(self, parts: Parts, eta: Floats, start: Floats) -> tuple[Floats, Floats]:
        """Return each inner group's likeliest effects, and the root of their precision."""
        given, second = self.rows.given(self.inner, eta, parts.v), parts.effects[self.inner]
        peaks, before, reach = start + np.zeros(eta.shape[-1]), 0 * start, np.array(_LONGEST)
        for _ in range(_MOST_STEPS):
            _, gradient, curvature = map(np.add, given.slopes(peaks), second.slopes(peaks))
            root = stacks.cholesky(curvature)
            half = stacks.solve_lower(root, gradient)
            step, decrement = stacks.solve_upper(root, half), stacks.inner(half, half)
            # A group that has turned back has overshot, and one that has not may stride further.
            reach = np.where(stacks.inner(step, before) < 0, reach / 3, 1.5 * reach)
            if not self._is_flat:
                step *= np.minimum(
                    reach * self.unit / np.sqrt(stacks.inner(step, step) + 1e-300), 1
                )
            peaks, before = peaks + step, step
            if self._is_flat or not decrement.max() > _GROUP_SETTLED:
                break
        return peaks, root

    def evaluate(self, parts: Parts, x: Floats, start: Floats, curved: bool = False) -> Any:
        """Return the log-density and its gradient at each column, the groups' peaks, and more.

        That is minus the Hessian at the one column, if `curved`. `start` is near the peaks.
        """
        rows, members, split = self.rows, self.members, self._split
        eta = self._dense @ x[split:] + self._offset
        eta = (eta + self._sparse @ x[:split] if split else eta)[:, None]
        peaks, root = self._group_peaks(parts, eta, start)
        nodes, log_weights, powers = _rule(len(peaks), self.n_nodes)
        effects = peaks + stacks.solve_upper(root, nodes)
        logs, first, second = rows.terms.eta_slopes(eta + members.at_rows(effects), parts.v)
        logs = rows.by_group(self.inner, logs) + parts.effects[self.inner].log_density(effects)
        logs = np.fmax(logs + log_weights, -1e300)
        top = logs.max(1, keepdims=True)
        shares = np.exp(logs - top)
        totals = shares.sum(1, keepdims=True)
        shares /= totals
        value = (top + np.log(totals) - stacks.log_determinant(root)).sum((0, 1))
        by_row = shares.take(members.codes, axis=0)
        if logs.min() < -1e100:  # An overflow, at a node with no mass.
            first, second = (np.where(by_row > 0, each, 0) for each in (first, second))
        # A group's own gradient averages 0. Taking it off each slope leaves the nodes little to do.
        bends = np.einsum("nmd,nmd->nd", by_row, second)[:, None]
        level = parts.effects[self.inner]
        spread = stacks.cholesky(rows.by_group(self.inner, bends, 2) + level.precision)
        if not curved:
            first = np.einsum("nmd,nmd->nd", by_row, first)[:, None]
            effects = (effects * shares).sum(2, keepdims=True)
        pulls = rows.by_group(self.inner, first, 1) + level.slopes(effects)[1]
        first = first - bends * members.at_rows(
            stacks.solve_upper(spread, stacks.solve_lower(spread, pulls))
        )
        weights = rows.records.weights[:, None]
        first = weights[..., None] * (first * by_row if curved else first)
        scores = first.sum(1)
        gradient = np.vstack(
            [*([self._transposed @ scores] if split else []), self._dense.T @ scores]
        )
        own, slopes = self.prior.at(x[self.n_outer :])
        value += own
        gradient[self.n_outer :] += slopes
        for j, places in self._places.items():
            own, slopes, _ = parts.effects[j].slopes(x[places][:, :, None])
            value += own.sum((0, 1))
            gradient[places] += slopes[:, :, 0]
        if not curved:
            return value, gradient, peaks
        bends = (weights * bends[:, 0])[:, 0]
        loadings = stacks.solve_lower(spread[:, :, members.codes, 0, 0], members.z * bends)
        if len(powers):
            loadings = np.vstack([loadings, self._loadings(first[..., 0], shares[..., 0], powers)])
        precision = self._precision(bends, loadings)
        precision[self.n_outer :, self.n_outer :] += self.prior.precision
        for j, places in self._places.items():
            precision[places[:, None], places] += parts.effects[j].precision[:, :, :, 0, 0]
        return value, gradient, peaks, precision

    def _loadings(self, slopes: Floats, shares: Floats, powers: Floats) -> Floats:
        """Return each row's slope along polynomials that are orthonormal on its group's nodes."""
        centred = powers[:, None] - (powers @ shares.T)[..., None]
        gram = np.einsum("jgm,kgm->jkg", centred * shares, centred)
        basis = stacks.solve_lower(
            stacks.cholesky(gram + 1e-12 * stacks.identity(len(gram), 1))[..., None], centred
        )
        return np.einsum("jnm,nm->jn", basis.take(self.members.codes, axis=1), slopes)

    def _precision(self, bends: Floats, loadings: Floats) -> Floats:
        """Return the rows' mean curvature, less the covariance of each group's score."""
        adder, dense, split = self.members.adder(loadings), self._dense, self._split
        weighted, summed = dense * bends[:, None], adder @ dense
        precision = np.zeros((self.size, self.size))
        precision[split:, split:] = weighted.T @ dense - summed.T @ summed
        if split:
            own = (self._transposed @ adder.T).tocsr()
            precision[:split, split:] = self._transposed @ weighted - own @ summed
            precision[split:, :split] = precision[:split, split:].T
            precision[:split, :split] = (self._transposed * bends @ self._sparse).toarray()
            precision[:split, :split] -= (own @ own.T).toarray()
        return precision

    def solve(self, parts: Parts, x: Floats, peaks: Floats) -> Conditional:
        """Return the mode of x by Newton's steps, or raise `LinAlgError`."""
        best, step, promised = -np.inf, 0 * x, 1.0
        for count in range(_MOST_STEPS // 2):
            value, gradient, found, precision = self.evaluate(
                parts, (x + step)[:, None], peaks, True
            )
            # The rule's own error moves with its nodes, so a small loss shows nothing.
            if count and not value[0] > best - _NOISE:
                step, promised = step / 3, promised / 3
                continue
            x, best, peaks, gradient = x + step, value[0], found, gradient[:, 0]
            overshoot = max(-(step @ gradient) / promised, 0.0)
            cholesky = linalg.cholesky(precision, lower=True, check_finite=False)
            step = linalg.cho_solve((cholesky, True), gradient, check_finite=False) / (
                1 + overshoot
            )
            promised = step @ gradient
            if self._is_flat or promised < _SETTLED:
                return Conditional(x + step, best + promised / 2, cholesky, peaks)
        raise np.linalg.LinAlgError("The effects' mode could not be found.")
