"""The shapes of constant-score priors, as a height h(y) at a distance y from the centre.

Distances are in the unit in which the log score has weight 1.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import asinh, inf, log, sqrt

import numpy as np
from scipy.special import dawsn

from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.interpolation.hermite import Quintic
from lossprior.numerics.optimise.roots import root_between
from lossprior.numerics.quadrature.panels import interval_rule

LEVEL = 1e-17  # A profile that has fallen by less than this is flat, to rounding.
_DEEPEST = 80.0  # Beyond this fall in log h lies 4e-18 of the reach.


class Profile(ABC):
    """A height that is 0 from `reach` on. Methods take distances from 0 to `reach`."""

    reach: float = inf

    @abstractmethod
    def log_height(self, y: Floats) -> Floats:
        """Return log h."""

    @abstractmethod
    def head(self, y: Floats) -> Floats:
        """Return the integral of h from 0."""

    @abstractmethod
    def head_inverse(self, mass: Floats) -> Floats:
        """Return the distance at which `head` is `mass`."""

    @abstractmethod
    def edges(self, end: float) -> Floats:
        """Return the edges of quadrature panels from 0 to a finite end."""

    def between(self, y: Floats, end: float) -> Floats:
        """Return the integral of h from y to `end`."""
        return self.head(floats(end)) - self.head(y)

    def between_inverse(self, mass: Floats, end: float) -> Floats:
        """Return the distance at which `between` is `mass`."""
        return self.head_inverse(np.maximum(self.head(floats(end)) - mass, 0))

    def rule(self, end: float) -> tuple[Floats, Floats]:
        """Return distances, and weights that include h, for an integral from 0 to a finite end."""
        edges = self.edges(end)
        y, weights = (each.ravel() for each in interval_rule(edges[:-1], edges[1:]))
        return y, weights * np.exp(self.log_height(y))


class Flat(Profile):
    """h = 1."""

    def log_height(self, y: Floats) -> Floats:
        return np.where(np.isnan(y), y, 0.0)

    def head(self, y: Floats) -> Floats:
        return y

    def head_inverse(self, mass: Floats) -> Floats:
        return mass

    def edges(self, end: float) -> Floats:
        return np.array([0.0, end])


class Lomax(Profile):
    """h = (1 + y)**-2."""

    def log_height(self, y: Floats) -> Floats:
        return -2 * np.log1p(y)

    def head(self, y: Floats) -> Floats:
        return np.where(y == inf, 1.0, y / (1 + y))

    def head_inverse(self, mass: Floats) -> Floats:
        return mass / (1 - mass)

    def between(self, y: Floats, end: float) -> Floats:
        return 1 / (1 + y) if end == inf else (end - y) / (1 + y) / (1 + end)

    def between_inverse(self, mass: Floats, end: float) -> Floats:
        if end == inf:
            return 1 / mass - 1
        return (end - mass * (1 + end)) / (1 + mass * (1 + end))

    def edges(self, end: float) -> Floats:
        return np.expm1(np.linspace(0, np.log1p(end), 2 + int(2 * np.log1p(end))))


@dataclass(frozen=True)
class Bowl(Profile):
    """h = exp(y**2 / 2), divided by its value at the `rim` so that it cannot overflow."""

    rim: float

    def log_height(self, y: Floats) -> Floats:
        return (y - self.rim) * (y + self.rim) / 2

    def _log_head(self, y: Floats) -> Floats:
        return self.log_height(y) + np.log(sqrt(2) * dawsn(y / sqrt(2)))

    def head(self, y: Floats) -> Floats:
        return np.exp(self._log_head(y))

    def head_inverse(self, mass: Floats) -> Floats:
        target = np.log(np.clip(mass, 1e-300, self.head(floats(self.rim))))

        def excess(log_y: Floats) -> Floats:
            return self._log_head(np.exp(log_y)) - target

        ends = target - 1, np.full(np.shape(mass), log(self.rim) + 1e-9)
        ends = np.minimum(ends[0], ends[1] - 1), ends[1]
        found = root_between(excess, ends, (excess(ends[0]), excess(ends[1])), 1e-15)
        return np.where(mass > 0, np.exp(found), 0.0)

    def edges(self, end: float) -> Floats:
        falls = np.linspace(min(end * end, 2 * _DEEPEST), 0, 41)
        return np.unique(np.append(0, np.sqrt(end * end - falls)))


def exp_remainder(v: Floats) -> Floats:
    """Return exp(v) - 1 - v."""
    small, series = np.minimum(v, 0.05), floats(1)
    for order in range(9, 2, -1):
        series = 1 + series * small / order
    return np.where(np.abs(v) < 0.05, series * small * small / 2, np.expm1(v) - v)


@dataclass(frozen=True)
class Shoulder(Profile):
    """h = exp(u0 - u), where u'' = u'**2 / 2 + u and u starts at `u0` with the given `slope`.

    The fall v = u - u0 is the variable of integration, since u is infinite at the reach.
    """

    u0: float
    slope: float

    def _steepness(self, v: Floats) -> Floats:
        """Return u' where the profile has fallen by v."""
        return np.sqrt(self.slope**2 * np.exp(v) + 2 * (self.u0 * np.expm1(v) + exp_remainder(v)))

    @property
    def _unit(self) -> float:
        """The m in v = m sinh(t)**2, which removes the singularity at a smooth centre."""
        return min(1.0, max(self.u0, self.slope))

    def _lengths(self, t: Floats) -> tuple[Floats, Floats]:
        """Return the fall and the length element at the quadrature nodes between values of t."""
        nodes, weights = interval_rule(t[:-1], t[1:])
        v = self._unit * np.sinh(nodes) ** 2
        return v, weights * self._unit * np.sinh(2 * nodes) / self._steepness(v)

    def _steps(self, width: float, fall: float) -> tuple[Floats, Floats]:
        """Return values of t, at most `width` and `fall` apart, and others that crowd toward 0."""
        turn = fall / (2 * width)
        early = np.arange(0, asinh(sqrt(turn / self._unit)) - width / 2, width)
        late = np.arcsinh(np.sqrt(np.arange(turn, _DEEPEST + fall, fall) / self._unit))
        return np.append(early, late), width * 0.5 ** np.arange(30, 0, -1)

    def length(self) -> float:
        """Return the reach, without building the tables."""
        return float(self._lengths(np.union1d(*self._steps(0.25, 4.0)))[1].sum())

    @cached_property
    def _tables(self) -> tuple[Quintic, Quintic, Quintic]:
        """The root of h, which is linear at the reach, and the mass on either side of a point."""
        steps, crowded = self._steps(1 / 48, 1 / 12)
        fall = self._unit * np.sinh(steps) ** 2
        is_knot = fall < 24
        steps, coarse = steps[is_knot], steps[~is_knot][::24]
        t = np.unique(np.concatenate([steps, crowded, coarse]))
        v, lengths = self._lengths(t)
        starts = t.searchsorted(steps)
        widths = np.add.reduceat(lengths.sum(axis=1), starts)
        masses = np.add.reduceat((lengths * np.exp(-v)).sum(axis=1), starts)
        fall = np.append(fall[is_knot], 2 * _DEEPEST)
        root, steepness = np.exp(-fall / 2), self._steepness(fall)
        y, head = np.append(0, np.cumsum(widths)), np.append(0, np.cumsum(masses))
        tail = np.append(np.cumsum(masses[::-1])[::-1], 0)
        bend = -root * (self.u0 + fall) / 2
        height = root * root
        columns = (
            (root, -steepness * root / 2, bend),
            (head, height, -steepness * height),
            (tail, -height, steepness * height),
        )
        first, second, third = (Quintic(y, *each) for each in columns)
        return first, second, third

    @property
    def reach(self) -> float:  # type: ignore[override]
        """The distance at which h reaches 0."""
        return float(self._tables[0].knots[-1])

    def log_height(self, y: Floats) -> Floats:
        return 2 * np.log(np.maximum(self._tables[0](y), 0) * (y < self.reach))

    def head(self, y: Floats) -> Floats:
        return self._tables[1](y)

    def _tail(self, y: Floats) -> Floats:
        return np.maximum(self._tables[2](y), 0) * (y < self.reach)

    def _is_early(self, end: float) -> bool:
        """Whether masses up to `end` keep more digits when they are counted from the centre."""
        return bool(2 * self.head(floats(end)) < self._tables[1].values[-1])

    def between(self, y: Floats, end: float) -> Floats:
        if self._is_early(end):
            return super().between(y, end)
        return self._tail(y) - self._tail(floats(end))

    def _polished(self, y: Floats, table: Quintic, mass: Floats, sign: int) -> Floats:
        for _ in range(3):
            height = self._tables[0](y) ** 2
            step = np.where(height > 1e-20, sign * (mass - table(y)) / height, 0.0)
            y = np.clip(y + step, 0, self.reach)
        return y

    def _tail_inverse(self, mass: Floats) -> Floats:
        table = self._tables[2]
        start = np.interp(-np.cbrt(mass), -np.cbrt(table.values), table.knots)
        return self._polished(start, table, mass, -1)

    def head_inverse(self, mass: Floats) -> Floats:
        table, y = self._tables[1], np.empty(np.shape(mass))
        early = 2 * mass < table.values[-1]
        start = np.interp(mass[early], table.values, table.knots)
        y[early] = self._polished(start, table, mass[early], 1)
        y[~early] = self._tail_inverse(np.maximum(table.values[-1] - mass[~early], 0))
        return y

    def between_inverse(self, mass: Floats, end: float) -> Floats:
        if self._is_early(end):
            return super().between_inverse(mass, end)
        return self._tail_inverse(mass + self._tail(floats(end)))

    def edges(self, end: float) -> Floats:
        knots = self._tables[0].knots
        return np.unique(np.minimum(np.append(knots[::4], end), end))


@dataclass(frozen=True)
class Plateau(Profile):
    """h = 1 for a `width`, and then a `shoulder`: one whose u0 is too near 0 to be represented."""

    width: float
    shoulder: Shoulder

    @property
    def reach(self) -> float:  # type: ignore[override]
        """The distance at which h reaches 0."""
        return self.width + self.shoulder.reach

    def _past(self, y: Floats | float) -> Floats:
        end = self.shoulder.reach
        return np.where(y >= self.reach, end, np.clip(y - self.width, 0, end))

    def log_height(self, y: Floats) -> Floats:
        return self.shoulder.log_height(self._past(y))

    def head(self, y: Floats) -> Floats:
        return np.minimum(y, self.width) + self.shoulder.head(self._past(y))

    def head_inverse(self, mass: Floats) -> Floats:
        rest = floats(np.maximum(mass - self.width, 0))
        return np.minimum(mass, self.width) + self.shoulder.head_inverse(rest)

    def between(self, y: Floats, end: float) -> Floats:
        level = min(end, self.width) - np.minimum(y, self.width)
        return level + self.shoulder.between(self._past(y), float(self._past(end)))

    def between_inverse(self, mass: Floats, end: float) -> Floats:
        past = float(self._past(end))
        curved = np.minimum(mass, self.shoulder.head(floats(past)))
        return min(end, self.width) - (mass - curved) + self.shoulder.between_inverse(curved, past)

    def edges(self, end: float) -> Floats:
        curved = self.width + self.shoulder.edges(float(self._past(end)))
        return np.unique(np.minimum(np.append(0, curved), end))
