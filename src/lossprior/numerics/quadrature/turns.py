"""Where a function that is tabulated along lines turns back, or passes through infinity."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats, Mask

Along = Callable[[Any, Floats], Floats]
"""Gives the function on some lines, by number, at places on them; the two broadcast together."""

_NOISE = 1e-10  # A smaller rise, on a scale where the spread is 1, is rounding.
_NARROWEST = 1e-13
_AT_ONCE = 3000  # Points that cost little more than a call does.


class Turns(NamedTuple):
    """Each turn's line, its nearest node, and its sign, which is 1 at a maximum."""

    line: Any
    node: Any
    sign: Floats

    def chosen(self, which: Any) -> "Turns":
        """Return some of the turns."""
        return Turns(*(each[which] for each in self))


def turns_of(table: Floats, counted: Mask) -> Turns:
    """Return the `counted` nodes that are higher or lower than their neighbours on a row.

    A pole of odd order shows as a minimum next to a maximum.
    """
    rises = np.diff(table)
    ways = (rises > _NOISE).view(np.int8) - (rises < -_NOISE).view(np.int8)
    before, after = ways[:, :-1], ways[:, 1:].copy()
    # Two nodes that straddle a turn evenly are level with each other.
    after[:, :-1] += (after[:, :-1] == 0) * ways[:, 2:]
    line, node = np.nonzero((before * after < 0) & counted[:, 1:-1])
    return Turns(line, node + 1, before[line, node].astype(float))


def sharpened(
    along: Along, nodes: Floats, table: Floats, turns: Turns
) -> tuple[Floats, Floats, Mask]:
    """Return each turn's place and value, and whether it is a corner or a pole.

    The bracket closes in on its best point so far, which needs neither slopes nor finite values.
    """
    around = turns.node[:, None] + np.arange(-1, 2)
    places, heights = nodes[around], turns.sign[:, None] * table[turns.line[:, None], around]
    active = np.arange(len(places))
    while len(active):
        count = min(max(_AT_ONCE // (2 * len(active)), 1), 15)
        shares = np.arange(1, count + 1) / (count + 1)
        ends = places[active]
        fresh = ends[:, :2, None] + np.diff(ends)[..., None] * shares
        found = along(turns.line[active, None], fresh.reshape(len(active), -1))
        found = np.fmax(turns.sign[active, None] * found, -np.inf).reshape(fresh.shape)
        t, values = (
            np.hstack([old[:, :1], new[:, 0], old[:, 1:2], new[:, 1], old[:, 2:]])
            for old, new in ((ends, fresh), (heights[active], found))
        )
        best = values[:, 1:-1].argmax(1)[:, None] + np.arange(3)
        t, values = np.take_along_axis(t, best, 1), np.take_along_axis(values, best, 1)
        places[active], heights[active] = t, values
        is_flat = ~(values[:, 1] - values.min(1) > 1e-13) | (values[:, 1] == np.inf)
        active = active[~is_flat & (t[:, 2] - t[:, 0] > _NARROWEST * (1 + np.abs(t[:, 1])))]
    is_sharp = (places[:, 2] - places[:, 0] < 1e-10) | np.isinf(heights[:, 1])
    return places[:, 1], turns.sign * heights[:, 1], is_sharp
