"""A mixture's parts, each weighted by its own evidence."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from math import ceil, log

import numpy as np
from scipy.special import logsumexp, ndtr

from lossprior.beliefs.base import Belief
from lossprior.errors import ConvergenceError, ImproperError
from lossprior.inference.solution import Solution
from lossprior.inference.solve import solve
from lossprior.priors.construction import Construction, Settings
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import RegressionPrior

MOST_LISTED = 200
_LARGEST_C = 1e12
_SPACING, _FINEST = 0.8, 0.02  # Between nodes, in the normal score of c.
_NEGLIGIBLE = 12.0  # A fall in the log of the weight.
_FARTHEST = 12.0
_CLEARLY = 0.85  # A prior that is improper at this share of its c is too spread out to integrate.
_AGREEMENT = (
    0.01  # Between a trapezoid rule and its half; the finer one's error is about its square.
)


@dataclass(frozen=True, eq=False)
class Part:
    """A construction, and the log of its prior weight over its prior's normaliser."""

    construction: Construction
    log_scale: float

    @cached_property
    def solution(self) -> Solution:
        """The part's own distribution."""
        return solve(self.construction, Settings())

    @cached_property
    def log_mass(self) -> float:
        """The log of the prior weight times the evidence."""
        return self.log_scale + self.solution.log_normaliser


def _is_proper(construction: Construction, c: float) -> bool:
    return bool(solve(construction.with_worth(c).before_data(), Settings()).propriety.is_proper)


def _log_prior_normaliser(construction: Construction) -> float:
    solution = solve(construction.before_data(), Settings())
    if not solution.propriety.is_proper:
        raise ImproperError(f"Each part of a mixture must be proper. {solution.propriety.reason}")
    return solution.log_normaliser


def part_of(construction: Construction, weight: float) -> Part:
    """Return the part that has this weight before the data."""
    return Part(construction, log(weight) - _log_prior_normaliser(construction))


def vaguest(construction: Construction) -> Construction:
    """Return the construction with the least whole c at which its prior is clearly proper."""
    # A regression's factor alone, even where it is proper, has tails too long to integrate.
    first, usual = int(isinstance(construction, RegressionPrior)), len(construction.names) + 3
    share = _CLEARLY if isinstance(construction, SamplePrior) else 1.0

    def is_enough(c: int) -> bool:
        return _is_proper(construction, share * c)

    least = next(filter(is_enough, range(first, usual)), None)
    if least is None:  # A belief that is mostly censored needs more.
        rest = range(usual, max(usual, ceil(min(construction.worth, _LARGEST_C))))
        least = usual + bisect_left(rest, True, key=is_enough)
    return construction.with_worth(least)


def _least_proper(base: Construction, stated: Belief) -> float:
    """Return the c above which the prior is proper, or 0 if every stated c is above it."""
    low, most = max(stated.support()[0], 1e-6), min(stated.isf(1e-9), _LARGEST_C)
    if _is_proper(base, low):
        return 0.0
    high = min(most, low + len(base.names) + 3.0)
    while high < most and not _is_proper(base, high):
        high = min(most, 4 * high)
    if not (high > low and _is_proper(base, high)):
        raise ImproperError(
            "The prior is improper at every c that its distribution allows, so c cannot be learnt. "
            "Give c a distribution on larger values."
        )
    while high - low > 0.002:
        middle = (low + high) / 2
        low, high = (low, middle) if _is_proper(base, middle) else (middle, high)
    return round(low, 2)  # Such limits are counts of parameters, or simple fractions of them.


def over_worths(base: Construction, stated: Belief, weight: float) -> list[Part]:
    """Return a part for each value of c, in order, or for each node of a rule over them."""
    if not stated.discrete:
        return _by_quadrature(base, stated, weight)
    values, chances = stated.listing()
    kept = [(c, p) for c, p in zip(values.tolist(), chances, strict=True) if p > 1e-12]
    while kept and not _is_proper(base, kept[0][0]):
        kept.pop(0)
    if not kept:
        _least_proper(base, stated)
    total = sum(chance for _, chance in kept)
    return [part_of(base.with_worth(c), weight * chance / total) for c, chance in kept]


def _by_quadrature(base: Construction, stated: Belief, weight: float) -> list[Part]:
    """The trapezoid rule in the normal score of c, refined where the data put its posterior."""
    edge = _least_proper(base, stated)
    below, above = stated.cdf(edge), stated.sf(edge)
    log_normaliser = _normaliser_above(base, edge)
    # Data shorten the tails; without any, the nodes nearest the edge are moved off it.
    gap = max(0.0 if base.n else _barely_proper(base, edge), 1e-12)
    agreement = _AGREEMENT * (
        3 if isinstance(base, RegressionPrior) else 1
    )  # Its integrals are sampled.
    nodes: dict[float, Part] = {}

    def log_mass(z: float) -> float:
        if z not in nodes:
            c = stated.ppf(below + above * ndtr(z)) if z < 0 else stated.isf(above * ndtr(-z))
            c = float(np.clip(c, edge + gap, _LARGEST_C))
            log_weight = log(weight) - z * z / 2 - log(2 * np.pi) / 2
            nodes[z] = Part(base.with_worth(c), log_weight - log_normaliser(c))
        return nodes[z].log_mass

    # Nodes are multiples of a spacing that is only ever halved, so each is computed once.
    spacing, first, last = _SPACING, -1, 1
    while spacing > _FINEST:
        masses = [log_mass(k * spacing) for k in range(first, last + 1)]
        floor = max(masses) - _NEGLIGIBLE
        grow = [
            masses[side] > floor and abs(k) * spacing < _FARTHEST
            for side, k in ((0, first), (-1, last))
        ]
        if any(grow):
            first, last = first - grow[0], last + grow[1]
            continue
        shares = np.exp(masses - logsumexp(masses))
        if abs(shares[::2].sum() - shares[1::2].sum()) < agreement:
            parts = [nodes[k * spacing] for k in range(first, last + 1)]
            return [_scaled(part, log(spacing)) for part in parts]
        held = np.flatnonzero(np.array(masses) > floor)
        first, last = 2 * (first + int(held[0])) - 1, 2 * (first + int(held[-1])) + 1
        spacing /= 2
    raise ConvergenceError("The integral over c did not settle. Give c a smoother distribution.")


def _scaled(part: Part, log_factor: float) -> Part:
    scaled = Part(part.construction, part.log_scale + log_factor)
    vars(scaled)["solution"] = part.solution
    return scaled


def _barely_proper(base: Construction, edge: float) -> float:
    """Return how far above the edge c must be for the prior's long tails to be integrated."""
    if isinstance(base, RegressionPrior):
        return 0.5 if edge else 0.05
    return max(0.02, 0.06 * (edge - 1)) if edge else 0.0


def _normaliser_above(base: Construction, edge: float) -> Callable[[float], float]:
    """Return the log of the prior's normaliser as a function of c.

    Very near the edge it is extrapolated: it has a simple pole there, or is a power of c at 0.
    """
    near = _barely_proper(base, edge)

    @cache
    def exact(c: float) -> float:
        return _log_prior_normaliser(base.with_worth(c))

    def log_normaliser(c: float) -> float:
        if c >= edge + near:
            return exact(c)
        share, first = (c - edge) / near, exact(edge + near)
        rise = exact(edge + 2 * near) - first
        if edge:
            return first - log(share) + (rise + log(2)) * (share - 1)
        return first + rise * log(share) / log(2)

    return log_normaliser
