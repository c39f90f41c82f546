"""Pick a regression's solution."""

from lossprior.errors import InputError, unknown
from lossprior.inference.regression.confined import ConfinedSolution, is_confined
from lossprior.inference.regression.conjugate import ConjugateSolution, is_conjugate
from lossprior.inference.regression.posterior import RegressionSolution
from lossprior.numerics.sampling import METHODS
from lossprior.priors.construction import Settings
from lossprior.priors.regression.construction import RegressionPrior


def solve(prior: RegressionPrior, settings: Settings) -> RegressionSolution:
    """Return the closed form if there is one, and no method is asked for; else a sampled one."""
    methods = ("quadrature", *METHODS)
    if settings.method is not None and settings.method not in methods:
        raise unknown("method for a regression", settings.method, methods)
    if settings.method == "quadrature" and len(prior.names) > 3:
        raise InputError(
            f"Quadrature takes up to three parameters, not {len(prior.names)}. Leave method out."
        )
    if settings.device not in (None, "cpu"):
        raise InputError(f"A regression runs on device='cpu', not {settings.device!r}.")
    if is_confined(prior):
        return ConfinedSolution(prior, settings)
    is_closed = settings.method is None and is_conjugate(prior)
    return (ConjugateSolution if is_closed else RegressionSolution)(prior, settings)
