"""Generated NumPy code, run unchanged against JAX's arrays. Only the GPU path imports this."""

from collections.abc import Callable
from functools import cache, lru_cache
from types import FunctionType, SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special

from lossprior.symbolic import stable
from lossprior.symbolic.single import is_compiled

# The stable forms that neither index by a mask nor need a special function that JAX lacks.
_PORTABLE = (
    *("softplus", "log1mexp", "log1mexp_exp", "log1p_ratio", "expm1_ratio"),
    *("log_rising", "log_beta", "trigamma_excess", "_stirling_remainder"),
)


@cache
def _namespace() -> dict[str, Any]:
    """Return the names that generated code uses, each with its meaning in JAX."""
    special = jax.scipy.special
    # A traced mask has no value yet, so a shortcut for one that is all false is never taken;
    # nor is one that picks out some of many values.
    traced = SimpleNamespace(**vars(jnp) | {"any": lambda mask: True, "size": lambda values: 0})
    within = vars(stable) | {"np": traced, "special": special, "log_gamma": special.gammaln}
    within |= {name: FunctionType(getattr(stable, name).__code__, within) for name in _PORTABLE}
    return {name: within[name] for name in _PORTABLE} | {
        "numpy": jnp,
        "scipy": jax.scipy,
        "loggamma": special.gammaln,
        "log_add": jnp.logaddexp,
        "log1p": jnp.log1p,
        "expm1": jnp.expm1,
        "log_normal_cdf": special.log_ndtr,
    }


@lru_cache(maxsize=256)
def jitted(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """Return a function from `compiled` under JAX; None for any other, or if JAX lacks a part."""
    namespace = _namespace()
    if not is_compiled(function):
        return None
    known = {*namespace, "special", *dir(jnp), *dir(jax.scipy.special)}
    missing = set(function.__globals__) - set(namespace)
    if not set(function.__code__.co_names) <= known - missing:
        return None
    return jax.jit(FunctionType(function.__code__, dict(namespace)))
