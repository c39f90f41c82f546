"""Weighted draws from any density on R^d: by importance sampling, or failing that by NUTS."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.numerics import importance
from lossprior.numerics.arrays import Floats
from lossprior.numerics.ascent import by_differences
from lossprior.numerics.importance import LogDensity, Proposal, evaluated, normalised
from lossprior.numerics.nuts import WithGradient, nuts

METHODS = ("importance", "nuts")
_MOST_FRESH_VALUES = 2**24


@dataclass(frozen=True, eq=False)
class Draws:
    """Points of shape (m, d), with weights that sum to 1, worth at least 4,000 independent draws.

    `proposal` is where importance draws came from, and is None for a Markov chain's. If the
    density was sampled in other coordinates, `transform` maps the `sampled` points back.
    """

    sampled: Floats
    weights: Floats
    diagnostics: dict[str, Any]
    log_density: LogDensity
    proposal: Proposal | None = None
    known_log_normaliser: float | None = None
    transform: Callable[[Floats], Floats] = np.asarray

    @cached_property
    def points(self) -> Floats:
        """The draws."""
        return self.transform(self.sampled)

    @cached_property
    @np.errstate(all="ignore")
    def log_normaliser(self) -> float:
        """The log of the density's integral; for a chain, by bridge sampling."""
        if self.known_log_normaliser is not None:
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
            above = np.mean(1 / (1 + np.exp(estimate - outer)))
            estimate += np.log(
                above / np.average(1 / (1 + np.exp(inner - estimate)), None, weights)
            )
        return float(estimate)

    @np.errstate(all="ignore")
    def resample(self, n: int, rng: np.random.Generator) -> Floats:
        """Return `n` equally weighted points, from a larger pool if few would be distinct."""
        points, weights = self.sampled, self.weights
        wanted = int(2 * n * len(weights) / importance.effective_size(weights))
        wanted = min(wanted, _MOST_FRESH_VALUES // (points.shape[1] + 1))
        if self.proposal is not None and wanted > len(weights):
            normals = rng.standard_normal((wanted, points.shape[1] + 1))
            points, weights, *_ = importance.weigh(self.log_density, self.proposal, normals)
        order = rng.permutation(len(weights))
        rungs = (rng.random() + rng.permutation(n)) / max(n, 1)
        chosen = order[np.cumsum(weights[order])[:-1].searchsorted(rungs, "right")]
        return self.transform(points[chosen])


@np.errstate(all="ignore")
def sample_density(
    log_density: LogDensity,
    mode: Floats,
    covariance: Floats,
    *,
    gradient: WithGradient | None = None,
    stand_in: Callable[[], WithGradient | None] = lambda: None,
    method: str | None = None,
) -> Draws:
    """Return draws from a proper density, the same on every run, or raise `ConvergenceError`.

    Parameters
    ----------
    log_density
        Unnormalised; it maps an array of shape (m, d) to m values.
    mode, covariance
        A normal approximation, which may be rough.
    gradient
        The value and the gradient at one point, for NUTS. By default it is found by differences.
    stand_in
        Returns a cheaper density close to this one, on which NUTS runs before its draws are
        weighted to the true one.
    method
        "importance" or "nuts"; by default the first, and the second if its checks fail.

    Examples
    --------
    >>> draws = sample_density(lambda x: 3 * x[:, 0] - np.exp(x[:, 0]), np.ones(1), np.eye(1))
    >>> round(float(draws.weights @ np.exp(draws.points[:, 0])), 2)
    3.0
    """
    root = np.linalg.cholesky(covariance)
    if method != "nuts":
        found = importance.importance_sample(log_density, mode, root)
        if found is not None:
            kept = found.weights > 1e-14
            points, weights = found.points[kept], found.weights[kept]
            return Draws(
                points,
                weights,
                found.diagnostics,
                log_density,
                found.proposal,
                found.log_normaliser,
            )
        if method == "importance":
            raise ConvergenceError(
                "Importance sampling failed its checks on this posterior. Leave method out, so "
                "that NUTS can take over."
            )
    cheaper = stand_in()
    if cheaper is not None and (draws := _reweighted(log_density, cheaper, mode, root)):
        return draws
    steps = 1e-3 * root.diagonal()
    chains = nuts(
        gradient or (lambda point: by_differences(log_density, point, steps, False)[:2]), mode, root
    )
    points = chains.points.reshape(-1, len(mode))
    return Draws(points, np.full(len(points), 1 / len(points)), chains.diagnostics, log_density)


def _reweighted(
    log_density: LogDensity, cheaper: WithGradient, mode: Floats, root: Floats
) -> Draws | None:
    def log_ratios(points: Floats) -> Floats:
        return evaluated(log_density, points) - [cheaper(point)[0] for point in points]

    trial = log_ratios(mode + importance.quasi_normals(len(mode), 0, 128) @ root.T)
    if not trial.var() < 0.7:
        return None
    chains = nuts(cheaper, mode, root, importance.LEAST_ESS * np.exp(1.3 * trial.var()))
    points = chains.points.reshape(-1, len(mode))
    weights = normalised(log_ratios(points))[0]
    ess = chains.diagnostics["ess"] * importance.effective_size(weights) / len(weights)
    shape = importance.pareto_k(weights)
    if not (ess >= importance.LEAST_ESS and shape < importance.WORST_K):
        return None
    return Draws(points, weights, chains.diagnostics | {"ess": ess, "pareto_k": shape}, log_density)
