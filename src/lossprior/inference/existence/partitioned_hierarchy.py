"""What exists in a hierarchy whose outcome is divided into levels or intervals."""

from functools import cached_property
from typing import Any

import numpy as np

from lossprior.inference.existence.hierarchy import HierarchyTails
from lossprior.inference.existence.partitioned import PartitionedTails
from lossprior.inference.solution import Propriety
from lossprior.messages import C
from lossprior.numerics.arrays import Floats
from lossprior.priors.regression.partitioned import Jeffreys


class PartitionedHierarchyTails(HierarchyTails):
    """Jeffreys's factor is proper in all but a hazard's overall level, which it leaves flat."""

    ends: Any = ()
    further: Any = None

    @cached_property
    def pooled(self) -> PartitionedTails:
        """The rules for the regression without effects."""
        kernel = self._counted
        return PartitionedTails(self.prior.first, lambda: kernel.climb(kernel.start).point)

    @cached_property
    def _free(self) -> Floats:
        factor = self.first.factor
        if not isinstance(factor, Jeffreys):
            return super()._free
        n_baseline = 1 + len(self.kernel.response.v)
        is_held = factor.free[-n_baseline:] != [*range(len(factor.to_stated))][-n_baseline:]
        is_flat = factor.is_relative and not (is_held or self.first.has_belief)
        return np.asarray(self.space.layout.main.level).reshape(-1, 1)[:, : int(is_flat)]

    @cached_property
    def propriety(self) -> Propriety:
        if not (verdict := self.pooled.propriety).is_proper:
            return verdict
        if self._free.size and not all(each.any() for each in self.bounds):
            return Propriety(
                False, "There are no events. Add some, or give a belief with " + C + " above 0."
            )
        return next((each.fault for each in self.tail_orders.values() if each.fault), verdict)

    @cached_property
    def _order_from_rows(self) -> float:
        return min(self.pooled.orders.min(), *(each.order for each in self.tail_orders.values()))

    @cached_property
    def orders(self) -> Floats:
        orders, pooled = super().orders.copy(), self.pooled.orders
        first, n_baseline = self.space.layout.main.size - 1, 1 + len(self.kernel.response.v)
        intercept, orders[first : len(pooled)] = orders[first], np.inf
        orders[len(pooled) - n_baseline : len(pooled)] = intercept
        orders[: len(pooled)] = np.minimum(orders[: len(pooled)], pooled)
        return orders

    def exponential_moments(self, place: int) -> int:
        if place < self.space.layout.main.size - 1:
            return super().exponential_moments(place)
        is_baseline = place >= self.space.size - 1  # It widens with the groups' spread.
        return 2 * self.has_light_prior(place) if is_baseline else self.moments_from_rows(place)

    def moments_from_rows(self, place: int) -> int:
        return self.pooled.exponential_moments(place)
