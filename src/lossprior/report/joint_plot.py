"""Contours that hold 50% and 90% of two parameters' joint distribution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lossprior.numerics.arrays import Floats
from lossprior.priors.one_sample import SamplePrior
from lossprior.report.canvas import STYLES, Scale, colour
from lossprior.report.parameter_plots import fit_scale
from lossprior.report.subject import Stage, Subject

_MASSES = np.array([0.9, 0.5])
_N_CELLS = 64
_BANDWIDTH = 0.33
_MOST_ROWS = 2000  # The exact density takes a pass over them at each cell.


def most_dependent(stage: Stage, names: Sequence[str]) -> tuple[str, str]:
    """Return the pair with the greatest rank correlation."""
    if len(names) == 2:
        return names[0], names[1]
    draws = stage.draws(1000)
    ranks = np.array([draws[name].argsort().argsort() for name in names])
    i, j = np.unravel_index(np.triu(np.abs(np.corrcoef(ranks)), 1).argmax(), 2 * (len(names),))
    return names[i], names[j]


def contours(
    axes: Axes, points: Floats, scales: Sequence[Scale], label: str, exact: Any = None
) -> None:
    """Draw the regions of highest density, from draws in two rows.

    The grid follows the draws' own axes, so that a narrow ridge is resolved. `exact` gives the
    log-density at values; without it, the draws are smoothed.
    """
    positions = np.array([scale.forward(row) for scale, row in zip(scales, points, strict=True)])
    positions = positions[:, np.isfinite(positions).all(0)]
    ends = np.quantile(positions, [0.03, 0.97], axis=1)[..., None]
    centre, unit = ends.mean(0), np.diff(ends, axis=0)[0]
    shape = np.cov((positions.clip(*ends) - centre) / unit)
    root = unit * np.linalg.cholesky(shape + 1e-9 * np.eye(2))
    scores = np.linalg.solve(root, positions - centre)
    tail_orders = np.quantile(scores, [0.004, 0.996], axis=1).T.clip(-6, 6) + np.array([-0.7, 0.7])
    lines = [np.linspace(low, high, _N_CELLS) for low, high in tail_orders]
    mesh = np.tensordot(root, np.meshgrid(*lines, indexing="ij"), 1) + centre[..., None]

    def values_at(at: Any) -> list[Floats]:
        return [scale.back(each) for scale, each in zip(scales, at, strict=True)]

    def log_height(at: Any) -> Floats:
        return exact(*values_at(at)) + sum(e for s, e in zip(scales, at, strict=True) if s.is_log)

    if exact is None:
        heights, at_draws = _smoothed(lines, scores)
    else:
        view = np.array([scale.forward([scale.low, scale.high]) for scale in scales])
        if (unit[:, 0] > np.ptp(view, axis=1)).any():  # Only a part of it is in view.
            mesh = np.meshgrid(*(np.linspace(low, high, _N_CELLS) for low, high in view))
        logs = log_height(positions[:, :2000])
        top = np.nanquantile(logs, 0.75)
        heights = np.nan_to_num(np.exp(np.minimum(log_height(mesh) - top, 5)))
        at_draws = np.nan_to_num(np.exp(logs - top))
    # Just under a level that a flat density holds throughout.
    levels = np.unique(np.quantile(at_draws, 1 - _MASSES) * (1 - 1e-9))
    values, tint, dash = values_at(mesh), colour(label), STYLES[label]["linestyle"]
    axes.contourf(*values, heights, [levels[-1], np.inf], colors=[tint], alpha=0.12)
    axes.contour(*values, heights, levels, colors=tint, linestyles=dash, linewidths=1.4)


def _smoothed(lines: Sequence[Floats], scores: Floats) -> tuple[Floats, Floats]:
    """Return a kernel estimate of the density on a grid, and at each draw's nearest node."""
    offsets = [line[:, None] - z for line, z in zip(lines, scores, strict=True)]
    left, right = (np.exp(-((each / _BANDWIDTH) ** 2) / 2) for each in offsets)
    heights = left @ right.T
    return heights, heights[left.argmax(0), right.argmax(0)]


def joint(subject: Subject, stages: Sequence[Stage], axes: Axes) -> None:
    """Draw two parameters together: the only two, or the most dependent of those shown."""
    pair = most_dependent(stages[-1], subject.names)
    scales = [fit_scale(subject, stages, name) for name in pair]
    core = subject.core
    is_whole = len(core.names) == 2 and isinstance(core, SamplePrior)
    is_whole = is_whole and len(core.records) <= _MOST_ROWS
    for stage in stages:

        def exact(*values: Floats, prior: Any = stage.prior) -> Any:
            return prior.log_kernel(dict(zip(pair, values, strict=True)))

        draws = stage.draws(2000 if is_whole else None)
        points = np.array([draws[name] for name in pair])
        contours(axes, points, scales, stage.label, exact if is_whole else None)
        axes.plot([], [], label=stage.label, **STYLES[stage.label])
    for scale, name, side in zip(scales, pair, "xy", strict=True):
        scale.apply(axes, name, side)
    axes.set_title("Joint 50% and 90% regions")
