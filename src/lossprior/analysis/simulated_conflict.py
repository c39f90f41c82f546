"""The disagreement between a belief and data that were drawn from its own prior."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lossprior.analysis.fitting.one_sample import SampleFit, climb
from lossprior.analysis.fitting.reweighted_loss import batch_sum
from lossprior.catalogue.member import Member
from lossprior.errors import ConvergenceError
from lossprior.inference.one_sample import SampleSolution
from lossprior.numerics.arrays import Floats
from lossprior.numerics.many_peaks import Heights
from lossprior.priors.one_sample import SamplePrior

N_SIMULATIONS = 2000
_MOST_ROWS = 40  # The statistic's distribution hardly changes with more.
_KEPT: "WeakKeyDictionary[SamplePrior, dict[Any, Floats | None]]" = WeakKeyDictionary()


def simulate_sample(
    prior: SamplePrior, belief: SampleFit, n: float, is_pull: bool
) -> Floats | None:
    """Return sorted statistics for samples of n exact rows, or None if they cannot be drawn."""
    size = int(np.clip(round(n), 1 if is_pull else len(prior.names), _MOST_ROWS))
    kept = _KEPT.setdefault(prior, {})
    if (size, is_pull) not in kept:
        try:
            kept[size, is_pull] = _simulate_sample(prior, belief, size, is_pull)
        except ConvergenceError:
            kept[size, is_pull] = None
    return kept[size, is_pull]


def _simulate_sample(prior: SamplePrior, fit: SampleFit, n: int, is_pull: bool) -> Floats | None:
    family, space, rng = prior.model, fit.space, np.random.default_rng(0)
    solution = SampleSolution(prior)
    if family.conditions or not solution.propriety.is_proper:
        return None
    u = space.loss.frame.inward(solution.draw(N_SIMULATIONS, rng))
    x = Member(family, [each[:, None] for each in u]).rvs((N_SIMULATIONS, n), rng=rng)
    rows = fit.heights(batch_sum(family, "density", [x], np.ones(x.shape)))
    believed = fit.guarded

    def both(points: Floats, chosen: Any) -> Floats:
        return believed(points, chosen) + rows(points, chosen)

    truths = np.transpose([space.unbend(j, u[j]) for j in space.order])
    total = prior.c + prior.n

    def peaks(heights: Heights, weight: float) -> Any:
        return climb(family, heights, truths, fit.basis * np.sqrt(total / weight), 0.03)

    pooled, top = peaks(both, total + n), believed(fit.point[None, None], None)[0, 0]
    if is_pull:
        lost = (top - believed(pooled.points[:, None], None)[:, 0]) * (total + n) / n
    else:
        lost = top + peaks(rows, n).values - pooled.values
    return sorted_statistics(lost)


def sorted_statistics(lost: Floats) -> Floats | None:
    """Return twice the losses in order. A sample too extreme to fit counts as the most extreme."""
    failed = ~np.isfinite(lost)
    if failed.mean() > 0.2:
        return None
    return np.sort(2 * np.where(failed, lost[~failed].max(), lost))
