"""Which moments a function has, when it is known only by its values."""

import numpy as np

from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.optimise.peak import LogDensity
from lossprior.numerics.tails.integrals import Tails, last_slopes

_REPRESENTABLE = 150.0


@np.errstate(all="ignore")
def count_moments(tails: Tails, function: LogDensity) -> int:
    """Return how many of the first two moments the tails leave a function of the coordinates.

    The function is a black box that may overflow. Along the inner axis its growth is measured
    where it is representable, and carried on from there.
    """
    if _is_bounded(tails, function):
        return 2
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


def _is_bounded(tails: Tails, function: LogDensity) -> bool:
    """Say whether the function's greatest size is reached well short of the farthest probes."""
    reach = _REPRESENTABLE if tails.inner_is_log else 1e30
    places = reach * np.geomspace([-1e-3, 1e-3], [-1, 1], 11).ravel()
    sizes = np.fmax(np.abs(_values(tails, function, places)), 0)
    inner = np.clip(tails.nodes, -reach / 2, reach / 2)
    at_nodes = np.fmax(np.abs(_values(tails, function, inner)), 0)
    within = (slice(2, -2),) * len(tails.ways)
    nearer = max(sizes[within][..., :-2].max(), at_nodes[within][tails.bulk[within]].max(initial=0))
    return bool(max(sizes.max(), at_nodes.max()) <= 1.001 * nearer < np.inf)


def _is_steep(values: Floats, reach: Floats) -> Mask:
    """Say which rows fall faster than any power."""
    near, far = last_slopes(values, reach)
    return ~(far > np.minimum(2 * near, 0))
