"""From what a user states to the construction, for any kind of model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from lossprior.catalogue import lookup
from lossprior.catalogue.family import Family
from lossprior.errors import InputError
from lossprior.models.columns import column_names
from lossprior.models.observed import DataOptions
from lossprior.priors.construction import Construction
from lossprior.priors.factor import Factor, InformationRule
from lossprior.priors.one_sample import match_loss
from lossprior.priors.stated import stated_worth


class Parts(NamedTuple):
    """What a user states beside the belief and c."""

    rule: InformationRule
    priors: Mapping[str, Any]
    joint: Any = None
    where: Any = None
    effects: Mapping[str, Construction] | None = None
    spread: str | None = None
    options: DataOptions = DataOptions()

    @property
    def is_stated(self) -> bool:
        """Whether any parameter has a distribution of the user's own."""
        return bool(self.priors) or self.joint is not None


def built(model: Any, parts: Parts, belief: Any = None, c: Any = None) -> Construction:
    """Return the construction for any kind of model."""
    worth, rule = stated_worth(belief, c), parts.rule
    has_keywords = any(each is not None for each in vars(parts.options).values())
    is_table = _is_table(belief)
    if has_keywords and not (is_table or _is_listed(belief)):
        raise InputError(
            "column, censored, event, truncated and weights say how to read a belief that is "
            "earlier rows. For the data, give them to update."
        )
    if is_regression(model):
        return _regression(model, parts, belief, worth)
    if any(each is not None for each in (parts.where, parts.effects, parts.spread)):
        raise InputError("where, effects and spread are for a Regression, not for one sample.")
    if (vector := lookup.vector_family(model)) and not parts.is_stated:
        from lossprior.priors.vector import match_vector

        if has_keywords:
            belief = (
                match_vector(vector, None, 0.0, "det", 0.5).updated(belief, parts.options).belief
            )
        return match_vector(vector, belief, worth, rule.option, rule.power)
    options = parts.options if has_keywords or is_table else None
    prior = match_loss(model, belief, worth, rule.option, rule.power, options)
    if not parts.is_stated:
        return prior
    from lossprior.priors.stated_factor import stated_factor

    family, given = prior.model, _on_scales(prior.model, parts.priors)
    factor = stated_factor(family.names, family.domains, given, parts.joint, rule, family)
    return replace(prior, factor=factor)


def _is_table(belief: Any) -> bool:
    if isinstance(belief, Mapping):  # Quantiles and shares have a number under each key.
        return bool(belief) and all(
            hasattr(each, "__len__") and not isinstance(each, str) for each in belief.values()
        )
    return column_names(belief) is not None


def _is_listed(belief: Any) -> bool:
    return hasattr(belief, "__len__") and not isinstance(belief, Mapping | str)


def _on_scales(model: Any, priors: Mapping[str, Any]) -> dict[str, Any]:
    from lossprior.export.saving.scales import on_scale_of

    return {name: on_scale_of(model, name, each) for name, each in priors.items()}


def is_regression(model: Any) -> bool:
    """Say whether a model is a `Regression`, with no import if it is plainly a family."""
    if isinstance(model, str | Family):
        return False
    from lossprior.models.regression.model import Regression

    return isinstance(model, Regression)


def _regression(model: Any, parts: Parts, belief: Any, worth: float) -> Construction:
    from lossprior.models.regression.stated import read_belief
    from lossprior.priors.regression.construction import regression_prior
    from lossprior.priors.stated_factor import StatedFactor

    def factor(priors: Mapping[str, Any]) -> Factor | InformationRule:
        if not priors and parts.joint is None:
            return parts.rule
        return StatedFactor((), (), _on_scales(model, priors), parts.joint, parts.rule)

    if model.group_terms:
        from lossprior.priors.hierarchy.stated import hierarchy_prior, with_spreads

        second, rest = with_spreads(model, parts.effects or {}, parts.priors)
        stated = belief, worth, parts.where, parts.options
        return hierarchy_prior(model, factor(rest), second, *stated, parts.spread)
    if parts.effects is not None or parts.spread is not None:
        role = "spread" if parts.effects is None else "effects"
        raise InputError(f"{role} is for a formula with groups, such as 'y ~ x + (1 | site)'.")
    joint = read_belief(model, belief, worth, parts.where, parts.options)
    return regression_prior(model, factor(parts.priors), joint)
