"""Which plots a prior gets, and how they are laid out in a figure."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lossprior.inference.solution import Grouped
from lossprior.priors.categorical import CategoricalPrior
from lossprior.priors.multivariate_normal import NormalVectorPrior
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.report import parameter_plots, regression_plot, sample_plots
from lossprior.report.canvas import INK, say
from lossprior.report.joint_plot import joint
from lossprior.report.parameter_plots import FOREST_LEVELS, MOST_FOREST_ROWS
from lossprior.report.subject import Stage, Subject, attempt

LOOK: Any = {
    "axes.edgecolor": INK,
    "axes.formatter.limits": (-4, 6),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.14,
    "font.size": 9.5,
    "text.parse_math": True,
    "text.usetex": False,
    "xtick.color": INK,
    "ytick.color": INK,
}
_WIDTH, _HEIGHT, _LINE = 9.0, 2.8, 0.22  # Inches: the figure, a row of plots, a forest's line.
_MOST_FORESTS = 6


class Panel(NamedTuple):
    """The function that draws one plot, and the height in inches that it needs."""

    draw: Callable[[Axes], object]
    height: float = _HEIGHT


def _forest(draw: Callable[[Axes], None], n_lines: float) -> Panel:
    return Panel(draw, max(_HEIGHT, 0.9 + _LINE * n_lines))


def parameter_panels(subject: Subject, stages: Sequence[Stage]) -> list[Panel]:
    """Return a plot for each parameter shown, then the joint one and any forest plots."""
    draw = partial(parameter_plots.densities, subject, stages)
    usable, core = [stage for stage in stages if not stage.reason], subject.core
    if not usable and not subject.has_shape(stages[-1]):
        return [Panel(partial(say, message=stages[-1].reason))]
    panels = [Panel(partial(draw, name)) for name in subject.names]
    if not usable:
        return panels
    is_finite = usable[-1].prior.marginal(subject.names[0]).discrete
    is_line = isinstance(core, CategoricalPrior) and len(core.names) == 2
    if len(subject.names) > 1 and not is_finite and not is_line:
        panels.append(Panel(partial(joint, subject, usable)))
    names, title = list(subject.prior.names), "Parameters"
    if isinstance(core, RegressionPrior):
        n_coefficients = len(core.names) - len(core.response.names)
        names, title = [n for n in core.names[:n_coefficients] if n in names], "Coefficients"
    elif len(names) == len(subject.names):
        names = []
    if len(names) > 1 and not subject.is_chosen:
        lines = min(len(names), MOST_FOREST_ROWS) * (1 + 0.4 * (len(usable) - 1))
        panels.append(_forest(partial(parameter_plots.coefficients, usable, names, title), lines))
    if usable[-1].label == "posterior" and not subject.is_chosen:
        panels += _group_panels(usable[-1].prior)
    return panels


def _group_panels(posterior: Any) -> list[Panel]:
    if not isinstance(posterior.internals.engine, Grouped):
        return []
    found, reason = attempt(lambda: posterior.internals.solution.effects(FOREST_LEVELS))
    if found is None:
        return [Panel(partial(say, message=reason))]
    places: dict[str, list[int]] = {}
    for row, (grouping, term) in enumerate(zip(found["grouping"], found["term"], strict=True)):
        places.setdefault(f"{term} by {grouping}", []).append(row)
    return [
        _forest(
            partial(
                parameter_plots.group_effects,
                [found["group"][row] for row in rows],
                found["numbers"][rows, : len(FOREST_LEVELS)],
                f"Effects: {title}",
            ),
            0.8 * min(len(rows), MOST_FOREST_ROWS),
        )
        for title, rows in list(places.items())[:_MOST_FORESTS]
    ]


def data_panel(subject: Subject, stages: Sequence[Stage], with_data: bool = True) -> Panel:
    """Return the plot of the belief and the predictions, over the data."""
    own: dict[type, Callable[..., None]] = {
        CategoricalPrior: sample_plots.categories,
        NormalVectorPrior: sample_plots.vectors,
        RegressionPrior: regression_plot.outcomes,
    }
    draw = own.get(type(subject.core), sample_plots.observations)
    return Panel(partial(draw, subject, stages, with_data))


def _in_rows(panels: Sequence[Panel], most: int) -> list[list[Panel]]:
    n_rows = ceil(len(panels) / most)
    places = np.array_split(range(len(panels)), n_rows) if panels else []
    return [[panels[i] for i in row] for row in places]


def lay_out(panels: Sequence[Panel], new_figure: Callable[..., Figure] = Figure) -> Figure:
    """Return the plots in rows, under one legend. One that cannot be computed says why."""
    # Tall forest plots have rows of their own, lest they stretch the others.
    rows = _in_rows([panel for panel in panels if panel.height == _HEIGHT], 3)
    rows += _in_rows([panel for panel in panels if panel.height > _HEIGHT], 2)
    heights = [max(panel.height for panel in row) for row in rows]
    with mpl.rc_context(LOOK), np.errstate(all="ignore"):
        figure = new_figure(figsize=(_WIDTH, sum(heights) + 0.4), layout="constrained")
        # A part for each row, so that a forest's long labels narrow no other row.
        parts: Any = figure.subfigures(len(rows), 1, height_ratios=heights, squeeze=False)
        for part, row in zip(parts[:, 0], rows, strict=True):
            for axes, panel in zip(part.subplots(1, len(row), squeeze=False)[0], row, strict=True):
                if reason := attempt(partial(panel.draw, axes))[1]:
                    say(axes, reason)
        _add_legend(figure)
    return figure


def _add_legend(figure: Figure) -> None:
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    if entries:
        n_lines = ceil(sum(len(label) + 9 for label in entries) / 112)
        figure.legend(
            entries.values(),
            entries,
            loc="outside upper center",
            ncols=ceil(len(entries) / n_lines),
            frameon=False,
        )


def overview(subject: Subject) -> Figure:
    """Return all the plots in one figure, which pyplot knows of and so can show."""
    from matplotlib import pyplot

    panels, stages = parameter_panels(subject, subject.stages), subject.stages
    is_bare = all(stage.reason for stage in stages) and subject.belief is None
    if not is_bare or (subject.prior.n and not isinstance(subject.core, RegressionPrior)):
        panels.append(data_panel(subject, stages))
    return lay_out(panels, pyplot.figure)
