"""Data that are known only by their size, their total or mean, and perhaps their sd."""

from dataclasses import dataclass
from functools import lru_cache
from math import floor, inf, isfinite, sqrt
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.errors import InputError

if TYPE_CHECKING:  # The command line's help reads this module, and must not load SymPy.
    from lossprior.catalogue.family import Family

NEEDS_ROWS = "{} needs the observations themselves, and a summary does not give them."
_STRAIGHT = 1e-9  # A departure from a polynomial, beside the values, that is only rounding.
_ROUNDED = 1e-3  # In a count that a mean stands for; R's glm allows the same.


@dataclass(frozen=True)
class Summarised:
    """`n` observations with this `mean`, and `sd` with the divisor n - 1."""

    n: float
    mean: float
    sd: float | None = None

    def rows_for(self, family: "Family") -> Records:
        """Return one or two weighted values that give the family the data's own likelihood."""
        degree, support = sufficient_powers(family), family.support
        n, mean, sd = self.n, self.mean, self.sd
        if degree is None:
            raise InputError(
                f"A total and an sd do not hold all that the data say about {family}. Give the "
                "observations themselves."
            )
        if not n:
            return Records.exactly()
        if not support.low <= mean <= support.high:
            raise InputError(
                f"The {family.name} family has the support {support}, but a total of "
                f"{n * mean:g} in n = {n:g} is a mean of {mean:g}."
            )
        if degree == 2 and sd is None and n != 1:
            raise InputError(f"{family} needs the data's sd too, as in summarised(n, mean=, sd=).")
        if sd is not None and (support.low, support.high, support.discrete) != (-inf, inf, False):
            raise InputError(f"The total holds all that the data say about {family}: leave sd out.")
        if sd:
            return Records.exactly(mean + np.array([-sd, sd]) * sqrt(1 - 1 / n), n / 2)
        if not support.discrete:
            return Records.exactly([mean], n)
        if abs(n * mean - round(n * mean)) > _ROUNDED:
            raise InputError(
                f"A total of counts is a whole number, but n times the mean is {n * mean:.10g}. "
                "Give total=."
            )
        upper = round(n * mean) - n * floor(mean)
        rows = Records.exactly([floor(mean), floor(mean) + 1], [n - upper, upper])
        return rows[rows.weights > 0]


def summarised(
    n: float, total: float | None = None, mean: float | None = None, sd: float | None = None
) -> Summarised:
    """Return data that are known by their summary, for a family in which that is sufficient.

    Parameters
    ----------
    n
        The number of observations; for Poisson counts, the exposure.
    total, mean
        The sum of the observations, or their mean.
    sd
        Their standard deviation, with the divisor n - 1.

    Examples
    --------
    >>> import lossprior as lp
    >>> round(lp.jeffreys("bernoulli").update(summarised(23, total=16)).mean()["p"], 4)
    0.6875
    """
    given: dict[str, Any] = {"n": n, "total": total, "mean": mean, "sd": sd}
    for name, value in given.items():
        if (value is not None or name == "n") and not (isinstance(value, Real) and isfinite(value)):
            raise InputError(f"{name} is one finite number, but got {value!r:.60}.")
    if (total is None) == (mean is None):
        raise InputError("Give one of total and mean, as in summarised(12, total=5).")
    if n < 0 or (not n and total):
        raise InputError(f"n counts the observations, so it is above 0, but got {n!r}.")
    if sd is not None and (sd < 0 or n <= 1):
        raise InputError(f"An sd is 0 or more and needs n above 1, but got sd={sd!r} and n={n!r}.")
    centre = given["mean"] if total is None else total / (n or 1)
    return Summarised(float(n), float(centre), None if sd is None else float(sd))


@lru_cache(maxsize=256)
def sufficient_powers(family: "Family") -> int | None:
    """Return 1 if the sum of x is sufficient, 2 if that of its square is needed too, or None.

    By the factorisation theorem, the log-ratio of two members is then such a polynomial in x.
    """
    from lossprior.catalogue.member import Distribution

    if family.conditions:
        return None
    support, members = (
        family.support,
        Distribution(family, [u[:, None] for u in family.trial_points]),
    )
    if support.discrete and support.low > -inf:
        x = np.arange(support.low, min(support.low + 40, support.high) + 1)
    else:
        x = np.unique(members.ppf(np.linspace(0.001, 0.999, 9)))
    logs = members.logpdf(x)
    ratios, z = (logs[1:] - logs[0]).T, (x - x[0]) / np.ptp(x)
    if not np.isfinite(ratios).all():
        return None
    for degree in (1,) if support.discrete else (1, 2):
        powers = np.vander(z, degree + 1)
        left = ratios - powers @ np.linalg.lstsq(powers, ratios)[0]
        if np.abs(left).max() < _STRAIGHT * (1 + np.abs(logs).max()):
            return degree if degree == 1 or support.high == -support.low == inf else None
    return None
