"""Bayesian priors from a belief about one observation."""

from lossprior.analysis.decisions import decide
from lossprior.analysis.dirichlet import DirichletProcess
from lossprior.api import scores
from lossprior.api.loss_matching import jeffreys, loss_matching
from lossprior.api.prior import Prior
from lossprior.api.score_prior import score_prior
from lossprior.beliefs.convert import pool
from lossprior.beliefs.histogram import from_histogram
from lossprior.beliefs.moments import from_moments
from lossprior.beliefs.quantiles import from_quantiles
from lossprior.catalogue.exponential import ExponentialFamily
from lossprior.catalogue.family import Family
from lossprior.catalogue.lookup import families, family
from lossprior.errors import ConvergenceError, ImproperError, InputError, LosspriorWarning

__version__ = "0.1.0"

__all__ = [
    "ConvergenceError",
    "DirichletProcess",
    "ExponentialFamily",
    "Family",
    "ImproperError",
    "InputError",
    "LosspriorWarning",
    "Prior",
    "decide",
    "families",
    "family",
    "from_histogram",
    "from_moments",
    "from_quantiles",
    "jeffreys",
    "loss_matching",
    "pool",
    "score_prior",
    "scores",
]
