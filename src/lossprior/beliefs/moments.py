"""A belief stated as a mean, or a mean and a standard deviation."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import copysign, inf, isclose, isfinite, log1p, sqrt

import numpy as np

from lossprior.beliefs.atoms import Atoms
from lossprior.beliefs.base import Belief, Delegating
from lossprior.beliefs.counts import Rounded, listed_if_few
from lossprior.beliefs.entropy import Exponential, greatest_entropy
from lossprior.beliefs.quantiles import ScoreCurve
from lossprior.beliefs.stated import Range, flag, number, read_range, settled
from lossprior.beliefs.wrapped import Wrapped
from lossprior.errors import InputError, warn
from lossprior.numerics.distributions.support import Support


@dataclass(frozen=True, eq=False, repr=False)
class Moments(Delegating):
    """The belief of greatest entropy within `limits`; without those, on the whole line.

    A mean alone on the whole line has no such belief, and is a point mass. That serves the
    families whose loss depends on nothing but the mean.
    """

    stated_mean: float
    stated_sd: float | None = None
    limits: Support | None = None
    complete: bool = True

    def __post_init__(self) -> None:
        if self.limits is not None:
            _check_possible(self.stated_mean, self.stated_sd, self.limits)

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        """Whether all the mass is on separate values."""
        if self.stated_sd is None:
            return super().discrete
        return self.limits is not None and self.limits.discrete

    def check_within(self, support: Support) -> None:
        if self.limits != support:
            super().check_within(support)

    def on(self, support: Support, open_tails: bool = False) -> Belief:
        limits = settled(self.limits, support)
        return self if limits == self.limits else replace(self, limits=limits)

    @property
    def is_only_a_mean(self) -> bool:
        return self.stated_sd is None

    @cached_property
    def inner(self) -> Belief:
        mean, sd, limits = self.stated_mean, self.stated_sd, self.limits or Support()
        low, high = limits.low, limits.high
        _check_possible(mean, sd, limits)
        unbounded = not (isfinite(low) or isfinite(high))
        if sd is None and (unbounded or mean in (low, high)):
            return _either_side(mean) if limits.discrete else Atoms(np.array([mean]), np.ones(1))
        if sd and unbounded and not limits.discrete:
            return ScoreCurve(np.array([0.0, 1.0]), np.array([mean, mean + sd]), low, high)
        if limits.discrete and (high - low == 1 or (sd and isclose(sd, _least_sd(mean)))):
            return _either_side(mean)
        if isfinite(low) != isfinite(high) and (found := _one_sided(mean, sd, limits)):
            return found
        return listed_if_few(greatest_entropy(limits, mean, sd))

    def mean(self) -> float:
        return self.stated_mean

    def var(self) -> float:
        return super().var() if self.stated_sd is None else self.stated_sd**2

    def describe(self) -> str:
        sd = "" if self.stated_sd is None else f", sd={self.stated_sd:.12g}"
        return f"mean={self.stated_mean:.12g}{sd}"


def _least_sd(mean: float) -> float:
    """Return the least sd of whole numbers with this mean."""
    return sqrt(mean % 1 * (1 - mean % 1))


def _either_side(mean: float) -> Atoms:
    return Atoms.of(np.array([mean // 1, mean // 1 + 1]), np.array([1 - mean % 1, mean % 1]))


def _check_possible(mean: float, sd: float | None, limits: Support) -> None:
    at_an_end = limits.discrete and sd is None and mean in (limits.low, limits.high)
    if not (limits.low < mean < limits.high or at_an_end):
        hint = f" For {mean:g}%, write {mean / 100:g}." if limits.high == 1 < mean < 100 else ""
        raise InputError(
            f"The belief's mean is {mean:g}, but it must lie inside the support, {limits}.{hint}"
        )
    if sd is None:
        return
    least = _least_sd(mean) if limits.discrete else 1e-14 * abs(mean)
    most = sqrt((mean - limits.low) * (limits.high - mean))
    if not (least < sd < most or isclose(sd, least)):
        allowed = f"exceed {least:g}" if most == inf else f"lie between {least:g} and {most:g}"
        if least == most:
            allowed = f"be {most:g}, so give the mean alone"
        raise InputError(
            f"No distribution on {limits} has mean {mean:g} and sd {sd:g}. With that mean, the "
            f"sd must {allowed}."
        )


def _one_sided(mean: float, sd: float | None, limits: Support) -> Belief | None:
    """Return the belief on a half-line, unless it is narrower than the exponential."""
    origin = limits.low if isfinite(limits.low) else limits.high
    distance = abs(mean - origin)
    widest = sqrt(distance * (distance + limits.discrete))
    if sd is None or isclose(sd, widest):
        if not limits.discrete:
            return Exponential(origin, mean - origin)
        direction = copysign(1, mean - origin)  # A rounded exponential is geometric.
        return Rounded(Exponential(origin - direction / 2, direction / log1p(1 / distance)))
    if sd < widest:
        return None
    name = "negative binomial" if limits.discrete else "gamma"
    problem = (
        f"On {limits}, no distribution with mean {mean:g} has greatest entropy once the sd "
        f"exceeds {widest:g}, and it is {sd:g}."
    )
    if mean < origin:
        raise InputError(f"{problem} Give quantiles or a distribution instead.")
    warn(f"{problem} The belief is the {name} distribution with that mean and sd.")
    from scipy import stats

    if limits.discrete:
        size = distance**2 / (sd**2 - distance)
        return Wrapped(stats.nbinom(size, distance / sd**2, loc=origin))
    return Wrapped(stats.gamma((distance / sd) ** 2, loc=origin, scale=sd**2 / distance))


def from_moments(
    mean: float,
    sd: float | None = None,
    support: Range = None,
    *,
    discrete: bool = False,
    complete: bool = True,
) -> Belief:
    """Return a belief with the given mean and standard deviation.

    Used with a family, it is the member that has them. Otherwise it has the greatest entropy: a
    normal on the whole line and a truncated normal on a half-line. There, none exists that is
    wider than the exponential, so a wider one is a gamma (for counts, a negative binomial), with
    a warning.

    Parameters
    ----------
    mean, sd : float
        Without `sd`, only the mean is held: on a half-line, that gives an exponential.
    support : (low, high), optional
        Left out, it is that of the family that the belief is used with; until then, the line.
    discrete : bool
        Whether the belief is on the integers, by default from 0 up. A count family implies it.
    complete : bool
        False declares the shape of greatest entropy to be the whole belief, whatever the family.

    Examples
    --------
    >>> life = from_moments(90, 60, support=(0, np.inf))
    >>> round(life.expect(lambda x: (x - 90) ** 2) ** 0.5, 6), life.cdf(0)
    (60.0, 0.0)
    """
    spread = None if sd is None else number(sd, "The belief's sd")
    if spread is not None and spread <= 0:
        raise InputError(f"The belief's sd must be positive, but is {spread:g}.")
    limits = read_range(support, discrete)
    return Moments(number(mean, "The belief's mean"), spread, limits, flag(complete, "complete"))
