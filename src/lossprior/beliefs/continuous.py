"""Quadrature for a continuous belief, in its normal score z, where x = ppf(Phi(z))."""

from functools import cached_property, lru_cache
from math import inf, isfinite, nextafter
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr

from lossprior.beliefs.base import LARGEST, Integrand
from lossprior.beliefs.diffuse import Diffuse
from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.distributions.support import Support
from lossprior.numerics.distributions.transformed import at_scores, scores_of
from lossprior.numerics.quadrature.panels import halve_intervals, normal_rule, refine
from lossprior.numerics.tails.divergence import Tail, tail_among

REACH = 37.0  # The mass beyond is 6e-300, near the smallest float.
BULK = 6.0  # Any quantile function is believed this far out.
_EDGES = (-REACH, -22.0, -13.0, -7.5, -3.5, 0.0, 3.5, 7.5, 13.0, 22.0, REACH)
_MOST_UNRESOLVED_MASS = 1e-5


class _Grid(NamedTuple):
    """The standard rule for one set of knots; `bulk` and `middle` are positions in it."""

    edges: Floats
    scores: Floats
    weights: Floats
    log_mass: Floats
    bulk: tuple[int, int]
    middle: int


@lru_cache(maxsize=64)
def _grid(knots: tuple[float, ...], low: float, high: float) -> _Grid:
    edges = np.unique(np.clip(_EDGES + knots, low, high))
    scores, weights = (each.ravel() for each in normal_rule(edges[:-1], edges[1:]))
    start, middle, stop = scores.searchsorted([-BULK, 0, BULK]).tolist()
    return _Grid(edges, scores, weights, log_ndtr(-np.abs(scores)), (start, stop), middle)


class _Survey(NamedTuple):
    """The belief's values on its grid, of which those from `start` to `stop` can be used."""

    grid: _Grid
    points: Floats
    start: int
    stop: int


class Continuous(Diffuse):
    """A belief with a density. A subclass gives the quantile function and `support`."""

    @property
    def knots(self) -> tuple[float, ...]:
        """The normal scores at which the quantile function is not smooth."""
        return ()

    @property
    def _score_range(self) -> tuple[float, float]:
        return -REACH, REACH

    @property
    def _is_smooth(self) -> bool:
        """Whether the quantile function is known to be gentle between the knots."""
        return True

    def _at_scores(self, scores: Floats) -> Floats:
        return at_scores(self, scores)

    def _is_accurate(self, scores: Floats, points: Floats) -> Mask | bool:
        """Say which of these far quantiles can be trusted."""
        return True

    @cached_property
    def _limits(self) -> tuple[float, float]:
        """The least and the greatest value that a node may take."""
        low, high = self.support()
        return (
            max(nextafter(low, inf), -LARGEST) if low else 1e-300,
            min(nextafter(high, -inf), LARGEST) if high else -1e-300,
        )

    def _inside(self, points: Floats) -> Floats:
        return np.minimum(np.maximum(points, self._limits[0]), self._limits[1])

    @cached_property
    def _survey(self) -> _Survey:
        grid = _grid(self.knots, *self._score_range)
        with np.errstate(all="ignore"):
            points = self._at_scores(grid.scores)
            low, high = self._limits
            # Outside the bulk, keep 1 / x**2 finite too.
            low, high = (
                (1 / LARGEST if low == 1e-300 else low),
                (-1 / LARGEST if high == -1e-300 else high),
            )
            usable = (points >= low) & (points <= high) & self._is_accurate(grid.scores, points)
        start, stop = 0, len(points)
        if not usable.all():
            first, last = grid.bulk
            self._check_bulk(points[first:last], grid.weights[first:last])
            failed = np.flatnonzero(~usable)
            start = int(failed[failed < first].max(initial=-1)) + 1
            stop = int(failed[failed >= last].min(initial=stop))
            points = self._inside(points)
        return _Survey(grid, points, start, stop)

    def _check_bulk(self, points: Floats, weights: Floats) -> None:
        lost = weights @ ~(np.abs(points) <= LARGEST)
        if lost > 1e-7 or np.isnan(points).any():
            raise InputError(
                f"For {lost:.2g} of the belief's mass, its quantiles are NaN or beyond "
                f"{LARGEST:g}. Check its parameters, or state it in larger units."
            )

    def _standard_rule(self) -> tuple[Floats, Floats]:
        if not self._is_smooth:
            return self._refined(self._shape, 1e-10, np.empty(0))
        grid, points, start, stop = self._survey
        weights = grid.weights[start:stop].copy()
        if len(weights) < len(points):
            weights[0] += grid.weights[:start].sum()
            weights[-1] += grid.weights[stop:].sum()
        return points[start:stop], weights

    @cached_property
    def _centre_and_spread(self) -> tuple[float, float]:
        lower, centre, upper = self._at_scores(np.array([-1.0, 0.0, 1.0])).tolist()
        return centre, (upper - lower) / 2 or abs(centre) or 1.0

    def _shape(self, x: Floats) -> Floats:
        """Return functions that every belief can integrate, and that feel its kinks."""
        centre, spread = self._centre_and_spread
        distance = np.arcsinh((x - centre) / spread)
        return np.array([distance, distance**2, distance**4])

    def _refined(
        self, integrand: Integrand, tolerance: float, breaks: Floats
    ) -> tuple[Floats, Floats]:
        grid, points, start, stop = self._survey
        low = grid.scores[start] if start else grid.edges[0]
        high = grid.scores[stop - 1] if stop < len(points) else grid.edges[-1]
        edges = grid.edges
        if len(breaks):
            edges = np.append(edges, scores_of(self, breaks))
        edges = np.unique(np.clip(edges, low, high))

        def at(scores: Floats) -> Floats:
            with np.errstate(all="ignore"):
                return np.clip(self._inside(self._at_scores(scores)), *outermost)

        outermost = (
            points[start] if start else -inf,
            points[stop - 1] if stop < len(points) else inf,
        )
        centre, spread = self._centre_and_spread
        rounding = 1e-14 * abs(centre) / spread
        panels = refine(
            normal_rule,
            halve_intervals,
            (edges[:-1], edges[1:]),
            lambda scores: integrand(at(scores)),
            max(tolerance, rounding),
        )
        scores, weights = (each.ravel() for each in normal_rule(*panels))
        if self._score_range == (-REACH, REACH):
            scores = np.concatenate([[low], scores, [high]])
            weights = np.concatenate([[ndtr(low)], weights, [ndtr(-high)]])
        return at(scores[weights > 0]), weights[weights > 0]

    @cached_property
    def _tails(self) -> tuple[Tail, ...]:
        grid, points, start, stop = self._survey
        found: tuple[Tail, ...] = ()
        sides = slice(grid.middle - 1, start - 1 if start else None, -1), slice(grid.middle, stop)
        for side, end in zip(sides, self.support(), strict=True):
            outward, log_mass = points[side], grid.log_mass[side]
            if isfinite(end) and (end or abs(outward[-1]) <= 1e-300):
                clear = np.abs(outward - end) > 1e-11 * abs(end) + 1e-300  # Of rounding error.
                outward, log_mass = outward[clear], log_mass[clear]
            found += tail_among(outward, log_mass)
        return found

    def tails(self) -> tuple[Tail, ...]:
        return self._tails

    def check_within(self, support: Support) -> None:
        super().check_within(support)
        grid, points, _, _ = self._survey
        first, last = grid.bulk
        ends = zip(
            (support.low, support.high),
            self.support(),
            self._limits,
            (first, last - 1),
            strict=True,
        )
        for end, own_end, limit, outermost in ends:
            if end == own_end and isfinite(end) and points[outermost] == limit:
                mass = grid.weights @ (points == limit)
                if mass > _MOST_UNRESOLVED_MASS:
                    raise InputError(
                        f"The belief puts about {mass:.1g} of its mass at {end:g}, the end of the "
                        "family's support, or closer to it than a float can hold. Give a belief "
                        "that is less piled up at that end."
                    )
