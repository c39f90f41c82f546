"""Roots of many smooth functions at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from lossprior.numerics.arrays import Floats, floats

_MAX_STEPS = 200


def root_between(
    f: Callable[[Floats], Floats],
    ends: tuple[Floats, Floats],
    values: tuple[Floats, Floats],
    tolerance: ArrayLike,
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
