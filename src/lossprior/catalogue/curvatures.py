"""Pieces of the built-in families' information that cancel or have no closed form."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import sympy as sp
from numpy.polynomial import chebyshev
from scipy import special

from lossprior.symbolic import stable
from lossprior.symbolic.functions import special_function


def _student_t_df(df: Any) -> Any:
    """Return four times the information on df that is left once the scale is known."""
    direct = stable.trigamma_excess(df / 2) - stable.trigamma_excess((df + 1) / 2)
    direct = direct - 4 / (df * (df + 1) ** 2)
    series = [38, 276, 30, -60, 22, -12, 14, -12, 6, 0, 0, 0, 0]
    return stable.mended(direct, lambda large: np.polyval(series, 1 / large), df > 50, df)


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
_BLOCK = 300  # Entries whose nodes fit in the cache together.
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
    """Return `_log_size_information` a few entries at a time, since each has many nodes."""
    log_size, log_odds = np.broadcast_arrays(log_size, log_odds)
    if log_size.size <= _BLOCK:
        return _log_size_information(log_size, log_odds)
    blocks = (
        np.array_split(each.ravel(), 1 + each.size // _BLOCK) for each in (log_size, log_odds)
    )
    return np.concatenate(list(map(_log_size_information, *blocks))).reshape(log_size.shape)


def _along_rows(log_size: Any, log_odds: Any) -> Any:
    """Return the same; where many rows share a size, from Chebyshev points between their odds.

    Its singularities lie π off the real line, so 8 points for each unit of half the range, and a
    few more, give 12 digits (Trefethen 2013, Approximation Theory and Approximation Practice, 8).
    """
    if np.shape(log_size)[-1:] in ((), (1,)) and np.ndim(log_odds) and np.size(log_odds):
        low, high = log_odds.min(-1, keepdims=True), log_odds.max(-1, keepdims=True)
        middle, half = (high + low) / 2, (high - low) / 2 + 1e-3
        if (count := 12 + 8 * half.max()) < log_odds.shape[-1] / 2:
            nodes, to_series = _chebyshev(4 * int(count // 4))
            series = _in_blocks(log_size, middle + half * nodes) @ to_series
            series = np.moveaxis(series, -1, 0)[..., None]
            return chebyshev.chebval((log_odds - middle) / half, series, tensor=False)
    return _in_blocks(log_size, log_odds)


@cache
def _chebyshev(count: int) -> tuple[Any, Any]:
    nodes = chebyshev.chebpts1(count)
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, count - 1)).T


special_function("log_size_information", _along_rows)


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
