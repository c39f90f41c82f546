"""The mass along one axis of three, on a ridge that slants across the ladders of the others.

Such a ridge passes from rung to rung, so the highest of the ladders' lines may rise while the ridge
itself falls. Here the other two axes are each integrated around their own peak.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.lines import locate

_RUNGS = np.array([80.0, 160, 320, 640])  # In a log, out to where floating point ends.
_ENDING = -1.4  # The integral of a power of the log ends if that is below -1.
_OUTER_REACH, _INNER_REACH = 3.0, 12.0  # Logs of the farthest distances at which a peak is sought.
_BESIDE = np.array([-0.5, 0.0, 0.5])  # In widths.


def _log_mass(log_f: Callable[[Floats], Any], reach: float) -> Floats:
    """Return each line's integral by Laplace's method, up to a constant."""
    peaks = locate(log_f, reach, 0.01)
    width = np.minimum(peaks.left, peaks.right)
    for _ in range(2):  # The second difference spans one standard deviation, on every line alike.
        bend = log_f(peaks.centre[..., None] + width[..., None] * _BESIDE) @ [-1, 2, -1]
        width = width / np.sqrt(bend)
    return np.fmax(peaks.height + np.log(width), -np.inf)


def ridge_ends(log_density: Callable[[Any, Any, Any], Floats]) -> bool:
    """Say whether the mass clearly falls fast enough, given (distance out, other axis, inner)."""

    def of_lines(other: Floats) -> Floats:
        outer = np.broadcast_arrays(_RUNGS[:, None, None], other[..., None])
        return _log_mass(lambda inner: log_density(outer[0], outer[1], inner), _INNER_REACH)

    powers = np.diff(_log_mass(of_lines, _OUTER_REACH)) / np.diff(np.log(_RUNGS))
    # A likelihood nears its limiting family as 1 / distance, which adds a term that halves.
    limits = 2 * powers[1:] - powers[:-1]
    return bool(np.isfinite(powers).all() and max(powers.max(), limits.max()) < _ENDING)
