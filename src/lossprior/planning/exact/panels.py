"""Gauss-Legendre panels that many integrands share, and the part of them that a region covers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from lossprior.errors import ConvergenceError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.roots import root_between
from lossprior.numerics.quadrature.grid import ORDER, Axis

_NODES, _WEIGHTS = legendre.leggauss(ORDER)
_TO_TERMS = legendre.legvander(_NODES, ORDER - 1) * (np.arange(ORDER) + 0.5)
_TO_INTEGRAL = legendre.legint(_TO_TERMS, lbnd=-1, axis=1)
_MOST_ROUNDS, _MOST_PANELS = 60, 4000
_STEEP = 5.0  # A fall from one panel's last node to the next one's first, which may hide a peak.


def refined(
    edges: Floats,
    evaluate: Callable[[Floats], Floats],
    masses_of: Callable[[Axis, Floats], Floats],
    tolerance: float,
) -> tuple[Axis, Floats]:
    """Return panels on which no integrand is rough, and the values at their nodes.

    `evaluate` gives rows of values at some nodes, and is called once for each node. `masses_of`
    turns all the values into a row for each integrand, on the scale of `tolerance`.
    """
    axis = Axis(edges)
    values = evaluate(axis.nodes)
    for _ in range(_MOST_ROUNDS):
        errors = _errors(axis, masses_of(axis, values)) / tolerance
        errors[axis.half < 1e-12 * np.abs(axis.middle)] = 0
        pieces = 1 + (errors > 1) + 2 * (errors > 1e3)
        if pieces.max() == 1:
            return axis, values
        if pieces.sum() > _MOST_PANELS:
            break
        places = np.append(0, np.repeat(1 / pieces, pieces).cumsum())
        axis = Axis(np.interp(places, np.arange(len(axis.edges)), axis.edges))
        is_new, old = np.repeat(pieces > 1, pieces * ORDER), values
        values = np.empty((len(old), len(axis)))
        values[:, ~is_new] = old[:, np.repeat(pieces == 1, ORDER)]
        values[:, is_new] = evaluate(axis.nodes[is_new])
    raise ConvergenceError(
        "The design's integral did not settle: a prior is too rough or too spread out. Give a "
        "smoother or a narrower one."
    )


def _errors(axis: Axis, masses: Floats) -> Floats:
    """Return each panel's highest polynomial terms, and what it may hide beside its edges."""
    masses = np.nan_to_num(masses).reshape(len(masses), -1, ORDER)
    errors = np.abs(masses @ _TO_TERMS[:, -2:]).sum(-1) / ORDER
    first, last = masses[..., 0] / axis.half, masses[..., -1] / axis.half
    errors[:, 1:] += np.maximum(last[:, :-1] - _STEEP * first[:, 1:], 0) * axis.half[1:]
    errors[:, :-1] += np.maximum(first[:, 1:] - _STEEP * last[:, :-1], 0) * axis.half[:-1]
    return errors.max(0)


def with_ends(axis: Axis) -> Floats:
    """Return the nodes between the two outer edges, which stand for whatever lies beyond them."""
    return np.concatenate([axis.edges[:1], axis.nodes, axis.edges[-1:]])


def crossings(
    gap: Callable[[Floats, Floats], Floats], u: Floats, v: Floats
) -> tuple[Any, Any, Any, Floats]:
    """Return where gap(u, v) > 0 for all pairs, and each change along u: its cell and its u."""
    gaps = np.broadcast_to(gap(u[:, None], v), (len(u), len(v)))
    inside = gaps > 0
    rows, columns = np.divmod(np.flatnonzero(inside[1:] != inside[:-1]), len(v))
    values = gaps[rows, columns], gaps[rows + 1, columns]
    ends = u[rows], u[rows + (values[0] != 0)]  # Like arms often tie exactly on a node.
    if not len(rows):
        return inside, rows, columns, ends[0]
    at = root_between(lambda x: gap(x, v[columns]), ends, values, 1e-4 * (ends[1] - ends[0]))
    return inside, rows, columns, at


def covered(gap: Callable[[Floats, Floats], Floats], axis: Axis, v: Floats) -> Floats:
    """Return the weights that integrate over gap(u, v) > 0, for `with_ends` by each of `v`.

    They are 0 or 1, but for a panel that the region's edge cuts. There they integrate the
    polynomial through its nodes from the cut on.
    """
    inside, rows, columns, at = crossings(gap, with_ends(axis), v)
    panels = (axis.edges.searchsorted(at) - 1).clip(0, len(axis.half) - 1)
    t = (at - axis.middle[panels]) / axis.half[panels]
    places = 1 + panels[:, None] * ORDER + np.arange(ORDER)
    changes = (places <= rows[:, None]) - legendre.legvander(t, ORDER) @ _TO_INTEGRAL.T
    weights, signs = inside.astype(float), np.where(inside[rows, columns], -1.0, 1.0)
    np.add.at(weights, (places, columns[:, None]), signs[:, None] * changes)
    return weights
