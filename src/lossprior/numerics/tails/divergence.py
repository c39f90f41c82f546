"""Whether an expectation is finite, judged from how a function grows in a distribution's tail."""

from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lossprior.numerics.arrays import Floats, Mask, floats

_DEPTH = 450.0  # Minus the log of the mass beyond a tail's last point, where that is known.


class Tail(NamedTuple):
    """Three points ever farther toward one end of a distribution, and the log mass beyond each."""

    points: Floats
    log_mass: Floats


def growth(log_abs_values: Floats, tail: Tail) -> Floats:
    """Return s, where |g| grows as mass**-s, between each two neighbouring points of the tail."""
    with np.errstate(invalid="ignore"):
        rise = log_abs_values[..., 1:] - log_abs_values[..., :-1]
    return rise / (tail.log_mass[:-1] - tail.log_mass[1:])


@np.errstate(all="ignore")
def _rate_and_trend(log_abs_values: Floats, tail: Tail) -> tuple[Floats, Floats]:
    """Return the farther rate of `growth`, and the power of the depth with which it changes."""
    rates, (first, second, third) = growth(log_abs_values, tail), tail.log_mass
    near, far = rates[..., 0], rates[..., 1]
    return far, np.log(far / near) / np.log((second + third) / (first + second))


def _is_rising(far: Floats, trend: Floats) -> Mask:
    return (far > 0) & (trend > 0.2)


def speeds_up(log_abs_values: Floats, tail: Tail) -> Mask:
    """Say whether the rate of `growth` keeps rising, so that every power of |g| diverges."""
    return _is_rising(*_rate_and_trend(log_abs_values, tail))


def diverges(log_abs_values: ArrayLike, tail: Tail) -> Mask:
    """Say whether E|g| is infinite, from log|g| at the tail's three points, on the last axis.

    It is infinite where |g| grows, in the limit, at least as fast as the mass beyond shrinks. A
    rate that keeps falling (a power under a lognormal) tends to 0, and one that keeps rising
    (an exponential under a lognormal) passes 1 in the end, whatever its value at these points.

    Examples
    --------
    >>> pareto = Tail(np.array([1e10, 1e20, 1e40]), -3 * np.log([1e10, 1e20, 1e40]))
    >>> diverges(np.outer([2.9, 3.0], np.log(pareto.points)), pareto)
    array([False,  True])
    """
    values = floats(log_abs_values)
    far, trend = _rate_and_trend(values, tail)
    steady = (far >= 1 - 1e-4) & (far < inf) & ~(trend < -0.25)
    # Slight growth may be a bounded function's, or rounding.
    speeding = _is_rising(far, trend) & (trend < 2) & (values[..., 2] > values[..., 1] + 10)
    infinite: Mask = steady | speeding | (values[..., 2] == inf)
    return infinite


def tail_among(points: Floats, log_mass: Floats) -> tuple[Tail, ...]:
    """Choose a tail from points that run outward; there is none if they are too few."""
    if len(points) < 3:
        return ()
    depth = -log_mass
    deepest = min(depth[-1], _DEPTH)
    first, second, third = depth.searchsorted((deepest / 4, deepest / 2, deepest)).tolist()
    third = min(max(third, 2), len(points) - 1)
    second = min(max(second, 1), third - 1)
    chosen = [min(first, second - 1), second, third]
    return (Tail(points.take(chosen), log_mass.take(chosen)),)
