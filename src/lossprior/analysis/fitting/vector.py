"""The best fits of the vector families, which are weighted shares and moments."""

from abc import abstractmethod
from functools import cached_property
from math import log, pi
from typing import Any

import numpy as np
from scipy.special import xlogy

from lossprior.analysis.fitting.base import Fit, Influence, Resampler
from lossprior.beliefs.records import Records
from lossprior.beliefs.vector import moments_of
from lossprior.errors import ImproperError, InputError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.many_peaks import Peaks
from lossprior.priors.categorical import CategoricalPrior
from lossprior.priors.multivariate_normal import NormalVectorPrior

_N_BELIEF_ATOMS = 1000


class VectorFit(Fit, Resampler):
    """A fit in closed form, which is its own resampler."""

    records = Records.exactly()
    has_spread = False

    @property
    def escape(self) -> str | None:
        return None

    @property
    def is_smooth(self) -> bool:
        return True

    def row_values(self) -> Floats:
        raise InputError("These rows are too few to be checked on their own. Add more.")

    def resampler(self) -> Resampler:
        return self

    @abstractmethod
    def simulated_losses(self, draws: list[Floats], n: int, rng: np.random.Generator) -> Floats:
        """Return the log-likelihood lost by sharing a fit with n rows, drawn from each member."""


def _settled(points: Floats) -> Peaks:
    return Peaks(points, np.zeros(len(points)), np.ones(len(points), dtype=bool))


def _best_of_counts(counts: Floats) -> Any:
    return xlogy(counts, counts / counts.sum(-1, keepdims=True)).sum(-1)


class CategoricalFit(VectorFit):
    """The shares of Mn."""

    def __init__(self, prior: CategoricalPrior, rough: bool = False) -> None:
        self.prior, self._shares = prior, np.array(list((prior.belief or {}).values()))
        self._totals = self._shares * (prior.c + prior.n)
        self.counts = self._totals[self._totals > 0]
        self.log_likelihood = float(_best_of_counts(self.counts))

    @property
    def rank(self) -> int:
        return len(self._shares) - 1

    @property
    def parameters(self) -> dict[str, float]:
        return dict(zip(self.prior.names, self._shares.tolist(), strict=True))

    def influence(self) -> Influence:
        # The family holds every distribution on its categories, so the two variances are equal.
        scores = np.full((1, len(self.counts)), self.counts.sum() ** -0.5)
        return Influence(scores, self.counts, np.ones((1, 1)))

    def refit(self, counts: Floats) -> Peaks:
        shares = np.zeros((len(counts), len(self._shares)))
        shares[:, self._totals > 0] = counts / counts.sum(1, keepdims=True)
        return _settled(shares)

    def simulated_losses(self, draws: list[Floats], n: int, rng: np.random.Generator) -> Floats:
        counts = rng.multinomial(n, np.transpose(draws / np.sum(draws, axis=0))).astype(float)
        pooled = _best_of_counts(counts + self._totals)
        return self.log_likelihood + _best_of_counts(counts) - pooled


def _best_of_normal(total: float, cov: Floats) -> Any:
    return -total / 2 * (np.linalg.slogdet(cov)[1] + cov.shape[-1] * (1 + log(2 * pi)))


class NormalVectorFit(VectorFit):
    """The mean and the covariance of Mn."""

    def __init__(self, prior: NormalVectorPrior, rough: bool = False) -> None:
        assert prior.belief is not None
        self.prior, self._belief, self._total = prior, prior.belief, prior.c + prior.n
        self._mean, self._cov = self._belief.mean(), self._belief.cov()
        sd = np.sqrt(self._cov.diagonal())
        if not (sd.all() and np.linalg.eigvalsh(self._cov / sd / sd[:, None])[0] > 1e-13):
            raise ImproperError("The rows have no spread in some direction. Add rows, or a belief.")
        self.log_likelihood = float(_best_of_normal(self._total, self._cov))
        self._upper = np.triu_indices(len(sd))

    @property
    def rank(self) -> int:
        return len(self.prior.names)

    @property
    def parameters(self) -> dict[str, float]:
        values = [*self._mean.tolist(), *self._cov[self._upper].tolist()]
        return dict(zip(self.prior.names, values, strict=True))

    @cached_property
    def _atoms(self) -> tuple[Floats, Floats]:
        """Rows less the mean, and their worth. Draws with its exact moments stand for a belief."""
        belief, size = self._belief, len(self._mean)
        rows, weights = belief.rows.reshape(-1, size), belief.weights
        if belief.c:
            count, (mean, cov) = max(_N_BELIEF_ATOMS, 10 * size), moments_of(belief.distribution)
            drawn = belief.distribution.rvs(size=count, random_state=np.random.default_rng(0))
            drawn = np.reshape(drawn, (count, size))
            sizes, axes = np.linalg.eigh(cov)
            standard = np.linalg.svd(drawn - drawn.mean(0), full_matrices=False)[0] * count**0.5
            rows = np.vstack([rows, mean + standard * np.sqrt(sizes.clip(0)) @ axes.T])
            weights = np.append(weights, np.full(count, belief.c / count))
        return rows - self._mean, weights * (self._total / belief.total)

    @property
    def counts(self) -> Floats:  # type: ignore[override]
        """How many observations each atom is worth."""
        return self._atoms[1]

    def influence(self) -> Influence:
        z = np.linalg.solve(np.linalg.cholesky(self._cov), self._atoms[0].T)
        (i, j), size = self._upper, self.rank
        same = (i == j)[:, None]
        scores = np.vstack([z, (z[i] * z[j] - same) / np.sqrt(1 + same)]) / self._total**0.5
        return Influence(scores, self.counts, np.eye(size))

    def refit(self, counts: Floats) -> Peaks:
        (i, j), rows = self._upper, self._atoms[0]
        shares = counts / counts.sum(1, keepdims=True)
        means = shares @ rows
        squares = np.array([(rows.T * each @ rows)[i, j] for each in shares])
        return _settled(np.hstack([self._mean + means, squares - means[:, i] * means[:, j]]))

    def simulated_losses(self, draws: list[Floats], n: int, rng: np.random.Generator) -> Floats:
        member, size = self.prior.member(draws), len(self._mean)
        roots = np.linalg.cholesky(member.cov())
        x = rng.standard_normal((len(roots), n, size)) @ roots.swapaxes(1, 2)
        centre = x.mean(1, keepdims=True)
        cov = (x - centre).swapaxes(1, 2) @ (x - centre) / n
        gap, share = centre + member.mean()[:, None] - self._mean, n / (self._total + n)
        pooled = share * cov + (1 - share) * (self._cov + share * gap.swapaxes(1, 2) * gap)
        best = self.log_likelihood + _best_of_normal(n, cov)
        return best - _best_of_normal(self._total + n, pooled)
