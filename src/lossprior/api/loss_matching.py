"""The loss-matching prior, and Jeffreys's as its special case."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from lossprior.api.building import Parts, built
from lossprior.api.prior import Prior, checked_prior
from lossprior.errors import InputError
from lossprior.messages import Argument
from lossprior.models.observed import DataOptions
from lossprior.priors.construction import Construction
from lossprior.priors.factor import InformationRule
from lossprior.priors.stated import information_option, positive_number


def loss_matching(
    model: Any,
    belief: Any = None,
    c: Any = None,
    *,
    information: str | None = "independent",
    gamma: float = 0.5,
    where: Any = None,
    effects: Any = None,
    priors: Mapping[str, Any] | None = None,
    spread: str | None = None,
    column: Any = None,
    censored: Any = None,
    event: Any = None,
    truncated: Any = None,
    weights: Any = None,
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
    priors
        A distribution for some parameters, as for `lossprior.prior`. J then covers the others.
    spread
        "information" gives a hierarchy's spreads that default under any link.
    column, censored, event, truncated, weights
        As for `Prior.update`, if the belief is earlier rows. A column that `update` names is read
        from their table too, if it is there.

    References
    ----------
    Brown and Walker (2012). Bayesian priors from loss matching, sections 1 and 2.

    Examples
    --------
    >>> prior = loss_matching("weibull", {0.05: 20, 0.5: 70, 0.95: 160}, c=5)
    >>> prior.update([45, 81, 120], censored=[False, False, True]).c
    8.0
    """
    rule = InformationRule(
        information_option(information), positive_number(gamma, Argument("gamma"), or_zero=True)
    )
    if priors is not None and not isinstance(priors, Mapping):
        raise InputError("priors maps parameters' names to distributions, as in {'shape': ...}.")
    options = DataOptions(column, censored, event, truncated, weights)
    parts = Parts(rule, priors or {}, None, where, _second_levels(effects), spread, options)
    # Each kind of model is imported where it is met, so that a plain fit starts quickly.
    if c is not None and not isinstance(c, Real):
        from lossprior.inference.mixture.building import read_worths, typical_worth
        from lossprior.inference.mixture.construction import MixturePrior

        if (c_distribution := read_worths(c)) is not None:
            return Prior(
                MixturePrior(
                    built(model, parts, belief, typical_worth(c_distribution)), c_distribution
                )
            )
    return Prior(built(model, parts, belief, c))


def _second_levels(effects: Any) -> dict[str, Construction] | None:
    if effects is None:
        return None
    if not isinstance(effects, Mapping):
        raise InputError("effects maps each grouping's name to a prior, as in {'site': prior}.")
    return {
        name: checked_prior(prior, f"effects[{name!r}]").internals.construction
        for name, prior in effects.items()
    }


def jeffreys(model: Any) -> Prior:
    """Return Jeffreys's prior, the square root of the Fisher information's determinant.

    Examples
    --------
    >>> round(jeffreys("bernoulli").update([1, 1, 1, 0]).mean()["p"], 6)
    0.7
    """
    return loss_matching(model, information="det")
