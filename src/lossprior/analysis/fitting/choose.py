"""Pick the way to find a construction's best fit."""

from lossprior.analysis.fitting.base import Fit
from lossprior.analysis.fitting.one_sample import SampleFit
from lossprior.analysis.fitting.regression import RegressionFit
from lossprior.analysis.fitting.vector import CategoricalFit, NormalVectorFit
from lossprior.errors import ImproperError, InputError
from lossprior.inference.regression.conjugate import is_conjugate
from lossprior.inference.solution import Solution
from lossprior.inference.solve import solve
from lossprior.priors.categorical import CategoricalPrior
from lossprior.priors.construction import Construction, Settings
from lossprior.priors.multivariate_normal import NormalVectorPrior
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import RegressionPrior


def best_fit(construction: Construction, rough: bool = False) -> Fit:
    """Return the minimiser of the expected loss; a `rough` one is quick, and may give up."""
    if not construction.worth + construction.n:
        raise ImproperError("There are no data and no belief to fit. Add either.")
    if isinstance(construction, SamplePrior):
        return SampleFit(construction, rough)
    if isinstance(construction, RegressionPrior):
        return RegressionFit(construction, rough)
    if isinstance(construction, CategoricalPrior):
        return CategoricalFit(construction)
    if isinstance(construction, NormalVectorPrior):
        return NormalVectorFit(construction)
    raise InputError(
        "This needs a best fit, which lossprior finds for one sample or a regression, but not for "
        "a hierarchy or on a finite set of candidates."
    )


def without_chains(prior: Construction) -> Solution:
    """Return a solution that raises `ConvergenceError` where it would otherwise run long chains."""
    is_sampled = isinstance(prior, RegressionPrior) and not is_conjugate(prior)
    return solve(prior, Settings("importance" if is_sampled else None))
