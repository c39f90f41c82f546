"""A one-sample prior with too many parameters for a grid, by weighted draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from lossprior.catalogue.member import Member
from lossprior.errors import ConvergenceError
from lossprior.inference.derived import applied, applied_at
from lossprior.inference.one_sample import SampleSolution
from lossprior.inference.regression.predictive import Predictive
from lossprior.inference.solution import refuse_rows
from lossprior.numerics.arrays import Floats
from lossprior.numerics.drawn import Drawn
from lossprior.numerics.ridges import missed_mass
from lossprior.numerics.sampling import Draws, sample_density
from lossprior.numerics.univariate import Univariate

_MOST_MISSED = 0.006
_quietly = np.errstate(all="ignore")


@dataclass(frozen=True, eq=False, repr=False)
class _Predictive(Predictive):
    """`prober` counts the moments of a function of the family."""

    prober: Any

    def _exists(self, fn: Callable[[Any], Floats]) -> Any:
        return self.prober(fn) > 0


class DrawnSolution(SampleSolution):
    """The verdicts still come from the tails; the numbers are as good as 4,000 draws."""

    @cached_property
    def _draws(self) -> Draws:
        self.prior.factor.check_one_peak(f"a family with {len(self.prior.names)} parameters")
        space, peak = self.integration.space, self.integration.peak

        def log_density(points: Floats) -> Floats:
            return np.fmax(space.log_density(list(points.T)), -np.inf)

        draws = sample_density(log_density, peak.point, peak.basis @ peak.basis.T)
        missed = missed_mass(space.guarded, draws.points, draws.weights, draws.log_normaliser)
        if missed > _MOST_MISSED:
            raise ConvergenceError(
                "The distribution has a long, thin ridge that sampling cannot follow. More data or "
                "a larger c would tame it, as would a range for a shape parameter."
            )
        return draws

    @_quietly
    def _member(self, points: Floats) -> Member:
        return Member(self.prior.model, self.integration.space.coordinates(list(points.T)))

    def _count_moments(self, fn: Callable[[Any], Any]) -> int:
        return self.exact_existence.moments_of(partial(applied_at, fn, self.prior.model))

    @property
    def log_normaliser(self) -> float:
        return self._draws.log_normaliser + self.integration.space.log_constant

    @property
    def diagnostics(self) -> dict[str, Any]:
        return self._draws.diagnostics

    def _weighted_values(self, name: str) -> tuple[Floats, Floats]:
        return self._member(self._draws.points).parameters[name], self._draws.weights

    def marginal(self, name: str) -> Univariate:
        order = self._existence.moments(self.prior.names.index(name))[0]
        return Drawn(*self._weighted_values(name), order)

    def draw(self, n: int, rng: np.random.Generator) -> list[Floats]:
        return self._member(self._draws.resample(n, rng)).u

    @_quietly
    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        refuse_rows(new)
        values = applied(fn, self._member(self._draws.points))
        return Drawn(values, self._draws.weights, self._count_moments(fn))

    def predictive(self, new: Any = None) -> Univariate:
        refuse_rows(new)

        def members(points: Floats, *_: Any) -> Any:
            return Member(self.prior.model, [each[:, None] for each in self._member(points).u])

        draws = self._draws
        return _Predictive(members, (), draws.points, draws.weights, self._count_moments)
