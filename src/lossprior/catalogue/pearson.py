"""The functions in which Pearson's type III passes smoothly through the normal, at zero skew.

With skew g it is a gamma of shape 4/g², moved and stretched, and reflected if g is negative.
"""

from functools import cache, partial
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from lossprior.catalogue.shape_quantiles import across_shapes, log_gamma_quantile
from lossprior.symbolic import functions as fn
from lossprior.symbolic import stable
from lossprior.symbolic.numpy_code import compiled

# Below this skew, Wilson and Hilferty's (1931) cube root is good to 1e-8, and the incomplete
# gamma function is slow.
_NEARLY_NORMAL = 3e-3
_SERIES = 0.03  # Below it, each power series here is good to rounding.


def _by_series(name: str, formula: Any, definition: Any, coefficients: Any) -> Any:
    """Declare a function whose formula cancels near 0; the coefficients rise in power."""
    series = np.polynomial.Polynomial(coefficients)

    def numeric(t: Any) -> Any:
        t = np.asarray(t, dtype=np.float64)
        return stable.mended(formula(t), series, np.abs(t) < _SERIES, t)

    def written(t: sp.Expr) -> sp.Expr:
        near = sum(each * t**k for k, each in enumerate(coefficients))
        return sp.Piecewise((near, t**2 < _SERIES**2), (definition(t), True))

    @cache
    def slope() -> Any:
        t = sp.Dummy(real=True)
        rate = fn.in_plain_functions(definition(t)).diff(t)
        return _by_series(
            f"{name}_slope", compiled([t], rate), sp.Lambda(t, rate), series.deriv().coef
        )

    return fn.special_function(name, numeric, written, fdiff=lambda self, _=1: slope()(*self.args))


_by_series(
    "log1p_rest",
    lambda t: (np.log1p(t) / t - 1) / t,
    lambda t: (fn.log1p(t) - t) / t**2,
    [(-1) ** (k + 1) / (k + 2) for k in range(10)],
)
# The rest of Stirling's formula, and of the trigamma function's series, at the shape 1/r.
_by_series(
    "stirling_rest",
    lambda r: special.gammaln(1 / r) + (1 / r - 0.5) * np.log(r) + 1 / r - np.log(2 * np.pi) / 2,
    lambda r: sp.loggamma(1 / r) + (2 / r - 1) * sp.log(r) / 2 + 1 / r - sp.log(2 * sp.pi) / 2,
    [0, 1 / 12, 0, -1 / 360, 0, 1 / 1260, 0, -1 / 1680],
)
_by_series(
    "trigamma_rest",
    lambda r: (stable.trigamma_excess(1 / r) / (r * r) - 0.5) / r,
    lambda r: (fn.trigamma_excess(1 / r) / r**2 - sp.S.Half) / r,
    [1 / 6, 0, -1 / 30, 0, 1 / 42, 0, -1 / 30, 0, 5 / 66],
)


def _exponent(rest: Any, log1p: Any, skew: Any, z: Any) -> Any:
    """Return the terms in z as one: multiplied out, they would cancel near the support's end."""
    return z * (z * rest(skew * z / 2)) - log1p(skew * z / 2)


_REST = fn.SPECIAL["log1p_rest"]
fn.special_function(
    "pearson3_exponent",
    partial(_exponent, _REST.numeric, np.log1p),
    partial(_exponent, _REST, fn.log1p),
)


def _log_cdf(skew: Any, z: Any) -> Any:
    skew, z = np.broadcast_arrays(np.float64(skew), np.float64(z))
    shape, rise = 4 / skew**2, np.log1p(skew * z / 2)
    log_x, found = np.log(shape) + rise, np.full(z.shape, np.nan)
    found = stable.mended(found, stable.log_lower_gamma, skew > _NEARLY_NORMAL, shape, log_x)
    found = stable.mended(found, stable.log_upper_gamma, skew < -_NEARLY_NORMAL, shape, log_x)

    def by_cube_root(skew: Any, z: Any) -> Any:
        root = stable.expm1_ratio(skew / 6, stable.log1p_ratio(skew / 2, z))
        return special.log_ndtr(root + skew / 6)

    return stable.mended(found, by_cube_root, np.abs(skew) <= _NEARLY_NORMAL, skew, z)


def _written_log_cdf(skew: sp.Expr, z: sp.Expr) -> sp.Expr:
    gamma = 4 / skew**2, sp.log(4 / skew**2) + fn.log1p(skew * z / 2)
    return sp.Piecewise(
        (fn.log_lower_gamma(*gamma), skew > _NEARLY_NORMAL),
        (fn.log_upper_gamma(*gamma), skew < -_NEARLY_NORMAL),
        (fn.log_normal_cdf(fn.expm1_ratio(skew / 6, fn.log1p_ratio(skew / 2, z)) + skew / 6), True),
    )


def _quantile(skew: Any, log_p: Any, log_q: Any) -> Any:
    def by_gamma(skew: Any, near: Any, far: Any) -> Any:
        shape = 4 / skew**2
        return 2 / skew * np.expm1(log_gamma_quantile(shape, near, far) - np.log(shape))

    root = np.where(log_p < log_q, special.ndtri_exp(log_p), -special.ndtri_exp(log_q)) - skew / 6
    found = stable.expm1_ratio(skew / 2, stable.log1p_ratio(skew / 6, root))
    found = stable.mended(found, by_gamma, skew > _NEARLY_NORMAL, skew, log_p, log_q)
    return stable.mended(found, by_gamma, skew < -_NEARLY_NORMAL, skew, log_q, log_p)


fn.special_function("log_pearson3_cdf", _log_cdf, _written_log_cdf)
fn.special_function("pearson3_quantile", across_shapes(_quantile))
