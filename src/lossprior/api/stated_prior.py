"""A prior made of the user's own distributions."""

from collections.abc import Mapping
from typing import Any

from lossprior.api.building import Parts, built
from lossprior.api.prior import Prior
from lossprior.errors import InputError
from lossprior.priors.factor import InformationRule


def prior(
    model: Any,
    distributions: Mapping[str, Any] | None = None,
    /,
    *,
    joint: Any = None,
    **named: Any,
) -> Prior:
    """Return the prior with the given distributions, and the default on any other parameter.

    Parameters
    ----------
    model
        A family's name, a `Family` or a `Regression`.
    distributions, **named
        By parameter: a distribution of SciPy's, PreliZ's or lossprior's, such as a `score_prior`
        or another posterior's marginal, or a mapping of quantiles. Each is cut to its
        parameter's domain. A chance or a rate from `new_group` is carried through the link when
        it is given for Intercept. ``spread="information"`` is as for `loss_matching`.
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
    # A parameter may be called spread too, and its value is never text.
    spread = named.pop("spread") if isinstance(named.get("spread"), str) else None
    given = {**(distributions or {}), **named}
    return Prior(built(model, Parts(InformationRule(), given, joint, spread=spread)))
