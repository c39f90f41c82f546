"""A costly smooth function at many points, from its values at few."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from lossprior.numerics.arrays import Floats

_ORDER = 16
_FEW = 2 * _ORDER
_NOISE = 20.0  # An error of so many tolerances that outlasts a halving is the function's own.
_NODES = chebyshev.chebpts1(_ORDER)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER - 1))
_FEW_NODES = chebyshev.chebpts1(_ORDER // 2)
_TO_FEW_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_FEW_NODES, _ORDER // 2 - 1))


def weighted_sums(
    function: Callable[[Floats], Floats], points: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Return roughly `function(points) @ weights`, from eight values a row, and its likely error.

    Examples
    --------
    >>> sums, errors = weighted_sums(np.exp, np.linspace([0], [1], 101).T, np.full(101, 0.01))
    >>> round(float(sums[0]), 6), bool(errors[0] < 1e-5)
    (1.736888, True)
    """
    low, high = points.min(1, keepdims=True), points.max(1, keepdims=True)
    middle, half = (high + low) / 2, (high - low) / 2
    series = function(middle + half * _FEW_NODES) @ _TO_FEW_COEFFICIENTS.T
    twice = (points - middle) / np.where(half > 0, half / 2, 1)
    before, last, moments = np.ones_like(twice), twice / 2, np.empty_like(series)
    moments[:, 0] = weights.sum()
    for moment in moments.T[1:]:
        moment[:] = last @ weights
        before, last = last, twice * last - before
    # The next moments are about as large as the last ones, or as those of random points.
    further = np.maximum(np.abs(moments[:, -2:]).max(1), np.linalg.norm(weights))
    return np.vecdot(series, moments), np.abs(series[:, -2:]).mean(1) * further


def at_many(
    function: Callable[[Floats], Floats], points: Floats, tolerance: Callable[[Floats], Any]
) -> Floats:
    """Return `function(points)`, whose last axis runs over the flat array of points.

    A run of points is interpolated if that is good to `tolerance(its values)`, and is otherwise
    halved. So rough places, and a few points, are computed directly.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 10_000)
    >>> bool(np.abs(at_many(np.abs, x, lambda _: 1e-9) - np.abs(x)).max() < 1e-9)
    True
    """
    if len(points) <= _FEW:
        return function(points)
    x, inverse = np.unique(points, return_inverse=True)
    runs, direct = [np.flatnonzero(np.isfinite(x))], [np.flatnonzero(~np.isfinite(x))]
    places, parts = [], []
    was_near = np.zeros(len(x), dtype=bool)
    while True:
        direct += [run for run in runs if len(run) <= _FEW]
        runs = [run for run in runs if len(run) > _FEW]
        if not runs:
            break
        low, high = np.array([x[run[[0, -1]]] for run in runs]).T
        middles, halves = low / 2 + high / 2, high / 2 - low / 2
        values = function((middles[:, None] + halves[:, None] * _NODES).ravel())
        values = values.reshape(*values.shape[:-1], -1, _ORDER)
        series = values @ _TO_COEFFICIENTS.T
        errors = np.atleast_2d(np.abs(series[..., -2:]).sum(-1) / tolerance(values)).max(0)
        rough = []
        for k, run in enumerate(runs):
            if errors[k] < (_NOISE if was_near[run[0]] else 1):
                places.append(run)
                parts.append(
                    chebyshev.chebval((x[run] - middles[k]) / halves[k], series[..., k, :].T)
                )
            else:
                was_near[run] = errors[k] < _NOISE
                rough += np.split(run, [x[run].searchsorted(middles[k])])
        runs = rough
    if len(rest := np.concatenate(direct)):
        places.append(rest)
        parts.append(function(x[rest]))
    return np.concatenate(parts, -1)[..., np.concatenate(places).argsort()[inverse]]
