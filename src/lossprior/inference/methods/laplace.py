"""Laplace's approximation (Tierney and Kadane 1986, JASA 81), corrected by weighted draws."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from lossprior.errors import Declined
from lossprior.inference.methods.approximation import MomentCount, Sampled
from lossprior.inference.target import Target
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.modes import lower_root
from lossprior.numerics.sampling.draws import Draws, partly_weighted, stride_for
from lossprior.numerics.sampling.importance import (
    LEAST_ESS,
    evaluated,
    mirrored_normals,
    normalised,
)
from lossprior.numerics.sampling.near_normal import Problem, near_normal
from lossprior.numerics.sampling.proposals import Proposal
from lossprior.numerics.sampling.rare_events import RARE

_MOST_DIMENSIONS = 400  # Beyond this the checks cost as much as chains do.
_NEARLY = 0.02  # Within this chi-squared distance from the normal, half the draws need no weight.
_FRESH_DF = 200.0


class CorrectedLaplace(Sampled):
    """The parameters' marginals; and if the target is close to normal, draws as well."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._space = space = target.noncentred
        problem = Problem(
            space.log_density,
            space.centre,
            space.root,
            lambda z: np.asarray(target.coordinates(space.points(z))),
            target.skewed,
            target.curvature,
        )
        # Where marginals alone would be of little use, it must give draws too.
        self._found = near_normal(problem) if target.is_linear else near_normal(problem, _NEARLY)
        self._is_normal = self._found.distance < 1 / LEAST_ESS  # As close as 4,000 draws are.

    @property
    def diagnostics(self) -> dict[str, Any]:
        return self._found.diagnostics

    @property
    def log_normaliser(self) -> float:
        return self._found.log_normaliser

    def marginal(self, j: int, n_moments: MomentCount, raised: bool) -> Univariate:
        return self._found.marginals.marginal(j, self._domain(j, raised), n_moments)

    def table(self, levels: Floats) -> Floats | None:
        if not RARE <= levels.min() <= levels.max() <= 1 - RARE:
            return None
        target, found = self.target, self._found.marginals
        quantiles, values = found.curve()(ndtri(levels)), found.values.copy()
        for j, support in enumerate(target.supports):
            if not support.is_line:
                quantiles[j], values[j] = support.value(quantiles[j]), support.value(values[j])
        counts = np.array(list(map(target.n_moments, range(len(values)))))
        means, variances = found.moments(values, counts)
        return np.column_stack([quantiles, means, np.sqrt(variances)])

    @cached_property
    def draws(self) -> Draws | None:
        """The normal's draws, with weights from the true density at some of them."""
        normal, distance, density = (
            self._found.normal,
            self._found.distance,
            self._space.log_density,
        )
        if not distance < _NEARLY:
            return None
        normals = mirrored_normals(len(normal.centre))
        (points, log_slopes), count = normal.points(normals.T), len(normals)
        weights = np.full(count, 1 / count)
        if not self._is_normal:
            chosen = slice(count // 2 // stride_for(distance**0.5, count) * 2)
            logs = (log_slopes + (normals**2).sum(1) / 2)[chosen] + evaluated(
                density, points[chosen]
            )
            weights = partly_weighted(count, chosen, normalised(logs)[0])
        fresh = Proposal(normal.centre, lower_root(normal.root), _FRESH_DF)
        found = Draws(points, weights, {}, density, None if self.target.is_costly else fresh)
        return self._space.draws(found)

    def sample(self, n: int, rng: np.random.Generator) -> list[Floats] | None:
        if not self._is_normal:
            return None
        normals = rng.standard_normal((len(self._space.centre), n))
        return self.target.stated(self._space.points(self._found.normal.points(normals)[0]))


def by_laplace(target: Target, asked: str | None) -> CorrectedLaplace:
    """Return the corrected normal, if its own draws show that it holds."""
    if len(target.prior.names) > _MOST_DIMENSIONS:
        raise Declined(f"There are over {_MOST_DIMENSIONS} parameters.")
    return CorrectedLaplace(target)
