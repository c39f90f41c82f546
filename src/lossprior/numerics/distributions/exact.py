"""The t distribution and the powers of a gamma, as marginals in closed form."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, lgamma, log, pi
from typing import Any

import numpy as np
from scipy import special

from lossprior.numerics.arrays import Floats, draws_shape
from lossprior.numerics.distributions.drawn import existing, moments_below
from lossprior.numerics.distributions.univariate import Univariate

_quietly = np.errstate(all="ignore")


@dataclass(frozen=True, eq=False)
class StudentT(Univariate):
    """A t distribution, which is normal at infinite `df`; or with `raised`, its exponential."""

    df: float
    loc: Any
    scale: Any
    raised: bool = False

    def _score(self, x: Floats) -> Floats:
        return ((np.log(np.maximum(x, 0)) if self.raised else x) - self.loc) / self.scale

    def _log_density(self, x: Floats) -> Floats:
        z, df = self._score(x), self.df
        if df == inf:
            value = -(z**2) / 2 - log(2 * pi) / 2
        else:
            value = -special.betaln(df / 2, 0.5) - log(df) / 2 - (df + 1) / 2 * np.log1p(z**2 / df)
        value = value - np.log(self.scale)
        return np.where(x <= 0, -inf, value - np.log(x)) if self.raised else value

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return special.stdtr(self.df, -self._score(x) if upper else self._score(x))

    def _point(self, q: Floats, upper: bool) -> Floats:
        z = np.where((q == 0) | (q == 1), (q - 0.5) * inf, special.stdtrit(self.df, q))
        value = self.loc + self.scale * (-z if upper else z)
        return np.exp(value) if self.raised else value

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return super()._draw(draws_shape(shape, np.shape(self.loc)), rng)

    @cached_property
    @_quietly
    def _moments(self) -> tuple[Any, Any]:
        if not self.raised:
            variance = np.divide(self.scale**2, 1 - 2 / self.df)
            return existing(self.loc, variance, moments_below(self.df))
        mean = np.exp(self.loc + self.scale**2 / 2)
        return existing(mean, mean**2 * np.expm1(self.scale**2), 2 * (self.df == inf))

    def mean(self) -> Any:
        return self._moments[0]

    def var(self) -> Any:
        return self._moments[1]


@dataclass(frozen=True, eq=False)
class GammaPower(Univariate):
    """G to the `power`, where G has a gamma distribution."""

    shape: float
    rate: float
    power: float

    def _standard(self, x: Floats) -> Floats:
        return self.rate * np.maximum(x, 0) ** (1 / self.power)

    def _density(self, x: Floats) -> Floats:
        g = self._standard(x)
        value = np.exp(self.shape * np.log(g) - g - lgamma(self.shape)) / abs(self.power) / x
        return np.where((x <= 0) | np.isinf(x) | np.isinf(g), 0.0, value)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        tail = special.gammainc if upper == (self.power < 0) else special.gammaincc
        return tail(self.shape, self._standard(x))

    def _point(self, q: Floats, upper: bool) -> Floats:
        inverse = special.gammaincinv if upper == (self.power < 0) else special.gammainccinv
        return (inverse(self.shape, q) / self.rate) ** self.power

    def _moment(self, order: int) -> float:
        power = order * self.power
        if self.shape + power <= 1e-9:
            return np.nan
        return float(special.poch(self.shape, power) / self.rate**power)

    def mean(self) -> float:
        return self._moment(1)

    def var(self) -> float:
        return self._moment(2) - self._moment(1) ** 2
