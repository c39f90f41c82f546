"""Roots of many smooth functions at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lossprior.numerics.arrays import Floats, Mask, floats

_MAX_STEPS = 200
_WORTH_DROPPING = 500


def root_between(
    f: Callable[[Floats], Floats],
    ends: tuple[Floats, Floats],
    values: tuple[Floats, Floats],
    tolerance: float | Floats,
    among: Callable[[Any], Callable[[Floats], Floats]] | None = None,
) -> Floats:
    """Return a root of `f` between each pair of ends, at which its `values` differ in sign.

    Secant steps are kept inside the bracket, and give way to bisection when they stall. If
    `among` gives `f` for some of a flat array of roots, the slowest are finished on their own.
    """
    (low, high), (f_low, f_high) = ends, values
    previous, f_previous, point, f_point = low, f_low, high, f_high
    step = older_step = 2 * np.abs(high - low)
    done = np.zeros(np.shape(low), dtype=bool)
    roots, rows = np.empty(done.size), np.arange(done.size)
    for _ in range(_MAX_STEPS):
        secant = point - f_point * (point - previous) / (f_point - f_previous)
        useful = ((secant - low) * (secant - high) <= 0) & (np.abs(secant - point) < older_step / 2)
        trial = np.where(useful & np.isfinite(f_previous), secant, (low + high) / 2)
        trial = np.where(done | (f_point == 0), point, trial)
        older_step, step = step, np.abs(trial - point)
        done = (step <= tolerance + 4e-16 * np.abs(trial)) | ~np.isfinite(trial)
        if done.all():
            point = trial
            break
        if among and done.sum() > max(len(done) / 2, _WORTH_DROPPING):
            roots[rows], tolerance = trial, np.broadcast_to(tolerance, done.shape)[~done]
            state = np.array([low, high, f_low, point, f_point, trial, step, older_step])
            low, high, f_low, point, f_point, trial, step, older_step = state[:, ~done]
            rows, done = rows[~done], done[~done]
            f = among(rows)
        previous, f_previous, point, f_point = point, f_point, trial, f(trial)
        like_low = (f_point > 0) == (f_low > 0)
        low, high = np.where(like_low, point, low), np.where(like_low, high, point)
    if len(rows) == len(roots):
        return point
    roots[rows] = point
    return roots


def rising_root(
    f: Callable[[Floats], Floats], start: ArrayLike, step: ArrayLike, tolerance: float = 1e-12
) -> Floats:
    """Return where each rising `f` crosses 0, searching outward from `start`; infinite if never.

    `step` is a guess at the distance, and `tolerance` is a fraction of the first bracket.
    """
    f_near = f(floats(start))
    near = np.broadcast_to(start, f_near.shape)
    stride = np.where(f_near > 0, -1.0, 1.0) * step
    far, f_far, growth = near, f_near, 2.0
    for _ in range(_MAX_STEPS):
        searching = ((f_far > 0) == (f_near > 0)) & np.isfinite(far) & ~np.isnan(f_far)
        if not searching.any():
            break
        near, f_near = np.where(searching, far, near), np.where(searching, f_far, f_near)
        far = np.where(searching, far + stride, far)
        f_far, stride, growth = f(far), stride * growth, growth * 1.5
    root = root_between(f, (near, far), (f_near, f_far), tolerance * np.abs(step))
    return np.where(np.isnan(f_near), np.nan, np.where(np.isfinite(far), root, far))


@np.errstate(all="ignore")
def newton_root(
    f: Callable[[Floats, Any], tuple[Floats, Floats]], start: Floats, stride: ArrayLike
) -> Floats:
    """Return where each rising function crosses 0, or infinity if it never does.

    `f(points, rows)` gives the values and slopes of those not yet solved, on a scale where a value
    of 1 is far off. Until a root is bracketed, no step is longer than a growing `stride`.

    Examples
    --------
    >>> targets = np.arcsinh([2.0, -1000.0])
    >>> f = lambda x, rows: (np.arcsinh(x) - targets[rows], 1 / np.hypot(1, x))
    >>> newton_root(f, np.ones(2), 1.0).round(9).tolist()
    [2.0, -1000.0]
    """
    roots, rows = np.array(start), np.arange(len(start))
    point, stride, growth = start, np.broadcast_to(stride, start.shape), 2.0
    low, high, step = np.full((3, len(start)), [[-np.inf], [np.inf], [np.inf]])
    older_step = step
    for _ in range(_MAX_STEPS):
        value, slope = f(point, rows)
        low, high = np.where(value < 0, point, low), np.where(value > 0, point, high)
        move, is_open = -value / slope, np.isinf(low) | np.isinf(high)
        trial = point + move
        is_useful = (trial >= low) & (trial <= high) & (slope < np.inf)
        is_useful &= np.abs(move) < np.where(is_open, np.minimum(stride, step / 2), older_step / 2)
        is_wide = np.abs(np.arcsinh(high) - np.arcsinh(low)) > 2
        middle = np.where(
            is_wide, np.sinh(np.arcsinh(low) / 2 + np.arcsinh(high) / 2), low / 2 + high / 2
        )
        trial = np.where(
            is_useful, trial, np.where(is_open, point - np.sign(value) * stride, middle)
        )
        trial = np.where(np.abs(value) < 1e-14, point, np.where(np.isnan(value), np.nan, trial))
        older_step, step = step, np.abs(trial - point)
        # A Newton step squares the error.
        done = is_useful & (np.abs(value) < 1e-7) | (np.abs(value) < 1e-14) | ~np.isfinite(trial)
        done |= (step <= 4e-16 * np.abs(trial)) & (is_useful | ~is_open)
        roots[rows] = trial
        stride, growth = np.where(is_useful, stride, stride * growth), growth * 1.5
        if done.all():
            break
        rows, state = rows[~done], np.array([trial, low, high, step, older_step, stride])
        point, low, high, step, older_step, stride = state[:, ~done]
    return roots


@np.errstate(all="ignore")
def least_integer(
    holds: Callable[[Floats], Mask], start: Floats, low: float, high: float
) -> Floats:
    """Return the least integer from `low` to `high` at which a rising condition holds, or `high`.

    The search strides outward from `start`, so a good guess makes it short.

    Examples
    --------
    >>> least_integer(lambda n: n * n >= np.array([50, 1e20]), np.zeros(2), 0, np.inf).tolist()
    [8.0, 10000000000.0]
    """
    trial = np.clip(np.floor(np.nan_to_num(start, posinf=0, neginf=0)), low, high - 1)
    below, above = np.full(trial.shape, low - 1), np.full(trial.shape, high)
    stride, growth = np.float64(1), 2.0
    for _ in range(2 * _MAX_STEPS):
        open_ = (trial > below) & (trial < above)
        if not open_.any():
            break
        passed = holds(trial)
        below, above = (
            np.where(open_ & ~passed, trial, below),
            np.where(open_ & passed, trial, above),
        )
        is_wide = (below >= 1) & (above > 8 * below) & (above < np.inf)
        middle = np.where(
            is_wide, np.sqrt(np.abs(below)) * np.sqrt(np.abs(above)), below / 2 + above / 2
        )
        step = np.where(passed, np.fmax(above - stride, middle), np.fmin(below + stride, middle))
        trial = np.where((np.floor(step) > below) & (step < above), np.floor(step), trial)
        stride, growth = stride * growth, growth * 1.5
    return above
