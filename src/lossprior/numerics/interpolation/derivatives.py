"""First and second derivatives of a function that is known only by its values."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from lossprior.numerics.arrays import Floats

_NODES = chebyshev.chebpts1(12)
_FIT = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_LADDER = np.linspace(0, 1, 16)


@np.errstate(all="ignore")
def derivatives(
    f: Callable[[Floats], Floats], x: Floats, low: Floats, high: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """Return f' and f'' at x, from values between `low` and `high`, where f is smooth.

    Polynomials are fitted over windows that shrink from `scale`, and the one with the least
    estimated error is used.

    Examples
    --------
    >>> one = np.array(1.0)
    >>> np.round(derivatives(np.log, one / 2, 0 * one, one, one), 8)
    array([ 2., -4.])
    """
    x, low, high, scale = (np.asarray(each)[..., None] for each in (x, low, high, scale))
    room = np.minimum(x - low, high - x)
    narrowest = np.where(room > 0, np.minimum(room / 8, scale / 1e6), scale / 1e6)
    radius = scale * (narrowest / scale) ** _LADDER
    start, end = np.maximum(x - radius, low), np.minimum(x + radius, high)
    middle, half = (start + end) / 2, (end - start) / 2
    values = f(middle[..., None] + half[..., None] * _NODES)
    series = np.moveaxis((values - values[..., :1]) @ _FIT.T, -1, 0)
    variation, truncation = np.abs(series[1:]).sum(axis=0), np.abs(series[-2:]).sum(axis=0)
    rounding = 1e-15 * (1 + np.abs(values).max(axis=-1) + variation * np.abs(x) / half)
    # A window that holds a kink or a pole may have a small error estimate only because it is wide.
    resolved = truncation < 1e-9 * variation + 10 * rounding
    error = np.where(resolved, np.log(truncation + rounding) - 2 * np.log(half), 1e4 - _LADDER)
    best = np.nan_to_num(error, nan=np.inf).argmin(axis=-1)[..., None]
    first, second = (
        chebyshev.chebval((x - middle) / half, chebyshev.chebder(series, order), False)
        / half**order
        for order in (1, 2)
    )
    return np.take_along_axis(first, best, -1)[..., 0], np.take_along_axis(second, best, -1)[..., 0]
