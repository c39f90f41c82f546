"""What a regression needs of a family whose number of parameters depends on the outcome."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate, combinations_with_replacement
from typing import Any, ClassVar

import numpy as np
import sympy as sp

from lossprior.catalogue.declaration import Declaration
from lossprior.catalogue.family import Family, declared
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.functions import special_function

MOST_PARTS = 30  # The symbolic curvature, and the work of each draw, grow as its square.

Cell = tuple[dict[int, Any], Any]
"""A combination of a row's variables, as each one's multiplier by its place, and a weight."""
Entries = dict[tuple[int, int], Any]
"""The entries of a symmetric matrix's upper triangle that are not zero."""


class Partition(ABC):
    """The levels or intervals into which an outcome is divided. Each is a frozen dataclass.

    Attributes
    ----------
    baseline
        The name of a vector of parameters that takes the intercept's place, if there is one. Its
        entries are `sign` × the intercept, plus the `steps`.
    links
        The links that it takes, with the default first.
    labels
        The levels, if the outcome is one of several; empty until they are known.
    """

    baseline: ClassVar[str | None] = None
    sign: ClassVar[int] = 1
    links: ClassVar[tuple[str, ...]]
    link: str
    labels: tuple[Any, ...] | None

    @abstractmethod
    def declaration(self) -> Declaration:
        """Return the family, whose first parameter follows the main predictor."""

    @property
    def family(self) -> Family:
        """The family of one outcome. A level is its position, from 0."""
        return declared(self.declaration(), (), ())

    def steps(self, v: Sequence[Any]) -> list[Any]:
        """Return how far the baseline's later entries lie from its first, given the own v."""
        return list(v)

    def from_steps(self, steps: Sequence[Any]) -> list[Any]:
        """Invert `steps`."""
        return list(steps)

    @abstractmethod
    def cells(self, variables: Sequence[Any], worth: Any) -> list[Cell]:
        """Return the rows' information as a sum of positive weights times outer products.

        It is on the linear predictors, followed by the `steps`. `worth` has each row's weight, or
        its time at risk in each interval, on a first axis.
        """

    def information(self, variables: Sequence[Any], worth: Any) -> Entries:
        """Return that sum."""
        found: Entries = {}
        for multipliers, weight in self.cells(variables, worth):
            for j, k in combinations_with_replacement(sorted(multipliers), 2):
                by = multipliers[j] * multipliers[k]
                term = weight if isinstance(by, int) and by == 1 else by * weight
                found[j, k] = found[j, k] + term if (j, k) in found else term
        return found

    def borders(self, variables: Sequence[Any]) -> Any:
        """Say which of the `cells`, end to end, can divide a row's likeliest part from another."""
        return True

    @abstractmethod
    def start(self, y: Floats, weights: Floats, worth: Floats) -> tuple[float, Floats]:
        """Return an intercept and own coordinates that suit these exact outcomes."""

    @abstractmethod
    def describe(self) -> str:
        """Return the levels or the intervals in one line."""


def partition_of(model: Any) -> Any:
    """Return the partition of a family or of a regression, or None if it has none."""
    family = getattr(model, "family", model)
    return family.declaration.partition if isinstance(family, Family) else None


def stack(values: Sequence[Any]) -> Floats:
    """Return the values, broadcast together, along a new first axis."""
    stacked = np.empty((len(values), *np.broadcast(*values).shape))
    for k, each in enumerate(values):
        stacked[k] = each
    return stacked


def _picked(place: Any, *values: Any) -> Any:
    stacked = stack(values)
    size, place = stacked[0].size, np.fmin(np.fmax(place, 0), len(values) - 1).astype(np.intp)
    if size == 1:
        return stacked.ravel().take(place + np.zeros(stacked.shape[1:], np.intp))
    if stacked.shape[-1] == 1 and place.ndim == 1:  # The values vary by draw, and the place by row.
        return np.moveaxis(stacked[..., 0], 0, -1).take(place, -1)
    return stacked.take(place * size + np.arange(size).reshape(stacked.shape[1:]))


def _total_below(place: Any, *values: Any) -> Any:
    return _picked(place, 0.0, *accumulate(values))


is_level = special_function(
    "is_level", lambda x, k: (x == k) * 1.0, fdiff=lambda self, argindex=1: sp.S.Zero
)
_is_above = special_function(
    "is_above", lambda x, k: (x > k) * 1.0, fdiff=lambda self, argindex=1: sp.S.Zero
)
# The value at a place, and the sum of those before it, at a cost that does not grow with them.
picked = special_function(
    "picked",
    _picked,
    fdiff=lambda self, argindex=1: is_level(self.args[0], argindex - 2) * int(argindex > 1),
)
total_below = special_function(
    "total_below",
    _total_below,
    fdiff=lambda self, argindex=1: _is_above(self.args[0], argindex - 2) * int(argindex > 1),
)
