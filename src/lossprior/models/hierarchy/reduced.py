"""The coefficients' conditional for normal rows and one grouping, from its sums of squares."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from lossprior.models.hierarchy.conditional import Conditional, Groups, Quadratic, factorised
from lossprior.models.hierarchy.integral import NormalIntegral
from lossprior.models.hierarchy.latent import Latent
from lossprior.numerics.arrays import Floats

_NO_GROUPS = Groups(*[np.empty(0)] * 4)


class Reduced(Latent):
    """The work at each point is then in proportion to the groups, and not to the rows."""

    def __init__(self, integral: NormalIntegral, prior: Quadratic) -> None:
        self._integral, self.prior, self.members = integral, prior, integral.rows.members[0]
        self.rows = integral.rows
        self.n_outer, self.size, self.n_nodes = 0, integral.space.size, 1

    def effects(self, found: Conditional) -> list[Floats]:
        return []  # The rows are a quadratic, so it is the same about any effects.

    def solve(
        self, points: Floats, x: Floats, peaks: Floats, slack: Floats
    ) -> Iterator[Conditional | None]:
        squares, size = self._integral.squares, self.size
        points = np.hstack([x.T, points[:, size:]])
        matrices = squares.quadratic(self._integral.space.split(points))
        moves = np.column_stack([squares.origin - x.T, np.ones(len(points))])
        values, gradients = self.prior.at(x)
        values += self._integral.log_values(points)
        gradients = gradients.T + np.einsum("dij,dj->di", matrices[:, :size], moves)
        precisions = matrices[:, :size, :size] + self.prior.precision
        for start, value, gradient, precision in zip(
            x.T, values, gradients, precisions, strict=True
        ):
            cholesky, damping = factorised(precision)
            step = lapack.dpotrs(cholesky.T, gradient)[0]
            found = Conditional(start + step, value + step @ gradient / 2, cholesky, _NO_GROUPS)
            yield None if damping else found
