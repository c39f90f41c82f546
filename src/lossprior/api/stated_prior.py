"""A prior made of the user's own distributions."""

from collections.abc import Mapping
from typing import Any

from lossprior.api.prior import Prior
from lossprior.catalogue import lookup
from lossprior.errors import InputError
from lossprior.models.regression.model import Regression
from lossprior.priors.hierarchy.stated import stated_hierarchy
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import regression_prior
from lossprior.priors.stated_factor import StatedFactor, stated_factor


def prior(
    model: Any,
    distributions: Mapping[str, Any] | None = None,
    /,
    *,
    joint: Any = None,
    **named: Any,
) -> Prior:
    """Return the prior with the given distribution for each parameter.

    Parameters
    ----------
    model
        A family's name, a `Family` or a `Regression`.
    distributions, **named
        By parameter: a distribution of SciPy's, PreliZ's or lossprior's, such as a `score_prior`
        or another posterior's marginal, or a mapping of quantiles. Each is cut to its
        parameter's domain.
    joint
        One distribution for all the other parameters, in order.

    Examples
    --------
    >>> from scipy import stats
    >>> round(prior("poisson", rate=stats.gamma(2)).update([3, 4]).mean()["rate"], 6)
    3.0
    """
    if distributions is not None and not isinstance(distributions, Mapping):
        raise InputError(
            "Give each distribution by its parameter's name, such as rate=..., or as joint=."
        )
    given = {**(distributions or {}), **named}
    if isinstance(model, Regression) and model.group_terms:
        return Prior(stated_hierarchy(model, given, joint))
    if isinstance(model, Regression):
        return Prior(regression_prior(model, StatedFactor((), (), given, joint)))
    family = lookup.family(model)
    return Prior(SamplePrior(family, stated_factor(family.names, family.domains, given, joint)))
