"""Which moments a function loses by passing through infinity, as a ratio does at a divisor of 0.

Near a surface on which the density is positive, |f| grows as distance**-order, and the kth moment
exists only if k order < 1. That holds however little mass lies there, so lines that run far beyond
the bulk are searched. A pole shows on one as a spike that no cubic through its neighbours explains.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossprior.numerics.arrays import Floats, Mask

Function = Callable[[Floats], Floats]
"""Maps a row for each point to a row of entries for each point."""

_LADDER = 0.5 * np.sinh(np.linspace(-20, 20, 281) + 0.0371)  # Off centre, so as not to hit one.
_BESIDE = np.array([-2, -1, 1, 2])
_ZOOM = np.linspace(-1, 1, 25)
_ZOOMS, _CLOSER = 14, 0.2  # The worst misfit can lie a step and a half from the pole.
_DISTANCES = np.array([1e-4, 1e-5, 1e-6, 1e-7])
_HUGE = 1e300
_LEGIBLE = 1e3
_MOST_SPIKES = 32
_PROMINENCE = 8.0  # Over the misfit five rungs off; a pole's own is 20 or more.


def _cubic_weights(t: Floats) -> Floats:
    """Return the weights of the four points beside each inner one, in Lagrange's formula for it."""
    gaps = t[np.arange(2, len(t) - 2)[:, None] + _BESIDE] - t[2:-2, None]
    ratios = gaps[:, None] / (gaps[:, None] - gaps[..., None] + np.eye(4) * gaps[:, None])
    return ratios.prod(-1)


_ON_LADDER, _ON_ZOOM = _cubic_weights(_LADDER), _cubic_weights(_ZOOM)


def _misfit(values: Floats, weights: Floats) -> Floats:
    """Return how far each inner value of a row lies from the cubic through its neighbours."""
    gaps = values[..., 2:-2].copy()
    for k, weight in zip(_BESIDE, weights.T, strict=True):
        gaps -= weight * values[..., 2 + k : values.shape[-1] - 2 + k]
    return np.abs(gaps)


def _spikes(values: Floats) -> tuple[Any, ...]:
    """Return each spike's entry, line and rung, and the misfit around it."""
    if not (finite := np.isfinite(values)).all():  # An overflow that never ends is mere growth.
        inside = (finite.cumsum(-1) > 0) & (finite[..., ::-1].cumsum(-1)[..., ::-1] > 0)
        values = np.where(inside, values.clip(-_HUGE, _HUGE), np.nan)
    misfit = _misfit(values, _ON_LADDER)
    middle, around = misfit[..., 5:-5], np.maximum(misfit[..., :-10], misfit[..., 10:])
    is_spike = (middle > _PROMINENCE * around) & (middle > 1e-11 * np.abs(values[..., 7:-7]))
    is_spike &= (middle >= misfit[..., 4:-6]) & (middle > misfit[..., 6:-4])
    entry, line, rung = np.nonzero(is_spike)
    return entry, line, rung + 7, around[is_spike]


def _orders(along: Callable[[Floats, Any], Floats], rung: Any, least: Floats) -> tuple[Floats, Any]:
    """Close in on each spike, and return its order as a pole, and its place."""
    centre, width = (
        _LADDER[rung],
        1.5 * (_LADDER[rung + 1] - _LADDER[rung - 1]),
    )
    orders, half, active = (
        np.zeros(len(rung)),
        width.copy(),
        np.arange(len(rung)),
    )
    for _ in range(_ZOOMS):
        t = centre[active, None] + half[active, None] * _ZOOM
        values = along(t, active)
        misfit = np.fmax(_misfit(values, _ON_ZOOM), 0)
        centre[active] = t[np.arange(len(t)), misfit.argmax(-1) + 2]
        half[active] *= _CLOSER
        is_vast = (np.abs(values) >= _HUGE).any(-1) & (misfit * (misfit < _HUGE) > 1e100).any(-1)
        orders[active[is_vast]] = np.inf
        # What is smooth, or has only a corner, soon fits.
        active = active[~is_vast & (misfit.max(-1) > least[active])]
        if not len(active):
            return orders, centre
    for side in (-1, 1):
        t = centre[active, None] + side * width[active, None] * _DISTANCES
        near, far = np.diff(np.log10(np.abs(np.diff(along(t, active))))).T
        # Rounding makes spikes too, but they follow no steady power.
        orders[active] = np.fmax(orders[active], np.where(np.abs(near - far) < 0.1, far, 0))
    return orders, centre


@np.errstate(all="ignore")
def moments_past_poles(
    function: Function, origins: Floats, steps: Floats, log_density: Function | None = None
) -> Any:
    """Return how many of two moments each entry's poles leave it.

    A line runs from each of `origins` in its `steps`, which are about a standard deviation long.
    Of many entries a few are examined, and the others with a spike are taken to be like the worst.
    Without a `log_density`, the density is positive everywhere.

    Examples
    --------
    >>> powers = lambda x: np.abs(x - 40) ** -np.array([1, 0.5, 0.3, -1])
    >>> moments_past_poles(powers, np.zeros((1, 1)), np.ones((1, 1)))
    array([0, 1, 2, 2])
    """
    origins, size = np.broadcast_to(origins, steps.shape), steps.shape[1]

    def at(lines: Any, t: Floats) -> Floats:
        points = origins[lines, None] + t[..., None] * steps[lines, None]
        return np.reshape(function(points.reshape(-1, size)), (*points.shape[:2], -1))

    values = np.moveaxis(at(slice(None), _LADDER), -1, 0)
    entry, line, rung, around = _spikes(values)
    counts = np.full(len(values), 2)
    if not len(entry):
        return counts
    # Each entry's nearest spike comes before any entry's second.
    order = np.lexsort((np.abs(_LADDER[rung]), entry))
    places = np.arange(len(order)) - entry[order].searchsorted(entry[order])
    chosen = order[np.lexsort((np.abs(_LADDER[rung[order]]), places))[:_MOST_SPIKES]]

    def along(t: Floats, some: Any) -> Floats:
        return at(line[chosen[some]], t)[np.arange(len(t)), :, entry[chosen[some]]]

    orders, t = _orders(along, rung[chosen], around[chosen] / 10)
    (poles,) = np.nonzero(orders > 0.1)
    room = np.full(len(orders), np.inf)
    room[poles] = 1.0
    if len(poles) and log_density:
        lines, nearby = line[chosen[poles], None], np.array([-1e-6, -1e-8, 1e-6, 1e-8])
        places = t[poles, None] + (1 + np.abs(t[poles, None])) * nearby
        points = origins[lines] + places[..., None] * steps[lines]
        logs = log_density(points.reshape(-1, size)).reshape(-1, 2, 2)
        # At the edge of its support, a density may vanish as a power or faster.
        powers = np.where(logs[..., 1] > -np.inf, -np.diff(logs)[..., 0] / np.log(100), np.inf)
        is_edge = ~(logs[..., 1] > -np.inf).all(-1)
        heights = np.fmax.reduce(logs, (1, 2))  # Far below the highest, that power cannot be read.
        powers[heights < np.fmax.reduce(heights) - _LEGIBLE] = np.inf
        room[poles] += np.where(is_edge, powers.min(-1), 0)
    left = np.where(room == np.inf, 2, (orders < 0.98 * room) * 1 + (orders < 0.49 * room))
    counts[np.setdiff1d(entry, entry[chosen])] = left.min()
    np.minimum.at(counts, entry[chosen], left)
    return counts


def lines_through(
    points: Floats, weights: Floats, count: int, is_free: Mask | bool = True
) -> tuple[Floats, Floats]:
    """Return origins and steps for `moments_past_poles` that suit a cloud of weighted draws.

    `count` lines move the coordinates that are free, so that no limit or overflow of another ends
    them early. One more moves them all, and a few move one alone, starting with those not free.
    """
    rng = np.random.default_rng(0)
    first, second = points[rng.choice(len(points), (2, count + 1), p=weights)]
    centre, steps = np.median(points[:: len(points) // 500 + 1], axis=0), first - second
    alone = np.argsort(np.broadcast_to(is_free, centre.shape), kind="stable")[: 2 * (count - 1)]
    axes = (np.arange(len(centre)) == alone[:, None]) * np.abs(steps).mean(0)
    steps[1:] *= is_free
    return np.vstack([0 * axes + centre, (first + centre) / 2]), np.vstack([axes, steps])
