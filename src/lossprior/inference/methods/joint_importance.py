"""Draws of the parameters and the effects together, for effects that cannot be integrated out."""

from typing import Any

import numpy as np

from lossprior.errors import Declined
from lossprior.inference.hierarchy.hamiltonian import N_KEPT, Whole, check_effects, joint_draws
from lossprior.inference.hierarchy.target import HierarchyTarget
from lossprior.inference.methods.approximation import Sampled
from lossprior.models.hierarchy.laplace import Laplace
from lossprior.numerics.progress import progress
from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.proposals import Proposal

_MOST_DRAWS = 2**17
_BATCH = 1024


def with_effects(target: HierarchyTarget, asked: str | None) -> Sampled:
    """Weight draws of the effects from Laplace's approximation to the true posterior.

    The weights are unbiased likelihoods (Tran, Scharth, Pitt and Kohn 2013, arXiv:1309.3339).
    Unless it is the last resort, it gives way where chains would be quicker.
    """
    marginal, laplace = target.marginal, target.marginal.integral
    if not (isinstance(laplace, Laplace) and laplace.is_approximate):
        raise Declined("The effects are integrated out, and importance sampling failed its checks.")
    kernel, noncentred = marginal.kernel, target.noncentred
    check_effects(kernel, "Sampling several groupings")
    is_last = asked or target.other_modes or not Whole(noncentred).suits_hmc
    size, rng = len(marginal.peak), np.random.default_rng(0)
    trial = laplace.proposed(np.tile(marginal.peak, (128, 1)), rng)[1]
    if not trial.var() < (1.5 if is_last else 0.35):
        raise Declined("The effects are too far from normal for importance sampling.")
    proposal: Any = Proposal(noncentred.centre, noncentred.root, 10.0)
    if target.other_modes:
        proposal = target.between(target.modes)
    for start in () if target.other_modes else (0, 512):
        pilot = importance.weigh(
            noncentred.log_density,
            proposal,
            importance.quasi_normals(size + 1, start, start + 512),
        )
        proposal = importance.matched(pilot.points, pilot.weights, proposal)

    points, logs = [], []
    kept, effects, mass = np.zeros((N_KEPT, size)), np.zeros((laplace.size, N_KEPT)), -np.inf
    with progress("Importance sampling", importance.LEAST_ESS) as advance:
        for start in range(0, _MOST_DRAWS, _BATCH):
            z_points, log_proposal = proposal.points(
                importance.quasi_normals(size + 1, start, start + _BATCH)
            )
            batch, log_stretch = noncentred.centred_points(z_points)
            log_weights = (
                kernel.log_prior(batch)
                + kernel.space.log_jacobian(batch)
                + log_stretch
                - log_proposal
            )
            usable = np.isfinite(log_weights) & marginal.is_near(batch)
            drawn, log_values = laplace.proposed(
                np.where(usable[:, None], batch, marginal.peak), rng
            )
            log_weights = np.where(
                usable & np.isfinite(log_values), log_weights + log_values, -np.inf
            )
            points.append(batch), logs.append(log_weights)  # type: ignore[func-returns-value]
            # Each batch takes its share of the kept draws, so that no more need be stored.
            weights, log_mass = importance.normalised(log_weights)
            mass = np.logaddexp(mass, log_mass)
            places = rng.permutation(N_KEPT)[: round(N_KEPT * np.exp(log_mass - mass))]
            chosen = importance.evenly(weights, len(places), rng.random())
            kept[places], effects[:, places] = batch[chosen], drawn[:, chosen]
            found = importance.Weighted(
                np.vstack(points), *importance.normalised(np.concatenate(logs)), proposal
            )
            ess = importance.effective_size(found.weights)
            advance(ess * _BATCH / len(found.weights))
            if found.is_sound():
                parts = [each[:, :, 0] for each in laplace.apart(effects)]
                held = found.weights > 1e-18
                weighted = found.points[held], found.weights[held]
                draws = joint_draws(
                    *weighted, found.diagnostics, (kept, parts), found.log_normaliser
                )
                return Sampled(target, draws)
            if start >= 8 * _BATCH and ess * _MOST_DRAWS < importance.LEAST_ESS * len(
                found.weights
            ):
                break
    raise Declined("Importance sampling failed its checks on this posterior.")
