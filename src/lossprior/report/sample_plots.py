"""The belief and the predictive over one sample's data."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lossprior.beliefs.mixture import updated
from lossprior.beliefs.records import Records
from lossprior.errors import ImproperError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import BINARY, Support
from lossprior.report.canvas import (
    DATA,
    INK,
    NO_ROWS,
    STYLES,
    Scale,
    as_text,
    remark,
    styled,
    without_heights,
)
from lossprior.report.curves import Predicted, Within, belief_points, is_unfilled
from lossprior.report.joint_plot import contours
from lossprior.report.positions import outer_bounds
from lossprior.report.subject import Stage, Subject, attempt

_MOST_BARS = 24
_MOST_MARKS = 2000
_MARKERS = {"belief": "x", "prior": "s", "posterior": "o"}


def _name(label: str) -> str:
    return label if label == "belief" else f"{label} predictive"


def _scale(curves: dict[str, Any], records: Records, support: Support) -> Scale:
    """Return the scale that shows the data and the belief whole, and the predictives' bulk."""
    solid, values = [], np.concatenate([records.low, records.high])
    if "belief" in curves:
        solid.append(attempt(lambda: curves["belief"].starting_points([0.01, 0.5, 0.99]))[0])
    if len(values := values[np.isfinite(values)]):
        tail = 0.01 * (len(records) > 200)
        solid.append(np.quantile(values, [tail, 0.5, 1 - tail]))
    known = [each for each in solid if each is not None and np.isfinite(each).all()]
    predicted = [each for label, each in curves.items() if label != "belief"]
    if predicted and not any(map(np.ptp, known)):
        known.append(predicted[-1].ppf([0.1, 0.5, 0.9]))
    known = known or [np.zeros(3)]
    low, high = min(each[0] for each in known), max(each[2] for each in known)
    bulks = [each.ppf([0.1, 0.9]) for each in predicted]
    bulks += [each.ppf([0.025, 0.975]) for each in predicted[-1:]]
    scale = Scale.around([low, known[-1][1], high], bulks, may_log=not support.discrete)
    return scale.within(support.low, support.high)


def observations(subject: Subject, stages: Sequence[Stage], with_data: bool, axes: Axes) -> None:
    """Draw the distribution of one observation."""
    has_rows = with_data and not subject.core.is_summarised
    records = subject.core.records if has_rows else Records.exactly()
    curves = {} if subject.belief is None else {"belief": subject.belief}
    curves |= {stage.label: Predicted(stage) for stage in stages if not stage.reason}
    if not curves and not len(records):
        raise ImproperError(stages[-1].reason)
    draw_observations(axes, curves, records, subject.core.model.support, subject.outcome)
    if with_data and not has_rows:
        remark(axes, NO_ROWS)


def belief_alone(subject: Subject, stages: Sequence[Stage], with_data: bool, axes: Axes) -> None:
    """Draw a regression's belief about its outcome."""
    support = subject.family.support if subject.core.model.trials is None else BINARY
    draw_observations(axes, {"belief": subject.belief}, Records.exactly(), support, subject.outcome)


def is_plain(records: Records) -> bool:
    """Say whether a histogram can show the rows: all are exact, and truncated alike."""
    return bool(records.is_exact.all()) and outer_bounds(records)[0].truncation is None


def draw_observations(
    axes: Axes, curves: dict[str, Any], records: Records, support: Support, name: str
) -> None:
    """Draw distributions, under the labels of `STYLES`, over any exact rows.

    Truncated data say nothing of what lies outside all their bounds, so that is cut from each.
    """
    scale, belief = _scale(curves, records, support), curves.get("belief")
    if belief is not None and belief.is_only_a_mean and support != BINARY:
        axes.axvline(curves.pop("belief").mean(), label="belief: the mean", **STYLES["belief"])
    stated = belief_points(curves.pop("belief")) if is_unfilled(belief) else ((), ())
    records, low, high = outer_bounds(records)
    cut = {label: Within(each, low, high) for label, each in curves.items()}
    (_counts if support.discrete else _densities)(axes, cut, records, scale, name)
    for i, (value, level) in enumerate(zip(*stated, strict=True)):
        axes.axvline(value, label="belief: stated quantiles", **styled("belief", linewidth=1.2))
        axes.annotate(
            f" {level:.1%}".replace(".0", ""),
            (value, 0.97 - 0.07 * (i % 2)),
            xycoords=("data", "axes fraction"),
            va="top",
            fontsize="small",
        )
    bounds = [f"over {low:g}"] * bool(low > -inf) + [f"up to {high:g}"] * bool(high < inf)
    title = "One observation" + ", if " * bool(bounds) + " and ".join(bounds)
    beyond = ((records.low < scale.low) | (records.low > scale.high)).sum()
    axes.set_title(title + f" ({beyond:,} off the axis)" * bool(beyond))


def _bins(scale: Scale, values: Floats) -> Floats:
    """Return edges that suit the values, across the whole scale."""
    inside = scale.forward(values[(values >= scale.low) & (values <= scale.high)])
    start, stop = scale.forward([scale.low, scale.high])
    spread = np.ptp(np.quantile(inside, [0.25, 0.75])) if len(inside) else 0
    count = (stop - start) / (2 * spread) * len(inside) ** (1 / 3) if spread else 15
    count = np.clip(count, 6, min(6 + 2 * len(inside) ** 0.5, 60))
    return scale.back(np.linspace(start, stop, int(count) + 1))


def _densities(
    axes: Axes, curves: dict[str, Within], records: Records, scale: Scale, name: str
) -> None:
    x, tops = scale.points(120), [0.0]
    if len(records):
        edges = _bins(scale, records.low)
        shares = np.histogram(records.low, edges, weights=records.weights)[0] / records.total
        heights = shares / np.diff(scale.forward(edges))
        axes.stairs(heights, edges, fill=True, color=DATA, label="data")
        tops.append(heights.max())
    for label, each in curves.items():
        if each.whole.discrete or each.whole.is_mixed:  # Earlier observations have no density.
            edges = _bins(scale, each.whole.atoms().low)
            heights = np.diff(each.cdf(edges)) / np.diff(scale.forward(edges))
            axes.stairs(heights, edges, label=_name(label), **STYLES[label])
        else:
            heights = scale.per_unit(each.pdf(x), x)
            axes.plot(x, heights, label=_name(label), **STYLES[label])
            heights = heights[2:-2]
        tops.append(heights[np.isfinite(heights)].max(initial=0))
    scale.apply(axes, name)
    axes.set_ylim(0, 1.08 * max(tops) or 1)
    without_heights(axes)


def _marks(axes: Axes, places: Floats, chances: Floats, label: str, joined: bool) -> None:
    style = styled(label, marker=_MARKERS[label], markersize=5, linewidth=1.2)
    style |= {"markersize": 3} if len(places) > 12 else {}
    style |= {} if joined else {"linestyle": "none", "markersize": 7, "markeredgewidth": 1.6}
    if not joined:
        places = places + {"belief": -0.2, "prior": 0.0, "posterior": 0.2}[label]
    axes.plot(places, chances, label=_name(label), clip_on=False, **style)


def _counts(
    axes: Axes, curves: dict[str, Within], records: Records, scale: Scale, name: str
) -> None:
    first, last = np.floor(scale.low + 0.5), np.ceil(scale.high - 0.5)
    width = np.ceil((last - first + 1) / _MOST_BARS)
    edges = first - 0.5 + width * np.arange(np.ceil((last - first + 1) / width) + 1)
    centres = edges[:-1] + width / 2
    if len(records):
        shares = np.histogram(records.low, edges, weights=records.weights)[0] / records.total
        axes.bar(centres, shares, 0.8 * width, color=DATA, label="data")
    for label, each in curves.items():
        _marks(axes, centres, np.diff(each.cdf(np.floor(edges))), label, len(centres) > 3)
    Scale(edges[0], edges[-1]).apply(axes, name)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.set_ylim(bottom=0)
    bars = "probability" if width == 1 else f"probability of {width:g} values"
    axes.set_ylabel(bars)


def categories(subject: Subject, stages: Sequence[Stage], with_data: bool, axes: Axes) -> None:
    """Draw each category's share of the data, the belief and the predictive."""
    core = subject.core
    labels = (core.model.categories or ())[:_MOST_BARS]
    if not labels:
        raise ImproperError(stages[-1].reason)
    places = np.arange(float(len(labels)))
    if with_data and core.n:
        shares = [core.counts.get(label, 0) / core.n for label in labels]
        axes.bar(places, shares, 0.8, color=DATA, label="data")
    chances = {"belief": [subject.belief.get(k, 0) for k in labels]} if subject.belief else {}
    for stage in stages:
        if not stage.reason:
            chances[stage.label] = [stage.prior.marginal(f"p[{k}]").mean() for k in labels]
    for label, each in chances.items():
        _marks(axes, places, np.array(each), label, joined=False)
    axes.set_xticks(places, [as_text(each, 14) for each in labels], rotation=90 * (len(labels) > 5))
    cut = f": the first {len(labels)} categories" * (len(labels) < len(core.names))
    axes.set(xlim=(-0.6, len(labels) - 0.4), ylabel="probability", title="One observation" + cut)
    axes.set_ylim(bottom=0)


def vectors(subject: Subject, stages: Sequence[Stage], with_data: bool, axes: Axes) -> None:
    """Draw the first two columns of the data, in the regions of the belief and the predictive."""
    core, belief = subject.core, subject.belief
    draws = {
        s.label: s.prior.predictive().rvs(8000, random_state=0) for s in stages if not s.reason
    }
    if belief is not None and belief.c:
        draws = {"belief": belief.rvs(8000, random_state=0)} | draws
    rows = core.rows if with_data else core.rows[:0]
    if not draws and not len(rows):
        raise ImproperError(stages[-1].reason)
    if core.model.dimension == 1:
        curves = {k: updated(None, 0, Records.exactly(np.ravel(v))) for k, v in draws.items()}
        records = Records.exactly(rows.ravel(), core.weights[: len(rows)])
        draw_observations(axes, curves, records, Support(), subject.outcome)
        return
    for label, points in draws.items():
        contours(axes, points.T[:2], [Scale(-inf, inf)] * 2, label)
        axes.plot([], [], label=_name(label), **STYLES[label])
    if len(rows):
        shown = rows[:: len(rows) // _MOST_MARKS + 1]
        axes.plot(shown[:, 0], shown[:, 1], "o", color=INK, markersize=3.5, label="data")
    bulk = np.vstack([np.quantile(each, [0.01, 0.99], axis=0) for each in draws.values()] + [rows])
    if draws:
        axes.set(
            xlim=(bulk[:, 0].min(), bulk[:, 0].max()), ylim=(bulk[:, 1].min(), bulk[:, 1].max())
        )
    first, second = (core.columns or ("column 0", "column 1"))[:2]
    axes.set(xlabel=as_text(first), ylabel=as_text(second), title="One observation: 50% and 90%")
