"""Quasi-random importance sampling from an adapted multivariate t, checked by Pareto k."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from lossprior.numerics.arrays import Floats
from lossprior.numerics.progress import progress
from lossprior.numerics.sampling.fitted import fitted_mixture
from lossprior.numerics.sampling.proposals import Proposal, Source

LogDensity: TypeAlias = Callable[[Floats], Floats]
"""Maps m points, as an array of shape (m, d), to m values. NaN counts as no density."""

Adapter: TypeAlias = Callable[[Floats, Floats], Source]
"""Fits a proposal to points and their weights."""

LEAST_ESS = 4000
WORST_K = 0.7
_EVEN = 8.0  # Of the largest weight over the mean.
_STRAY = 25.0  # Of the same, past which the weights must have a variance too.
_MARGIN = 1.25  # Weights flatter their own effective size a little.
_MOST_VALUES = 2**24
_MOST_DRAWS = 2**18
BATCH = 2048
_ROUND, _POOLED = 4096, 5  # The draws between two fits of a mixture, and the rounds that it is for.
_PATIENCE = 10  # Rounds, after which a mixture has seldom improved much.
_COOLING = 0.45  # Over the root of the dimension, it wastes about a tenth of a normal's draws.
_CAP = 4.0  # Of a weight, over the root of their number.
_DEGREES = (3.0, 5.0, 10.0, 30.0, 200.0)


@lru_cache(maxsize=32)
def _sobol_normals(dimension: int, start: int, stop: int) -> Floats:
    from scipy.stats import qmc

    uniforms = qmc.Sobol(dimension, rng=dimension).random_base2((stop - 1).bit_length())
    normals = special.ndtri(uniforms[start:stop] + 2.0**-31)
    normals.flags.writeable = False
    return normals


def quasi_normals(dimension: int, start: int, stop: int) -> Floats:
    """Return a stretch of one fixed sequence of evenly spread standard normal points."""
    whole = max(1024, 1 << (stop - 1).bit_length())
    if dimension * whole > 2**19:
        return _sobol_normals.__wrapped__(dimension, start, stop)
    return _sobol_normals(dimension, 0, whole)[start:stop]


def mirrored_normals(dimension: int, count: int = 8192) -> Floats:
    """Return evenly spread normal points, each followed by its mirror image."""
    half = quasi_normals(dimension, 0, count // 2)
    return np.hstack([half, -half]).reshape(-1, dimension)


def normalised(log_weights: Floats) -> tuple[Floats, float]:
    """Return weights that sum to 1, and the log of their mean before that."""
    top = log_weights.max()
    weights = np.exp(log_weights - top)
    total = weights.sum()
    return weights / total, float(top + np.log(total / len(weights)))


def effective_size(weights: Floats) -> float:
    """Return Kish's effective sample size, for weights that sum to 1."""
    return float(1 / (weights @ weights))


def evenly(weights: Floats, count: int, offset: float = 0.5) -> Any:
    """Return the places of `count` equally likely draws, by systematic resampling."""
    return weights.cumsum()[:-1].searchsorted((np.arange(count) + offset) / count * weights.sum())


def scattered(weights: Floats, count: int) -> Any:
    """Return the same in a shuffled order, since every k-th quasi-random point is a poor sample."""
    order = np.random.default_rng(0).permutation(len(weights))
    return order[evenly(weights[order], count)]


def mean_and_covariance(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the moments of points whose weights sum to 1."""
    centre = weights @ points
    return centre, (points - centre).T * weights @ (points - centre)


def condensed(points: Floats, weights: Floats, count: int) -> Floats:
    """Return `count` equally likely points with the same mean and covariance as weighted ones."""
    few = points[scattered(weights, count)]
    centre, covariance = mean_and_covariance(points, weights)
    few = few - few.mean(0)
    root = np.linalg.cholesky(covariance)
    return centre + (root @ np.linalg.solve(np.linalg.cholesky(few.T @ few / count), few.T)).T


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


class Weighted(NamedTuple):
    """Points with weights that sum to 1, the log of the density's integral, and their source."""

    points: Floats
    weights: Floats
    log_normaliser: float
    proposal: Source

    def is_sound(self) -> bool:
        """Say whether the draws are worth 4,000, and their weights have a light enough tail.

        Pareto k ignores the tail's scale, so it says nothing where no weight stands out.
        """
        is_enough = effective_size(self.weights) >= _MARGIN * LEAST_ESS
        return is_enough and (self.largest_weight < _EVEN or pareto_k(self.weights) < WORST_K)

    @property
    def largest_weight(self) -> float:
        """The largest weight, as a multiple of the mean."""
        return float(self.weights.max() * len(self.weights))

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The method, and its measures of its own error."""
        return {
            "method": "importance sampling",
            "ess": effective_size(self.weights),
            "pareto_k": pareto_k(self.weights),
            "largest_weight": self.largest_weight,
            "n_draws": len(self.weights),
        }


def weigh(log_density: LogDensity, proposal: Source, normals: Floats) -> Weighted:
    """Return the proposal's points at these normal scores, weighted to the density."""
    points, log_proposal = proposal.points(normals)
    log_weights = np.empty(len(points))
    with progress("Importance sampling", len(points)) as advance:
        for start in range(0, len(points), BATCH):
            batch = slice(start, start + BATCH)
            log_weights[batch] = evaluated(log_density, points[batch]) - log_proposal[batch]
            advance(BATCH)
    return Weighted(points, *normalised(log_weights), proposal)


def flattened(weights: Floats, wanted: float) -> Floats:
    """Return the weights to a power below 1, if that is what it takes to rest on enough points."""
    weights = weights / weights.sum()
    while effective_size(weights) < min(wanted, np.count_nonzero(weights) / 4):
        weights = weights**0.8 / (weights**0.8).sum()
    return weights


def matched(points: Floats, weights: Floats, old: Proposal) -> Proposal:
    """Return a t with the points' moments, drawn toward the old one if they are few."""
    (centre, spread), count = mean_and_covariance(points, weights), effective_size(weights)
    trust = count / (count + old.size**2 / 4 + 5)
    root: Any = np.linalg.cholesky(trust * spread + (1 - trust) * old.root @ old.root.T)
    return Proposal(centre, root, 10.0)


def _refitted(pilot: Weighted, old: Proposal) -> Proposal:
    """Return the t that suits the pilot's weighted points best."""
    points, weights, size = pilot.points, pilot.weights, old.size
    flat = flattened(weights, 4 * size + 20)
    fit = matched(points, flat, old)
    centre, root = fit.centre, fit.root
    squared = Proposal(centre, root, old.df).squared_radius(points)

    def second_moment(option: tuple[float, float]) -> Any:
        df, scale = option
        return flat @ (
            weights
            * np.exp(log_old - Proposal(centre, root * scale, df).at_radius(squared / scale**2))
        )

    log_old = old.at_radius(old.squared_radius(points))
    options = [(df, scale) for df in _DEGREES for scale in ((1 - 1 / df) ** 0.5, 1.0)]
    df, scale = min(options, key=second_moment)
    return Proposal(centre, root * scale, df)


def _loads(found: Weighted) -> Floats:
    """Return weights to fit a proposal to, which add up to what the round is worth.

    They are for a power of the density a little below 1, so that a proposal spreads into the wide,
    low regions that it has hardly seen. The largest are truncated (Ionides 2008, JCGS 17).
    """
    (points, weights, _, proposal), size = found, found.points.shape[1]
    if hasattr(proposal, "log_density"):
        logs, held = np.log(weights), weights > 0
        cooling = _COOLING / (size + 1) ** 0.5
        logs[held] -= cooling * (logs[held] + proposal.log_density(points[held]))
        weights = normalised(logs)[0]
    capped = np.minimum(weights, _CAP / len(weights) ** 0.5)
    return flattened(capped, 30 * size + 100) * effective_size(capped / capped.sum())


def _joined(rounds: list[Weighted]) -> Weighted:
    """Return several rounds' draws as one set, each with the weight from its own proposal."""
    logs = [np.log(len(each.weights) * each.weights) + each.log_normaliser for each in rounds]
    points = np.vstack([each.points for each in rounds])
    return Weighted(points, *normalised(np.concatenate(logs)), rounds[-1].proposal)


def importance_sample(
    log_density: LogDensity,
    centre: Floats,
    root: Floats,
    adapt: Adapter | None = None,
    most: int | None = None,
) -> Weighted:
    """Return the best draws that an adapted proposal gives, which may not be sound."""
    size = len(centre)
    proposal, efficiency = Proposal(centre, root, 10.0 if size < 30 else 200.0), 0.0
    count = 512 if size < 16 else max(1024, 32 * size)
    for attempt in range(6):
        normals = quasi_normals(size + 1, attempt * count, (attempt + 1) * count)
        pilot = weigh(log_density, proposal, normals)
        if not np.isfinite(pilot.log_normaliser):
            return pilot
        before, efficiency = efficiency, effective_size(pilot.weights) / count
        proposal = _refitted(pilot, proposal)
        if efficiency > 0.5 or (efficiency < 1.2 * before and (efficiency > 0.1 or size >= 30)):
            break
    if size >= 30 and adapt is None:
        is_hopeless = max(efficiency, before) < 0.02
        return pilot if is_hopeless else _extended(log_density, proposal, _MOST_DRAWS)
    if efficiency > 0.15 and adapt is None:
        pilot = _extended(log_density, proposal, 2**15, persist=False)
        # A few large weights from one t may be the near end of a tail that bends away from it.
        if pilot.is_sound() and (pilot.largest_weight < _STRAY or pareto_k(pilot.weights) < 0.5):
            return pilot
    return by_mixture(log_density, pilot, adapt, most)


def by_mixture(
    log_density: LogDensity,
    pilot: Weighted | list[Weighted],
    adapt: Adapter | None = None,
    most: int | None = None,
) -> Weighted:
    """Return about `most` draws at most, perhaps unsound, from mixtures that start from a pilot's.

    Each round's mixture is fitted to the rounds before it, so its own draws are fair ones. The
    answer is the longest run of the latest rounds that is sound.
    """
    rounds = pilot if isinstance(pilot, list) else [pilot]
    first, size, drawn, best = len(rounds), rounds[0].points.shape[1], 0, 0.0
    loads: list[Floats] = []
    # A caller supplies a proposal because chains do badly on its density, so persist with it.
    most = min(most or _MOST_DRAWS * (8 if adapt else 1), _MOST_VALUES // size)
    while drawn < most and np.count_nonzero(rounds[-1].weights > 0) >= 8 * size:
        loads += map(_loads, rounds[len(loads) :])
        points = np.vstack([each.points for each in rounds[-_POOLED:]])
        weights = np.concatenate(loads[-_POOLED:])
        mixture = (adapt or fitted_mixture)(points, weights / weights.sum())
        count = _ROUND * max(drawn // (4 * _ROUND), 1)
        rounds.append(weigh(log_density, mixture, quasi_normals(size + 1, drawn, drawn + count)))
        for start in range(first, len(rounds)):
            if (found := _joined(rounds[start:])).is_sound():
                return found
        drawn, best = drawn + count, max(best, effective_size(rounds[-1].weights) / count)
        if len(rounds) - first >= _PATIENCE and not best * most > 2 * LEAST_ESS:
            break
    return _joined(rounds[-_POOLED:])


def _extended(
    log_density: LogDensity, proposal: Source, most: int, persist: bool = True
) -> Weighted:
    """Draw until the weights are sound, or it is plain that `most` draws would not make them so."""
    size = proposal.size
    most = min(most, _MOST_VALUES // size)
    result = weigh(log_density, proposal, quasi_normals(size + 1, 0, 6144))
    while True:
        count, ess = len(result.weights), effective_size(result.weights)
        needed = count * 1.5 * LEAST_ESS / ess if ess < _MARGIN * LEAST_ESS else 2 * count
        # More draws would hardly mend a heavy tail, and a mixture would need fewer.
        is_lopsided = not persist and (ess >= _MARGIN * LEAST_ESS or needed > most / 2)
        if result.is_sound() or is_lopsided or not needed < 2 * most or count >= most:
            return result
        stop = min(-int(-needed // 1024) * 1024, 4 * count, most)
        more = weigh(log_density, proposal, quasi_normals(size + 1, count, stop))
        result = _joined([result, more])
