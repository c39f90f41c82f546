"""What marginals, derived quantities and predictions need of a distribution on a grid."""

from typing import Protocol

import numpy as np

from lossprior.inference.existence.sample import Existence
from lossprior.inference.sample.integration import Integration
from lossprior.numerics.arrays import Floats
from lossprior.numerics.quadrature.adaptive import Tabulation
from lossprior.numerics.quadrature.grid import Grid


class Gridded(Protocol):
    """A one-sample prior's distribution, with grids that its results share."""

    integration: Integration
    exact_existence: Existence

    @property
    def can_deepen(self) -> bool:
        """Whether a grid that reaches far into the tails is affordable."""

    @property
    def shared(self) -> Tabulation:
        """The shared grid, with its error."""

    @property
    def held_coordinates(self) -> list[Floats]:
        """The family's coordinates at the shared grid's `held` nodes."""

    def grid(self, depth: int = 0) -> Grid:
        """Return the shared grid, or one that resolves tail probabilities down to 1e-4**depth."""

    def grid_for_moments(self, j: int) -> tuple[Grid, int]:
        """Return a grid for parameter j's moments, and how many of the first two it holds."""

    def draw(self, n: int, rng: np.random.Generator) -> list[Floats]:
        """Return draws of the family's coordinates."""
