"""The mass that draws have missed, along a ridge too thin or too long for a sampler to find."""

from collections.abc import Iterator

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.modes import Laplace, Mode, lower_root
from lossprior.numerics.optimise.peak import LogDensity, Points, maximise

MOST_MISSED = 0.006  # Of the mass: about the error of a chance from 4,000 draws.
_TAIL = 1e-3
_DISTANCES = np.append(0, 0.25 * 1.6 ** np.arange(22))  # In standard deviations.
_FADED = 9.0  # In the log of a step's mass. By then the rest of the ridge cannot tell.


@np.errstate(all="ignore")
def missed_mass(
    log_density: LogDensity, points: Floats, weights: Floats, log_total: float
) -> tuple[float, list[Mode]]:
    """Estimate the most mass, as a share of `exp(log_total)`, beyond the draws at one axis's end.

    From the last thousandth of the draws outward, the other axes are integrated by Laplace's
    method around their peak, wherever it moves. Each step of each ridge is returned too.
    """
    most, found = 0.0, []
    for axis, values in enumerate(points.T):
        sd = np.sqrt(np.cov(values, aweights=weights))
        for sign in (-1, 1):
            order = np.argsort(-sign * values)
            start = points[order[weights[order].cumsum().searchsorted(_TAIL)]]
            steps = list(_along_ridge(log_density, start, axis, sign * sd * _DISTANCES))
            logs = np.array([log for log, _ in steps]) - log_total
            heights = np.exp((logs[1:] + logs[:-1]) / 2)
            most = max(most, sd * heights @ np.diff(_DISTANCES)[: len(heights)])
            found += [mode for _, mode in steps]
    return float(most), found


def _along_ridge(
    log_density: LogDensity, start: Floats, axis: int, steps: Floats
) -> Iterator[tuple[float, Mode]]:
    """Yield the log marginal density and a normal at each step, until it has faded or is lost."""
    others, top = np.delete(start, axis), -np.inf
    for step, length in zip(steps, np.abs(np.gradient(steps)), strict=True):

        def across(v: Points, held: float = start[axis] + step) -> Floats:
            return log_density([*v[:axis], held, *v[axis:]])

        peak = maximise(across, others, 0.1)
        if not peak.converged:
            return
        others, basis = peak.point, np.insert(np.insert(peak.basis, axis, 0, 0), axis, 0, 1)
        basis[axis, axis] = length
        near = Laplace(np.insert(others, axis, start[axis] + step), lower_root(basis))
        mode = Mode(near, peak.height)
        yield peak.height + np.linalg.slogdet(np.sqrt(2 * np.pi) * peak.basis)[1], mode
        if mode.log_mass < (top := max(top, mode.log_mass)) - _FADED:
            return
