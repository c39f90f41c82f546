"""The exact distribution on a finite set of parameter values."""

from collections.abc import Callable
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from lossprior.catalogue.inversion import invert
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError
from lossprior.inference.prediction.grid_derived import applied
from lossprior.inference.prediction.grid_predictive import Averaged
from lossprior.inference.sample.target import SampleTarget
from lossprior.inference.solution import ExactPosterior, Propriety, Weighted, refuse_rows
from lossprior.numerics.arrays import Floats, frozen
from lossprior.numerics.distributions.drawn import existing, weighted_moments
from lossprior.numerics.distributions.listed import Listed
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.priors.finite import FinitePrior
from lossprior.symbolic.domains import Coordinates

_AT_ONCE = 1_000_000
_quietly = np.errstate(all="ignore")


class _Mixture(Averaged):
    """The members of a family, in proportion to their weights."""

    def __init__(self, members: Distribution, log_weights: Floats) -> None:
        self.members, self.log_weights = members, log_weights
        self.discrete, self._kernels = members.discrete, kernels(members.family)

    def __repr__(self) -> str:
        return f"<mixture of {len(self.log_weights)} {self.members.family.name} distributions>"

    def _log_average(self, kernel: Callable[[Floats, Coordinates], Floats], x: Floats) -> Floats:
        parts = np.array_split(np.ravel(x), np.size(x) * len(self.log_weights) // _AT_ONCE + 1)
        logs = [
            log_sum_exp(kernel(part[:, None], self.members.u) + self.log_weights) for part in parts
        ]
        return np.concatenate(logs).reshape(np.shape(x))

    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        low, high = self.members.family.bounds(self.members.u)
        result, inside = np.where(below == 0, np.min(low), np.max(high)), (below > 0) & (above > 0)
        log_p, log_q = np.log(below[inside]), np.log(above[inside])

        def excess(x: Floats) -> Floats:
            lower = self._log_average(self._kernels.log_cdf, x) - log_p
            return np.where(
                log_p < log_q, lower, log_q - self._log_average(self._kernels.log_sf, x)
            )

        result[inside] = invert(excess, self.members.family, 0 * log_p)
        return result

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        chosen = rng.choice(len(self.log_weights), shape, p=np.exp(self.log_weights))
        return np.asarray(
            Distribution(self.members.family, [u[chosen] for u in self.members.u]).rvs(rng=rng)
        )

    @cached_property
    @_quietly
    def _moments(self) -> tuple[float, float]:
        weights = np.exp(self.log_weights)
        mean, between = weighted_moments(self.members.mean(), weights, 2)
        return existing(mean, between + weights @ self.members.var(), 2)

    def mean(self) -> float:
        return self._moments[0]

    def var(self) -> float:
        return self._moments[1]


class FinitePosterior(ExactPosterior, Weighted):
    """A weight for each candidate."""

    def __init__(self, prior: FinitePrior) -> None:
        self.prior = prior

    @property
    def propriety(self) -> Propriety:
        if self.prior.log_masses.max() > -inf:
            return Propriety(True)
        return Propriety(
            False, "No candidate could give the belief and the data. Add one that could."
        )

    @cached_property
    def log_normaliser(self) -> float:
        return float(log_sum_exp(self.prior.log_masses))

    @cached_property
    def weights(self) -> Floats:
        """Each candidate's probability."""
        weights = np.exp(self.prior.log_masses - self.log_normaliser)
        return frozen(weights / weights.sum())

    def prior_share(self, along: Floats) -> Floats:
        """Return that of the same belief and rows over all the family, if that has a peak."""
        whole = SampleTarget(self.prior.sample)
        return whole.prior_share(along) if whole.propriety.is_proper else super().prior_share(along)

    def mode(self) -> dict[str, float]:
        best = self.prior.candidates[self.prior.log_masses.argmax()]
        best = best if self.propriety.is_proper else best * np.nan
        return dict(zip(self.prior.names, best.tolist(), strict=True))

    def marginal(self, name: str) -> Univariate:
        return Listed.of(self.prior.candidates[:, self.prior.names.index(name)], self.weights)

    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        drawn = rng.choice(self.prior.candidates, n, p=self.weights)
        return dict(zip(self.prior.names, drawn.T, strict=True))

    def _members(self, chosen: Any) -> Distribution:
        return Distribution(
            self.prior.model, self.prior.model.coordinates(self.prior.candidates[chosen].T)
        )

    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        refuse_rows(new)
        possible = self.prior.log_masses > -inf
        values, weights = applied(fn, self._members(possible)), self.weights[possible]
        if np.isnan(values).any():
            raise InputError("The function is NaN at a candidate. Make it defined for all of them.")
        return Listed.of(values, weights, weighted_moments(values, weights, 2))

    def predictive(self, new: Any = None) -> Univariate:
        refuse_rows(new)
        possible = self.prior.log_masses > -inf
        logs = self.prior.log_masses[possible] - self.prior.log_masses.max()
        return _Mixture(self._members(possible), logs - log_sum_exp(logs))
