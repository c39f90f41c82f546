"""A plan's least size: for a chance of success, or to pass with a number of failures."""

from collections.abc import Sequence
from functools import cache
from numbers import Integral, Real
from typing import Any

from lossprior.errors import ConvergenceError, ImproperError, InputError, collected, warn
from lossprior.planning.plan import Plan
from lossprior.planning.results import OneSize, SampleSize, TwoSizes
from lossprior.planning.sizes import Search, search

# The largest size that is tried for the smaller arm. Two arms' assurance visits every outcome.
_LARGEST, _LARGEST_ASSURED, _LARGEST_SIMULATED = 1 << 20, 1 << 13, 1 << 11
_SIMULATED_PRECISION = 0.02  # A size's own Monte Carlo error is about as large.
_FIRST_SIMULATED = 16  # Fewer rows often have to be fitted one study at a time.
_SURELY = 0.01  # By which a target must exceed the limit, whose own error is under 0.004.


def for_chance(plan: Plan, target: Any, given: Sequence[Any], **effort: Any) -> SampleSize:
    """Return the least size at which the chance of success reaches the target."""
    if not isinstance(target, Real) or not 0 < float(target) < 1:
        raise InputError(f"The target is a chance, such as 0.8, but got {target!r:.60}.")
    target, (truths, shape) = float(target), plan.truths(given)
    if shape:
        raise InputError("sample_size takes one truth for each arm, not an array of them.")
    said: dict[int, list[str]] = {}

    def chance_at(step: int) -> float:
        with collected() as said[step]:
            try:
                return plan.at_step(step).chance(truths, (), **effort)
            except (ImproperError, InputError):
                # So few rows may leave a parameter unknown, where more would not.
                if plan.is_exact or step > 4 * len(plan.models[0].names):
                    raise
                return 0.0

    limit = cache(lambda: plan.limit(truths))
    is_drawn = len(truths) > 1 and any(each.prior is not None for each in truths)
    last = _LARGEST_ASSURED if is_drawn else _LARGEST
    found = search(
        chance_at,
        target,
        (plan.first_step, plan.first_step - 1 + (last if plan.is_exact else _LARGEST_SIMULATED)),
        (lambda step: plan.at_step(step).study.least_sd(truths)) if plan.is_exact else None,
        0 if plan.is_exact else _SIMULATED_PRECISION,
        0 if plan.is_exact else max(plan.own_step, _FIRST_SIMULATED),
        lambda: limit() + _SURELY < target,
    )
    if found.least is None:
        best = max(found.chances, key=found.chances.__getitem__)
        reason = f"Sizes were tried up to {_size(plan, max(found.chances))}."
        if limit() < target:
            reason = f"The truth itself meets the criteria with chance {limit():.2g}."
        raise InputError(
            f"No size reaches {target:g}: the best found is {found.chances[best]:.3g}, at n = "
            f"{_size(plan, best)}. {reason} Lower the target, or ease the criteria."
        )
    for message in said[found.least]:
        warn(message)
    chance = found.chances[found.least]
    if not plan.is_exact:
        note = f"the chance of success is {chance!r}. Larger sizes are taken to reach {target:g}."
        size = _size(plan, found.least)
        return size.described(
            chance, tuple(size) if isinstance(size, tuple) else plan.finals_at(found.least)[0], note
        )
    return _result(
        plan, found, chance, f"the chance of success is {chance:.4f}", f"reach {target:g}"
    )


def for_failures(plan: Plan, failures: Any) -> SampleSize:
    """Return the least number of units that pass with so many failures."""
    if not isinstance(failures, Integral) or failures < 0:
        raise InputError(f"failures is a whole number from 0 up, but got {failures!r:.60}.")
    is_counted = plan.is_exact and plan.priors[0].model.discrete
    if len(plan.priors) > 1 or plan.has_rows or not (is_counted or plan.duration is not None):
        raise InputError(
            "failures is for one arm of counts, or a life test with a duration. Give a target "
            "such as 0.8 instead."
        )
    reasons = []

    def passes(step: int) -> float:
        try:
            with collected():
                return float(plan.at_step(step).study.passes_with(int(failures)))
        except (ImproperError, ConvergenceError) as error:
            reasons.append(str(error))
            return 0.0

    found = search(passes, 1.0, (plan.first_step, _LARGEST))
    counted = f"{failures} failure{'s' * (failures != 1)}"
    if found.least is None:
        reason = reasons[-1] if reasons else "Ease the criteria, or test for longer."
        raise InputError(f"No test of up to {_LARGEST:,} units passes with {counted}. {reason}")
    if not (failures or plan.is_exact) and plan.at_step(found.least).study.presumes_a_failure:
        from lossprior.planning.simulated.study import PRESUMED

        warn(PRESUMED)
    size = _size(plan, found.least)
    return size.described(
        None, plan.finals_at(found.least)[0], f"the fewest units that pass with {counted}."
    )


def _size(plan: Plan, step: int) -> SampleSize:
    sizes = plan.finals_at(step)
    return TwoSizes(sizes) if len(sizes) > 1 else OneSize(sizes[0])


def _result(plan: Plan, found: Search, chance: float, fact: str, aim: str) -> SampleSize:
    assert found.least is not None
    later: Any = found.from_which and plan.finals_at(found.from_which)
    later = later[0] if later and len(later) == 1 else later
    if found.from_which == found.least:
        note = f"{fact}, and larger sizes {aim} too."
    elif later is None:
        note = f"{fact}, but large sizes do not {aim}: this one rests on the prior."
    else:
        note = f"{fact}, but some larger sizes do not {aim}. All do from {later} on."
    return _size(plan, found.least).described(chance, later, note)
