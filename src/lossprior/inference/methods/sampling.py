"""Weighted draws of any target: by importance sampling, or by Hamiltonian chains."""

from dataclasses import replace

import numpy as np

from lossprior.errors import Declined
from lossprior.inference.methods.approximation import Sampled
from lossprior.inference.target import Target
from lossprior.numerics.arrays import floats
from lossprior.numerics.sampling import importance, surrogate
from lossprior.numerics.sampling.draws import Draws, by_weighted_surrogate
from lossprior.numerics.sampling.hmc import hmc
from lossprior.numerics.sampling.nuts import nuts
from lossprior.numerics.sampling.proposals import Proposal

_FRESH_DF = 30.0
_SHOWS_SHAPE = 10  # Effective draws for each dimension, with which failed draws still guide chains.


def by_surrogate(target: Target, asked: str | None) -> Sampled:
    """Weight draws by a polynomial that is fitted to a costly log-density."""
    found = surrogate.by_polynomial(target.log_density, *target.laplace)
    fresh = None if target.is_costly else Proposal(*target.laplace, _FRESH_DF)
    return Sampled(target, replace(found, proposal=fresh))


def by_importance(target: Target, asked: str | None) -> Sampled:
    """Weight draws from an adapted proposal, checked as in Vehtari et al. (2024), JMLR 25(72)."""
    space = target.noncentred
    while (found := target.importance_draws(bool(asked))).is_sound():
        draws = space.draws(Draws.of_weighted(found, space.log_density))
        if target.confirm(draws):
            return Sampled(target, draws)
    if importance.effective_size(found.weights) > _SHOWS_SHAPE * len(space.centre):
        space.centre, covariance = importance.mean_and_covariance(found.points, found.weights)
        space.root = floats(np.linalg.cholesky(covariance))
    raise Declined("Importance sampling failed its checks on this posterior.")


def by_hmc(target: Target, asked: str | None) -> Sampled:
    """Run many short Hamiltonian chains in step, on the quickest surrogate that passes."""
    space, declined = target.for_chains, Declined("No gradient is quick enough for many chains.")
    centre, root = space.metric()
    for density, is_exact, reach in space.surrogates():
        try:
            if is_exact:
                chains = hmc(density, centre, root, importance.LEAST_ESS, reach)
                return _of_chains(target, Draws.of_chains(chains, space.log_density))
            return _of_chains(
                target, by_weighted_surrogate(space.log_density, density, centre, root, reach)
            )
        except Declined as failure:
            declined = failure
    raise declined


def by_nuts(target: Target, asked: str | None) -> Sampled:
    """Run the No-U-Turn sampler of Hoffman and Gelman (2014), JMLR 15(47)."""
    space = target.for_chains
    chains = nuts(space.with_gradient, space.centre, space.root)
    return _of_chains(target, Draws.of_chains(chains, space.log_density))


def _of_chains(target: Target, found: Draws) -> Sampled:
    draws = target.for_chains.draws(found)
    if draws.effects is None:
        target.confirm(draws)
    return Sampled(target, draws)
