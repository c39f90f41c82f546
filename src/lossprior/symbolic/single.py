"""Generated NumPy code in single precision, where exp and log are three or four times faster.

These forms are good to about 1e-7 of their size. Some overflow sooner than the stable ones, so a
caller works out afresh whatever is not finite.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from math import pi
from types import FunctionType
from typing import Any

import numpy as np
from scipy import special

_DEGREE = 9  # Of the polynomial in `log_normal_cdf`; its error is then near 1e-7.


def log1p(z: Any) -> Any:
    """Return log(1 + z), with the sum's rounding put back; NumPy's own is ten times slower."""
    whole = 1 + z
    return np.log(whole) + (z - (whole - 1)) / whole


def softplus(z: Any) -> Any:
    """Return log(1 + exp(z)), for z up to 88."""
    return log1p(np.exp(z))


def log_add(a: Any, b: Any) -> Any:
    """Return log(exp(a) + exp(b))."""
    return np.maximum(a, b) + np.log(1 + np.exp(-np.abs(a - b)))


def _stirling_remainder(a: Any) -> Any:
    r = 1 / (a * a)
    return (1 / 12 - r * (1 / 360 - r / 1260)) / a


def log_beta(a: Any, b: Any) -> Any:
    """Return the log of the beta function, by Stirling's series at a + 3 and b + 3."""
    first, second, s = a + 3, b + 3, a + b
    total = first + second
    steps = s * (s + 1) * (s + 2) / (a * (a + 1) * (a + 2))
    steps *= (s + 3) * (s + 4) * (s + 5) / (b * (b + 1) * (b + 2))
    series = _stirling_remainder(first) + _stirling_remainder(second) - _stirling_remainder(total)
    shares = (a + 2.5) * np.log(first / total) + (b + 2.5) * np.log(second / total)
    return shares + (series + np.log(steps * np.sqrt(2 * pi / total)))


@cache
def _tail_coefficients() -> list[float]:
    """Return log(Φ(-z) / t) + z² / 2 as a polynomial in t - 1/2, where t = 3 / (3 + z)."""
    t = (1 + np.polynomial.chebyshev.chebpts1(_DEGREE + 1)) / 2
    values = np.log(special.erfcx((3 / t - 3) / 2**0.5) / (2 * t))
    return list(np.polyfit(t - 0.5, values, _DEGREE).tolist())


def log_normal_cdf(z: Any) -> Any:
    """Return log Φ(z).

    Examples
    --------
    >>> z = np.linspace(-30, 5, 500, dtype=np.float32)
    >>> bool(np.allclose(log_normal_cdf(z), special.log_ndtr(z), rtol=5e-6, atol=0))
    True
    """
    t = 3 / (3 + np.abs(z))
    centred, (first, second, *rest) = t - 0.5, _tail_coefficients()
    log_tail = first * centred + second
    for each in rest:
        log_tail *= centred
        log_tail += each
    log_tail += np.log(t) - z * z / 2
    is_low = z < 0
    return is_low * log_tail + ~is_low * log1p(-np.exp(log_tail))


_FORMS = {each.__name__: each for each in (log1p, softplus, log_add, log_beta, log_normal_cdf)}


@lru_cache(maxsize=256)
def in_single(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function from `compiled` with these forms in place of the stable ones."""
    return FunctionType(function.__code__, function.__globals__ | _FORMS)


def is_compiled(function: Callable[..., Any]) -> bool:
    """Say whether a function came from `compiled`."""
    return isinstance(function, FunctionType) and function.__globals__.get("function") is function
