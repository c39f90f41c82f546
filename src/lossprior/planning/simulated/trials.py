"""Many data sets for one arm, and the log-density of each one's posterior."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.catalogue.member import Distribution
from lossprior.models.loss import Loss, Standardisation
from lossprior.models.observed import DataOptions
from lossprior.models.sums import row_sum
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction
from lossprior.priors.one_sample import SamplePrior
from lossprior.symbolic.domains import Domain

Density = Callable[[Floats], Floats]
"""From points, whose last axis runs over the coordinates, to their log-density."""

_THINNING = 0.01  # In the log-density at the outermost points; in the bulk it is far less.


@dataclass(frozen=True, eq=False)
class Trials(ABC):
    """A prior, and the observations to come. Callers silence NumPy's warnings.

    An outcome above `duration` is censored there. Outcomes have a row for each data set.
    """

    prior: Construction
    n: Any
    duration: float | None

    @property
    def model(self) -> Construction:
        """The prior, once it can name its parameters."""
        return self.prior

    @property
    def rows(self) -> Any:
        """A regression's planned rows."""
        return None

    @property
    def is_batched(self) -> bool:
        """Whether the posteriors can be fitted together: each part has one peak."""
        return not any(
            len(lumps.valleys)
            for _, part in self.model.summands
            for lumps in getattr(part.factor, "lumps", {}).values()
        )

    @property
    @abstractmethod
    def domains(self) -> Sequence[Domain]:
        """The parameters' domains."""

    @abstractmethod
    def member(self, points: Floats) -> Distribution:
        """Return what a criterion's function is given, at a list of points."""

    @abstractmethod
    def log_likelihood(self, outcomes: Floats) -> Callable[[Floats, Any], Floats]:
        """Return a function of points by data set and probe, and of the data sets' positions."""

    @abstractmethod
    def log_priors(self, near: Floats) -> list[Density]:
        """Return each part of the prior, with its weight; it need be right only `near` points."""

    @abstractmethod
    def simulate(self, values: Mapping[str, Floats], rng: np.random.Generator) -> Floats:
        """Return a data set for each entry of the parameters' values."""

    @abstractmethod
    def posterior(self, outcomes: Floats) -> Construction:
        """Return the prior, updated with one data set."""

    def points(self, values: Mapping[str, Floats]) -> Floats:
        """Return the coordinates of parameter values."""
        pairs = zip(self.domains, self.model.names, strict=True)
        return np.stack([domain.coordinate(values[name]) for domain, name in pairs], -1)

    def stated(self, points: Floats) -> tuple[list[Floats], Any]:
        """Return the parameters' values at points, and the log of the change in volume."""
        u = list(np.moveaxis(points, -1, 0))
        return list(map(Domain.value, self.domains, u)), sum(map(Domain.log_slope, self.domains, u))

    def observed(self, outcomes: Floats) -> Floats:
        """Return draws as they are seen: infinite if censored, and never rounded onto an end."""
        outcomes = np.where(outcomes == 0, 1e-300 * (not self.is_discrete), outcomes)
        outcomes = outcomes.clip(-1e300, 1e300)
        return (
            outcomes if self.duration is None else np.where(outcomes > self.duration, inf, outcomes)
        )

    def as_data(self, outcomes: Floats) -> tuple[Floats, DataOptions]:
        """Return one data set's values, and the keywords that say which are censored."""
        if self.duration is None:
            return outcomes, DataOptions()
        return np.minimum(outcomes, self.duration), DataOptions(censored=outcomes == inf)

    @property
    def is_discrete(self) -> bool:
        """Whether the outcomes are counts."""
        return bool(getattr(self.prior.model, "family", self.prior.model).discrete)


class SampleTrials(Trials):
    """`n` observations from one family."""

    @property
    def is_batched(self) -> bool:
        return isinstance(self.prior.informative, SamplePrior) and super().is_batched

    @property
    def domains(self) -> Sequence[Domain]:
        return self.prior.model.domains

    def member(self, points: Floats) -> Distribution:
        return Distribution(self.prior.model, list(np.moveaxis(points, -1, 0)))

    def simulate(self, values: Mapping[str, Floats], rng: np.random.Generator) -> Floats:
        points = self.points(values)
        draws = self.member(points[:, None]).rvs((len(points), int(self.n)), rng=rng)
        return np.sort(self.observed(draws), axis=1)

    def posterior(self, outcomes: Floats) -> Construction:
        return self.prior.updated(*self.as_data(outcomes)) if len(outcomes) else self.prior

    def log_likelihood(self, outcomes: Floats) -> Callable[[Floats, Any], Floats]:
        family, rate = self.prior.model, self.prior.core.learning_rate
        is_exact: Any = outcomes < inf
        x = outcomes[:, : is_exact.sum(1).max()]
        frame, terms = Standardisation.around(family, Records.exactly(outcomes[is_exact])), []
        if x.size:
            stand_in = np.where(is_exact[:, :1], x[:, :1], x[is_exact[:, 0], 0][0])
            rows, weights = frame.x(np.where(x < inf, x, stand_in)), (x < inf) * rate
            terms.append((row_sum(family, "density", [rows], weights), is_exact.any(1)))
        if self.duration is not None:
            weights = (~is_exact).sum(1, keepdims=True) * rate
            rows = frame.x(np.array([self.duration]))
            terms.append((row_sum(family, "sf", [rows], weights), weights[:, 0] > 0))
        first = x.min(1, initial=inf)[:, None]
        last = np.minimum(outcomes.max(1, initial=-inf), self.duration or inf)[:, None]

        def log_likelihood(points: Floats, chosen: Any) -> Floats:
            u = list(np.moveaxis(points, -1, 0))
            total, in_frame = np.zeros(points.shape[:-1]), frame.inward(u)
            for term, is_present in terms:
                total += np.where(is_present[chosen, None], term(in_frame, chosen=chosen), 0)
            if not family.conditions:
                return total
            low, high = family.bounds(u)
            return np.where((low <= first[chosen]) & (last[chosen] <= high), total, -inf)

        return log_likelihood

    def log_priors(self, near: Floats) -> list[Density]:
        return [self._log_prior(scale, part, near) for scale, part in self.prior.summands]

    def _log_prior(self, scale: float, part: SamplePrior, near: Floats) -> Density:
        if part.limits or part.factor.conditions or part.model.conditions:

            def confined(points: Floats) -> Floats:
                values, log_slope = self.stated(points)
                return scale + part.log_kernel(values) + log_slope

            return confined
        loss, probes = part.loss, list(near.T)
        if part.needs_probes:
            loss = Loss(part.model, part.measure(probes, _THINNING / (1 + part.c)), loss.frame)
        loss = loss.thinned(loss.frame.inward(probes), np.full(len(near), _THINNING), True)

        def smooth(points: Floats) -> Floats:
            u = list(np.moveaxis(points, -1, 0))
            return scale + part.factor.log_density_of_coordinates(u, self.domains) + loss(u)

        return smooth
