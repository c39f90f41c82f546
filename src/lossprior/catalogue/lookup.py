"""Find a built-in family by name."""

from typing import Any

from lossprior.catalogue.builtin import BUILT_IN
from lossprior.catalogue.family import Family, declared
from lossprior.errors import InputError, unknown


def families() -> list[str]:
    """Return the names of the built-in families.

    Examples
    --------
    >>> "weibull" in families()
    True
    """
    return list(BUILT_IN)


def family(name: Any, /, **fixed: Any) -> Family:
    """Return a family, with parameters fixed (a number) or held to a range (a pair).

    `name` is a built-in family's, or a `Family` of your own.

    Examples
    --------
    >>> family("normal", sd=2)
    normal(mean, sd=2)
    >>> family("gev", shape=(-0.3, 0.5))
    gev(loc, scale, shape in (-0.3, 0.5))
    """
    if isinstance(name, Family):
        return name.given(**fixed) if fixed else name
    if not isinstance(name, str):
        raise InputError(
            f"A family is a name, such as 'weibull', or an lp.Family, but got {name!r:.80}."
        )
    key = name.strip().lower().replace("-", "_").replace(" ", "_")
    if key not in BUILT_IN:
        raise unknown("family", name, families())
    return family(declared(BUILT_IN[key], (), ()), **fixed)
