from .analysis.decisions import decide
from .analysis.dirichlet import DirichletProcess
from .api import scores
from .api.comparison import compare
from .api.conflict import conflict
from .api.coverage import coverage
from .api.families import families, family
from .api.loss_matching import jeffreys, loss_matching
from .api.objective import (
    hartigan,
    kullback_risk,
    maximum_entropy,
    min_kl,
    probability_matching,
    reference,
    uniform,
)
from .api.prior import Prior
from .api.saving import load
from .api.score_prior import score_prior
from .api.sensitivity import sensitivity
from .api.stated_prior import prior
from .beliefs.convert import pool
from .beliefs.histogram import from_histogram
from .beliefs.moments import from_moments
from .beliefs.quantiles import from_quantiles
from .catalogue.exponential import ExponentialFamily
from .catalogue.family import Family
from .errors import ConvergenceError, ImproperError, InputError, LosspriorWarning
from .models.regression.model import Regression

__version__: str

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
