"""A one-sample prior as a density on the whole of R^d, in well-scaled coordinates."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import inf
from typing import Any

import numpy as np

from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.catalogue.symmetry import symmetry
from lossprior.inference.sample.limits import soft_clip, solver, unclip
from lossprior.models.loss import Loss
from lossprior.models.sums import separation
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.peak import Points
from lossprior.priors.factor import Factor
from lossprior.priors.one_sample import SamplePrior

# Depths below the peak, in log-density. Only up to two parameters are tabulated far into a tail.
_NO_MASS, _NO_TAIL = 14.0, 70.0
_ASIDE = 0.05


@lru_cache(maxsize=256)
def axis_order(family: Family) -> tuple[int, ...]:
    """Return the parameters from the outermost axis inward.

    One that a sum over rows depends on goes first, so that the sum is taken once for each of its
    values. A scale or a location goes last, since it can follow the others or be limited by them.
    """
    parts, size = separation(family, "density"), len(family.names)
    assert parts is not None
    summed = {j for each in parts.statistics if len(each.needs) < size for j in each.needs}
    powers, location = symmetry(family).powers or (0.0,) * size, information(family).location

    def rank(j: int) -> tuple[bool, bool, bool]:
        return j not in summed, j == location, powers[j] != 0

    return tuple(sorted(range(size), key=rank))


class Space:
    """The map from points v to the family's coordinates, and the density of v.

    An axis is a parameter's coordinate in the loss's frame, bent smoothly where it nears a limit.
    If `walled`, a limit that moves with other parameters just cuts the density off instead.
    With `extended`, terms cancel in extended precision. Callers silence NumPy's warnings.
    """

    def __init__(
        self, prior: SamplePrior, loss: Loss, *, extended: bool = False, walled: bool = False
    ) -> None:
        self.prior, self.loss, self.extended, self.walled = prior, loss, extended, walled
        self.family = family = prior.model
        self.order = axis_order(family)
        size = len(self.order)
        self._top = -inf
        self.width = (4 + loss.records.total) ** -0.5

        # The frame moves each coordinate by u = offset + stretch * (u in the frame).
        self._offsets = [float(each) for each in loss.frame.outward([0.0] * size)]
        powers = loss.frame.maps.powers or (0.0,) * size
        self._powers: Sequence[Any] = powers
        self._scale = next((j for j in self.order[:-1] if powers[j]), None)
        self.stretches = [loss.frame.unit if power is None else 1.0 for power in powers]
        self.log_constant = loss.constant + float(np.log(self.stretches).sum())

        self.limits = [(-inf, inf)] * size
        self._moving: dict[int, list[Callable[[Points], tuple[Any, Any]]]] = {}
        for name, ends in prior.limits.items():
            j = family.names.index(name)
            self._narrow(j, *self.inward(j, self._coordinates(j, ends)))
        for condition, x, in_frame in self.conditions():
            used = [j for j in self.order if condition.has(family.symbols[j])]
            bound = self._bound(used[-1], solver(family, condition, used[-1]), x, in_frame)
            if len(used) == 1:
                self._narrow(used[0], *bound([0.0] * size))
            else:
                self._moving.setdefault(used[-1], []).append(bound)
        self._bent = [j for j in self.order if j in self._moving or self.limits[j] != (-inf, inf)]

    def conditions(self) -> list[tuple[Any, float, bool]]:
        """Return each expression that must be positive, its x, and whether it is in the frame."""
        family, found = self.family, [(each, 0.0, False) for each in self.prior.conditions]
        for condition in family.conditions:
            first, last = self.prior.extremes
            rate = condition.diff(family.x)
            binding = (
                [first if rate > 0 else last] if rate.is_number else [first, last] * (first <= last)
            )
            found += [(condition, self.loss.frame.x(x), True) for x in binding if abs(x) < inf]
        low, high = family.ends
        if low.free_symbols and high.free_symbols and not first <= last:
            found.append((high - low, 0.0, True))
        return found

    def _coordinates(self, j: int, values: Any) -> Any:
        domain = self.family.domains[j]
        return domain.coordinate(np.minimum(np.maximum(values, domain.low), domain.high))

    def _bound(
        self, j: int, solve: Callable[..., tuple[Any, Any]], x: float, in_frame: bool
    ) -> Callable[[Points], tuple[Any, Any]]:
        def bound(u: Points) -> tuple[Any, Any]:
            ends = solve(x, self.family.values(u if in_frame else self.outward(u)))
            low, high = (self._coordinates(j, end) for end in ends)
            return (low, high) if in_frame else (self.inward(j, low), self.inward(j, high))

        return bound

    def _narrow(self, j: int, low: Any, high: Any) -> None:
        self.limits[j] = max(self.limits[j][0], float(low)), min(self.limits[j][1], float(high))

    @property
    def is_empty(self) -> bool:
        """Whether some parameter has no possible value."""
        return any(low >= high for low, high in self.limits)

    def moves_with_others(self, j: int) -> bool:
        """Whether parameter j's limits depend on other parameters."""
        return j in self._moving

    def inward(self, j: int, u: Any) -> Any:
        """Return one of the family's coordinates in the frame."""
        return (u - self._offsets[j]) / self.stretches[j]

    def outward_one(self, j: int, u: Any) -> Any:
        """Invert `inward`."""
        if self.stretches[j] != 1:
            u = u * self.stretches[j]
        return u + self._offsets[j] if self._offsets[j] else u

    def outward(self, u: Points) -> list[Any]:
        """Return all the family's coordinates, given them in the frame."""
        return [self.outward_one(j, each) for j, each in enumerate(u)]

    def bend(self, j: int, v: Any) -> tuple[Any, Any]:
        """Return a coordinate in the frame and its log slope, where its limits are fixed."""
        return soft_clip(v, *self.limits[j], self.width) if j in self._bent else (v, 0.0)

    def unbend(self, j: int, u: Any) -> Any:
        """Invert `bend`."""
        return unclip(u, *self.limits[j], self.width) if j in self._bent else u

    def axis_values(self, j: int, values: Any) -> Any:
        """Return where a parameter's own values lie on its axis, if its limits are fixed."""
        return self.unbend(j, self.inward(j, self._coordinates(j, values)))

    def in_frame(self, v: Points) -> tuple[list[Any], Any]:
        """Return the coordinates in the frame, in the family's order, and the log Jacobian."""
        u: list[Any] = [0.0] * len(v)
        for j, each in zip(self.order, v, strict=True):
            u[j] = each
        log_slope: Any = 0.0
        for j in self._bent:
            low, high = self.limits[j]
            moving = [bound(u) for bound in self._moving.get(j, ())]
            for least, most in () if self.walled else moving:
                low, high = np.fmax(low, least), np.fmin(high, most)
            width = self.width
            if moving and self._powers[j] is None and self._scale is not None:
                width = width * np.exp(u[self._scale] / self._powers[self._scale])
            u[j], more_slope = soft_clip(u[j], low, high, width)
            log_slope = log_slope + more_slope
            for least, most in moving if self.walled else ():
                log_slope = np.where((u[j] <= least) | (u[j] >= most), -inf, log_slope)
        return u, log_slope

    def one_in_frame(self, j: int, v: Points) -> Any:
        """Return one of `in_frame`'s coordinates, without the others if it does not need them."""
        if self.moves_with_others(j):
            return self.in_frame(v)[0][j]
        return self.bend(j, v[self.order.index(j)])[0]

    def coordinates(self, v: Points) -> list[Any]:
        """Return the family's coordinates."""
        return self.outward(self.in_frame(v)[0])

    def _with_factor(self, frame: Points, rest: Any) -> Any:
        """Return `rest` plus the log factor. A costly one is exact only where there is mass."""
        factor, domains, u = self.prior.factor, self.family.domains, self.outward(frame)
        if factor.rough is factor:
            return rest + factor.log_density_of_coordinates(u, domains)
        rest, *u = np.broadcast_arrays(rest, *u)
        total = np.array(rest, dtype=np.float64)

        def add(part: Factor, rows: Any) -> Floats:
            if rows.any():
                chosen = [each[rows] for each in u]
                total[rows] = rest[rows] + part.log_density_of_coordinates(chosen, domains)
            return total

        add(factor.rough, np.isfinite(rest))
        if self.walled:
            return total
        self._top = max(self._top, total[total < inf].max(initial=-inf))
        widths = sum(np.log1p(np.abs(e)) for e, d in zip(frame, domains, strict=True) if d.is_line)
        return add(factor, total + widths > self._top - (_NO_MASS if len(u) > 2 else _NO_TAIL))

    def _full(self, value: Any, v: Points) -> Floats:
        shape = np.broadcast(*v, 0).shape
        value = np.asarray(value, dtype=np.float64)
        return value if value.shape == shape else np.broadcast_to(value, shape)

    def log_density(self, v: Points) -> Floats:
        """Return the log-density of v, short of `log_constant`."""
        u, log_slope = self.in_frame(v)
        return self._full(self._with_factor(u, self.loss.in_frame(u, self.extended) + log_slope), v)

    def guarded(self, v: Points) -> Floats:
        """Return `log_density`, or NaN where rounding has swamped it."""
        u, log_slope = self.in_frame(v)
        value, rounding = self.loss.with_rounding(u)
        total = self._with_factor(u, value + log_slope)
        for domain, each in zip(self.family.domains, u, strict=True):
            rounding = rounding + (0 if domain.is_line else 4e-16 * np.abs(each))
        lost = (rounding > 1e-3 + 3e-5 * np.abs(total)) | (total == inf)
        return self._full(np.where(log_slope == -inf, -inf, np.where(lost, np.nan, total)), v)

    def log_kernel(self, v: Points) -> Floats:
        """Return the log-density of the stated parameters, which is what a mode maximises."""
        u, log_slope = self.in_frame(v)
        factor = self.prior.factor.log_density(self.outward(u))
        return self._full(self.loss.in_frame(u, self.extended) + factor + 0 * log_slope, v)

    def origin(self) -> Floats:
        """Return a point to start from: the frame's origin, or the middle of the factor's mass."""
        domains, names = self.family.domains, self.family.names
        usual = [each.ordinary for each in domains]
        for j, each in enumerate(domains):  # At exactly 0, a shape often gives a simpler family.
            usual[j] += _ASIDE * (each.is_line and j != information(self.family).location)
        start = np.array([np.clip(usual[j], *self.limits[j]) for j in self.order])
        marks = self.prior.factor.starting_points
        if not marks:
            return start
        marked = start.copy()
        for axis, j in enumerate(self.order):
            if names[j] in marks:
                marked[axis] = self.axis_values(j, np.median(marks[names[j]]))
        heights = np.fmax(self.log_density(np.transpose([start, marked])), -inf)
        return marked if heights[1] > heights[0] else start
