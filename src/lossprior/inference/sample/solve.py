"""Pick one sample's solution."""

from lossprior.errors import InputError
from lossprior.inference.posterior import NumericalPosterior
from lossprior.inference.sample import rates
from lossprior.inference.sample.target import SampleTarget
from lossprior.priors.construction import Settings
from lossprior.priors.one_sample import SamplePrior


def solve(prior: SamplePrior, settings: Settings) -> NumericalPosterior:
    """Return the distribution; nothing is computed until it is asked for."""
    if settings.device not in (None, "cpu"):
        raise InputError("One sample is computed on the CPU. Leave device out.")
    is_exact = settings.method in (None, "auto", "exact") and rates.is_conjugate(prior)
    return NumericalPosterior(
        (rates.RatesTarget if is_exact else SampleTarget)(prior), settings.method
    )
