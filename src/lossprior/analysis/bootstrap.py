"""The Dirichlet-process posterior of the parameter with the least expected loss."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from lossprior.analysis.fitting.base import Fit, Resampler
from lossprior.analysis.fitting.choose import best_fit
from lossprior.analysis.parallel import Seeds, mapped
from lossprior.errors import ConvergenceError, ImproperError, InputError
from lossprior.messages import C
from lossprior.models.summarised import NEEDS_ROWS
from lossprior.numerics.arrays import Floats, Seed, by_fields
from lossprior.numerics.progress import progress
from lossprior.priors.construction import Construction

_CELLS = 2**19  # Weights held at a time, which keeps memory from growing with the draws.
_MOST_CELLS = 2**23
_MOST_AT_ONCE = 1024
_LEFT_UNBROKEN = 1e-9  # Of each draw's mass. It stays as Mn has it, so no record is ever lost.


def finite_fit(construction: Construction, purpose: str) -> Fit:
    """Return the best fit, after refusing one that no finite parameter attains."""
    if construction.core.is_summarised:
        raise InputError(NEEDS_ROWS.format(purpose))
    fit = best_fit(construction)
    if fit.escape:
        raise ImproperError(
            f"{purpose} needs a finite best fit, and there is none: {fit.escape}. Give a belief "
            "with " + C + " above 0 that rules this out, or use a simpler model."
        )
    return fit


def dirichlet_counts(counts: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
    """Return rows of Dirichlet weights with these concentrations, scaled to the same total.

    Examples
    --------
    >>> dirichlet_counts(np.ones(3), 2, np.random.default_rng(0)).sum(1).round(6)
    array([3., 3.])
    """
    size, total = (n_draws, len(counts)), counts.sum()
    if (counts == 1).all():
        weights = rng.standard_exponential(size)
    elif total > 20:
        weights = rng.standard_gamma(counts, size) + _LEFT_UNBROKEN * counts
    else:  # Every gamma draw of a row could underflow.
        weights = rng.dirichlet(counts, n_draws) + _LEFT_UNBROKEN * counts / total
    weights *= total / weights.sum(1, keepdims=True)
    return weights


@dataclass(frozen=True)
class _Drawer:
    """Only the construction travels to another process, which compiles the model for itself."""

    construction: Construction

    __reduce__ = by_fields

    @cached_property
    def resampler(self) -> Resampler:
        return finite_fit(self.construction, "The bootstrap").resampler()

    @np.errstate(all="ignore")
    def __call__(self, n_draws: int, seeds: Seeds, block: int) -> Floats:
        rng = seeds.generator(block)
        peaks = self.resampler.refit(dirichlet_counts(self.resampler.counts, n_draws, rng))
        if not peaks.converged.all():
            raise ConvergenceError(
                f"The best fit could not be found for {(~peaks.converged).sum()} of {n_draws} "
                "draws of the weights. Add data, raise c, or use a simpler model."
            )
        return peaks.points


@np.errstate(all="ignore")
def bootstrap(
    construction: Construction, draws: int, rng: Seed, n_jobs: int | None
) -> dict[str, Floats]:
    """Return draws of the minimiser, each under a draw of F from the Dirichlet process."""
    drawer = _Drawer(construction.settled)
    width, size = len(drawer.resampler.counts), len(construction.names)
    most = max(_CELLS // max(width, size**2), min(16, _MOST_CELLS // max(width, size**2)), 1)
    n_blocks = -(-draws // min(most, _MOST_AT_ONCE))
    height = -(-draws // max(n_blocks, 1))
    values = np.empty((size, n_blocks * height))
    with progress("Bootstrapping", n_blocks) as advance:
        blocks = mapped(partial(drawer, height, Seeds.of(rng)), range(n_blocks), n_jobs)
        for place, block in enumerate(blocks):
            values[:, place * height : (place + 1) * height] = block.T
            advance(1)
    return dict(zip(construction.names, values[:, :draws], strict=True))
