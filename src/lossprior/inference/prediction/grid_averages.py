"""A family's density or tail at given points, averaged over a one-sample prior's grid."""

from collections.abc import Callable
from functools import cached_property, partial
from math import inf, nan
from typing import Any

import numpy as np

from lossprior.catalogue.features import CORNERS
from lossprior.catalogue.information import information
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.member import Distribution
from lossprior.inference.prediction.gridded import Gridded
from lossprior.numerics.arrays import Floats, Mask, floats
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.numerics.quadrature.cubature import Rule, by_marginals, by_panels
from lossprior.numerics.quadrature.grid import Grid
from lossprior.symbolic.domains import Coordinates

Kernel = Callable[[Floats, Coordinates], Floats]
Maker = Callable[[Grid], Rule]

SMALL = 1e-4
_AT_ONCE = 200_000
_GAP = 3e-8  # Relative, between a short rule and its check.
_PROBABILITY_GAP, _DENSITY_GAP = 2.5e-6, 1e-5  # Absolute, in three dimensions.


def absolute_size(member: Distribution) -> Floats:
    """Return a stand-in for E|X|, which must have a finite average for a predictive mean to exist.

    On the whole line the mean hides both a wild scale and a tail of index near 1, where E|X| grows
    as 1 / (index - 1).
    """
    size, support = np.abs(member.mean()), member.family.support
    if support.low > -inf or support.high < inf:
        return floats(size)
    low, high = member.ppf(0.25), member.ppf(0.75)
    excess: Any = inf
    for side in (-1, 1):
        near, far = (member.logpdf(low + side * (high - low) * each) for each in (1e30, 1e60))
        excess = np.fmin(excess, (near - far) / np.log(1e30) - 2)
    return np.fmax(size, (high - low) * (1 + np.where(excess > 0, 1 / excess, 0)))


class Averages:
    """One that a short rule cannot vouch for, such as a tiny one, is its own integral."""

    def __init__(self, solution: Gridded) -> None:
        self.solution, self.space = solution, solution.integration.space
        family = self.space.family
        has_corner = family.log_density.has(*CORNERS) and not family.discrete
        self._is_smooth = not (has_corner or information(family).jumps)
        self._rules: dict[Maker, Rule] = {}

    @cached_property
    def _makers(self) -> list[Maker]:
        """The short rules to try, with the shortest first."""
        is_large = self.solution.grid().values.size > _AT_ONCE
        if not is_large:
            return [by_panels]
        return [by_marginals, by_panels] if self._is_smooth else [by_marginals]

    def _rule(self, make: Maker) -> Rule:
        """Return a short rule, with its points as coordinates in the frame."""
        if make not in self._rules:
            points, weights = make(self.solution.grid())
            self._rules[make] = Rule(self.space.in_frame(points)[0], weights)
        return self._rules[make]

    def _quickly(self, kernel: Kernel, x: Floats, make: Maker, least: float) -> tuple[Floats, Mask]:
        """Return the log of each average on a short rule, and whether that is good enough."""
        u, weights = self._rule(make)
        column, step = self.space.loss.frame.x(x).reshape(-1, 1), _AT_ONCE // len(u[0]) + 1
        blocks = (column[first : first + step] for first in range(0, max(len(column), 1), step))
        best, check = np.vstack([np.exp(kernel(each, u)) @ weights.T for each in blocks]).T
        is_density, gap = kernel is kernels(self.space.family).log_density, _GAP * best
        if len(u) > 2:
            gap = np.minimum(2e-3 * best, _DENSITY_GAP if is_density else _PROBABILITY_GAP)
        is_good = (best > SMALL) & (np.abs(best - check) < gap)
        is_good |= (np.abs(best - check) < (0 if is_density else least)) & (best > 0)
        # Two rules on the same points can agree in missing a corner.
        is_good &= self._is_smooth or (make is by_marginals and len(u) < 3)
        return np.log(best).reshape(x.shape), is_good.reshape(x.shape)

    def _adaptively(self, kernel: Kernel, x: Floats) -> Floats:
        space, quadrature = self.space, self.solution.integration.quadrature
        framed, start, results = space.loss.frame.x(x), self.solution.grid(), []
        step = _AT_ONCE // start.values.size + 1
        latest: list[Any] = []

        def factors(column: Floats, v: Coordinates) -> Any:
            latest[:] = [kernel(column, space.in_frame(v)[0])]
            return latest[0]

        for first in range(0, len(framed), step):
            column = framed[first : first + step].reshape(-1, *[1] * start.values.ndim)
            slack = 4 * start.values.ndim if self._is_smooth else 0.3
            grid = quadrature.tabulate(partial(factors, column), start, slack=slack).grid
            terms = np.fmax(grid.log_masses + latest[0], -inf)
            results.append(log_sum_exp(terms.reshape(len(column), -1)))
        return np.concatenate(results)

    def tolerance(self, logs: Floats) -> Any:
        """Return how well runs of log averages must be interpolated: about as they are known."""
        if self.solution.can_deepen:
            return 1e-7 if self._is_smooth else 5e-6
        return np.minimum(1e-6 / np.exp(logs.max(-1)), 2e-4)

    def roughly(self, kernel: Kernel, x: Floats) -> Floats:
        """Return the log of each average on the shortest rule, unchecked."""
        return np.fmax(self._quickly(kernel, x, self._makers[0], 0.0)[0], -inf)

    def at(self, kernel: Kernel, x: Floats, least: float) -> Floats:
        """Return the log of each average; an error below `least` in a probability is let pass."""
        values, pending = np.full(x.shape, nan), np.array(~np.isnan(x))
        for make in self._makers:
            if pending.any():
                values[pending], is_good = self._quickly(kernel, x[pending], make, least)
                pending[pending] = ~is_good
        if pending.any():
            values[pending] = self._adaptively(kernel, x[pending])
        return values
