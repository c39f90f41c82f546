"""A regression's outcomes, over what it predicts for their rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lossprior.beliefs.records import Records
from lossprior.errors import ImproperError, InputError
from lossprior.inference.prediction.predictive import Predictive
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import BINARY
from lossprior.report.canvas import INK, STYLES, Scale, colour, styled
from lossprior.report.sample_plots import draw_observations, is_unfilled, stated_points
from lossprior.report.subject import Stage, Subject, attempt

_MOST_ROWS = 60
_N_DRAWS = 800
_LEVELS = np.array([[0.05], [0.5], [0.95]])


def belief_alone(subject: Subject, axes: Axes) -> None:
    """Draw a regression's belief about y."""
    model = subject.core.model
    support = model.family.support if model.trials is None else BINARY
    draw_observations(axes, {"belief": subject.belief}, Records.exactly(), support)


def _rows(core: Any) -> tuple[Any, Records | None, int]:
    """Return some observed rows, or else some of the design; any outcomes; and the full count."""
    import pandas as pd

    tables = core.data or (core.prior_belief.tables if core.prior_belief else ())
    frames = [table.frame for table in tables]
    if not core.data and core.model.design is not None:
        frames = [core.model.design.typical]
    join = np.vstack if core.model.formula is None else pd.concat
    frame = join(frames) if frames else pd.DataFrame(index=[0])
    count = min(len(frame), _MOST_ROWS)
    chosen = np.sort(np.random.default_rng(0).choice(len(frame), count, replace=False))
    records = Records.joined([table.records for table in tables])[chosen] if core.data else None
    return getattr(frame, "iloc", frame)[chosen], records, len(frame)


def _only_predictor(model: Any, encoding: Any, frame: Any) -> str | None:
    """Return the numeric column on which the prediction depends, if there is nothing else."""
    settings = (model.offset, model.trials, model.se)
    if model.formula is None or model.group_terms or any(isinstance(s, str) for s in settings):
        return None
    names = encoding.variables
    is_only = len(names) == 1 and not encoding.levels and frame[names[0]].nunique() > 2
    return names[0] if is_only else None


def _thinned(whole: Predictive) -> Predictive:
    """Return the average over as few draws as a picture needs."""
    if len(whole.points) <= _N_DRAWS:
        return whole
    points = np.random.default_rng(0).choice(whole.points, _N_DRAWS, p=whole.weights)
    return replace(whole, points=points, weights=np.full(_N_DRAWS, 1 / _N_DRAWS))


def _bands(prior: Any, frame: Any, is_binary: bool) -> Floats:
    found = prior.predictive(frame)
    if isinstance(found, Predictive):
        found = found.member_means() if is_binary else _thinned(found)
    elif is_binary:
        found = prior.derive(lambda f: f.mean(), frame)
    return np.broadcast_to(found.ppf(_LEVELS), (3, len(frame)))


def outcomes(subject: Subject, stages: Sequence[Stage], with_data: bool, axes: Axes) -> None:
    """Draw the median and the central 90% at each row, for the last stage that has them."""
    usable = [stage for stage in stages if not stage.reason]
    if not usable:
        if subject.belief is None:
            raise ImproperError(stages[-1].reason)
        return belief_alone(subject, axes)
    if subject.core.has_no_rows:
        raise InputError("There are no rows yet at which to show the outcomes.")
    stage, model = usable[-1], subject.prior.model
    frame, records, n_rows = _rows(subject.core)
    is_binary = model.family.support == BINARY
    bands = _bands(stage.prior, frame, is_binary)
    name = _only_predictor(model, subject.core.encoding, frame)
    x = frame[name].to_numpy(float) if name else np.lexsort(bands[[0, 2, 1]]).argsort() + 1.0
    order, tint = x.argsort(), colour(stage.label)
    label = f"{stage.label} {'chance' if is_binary else 'predictive'}: median and 90%"
    if name:
        axes.fill_between(x[order], *bands[::2, order], color=tint, alpha=0.14, linewidth=0)
        axes.plot(x[order], bands[1, order], label=label, **STYLES[stage.label])
    else:
        axes.vlines(x, *bands[::2], color=tint, alpha=0.35, linewidth=min(5, 150 / len(x)))
        axes.plot(x, bands[1], "_", color=tint, markeredgewidth=2, markersize=5, label=label)

    seen, others = bands[1], [bands[::2].ravel()]
    if with_data and records is not None:
        exact = records.is_exact
        axes.plot(x[exact], records.low[exact], "o", color=INK, markersize=3.5, label="data")
        bounded, above = ~exact & (records.high < np.inf), records.high == np.inf
        if bounded.any():
            lows = np.maximum(records.low, min(bands.min(), records.high.min()))[bounded]
            axes.vlines(x[bounded], lows, records.high[bounded], color=INK, label="interval")
        if above.any():
            style: dict[str, Any] = {"color": INK, "markerfacecolor": "white", "markersize": 5}
            axes.plot(x[above], records.low[above], "^", label="censored", **style)
        seen = np.append(seen, np.where(above, records.low, records.high))
    else:
        seen = np.append(seen, np.median(bands, axis=1))
    if subject.belief is not None and model.trials is None:
        where = subject.core.prior_belief.stated.where
        if where is None or name:  # Otherwise the axis has no place for the belief's own rows.
            at = None if where is None else np.unique(where.frame[name].to_numpy(float))
            others.append(_believed(axes, subject.belief, is_binary, at))
            x = x if at is None else np.append(x, at)
    may_log = model.family.support.low == 0 and not model.family.discrete
    scale = Scale.around([seen.min(), np.median(seen), seen.max()], others, may_log)
    outcome = (model.formula or "y").partition("~")[0].strip().replace("`", "")
    outcome += "" if model.success is None else f" = {model.success}"
    (Scale(-0.05, 1.05) if is_binary else scale).apply(axes, outcome, "y")
    across = Scale.around([x.min(), 0, x.max()], may_log=False) if name else Scale(0, len(x) + 1)
    across.apply(axes, name or "rows, in order of prediction")
    axes.locator_params(axis="x", integer=not name)
    axes.set_title("Outcomes" + f": {len(frame)} of {n_rows:,} rows" * (len(frame) < n_rows))
    return None


def _believed(axes: Axes, belief: Any, is_binary: bool, at: Floats | None) -> Floats:
    """Draw the belief as lines across the axes, or as marks `at` the only places where it holds."""
    if is_unfilled(belief):
        values, label = stated_points(belief)[0], "belief: stated quantiles"
    elif is_binary or belief.is_only_a_mean:
        values, label = np.array([belief.mean()]), "belief: the mean"
    else:
        found = attempt(lambda: belief.ppf([0.05, 0.95]))[0]
        values, label = np.array([] if found is None else found), "belief: central 90%"
    for value in values:
        if at is None:
            axes.axhline(value, label=label, **styled("belief", linewidth=1.5))
        else:
            style = styled("belief", marker="_", markersize=14, markeredgewidth=2, linestyle="none")
            axes.plot(at, value + 0 * at, label=label, clip_on=False, **style)
    return values
