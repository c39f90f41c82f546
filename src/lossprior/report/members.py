"""The family at draws of the parameters. Any function of it then has a credible band."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.report.subject import Stage

N_DRAWS = 2000  # The ends of a 95% band are then within 0.06 sd, and all along it alike.
_N_AVERAGED = 24  # Evenly spaced ranks that stand for a set of rows in its average.
_MOST_VALUES = 20_000  # Draws times rows, for one point of a curve.


def _arguments(core: Any, values: Mapping[str, Any], rows: Any) -> list[Any]:
    """Return a regression's linear predictors at encoded rows, and then its own coordinates."""
    u = [domain.coordinate(values[k]) for k, domain in zip(core.names, core.domains, strict=True)]
    return rows.arguments(np.transpose(core.response.unstated(u, rows.spans[0].stop)))


def at_values(core: Any, values: Mapping[str, Floats], rows: Any = None) -> Distribution:
    """Return the family with an entry for each draw (the first axis) and each encoded row."""
    if rows is None:
        u = core.model.coordinates([values[name] for name in core.names])
        return Distribution(core.model, [each[:, None] for each in u])
    from lossprior.inference.prediction.derived import AtRows

    if not set(core.names) <= set(values):
        raise InputError("These groups have levels of their own. Use the forest plot for them.")
    arguments = list(map(np.atleast_2d, _arguments(core, values, rows)))
    return AtRows(core.response, arguments, lambda: {k: v[:, None] for k, v in values.items()})


def part(member: Distribution, index: Any) -> Distribution:
    """Return some of the draws or rows."""
    return Distribution(member.family, [each[index] for each in np.broadcast_arrays(*member.u)])


def members(
    stage: Stage, frame: Any = None, in_groups: bool = False, count: int = N_DRAWS
) -> Distribution:
    """Return the family at draws and rows: in a typical group, unless it is `in_groups`."""
    subject = stage.subject
    if frame is not None and in_groups and subject.prior.internals.construction.has_groups:
        found = stage.prior.internals.solution.predictive(frame)
        if hasattr(found, "members"):  # A mixture of hierarchies has only a typical group.
            picks = np.random.default_rng(0).choice(len(found.weights), count, p=found.weights)
            is_even = not np.ptp(found.weights)
            return found.members(found.points[slice(count) if is_even else picks], slice(None), 0)
    rows = None if frame is None else subject.covariates.encoded(frame)
    found = at_values(subject.core, stage.draws(count), rows)
    is_finite = np.isfinite(np.broadcast_arrays(*found.u)).all((0, 2))
    return found if is_finite.all() else part(found, is_finite)


def _standing_for(stage: Stage, stratum: Any) -> Any:
    """Return a few of the rows, at even steps of their weight in order of their predictions."""
    frame, subject = stratum.frame, stage.subject
    if not subject.covariates.codes(list(frame.columns), frame).any():
        return frame.iloc[:1]
    weights = stratum.records.weights if stratum.records else np.ones(len(frame))
    if len(frame) <= _N_AVERAGED and not np.ptp(weights):
        return frame
    rows, draws = subject.covariates.encoded(frame), stage.draws(200)
    centre = {name: np.median(draws.get(name, 0.0)) for name in subject.core.names}
    order = np.argsort(_arguments(subject.core, centre, rows)[0], kind="stable")
    steps = (np.arange(_N_AVERAGED) + 0.5) / _N_AVERAGED * weights.sum()
    return frame.iloc[order[weights[order].cumsum().searchsorted(steps)]]


def by_stratum(stage: Stage, strata: Sequence[Any]) -> list[tuple[Any, Distribution]]:
    """Return the rows that stand for each stratum, and the family at them.

    Observed rows are in their own groups, and the others in a typical one.
    """
    import pandas as pd

    frames = [_standing_for(stage, each) for each in strata]
    found = {}
    for is_observed in {each.records is not None for each in strata}:
        places = [k for k, each in enumerate(strata) if (each.records is not None) == is_observed]
        whole = members(stage, pd.concat([frames[k] for k in places]), is_observed)
        ends = np.cumsum([len(frames[k]) for k in places])
        for k, end in zip(places, ends, strict=True):
            n_rows = len(frames[k])
            found[k] = part(whole, np.s_[: _MOST_VALUES // n_rows, end - n_rows : end])
    return [(frames[k], found[k]) for k in range(len(strata))]


def band(values: Floats, levels: Sequence[float], axis: int = 0) -> Floats:
    """Return quantiles over the draws, on a new first axis. An infinite value counts as great."""
    if np.isnan(values).any():
        return np.nanquantile(values, levels, axis=axis, method="nearest")
    return np.quantile(values, levels, axis=axis, method="nearest")
