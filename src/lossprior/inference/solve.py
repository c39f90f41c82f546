"""Pick the engine for a construction."""

from functools import cache
from pkgutil import resolve_name

from lossprior.inference.solution import Posterior
from lossprior.priors.construction import Construction, Settings

# Engines are named, not imported, so that a fit loads only the libraries that it uses. Each
# has `solve(construction, settings)`, which refuses settings that it cannot honour.
_ENGINES = {
    "CategoricalPrior": "lossprior.inference.exact.categorical:DirichletPosterior",
    "FinitePrior": "lossprior.inference.exact.finite:FinitePosterior",
    "HierarchyPrior": "lossprior.inference.hierarchy.posterior",
    "MixturePrior": "lossprior.inference.mixture.solution",
    "NormalVectorPrior": "lossprior.inference.exact.multivariate_normal:InverseWishartPosterior",
    "RegressionPrior": "lossprior.inference.regression.solve",
    "SamplePrior": "lossprior.inference.sample.solve",
}

_loaded = cache(resolve_name)


def solve(construction: Construction, settings: Settings) -> Posterior:
    """Return the construction's distribution. Nothing is computed until it is asked for."""
    return _loaded(_ENGINES[type(construction).__name__]).solve(construction, settings)
