"""A regression's outcome against one predictor."""

import re
from functools import partial
from math import inf
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lossprior.beliefs.records import ANY_AGE, Records
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import BINARY
from lossprior.report.canvas import INK, PALETTE, Scale, Tint, as_text, styled, tints
from lossprior.report.covariates import MOST_CURVES, Covariates, Stratum, in_words
from lossprior.report.curves import belief_points, is_unfilled
from lossprior.report.members import band, members, part
from lossprior.report.subject import Stage, Subject, attempt

_N_POINTS, _N_BINS = 40, 10
_MOST_POINTS, _MOST_LEVELS = 1000, 24
_FEW_BINARY = 30  # Outcomes of 0 and 1, which are shown one by one; more are shown as shares.
_TYPICAL = "typical other predictors"
_BELIEVED = np.array([0.1, 0.5, 0.9])
_WIDE = 20  # The ratio of an axis's ends from which it is logarithmic.


def is_by_mean(subject: Subject) -> bool:
    """Say whether the outcome is described by its mean, and not by its quantiles."""
    return bool(subject.family.discrete or subject.family.declaration.atom is not None)


def rate_label(subject: Subject) -> str:
    """Return the name of the outcome, once it is divided by its row's trials or exposure."""
    model, name = subject.prior.model, subject.outcome
    if model.trials is not None:
        return f"{name} per trial"
    if model.family.support == BINARY:
        return f"chance of {name}" + ("" if model.success is None else f" = {model.success}")
    if model.offset is None or model.link != "log":
        return name
    logged = re.fullmatch(r"\(?log\(([^()]*)\)\)?", str(model.offset))
    return f"{name} / {logged[1] if logged else f'exp({model.offset})'}".replace("`", "")


def _lines(rows: Covariates, name: str) -> tuple[list[Stratum], Any, list[str]]:
    """Return a row for each curve, each observed row's curve or -1, and what is held typical."""
    others = [each for each in rows.predictors if each != name]
    if rows.at is not None and (split := [each for each in others if each in rows.at.columns]):
        given = rows.completed(rows.at[split])
    else:
        every = pd.concat([rows.frame, rows.where])
        choices = [others, *([each] for each in others), []]
        split = next(each for each in choices if rows.codes(each, every).max() < MOST_CURVES)
        given = rows.completed(every[split].drop_duplicates().iloc[: 1 if not split else None])
    codes = rows.codes(split, pd.concat([given[split], rows.frame[split]]))
    own, first = np.unique(codes[: len(given)], return_index=True)
    places = np.full(codes.max() + 1, -1)
    places[own] = np.arange(len(own))
    lines = [Stratum(in_words(given.iloc[[k]], split), given.iloc[[k]]) for k in first]
    return lines, places[codes[len(given) :]], [each for each in others if each not in split]


def _shares(x: Floats, records: Records, sizes: Floats) -> tuple[Floats, Records]:
    """Return the mean outcome at each value of x, or in each of a few bins."""
    values, places = np.unique(x, return_inverse=True)
    if len(values) > 2 * _N_BINS:
        n_bins = min(_N_BINS, max(len(x) // 8, 1))
        places = np.quantile(x, np.arange(1, n_bins) / n_bins).searchsorted(x)
    size, at, y = (
        np.bincount(places, records.weights * e) for e in (sizes, sizes * x, records.low)
    )
    return (at / size)[size > 0], Records.exactly((y / size)[size > 0])


def _data(axes: Axes, x: Floats, records: Records, tint: Tint, floor: float, label: str) -> None:
    exact, above = records.is_exact, records.high == inf
    tint.points(axes, x[exact], records.low[exact], label)
    if (bounded := ~exact & ~above).any():
        lows, highs = np.maximum(records.low[bounded], floor), records.high[bounded]
        axes.vlines(x[bounded], lows, highs, color=tint.of_data, alpha=0.6)
        axes.vlines([], [], [], color=INK, label="interval")
    if above.any():
        style: dict[str, Any] = {"markerfacecolor": "none", "markersize": 6}
        axes.plot(x[above], records.low[above], "^", color=tint.of_data, **style)
        axes.plot([], [], "^", color=INK, label="censored", **style)
        spots, which = np.unique([x[above], records.low[above]], axis=1, return_inverse=True)
        counts = np.bincount(which.ravel(), records.weights[above])
        for spot, count in zip(
            spots.T[counts > 1][: _N_BINS * (len(counts) <= _N_BINS)],
            counts[counts > 1],
            strict=False,
        ):
            axes.annotate(
                f"{count:,.0f}", spot, (5, 3), textcoords="offset points", fontsize="small"
            )


def _belief_values(subject: Subject) -> tuple[Floats, str]:
    belief = subject.belief
    if belief is None or subject.prior.model.offset is not None:  # Then it is about no one rate.
        return np.empty(0), ""
    values, levels = belief_points(belief)
    if not is_unfilled(belief) and (is_by_mean(subject) or belief.is_only_a_mean):
        return np.array([belief.mean()]), "belief: the mean"
    if not len(values):
        found = attempt(lambda: belief.ppf(_BELIEVED))[0]
        values, levels = (np.empty(0), levels) if found is None else (found, _BELIEVED)
    return values, "belief: " + ", ".join(f"{100 * each:.4g}%" for each in levels[:5])


def _believed(axes: Axes, subject: Subject, lines: Any, name: str, place: Any) -> Floats:
    """Draw the belief across the axes, or as marks at the only rows where it holds."""
    (values, label), rows = _belief_values(subject), subject.covariates
    if rows.where is None:
        for value in values:
            axes.axhline(value, label=label, **styled("belief", linewidth=1.3))
        return values
    others = [each for each in rows.predictors if each != name]
    codes = rows.codes(others, pd.concat([*(each.frame for each in lines), rows.where]))
    x = np.unique(place(rows.where[name][np.isin(codes[len(lines) :], codes[: len(lines)])]))
    if len(x) and len(values):
        style = styled("belief", marker="D", markersize=6, linestyle="none", zorder=4)
        axes.plot(np.repeat(x, len(values)), np.tile(values, len(x)), label=label, **style)
    return values if len(x) else values[:0]


def _across(subject: Subject, name: str) -> tuple[Any, Scale, bool]:
    """Return the values at which curves are drawn, their axis, and whether they are levels."""
    rows = subject.covariates
    given = [each[name] for each in (rows.where, rows.at) if each is not None and name in each]
    column = pd.concat([rows.frame[name], *given]) if given else rows.frame[name]
    if name in rows.factors or column.nunique() < 2:
        levels = column.iloc[np.unique(rows.codes([name], column.to_frame()), True)[1]]
        if len(levels) > _MOST_LEVELS:
            raise InputError(f"{name} has over {_MOST_LEVELS} levels. Use the forest plot for it.")
        return levels.to_numpy(), Scale(-0.6, len(levels) - 0.4), True
    low, high = float(column.min()), float(column.max())
    is_log = low > 0 and high > _WIDE * low and column.median() < high / 5
    grid = (np.geomspace if is_log else np.linspace)(low, high, _N_POINTS)
    return grid, Scale.spanning(grid, is_log), False


def _predictor(subject: Subject) -> str:
    """Return the one that was asked for, or else the first that is a measurement."""
    rows = subject.covariates
    if subject.view.x is None and not rows.predictors:
        raise InputError("An effect plot needs a predictor, and this model has none.")
    smooth = [each for each in rows.predictors if each not in rows.factors]
    smooth.sort(key=lambda each: rows.frame[each].nunique() < 3)
    name = (
        (smooth or rows.predictors)[0] if subject.view.x is None else rows.checked(subject.view.x)
    )
    if name not in rows.predictors:
        raise InputError(f"{name} names groups. Use the forest plot for it.")
    return str(name)


def _placed(levels: Any, column: Any) -> Floats:
    """Return where values lie on the axis, which may be one of `levels`."""
    if levels is None:
        return np.asarray(column, float)
    return np.asarray(pd.Index(levels).get_indexer(column), float)


def _finish(axes: Axes, subject: Subject, name: str, held: str) -> None:
    grid, across, is_factor = _across(subject, name)
    across.apply(axes, name)
    if is_factor:
        is_crowded = sum(len(str(each)) + 2 for each in grid) > 44
        labels = [as_text(each, 8 if is_crowded else 22) for each in grid]
        axes.set_xticks(np.arange(len(grid)), labels, rotation=60 * is_crowded)
    notes = " and ".join(
        filter(None, [held, "a typical group" * bool(subject.prior.model.group_terms)])
    )
    axes.set_title(f"Against {as_text(name, 24)}" + f", for {as_text(notes, 60)}" * bool(notes))


def _levels(stage: Stage, name: str, axes: Axes) -> None:
    """Draw the chance of each of the outcome's levels, with the other predictors at one row."""
    subject = stage.subject
    rows, labels = subject.covariates, subject.labels[: len(PALETTE)]
    (grid, _, is_factor), others = _across(subject, name), [e for e in rows.predictors if e != name]
    is_asked = rows.at is not None and bool(set(others) & set(rows.at.columns))
    row = rows.completed(rows.at) if is_asked else rows.typical
    if rows.codes(others, row).any():
        raise InputError("Each level has a curve, so give the other predictors one value each.")
    found = members(stage, rows.completed(pd.DataFrame({name: grid}), row))
    place, records = partial(_placed, grid if is_factor else None), rows.records
    believed, chances = _believed_chances(subject, row, others)
    codes = rows.codes(others, pd.concat([row.iloc[:1], rows.frame]))
    is_alike = codes[1:] == codes[0]
    # The curves are for one row of the other predictors. If those are factors, so are the data.
    is_own = is_alike.any() and all(rows.frame[each].nunique() <= MOST_CURVES for each in others)
    kept, shown = (
        (is_alike, "data, as shares") if is_own else (is_alike | True, "shares of all the data")
    )
    for k, tint in enumerate(
        tints(stage, [Stratum(f"{subject.outcome} = {each}", None) for each in labels])
    ):
        shift = (k - (len(labels) - 1) / 2) * 0.7 / len(labels) * is_factor
        heights = band(found.pmf(k), subject.levels)
        (tint.intervals if is_factor else tint.band)(axes, place(grid) + shift, heights)
        if records is not None:
            hits = Records.exactly(records.low == k, records.weights)[kept]
            at, shares = _shares(place(rows.frame[name])[kept], hits, np.ones(len(hits)))
            tint.points(axes, at + shift + is_factor * 0.2 / len(labels), shares.low, shown)
        if chances is not None:
            x = place(grid if believed is None else believed[name]) + shift
            is_line = believed is None and not is_factor
            style = ":" if is_line else "D"
            axes.plot(x, np.full(len(x), chances[k]), style, color=tint.colour, zorder=4)
            axes.plot([], [], style, color=INK, label="belief")
    cut = f", the first {len(labels)} levels" * (len(labels) < len(subject.labels))
    axes.set(ylim=(-0.03, None), ylabel=f"probability{cut}")
    _finish(axes, subject, name, in_words(row, others) if len(others) < 3 or is_asked else _TYPICAL)


def _believed_chances(subject: Subject, row: Any, others: list[str]) -> tuple[Any, Any]:
    """Return the belief's own rows that lie on the curves, if it has any, and its chances."""
    rows, stated = (
        subject.covariates,
        subject.core.prior_belief and subject.core.prior_belief.stated,
    )
    if not stated or callable(stated.belief):
        return None, None
    chances = np.ravel(stated.at(rows.given(row.iloc[:1])))
    if rows.where is None:
        return None, chances
    codes = rows.codes(others, pd.concat([row.iloc[:1], rows.where]))
    return (rows.where[is_on], chances) if (is_on := codes[1:] == codes[0]).any() else (None, None)


def effect(stage: Stage, axes: Axes) -> None:
    """Draw the median or the mean outcome, with the other predictors at a few values."""
    subject = stage.subject
    rows, model, by_mean = subject.covariates, subject.prior.model, is_by_mean(subject)
    name = _predictor(subject)
    if subject.labels:
        _levels(stage, name, axes)
        return
    (lines, owners, held), (grid, _, is_factor) = _lines(rows, name), _across(subject, name)

    place = partial(_placed, grid if is_factor else None)
    colours = tints(stage, lines, "mean" if by_mean else "median")
    shifts = (np.arange(len(lines)) - (len(lines) - 1) / 2) * 0.7 / len(lines) * is_factor
    seen, far = [], []
    for line, tint, shift in zip(lines, colours, shifts, strict=True):
        frame = rows.completed(pd.DataFrame({name: grid}), line.frame)
        found, sizes, x = members(stage, frame), rows.sizes(frame), place(grid) + shift
        heights = band((found.mean() if by_mean else found.ppf(0.5)) / sizes, subject.levels)
        (tint.intervals if is_factor else tint.band)(axes, x, np.minimum(heights, ANY_AGE))
        seen.append(heights[1])
        far.append(heights[::2].ravel())
        if not (by_mean or is_factor or model.se is not None) and len(lines) < 3:
            few = part(found, np.s_[:401]).ppf(np.array([0.1, 0.9])[:, None, None])
            outer = np.minimum(band(few / sizes, [0.5], 1)[0], ANY_AGE)
            axes.plot(x, outer.T, "--", color=tint.colour, linewidth=1)
            axes.plot([], [], "--", color=tint.of_key, linewidth=1, label="10% and 90% quantiles")
            far.append(outer.ravel())
    seen.append(_believed(axes, subject, lines, name, place))

    shown, label = [], "data"
    if (records := rows.records) is not None:
        rng, x, sizes = np.random.default_rng(0), place(rows.frame[name]), rows.sizes(rows.frame)
        is_pooled = model.family.support == BINARY and records.total > _FEW_BINARY
        is_kept = (sizes > 0) & (is_pooled | (rng.permutation(len(x)) < _MOST_POINTS))
        label = "data, as shares" if is_pooled else label
        label += f" ({_MOST_POINTS:,} of {len(x):,} rows)" * (
            len(x) > _MOST_POINTS and not is_pooled
        )
        for k in np.unique(owners[is_kept]):
            own = is_kept & (owners == k)
            at, size = x[own] + (shifts[k] if k >= 0 else 0), sizes[own]
            rates = _per_unit(records[own], size)
            at, rates = _shares(at, records[own], size) if is_pooled else (at, rates)
            at = at + is_factor * rng.uniform(0.1, 0.3, len(at)) / len(lines)
            shown.append((at, rates, colours[k] if k >= 0 else Tint(INK, INK, INK, "", "")))
            seen += [rates.low[rates.low > model.family.support.low], rates.high]

    values = np.concatenate(seen)
    values, support = values[np.abs(values) < ANY_AGE / 10], model.family.support
    is_log = not by_mean and support.low >= 0 and values.max() > _WIDE * values.min() > 0
    scale = Scale.spanning(values, is_log, np.concatenate(far))
    for at, rates, tint in shown:
        _data(axes, at, rates, tint, scale.low, label)
    scale.apply(axes, rate_label(subject), "y")
    _finish(axes, subject, name, in_words(rows.typical, held) if len(held) < 3 else _TYPICAL)


def _per_unit(records: Records, sizes: Floats) -> Records:

    return Records(records.low / sizes, records.high / sizes, records.weights)
