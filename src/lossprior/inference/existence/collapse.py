"""Whether part of a family can close in on tied values, and so make the integral diverge.

One component of a mixture can sit on k tied values and shrink, while the others explain the rest.
That spike is far too narrow for a search of the whole likelihood to find. So it is followed in the
likelihood of the tied value alone, where it is the peak, and the posterior is integrated across it.
"""

from collections.abc import Callable
from itertools import permutations, product
from typing import Any

import numpy as np

from lossprior.catalogue.kernels import kernels
from lossprior.inference.sample.space import Space
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.lines import locate, log_sum_exp
from lossprior.numerics.tails.integrals import DivergentDirection

_DEPTHS = (0.0, 1.5, 3.5, 6.0, 9.0, 12.0, 15.0, 18.0)  # Logs of how far the spike has shrunk.
_WIDTHS = np.exp(np.arange(-30, 3, 0.35))
_ACROSS = np.linspace(-8, 8, 41)
_LEVEL = -0.02  # A slope of the log mass above this is no fall.


def collapse(space: Space, ties: Floats) -> DivergentDirection | None:
    """Return the axis of `space` along which a spike on a tied value holds infinite mass."""
    origin, domains = space.origin(), space.family.domains
    for (inner, outer), sign in product(permutations(range(len(origin)), 2), (-1, 1)):
        j = space.order[outer]
        limit = space.limits[j][sign > 0]
        if abs(limit) < np.inf:
            rungs = limit + sign * space.width * (np.array(_DEPTHS) - 3)
        elif domains[j].is_line:
            rungs = origin[outer] + sign * np.array(_DEPTHS)  # It may be the log of a scale.
        else:
            rungs = origin[outer] + sign * (np.array(_DEPTHS) - 1)

        def point(t: Floats, rung: float, inner: int = inner, outer: int = outer) -> list[Any]:
            return [{inner: t, outer: rung}.get(axis, each) for axis, each in enumerate(origin)]

        near, far = _slopes(space, ties, point, origin[inner], rungs)
        if (holds := far > _LEVEL).any():
            # A slope that keeps falling, as under a lognormal prior, may turn farther out.
            return DivergentDirection(outer, sign, bool((far > near + 5 * _LEVEL)[holds].any()))
    return None


def _slopes(
    space: Space,
    ties: Floats,
    point: Callable[[Floats, float], list[Any]],
    start: float,
    rungs: Floats,
) -> Floats:
    """Return the last two slopes of the log mass, for each tied value on which a spike rises."""
    log_density, x = kernels(space.family).log_density, space.loss.frame.x(ties)[:, None]
    centres, heights, masses = np.full(x.shape, start), [], []
    for k, rung in enumerate(rungs):

        def alone(t: Floats, rung: float = rung, centres: Floats = centres) -> Floats:
            return log_density(x, space.in_frame(point(centres + t, rung))[0]) + 0 * (centres + t)

        peaks = locate(alone, 24, 1e-5)
        heights.append(peaks.height)
        if k > 1 and not (heights[-1] - heights[-2] > 0.2).any():
            return np.empty((2, 0))
        shifts, floor = peaks.centre[:, None], peaks.height[:, None] - 0.5
        centres = centres + shifts
        if k >= len(rungs) - 3:
            widths = _WIDTHS[(alone(shifts + _WIDTHS) < floor).argmax(-1), None]
            terms = np.fmax(space.log_density(point(centres + widths * _ACROSS, rung)), -np.inf)
            masses.append(log_sum_exp(terms + np.log(widths)))
    slopes = np.diff(masses, axis=0) / np.diff(_DEPTHS[-3:])[:, None]
    return slopes[:, heights[-1] - heights[-2] > 0.2]
