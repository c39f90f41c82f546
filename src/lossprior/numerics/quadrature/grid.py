"""A density tabulated on a product of Gauss-Legendre panels, in coordinates fitted to its peak."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.optimise.peak import LogDensity, Peak

ORDER = 14
_NODES, _WEIGHTS = legendre.leggauss(ORDER)
_HIGHEST_TERMS = legendre.legvander(_NODES, ORDER - 1)[:, -2:].copy()
_DEGREES = np.arange(ORDER + 1.0)
_TO_DENSITY = np.linalg.inv(chebyshev.chebvander(_NODES, ORDER - 1)).T / _WEIGHTS[:, None]
_TO_INTEGRAL = chebyshev.chebint(_TO_DENSITY, lbnd=-1, axis=1)
_TO_RUNNING = _TO_INTEGRAL @ chebyshev.chebvander(_NODES, ORDER).T
_LAST_TERMS = legendre.legvander(_NODES, ORDER - 1)[:, -8:].copy()
_TO_ENDS = _TO_DENSITY @ chebyshev.chebvander([-1.0, 1.0], ORDER - 1).T

_FEW = 8
_FEW_NODES = chebyshev.chebpts1(_FEW)
_TO_FEW_NODES = np.linalg.pinv(np.vander(_NODES, 2)).T @ np.vander(_FEW_NODES, 2).T
_FEW_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_FEW_NODES, _FEW - 1))
_HIGHEST_OF_FEW = _FEW_COEFFICIENTS[-1]
FROM_FEW_NODES = _FEW_COEFFICIENTS.T @ chebyshev.chebvander(_NODES, _FEW - 1).T
FROM_FEW_BUT_HIGHEST = _FEW_COEFFICIENTS[:-1].T @ chebyshev.chebvander(_NODES, _FEW - 2).T
_INTERPOLATED = 3e-6  # The highest term that is kept; the first one left out is much smaller.

_AT_ONCE = 200_000
_LINEAR_REACH = 4.0  # Beyond so many standard deviations, nodes spread out exponentially.
STRONG_CORRELATION = 0.72


def few_nodes(nodes: Floats) -> Floats:
    """Return fewer points in each whole panel, from which a smooth function is interpolated."""
    return (nodes.reshape(-1, ORDER) @ _TO_FEW_NODES).ravel()


def stretch(t: Any) -> Any:
    """Return the distance from the peak, in standard deviations, at grid coordinate t."""
    return _LINEAR_REACH * np.sinh(t / _LINEAR_REACH)


def unstretch(z: Any) -> Any:
    """Invert `stretch`."""
    return _LINEAR_REACH * np.arcsinh(z / _LINEAR_REACH)


def log_stretch_slope(t: Any) -> Any:
    """Return the log of the derivative of `stretch`."""
    return np.log(np.cosh(t / _LINEAR_REACH))


@dataclass(frozen=True)
class Warp:
    """The map from grid coordinates t to the density's own, v.

    Axis j is centre[j] + scales[j] stretch(t[j]), plus `shears[j]`, a slope on each earlier axis
    that it follows closely. It follows an axis marked `heavy` on a log scale only. With a
    `funnel`, the last axis widens exponentially along one earlier axis, at the given rate.
    """

    centre: tuple[float, ...]
    scales: tuple[float, ...]
    shears: tuple[tuple[float, ...], ...]
    heavy: tuple[bool, ...]
    funnel: tuple[int, float] | None = None

    @classmethod
    def fitted(cls, peak: Peak, upright: Sequence[bool], heavy: Sequence[bool]) -> "Warp":
        """Return the warp for a peak; an `upright` axis is never sheared."""
        lower = np.transpose(np.linalg.qr(peak.basis.T, mode="r")).tolist()
        scales, shears = [], []
        for j, row in enumerate(lower):
            spread = sum(each * each for each in row) ** 0.5
            sheared = not upright[j] and (row[j] / spread) ** 2 < 1 - STRONG_CORRELATION**2
            scales.append(abs(row[j]) if sheared else spread)
            slopes = (row[k] * (1 if lower[k][k] > 0 else -1) for k in range(j))
            shears.append(tuple(slopes) if sheared else ())
        return cls(tuple(peak.point.tolist()), tuple(scales), tuple(shears), tuple(heavy))

    def __call__(self, t: Sequence[Any]) -> list[Any]:
        z = [stretch(each) for each in t]
        points: list[Any] = []
        for j, (centre, scale) in enumerate(zip(self.centre, self.scales, strict=True)):
            for k, slope in enumerate(self.shears[j]):
                centre = centre + slope * (t[k] if self.heavy[k] else z[k])
            if self.funnel and j == len(t) - 1:
                scale = scale * np.exp(self.log_widening(points))
            points.append(centre + scale * z[j])
        return points

    def log_widening(self, points: Sequence[Any]) -> Any:
        """Return the log of the funnel's width at some points, relative to that at the peak."""
        if self.funnel is None:
            return 0.0
        axis, rate = self.funnel
        return (np.logaddexp(0, 2 * rate * (points[axis] - self.centre[axis])) - np.log(2)) / 2

    def is_upright(self, axis: int) -> bool:
        """Whether an axis depends on its own grid coordinate alone."""
        return not self.shears[axis] and not (self.funnel and axis == len(self.centre) - 1)

    def grid_coordinate(self, axis: int, v: Any) -> Any:
        """Return t for a value on an axis, as it is through the peak."""
        return unstretch((v - self.centre[axis]) / self.scales[axis])


class Axis:
    """Panels along one grid coordinate."""

    def __init__(self, edges: Floats) -> None:
        self.edges = edges
        self.half = (edges[1:] - edges[:-1]) / 2
        self.middle = edges[:-1] + self.half
        self.nodes = (self.middle[:, None] + self.half[:, None] * _NODES).ravel()
        self.weights = (self.half[:, None] * _WEIGHTS).ravel()
        self.log_volumes = np.log(self.weights) + log_stretch_slope(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)


def crossed(arrays: Sequence[Floats]) -> list[Floats]:
    """Return one-dimensional arrays shaped so that they broadcast to their outer product."""
    return [each.reshape(-1, *[1] * (len(arrays) - 1 - j)) for j, each in enumerate(arrays)]


class Held(NamedTuple):
    """Which of a grid's nodes have any mass to speak of, and their points and masses, flat."""

    mask: Mask
    points: list[Floats]
    masses: Floats


class Grid:
    """The log-density at the nodes of a product of axes; `values` includes the funnel's width."""

    def __init__(
        self,
        log_density: LogDensity,
        warp: Warp,
        axes: Sequence[Axis],
        values: Floats | None = None,
    ) -> None:
        self.log_density, self.warp, self.axes = log_density, warp, tuple(axes)
        self.points = warp(crossed([axis.nodes for axis in axes]))
        self.values = self._tabulate([axis.nodes for axis in axes]) if values is None else values

    def evaluate(self, points: Sequence[Any]) -> Floats:
        """Return `values` at any points."""
        values = self.log_density(points)
        if self.warp.funnel:
            values = values + self.warp.log_widening(points)
        return np.where(values < np.inf, values, -np.inf)

    def _tabulate(self, nodes: Sequence[Floats], top: float = -np.inf) -> Floats:
        """Return `values` on whole panels' nodes; `top` is the highest value elsewhere.

        The log-density is far smoother than the density. So in three dimensions it is interpolated
        from fewer nodes, in each block of panels where that is accurate or there is no mass.
        """
        if len(nodes) < 3:
            step = _AT_ONCE * len(nodes[0]) // prod(map(len, nodes)) + 1
            strips = ([nodes[0][i : i + step], *nodes[1:]] for i in range(0, len(nodes[0]), step))
            return np.concatenate([self.evaluate(self.warp(crossed(each))) for each in strips])
        panels = [each.reshape(-1, ORDER) for each in nodes]
        few = list(map(few_nodes, nodes))
        coarse = self.evaluate(self.warp(crossed(few)))
        blocks = coarse.reshape([n for each in panels for n in (len(each), _FEW)])
        blocks = blocks.transpose(0, 2, 4, 1, 3, 5)
        heights = blocks.max((3, 4, 5))
        depths = np.maximum(top, heights.max()) - heights
        # Values far below a block's highest need only stay far below it.
        blocks = np.maximum(blocks, heights[..., None, None, None] - 1e4)
        errors, fine = np.zeros(heights.shape), blocks
        for axis in (5, 4, 3):
            weights = np.exp(blocks.max(axis) - heights[..., None, None])
            highest = np.abs(np.moveaxis(blocks, axis, -1) @ _HIGHEST_OF_FEW)
            errors += (highest * weights).max((3, 4))
            fine = np.moveaxis(fine @ FROM_FEW_NODES, -1, 3)
        trusted = errors < np.minimum(_INTERPOLATED * np.exp(depths / 2), 0.1)
        trusted |= depths > 80
        trusted &= fine.max((3, 4, 5)) < heights + 3
        fine[heights == -np.inf] = -np.inf
        redone = np.nonzero(~trusted & (heights > -np.inf))
        for start in range(0, len(redone[0]), 64):
            chosen = tuple(index[start : start + 64] for index in redone)
            first, second, third = (each[index] for each, index in zip(panels, chosen, strict=True))
            t = first[:, :, None, None], second[:, None, :, None], third[:, None, None, :]
            fine[chosen] = self.evaluate(self.warp(t))
        return fine.transpose(0, 3, 1, 4, 2, 5).reshape([len(each) for each in nodes])

    @cached_property
    def _normalised(self) -> tuple[Floats, Floats, float]:
        logs = self.values - (top := self.values.max())
        for volumes in crossed([axis.log_volumes for axis in self.axes]):
            logs += volumes
        logs -= (peak := logs.max())
        masses = np.exp(logs)
        total = masses.sum()
        log_total = top + peak + np.log(total * np.prod(self.warp.scales))
        return logs - np.log(total), masses / total, float(log_total)

    @property
    def log_masses(self) -> Floats:
        """The log of each node's share of the integral."""
        return self._normalised[0]

    @property
    def masses(self) -> Floats:
        """Each node's share of the integral."""
        return self._normalised[1]

    @property
    def log_integral(self) -> float:
        """The log of the density's integral."""
        return self._normalised[2]

    @cached_property
    def held(self) -> Held:
        """The nodes that matter to any probability that this grid resolves."""
        mask = self.masses > (1e-18 if self.values.ndim < 3 else 1e-14)
        points = [np.broadcast_to(each, mask.shape)[mask] for each in self.points]
        return Held(mask, points, self.masses[mask])

    def _interpolated(self, index: int, nodes: Floats) -> Floats:
        """Return `values` at runs of nodes on an axis, each of which lies in one of its panels."""
        axis, values = self.axes[index], np.moveaxis(self.values, index, 0)
        panels = axis.edges.searchsorted(nodes[::ORDER]) - 1
        values = values.reshape(-1, ORDER, values[0].size)[panels]
        places = (nodes.reshape(-1, ORDER) - axis.middle[panels, None]) / axis.half[panels, None]
        slopes = np.exp(log_stretch_slope(axis.nodes)).reshape(-1, 1, ORDER)[panels]
        weights = chebyshev.chebvander(places, ORDER - 1) @ _TO_DENSITY.T * _WEIGHTS * slopes
        top = values.max()
        found = np.log(np.maximum(weights @ np.exp(values - top), 0)).reshape(len(nodes), -1)
        found += top - log_stretch_slope(nodes)[:, None]
        return np.moveaxis(found.reshape(-1, *np.delete(self.values.shape, index)), 0, index)

    def with_edges(self, index: int, edges: Floats, is_resolved: bool = False) -> "Grid":
        """Return the grid with more edges on one axis; only new panels are evaluated.

        If the density `is_resolved` already, its own polynomials give it on the panels' parts.
        """
        old, axis = self.axes[index], Axis(edges)
        source = np.minimum(old.edges.searchsorted(edges[:-1]), len(old.half) - 1)
        kept = (old.edges[source] == edges[:-1]) & (old.edges[source + 1] == edges[1:])
        fresh = np.repeat(~kept, ORDER)
        values = self.values.take((source[:, None] * ORDER + np.arange(ORDER)).ravel(), axis=index)
        nodes = [axis.nodes[fresh] if j == index else a.nodes for j, a in enumerate(self.axes)]
        values[(slice(None),) * index + (fresh,)] = (
            self._interpolated(index, nodes[index])
            if is_resolved
            else self._tabulate(nodes, self.values.max())
        )
        axes = [axis if j == index else each for j, each in enumerate(self.axes)]
        return Grid(self.log_density, self.warp, axes, values)


def roughness(masses: Floats, axis: int, each: bool = False) -> Floats:
    """Return how much mass each panel of an axis has in its two highest polynomial terms.

    That is several times the error of an integral that stops inside the panel. With `each`, the
    first dimension runs over separate densities, and is kept.
    """
    panels = masses.shape[axis] // ORDER
    after = int(np.prod(masses.shape[axis + 1 :]))
    if after == 1:
        terms = masses.reshape(-1, ORDER) @ _HIGHEST_TERMS
    else:
        terms = _HIGHEST_TERMS.T @ masses.reshape(-1, panels, ORDER, after)
    kept = masses.shape[:each]
    return np.einsum("...ijk->...j", np.abs(terms).reshape(*kept, -1, panels, 2 * after))


def unseen_steps(axis: Axis, masses: Floats) -> Floats:
    """Return the mass that a jump beyond each panel's outermost nodes could misplace."""
    ends = masses.reshape(-1, ORDER) @ _TO_ENDS / axis.half[:, None]
    steps = np.pad(np.abs(ends[1:, 0] - ends[:-1, 1]), 1)
    return np.maximum(steps[:-1], steps[1:]) * (1 + _NODES[0]) * axis.half


def integral_errors(axis: Axis, masses: Floats, whole: Floats) -> Floats:
    """Estimate each panel's error in integrating each row of masses, a part of `whole`.

    A Gauss rule's error is far below the highest terms only if those are falling fast, which at a
    corner they are not. A corner beyond a panel's last node shows only as a step to the next panel.
    """
    panels = np.vstack([masses, whole]).reshape(len(masses) + 1, -1, ORDER)
    terms = np.abs(panels @ _LAST_TERMS)
    first, second, third, highest = np.moveaxis(terms[..., ::2] + terms[..., 1::2], -1, 0)
    # A corner's terms oscillate, so they may be small for a degree or two by chance.
    errors = np.maximum(
        highest * np.fmin(2 * highest / third, 1) ** 3,
        third * np.fmin(3 * (third + highest) / (first + second), 1) ** 3,
    )
    ends, doubt = panels @ _TO_ENDS / axis.half[:, None], ORDER * highest / axis.half
    steps = np.abs(ends[:, 1:, 0] - ends[:, :-1, 1])
    steps = np.maximum(steps - steps[-1] - doubt[:, 1:] - doubt[:, :-1], 0)
    blind = (1 + _NODES[0]) * axis.half
    errors[:, 1:] += steps * blind[1:]
    errors[:, :-1] += steps * blind[:-1]
    return errors[:-1]


class Profiles:
    """Densities along one axis, a row of node masses each, as polynomials on its panels."""

    def __init__(self, axis: Axis, masses: Floats) -> None:
        self.axis = axis
        self._masses = masses.reshape(len(masses), -1, ORDER)
        panels = self._masses.sum(-1)
        padded = np.zeros((len(panels), panels.shape[1] + 2))
        padded[:, 1:-1] = panels
        self._before = padded.cumsum(-1)
        self._from = padded[:, ::-1].cumsum(-1)[:, ::-1][:, 1:]
        self.totals = self._from[:, 0]

    def running(self) -> tuple[Floats, Floats]:
        """Return the mass below and the mass above each node."""
        partial = self._masses @ _TO_RUNNING
        below, above = self._before[:, :-2, None] + partial, self._from[:, :-1, None] - partial
        return below.reshape(len(below), -1), above.reshape(len(above), -1)

    def at(self, rows: Any, t: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the mass below, the mass above and the density, at one t in each of `rows`."""
        axis = self.axis
        panel = axis.edges[1:-1].searchsorted(t)
        half = axis.half[panel]
        place = np.minimum(np.maximum((t - axis.middle[panel]) / half, -1.0), 1.0)
        basis = np.cos(np.arccos(place)[:, None] * _DEGREES)
        masses = self._masses[rows, panel]
        partial = (masses @ _TO_INTEGRAL * basis).sum(-1)
        density = (masses @ _TO_DENSITY * basis[:, :-1]).sum(-1) / half
        return self._before[rows, panel] + partial, self._from[rows, panel] - partial, density
