"""Whether a one-sample prior is proper, and which of its moments exist, from its tails."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import combinations
from math import inf
from typing import Any

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.member import Distribution
from lossprior.inference.existence.collapse import collapse
from lossprior.inference.sample.space import Space
from lossprior.models.loss import Loss, Standardisation
from lossprior.models.sums import merged
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.peak import LogDensity, Points
from lossprior.numerics.tails.growth import count_moments
from lossprior.numerics.tails.integrals import DivergentDirection, Tails, Way
from lossprior.numerics.tails.poles import moments_past_poles
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.one_sample import SamplePrior
from lossprior.symbolic.domains import Coordinates

_BINS = 12
_AMPLE = 24
_HEAVY = 300
_MOST_CROSSED = 4
_HELD = Way(*np.empty((3, 0)))
_MOST_TIES = 48


class Existence:
    """The verdicts for one prior. An `DivergentDirection`'s axis is the position of a parameter."""

    def __init__(self, prior: SamplePrior) -> None:
        self.prior = prior
        self._moments: dict[int, tuple[int, DivergentDirection | None]] = {}

    @cached_property
    @np.errstate(all="ignore")
    def _space(self) -> Space:
        family, rows = self.prior.model, _sketch(_capped(self.prior.loss.records))
        frame = Standardisation.around(family, rows, _anchor(self.prior))
        return Space(self.prior, Loss(family, rows, frame), walled=True)

    @cached_property
    @np.errstate(all="ignore")
    def _tails(self) -> list[Tails]:
        # Only the inner axis is searched finely enough to find a collapse onto one value.
        space, location = self._space, information(self.prior.model).location
        first, last = self.prior.extremes
        candidates = space.order if last <= first and space.loss.terms else space.order[-1:]
        inner = candidates if location is None else [location]
        # The ladders multiply, so among many parameters they are climbed two at a time.
        most = _MOST_CROSSED - (self.prior.factor.rough is not self.prior.factor)
        size = len(space.order) - 1 if len(space.order) <= most else 2
        outer = {j: combinations(set(space.order) - {j}, size) for j in inner}
        return [_tails(space, j, moving) for j in inner for moving in outer[j]]

    def _escape(self, log_factor: LogDensity | None = None) -> DivergentDirection | None:
        found = [escape for tails in self._tails if (escape := tails.escape(log_factor))]
        worst = max(found, key=lambda each: each.certain, default=None)
        return worst and worst._replace(axis=self._space.order[worst.axis])

    @cached_property
    def escape(self) -> DivergentDirection | None:
        """A way in which the density's own integral fails to end."""
        found = self._found
        if self._is_bounded or (found and not found.certain and self._is_general):
            found = None
        return found if found and found.certain else self._collapse() or found

    @cached_property
    def _found(self) -> DivergentDirection | None:
        return self._escape()

    @property
    def _is_bayes(self) -> bool:
        """Whether a proper prior has been updated by rows that are not truncated."""
        prior = self.prior
        is_proper = getattr(prior.factor, "is_proper", False) and not prior.c
        return bool(is_proper and len(prior.records) and prior.records.truncation is None)

    @property
    def _is_bounded(self) -> bool:
        """Whether the likelihood is a chance, which cannot thicken a proper prior's tails."""
        return self._is_bayes and (
            self.prior.model.discrete or not self.prior.records.is_exact.any()
        )

    @property
    def _is_general(self) -> bool:
        """Whether the rows are none of the exceptions to Tonelli's theorem.

        By that, a proper prior's evidence and its moments' integrals are finite for almost all
        data. The exceptions are ties: many on one value, or any that the support's end can meet.
        """
        values, weights = _tally(self.prior.loss.records)
        if not self._is_bayes or not len(values):
            return self._is_bayes
        at_ends = weights[[0, -1]] * [bool(each.free_symbols) for each in self.prior.model.ends]
        return bool(at_ends.max() <= 1 and weights.max() <= max(1, weights.sum() / 10))

    @cached_property
    def _before_data(self) -> "Existence | None":
        """The prior's own verdicts, if the posterior has every moment that the prior has."""
        if self._is_bounded or (self._is_general and self._found and not self.escape):
            return Existence(replace(self.prior, records=self.prior.records[:0]))
        return None

    @np.errstate(all="ignore")
    def _collapse(self) -> DivergentDirection | None:
        family, records = self.prior.model, self.prior.loss.records
        if not can_collapse(self.prior):
            return None
        values, weights = _tally(records)
        chosen = np.argsort(-weights, kind="stable")[: min((weights > 1).sum(), _MOST_TIES)]
        is_tied = records.is_exact & np.isin(records.low, values[chosen])
        tied = Records(values[chosen], values[chosen], weights[chosen])
        rows = (
            records
            if records.truncation is not None
            else Records.joined([tied, _sketch(records[~is_tied])])
        )
        space = Space(self.prior, Loss(family, rows, self._space.loss.frame), walled=True)
        found = collapse(space, values[chosen])
        return found and found._replace(axis=space.order[found.axis])

    def moments(self, j: int) -> tuple[int, DivergentDirection | None]:
        """Return how many of a parameter's first two moments exist, and why the next does not."""

        def log_power(v: Points, order: int) -> Any:
            return order * self.prior.model.domains[j].log_size(self._space.in_frame(v)[0][j])

        if j not in self._moments:
            self._moments[j] = 2, None
            if second := self._escape(partial(log_power, order=2)):
                first = self._escape(partial(log_power, order=1))
                self._moments[j] = (0, first) if first else (1, second)
                if self._before_data:
                    before = self._before_data.moments(j)
                    self._moments[j] = max(self._moments[j], before, key=lambda each: each[0])
        return self._moments[j]

    def moments_of(self, function: Callable[[Coordinates], Any]) -> int:
        """Return how many of the first two moments a function of the coordinates has."""
        space = self._space

        def at(v: Points) -> Any:
            return function(space.coordinates(v))

        count = min(count_moments(each, at) for each in self._tails)
        if count < 2 and self._before_data:
            count = max(count, self._before_data.moments_of(function))
        if not count:
            return 0
        left = moments_past_poles(
            lambda points: np.broadcast_to(at(list(points.T)), len(points)),
            *self._lines,
            lambda points: space.log_density(list(points.T)),
        )
        return min(count, int(left[0]))

    @cached_property
    def _lines(self) -> tuple[Floats, Floats]:
        """The origins and steps of lines along each axis and between them, from around the bulk."""
        space, size = self._space, len(self._space.order)
        shifts, slants = np.random.default_rng(0).normal(size=(2, 3 * size, size))
        shifts[:size], slants[: 2 * size] = 0, np.tile(np.eye(size), (2, 1))
        return space.origin() + shifts, space.width * slants


def _tally(records: Records) -> tuple[Floats, Floats]:
    """Return the distinct exact values, and the weight on each."""
    if not records.is_exact.any():
        return np.empty(0), np.empty(0)
    (values,), weights = merged([records.low[records.is_exact]], records.weights[records.is_exact])
    return values, weights


def can_collapse(prior: SamplePrior) -> bool:
    """Say whether there are ties, and a density that may have parts; no built-in one has."""
    family = prior.model
    if family.discrete or len(family.names) < 2 or family.is_built_in:
        return False
    return bool(_tally(prior.loss.records)[1].max(initial=0) > 1)


def _tails(space: Space, inner: int, moving: tuple[int, ...]) -> Tails:
    origin = space.origin()
    ways = {
        axis: (_way(space, j, origin[axis], -1), _way(space, j, origin[axis], 1))
        if j in moving
        else (_HELD, _HELD)
        for axis, j in enumerate(space.order)
        if j != inner
    }
    # Under truncation a location can run off as the square of a scale.
    reach = 70.0 if space.loss.records.truncation is None else 130.0
    is_log = not space.family.domains[inner].is_line
    is_pinned = space.family.names[inner] in space.prior.factor.starting_points
    ends = zip((-1, 1), space.limits[inner], strict=True)
    limits = {sign: Way.past(end, sign, space.width) for sign, end in ends if abs(end) < inf}
    axis = space.order.index(inner)
    return Tails(space.guarded, axis, is_log, origin, ways, reach, is_pinned, limits)


def _way(space: Space, j: int, origin: float, sign: int) -> Way:
    limit = space.limits[j][sign > 0]
    if abs(limit) < inf:
        return Way.past(limit, sign, space.width)
    return Way.open(origin, sign, not space.family.domains[j].is_line)


def _anchor(prior: SamplePrior) -> float | None:
    """Return the value onto which the family could most cheaply collapse."""
    atoms = prior.atoms
    if not len(atoms):
        return None
    first, last = prior.extremes
    support = prior.model.support
    shared = [each for each in (first, last) if support.low < each < support.high]
    if last <= first and shared:  # Every row allows this point.
        return shared[0] if shared[0] == shared[-1] else sum(shared) / 2
    values, weights = _tally(atoms)
    if not len(values):
        return None
    if prior.model.declaration.inside:  # Such a family has a heavy tail on the right only.
        return float(values[0])
    heaviest = np.flatnonzero(weights == weights.max())
    return float(values[heaviest[len(heaviest) // 2]])


def _capped(records: Records) -> Records:
    """Return the rows with no interval so heavy that rounding would hide the slopes.

    An interval's chance is at most 1, so less weight on it can only thicken the tails.
    """
    if records.truncation is not None:
        return records
    most = _HEAVY * (_AMPLE + records.weights @ records.is_exact)
    return replace(records, weights=np.minimum(records.weights, most))


def _sketch(records: Records) -> Records:
    """Return a few rows with the same limiting slopes, which weights, ties and extremes set."""
    if len(records) <= 3 * _BINS:
        return records
    if records.causes is not None:
        by_cause = {
            k: replace(records[records.causes == k], causes=None) for k in set(records.causes)
        }
        sketches = {k: _sketch(each) for k, each in by_cause.items()}
        return Records.joined([replace(e, causes=np.full(len(e), k)) for k, e in sketches.items()])
    truncation = [] if records.truncation is None else list(records.truncation)
    (low, high, *truncation), weights = merged(
        [records.low, records.high, *truncation], records.weights
    )
    rows = Records(low, high, weights, np.array(truncation) if truncation else None)
    kinds = rows.is_exact + 2 * np.isinf(low) + 4 * np.isinf(high)
    for bit, ends in enumerate(truncation):
        kinds += (8 << bit) * (np.isinf(ends) | (ends == 0))
    parts = []
    for kind in np.unique(kinds):
        group = rows[kinds == kind]
        special = np.zeros(len(group), dtype=bool)
        heaviest = np.flatnonzero(group.weights == group.weights.max())
        special[[0, -1, int(group.high.argmin()), int(heaviest[len(heaviest) // 2])]] = True
        tied = group.weights > group.total / _BINS
        rest = group[~(special | tied)]
        few = Records.joined([group[special | tied], rest if len(rest) <= _BINS else _evenly(rest)])
        if not tied.any():  # Past a few hundred rows, more weight only adds rounding error.
            lighter = np.maximum(few.weights * (_HEAVY / group.total), 1.0)
            few = replace(few, weights=np.minimum(few.weights, lighter))
        parts.append(few)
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
    is_usual = family.ranges.items() <= family.declaration.ranges.items() and not prior.cuts
    is_usual = is_usual and isinstance(prior.factor, InformationFactor) and not family.discrete
    is_usual = is_usual and not (family.parts or family.declaration.partition)
    if not is_usual or rows.truncation is not None or can_collapse(prior):
        return exact
    x, weights = rows.low[rows.is_exact], rows.weights[rows.is_exact]
    if len(x) and len(x) < min(len(rows), _AMPLE) and not kernels(family).log_tail_expressions:
        # Each interval takes an integral. It cannot matter if the exact rows do as well as any.
        lighter = Existence(SamplePrior(family, prior.factor, records=rows[rows.is_exact]))
        best, every = on_typical_sample(family, prior.factor), range(len(family.names))
        if not lighter.escape and all(lighter.moments(j)[0] >= best.moments(j)[0] for j in every):
            return lighter
    if len(x) < _AMPLE or weights.min() < 1:
        return exact
    if not np.diff(np.sort(x)).all():
        (x,), weights = merged([x], weights)
    if len(x) < _AMPLE or weights.max() > weights.sum() / 10:
        return exact
    typical = on_typical_sample(family, prior.factor)
    return exact if typical.escape else typical


@lru_cache(maxsize=256)
def on_typical_sample(
    family: Family, factor: InformationFactor, size: int = _AMPLE, weight: float = 1.0
) -> Existence:
    """Return the verdicts on `size` quantiles of a member of the family, each with this weight."""
    member = Distribution(family, [row[0] for row in family.trial_points])
    values = member.ppf((np.arange(size) + 0.5) / size)
    return Existence(SamplePrior(family, factor, records=Records.exactly(values, weight)))
