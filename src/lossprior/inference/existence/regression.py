"""Which moments exist under a regression's posterior, by rule from its tails."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np

from lossprior.inference.existence import faults as checks
from lossprior.inference.existence.directions import Directions
from lossprior.inference.existence.ends import End, untruncated
from lossprior.inference.existence.further import FurtherRays
from lossprior.inference.existence.unstated import Unstated
from lossprior.inference.solution import Propriety
from lossprior.models.regression.limits import spread_of
from lossprior.models.regression.location_scale import tail_index
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.distributions.drawn import moments_below
from lossprior.numerics.optimise.ascent import positive_inverse
from lossprior.priors.regression.construction import RegressionPrior

_MOST_PAIRED, _MOST_SCOUTED = 6, 20
_STEEPEST = 6.0  # The second moment of a cube of exp(eta).


class Probes(NamedTuple):
    """Pairs of points far out along paths, and the fall in log mass between each two.

    `log_density` need only show where the density is 0, and how it falls on the way there.
    `is_free` marks the coordinates that are predictors or coefficients.
    """

    near: Floats
    far: Floats
    falls: Floats
    log_density: Callable[[Floats], Floats]
    is_free: Mask

    def n_moments(self, near: Floats, far: Floats, centre: Floats) -> Any:
        """Return how many of two moments a quantity has, from its values at the points."""
        growth = np.log(np.abs(far - centre) / np.abs(near - centre))
        growth = np.where(np.abs(near - centre) > 1e-9 * np.abs(centre), growth, 0.0)
        growth = np.where(np.isinf(far) | np.isinf(near), inf, growth)
        falls = self.falls.reshape(-1, *[1] * (growth.ndim - 1))
        return 2 - sum((order * growth >= falls * (1 - 1e-3)).any(0) * 1 for order in (1, 2))


Prober = Callable[[Callable[[Floats], Floats]], Probes]
"""Gives the probes that a function of points calls for."""


def missing_moments(names: Sequence[str], orders: Floats) -> list[str]:
    """Return notes that name the parameters with no mean, and those with no sd."""
    notes, counts = [], list(map(moments_below, orders))
    for count, missing in enumerate(("mean or sd", "sd")):
        if lacking := [name for name, n in zip(names, counts, strict=True) if n == count]:
            notes.append(f"There is no {missing} for {', '.join(lacking)}: the tail is too heavy.")
    return notes


class Tails:
    """The rules for one construction. `peak` is called only where a rule needs a central point.

    A `Factor` with a true `is_proper` makes the posterior proper, with at least its `n_moments`.
    """

    def __init__(self, prior: RegressionPrior, peak: Callable[[], Floats]) -> None:
        self.kernel, self._peak, self._factor = prior.kernel, peak, prior.factor
        self._unstated = unstated = Unstated(prior)
        self.rule = unstated.rule
        self._least_moments = getattr(prior.factor, "n_moments", 0)
        own = None if unstated.held else unstated.directions
        self._directions = own or Directions(self.kernel)
        self._is_continuous = bool(prior.model.design and prior.model.design.is_continuous)

    @cached_property
    def ends(self) -> list[End]:
        """The own parameters' ends toward which mass falls only as a power."""
        return self._unstated.ends(self._peak)

    @cached_property
    def _fault(self) -> Propriety | None:
        kernel, unstated = self.kernel, self._unstated
        return (
            unstated.collinearity()
            or unstated.separation(self._peak)
            or checks.heavy_end(kernel, self.ends, unstated.n_wandering)
            or (checks.perfect_fit(kernel, self.rule) if unstated.may_shrink else self._too_steep())
            or self._truncation()
            or (unstated.further.fault() if unstated.further else None)
            or self._ties()
        )

    def _too_steep(self) -> Propriety | None:
        """Doubt more rows than coefficients on one plane, whatever prior the spread has."""
        is_ample = self.kernel.likelihood.records.total > self.kernel.layout.main.size
        fault = checks.perfect_fit(self.kernel, self.rule) if is_ample else None
        return fault and fault._replace(is_proper=None)

    def _ties(self) -> Propriety | None:
        """Doubt tied rows with a spread of their own, unless its prior's tails are thin."""
        fault = loose.exact_fit(strictly=True) if (loose := self.further) else None
        return fault and fault._replace(is_proper=None)

    @property
    def propriety(self) -> Propriety:
        """Whether the integral is finite."""
        if fault := checks.below_threshold(self.kernel):
            return fault
        if getattr(self._factor, "is_proper", False):
            return self._too_steep() or self._ties() or Propriety(True)
        if self._fault is None:
            return Propriety(True)
        return self._fault if self._unstated.is_decided else self._fault._replace(is_proper=None)

    def _truncation(self) -> Propriety | None:
        kernel = self._unstated.kernel
        if kernel is None or kernel.likelihood.records.truncation is None:
            return None
        likelihood, layout = kernel.likelihood, kernel.layout.main
        if not any(end.widening for end in self.ends):
            return None
        if layout.unseen_direction(likelihood.by_row(untruncated(self.kernel) * 1.0)) is None:
            return None
        return Propriety(
            None,
            "Only truncated rows bear on some coefficients, and their likelihood need not fall as "
            "the spread grows. Give a belief about y that holds at all the rows.",
        )

    @cached_property
    def _sparse(self) -> list[tuple[Floats, float]]:
        """Rays of γ along which mass falls as a power at a fixed spread, each with that power."""
        kernel, layout = self.kernel, self.kernel.layout.main
        weights = kernel.likelihood.row_weights
        if (index := tail_index(kernel.response)) == inf:
            # Over a continuum the information falls only as a power, here as r^-3.
            ray = (
                self._directions.separating(None)
                if self._is_continuous and layout.size == 1
                else None
            )
            return [] if ray is None else [(ray, 3 * self.rule.power - 1)]
        inverse, power = positive_inverse(layout.gram(weights)), index + 1
        rays = [(axis, power * weights.sum() - layout.size) for axis in np.eye(layout.size)]
        for row in np.flatnonzero(weights * layout.quadratic(inverse) > 0.3):
            ray = inverse @ layout.columns[:, row]
            moves = np.abs(ray @ layout.columns)
            rays.append((ray, power * weights[moves > 1e-8 * moves.max()].sum() - 1))
        return rays

    def _is_bounded_by_rows(self) -> bool:
        kernel, loose = self.kernel, self._unstated.loose
        return not (
            checks.collinearity(kernel)
            or checks.separation(self._directions, False, self._peak)
            or (loose and loose.fault())
        )

    @property
    def further(self) -> FurtherRays | None:
        """The rays of any further predictors, along which moments can be lost."""
        return self._unstated.loose

    @cached_property
    def orders(self) -> Floats:
        """For each parameter, the order below which its moments exist."""
        kernel, size = self.kernel, self.kernel.layout.main.size
        orders = np.full(len(kernel.names), inf)
        if self._fault is not None:
            return np.full(len(orders), self._least_moments + 0.5)
        orders[: kernel.size] = self._unstated.inherited_order(self._is_bounded_by_rows)
        for ray, order in self._sparse:
            moved = kernel.layout.main.involved(ray)
            orders[moved] = np.minimum(orders[moved], order)
        for end in self.ends:
            if end.widening:
                orders[:size] = np.minimum(orders[:size], end.order / end.widening)
            domain = kernel.response.domains[end.place]
            if np.isinf(domain.high if end.sign > 0 else domain.low) and not domain.is_line:
                orders[kernel.size + end.place] = min(orders[kernel.size + end.place], end.order)
        if loose := self.further:
            orders[:size] = np.minimum(orders[:size], loose.orders())
        return np.maximum(orders, self._least_moments + 0.5)

    def exponential_moments(self, place: int) -> int:
        """Return how many of two moments exp(coefficient) has."""
        if hasattr(self._factor, "has_light_tail") and self._factor.has_light_tail(place):
            return 2
        if np.isfinite(self.orders[place]):
            return 0
        if place >= self.kernel.layout.main.size and (loose := self.further):
            return moments_below(loose.tilts(self.kernel.layout.to_stated[place, None])[0])
        if self._safe_tilts[place] > 2:
            return 2
        unstated = self._unstated
        if unstated.held and unstated.has_thin_tails and (rest := unstated.directions):
            return rest.exponential_moments(rest.layout.to_stated[unstated.free.index(place)])
        return self._directions.exponential_moments(self.kernel.layout.main.to_stated[place])

    @cached_property
    def _safe_tilts(self) -> Floats:
        return self._directions.safe_tilts(self._peak(), self.kernel.layout.main.to_stated)

    def probes(
        self, rows: Floats, offsets: Floats, root: Floats, function: Callable[[Floats], Floats]
    ) -> Probes:
        """Return the paths on which `function` of these rows' predictor could outgrow the mass.

        `rows` are in the layout's basis, and `root` is a square root of the covariance.
        """
        peak, layout = self._peak(), self.kernel.layout.main
        size, whole_rows, rows = layout.size, rows, rows[:, : layout.size]
        paths: list[tuple[Floats, Floats, float]] = []

        def add(near: Floats, far: Floats, fall: float) -> None:
            padding = (0, len(peak) - len(near))
            paths.append((peak + np.pad(near, padding), peak + np.pad(far, padding), fall))

        wide = 30 * np.linalg.norm(root[:size])
        reach = wide * layout.n_rows**0.5  # In spreads of one row, as a low quantile is.
        spokes = np.random.default_rng(0).normal(size=(6, size))
        spokes = np.vstack([spokes, -spokes])
        for end in self.ends:
            along = end.sign * (np.arange(size, len(peak)) == self.kernel.size + end.place)
            rays = spokes if end.widening else spokes[:0]
            if end.side and layout.level is not None:
                rays = (
                    rays
                    - (end.side * rays @ layout.columns).min(1)[:, None] * end.side * layout.level
                )
                # With an intercept alone, that leaves no ray at all.
                rays = np.vstack([rays, end.side * layout.level]) if len(rays) else rays
            for ray in [np.zeros(size), *rays]:
                near, far = (
                    np.append(reach * np.exp(t * end.widening) * ray, t * along) for t in (12, 16)
                )
                add(near, far, 4 * end.order)
        for path in loose.paths(whole_rows, reach) if (loose := self.further) else ():
            add(*path)
        for ray, order in self._sparse:
            for side in (1, -1):
                step = side * wide * ray / np.linalg.norm(ray)
                add(np.exp(12) * step, np.exp(16) * step, 4 * order)
        is_ruled = spread_of(self.kernel.response) and any(e.widening for e in self.ends)
        if not self._sparse and not is_ruled and self._is_explosive(function, rows, spokes):
            for ray, rate in self._slow_rays(rows):
                speed = np.abs(rows @ ray).max()
                add(16 * ray / speed, 24 * ray / speed, 8 * rate / speed)
        ends = [np.reshape([path[k] for path in paths], (-1, len(peak))) for k in (0, 1)]
        falls, is_free = np.array([path[2] for path in paths]), np.arange(len(peak)) < size
        return Probes(ends[0], ends[1], falls, self.kernel.log_density, is_free)

    def _is_explosive(
        self, function: Callable[[Floats], Floats], rows: Floats, spokes: Floats
    ) -> bool:
        """Say whether a function grows exponentially along any of some rays.

        If not, it has every moment under tails that fall exponentially, however slowly.
        """
        peak, own = self._peak(), rows[:: len(rows) // _MOST_SCOUTED + 1]
        rays = np.vstack([spokes, own, -own])
        rays = rays / np.abs(rays @ rows.T).max(1, initial=1e-300)[:, None]
        rays = np.pad(rays, ((0, 0), (0, len(peak) - rays.shape[1])))
        values = function(peak + np.vstack([0 * peak, 4 * rays, 200 * rays]))
        near, far = np.split(np.abs(values[1:] - values[0]), 2)
        return not (far <= 1e7 * np.maximum(near, np.abs(values[0]))).all()

    def _slow_rays(self, rows: Floats) -> list[tuple[Floats, float]]:
        """Return the slowest rays of each row's predictor, and of the differences between a few."""
        first, second = np.triu_indices(min(len(rows), _MOST_PAIRED), 1)
        functions = np.vstack([rows, rows[first] - rows[second]])
        functions = functions[functions.any(1)]
        tilts = self._directions.safe_tilts(self._peak(), functions)
        weak = np.unique(functions[tilts < (_STEEPEST if len(rows) <= _MOST_PAIRED else 2)], axis=0)
        found = (self._directions.slowest(side * each) for each in weak for side in (1, -1))
        return [each for each in found if each is not None]
