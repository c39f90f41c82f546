"""A rising map that puts any quantity on a scale where its spread is about 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from lossprior.numerics.arrays import Floats

Atom = tuple[int, float, float]
"""A bound with mass of its own: its side, its value, and roughly that mass."""


@dataclass(frozen=True)
class Ranking:
    """A quantity that is never negative, or never above 1 either, may crowd against its bounds.

    So its log or its logit is taken first. Long tails are then drawn in.
    """

    floor: float
    ceiling: float
    atoms: Sequence[Atom]
    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def fitted(cls, quartiles: Floats, low: float, high: float, atoms: Sequence[Atom]) -> "Ranking":
        """Return the map for a quantity that runs from `low` to `high`."""
        bare = cls(0.0 if low >= 0 else -inf, 1.0 if low >= 0 and high <= 1 else inf, atoms)
        reach = (-700, 37 if high <= 1 else 700) if low >= 0 else (-inf, inf)  # Of floats.
        first, centre, third = np.clip(bare._spread_out(quartiles), *reach).tolist()
        return replace(bare, centre=centre, unit=third - first or 1.0)

    def _spread_out(self, x: Any) -> Any:
        if self.floor < 0:
            return x
        x = np.clip(x, 0, self.ceiling)
        return np.log(x) - (np.log1p(-x) if self.ceiling == 1 else 0)

    def __call__(self, x: Any) -> Floats:
        return 4 * np.arcsinh((self._spread_out(x) - self.centre) / (3 * self.unit))

    def of(self, values: Floats) -> Floats:
        """Map the quantity's own values; left flat, an atom's edge would be lost on a search."""
        for side, end, _ in self.atoms:
            values = np.where(values == end, side * inf, values)
        return self(values)

    def inverse(self, y: Floats) -> tuple[Floats, Any]:
        """Return x, and the log of dx/dy."""
        z = self.centre + 3 * self.unit * np.sinh(y / 4)
        log_slope = np.log(0.75 * self.unit * np.cosh(y / 4))
        if self.floor < 0:
            return z, log_slope
        x = np.exp(z) if self.ceiling > 1 else 1 / (1 + np.exp(-z))
        return x, log_slope + np.log(x) + (np.log1p(-x) if self.ceiling == 1 else 0)

    def blur(self, y: Floats) -> Floats:
        """Return the quantity's rounding error at y, on that scale."""
        x, log_slope = self.inverse(y)
        return np.fmin(np.abs(np.spacing(x)) * np.exp(-log_slope), 1)
