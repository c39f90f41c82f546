"""Whether a one-sample prior is proper, and which of its moments exist, from its tails."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from math import inf
from typing import Any

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.catalogue.member import Member
from lossprior.inference.space import Space
from lossprior.models.loss import Frame, Loss
from lossprior.models.sums import merged
from lossprior.numerics.tails import Escape, Tails, Way
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.one_sample import SamplePrior
from lossprior.symbolic.domains import Coordinates

_BINS = 12
_AMPLE = 24


class Existence:
    """The verdicts for one prior. An `Escape`'s axis is the position of a parameter."""

    def __init__(self, prior: SamplePrior) -> None:
        self.prior = prior
        self._moments: dict[int, tuple[int, Escape | None]] = {}

    @cached_property
    @np.errstate(all="ignore")
    def _probes(self) -> list[tuple[Space, Tails]]:
        """The tails as seen from each value onto which the family could collapse."""
        prior, family = self.prior, self.prior.model
        rows = _sketch(prior.loss.records)
        probes = []
        for anchor in _anchors(prior):
            space = Space(prior, Loss(family, rows, Frame.around(family, rows, anchor)))
            # Only the inner axis is searched finely enough to find a collapse onto one value.
            location, (first, last) = information(family).location, prior.extremes
            candidates = space.order if last <= first and len(rows) else space.order[-1:]
            for inner in candidates if location is None else [location]:
                probes.append((space, _tails(space, inner)))
        return probes

    def _escape(self, log_factor: Callable[[Coordinates], Any] | None = None) -> Escape | None:
        found = []
        for space, tails in self._probes:
            escape = tails.escape(log_factor and (lambda v, s=space: log_factor(s.coordinates(v))))
            found += [escape._replace(axis=space.order[escape.axis])] if escape else []
        return max(found, key=lambda each: each.certain, default=None)

    @cached_property
    def escape(self) -> Escape | None:
        """A way in which the density's own integral fails to end."""
        return self._escape()

    def moments(self, j: int) -> tuple[int, Escape | None]:
        """Return how many of a parameter's first two moments exist, and why the next does not."""
        if j not in self._moments:
            domain = self.prior.model.domains[j]
            # In the frame's unit, so that the growth shows long before the last rung.
            centre = self._probes[0][0].outward([0.0] * len(self.prior.names))[j]
            unit = self._probes[0][0].stretches[j]
            self._moments[j] = 2, None
            for order in (1, 2):
                escape = self._escape(lambda u, m=order: m * domain.log_size((u[j] - centre) / unit))
                if escape:
                    self._moments[j] = order - 1, escape
                    break
        return self._moments[j]

    def moments_of(self, function: Callable[[Coordinates], Any]) -> int:
        """Return how many of the first two moments a function of the coordinates has."""
        return min(
            tails.moments_of(lambda v, s=space: function(s.coordinates(v)))
            for space, tails in self._probes
        )


def _tails(space: Space, inner: int) -> Tails:
    origin = space.origin()
    ways = {
        axis: (_way(space, j, origin[axis], -1), _way(space, j, origin[axis], 1))
        for axis, j in enumerate(space.order)
        if j != inner
    }
    # Under truncation a location can run off as the square of a scale.
    reach = 70.0 if space.loss.records.window is None else 130.0
    is_log = not space.family.domains[inner].is_line
    return Tails(space.guarded, space.order.index(inner), is_log, origin, ways, reach)


def _way(space: Space, j: int, origin: float, sign: int) -> Way:
    limit = space.limits[j][sign > 0]
    if abs(limit) < inf:
        return Way.past(limit, sign, space.width)
    return Way.open(origin, sign, not space.family.domains[j].is_line)


def _anchors(prior: SamplePrior) -> list[float | None]:
    atoms = prior.atoms
    if not len(atoms):
        return [None]
    first, last = prior.extremes
    support = prior.model.support
    shared = [each for each in (first, last) if support.low < each < support.high]
    if last <= first and shared:  # Every row allows this point.
        return [shared[0] if shared[0] == shared[-1] else sum(shared) / 2]
    if not atoms.is_exact.any():
        return [None]
    (values,), weights = merged([atoms.low[atoms.is_exact]], atoms.weights[atoms.is_exact])
    heaviest = np.flatnonzero(weights == weights.max())
    anchors = [values[heaviest[len(heaviest) // 2]], *values[:1][: bool(prior.model.declaration.inside)]]
    return list(dict.fromkeys(map(float, anchors)))


def _sketch(records: Records) -> Records:
    """Return a few rows with the same limiting slopes: they depend on weights, ties and extremes."""
    if len(records) <= 3 * _BINS:
        return records
    window = [] if records.window is None else list(records.window)
    (low, high, *window), weights = merged([records.low, records.high, *window], records.weights)
    rows = Records(low, high, weights, np.array(window) if window else None)
    kinds = rows.is_exact + 2 * np.isinf(low) + 4 * np.isinf(high)
    for bit, ends in enumerate(window):
        kinds += (8 << bit) * (np.isinf(ends) | (ends == 0))
    parts = []
    for kind in np.unique(kinds):
        group = rows[kinds == kind]
        special = np.zeros(len(group), dtype=bool)
        heaviest = np.flatnonzero(group.weights == group.weights.max())
        special[[0, -1, group.high.argmin(), heaviest[len(heaviest) // 2]]] = True
        special |= group.weights > group.total / _BINS
        rest = group[~special]
        parts += [group[special], rest if len(rest) <= _BINS else _evenly(rest)]
    return Records.joined(parts)


def _evenly(rows: Records) -> Records:
    share = rows.total / _BINS
    chosen = rows[rows.weights.cumsum().searchsorted((np.arange(_BINS) + 0.5) * share)]
    return replace(chosen, weights=np.full(_BINS, share))


def existence(prior: SamplePrior, exact: Existence) -> Existence:
    """Return `exact`, or verdicts that were worked out once for any ample, ordinary sample.

    Further rows, censored or not, can only thin the tails. So a family that is proper on a couple
    of dozen distinct values is proper on more, and a moment that it lacks there it lacks for good.
    """
    family, rows = prior.model, prior.atoms
    ordinary = isinstance(prior.factor, InformationFactor) and not prior.cuts
    if not ordinary or family.discrete or family.ranges or family.conditions or rows.window is not None:
        return exact
    x, weights = rows.low[rows.is_exact], rows.weights[rows.is_exact]
    if len(x) < _AMPLE or weights.min() < 1:
        return exact
    (distinct,), weights = merged([x], weights)
    if len(distinct) < _AMPLE or weights.max() > weights.sum() / 10:
        return exact
    typical = _on_ample_sample(family, prior.factor)
    return exact if typical.escape else typical


@lru_cache(maxsize=256)
def _on_ample_sample(family: Family, factor: InformationFactor) -> Existence:
    member = Member(family, [row[0] for row in family.trial_points])
    values = member.ppf((np.arange(_AMPLE) + 0.5) / _AMPLE)
    return Existence(SamplePrior(family, factor, records=Records.exactly(values)))
