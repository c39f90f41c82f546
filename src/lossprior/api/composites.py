"""Families that are made of others. Each takes built-in names, or families of any kind."""

from collections.abc import Mapping
from typing import Any

from lossprior.catalogue import lookup
from lossprior.catalogue.composite import several, single
from lossprior.catalogue.family import Family
from lossprior.catalogue.partitions.intervals import Intervals
from lossprior.errors import InputError


def zero_inflated(family: Any) -> Family:
    """Return a count family with extra zeros. It adds `zero`, the chance of an extra one.

    Examples
    --------
    >>> round(zero_inflated("poisson").at(rate=2, zero=0.25).mean(), 6)
    1.5
    """
    return single.zero_inflated(lookup.family(family))


def hurdle(family: Any) -> Family:
    """Return a count or positive family's values above 0, with `zero` as the chance of any zero."""
    return single.hurdle(lookup.family(family))


def cure(family: Any) -> Family:
    """Return a lifetime family with `cured`, the share that never fails."""
    return single.cure(lookup.family(family))


def shifted(family: Any) -> Family:
    """Return a positive family that starts at `threshold`, which by default is above 0."""
    return single.shifted(lookup.family(family))


def mixture(families: Mapping[str, Any]) -> Family:
    """Return the mixture of named families. Like ones are in the order of their medians.

    Examples
    --------
    >>> mixture({"early": "exponential", "wear": "weibull"}).names
    ('early_rate', 'wear_shape', 'wear_scale', 'early_weight')
    """
    return several.mixture(_named(families))


def competing(families: Mapping[str, Any]) -> Family:
    """Return the first of named, independent causes of failure. `update` takes each `cause`."""
    return several.competing(_named(families))


def piecewise_exponential(cuts: Any = None) -> Family:
    """Return the lifetime whose hazard is rate_0 up to the first cut, then rate_1, and so on.

    With no `cuts`, they divide the events into about equal parts. In a regression the hazards are
    proportional, and the coefficients are log hazard ratios.

    Examples
    --------
    >>> round(piecewise_exponential([2]).at(rate_0=0.5, rate_1=0.1).hazard(3), 6)
    0.1
    """
    return Intervals.read(cuts).family


def _named(families: Any) -> dict[str, Family]:
    if not isinstance(families, Mapping):
        raise InputError(
            "Give each family a name, as in {'early': 'weibull', 'wear': 'weibull'}, but got "
            f"{families!r:.80}."
        )
    return {label: lookup.family(each) for label, each in families.items()}
