"""Which moments a function has, when it is known only by its values."""

import numpy as np

from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.peak import LogDensity
from lossprior.numerics.roots import root_between
from lossprior.numerics.tails import Tails, last_slopes

_REPRESENTABLE = 150.0


@np.errstate(all="ignore")
def count_moments(tails: Tails, function: LogDensity) -> int:
    """Return how many of the first two moments a function of the coordinates has.

    The function is a black box that may overflow. Along the inner axis its growth is measured
    where it is representable, and carried on from there.
    """
    if _has_pole(tails, function):
        return 0
    at_nodes, at_far = (_log_size(tails, function, each) for each in (tails.nodes, tails.far))
    at_far = at_far.reshape(tails.far_terms.shape)

    # An overflow proves nothing where the density itself falls faster than any power.
    reach = tails.distances if tails.inner_is_log else np.log(tails.distances)
    excused = _is_steep(tails.far_terms, reach)[..., None] | ~np.isfinite(tails.far_terms)
    at_far = np.where((at_far == np.inf) & excused, np.nan, at_far)
    steep = np.zeros(tails.unread.shape, dtype=bool)
    for j, sign, rows, reach in tails.rays(tails.masses()):
        position = list(tails.ways).index(j)
        if _is_steep(rows[-1], reach):
            centre = tails.centre[position]
            steep.swapaxes(0, position)[centre + sign :: sign] = True
    at_nodes = np.where((at_nodes == np.inf) & (steep[..., None] | ~tails.bulk), 0.0, at_nodes)
    # Measured growth is a little uncertain, and a borderline moment does not exist.
    at_nodes, at_far = 1.004 * np.where(np.isnan(at_nodes), 0.0, at_nodes), 1.004 * at_far
    return next((m - 1 for m in (1, 2) if tails.escape_with(m * at_nodes, m * at_far)), 2)


def _values(tails: Tails, function: LogDensity, inner: Floats) -> Floats:
    shape = (*tails.unread.shape, inner.shape[-1])
    return np.broadcast_to(function(tails.points(inner)), shape)


def _log_size(tails: Tails, function: LogDensity, inner: Floats) -> Floats:
    near = np.clip(inner, -_REPRESENTABLE, _REPRESENTABLE)
    size = np.log1p(np.abs(_values(tails, function, near)))
    for sign in (-1, 1):
        # log |g| = rate * u + power * log u, through three points.
        marks = sign * _REPRESENTABLE * np.array([0.25, 0.5, 1.0])
        rises = np.diff(np.log(np.abs(_values(tails, function, marks))))
        rises = np.where(np.isfinite(rises).all(-1, keepdims=True), rises, rises[tails.centre])
        first, second = np.nan_to_num(rises[..., :1], posinf=0), rises[..., 1:]
        rate = np.nan_to_num((second - first) / (_REPRESENTABLE / 4), posinf=0, neginf=0)
        doubling = np.fmax(second, 2 * second - first)
        power = np.where(rate > 0.02, 0.0, np.fmin(np.fmax(doubling / np.log(2), 0), 50))
        beyond = np.maximum(sign * inner, _REPRESENTABLE)
        size = size + rate * (rate > 0.02) * (beyond - _REPRESENTABLE)
        size = size + power * np.log(beyond / _REPRESENTABLE)
    if tails.inner_is_log:
        return size
    direct = np.log1p(np.abs(_values(tails, function, inner)))
    return np.where(np.isfinite(direct), direct, size)


def _has_pole(tails: Tails, function: LogDensity) -> bool:
    """Say whether the function changes sign through infinity, as 1 / mean does."""
    values = _values(tails, function, tails.nodes)
    flips = (values[..., 1:] * values[..., :-1] < 0) & np.isfinite(tails.terms[..., 1:])
    farthest = _REPRESENTABLE if tails.inner_is_log else 1e12
    *line, node = np.nonzero(flips & (np.abs(tails.nodes[..., 1:]) < farthest))
    if not len(node):
        return False
    outer = [each.ravel()[index] for each, index in zip(tails.outer, line, strict=True)]

    def along(t: Floats) -> Floats:
        return function([*outer[: tails.inner], t, *outer[tails.inner :]])

    ends = tails.nodes[(*line, node)], tails.nodes[(*line, node + 1)]
    first, second = values[(*line, node)], values[(*line, node + 1)]
    tolerance = 1e-12 * (ends[1] - ends[0])
    crossing = root_between(lambda t: 1 / along(t), ends, (1 / first, 1 / second), tolerance)
    return bool((np.abs(along(crossing)) > 1e6 * np.abs(first - second)).any())


def _is_steep(values: Floats, reach: Floats) -> Mask:
    """Say which rows fall faster than any power."""
    near, far = last_slopes(values, reach)
    return ~(far > np.minimum(2 * near, 0))
