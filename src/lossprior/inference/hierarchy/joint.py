"""Draws of the parameters and the effects together, for effects that cannot be integrated out."""

from typing import Any, NamedTuple

import numpy as np

from lossprior.errors import InputError
from lossprior.inference.hierarchy.marginal import Marginal
from lossprior.models.hierarchy.laplace import Laplace
from lossprior.numerics import importance
from lossprior.numerics.arrays import Floats
from lossprior.numerics.progress import progress
from lossprior.numerics.proposals import Proposal

MAX_JOINT_EFFECTS = 20_000
N_KEPT = 8192
_MOST_DRAWS = 2**17
_BATCH = 1024


class JointDraws(NamedTuple):
    """Weighted points; and equally likely ones, with each grouping's (effect, group, draw)."""

    points: Floats
    weights: Floats
    kept: Floats
    effects: list[Floats]
    diagnostics: dict[str, Any]
    log_normaliser: float | None = None


def check_size(marginal: Marginal, method: str) -> None:
    """Refuse more effects than a sampler can keep draws of."""
    count = sum(len(each) * len(each.z) for each in marginal.kernel.rows.members)
    if count > MAX_JOINT_EFFECTS:
        raise InputError(
            f"{method} keeps draws of every effect, and takes up to {MAX_JOINT_EFFECTS:,}, not "
            f"{count:,}. One grouping has no such limit with the default method."
        )


def by_importance(marginal: Marginal, is_last: bool) -> JointDraws | None:
    """Weight draws from Laplace's approximation to the true posterior; None if the checks fail.

    Unless it `is_last` resort, it also gives way where chains would be quicker.
    """
    laplace, kernel, folding = marginal.integral, marginal.kernel, marginal.folding
    assert isinstance(laplace, Laplace)
    size, rng = len(marginal.peak), np.random.default_rng(0)
    trial = laplace.proposed(np.tile(marginal.peak, (128, 1)), rng)[1]
    if not trial.var() < (1.5 if is_last else 0.35):
        return None
    proposal = Proposal(*marginal.folded_normal, 10.0)
    for start in (0, 512):
        pilot = importance.weigh(
            marginal.folded_density,
            proposal,
            importance.quasi_normals(size + 1, start, start + 512),
        )
        proposal = importance.matched(pilot.points, pilot.weights, proposal)

    points, logs = [], []
    kept, effects, mass = np.zeros((N_KEPT, size)), np.zeros((laplace.size, N_KEPT)), -np.inf
    with progress("Importance sampling", importance.LEAST_ESS) as advance:
        for start in range(0, _MOST_DRAWS, _BATCH):
            folded, log_proposal = proposal.points(
                importance.quasi_normals(size + 1, start, start + _BATCH)
            )
            batch, log_stretch = folding.unfolded(folded)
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
                return JointDraws(
                    found.points[held],
                    found.weights[held],
                    kept,
                    parts,
                    found.diagnostics,
                    found.log_normaliser,
                )
            if start >= 8 * _BATCH and ess * _MOST_DRAWS < importance.LEAST_ESS * len(
                found.weights
            ):
                break
    return None
