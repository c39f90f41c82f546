"""The marginals of many densities in one or two dimensions, on grids that share their panels.

Each density has its own warp, and its own estimate of its error. One that fails its check moves on
to the next grid of a short ladder, and past the last it is left for adaptive quadrature.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.optimise.roots import root_between
from lossprior.numerics.quadrature.grid import (
    STRONG_CORRELATION,
    Axis,
    Profiles,
    Warp,
    crossed,
    log_stretch_slope,
    roughness,
    stretch,
)

TOLERANCE = 1e-4  # In standard deviations, and also relative where the axis is a logarithm.
_BLOCK = 1 << 16
_LADDER = [
    Axis(np.array([*(-each for each in half[::-1] if each), *half]))
    for half in (
        [1.7, 6.6],
        [0.0, 2.8, 8.0],
        [0.0, 2.2, 5.0, 11.0],
        [0.0, 1.5, 3.2, 6.0, 10.0, 17.0],
        [0.0, 0.7, 1.6, 3.0, 5.0, 8.0, 12.0, 18.0, 27.0],
    )
]


class Marginals(NamedTuple):
    """Arrays over the densities and then the axes. Only those that `passed` are to be used.

    `quantiles` are positions on the axis; `means` and `sds` are those of its stated value. `ends`
    are the positions between which the integral was taken.
    """

    quantiles: Floats
    means: Floats
    sds: Floats
    ends: Floats
    passed: Mask


@dataclass(frozen=True)
class ManyDensities:
    """Densities that are known to be integrable. Callers silence NumPy's warnings.

    Attributes
    ----------
    log_density
        From an array for each axis, whose first dimension runs over the chosen densities, and
        their positions.
    stated
        From an axis, positions on it and the chosen densities, to the values whose moments are
        wanted.
    peaks, heights, covariances
        Each one's normal approximation.
    orders
        How many of the first two moments exist, for each density and axis.
    heavy
        Which axes are no logarithm, and so may have tails that fall only as a power.
    cost
        The values that `log_density` holds at once for a node.
    """

    log_density: Callable[[Sequence[Any], Any], Floats]
    stated: Callable[[int, Floats, Any], Floats]
    peaks: Floats
    heights: Floats
    covariances: Floats
    orders: Any
    heavy: Sequence[bool]
    cost: int = 1

    def marginals(self, levels: Floats, wanted: Mask) -> Marginals:
        """Return the `wanted` densities' quantiles at `levels`, and the moments that exist."""
        shape = self.peaks.shape
        arrays = (np.full((*shape, *more), np.nan) for more in ([len(levels)], [], [], [2]))
        found = Marginals(*arrays, np.zeros(shape, dtype=bool))  # type: ignore[call-arg]
        axes = tuple(range(shape[1]))
        product = self.covariances.diagonal(0, 1, 2).prod(1)
        is_sheared = np.linalg.det(self.covariances) < (1 - STRONG_CORRELATION**2) * product
        # A sheared grid has only its outer axis upright, so each axis takes a turn there.
        plans = [(axes, axes, ~is_sheared), (axes, axes[:1], is_sheared)]
        for order, upright, which in [*plans, (axes[::-1], axes[-1:], is_sheared)]:
            pending = np.flatnonzero(which & wanted)
            for axis in _LADDER:
                if len(pending):
                    self._attempt(axis, order, upright, pending, levels, found)
                    pending = pending[~found.passed[pending][:, upright].all(1)]
        return found._replace(passed=np.asarray(found.passed.all(1)))

    def _warp(self, order: tuple[int, ...], is_sheared: bool, chosen: Any) -> Warp:
        covariances = self.covariances[chosen][:, order][:, :, order]
        scales = list(np.sqrt(covariances.diagonal(0, 1, 2)).T)
        shears: list[Any] = [()] * len(order)
        shape = (-1, *[1] * len(order))
        if is_sheared:
            slope = covariances[:, 0, 1] / scales[0]
            scales[1], shears[1] = np.sqrt(scales[1] ** 2 - slope**2), (slope.reshape(shape),)
        centre: Any = tuple(self.peaks[chosen, j].reshape(shape) for j in order)
        widths: Any = tuple(each.reshape(shape) for each in scales)
        return Warp(centre, widths, tuple(shears), tuple(self.heavy[j] for j in order))

    def _attempt(
        self,
        axis: Axis,
        order: tuple[int, ...],
        upright: tuple[int, ...],
        chosen: Any,
        levels: Floats,
        found: Marginals,
    ) -> None:
        """Fill in the `upright` axes of the chosen densities, from the product of this axis."""
        spreads = np.sqrt(self.covariances[chosen].diagonal(0, 1, 2))
        values, powers = {}, []
        for j in upright:
            z = np.append(stretch(axis.nodes), [0, 1])
            at = self.stated(j, self.peaks[chosen, j, None] + spreads[:, j, None] * z, chosen)
            values[j], middle, step = at[:, :-2], at[:, -2:-1], at[:, -1:] - at[:, -2:-1]
            powers.append(np.hypot(1, (values[j] - middle) / step) ** self.orders[chosen, j, None])
        lines, rough = self._integrate(axis, order, chosen, np.stack(powers, 1))
        errors = _errors(axis, lines).sum(1)
        for k, j in enumerate(upright):
            masses, orders = lines[:, k, 0] / lines[:, k, 0].sum(1, keepdims=True), self.orders
            t, density = _quantiles(axis, masses, levels)
            spread = spreads[:, j, None]
            found.quantiles[chosen, j] = self.peaks[chosen, j, None] + spread * stretch(t)
            found.ends[chosen, j] = self.peaks[chosen, j, None] + spread * stretch(
                axis.edges[[0, -1]]
            )
            mean = (masses * values[j]).sum(1)
            sd = np.hypot.reduce(np.sqrt(masses) * (values[j] - mean[:, None]), axis=1)
            found.means[chosen, j] = np.where(orders[chosen, j] > 0, mean, np.nan)
            found.sds[chosen, j] = np.where(orders[chosen, j] > 1, sd, np.nan)

            slip = (errors[:, 0] + rough)[:, None] * np.exp(log_stretch_slope(t)) / density
            slip = slip * (1 if self.heavy[j] else np.maximum(spread, 1))
            passed = ((slip >= 0) & (slip < TOLERANCE)).all(1) & (errors[:, 1 + k] < TOLERANCE / 4)
            is_finite = np.isfinite([mean, sd]) | (orders[chosen, j] <= [[0], [1]])
            found.passed[chosen, j] = passed & is_finite.all(0)

    def _integrate(
        self, axis: Axis, order: tuple[int, ...], chosen: Any, powers: Floats
    ) -> tuple[Floats, Floats]:
        """Return the masses along each axis, plain and times each power, and the lines' own error.

        The first has the dimensions density, axis, plain or power, and node.
        """
        size, count = len(order), powers.shape[1]
        nodes, volumes = crossed([axis.nodes] * size), np.exp(axis.log_volumes)
        cells = volumes if size == 1 else np.outer(volumes, volumes)
        lines, rough = np.empty((len(chosen), size, 1 + count, len(axis))), np.zeros(len(chosen))
        step = max(_BLOCK // (cells.size * self.cost), 1)
        for start in range(0, len(chosen), step):
            block = slice(start, start + step)
            points = self._warp(order, count < size, chosen[block])(nodes)
            logs = self.log_density([points[order.index(j)] for j in range(size)], chosen[block])
            masses = np.exp(logs - self.heights[chosen[block]].reshape(-1, *[1] * size))
            masses *= cells
            if size == 1:
                lines[block, 0, 0], lines[block, 0, 1] = masses, masses * powers[block, 0]
                continue
            for k, table in enumerate((masses, masses.swapaxes(1, 2))):
                lines[block, k, 0] = line = table @ np.ones(len(axis))
                for m in range(count):
                    power = powers[block, m]
                    weighted = line * power if m == k else (table @ power[..., None])[..., 0]
                    lines[block, k, 1 + m] = weighted
                rough[block] += roughness(masses, 1 + k, each=True).sum(1)
        # Across the lines only whole integrals are taken, whose error is about the square.
        return lines, (rough / lines[:, 0, 0].sum(1)) ** 2 / 30


def _errors(axis: Axis, lines: Floats) -> Floats:
    """Return each line's estimated error: from its roughness, and from what lies past its ends."""
    shares = lines / lines.sum(-1, keepdims=True)
    rough = roughness(shares.reshape(-1, len(axis)), 1, each=True).sum(1) / 30
    heights, neighbours = (shares[..., at] / axis.weights[at] for at in ([0, -1], [2, -3]))
    rates = np.fmax(np.log(neighbours / heights) / (axis.nodes[2] - axis.nodes[0]), 1e-3)
    return rough.reshape(lines.shape[:-1]) + (heights / rates).sum(-1)


def _quantiles(axis: Axis, masses: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """Return each row's quantiles in the grid's coordinate, and its density at them."""
    profiles, count = Profiles(axis, masses), len(masses)
    rows, targets = np.repeat(np.arange(count), len(levels)), np.tile(levels, count)
    below = profiles.running()[0]
    after = (below[:, None] < levels[:, None]).sum(-1).ravel().clip(1, len(axis) - 1)
    ends = axis.nodes[after - 1], axis.nodes[after]
    gaps = below[rows, after - 1] - targets, below[rows, after] - targets
    t = root_between(lambda t: profiles.at(rows, t)[0] - targets, ends, gaps, 1e-5)
    density = np.where(gaps[0] * gaps[1] <= 0, profiles.at(rows, t)[2], np.nan)
    return t.reshape(count, -1), density.reshape(count, -1)
