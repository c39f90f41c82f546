"""A mixed model's posterior from about a hundred values of its spreads.

As in Rue, Martino and Chopin (2009, JRSS B 71), the coefficients are among the effects, and only
the few other parameters t are integrated numerically. Here the largest grouping is integrated by
quadrature, and what Laplace's method then misses is measured by importance draws and put back.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import lapack

from lossprior.errors import Declined
from lossprior.inference.ascents import top
from lossprior.inference.hierarchy.correction import Probe
from lossprior.models.hierarchy.integral import NormalIntegral, has_normal_rows, in_blocks
from lossprior.models.hierarchy.latent import Conditional, Latent, Quadratic, Reduced
from lossprior.models.hierarchy.space import Parts
from lossprior.models.regression.information import entries
from lossprior.models.regression.limits import is_log_concave
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import by_differences
from lossprior.numerics.optimise.modes import Laplace
from lossprior.numerics.sampling import emulator, importance
from lossprior.numerics.sampling.draws import Draws
from lossprior.priors.hierarchy.kernel import HierarchyKernel

NODES = {1: (3, 5, 7, 11, 17, 25, 41, 65), 2: (3, 5, 7, 11, 15, 21), 3: (3, 5, 7, 9), 4: (3, 5)}
MOST_SPREADS, MOST_COEFFICIENTS, MOST_OUTER = 7, 40, 5000
_RULE_ERROR = 0.02  # In the log-density, across an sd of t.
_ROUNDING = 2e-3  # What single precision may lose of the log-density.
_PRIOR_ERROR = 0.12  # The sd of what is left of the coefficients' prior, which moves no mean.
_QUICK_PRIOR = 1000  # Cells of a design whose prior can be taken at every draw for a small gain.
_FLAT = 0.02  # A prior with less of the curvature along each axis has none across them to speak of.
_MOST_SKEW = 0.9  # Beyond this, one quadratic map no longer gives the quantiles.
_MOST_PAIRS, _FIRST_PAIRS = 4096, 32
_NEGLIGIBLE = 0.004  # Of the log weights' variance: so small an error has no slope that matters.
_LEAST_EFFICIENCY = 0.03
_SCAN = ((1.2, 0.5), (2.5, 0.05))  # Steps up and factors down, where another peak would show.
_LEAST_ORDER = 4  # Heavier tails reach further than an interpolant can be believed.
_NO_MODE = "The effects' mode could not be found at some spreads."
_UNSKEWED = 0.04  # A skew that comes from so small an even part moves a 95% end by under 0.03 sd.


def against_nesting(kernel: HierarchyKernel, order: float, stated: Mapping[int, Any]) -> str | None:
    """Return why a model does not suit, given its tails and its stated distributions."""
    space = kernel.space
    sizes = sorted((len(each) * len(each.z), len(each.z)) for each in kernel.rows.members)
    margins = [each.margin for each in space.slots]
    is_plain = all(each.is_normal and not each.is_centred for each in margins)
    if not (sizes and is_plain and any(each.size for each in margins)):
        return "It needs groups with normal effects, and no belief about one group."
    # A count's chance is bounded, so no outlier can be fitted or ignored to make a further peak.
    family = kernel.response.family
    is_single = (family.discrete and not family.has_several_parts) or is_log_concave(
        kernel.response
    )
    if not is_single or kernel.rows.terms.has_kink:
        return "The rows' likelihood is not smooth and log-concave."
    if not all(each.is_log_concave for each in stated.values() if each.domain.is_line):
        return "A stated prior could make a further peak."
    is_dear = kernel.information_spreads and not entries(kernel.response).is_flat
    if is_dear or order < _LEAST_ORDER:
        return "There are too few groups for the spreads' prior."
    n_outer = sum(size for size, _ in sizes[:-1])
    is_large = space.dimension - space.size > MOST_SPREADS or space.size > MOST_COEFFICIENTS
    if is_large or n_outer > MOST_OUTER or sizes[-1][1] not in NODES:
        return "There are too many spreads, coefficients or crossed effects."
    return None


class Nested:
    """Building one raises `Declined` unless every check passes. Callers silence NumPy's warnings.

    t holds the own coordinates and the correlations as a point does. Each sd is `_units` × sinh(t),
    in which the likelihood is smooth down to 0.
    """

    def __init__(self, kernel: HierarchyKernel) -> None:
        self.kernel, self.space = kernel, kernel.space
        rows, space = kernel.rows, kernel.space
        self._is_normal = has_normal_rows(rows)
        self._rows = rows.merged() if len(rows.members) == 1 and not self._is_normal else rows
        self._sds = [slot.places.start - space.size for slot in space.slots if slot.margin.size]
        self._gamma, self._solved = kernel.start[: space.size], list[tuple[Floats, Floats]]()
        self._units, self._failures = np.ones(len(self._sds)), list[Floats]()
        units = np.where(np.arange(space.size) < space.layout.main.size, kernel.unit, 1.0)
        flat = Quadratic(self._gamma, 0 * self._gamma, np.diag((10 * units) ** -2))
        self._is_reduced = isinstance(kernel.integral, NormalIntegral)
        self.latent = (
            Reduced(kernel.integral, flat)
            if isinstance(kernel.integral, NormalIntegral)
            else Latent(space, self._rows, flat, 1 if self._is_normal else 3, kernel.unit)
        )
        try:
            self._fit()
        except np.linalg.LinAlgError:
            raise Declined(_NO_MODE) from None

    def _points(self, t: Floats, gamma: Any) -> Floats:
        own = t.copy()
        own[:, self._sds] = np.log(self._units * np.sinh(t[:, self._sds]))
        return np.hstack([np.broadcast_to(gamma, (len(t), self.space.size)), own])

    def _parts(self, t: Floats) -> Parts:
        return self.space.split(self._points(t[None], self._gamma))

    def _log_first(self, points: Floats) -> Floats:
        return self.kernel.first.log_values(self.kernel.first_points(points))

    def _normals(self, start: int, stop: int) -> Floats:
        return importance.quasi_normals(self.latent.size, start, stop)

    def _guesses(self, t: Floats) -> Floats:
        """Return x and the groups' peaks as columns, from planes through the nearest known ones."""
        if not self._solved:
            members, gamma = self.latent.members, np.tile(self._gamma[:, None], len(t))
            return np.pad(gamma, ((self.latent.n_outer, len(members.z) * len(members)), (0, 0)))
        known, states = zip(*self._solved, strict=True)
        gaps = (np.array(known) - t[:, None]) / self._widths
        squares = (gaps**2).sum(2, keepdims=True) + 1e-3
        terms = np.concatenate([np.ones_like(squares), gaps], 2)
        weighted = (terms * (squares.min(1, keepdims=True) / squares) ** 3).swapaxes(1, 2)
        # The ridge keeps a plane from being followed far beyond its points.
        ridge = 0.01 * squares.min(1, keepdims=True) * np.diag(np.arange(terms.shape[2]) > 0)
        return (np.linalg.solve(weighted @ terms + ridge, weighted)[:, 0] @ np.array(states)).T

    def _modes(self, t: Floats) -> Iterator[Conditional | None]:
        latent, (x, peaks) = self.latent, np.split(self._guesses(t), [self.latent.size])
        peaks = peaks.reshape(len(latent.members.z), -1, 1, len(t))
        # Where there is little mass, a rough mode will do.
        slack = np.exp(np.minimum(self.emulator.squared_distance(t) / 4, 5))
        modes = latent.solve(self._points(t, self._gamma), x, peaks, slack)
        for at, found in zip(t, modes, strict=True):
            if found is None:  # Far out, the rule can be too rough to give a mode.
                self._failures.append(at)
            elif not self._is_normal:  # Otherwise one step from anywhere is exact.
                self._solved.append((at, np.append(found.mode, found.groups.peaks)))
            yield found

    def _solve(self, t: Floats) -> list[Conditional]:
        found = [each for each in self._modes(t) if each is not None]
        if len(found) < len(t):
            raise np.linalg.LinAlgError
        return found

    def _evaluate(self, t: Floats) -> Floats:
        """Return the log marginal, the log of its height in γ, and γ's mode and covariance root."""
        size = self.space.size
        table = np.full((len(t), 2 + size * (size + 1)), -np.inf)
        for row, found in zip(table, self._modes(t), strict=True):
            if found is not None:
                triangle = found.cholesky[-size:, -size:]
                row[:2] = found.log_integral, np.log(triangle.diagonal()).sum()
                row[2:] = np.append(found.mode[-size:], lapack.dtrtri(triangle.T)[0])
        table[:, 0] += self._log_first(self._points(t, self._gamma))
        return table

    def _exact(self, t: Floats, jacobian: bool = True) -> Floats:
        points = self._points(t, self._gamma)
        width = len(self.latent.members) // 2 if self.kernel.information_spreads else 1
        total = in_blocks(lambda at: self.kernel.log_spreads(at) + np.zeros(len(at)), points, width)
        if jacobian:
            total += self.space.log_jacobian(points) - np.log(np.tanh(t[:, self._sds])).sum(1)
        return total

    def _set_prior(self, t: Floats, found: Conditional) -> None:
        """Expand the coefficients' prior about their mode."""
        size = self.space.size
        self._gamma, triangle = found.mode[-size:], found.cholesky[-size:, -size:]

        root = lapack.dtrtri(triangle.T)[0]

        def log_prior(steps: Floats) -> Floats:
            gamma = self._gamma + steps @ root.T
            return self._log_first(self._points(np.tile(t, (len(steps), 1)), gamma))

        around = log_prior(np.vstack([np.zeros(size), np.eye(size), -np.eye(size)]))
        ahead, behind = (around[1:] - around[0]).reshape(2, -1)
        gradient, curvature = (ahead - behind) / 2, np.diag(-ahead - behind)
        if not np.abs(curvature).max() < _FLAT:
            local: Any = by_differences(log_prior, np.zeros(size), np.full(size, 0.5), True)
            gradient, curvature = local.gradient, local.curvature
        self.latent.prior = Quadratic(
            self._gamma, triangle @ gradient, triangle @ curvature @ triangle.T
        )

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
        self._units = np.array([each.mean() ** -0.5 for each in sums])
        t[self._sds] = np.arcsinh(np.exp(t[self._sds]) / self._units)
        self._widths = np.full(len(t), 0.5)
        self._widths[: len(parts.v)] = max(2 * len(rows) ** -0.5, 0.05)
        self._widths[self._sds] = 0.25
        return t

    def _fit(self) -> None:
        t = self._start()
        floor = np.where(np.isin(np.arange(len(t)), self._sds), 0.0, -np.inf)
        self.emulator = fit = emulator.Emulator(self._evaluate, self._exact, floor)
        self._set_prior(t, *self._solve(t[None]))
        fit.climb(t, self._widths)
        self._widths = fit.root.diagonal()
        places = fit.centre + np.outer([0, 1.5], self._widths * (floor == 0))
        found, size = self._solve(places), self.space.size
        moved = found[0].cholesky[-size:, -size:].T @ (found[0].mode[-size:] - self._gamma)
        is_changed = self._choose_rule(places, found)
        if is_changed or (self.latent.prior.precision.any() and np.abs(moved).max() > 2):
            self._set_prior(fit.centre, found[0])
            fit.forget()
            fit.climb(fit.centre, self._widths)
        self._check_one_peak()
        fit.refine()
        if (
            self._failures
            and (Laplace(fit.centre, fit.root).distance(np.array(self._failures)) < 3).any()
        ):
            raise np.linalg.LinAlgError
        self._correct()

    def _choose_rule(self, places: Floats, found: list[Conditional]) -> bool:
        """Add nodes until more would only shift the likelihood; say if any were added."""
        latent, first = self.latent, self.latent.n_nodes
        if self._is_normal:
            return False
        parts, still = list(map(self._parts, places)), np.zeros(latent.size)

        def values(count: int) -> Floats:
            latent.n_nodes = count
            pairs = zip(parts, found, strict=True)
            return np.array(
                [Probe.of(latent, *e, still, self._normals(0, 2)).log_weights for e in pairs]
            )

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

    def _check_one_peak(self) -> None:
        """Decline if the likelihood rises again along a spread."""
        fit, centre = self.emulator, self.emulator.centre
        axes = np.eye(len(centre))[self._sds]
        ways = np.stack([np.vstack([up * axes, (down - 1) * axes * centre]) for up, down in _SCAN])
        top, *near = fit.add(np.vstack([centre, centre + ways[0]]))
        is_open = np.array(near) > top - 40
        rises = np.array(near) - top
        if is_open.any():
            rises = np.append(rises, fit.add(centre + ways[1, is_open]) - np.array(near)[is_open])
        if rises.max() > 1:
            raise Declined("The posterior may have several peaks.")

    def _correct(self) -> None:
        """Measure Laplace's error at the centre, and its slope along each axis of t."""
        fit, latent, size = self.emulator, self.latent, self.space.size
        self._slopes, self.probe, self._ess = np.zeros((len(fit.centre), 1 + size)), None, np.inf
        if self._is_normal:
            return
        (found,), parts = self._solve(fit.centre[None]), self._parts(fit.centre)
        shift = Probe.of(latent, parts, found, np.zeros(latent.size), self._normals(0, 8)).s.mean(1)
        probe = Probe.of(latent, parts, found, shift, self._normals(0, count := _FIRST_PAIRS))
        least = size * (size + 1) * 3 // 4 * (probe.unevenness(size) > _UNSKEWED)
        while (worth := probe.effective_size(size)) < importance.LEAST_ESS or count < least:
            efficiency = importance.effective_size(probe.weights) / (2 * count)
            needed = count * importance.LEAST_ESS / worth
            if efficiency < _LEAST_EFFICIENCY or needed > 2 * _MOST_PAIRS or count >= _MOST_PAIRS:
                raise Declined("The coefficients and the effects are too far from normal.")
            stop = max(int(np.clip(needed * 1.05, 1.25 * count, 4 * count)), least)
            probe = probe.joined(
                Probe.of(latent, parts, found, shift, self._normals(count, count := stop))
            )
        self.probe, self._ess = probe, worth
        if probe.log_weights.var() < _NEGLIGIBLE:
            return
        # The same draws serve at every place, so that their noise cancels in the slopes.
        pairs = self._normals(0, int(np.clip(4 + 60 * probe.log_weights.var(), 4, 32)))
        moves = np.vstack([fit.root.T, -fit.root.T]) * 1.2
        places = np.maximum(fit.centre + moves, fit.floor + 0.02)
        probes = [
            Probe.of(latent, self._parts(t), each, shift, pairs)
            for t, each in zip(places, self._solve(places), strict=True)
        ]
        table = [[each.log_ratio, *each.mean[-size:]] for each in probes]
        design = np.column_stack([places - fit.centre, np.ones(len(places))])
        self._slopes = np.linalg.lstsq(design, table)[0][:-1]

    def _corrections(self, t: Floats, columns: int | slice) -> Floats:
        """Return what is added to the log marginal, and then to the mean of γ's scores."""
        probe, size = self.probe, self.space.size
        middle = np.zeros(1 + size) if probe is None else np.r_[probe.log_ratio, probe.mean[-size:]]
        return middle[columns] + (t - self.emulator.centre) @ self._slopes[:, columns]

    def _coefficients(self, t: Floats, scores: Floats) -> Floats:
        size = self.space.size

        def compute(block: Floats) -> Floats:
            rest = self.emulator.rest(block[:, size:])
            roots = rest[:, 1 + size :].reshape(-1, size, size)
            return (rest[:, 1 : 1 + size] + np.einsum("nij,nj->ni", roots, block[:, :size])).T

        return in_blocks(compute, np.hstack([scores, t]), (size**2 + len(self.emulator)) // 4).T

    def _weighted(self, wanted: float) -> tuple[Floats, Floats, float]:
        """Return points, weights and their log normaliser, from draws of t with this worth."""
        fit, size = self.emulator, self.space.size
        found = fit.draws(lambda t: self._corrections(t, 0), wanted)
        normals = importance.quasi_normals(len(fit.centre) + 1 + size, 0, len(found.weights))
        kept, scores = found.weights > 0, normals[:, -size:]
        if self.probe is not None:
            self._check_skew(scores := self.probe.skewed(scores))
        t, weights = found.points[kept], found.weights[kept]
        moves = self._corrections(t, slice(1, None))
        points = self._points(t, self._coefficients(t, scores[kept] + moves))
        logs = np.log(weights) + self._rest_of_prior(points, weights)
        weights, log_mean = importance.normalised(np.fmax(logs, -np.inf))
        return points, weights, found.log_normaliser + log_mean + np.log(len(logs))

    @cached_property
    def draws(self) -> Draws:
        """Points of the hierarchy's space. Their normaliser is short of `log_constant`."""
        fit, wanted = self.emulator, importance.LEAST_ESS * 1.25
        points, weights, log_normaliser = self._weighted(wanted)
        if wanted / 4 < (ess := importance.effective_size(weights)) < 0.9 * wanted:
            points, weights, log_normaliser = self._weighted(1.2 * wanted**2 / ess)
        if not importance.effective_size(weights) > 0.9 * wanted:
            raise Declined("The coefficients' prior is too far from normal.")
        n_nodes = self.latent.n_points
        measures = {
            "method": "nested Laplace approximation, corrected by importance sampling",
            "ess": min(self._ess, importance.effective_size(weights)),
            "fit_error": fit.error,
            "n_spreads": len(fit),
            "effects": "integrated exactly"
            if self._is_normal
            else f"integrated by adaptive Gauss-Hermite quadrature on {n_nodes} nodes",
        }
        return Draws(points, weights, measures, None, None, log_normaliser)

    @property
    def log_constant(self) -> float:
        """What the draws' normaliser leaves out."""
        terms: Any = self.kernel.integral if self._is_reduced else self.kernel.rows.terms
        return self.space.layout.log_volume + terms.constant

    def _rest_of_prior(self, points: Floats, weights: Floats) -> Floats:
        """Return what the quadratic leaves of γ's log prior, or a plane through that."""
        size, few = self.space.size, points[importance.scattered(weights, 32 + 4 * points.shape[1])]

        def left_at(at: Floats) -> Floats:
            centred = np.hstack([np.tile(self._gamma, (len(at), 1)), at[:, size:]])
            left = self._log_first(at) - self._log_first(centred)
            return left - self.latent.prior.at(at[:, :size].T)[0]

        left, mean = left_at(few), few.mean(0)[:size]
        slopes = np.linalg.lstsq(few[:, :size] - mean, left - left.mean())[0]
        is_quick = len(self.kernel.rows) * size < _QUICK_PRIOR
        if (left - few[:, :size] @ slopes).std() < _PRIOR_ERROR / (3 if is_quick else 1):
            return (points[:, :size] - mean) @ slopes + left.mean()
        return left_at(points)

    def prior_weights(self, points: Floats) -> Floats:
        """Return the weights that put that rest back into equally likely points."""
        logs = self._rest_of_prior(points, np.ones(len(points)))
        return importance.normalised(np.fmax(logs, -np.inf))[0]

    def typical_spreads(self, count: int) -> Iterator[tuple[Floats, Conditional]]:
        """Yield points whose spreads stand for the posterior's, each with the mode of x there."""
        t = self.draws.points[:, self.space.size :].copy()
        t[:, self._sds] = np.exp(t[:, self._sds] / 2)  # Moments of the root keep an sd's own mean.
        t = importance.condensed(t, self.draws.weights, count)
        t[:, self._sds] = np.arcsinh(t[:, self._sds] ** 2 / self._units)
        for point, found in zip(self._points(t, self._gamma), self._modes(t), strict=True):
            if found is None:
                raise Declined(_NO_MODE)
            yield point, found

    def _check_skew(self, scores: Floats) -> None:
        size = self.space.size
        root = self.emulator.rest(self.emulator.centre[None])[0, 1 + size :].reshape(size, size)
        stated = self.space.layout.to_stated @ root @ scores[:2048].T
        skews = (stated * stated * stated).mean(1) / stated.std(1) ** 3
        if not np.abs(skews).max() < _MOST_SKEW:
            raise Declined("A coefficient is too skewed.")

    def mode(self) -> Floats | None:
        """Return the point at which the stated parameters' density has an interior maximum."""
        fit = self.emulator

        def log_height(t: Floats) -> Floats:
            smooth = fit.smooth(t) + self._corrections(t, 0)
            return smooth + fit.rest(t)[:, 0] + self._exact(t, jacobian=False)

        tried = fit.centre + 1.5 * importance.quasi_normals(len(fit.centre), 0, 256) @ fit.root.T
        tried = np.maximum(tried, edge := fit.floor + 0.01 * fit.root.diagonal())
        start = tried[np.nanargmax(log_height(tried))]
        if (start == edge).any():
            return None
        found = top(log_height, start, fit.root)
        t = (start + fit.root @ found.point)[None]
        if not found.converged or (t - fit.floor < 0.1 * fit.root.diagonal()).any():
            return None
        # With other effects summed out, γ's mode moves as its mean does, less its own skew's part.
        scores = self._corrections(t, slice(1, None)) * (self.latent.n_outer > 0)
        return self._points(t, self._coefficients(t, scores))[0]
