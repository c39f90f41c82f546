"""A family at given parameter values, as a distribution with SciPy's method names."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from lossprior.catalogue.form import Form
from lossprior.catalogue.kernels import kernels
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, draws_shape, floats, plain
from lossprior.numerics.distributions.support import BINARY
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.symbolic.domains import Coordinates

_BRIEF: Any = {"float_kind": "{:.8g}".format}
_STEP = 0.2
_STEPS = _STEP * np.arange(-15, 17)
_MOST_TERMS = 10_000
_quietly = np.errstate(all="ignore")


class Lifetime(Univariate):
    """A distribution with the measures of reliability and survival analysis."""

    @abstractmethod
    def logsf(self, x: ArrayLike) -> Any:
        """Return the log of `sf`."""

    @_quietly
    def hazard(self, t: ArrayLike) -> Any:
        """Return the rate of failure at `t` among those left; for counts, the chance of it."""
        return plain(np.exp(self.logpdf(t) - self.logsf(floats(t) - self.discrete)))

    @_quietly
    def rmst(self, t: ArrayLike) -> Any:
        """Return the restricted mean survival time: the mean of the lesser of a life and `t`."""
        t = floats(t)
        if not np.isfinite(t).all():
            raise InputError(f"rmst needs a finite time, not {t}. With no limit, use mean.")
        if not self.discrete:
            left = self._sf(t)
            return plain(t * left + self._partial_mean(t, self._cdf(t), left))
        low = np.min(self.support()[0])
        if not t.max() - low <= _MOST_TERMS:
            raise InputError(f"For counts, rmst reaches {_MOST_TERMS:,} past the least of them.")
        steps = np.arange(low, t.max())
        terms = (np.clip(t - each, 0, 1) * self.sf(each) for each in steps)
        return plain(sum(terms, np.minimum(t, low) + 0 * self._sf(t)))

    def _partial_mean(self, t: Floats, below: Any, above: Any) -> Floats:
        """Return the integral of x up to `t`, which has these chances on either side.

        It runs over the probability, and so suits a member of any scale and shape. The rule is
        tanh-sinh (Takahasi and Mori 1974, Publ. RIMS 9), which bears a singular end.
        """
        total: Any = 0.0
        for logit, weight in zip(np.pi * np.sinh(_STEPS), np.cosh(_STEPS), strict=True):
            share, rest = expit(logit), expit(-logit)
            lower, upper = floats(below * share), floats(above + below * rest)
            is_lower = lower < 1 - 1e-6  # Nearer to 1, only the upper tail keeps its digits.
            x = self._ppf(lower)
            x = x if is_lower.all() else np.where(is_lower, x, self._isf(np.minimum(upper, 1)))
            total = total + np.pi * _STEP * weight * share * rest * np.fmin(x, t)
        return np.where(below > 0, below * total, 0.0)


class Distribution(Lifetime):
    """One distribution for each entry of the coordinates `u`, which any unset constants follow.

    A mean or variance whose integral diverges is infinite, so that it can still be ranked.
    """

    def __init__(self, family: Form, u: Coordinates) -> None:
        self.family = family
        self.u = list(u)
        self.discrete = family.discrete

    def __repr__(self) -> str:
        values = ", ".join(
            f"{name}={np.array2string(np.array(value), formatter=_BRIEF)}"
            for name, value in self.parameters.items()
        )
        return f"{self.family.name}({values})"

    @property
    @_quietly
    def parameters(self) -> dict[str, Any]:
        """The value of each parameter, the fixed ones included."""
        values = map(plain, np.broadcast_arrays(*self.family.values(self.u)))
        return dict(zip(self.family.names, values, strict=True)) | self.family.fixed

    def _log_density(self, x: Floats) -> Floats:
        return kernels(self.family).log_density(x, self.u)

    @_quietly
    def logcdf(self, x: ArrayLike) -> Any:
        """Return the log of `cdf`."""
        return plain(kernels(self.family).log_cdf(floats(x), self.u))

    @_quietly
    def logsf(self, x: ArrayLike) -> Any:
        """Return the log of `sf`."""
        return plain(kernels(self.family).log_sf(floats(x), self.u))

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return np.exp(self.logsf(x) if upper else self.logcdf(x))

    def _point(self, q: Floats, upper: bool) -> Floats:
        logs = (np.log1p(-q), np.log(q)) if upper else (np.log(q), np.log1p(-q))
        return kernels(self.family).quantile(*logs, self.u)

    @_quietly
    def support(self) -> tuple[Any, Any]:
        *ends, _ = np.broadcast_arrays(*self.family.bounds(self.u), sum(self.u))
        return plain(floats(ends[0])), plain(floats(ends[1]))

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        entries = np.broadcast_shapes(*map(np.shape, self.u))
        shape = draws_shape(shape, entries)
        support = self.family.support
        if support == BINARY or (support.discrete and self.family.declaration.partition):
            chance = rng.random(shape)  # With so few levels, there is nothing to solve for.
            return floats(sum(chance > self._cdf(floats(k)) for k in range(int(support.high))))
        return super()._draw(shape, rng)

    def _partial_mean(self, t: Floats, below: Any, above: Any) -> Floats:
        if (intervals := self.family.declaration.partition) is None:
            return super()._partial_mean(t, below, above)
        rates = dict(zip(self.family.names, self.family.values(self.u), strict=True))
        rates = {
            name: (rates | self.family.fixed)[name] for name in self.family.declaration.parameters
        }
        return intervals.restricted_mean(t, [*rates.values()]) - t.clip(0) * above

    @_quietly
    def mean(self) -> Any:
        return plain(kernels(self.family).mean(self.u))

    @_quietly
    def var(self) -> Any:
        return plain(kernels(self.family).variance(self.u))
