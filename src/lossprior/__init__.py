"""Bayesian priors from a belief about one observation."""

from lossprior.errors import ConvergenceError, ImproperError, InputError, LosspriorWarning

__version__ = "0.1.0"

__all__ = ["ConvergenceError", "ImproperError", "InputError", "LosspriorWarning"]
