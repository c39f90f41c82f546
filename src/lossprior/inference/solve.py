"""Pick the engine for a construction."""

from importlib import import_module

from lossprior.inference.solution import Solution
from lossprior.priors.construction import Construction, Settings

# Engines are named, not imported, so that a fit loads only the libraries that it uses. Each module
# has `solve(construction, settings)`, which refuses settings that it cannot honour.
_ENGINES = {
    "CategoricalPrior": "lossprior.inference.categorical",
    "FinitePrior": "lossprior.inference.finite",
    "HierarchyPrior": "lossprior.inference.hierarchy.posterior",
    "MixturePrior": "lossprior.inference.mixture.solution",
    "NormalVectorPrior": "lossprior.inference.multivariate_normal",
    "RegressionPrior": "lossprior.inference.regression.engine",
    "SamplePrior": "lossprior.inference.sample_target",
}


def solve(construction: Construction, settings: Settings) -> Solution:
    """Return the construction's distribution. Nothing is computed until it is asked for."""
    return import_module(_ENGINES[type(construction).__name__]).solve(construction, settings)
