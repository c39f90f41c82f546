"""Whether a belief and the data disagree, by treating the belief as a sample of size c."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import chdtrc, chdtri

from lossprior.analysis.fitting.base import Fit
from lossprior.analysis.fitting.choose import best_fit
from lossprior.analysis.fitting.one_sample import SampleFit
from lossprior.beliefs.completed import Unfilled
from lossprior.beliefs.records import Records
from lossprior.errors import ConvergenceError, ImproperError, InputError
from lossprior.inference.sample.target import SampleTarget
from lossprior.messages import C, Call
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction
from lossprior.priors.one_sample import SamplePrior

_AMPLE = 25  # Observations for each parameter, on both sides, above which D is chi-squared.
_SMOOTHED = 0.02  # The simulated tail beyond this probability gives way to a scaled chi-squared's.

NO_BELIEF = "This prior has no belief"


class Disagreement(NamedTuple):
    """Twice the log-likelihood that one shared fit gives up, and its degrees of freedom."""

    statistic: float
    df: int

    def tail(self, inflation: float = 1.0) -> float:
        """Return the chi-squared tail probability."""
        return float(chdtrc(self.df, max(self.statistic, 0) / inflation)) if self.df > 0 else 1.0


class Saturated(NamedTuple):
    """The fit to fewer statements than parameters, which a whole ridge of members meets."""

    log_likelihood: float
    rank: int
    records: Records = Records.exactly()


def belief_fit(prior: Any, rough: bool = False) -> Fit | Saturated:
    """Return the best fit to what a prior knows."""
    joint = prior.prior_belief if prior.is_regression else None
    stated = (
        joint.stated and joint.stated.belief if joint else getattr(prior, "stated_belief", None)
    )
    if isinstance(stated, Unfilled) and not prior.n and not (joint and joint.tables):
        masses = stated.stated.cells().weights
        spare = len(masses) - 2  # One statement places the family; the rest are left to shape it.
        if spare < len(stated.family.names) - 1:
            places = prior.kernel.rank if joint else 1
            return Saturated(
                prior.prior_sample_size * float(masses @ np.log(masses)), places + spare
            )
    return best_fit(prior, rough)


def disagreement(belief: Fit | Saturated, data: Fit, pooled: Fit) -> Disagreement:
    """Return D, from the separate fits and the shared one."""
    lost = belief.log_likelihood + data.log_likelihood - pooled.log_likelihood
    return Disagreement(2 * lost, belief.rank + data.rank - pooled.rank)


def _calibrated(found: Disagreement, simulated: Floats) -> float:
    """Return the share of simulated values beyond the one found; ties count half."""
    edge, slack = simulated[int((1 - _SMOOTHED) * len(simulated))], 1e-4 * (1 + found.statistic)
    low, high = simulated.searchsorted([found.statistic - slack, found.statistic + slack])
    if found.statistic - slack <= edge:
        return float(1 - (low + high) / (2 * len(simulated) + 1))
    # The scale is matched further out too, since a few rows give a far longer tail than that.
    anchors = np.unique([edge, *simulated[[-10, -3, -1]]])
    past = len(simulated) - simulated.searchsorted(anchors + 1e-4 * (1 + anchors))
    scales = np.maximum(anchors, 1e-3) / chdtri(found.df, (past + 0.5) / len(simulated))
    return found.tail(float(np.interp(found.statistic, anchors, scales)))


@np.errstate(all="ignore")
def conflict_probability(prior: Construction, posterior: Construction) -> float:
    """Return the chance of as much disagreement, were the parameter drawn from the prior.

    `posterior` is `prior` with the new rows.
    """
    if not posterior.n > prior.n:
        raise InputError("conflict needs data: give some, or a posterior that has seen some.")
    prior, data = prior.split_from(posterior)
    if prior.has_groups:
        return _grouped_probability(prior, posterior)
    belief, pooled = _informed_fits(prior, posterior)
    worth = prior.prior_sample_size + prior.n
    try:
        found, is_pull = disagreement(belief, best_fit(data), pooled), False
    except (ImproperError, ConvergenceError):
        # Too few rows for a fit of their own: see how far they pull the fit from the belief's.
        seen = slice(len(belief.records), None)
        rows = float(pooled.row_values()[seen] @ pooled.records.weights[seen])
        lost = belief.log_likelihood - (pooled.log_likelihood - rows)
        found, is_pull = Disagreement(2 * lost * (worth + data.n) / data.n, belief.rank), True
    is_ample = min(worth, data.n) >= _AMPLE * pooled.rank and not is_pull
    if not found.df or is_ample or isinstance(belief, Saturated):
        return found.tail()
    from lossprior.analysis.simulated_conflict import simulate  # A summary needs none of it.

    simulated = simulate(prior, belief, data, is_pull, found.statistic)
    return found.tail() if simulated is None else _calibrated(found, simulated)


def _informed_fits(prior: Construction, posterior: Construction) -> tuple[Fit | Saturated, Fit]:
    """Return the fit to what the prior knows, and to that with the data."""
    if isinstance(prior, SamplePrior) and prior.factor.is_stated:
        assert isinstance(posterior, SamplePrior)
        if SampleTarget(prior).propriety.is_proper:
            return SampleFit(prior, with_factor=True), SampleFit(posterior, with_factor=True)
    if not prior.prior_sample_size + prior.n:
        raise _no_belief(prior)
    if prior.is_regression:  # Its earlier rows are belief, in both fits alike.
        posterior = replace(cast(Any, prior), is_held=False)
    return belief_fit(prior), best_fit(posterior)


def _grouped_probability(prior: Any, posterior: Any) -> float:
    from lossprior.analysis.grouped_conflict import separate_fits

    if not any(each.settled.prior_sample_size + each.n for each in (prior, *prior.second.values())):
        raise _no_belief(prior)
    *fits, excess = separate_fits(prior, posterior)
    found = disagreement(*fits)
    return found.tail(1 + excess / max(found.df, 1))


def _no_belief(prior: Construction) -> InputError:
    return InputError(
        f"{NO_BELIEF}{' about one observation' * prior.holds_belief} for the "
        "data to conflict with. Build it with "
        + Call("lp.loss_matching", "model, belief, c")
        + ", with "
        + C
        + " above 0."
    )
