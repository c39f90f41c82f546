"""Forest plots: of parameters, of coefficients as ratios, and of groups on the outcome's scale."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lossprior.beliefs.records import ANY_AGE
from lossprior.catalogue.partitions.base import partition_of
from lossprior.catalogue.traits import is_normal
from lossprior.errors import InputError
from lossprior.inference.solution import Grouped
from lossprior.numerics.arrays import Floats
from lossprior.report.canvas import INK, Panel, Scale, as_text, colour, styled
from lossprior.report.members import band, by_stratum
from lossprior.report.subject import Stage, Subject

_MOST_LINES, _MOST_FORESTS = 30, 6
_LINE = 0.24  # Inches.


def _panel(draw: Callable[[Axes], None], n_lines: float) -> Panel:
    return Panel(draw, 1.1 + _LINE * max(min(n_lines, _MOST_LINES + 1), 5))


def _levels(subject: Subject) -> list[float]:
    low, _, high = subject.levels
    return [low, 0.25, 0.5, 0.75, high]


def _forest(
    axes: Axes,
    subject: Subject,
    labels: Sequence[object],
    rows: Mapping[str, Floats],
    name: str,
    *,
    null: float | None = 0.0,
    seen: Floats | None = None,
    n_new: int = 0,
) -> None:
    """Draw each label's quantiles at each stage. With a `null` of 1 they are ratios.

    The last `n_new` may run off the axis.
    """
    places = np.arange(len(labels))
    for i, (stage, found) in enumerate(rows.items()):
        y, tint = places + 0.3 * (i - (len(rows) - 1) / 2), colour(stage)
        label = f"{stage}: median, 50% and {subject.percent} intervals"
        axes.hlines(y, found[:, 0], found[:, 4], label=label, **styled(stage, linewidth=1.3))
        axes.hlines(y, found[:, 1], found[:, 3], color=tint, linewidth=3.5)
        axes.plot(found[:, 2], y, "o", color=tint, markerfacecolor="white", markersize=5)
    *earlier, last = rows.values()
    main = last[: len(last) - n_new].ravel()
    if seen is not None and np.isfinite(seen).any():
        axes.plot(seen, places, "x", color=INK, markersize=6, label="data", zorder=4)
        main = np.append(main, seen)
    others = np.concatenate([each.ravel() for each in (*earlier, last)])
    scale = Scale.spanning(main, null == 1, np.append(others, null or 0) if null else others)
    if null is not None and scale.low < null < scale.high:
        axes.axvline(null, color=INK, linewidth=0.7, zorder=0)
    scale.apply(axes, name)
    axes.set_yticks(places, [as_text(each, 28) for each in labels])
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.spines["left"].set_visible(False)


def _ratio_name(subject: Subject) -> str:
    """Return what the exponential of a coefficient is, if it is a ratio."""
    response, support = subject.core.response, subject.family.support
    if response.link == "log":
        return f"{'hazard' if partition_of(subject.family) else response.modelled} ratio"
    if response.link == "logit":
        return "odds ratio"
    is_logged = response.domain.is_line and (support.low, support.high) == (0, inf)
    return "ratio of medians" if is_logged and is_normal(subject.family) else ""


def _parameters(stages: Sequence[Stage], names: Sequence[str], ratio: str, axes: Axes) -> None:
    subject, shown = stages[-1].subject, names[:_MOST_LINES]
    rows = {
        stage.label: np.array([stage.prior.marginal(name).ppf(_levels(subject)) for name in shown])
        for stage in stages
    }
    rows = {label: np.exp(each) for label, each in rows.items()} if ratio else rows
    word = "coefficient" if subject.core.is_regression else "parameter"
    counts, seen = getattr(subject.core, "counts", None), None
    if counts:
        labels = subject.core.model.categories[:_MOST_LINES]
        seen = np.array([counts.get(each, 0) for each in labels]) / subject.core.n
    name = ratio or (word if counts is None else "probability")
    _forest(axes, subject, shown, rows, name, null=1.0 if ratio else 0.0, seen=seen)
    cut = f": the first {len(shown)} of {len(names):,}" * (len(shown) < len(names))
    axes.set_title(f"{word.title()}s{cut}")


def slopes(subject: Subject) -> tuple[list[str], str]:
    """Return a regression's main coefficients but its intercept, and what their ratio is called."""
    if not subject.core.is_regression or (encoding := subject.core.encoding) is None:
        return [], ""
    pairs = zip(encoding.names, encoding.owners or [0] * len(encoding.names), strict=True)
    names = [n for n, owner in pairs if not owner and n != "Intercept" and n in subject.prior.names]
    if subject.labels and not names:  # Each level but the first has coefficients of its own.
        every = (
            f"{level}_{n}" for level in subject.labels for n in encoding.names if n != "Intercept"
        )
        names = [name for name in every if name in subject.prior.names]
    ratio = _ratio_name(subject)
    return names, "exp(coefficient)" if ratio and "Intercept" not in encoding.names else ratio


def parameter_forests(stages: Sequence[Stage]) -> list[Panel]:
    """Return a plot of a regression's slopes, as ratios if they are logs; or of the parameters."""
    names, ratio = slopes(stages[-1].subject)
    names, ratio = (names, ratio) if names else (list(stages[-1].prior.names), "")
    n_lines = min(len(names), _MOST_LINES) * (1 + 0.4 * (len(stages) - 1))
    return [_panel(partial(_parameters, stages, names, ratio), n_lines)]


def _spaced(values: Floats) -> Any:
    """Return the places of the values in rising order; of many, at evenly spaced ranks."""
    ranks = np.linspace(0, len(values) - 1, min(len(values), _MOST_LINES)).round().astype(int)
    return values.argsort(kind="stable")[ranks]


def _cut(n_shown: int, count: int) -> str:
    return f": {n_shown} of {count:,}, by rank" * (n_shown < count)


def _departures(stage: Stage, grouping: str, term: str, axes: Axes) -> None:
    """Draw how each group's slope departs from the common one."""
    subject, found = stage.subject, stage.effects(_levels(stage.subject))
    pairs = enumerate(zip(found["grouping"], found["term"], strict=True))
    places = np.array([row for row, pair in pairs if pair == (grouping, term)])
    shown, ratio = places[_spaced(found["numbers"][places, 2])], _ratio_name(subject)
    numbers, labels = found["numbers"][shown, :5], [found["group"][row] for row in shown]
    rows = {stage.label: np.exp(numbers) if ratio else numbers}
    name = f"{ratio}, over the common one" if ratio else "departure from the common coefficient"
    _forest(axes, subject, labels, rows, name, null=1.0 if ratio else 0.0)
    axes.set_title(
        as_text(f"By {grouping}" if term == "Intercept" else f"{term} by {grouping}")
        + _cut(len(shown), len(places))
    )


def _new_group(rows: Any, columns: Sequence[str]) -> Any:
    """Return all the rows, as if they were in one group that has not been seen."""
    whole, frame = rows.by([])[0], rows.frame
    is_number = frame[columns[-1]].dtype.kind in "iuf"
    fresh = {name: frame[name].iloc[0] for name in columns}
    fresh[columns[-1]] = frame[columns[-1]].max() + 1 if is_number else "\0new"
    return whole._replace(frame=frame.assign(**fresh))


def _outcomes(stage: Stage, columns: Sequence[str], is_grouping: bool, axes: Axes) -> None:
    """Draw the outcome at each value of some columns, averaged over the rows that have it."""
    from lossprior.report.covariates import as_written
    from lossprior.report.effect_plot import is_by_mean, rate_label

    subject = stage.subject
    rows = subject.covariates
    codes, records = rows.codes(columns), rows.records
    seen = np.full(codes.max() + 1, np.nan)
    by_mean = is_by_mean(subject) or records is None or records.is_exact.all()
    if records is not None:
        weights, sizes = records.weights, rows.sizes(rows.frame)
        if subject.prior.model.se is not None:
            weights = weights / rows.encoded(rows.frame).constant ** 2
        values = np.where(records.high < inf, records.high, records.low)
        seen = np.bincount(codes, weights * values) / np.bincount(codes, weights * sizes)
    kept = _spaced(seen) if len(seen) > _MOST_LINES else np.arange(len(seen))
    strata = rows.by(columns, kept)
    labels = [":".join(as_written(each.frame[name].iloc[0]) for name in columns) for each in strata]
    if is_grouping:
        strata, labels = [*strata, _new_group(rows, columns)], [*labels, f"a new {columns[-1]}"]
    found = []
    for frame, member in by_stratum(stage, strata):
        values = member.mean() if by_mean else member.ppf(0.5)
        found.append(band(values.sum(1) / rows.sizes(frame).sum(), _levels(subject)))
    is_plain = records is not None and records.is_exact.all() and records.truncation is None
    marks = np.append(seen[kept], [np.nan] * is_grouping) if is_plain else None
    name = rate_label(subject) if is_by_mean(subject) else ""
    name = name or f"{'mean' if by_mean else 'median'} {rate_label(subject)}"
    quantiles = {stage.label: np.minimum(found, ANY_AGE)}
    _forest(axes, subject, labels, quantiles, name, null=None, seen=marks, n_new=is_grouping)
    if is_grouping:
        axes.axhline(len(labels) - 1.5, color=INK, linewidth=0.5)
    axes.set_title(f"By {as_text(':'.join(columns))}{_cut(len(kept), len(seen))}")


def group_forests(stage: Stage) -> list[Panel]:
    """Return a plot for each grouping's levels, and one for each of its slopes."""
    internals, panels = stage.prior.internals, list[Panel]()
    if not (stage.prior.n and isinstance(internals.engine, Grouped)):
        return panels
    construction = internals.construction
    for grouping, groups in zip(construction.groupings, construction.members, strict=True):
        for term in grouping.effects:
            draw = partial(_departures, stage, grouping.name, term)
            if term == "Intercept" and not stage.subject.labels:
                draw = partial(_outcomes, stage, grouping.columns, True)
            panels.append(_panel(draw, len(groups) + 1))
    return panels[:_MOST_FORESTS]


def forests(stage: Stage) -> list[Panel]:
    """Return the outcome by the column that was asked for; or else the groups, or coefficients."""
    subject = stage.subject
    if subject.view.x is None:
        return group_forests(stage) or parameter_forests([stage])
    name = subject.covariates.checked(subject.view.x)
    if subject.labels:
        raise InputError(f"For the chance of each level by {name}, use the effect plot.")
    terms = subject.prior.model.group_terms
    is_grouping = any(term.columns == (name,) for term in terms) and bool(group_forests(stage))
    count = subject.covariates.codes([name]).max() + 2
    return [_panel(partial(_outcomes, stage, [name], is_grouping), count)]
