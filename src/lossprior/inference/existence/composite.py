"""What exists under a composite of several parts, whose parameters are too many to probe in full.

Tied parts behave like one family that has their common place and spread, so they are proper on a
few distinct values. Moments are judged part by part, and on straight rays.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from lossprior.catalogue.family import Family
from lossprior.catalogue.symmetry import symmetry
from lossprior.inference.existence.rates import RateExistence
from lossprior.inference.existence.sample import Existence, on_typical_sample
from lossprior.inference.sample.space import Space
from lossprior.inference.solution import Propriety
from lossprior.messages import C, Keyword
from lossprior.numerics.arrays import Floats, distinct_rows
from lossprior.numerics.tails.integrals import DivergentDirection, last_slopes
from lossprior.priors.composite import CompositeFactor, information_factor
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.ties import SPREAD_RATIO, like_pairs, log_tie, ordered_by
from lossprior.symbolic.domains import Coordinates, Domain

_RUNGS = np.array([2.0, 3.5, 5, 7, 10, 14, 19])
_MOST_RAYS = 2000
_FLAT = 1e-2  # A slope above minus this does not fall.
NOT_HELD = (
    "A part of {} may have given no row, and this prior does not hold it in place. Use the default "
    "prior, or state a proper one for every parameter."
)


class TiedExistence(Existence):
    """The verdicts where the family has several parts, or holds one that has."""

    @cached_property
    def _factor(self) -> Any:
        """The default part of the factor; None if every parameter is stated."""
        return getattr(self.prior.factor, "rest", self.prior.factor)

    @property
    def is_tied(self) -> bool:
        """Whether the prior holds the parts near each other."""
        return getattr(self._factor, "is_tied", False)

    @cached_property
    def _n_distinct(self) -> float:
        """The number of different rows that bound x on both sides, as far as they have weight."""
        rows, support = self.prior.loss.records, self.prior.model.support
        rows = rows[rows.is_exact | ((rows.low > support.low) & (rows.high < support.high))]
        return min(len(distinct_rows([rows.low, rows.high])[0][0]), rows.total) if len(rows) else 0

    @cached_property
    def propriety(self) -> Propriety:
        """The verdict, with its reason."""
        prior, factor, family = self.prior, self._factor, self.prior.model
        if factor is None and getattr(prior.factor, "is_proper", False):
            return Propriety(True)
        if not isinstance(factor, CompositeFactor):
            return Propriety(None, NOT_HELD.format(family.name))
        least = 2 if family.discrete else sum(len(each.names) for each, _ in family.parts)
        if self._n_distinct < least and factor.is_tied:
            return Propriety(
                None if self._n_distinct > 1 else False,
                f"{family.name} needs at least {least} different uncensored values, and has "
                f"{self._n_distinct:g}. Give more data, a belief with a larger "
                + C
                + ", or "
                + Keyword("priors")
                + " for every parameter.",
            )
        if prior.records.truncation is not None and (escape := self._escape_of(0.0)[0]):
            return Propriety(
                False,
                "Truncated data alone cannot rule out that they are the far tail of the family, "
                f"as {prior.names[escape.axis]} runs off. Give a belief about one observation.",
            )
        return Propriety(True)

    @cached_property
    def escape(self) -> DivergentDirection | None:
        is_proper = self.propriety.is_proper
        return None if is_proper else DivergentDirection(0, 1, is_proper is False)

    @cached_property
    @np.errstate(all="ignore")
    def _rays(self) -> tuple[Floats, list[Floats], Floats]:
        """Directions, and the coordinates and log masses along them.

        A scale's log must outrun the shapes too, since it is what a spread of log x moves.
        """
        space: Space = self._space
        family, size = space.family, len(space.order)
        signs = np.array(list(product((0, 1, -1), repeat=size))[1:], dtype=float)
        signs = signs[np.abs(signs).sum(1).argsort(kind="stable")[:_MOST_RAYS]]
        lines = np.array([family.domains[j].is_line for j in space.order])
        scales = np.array([self._moves_log(j) for j in space.order]) & (not family.discrete)
        is_fast = np.vstack(
            [np.broadcast_to(each, signs.shape) for each in (lines, lines | scales)]
        )
        signs, is_fast = np.vstack([signs, signs]), is_fast[..., None]
        moves = signs[..., None] * np.where(is_fast, np.exp(_RUNGS), _RUNGS)
        points = list(np.moveaxis(space.origin()[:, None] + moves, 1, 0))
        volumes = (is_fast * np.abs(signs)[..., None] * _RUNGS).sum(1)
        return signs, points, space.guarded(points) + volumes

    def _moves_log(self, j: int) -> bool:
        """Say whether parameter j may grow as the exponential of its part's place."""
        family = self.prior.model
        domain, support = family.domains[j], Domain(family.support.low, family.support.high)
        if domain.is_line or support.is_line or domain.high - domain.low < np.inf:
            return False
        powers = symmetry(family).powers
        return powers is None or powers[j] != 0

    @np.errstate(all="ignore")
    def _escape_of(self, log_size: Any) -> tuple[DivergentDirection | None, int]:
        """Return a ray on which density times size does not fall, and the powers that do fall."""
        signs, _, masses = self._rays
        for order in (1, 2):
            terms = masses + order * log_size
            near, far = last_slopes(terms, _RUNGS)
            rises = (np.minimum(near, far) > -_FLAT) | ((terms == np.inf) & (masses > -1e6)).any(1)
            if rises.any():
                ray = signs[rises.argmax()]
                axis = int(np.abs(ray).argmax())
                return DivergentDirection(self._space.order[axis], int(ray[axis]), True), order - 1
        return None, 2

    @np.errstate(all="ignore")
    def moments(self, j: int) -> tuple[int, DivergentDirection | None]:
        prior, family = self.prior, self.prior.model
        domain, stated = family.domains[j], getattr(prior.factor, "margins", {})
        low, high = prior.limits.get(family.names[j], (domain.low, domain.high))
        if high - low < np.inf or (j in stated and prior.factor.n_moments[j] == 2):  # type: ignore[attr-defined]
            return 2, None
        if j not in self._moments:
            escape, order = self._escape_of(
                domain.log_size(self._space.in_frame(self._rays[1])[0][j])
            )
            found = [(order, escape)]
            for part, places in family.parts:
                if j in places and j not in stated and not part.parts:
                    own = on_typical_sample(part, information_factor(part))
                    order, escape = own.moments(places.index(j))
                    found.append((order, escape and escape._replace(axis=places[escape.axis])))
            self._moments[j] = min(found, key=lambda each: each[0])
        return self._moments[j]

    @np.errstate(all="ignore")
    def moments_of(self, function: Callable[[Coordinates], Any]) -> int:
        _, points, masses = self._rays
        # Only where the mass falls slowly can a function that is a float outweigh it.
        is_slow = (np.fmax.reduce(masses[:, 3:], axis=1) > np.nanmax(masses) - 1500)[:, None]
        chosen, sizes = is_slow & np.isfinite(masses), np.zeros(masses.shape)
        found = function(self._space.coordinates([each[chosen] for each in points]))
        sizes[chosen] = np.log1p(np.abs(found))
        return self._escape_of(sizes)[1]


def existence_of(prior: SamplePrior) -> Existence:
    """Return the verdicts for any one-sample prior."""
    if prior.model.declaration.partition:
        return RateExistence(prior)
    return (TiedExistence if prior.model.has_several_parts else Existence)(prior)


def restrictions(whole: Family, is_tied: bool, ordered: Collection[Any] | None) -> list[str]:
    """Return the lines that say how a composite's parts are held together and told apart.

    `ordered` has the pairs of parts that are kept in order; with None, all like ones are.
    """
    lines = []
    for family in (whole, *(part for part, _ in whole.parts)):
        if is_tied and log_tie(family) != 0:
            held = (
                "means within a factor of some hundreds"
                if family.discrete
                else f"spreads within a factor of about {SPREAD_RATIO}, and their medians loosely "
                "within a few spreads,"
            )
            lines.append(f"To be proper, the prior holds the parts' {held} of each other.")
        for first, second in (p for p in like_pairs(family) if ordered is None or p in ordered):
            centre = ordered_by(family, first)[0]
            lines.append(f"{first.label} has a lower {centre} than {second.label}, by definition.")
    return lines
