"""Which plots a prior gets, and how they are laid out in a figure."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from lossprior.catalogue.family import Family
from lossprior.errors import ImproperError, InputError, unknown
from lossprior.messages import Argument
from lossprior.report import chance_plots, forest_plots, parameter_plots, sample_plots
from lossprior.report.canvas import HEIGHT, INK, TALL, Panel, as_text, say
from lossprior.report.display import KINDS
from lossprior.report.joint_plot import joint
from lossprior.report.subject import Stage, Subject, attempt

LOOK: Any = {
    "axes.axisbelow": True,
    "axes.edgecolor": INK,
    "axes.formatter.limits": (-4, 7),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 9.5,
    "grid.color": "#E4E6E8",
    "text.parse_math": True,
    "text.usetex": False,
    "xtick.color": INK,
    "ytick.color": INK,
}
_LATER = (r"\S+ credible", "data", "censored", "belief")
# In inches: a figure of several plots, a figure of one, and a character.
WIDTH, _NARROW, _LETTER = 9.0, 6.6, 0.078


def check_view(subject: Subject, kind: str | None) -> None:
    """Refuse a kind of plot, a predictor or rows that the model has no place for."""
    view, core = subject.view, subject.core
    if kind not in (None, *KINDS):
        raise unknown("kind of plot", kind, KINDS)
    if not core.is_regression and (kind == "effect" or view.x is not None or view.at is not None):
        raise InputError("One sample has no predictors to plot against, or at. Use a regression.")
    if kind not in (None, "forest", "effect") and (
        subject.labels or not isinstance(subject.family, Family)
    ):
        raise InputError(
            f"A {kind} plot is for an outcome that is one number, not {subject.family.name}."
        )
    if kind == "forest" and view.at is not None:
        raise InputError("A forest plot is of the observed rows. Leave " + Argument("at") + " out.")
    if view.x is not None:
        subject.covariates.checked(view.x)
    if view.at is not None:
        _ = subject.covariates.at


def kind_panels(subject: Subject, kind: str) -> list[Panel]:
    """Return the plots of one of the `KINDS`."""
    stage = subject.last
    if stage.reason:
        raise ImproperError(stage.reason)
    if kind == "forest":
        return forest_plots.forests(stage)
    if kind == "effect":
        from lossprior.report.effect_plot import effect

        return [Panel(partial(effect, stage), TALL)]
    return [Panel(partial(getattr(chance_plots, kind), stage), TALL)]


def parameter_panels(subject: Subject, stages: Sequence[Stage], has_joint: bool) -> list[Panel]:
    """Return a plot for each parameter shown, then any joint one and a forest of many."""
    draw = partial(parameter_plots.densities, subject, stages)
    usable, core = [stage for stage in stages if not stage.reason], subject.core
    if not usable and not subject.has_shape(stages[-1]):
        return [Panel(partial(say, message=stages[-1].reason))]
    panels = [Panel(partial(draw, name)) for name in subject.names]
    if not usable:
        return panels
    is_finite = usable[-1].prior.marginal(subject.names[0]).discrete
    is_line = hasattr(core, "counts") and len(core.names) == 2  # Two shares add up to 1.
    if has_joint and len(subject.names) > 1 and not is_finite and not is_line:
        panels.append(Panel(partial(joint, subject, usable)))
    is_many = len(forest_plots.slopes(subject)[0]) > 1 or len(core.names) > len(subject.names)
    if is_many and not subject.is_chosen:
        panels += forest_plots.parameter_forests(usable)
    return panels


def belief_panel(subject: Subject, stages: Sequence[Stage], with_data: bool) -> Panel:
    """Return the plot of one observation: the belief and the predictives, over any data."""
    core = subject.core
    if core.is_regression:
        draw = sample_plots.belief_alone
    elif isinstance(core.model, Family):
        draw = sample_plots.observations
    else:
        draw = sample_plots.categories if hasattr(core, "counts") else sample_plots.vectors
    return Panel(partial(draw, subject, stages, with_data))


def data_panels(subject: Subject, stages: Sequence[Stage]) -> list[Panel]:
    """Return the plots that best show the last stage over the data."""
    core, stage = subject.core, stages[-1]
    if not core.is_regression:
        is_plain = not isinstance(core.model, Family) or sample_plots.is_plain(core.records)
        if is_plain or stage.reason:
            return [belief_panel(subject, stages, is_plain)]
        return [Panel(partial(chance_plots.survival, stage))]
    if stage.reason or core.has_no_rows:
        return [belief_panel(subject, stages, False)] * (subject.belief is not None)
    from lossprior.report.effect_plot import effect

    groups = forest_plots.group_forests(stage)
    if subject.covariates.predictors:
        return [Panel(partial(effect, stage), TALL), *groups]
    return groups or [Panel(partial(chance_plots.survival, stage))] * (not subject.labels)


def _in_rows(panels: Sequence[Panel], most: int) -> list[list[Panel]]:
    n_rows = ceil(len(panels) / most)
    places = np.array_split(range(len(panels)), n_rows) if panels else []
    return [[panels[i] for i in row] for row in places]


def _margins(axes: Axes) -> tuple[float, float]:
    """Return the inches that the labels need on the left and below."""
    texts = axes.yaxis.get_major_formatter().format_ticks(list(axes.get_yticks()))
    left = 0.25 + 0.22 * bool(axes.get_ylabel()) + _LETTER * max(map(len, texts), default=0)
    first = axes.xaxis.majorTicks[0].label1
    return left, 0.6 + 0.4 * bool(first.get_rotation())


def _fit_words(axes: Axes, width: float) -> None:
    """Shrink a long title, and leave out ticks whose numbers would run together."""
    if len(heading := axes.get_title("left")) * _LETTER > width + 0.2:
        axes.set_title(heading, fontsize=max(10 * width / len(heading) / _LETTER, 7))
    if isinstance(axes.xaxis.get_major_locator(), FixedLocator):
        return
    (low, high), ticks = axes.get_xlim(), axes.get_xticks()
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    longest = max(map(len, axes.xaxis.get_major_formatter().format_ticks(list(ticks))), default=0)
    if len(ticks) > 2 and (longest + 2) * _LETTER * len(ticks) > width:
        is_decade = np.isclose(np.log10(np.abs(ticks)) % 1, 0) & (axes.get_xscale() == "log")
        axes.set_xticks(ticks[is_decade] if 1 < is_decade.sum() < len(ticks) else ticks[::2])


def _legend(figure: Figure, width: float) -> tuple[dict[str, Any], int]:
    """Return the entries, and as many columns as fit."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    if any(label.startswith("data (") for label in entries):
        entries.pop("data", None)
    # The curves come first, then their band, the data and the belief.
    ranks = {
        k: max((i for i, w in enumerate(_LATER, 1) if re.match(w, k)), default=0) for k in entries
    }
    entries = {label: entries[label] for label in sorted(entries, key=ranks.__getitem__)}
    lengths = np.array([len(label) for label in entries])
    for count in (ceil(len(entries) / n_lines) for n_lines in range(1, len(entries))):
        columns = np.array_split(lengths, count)
        if sum(0.07 * each.max() + 0.55 for each in columns) < width - 0.2:
            return entries, count
    return entries, 1


def lay_out(
    panels: Sequence[Panel],
    title: str | None = None,
    new_figure: Callable[..., Figure] = Figure,
    is_asked: bool = False,
) -> Figure:
    """Return the plots in rows, under one legend.

    One that cannot be computed says why, unless it `is_asked` for. The margins come from the
    labels' lengths, since Matplotlib's own layout takes longer than all the drawing.
    """
    # Tall plots have rows of their own, lest they stretch the others.
    small = [panel for panel in panels if panel.height <= HEIGHT]
    rows = _in_rows(small, 3)
    rows += _in_rows([panel for panel in panels if panel.height > HEIGHT], 2)
    width = _NARROW if len(panels) == 1 else WIDTH
    with mpl.rc_context(LOOK), np.errstate(all="ignore"):
        figure, places, depth = new_figure(), [], 0.0
        for row in rows:
            height, cell = max(panel.height for panel in row), width / len(row)
            height = min(height, 3.7) if height == TALL and len(row) > 1 else height
            for k, panel in enumerate(row):
                axes = figure.add_axes((0, 0, 1, 1))
                if is_asked:
                    panel.draw(axes)
                elif reason := attempt(partial(panel.draw, axes))[1]:
                    say(axes, reason)
                left, below = _margins(axes)
                size = cell - left - 0.25, height - below - 0.3
                places.append((axes, k * cell + left, depth + height - below, *size))
                _fit_words(axes, size[0])
            depth += height
        entries, n_columns = _legend(figure, width)
        above = 0.36 * bool(title)
        total = depth + above + 0.12 + 0.21 * ceil(len(entries) / n_columns)
        figure.set_size_inches(width, total)
        for axes, left, bottom, across, high in places:
            axes.set_position(
                (left / width, (depth - bottom) / total, across / width, high / total)
            )
        if title:
            figure.suptitle(as_text(title, 70), y=1 - 0.1 / total, fontsize=12)
        if entries:
            figure.legend(
                entries.values(),
                entries,
                loc="upper center",
                bbox_to_anchor=(0.5, 1 - above / total),
                ncols=n_columns,
                frameon=False,
                columnspacing=1.2,
                handletextpad=0.5,
            )
    return figure


def shown(panels: Sequence[Panel], title: str | None, is_asked: bool) -> Figure:
    """Return a figure that pyplot knows of, and so can show."""
    from matplotlib import pyplot

    figure = pyplot.figure()
    try:
        return lay_out(panels, title, lambda: figure, is_asked)
    except BaseException:
        pyplot.close(figure)
        raise


def plot(subject: Subject, kind: str | None, title: str | None) -> Figure:
    """Return one kind of plot, or with none the parameters and then the fit."""
    check_view(subject, kind)
    if kind is not None:
        if subject.is_chosen:
            raise InputError("names picks parameters for the overview. With kind, leave it out.")
        return shown(kind_panels(subject, kind), title, True)
    if subject.view.x is not None or subject.view.at is not None:
        return plot(subject, "effect", title)
    stages = subject.stages
    panels = parameter_panels(subject, stages, has_joint=True)
    is_bare = all(stage.reason for stage in stages) and subject.belief is None
    if not is_bare or (subject.prior.n and not subject.core.is_regression):
        panels += data_panels(subject, stages)
    return shown(panels, title, False)
