"""Replace many weighted points by a few that give the same sums of smooth functions."""

from collections.abc import Callable

import numpy as np

from lossprior.numerics.arrays import Floats

_ORDER = 6


def gauss_rule(points: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """Return `count` nodes that integrate polynomials of degree below 2 `count` as these do.

    Examples
    --------
    >>> nodes, weights = gauss_rule(np.array([-1.0, 0.0, 1.0]), np.array([0.125, 0.75, 0.125]), 2)
    >>> nodes.round(9), weights.round(9)
    (array([-0.5,  0.5]), array([0.5, 0.5]))
    """
    if len(points) <= count:
        return points, weights
    total = weights.sum()
    centre = weights @ points / total
    offsets, vectors = points - centre, np.empty((count, len(points)))
    vectors[0] = np.sqrt(weights / total)
    for k in range(1, count):  # Lanczos's process.
        vector = offsets * vectors[k - 1]
        for _ in range(1 if len(points) > 100 * count else 2):  # Few points lose orthogonality.
            vector -= vectors[:k] @ vector @ vectors[:k]
        vectors[k] = vector / np.linalg.norm(vector)
    nodes, axes = np.linalg.eigh(vectors * offsets @ vectors.T)
    kept = axes[0] ** 2 > 1e-25
    return np.clip(centre + nodes[kept], points.min(), points.max()), total * axes[0, kept] ** 2


def thin(
    points: Floats, weights: Floats, sums: Callable[[Floats, Floats], Floats], tolerance: Floats
) -> tuple[Floats, Floats]:
    """Return fewer points, for which each run's `sums` differ by less than `tolerance`.

    `points` rise strictly. A run that its Gauss rule does not match is split, so rough regions and
    outliers stay as they are.
    """
    kept, runs = [], [(0, len(points))]
    while runs:
        start, stop = runs.pop()
        run = points[start:stop], weights[start:stop]
        if stop - start <= _ORDER + 2:
            kept.append(run)
            continue
        rule = gauss_rule(*run, _ORDER)
        # Halves are far more accurate than the whole, so they can judge it without a full pass.
        cut = start + max(int(run[0].searchsorted((run[0][0] + run[0][-1]) / 2)), 1)
        halves = [(start, cut), (cut, stop)]
        finer = [(points[a:b], weights[a:b]) for a, b in halves]
        if stop - start > 64 * _ORDER:
            finer = [gauss_rule(*half, _ORDER) for half in finer]
        reference = sums(*map(np.concatenate, zip(*finer, strict=True)))
        if (np.abs(sums(*rule) - reference) <= tolerance + 1e-14 * np.abs(reference)).all():
            kept.append(rule)
        else:
            runs += halves
    new_points, new_weights = map(np.concatenate, zip(*kept, strict=True))
    return new_points, new_weights
