"""Pick the engine for a construction."""

from importlib import import_module

from lossprior.inference.solution import Posterior
from lossprior.priors.construction import Construction, Settings

# Engines are named, not imported, so that a fit loads only the libraries that it uses. Each module
# has `solve(construction, settings)`, which refuses settings that it cannot honour.
_ENGINES = {
    "CategoricalPrior": "lossprior.inference.exact.categorical",
    "FinitePrior": "lossprior.inference.exact.finite",
    "HierarchyPrior": "lossprior.inference.hierarchy.posterior",
    "MixturePrior": "lossprior.inference.mixture.solution",
    "NormalVectorPrior": "lossprior.inference.exact.multivariate_normal",
    "RegressionPrior": "lossprior.inference.regression.solve",
    "SamplePrior": "lossprior.inference.sample.target",
}


def solve(construction: Construction, settings: Settings) -> Posterior:
    """Return the construction's distribution. Nothing is computed until it is asked for."""
    return import_module(_ENGINES[type(construction).__name__]).solve(construction, settings)
