"""Which moments a new group's level has, where the coefficients and the effects weigh x and z."""

from math import inf

import numpy as np

from lossprior.catalogue.member import Distribution
from lossprior.inference.existence.hierarchy import HierarchyTails
from lossprior.inference.existence.second_level import n_moments_of
from lossprior.models.hierarchy.space import Level, Slot
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import moments_below
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.stated_factor import StatedFactor

_FAR = np.array([1e2, 1e3])  # Spreads at which only a prior's leading term is left.


def _used(level: Level, z: Floats) -> list[Slot]:
    return [slot for slot, size in zip(level.slots, z, strict=True) if size]


def link_order(tails: HierarchyTails, level: Level, x: Floats, z: Floats) -> float:
    """Return the order below which the linear predictor has moments."""
    orders = list(tails.coefficient_orders[x != 0])
    for margin, *_ in _used(level, z):
        is_free = margin.label in tails.kernel.information_spreads
        orders += [tails.tail_orders[margin.label].order, margin.tail_index]
        orders += [tails.widest] * is_free
    return min(orders)


def _widest_tilt(tails: HierarchyTails, slot: Slot) -> float:
    """Return the k below which exp(k effect) has a mean: its prior must beat exp(k² sd² / 2)."""
    margin, prior = slot.margin, tails.prior.second.get(slot.margin.label)
    if not (margin.is_normal and margin.scale.is_line and isinstance(prior, SamplePrior)):
        return 0.0
    if all(abs(margin.sd([np.float64(w)] * margin.size)) < 1e100 for w in (-700, 700)):
        return inf
    stated = prior.factor.margins if isinstance(prior.factor, StatedFactor) else {}
    sd = next((each for each in stated.values() if each.name == "sd"), None)
    if sd is None:
        return 0.0
    near, far = np.fmax(-2 * sd.log_density(np.log(_FAR)) / _FAR**2, 0)
    return float(np.sqrt(far)) * (1 - 1e-6) if far > 0.9 * near else 0.0


def level_tilt(tails: HierarchyTails, slot: Slot) -> float:
    """Return the same for the effect together with the coefficient that is its mean.

    With no light prior of its own, that has a variance of sd² / groups. With more coefficients
    that widen, nothing is claimed.
    """
    reach, tilt = tails.tail_orders[slot.margin.label], _widest_tilt(tails, slot)
    loose = [j for j in reach.absorbed if not tails.has_light_prior(j)]
    if len(loose) > 1 or (loose and not len(reach.sides[0])):
        return 0.0
    return tilt / (1 + 1 / len(reach.sides[0])) ** 0.5 if loose else tilt


def _spread_tilt(tails: HierarchyTails, level: Level, z: Floats) -> float:
    pairs = [(abs(size), slot) for slot, size in zip(level.slots, z, strict=True) if size]
    return float(1 / np.sum([size / np.float64(_widest_tilt(tails, slot)) for size, slot in pairs]))


def is_light(tails: HierarchyTails, level: Level, z: Floats) -> bool:
    """Say whether the effect's tails are light enough for the mean of a ratio of informations."""
    margins = [each.margin for each in _used(level, z)]
    is_known = all(not (each.size or each.is_centred) for each in margins)
    # A family on the chance or the rate itself has no spread whose exponential could run away.
    return is_known or margins[0].replaces or _spread_tilt(tails, level, z) > 1


def rate_moments(tails: HierarchyTails, slot: Slot) -> int:
    """Return how many of two moments a new group's own rate has, if its family is on the rate."""
    stand_in, family = tails.tail_orders[slot.margin.label].stand_in, slot.margin.family
    if stand_in is None:
        return 0
    first = n_moments_of(stand_in, lambda u: Distribution(family, u).mean())
    second = first == 2 and n_moments_of(stand_in, lambda u: Distribution(family, u).var()) > 0
    return min(first, 1 + second)


def response_moments(tails: HierarchyTails, level: Level, x: Floats, z: Floats) -> int:
    """Return how many of two moments the level has on the scale of a chance or a rate."""
    domain, slot = tails.kernel.response.domain, level.slots[0]
    if domain.high - domain.low < inf:
        return 2
    others = [
        j
        for j in np.flatnonzero(x).tolist()
        if not (slot.margin.replaces and j == slot.coefficient)
    ]
    if slot.margin.replaces:
        own = rate_moments(tails, slot)
    else:
        own = moments_below(tilt := _spread_tilt(tails, level, z))
        if tilt == inf and tails.widest == inf:
            return 2
        reach = tails.tail_orders[slot.margin.label]
        is_alone = len(tails.tail_orders) == 1 and not tails.further
        if (
            is_alone
            and not any(end.widening for end in tails.ends)
            and (tilt := level_tilt(tails, slot))
        ):
            followers = [j for j in others if j in reach.absorbed and x[j] == z[0] == 1]
            loose = [j for j in followers if not tails.has_light_prior(j)]
            others = [j for j in others if j not in loose]
            own = min([moments_below(tilt), *map(tails.moments_from_rows, loose)]) if loose else own
    return min([own, *(tails.exponential_moments(j) if x[j] == 1 else 0 for j in others)])
