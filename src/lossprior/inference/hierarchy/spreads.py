"""The likelihood of a mixed model's few spreads, from the conditional at about a hundred values."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import lapack

from lossprior.errors import Declined
from lossprior.inference.hierarchy.correction import Probe
from lossprior.inference.hierarchy.peaks import has_another_summit
from lossprior.models.hierarchy.conditional import Conditional, Quadratic
from lossprior.models.hierarchy.integral import has_normal_rows, in_blocks
from lossprior.models.hierarchy.latent import Latent
from lossprior.models.hierarchy.reduced import Reduced
from lossprior.models.hierarchy.rows import GroupedRows
from lossprior.models.hierarchy.space import Parts
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import by_differences
from lossprior.numerics.optimise.modes import Laplace
from lossprior.numerics.sampling import emulator, importance
from lossprior.priors.hierarchy.kernel import HierarchyKernel

NODES = {1: (3, 5, 7, 11, 17, 25, 41, 65), 2: (3, 5, 7, 11, 15, 21), 3: (3, 5, 7, 9), 4: (3, 5)}
_RULE_ERROR = 0.02  # In the log-density, across an sd of t.
_ROUNDING = 2e-3  # What single precision may lose of the log-density.
_FLAT = 0.02  # A prior with less of the curvature along each axis has none across them to speak of.
_LEAST_ORDER = 4  # Heavier tails reach further than an interpolant can be believed.
_QUICK = 600  # Cells of work at one point, below which an interpolant would save no time.
_MOST_COLUMNS = 40  # Of the outer effects, for which every inner group keeps dense sums.


def _is_reducible(rows: GroupedRows) -> bool:
    return sum(sorted(len(each) * len(each.z) for each in rows.members)[:-1]) <= _MOST_COLUMNS


class Spreads:
    """Building one fits the `emulator`, or raises `Declined` or `LinAlgError`.

    t holds the own coordinates and the correlations as a point does. Each sd is `units` × sinh(t),
    in which the likelihood is smooth down to 0. The coefficients have moments below `order`.
    """

    def __init__(self, kernel: HierarchyKernel, order: float) -> None:
        self.kernel, self.space = kernel, kernel.space
        rows, space = kernel.rows, kernel.space
        self.is_normal = has_normal_rows(rows)
        self._rows = rows.merged() if len(rows.members) == 1 and not self.is_normal else rows
        self.sds = [slot.places.start - space.size for slot in space.slots if slot.margin.size]
        self.gamma, self._solved = kernel.start[: space.size], list[tuple[Floats, Floats]]()
        self.units, self._failures = np.ones(len(self.sds)), list[Floats]()
        units = np.where(np.arange(space.size) < space.layout.main.size, kernel.unit, 1.0)
        self.prior = Quadratic(self.gamma, 0 * self.gamma, np.diag((10 * units) ** -2))
        self._reduced = None
        if self.is_normal and _is_reducible(rows):
            self._reduced = Reduced(space, rows, kernel.start)
        self._is_quick = self._reduced is not None and self._reduced.cost < _QUICK
        if order < _LEAST_ORDER and not self._is_quick:
            raise Declined("There are too few groups for the spreads' prior.")
        self._fit()

    @cached_property
    def latent(self) -> Latent:
        """The density of the coefficients and the effects, from the rows."""
        n_nodes = 1 if self.is_normal else 3
        return Latent(self.space, self._rows, self.prior, n_nodes, self.kernel.unit)

    def points(self, t: Floats, gamma: Any) -> Floats:
        """Return points of the space, for rows of t and of γ."""
        own = t.copy()
        own[:, self.sds] = np.log(self.units * np.sinh(t[:, self.sds]))
        return np.hstack([np.broadcast_to(gamma, (len(t), self.space.size)), own])

    def parts(self, t: Floats) -> Parts:
        """Return what the likelihood needs of one t."""
        return self.space.split(self.points(t[None], self.gamma))

    def log_first(self, points: Floats) -> Floats:
        """Return the first level's log prior."""
        return self.kernel.first.log_values(self.kernel.first_points(points))

    def _guesses(self, t: Floats) -> Floats:
        """Return x and the groups' peaks as columns, from planes through the nearest known ones."""
        if not self._solved:
            members, gamma = self.latent.members, np.tile(self.gamma[:, None], len(t))
            return np.pad(gamma, ((self.latent.n_outer, len(members.z) * len(members)), (0, 0)))
        known, states = zip(*self._solved, strict=True)
        gaps = (np.array(known) - t[:, None]) / self._widths
        squares = (gaps**2).sum(2, keepdims=True) + 1e-3
        terms = np.concatenate([np.ones_like(squares), gaps], 2)
        weighted = (terms * (squares.min(1, keepdims=True) / squares) ** 3).swapaxes(1, 2)
        # The ridge keeps a plane from being followed far beyond its points.
        ridge = 0.01 * squares.min(1, keepdims=True) * np.diag(np.arange(terms.shape[2]) > 0)
        return (np.linalg.solve(weighted @ terms + ridge, weighted)[:, 0] @ np.array(states)).T

    def modes(self, t: Floats) -> Iterator[Conditional | None]:
        """Yield the conditional at each row of t, or None if it has no mode."""
        latent, (x, peaks) = self.latent, np.split(self._guesses(t), [self.latent.size])
        peaks, latent.prior = peaks.reshape(len(latent.members.z), -1, 1, len(t)), self.prior
        # Where there is little mass, a rough mode will do.
        slack = np.exp(np.minimum(self.emulator.squared_distance(t) / 4, 5))
        modes = latent.solve(self.points(t, self.gamma), x, peaks, slack)
        for at, found in zip(t, modes, strict=True):
            if found is None:  # Far out, the rule can be too rough to give a mode.
                self._failures.append(at)
            elif not self.is_normal:  # Otherwise one step from anywhere is exact.
                self._solved.append((at, np.append(found.mode, found.groups.peaks)))
            yield found

    def solve(self, t: Floats) -> list[Conditional]:
        """Return the same, or raise `LinAlgError`."""
        found = [each for each in self.modes(t) if each is not None]
        if len(found) < len(t):
            raise np.linalg.LinAlgError
        return found

    def with_parts(self, t: Floats) -> Iterator[tuple[Parts, Conditional]]:
        """Yield `parts` and the conditional at each row of t."""
        return zip(map(self.parts, t), self.solve(t), strict=True)

    def _table(self, t: Floats) -> Floats:
        """Return the log integral, the log of its height in γ, and γ's mode and covariance root."""
        if self._reduced:
            return self._reduced.table(self.prior, self.points(t, self.gamma))
        size = self.space.size
        table = np.full((len(t), 2 + size * (size + 1)), -np.inf)
        for row, found in zip(table, self.modes(t), strict=True):
            if found is not None:
                triangle = found.cholesky[-size:, -size:]
                row[:2] = found.log_integral, np.log(triangle.diagonal()).sum()
                row[2:] = np.append(found.mode[-size:], lapack.dtrtri(triangle.T)[0])
        return table

    def _evaluate(self, t: Floats) -> Floats:
        table = self._table(t)
        table[:, 0] += self.log_first(self.points(t, self.gamma))
        return table

    def _normal_at(self, t: Floats) -> Laplace:
        """Return γ's normal approximation at one t, with an upper triangular root."""
        row, size = self._table(t[None])[0], self.space.size
        if not np.isfinite(row).all():
            raise np.linalg.LinAlgError
        return Laplace(row[2 : 2 + size], row[2 + size :].reshape(size, size))

    def exact(self, t: Floats, jacobian: bool = True) -> Floats:
        """Return the spreads' log prior, which needs no interpolation."""
        points = self.points(t, self.gamma)
        width = max(map(len, self._rows.members)) // 2 if self.kernel.information_spreads else 1
        total = in_blocks(lambda at: self.kernel.log_spreads(at) + np.zeros(len(at)), points, width)
        if jacobian:
            total += self.space.log_jacobian(points) - np.log(np.tanh(t[:, self.sds])).sum(1)
        return total

    def _set_prior(self, t: Floats, normal: Laplace) -> None:
        """Expand the coefficients' prior about their mode."""
        size, (self.gamma, root) = self.space.size, normal

        def log_prior(steps: Floats) -> Floats:
            gamma = self.gamma + steps @ root.T
            return self.log_first(self.points(np.tile(t, (len(steps), 1)), gamma))

        around = log_prior(np.vstack([np.zeros(size), np.eye(size), -np.eye(size)]))
        ahead, behind = (around[1:] - around[0]).reshape(2, -1)
        gradient, curvature = (ahead - behind) / 2, np.diag(-ahead - behind)
        if not np.abs(curvature).max() < _FLAT:
            local: Any = by_differences(log_prior, np.zeros(size), np.full(size, 0.5), True)
            gradient, curvature = local.gradient, local.curvature
        inverse = np.linalg.inv(root)
        self.prior = Quadratic(self.gamma, gradient @ inverse, inverse.T @ curvature @ inverse)

    def _start(self) -> Floats:
        """Return t with each sd about as large as a group's own standard error."""
        kernel, rows, size = self.kernel, self._rows, self.space.size
        t, parts = kernel.start[size:].copy(), self.space.split(kernel.start[None])
        information = rows.terms.eta_slopes(rows.predictor(parts.gamma), parts.v)[2].ravel()
        sums = (
            each.totals(z * z * information * rows.records.weights)
            for each, level in zip(rows.members, self.space.levels, strict=True)
            for z, slot in zip(each.z, level.slots, strict=True)
            if slot.margin.size
        )
        self.units = np.array([each.mean() ** -0.5 for each in sums])
        t[self.sds] = np.arcsinh(np.exp(t[self.sds]) / self.units)
        self._widths = np.full(len(t), 0.5)
        self._widths[: len(parts.v)] = max(2 * len(rows) ** -0.5, 0.05)
        self._widths[self.sds] = 0.25
        return t

    def _fit(self) -> None:
        t = self._start()
        floor = np.where(np.isin(np.arange(len(t)), self.sds), 0.0, -np.inf)
        kind = emulator.Direct if self._is_quick else emulator.Emulator
        self.emulator = fit = kind(self._evaluate, self.exact, floor)
        self._set_prior(t, self._normal_at(t))
        fit.climb(t, self._widths)
        self._widths = fit.root.diagonal()
        if self._reduced:
            normal, is_changed = self._normal_at(fit.centre), False
            point = self.points(fit.centre[None], normal.point)[0]
            effects = self.kernel.integral.modes(point) if len(self._rows.members) > 1 else []  # type: ignore[union-attr]
        else:
            places = fit.centre + np.outer([0, 1.5], self._widths * (floor == 0))
            found, size = self.solve(places), self.space.size
            triangle = found[0].cholesky[-size:, -size:]
            normal = Laplace(found[0].mode[-size:], lapack.dtrtri(triangle.T)[0])
            point, effects = self.points(places[:1], normal.point)[0], self.latent.effects(found[0])
            is_changed = self._choose_rule(places, found)
        moved = np.linalg.solve(normal.root, normal.point - self.gamma)
        if is_changed or (self.prior.precision.any() and np.abs(moved).max() > 2):
            self._set_prior(fit.centre, normal)
            fit.forget()
            fit.climb(fit.centre, self._widths)
        if has_another_summit(self._rows, self.prior, self.space, point, effects):
            raise Declined("The posterior may have several peaks.")
        fit.refine()
        if (
            self._failures
            and (Laplace(fit.centre, fit.root).distance(np.array(self._failures)) < 3).any()
        ):
            raise np.linalg.LinAlgError

    def _choose_rule(self, places: Floats, found: list[Conditional]) -> bool:
        """Add nodes until more would only shift the likelihood; say if any were added."""
        latent, first = self.latent, self.latent.n_nodes
        if self.is_normal:
            return False
        parts, half = list(map(self.parts, places)), importance.quasi_normals(latent.size, 0, 2)

        def values(count: int) -> Floats:
            latent.n_nodes = count
            pairs = zip(parts, found, strict=True)
            return np.array([Probe.of(latent, *e, 0 * half[0], half).log_weights for e in pairs])

        here, latent.kind = values(first), np.float32
        if not np.abs(values(first) - here).max() < _ROUNDING:
            latent.kind = float
        for count, finer in pairwise(NODES[len(latent.members.z)]):
            gaps = (there := values(finer)) - here
            if gaps.std() < _RULE_ERROR and abs(gaps[0].mean()) < 5 * _RULE_ERROR:
                latent.n_nodes = count
                return count != first
            here = there
        raise Declined("Some groups are too far from normal for Gauss-Hermite quadrature.")
