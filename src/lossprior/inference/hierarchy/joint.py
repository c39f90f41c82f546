"""Draws of the parameters and the effects together, for effects that cannot be integrated out."""

from typing import Any, NamedTuple

import numpy as np

from lossprior.errors import InputError
from lossprior.inference.hierarchy.marginal import Marginal, fitted
from lossprior.models.hierarchy.laplace import Laplace
from lossprior.numerics import importance, stacks
from lossprior.numerics.arrays import Floats
from lossprior.numerics.ascent import by_differences
from lossprior.numerics.nuts import nuts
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


def by_importance(marginal: Marginal) -> JointDraws | None:
    """Weight draws from Laplace's approximation to the true posterior; None if the checks fail."""
    laplace, kernel, folding = marginal.integral, marginal.kernel, marginal.folding
    assert isinstance(laplace, Laplace)
    check_size(marginal, "Sampling several groupings")
    size, rng = len(marginal.peak), np.random.default_rng(0)
    trial = laplace.proposed(np.tile(marginal.peak, (128, 1)), rng)[1]
    if not trial.var() < 1.5:
        return None
    proposal = Proposal(*marginal.folded_normal, 10.0)
    for start in (0, 512):
        pilot = importance.weigh(
            marginal.folded_density,
            proposal,
            importance.quasi_normals(size + 1, start, start + 512),
        )
        proposal = fitted(pilot.points, pilot.weights, proposal)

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


def by_nuts(marginal: Marginal) -> JointDraws:
    """Run NUTS on the folded point and the effects' scores."""
    check_size(marginal, "NUTS")
    kernel, folding, space, rows = (
        marginal.kernel,
        marginal.folding,
        marginal.space,
        marginal.kernel.rows,
    )
    (centre, root), size = marginal.folded_normal, space.dimension
    shapes = [(len(each.z), len(each)) for each in rows.members]
    ends = np.cumsum([0, *map(np.prod, shapes)]).astype(int)

    def apart(scores: Floats) -> list[Floats]:
        return [
            scores[a:b].reshape(*shape, 1, -1)
            for a, b, shape in zip(ends, ends[1:], shapes, strict=False)
        ]

    def with_gradient(state: Floats) -> tuple[float, Floats]:
        """Take the scores' gradient from the rows' slopes, and the point's by differences."""
        scores, found = apart(state[size:]), dict[str, Any]()

        def log_density(steps: Floats) -> Floats:
            points, log_stretch = folding.unfolded(centre + steps @ root.T)
            effects, log_scale = folding.effects(points, scores)
            found.update(point=points[:1], effects=[each[..., :1] for each in effects])
            return (
                kernel.log_joint(points, effects)
                + space.log_jacobian(points)
                + log_stretch
                + log_scale
            )

        value, gradient, *_ = by_differences(log_density, state[:size], np.full(size, 3e-3), False)
        parts, effects, pieces = space.split(found["point"]), found["effects"], [gradient]
        slopes = rows.terms.eta_slopes(rows.predictor(parts.gamma, effects), parts.v)[1]
        for j, guide in enumerate(folding.guides):
            pull = rows.by_group(j, slopes, 1) + parts.effects[j].slopes(effects[j])[1]
            pieces.append(stacks.solve_lower(guide.conditional(parts)[1], pull).ravel())
        return (value if np.isfinite(value) else -np.inf), np.concatenate(pieces)

    chains = nuts(with_gradient, np.zeros(size + ends[-1]), None)
    states = chains.points.reshape(-1, size + ends[-1])
    points = folding.unfolded(centre + states[:, :size] @ root.T)[0]
    kept = np.linspace(0, len(points) - 1, min(len(points), 2 * N_KEPT)).astype(int)
    effects = folding.effects(points[kept], apart(states[kept, size:].T))[0]
    weights = np.full(len(points), 1 / len(points))
    return JointDraws(
        points, weights, points[kept], [each[:, :, 0] for each in effects], chains.diagnostics
    )
