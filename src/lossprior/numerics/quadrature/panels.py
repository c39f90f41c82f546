"""Composite quadrature over intervals or blocks of integers, refined where it falls short."""

from collections.abc import Callable
from functools import cache
from math import factorial, pi, sqrt
from typing import Protocol

import numpy as np
from numpy.polynomial import legendre

from lossprior.errors import ConvergenceError
from lossprior.numerics.arrays import Floats

ORDER = 13
SMALLEST_THINNED_BLOCK = 128  # From here up, nodes rounded to integers keep positive weights.
MOST_NEW_PANELS = 20_000
_LOOSEST_ERROR = 1e-6
# B_2k(1/2), for the Euler-Maclaurin sum over midpoints.
_BERNOULLI_AT_HALF = (-1 / 12, 7 / 240, -31 / 1344, 127 / 3840, -2555 / 33792, 1414477 / 5591040)


class Rule(Protocol):
    """Points and weights, a row for each panel; a `closed` rule also touches the panel's ends."""

    def __call__(self, low: Floats, high: Floats, closed: bool = False) -> tuple[Floats, Floats]:
        """Return the points and the weights."""


@cache
def _unit_rule(closed: bool) -> tuple[Floats, Floats]:
    """Return the Gauss-Legendre or the Gauss-Lobatto rule on (0, 1)."""
    if not closed:
        points, weights = legendre.leggauss(ORDER)
        return (points + 1) / 2, weights / 2
    last = legendre.Legendre.basis(ORDER - 1)
    edge = 1 - 1e-13  # Just inside, so that a jump exactly at an end belongs to neither side.
    points = np.concatenate([[-edge], last.deriv().roots().real, [edge]])
    return (points + 1) / 2, 1 / (ORDER * (ORDER - 1) * last(points) ** 2)


def interval_rule(low: Floats, high: Floats, closed: bool = False) -> tuple[Floats, Floats]:
    """Integrate over each interval from `low` to `high`."""
    points, weights = _unit_rule(closed)
    width = (high - low)[..., None]
    return low[..., None] + width * points, width * weights


def normal_rule(low: Floats, high: Floats, closed: bool = False) -> tuple[Floats, Floats]:
    """Integrate against the standard normal density over each interval."""
    scores, weights = interval_rule(low, high, closed)
    return scores, weights * np.exp(-(scores**2) / 2) / sqrt(2 * pi)


@cache
def _midpoint_corrections() -> Floats:
    """Return C, with the mean of P_m over N midpoints equal to sum_k C[k, m] (2 / N)**2k."""
    rows = [np.eye(ORDER)[0]]
    for k, bernoulli in enumerate(_BERNOULLI_AT_HALF, start=1):
        ends = legendre.legval(np.array([-1.0, 1.0]), legendre.legder(np.eye(ORDER), 2 * k - 1))
        rows.append(bernoulli / factorial(2 * k) * (ends[:, 1] - ends[:, 0]) / 2)
    return np.array(rows)


def block_rule(low: Floats, high: Floats, closed: bool = False) -> tuple[Floats, Floats]:
    """Sum over the integers from each `low` up to, but not including, `high`.

    A short block is listed, and padded with zero weights. A long one is thinned to the integers
    nearest the Gauss points, with weights that sum polynomials exactly.
    """
    size = (high - low)[..., None]
    index = np.arange(ORDER, dtype=np.float64)
    offsets = np.minimum(index, np.maximum(size - 1, 0))
    weights = (index < size).astype(np.float64)
    long = size[..., 0] > ORDER
    if long.any():
        count = size[long]
        chosen = np.clip(np.floor(_unit_rule(closed)[0] * count), index, count - ORDER + index)
        basis = legendre.legvander((2 * chosen + 1) / count - 1, ORDER - 1)
        with np.errstate(under="ignore"):
            means = (2 / count) ** (2 * np.arange(7)) @ _midpoint_corrections()
        offsets[long] = chosen
        weights[long] = count * np.linalg.solve(basis.swapaxes(1, 2), means[..., None])[..., 0]
    return low[..., None] + offsets, weights


def _subdivided(low: Floats, high: Floats, step: Floats) -> tuple[Floats, Floats]:
    counts = np.ceil((high - low) / step).astype(int)
    owner = np.repeat(np.arange(len(low)), counts)
    place = np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts)
    start = low[owner] + place * step[owner]
    return start, np.where(place == counts[owner] - 1, high[owner], start + step[owner])


def blocks(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Cut up the blocks that are too long to list and too short to thin."""
    size = high - low
    return _subdivided(low, high, np.where(size < SMALLEST_THINNED_BLOCK, ORDER, size))


def halve_intervals(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return both halves of each interval."""
    middle = (low + high) / 2
    return np.concatenate([low, middle]), np.concatenate([middle, high])


def halve_blocks(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return both halves of each block, in a form that `block_rule` gives positive weights."""
    middle = np.floor((low + high) / 2)
    start, end = np.concatenate([low, middle]), np.concatenate([middle, high])
    return blocks(start[end > start], end[end > start])


def refine(
    rule: Rule,
    halve: Callable[[Floats, Floats], tuple[Floats, Floats]],
    panels: tuple[Floats, Floats],
    integrand: Callable[[Floats], Floats],
    tolerance: float,
    floor: float = 1e-300,
) -> tuple[Floats, Floats]:
    """Halve panels until each integral is within `tolerance` of that of its absolute value.

    `integrand` maps n points to shape (k, n). The error is the gap between an open and a closed
    rule: two open rules would both miss a jump that lies close to a panel's end. Values that are
    not finite are left for the caller to judge. An integral below `floor` is held
    only to the accuracy of one of that size. The panels come back in order.
    """

    def assess(low: Floats, high: Floats) -> tuple[Floats, Floats]:
        points, weights = map(np.stack, zip(rule(low, high), rule(low, high, True), strict=True))
        with np.errstate(all="ignore"):
            terms = np.reshape(integrand(points.ravel()), (-1, *points.shape)) * weights
            sums = terms.sum(axis=-1)
            usable = np.isfinite(sums).all(axis=1)
            error = np.where(usable, np.abs(sums[:, 0] - sums[:, 1]), 0)
            return error, np.where(usable, np.abs(terms).sum(axis=-1).max(axis=1), 0)

    low, high = panels
    most = len(low) + MOST_NEW_PANELS
    error, size = assess(low, high)
    for _ in range(200):
        scale = np.maximum(size.sum(axis=1, keepdims=True), floor)
        share = (error / scale).max(axis=0)
        if share.sum() <= tolerance / 4 or len(low) > most:
            break
        rough = share > max(tolerance / (4 * len(low)), share.max() / 1e3)
        start, end = halve(low[rough], high[rough])
        new_error, new_size = assess(start, end)
        low, high = np.concatenate([low[~rough], start]), np.concatenate([high[~rough], end])
        error, size = (
            np.hstack([error[:, ~rough], new_error]),
            np.hstack([size[:, ~rough], new_size]),
        )
    if share.sum() > max(tolerance, _LOOSEST_ERROR):
        raise ConvergenceError(
            f"An integral is still uncertain by {share.sum():.1g} of its size after "
            f"{len(low)} panels. The function must be smooth apart from a few hundred kinks or "
            "jumps, and must not be random."
        )
    order = np.argsort(low)
    return low[order], high[order]
