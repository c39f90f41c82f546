"""Whether a belief and the data disagree, by treating the belief as a sample of size c."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri

from lossprior.analysis.fitting.base import Fit
from lossprior.analysis.fitting.choose import best_fit
from lossprior.analysis.fitting.one_sample import SampleFit
from lossprior.analysis.simulated_conflict import simulate_regression, simulate_sample
from lossprior.errors import ConvergenceError, ImproperError
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction

_AMPLE = 25  # Observations for each parameter, on both sides, above which D is chi-squared.
_SMOOTHED = 0.02  # The simulated tail beyond this probability gives way to a scaled chi-squared's.


class Disagreement(NamedTuple):
    """Twice the log-likelihood that one shared fit gives up, and its degrees of freedom."""

    statistic: float
    df: int

    def tail(self, inflation: float = 1.0) -> float:
        """Return the chi-squared tail probability."""
        return float(chdtrc(self.df, max(self.statistic, 0) / inflation)) if self.df > 0 else 1.0


def disagreement(belief: Fit, data: Fit, pooled: Fit) -> Disagreement:
    """Return D, from the separate fits and the shared one."""
    lost = belief.log_likelihood + data.log_likelihood - pooled.log_likelihood
    return Disagreement(2 * lost, belief.rank + data.rank - pooled.rank)


def _calibrated(found: Disagreement, simulated: Floats) -> float:
    """Return the share of simulated values beyond the one found; ties count half."""
    edge, slack = simulated[int((1 - _SMOOTHED) * len(simulated))], 1e-4 * (1 + found.statistic)
    low, high = simulated.searchsorted([found.statistic - slack, found.statistic + slack])
    if found.statistic - slack <= edge:
        return float(1 - (low + high) / (2 * len(simulated) + 1))
    beyond = max(len(simulated) - simulated.searchsorted(edge + slack), 0.5) / len(simulated)
    return found.tail(max(edge, 1e-3) / chdtri(found.df, beyond))


@np.errstate(all="ignore")
def conflict_probability(prior: Construction, posterior: Construction, data: Construction) -> float:
    """Return the chance of as much disagreement, were the parameter drawn from the prior.

    `posterior` is `prior` with the new rows, and `data` holds those rows alone.
    """
    belief, pooled = best_fit(prior), best_fit(posterior)
    worth = prior.worth + prior.n
    try:
        found, is_pull = disagreement(belief, best_fit(data), pooled), False
    except (ImproperError, ConvergenceError):
        # Too few rows for a fit of their own: see how far they pull the fit from the belief's.
        rows = (
            pooled.row_values()[len(belief.records) :]
            @ pooled.records.weights[len(belief.records) :]
        )
        lost = belief.log_likelihood - (pooled.log_likelihood - rows)
        found, is_pull = Disagreement(2 * lost * (worth + data.n) / data.n, belief.rank), True
    if not found.df or (min(worth, data.n) >= _AMPLE * pooled.rank and not is_pull):
        return found.tail()
    simulated = _simulated(belief, prior, data, is_pull)
    return found.tail() if simulated is None else _calibrated(found, simulated)


def _simulated(belief: Any, prior: Any, data: Any, is_pull: bool) -> Floats | None:
    simulate = simulate_sample if isinstance(belief, SampleFit) else simulate_regression
    return simulate(prior, belief, data, is_pull)
