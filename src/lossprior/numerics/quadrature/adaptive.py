"""Adaptive quadrature of a density on the whole of R^d, for d up to three."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, log, prod
from typing import Any, NamedTuple

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.messages import C
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.lines import locate
from lossprior.numerics.optimise.peak import LogDensity, Peak, maximise
from lossprior.numerics.quadrature.grid import (
    ORDER,
    Axis,
    Grid,
    Warp,
    crossed,
    log_stretch_slope,
    roughness,
    unseen_steps,
)
from lossprior.numerics.quadrature.products import cut_off, shares_of_product

LogFactors = Callable[[Sequence[Any]], Sequence[Any]]
"""Maps points to the logs of several functions, by each of which the density is multiplied."""

MAX_NODES = 12_000_000
LOOSEST = 1e-5  # A larger estimated error is a failure.
_ROOMY = 1_000_000  # On more nodes than this, less accuracy is asked for.
_LOOSEST_WHEN_LARGE, _ENOUGH_WHEN_WIDE = 2e-4, 1e-4
# With up to two dimensions a round of refinement costs more than nodes do, so the first axis is
# one that a posterior from a couple of dozen rows seldom needs refined.
_AMPLE_AXIS = Axis(np.array([-7.0, -3.4, -1.1, 1.1, 3.4, 7.0]))
_SPARE_AXIS = Axis(np.array([-5.2, -2.5, 0.0, 2.5, 5.2]))
_ROUGH = 2e-5  # Of the least probability that is to keep its relative accuracy.
_FLOOR = 0.02
_BEYOND = 1e-7  # Of the floor: the mass that may be left beyond each end.
_MAX_ROUNDS = 80
_FARTHEST = 2500.0


def level_error(dimension: int) -> float:
    """Return the error that cutting a grid, and interpolating between cuts, adds to a chance."""
    return 5e-7 if dimension < 3 else 3e-6


class Tabulation(NamedTuple):
    """A grid, and the estimated error of probabilities computed on it."""

    grid: Grid
    error: float


@dataclass(frozen=True)
class Quadrature:
    """A density that is known to be integrable, and hints for its integral.

    Attributes
    ----------
    log_density, dimension
    peak
        Its maximum; by default it is sought from the origin.
    corners
        For each axis, sorted values at which the density is not smooth.
    starting_points
        For each axis, values near which there may be a further peak.
    heavy
        Which axes may have tails that fall only as a power.
    noise
        The rounding error of the log-density, which no refinement can beat.
    is_wide
        Whether there is so much mass far from the peak that the grid should follow a funnel.
    jumps
        On which axes the density may jump: at its corners, or anywhere if it has none.
    """

    log_density: LogDensity
    dimension: int
    peak: Peak | None = None
    corners: Sequence[Floats] = ()
    starting_points: Sequence[Floats] = ()
    heavy: Sequence[bool] = ()
    noise: float = 0.0
    is_wide: bool = False
    jumps: Sequence[bool] = ()

    @cached_property
    @np.errstate(all="ignore")
    def first_grid(self) -> Grid:
        """The grid that suits a normal density, before any refinement."""
        size = self.dimension
        peak = self.peak or maximise(self.log_density, np.zeros(size), 1.0)
        if not (np.isfinite(peak.height) and np.isfinite(peak.basis).all()):
            raise ConvergenceError("The density has no peak that floating point can represent.")
        upright = [len(each) > 0 for each in self.corners] or [False] * size
        neck = self._neck(peak) if self.is_wide and size == 2 else None
        upright[-1] |= neck is not None
        warp = Warp.fitted(peak, upright, self.heavy or [False] * size)
        if (
            self.is_wide
            and size > 1
            and not upright[-1]
            and not any(map(len, self.starting_points))
        ):
            warp = replace(warp, funnel=self._funnel(peak))
        axes = [_AMPLE_AXIS if size < 3 else _SPARE_AXIS] * size
        for j, values in enumerate(self.starting_points):
            if len(values):
                steps = warp.scales[j] * 2.5 * 3.0 ** np.arange(40)
                steps = steps[steps < np.abs(values - warp.centre[j]).max()]
                around = np.add.outer(values, np.concatenate([-steps, [0], steps]))
                edges = np.union1d(axes[j].edges, warp.grid_coordinate(j, around))
                axes[j] = Axis(edges)
        if neck is not None:
            around = neck + warp.scales[-1] * np.outer([-1, 1], 5.0 ** -np.arange(13))
            axes[-1] = Axis(np.union1d(axes[-1].edges, warp.grid_coordinate(size - 1, around)))
        return Grid(self.log_density, warp, axes)

    def _neck(self, peak: Peak) -> float | None:
        """Return the place on the last axis onto which a ridge that holds mass narrows, if any.

        One observation gives a location such a ridge as the scale falls. It would soon slip
        between the nodes, so the panels must close in on it.
        """
        outer = peak.point[0] + np.array([[-8.0], [-14.0], [8.0], [14.0]])
        found = locate(lambda v: self.log_density([outer, v]), 24, 1e-3)
        widths = (found.left + found.right) / np.hypot.reduce(peak.basis[-1])
        for near in (0, 2):
            is_held = found.height[near] + np.log(widths[near]) > peak.height - 20
            if is_held and widths[near + 1] < min(widths[near] / 20, 1e-3):
                return float(found.centre[near + 1])
        return None

    def _funnel(self, peak: Peak) -> tuple[int, float] | None:
        """Return the axis along which the last one widens exponentially, and at what rate."""
        rates = {}
        for axis in range(self.dimension - 1):
            if not (self.heavy and self.heavy[axis]):
                outer = list(peak.point[:-1])
                outer[axis] = outer[axis] + np.array([[-5.0], [-17.0], [5.0], [17.0]])
                found = locate(lambda v, outer=outer: self.log_density([*outer, v]), 24)  # type: ignore[misc]
                down, up = np.diff(np.log(found.left + found.right).reshape(2, 2)).ravel() / 12
                rates[axis] = round(2 * max(up, down, 0)) / (2 if up > down else -2)
        axis = max(rates, key=lambda each: abs(rates[each]), default=0)
        return (axis, rates[axis]) if rates.get(axis) else None

    @np.errstate(all="ignore")
    def tabulate(
        self,
        log_factors: LogFactors | None = None,
        start: Grid | None = None,
        floor: float = _FLOOR,
        slack: float = 1.0,
    ) -> Tabulation:
        """Refine and extend a grid until it holds the density, and its product with each factor.

        Probabilities down to `floor` keep their relative accuracy. `slack` widens the tolerance
        for whole integrals of smooth functions, which converge much faster than partial ones.
        """
        grid, size, errors = start or self.first_grid, self.dimension, []
        for _ in range(_MAX_ROUNDS):
            masses = grid.masses
            factors = log_factors(grid.points) if log_factors else ()
            for factor in factors:
                masses = masses + shares_of_product(grid, factor)
            for ease in max(masses.size / _ROOMY, 1) ** 2 * np.array([1, 10, 100]):
                reviews = [self._review(grid, masses, j, floor, slack, ease) for j in range(size)]
                sizes = [ORDER * (len(edges) - 1) for edges, _ in reviews]
                if prod(sizes) <= max(1.8 * masses.size, 2 * _ROOMY):
                    break
            error = sum(each for _, each in reviews)
            errors.append(error)
            is_stuck = masses.size > _ROOMY / 2 and min(errors[-4:]) > min(errors[:-4] or [inf]) / 2
            # On few data a support's end makes cliffs, where a digit costs ten times the nodes.
            enough = _ENOUGH_WHEN_WIDE if self.is_wide and size > 2 else 2e-6
            is_enough = masses.size > _ROOMY and error < enough and floor == _FLOOR
            if tuple(sizes) == masses.shape or prod(sizes) > MAX_NODES or is_stuck or is_enough:
                break
            for j, (edges, _) in enumerate(reviews):
                grid = grid if sizes[j] == masses.shape[j] else grid.with_edges(j, edges)
        error += max((cut_off(grid, each) for each in factors), default=0.0)
        if not error <= (_LOOSEST_WHEN_LARGE if grid.values.size > _ROOMY else LOOSEST):
            raise ConvergenceError(
                f"The integral's estimated error is still {error:.1g} on {grid.values.size:,} "
                "nodes: the distribution is too spread out or too rough to compute. More data or "
                "a larger " + C + " would tame it, as would a range for a shape parameter."
            )
        return Tabulation(grid, error + self.noise + level_error(size))

    def _review(
        self, grid: Grid, masses: Floats, j: int, floor: float, slack: float, ease: float
    ) -> tuple[Floats, float]:
        """Return the edges that axis j should have, and its present error."""
        axis = grid.axes[j]
        line = masses.sum(tuple(k for k in range(self.dimension) if k != j))
        rough = roughness(masses, j)
        allowed = _ROUGH * slack * ease * (6 if self.dimension > 2 else 1)
        if self.jumps and self.jumps[j] and not (self.corners and len(self.corners[j])):
            rough = rough + unseen_steps(axis, line)
        panels = line.reshape(-1, ORDER).sum(-1)
        beyond = np.minimum(panels.cumsum(), panels[::-1].cumsum()[::-1]) - panels
        flagged = rough > np.maximum(allowed * np.maximum(beyond / 30, floor), self.noise * panels)
        if self.jumps and self.jumps[j]:  # One that lies close to a panel's end leaves no trace.
            near_mass = np.convolve(panels, np.ones(3), "same") > _BEYOND * floor
            cornered = self._corners(grid, j)[1]
            flagged[cornered] |= near_mass[cornered]
        edges = self.split(grid, j, flagged) if flagged.any() else axis.edges
        error = float(rough.sum()) / 30

        for outer, inner, sign in ((0, 2, -1), (-1, -3, 1)):
            height, neighbour = (float(line[i] / axis.weights[i]) for i in (outer, inner))
            if height == 0:
                continue
            gap = abs(float(axis.nodes[outer] - axis.nodes[inner]))
            rate = max(log(neighbour / height) / gap, 1e-3) if neighbour > 0 else 1e-3
            error += height / rate
            excess = height / (rate * _BEYOND * floor * ease)
            end = abs(float(edges[outer]))
            if excess > 1 and end < _FARTHEST:
                added = [[sign * (end + min(max(1.3 * log(excess) / rate, 1.5), end))]]
                edges = np.concatenate([edges, *added] if sign > 0 else [*added, edges])
        return edges, error

    def _corners(self, grid: Grid, j: int) -> tuple[Floats, Any]:
        """Return the corners on axis j that lie inside a panel, and the number of each's panel."""
        axis = grid.axes[j]
        t = grid.warp.grid_coordinate(j, self.corners[j] if self.corners else np.empty(0))
        panel = axis.edges[1:-1].searchsorted(t)
        inside = np.abs(t - axis.middle[panel]) < axis.half[panel] * (1 - 1e-9)
        return t[inside], panel[inside]

    def split(self, grid: Grid, j: int, flagged: Any) -> Floats:
        """Return axis j's edges with the flagged panels cut at their corners, or else halved."""
        axis = grid.axes[j]
        flagged = flagged & (axis.half > 1e-11 * (1 + np.abs(axis.middle)))
        cuts, panel = self._corners(grid, j)
        cuts = cuts[flagged[panel]]
        flagged[panel] = False
        return np.unique(np.concatenate([axis.edges, axis.middle[flagged], cuts]))


@np.errstate(all="ignore")
def draw(grid: Grid, n: int, rng: np.random.Generator) -> list[Floats]:
    """Return exact, independent draws, by rejection from a step function above the density."""
    logs = grid.values + sum(crossed([log_stretch_slope(axis.nodes) for axis in grid.axes]))
    for j in range(logs.ndim):
        logs = np.moveaxis(logs, j, 0)
        logs = np.moveaxis(np.maximum(logs[1:], logs[:-1]), 0, j)
    ceilings = logs + 0.1  # A peak between nodes rises less than this above them.
    gaps = [np.diff(axis.nodes) for axis in grid.axes]
    cells = ceilings + sum(crossed([np.log(each) for each in gaps]))
    running = np.exp(cells - cells.max()).cumsum()

    parts, wanted = [np.empty((logs.ndim, 0))], n
    while wanted > 0:
        size = min(2 * wanted + 32, 200_000)
        cell = np.unravel_index(running.searchsorted(rng.random(size) * running[-1]), logs.shape)
        t = [
            axis.nodes[index] + gap[index] * rng.random(size)
            for axis, gap, index in zip(grid.axes, gaps, cell, strict=True)
        ]
        points = grid.warp(t)
        heights = grid.evaluate(points) + sum(map(log_stretch_slope, t))
        kept = np.log(rng.random(size)) < heights - ceilings[cell]
        parts.append(np.array(points)[:, kept][:, :wanted])
        wanted -= parts[-1].shape[1]
    return list(np.hstack(parts))
