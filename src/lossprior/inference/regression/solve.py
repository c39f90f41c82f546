"""Pick a regression's solution."""

from importlib.util import find_spec

from lossprior.catalogue.partitions.base import partition_of
from lossprior.errors import InputError, unknown, warn
from lossprior.inference.posterior import NumericalPosterior
from lossprior.inference.regression.confined import ConfinedTarget, is_confined
from lossprior.inference.regression.partitioned import ConfinedPartitionedTarget, PartitionedTarget
from lossprior.inference.regression.target import RegressionTarget
from lossprior.priors.construction import Settings
from lossprior.priors.regression.construction import RegressionPrior

_PLAIN = RegressionTarget, ConfinedTarget
_PARTITIONED = PartitionedTarget, ConfinedPartitionedTarget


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


def solve(prior: RegressionPrior, settings: Settings) -> NumericalPosterior:
    """Return the distribution; nothing is computed until it is asked for."""
    if settings.method == "quadrature" and len(prior.names) > 3:
        raise InputError(
            f"Quadrature takes up to three parameters, not {len(prior.names)}. Leave method out."
        )
    if settings.device not in (None, "cpu"):
        if partition_of(prior.model):
            raise InputError(f"The {prior.model.family.name} family runs on device='cpu'.")
        _check_gpu(settings.device)
    free, confined = _PARTITIONED if partition_of(prior.model) else _PLAIN
    target = (confined if is_confined(prior) else free)(prior, settings.device)
    return NumericalPosterior(target, settings.method)
