"""The target of a regression whose outcome is divided into levels or intervals."""

import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.catalogue.partitions.levels import Ordered
from lossprior.inference.existence.partitioned import PartitionedTails
from lossprior.inference.regression.cells import PartitionCells, has_spikes
from lossprior.inference.regression.confined import ConfinedTarget
from lossprior.inference.regression.cuts import CutCoordinates
from lossprior.inference.regression.target import RegressionTarget
from lossprior.inference.target import Parameterisation, Target
from lossprior.messages import C
from lossprior.numerics.arrays import Floats
from lossprior.priors.regression.partitioned import PartitionedKernel
from lossprior.priors.regression.term import stated_coordinates

_STEP = 1e-6
_SPIKES = (
    "Numeric predictors separate some outcomes from the rest, so the posterior lies along thin "
    "spikes far from its mode, and they could not all be explored. Give a belief about y, with "
    + C
    + " of 1 or more. mode() still works."
)


class PartitionedTarget(RegressionTarget):
    """Its points hold an intercept and steps, where its stated parameters have a baseline.

    Cuts bend so little over the posterior that the methods for `is_linear` suit, all but the grid.
    """

    kernel: PartitionedKernel

    @cached_property
    def tails(self) -> Any:
        owner = weakref.proxy(self)
        return PartitionedTails(self.prior, lambda: owner.peak.point)

    @cached_property
    def _orders(self) -> Floats:
        return self.tails.orders

    def exponential_moments(self, j: int) -> Callable[[], int] | None:
        return (lambda: self.tails.exponential_moments(j)) if self.tails.is_logarithm(j) else None

    def coordinates(self, points: Floats) -> Sequence[Floats] | Floats:
        return stated_coordinates(self.kernel.response, self.kernel.layout, points)

    @cached_property
    def _functions(self) -> Floats:
        kernel, axes = self.kernel, np.eye(len(self.prior.names))
        found = np.array(stated_coordinates(kernel.response, kernel.layout, axes, is_linear=True))
        if kernel.response.is_linear:
            return found
        moves = _STEP * axes[kernel.size :]
        ahead, behind = (kernel.stated(self.peak.point + each) for each in (moves, -moves))
        return np.hstack([found[:, : kernel.size], np.subtract(ahead, behind) / (2 * _STEP)])

    @cached_property
    def noncentred(self) -> Parameterisation:
        is_straight = self._is_straight
        return super().noncentred if is_straight else CutCoordinates(self.kernel, self.laplace)

    @cached_property
    def cells(self) -> PartitionCells | None:
        """What pivoting chains need, if they suit."""
        return PartitionCells.of(self.kernel, self.peak.point) if self.prior.n else None

    @cached_property
    def _has_spikes(self) -> bool:
        return bool(self.prior.n) and has_spikes(self.kernel, self.peak.point)

    @property
    def _is_straight(self) -> bool:
        response = self.kernel.response
        return not isinstance(response.partition, Ordered) or len(response.variables) == 1

    def objection(self, method: str, is_asked: bool) -> str | None:
        if method in ("Laplace", "importance", "HMC", "NUTS") and self._has_spikes:
            return _SPIKES
        if method == "quadrature" and not self._is_straight:
            return "The cuts do not lie along a grid's straight lines."
        return super().objection(method, is_asked)


class ConfinedPartitionedTarget(ConfinedTarget, PartitionedTarget):
    """Its points are the stated parameters' coordinates."""

    _is_straight, coordinates = True, Target.coordinates
