"""The mass that draws have missed, along a ridge too thin or too long for a sampler to find."""

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.peak import LogDensity, Points, maximise

_TAIL = 1e-3
_DISTANCES = np.append(0, 0.25 * 1.6 ** np.arange(22))  # In standard deviations.


@np.errstate(all="ignore")
def missed_mass(
    log_density: LogDensity, points: Floats, weights: Floats, log_total: float
) -> float:
    """Estimate the most mass, as a share of `exp(log_total)`, beyond the draws at one axis's end.

    From the last thousandth of the draws outward, the other axes are integrated by Laplace's
    method around their peak, wherever it moves.
    """
    most = 0.0
    for axis, values in enumerate(points.T):
        sd = np.sqrt(np.cov(values, aweights=weights))
        for sign in (-1, 1):
            order = np.argsort(-sign * values)
            start = points[order[weights[order].cumsum().searchsorted(_TAIL)]]
            logs = _along_ridge(log_density, start, axis, sign * sd * _DISTANCES) - log_total
            heights = np.exp((logs[1:] + logs[:-1]) / 2)
            most = max(most, sd * heights @ np.diff(_DISTANCES)[: len(heights)])
    return float(most)


def _along_ridge(log_density: LogDensity, start: Floats, axis: int, steps: Floats) -> Floats:
    """Return the log marginal density at each step from `start`, until it has faded or is lost."""
    others, logs = np.delete(start, axis), list[float]()
    for step in steps:

        def across(v: Points, held: float = start[axis] + step) -> Floats:
            return log_density([*v[:axis], held, *v[axis:]])

        peak = maximise(across, others, 0.1)
        if not peak.converged:
            break
        others = peak.point
        logs.append(peak.height + np.linalg.slogdet(np.sqrt(2 * np.pi) * peak.basis)[1])
        if logs[-1] < logs[0] - 15:
            break
    return np.array(logs)
