"""Replace many weighted points by a few that give the same sums of smooth functions."""

from collections.abc import Callable

import numpy as np

from lossprior.numerics.arrays import Floats

_ORDER = 6


def gauss_rule(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return a few points, with positive weights, that sum polynomials as the given ones do."""
    middle, half = (points[-1] + points[0]) / 2, (points[-1] - points[0]) / 2
    x, total = (points - middle) / half, weights.sum()
    jacobi = np.zeros((_ORDER + 1, _ORDER + 1))
    previous, current = 0.0, np.sqrt(weights / total)
    for k in range(_ORDER):  # Lanczos's recurrence.
        residual = x * current
        jacobi[k, k] = residual @ current
        residual -= jacobi[k, k] * current + jacobi[k, k - 1] * previous
        jacobi[k + 1, k] = np.sqrt(residual @ residual) + 1e-300
        previous, current = current, residual / jacobi[k + 1, k]
    nodes, vectors = np.linalg.eigh(jacobi[:-1, :-1])
    return middle + half * np.clip(nodes, -1, 1), total * vectors[0] ** 2 + 1e-300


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
        rule = gauss_rule(*run)
        # Halves are far more accurate than the whole, so they can judge it without a full pass.
        cut = start + max(int(run[0].searchsorted((run[0][0] + run[0][-1]) / 2)), 1)
        halves = [(start, cut), (cut, stop)]
        finer = [(points[a:b], weights[a:b]) for a, b in halves]
        if stop - start > 64 * _ORDER:
            finer = [gauss_rule(*half) if len(half[0]) > _ORDER else half for half in finer]
        reference = sums(*map(np.concatenate, zip(*finer, strict=True)))
        if (np.abs(sums(*rule) - reference) <= tolerance + 1e-14 * np.abs(reference)).all():
            kept.append(rule)
        else:
            runs += halves
    new_points, new_weights = map(np.concatenate, zip(*kept, strict=True))
    return new_points, new_weights
