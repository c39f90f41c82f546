"""Each parameter's prior against its posterior: densities, and forest plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lossprior.errors import ImproperError
from lossprior.numerics.arrays import Floats
from lossprior.priors.one_sample import SamplePrior
from lossprior.report.canvas import STYLES, Scale, colour, styled, without_heights
from lossprior.report.subject import Stage, Subject, attempt
from lossprior.symbolic.domains import Domain


def scale_of(stages: Sequence[Stage], name: str) -> Scale:
    """Return the scale that shows the last stage whole, and the bulk of any before it."""
    *earlier, last = (stage.outline(name) for stage in stages)
    low, inner_low, middle, inner_high, high = last.with_tolerance(1e-3).ppf(
        [0.002, 0.05, 0.5, 0.95, 0.998]
    )
    bulks = [each.ppf([0.04, 0.96]) for each in earlier]
    scale = Scale.around([low, middle, high], bulks)
    bulk = np.diff(scale.forward([inner_low, inner_high]))
    if np.diff(scale.forward([low, high])) > 4 * bulk > 0:  # The tails are heavy.
        scale = Scale.around([inner_low, middle, inner_high], [(low, high)])
    return scale


def draw_density(
    axes: Axes, stage: Stage, name: str, scale: Scale, nudge: float = 0, **style: Any
) -> tuple[Any, float]:
    """Draw a marginal as a curve, or as stems; return the line and a height that shows it."""
    marginal = stage.outline(name)
    if marginal.discrete:
        values, chances = marginal.listing()
        x = np.repeat(values + nudge * (scale.high - scale.low), 3)
        y = np.column_stack([0 * chances, chances, np.nan * chances]).ravel()
        style |= {"marker": "o", "markevery": slice(1, None, 3), "markersize": 5}
        return axes.plot(x, y, **style)[0], float(chances.max())
    even, quantiles = scale.points(100), marginal.ppf(np.linspace(0.02, 0.98, 13))
    x = np.union1d(even, quantiles[(quantiles > even[0]) & (quantiles < even[-1])])
    y = scale.per_unit(marginal.pdf(x), x)
    if "ess" in stage.prior.diagnostics:  # Draws leave ripples that mean nothing.
        at, width = scale.forward(x), 0.18 * np.ptp(scale.forward(quantiles[[3, -4]]))
        kernel = np.exp(-(((at[:, None] - at) / width) ** 2) / 2) * np.gradient(at)
        y = kernel @ np.nan_to_num(y, posinf=0) / kernel.sum(1)
    # A density that is infinite at an edge may run off the top.
    inner = y[np.isfinite(y) & (x >= even[2]) & (x <= even[-3])]
    return axes.plot(x, y, **style)[0], float(inner.max(initial=0))


def fit_scale(subject: Subject, stages: Sequence[Stage], name: str) -> Scale:
    """Return the scale for a parameter's densities, or for its candidates."""
    marginal, domain = stages[-1].prior.marginal(name), subject.domain(name)
    if not marginal.discrete:
        return scale_of(stages, name).within(domain.low, domain.high)
    low, high = stages[0].prior.marginal(name).support()
    margin = 0.05 * (high - low) or 1.0
    return Scale(low - margin, high + margin)


def finish(axes: Axes, scale: Scale, name: str, height: float, is_discrete: bool) -> None:
    """Set the axes of a parameter's plot."""
    scale.apply(axes, name)
    axes.set_ylim(0, 1.08 * height or 1)
    if is_discrete:
        axes.set_ylabel("probability")
    else:
        without_heights(axes)


def densities(subject: Subject, stages: Sequence[Stage], name: str, axes: Axes) -> None:
    """Draw a parameter's distribution at each stage, or the shape of an improper one."""
    proper = [stage for stage in stages if not stage.reason]
    domain, heights, is_discrete = subject.domain(name), [], False
    scale = fit_scale(subject, proper, name) if proper else _usual_scale(subject, name, domain)
    for stage in proper:
        marginal, nudge = stage.prior.marginal(name), 0.008 * (len(proper) - 1)
        nudge *= 1 if stage is proper[-1] else -1
        line, height = draw_density(
            axes, stage, name, scale, nudge, label=stage.label, **STYLES[stage.label]
        )
        heights.append(height)
        if not (is_discrete := marginal.discrete):
            axes.fill_between(*line.get_data(), color=colour(stage.label), alpha=0.1, linewidth=0)
    top = min(max(heights), 3 * heights[-1]) if heights else 1.0
    for stage in stages:
        is_improper = stage.prior.is_proper is False
        if is_improper and (not proper or isinstance(subject.core, SamplePrior)):
            x = scale.points()
            y = _slice(stage, _typical(subject, proper), name, scale, x)
            label = f"improper {stage.label}: " + (
                "a slice, " if len(stage.prior.names) > 1 else ""
            )
            style = styled(stage.label, label=label + "not to scale")
            axes.plot(x, y * top * (0.4 if proper else 0.9), **style)
        elif stage.reason and proper:
            why = ": improper" * is_improper
            axes.plot([], [], linestyle="none", label=f"({stage.label} not shown{why})")
    if not axes.lines:
        raise ImproperError(stages[-1].reason)
    finish(axes, scale, name, top, is_discrete)


def _typical(subject: Subject, proper: Sequence[Stage]) -> dict[str, float]:
    """Return the point through which an improper density is sliced."""
    if proper:
        return dict(proper[-1].prior.quantile(0.5))
    modes = attempt(subject.prior.mode)[0] or {}
    return {
        name: modes[name]
        if np.isfinite(modes.get(name, np.nan))
        else float(subject.domain(name).value(0.0))
        for name in subject.prior.names
    }


def _usual_scale(subject: Subject, name: str, domain: Domain) -> Scale:
    centre = _typical(subject, ())[name]
    if domain.is_line:
        return Scale(centre - max(abs(centre), 5), centre + max(abs(centre), 5))
    near, far = domain.value(domain.coordinate(centre) + np.array([-2.0, 1.5]))
    return Scale(min(near, far), max(near, far)).within(domain.low, domain.high)


def _slice(stage: Stage, at: Mapping[str, float], name: str, scale: Scale, x: Floats) -> Floats:
    logs = np.broadcast_to(stage.prior.log_kernel({**at, name: x}), x.shape)
    if not np.isfinite(logs).any():
        return np.full(x.shape, np.nan)
    y = scale.per_unit(np.exp(logs - logs[np.isfinite(logs)].max()), x)
    return y / (np.nanmax(y[5:-5]) or 1)
