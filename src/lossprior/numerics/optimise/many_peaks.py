"""The maxima of many similar functions, by Newton steps taken for all of them together."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.optimise.peak import stencil

Slopes = Callable[[Floats, Floats, Floats, Any], tuple[Floats, Floats, Floats]]
"""From points, their bases, a spacing for differences and the functions' positions, to each one's
value, gradient and minus its Hessian. The derivatives are along the columns of its basis."""

Heights = Callable[[Floats, Any], Floats]
"""From points of shape (functions, probes, axes) and the functions' positions, to the values."""

_MOST_STEPS = 300
_FLAT = 0.02
_OBLIQUE = 0.1  # The least cosine between a step and its secant's miss, for a stable update.


class Peaks(NamedTuple):
    """For each function, where its ascent ended, the height there, and whether it had settled."""

    points: Floats
    values: Floats
    converged: Mask


def differenced(heights: Heights) -> Slopes:
    """Return slopes by central differences."""

    def slopes(points: Floats, bases: Floats, spacing: Floats, chosen: Any) -> Any:
        offsets, weights = stencil(points.shape[1])
        steps = (bases @ offsets).swapaxes(1, 2) * spacing[:, None, None]
        values = heights(points[:, None] + steps, chosen)
        found = np.tensordot(values - values[:, :1], weights, (1, 2)) / spacing[:, None, None]
        return values[:, 0], found[:, 0], found[:, 1:] / -spacing[:, None, None]

    return slopes


def whitened(
    heights: Heights, points: Floats, bases: Floats, spacing: float
) -> tuple[Floats, Floats]:
    """Return steps of one standard deviation, and the least curvature along the given `bases`.

    Where a function does not bend, as at a wall, the steps keep their length.
    """
    every = np.arange(len(points))
    curvatures = differenced(heights)(points, bases, np.full(len(points), spacing), every)[2]
    is_known = np.isfinite(curvatures).all((1, 2), keepdims=True)
    sizes, axes = np.linalg.eigh(np.where(is_known, curvatures, 0.0))
    return bases @ axes / np.sqrt(np.where(sizes > 1e-6, sizes, 1))[:, None], sizes[:, 0]


def by_secants(heights: Heights, starts: Floats, basis: Floats) -> Slopes:
    """Return slopes whose curvature is differenced only along each axis, for dear functions.

    The rest starts from `basis`, and follows the gradients by the symmetric rank-one update
    (Nocedal and Wright, 2006, Numerical Optimization, section 6.2).
    """
    count, size = starts.shape
    known = np.tile(np.linalg.inv(basis @ basis.T), (count, 1, 1))
    before, pulls = starts.copy(), np.zeros_like(starts)
    offsets, axes = np.vstack([np.zeros(size), np.eye(size), -np.eye(size)]), np.arange(size)

    def slopes(points: Floats, bases: Floats, spacing: Floats, chosen: Any) -> Any:
        spacing, inverse = spacing[:, None], np.linalg.inv(bases)
        values = heights(points[:, None] + offsets @ bases.mT * spacing[..., None], chosen)
        ahead, behind = np.split(values[:, 1:] - values[:, :1], 2, axis=1)
        gradient, curvature = (ahead - behind) / (2 * spacing), bases.mT @ known[chosen] @ bases
        step = inverse @ (points - before[chosen])[..., None]
        miss = bases.mT @ pulls[chosen, :, None] - gradient[..., None] - curvature @ step
        along = miss.mT @ step
        is_sound = along**2 > _OBLIQUE**2 * (miss.mT @ miss) * (step.mT @ step)
        curvature += np.where(is_sound, miss * miss.mT / along, 0)
        curvature[:, axes, axes] = (ahead + behind) / -(spacing**2)
        kept = np.isfinite(values).all(1)
        at, inverse = chosen[kept], inverse[kept]
        before[at], pulls[at] = points[kept], (gradient[kept, None] @ inverse)[:, 0]
        known[at] = inverse.mT @ curvature[kept] @ inverse
        return values[:, 0], gradient, curvature

    return slopes


@np.errstate(all="ignore")
def ascend_all(
    slopes: Slopes,
    starts: Floats,
    basis: Floats,
    tolerance: float = 1e-3,
    longest: Any = np.inf,
    most_steps: int = _MOST_STEPS,
) -> Peaks:
    """Climb from each row of `starts` until a step is under `tolerance` standard deviations.

    The columns of `basis` are a guess at steps of one standard deviation. A function that levels
    off toward infinity settles once it is within about `tolerance` squared of its limit; so that no
    step leaps onto such a plateau, none moves an axis by more than its entry of `longest`.

    Examples
    --------
    >>> totals = np.array([1.0, 2.0])
    >>> hills = lambda x, chosen: totals[chosen, None] * x[..., 0] - np.exp(x[..., 0])
    >>> np.exp(ascend_all(differenced(hills), np.zeros((2, 1)), np.eye(1)).points).round(3).ravel()
    array([1., 2.])
    """
    count, size = starts.shape
    points, moves = starts.copy(), np.zeros_like(starts)
    bases = np.array(np.broadcast_to(basis, (count, size, size)))
    best, promised = np.full(count, -np.inf), np.full(count, np.inf)
    taken, radius = np.ones(count), np.full(count, 4.0)
    converged, active = np.zeros(count, dtype=bool), np.arange(count)
    for _ in range(most_steps):
        spacing = np.clip(np.minimum(promised, taken)[active] / 10, 1e-4, 0.02)
        spacing = np.minimum(spacing, (longest / 10 / np.abs(bases[active]).max(2)).min(1))
        value, gradient, curvature = slopes(
            points[active] + moves[active], bases[active], spacing, active
        )
        rose = np.isfinite(value + gradient.sum(1) + curvature.sum((1, 2)))
        rose &= value >= best[active] - 1e-14 * np.abs(best[active])

        back = active[~rose]
        moves[back] /= 4
        radius[back] = taken[back] = taken[back] / 4
        bases[back[best[back] == -np.inf]] /= 4  # The differences may have crossed a wall.
        stalled = back[taken[back] < tolerance / 100]
        converged[stalled] = promised[stalled] < 0.05  # What is left to gain is lost in rounding.

        on = active[rose]
        points[on] += moves[on]
        best[on] = value[rose]
        sizes, axes = np.linalg.eigh(curvature[rose])
        axes /= np.sqrt(np.maximum(np.abs(sizes), _FLAT))[:, None]
        bases[on] = bases[on] @ axes
        step = np.einsum("bj,bjk->bk", gradient[rose], axes)
        promised[on] = length = np.sqrt(np.einsum("bk,bk->b", step, step))
        radius[on] *= 2
        # Each direction is limited on its own, so that a flat one does not hold the others back.
        reach = (np.reshape(longest, (-1, 1)) / np.abs(bases[on])).min(1)
        step = np.clip(step, -reach, reach)
        step *= np.minimum(radius[on] / (np.hypot.reduce(step, axis=1) + 1e-300), 1)[:, None]
        moves[on], taken[on] = (
            np.einsum("bjk,bk->bj", bases[on], step),
            np.hypot.reduce(step, axis=1),
        )
        done = on[length < np.where(sizes[:, 0] > _FLAT, tolerance, tolerance / 100)]
        converged[done] = True
        finished = on[(length < tolerance) & (sizes[:, 0] > 0.7)]
        points[finished] += moves[finished]
        best[finished] += promised[finished] ** 2 / 2

        active = active[~converged[active] & (rose | (taken[active] >= tolerance / 100))]
        if not len(active):
            break
    return Peaks(points, best, converged)


def kink_search(heights: Heights, starts: Floats, widths: Floats, tolerance: float) -> Peaks:
    """Return maxima that may be corners, by comparing values along each axis in turn.

    `widths` holds a standard deviation for each axis. Ridges must run along the axes.
    """
    count, size = starts.shape
    points, spacing = starts.copy(), np.full(count, 0.25)
    strides = np.array([1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 16.0, -16.0])
    offsets = np.vstack([np.zeros(size), *(np.outer(strides, row) for row in np.diag(widths))])
    values, active = np.full(count, -np.inf), np.arange(count)
    for _ in range(_MOST_STEPS):
        probes = points[active, None] + spacing[active, None, None] * offsets
        found = np.fmax(heights(probes, active), -np.inf)
        best, rows = found.argmax(1), np.arange(len(active))
        points[active], values[active] = probes[rows, best], found[rows, best]
        spacing[active] /= np.where(best == 0, 8.0, 1.0)
        active = active[spacing[active] > tolerance]
        if not len(active):
            break
    return Peaks(points, values, (spacing <= tolerance) & np.isfinite(values))
