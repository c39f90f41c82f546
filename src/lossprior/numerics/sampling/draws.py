"""Weighted draws from a density on R^d, and chains' draws that are weighted to one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from lossprior.errors import ConvergenceError, Declined
from lossprior.numerics.arrays import Floats
from lossprior.numerics.progress import progress
from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.chains import Chains
from lossprior.numerics.sampling.hmc import WithGradients, hmc
from lossprior.numerics.sampling.importance import LogDensity, evaluated, normalised
from lossprior.numerics.sampling.proposals import Proposal, Source

_MOST_FRESH_VALUES = 2**24
_WORST_SPREAD = 1.5  # Of a stand-in's error: its weights then keep a tenth of the draws' worth.
_WORST_BRIDGE = 0.2  # The standard error of a log normaliser.


@dataclass(frozen=True, eq=False)
class Draws:
    """Points of shape (m, d), with weights that sum to 1, worth at least 4,000 independent draws.

    `proposal` is where importance draws came from, and is None for a Markov chain's. If the
    density was sampled in other coordinates, `transform` maps the `sampled` points back. Where a
    hierarchy's effects were sampled too, `effects` has equally likely points and the effects at
    them, and there is no `log_density`.
    """

    sampled: Floats
    weights: Floats
    diagnostics: dict[str, Any]
    log_density: LogDensity | None
    proposal: Source | None = None
    known_log_normaliser: float | None = None
    transform: Callable[[Floats], Floats] = np.asarray
    effects: tuple[Floats, list[Floats]] | None = None
    reaches_tails: bool = False  # Whether the proposal was spread far enough for small chances.

    @classmethod
    def of_weighted(cls, found: importance.Weighted, log_density: LogDensity) -> "Draws":
        """Return importance draws, less those with no weight to speak of."""
        kept = found.weights > 1e-18
        points, weights = found.points[kept], found.weights[kept]
        return cls(
            points, weights, found.diagnostics, log_density, found.proposal, found.log_normaliser
        )

    @classmethod
    def of_chains(cls, chains: Chains, log_density: LogDensity) -> "Draws":
        """Return all the chains' draws, equally weighted."""
        points = chains.points.reshape(-1, chains.points.shape[-1])
        return cls(points, np.full(len(points), 1 / len(points)), chains.diagnostics, log_density)

    @cached_property
    def points(self) -> Floats:
        """The draws."""
        return self.transform(self.sampled)

    @cached_property
    @np.errstate(all="ignore")
    def log_normaliser(self) -> float | None:
        """The log of the integral; for a chain, by Meng and Wong's (1996) bridge sampling."""
        if self.known_log_normaliser is not None or self.log_density is None:
            return self.known_log_normaliser
        half = len(self.sampled) // 2
        fitted, held, weights = self.sampled[:half], self.sampled[half:], self.weights[half:]
        root = np.linalg.cholesky(np.atleast_2d(np.cov(fitted.T)))
        bridge = Proposal(fitted.mean(0), root, 40.0)
        fresh, log_bridge = bridge.points(importance.quasi_normals(len(root) + 1, 0, half))
        outer = evaluated(self.log_density, fresh) - log_bridge
        inner = self.log_density(held) - bridge.at_radius(bridge.squared_radius(held))
        estimate = float(np.median(inner))
        for _ in range(100):
            above, below = special.expit(outer - estimate), special.expit(estimate - inner)
            estimate += np.log(above.mean() / np.average(below, None, weights))
        # Frühwirth-Schnatter's approximation, with the held draws worth half the whole.
        worth = self.diagnostics.get("ess", len(self.sampled)) / 2
        squared = above.var() / above.mean() ** 2 / half + below.var() / below.mean() ** 2 / worth
        if not squared < _WORST_BRIDGE**2:
            raise ConvergenceError(
                "This distribution is too far from normal for its draws to give the normalising "
                "constant. Add a belief, raise c, or simplify the model."
            )
        return float(estimate)

    @np.errstate(all="ignore")
    def resample(self, n: int, rng: np.random.Generator) -> Floats:
        """Return `n` equally weighted points, from a larger pool if few would be distinct."""
        points, weights = self.sampled, self.weights
        wanted = int(2 * n * len(weights) / importance.effective_size(weights))
        wanted = min(wanted, _MOST_FRESH_VALUES // (points.shape[1] + 1))
        if self.proposal and self.log_density and wanted > 1.25 * len(weights):
            normals = rng.standard_normal((wanted, points.shape[1] + 1))
            points, weights, *_ = importance.weigh(self.log_density, self.proposal, normals)
        order = rng.permutation(len(weights))
        rungs = (rng.random() + rng.permutation(n)) / max(n, 1)
        chosen = order[np.cumsum(weights[order])[:-1].searchsorted(rungs, "right")]
        return self.transform(points[chosen])


def by_weighted_surrogate(
    log_density: LogDensity, stand_in: WithGradients, mode: Floats, root: Floats, reach: int
) -> Draws:
    """Return chains' draws from a density close to this one, weighted to it."""
    wanted = 1.02 * importance.LEAST_ESS
    trial = mode + importance.quasi_normals(len(mode), 0, 32) @ root.T
    gaps = evaluated(log_density, trial) - stand_in(trial)[0]
    is_hopeless = np.ptp(np.quantile(gaps, [0.16, 0.84])) > 2 * _WORST_SPREAD
    for _ in range(0 if is_hopeless else 2):
        chains = hmc(stand_in, mode, root, wanted, reach)
        points = chains.points.reshape(-1, len(mode))
        weights, shape = _weights(log_density, stand_in, points)
        added = weights @ weights - 1 / len(points)  # To the variance of a mean.
        ess = float(1 / (1 / chains.diagnostics["ess"] + added))
        if not (shape < importance.WORST_K and ess > importance.LEAST_ESS / 4):
            break
        if ess >= importance.LEAST_ESS:
            measures = chains.diagnostics | {"ess": ess, "pareto_k": shape}
            return Draws(points, weights, measures, log_density)
        wanted = 1.2 * chains.diagnostics["ess"] * importance.LEAST_ESS / ess
    raise Declined("The quick surrogate is too far from the posterior.")


def _weights(
    log_density: LogDensity, stand_in: WithGradients, points: Floats
) -> tuple[Floats, float]:
    """Return weights that remove the stand-in's error, and their Pareto k."""

    def log_ratios(chosen: Floats) -> Floats:
        parts = []
        with progress("Weighting the draws", len(chosen)) as advance:
            for part in np.array_split(chosen, 1 + len(chosen) // 64):
                parts.append(evaluated(log_density, part) - stand_in(part)[0])
                advance(len(part))
        return np.concatenate(parts)

    spread = log_ratios(points[:: len(points) // 48]).std()
    if not spread < _WORST_SPREAD:
        return np.full(len(points), 1 / len(points)), np.inf
    chosen = slice(None, None, stride_for(spread, len(points)))
    ratios = normalised(log_ratios(points[chosen]))[0]
    shape = importance.pareto_k(ratios) if spread > 1e-3 else 0.0
    return partly_weighted(len(points), chosen, ratios), shape


def stride_for(spread: float, count: int) -> int:
    """Return how many draws one weight may stand for, given the sd of the log weights."""
    return int(np.clip(1 / (3.5 * spread + 1e-9), 1, count // 256))  # Keeps the weights positive.


def partly_weighted(count: int, chosen: slice, ratios: Floats) -> Floats:
    """Return weights for `count` draws, where only the `chosen` have been weighed, to `ratios`.

    Each one's departure from the mean is counted for the others too.
    """
    weights = np.ones(count)
    weights[chosen] = np.maximum(1 + count * (ratios - 1 / len(ratios)), 0)
    return weights / weights.sum()
