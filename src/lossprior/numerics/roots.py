"""Roots of many smooth functions at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from lossprior.numerics.arrays import Floats, Mask, floats

_MAX_STEPS = 200


def root_between(
    f: Callable[[Floats], Floats],
    ends: tuple[Floats, Floats],
    values: tuple[Floats, Floats],
    tolerance: float | Floats,
) -> Floats:
    """Return a root of `f` between each pair of ends, at which its `values` differ in sign.

    Secant steps are kept inside the bracket, and give way to bisection when they stall.
    """
    (low, high), (f_low, f_high) = ends, values
    previous, f_previous, point, f_point = low, f_low, high, f_high
    step = older_step = 2 * np.abs(high - low)
    done = np.zeros(np.shape(low), dtype=bool)
    for _ in range(_MAX_STEPS):
        secant = point - f_point * (point - previous) / (f_point - f_previous)
        useful = ((secant - low) * (secant - high) <= 0) & (np.abs(secant - point) < older_step / 2)
        trial = np.where(useful & np.isfinite(f_previous), secant, (low + high) / 2)
        trial = np.where(done | (f_point == 0), point, trial)
        older_step, step = step, np.abs(trial - point)
        done = (step <= tolerance + 4e-16 * np.abs(trial)) | ~np.isfinite(trial)
        if done.all():
            return trial
        previous, f_previous, point, f_point = point, f_point, trial, f(trial)
        like_low = (f_point > 0) == (f_low > 0)
        low, high = np.where(like_low, point, low), np.where(like_low, high, point)
    return point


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
