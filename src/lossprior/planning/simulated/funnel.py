"""Coordinates in which a posterior with a location and a spread is close to normal.

The location is less certain where the spread is larger, which makes a funnel. Its tip is at the
peak; or, in a test that stops early and so fixes little but the chance of failing by then, at the
stopping time. Dividing the distance from the tip by the spread straightens it.

References
----------
Papaspiliopoulos, Roberts and Sköld (2007). A general framework for the parametrization of
hierarchical models. Statistical Science 22(1), 59-73.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.many_peaks import Heights
from lossprior.planning.simulated.trials import Trials

_NEARLY = 0.35  # To 1, for a rate; a belief about the location lessens it.
_HEAVY = 0.25  # The share of censored outcomes from which the funnel is the larger bend.
_CLOSE = (
    1e-4  # Of its equation, by which a funnel may miss. A rough one, as for a gamma, does harm.
)


class Funnel(NamedTuple):
    """Each data set's distances from its row of `tips` widen as exp(`rates` x that on `axis`)."""

    axis: int = 0
    rates: Any = 0
    tips: Any = None

    def outward(self, points: Floats, chosen: Any, power: int = 1) -> tuple[Floats, Any]:
        """Return the model's coordinates and the log Jacobian; with a power of -1, the reverse."""
        if self.tips is None:
            return points, 0.0
        tips, moved = self.tips[chosen, None], points.copy()
        along = power * (points[..., self.axis] - tips[..., self.axis])
        for j in np.flatnonzero(self.rates):
            widths = np.exp(self.rates[j] * along)
            moved[..., j] = tips[..., j] + (points[..., j] - tips[..., j]) * widths
        return moved, self.rates.sum() * along


def at_peaks(trials: Trials, heights: Heights, peaks: Floats, bases: Floats) -> Funnel:
    """Return the funnel that the first few posteriors' curvatures show, if any."""
    size, few = peaks.shape[1], np.arange(min(len(peaks), 8))
    sds = np.hypot.reduce(bases[few], axis=2)
    steps = 0.1 * np.vstack([np.eye(size), np.zeros(size), -np.eye(size)]) * sds[:, None]
    for axis in (j for j, domain in enumerate(trials.domains) if not domain.is_line):
        bends = []
        for move in (0.3, -0.3):
            found = heights((peaks[few] + move * np.eye(size)[axis])[:, None] + steps, few)
            bends.append(2 * found[:, [size]] - found[:, :size] - found[:, size + 1 :])
        rates = np.median(np.log(bends[1] / bends[0]), axis=0) / 1.2
        is_scaled = (np.abs(np.abs(rates) - 1) < _NEARLY) & (np.arange(size) != axis)
        if is_scaled.any():
            return Funnel(axis, np.where(is_scaled, np.sign(rates), 0), peaks)
    return Funnel()


def at_duration(trials: Trials, outcomes: Floats, centre: Floats, widths: Floats) -> Funnel:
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
    for axis, rate in product(range(size), (1.0, -1.0)):
        others = rate * slopes * (np.arange(size) != axis)
        wanted = (slopes[..., axis] + np.vecdot(others, (points - centre)[:, None])).ravel()
        shift = np.linalg.lstsq(others.reshape(-1, size), wanted)[0]
        left = np.abs(wanted - (others @ shift).ravel()).max()
        if left < _CLOSE * np.abs(slopes[..., axis]).max():
            tips = np.tile(centre + shift, (len(outcomes), 1))
            return Funnel(axis, rate * (np.arange(size) != axis), tips)
    return Funnel()
