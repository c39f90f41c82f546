"""Bayesian priors from a belief about one observation."""

from lossprior.beliefs.convert import pool
from lossprior.beliefs.histogram import from_histogram
from lossprior.beliefs.moments import from_moments
from lossprior.beliefs.quantiles import from_quantiles
from lossprior.errors import ConvergenceError, ImproperError, InputError, LosspriorWarning

__version__ = "0.1.0"

__all__ = [
    "ConvergenceError",
    "ImproperError",
    "InputError",
    "LosspriorWarning",
    "from_histogram",
    "from_moments",
    "from_quantiles",
    "pool",
]
