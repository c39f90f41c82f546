"""Markov chains that run side by side, until their draws are worth enough independent ones."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from lossprior.errors import Declined
from lossprior.numerics.arrays import Floats
from lossprior.numerics.progress import progress

N_CHAINS = 32
_WARM_UP = 7  # One part in so many. A chain that passes spans 15 autocorrelation times or more.
WORST_R_HAT = 1.01
MOST_DIVERGING = 0.002


class Chains(NamedTuple):
    """Draws of shape (chain, draw, dimension), and the measures of their quality."""

    points: Floats
    diagnostics: dict[str, Any]


def mixing(points: Floats) -> tuple[float, float]:
    """Return the least effective sample size and the worst R-hat of (chain, draw, dimension)."""
    array_stats: Any = import_module("arviz_stats.base").array_stats

    by_coordinate = np.moveaxis(points, -1, 0)
    bulk = array_stats.ess(by_coordinate, method="bulk").min()
    tail = array_stats.ess(by_coordinate, method="tail", prob=(0.05, 0.95)).min()
    return float(min(bulk, tail)), float(array_stats.rhat(by_coordinate).max())


def until_mixed(
    move: Callable[[], Floats],
    method: str,
    least_ess: float,
    first: int,
    most: int,
    are_short: bool = False,
) -> Chains:
    """Return the draws, or decline once `most` moves are plainly too few.

    `move` advances every chain and returns their points. The first check follows `first` moves.
    If there are so many chains that they `are_short`, they are judged end to end, in groups
    (Margossian et al. 2024, Bayesian Analysis), and the first part of each is its warm-up.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> until_mixed(lambda: rng.normal(size=(32, 2)), "Noise", 4000, 200, 999).points.shape
    (32, 200, 2)
    """
    trace: list[Floats] = []
    length = first
    while True:
        with progress(method, length - len(trace)) as advance:
            while len(trace) < length:
                trace.append(move())
                advance(1)
        points = np.stack(trace[length // _WARM_UP * are_short :], 1)
        if are_short:
            points = points.reshape(N_CHAINS, -1, points.shape[-1])
        ess, r_hat = mixing(points)
        if ess >= least_ess and r_hat < WORST_R_HAT:
            count = points[..., 0].size
            return Chains(points, {"method": method, "ess": ess, "r_hat": r_hat, "n_draws": count})
        growth = max(1.2 * least_ess / ess, 1.2 * (r_hat - 1) / (WORST_R_HAT - 1), 1.3)
        # A short run understates its own worth, so it is given the benefit of the doubt.
        if length == most or not length * growth <= 1.5 * most:
            raise Declined(
                f"{method} did not converge: after {length:,} moves R-hat is {r_hat:.3f} and the "
                f"effective sample size {ess:.0f}. A belief would help."
            )
        length = min(int(length * min(growth, 4)), most)
