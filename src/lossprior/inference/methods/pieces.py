"""A target with valleys or jumps, sampled a piece at a time and weighed by their evidence."""

import numpy as np

from lossprior.errors import Declined
from lossprior.inference.methods.approximation import MomentCount, Sampled
from lossprior.inference.posterior import NumericalPosterior
from lossprior.inference.target import Target
from lossprior.numerics.distributions.drawn import Drawn
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.importance import effective_size
from lossprior.symbolic.domains import Domain


class Pieced(Sampled):
    """The draws as they are, since a smooth curve would fill the valleys."""

    def marginal(self, j: int, n_moments: MomentCount, raised: bool) -> Univariate:
        values = self._domain(j, raised).value(self._coordinate(j, raised))
        return Drawn(values, self._given.weights, n_moments())


def by_pieces(target: Target, asked: str | None) -> Pieced:
    """Return the pieces' draws together."""
    if not target.pieces:
        raise Declined("The prior has no valleys or jumps.")
    parts = [NumericalPosterior(each, asked) for each in target.pieces]
    logs = np.array([each.log_normaliser for each in parts])
    shares = np.exp(logs - (total := float(log_sum_exp(logs))))
    weights = np.concatenate([s * p.draws.weights for s, p in zip(shares, parts, strict=True)])
    values = np.hstack([each.target.stated(each.draws.points) for each in parts])
    points = np.transpose(list(map(Domain.coordinate, target.supports, values)))
    found = parts[0].draws.diagnostics | {"ess": effective_size(weights), "pieces": len(parts)}
    return Pieced(target, Draws(points, weights, found, target.log_density, None, total))
