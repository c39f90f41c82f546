"""Sums over a belief on the integers, thinned where there are too many to list."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from lossprior.beliefs.atoms import Atoms
from lossprior.beliefs.base import LARGEST, Belief, Integrand
from lossprior.beliefs.continuous import Continuous
from lossprior.beliefs.diffuse import Diffuse
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.listed import SLACK
from lossprior.numerics.quadrature.panels import ORDER, block_rule, blocks, halve_blocks, refine
from lossprior.numerics.tails.divergence import Tail, tail_among

MOST_LISTED = 2048
# Distances from the median, in spreads; every third is the edge of a block.
_LADDER = np.concatenate([2 ** (np.arange(90) / 3), 2**30 * 5 ** (np.arange(606) / 3)])
_FROM_AN_END = 128 * 3.0 ** np.arange(32)


class _Side(NamedTuple):
    """Points that run from the median toward one end, for as long as there is mass."""

    points: Floats
    log_mass: Floats
    end: float
    mass_left_out: float


class Count(Diffuse):
    """A belief on the integers. A subclass gives an accurate log mass, and `support`."""

    discrete = True

    @abstractmethod
    def _log_density(self, x: Floats) -> Floats: ...

    @property
    def _depth(self) -> float:
        """Minus the log of the least mass that counts; past this, one without logs underflows."""
        return 690.0

    def _walk(self, points: Floats) -> Floats:
        """Return the log masses along points that run outward, for as long as there is any."""
        found, step = np.empty(0), 1 if self._depth < 100 else max(len(points), 1)
        for start in range(0, len(points), step):  # One at a time, if they are slow.
            found = np.append(found, self._log_density(points[start : start + step]))
            if found[-1] < -self._depth:
                break
        return found

    def _kinks(self) -> Floats:
        """Return the values at which the mass is not a smooth function."""
        return np.empty(0)

    @cached_property
    def _centre_and_spread(self) -> tuple[float, float]:
        lower, centre, upper = self._ppf(np.array([0.25, 0.5, 0.75])).tolist()
        return centre, max(upper - lower, 2.0)

    def _side(self, direction: int, end: float) -> _Side:
        centre, spread = self._centre_and_spread
        distance = np.round(_LADDER * spread)
        distance = distance[distance < min(abs(end - centre), LARGEST / 2)]
        points = floats(centre + direction * distance)
        with np.errstate(all="ignore"):
            log_pmf = self._walk(points)
            alive = np.flatnonzero(log_pmf > -self._depth)
            count = alive[-1] + 1 if len(alive) else 0
            # The mass may rise again at a finite end, between the last point and it.
            if count < len(points) and not (isfinite(end) and self._density(floats(end)) > 1e-300):
                end = points[count]
            elif count == len(points) and not isfinite(end):
                end = points[-1]
            points, distance, log_pmf = points[:count], distance[:count], log_pmf[:count]
            step = np.ceil(distance / 1e4)
            drop = log_pmf - self._log_density(points + direction * step)
            decay = drop / (distance * np.log1p(step / distance))
            # Exact in the limit for a geometric tail and for a power law.
            log_mass = log_pmf - np.log(-np.expm1(-decay))
            log_mass -= np.log1p(-np.minimum(1 / (decay * distance), 0.999))
        known = np.isfinite(log_mass) & (log_mass < -5)
        heavy = count and abs(end) > 1e30 and known[-1]
        if heavy:
            end = points[-1]
        return _Side(points[known], log_mass[known], end, np.exp(log_mass[-1]) if heavy else 0.0)

    @cached_property
    def _sides(self) -> tuple[_Side, _Side]:
        low, high = self.support()
        return self._side(-1, low), self._side(1, high)

    def tails(self) -> tuple[Tail, ...]:
        ends = zip(self._sides, self.support(), strict=True)
        open_sides = [side for side, end in ends if not isfinite(end)]
        return sum((tail_among(side.points, side.log_mass) for side in open_sides), ())

    def _blocks(self, breaks: Floats) -> tuple[Floats, Floats]:
        centre, spread = self._centre_and_spread
        low, high = self._sides[0].end, self._sides[1].end + 1
        if high - low <= MOST_LISTED / 4:
            edges = np.append(np.arange(low, high, ORDER), high)
            return edges[:-1], edges[1:]
        distance = np.round(_LADDER[::3] * spread)
        least, greatest = self.support()
        near_ends = np.concatenate([least + _FROM_AN_END - 1, greatest - _FROM_AN_END + 2])
        reach = np.where(near_ends < centre, centre - low, (high - centre) * isfinite(greatest))
        near_ends = near_ends[np.abs(near_ends - centre) < reach]
        cuts = np.floor(np.concatenate([self._kinks(), breaks]))
        edges = np.concatenate([centre - distance, centre + distance, near_ends, cuts, cuts + 1])
        edges = np.unique(np.clip(np.append(edges, [low, centre, high]), low, high))
        return blocks(edges[:-1], edges[1:])

    def _rule(self, low: Floats, high: Floats, closed: bool = False) -> tuple[Floats, Floats]:
        points, weights = block_rule(low, high, closed)
        with np.errstate(all="ignore"):
            return points, np.exp(np.log(weights) + self._log_density(points))

    def _shape(self, x: Floats) -> Floats:
        centre, spread = self._centre_and_spread
        return np.array([np.ones_like(x), np.arcsinh((x - centre) / spread) ** 4])

    def _standard_rule(self) -> tuple[Floats, Floats]:
        return self._refined(self._shape, 1e-9, np.empty(0))

    def _refined(
        self, integrand: Integrand, tolerance: float, breaks: Floats
    ) -> tuple[Floats, Floats]:
        low, high = self._blocks(breaks)
        if (high - low).max() > ORDER:
            # A log mass made of log-gamma terms loses digits in proportion to their size.
            rounding = min(1e-13 * abs(self._centre_and_spread[0]), 1e-4)
            low, high = refine(
                self._rule, halve_blocks, (low, high), integrand, max(tolerance, rounding)
            )
        points, weights = (each.ravel() for each in self._rule(low, high))
        lower, upper = self._sides
        points = np.concatenate([[lower.end], points, [upper.end]])
        weights = np.concatenate([[lower.mass_left_out], weights, [upper.mass_left_out]])
        kept = weights > 1e-305
        return points[kept], weights[kept] / weights[kept].sum()


def listed_if_few(belief: Belief) -> Belief:
    """Return a belief on a short range of integers as a list of them, and any other as it is."""
    low, high = belief.support()
    if not (belief.discrete and high - low < MOST_LISTED):
        return belief
    values = np.arange(low, high + 1)
    return Atoms.of(values, belief.pdf(values))


@dataclass(frozen=True, eq=False, repr=False)
class Rounded(Count):
    """The nearest integer to a continuous belief whose support ends at half-integers."""

    latent: Continuous

    def support(self) -> tuple[float, float]:
        low, high = self.latent.support()
        return low + 0.5, high - 0.5

    def _kinks(self) -> Floats:
        return np.round(self.latent._ppf(ndtr(np.array(self.latent.knots))))

    def _log_density(self, x: Floats) -> Floats:
        latent = self.latent
        sides = np.stack([x - 0.5, x + 0.5])
        below, above = latent._cdf(sides), latent._sf(sides)
        mass = np.where(below[1] < 0.5, below[1] - below[0], above[0] - above[1])
        log_mass = np.log(np.maximum(mass, 0))
        cancelled = mass < 1e-5 * np.minimum(below[1], above[0])
        if cancelled.any():
            log_mass = np.where(cancelled, latent._log_density(x), log_mass)
        return np.where(x == np.floor(x), log_mass, -np.inf)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return self.latent._tail(np.floor(x) + 0.5, upper)

    def _point(self, q: Floats, upper: bool) -> Floats:
        x = self.latent._point(q * (1 + (SLACK if upper else -SLACK) * (1 - q)), upper)
        return np.clip(np.ceil(x - 0.5), *self.support()) + 0.0
