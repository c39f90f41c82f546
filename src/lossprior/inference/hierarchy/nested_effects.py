"""Draws of several groupings' effects, from a nested Laplace approximation.

At each of some values of the spreads, which have the posterior's mean and covariance, the outer
effects and the coefficients are drawn by importance, and then the inner effects given those.
"""

import numpy as np

from lossprior.errors import Declined
from lossprior.inference.hierarchy.correction import Probe
from lossprior.inference.hierarchy.hamiltonian import check_effects
from lossprior.inference.hierarchy.nested import Nested
from lossprior.numerics.arrays import Floats
from lossprior.numerics.progress import progress
from lossprior.numerics.sampling import importance

_N_SPREADS, _EACH = 64, 64
_LEAST_EFFICIENCY = 0.1


def nested_effects(nested: Nested) -> tuple[Floats, list[Floats]]:
    """Return equally likely points, and each grouping's effects as (effect, group, draw)."""
    check_effects(nested.kernel, "Drawing several groupings")
    latent, probe, rng = (
        nested.spreads.latent,
        nested.correction and nested.correction.probe,
        np.random.default_rng(0),
    )
    efficiency = importance.effective_size(probe.weights) / len(probe.weights) if probe else 1.0
    if efficiency < _LEAST_EFFICIENCY:
        raise Declined("The effects are too far from normal.")
    n_pairs, points, states, inner = int(np.ceil(_EACH / efficiency**2 / 2)), [], [], []
    normals = importance.quasi_normals(latent.size, 0, n_pairs * _N_SPREADS)
    with progress("Group effects", _N_SPREADS) as advance:
        for k, (point, found) in enumerate(nested.typical_spreads(_N_SPREADS)):
            parts, half = nested.space.split(point[None]), normals[k * n_pairs :][:n_pairs]
            u = np.vstack([half, -half]).T
            if probe:
                weighed = Probe.of(latent, parts, found, probe.mean, half)
                u = weighed.u[:, importance.evenly(weighed.weights, _EACH, rng.random())]
            moves = found.moves(u)
            inner.append(latent.inner_draws(parts, found, moves, rng))
            states.append(found.mode[:, None] + moves)
            points.append(np.tile(point, (_EACH, 1)))
            advance(1)
    x, at = np.hstack(states), np.vstack(points)
    at[:, : nested.space.size] = x[latent.n_outer :].T
    effects = {j: x[places] for j, places in latent.places.items()}
    effects[latent.inner] = np.concatenate(inner, -1)
    chosen = importance.evenly(nested.prior_weights(at), len(at))
    return at[chosen], [effects[j][..., chosen] for j in sorted(effects)]
