"""One sample as a target: a point is on the axes of its `Space`."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.member import Distribution
from lossprior.errors import ConvergenceError, Declined
from lossprior.inference.existence import reasons
from lossprior.inference.existence.composite import TiedExistence, existence_of, restrictions
from lossprior.inference.existence.rates import RateExistence
from lossprior.inference.existence.sample import Existence, existence
from lossprior.inference.prediction.grid_derived import applied_at
from lossprior.inference.sample.integration import Integration
from lossprior.inference.sample.space import Space
from lossprior.inference.share import of_sample
from lossprior.inference.solution import Propriety, refuse_rows
from lossprior.inference.target import Target
from lossprior.messages import C
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import Drawn
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.optimise.modes import Laplace, Mode, all_modes, lower_root
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.proposals import Proposal
from lossprior.numerics.sampling.ridges import MOST_MISSED, missed_mass
from lossprior.priors.one_sample import SamplePrior
from lossprior.symbolic.domains import Domain

MOST_ON_A_GRID = 3
_FOR_AN_AVERAGE = 2**13


class SampleTarget(Target):
    """The verdicts come from the tails, whatever method gives the numbers."""

    kind = "sample"
    has_matrices = False
    is_linear = False
    prior: SamplePrior

    def __init__(self, prior: SamplePrior) -> None:
        super().__init__(prior)
        self.exact_existence = existence_of(prior)
        self.may_lose_mass = len(prior.names) <= MOST_ON_A_GRID
        self._crowded: list[str] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return SampleTarget, (self.prior,)  # The rest holds compiled code, and is found again.

    @cached_property
    def existence(self) -> Existence:
        """The verdicts, which may be those of any ample sample."""
        return existence(self.prior, self.exact_existence)

    @cached_property
    def integration(self) -> Integration:
        """The space, the peak and the quadrature."""
        return Integration(self.prior)

    @cached_property
    @np.errstate(all="ignore")
    def propriety(self) -> Propriety:
        prior = self.prior
        if (prior.limits or prior.model.conditions) and Space(prior, prior.loss).is_empty:
            return Propriety(
                False,
                "No parameter value is possible: the ranges, the belief and the data contradict "
                "each other. Widen a range.",
            )
        if isinstance(self.existence, TiedExistence | RateExistence):
            return self.existence.propriety
        escape = self.existence.escape
        return reasons.improper(prior, escape) if escape else Propriety(True)

    @property
    def integrates_tails(self) -> bool:
        """Whether each value of the density takes integrals, for want of a formula for the cdf."""
        rows = self.prior.loss.records
        needs_tails = not rows.is_exact.all() or rows.truncation is not None
        return needs_tails and not kernels(self.prior.model).log_tail_expressions

    def n_moments(self, j: int) -> int:
        return self.existence.moments(j)[0]

    def notes(self, marginal: Callable[[str], Univariate]) -> list[str]:
        prior = self.prior
        lines: list[str] = []
        for j, name in enumerate(prior.names):
            order, escape = self.existence.moments(j)
            if escape:
                lines.append(reasons.missing_moment(prior, j, order, escape))
            if np.isnan([marginal(name).mean(), marginal(name).std()][:order]).any():
                lines.append(f"{name}: a moment exists, but its tail is too long to compute it.")
        for name, (low, high) in (prior.model.ranges | dict(prior.cuts)).items():
            source = "the belief's tail" if name in prior.cuts else "the family"
            lines.append(f"{name} is held to the range ({low:g}, {high:g}) by {source}.")
        is_tied = getattr(self.existence, "is_tied", False)
        lines += restrictions(prior.model, is_tied, None if prior.is_ordered else ())
        return lines + self._crowded

    def check_bounds(self, weighted: Callable[[int], tuple[Floats, Floats]]) -> None:
        """Warn of each range that the mass presses against; `weighted` gives values and masses."""
        family = self.prior.model
        lines: list[str] = []
        for name in family.ranges if self.prior.n else ():
            values, masses = weighted(family.names.index(name))
            lines += reasons.crowding(family, name, lambda at: (masses * (values < at)).sum())  # noqa: B023
        self._crowded = lines

    def log_density(self, points: Floats) -> Floats:
        return np.fmax(self.integration.space.log_density(list(points.T)), -np.inf)

    @property
    def log_constant(self) -> float:
        return self.integration.space.log_constant

    @property
    def first_mode(self) -> Mode:
        return self.modes[0]

    @cached_property
    def modes(self) -> list[Mode]:
        peaks = [each for each in self.integration.peaks if each.converged] or [
            self.integration.peak
        ]
        found = [Mode(Laplace(each.point, lower_root(each.basis)), each.height) for each in peaks]
        if len(self.prior.names) > MOST_ON_A_GRID:  # A grid finds a stated prior's peaks itself.
            return all_modes(found[0], lambda known: [*found, *self._reached_from(known)])
        return all_modes(found[0], lambda _: found)

    @property
    def stated_margins(self) -> Mapping[int, Any]:
        return self.prior.factor.proper_margins

    @property
    def has_loose_parts(self) -> bool:
        return bool(self.prior.model.parts)

    def objection(self, method: str, is_asked: bool) -> str | None:
        if method == "ridge" and not is_asked and getattr(self.existence, "is_tied", False):
            return "Tied parts trade rows in many directions, and not along one ridge."
        if method in ("HMC", "NUTS") and not is_asked and self.prior.model.parts:
            return (
                "The data identify this composite too weakly for the posterior to be sampled. Use "
                "a simpler family, or state a prior for a shape."
            )
        return None

    def best(self) -> Sequence[Any] | None:
        u = self.integration.mode()
        return None if u is None else self.prior.model.values(u)

    def prior_share(self, along: Floats) -> Floats:
        found = self.integration
        return of_sample(found.space, found.peak, bool(found.kink_parameters), along)

    @property
    def supports(self) -> Sequence[Domain]:
        return self.prior.model.domains

    def coordinates(self, points: Floats) -> Sequence[Floats]:
        return self.integration.space.coordinates(list(points.T))

    def _count_moments(self, fn: Callable[[Any], Any]) -> int:
        return self.exact_existence.moments_of(partial(applied_at, fn, self.prior.model))

    def derived(self, fn: Callable[[Any], Any], new: Any, draws: Draws) -> Univariate:
        refuse_rows(new)
        return Drawn(self.quantity(fn, new)(draws.points), draws.weights, self._count_moments(fn))

    def quantity(self, fn: Callable[[Any], Any], new: Any) -> Callable[[Floats], Floats]:
        return lambda points: applied_at(fn, self.prior.model, self.coordinates(points))

    def predictive(self, new: Any, draws: Draws) -> Univariate:
        from lossprior.inference.prediction.predictive import CountedPredictive

        refuse_rows(new)

        def members(points: Floats, rows: Any, *_: Any) -> Any:
            shape = len(points), np.size(rows)
            return Distribution(
                self.prior.model,
                [np.broadcast_to(e[:, None], shape) for e in self.coordinates(points)],
            )

        # An average needs far fewer of a ridge's evenly spread draws than a quantile does.
        some = slice(_FOR_AN_AVERAGE if draws.reaches_tails else None)
        points, weights = draws.points[some], draws.weights[some] / draws.weights[some].sum()
        return CountedPredictive(members, (), points, weights, self._count_moments)

    def confirm(self, draws: Draws) -> bool:
        guarded = self.integration.space.guarded
        if draws.log_normaliser is None:
            raise Declined("The chains' draws could not be checked against the density's integral.")
        is_covered = (
            self.has_loose_parts and draws.proposal and not isinstance(draws.proposal, Proposal)
        )
        found = draws.points, draws.weights, draws.log_normaliser
        if not is_covered and missed_mass(guarded, *found)[0] > MOST_MISSED:
            raise (Declined if self.prior.model.parts else ConvergenceError)(
                "The distribution has a long, thin ridge that sampling cannot follow. More data "
                "or a larger " + C + " would tame it, as would a range for a shape parameter."
            )
        values = self.stated(draws.points)
        self.check_bounds(lambda j: (values[j], draws.weights))
        return True
