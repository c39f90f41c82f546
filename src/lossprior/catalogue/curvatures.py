"""Pieces of the built-in families' information that cancel or have no closed form."""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from lossprior.symbolic import stable
from lossprior.symbolic.functions import special_function


def _student_t_df(df: Any) -> Any:
    """Return four times the information on df that is left once the scale is known."""
    direct = special.zeta(2, df / 2) - special.zeta(2, (df + 1) / 2)
    direct = direct - 2 * (df + 3) / (df * (df + 1) ** 2)
    series = np.polyval([38, 276, 30, -60, 22, -12, 14, -12, 6], 1 / df) / df**4
    return np.where(df > 50, series, direct)


special_function(
    "student_t_df",
    _student_t_df,
    lambda df: sp.trigamma(df / 2) - sp.trigamma((df + 1) / 2) - 2 * (df + 3) / df / (df + 1) ** 2,
    is_positive=True,
)


def _beta_determinant(a: Any, b: Any) -> Any:
    small, large = np.minimum(a, b), np.maximum(a, b)
    total = small + large
    excess = stable.trigamma_excess
    e_small, e_large, e_total = excess(small), excess(large), excess(total)
    # excess(large) - excess(total) cancels when small << large; the midpoint slope does not.
    middle = large + small / 2
    slope = (excess(middle * (1 - 1e-5)) - excess(middle * (1 + 1e-5))) / (2e-5 * middle)
    drop = np.where(small < 1e-5 * large, small * slope, e_large - e_total)
    return (
        e_small * (small / (large * total) + drop)
        + drop / small
        - (e_large / total + e_total / large + e_large * e_total)
    )


special_function(
    "beta_determinant",
    _beta_determinant,
    lambda a, b: (
        sp.trigamma(a) * sp.trigamma(b) - (sp.trigamma(a) + sp.trigamma(b)) * sp.trigamma(a + b)
    ),
    is_positive=True,
)

_STEP, _MOST_STEPS = 0.15, 90
_LOG_TIME = np.arange(-2.6, 40, _STEP)


def _log_size_information(log_size: Any, log_odds: Any) -> Any:
    """Return the log of the negative binomial's information on its size r, given mean / r.

    With q = mean / (mean + r) and s = 1 - exp(-t), it is the integral over t > 0 of
    exp(-r t) (-log(1 - q s) - q s) / s, which sums Fisher's series and has no negative part.
    """
    log_size, log_odds = np.asarray(log_size)[..., None], np.asarray(log_odds)[..., None]
    # The nodes run from well below min(1, 1/r) to 45/r, and are sparser over a very long span.
    span = np.maximum(-log_size, 0) + 5.8
    count = int(min(np.max(np.nan_to_num(span)), _STEP * _MOST_STEPS) / _STEP) + 19
    stretch = np.maximum(span / (_STEP * _MOST_STEPS), 1)
    v = _LOG_TIME[:count] * stretch
    log_t = v - np.exp(-v) - 2 - np.maximum(log_size, 0)
    t = np.exp(log_t)
    s = -np.expm1(-t)
    log_q = -stable.softplus(-log_odds)
    z = np.exp(log_q) * s
    log_rest = np.log1p(-z)
    if (steep := z > 0.99).any():
        terms = (np.broadcast_to(each, z.shape)[steep] for each in (log_q - t, log_q - log_odds))
        log_rest[steep] = np.logaddexp(*terms)
    ratio = np.where(z < 2e-5, 1 / 2 + z / 3, (-log_rest - z) / (z * z))
    weights = np.exp(log_t + log_size - t * np.exp(log_size)) * (1 + np.exp(-v)) * _STEP * stretch
    return np.log(np.einsum("...k,...k", weights * s, ratio)) + (2 * log_q - log_size)[..., 0]


def _in_blocks(log_size: Any, log_odds: Any) -> Any:
    """Return `_log_size_information` a few rows at a time, since each entry has many nodes."""
    shape = np.broadcast_shapes(np.shape(log_size), np.shape(log_odds))
    count = min(prod(shape) // 2000, shape[0] if shape else 0)
    if count < 2:
        return _log_size_information(log_size, log_odds)
    blocks = (
        np.array_split(each, count)
        if np.ndim(each) == len(shape) and len(each) > 1
        else [each] * count
        for each in (log_size, log_odds)
    )
    return np.concatenate(list(map(_log_size_information, *blocks)))


special_function("log_size_information", _in_blocks)


def _gev_piece(name: str, piece: Callable[..., sp.Expr], **assumptions: bool) -> None:
    """Declare a function of the GEV shape that has a removable singularity at 0."""

    def definition(shape: sp.Expr) -> sp.Expr:
        p, g = (1 + shape) ** 2 * sp.gamma(1 + 2 * shape), sp.gamma(2 + shape)
        return piece(shape, p, g, g * (sp.digamma(1 + shape) + (1 + shape) / shape))

    @cache
    def formula() -> Callable[..., Any]:
        shape = sp.Symbol("shape")
        digamma = sp.Function("digamma")
        written = definition(shape).replace(sp.polygamma, lambda _, z: digamma(z))
        return sp.lambdify(shape, written, {"gamma": special.gamma, "digamma": special.psi})

    @cache
    def near_zero() -> Callable[[Any], Any]:
        # An analytic function equals its mean around a circle, on which nothing cancels.
        circle = 0.16 * np.exp(1j * np.pi * (np.arange(12) + 0.5) / 12)
        return np.polynomial.Chebyshev.interpolate(
            lambda shape: formula()(shape[:, None] + circle).real.mean(-1), 13, [-0.06, 0.06]
        )

    def numeric(shape: Any) -> Any:
        return stable.mended(formula()(np.asarray(shape)), near_zero(), np.abs(shape) < 0.06, shape)

    special_function(name, numeric, definition, **assumptions)


# Prescott and Walden (1980), at unit scale.
_REST = 1 - sp.EulerGamma
_gev_piece("gev_loc_scale", lambda k, p, g, q: (g - p) / k)
_gev_piece("gev_loc_shape", lambda k, p, g, q: (p / k - q) / k)
_gev_piece("gev_scale_scale", lambda k, p, g, q: (1 - 2 * g + p) / k**2)
_gev_piece("gev_scale_shape", lambda k, p, g, q: -(_REST + (1 - g) / k - q + p / k) / k**2)
_gev_piece(
    "gev_shape_shape",
    lambda k, p, g, q: (sp.pi**2 / 6 + (_REST + 1 / k) ** 2 - 2 * q / k + p / k**2) / k**2,
)
_gev_piece(
    "gev_determinant",
    lambda k, p, g, q: (
        (sp.pi**2 / 6 * (p - g**2) - (g * (sp.digamma(1 + k) + sp.EulerGamma)) ** 2) / k**4
    ),
    is_positive=True,
)
