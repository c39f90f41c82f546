"""Pick a regression's solution."""

from dataclasses import replace
from importlib.util import find_spec

from lossprior.errors import InputError, unknown, warn
from lossprior.inference.regression.confined import ConfinedSolution, is_confined
from lossprior.inference.regression.conjugate import ConjugateSolution, is_conjugate
from lossprior.inference.regression.pieces import PiecewiseSolution
from lossprior.inference.regression.posterior import RegressionSolution
from lossprior.numerics.sampling import METHODS
from lossprior.priors.construction import Settings
from lossprior.priors.factor import Factor
from lossprior.priors.regression.construction import RegressionPrior


def _check_gpu(device: str) -> None:
    if device != "gpu":
        raise unknown("device", device, ("cpu", "gpu"))
    if find_spec("jax") is None:
        raise InputError(
            "device='gpu' needs JAX. In the lossprior folder, install it for your card, as in pip "
            "install '.[gpu]' 'jax[cuda13]', or leave device out."
        )
    from lossprior.models.regression.gpu import has_gpu

    if not has_gpu():
        warn("JAX finds no GPU, so device='gpu' runs on the CPU. That is faster without device.")


def solve(prior: RegressionPrior, settings: Settings) -> RegressionSolution:
    """Return the closed form if there is one, and no method is asked for; else a sampled one."""
    methods = ("auto", "quadrature", *METHODS)
    if settings.method is not None and settings.method not in methods:
        raise unknown("method for a regression", settings.method, methods)
    if settings.method == "auto":
        settings = replace(settings, method=None)
    if settings.method == "quadrature" and len(prior.names) > 3:
        raise InputError(
            f"Quadrature takes up to three parameters, not {len(prior.names)}. Leave method out."
        )
    if settings.device not in (None, "cpu"):
        _check_gpu(settings.device)
    if is_confined(prior):
        is_lumpy = isinstance(prior.factor, Factor) and prior.factor.lumps
        return (PiecewiseSolution if is_lumpy else ConfinedSolution)(prior, settings)
    is_closed = settings.method is None and is_conjugate(prior)
    return (ConjugateSolution if is_closed else RegressionSolution)(prior, settings)
