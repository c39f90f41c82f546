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
