"""A belief about y as outcomes with the belief's own spread, which the score's variance needs.

`Stated` keeps only as many moments as the expected loss depends on.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.beliefs.base import Belief
from lossprior.beliefs.records import Records
from lossprior.beliefs.wrapped import is_distribution
from lossprior.catalogue.member import Distribution
from lossprior.models.regression.belief import Stated, by_quantiles
from lossprior.models.regression.forms import forms
from lossprior.models.regression.location_scale import is_normal_about_predictor
from lossprior.models.regression.rows import Predictors, Rows
from lossprior.models.regression.rules import exact_nodes
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import BINARY
from lossprior.numerics.optimise.roots import rising_root
from lossprior.numerics.quadrature.thinning import gauss_rule
from lossprior.symbolic.domains import Domain

_N_NODES = 6


@dataclass(frozen=True, eq=False)
class Spread(Stated):
    """Where only a mean is stated, the outcomes are the family's own at that mean.

    With `is_light`, the belief has little weight for its many rows, so a few outcomes at each do.
    """

    is_light: bool = False

    @cached_property
    def common(self) -> Records:
        response, belief = self.model.response, self.belief
        support = self.model.family.support
        if (
            not (response.degree or is_normal_about_predictor(response))
            or not belief.atoms().is_exact.all()
        ):
            common = Stated(self.model, belief, self.where, self.ranges).common
            if not (self.is_light and common.is_exact.all()):
                return common
            domain = Domain(support.low - support.discrete, support.high + support.discrete)
            nodes, weights = gauss_rule(domain.coordinate(common.low), common.weights, _N_NODES)
            return Records.exactly(domain.value(nodes), weights)
        points, weights = exact_nodes(belief)
        points, weights = points[weights > 1e-40], weights[weights > 1e-40]
        domain = Domain() if response.degree else Domain(support.low, support.high)
        nodes, weights = gauss_rule(domain.coordinate(points), weights, _N_NODES)
        return Records.exactly(domain.value(nodes), weights)

    def rows(self, frame: Any, predictors: Predictors, weights: Floats) -> Rows:
        model, belief = self.model, self.belief
        is_binary = model.trials is not None or model.family.support == BINARY
        if not model.response.degree or (isinstance(belief, Belief) and not belief.is_only_a_mean):
            return super().rows(frame, predictors, weights)
        if isinstance(belief, Belief):
            stated, mean = None, np.full(len(weights), belief.mean())
        else:
            points, shares = self._varying(frame)
            stated, mean = belief(frame.copy()), (points * shares).sum(1)
        if is_binary:
            trials = np.ones(len(mean)) if model.trials is None else predictors.constant
            points, shares = np.outer(trials, [0, 1]), np.column_stack([1 - mean, mean])  # type: ignore[arg-type]
        else:
            source = stated if is_distribution(stated) else self._member(mean, predictors)
            points, shares = by_quantiles(source, len(mean), model.family)
        shares = shares * weights[:, None]
        kept = shares > 1e-9 * weights[:, None]
        return Rows(predictors, Records.exactly(points[kept], shares[kept]), np.nonzero(kept)[0])

    def _member(self, mean: Floats, predictors: Predictors) -> Distribution:
        response = self.model.response
        constants = () if predictors.constant is None else (predictors.constant,)
        slopes = forms(response).exact.first
        eta = rising_root(lambda eta: -slopes(mean, eta, *constants)[1], 0 * mean, 1.0)
        return Distribution(
            response.family, response.coordinates(eta.clip(-1e300, 1e300), *constants)
        )
