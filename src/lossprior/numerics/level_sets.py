"""The distribution of a function of a tabulated density's coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lossprior.errors import ConvergenceError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.grid import Grid, Profiles, log_stretch_slope, roughness, stretch, unstretch
from lossprior.numerics.interpolation import at_many
from lossprior.numerics.quadrature import MAX_NODES, Quadrature
from lossprior.numerics.roots import rising_root, root_between

Variable = Callable[[Sequence[Any]], Floats]

_ROUGH = 1e-4  # These are whole integrals across the lines, so their error is far smaller.
_BLOCK = 4_000_000


class Shares(NamedTuple):
    """The mass at or below some values, the mass above them, and the density at them."""

    below: Floats
    above: Floats
    density: Floats


class Levels(ABC):
    """The distribution of one variable on a grid. Arguments are one-dimensional arrays."""

    @abstractmethod
    def shares(self, values: Floats, with_density: bool = False) -> Shares:
        """Return the probabilities on either side of each value, and perhaps the density."""

    @abstractmethod
    def quantiles(self, below: Floats, above: Floats) -> Floats:
        """Return the values with these probabilities on either side, which are not 0."""


class AxisLevels(Levels):
    """An axis that is not sheared: its density is a sum over the other axes."""

    def __init__(self, grid: Grid, axis: int) -> None:
        self.warp, self.index, self.axis = grid.warp, axis, grid.axes[axis]
        others = tuple(k for k in range(len(grid.axes)) if k != axis)
        self.profile = Profiles(self.axis, grid.masses.sum(others)[None])

    def shares(self, values: Floats, with_density: bool = False) -> Shares:
        t = self.warp.grid_coordinate(self.index, values)
        below, above, density = self.profile.at(0, t)
        before, after = t <= self.axis.edges[0], t >= self.axis.edges[-1]
        density = density * np.exp(-log_stretch_slope(t)) / self.warp.scales[self.index]
        return Shares(
            np.where(before, 0.0, below), np.where(after, 0.0, above), density * ~(before | after)
        )

    def quantiles(self, below: Floats, above: Floats) -> Floats:
        lower = below <= above
        target = np.log(below / above)
        up_to, past = self.profile.running()
        logits = np.fmax.accumulate(
            np.log(np.maximum(up_to[0], 1e-300) / np.maximum(past[0], 1e-300))
        )
        t = np.interp(target, logits, self.axis.nodes)
        for _ in range(30):
            up_to, past, density = self.profile.at(0, t)
            step = np.where(lower, below - up_to, past - above) / np.maximum(density, 1e-300)
            t = t + np.minimum(np.maximum(step, -0.2), 0.2)
            if np.abs(step).max(initial=0) < 3e-5:  # The error left is about its square.
                break
        return self.warp.centre[self.index] + self.warp.scales[self.index] * stretch(t)


class CrossingLevels(Levels):
    """Any variable: each grid line is cut where the variable crosses a value.

    The lines run along the axis on which the variable changes most, so that the cuts move
    smoothly from line to line. It should be on a scale where its spread is about 1.
    """

    def __init__(self, quadrature: Quadrature, grid: Grid, variable: Variable) -> None:
        self.quadrature, self.grid, self.variable = quadrature, grid, variable
        self.table = np.broadcast_to(variable(grid.points), grid.values.shape)
        changes = [self._change_along(axis) for axis in range(self.table.ndim)]
        # Where a level set touches a line, the cuts stop moving smoothly, so avoid such lines.
        self.axis = int(np.argmax([size * (0.04 if turns else 1) for size, turns in changes]))
        self.tolerance = (
            _ROUGH * (10 if len(changes) > 2 else 1) / (50 if changes[self.axis][1] else 1)
        )
        self._smoothness = 3e-6 if len(changes) > 2 else 3e-7  # Between many values asked at once.
        axis = grid.axes[self.axis]
        masses = np.moveaxis(grid.masses, self.axis, -1)
        self.across = masses.shape[:-1]
        masses = masses.reshape(-1, len(axis))
        self.lines = np.flatnonzero(masses.sum(-1) > (1e-13 if len(self.across) > 1 else 1e-40))
        self.values = np.moveaxis(self.table, self.axis, -1).reshape(-1, len(axis))[self.lines]
        self.profiles = Profiles(axis, masses[self.lines])
        self.middle = (masses[self.lines] / axis.weights).argmax(-1)

    def _change_along(self, axis: int) -> tuple[float, bool]:
        """Return how fast the variable changes along an axis, and whether it ever turns back."""
        table, masses = (np.moveaxis(each, axis, -1) for each in (self.table, self.grid.masses))
        slopes = (table[..., 1:] - table[..., :-1]) / np.diff(self.grid.axes[axis].nodes)
        turns = masses[..., 1:-1][slopes[..., 1:] * slopes[..., :-1] < 0].sum() > 1e-9
        return float(np.vdot(np.fmin(np.fmax(np.abs(slopes), 0), 10), masses[..., 1:])), turns

    def _along(self, lines: Any) -> Callable[[Floats], Floats]:
        others = [axis for j, axis in enumerate(self.grid.axes) if j != self.axis]
        indices = np.unravel_index(self.lines[lines], self.across) if others else ()
        fixed = [axis.nodes[index] for axis, index in zip(others, indices, strict=True)]
        return lambda t: self.variable(
            self.grid.warp([*fixed[: self.axis], t, *fixed[self.axis :]])
        )

    def _by_line(self, values: Floats, with_density: bool = False) -> Shares:
        """Return each line's part of the shares, a row for each value."""
        is_below = self.values <= values[:, None, None]
        level, line, node = np.nonzero(is_below[..., 1:] != is_below[..., :-1])
        # Each line is counted whole on the side where its peak lies, and each cut then moves a
        # tail across, so that a small probability is never a difference of large ones.
        at_peak = is_below[:, np.arange(len(self.lines)), self.middle]
        moved: Any = np.zeros(at_peak.size)
        density = moved
        if len(level):
            along, wanted, nodes = self._along(line), values[level], self.profiles.axis.nodes
            gaps = self.values[line, node] - wanted, self.values[line, node + 1] - wanted
            # A parameter is linear in the stretched coordinate, so one secant step finds it.
            ends = stretch(nodes[node]), stretch(nodes[node + 1])
            tolerance = 1e-8 * (ends[1] - ends[0]) / np.diff(nodes)[node]
            t = unstretch(
                root_between(lambda z: along(unstretch(z)) - wanted, ends, gaps, tolerance)
            )
            up_to, past, height = self.profiles.at(line, t)
            tail = np.where(node < self.middle[line], up_to, -past)
            cell = level * len(self.lines) + line
            moved = np.bincount(cell, np.where(gaps[0] <= 0, tail, -tail), at_peak.size)
            if with_density:
                slopes = np.abs(along(t + 1e-5) - along(t - 1e-5)) / 2e-5
                density = np.bincount(cell, np.fmax(height / slopes, 0), at_peak.size)
        moved, totals = moved.reshape(at_peak.shape), self.profiles.totals
        below, above = at_peak * totals + moved, ~at_peak * totals - moved
        return Shares(below, above, density.reshape(at_peak.shape))

    def _finer(self, parts: Shares) -> "CrossingLevels | None":
        """Return the levels on a finer grid, if the parts change too fast from line to line."""
        if not self.across:
            return None
        lower = parts.below.sum(-1, keepdims=True) <= parts.above.sum(-1, keepdims=True)
        smaller = np.where(lower, parts.below, parts.above)
        spread = np.zeros((len(smaller), int(np.prod(self.across))))
        least = 1e-4 if len(self.across) > 1 else 1e-12  # Smaller shares are good only absolutely.
        spread[:, self.lines] = smaller / np.maximum(smaller.sum(-1, keepdims=True), least)
        grid, error = self.grid, 0.0
        for k, j in enumerate(j for j in range(len(grid.axes)) if j != self.axis):
            rough = roughness(spread.reshape(-1, *self.across), k + 1) / np.sqrt(len(spread))
            error += rough.sum()
            if (rough > self.tolerance).any() and grid.values.size < MAX_NODES / 3:
                edges = self.quadrature.split(grid, j, rough > self.tolerance)
                grid = grid.with_edges(j, edges) if len(edges) > len(rough) + 1 else grid
        if grid is not self.grid:
            return CrossingLevels(self.quadrature, grid, self.variable)
        if error > max(30 * self.tolerance, 30 * _ROUGH):
            raise ConvergenceError(
                "This quantity changes too abruptly with the parameters for its distribution to "
                "be computed. Work from draws, with sample."
            )
        return None

    def _in_blocks(self, compute: Callable[[Floats], Any], points: Floats) -> Floats:
        step = max(_BLOCK // self.values.size, 1)
        starts = range(0, max(len(points), 1), step)
        return np.concatenate([compute(points[i : i + step]) for i in starts], -1)

    def exact_shares(self, values: Floats, with_density: bool) -> Shares:
        """Return `shares` without interpolating between the values."""

        def compute(values: Floats) -> Any:
            parts = self._by_line(values, with_density)
            finer = self._finer(parts)
            return finer.exact_shares(values, with_density) if finer else np.sum(parts, axis=-1)

        return Shares(*self._in_blocks(compute, values))

    def shares(self, values: Floats, with_density: bool = False) -> Shares:
        def smooth(values: Floats) -> Floats:
            below, above, density = np.maximum(self.exact_shares(values, with_density), 0)
            return np.array([_normal_score(below, above), np.log(density + (not with_density))])

        score, log_density = at_many(
            smooth, values, lambda _: self._smoothness * np.array([[1], [20]])
        )
        return Shares(special.ndtr(score), special.ndtr(-score), np.exp(log_density))

    @cached_property
    def _ranked(self) -> tuple[Floats, Floats]:
        """The nodes' values in order, and a rough normal score for each."""
        some = (slice(None, None, 2 if self.table.ndim > 2 else 1),) * self.table.ndim
        table = self.table[some].ravel()
        order = table.argsort()
        masses = self.grid.masses[some].ravel()[order]
        below, above = masses.cumsum() - masses / 2, masses[::-1].cumsum()[::-1] - masses / 2
        return table[order], np.log(below + 1e-300) - np.log(above + 1e-300)

    def quantiles(self, below: Floats, above: Floats) -> Floats:
        return at_many(self.at_scores, _normal_score(below, above), lambda _: self._smoothness)

    def at_scores(self, scores: Floats) -> Floats:
        """Return the quantiles at normal scores, without interpolating between them."""

        def compute(target: Floats) -> Floats:
            latest: list[Shares] = []

            def excess(values: Floats) -> Floats:
                latest[:] = [self._by_line(values)]
                return _normal_score(latest[0].below.sum(-1), latest[0].above.sum(-1)) - target

            values, logits = self._ranked
            wanted = special.log_ndtr(target) - special.log_ndtr(-target)
            rough = values[np.minimum(logits.searchsorted(wanted), len(values) - 1)]
            found = rising_root(excess, np.where(np.isfinite(rough), rough, 0.0), 0.06, 1e-6)
            finer = self._finer(latest[0])
            return finer.at_scores(target) if finer else found

        return self._in_blocks(compute, scores)


def _normal_score(below: Floats, above: Floats) -> Floats:
    tail = special.ndtri(np.maximum(np.minimum(below, above), 0))
    return np.where(below <= above, tail, -tail)
