"""The belief and the predictive of one observation, as closely as a picture needs them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from lossprior.beliefs.completed import Unfilled
from lossprior.beliefs.convert import as_stated
from lossprior.errors import ConvergenceError
from lossprior.numerics.arrays import Floats, floats
from lossprior.report.members import members
from lossprior.report.subject import Stage

_MOST_POINTS = 24


def is_unfilled(belief: Any) -> bool:
    """Say whether a belief is only some stated points, with no curve between them."""
    return belief is not None and (
        isinstance(belief, Unfilled) or not getattr(belief, "has_shape", True)
    )


def belief_points(belief: Any) -> tuple[Floats, Floats]:
    """Return the values that a belief states, if any, and the mass stated to lie below each."""
    if not is_unfilled(belief):
        stated = as_stated(belief)
        has_points = hasattr(stated, "levels")
        values, levels = (stated.values, stated.levels) if has_points else ((), ())
    else:
        every = [leaf.statement.cells() for leaf, _ in belief.leaves()]
        values = np.concatenate([cells.high[:-1] for cells in every])
        levels = np.concatenate([cells.weights.cumsum()[:-1] for cells in every])
    return floats(values[:_MOST_POINTS]), floats(levels[:_MOST_POINTS])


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
        return members(self.stage)

    def _either(self, method: str, at: Any, from_draws: Callable[[], Any]) -> Floats:
        family = self.stage.prior.model
        is_quick = len(family.names) == 1 and not family.conditions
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
