"""Whether a hierarchy's density has a finite integral, and which moments exist, by rule.

As an sd τ grows, each group whose rows bound its effect on both sides costs a factor 1/τ, and
each coefficient that those effects can stand in for gives one back. As τ falls to 0 the
likelihood stays positive.
"""

from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from lossprior.inference.existence import faults as checks
from lossprior.inference.existence import saturation
from lossprior.inference.existence.directions import Directions
from lossprior.inference.existence.ends import End, binding
from lossprior.inference.existence.further import FurtherRays
from lossprior.inference.existence.ray_rates import Ray
from lossprior.inference.existence.second_level import TailOrders, is_proper, stated_tail_orders
from lossprior.inference.existence.unstated import Unstated
from lossprior.inference.solution import Propriety
from lossprior.messages import C, PriorFor
from lossprior.models.hierarchy.groups import Members
from lossprior.models.hierarchy.space import Slot
from lossprior.models.regression.limits import rises
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.distributions.drawn import moments_below
from lossprior.priors.hierarchy.construction import HierarchyPrior
from lossprior.priors.hierarchy.spread import ExponentialSpread
from lossprior.priors.stated_factor import StatedFactor

_LONG = 4  # A spread with fewer moments than this can be vast.


def _doubted(fault: Propriety | None) -> Propriety | None:
    return fault and fault._replace(is_proper=None)


class HierarchyTails:
    """The rules for one construction that has a kernel. Callers silence NumPy's warnings."""

    def __init__(self, prior: HierarchyPrior) -> None:
        self.prior, self.kernel = prior, prior.kernel
        self.space, self.rows, self.first = self.kernel.space, self.kernel.rows, self.kernel.first
        self._is_bounded = bool(getattr(prior.first.factor, "is_proper", False))
        self._counted = prior.first.kernel  # It holds no data, in the prior that they updated.
        has_effects = self.kernel.response.further and len(self.rows)
        effects = saturation.effects_of(self.rows) if has_effects else None
        self._unstated = Unstated(prior.first, effects)

    @property
    def further(self) -> FurtherRays | None:
        """The rays of any further predictors, along which moments can be lost."""
        return self._unstated.loose

    @cached_property
    def bounds(self) -> tuple[Mask, Mask]:
        """Which rows keep their predictor from falling for ever, and which from rising."""
        records, support = binding(self.rows), self.kernel.response.family.support
        top: Any = support.high
        if self.prior.model.trials is not None:
            top = self.rows.layout.constants(self.rows.index)[0]
        floor = records.low + ~records.is_exact * support.discrete > support.low
        has_density = records.is_exact & (not support.discrete)
        floor, ceiling = floor | has_density, (records.high < top) | has_density
        return (floor, ceiling) if rises(self.kernel.response) else (ceiling, floor)

    @cached_property
    def _free(self) -> Floats:
        """A basis of the directions of γ in which the first level's prior does not fall."""
        first, layout = self.first, self.space.layout.main
        if self._is_bounded:
            return np.zeros((layout.size, 0))
        basis, free = np.eye(layout.size), self._unstated.free
        level = basis[:, :0] if layout.level is None else layout.level[:, None]
        if len(free) < layout.size:
            basis = np.linalg.qr(layout.from_stated(basis[free]).T)[0]
            level = (
                level
                if level.size and set(layout.involved(level[:, 0])) <= set(free)
                else level[:, :0]
            )
        if first.follows_eta:
            basis = level if first.is_relative or first.held is not None else basis[:, :0]
        if first.joint is not None and layout.level is not None:
            basis = level
        if first.belief is not None and basis.size:
            gram = layout.gram(first.belief.row_weights)
            sizes, axes = np.linalg.eigh(basis.T @ gram @ basis)
            basis = basis @ axes[:, sizes <= 1e-12 * gram.trace() * (basis**2).sum(0).max()]
        return basis

    def _absorbed(self, members: Members, k: int, free: Floats) -> Floats:
        """Return a basis of the `free` directions of γ that effect k of the groups can cancel."""
        if not free.size or not len(self.rows):
            return free
        z, columns = members.z[k], (self.rows.matrix @ free).T
        sizes = members.totals(z * z)
        left = (
            columns
            - z * (members.totals(columns * z) / np.where(sizes > 0, sizes, 1))[:, members.codes]
        )
        sizes, axes = np.linalg.eigh(left @ left.T)
        return free @ axes[:, sizes <= 1e-13 * (columns**2).sum(1).max()]

    def _reach(self, slot: Slot, members: Members | None, k: int) -> TailOrders:
        margin, layout, sides = slot.margin, self.space.layout.main, (np.zeros(0, bool),) * 2
        count, absorbed = 0, self._free
        if members is not None:
            z, (floor, ceiling) = members.z[k], self.bounds
            sides = tuple(
                members.totals(1.0 * ((z > 0) & one | (z < 0) & other)) == 0
                for one, other in ((floor, ceiling), (ceiling, floor))
            )
            count, absorbed = (
                int((~sides[0] & ~sides[1]).sum()),
                self._absorbed(members, k, self._free),
            )
        moved = sorted({place for each in absorbed.T for place in layout.involved(each)})
        count -= absorbed.shape[1] * bool(len(self.rows))
        prior = self.prior.second.get(margin.label)
        if isinstance(self.kernel.spreads.get(margin.label), ExponentialSpread):
            order = max(count, 2.5)  # It has every moment, though no exponential of an effect has.
            return TailOrders(order, [order], moved, sides)
        if prior is None:
            fault = None if count > 0 else self._too_few(slot, members, count)
            return TailOrders(count, [count], moved, sides, fault)
        # The stand-in's own location is among the coefficients that were taken off.
        is_pinned = margin.is_centred and slot.coefficient not in moved and self._pins(slot)
        count = max(count + (margin.is_centred and (len(self.rows) > 0 or is_pinned)), 0)
        return stated_tail_orders(prior, slot, count, moved, sides)

    def _pins(self, slot: Slot) -> bool:
        """Say whether the first level's prior bounds a margin's centre."""
        return not (self.space.layout.main.to_stated[slot.coefficient] @ self._free).any()

    def _too_few(self, slot: Slot, members: Members | None, count: int) -> Propriety:
        name = slot.margin.names[0]
        grouping = next(each.grouping.name for each in self.space.levels if slot in each.slots)
        remedy = PriorFor(slot.margin.label, is_effect=True)
        if not len(self.rows) or members is None:
            return Propriety(
                False,
                f"The default prior of {name} is improper. Add data, or give " + remedy + ".",
            )
        if len(members) == 1:
            fact = f"{grouping} has one level, {members.groups.tolist()[0]!r}, so nothing shows "
            fact += "how groups differ"
        else:
            fact = (
                f"The {len(members)} groups of {grouping} cannot bound {name}: {1 - count} more "
                "would be needed, beyond one for each coefficient that is constant within groups, "
                "and not counting groups whose outcomes are all zero, all successes or all censored"
            )
        return Propriety(
            False,
            f"{fact}. Add groups, drop the term, or say what a group is like with " + remedy + ".",
        )

    @cached_property
    def tail_orders(self) -> dict[str, TailOrders]:
        """By each effect's label."""
        members: Any = self.rows.members or [None] * len(self.space.levels)
        return {
            slot.margin.label: self._reach(slot, its_members, k)
            for level, its_members in zip(self.space.levels, members, strict=True)
            for k, slot in enumerate(level.slots)
        }

    @property
    def has_wide_groups(self) -> bool:
        """Whether some group's effect is unbounded on one side, under a spread with a long tail."""
        return any(each.order < _LONG and np.any(each.sides) for each in self.tail_orders.values())

    @cached_property
    def ends(self) -> list[End]:
        """The ends of the first level's own parameters, where every spread can grow together."""
        kernel = self._counted
        ends = self._unstated.ends(lambda: kernel.climb(kernel.start).point)
        gain = (
            self.prior.effect_belief.c * self.prior.first.learning_rate
            if self.prior.effect_belief
            else 0.0
        )
        if (held := self.first.held) is not None:
            second = self.prior.second[held.margin.label]
            gain += (
                min(second.prior_sample_size + second.n, 1.0)
                if second.belief is not None
                else is_proper(second)
            )
            gain -= self._unstated.rule.option == "det"
        return [end._replace(order=end.order + gain * end.widening) for end in ends]

    def _coefficient_fault(self) -> Propriety | None:
        if not self._free.size:
            return None
        held, (floor, ceiling) = self.first.held, self.bounds
        if len(self.rows) and (floor & ceiling).all():
            return None
        if self._free.shape[1] == 1 and (held is not None or self.first.is_relative):
            level = self.space.layout.main.level
            if (
                level is not None
                and np.linalg.matrix_rank(np.column_stack([level, self._free])) == 1
            ):
                second = held and self.prior.second[held.margin.label]
                if (floor.any() and ceiling.any()) or (
                    second and (second.prior_sample_size or is_proper(second))
                ):
                    return None
                return Propriety(
                    False,
                    "No row bounds the intercept: there are no data, or every outcome is at the "
                    "same end of its range or censored. Add data, or give a belief with "
                    + C
                    + " above 0.",
                )
        fault = self._unstated.separation()
        return fault if self._unstated.is_decided and not held else _doubted(fault)

    @cached_property
    def propriety(self) -> Propriety:
        """Whether the integral is finite."""
        first, unstated = self.prior.first, self._unstated
        pooled = Unstated(replace(first, is_held=False)) if first.is_held else unstated
        fault = None if self._is_bounded else pooled.collinearity()
        fault = fault or next(
            (each.fault for each in self.tail_orders.values() if each.fault), None
        )
        fault = fault or self._coefficient_fault()
        if not (fault or self._is_bounded):
            fault = checks.heavy_end(self._counted, self.ends, len(unstated.free))
            if unstated.may_shrink and not self.first.has_belief:
                fault = fault or saturation.exact_fit(self.rows, self.prior.first.names)
            if not fault and unstated.further:
                # A prior on the groups adds to a ray's fall, by an amount that is not counted.
                is_counted = not (self.prior.second or self.prior.effect_belief)
                fault = unstated.further.fault()
                fault = fault if is_counted else _doubted(fault)
            fault = fault if unstated.is_decided else _doubted(fault)
        if not fault and self.further:
            fault = _doubted(self.further.exact_fit(strictly=True))
        if not fault and len(self.kernel.information_spreads) > 1:
            fault = saturation.separation(self.rows, self.bounds)
        return fault or Propriety(True)

    @property
    def _rays(self) -> list[Ray]:
        return self.further.rays if self.further else []

    @cached_property
    def widest(self) -> float:
        """The order of the spread along which all the levels widen together."""
        orders = [end.order / end.widening for end in self.ends if end.widening]
        orders += [ray.rate / ray.least_widening for ray in self._rays if ray.least_widening]
        return inf if self._is_bounded else min(orders, default=inf)

    @property
    def least_order(self) -> float:
        """The order of the coefficients' longest tail, which an exponential spread leaves short."""
        spreads = (self.kernel.spreads.get(label) for label in self.tail_orders)
        if all(isinstance(each, ExponentialSpread) for each in spreads):
            return self.widest
        return float(self.coefficient_orders.min())

    @cached_property
    def coefficient_orders(self) -> Floats:
        """For each coefficient, the order below which its moments exist."""
        orders, size = np.full(self.space.size, inf), self.space.layout.main.size
        orders[:size] = np.minimum(self.widest, self.further.orders() if self.further else inf)
        for slot, reach in zip(self.space.slots, self.tail_orders.values(), strict=True):
            moved = [
                place
                for place in reach.absorbed
                if place != slot.coefficient or not slot.margin.is_centred
            ]
            orders[moved] = np.minimum(orders[moved], reach.order)
            if slot.margin.is_centred and slot.coefficient in reach.absorbed:
                own = reach.order if slot.margin.replaces else reach.orders[slot.margin.anchor or 0]
                is_apart = slot is self.first.held and self.first.belief is None
                orders[slot.coefficient] = own if is_apart else min(orders[slot.coefficient], own)
        least = getattr(self.prior.first.factor, "n_moments", np.zeros(len(orders)))[: len(orders)]
        if self._is_bounded:
            return np.maximum(least + 0.5, self._order_from_rows)
        if (inherited := self._unstated.inherited_order(lambda: False)) < inf:
            orders = np.minimum(orders, max(inherited, self._order_from_rows))
        return np.maximum(orders, np.where(least == 2, 2.5, 0))

    @cached_property
    def _order_from_rows(self) -> float:
        """The order that the rows give a stated coefficient, however heavy its own tails are."""
        kernel = self._counted
        if not len(self.rows) or checks.collinearity(kernel):
            return 0.0
        if checks.separation(Directions(kernel), False, lambda: kernel.climb(kernel.start).point):
            return 0.0
        if self.further and self.further.fault():
            return 0.0
        return min(each.order for each in self.tail_orders.values())

    def exponential_moments(self, place: int) -> int:
        """Return how many of two moments exp(coefficient) has.

        One that widens with a spread has none. For the rest, the rows' own tails decide.
        """
        if self.has_light_prior(place):
            return 2
        if self.coefficient_orders[place] < inf:
            return 0
        layout = self.space.layout.main
        if place >= layout.size and self.further:
            return moments_below(self.further.tilts(self.space.layout.to_stated[place, None])[0])
        for members in self.rows.members:
            # If only the factor bounds it once the groups absorb it, it has the factor's tail.
            every = np.eye(layout.size)
            for k in range(len(members.z)):
                if any(place in layout.involved(e) for e in self._absorbed(members, k, every).T):
                    return 0
        return self.moments_from_rows(place)

    def has_light_prior(self, place: int) -> bool:
        """Say whether exp(coefficient) has a variance before any data."""
        factor = self.prior.first.factor
        return isinstance(factor, StatedFactor) and factor.has_light_tail(place)

    def moments_from_rows(self, place: int) -> int:
        """Return how many of two moments exp(coefficient) would have if there were no effects."""
        stated = self.space.layout.main.to_stated[place]
        return Directions(self._counted).exponential_moments(stated)

    @cached_property
    def orders(self) -> Floats:
        """The same for each stated parameter."""
        space, own = self.space, np.full(len(self.space.own.supports), inf)
        for end in self.ends:
            support = space.own.supports[end.place]
            if np.isinf(support.high if end.sign > 0 else support.low) and not support.is_line:
                own[end.place] = min(own[end.place], end.order)
        least = getattr(self.prior.first.factor, "n_moments", None)
        own = own if least is None else np.maximum(own, least[space.size :] + 0.5)
        orders = [*self.coefficient_orders[space.shown], *own]
        for level in space.levels:
            for margin, *_ in level.slots:
                reach = self.tail_orders[margin.label]
                cap = self.widest if margin.label in self.kernel.information_spreads else inf
                orders += [min(reach.orders[j], cap) for j in margin.shown]
            orders += [inf] * len(level.grouping.pairs)
        return np.array(orders)
