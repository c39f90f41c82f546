"""Quick checks of a posterior's model and belief, for the lines under its summary."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from lossprior.analysis.conflict import disagreement
from lossprior.analysis.fitting.base import Fit
from lossprior.analysis.fitting.choose import best_fit
from lossprior.analysis.sandwich import clear_mismatch
from lossprior.priors.construction import Construction
from lossprior.priors.one_sample import SamplePrior

_STRONG = 0.003
_ENOUGH_ROWS = 20_000


def _sampled(posterior: Construction) -> Construction:
    """Return one sample with no more rows than the checks need, chosen alike on every run."""
    if not isinstance(posterior, SamplePrior) or len(posterior.records) <= _ENOUGH_ROWS:
        return posterior
    rows = np.random.default_rng(0).choice(len(posterior.records), _ENOUGH_ROWS, replace=False)
    return replace(posterior, records=posterior.records[rows])


def _variance_lines(posterior: Construction, data: Fit) -> list[str]:
    if posterior.core.learning_rate != 1 or not data.is_smooth:
        return []
    if not (found := clear_mismatch(data.resampler().influence())):
        return []
    place, ratio = found
    subject = "the estimates" if place is None else posterior.names[place]
    return [
        f"The model looks wrong: the sandwich variance of {subject} is {ratio:.3g} times the "
        f"model's own, so the intervals are too {'narrow' if ratio > 1 else 'wide'}. Use "
        "bootstrap, or update with learning_rate='sandwich', or choose a model that fits."
    ]


def _conflict_lines(belief: Construction, posterior: Construction, data: Fit) -> list[str]:
    pooled = best_fit(posterior, rough=True)
    found = disagreement(best_fit(belief, rough=True), data, pooled)
    # A spread that is estimated from few observations lengthens the statistic's tail about so much.
    least = min(belief.worth, posterior.n)
    inflation = least / max(least - pooled.rank + 1, least / 4) if data.has_spread else 1.0
    if not found.tail(inflation) < _STRONG:
        return []
    return [
        "The belief and the data are in strong conflict, and this answer is a compromise between "
        "them. See lp.conflict and lp.sensitivity, or let the belief yield with robust."
    ]


@np.errstate(all="ignore")
def cautions(posterior: Construction) -> list[str]:
    """Return a line for a wrong model and one for a conflict. A check that fails says nothing."""
    lines: list[str] = []
    part = _sampled(posterior.informative)
    if not (posterior.n and (isinstance(part, SamplePrior) or part.is_regression)):
        return lines
    with suppress(ValueError, ArithmeticError):
        belief, rows = part.before_data().split_from(part)
        data = best_fit(rows, rough=True)
        with suppress(ValueError, ArithmeticError):
            lines += _variance_lines(posterior, data)
        # A mixture yields to a conflict, and says by how much.
        if posterior.informative is posterior and part.worth:
            lines += _conflict_lines(belief, part, data)
    return lines
