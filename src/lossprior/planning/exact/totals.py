"""The distribution of a sample's total, where the variance is a quadratic in the mean.

Such a natural exponential family is normal, Poisson, binomial, negative binomial or gamma, whatever
its name and its parameter, and so is the sum of any number of its observations. The sixth and last
kind, the hyperbolic secant's, is left to simulation.

References
----------
Morris (1982). Natural exponential families with quadratic variance functions. Annals of Statistics
10(1), 65-80.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import inf, sqrt
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from lossprior.catalogue.family import Family
from lossprior.catalogue.member import Distribution
from lossprior.models.summarised import sufficient_powers
from lossprior.symbolic.numpy_code import compiled

_NEGLIGIBLE = 1e-13  # The chance of the totals that `span` leaves out on each side.


@dataclass(frozen=True)
class Total(ABC):
    """The total y, given its expectation m. Both count from the least that they can be.

    `size` is the constant that adds up over observations: the trials, the shape or the variance.
    Callers silence NumPy's warnings.
    """

    size: float
    discrete = True
    low = 0.0

    @property
    def high(self) -> float:
        """The greatest total."""
        return inf

    @property
    def reach(self) -> float:
        """A distance in `score` beyond which a total is negligibly likely."""
        return 8.0

    @abstractmethod
    def score(self, y: Any) -> Any:
        """Return the total on the scale where its sd is about 1, whatever its expectation."""

    @abstractmethod
    def at_score(self, z: Any) -> Any:
        """Invert `score`; beyond an end of the support, return that end."""

    @abstractmethod
    def log_likelihood(self, y: Any, m: Any) -> Any:
        """Return the log-density, short of `log_base`."""

    @abstractmethod
    def log_base(self, y: Any) -> Any:
        """Return the rest of the log mass; for a continuous total, of its score's log-density."""

    @abstractmethod
    def cdf(self, y: Any, m: Any) -> Any:
        """Return the chance of y or less, for y from `low` to below `high`."""

    def span(self, least: float, most: float) -> tuple[float, float]:
        """Return the totals that are at all likely, for expectations in a range."""
        steps = np.append(np.arange(1, self.reach, 0.5), self.reach)
        lower = self.at_score(self.score(least) - steps)
        upper = self.at_score(self.score(most) + steps)
        if self.discrete:
            lower, upper = np.floor(lower), np.ceil(upper)
        n_lower = (self.cdf(lower[:-1], least) > _NEGLIGIBLE).sum()
        n_upper = (self.cdf(upper[:-1], most) < 1 - _NEGLIGIBLE).sum()
        return float(lower[n_lower]), float(upper[n_upper])


class Binomial(Total):
    """With no trials, it is the total of an arm that has no patients left."""

    @property
    def high(self) -> float:
        return self.size

    def _chance(self, m: Any) -> Any:
        return np.clip(m / (self.size or 1), 1e-300, 1 - 1e-16)

    def score(self, y: Any) -> Any:
        return 2 * sqrt(self.size) * np.arcsin(np.sqrt(np.clip(y / (self.size or 1), 0, 1)))

    def at_score(self, z: Any) -> Any:
        return self.size * np.sin(np.clip(z / 2 / sqrt(self.size or 1), 0, np.pi / 2)) ** 2

    def log_likelihood(self, y: Any, m: Any) -> Any:
        p = self._chance(m)
        return y * special.logit(p) + self.size * np.log1p(-p)

    def log_base(self, y: Any) -> Any:
        return -special.betaln(y + 1, self.size - y + 1) - np.log1p(self.size)

    def cdf(self, y: Any, m: Any) -> Any:
        return special.betainc(self.size - y, y + 1, 1 - self._chance(m))


class _Poisson(Total):
    def score(self, y: Any) -> Any:
        return 2 * np.sqrt(y)

    def at_score(self, z: Any) -> Any:
        return np.maximum(z, 0) ** 2 / 4

    def log_likelihood(self, y: Any, m: Any) -> Any:
        return y * np.log(m) - m

    def log_base(self, y: Any) -> Any:
        return -special.gammaln(y + 1)

    def cdf(self, y: Any, m: Any) -> Any:
        return special.gammaincc(y + 1, m)


class _NegativeBinomial(Total):
    @property
    def reach(self) -> float:
        return 8 + 25 / sqrt(self.size)  # One tail falls only exponentially in the score.

    def score(self, y: Any) -> Any:
        return 2 * sqrt(self.size) * np.arcsinh(np.sqrt(y / self.size))

    def at_score(self, z: Any) -> Any:
        return self.size * np.sinh(np.clip(z / 2 / sqrt(self.size), 0, 100)) ** 2

    def log_likelihood(self, y: Any, m: Any) -> Any:
        return -y * np.log1p(self.size / m) - self.size * np.log1p(m / self.size)

    def log_base(self, y: Any) -> Any:
        return -special.betaln(y + 1, self.size) - np.log(y + self.size)

    def cdf(self, y: Any, m: Any) -> Any:
        return special.betainc(self.size, y + 1, self.size / (self.size + m))


class _Gamma(_NegativeBinomial):
    """The limit of many small counts, whose tail it shares."""

    discrete = False

    def score(self, y: Any) -> Any:
        return sqrt(self.size) * np.log(y)

    def at_score(self, z: Any) -> Any:
        return np.exp(np.clip(z / sqrt(self.size), -80, 80))

    def log_likelihood(self, y: Any, m: Any) -> Any:
        return self.size * (np.log(y) - np.log(m) - y / m + 1)

    def log_base(self, y: Any) -> Any:
        return (self.size - 0.5) * np.log(self.size) - self.size - special.gammaln(self.size)

    def cdf(self, y: Any, m: Any) -> Any:
        return special.gammainc(self.size, self.size * y / m)


class _Normal(Total):
    discrete = False
    low = -inf

    def score(self, y: Any) -> Any:
        return y / sqrt(self.size)

    def at_score(self, z: Any) -> Any:
        return z * sqrt(self.size)

    def log_likelihood(self, y: Any, m: Any) -> Any:
        return np.square(y - m) / (-2 * self.size)

    def log_base(self, y: Any) -> Any:
        return -np.log(2 * np.pi) / 2

    def cdf(self, y: Any, m: Any) -> Any:
        return special.ndtr((y - m) / sqrt(self.size))


class Natural(Distribution):
    """A member whose score is linear in x, and so vanishes at its mean. No integral is needed."""

    @np.errstate(all="ignore")
    def mean(self) -> Any:
        return super().mean() if self.family.declaration.mean else _mean_of(self.family)(*self.u)


@lru_cache(maxsize=256)
def _mean_of(family: Family) -> Callable[..., Any]:
    score = family.log_density.diff(*family.symbols)
    at_one, at_two = (score.subs(family.x, x) for x in (1, 2))
    return compiled(family.u, family.stable(sp.simplify(1 - at_one / (at_two - at_one))))


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def total_of(family: Family) -> Callable[[float], Total] | None:
    """Return the function from n to the total's distribution, or None if it is none of these."""
    if len(family.names) != 1 or sufficient_powers(family) != 1:
        return None
    support, members = family.support, Natural(family, family.trial_points)
    m, variances = members.mean() - support.low, members.var()
    kind: type[Total]
    if support.low == -inf:
        kind, sizes = _Normal, variances
    elif not support.discrete:
        kind, sizes = _Gamma, m**2 / variances
    elif np.allclose(variances, m, rtol=1e-7):
        kind, sizes = _Poisson, np.ones(len(m))
    else:
        kind = Binomial if support.high < inf else _NegativeBinomial
        sizes = m**2 / np.abs(variances - m)
    if not np.ptp(sizes) < 1e-6 * sizes[0] or (support.high < inf and kind is not Binomial):
        return None
    size = support.high - support.low if kind is Binomial else float(f"{sizes[0]:.12g}")
    return lambda n: kind(n * size) if n else Binomial(0.0)
