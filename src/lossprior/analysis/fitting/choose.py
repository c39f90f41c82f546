"""Pick the way to find a construction's best fit."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, cast

from lossprior.analysis.fitting.base import Fit
from lossprior.errors import ImproperError, InputError
from lossprior.inference.solution import Posterior
from lossprior.inference.solve import solve
from lossprior.priors.construction import Construction, Settings

# Named, not imported, so that a fit loads only its own kind.
_FITS = {
    "CategoricalPrior": "vector:CategoricalFit",
    "HierarchyPrior": "hierarchy:HierarchyFit",
    "NormalVectorPrior": "vector:NormalVectorFit",
    "RegressionPrior": "regression:RegressionFit",
    "SamplePrior": "one_sample:SampleFit",
}


def best_fit(
    construction: Construction, rough: bool = False, near: Mapping[str, float] | None = None
) -> Fit:
    """Return the minimiser of the expected loss; a `rough` one is quick, and may give up.

    A regression's search may start `near` it.
    """
    if not construction.prior_sample_size + construction.n:
        raise ImproperError("There are no data and no belief to fit. Add either.")
    if name := _FITS.get(type(construction).__name__):
        return resolve_name(f"{__package__}.{name}")(construction, rough, *[near] * bool(near))
    raise InputError("This needs a best fit, which is not found on a finite set of candidates.")


def without_chains(prior: Construction) -> Posterior:
    """Return a solution that raises `ConvergenceError` where it would otherwise run long chains."""
    if not prior.is_regression:
        return solve(prior, Settings())
    from lossprior.inference.regression.conjugate import is_conjugate

    return solve(prior, Settings(None if is_conjugate(cast(Any, prior)) else "importance"))
