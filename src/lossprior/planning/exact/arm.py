"""One arm's posteriors after each of many totals, on nodes that they share."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import inf
from typing import Any, Self

import numpy as np

from lossprior.beliefs.base import Belief
from lossprior.catalogue.family import Family
from lossprior.catalogue.member import Distribution
from lossprior.numerics.arrays import Floats
from lossprior.numerics.quadrature.grid import ORDER, Axis
from lossprior.planning.exact.panels import refined, with_ends
from lossprior.planning.exact.totals import Natural, Total, total_of
from lossprior.priors.construction import Construction
from lossprior.priors.one_sample import SamplePrior
from lossprior.symbolic.domains import Domain

STEP = 3.0  # A panel's width, in standard deviations of the total.
_ROUGHNESS = 1e-5  # Of a posterior on a panel; its integral is a hundred times better.
_NEGLIGIBLE = 1e-12
_LADDER = np.array([2.0, 5.0, 10.0, 17.0, 20.0, 35.0, 60.0, 100.0])  # In a log or a logit.
_LAST_DIGITS = 20.0  # Nearer than this logit to an end other than 0, a value has too few digits.
_LEVELS = np.array([1e-4, 0.1, 0.5, 0.9, 1 - 1e-4])
_NARROW = 0.04  # Of a panel, which is under half the widest gap between its nodes.
_FARTHEST = 1e40  # On the whole line; a proper density has no mass out there.
_LEAST_DECAY = 1e-4  # A tail that falls more slowly in its coordinate is taken not to fall.


def is_exact(prior: Construction) -> bool:
    """Say whether a prior has a density over one parameter, whose total has a known law."""
    return isinstance(prior.informative, SamplePrior) and total_of(prior.model) is not None


def lattice(scores: Floats, reach: float, step: float = STEP) -> Floats:
    """Return the multiples of `step` that lie within reach of any of the scores."""
    near = np.unique(np.round(scores / step))
    count = np.ceil(reach / step)
    return step * np.unique(near[:, None] + np.arange(-count, count + 1))


@dataclass(frozen=True, eq=False)
class Arm:
    """A prior, and `n` observations to come. Callers silence NumPy's warnings."""

    prior: Construction
    n: float

    @cached_property
    def total(self) -> Total:
        """The law of the observations' total, less `n` times `start`."""
        of_size = total_of(self.prior.model)
        assert of_size is not None
        return of_size(self.n)

    @property
    def start(self) -> float:
        """The value from which one observation is counted."""
        low = self.prior.model.support.low
        return low if low > -inf else 0.0

    @property
    def domain(self) -> Domain:
        """The parameter's domain."""
        return self.prior.model.domains[0]

    def member(self, u: Floats) -> Distribution:
        """Return the family at coordinates."""
        return Natural(self.prior.model, [u])

    def expected(self, u: Floats) -> Floats:
        """Return the expected total at coordinates."""
        m = self.n * (self.member(u).mean() - self.start)
        return np.clip(m, 1e-300 if self.total.low == 0 else -1e150, 1e150)

    def log_parts(self, u: Floats) -> Floats:
        """Return a row for each part of the prior: its log-density over the coordinate."""
        values, log_slope = [self.domain.value(u)], self.domain.log_slope(u)
        logs = np.array([scale + part.log_kernel(values) for scale, part in self.prior.summands])
        return np.where(logs < inf, logs + log_slope, -inf)

    def coordinates_near(self, totals: Floats) -> Floats:
        """Return edges a `STEP` apart, wherever the likelihood of one of the totals matters."""
        if not (self.n and len(totals)):
            return np.empty(0)
        m = self.total.at_score(lattice(self.total.score(totals), self.total.reach))
        means, links, u = _link_table(self.prior.model)
        at = means.coordinate(m / self.n + self.start)
        return np.unique(np.interp(at[np.isfinite(at)], links, u))

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest coordinate at which the density can be computed."""
        if self.domain.is_line:
            return -_FARTHEST, _FARTHEST
        low, high = (
            _LADDER[-1] if abs(end) in (0, inf) else _LAST_DIGITS
            for end in (self.domain.low, self.domain.high)
        )
        return -low, high

    @cached_property
    def leaves(self) -> list[Any]:
        """The stated distributions that have no formula, or those that are pooled in them."""
        factors = [part.factor for _, part in self.prior.summands]
        margins = [each for factor in factors for each in getattr(factor, "margins", {}).values()]
        reads = [each.read for each in margins if each.log_expression is None]
        return [leaf for read in reads if isinstance(read, Belief) for leaf, _ in read.leaves()]

    def narrow_peaks(self, edges: Floats) -> Floats:
        """Return edges around the peaks that could lie unseen between two nodes."""
        marks = self.domain.coordinate(np.array([each.ppf(_LEVELS) for each in self.leaves]))
        widths = np.diff(edges)[edges[1:-1].searchsorted(marks[:, 1:])]
        is_narrow = np.diff(marks) < _NARROW * widths
        return np.append(marks[:, 1:][is_narrow], marks[:, :-1][is_narrow])

    def first_edges(self, totals: Floats) -> Floats:
        """Return edges that run over the whole domain, and lie close where the mass may be."""
        limits = [ends for _, part in self.prior.summands for ends in part.limits.values()]
        near = np.append(self.coordinates_near(totals), self.domain.coordinate(np.array(limits)))
        near = near[np.isfinite(near)]
        if self.domain.is_line:
            low, high = (near.min(), near.max()) if len(near) else (0.0, 0.0)
            steps = ((high - low) or abs(low) or 1.0) * np.append(8.0 ** np.arange(-1, 12), inf)
            ladder = np.concatenate([low - steps, high + steps])
        else:
            ladder = np.concatenate([-_LADDER, [0], _LADDER])
        return np.unique(np.concatenate([ladder, near]).clip(*self.ends))


@lru_cache(maxsize=256)
def _link_table(family: Family) -> tuple[Domain, Floats, Floats]:
    """Return the mean's domain, its rising coordinates, and the parameter's at each of them."""
    means = Domain(family.support.low, family.support.high)
    u = np.sinh(np.linspace(-1, 1, 801) * (60 if family.domains[0].is_line else 5.3))
    links = means.coordinate(Natural(family, [u]).mean())
    links, places = np.unique(links, return_index=True)
    return means, links[np.isfinite(links)], u[places][np.isfinite(links)]


@dataclass(frozen=True, eq=False)
class Posteriors:
    """An arm's prior on panels. The arrays run over `with_ends`, and so begin and end on a tail."""

    arm: Arm
    axis: Axis
    log_prior: Floats

    @classmethod
    def resolving(cls, arm: Arm, totals: Floats, near: Floats | None = None) -> Self:
        """Return panels that suit the posteriors after these totals; with none, the prior.

        They also suit the likelihood of totals `near` those given, by default the same.
        """
        rate = arm.prior.core.learning_rate
        places = np.unique(np.round(arm.total.score(totals) / 1.5), return_index=True)[1]
        probes = np.union1d(totals[places], totals[-1:])[:, None]

        def evaluate(u: Floats) -> Floats:
            return np.vstack([arm.log_parts(u), arm.expected(u)])

        def masses_of(axis: Axis, values: Floats) -> Floats:
            # Each part counts in full, since a narrow one may not have been found yet.
            logs = values[:-1, None] + np.log(axis.weights)
            if len(probes):
                logs = logs + rate * arm.total.log_likelihood(probes, values[-1])
            masses = np.exp(logs - logs.max(-1, keepdims=True)).reshape(-1, len(axis))
            held[:] = [masses / masses.sum(1, keepdims=True)]
            return held[0]

        held: list[Floats] = []
        axis, values = refined(
            arm.first_edges(totals if near is None else near), evaluate, masses_of, _ROUGHNESS
        )
        # Where the nodes find all of a stated distribution's mass, no peak of it has been missed.
        is_whole = abs(np.exp(values[:-1]).sum(0) @ axis.weights - 1) < _ROUGHNESS / 10
        if arm.leaves and not is_whole and len(more := arm.narrow_peaks(axis.edges)):
            axis, values = refined(np.union1d(axis.edges, more), evaluate, masses_of, _ROUGHNESS)
        (used,) = np.nonzero((held[0] > _NEGLIGIBLE / ORDER).any(0))
        first, last = (used[0] // ORDER, used[-1] // ORDER + 1) if len(used) else (0, 1)
        log_prior = np.logaddexp.reduce(values[:-1, first * ORDER : last * ORDER])
        return cls(arm, Axis(axis.edges[first : last + 1]), log_prior)

    def split_at(self, edges: Floats) -> Self:
        """Return the same on panels that also have these edges."""
        own = self.axis.edges
        edges = np.union1d(own, edges[(edges > own[0]) & (edges < own[-1])])
        is_apart = np.diff(edges, append=inf) > 1e-6 * np.diff(own).min()
        if is_apart.sum() == len(own):
            return self
        axis = Axis(edges[is_apart])
        return type(self)(self.arm, axis, np.logaddexp.reduce(self.arm.log_parts(axis.nodes)))

    @cached_property
    def u(self) -> Floats:
        """The coordinates."""
        return with_ends(self.axis)

    @cached_property
    def expected(self) -> Floats:
        """The expected totals."""
        return self.arm.expected(self.u)

    def masses(self, totals: Floats | None = None) -> Floats:
        """Return a row for each total's posterior, or one for the prior; NaN if it is improper."""
        logs: Any = self.log_prior[None]
        if totals is not None:
            rate = self.arm.prior.core.learning_rate
            logs = logs + rate * self.arm.total.log_likelihood(totals[:, None], self.expected[1:-1])
        logs = logs - logs.max(1, keepdims=True)
        masses, nodes = np.zeros((len(logs), len(self.u))), self.axis.nodes
        np.multiply(np.exp(logs), self.axis.weights, out=masses[:, 1:-1])
        for end, inner in ((0, 3), (-1, -4)):
            if (
                self.u[end] == self.arm.ends[end]
            ):  # A power tail is exponential in a log or a logit.
                decay = (logs[:, inner] - logs[:, end]) / abs(nodes[inner] - nodes[end])
                beyond = np.exp(logs[:, end] - decay * abs(nodes[end] - self.u[end])) / decay
                beyond = np.where(decay > _LEAST_DECAY, beyond, np.nan)
                masses[:, end] = np.where(masses[:, 1:-1][:, end] > _NEGLIGIBLE, beyond, 0)
        masses /= masses.sum(1, keepdims=True)
        return masses
