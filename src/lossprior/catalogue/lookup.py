"""Find a built-in family by name."""

from typing import Any

from lossprior.catalogue.builtin import BUILT_IN
from lossprior.catalogue.family import Family, declared
from lossprior.catalogue.vector import VECTOR_FAMILIES, VectorFamily
from lossprior.errors import InputError, unknown
from lossprior.messages import Call

_OTHER_NAMES = {
    "gaussian": "normal",
    "t": "student_t",
    "binary": "bernoulli",
    "logit": "bernoulli",
    "nb": "negative_binomial",
    "negbin": "negative_binomial",
    "gpd": "generalized_pareto",
    "multinomial": "categorical",
}
_NOT_BY_NAME = {
    "ordinal": "for a regression, such as 'y ~ 1'. For one sample's chances, use 'categorical'",
    "piecewise_exponential": "made by " + Call("lp.piecewise_exponential", "cuts"),
}


def families() -> list[str]:
    """Return the names of the built-in families of one number."""
    return list(BUILT_IN)


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_").replace(" ", "_")


def vector_family(model: Any) -> VectorFamily | None:
    """Return the vector family that the model is or names, if it is one."""
    if isinstance(model, VectorFamily):
        return model
    return VECTOR_FAMILIES.get(_key(model)) if isinstance(model, str) else None


def family(name: Any, /, **fixed: Any) -> Family:
    """Return a family of one number, with parameters fixed (a number) or in a range (a pair)."""
    if isinstance(name, Family):
        return name.given(**fixed) if fixed else name
    if vector := vector_family(name):
        raise InputError(
            f"This needs a family of one number. The {vector.name} family works with "
            + Call("lp.loss_matching")
            + ", "
            + Call("lp.jeffreys")
            + ", "
            + Call("lp.reference")
            + " and "
            + Call("lp.uniform")
            + "."
        )
    if not isinstance(name, str):
        raise InputError(
            "A family is a name, such as 'weibull', or an "
            + Call("lp.Family")
            + f", but got {name!r:.80}."
        )
    if _key(name) in _NOT_BY_NAME:
        raise InputError(f"The {_key(name)} family is " + _NOT_BY_NAME[_key(name)] + ".")
    if ours := _OTHER_NAMES.get(_key(name)):
        raise InputError(f"There is no family {name!r}. Here it is called {ours!r}.")
    if _key(name) not in BUILT_IN:
        raise unknown("family", name, [*BUILT_IN, *VECTOR_FAMILIES])
    return family(declared(BUILT_IN[_key(name)], (), ()), **fixed)
