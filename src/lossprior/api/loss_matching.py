"""The loss-matching prior, and Jeffreys's as its special case."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from lossprior.api.prior import Prior, checked_prior
from lossprior.catalogue import lookup
from lossprior.catalogue.family import Family
from lossprior.errors import InputError
from lossprior.priors.construction import Construction
from lossprior.priors.one_sample import match_loss
from lossprior.priors.stated import information_option, positive_number, stated_worth


def loss_matching(
    model: Any,
    belief: Any = None,
    c: Any = None,
    *,
    information: str | None = "independent",
    gamma: float = 0.5,
    where: Any = None,
    effects: Any = None,
) -> Prior:
    """Return the prior J(θ)^gamma exp(c E log f(X | θ)), with X drawn from the belief.

    Parameters
    ----------
    model
        A family's name, a `Family` or a `Regression`.
    belief
        The distribution of one observation: a SciPy or PreliZ distribution, a mapping of
        quantiles, a mean, earlier observations, or the result of `pool` or a `from_` function.
    c
        The number of observations that the belief is worth. Without a belief it is 0. A
        distribution, or a mapping from values to their chances, lets the data say what c is.
    information
        J: "independent" takes the location parameters apart, "det" is Jeffreys's, "sum" adds up
        the information's entries as the paper does, and None is 1.
    gamma
        The power of J.
    where
        For a regression, the rows at which the belief holds.
    effects
        For a hierarchy, a one-sample `Prior` for each grouping's second level, such as
        ``{"site": loss_matching("normal", belief, c=2)}``. A slope's key is "site_days".

    References
    ----------
    Brown and Walker (2012). Bayesian priors from loss matching, sections 1 and 2.

    Examples
    --------
    >>> prior = loss_matching("weibull", {0.05: 20, 0.5: 70, 0.95: 160}, c=5)
    >>> prior.update([45, 81, 120], censored=[False, False, True]).c
    8.0
    """
    # Each kind of model is imported where it is met, so that a plain fit starts quickly.
    if c is not None and not isinstance(c, Real):
        from lossprior.inference.mixture.building import read_worths, typical_worth
        from lossprior.inference.mixture.construction import MixturePrior

        if (worths := read_worths(c)) is not None:
            options: dict[str, Any] = {"information": information, "gamma": gamma}
            options |= {"where": where, "effects": effects}
            typical = loss_matching(model, belief, typical_worth(worths), **options)
            return Prior(MixturePrior(typical.internals.construction, worths))
    option = information_option(information)
    power = positive_number(gamma, "gamma", or_zero=True)
    worth = stated_worth(belief, c)
    if is_regression(model):
        return Prior(_regression(model, belief, worth, option, power, where, effects))
    if where is not None or effects is not None:
        raise InputError("where and effects are for a Regression, not for one sample.")
    if vector := lookup.vector_family(model):
        from lossprior.priors.vector import match_vector

        return Prior(match_vector(vector, belief, worth, option, power))
    return Prior(match_loss(model, belief, worth, option, power))


def is_regression(model: Any) -> bool:
    """Say whether a model is a `Regression`, with no import if it is plainly a family."""
    if isinstance(model, str | Family):
        return False
    from lossprior.models.regression.model import Regression

    return isinstance(model, Regression)


def _regression(
    model: Any,
    belief: Any,
    worth: float,
    option: str | None,
    power: float,
    where: Any,
    effects: Any,
) -> Construction:
    from lossprior.priors.regression.construction import read_belief, regression_prior
    from lossprior.priors.regression.factors import InformationRule

    rule = InformationRule(option, power)
    if model.group_terms:
        from lossprior.priors.hierarchy.stated import hierarchy_prior

        return hierarchy_prior(model, rule, _second_levels(effects), belief, worth, where)
    if effects is not None:
        raise InputError("effects is for a formula with groups, such as 'y ~ x + (1 | site)'.")
    return regression_prior(model, rule, read_belief(model, belief, worth, where))


def _second_levels(effects: Any) -> dict[str, Construction]:
    if effects is not None and not isinstance(effects, Mapping):
        raise InputError("effects maps each grouping's name to a prior, as in {'site': prior}.")
    return {
        name: checked_prior(prior, f"effects[{name!r}]").internals.construction
        for name, prior in (effects or {}).items()
    }


def jeffreys(model: Any) -> Prior:
    """Return Jeffreys's prior, the square root of the Fisher information's determinant.

    Examples
    --------
    >>> round(jeffreys("bernoulli").update([1, 1, 1, 0]).mean()["p"], 6)
    0.7
    """
    return loss_matching(model, information="det")
