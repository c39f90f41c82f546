"""Quick checks of a posterior's model and belief, for the lines under its summary."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from lossprior.analysis.conflict import belief_fit, disagreement
from lossprior.analysis.fitting.base import Fit
from lossprior.analysis.fitting.choose import best_fit
from lossprior.analysis.fitting.one_sample import SampleFit
from lossprior.analysis.sandwich import clear_mismatch
from lossprior.beliefs.base import Belief
from lossprior.beliefs.completed import Completed
from lossprior.beliefs.quantiles import Quantiles
from lossprior.catalogue.member import Distribution
from lossprior.errors import ConvergenceError
from lossprior.messages import C, InPython
from lossprior.priors.composite import information_factor
from lossprior.priors.construction import Construction
from lossprior.priors.one_sample import SamplePrior

_STRONG = 0.003
_SCREEN = 0.6  # The share of the evidence for a misfit that, at the mode, calls for the full test.
_HELD = 0.05  # The most by which a family may miss a stated probability.
_AMPLE = 100.0  # A weight at which a statement's cells have an ordinary best fit.
_MOST_PARTS = 20
_ENOUGH_ROWS = 20_000


def _sampled(posterior: Construction) -> Construction:
    """Return one sample with no more rows than the checks need, chosen alike on every run."""
    if not isinstance(posterior, SamplePrior) or len(posterior.records) <= _ENOUGH_ROWS:
        return posterior
    rows = np.random.default_rng(0).choice(len(posterior.records), _ENOUGH_ROWS, replace=False)
    return replace(posterior, records=posterior.records[rows])


def _variance_lines(posterior: Construction, data: Fit) -> list[str]:
    if posterior.core.learning_rate != 1 or posterior.core.is_summarised or not data.is_smooth:
        return []
    if not (found := clear_mismatch(data.resampler().influence())):
        return []
    place, ratio = found
    subject = "the estimates" if place is None else posterior.names[place]
    return [
        f"The model looks wrong: the sandwich variance of {subject} is {ratio:.3g} times the "
        f"model's own, so the intervals are too {'narrow' if ratio > 1 else 'wide'}. "
        + InPython(
            "Use bootstrap, or update with learning_rate='sandwich', or choose",
            "In Python, use bootstrap or learning_rate='sandwich'; or choose",
        )
        + " a model that fits."
    ]


def _fits_at(regression: Any, mode: Mapping[str, float]) -> bool:
    """Say whether the variances agree so well at the mode that the best fit need not be found."""
    from lossprior.analysis.fitting.regression_draws import RegressionUnits

    point = regression.kernel.points(np.array([*mode.values()])[:, None])[0]
    curvature = regression.kernel.likelihood_alone(point, True).curvature
    with suppress(ConvergenceError):
        if np.isfinite(curvature).all():
            influence = RegressionUnits(regression, point, curvature).influence()
            return not clear_mismatch(influence, _SCREEN)
    return False


def _conflict_lines(belief: Construction, posterior: Construction, data: Fit) -> list[str]:
    pooled = best_fit(posterior, rough=True)
    found = disagreement(belief_fit(belief, rough=True), data, pooled)
    # A spread that is estimated from few observations lengthens the statistic's tail about so much.
    least = min(belief.prior_sample_size, posterior.n)
    inflation = least / max(least - pooled.rank + 1, least / 4) if data.has_spread else 1.0
    if not found.tail(inflation) < _STRONG:
        return []
    return [
        "The belief and the data are in strong conflict, and this answer is a compromise between "
        "them. "
        + InPython(
            "See lp.conflict and lp.sensitivity, or let the belief yield with robust.",
            "Try a smaller " + C + ", or rethink the belief.",
        )
    ]


def _nearest(part: Completed) -> Distribution:
    """Return the member that completes a statement, or else any of those that fit it best."""
    if part.nearest is not None:
        return part.nearest
    rows = SamplePrior(
        part.family, information_factor(part.family), records=part.stated.cells().scaled(_AMPLE)
    )
    fit = SampleFit(rows)
    return Distribution(part.family, fit.space.coordinates(fit.point))


def _misfit_line(part: Belief) -> list[str]:
    cells = part.statement.cells()
    if not isinstance(part, Completed) or len(cells) < 2:
        return []
    levels, values = cells.weights.cumsum()[:-1], cells.high[:-1]
    if isinstance(part.stated, Quantiles):
        levels, values = np.array(part.stated.levels), np.array(part.stated.values)
        if len(levels) == 1 and not part.family.ranges:
            return []
        member = _nearest(part)
        misses = np.maximum(
            member.cdf(values - member.discrete) - levels, levels - member.cdf(values)
        )
    else:
        member = _nearest(part)
        chances = member.cdf(cells.high) - member.cdf(cells.low)
        misses = np.abs(chances - cells.weights)
    if not misses.max() > _HELD:
        return []
    levels = levels[np.linspace(0, len(levels) - 1, min(len(levels), 7)).round().astype(int)]
    own = ", ".join(
        f"{100 * p:.4g}%={x:.4g}" for p, x in zip(levels, member.ppf(levels), strict=True)
    )
    return [
        f"The {part.family.name} family cannot hold this belief ({part.stated.describe()}): its "
        f"nearest member, on which the prior centres, has {own}. Restate the belief, or choose "
        "another family."
    ]


def _beliefs(construction: Construction) -> list[Belief]:
    """Return the parts of the stated beliefs, at every level."""
    core = construction.informative.core
    stated = core.prior_belief and core.prior_belief.stated if core.is_regression else None
    belief = stated.belief if stated else getattr(core, "stated_belief", None)
    parts = [leaf for leaf, _ in belief.leaves()] if isinstance(belief, Belief) else []
    second = getattr(construction.informative, "second", {}).values()
    return parts + [each for level in second for each in _beliefs(level)]


@np.errstate(all="ignore")
def cautions(posterior: Construction, mode: Mapping[str, float] | None = None) -> list[str]:
    """Return lines for a belief that the family cannot hold, a wrong model, and a conflict.

    A check that fails says nothing. The posterior's `mode` shortens the search for the best fit.
    """
    lines: list[str] = []
    for stated in _beliefs(posterior)[:_MOST_PARTS]:
        with suppress(ValueError, ArithmeticError):
            lines += _misfit_line(stated)
    part = _sampled(posterior.informative)
    if not (posterior.n and (isinstance(part, SamplePrior) or part.is_regression)):
        return lines
    with suppress(ValueError, ArithmeticError):
        is_alone = part.is_regression and not part.prior_sample_size and not part.has_groups
        if is_alone and mode and _fits_at(part, mode):
            return lines
        belief, rows = (part, part) if is_alone else part.before_data().split_from(part)
        data = best_fit(rows, rough=True, near=mode if is_alone else None)
        with suppress(ValueError, ArithmeticError):
            lines += _variance_lines(posterior, data)
        # A mixture yields to a conflict, and says by how much.
        if posterior.informative is posterior and part.prior_sample_size:
            lines += _conflict_lines(belief, part, data)
    return lines
