"""A costly smooth function at many points, from its values at few."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from lossprior.numerics.arrays import Floats

_ORDER = 16
_FEW = 2 * _ORDER
_NODES = chebyshev.chebpts1(_ORDER)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER - 1))


def at_many(function: Callable[[Floats], Floats], points: Floats, tolerance: ArrayLike) -> Floats:
    """Return `function(points)`, whose last axis runs over the flat array of points.

    A run of points is interpolated if that is good to `tolerance`, and is otherwise halved. So
    rough places, and a few points, are computed directly.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 10_000)
    >>> bool(np.abs(at_many(np.abs, x, 1e-9) - np.abs(x)).max() < 1e-9)
    True
    """
    if len(points) <= _FEW:
        return function(points)
    x, inverse = np.unique(points, return_inverse=True)
    runs, direct = [np.flatnonzero(np.isfinite(x))], [np.flatnonzero(~np.isfinite(x))]
    places, parts = [], []
    while True:
        direct += [run for run in runs if len(run) <= _FEW]
        runs = [run for run in runs if len(run) > _FEW]
        if not runs:
            break
        low, high = np.array([x[run[[0, -1]]] for run in runs]).T
        middles, halves = low / 2 + high / 2, high / 2 - low / 2
        values = function((middles[:, None] + halves[:, None] * _NODES).ravel())
        series = values.reshape(*values.shape[:-1], -1, _ORDER) @ _TO_COEFFICIENTS.T
        is_close = np.abs(series[..., -2:]).sum(-1) < np.reshape(tolerance, (-1, 1))
        rough = []
        for k, run in enumerate(runs):
            if is_close[..., k].all():
                places.append(run)
                parts.append(
                    chebyshev.chebval((x[run] - middles[k]) / halves[k], series[..., k, :].T)
                )
            else:
                rough += np.split(run, [x[run].searchsorted(middles[k])])
        runs = rough
    if len(rest := np.concatenate(direct)):
        places.append(rest)
        parts.append(function(x[rest]))
    return np.concatenate(parts, -1)[..., np.concatenate(places).argsort()[inverse]]
