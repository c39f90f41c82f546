"""Coordinates in which a heavily censored posterior is close to normal.

A test that stops early fixes the chance of failing by then, and little else. In a family with a
location and a spread, on any scale, that leaves a funnel: the location's distance from the stopping
time grows with the spread. Dividing the one by the other straightens it.

References
----------
Papaspiliopoulos, Roberts and Sköld (2007). A general framework for the parametrization of
hierarchical models. Statistical Science 22(1), 59-73.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.planning.simulated.trials import Trials

_HEAVY = 0.25  # The share of censored outcomes from which the funnel is the larger bend.
_CLOSE = (
    1e-4  # Of its equation, by which a funnel may miss. A rough one, as for a gamma, does harm.
)


class Funnel(NamedTuple):
    """The other coordinates' distances from `tip` widen as exp(`rate` x the one on `axis`)."""

    axis: int = 0
    rate: float = 0.0
    tip: Any = 0.0

    def outward(self, points: Floats, power: int = 1) -> tuple[Floats, Any]:
        """Return the model's coordinates and the log Jacobian; with a power of -1, the reverse."""
        if not self.rate:
            return points, 0.0
        log_width = power * self.rate * points[..., self.axis]
        moved = self.tip + (points - self.tip) * np.exp(log_width)[..., None]
        moved[..., self.axis] = points[..., self.axis]
        return moved, (points.shape[-1] - 1) * log_width


def funnel_of(trials: Trials, outcomes: Floats, centre: Floats, widths: Floats) -> Funnel:
    """Return the funnel along which the chance of outlasting the test is constant, if any."""
    size = len(centre)
    if trials.duration is None or size < 2 or np.isinf(outcomes).sum() <= _HEAVY * outcomes.size:
        return Funnel()
    points = centre + widths * np.random.default_rng(0).standard_normal((3 * size, size))
    steps = np.multiply.outer([1e-3, -1e-3], np.diag(widths))[:, :, None]
    logs = trials.member(points + steps).logsf(trials.duration).reshape(2, size, len(points), -1)
    slopes = np.moveaxis(logs[0] - logs[1], 0, -1) / widths
    if not np.isfinite(slopes).all():
        return Funnel()
    found = [(_CLOSE, Funnel())]
    for axis, rate in product(range(size), (1.0, -1.0)):
        others = rate * slopes * (np.arange(size) != axis)
        wanted = (slopes[..., axis] + np.vecdot(others, (points - centre)[:, None])).ravel()
        shift = np.linalg.lstsq(others.reshape(-1, size), wanted)[0]
        left = np.abs(wanted - (others @ shift).ravel()).max()
        found.append((left / np.abs(slopes[..., axis]).max(), Funnel(axis, rate, centre + shift)))
    return min(found, key=lambda each: each[0])[1]
