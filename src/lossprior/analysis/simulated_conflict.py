"""The disagreement between a belief and data that were drawn from its own prior."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lossprior.analysis.fitting.base import Fit
from lossprior.analysis.fitting.choose import without_chains
from lossprior.analysis.fitting.one_sample import SampleFit, climb, heights_in
from lossprior.analysis.fitting.regression import RegressionFit
from lossprior.analysis.fitting.regression_batch import Batch, longest, own_slopes
from lossprior.analysis.fitting.vector import VectorFit
from lossprior.beliefs.records import Records
from lossprior.catalogue.member import Distribution
from lossprior.errors import ConvergenceError
from lossprior.inference.internals import Internals
from lossprior.inference.sample.space import Space
from lossprior.models.regression.derivatives import Derivatives
from lossprior.models.regression.forms import forms
from lossprior.models.regression.rows import Predictors
from lossprior.models.sums import row_sum
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import positive_inverse
from lossprior.numerics.optimise.many_peaks import Heights, Peaks, Slopes, ascend_all
from lossprior.priors.construction import Settings
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import RegressionPrior

N_SIMULATIONS = 2000
_TOLERANCE = 0.03  # In standard deviations, which leaves the statistic good to 0.001.
_MOST_ROWS = 40  # One sample's statistic hardly changes its distribution with more.
_MOST_WORK = 2e5  # A regression's records times its parameters squared.
_MOST_VECTOR_PARAMETERS = 300
_KEPT: "WeakKeyDictionary[SamplePrior, dict[Any, Floats | None]]" = WeakKeyDictionary()


def _seen(records: Records) -> Floats:
    """Return each row's weight, or 0 if it is only a bound and so says little."""
    return records.weights * ((records.low > -np.inf) & (records.high < np.inf))


def _statistics(simulate: Callable[[], Floats | None]) -> Floats | None:
    """Return twice the losses in order. A sample too extreme to fit counts as the most extreme."""
    try:
        lost = simulate()
    except ConvergenceError:
        return None
    if lost is None or (failed := ~np.isfinite(lost)).mean() > 0.2:
        return None
    return np.sort(2 * np.where(failed, lost[~failed].max(), lost))


def simulate(prior: Any, fit: Fit, data: Any, is_pull: bool, found: float) -> Floats | None:
    """Return sorted statistics for data like these, or None if the prior cannot give any.

    With `is_pull`, the statistic is the belief's share of the loss, scaled up to the whole. Its
    tail is then too long to extend, so there are more of them if the one `found` is far out.
    """
    if isinstance(fit, SampleFit):
        few = _for_sample(prior, fit, data, is_pull, N_SIMULATIONS)
        is_far = is_pull and few is not None and found > few[-10]
        return _for_sample(prior, fit, data, is_pull, 8 * N_SIMULATIONS) if is_far else few
    if isinstance(fit, RegressionFit):
        return _for_regression(prior, fit, data, is_pull)
    assert isinstance(fit, VectorFit)
    solution, rng = without_chains(prior.with_rate(1.0)), np.random.default_rng(0)
    n = int(np.clip(round(data.n), 1, _MOST_ROWS + fit.rank))
    if not solution.propriety.is_proper or fit.rank > _MOST_VECTOR_PARAMETERS:
        return None
    draws = list(solution.sample(N_SIMULATIONS, rng).values())
    return _statistics(lambda: fit.simulated_losses(draws, n, rng))


def _for_sample(
    prior: SamplePrior, fit: SampleFit, data: SamplePrior, is_pull: bool, count: int
) -> Floats | None:
    least = 1 if is_pull else len(prior.names)
    n = int(np.clip(round(_seen(data.records).sum()), least, _MOST_ROWS))
    kept = _KEPT.setdefault(prior, {})
    if (n, is_pull, count) not in kept:
        kept[n, is_pull, count] = _statistics(lambda: _sample_losses(prior, fit, n, is_pull, count))
    return kept[n, is_pull, count]


def _sample_losses(
    prior: SamplePrior, fit: SampleFit, n: int, is_pull: bool, count: int
) -> Floats | None:
    family, space, rng = prior.model, fit.space, np.random.default_rng(0)
    own = Internals.of(prior.with_rate(1.0), Settings())
    if family.conditions or not own.engine.propriety.is_proper:
        return None
    solution = own.aside.engine
    u = space.loss.frame.inward(family.coordinates(list(solution.sample(count, rng).values())))
    x = Distribution(family, [each[:, None] for each in u]).rvs((count, n), rng=rng)
    total, worth = row_sum(family, "density", [x], np.ones(x.shape)), prior.c + prior.n

    def peaks(heights: Heights, space: Space, weight: float) -> Peaks:
        truths = np.transpose([space.unbend(j, u[j]) for j in space.order])
        basis = fit.basis * np.sqrt((1 + worth) / (1 + weight))
        return climb(family, heights, truths, basis, _TOLERANCE)

    rows = heights_in(space, total)
    pooled = peaks(lambda points, at: fit.guarded(points) + rows(points, at), space, worth + n)
    top = fit.guarded(fit.point[None])[0]
    if is_pull:
        return (top - fit.guarded(pooled.points)) * (worth + n) / n
    # The rows' own fit is not held to the prior's limits.
    free = Space(SamplePrior(family, InformationFactor(family, None)), space.loss)
    return top + peaks(heights_in(free, total), free, n).values - pooled.values


def _for_regression(
    prior: RegressionPrior, fit: RegressionFit, data: RegressionPrior, is_pull: bool
) -> Floats | None:
    counts = np.round(np.concatenate([_seen(rows.records) for rows in data.encoded])).astype(int)
    work = (counts.sum() + len(fit.kernel.likelihood.records)) * len(fit.point) ** 2
    if work > _MOST_WORK or not counts.any() or fit.kernel.likelihood.has_kink:
        return None
    return _statistics(lambda: _regression_losses(prior, fit, data, counts, is_pull))


def _regression_losses(
    prior: RegressionPrior, fit: RegressionFit, data: RegressionPrior, counts: Any, is_pull: bool
) -> Floats | None:
    solution, rng = without_chains(prior.with_rate(1.0)), np.random.default_rng(0)
    if not solution.propriety.is_proper:
        return None
    kernel, response = fit.kernel, fit.kernel.response
    values = np.array(list(solution.sample(N_SIMULATIONS // 2, rng).values()))
    truths = kernel.points(values)
    seen = Predictors.joined([rows.predictors for rows in data.encoded])
    at = np.arange(len(counts)).repeat(counts)
    planned = kernel.layout.in_basis(seen[at])
    batch, arguments = Batch(planned.matrix.T, kernel.layout, response), planned.arguments
    member = response.at(*arguments(truths))
    y, second = member.rvs((len(truths), len(at)), rng=rng), forms(response).exact.second

    def terms(points: Floats, chosen: Any) -> Derivatives:
        return Derivatives.of(second(y[chosen], *arguments(points)), len(response.variables))

    rows = batch.slopes(terms, np.ones(y.shape))
    weights = kernel.likelihood.records.weights
    believed = own_slopes(kernel, np.broadcast_to(weights, (len(truths), len(weights))))

    def both(*where: Any) -> Any:
        return tuple(map(np.add, believed(*where), rows(*where)))

    worth, n = prior.prior_sample_size, counts.sum()
    basis = np.linalg.cholesky(positive_inverse(fit.curvature))

    def peaks(slopes: Slopes, weight: float) -> Any:
        return ascend_all(
            slopes, truths, basis * np.sqrt(worth / weight), _TOLERANCE, longest(kernel)
        )

    pooled, top = peaks(both, worth + n), fit.log_likelihood - kernel.likelihood.constant
    if is_pull:
        return (top - kernel.likelihood.log_values(pooled.points)) * (worth + n) / n
    return top + peaks(rows, n).values - pooled.values
