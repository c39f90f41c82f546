"""The exponential tilt of weighted points that has given means."""

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.lines import log_sum_exp

_MOST_STEPS = 400
_STRIDES = 2.0 ** np.arange(3, -40, -1)


def tilted(offsets: Floats, log_weights: Floats, rates: Floats) -> Floats:
    """Return the normalised masses, weight x exp(rates · offsets)."""
    logs = log_weights + rates @ offsets
    return np.exp(logs - log_sum_exp(logs))


@np.errstate(all="ignore")
def balancing_rates(
    offsets: Floats, log_weights: Floats, start: Floats | None = None
) -> Floats | None:
    """Return the rates under which each row of `offsets` has mean 0, or None if there are none.

    They minimise the convex log of the total mass, by Newton steps.

    Examples
    --------
    >>> faces = np.arange(1.0, 7.0)[None]
    >>> balancing_rates(faces - 4.5, np.zeros(6)).round(8)
    array([0.37104894])
    """
    rates = np.zeros(len(offsets)) if start is None else start
    for _ in range(_MOST_STEPS):
        logs = log_weights + rates @ offsets
        total = log_sum_exp(logs)
        if not total > log_weights.min() - 1:  # The least total is a mean of the log weights.
            return None
        masses = np.exp(logs - total)
        means = offsets @ masses
        spread = (offsets - means[:, None]) * np.sqrt(masses)
        sizes = np.sqrt((spread * spread).sum(axis=1) + means * means)
        sizes = np.where(sizes > 0, sizes, 1.0)
        if not np.isfinite(sizes).all():
            return None
        spread /= sizes[:, None]
        hessian = spread @ spread.T + 1e-15 * np.eye(len(rates))
        step = -np.linalg.solve(hessian, means / sizes) / sizes
        gain, change = -float(means @ step), step @ offsets
        if gain < 1e-14 and (masses @ np.abs(change)) < 1e-6 and change[masses > 0].max() < 1:
            return rates + step
        strides = _STRIDES if gain > 0.2 else _STRIDES[3:]
        strides = strides * min(1.0, 1e3 / np.abs(change[masses > 1e-3 * masses.max()]).max())
        stride = next((s for s in strides if log_sum_exp(logs + s * change) < total + 1e-15), 0)
        if not stride:
            return rates if gain < 1e-13 else None
        rates = rates + stride * step
    return None
