"""Plain sentences that say why a one-sample prior is improper, or lacks a moment."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lossprior.beliefs.completed import Unfilled
from lossprior.catalogue.family import Family
from lossprior.errors import warn
from lossprior.inference.existence.sample import Existence, on_typical_sample
from lossprior.inference.solution import Propriety
from lossprior.messages import C, Call, FamilyWith, Keyword
from lossprior.numerics.tails.integrals import DivergentDirection
from lossprior.priors.composite import information_factor
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.one_sample import SamplePrior

_LARGEST_C = 1025

_CROWDED = 0.25  # Of the mass, within a twentieth of a range from its bound.


def _direction(prior: SamplePrior, escape: DivergentDirection) -> str:
    name, domain = prior.names[escape.axis], prior.model.domains[escape.axis]
    end = prior.limits.get(name, (domain.low, domain.high))[escape.sign > 0]
    if prior.model.conditions and np.isinf(end) and domain.is_line:
        return f"as {name} {'rises' if escape.sign > 0 else 'falls'}"
    if np.isinf(end):
        return f"as {name} goes to {'minus ' * (end < 0)}infinity"
    return f"as {name} goes to {end:g}"


def improper(prior: SamplePrior, escape: DivergentDirection) -> Propriety:
    """Return the verdict on an integral that fails on `escape`, with the cause and the cure."""
    subject, direction = "posterior" if prior.n else "prior", _direction(prior, escape)
    first, last = prior.extremes
    if 0 < last - first < 1e-4 * abs(first) and not prior.loss.frame.maps.shifts and prior.n > 2:
        return Propriety(None, lost_in_rounding(prior))
    if not escape.certain:
        return Propriety(
            None,
            f"It cannot be decided whether the {subject} is proper: its tail {direction} is too "
            "near the borderline, or cannot be computed far enough out. Give that parameter a "
            "range, as in "
            + FamilyWith(None, "name")
            + "."
            + (" " + cause if not prior.n and (cause := _unfilled(prior)) else ""),
        )
    return Propriety(
        False,
        f"The {subject} is improper: its density does not fall off fast enough {direction}. "
        + _cause(prior, escape),
    )


def lost_in_rounding(prior: SamplePrior) -> str:
    """Return the sentence for data whose likelihood floating point cannot resolve."""
    return (
        f"The {prior.model.name} likelihood of these data is lost in rounding: they vary too "
        "little for their size. Use the normal family, or subtract an offset."
    )


def _cause(prior: SamplePrior, escape: DivergentDirection) -> str:
    atoms, family, factor = prior.atoms, prior.model, prior.factor
    exact = atoms[atoms.is_exact]
    if not prior.n and (cause := _unfilled(prior)):
        return cause
    if isinstance(factor, InformationFactor):
        default = information_factor(family)
        if (
            factor != default
            and prior.loss.records.total
            and not Existence(replace(prior, factor=default)).escape
        ):
            return (
                f"The cause is the {factor.describe()} factor; the default, "
                + Keyword("information", "'independent'")
                + ", is proper here."
            )
        usual = on_typical_sample(family, factor, weight=10.0).escape
        if usual and usual.certain and usual.axis == escape.axis:
            name = prior.names[escape.axis]
            return (
                "No ordinary data or belief would cure that in this family. Give a range for "
                f"{name}, as in " + FamilyWith(None, name) + "."
            )
    if not prior.c and not prior.n:
        rest = ", ".join(prior.names[j] for j in getattr(factor, "unstated", ()))
        return (
            "It needs data, or a belief with "
            + C
            + " > 0"
            + f", or a distribution for {rest}" * bool(rest)
            + "."
        )
    if len(atoms) and not len(exact) and (atoms.high == np.inf).all():
        more = ("a larger " + C) if prior.c else "a belief about one observation"
        return f"Every row is censored. It needs an observed event, or {more}."
    first, last = prior.extremes
    if last <= first and (len(atoms) > 1 or atoms.total > 1) and not family.discrete:
        shared = first if np.isfinite(first) else last
        return (
            f"The data have no spread: every row allows the value {shared:g}. "
            "It needs a different value, or a belief with some spread."
        )
    if atoms.truncation is not None and _proper(
        replace(prior, records=replace(prior.records, truncation=None))
    ):
        return (
            "Truncated data alone cannot rule out that they are the far tail of the family. "
            "Give a belief about one observation, or a range for a parameter."
        )
    counted = prior.loss.records[prior.loss.records.high < np.inf].total
    if counted < 50 and _proper(
        replace(prior, learning_rate=prior.learning_rate * 50 / max(counted, 1e-3))
    ):
        return (
            f"The total weight of the belief and the uncensored rows is only {counted:g}. It "
            "needs more data, or a belief with a larger " + C + "."
        )
    if len(exact) > len(np.unique(exact.low)) and not family.discrete:
        return (
            "Too many values are tied. If they are rounded, give them as intervals with "
            + Call("scipy.stats.CensoredData")
            + "; or give a larger "
            + C
            + ", or a narrower range for a parameter."
        )
    return (
        "It needs more varied data, a belief with a larger "
        + C
        + ", or a range for that parameter."
    )


def _unfilled(prior: SamplePrior) -> str:
    """Return what a belief that counts only as intervals needs for a proper prior, if it is one."""
    leaves = prior.stated_belief.leaves() if prior.stated_belief else []
    stated = next((leaf.stated for leaf, _ in leaves if isinstance(leaf, Unfilled)), None)
    if stated is None:
        return ""
    fact = (
        f"The belief {stated.describe()} does not pick one {prior.model.name}, so it counts only "
        "as intervals"
    )
    sizes = range(int(prior.c) + 1, _LARGEST_C)
    if not sizes or not _proper(replace(prior, c=float(sizes[-1]))):
        more = "more quantiles or bins" if stated.has_shape else "a second quantile"
        return (
            f"{fact}, and no c is enough before there are data. Give {more}, or a distribution "
            "for a parameter with " + Keyword("priors") + "."
        )
    least = sizes[bisect_left(sizes, True, key=lambda c: _proper(replace(prior, c=float(c))))]
    return f"{fact}. Before there are data, that needs " + C + f" = {least} or more."


def _proper(prior: SamplePrior) -> bool:
    return Existence(prior).escape is None


def missing_moment(prior: SamplePrior, j: int, order: int, escape: DivergentDirection) -> str:
    """Return the line that says why parameter j has only `order` moments."""
    name, missing = prior.names[j], "sd" if order else "mean or sd"
    if not escape.certain:
        return f"{name}: no {missing} is given, as it cannot be decided whether there is one."
    return (
        f"{name} has no {missing}: its tail is too heavy {_direction(prior, escape)}. "
        "Use the median and the interval."
    )


def crowding(family: Family, name: str, cdf: Callable[[float], Any]) -> list[str]:
    """Warn of each end of a parameter's range that its mass presses against, and return those."""
    (low, high), lines = family.ranges[name], list[str]()
    for bound in (each for each in (low, high) if np.isfinite(each)):
        reach = (high - low if high - low < np.inf else abs(bound)) / 20
        if (share := cdf(bound + reach) - cdf(bound - reach)) > _CROWDED:
            lines.append(
                f"{share:.0%} of the probability for {name} lies close to its bound {bound:g}, so "
                "the answer depends on that bound. If the data may lie beyond it, widen the range "
                "with " + FamilyWith(family.name if family.is_built_in else None, name) + "."
            )
            warn(lines[-1])
    return lines
