"""A joint score prior that is cut to a box, some of whose sides are finite."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from math import factorial, inf, log, perm

import numpy as np

from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.quadrature.panels import interval_rule
from lossprior.priors.score import JointScorePrior, flat_is_improper

_MOST_PROPOSED = 10**8  # Numbers drawn for rejection.

Terms = dict[tuple[float, int], float]
"""The weight of each (t - shift)^(order - 1) / (order - 1)!, by shift and order."""


def _side_terms(length: float, power: int) -> Terms:
    """Return t^power on (0, length) as terms."""
    terms = {(0.0, power + 1): float(factorial(power))}
    for i in range(power + 1) if length < inf else ():
        terms[length, i + 1] = -perm(power, i) * length ** (power - i)
    return terms


@dataclass(frozen=True, eq=False, repr=False)
class CutScorePrior(JointScorePrior):
    """The box's volume at each summed distance t is a convolution of powers, and so is exact."""

    @cached_property
    def _rooms(self) -> Floats:
        """How far each domain runs below and above its centre, in the profile's unit."""
        return np.abs(np.subtract(self.domains, np.array(self.centre)[:, None])) / self.form.unit

    @property
    def is_proper(self) -> bool:
        return self.shape != "flat" or bool(np.isfinite(self._rooms).all())

    @cached_property
    def _block(self) -> list[int]:
        """The coordinates to integrate over. A Lomax's other ones leave a Lomax behind."""
        return [j for j in range(self.dim) if self.shape != "lomax" or self._rooms[j].max() < inf]

    def _log_height(self, t: Floats) -> Floats:
        power = (len(self._block) + 1) / 2 if self.shape == "lomax" else 1
        return power * self.form.profile.log_height(t)

    @np.errstate(all="ignore")
    def _integral(self, *factors: int) -> float:
        """Return the integral of h times these coordinates' offsets, in the profile's unit."""
        terms: Terms = {(0.0, 0): 1.0}
        for j in self._block:
            power = factors.count(j)
            joined: Terms = defaultdict(float)
            for sign, room in zip((-1, 1), self._rooms[j], strict=True):
                for (shift, order), weight in _side_terms(room, power).items() if room else ():
                    for (before, degree), share in terms.items():
                        joined[before + shift, degree + order] += sign**power * weight * share
            terms = joined
        end = min(self.form.profile.reach, self._rooms[self._block].max(1).sum())
        edges = np.union1d(self.form.profile.edges(end), np.minimum([s for s, _ in terms], end))
        t, weights = (each.ravel() for each in interval_rule(edges[:-1], edges[1:]))
        volumes = sum(
            weight * (t > shift) * (t - shift) ** (order - 1) / factorial(order - 1)
            for (shift, order), weight in terms.items()
        )
        return float((volumes * np.exp(self._log_height(t))) @ weights)

    @cached_property
    def _log_total(self) -> float:
        if not self.is_proper:
            return 0.0
        rest = [j for j in range(self.dim) if j not in self._block]
        sides = np.prod((self._rooms[rest] > 0).sum(1)) / perm(self.dim, len(rest))
        return log(self._integral() * sides) + self.dim * log(self.form.unit)

    def _moment(self, *factors: int) -> float:
        if not self.is_proper:
            raise flat_is_improper()
        if not set(factors) <= set(self._block):
            return np.nan
        return self._integral(*factors) / self._integral() * self.form.unit ** len(factors)

    def mean(self) -> Floats:
        return self.centre + np.array([self._moment(j) for j in range(self.dim)])

    def cov(self) -> Floats:
        every, offsets = range(self.dim), self.mean() - self.centre
        return np.array([[self._moment(i, j) for i in every] for j in every]) - np.outer(
            offsets, offsets
        )

    def _draws(self, n: int, rng: np.random.Generator) -> Floats:
        """Draw by rejection: from the box if it is finite, or else from the uncut prior."""
        (low, high), found = np.transpose(self.support()), np.empty((0, self.dim))
        size = max(4 * n, 1000)
        for _ in range(_MOST_PROPOSED // (size * self.dim) + 20):
            if np.isfinite(self._rooms).all():
                points = rng.uniform(low, high, (size, self.dim))
                corner = np.where(self._rooms.argmax(1), high, low)
                top = np.max(self.logpdf(np.array([self.centre, corner])))
                is_kept = np.log(rng.random(size)) < self.logpdf(points) - top
            else:
                points = super()._draws(size, rng)
                is_kept = ((points > low) & (points < high)).all(1)
            found = np.vstack([found, points[is_kept]])
            if len(found) >= n:
                return found[:n]
        raise InputError(
            "The bounded domains are too narrow, beside this prior's spread, to draw from. Give "
            "those parameters priors of their own."
        )
