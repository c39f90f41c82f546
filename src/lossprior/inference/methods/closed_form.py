"""The conjugate posterior, where there is one."""

from lossprior.errors import Declined
from lossprior.inference.regression.conjugate import NormalLinear
from lossprior.inference.regression.target import RegressionTarget


def in_closed_form(target: RegressionTarget, asked: str | None) -> NormalLinear:
    """Return the conjugate posterior of Box and Tiao (1973), section 2.7."""
    if not target.is_conjugate:
        raise Declined("Only uncensored normal outcomes under the default prior have one.")
    return target.conjugate
