"""A hierarchy's parameters as points free of constraints: γ, then v, then each grouping's own."""

from collections.abc import Mapping, Sequence
from math import log
from typing import Any, NamedTuple

import numpy as np

from lossprior.catalogue.declaration import Range
from lossprior.catalogue.partitions.base import partition_of
from lossprior.models.hierarchy.groups import Grouping
from lossprior.models.hierarchy.second_level import (
    Confined,
    Effects,
    Margin,
    NormalEffects,
    correlation_root,
)
from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.response import Response
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.domains import Domain

CORRELATION = Domain(-1.0, 1.0)


class Slot(NamedTuple):
    """A margin, its places in a point, and the coefficient with its effect's name, if any."""

    margin: Margin
    places: slice
    coefficient: int | None


class Level(NamedTuple):
    """A grouping's margins, and the places in a point of its partial correlations."""

    grouping: Grouping
    slots: tuple[Slot, ...]
    places: slice

    @property
    def is_normal(self) -> bool:
        """Whether a group's effects are jointly normal."""
        return all(slot.margin.is_normal for slot in self.slots)


class Parts(NamedTuple):
    """Points taken apart: the main predictor's γ by rows, v, and each grouping's distribution.

    v has each further predictor's γ by rows, then the own coordinates.
    """

    gamma: Floats
    v: list[Floats]
    effects: list[Effects]


class Space:
    """The map between points and the stated parameters.

    Attributes
    ----------
    size, dimension
        The length of γ, and of a point.
    supports
        Each stated parameter's range.
    """

    def __init__(
        self,
        response: Response,
        layout: DesignMatrix,
        first_names: Sequence[str],
        limits: Mapping[str, Range],
        margins: Mapping[Grouping, Sequence[Margin]],
    ) -> None:
        self.response, self.layout, self.size = response, layout, layout.size
        is_own = not partition_of(response)  # Otherwise the factor alone keeps to its limits.
        self.own = Confined(first_names[self.size :], response.domains, limits if is_own else {})
        self.own_places = slice(self.size, len(first_names))
        coefficients, end, self.levels = list(first_names[: self.size]), len(first_names), []
        for grouping, its_margins in margins.items():
            slots = []
            for effect, margin in zip(grouping.effects, its_margins, strict=True):
                place = coefficients.index(effect) if effect in coefficients else None
                slots.append(Slot(margin, slice(end, end := end + margin.size), place))
            places = slice(end, end := end + len(grouping.pairs))
            self.levels.append(Level(grouping, tuple(slots), places))
        self.dimension = end
        self.slots = [slot for level in self.levels for slot in level.slots]
        replaced = {slot.coefficient for slot in self.slots if slot.margin.replaces}
        self.shown = [place for place in range(self.size) if place not in replaced]
        self.supports = [Domain()] * len(self.shown)
        self.supports += self.own.supports if is_own else response.stated_domains
        for level in self.levels:
            for margin, *_ in level.slots:
                self.supports += (
                    margin.family.domains if margin.replaces else margin.confined.supports
                )
            self.supports += [CORRELATION] * len(level.grouping.pairs)

    @property
    def is_linear(self) -> bool:
        """Whether each stated parameter's coordinate is a linear function of the point."""
        is_simple = all(len(level.grouping.pairs) < 2 for level in self.levels)
        return is_simple and len(self.shown) == self.size and not partition_of(self.response)

    def arguments(self, slot: Slot, points: Floats) -> tuple[Any, list[Floats]]:
        """Return a margin's centre and its coordinates w."""
        w = list(points[:, slot.places].T)
        if not slot.margin.is_centred:
            return 0.0, w
        return points[:, : self.size] @ self.layout.to_stated[slot.coefficient], w

    def _correlation_root(self, level: Level, points: Floats) -> Floats:
        return correlation_root(
            len(level.slots), level.grouping.pairs, list(points.T[level.places])
        )

    def split(self, points: Floats) -> Parts:
        """Return what the likelihood needs of some points."""
        effects: list[Effects] = []
        for level in self.levels:
            if not level.is_normal:
                (slot,) = level.slots
                effects.append(slot.margin.effects(*self.arguments(slot, points)))
                continue
            root = np.empty((len(level.slots), 1, len(points)))
            for row, slot in zip(root, level.slots, strict=True):
                row[:] = slot.margin.sd(list(points.T[slot.places]))
            if len(root) > 1:
                root = root * self._correlation_root(level, points)
            effects.append(NormalEffects(root))
        gamma, *further = (points[:, span] for span in self.layout.spans)
        return Parts(gamma, [*further, *self.own.outward(list(points.T[self.own_places]))], effects)

    def coordinates(self, points: Floats) -> list[Floats]:
        """Return each stated parameter's coordinate on its entry of `supports`."""
        found = [
            *self.layout.to_stated[self.shown] @ points.T[: self.size],
            *points.T[self.own_places],
        ]
        found = self.response.stated(found, self.layout.main.size)
        for level in self.levels:
            for slot in level.slots:
                centre, w = self.arguments(slot, points)
                found += slot.margin.coordinates(centre, w) if slot.margin.replaces else w
            if len(level.grouping.pairs) < 2:
                found += list(points.T[level.places])
            else:
                matrix = stacks.squared(self._correlation_root(level, points)).clip(-1, 1)
                found += [CORRELATION.coordinate(matrix[pair]) for pair in level.grouping.pairs]
        return found

    def stated(self, points: Floats) -> list[Floats]:
        """Return the stated parameters' values."""
        return list(map(Domain.value, self.supports, self.coordinates(points)))

    def from_stated(self, values: Floats) -> Floats:
        """Invert `stated`, given a row for each parameter. A point out of range is not finite."""
        given = iter(map(Domain.coordinate, self.supports, values))
        coefficients = np.zeros((self.size, values.shape[1]))
        for place in self.shown:
            coefficients[place] = next(given)
        rest = [next(given) for _ in self.own.supports]
        first = self.response.unstated([*coefficients, *rest], self.layout.main.size)
        coefficients, rest = np.array(first[: self.size]), first[self.size :]
        for level in self.levels:
            for margin, _, centre in level.slots:
                u = [next(given) for _ in margin.shown]
                if margin.replaces:
                    coefficients[centre], u = margin.from_coordinates(u)
                rest += u
            matrix = stacks.identity(len(level.slots), 1) + np.zeros(values.shape[1])
            for pair in level.grouping.pairs:
                matrix[pair] = CORRELATION.value(next(given))
            root = stacks.cholesky(matrix)
            rest += [
                CORRELATION.coordinate(root[i, j] / np.sqrt((root[i, j:] ** 2).sum(0)))
                for i, j in level.grouping.pairs
            ]
        return np.column_stack([self.layout.from_stated(coefficients.T), *rest])

    def log_jacobian(self, points: Floats) -> Any:
        """Return the log determinant of `stated`, less the layout's constant `log_volume`."""
        total = self.own.log_jacobian(list(points.T[self.own_places]))
        for level in self.levels:
            for slot in level.slots:
                total = total + slot.margin.log_jacobian(*self.arguments(slot, points))
            pairs = level.grouping.pairs
            for (_, j), w in zip(pairs, points.T[level.places], strict=True):
                # Lewandowski, Kurowicka and Joe's (1 - r²)^(k/2), for the k effects after j.
                later = sum(column == j for _, column in pairs) - 1
                log_slope = CORRELATION.log_slope(w)
                total = total + log_slope + later / 2 * (log_slope + log(2))
        return total
