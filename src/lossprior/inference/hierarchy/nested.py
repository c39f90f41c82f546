"""A mixed model's posterior from about a hundred values of its spreads.

As in Rue, Martino and Chopin (2009, JRSS B 71), the coefficients are among the effects, and only
the few other parameters t are integrated numerically. Here the largest grouping is integrated by
quadrature, and what Laplace's method then misses is measured by importance draws and put back.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import linalg

from lossprior.errors import Declined
from lossprior.inference.ascents import top
from lossprior.inference.hierarchy.correction import Probe
from lossprior.models.hierarchy.integral import has_normal_rows
from lossprior.models.hierarchy.latent import Conditional, Latent, Quadratic
from lossprior.models.hierarchy.space import Parts
from lossprior.models.regression.information import entries
from lossprior.models.regression.limits import is_log_concave
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import by_differences
from lossprior.numerics.optimise.modes import Laplace
from lossprior.numerics.sampling import emulator, importance
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.proposals import Proposal
from lossprior.priors.hierarchy.kernel import HierarchyKernel

NODES = {1: (5, 7, 11, 17, 25, 41, 65), 2: (5, 7, 11, 15), 3: (5, 7)}
MOST_SPREADS, MOST_COEFFICIENTS, MOST_OUTER = 7, 40, 5000
_RULE_ERROR = 0.02  # In the log-density, across an sd of t.
_PRIOR_ERROR = 0.12  # The sd of what is left of the coefficients' prior, which moves no mean.
_MOST_SKEW = 0.9  # Beyond this, one quadratic map no longer gives the quantiles.
_MOST_PAIRS, _FIRST_PAIRS = 4096, 24
_NEGLIGIBLE = 0.004  # Of the log weights' variance: so small an error has no slope that matters.
_LEAST_EFFICIENCY = 0.03
_SCAN, _SCAN_DOWN = np.array([1.2, 2.5]), np.array([0.5, 0.05])  # Where another peak would show.
_LEAST_ORDER = 6  # Heavier tails reach further than an interpolant can be believed.
_N_DRAWS = 2**14


def against_nesting(
    kernel: HierarchyKernel, orders: Floats, stated: Mapping[int, Any]
) -> str | None:
    """Return why a model does not suit, given its tails and its stated distributions."""
    space = kernel.space
    sizes = sorted((len(each) * len(each.z), len(each.z)) for each in kernel.rows.members)
    margins = [each.margin for each in space.slots]
    is_plain = all(each.is_normal and not each.is_centred for each in margins)
    if not (sizes and is_plain and any(each.size for each in margins)):
        return "It needs groups with normal effects, and no belief about one group."
    if not is_log_concave(kernel.response) or kernel.rows.terms.has_kink:
        return "The rows' likelihood is not smooth and log-concave."
    if not all(each.is_log_concave for each in stated.values() if each.domain.is_line):
        return "A stated prior could make a further peak."
    is_dear = kernel.information_spreads and not entries(kernel.response).is_flat
    if is_dear or orders[: space.size].min() < _LEAST_ORDER:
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
        self._rows = rows.merged() if len(rows.members) == 1 else rows
        self._sds = [slot.places.start - space.size for slot in space.slots if slot.margin.size]
        self._gamma, self._solved = kernel.start[: space.size], list[tuple[Floats, Conditional]]()
        self._units, self._failures = np.ones(len(self._sds)), list[Floats]()
        flat = Quadratic(self._gamma, 0 * self._gamma, np.eye(space.size) / (10 * kernel.unit) ** 2)
        self.latent = Latent(self._rows, flat, 1 if self._is_normal else 5, kernel.unit)
        try:
            self._fit()
        except np.linalg.LinAlgError:
            raise Declined("The effects' mode could not be found at some spreads.") from None

    def _points(self, t: Floats, gamma: Any) -> Floats:
        own = t.copy()
        own[:, self._sds] = np.log(self._units * np.sinh(t[:, self._sds]))
        return np.hstack([np.broadcast_to(gamma, (len(t), self.space.size)), own])

    def _parts(self, t: Floats) -> Parts:
        return self.space.split(self._points(t[None], self._gamma))

    def _log_first(self, points: Floats) -> Floats:
        return self.kernel.first.log_values(self.kernel.first_points(points))

    def _solve(self, t: Floats) -> Conditional:
        members, start = self.latent.members, np.append(np.zeros(self.latent.n_outer), self._gamma)
        peaks = np.zeros((len(members.z), len(members), 1, 1))
        if self._solved:
            gaps = (np.array([each for each, _ in self._solved]) - t) / self._widths
            start, _, _, peaks = self._solved[int((gaps**2).sum(1).argmin())][1]
        found = self.latent.solve(self._parts(t), start, peaks)
        self._solved.append((t, found._replace(cholesky=np.empty(0))))
        return found

    def _evaluate(self, t: Floats) -> Floats:
        """Return the log marginal, the log of its height in γ, and γ's mode and covariance root."""
        size = self.space.size
        try:
            found = self._solve(t)
        except np.linalg.LinAlgError:  # Far out, the rule can be too rough to give a mode.
            self._failures.append(t)
            return np.full(2 + size * (size + 3) // 2, -np.inf)
        triangle = found.cholesky[-size:, -size:]
        root = linalg.solve_triangular(triangle, np.eye(size), lower=True, trans="T")
        log_marginal = found.log_integral + self._log_first(self._points(t[None], self._gamma))[0]
        height = np.log(triangle.diagonal()).sum()
        return np.hstack([log_marginal, height, found.mode[-size:], root[np.triu_indices(size)]])

    def _exact(self, t: Floats, jacobian: bool = True) -> Floats:
        points = self._points(t, self._gamma)
        total = self.kernel.log_spreads(points) + np.zeros(len(t))
        if jacobian:
            total += self.space.log_jacobian(points) - np.log(np.tanh(t[:, self._sds])).sum(1)
        return total

    def _set_prior(self, t: Floats, found: Conditional) -> None:
        """Expand the coefficients' prior about their mode."""
        size = self.space.size
        self._gamma, triangle = found.mode[-size:], found.cholesky[-size:, -size:]

        def log_prior(steps: Floats) -> Floats:
            gamma = (
                self._gamma + linalg.solve_triangular(triangle, steps.T, lower=True, trans="T").T
            )
            return self._log_first(self._points(np.tile(t, (len(steps), 1)), gamma))

        local: Any = by_differences(log_prior, np.zeros(size), np.full(size, 0.5), True)
        self.latent.prior = Quadratic(
            self._gamma, triangle @ local.gradient, triangle @ local.curvature @ triangle.T
        )

    def _start(self) -> Floats:
        """Return t with each sd about as large as a group's own standard error."""
        kernel, rows, size = self.kernel, self._rows, self.space.size
        self._gamma = (
            kernel.pooled.climb(kernel.pooled.start, True).point[:size]
            if not self._is_normal
            else self._gamma
        )
        t, parts = kernel.start[size:].copy(), self.space.split(kernel.start[None])
        information = rows.terms.eta_slopes(rows.predictor(self._gamma[None]), parts.v)[2].ravel()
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
        self._set_prior(t, self._solve(t))
        fit.climb(t, self._widths)
        self._widths = fit.root.diagonal()
        is_changed = self._choose_rule(fit.centre + self._widths * (floor == 0) * 1.5)
        found = self._solve(fit.centre)
        moved = found.cholesky[-self.space.size :, -self.space.size :].T @ (
            found.mode[-self.space.size :] - self._gamma
        )
        if is_changed or (self.latent.prior.precision.any() and np.abs(moved).max() > 2):
            self._set_prior(fit.centre, found)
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

    def _choose_rule(self, wide: Floats) -> bool:
        """Add nodes until more would only shift the likelihood; say if any were added."""
        latent, first = self.latent, self.latent.n_nodes
        if self._is_normal:
            return False
        places = [(self._parts(t), self._solve(t)) for t in (self.emulator.centre, wide)]

        def values(count: int) -> Floats:
            latent.n_nodes = count
            return np.array([latent.evaluate(p, f.mode[:, None], f.peaks)[0][0] for p, f in places])

        ladder = NODES[len(latent.members.z)]
        ladder = ladder[ladder.index(first) :]
        here = values(first)
        for count, finer in pairwise(ladder):
            gaps = (there := values(finer)) - here
            if abs(gaps[1] - gaps[0]) < 1.5 * _RULE_ERROR and abs(gaps[0]) < 5 * _RULE_ERROR:
                latent.n_nodes = count
                return count != first
            here = there
        raise Declined("Some groups are too far from normal for Gauss-Hermite quadrature.")

    def _check_one_peak(self) -> None:
        """Decline if the likelihood rises again along a spread."""
        fit, centre = self.emulator, self.emulator.centre
        (top,) = fit.add(centre[None])
        for j in self._sds:
            for way in (centre[j] + _SCAN, centre[j] * _SCAN_DOWN):
                before = top
                for value in way:
                    (height,) = fit.add(np.where(np.arange(len(centre)) == j, value, centre)[None])
                    if height > before + 1:
                        raise Declined("The posterior may have several peaks.")
                    if not (before := height) > top - 40:
                        break

    def _correct(self) -> None:
        """Measure Laplace's error at the centre, and its slope along each axis of t."""
        fit, latent, size = self.emulator, self.latent, self.space.size
        self._slopes, self._probe, self._ess = np.zeros((len(fit.centre), 1 + size)), None, np.inf
        if self._is_normal:
            return
        found, parts = self._solve(fit.centre), self._parts(fit.centre)
        shift = Probe.of(latent, parts, found, np.zeros(latent.size), range(8)).s.mean(1)
        count = 1 << max(_FIRST_PAIRS, size * (size + 1) * 3 // 4).bit_length()
        probe = Probe.of(latent, parts, found, shift, range(count))
        while (worth := probe.prior_sample_size(size)) < importance.LEAST_ESS:
            efficiency = importance.effective_size(probe.weights) / (2 * count)
            if (
                efficiency < _LEAST_EFFICIENCY
                or count * importance.LEAST_ESS > 2 * _MOST_PAIRS * worth
                or count >= _MOST_PAIRS
            ):
                raise Declined("The coefficients and the effects are too far from normal.")
            probe, count = (
                probe.joined(Probe.of(latent, parts, found, shift, range(count, 2 * count))),
                2 * count,
            )
        self._probe, self._ess = probe, worth
        if probe.log_weights.var() < _NEGLIGIBLE:
            return
        # The same draws serve at every place, so that their noise cancels in the slopes.
        pairs = range(int(np.clip(4 + 60 * probe.log_weights.var(), 4, 48)))
        moves = np.vstack([fit.root.T, -fit.root.T]) * 1.2
        moves = np.maximum(fit.centre + moves, fit.floor + 0.02) - fit.centre
        probes = [
            Probe.of(latent, self._parts(t), self._solve(t), shift, pairs)
            for t in fit.centre + moves
        ]
        table = [[each.log_ratio, *each.mean[-size:]] for each in probes]
        self._slopes = np.linalg.lstsq(np.column_stack([moves, np.ones(len(moves))]), table)[0][:-1]

    def _corrections(self, t: Floats) -> Floats:
        """Return what is added to the log marginal, and then to the mean of γ's scores."""
        probe, size = self._probe, self.space.size
        middle = 0.0 if probe is None else np.append(probe.log_ratio, probe.mean[-size:])
        return middle + (t - self.emulator.centre) @ self._slopes

    def _coefficients(self, t: Floats, scores: Floats) -> Floats:
        size, rest = self.space.size, self.emulator.rest(t)
        rows, columns = np.triu_indices(size)
        moves = np.add.reduceat(
            rest[:, 1 + size :] * scores[:, columns], rows.searchsorted(range(size)), axis=1
        )
        return rest[:, 1 : 1 + size] + moves

    @cached_property
    def draws(self) -> Draws:
        """Points of the hierarchy's space. Their normaliser is short of `log_constant`."""
        fit, size = self.emulator, self.space.size

        def log_density(t: Floats) -> Floats:
            return fit.log_density(t) + self._corrections(t)[:, 0]

        normals = importance.quasi_normals(len(fit.centre) + 1 + size, 0, _N_DRAWS)
        proposal = Proposal(fit.centre, fit.root, 8.0)
        found = importance.weigh(log_density, proposal, normals[:, :-size])
        if not found.is_sound():
            found = importance.by_mixture(log_density, found, most=4 * _N_DRAWS)
            normals = importance.quasi_normals(normals.shape[1], 0, len(found.weights))
        if not found.is_sound():
            raise Declined("The spreads' posterior is too irregular to sample.")
        kept, scores = found.weights > 0, normals[:, -size:]
        scores = scores if self._probe is None else self._probe.skewed(scores)
        t, weights = found.points[kept], found.weights[kept]
        points = self._points(t, self._coefficients(t, scores[kept] + self._corrections(t)[:, 1:]))
        self._check_skew(scores)
        logs = np.log(weights) + self._rest_of_prior(points, weights)
        weights, log_mean = importance.normalised(logs)
        n_nodes = self.latent.n_nodes ** len(self.latent.members.z)
        measures = {
            "method": "nested Laplace approximation, corrected by importance sampling",
            "ess": min(self._ess, importance.effective_size(weights)),
            "fit_error": fit.error,
            "n_spreads": len(fit),
            "effects": "integrated exactly"
            if self._is_normal
            else f"integrated by adaptive Gauss-Hermite quadrature on {n_nodes} nodes",
        }
        return Draws(
            points,
            weights,
            measures,
            None,
            None,
            found.log_normaliser + log_mean + np.log(len(logs)),
        )

    @property
    def log_constant(self) -> float:
        """What the draws' normaliser leaves out."""
        return self.space.layout.log_volume + self.kernel.rows.terms.constant

    def _rest_of_prior(self, points: Floats, weights: Floats) -> Floats:
        """Return a plane through what the quadratic leaves of the coefficients' log prior."""
        size, few = self.space.size, points[importance.scattered(weights, 32 + 6 * points.shape[1])]
        centred = np.hstack([np.tile(self._gamma, (len(few), 1)), few[:, size:]])
        left = self._log_first(few) - self._log_first(centred)
        left -= self.latent.prior.at(few[:, :size].T)[0]
        mean = few.mean(0)[:size]
        slopes = np.linalg.lstsq(few[:, :size] - mean, left - left.mean())[0]
        if not (left - few[:, :size] @ slopes).std() < _PRIOR_ERROR:
            raise Declined("The coefficients' prior is too far from normal.")
        return (points[:, :size] - mean) @ slopes + left.mean()

    def _check_skew(self, scores: Floats) -> None:
        t = np.tile(self.emulator.centre, (2048, 1))
        stated = self._coefficients(t, scores[:2048]) @ self.space.layout.to_stated.T
        skews = (((stated - stated.mean(0)) / stated.std(0)) ** 3).mean(0)
        if not np.abs(skews).max() < _MOST_SKEW:
            raise Declined("A coefficient is too skewed.")

    def mode(self) -> Floats | None:
        """Return the point at which the stated parameters' density has an interior maximum."""
        fit = self.emulator

        def log_height(t: Floats) -> Floats:
            smooth = fit.smooth(t) + self._corrections(t)[:, 0]
            return smooth + fit.rest(t)[:, 0] + self._exact(t, jacobian=False)

        found = top(log_height, fit.centre, fit.root)
        t = (fit.centre + fit.root @ found.point)[None]
        if not found.converged or (t - fit.floor < 0.1 * fit.root.diagonal()).any():
            return None
        # With other effects summed out, γ's mode moves as its mean does, less its own skew's part.
        scores = self._corrections(t)[:, 1:] * (self.latent.n_outer > 0)
        return self._points(t, self._coefficients(t, scores))[0]
