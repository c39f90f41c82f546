"""Laplace's approximation (Tierney and Kadane 1986, JASA 81), corrected by a few hundred draws."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.errors import Declined
from lossprior.inference.methods.approximation import MomentCount, Sampled
from lossprior.inference.target import Target
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.sampling import near_normal
from lossprior.numerics.sampling.draws import Draws, partly_weighted, stride_for
from lossprior.numerics.sampling.importance import (
    LEAST_ESS,
    evaluated,
    mirrored_normals,
    normalised,
)
from lossprior.numerics.sampling.proposals import Proposal

_MOST_DIMENSIONS = 400  # Beyond this the checks cost as much as chains do.
_NEARLY = 0.02  # Within this chi-squared distance from the normal, half the draws need no weight.
_FRESH_DF = 200.0


class CorrectedLaplace(Sampled):
    """The marginals of a point's linear functions; and if it is close to normal, draws as well."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        mode, root = target.laplace
        self._unskewed = near_normal.Unskewed.fitted(target.log_density, mode, root, target.skewed)
        found = near_normal.near_normal(self._unskewed.log_density, mode, root, target.linear_map)
        # Each place that is stretched is its own function.
        self._found = replace(found, quantiles=self._unskewed.original(found.quantiles.T).T)
        self._is_normal = found.distance < 1 / LEAST_ESS  # As close as 4,000 draws, for anything.
        if not (target.is_linear or found.distance < _NEARLY):
            raise Declined("The posterior is too far from normal to give its correlations.")

    @property
    def diagnostics(self) -> dict[str, Any]:
        return self._found.diagnostics

    @property
    def log_normaliser(self) -> float:
        return self._found.log_normaliser

    def marginal(self, j: int, n_moments: MomentCount, raised: bool) -> Univariate:
        if not self.target.is_linear:
            return super().marginal(j, n_moments, raised)
        return self._found.marginal(j, self._domain(j, raised), n_moments)

    @cached_property
    def draws(self) -> Draws | None:
        """The normal's draws, with weights from the true density at some of them."""
        close, density = self._found, self._unskewed.log_density
        if not close.distance < _NEARLY:
            return None
        normals = mirrored_normals(len(close.centre))
        points, weights = (
            close.centre + normals @ close.root.T,
            np.full(len(normals), 1 / len(normals)),
        )
        if not self._is_normal:
            chosen = slice(len(points) // 2 // stride_for(close.distance**0.5, len(points)) * 2)
            logs = evaluated(density, points[chosen]) + (normals[chosen] ** 2).sum(1) / 2
            weights = partly_weighted(len(points), chosen, normalised(logs)[0])
        fresh = None if self.target.is_costly else Proposal(close.centre, close.root, _FRESH_DF)
        return Draws(points, weights, {}, density, fresh, transform=self._unskewed.original)

    def sample(self, n: int, rng: np.random.Generator) -> list[Floats] | None:
        if not self._is_normal:
            return None
        centre, root = self._found.centre, self._found.root
        points = centre + rng.standard_normal((n, len(centre))) @ root.T
        return self.target.stated(self._unskewed.original(points))


def by_laplace(target: Target, asked: str | None) -> CorrectedLaplace:
    """Return the corrected normal, if its own draws show that it holds."""
    if len(target.prior.names) > _MOST_DIMENSIONS:
        raise Declined(f"There are over {_MOST_DIMENSIONS} parameters.")
    return CorrectedLaplace(target)
