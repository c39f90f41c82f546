"""Few points that stand for a whole grid, in the mean of a smooth function."""

from typing import NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.quadrature.grid import (
    FROM_FEW_BUT_HIGHEST,
    FROM_FEW_NODES,
    ORDER,
    Grid,
    few_nodes,
)
from lossprior.numerics.quadrature.thinning import gauss_rule

_COUNTS = (20, 14)


class Rule(NamedTuple):
    """Points, and two rows of weights. The second is less exact, so their gap bounds the error."""

    points: list[Floats]
    weights: Floats


def by_panels(grid: Grid) -> Rule:
    """Return a rule that interpolates the function within each panel."""
    rows = []
    for projection in (FROM_FEW_NODES, FROM_FEW_BUT_HIGHEST):
        weights = grid.masses
        for _ in grid.axes:  # Each pass thins the last axis, and moves it to the front.
            thinned = weights.reshape(-1, ORDER) @ projection.T
            weights = np.moveaxis(thinned.reshape(*weights.shape[:-1], -1), -1, 0)
        rows.append(weights)
    kept = np.abs(rows[0]) > 1e-13
    t = [
        few_nodes(axis.nodes)[index] for axis, index in zip(grid.axes, kept.nonzero(), strict=True)
    ]
    return Rule(grid.warp(t), np.array([each[kept] for each in rows]))


def by_marginals(grid: Grid) -> Rule:
    """Return a far shorter rule, which interpolates between the Gauss nodes of each marginal."""
    (fine, best), (coarse, check) = (_product(grid, count) for count in _COUNTS)
    weights = np.array([np.append(best, 0 * check), np.append(0 * best, check)])
    return Rule(grid.warp(list(np.hstack([fine, coarse]))), weights)


def _product(grid: Grid, count: int) -> tuple[Floats, Floats]:
    weights, nodes = grid.masses, []
    for j, axis in enumerate(grid.axes):
        others = tuple(k for k in range(len(grid.axes)) if k != j)
        y = np.arcsinh(axis.nodes / 3)  # Polynomials in this are tame in the far tails.
        knots = gauss_rule(y, grid.masses.sum(others), count)[0]
        ratios = (y - knots[:, None]) / (knots[:, None] - knots)[..., None]
        ratios[np.diag_indices(len(knots))] = 1
        weights = np.tensordot(weights, ratios.prod(1), (0, 1))
        nodes.append(3 * np.sinh(knots))
    kept = np.abs(weights) > 1e-13
    points = [t[index] for t, index in zip(nodes, kept.nonzero(), strict=True)]
    return np.array(points), weights[kept]
