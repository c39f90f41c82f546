"""A regression's best fit under many sets of weights, or of outcomes, solved together."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy as sp

from lossprior.analysis.fitting.base import Influence, Resampler, whitened
from lossprior.analysis.fitting.regression import RegressionFit
from lossprior.analysis.fitting.regression_batch import Batch, climb_all, own_slopes
from lossprior.models.regression.derivatives import Derivatives
from lossprior.models.regression.response import Response, economical
from lossprior.models.regression.spread import Spread
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.many_peaks import Peaks
from lossprior.symbolic import functions
from lossprior.symbolic.numpy_code import compiled

_SETTLED = 0.02  # In standard deviations. The step is still taken, so the error is far less.
_FAR = 3.0
_LIGHT = 20


@lru_cache(maxsize=256)
def _quick_scores(response: Response) -> Callable[..., Any]:
    """Return an exact record's scores in their cheapest form, which overflows in the far tails."""
    scores = [economical(response.log_density.diff(each)) for each in response.variables]
    plain = [each.replace(functions.softplus, lambda z: sp.log(1 + sp.exp(z))) for each in scores]
    return compiled((response.family.x, *response.arguments), plain)


class RegressionResampler(Resampler):
    """Most draws settle by steps that share the best fit's curvature; the rest use their own."""

    def __init__(self, fit: RegressionFit) -> None:
        prior, belief = fit.prior, fit.prior.prior_belief
        if belief is not None and (stated := belief.stated) is not None:
            is_light = belief.c <= _LIGHT < len(fit.kernel.likelihood.records) / _LIGHT
            spread = Spread(stated.model, stated.belief, stated.where, stated.ranges, is_light)
            prior = replace(prior, prior_belief=replace(belief, stated=spread))
            fit = RegressionFit(prior)
        self.fit, self.kernel = fit, fit.kernel
        likelihood = self.kernel.likelihood
        self._batch = Batch.of(self.kernel)
        # A belief about a binomial is about one trial, and its record stands for all of a row's.
        self._trials = np.ones(len(likelihood.records))
        if prior.model.trials is not None and belief is not None and belief.stated is not None:
            first = len(fit.records) + sum(len(table.records) for table in belief.tables)
            self._trials[first:] = likelihood.by_record(*self.kernel.layout.constants())[first:]
        self._trials = np.maximum(self._trials, 1)
        self.counts = likelihood.records.weights * self._trials

    @cached_property
    def _scores(self) -> Floats:
        return self._batch.by_point(self._at_fit(1).score)

    def _at_fit(self, order: int) -> Derivatives:
        eta, *v = self.kernel.layout.variables(self.fit.point)
        return Derivatives.of(list(self.kernel.likelihood.record_terms(eta, v, order)), 1 + len(v))

    def influence(self) -> Influence:
        kernel = self.kernel
        functions = np.eye(len(self.fit.point))
        functions[: kernel.size, : kernel.size] = kernel.layout.to_stated
        scores, bends = (
            self._scores / self._trials,
            self._bends if kernel.response.auxiliary else None,
        )
        return whitened(scores, self.fit.curvature, self.counts, functions, bends)

    def _bends(self, moves: Floats) -> Any:
        """Return each record's curvature along each row of `moves`."""
        loads, bends = self._batch.loads(moves), self._at_fit(2).curvature.items()
        return sum((2 - (i == j)) * loads[i] * loads[j] * term for (i, j), term in bends)

    @cached_property
    def _basis(self) -> Floats:
        return np.linalg.inv(np.linalg.cholesky(self.fit.curvature)).T

    @cached_property
    def _settled(self) -> float:
        return _SETTLED**2 * min(self.influence().variance_ratio, 1.0)

    def _gradients(self, points: Floats, weights: Floats, chosen: Any) -> Floats:
        kernel, columns = self.kernel, self._batch.columns
        layout, likelihood, scores = (
            kernel.layout,
            kernel.likelihood,
            _quick_scores(kernel.response),
        )
        gradients = np.zeros_like(points)
        for places, rows, blocks in layout.tiles(len(points), likelihood.index):
            y, constants = likelihood.records.low[places], layout.constants(rows)
            for draws in blocks:
                variables = layout.in_tile(points[draws], columns[:, places], rows)
                w = weights[draws if chosen is None else chosen[draws], places]
                weighted = [w * each for each in scores(y, *variables, *constants)]
                gradients[draws] += self._batch.gradients(weighted, places)
        return gradients

    def _by_shared_curvature(self, weights: Floats) -> tuple[Floats, Mask]:
        """Return points, and which have settled. A draw is given up once it stops closing in."""
        basis, count = self._basis, len(weights)
        last = weights @ self._scores.T @ basis
        points, settled = self.fit.point + last @ basis.T, np.zeros(count, dtype=bool)
        active, sizes = np.arange(count), (last**2).sum(1)
        while len(active):
            chosen = None if len(active) == count else active
            steps = self._gradients(points[active], weights, chosen) @ basis
            lengths = (steps**2).sum(1)
            closing = lengths < 0.36 * sizes
            points[active] += steps @ basis.T
            settled[active] = done = closing & (lengths < self._settled)
            active, sizes = active[closing & ~done], lengths[closing & ~done]
        return points, settled

    def refit(self, counts: Floats) -> Peaks:
        kernel, likelihood = self.kernel, self.kernel.likelihood
        weights = counts if self.fit.prior.model.trials is None else counts / self._trials
        records = likelihood.records
        if records.is_exact.all() and records.window is None and not likelihood.has_kink:
            points, converged = self._by_shared_curvature(weights)
        else:
            points = np.empty((len(weights), len(self.fit.point)))
            converged = np.zeros(len(weights), dtype=bool)
        if (rest := np.flatnonzero(~converged)).size:
            found = climb_all(kernel, weights[rest], self.fit.point, self._basis)
            points[rest], converged[rest] = self._to_the_ends(found, weights[rest]), found.converged
        return Peaks(np.transpose(kernel.stated(points)), np.zeros(len(points)), converged)

    def _to_the_ends(self, peaks: Peaks, weights: Floats) -> Floats:
        """Return the points, with an infinite coordinate for an own parameter that has run off."""
        kernel, points = self.kernel, peaks.points.copy()
        for place, domain in enumerate(kernel.response.domains, kernel.size):
            moved = points[:, place] - self.fit.point[place]
            if domain.is_line or not (far := np.flatnonzero(np.abs(moved) > _FAR)).size:
                continue
            beyond = peaks.points[far]
            beyond[:, place] += _FAR * np.sign(moved[far])
            bases = np.tile(self._basis, (len(far), 1, 1))
            values = own_slopes(kernel, weights)(beyond, bases, moved[far], far)[0]
            far = far[values > peaks.values[far] - 1e-5]
            points[far, place] = np.inf * moved[far]
        return points
