"""Standard quantiles that depend on one shape and have no formula, at many shapes at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from lossprior.numerics.interpolation.chebyshev import at_many
from lossprior.symbolic import functions as fn
from lossprior.symbolic.stable import mended

Quantile = Callable[[Any, Any, Any], Any]
"""From the shape, and the log chances below and above."""

_MANY = 1000  # Distinct shapes, as draws have and a grid has not; these are interpolated.
_TOLERANCE = 1e-11


def across_shapes(quantile: Quantile) -> Quantile:
    """Return a function that is quick for one level, or a row of them, at a column of shapes."""

    def at(shape: Any, log_p: Any, log_q: Any) -> Any:
        size, levels = np.broadcast(shape, log_p, log_q).shape, np.broadcast(log_p, log_q)
        is_crossed = not levels.ndim or (levels.ndim == 1 and np.shape(shape)[-1:] == (1,))
        if not is_crossed or np.size(shape) < 2:
            return quantile(shape, log_p, log_q)
        log_p, log_q = (each.reshape(-1, 1) for each in np.broadcast_arrays(log_p, log_q))
        distinct, places = np.unique(np.ravel(shape), return_inverse=True)
        if len(distinct) < _MANY:
            return quantile(distinct, log_p, log_q).T[places].reshape(size)
        table = at_many(
            lambda y: quantile(np.sinh(y), log_p, log_q),
            np.arcsinh(distinct),
            lambda values: _TOLERANCE * (1 + np.abs(values).min(-1)),
        )
        return table.T[places].reshape(size)

    return at


def _student_t_quantile(df: Any, log_p: Any, log_q: Any) -> Any:
    lower = special.stdtrit(df, np.exp(np.minimum(log_p, log_q)))
    return np.where(log_p < log_q, lower, -lower)


def log_gamma_quantile(a: Any, log_p: Any, log_q: Any) -> Any:
    """Return the log of the unit-rate gamma quantile."""
    lower = special.gammaincinv(a, np.exp(log_p))
    quantile = mended(lower, special.gammainccinv, log_q < -5, a, np.exp(log_q))
    near_zero = (log_p + special.gammaln(a + 1)) / a
    return np.where(near_zero < -40, near_zero, np.log(quantile))


fn.special_function("student_t_quantile", across_shapes(_student_t_quantile))
fn.special_function("log_gamma_quantile", across_shapes(log_gamma_quantile))
