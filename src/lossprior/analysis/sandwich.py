"""The sandwich variance against the model's own: a learning rate, and a test of the two."""

from math import log

import numpy as np
from scipy.special import ndtri

from lossprior.analysis.bootstrap import finite_fit
from lossprior.analysis.fitting.base import Influence
from lossprior.errors import InputError
from lossprior.priors.construction import Construction

_FALSE_ALARM = 1e-3
_LEAST_SPARE_ROWS = 8
_WIDER, _NARROWER = 1.5, 0.5  # A ratio between these is not worth a word, however certain.
_SURELY_NARROWER = 4.5  # Standard errors; with few rows the ratio is skewed toward 0.
_LONGEST_PULL = 3.0  # Of one observation, over the typical distance of the fit from the truth.


def _variance_ratio(influence: Influence) -> float:
    """Return tr(H⁻¹V) / p, without letting a belief's far tail decide it.

    Values that a sample would almost never hold can dominate V, though the fit does not vary with
    them. So each pull is capped, at a length that no record of weight 1/9 or more can reach.
    """
    pulls, counts, size = (influence.scores**2).sum(0), influence.counts, len(influence.scores)
    total = float(pulls @ counts)
    for _ in range(100):
        before, total = total, float(np.minimum(pulls, _LONGEST_PULL**2 * total) @ counts)
        if not total < before * (1 - 1e-9):
            break
    return total / size


@np.errstate(all="ignore")
def calibrated(construction: Construction) -> Construction:
    """Set the rate to p / tr(H⁻¹V): H is the loss's Hessian, and V the score's variance."""
    fit = finite_fit(construction.with_rate(1.0).settled, "learning_rate='sandwich'")
    if not fit.is_smooth:
        raise InputError(
            "The best fit is at a limit of the parameters, where there is no sandwich variance. "
            "Give learning_rate a number, or use bootstrap."
        )
    ratio = _variance_ratio(fit.resampler().influence())
    if not ratio > 1e-9:
        raise InputError(
            "The model fits every row exactly, so there is no sandwich variance to match. Add data "
            "or a belief, or leave learning_rate out."
        )
    return construction.with_rate(1 / ratio)


def clear_mismatch(influence: Influence, share: float = 1.0) -> tuple[int | None, float] | None:
    """Return a parameter, or None for all, whose two variances clearly differ, and their ratio.

    With a `share` under 1, that share of the usual evidence is enough.
    """
    counts, size = influence.counts, len(influence.scores)
    n = counts.sum()
    if n - size < _LEAST_SPARE_ROWS:
        return None
    squares = np.vstack(
        [(influence.directions @ influence.scores) ** 2, (influence.scores**2).mean(0)]
    )
    ratios = squares @ counts
    errors = np.sqrt(np.maximum(squares**2 @ counts / ratios**2 - 1 / n, 2 / n))
    errors *= share
    threshold, shrinkage = -ndtri(_FALSE_ALARM / size), 1 - size / n  # Residuals fall short so.
    is_wider = (ratios > _WIDER**share * shrinkage) & (
        np.log(ratios / shrinkage) > threshold * errors
    )
    if (
        is_wider.any() and influence.bends and share == 1
    ):  # The curvature, too, is only an estimate.
        bends = influence.bends()
        gaps = squares / ratios[:, None] - np.vstack([bends, bends.mean(0)])
        is_wider &= np.log(ratios / shrinkage) > threshold * np.sqrt(gaps**2 @ counts)
    ratios = ratios / shrinkage
    if is_wider.any():
        worst = int(ratios[:-1].argmax() if is_wider[-1] else (ratios * is_wider).argmax())
        return worst, float(ratios[worst])
    # A coefficient that rests on a few rows looks too narrow by chance, so only all together count.
    if 0 < ratios[-1] < _NARROWER**share and -log(ratios[-1]) > _SURELY_NARROWER * errors[-1]:
        return None, float(ratios[-1])
    return None
