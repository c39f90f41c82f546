"""Whether a function of weighted draws passes through infinity among them, as a ratio can."""

from collections.abc import Callable

import numpy as np

from lossprior.numerics.arrays import Floats, Mask

_FAR_OUT = 5.0  # In widths of the middle 80% of the draws.
_MOST_ENTRIES = 20
_STEPS = 30
_BLOW_UP = 100.0


def has_pole(function: Callable[[Floats], Floats], points: Floats, values: Floats) -> Mask:
    """Say for each entry of the function whether it changes sign by way of infinity.

    `values` has a row for each point. Such a pole lies between the greatest and the least of
    them, or just past the one that strays furthest. Bisection closes in on it, and the values then
    grow without bound. Of many entries, those with the furthest strays are examined.
    """
    flat = values.reshape(len(points), -1)
    low, middle, high = np.quantile(flat[:: len(flat) // 200 + 1], [0.1, 0.5, 0.9], axis=0)
    above, below = flat.max(0) - middle, middle - flat.min(0)
    reach = np.maximum(above, below)
    stray = np.nan_to_num(reach / (high - low), posinf=0)
    chosen = np.argsort(-stray)[: min((stray > _FAR_OUT).sum(), _MOST_ENTRIES)]
    found = np.zeros(flat.shape[1], dtype=bool)
    if len(chosen):
        greatest, least = points[flat[:, chosen].argmax(0)], points[flat[:, chosen].argmin(0)]
        is_above = (above > below)[chosen, None]
        furthest = np.where(is_above, greatest, least)
        past = furthest + (furthest - points.mean(0)) / 2
        near = np.vstack([furthest, furthest])
        far = np.vstack([np.where(is_above, least, greatest), past])
        entries, sides = np.tile(chosen, 2), np.tile(np.where(is_above[:, 0], 1, -1), 2)
        crosses = np.zeros(len(entries), dtype=bool)
        for _ in range(_STEPS):
            between = (near + far) / 2
            at = function(between).reshape(len(entries), -1)[:, entries].diagonal()
            gaps = sides * (at - middle[entries])
            crosses |= gaps < -_BLOW_UP * reach[entries]
            is_near = gaps[:, None] > 0
            near, far = np.where(is_near, between, near), np.where(is_near, far, between)
        found[entries[crosses & (np.abs(gaps) > _BLOW_UP * reach[entries])]] = True
    return found.reshape(values.shape[1:])
