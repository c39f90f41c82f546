"""Short quadrature rules that stand for a belief, since each node is repeated at every row."""

import numpy as np

from lossprior.beliefs.base import Belief, Integrand
from lossprior.numerics.arrays import Floats, floats


def exact_nodes(belief: Belief, integrand: Integrand | None = None) -> tuple[Floats, Floats]:
    """Return the points and weights of a belief's mass, apart from its censored atoms."""
    atoms, (points, weights) = belief.atoms(), belief.nodes(integrand)
    exact = atoms[atoms.is_exact]
    distinct, place = np.unique(np.concatenate([exact.low, points]), return_inverse=True)
    return distinct, floats(np.bincount(place, np.concatenate([exact.weights, weights])))


def gauss_rule(points: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """Return `count` nodes that integrate polynomials of degree below 2 `count` as these do.

    Examples
    --------
    >>> nodes, weights = gauss_rule(np.array([-1.0, 0.0, 1.0]), np.array([0.125, 0.75, 0.125]), 2)
    >>> nodes.round(9), weights.round(9)
    (array([-0.5,  0.5]), array([0.5, 0.5]))
    """
    if len(points) <= count:
        return points, weights
    total = weights.sum()
    centre = weights @ points / total
    vectors = np.zeros((count, len(points)))
    vectors[0] = np.sqrt(weights / total)
    for k in range(1, count):  # Lanczos's process, with Gram-Schmidt done twice.
        vector = (points - centre) * vectors[k - 1]
        for _ in range(2):
            vector -= vectors @ vector @ vectors
        vectors[k] = vector / np.linalg.norm(vector)
    nodes, axes = np.linalg.eigh(vectors * (points - centre) @ vectors.T)
    kept = axes[0] ** 2 > 1e-25
    return centre + nodes[kept], total * axes[0, kept] ** 2
