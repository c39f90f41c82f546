"""The loss-matching prior for either vector family."""

from typing import Any

from lossprior.catalogue.vector import Categorical, VectorFamily
from lossprior.errors import InputError
from lossprior.messages import Keyword
from lossprior.priors.categorical import match_categorical
from lossprior.priors.construction import Construction
from lossprior.priors.multivariate_normal import match_normal_vector


def match_vector(
    family: VectorFamily, belief: Any, c: float, option: str | None, power: float
) -> Construction:
    """Return the conjugate prior."""
    if option == "sum":
        raise InputError(
            Keyword("information", "'sum'")
            + f" depends on how the {family.name} family's constrained parameters are listed. "
            "Use 'independent', 'det' or None."
        )
    if isinstance(family, Categorical):
        return match_categorical(family, belief, c, power if option else 0.0)
    return match_normal_vector(family, belief, c, option, power)
