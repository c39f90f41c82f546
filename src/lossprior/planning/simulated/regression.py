"""Many data sets at a regression's planned rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import inf
from typing import Any

import numpy as np

from lossprior.analysis.experiments import design_rows, experiment
from lossprior.errors import InputError, collected
from lossprior.inference.prediction.derived import AtRows
from lossprior.numerics.arrays import Floats
from lossprior.planning.simulated.trials import Density, Trials
from lossprior.priors.construction import Construction
from lossprior.symbolic.domains import Domain


class RegressionTrials(Trials):
    """`n` is a table of rows. A hierarchy's data sets have fresh effects, and are fitted alone."""

    @cached_property
    def _planned(self) -> tuple[Any, str | None]:
        return design_rows(self.prior.model, self.n)[1:]

    @property
    def rows(self) -> Any:
        return self._planned[0]

    def posterior(self, outcomes: Floats) -> Construction:
        (rows, outcome), (y, options) = self._planned, self.as_data(outcomes)
        data = (rows, y) if outcome is None else rows.assign(**{outcome: y})
        return self.prior.updated(data, options)

    @cached_property
    def _any_outcomes(self) -> Floats:
        """The prior depends on the rows alone, so any outcomes serve to learn it."""
        support, levels = self.prior.model.family.support, np.arange(len(self.rows)) % 2.0
        if support.discrete:
            return support.low + levels
        values = Domain(support.low, support.high).value(levels)
        return values if self.duration is None else values * self.duration / np.e**2

    @cached_property
    def model(self) -> Construction:
        with collected() as said:
            model = self.posterior(self._any_outcomes)
        if model.n < self.prior.n + len(self.rows):
            raise InputError(f"Every planned row needs all its predictors. {said[-1]}")
        return model

    def at_rows(self, prior: Construction) -> Construction:
        """Return a prior that has no rows yet as it is at the planned ones."""
        if prior.n or not hasattr(prior.model, "formula"):
            return prior
        return replace(self, prior=prior).model.before_data()

    @property
    def is_batched(self) -> bool:
        return not self.prior.has_groups and super().is_batched

    @property
    def domains(self) -> Sequence[Domain]:
        return self.model.informative.domains  # type: ignore[attr-defined]

    @cached_property
    def _predictors(self) -> Any:
        return self.model.core.new_rows(self.rows)

    def member(self, points: Floats) -> AtRows:
        shape = (*points.shape[:-1], len(self.rows))
        listed = points.reshape(-1, points.shape[-1])
        arguments = self._predictors.arguments(listed)
        flat = [np.broadcast_to(each, (len(listed), shape[-1])) for each in arguments]

        def named() -> dict[str, Floats]:
            return dict(zip(self.model.names, self.stated(points[..., None, :])[0], strict=True))

        return AtRows(self.model.core.response, [each.reshape(shape) for each in flat], named)

    def simulate(self, values: Mapping[str, Floats], rng: np.random.Generator) -> Floats:
        if not self.prior.has_groups:
            return self.observed(self.member(self.points(values)).rvs(rng=rng))
        each = (dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True))
        frames = (experiment(self.prior, truth, self.n).simulate(rng) for truth in each)
        return self.observed(np.array([frame[self._planned[1]] for frame in frames]))

    def log_likelihood(self, outcomes: Floats) -> Callable[[Floats, Any], Floats]:
        rate = self.prior.core.learning_rate

        def log_likelihood(points: Floats, chosen: Any) -> Floats:
            member, y = self.member(points), outcomes[chosen, None]
            if self.duration is None:
                return rate * member.logpdf(y).sum(-1)
            terms = member.logpdf(np.minimum(y, self.duration))
            return rate * np.where(y == inf, member.logsf(self.duration), terms).sum(-1)

        return log_likelihood

    def log_priors(self, near: Floats) -> list[Density]:
        # The factor needs the rows, so the posterior of an ordinary data set gives it.
        centre = np.median(near, axis=0, keepdims=True)
        outcomes = self.observed(self.member(centre).rvs(rng=0))
        posterior, own = self.posterior(outcomes[0]), self.log_likelihood(outcomes)

        def log_prior(scale: float, part: Construction, points: Floats) -> Floats:
            values, log_slope = self.stated(points)
            total = scale + part.log_kernel(values) + log_slope
            return total - own(points, [0]) if posterior.n else total

        if not self.prior.n:
            posterior = posterior.before_data()
        return [partial(log_prior, *part) for part in posterior.summands]
