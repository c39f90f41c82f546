"""The likelihood with the effects integrated out: the interface, and the normal case."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from math import log, pi
from typing import NamedTuple, Self

import numpy as np

from lossprior.models.hierarchy.linearised import Linearised
from lossprior.models.hierarchy.rows import GroupedRows
from lossprior.models.hierarchy.space import Space
from lossprior.models.regression.location_scale import is_normal_about_predictor
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.domains import Domain

CELLS = 2**15  # In a block of work: its temporaries then stay in the cache.
_RUN = 256  # The groups whose effects are drawn together.


class Batch(NamedTuple):
    """A run of groups of grouping j, and a function that draws their (effect, group, draw)."""

    j: int
    groups: slice
    draw: Callable[[], Floats]


def in_blocks(compute: Callable[[Floats], Floats], points: Floats, width: int) -> Floats:
    """Apply a function to a few points at a time, given the cells of work that one point takes."""
    step = max(CELLS // max(width, 1), 4)
    if len(points) <= step:
        return compute(points)
    return np.concatenate([compute(points[i : i + step]) for i in range(0, len(points), step)], -1)


class Integral(ABC):
    """The rows' log-likelihood at points of a space. Callers silence NumPy's warnings.

    Attributes
    ----------
    method
        How the effects are integrated, in a few words.
    is_approximate
        Whether that leaves an error which no `finer` rule removes.
    """

    method = "exactly"
    is_approximate = False

    def __init__(self, space: Space, rows: GroupedRows) -> None:
        self.space, self.rows = space, rows

    @property
    def constant(self) -> float:
        """What `log_values` leaves out."""
        return self.rows.terms.constant

    @property
    @abstractmethod
    def cost(self) -> float:
        """About how many array cells one point takes."""

    @abstractmethod
    def log_values(self, points: Floats) -> Floats:
        """Return the log-likelihood at each point, less `constant`."""

    @abstractmethod
    def by_unit(self) -> Callable[[Floats], Floats]:
        """Return the function that gives each cluster's whole log-likelihood, as (unit, point).

        It finds the effects' peaks closely enough to be differenced.
        """

    @abstractmethod
    def modes(self, point: Floats) -> list[Floats]:
        """Return each grouping's likeliest effects at one point."""

    @abstractmethod
    def batches(self, points: Floats) -> Iterator[Batch]:
        """Yield one draw of every group's effects given each point; the same on every call."""

    def near(self, point: Floats) -> Self:
        """Return the same integral, prepared to be quick around this point."""
        return self

    def widened(self) -> Self:
        """Return the integral by a rule that holds where the integrand is far from normal."""
        return self

    def finer(self) -> Self | None:
        """Return the integral by the next more accurate rule, if there is one."""
        return None

    def linearised(self, point: Floats) -> list[Linearised]:
        """Return each grouping's quadratic at a point."""
        parts, modes = self.space.split(point[None]), self.modes(point)
        return [Linearised(self.rows, j, parts, modes) for j in range(len(modes))]


def has_normal_rows(rows: GroupedRows) -> bool:
    """Say whether the log-likelihood is a quadratic in the linear predictor."""
    is_normal = is_normal_about_predictor(rows.response)
    return is_normal and rows.records.truncation is None and bool(rows.records.is_exact.all())


class NormalIntegral(Integral):
    """Normal rows and one grouping of normal effects, reduced around the point `start`."""

    def __init__(self, space: Space, rows: GroupedRows, start: Floats) -> None:
        super().__init__(space, rows)
        self._start = space.split(start[None])
        self.squares = Linearised(rows, 0, self._start)

    @cached_property
    def constant(self) -> float:
        return float(self._constants().sum())

    def _constants(self) -> Floats:
        records = self.rows.records
        logs = np.log(self.squares.precisions) / 2 - log(2 * pi) / 2
        support = self.rows.response.family.support
        logs -= Domain(support.low, support.high).log_slope(self.rows.response.linked(records.low))
        return records.weights * logs

    @property
    def cost(self) -> float:
        return self.squares.n_distinct * len(self.squares.root) ** 2

    def log_values(self, points: Floats) -> Floats:
        def compute(block: Floats) -> Floats:
            parts = self.space.split(block)
            scale = self.rows.records.total / 2 * np.log(self.squares.tightening(parts.v))
            return self.squares.log_values(parts) + scale

        return in_blocks(compute, points, int(self.cost))

    def by_unit(self) -> Callable[[Floats], Floats]:
        rows, squares = self.rows, Linearised(self.rows, 0, self._start, apart=True)
        sizes, constants = rows.members[0].totals(
            np.array([rows.records.weights, self._constants()])
        )

        def compute(block: Floats) -> Floats:
            parts = self.space.split(block)
            scale = sizes[:, None] / 2 * np.log(squares.tightening(parts.v))
            return squares.group_values(parts) + scale + constants[:, None]

        return lambda points: in_blocks(compute, points, len(sizes) * len(squares.root))

    def modes(self, point: Floats) -> list[Floats]:
        return [self.squares.conditional(self.space.split(point[None]))[0]]

    def linearised(self, point: Floats) -> list[Linearised]:
        return [self.squares]

    def batches(self, points: Floats) -> Iterator[Batch]:
        parts, count = self.space.split(points), len(self.rows.members[0])
        for start in range(0, count, _RUN):
            groups = slice(start, min(start + _RUN, count))

            def draw(groups: slice = groups) -> Floats:
                mean, root = self.squares.conditional(parts, groups)
                normals = np.random.default_rng(groups.start).standard_normal(mean.shape)
                return (mean + stacks.solve_upper(root, normals))[:, :, 0]

            yield Batch(0, groups, draw)
