"""A mixture's parts, each weighted by its own evidence."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile
from math import ceil, log
from typing import Any

import numpy as np
from scipy.special import ndtr, softmax

from lossprior.beliefs.histogram import from_histogram
from lossprior.catalogue.partitions.base import partition_of
from lossprior.errors import ConvergenceError, ImproperError
from lossprior.inference.mixture.edge import Refinement
from lossprior.inference.solution import Posterior
from lossprior.inference.solve import solve
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.priors.construction import Construction, Settings
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import RegressionPrior

MOST_LISTED = 200
_LARGEST_C = 1e12
_SPACING, _FINEST = 0.8, 0.02  # Between nodes, in the normal score of c.
_NEGLIGIBLE = 12.0  # A fall in the log of the weight.
_FARTHEST = 12.0
_CLEARLY = 0.85  # A prior that is improper at this share of its c is too spread out to integrate.
_AGREEMENT = 0.01  # Between a rule and its half; the finer one's error is about the square.
_MOST_GAPS = 1e-5
_NEVER_PROPER = (
    "The prior is improper at every c that its distribution allows, so c cannot be learnt. Give c "
    "a distribution on larger values."
)


@dataclass(frozen=True, eq=False)
class Part:
    """A construction, its solution, and the log of its prior weight over its prior's normaliser."""

    construction: Construction
    solution: Posterior
    log_scale: float

    @cached_property
    def log_mass(self) -> float:
        """The log of the prior weight times the evidence."""
        return self.log_scale + self.solution.log_normaliser


def _log_normaliser(prior: Posterior) -> float:
    if not prior.propriety.is_proper:
        raise ImproperError("Each part of a mixture must be proper. " + prior.propriety.reason)
    return prior.checked().log_normaliser


def _at_worth(construction: Construction, c: float) -> Construction:
    return (
        construction
        if c == construction.prior_sample_size
        else construction.with_prior_sample_size(c)
    )


def believed_part(prior: Construction) -> Construction:
    """Return the regression on the coefficients that a belief bears on, if it leaves others flat.

    A belief about the control arm is such. The flat directions are the same at every c, so they
    cancel between a mixture's parts, and the rest has a normaliser. Any other prior stays whole.
    """
    if not (
        isinstance(prior, RegressionPrior)
        and prior.encoding is not None
        and prior.prior_sample_size
        and prior.model.labels is None
    ):
        return prior
    matrix = np.vstack([rows.predictors.matrix for rows in prior.belief_rows])
    stated, size = getattr(prior.factor, "margins", {}), matrix.shape[1]
    kept, left = [], matrix.copy()
    for j in np.roll(range(size), bool(partition_of(prior.model))).tolist():  # A constant first.
        length = np.linalg.norm(left[:, j])
        if j not in stated and length > 1e-10 * np.linalg.norm(matrix[:, j]):
            left -= np.outer(left[:, j], left[:, j] @ left) / length**2
        elif j not in stated:
            continue
        kept.append(j)
    if len(kept) in (0, size) or getattr(prior.factor, "joint", None) is not None:
        return prior
    is_proper = solve(prior, Settings()).propriety.is_proper
    return prior if is_proper else prior.on_columns(sorted(kept), prior.factor)


class Priors:
    """A construction before its data, solved once at each c, so that its updates can share them.

    `stated` is the distribution of c, if there is one.
    """

    def __init__(self, construction: Construction, stated: Any = None) -> None:
        self.base, self.stated = believed_part(construction.before_data()), stated
        self._solved: dict[float, Posterior] = {}

    def _at(self, c: float) -> Posterior:
        if c not in self._solved:
            self._solved[c] = solve(_at_worth(self.base, c), Settings())
        return self._solved[c]

    def _is_proper(self, c: float) -> bool:
        return bool(self._at(c).propriety.is_proper)

    def part(self, posterior: Construction, c: float, weight: float) -> Part:
        """Return the part with this c, which has this weight before the data."""
        construction, prior = _at_worth(posterior, c), self._at(c)
        solution = solve(construction, Settings()) if construction.n else prior
        return Part(construction, solution, log(weight) - _log_normaliser(prior))

    @cached_property
    def least_whole(self) -> int:
        """The least whole c at which the prior is clearly proper."""
        base = self.base
        # A regression's factor alone, even where it is proper, has tails too long to integrate.
        first, usual = int(isinstance(base, RegressionPrior)), len(base.names) + 3
        share = _CLEARLY if isinstance(base, SamplePrior) else 1.0

        def is_enough(c: int) -> bool:
            return self._is_proper(share * c)

        least = next(filter(is_enough, range(first, usual)), None)
        if least is None:  # A belief that is mostly censored needs more.
            rest = range(usual, max(usual, ceil(min(base.prior_sample_size, _LARGEST_C))))
            least = usual + bisect_left(rest, True, key=is_enough)
        return least

    def _edge(self) -> float:
        """Return the c above which the prior is proper, or 0 if every stated c is above it."""
        low, most = max(self.stated.support()[0], 1e-6), min(self.stated.isf(1e-9), _LARGEST_C)
        if self._is_proper(low):
            return 0.0
        high = min(most, low + len(self.base.names) + 3.0)
        while high < most and not self._is_proper(high):
            high = min(most, 4 * high)
        if not (high > low and self._is_proper(high)):
            raise ImproperError(_NEVER_PROPER)
        while high - low > 0.002:
            middle = (low + high) / 2
            low, high = (low, middle) if self._is_proper(middle) else (middle, high)
        halves = round(2 * low) / 2  # Most such limits are counts of parameters, or half of one.
        return halves if abs(low - halves) < 0.02 else low

    @cached_property
    def ladder(self) -> Refinement:
        """The priors at each c of a continuous distribution."""
        return Refinement(self.base, self._edge()).sharpened()

    def listing(self) -> list[tuple[float, float]]:
        """Return each of a discrete c's values at which the prior is proper, and its chance."""
        values, chances = self.stated.listing()
        kept = [(c, p) for c, p in zip(values.tolist(), chances, strict=True) if p > 1e-12]
        kept = list(dropwhile(lambda pair: not self._is_proper(pair[0]), kept))
        if not kept:
            raise ImproperError(_NEVER_PROPER)
        return [(c, chance / sum(p for _, p in kept)) for c, chance in kept]


class WorthRule:
    """The trapezoid rule in the normal score of c, refined where the data put its posterior.

    Attributes
    ----------
    scores, parts
        The rule's nodes, in order. The parts' weights before the data sum to `weight`.
    """

    def __init__(self, base: Construction, priors: Priors, weight: float) -> None:
        self._priors, self.stated, self.edge = priors.ladder, priors.stated, priors.ladder.edge
        self._posteriors = Refinement(base, self.edge) if base.n else self._priors
        self._nodes: dict[float, Part] = {}
        self.scores, spacing = self._refined()
        self.parts = [
            replace(part, log_scale=part.log_scale + log(weight * spacing))
            for part in map(self._node, self.scores)
        ]

    def _worths(self, scores: Floats) -> Floats:
        below, above = self.stated.cdf(self.edge), self.stated.sf(self.edge)
        tails, is_low = above * ndtr(-np.abs(scores)), scores < 0
        found = np.where(is_low, self.stated.ppf(below + tails * is_low), self.stated.isf(tails))
        return np.clip(found, self.edge + 1e-12, _LARGEST_C)

    def _node(self, z: float) -> Part:
        if z not in self._nodes:
            c = float(self._worths(np.array(z)))
            log_scale = -(z * z + log(2 * np.pi)) / 2 - _log_normaliser(self._priors.at(c))
            construction = self._posteriors.base.with_prior_sample_size(c)
            self._nodes[z] = Part(construction, self._posteriors.at(c), log_scale)
        return self._nodes[z]

    def _is_fine(self, scores: Floats, masses: Floats) -> bool:
        """Say whether the rule holds the evidence, and its neighbouring parts overlap."""
        shares, ladder = softmax(masses), self._posteriors
        slack = 1 if ladder.is_exact else 3  # Sampled integrals are noisy.
        # A part's tails are doubly exponential in this log, which gives the rule such an error.
        steps = np.gradient(np.log(self._worths(scores) - self.edge + ladder.base.n))
        gaps = shares @ np.exp(-(np.pi**2) / np.maximum(steps, 1e-3))
        # The rule and its half agree by chance where a narrow peak lies midway between nodes.
        gaps += shares[1:-1] @ np.exp(-2 * np.pi**2 / np.maximum(-np.diff(masses, 2), 1e-3))
        agreement = abs(shares[::2].sum() - shares[1::2].sum())
        return bool(agreement < _AGREEMENT * slack and gaps < _MOST_GAPS * slack**4)

    def _refined(self) -> tuple[Floats, float]:
        # Nodes are multiples of a spacing that is only ever halved, so each is computed once.
        spacing, first, last = _SPACING, -1, 1
        while spacing > _FINEST:
            scores = floats(spacing * np.arange(first, last + 1))
            masses = np.array([self._node(z).log_mass for z in scores])
            is_held = masses > masses.max() - _NEGLIGIBLE
            grow = (is_held & (np.abs(scores) < _FARTHEST))[[0, -1]].tolist()
            if any(grow):
                first, last = first - grow[0], last + grow[1]
            elif self._is_fine(scores, masses):
                return scores, spacing
            else:
                low, high = first + np.flatnonzero(is_held)[[0, -1]]
                spacing, first, last = spacing / 2, 2 * low - 1, 2 * high + 1
        raise ConvergenceError(
            "The integral over c did not settle. Give c a smoother distribution."
        )

    def posterior(self) -> Univariate:
        """Return the distribution of c given the data."""
        from scipy.interpolate import CubicSpline

        masses = np.array([part.log_mass for part in self.parts])
        fine = np.linspace(self.scores[0], self.scores[-1], 2000)
        middles = np.exp(
            CubicSpline(self.scores, masses - masses.max())((fine[1:] + fine[:-1]) / 2)
        )
        edges, kept = np.unique(self._worths(fine), return_index=True)
        return from_histogram(edges, np.add.reduceat(middles, kept[:-1]), complete=False)
