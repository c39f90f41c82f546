"""One side of a distribution, rebuilt from its density where its quantiles are wrong or slow."""

from collections.abc import Callable
from math import asinh, copysign, isfinite, log
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from lossprior.beliefs.base import LARGEST
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.interpolation.monotone import RisingCurve
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.numerics.quadrature.panels import halve_intervals, interval_rule

_NODES = chebyshev.chebpts1(14)
_FIT = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1)).T
_CUTS = np.linspace(-1, 1, 129)  # Of a panel, into the cells of the table.
_POINTS, _WEIGHTS = interval_rule(_CUTS[:-1], _CUTS[1:])
_MOST_PANELS = 400


class Ray(NamedTuple):
    """From `start` to `end`, along a y in which a power law falls exponentially.

    `spread` is the distance over which the density changes much, near the start.
    """

    start: float
    end: float
    spread: float

    def at(self, y: Floats) -> tuple[Floats, Floats]:
        """Return x, and the log of the size of dx/dy."""
        if isfinite(self.end):
            length = self.end - self.start
            return self.end - length * np.exp(-y), log(abs(length)) - y
        step = copysign(self.spread, self.end)
        return self.start + step * np.sinh(y), log(self.spread) + np.logaddexp(y, -y) - log(2)

    def place(self, x: Floats) -> Floats:
        """Return y."""
        if isfinite(self.end):
            return np.log((self.end - self.start) / (self.end - x))
        return np.arcsinh(np.abs(x - self.start) / self.spread)

    def rungs(self) -> Floats:
        """Return ever sparser values of y, as far as floats can tell x from the end."""
        first, last = 0.7, asinh(LARGEST / 2 / self.spread)
        if isfinite(self.end):
            length = abs(self.end - self.start)
            first *= min(self.spread / length, 1)
            last = log(length / (1e-9 * abs(self.end) or 1 / LARGEST))
        rungs = first * 3 * np.expm1(np.arange(200) / 4)
        return np.append(rungs[rungs < 0.9 * last], last)


class DensityTail(NamedTuple):
    """A `curve` from minus the log of the mass beyond a point to its place on the `ray`."""

    ray: Ray
    curve: RisingCurve

    def points(self, log_mass: Floats) -> Floats:
        """Return the points with this mass beyond them. Past the curve, the tail is a power law."""
        return self.ray.at(self.curve(-log_mass))[0]

    def log_density(self, x: Floats) -> Floats:
        """Return the log-density that `points` implies."""
        depth = self.curve.inverse(y := self.ray.place(x))
        return -depth - np.log(self.curve.slope(depth)) - self.ray.at(y)[1]


def density_tail(
    log_density: Callable[[Floats], Floats], ray: Ray, log_mass: float, depth: float, noise: float
) -> DensityTail | None:
    """Return the tail down to a mass of about exp(-depth), or None if its mass is not `log_mass`.

    `noise` is the error of the log-density, which no refinement can beat.
    """

    def heights(y: Floats) -> Floats:
        x, log_slope = ray.at(y)
        return np.fmax(log_density(x.ravel()).reshape(y.shape) + log_slope, -depth - 100)

    def is_alive(y: float) -> bool:
        x, log_slope = ray.at(np.array([y]))
        return bool(log_density(x) > np.maximum(-depth - log_slope, -700))  # Or it underflows.

    edges = [0.0]
    for rung in ray.rungs()[1:]:  # One at a time, since a density may be slow far out.
        if not is_alive(rung):
            last = edges[-1]
            for step in (rung - last) / 2.0 ** np.arange(1, 3 if depth < 100 else 40):
                last += step * is_alive(last + step)
            edges += [last] * bool(last > edges[-1])
            break
        edges.append(rung)
    panels = len(edges) > 1 and _fitted(heights, np.array(edges), log_mass, depth, noise)
    if not panels:
        return None
    low, high, series = panels
    middle, half = ((high + low) / 2)[:, None], ((high - low) / 2)[:, None]
    y, ends = (middle + half * _CUTS[:-1]).ravel(), chebyshev.chebval(_CUTS[:-1], series.T).ravel()
    logs = floats(chebyshev.chebval(_POINTS, series.T))
    cells = log_sum_exp(logs + np.log(_WEIGHTS * half[..., None]))
    fall = (ends[-2] - ends[-1]) / (y[-1] - y[-2])
    rest = ends[-1] - log(max(fall, 1e-3))
    beyond = np.logaddexp.accumulate(np.append(cells.ravel()[:-1], rest)[::-1])[::-1]
    mismatch = beyond[0] - log_mass
    if not abs(mismatch) < max(30 * noise, 1e-6) / np.exp(log_mass / 2):
        return None
    depths, kept = np.unique((mismatch - beyond).round(14), return_index=True)
    return DensityTail(ray, RisingCurve(depths, y[kept], np.exp(beyond - ends)[kept]))


def _fitted(
    heights: Callable[[Floats], Floats], edges: Floats, top: float, depth: float, noise: float
) -> tuple[Floats, Floats, Floats] | None:
    """Return panels in order, and on each a Chebyshev series for the heights."""
    low, high = edges[:-1], edges[1:]
    found, count = [], 0
    while len(low):
        if (count := count + len(low)) > _MOST_PANELS:
            return None
        half = (high - low) / 2
        values = heights((low + half)[:, None] + half[:, None] * _NODES)
        series, highest = values @ _FIT, values.max(1)
        if not np.isfinite(series).all():
            return None
        # Less is asked of a panel with little mass, or one so narrow that it may hold a jump.
        allowed = noise * np.exp(np.minimum((top - highest - np.log(half)) / 2, 14)).clip(1)
        is_done = np.abs(series[:, -2:]).sum(1) < np.minimum(allowed, 0.01)
        is_flat = ~is_done & ((highest < -depth) | (half < 1e-9))
        series[is_flat] = np.eye(len(_NODES))[0] * values[is_flat].mean(1, keepdims=True)
        is_done |= is_flat
        found.append((low[is_done], high[is_done], series[is_done]))
        low, high = halve_intervals(low[~is_done], high[~is_done])
    low, high, series = map(np.concatenate, zip(*found, strict=True))
    order = low.argsort()
    return low[order], high[order], series[order]
