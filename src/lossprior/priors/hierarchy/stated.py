"""From what a user states to a hierarchy's prior."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lossprior.beliefs.wrapped import is_distribution
from lossprior.catalogue import lookup
from lossprior.catalogue.family import Family
from lossprior.errors import InputError
from lossprior.messages import Call, PriorFor
from lossprior.models.hierarchy.groups import Grouping
from lossprior.models.hierarchy.second_level import Margin
from lossprior.models.observed import DataOptions
from lossprior.models.regression.design import read_design
from lossprior.models.regression.model import Regression
from lossprior.models.regression.stated import read_belief
from lossprior.models.regression.syntax import right_side
from lossprior.priors.construction import Construction
from lossprior.priors.factor import Factor, InformationRule
from lossprior.priors.finite import FinitePrior
from lossprior.priors.hierarchy.construction import HierarchyPrior
from lossprior.priors.hierarchy.first_level import EffectBelief
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import regression_prior
from lossprior.priors.stated_factor import stated_factor


def hierarchy_prior(
    model: Regression,
    factor: Factor | InformationRule,
    second: Mapping[str, Construction],
    belief: Any,
    c: float,
    where: Any,
    options: DataOptions,
    spread: str | None,
) -> HierarchyPrior:
    """Return the prior before any data."""
    if spread not in (None, "information"):
        raise InputError(
            f"spread is 'information', or left out for the default, not {spread!r:.60}."
        )
    for label, prior in second.items():
        if isinstance(prior, FinitePrior) or not isinstance(prior.model, Family):
            raise InputError(
                f"The prior of {label} needs a density over the parameters of one family, such "
                "as " + Call("lp.loss_matching", "'normal', belief, c=2") + "."
            )
    groupings, first = Grouping.all_of(model.group_terms), model
    assert model.formula is not None
    centred = [
        each.name
        for each in groupings
        if each.name in second and Margin(each.name, second[each.name].model, {}).is_centred
    ]
    if centred and "Intercept" in getattr(factor, "distributions", ()):
        raise InputError(
            f"Intercept is covered by effects[{centred[0]!r}] already. Keep one of them."
        )
    if centred and "1" not in right_side(model.formula, ("",)):
        first = replace(model, formula=f"{model.formula} + 1")  # It is that prior's centre.
    if not (c and _takes_effect(belief)):
        regression = regression_prior(first, factor, read_belief(first, belief, c, where, options))
        return HierarchyPrior(model, regression, groupings, dict(second), None, spread).checked()
    believed = [name for name in centred if second[name].belief is not None]
    if len(believed) != 1:
        raise InputError(
            "A belief that is a function of (frame, effect) needs one belief about the effect, "
            "as in " + PriorFor(groupings[0].name, is_effect=True) + "."
        )
    joint = EffectBelief(belief, c, believed[0], read_design(where, False, "where"))
    return HierarchyPrior(
        model, regression_prior(first, factor), groupings, dict(second), joint, spread
    ).checked()


def _takes_effect(belief: Any) -> bool:
    if not callable(belief) or is_distribution(belief):
        return False
    parameters = inspect.signature(belief).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) == 2


def with_spreads(
    model: Regression, second: Mapping[str, Construction], given: Mapping[str, Any]
) -> tuple[dict[str, Construction], dict[str, Any]]:
    """Return the second levels with those that spreads such as site_sd state, and what is left."""
    starts = tuple(f"{term.grouping}_" for term in model.group_terms)
    family, second, rest = lookup.family("normal", mean=0), dict(second), {}
    for name, distribution in given.items():
        label = str(name).removesuffix("_sd")
        if str(name).startswith(tuple(f"{each}corr[" for each in starts)):
            raise InputError(
                f"Correlations such as {name} always have a uniform prior. Leave it out."
            )
        if label == name or not name.startswith(starts):
            rest[name] = distribution
        elif label in second:
            raise InputError(f"{name} is covered by effects[{label!r}] already. Keep one of them.")
        else:
            factor = stated_factor(family.names, family.domains, {"sd": distribution})
            second[label] = SamplePrior(family, factor)
    return second, rest
