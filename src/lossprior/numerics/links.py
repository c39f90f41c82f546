"""Between a linear predictor and the coordinate of the parameter that it is linked to."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from lossprior.numerics.arrays import Floats


def from_link(link: str | None, eta: Floats) -> Floats:
    """Return the coordinate, which is eta itself under the identity, log and logit links."""
    if link == "probit":
        return log_ndtr(eta) - log_ndtr(-eta)
    return np.log(np.expm1(np.exp(eta.clip(-700, 6.5)))) if link == "cloglog" else eta


def to_link(link: str | None, u: Floats) -> Floats:
    """Invert `from_link`."""
    if link == "probit":
        return -np.sign(u) * ndtri_exp(-np.logaddexp(0, np.abs(u)))
    return np.log(np.logaddexp(0, u)) if link == "cloglog" else u
