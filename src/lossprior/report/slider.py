"""The answer at each of several values of c, for a page's slider."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes

from lossprior.report.canvas import DATA, styled
from lossprior.report.figures import Panel
from lossprior.report.parameter_plots import draw_density, finish, fit_scale
from lossprior.report.subject import Stage, Subject, attempt

_MULTIPLES = (0, 0.2, 0.5, 1, 2, 4, 10)
_FEW_MULTIPLES = (0, 0.25, 1, 4)  # Where each fit is slow.
_MOST_SHOWN = 3
_N_DRAWS = 4000


class Stop(NamedTuple):
    """A position of the slider."""

    c: float
    is_stated: bool
    stage: Stage


def stops(subject: Subject) -> list[Stop]:
    """Return the result from no belief up to many times the stated c; none without a belief."""
    prior, last = subject.prior, subject.stages[-1]
    worth = prior.internals.construction.informative.prior_sample_size
    if not worth:
        return []
    is_learnt = prior.internals.construction.c_distribution is not None
    is_exact = not last.reason and prior.diagnostics["method"] in ("exact", "closed form")
    is_hard = len(prior.names) > 2 or bool(getattr(prior.model, "conditions", ()))
    is_slow = is_hard and not is_exact

    def at(multiple: float) -> Stage:
        if multiple == 1 and not is_learnt:
            return last
        other, reason = attempt(
            lambda: type(prior)(
                prior.internals.construction.with_prior_sample_size(multiple * worth),
                prior.internals.settings,
            )
        )
        return (
            Stage(last.label, None, subject, reason)
            if reason
            else subject.stage(last.label, other, _N_DRAWS)
        )

    multiples = [each for each in (_FEW_MULTIPLES if is_slow else _MULTIPLES) if each or prior.n]
    return [Stop(each * worth, each == 1, at(each)) for each in multiples]


def _curves(subject: Subject, positions: Sequence[Stop], j: int, axes: Axes) -> None:
    """Draw each position's density twice: faintly, and boldly under a name that a page can show."""
    name, usable = subject.names[j], [stop for stop in positions if not stop.stage.reason]
    central = next((stop for stop in usable if stop.is_stated), usable[0])
    scale = fit_scale(subject, [*(stop.stage for stop in usable), central.stage], name)
    heights = []
    for i, stop in enumerate(positions):
        if not stop.stage.reason:
            style = styled(stop.stage.label, gid=f"stop-{i}-{j}", zorder=3)
            line, height = draw_density(axes, stop.stage, name, scale, **style)
            axes.plot(*line.get_data(), color=DATA, linewidth=0.9)
            heights.append(height)
    finish(axes, scale, name, max(heights), central.stage.prior.marginal(name).discrete)


def slider_panels(subject: Subject, positions: Sequence[Stop]) -> list[Panel]:
    """Return a plot for each of the first few parameters."""
    if all(stop.stage.reason for stop in positions):
        return []
    shown = range(min(len(subject.names), _MOST_SHOWN))
    return [Panel(partial(_curves, subject, positions, j)) for j in shown]
