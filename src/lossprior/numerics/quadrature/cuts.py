"""A grid's lines along one axis, cut where a variable crosses given values."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.roots import root_between
from lossprior.numerics.quadrature.grid import Grid, Profiles, stretch, unstretch
from lossprior.numerics.quadrature.turns import Turns, sharpened, turns_of

Variable = Callable[[Sequence[Any]], Floats]

_CLOSER = {1: 64, 2: 8}  # By dimension: how much more closely a ragged variable is searched.
_SCOUTED_TURNS = 12
_TOUCHING = 0.04  # The merit left to lines that a level set touches.
_PLATEAU = np.array([[-1e-4, 1e-4]])  # Steps in which a rounded top falls by more than rounding.


class Shares(NamedTuple):
    """The mass at or below some values, the mass above them, and the density at them."""

    below: Floats
    above: Floats
    density: Floats


class Lines:
    """The lines that hold mass, with the variable at places between which it is monotone.

    A variable that is not `plain` may turn back. The lines are tabulated by one of `use`,
    `look_closely` and `follow`.
    """

    table: Floats

    def __init__(self, grid: Grid, variable: Variable, axis: int, is_plain: bool) -> None:
        self.grid, self.variable, self.axis, self.is_plain = grid, variable, axis, is_plain
        self.nodes = grid.axes[axis].nodes
        masses = np.moveaxis(grid.masses, axis, -1)
        self.across = masses.shape[:-1]
        masses = masses.reshape(-1, len(self.nodes))
        self.held = np.flatnonzero(masses.sum(-1) > (1e-12 if len(self.across) > 1 else 1e-40))
        self.masses = masses[self.held]
        self.closeness = 1
        # Lines that a coarser grid had too: their numbers, and their places and values there.
        self._kept: tuple[Any, Floats, Floats] | None = None

    def use(self, table: Floats) -> "Lines":
        """Take the variable's values at the grid's nodes."""
        self.table = np.moveaxis(table, self.axis, -1).reshape(-1, len(self.nodes))[self.held]
        return self

    def follow(self, coarser: "Lines") -> "Lines":
        """Tabulate as on a grid with fewer lines, and keep what is known of those."""
        self.nodes, self.closeness = coarser.nodes, coarser.closeness
        _, new, old = np.intersect1d(self.labels, coarser.labels, return_indices=True)
        fresh = np.delete(np.arange(len(self.held)), new)
        self.table = np.empty((len(self.held), len(self.nodes)))
        self.table[new] = coarser.table[old]
        if len(fresh):
            self.table[fresh] = self.along(fresh[:, None], self.nodes[None])
        self._kept = new, coarser.monotone[0][old], coarser.monotone[1][old]
        return self

    def _fixed(self, lines: Any) -> list[Floats]:
        others = [axis for j, axis in enumerate(self.grid.axes) if j != self.axis]
        # NumPy 2.4's unravel_index is wrong for a column of more than 8,192 entries.
        indices = np.divmod(self.held[lines], self.across[-1])[-len(others) :] if others else ()
        return [axis.nodes[index] for axis, index in zip(others, indices, strict=True)]

    @property
    def labels(self) -> Any:
        """Each line's place across the grid, as one number."""
        fixed = self._fixed(slice(None))
        return fixed[0] + 1j * fixed[-1]

    def look_closely(self) -> None:
        """Tabulate the variable between the nodes too, so that a narrow feature is seen."""
        count = self.closeness = _CLOSER.get(len(self.grid.axes), 1)
        if count > 1:
            steps = np.arange((len(self.nodes) - 1) * count + 1) / count
            self.nodes = np.interp(steps, np.arange(len(self.nodes)), self.nodes)
            self.table = self.along(np.arange(len(self.held))[:, None], self.nodes[None])

    def _on(self, lines: Any) -> Callable[[Floats], Floats]:
        fixed = self._fixed(lines)
        return lambda t: self.variable(
            self.grid.warp([*fixed[: self.axis], t, *fixed[self.axis :]])
        )

    def along(self, lines: Any, t: Floats) -> Floats:
        """Return the variable on some lines, at places on them."""
        return np.broadcast_to(self._on(lines)(t), np.broadcast_shapes(lines.shape, t.shape))

    @cached_property
    def near(self) -> Floats:
        """The mass of the grid's node next to each of the table's."""
        if self.closeness == 1:
            return self.masses
        return self.masses.repeat(self.closeness, 1)[:, : len(self.nodes)]

    @cached_property
    def turns(self) -> Turns:
        """The turns among the table's values, wherever there is mass."""
        return turns_of(self.table, self.near > (1e-14 if len(self.across) > 1 else 1e-30))

    @cached_property
    def merit(self) -> float:
        """How smoothly the cuts should move from line to line, beside those along other axes."""
        slopes = np.fmin(np.fmax(np.abs(np.diff(self.table) / np.diff(self.nodes)), 0), 10)
        change = float(np.vdot(slopes, self.near[:, 1:])) / self.closeness
        masses = self.near[self.turns[:2]]
        if (total := masses.sum()) < 1e-9:
            return change
        if self.is_plain:  # It turns only along a slanting axis, so another will do.
            return change * _TOUCHING
        shares = (np.arange(_SCOUTED_TURNS) + 0.5) / _SCOUTED_TURNS
        some = self.turns.chosen(np.unique(masses.cumsum().searchsorted(shares * total)))
        _, values, is_sharp = sharpened(self.along, self.nodes, self.table, some)
        # Lines beside a pole or a level ridge would miss the narrow band around it. But where a
        # ridge climbs, level sets touch the lines that cross it, and the cuts move abruptly.
        gaps = np.diff(np.sort(values))
        is_ridge = is_sharp.mean() > 0.5 or (gaps < 1e-6).sum() * 2 > len(gaps)
        return change * ((25 if total > 1e-4 else 4) if is_ridge else _TOUCHING)

    @cached_property
    def monotone(self) -> tuple[Floats, Floats]:
        """The places and the values, with the node nearest each turn moved onto it."""
        places = np.broadcast_to(self.nodes, self.table.shape)
        if self.is_plain or not len(self.turns.line):
            return places, self.table
        places, values, turns = places.copy(), self.table.copy(), self.turns
        if self._kept:
            kept = self._kept[0]
            places[kept], values[kept] = self._kept[1:]
            turns = turns.chosen(~np.isin(turns.line, kept))
        at = turns[:2]
        places[at], values[at], _ = sharpened(self.along, self.nodes, self.table, turns)
        return places, values

    @property
    def turns_back(self) -> bool:
        """Whether the variable turns on any line."""
        return self.monotone[1] is not self.table

    @property
    def fineness(self) -> float:
        """How closely to place a level: near a turn, a chance is the root of a distance."""
        return 1e-11 if self.turns_back and len(self.across) < 2 else 6e-8

    @cached_property
    def profiles(self) -> Profiles:
        """The density along each line."""
        return Profiles(self.grid.axes[self.axis], self.masses)

    @cached_property
    def _middle(self) -> Any:
        return (self.masses / self.grid.axes[self.axis].weights).argmax(-1) * self.closeness

    def spread(self, by_line: Floats, empty: float = 0.0) -> Floats:
        """Return rows of values for the held lines, laid out across the grid."""
        full = np.full((len(by_line), int(np.prod(self.across))), empty)
        full[:, self.held] = by_line
        return full.reshape(-1, *self.across)

    def extremes(self) -> Floats:
        """Return each line's highest turn, and minus its lowest, laid out across the grid."""
        found, (line, node, sign) = np.full((2, len(self.held)), -np.inf), self.turns
        np.fmax.at(found, ((sign < 0) * 1, line), sign * self.monotone[1][line, node])
        return self.spread(found, -np.inf)

    def shares(self, levels: Floats, with_density: bool = False) -> Shares:
        """Return each line's part of the shares, a row for each level."""
        (places, values), middle, count = self.monotone, self._middle, len(self.held)
        is_below = values <= levels[:, None, None]
        level, line, node = np.nonzero(is_below[..., 1:] != is_below[..., :-1])
        # Each line is counted whole on the side where its peak lies, and each cut then moves a
        # tail across, so that a small probability is never a difference of large ones.
        at_peak = is_below[:, np.arange(count), middle]
        moved: Any = np.zeros(at_peak.size)
        density = moved
        if len(level):
            wanted = levels[level]

            def among(rows: Any) -> Callable[[Floats], Floats]:
                along, level = self._on(line[rows]), wanted[rows]
                return lambda z: along(unstretch(z)) - level

            gaps = values[line, node] - wanted, values[line, node + 1] - wanted
            start, stop = places[line, node], places[line, node + 1]
            # A parameter is linear in the stretched coordinate, so one secant step finds it.
            ends = stretch(start), stretch(stop)
            tolerance = (self.fineness / 6) * (1 + np.abs(ends[0]) / 4)
            t = unstretch(root_between(among(slice(None)), ends, gaps, tolerance, among))
            up_to, past, height = self.profiles.at(line, t)
            tail = np.where(node < middle[line], up_to, -past)
            cell = level * count + line
            moved = np.bincount(cell, np.where(gaps[0] <= 0, tail, -tail), at_peak.size)
            if with_density:
                room = np.minimum(t - start, stop - t) if self.turns_back else 1.0
                along, step = self._on(line), np.clip(room / 1000, 1e-11, 1e-5)
                slopes = np.abs(along(t + step) - along(t - step)) / (2 * step)
                density = np.bincount(cell, np.fmax(height / slopes, 0), at_peak.size)
        moved, totals = moved.reshape(at_peak.shape), self.profiles.totals
        below, above = at_peak * totals + moved, ~at_peak * totals - moved
        return Shares(below, above, density.reshape(at_peak.shape))


def values_between_nodes(grid: Grid, variable: Variable, table: Floats) -> Floats:
    """Return the distinct values that a closer look along each axis finds."""
    choices = [Lines(grid, variable, axis, False).use(table) for axis in range(table.ndim)]
    for each in choices:
        each.look_closely()
    return np.unique(np.concatenate([each.table[each.near > 1e-18] for each in choices]))


def summit(grid: Grid, variable: Variable, node: Sequence[Any], sign: int) -> tuple[float, bool]:
    """Return the highest value around a node, or the lowest, and whether it is a plateau's."""
    t = np.array([axis.nodes[i] for axis, i in zip(grid.axes, node, strict=True)])

    def along(j: int, _: Any, places: Floats) -> Floats:
        point = [places if k == j else np.full((1, 1), each) for k, each in enumerate(t)]
        return np.broadcast_to(variable(grid.warp(point)), places.shape)

    value = float(along(0, None, t[None, :1])[0, 0])
    for j, (axis, i) in enumerate(zip(grid.axes, node, strict=True)):
        nodes = axis.nodes[max(i - 1, 0) : i + 2]
        three = along(j, None, nodes[None])
        if len(nodes) == 3 and np.ptp(three) > 0 and sign * value >= (sign * three).max():
            turn = Turns(np.zeros(1, dtype=int), np.ones(1, dtype=int), np.full(1, float(sign)))
            place, height, _ = sharpened(partial(along, j), nodes, three, turn)
            t[j], value = place[0], float(height[0])
    beside = (along(j, None, each + _PLATEAU) for j, each in enumerate(t))
    return value, all((each == value).any() for each in beside)
