"""Pick a regression's solution."""

from lossprior.errors import InputError
from lossprior.inference.regression.conjugate import ConjugateSolution, is_conjugate
from lossprior.inference.regression.posterior import RegressionSolution
from lossprior.numerics.sampling import check_method
from lossprior.priors.construction import Settings
from lossprior.priors.regression.construction import RegressionPrior


def solve(prior: RegressionPrior, settings: Settings) -> RegressionSolution:
    """Return the closed form if there is one, and no method is asked for; else a sampled one."""
    check_method(settings.method)
    if settings.device not in (None, "cpu"):
        raise InputError(f"A regression runs on device='cpu', not {settings.device!r}.")
    is_closed = settings.method is None and is_conjugate(prior)
    return (ConjugateSolution if is_closed else RegressionSolution)(prior, settings)
