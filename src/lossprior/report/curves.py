"""The belief and the predictive of one observation, as closely as a picture needs them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from lossprior.catalogue.member import Distribution
from lossprior.errors import ConvergenceError
from lossprior.numerics.arrays import Floats, floats
from lossprior.report.subject import Stage

_N_DRAWS = 2000


@dataclass(frozen=True)
class Predicted:
    """A stage's predictive: exact where that is quick, and otherwise an average over draws."""

    stage: Stage
    is_mixed = False

    @property
    def discrete(self) -> bool:
        """Whether an observation is a whole number."""
        return bool(self.stage.prior.model.discrete)

    @cached_property
    def _members(self) -> Any:
        family, draws = self.stage.prior.model, self.stage.draws(_N_DRAWS)
        u = np.array(family.coordinates([draws[name] for name in family.names]))
        return Distribution(family, list(u[:, np.isfinite(u).all(0), None]))

    def _either(self, method: str, at: Any, from_draws: Callable[[], Any]) -> Floats:
        family = self.stage.prior.model
        is_quick = len(family.names) <= 2 - family.discrete and not family.conditions
        if is_quick and not self.stage.learns_c:
            try:
                return floats(getattr(self.stage.prior.predictive(), method)(at))
            except ConvergenceError:
                pass  # Six digits are out of reach, and a picture needs two.
        return floats(from_draws())

    def _averaged(self, method: str, x: Floats) -> Floats:
        return self._either(method, x, lambda: getattr(self._members, method)(x).mean(0))

    def pdf(self, x: Floats) -> Floats:
        """Return the density."""
        return self._averaged("pdf", x)

    def cdf(self, x: Floats) -> Floats:
        """Return the chance of `x` or less."""
        return self._averaged("cdf", x)

    def ppf(self, q: Any) -> Floats:
        """Return rough quantiles, with which to choose a scale."""
        return np.nanquantile(self._observations, q, method="inverted_cdf")

    @cached_property
    def _observations(self) -> Floats:
        levels = np.random.default_rng(0).random(self._members.u[0].shape)
        return floats(self._members.ppf(levels))


@dataclass(frozen=True)
class Within:
    """A distribution, given that the observation lies in (low, high], as truncated data do."""

    whole: Any
    low: float = -inf
    high: float = inf

    @cached_property
    def _ends(self) -> tuple[float, float]:
        start, stop = (
            float(self.whole.cdf(np.array([end]))[0]) if abs(end) < inf else float(end > 0)
            for end in (self.low, self.high)
        )
        return start, stop - start or np.nan

    def pdf(self, x: Floats) -> Floats:
        """Return the density."""
        return np.where((x > self.low) & (x <= self.high), self.whole.pdf(x) / self._ends[1], 0)

    def cdf(self, x: Floats) -> Floats:
        """Return the chance of `x` or less."""
        return np.clip((self.whole.cdf(x) - self._ends[0]) / self._ends[1], 0, 1)
