"""The fitted distribution over the data: on probability paper, as survival, or as return levels."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from scipy.special import expit, logit, ndtri

from lossprior.beliefs.records import ANY_AGE, Records
from lossprior.catalogue import lookup
from lossprior.catalogue.member import Distribution
from lossprior.catalogue.partitions.base import partition_of
from lossprior.errors import InputError
from lossprior.messages import Argument
from lossprior.numerics.arrays import Floats
from lossprior.report.canvas import (
    INK,
    NO_ROWS,
    STYLES,
    Scale,
    Tint,
    as_text,
    remark,
    styled,
    tints,
)
from lossprior.report.curves import belief_points, is_unfilled
from lossprior.report.members import band, by_stratum, members, part
from lossprior.report.positions import Steps, steps
from lossprior.report.subject import Stage, attempt

_N_POINTS = 60
_MOST_MARKS = 300
_LOGITS = np.linspace(-20, 20, 321)
_SMALL = np.outer([1, 0.5, 0.2], 10.0 ** -np.arange(1, 9)).ravel()
_PERCENTS = np.array([0.5, 0.1, 0.9, 0.01, 0.99, *_SMALL, *(1 - _SMALL), 0.2, 0.7, 0.3, 0.8])


class Curve(NamedTuple):
    """The family at draws and at the rows that it is averaged over, with their data and belief."""

    label: str
    members: Distribution
    records: Records | None
    belief: Any = None

    def cdf(self, x: Floats, levels: Sequence[float] = (0.5,)) -> Floats:
        """Return quantiles, over the draws, of the chance of each `x` or less."""
        return band(self.members.cdf(x[:, None, None]).mean(-1), levels, 1)

    def reach(self, levels: Any) -> Floats:
        """Return rough quantiles of one observation; any that are never reached are left out."""
        found = part(self.members, np.s_[:41]).ppf(np.reshape(levels, (-1, 1, 1)))
        found = np.median(found.reshape(len(found), -1), axis=1)
        return found[np.abs(found) < ANY_AGE / 10]

    @property
    def steps(self) -> Steps | None:
        """The data's own distribution, if they settle one."""
        if not self.records:
            return None
        rows, is_count = self.records, self.members.discrete
        return attempt(lambda: steps(rows, is_count, lambda x: self.cdf(x)[0]))[0]

    @property
    def ends(self) -> Floats:
        """The data's finite values and bounds."""
        ends = np.append(self.records.low, self.records.high) if self.records else np.empty(0)
        return ends[np.isfinite(ends)]


def _curves(stage: Stage, one_row_each: bool = False) -> list[Curve]:
    subject = stage.subject
    core, belief = subject.core, subject.belief
    if not core.is_regression:
        records = None if core.is_summarised or not core.n else core.records
        return [Curve("", members(stage), records, belief)]
    rows, x = subject.covariates, subject.view.x
    if one_row_each and x is not None:
        raise InputError(
            "Return levels are at rows. Give " + Argument("at") + ", and no predictor."
        )
    if one_row_each and not rows.has_few(list(rows.frame.columns)):
        return _carried(stage)
    strata = rows.with_stated(rows.observed(x))
    is_common = rows.where is None and subject.prior.model.trials is None
    return [
        Curve(each.label, found, each.records, belief if each.is_believed or is_common else None)
        for each, (_, found) in zip(strata, by_stratum(stage, strata), strict=True)
    ]


def _carried(stage: Stage) -> list[Curve]:
    """Return curves at single rows. The data go to the first, each keeping its own quantile."""
    from lossprior.report.covariates import Stratum, in_words

    rows = stage.subject.covariates
    usual = Stratum(in_words(rows.typical, rows.predictors), rows.typical)
    curves = [
        Curve(
            e.label, members(stage, e.frame), None, stage.subject.belief if e.is_believed else None
        )
        for e in rows.with_stated([usual] if rows.at is None else [])
    ]
    records = rows.records
    if records is None or curves[0].members.discrete or records.truncation is not None:
        return curves
    own, there = members(stage, rows.frame, True, 31), part(curves[0].members, np.s_[:31])
    low, high = (
        np.where(np.isinf(e), e, np.median(there.ppf(np.median(own.cdf(e), axis=0)), axis=0))
        for e in (records.low, records.high)
    )
    label = f"{curves[0].label}, with all data carried there"
    moved = replace(records, low=low, high=high)
    return [curves[0]._replace(label=label, records=moved), *curves[1:]]


def _grid(scale: Scale, is_count: bool) -> Floats:
    return np.unique(np.round(scale.points(100))) if is_count else scale.points(_N_POINTS)


def _thinned(chances: Floats) -> Any:
    """Return the places of as many points as can be told apart, the extreme ones among them."""
    if len(chances) <= _MOST_MARKS:
        return slice(None)
    logits = logit(chances.clip(1e-15, 1 - 1e-15))
    return np.unique(logits.searchsorted(np.linspace(logits[0], logits[-1], _MOST_MARKS)))


def _data_label(found: Steps) -> str:
    return f"data ({found.name})" if found.name else "data"


def _believed(axes: Axes, curves: Sequence[Curve], x: Floats, placed: Callable[..., Any]) -> None:
    """Draw the stated quantiles as marks, and any other belief as a curve."""
    for belief in {id(e.belief): e.belief for e in curves if e.belief is not None}.values():
        values, levels = belief_points(belief)
        if len(values):
            style = styled("belief", marker="D", markersize=6, linestyle="none")
            axes.plot(*placed(values, levels), label="belief, as stated", zorder=4, **style)
        elif not (belief.is_only_a_mean or is_unfilled(belief)):
            with suppress(InputError):  # Censored rows say nothing beyond their end.
                chances = belief.cdf(x)
                axes.plot(*placed(x, chances), label="belief", **STYLES["belief"])


def _stated(curves: Sequence[Curve], which: int) -> Floats:
    points = [belief_points(each.belief)[which] for each in curves if each.belief is not None]
    return np.concatenate([[], *points])


def _remarks(axes: Axes, stage: Stage, curves: Sequence[Curve], drawn: Sequence[Any]) -> None:
    if stage.subject.core.is_summarised:
        remark(axes, NO_ROWS)
    elif any(e.records and found is None for e, found in zip(curves, drawn, strict=True)):
        remark(axes, "Some rows settle no curve of their own, and are not drawn.")
    elif any(each.records for each in curves) and not any(e and len(e.x) for e in drawn):
        remark(axes, "Every row is censored, so there are no points.")


def _paper(member: Distribution, is_log: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the scale of probability on which a member is a straight line, and its inverse."""
    chances = expit(_LOGITS)
    heights = ndtri(chances) if member.discrete else member.ppf(chances)
    heights = np.log(heights) if is_log else heights
    is_kept = np.isfinite(heights) & (np.diff(heights, prepend=-inf) > 0)
    logits, heights = _LOGITS[is_kept], heights[is_kept]
    heights = (heights - np.interp(0, logits, heights)) / np.ptp(
        np.interp([-1, 1], logits, heights)
    )
    return (
        lambda p: np.interp(logit(np.clip(p, 1e-12, 1 - 1e-12)), logits, heights),
        lambda height: expit(np.interp(height, heights, logits)),
    )


def _plain_member(curve: Curve) -> Distribution:
    """Return the median member; of a composite, its first part's, so that the rest shows."""
    family: Any = curve.members.family
    u = [np.median(each[:, 0]) for each in curve.members.u]
    while family.parts and not family.discrete:
        family, places = family.parts[0]
        u = [u[j] for j in places]
    if partition_of(family) and not family.discrete:  # The slope then shows how a hazard moves.
        return lookup.family("exponential").at(rate=1)
    return Distribution(family, u)


def _mark_chances(axes: Axes, height: Callable[..., Any], low: float, high: float) -> None:
    """Mark round percentages, the roundest first, wherever there is room."""
    room, ticks = (height(high) - height(low)) / 15, list[float]()
    for each in _PERCENTS[(low <= _PERCENTS) & (high >= _PERCENTS)]:
        if all(abs(height(each) - height(other)) > room for other in ticks):
            ticks.append(each)
    axes.yaxis.set_major_locator(ticker.FixedLocator(sorted(ticks)))
    axes.yaxis.set_major_formatter(lambda p, _: np.format_float_positional(100 * p, 7, trim="-"))


def probability(stage: Stage, axes: Axes) -> None:
    """Draw the cdf on the paper that makes the fitted member straight."""
    curves, subject = _curves(stage), stage.subject
    drawn, member = [each.steps for each in curves], _plain_member(curves[0])
    chances = np.concatenate([_stated(curves, 1), *(each.positions for each in drawn if each)])
    chances = logit(chances[(chances > 1e-9) & (chances < 1 - 1e-9)])
    low = expit(min(chances.min(initial=0) - 0.5, logit(0.009)))
    high = expit(
        np.clip(logit(0.991), *chances.max() + np.array([0.5, 2])) if len(chances) else 4.7
    )
    ends = np.concatenate([_stated(curves, 0), *(each.ends for each in curves)])
    support, is_count = member.family.support, member.discrete
    is_log = support.low >= 0 and support.high == inf and not is_count and (ends >= 0).all()
    reach = np.concatenate([each.reach([low, 0.5 * (low + high), high]) for each in curves])
    scale = Scale.spanning(np.append(ends, reach), is_log)
    paper, x, least = _paper(member, is_log), _grid(scale, is_count), 1.0
    axes.set_yscale("function", functions=paper)
    for curve, found, tint in zip(curves, drawn, tints(stage, curves), strict=True):
        tint.band(axes, x, heights := curve.cdf(x, subject.levels))
        least = min(least, np.nanmin(heights) / 2)  # An atom at 0 keeps the curve up.
        if found and (is_inside := found.positions < 1 - 1e-9).any():
            kept = _thinned(positions := found.positions[is_inside])
            tint.points(axes, found.x[is_inside][kept], positions[kept], _data_label(found))
    _believed(axes, curves, x, lambda x, p: (x, p))
    scale.apply(axes, subject.outcome, is_whole=is_count)
    low = max(low, min(least, expit(chances.min(initial=0) - 0.5)))
    _mark_chances(axes, paper[0], low, high)
    name = "normal" if is_count else member.family.name
    axes.set(ylim=(low, high), ylabel="cumulative probability (%)")
    axes.set_title(f"Probability plot: {as_text(name)} paper")
    axes.grid(True)
    _remarks(axes, stage, curves, drawn)


def _staircase(axes: Axes, curve: Curve, found: Steps, tint: Tint, start: float) -> None:
    assert curve.records is not None
    kept, rows = _thinned(found.after), curve.records
    if not (rows.is_exact | (rows.high == inf)).all():  # It is not known within an interval.
        tint.points(axes, found.x[kept], 1 - found.after[kept], _data_label(found))
        return
    x = np.concatenate([[start], found.x[kept], [max(curve.ends.max(), start)]])
    after = np.append(found.before[0] if len(found.x) else 0, found.after)
    heights = 1 - np.concatenate([after[:1], after[1:][kept], after[-1:]])
    axes.step(x, heights, where="post", color=tint.of_data, linewidth=1.2)
    axes.plot([], [], color=INK, linewidth=1.2, label=_data_label(found))
    running = np.unique(rows.low[rows.high == inf])
    if 0 < len(running) <= _MOST_MARKS:
        heights = 1 - after[found.x.searchsorted(running, "right")]
        axes.plot(running, heights, "|", color=tint.of_data, markersize=7)
        axes.plot([], [], "|", color=INK, markersize=7, label="censored")


def survival(stage: Stage, axes: Axes) -> None:
    """Draw the chance of exceeding each value, on the range where the data lie."""
    curves, subject = _curves(stage), stage.subject
    drawn, support = [each.steps for each in curves], subject.family.support
    ends = np.concatenate([each.ends for each in curves])
    if len(np.unique(ends)) < 2 - (support.low > -inf):
        ends = np.concatenate([ends, _stated(curves, 0), *(e.reach([0.01, 0.99]) for e in curves)])
    is_log = ends.min() > 0 and ends.max() > 30 * np.median(ends) and not support.discrete
    is_near = support.low > -inf and not is_log and ends.min() - support.low < 2 * np.ptp(ends)
    is_near |= not np.ptp(ends)
    scale = Scale.spanning(np.append(ends, [support.low] * int(is_near)), is_log)
    scale, least = scale.within(support.low, inf), 1.0
    x = _grid(scale, support.discrete)
    for curve, found, tint in zip(curves, drawn, tints(stage, curves), strict=True):
        heights = 1 - curve.cdf(x, subject.levels)
        tint.band(axes, x, heights, support.discrete)
        least = min(least, np.nanmin(heights), 1 - found.after.max(initial=0) if found else 1)
        if found:
            _staircase(axes, curve, found, tint, scale.low)
    _believed(axes, curves, x, lambda x, p: (x, 1 - p))
    scale.apply(axes, subject.outcome, is_whole=support.discrete)
    bottom = 0 if least < 0.4 else 1 - 1.1 * max(1 - least, 1e-9)
    axes.set(ylim=(bottom, 1.02 - 0.02 * bottom), ylabel="chance of exceeding it", title="Survival")
    axes.ticklabel_format(axis="y", useOffset=False)
    _remarks(axes, stage, curves, drawn)


def _reduced(period: Any) -> Floats:
    """Return Gumbel's reduced variate, against which his distribution is a straight line."""
    return -np.log(-np.log1p(-1 / np.maximum(period, 1 + 1e-12)))


def _period(variate: Any) -> Floats:
    return -1 / np.expm1(-np.exp(-np.asarray(variate)))


def return_level(stage: Stage, axes: Axes) -> None:
    """Draw the level that is exceeded once in each number of observations."""
    curves, subject = _curves(stage, one_row_each=True), stage.subject
    drawn = [each.steps for each in curves]
    size = max(each.records.total if each.records else 1 for each in curves)
    decades = int(np.clip(np.ceil(np.log10(5 * size)), 3, 8))
    periods = _period(np.linspace(_reduced(1.005), _reduced(10.0**decades), _N_POINTS // 2))
    seen, far = [_stated(curves, 0)], []
    for curve, found, tint in zip(curves, drawn, tints(stage, curves), strict=True):
        heights = band(curve.members.isf(1 / periods), subject.levels)
        tint.band(axes, periods, np.minimum(heights, ANY_AGE))
        seen.append(heights[1, heights[1] < ANY_AGE / 10])
        far += [heights[0, 0], heights[2, -1]]
        if found and (is_inside := found.positions < 1).any():
            kept = _thinned(positions := found.positions[is_inside])
            values = found.x[is_inside][kept]
            tint.points(axes, 1 / (1 - positions[kept]), values, _data_label(found))
            seen.append(values)
    values = np.concatenate(seen)
    scale = Scale.around([values.min(), np.median(values), values.max()], [far], may_log=False)
    _believed(axes, curves, scale.points(), lambda x, p: (1 / np.maximum(1 - p, 1e-15), x))
    scale.apply(axes, subject.outcome, "y")
    axes.set_xscale("function", functions=(_reduced, _period))
    ticks = [1.01, 2, *[5, 20, 50] * (decades == 3), *10 ** np.arange(1, decades + 1)]
    axes.set_xticks(sorted(ticks), [f"{each:g}" for each in sorted(ticks)])
    axes.set(xlim=periods[[0, -1]], xlabel="return period (years, if one value a year)")
    axes.set_title("Return levels")
    axes.grid(True)
    _remarks(axes, stage, curves, drawn)
