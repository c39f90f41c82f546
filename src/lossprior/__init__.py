"""Bayesian priors from a belief about one observation."""

from lossprior.analysis.decisions import decide
from lossprior.analysis.dirichlet import DirichletProcess
from lossprior.api import scores
from lossprior.api.comparison import compare
from lossprior.api.conflict import conflict
from lossprior.api.coverage import coverage
from lossprior.api.families import families, family
from lossprior.api.loss_matching import jeffreys, loss_matching
from lossprior.api.objective import (
    hartigan,
    kullback_risk,
    maximum_entropy,
    min_kl,
    probability_matching,
    reference,
    uniform,
)
from lossprior.api.prior import Prior
from lossprior.api.saving import load
from lossprior.api.score_prior import score_prior
from lossprior.api.sensitivity import sensitivity
from lossprior.api.stated_prior import prior
from lossprior.beliefs.convert import pool
from lossprior.beliefs.histogram import from_histogram
from lossprior.beliefs.moments import from_moments
from lossprior.beliefs.quantiles import from_quantiles
from lossprior.catalogue.exponential import ExponentialFamily
from lossprior.catalogue.family import Family
from lossprior.errors import ConvergenceError, ImproperError, InputError, LosspriorWarning
from lossprior.models.regression.model import Regression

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
    "Regression",
    "compare",
    "conflict",
    "coverage",
    "decide",
    "families",
    "family",
    "from_histogram",
    "from_moments",
    "from_quantiles",
    "hartigan",
    "jeffreys",
    "kullback_risk",
    "load",
    "loss_matching",
    "maximum_entropy",
    "min_kl",
    "pool",
    "prior",
    "probability_matching",
    "reference",
    "score_prior",
    "scores",
    "sensitivity",
    "uniform",
]
