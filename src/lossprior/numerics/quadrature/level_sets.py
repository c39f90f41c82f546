"""The distribution of a function of a tabulated density's coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from lossprior.errors import ConvergenceError, warn
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.interpolation.chebyshev import at_many
from lossprior.numerics.optimise.roots import rising_root
from lossprior.numerics.quadrature.adaptive import Quadrature, level_error
from lossprior.numerics.quadrature.cuts import Lines, Shares, Variable
from lossprior.numerics.quadrature.grid import (
    ORDER,
    Grid,
    Profiles,
    integral_errors,
    log_stretch_slope,
    roughness,
    stretch,
)

_RAGGED = 2e-5  # In a variable's highest polynomial terms, weighted by the mass.
_MOST_NODES = 3_000_000
_LOOSEST = 1e-3
_SMALL = 1e-3  # A smaller chance keeps the relative accuracy of this one.
_BLOCK = 4_000_000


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

    The lines run along the axis on which the cuts move most smoothly from line to line, and more
    are added where they do not. The variable should be on a scale where its spread is about 1.
    Without a `blur`, which gives its rounding error at some values, it is taken to be smooth and
    never to turn back, as a parameter is. Cuts are not refined far past the grid's own `error`.
    """

    def __init__(
        self,
        quadrature: Quadrature,
        grid: Grid,
        variable: Variable,
        blur: Callable[[Floats], Floats] | None = None,
        like: Lines | None = None,
        error: float = 0.0,
    ) -> None:
        self.quadrature, self.grid, self.variable = quadrature, grid, variable
        self.blur, self.error, size, is_plain = blur, error, len(grid.axes), blur is None
        self._tolerance = max(level_error(size) / 12, (error - level_error(size)) / 6)
        self._smoothness = 3e-6 if size > 2 else 3e-7  # Between many values asked at once.
        if like:
            self.lines: Lines = Lines(grid, variable, like.axis, is_plain).follow(like)
            return
        choices = [Lines(grid, variable, axis, is_plain).use(self.table) for axis in range(size)]
        if not is_plain and size < 3 and self._is_ragged():
            for each in choices:
                each.look_closely()
        self.lines = max(choices, key=lambda each: each.merit) if size > 1 else choices[0]

    @cached_property
    def table(self) -> Floats:
        """The variable at the grid's nodes."""
        return np.broadcast_to(self.variable(self.grid.points), self.grid.values.shape)

    def _is_ragged(self) -> bool:
        """Say whether the nodes leave it unclear what the variable does between them."""
        weighted = np.clip(np.nan_to_num(self.table), -30, 30) * self.grid.masses
        rough = sum(roughness(weighted, j).sum() for j in range(weighted.ndim))
        return bool(rough > _RAGGED or self.table.ndim == 1 or np.ptp(self.table) == 0)

    def finer(self, levels: Floats, parts: Shares) -> "CrossingLevels | None":
        """Return the levels on a finer grid, if the parts change too fast from line to line."""
        lines, grid, error = self.lines, self.grid, 0.0
        if not lines.across:
            return None
        below, above = parts.below.sum(-1, keepdims=True), parts.above.sum(-1, keepdims=True)
        smaller = np.where(below <= above, parts.below, parts.above)
        spread = lines.spread(np.vstack([smaller, lines.profiles.totals]))
        least = 1e-4 if len(lines.across) > 1 else 1e-12  # Smaller shares are good only absolutely.
        shares = np.maximum(np.minimum(below, above), least)
        allowed = self._tolerance * np.minimum(shares / _SMALL, 1)
        blurs = self.blur(levels)[:, None] if self.blur else 0.0
        for k, j in enumerate(j for j in range(len(grid.axes)) if j != lines.axis):
            sums = spread.sum(2 - k) if len(lines.across) > 1 else spread
            errors = integral_errors(grid.axes[j], sums[:-1], sums[-1])
            errors = np.fmax(errors - blurs, 0)
            error += errors.sum(-1).max(initial=0)
            excess = (errors / allowed).max(0, initial=0)
            flagged = (excess > 1) | self._unseen(levels, k, spread[-1] > allowed.min(initial=1))
            if flagged.any() and grid.values.size < _MOST_NODES:
                edges = self.quadrature.split(grid, j, flagged)
                if len(lines.across) == 1:  # A corner takes many halvings, and lines are cheap.
                    rough = excess > 30
                    quarters = grid.axes[j].half[rough] * np.array([[-0.5], [0.5]])
                    edges = np.union1d(edges, grid.axes[j].middle[rough] + quarters)
                if len(edges) > len(excess) + 1:
                    grid = grid.with_edges(j, edges, is_resolved=len(lines.across) > 1)
        if grid is not self.grid:
            return CrossingLevels(
                self.quadrature, grid, self.variable, self.blur, lines, self.error
            )
        if error > _LOOSEST:
            raise ConvergenceError(
                "This quantity changes too abruptly with the parameters for its distribution to "
                "be computed. Work from draws, with sample."
            )
        if error > 30 * self._tolerance:
            warn(f"This quantity changes abruptly, so its chances are good only to {error:.0e}.")
        return None

    def _unseen(self, levels: Floats, k: int, counted: Mask) -> Any:
        """Say on which panels of the kth axis across a level set could close between two lines."""
        if not self.lines.turns_back:
            return False
        heights = np.moveaxis(self.lines.extremes(), k + 1, -1)
        middle, beside = heights[..., 1:-1], (heights[..., :-2], heights[..., 2:])
        drops = middle - np.minimum(*beside)
        is_top = (middle >= np.maximum(*beside)) & (drops > 1e-9) & (drops < np.inf)
        *line, node = np.nonzero(is_top & np.moveaxis(counted, k, -1)[..., 1:-1])
        tops = (*line, node)
        if len(line) > 1:  # Other lines cross a ridge, so only its summit can be missed.
            tops = tuple(each[middle[tops] >= heights.max((1, 2))[line[0]]] for each in tops)
        gaps = np.abs(levels[:, None] * (1 - 2 * tops[0]) - middle[tops])
        near = tops[-1][(gaps < drops[tops]).any(0), None] + np.arange(3)
        return np.isin(np.arange(heights.shape[-1] // ORDER), near // ORDER)

    def _in_blocks(self, compute: Callable[[Floats], Any], points: Floats) -> Floats:
        step = max(_BLOCK // self.lines.table.size, 1)
        starts = range(0, max(len(points), 1), step)
        return np.concatenate([compute(points[i : i + step]) for i in starts], -1)

    def exact_shares(self, values: Floats, with_density: bool) -> Shares:
        """Return `shares` without interpolating between the values."""

        def compute(values: Floats) -> Any:
            parts = self.lines.shares(values, with_density)
            finer = self.finer(values, parts)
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
            values, logits = self._ranked
            wanted = special.log_ndtr(target) - special.log_ndtr(-target)
            rough = values[np.minimum(logits.searchsorted(wanted), len(values) - 1)]
            return self.solved(target, np.where(np.isfinite(rough), rough, 0.0), 0.06)

        return self._in_blocks(compute, scores)

    def solved(self, target: Floats, start: Floats, step: float) -> Floats:
        """Return the quantiles at normal scores, from guesses that are about `step` off."""
        latest: list[Any] = []

        def excess(values: Floats) -> Floats:
            latest[:] = values, self.lines.shares(values)
            return _normal_score(latest[1].below.sum(-1), latest[1].above.sum(-1)) - target

        # Next to a turning value, a chance changes as the root of the distance.
        found = rising_root(excess, start, step, self.lines.fineness / step)
        finer = last = self.finer(*latest)
        while finer:
            last, finer = finer, finer.finer(latest[0], finer.lines.shares(latest[0]))
        return (
            last.solved(target, np.where(np.isfinite(found), found, 0.0), 1e-3) if last else found
        )


def _normal_score(below: Floats, above: Floats) -> Floats:
    tail = special.ndtri(np.maximum(np.minimum(below, above), 0))
    return np.where(below <= above, tail, -tail)
