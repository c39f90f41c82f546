"""Quasi-random importance sampling from an adapted multivariate t, checked by Pareto k."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from math import lgamma, log, pi
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from lossprior.numerics.arrays import Floats
from lossprior.numerics.progress import progress
from lossprior.symbolic.stable import softplus

LogDensity: TypeAlias = Callable[[Floats], Floats]
"""Maps m points, as an array of shape (m, d), to m values. NaN counts as no density."""

LEAST_ESS = 4000
WORST_K = 0.7
_AIM = 6000
_MOST_DRAWS = 2**18
_BATCH = 2048
_DEGREES = (3.0, 5.0, 10.0, 30.0, 200.0)
_GUARD, _GUARD_DF = 0.15, 2.0


@lru_cache(maxsize=32)
def _sobol_normals(dimension: int, log_count: int) -> Floats:
    from scipy.stats import qmc

    uniforms = qmc.Sobol(dimension, rng=dimension).random_base2(log_count)
    normals = special.ndtri(uniforms + 2.0**-31)
    normals.flags.writeable = False
    return normals


def quasi_normals(dimension: int, start: int, stop: int) -> Floats:
    """Return a stretch of one fixed sequence of evenly spread standard normal points."""
    log_count = max(10, (stop - 1).bit_length())
    make = _sobol_normals if dimension << log_count <= 2**19 else _sobol_normals.__wrapped__
    return make(dimension, log_count)[start:stop]


def normalised(log_weights: Floats) -> tuple[Floats, float]:
    """Return weights that sum to 1, and the log of their mean before that."""
    top = log_weights.max()
    weights = np.exp(log_weights - top)
    total = weights.sum()
    return weights / total, float(top + np.log(total / len(weights)))


def effective_size(weights: Floats) -> float:
    """Return Kish's effective sample size, for weights that sum to 1."""
    return float(1 / (weights @ weights))


def pareto_k(weights: Floats) -> float:
    """Return the shape of the weights' upper tail; above 0.7 their averages cannot be trusted.

    The estimate is Zhang and Stephens's, with the weak prior of Pareto smoothed importance
    sampling.
    """
    count = int(min(len(weights) / 5, 3 * len(weights) ** 0.5))
    top = np.sort(np.partition(weights, -count - 1)[-count - 1 :])
    excess = top[1:] - top[0]
    quartile = excess[int(count / 4 + 0.5) - 1]
    if not quartile > 1e-12 * top[-1]:
        return 0.0 if top[-1] < 2 * top[0] else np.inf
    size = 30 + int(count**0.5)
    grid = 1 / excess[-1] + (1 - np.sqrt(size / (np.arange(size) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, None] * excess).mean(1)
    chosen = grid @ normalised(count * (np.log(-grid / shapes) - shapes - 1))[0]
    return float((count * np.log1p(-chosen * excess).mean() + 5) / (count + 10))


def evaluated(log_density: LogDensity, points: Floats) -> Floats:
    """Return the log-density, with minus infinity where it is not a finite number."""
    values = log_density(points)
    return np.where(np.isfinite(values), values, -np.inf)


@lru_cache(maxsize=8)
def _stretches(df: float) -> tuple[Floats, Floats]:
    """Return normal scores, and the log of the factor that makes a normal point a mixture's."""
    logs = np.linspace(-4, 14, 7201)
    parts = [(share, each, each * np.exp(-2 * logs)) for share, each in _mixture(df)]
    below = sum(share * special.chdtrc(each, x) for share, each, x in parts)
    above = sum(share * special.chdtr(each, x) for share, each, x in parts)
    scores = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    return scores[np.abs(scores) < 8], logs[np.abs(scores) < 8]


def _mixture(df: float) -> tuple[tuple[float, float], ...]:
    return (1 - _GUARD, df), (_GUARD, _GUARD_DF)


@dataclass(frozen=True)
class Proposal:
    """A multivariate t whose scale matrix is `root @ root.T`, with `root` lower triangular.

    A share of it has far heavier tails, which bounds the weights where a pilot run saw nothing.
    """

    centre: Floats
    root: Floats
    df: float

    def points(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return points and their log-density, from normal scores with one column to spare."""
        stretch = np.exp(np.interp(normals[:, 0], *_stretches(self.df)))
        standard = normals[:, 1:] * stretch[:, None]
        return self.centre + standard @ self.root.T, self.at_radius((standard**2).sum(1))

    def squared_radius(self, points: Floats) -> Floats:
        """Return each point's squared Mahalanobis distance from the centre."""
        return (((points - self.centre) @ np.linalg.inv(self.root).T) ** 2).sum(1)

    def at_radius(self, squared: Floats) -> Floats:
        """Return the log-density at squared Mahalanobis distances."""
        size = len(self.centre)
        bulk, guard = (
            log(share)
            - size / 2 * log(df * pi)
            + lgamma((df + size) / 2)
            - lgamma(df / 2)
            - (df + size) / 2 * np.log1p(squared / df)
            for share, df in _mixture(self.df)
        )
        return bulk + softplus(guard - bulk) - np.log(self.root.diagonal()).sum()


class Weighted(NamedTuple):
    """Points with weights that sum to 1, the log of the density's integral, and their source."""

    points: Floats
    weights: Floats
    log_normaliser: float
    proposal: Proposal

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The method, and its measures of its own error."""
        return {
            "method": "importance sampling",
            "ess": effective_size(self.weights),
            "pareto_k": pareto_k(self.weights),
            "n_draws": len(self.weights),
        }


def weigh(log_density: LogDensity, proposal: Proposal, normals: Floats) -> Weighted:
    """Return the proposal's points at these normal scores, weighted to the density."""
    points, log_proposal = proposal.points(normals)
    log_weights = np.empty(len(points))
    with progress("Importance sampling", len(points)) as advance:
        for start in range(0, len(points), _BATCH):
            batch = slice(start, start + _BATCH)
            log_weights[batch] = evaluated(log_density, points[batch]) - log_proposal[batch]
            advance(_BATCH)
    return Weighted(points, *normalised(log_weights), proposal)


def _refitted(pilot: Weighted) -> Proposal:
    """Return the t that suits the pilot's weighted points best."""
    points, weights, _, old = pilot
    size, flattened = points.shape[1], weights
    while effective_size(flattened) < min(4 * size + 20, np.count_nonzero(weights) / 4):
        flattened = flattened**0.7 / (flattened**0.7).sum()
    centre, count = flattened @ points, effective_size(flattened)
    spread = (points - centre).T * flattened @ (points - centre)
    trust = count / (count + size**2 / 4 + 5)
    root = np.linalg.cholesky(trust * spread + (1 - trust) * old.root @ old.root.T)
    squared = Proposal(centre, root, old.df).squared_radius(points)

    def second_moment(option: tuple[float, float]) -> float:
        df, scale = option
        return flattened @ (
            weights
            * np.exp(log_old - Proposal(centre, root * scale, df).at_radius(squared / scale**2))
        )

    log_old = old.at_radius(old.squared_radius(points))
    options = [(df, scale) for df in _DEGREES for scale in ((1 - 1 / df) ** 0.5, 1.0)]
    df, scale = min(options, key=second_moment)
    return Proposal(centre, root * scale, df)


def importance_sample(log_density: LogDensity, centre: Floats, root: Floats) -> Weighted | None:
    """Return draws worth over 4,000 independent ones, or None if no t proposal gives them."""
    size = len(centre)
    proposal, efficiency = Proposal(centre, root, 10.0 if size < 30 else 200.0), 0.0
    count = 512 if size < 16 else 1024
    for attempt in range(6):
        normals = quasi_normals(size + 1, attempt * count, (attempt + 1) * count)
        pilot = weigh(log_density, proposal, normals)
        if not np.isfinite(pilot.log_normaliser):
            return None
        before, efficiency = efficiency, effective_size(pilot.weights) / count
        proposal = _refitted(pilot)
        if efficiency > 0.5 or (efficiency < 1.2 * before and (efficiency > 0.1 or size >= 30)):
            break
    if max(efficiency, before) < 0.02:
        return None

    first = _extended(log_density, proposal, 2**15)
    if _is_sound(first):
        return first
    # A long run shows the tails, so a second proposal fitted to it often succeeds.
    refitted = _refitted(first)
    second = _extended(log_density, replace(refitted, df=min(refitted.df, 5.0 + size)), _MOST_DRAWS)
    return second if _is_sound(second) else None


def _is_sound(result: Weighted) -> bool:
    return effective_size(result.weights) >= 0.85 * _AIM and pareto_k(result.weights) < WORST_K


def _extended(log_density: LogDensity, proposal: Proposal, most: int) -> Weighted:
    """Draw until the weights are sound, or it is plain that `most` draws would not make them so."""
    size = len(proposal.centre)
    result = weigh(log_density, proposal, quasi_normals(size + 1, 0, 6144))
    while True:
        count, ess = len(result.weights), effective_size(result.weights)
        needed = count * _AIM / ess if ess < _AIM * 0.85 else 2 * count
        if _is_sound(result) or not needed < 2 * most or count >= most:
            return result
        stop = min(-int(-needed // 1024) * 1024, 4 * count, most)
        more = weigh(log_density, proposal, quasi_normals(size + 1, count, stop))
        logs = [np.log(len(p.weights) * p.weights) + p.log_normaliser for p in (result, more)]
        points = np.vstack([result.points, more.points])
        result = Weighted(points, *normalised(np.concatenate(logs)), proposal)
