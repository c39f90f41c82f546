"""The built-in families, of one number and of a vector."""

from typing import Any

from lossprior.catalogue import lookup
from lossprior.catalogue.vector import VECTOR_FAMILIES


def families() -> list[str]:
    """Return the names of the built-in families.

    Examples
    --------
    >>> {"weibull", "categorical"} <= set(families())
    True
    """
    return [*lookup.families(), *VECTOR_FAMILIES]


def family(name: Any, /, **fixed: Any) -> Any:
    """Return a family, with parameters fixed (a number) or held to a range (a pair).

    `name` is a built-in family's, or a `Family` of your own. The categorical family takes
    `categories` instead, and the multivariate normal `dimension`.

    Examples
    --------
    >>> family("normal", sd=2)
    normal(mean, sd=2)
    >>> family("categorical", categories=["a", "b"]).names
    ('p[a]', 'p[b]')
    """
    vector = lookup.vector_family(name)
    if vector is None:
        return lookup.family(name, **fixed)
    return vector.given(**fixed) if fixed else vector
