"""A regression whose stated prior has several peaks or jumps, sampled a piece at a time."""

from functools import cached_property
from itertools import pairwise, product
from math import prod

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.inference.regression.confined import ConfinedSolution
from lossprior.inference.regression.ends import moments_below
from lossprior.numerics import ascent
from lossprior.numerics.arrays import Floats
from lossprior.numerics.drawn import Drawn
from lossprior.numerics.importance import effective_size
from lossprior.numerics.lines import log_sum_exp
from lossprior.numerics.sampling import Draws
from lossprior.numerics.univariate import Univariate
from lossprior.priors.stated_factor import MOST_CONFINED
from lossprior.symbolic.domains import Domain

MOST_PIECES = 150
_NEGLIGIBLE = 20.0  # How far a piece's rough log evidence may lie below the best one's.
_quietly = np.errstate(all="ignore")


class PiecewiseSolution(ConfinedSolution):
    """No sampler can be trusted to cross a valley, so each piece has its own evidence."""

    def _ranges(self, name: str, support: Domain, with_jumps: bool) -> list[Domain]:
        stated = self.factor.lumps.get(name)
        if stated is None:
            return [support]
        cuts = np.union1d(stated.valleys, stated.jumps if with_jumps else ())
        cuts = np.union1d(cuts.clip(support.low, support.high), [support.low, support.high])
        masses = np.diff(stated.distribution.cdf(cuts))
        return [
            Domain(*ends) for ends, mass in zip(pairwise(cuts), masses, strict=True) if mass > 1e-14
        ]

    @cached_property
    @_quietly
    def _pieces(self) -> list[ConfinedSolution]:
        """The pieces that hold any mass, with the most first."""
        if len(self.prior.names) > MOST_CONFINED:
            self.factor.check_one_peak(f"a regression with over {MOST_CONFINED} parameters")
        for with_jumps in (True, False):
            named = zip(self.prior.names, self.supports, strict=True)
            ranges = [self._ranges(name, support, with_jumps) for name, support in named]
            if prod(map(len, ranges)) <= MOST_PIECES:
                break
        else:
            raise ConvergenceError(
                f"The priors for {', '.join(self.factor.lumps)} have more than {MOST_PIECES} "
                "combinations of peaks. Give smoother ones."
            )
        pieces = [ConfinedSolution(self.prior, self.settings, each) for each in product(*ranges)]
        sizes = np.array([p.bulk.height + np.linalg.slogdet(p.bulk.basis)[1] for p in pieces])
        return [pieces[k] for k in np.argsort(-sizes) if sizes[k] > sizes.max() - _NEGLIGIBLE]

    @cached_property
    def peak(self) -> ascent.Peak:
        return self._pieces[0].peak

    @cached_property
    @_quietly
    def draws(self) -> Draws:
        parts = [each.draws for each in self._pieces]
        logs = np.array([each.log_normaliser for each in parts])
        shares = np.exp(logs - (total := float(log_sum_exp(logs))))
        weights = np.concatenate([s * p.weights for s, p in zip(shares, parts, strict=True)])
        found = parts[0].diagnostics | {"ess": effective_size(weights), "pieces": len(parts)}
        points = np.vstack([each.points for each in parts])
        return Draws(points, weights, found, self.kernel.log_density, None, total)

    def _marginal(self, place: int) -> Univariate:
        values = self.kernel.stated(self.draws.points)[place]
        return Drawn(values, self.draws.weights, moments_below(self.tails.orders[place]))

    def _exponentiated(self, place: int) -> Univariate:
        values = np.exp(self.kernel.stated(self.draws.points)[place])
        return Drawn(values, self.draws.weights, self.tails.exponential_moments(place))

    @cached_property
    @_quietly
    def mode_point(self) -> Floats | None:
        """The mode of the piece that rises highest; None if that is at its edge."""

        def height(piece: ConfinedSolution) -> float:
            point = piece.peak.point if piece.mode_point is None else piece.mode_point
            return float(self.kernel.log_kernel(self.kernel.stated(point)))

        return max(self._pieces, key=height).mode_point
