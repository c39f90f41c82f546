"""A regression's records as units, with the derivatives that its family gives in closed form."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy as sp

from lossprior.analysis.fitting.regression_batch import Batch, climb_all
from lossprior.analysis.fitting.units import Units, whitening
from lossprior.catalogue.partitions.base import partition_of
from lossprior.models.regression.likelihood import Likelihood
from lossprior.models.regression.response import Response, economical
from lossprior.models.regression.spread import Spread
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.many_peaks import Peaks
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.symbolic import functions
from lossprior.symbolic.numpy_code import compiled

_LIGHT = 20


@lru_cache(maxsize=256)
def _quick_scores(response: Response) -> Callable[..., Any]:
    """Return an exact record's scores in their cheapest form, which overflows in the far tails."""
    scores = [economical(response.log_density.diff(each)) for each in response.variables]
    plain = [each.replace(functions.softplus, lambda z: sp.log(1 + sp.exp(z))) for each in scores]
    return compiled((response.family.x, *response.arguments), plain)


def with_spread(prior: RegressionPrior) -> RegressionPrior:
    """Return the prior with nodes for its belief that have the spread as well as the loss."""
    belief = prior.prior_belief
    if belief is None or (stated := belief.stated) is None or partition_of(prior.model):
        return prior
    is_light = belief.c <= _LIGHT < len(prior.kernel.likelihood.records) / _LIGHT
    spread = Spread(stated.model, stated.belief, stated.where, stated.ranges, is_light)
    return replace(prior, prior_belief=replace(belief, stated=spread))


def record_sizes(prior: RegressionPrior) -> Floats:
    """Return each record's observations: a belief about one trial stands for all of a row's."""
    likelihood, belief = prior.kernel.likelihood, prior.prior_belief
    sizes = np.ones(len(likelihood.records))
    if prior.model.trials is not None and belief is not None and belief.stated is not None:
        first = sum(
            len(e.records) for e in (*(() if prior.is_held else prior.data), *belief.tables)
        )
        sizes[first:] = likelihood.by_record(*prior.kernel.layout.constants())[first:]
    return np.maximum(sizes, 1)


def record_terms(likelihood: Likelihood, points: Floats) -> Floats:
    """Return each record's log-likelihood, less its constant, as (point, record)."""
    eta, *v = likelihood.layout.variables(points)
    return likelihood.record_terms(eta, v).value


class RegressionUnits(Units):
    """Most draws settle by steps that share the best fit's curvature; the rest use their own."""

    def __init__(self, prior: RegressionPrior, point: Floats, curvature: Floats) -> None:
        self.kernel = kernel = prior.kernel
        likelihood, records, size = kernel.likelihood, kernel.likelihood.records, kernel.size
        self.point = self.centre = point
        self.basis, self.functions = whitening(curvature), np.eye(len(point))
        self.functions[:size, :size] = kernel.layout.to_stated
        self._batch, self._sizes = Batch.of(kernel), record_sizes(prior)
        self._weights: Callable[[Floats], Floats] = (
            np.asarray if prior.model.trials is None else lambda counts: counts / self._sizes
        )
        self.counts = records.weights * self._sizes
        domains = enumerate(kernel.response.domains, size)
        self.open_axes = [axis for axis, domain in domains if not domain.is_line]
        self.has_bends = bool(kernel.response.auxiliary) and not likelihood.has_kink
        is_plain = bool(records.is_exact.all()) and records.truncation is None
        self.is_regular = is_plain and not likelihood.has_kink

    def values(self, points: Floats) -> Floats:
        return record_terms(self.kernel.likelihood, points) / self._sizes

    def stated(self, points: Floats, ends: Floats) -> Floats:
        return np.transpose(self.kernel.stated(np.where(ends, np.inf * ends, points)))

    def climb(self, counts: Floats) -> Peaks:
        return climb_all(self.kernel, self._weights(counts), self.point, self.basis)

    @cached_property
    def local(self) -> tuple[Floats, Floats]:
        eta, *v = self.kernel.layout.variables(self.point)
        scores = self._batch.by_point(self.kernel.likelihood.record_terms(eta, v).score)
        return self.basis, self.basis.T @ scores / self._sizes

    def bends(self, moves: Floats) -> Any:
        eta, *v = self.kernel.layout.variables(self.point)
        found = self.kernel.likelihood.record_terms(eta, v, 2)
        loads = self._batch.loads(moves)
        return sum(
            (2 - (i == j)) * loads[i] * loads[j] * e for (i, j), e in found.curvature.items()
        )

    def gradients(self, points: Floats, counts: Floats, chosen: Any) -> Floats:
        layout, likelihood = self.kernel.layout, self.kernel.likelihood
        scores, weights = _quick_scores(self.kernel.response), self._weights(counts)
        gradients = np.zeros_like(points)
        for places, rows, blocks in layout.tiles(len(points), likelihood.index):
            y, constants = likelihood.records.low[places], layout.constants(rows)
            for draws in blocks:
                variables = layout.in_tile(points[draws], self._batch.columns[:, places], rows)
                w = weights[draws if isinstance(chosen, slice) else chosen[draws], places]
                weighted = [w * each for each in scores(y, *variables, *constants)]
                gradients[draws] += self._batch.gradients(weighted, places)
        return gradients @ self.basis
