"""A prior as a sum of plain ones."""

from typing import Any

from lossprior.inference.mixture.construction import MixturePrior
from lossprior.priors.construction import Construction


def parts_of(prior: Construction) -> list[tuple[float, Any]]:
    """Return a mixture's parts, each with the log of its kernel's weight; or the prior alone."""
    if isinstance(prior, MixturePrior):
        return [(part.log_scale, part.construction) for part in prior.parts]
    return [(0.0, prior)]
