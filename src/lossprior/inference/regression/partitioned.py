"""The target of a regression whose outcome is divided into levels or intervals."""

import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.inference.existence.partitioned import PartitionedTails
from lossprior.inference.regression.confined import ConfinedTarget
from lossprior.inference.regression.target import RegressionTarget
from lossprior.inference.target import Target
from lossprior.numerics.arrays import Floats
from lossprior.priors.regression.term import stated_coordinates

_STEP = 1e-6


class PartitionedTarget(RegressionTarget):
    """Its points hold an intercept and steps, where its stated parameters have a baseline."""

    @cached_property
    def tails(self) -> Any:
        owner = weakref.proxy(self)
        return PartitionedTails(self.prior, lambda: owner.peak.point)

    @cached_property
    def _orders(self) -> Floats:
        return self.tails.orders

    def exponential_moments(self, j: int) -> Callable[[], int] | None:
        return (lambda: self.tails.exponential_moments(j)) if self.tails.is_logarithm(j) else None

    @property
    def is_linear(self) -> bool:  # type: ignore[override]
        return self.kernel.response.is_linear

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


class ConfinedPartitionedTarget(ConfinedTarget, PartitionedTarget):
    """Its points are the stated parameters' coordinates."""

    is_linear, coordinates = True, Target.coordinates
