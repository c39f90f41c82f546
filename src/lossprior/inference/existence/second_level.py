"""How far an effect's distribution can spread under a second-level prior that the user states.

The groups leave it the tails that it would have after as many values had been seen to lie in one
interval. So the one-sample rules decide, on that stand-in.
"""

from dataclasses import replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.inference.existence.sample import Existence
from lossprior.inference.solution import Propriety
from lossprior.inference.solve import solve
from lossprior.messages import Argument, C
from lossprior.models.hierarchy.space import Slot
from lossprior.models.observed import DataOptions
from lossprior.numerics.arrays import Mask
from lossprior.priors.construction import Construction, Settings
from lossprior.priors.hierarchy.first_level import typical
from lossprior.priors.one_sample import SamplePrior

_AMPLE = 12  # More groups than this change no verdict on the first two moments.


class TailOrders(NamedTuple):
    """How far one effect's distribution can spread.

    Attributes
    ----------
    order
        The spread has moments below this order.
    orders
        The same for each parameter of the effect's family.
    absorbed
        The coefficients that widen with it.
    sides
        For each group, whether its effect can follow the spread downward, and upward.
    stand_in
        A one-sample posterior with the same tails, if the user stated the prior.
    """

    order: float
    orders: list[float]
    absorbed: list[int]
    sides: tuple[Mask, Mask]
    fault: Propriety | None = None
    stand_in: Construction | None = None


def stated_tail_orders(
    prior: Construction, slot: Slot, count: int, moved: list[int], sides: tuple[Mask, Mask]
) -> TailOrders:
    """Return the reach after `count` groups that bound their effects."""
    margin = slot.margin
    if count >= _AMPLE and _has_bounded_moments(slot) and is_proper(prior):
        stand_in = _after_groups(prior, slot, _AMPLE)
        return TailOrders(count - 1, [count - 1] * len(prior.names), moved, sides, None, stand_in)
    # An interval's chance is bounded, so what is proper after fewer of them is proper after more.
    for seen in dict.fromkeys(min(count, most) for most in (_AMPLE, 4, 0)):
        stand_in = _after_groups(prior, slot, seen)
        if is_proper(stand_in):
            break
    else:
        verdict = solve(_after_groups(prior, slot, min(count, _AMPLE)), Settings()).propriety
        fault = verdict._replace(reason=_stated_fault(slot, prior, count))
        return TailOrders(0, [0] * len(prior.names), moved, sides, fault)
    orders = [n + 0.5 if n < 2 else max(count - 1, 2.5) for n in _n_moments(stand_in)]
    if margin.scale.is_line:
        widths = [j for j, power in enumerate(margin.powers) if power != 0 and j in margin.shown]
        order = (
            _width_order(stand_in, widths[0], margin.powers[widths[0]] or 1.0, count)
            if widths
            else inf
        )
    else:  # On the link's scale the spread is about 1 / shape.
        order = max(count + prior.prior_sample_size - 1, 0.5)
    return TailOrders(order, orders, moved, sides, None, stand_in)


def _has_bounded_moments(slot: Slot) -> bool:
    """Say whether each parameter's square, times the likelihood of many groups, is bounded.

    So it is for a normal's mean and its sd or variance, though not for its precision.
    """
    margin = slot.margin
    is_widening = all(power is None or 0 < power <= 2 for power in margin.powers)
    return margin.is_normal and margin.scale.is_line and is_widening


def _stated_fault(slot: Slot, prior: Construction, count: int) -> str:
    """Return why the prior is still improper after `count` groups."""
    label, names = slot.margin.label, " and ".join(slot.margin.names) or slot.margin.label
    ample = _after_groups(prior, slot, _AMPLE)
    if count < _AMPLE and is_proper(ample):
        return (
            f"The prior of {label} is improper, and too few of its groups bear on {names} to "
            "mend that. Add groups, or raise that prior's c."
        )
    return (
        f"The prior of {label} leaves {names} improper with any data: the likelihood stays "
        "positive as the groups become alike, and that prior has infinite mass there, as 1/sd "
        "has near 0. Give it a belief that has some spread, with "
        + C
        + " above 0, or leave "
        + Argument("effects")
        + " out for a default that is proper."
    )


def is_proper(prior: Construction) -> bool:
    """Say whether a prior is known to be proper."""
    return bool(solve(prior, Settings()).propriety.is_proper)


def _after_groups(prior: Construction, slot: Slot, count: int) -> Construction:
    """Return the prior after `count` values that all lie in one wide interval."""
    if not count:
        return prior
    from scipy.stats import CensoredData

    margin, belief = slot.margin, prior.belief
    centre, w = typical(slot, prior)
    width = 1.0
    if margin.scale.is_line and belief is not None and not belief.is_only_a_mean:
        width = float(np.diff(belief.starting_points([0.1, 0.9]))[0]) or 1.0
    elif margin.is_normal and np.isfinite(w).all():
        width = float(margin.sd(w))
    low, high = (np.full(1, margin.scale.value(centre + side * width)) for side in (-1, 1))
    if isinstance(prior, SamplePrior):
        rows = Records(low, high, np.full(1, count / prior.learning_rate))
        return replace(prior, records=Records.joined([prior.records, rows]))
    return prior.updated(
        CensoredData.interval_censored(low.repeat(count), high.repeat(count)), DataOptions()
    )


def _n_moments(prior: Construction) -> list[int]:
    if isinstance(prior, SamplePrior):
        existence = Existence(prior)
        return [existence.moments(j)[0] for j in range(len(prior.names))]
    marginals = map(solve(prior, Settings()).marginal, prior.names)
    return [int(np.isfinite([each.mean(), each.var()]).sum()) for each in marginals]


def n_moments_of(prior: Construction, function: Any) -> int:
    """Return how many of two moments a function of a one-sample prior's coordinates has."""
    if isinstance(prior, SamplePrior):
        return Existence(prior).moments_of(function)
    derived = solve(prior, Settings()).derive(lambda f: function(f.u))
    return int(np.isfinite([derived.mean(), derived.var()]).sum())


def _width_order(prior: Construction, j: int, power: float, count: int) -> float:
    found = n_moments_of(prior, lambda u: np.exp(u[j] / power))
    return found + 0.5 if found < 2 else max(count - 1, 2.5)
