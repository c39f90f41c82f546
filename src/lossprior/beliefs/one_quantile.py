"""A single quantile, which only a family can make into a distribution."""

from dataclasses import dataclass
from math import inf
from typing import NoReturn

import numpy as np

from lossprior.beliefs.base import Belief, Integrand
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import Support
from lossprior.numerics.tails.divergence import Tail


@dataclass(frozen=True, eq=False, repr=False)
class OneQuantile(Belief):
    """It answers what the statement and the support settle, and refuses the rest."""

    level: float
    value: float
    limits: Support

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        """Whether all the mass is on separate values."""
        return self.limits.discrete

    def describe(self) -> str:
        return f"{100 * self.level:.10g}%={self.value:.12g}"

    def _refuse(self) -> NoReturn:
        raise InputError(
            f"One quantile, {self.describe()}, says nothing of the rest of a distribution, and "
            "that is needed here. Give a second quantile."
        )

    def _among(self, asked: Floats, known: list[float], answers: list[float]) -> Floats:
        matches = np.isclose(asked[..., None], known, rtol=1e-12, atol=0)
        return np.array(answers)[matches.argmax(-1)] if matches.any(-1).all() else self._refuse()

    def _tail(self, x: Floats, upper: bool) -> Floats:
        low, high = self.support()
        known = [self.value, low - self.discrete, high]
        below = self._among(x.clip(known[1], high), known, [self.level, 0.0, 1.0])
        return 1 - below if upper else below

    def _point(self, q: Floats, upper: bool) -> Floats:
        known = [self.value, *self.support()]
        return self._among(1 - q if upper else q, [self.level, 0.0, 1.0], known)

    def support(self) -> tuple[float, float]:
        return self.limits.low, self.limits.high

    def span(self) -> tuple[float, float]:
        return inf, -inf

    def check_within(self, support: Support) -> None:
        if self.limits.low < support.low or self.limits.high > support.high:
            raise InputError(
                f"The belief's support, {self.limits}, reaches outside the family's, {support}. "
                "Leave support out."
            )

    def _density(self, x: Floats) -> Floats:
        self._refuse()

    def nodes(
        self, integrand: Integrand | None = None, tolerance: float = 1e-9
    ) -> tuple[Floats, Floats]:
        self._refuse()

    def tails(self) -> tuple[Tail, ...]:
        self._refuse()

    def integral(self, fn: Integrand, breaks: Floats) -> float:
        self._refuse()
