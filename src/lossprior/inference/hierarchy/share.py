"""The prior's share of a hierarchy's information, with the effects integrated out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lossprior.inference.hierarchy.marginal import Marginal
from lossprior.inference.share import shares
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import by_differences
from lossprior.priors.hierarchy.construction import HierarchyPrior
from lossprior.priors.regression.term import stated_coordinates
from lossprior.priors.stated_factor import StatedFactor

_STEP = 0.05  # In posterior sds.


@np.errstate(all="ignore")
def of_hierarchy(prior: HierarchyPrior, marginal: Marginal, along: Floats) -> Floats:
    """Return the shares at the peak."""
    kernel, space, peak, root = marginal.kernel, marginal.space, marginal.peak, marginal.root
    inverse, factor = np.linalg.inv(root), prior.first.factor

    def curvature(log_density: Callable[[Floats], Any]) -> Floats:
        def in_steps(steps: Floats) -> Floats:
            return log_density(peak + steps @ root.T) + np.zeros(len(steps))

        found = by_differences(in_steps, 0 * peak, np.full(len(peak), _STEP), True)
        assert found.curvature is not None
        return inverse.T @ found.curvature @ inverse

    def slopes(coordinates: Callable[[Floats], Any]) -> Floats:
        ahead, behind = (np.array(coordinates(peak + side * root.T)) for side in (1e-4, -1e-4))
        return (ahead - behind) / 2e-4 @ inverse

    def first_coordinates(points: Floats) -> Floats:
        first = kernel.first_points(points)
        return np.array(stated_coordinates(kernel.response, space.layout, first))

    def log_belief(points: Floats) -> Any:
        total = kernel.first.log_belief(kernel.first_points(points)) + kernel.log_second(points)
        stated = (slot for slot in space.slots if slot.margin.label in prior.second)
        return total + sum(e.margin.log_jacobian(*space.arguments(e, points)) for e in stated)

    def log_unstated(points: Floats) -> Floats:
        stated = kernel.pooled.factor.stated_values(kernel.first_points(points))
        return marginal.log_density(points) - stated

    of_prior = curvature(log_belief)
    if len(prior.tables) > len(prior.first.data):
        of_prior += curvature(_earlier_rows(prior, marginal))
    of_data = curvature(log_unstated) - of_prior
    if isinstance(factor, StatedFactor):
        moves, u = slopes(first_coordinates), first_coordinates(peak[None])[:, 0]
        sds = np.hypot.reduce(np.abs(moves @ root), axis=1)
        of_prior += moves.T @ factor.curvature(u, sds) @ moves
    units = np.where(np.arange(len(peak)) < space.layout.main.size, kernel.unit, 1.0)
    outer = np.outer(units, units)
    return shares(of_prior * outer, of_data * outer, along @ slopes(space.coordinates) * units)


def _earlier_rows(prior: HierarchyPrior, marginal: Marginal) -> Callable[[Floats], Floats]:
    """Return the log-likelihood of the belief's rows that have groups, given the data's."""
    alone = replace(prior, first=replace(prior.first, prior_belief=None)).kernel
    whole, own = marginal.integral, alone.integral
    assert whole is not None and own is not None

    def log_values(points: Floats) -> Floats:
        moved = alone.space.from_stated(np.array(marginal.space.stated(points)))
        return whole.log_values(points) - own.near(moved[0]).log_values(moved)

    return log_values
