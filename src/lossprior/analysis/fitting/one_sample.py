"""The best fit of a family to one sample and a belief."""

from dataclasses import replace
from functools import cached_property, lru_cache
from math import inf
from typing import Any

import numpy as np

from lossprior.analysis.fitting.base import Fit, Resampler
from lossprior.analysis.fitting.units import SPACING, Units
from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.catalogue.member import Distribution
from lossprior.errors import ConvergenceError, ImproperError
from lossprior.inference.sample.space import Space, axis_order
from lossprior.inference.sample.target import SampleTarget
from lossprior.models.loss import Loss, record_values
from lossprior.models.sums import RowSum, merged, separation
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.many_peaks import (
    Heights,
    Peaks,
    ascend_all,
    differenced,
    kink_search,
)
from lossprior.numerics.optimise.peak import Points, maximise, polish
from lossprior.priors.composite import information_factor
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.one_sample import SamplePrior

_N_BELIEF_ATOMS = 400
_MOST_ROUNDING = 1e-4  # In one observation's loss.
_PAST_A_LIMIT = 40  # Widths of a space's bend, at which a coordinate is exactly at its limit.


@lru_cache(maxsize=256)
def has_kinks(family: Family) -> bool:
    """Whether the loss has a kink at each observation."""
    parts = separation(family, "density")
    return parts is not None and any(each.kind == "distance" for each in parts.statistics)


def climb(
    family: Family, heights: Heights, starts: Floats, basis: Floats, tolerance: float = 1e-3
) -> Peaks:
    """Return each function's maximum, by the method that suits the family."""
    if has_kinks(family):
        return kink_search(heights, starts, np.hypot.reduce(basis, axis=-1), tolerance**2)
    longest = np.array([inf if family.domains[j].is_line else 1.5 for j in axis_order(family)])
    return ascend_all(differenced(heights), starts, basis, tolerance, longest)


class SampleFit(Fit, Units):
    """`point` is the minimiser in `space`, and `basis` holds steps of a standard deviation.

    A `rough` fit is good to a small part of a standard deviation, and gives up at any difficulty.
    `with_factor` adds the log-density that the factor gives the coordinates, for a prior whose
    information lies there.
    """

    def __init__(self, prior: SamplePrior, rough: bool = False, with_factor: bool = False) -> None:
        self.family = family = prior.model
        self.with_factor, factor = with_factor, prior.factor if with_factor else _flat(family)
        self.prior = prior = replace(prior, factor=factor, learning_rate=1.0)
        self.records, self.space = prior.records, Space(prior, prior.loss)
        self.has_spread = len(family.names) > 1
        if self.space.is_empty:
            raise ImproperError(SampleTarget(prior).propriety.reason)
        self.centre = self.space.origin()
        is_led = family.has_several_parts and not rough and self._find_from_the_posterior()
        self._is_attained = is_led or self._find_directly(rough)
        if not self._is_attained:
            if rough:
                raise ConvergenceError("The best fit is not an ordinary maximum.")
            self._find_limit()
        if prior.needs_probes and not rough:
            probes = [np.reshape(each, 1) for each in self.space.coordinates(self.point)]
            self.space = Space(prior, Loss(family, prior.measure(probes), prior.loss.frame))
            self.point = self._climbed(self.point).points[0]
        rounding = self.space.loss.with_rounding(self.space.in_frame(self.point)[0])[1]
        if not rounding <= _MOST_ROUNDING * (1 + prior.c + prior.n):
            raise ConvergenceError(
                f"The {family.name} loss is lost in rounding: the values vary too little for their "
                "size. Use the normal family, or subtract an offset."
            )
        self.log_likelihood = float(self._values(self.point)) + self.space.loss.constant

    def _values(self, v: Any) -> Any:
        u, log_slope = self.space.in_frame(v)
        return self.space.loss.in_frame(u) + self._log_factor(u) + 0 * log_slope

    def _log_factor(self, u: Points) -> Any:
        if not self.with_factor:
            return 0.0
        outward = self.space.outward(u)
        return self.prior.factor.log_density_of_coordinates(outward, self.family.domains)

    def guarded(self, points: Floats, chosen: Any = None) -> Floats:
        """Return values less their rounding error, which would otherwise make false peaks."""
        u, log_slope = self.space.in_frame(list(np.moveaxis(points, -1, 0)))
        value, rounding = self.space.loss.with_rounding(u)
        value = value + self._log_factor(u)
        return np.broadcast_to(value - rounding + 0 * log_slope, points.shape[:-1])

    def _climbed(self, start: Floats) -> Peaks:
        return climb(self.family, self.guarded, start[None], self.basis)

    def _find_at_the_ends(self) -> bool:
        """Try the support's ends at the outermost values, where a density that jumps peaks."""
        space, (first, last) = self.space, self.prior.extremes
        pinned = [space.order.index(j) for j in information(self.family).jumps]
        if not (first < last and self.prior.atoms.is_exact.all()):
            return False
        self.basis, point = np.eye(len(space.order)) * space.width, space.origin()
        outward = np.zeros(len(point))
        for axis in pinned:
            low, high = space.limits[space.order[axis]]
            if (abs(low) < inf) == (abs(high) < inf):
                return False
            point[axis], outward[axis] = (low, -1) if abs(low) < inf else (high, 1)
        point += outward * space.width * _PAST_A_LIMIT
        if free := [axis for axis in range(len(point)) if axis not in pinned]:

            def values(v: Any) -> Any:
                return self._values(
                    list((dict(enumerate(point)) | dict(zip(free, v, strict=True))).values())
                )

            near = maximise(values, point[free], space.width)
            if not near.converged or (found := polish(values, near)) is None:
                return False
            point[free] = found
        self.point = point
        inside = point[:, None] - np.diag(outward)[:, pinned] * space.width * (_PAST_A_LIMIT - 6)
        return bool((self._values(inside) < self._values(point)).all())

    def _find_from_the_posterior(self) -> bool:
        """Take the peak that the posterior favours, since a narrow part makes spurious ones."""
        try:
            self._find_limit()
        except (ConvergenceError, ImproperError):
            return False
        return not self._is_loose()

    def _find_directly(self, rough: bool) -> bool:
        if self.family.conditions and information(self.family).jumps:
            return self._find_at_the_ends()
        peak = maximise(self._values, self.centre.copy(), self.space.width)
        self.point, self.basis = peak.point, peak.basis
        if not peak.converged or self._is_loose():
            return False
        if rough:
            return True
        if has_kinks(self.family):
            found = kink_search(
                lambda points, _: self._values(list(points[0].T))[None],
                peak.point[None],
                np.hypot.reduce(peak.basis, axis=1),
                1e-6,
            )
            self.point = found.points[0]
            return bool(found.converged[0])
        point = polish(self._values, peak)
        self.point = peak.point if point is None else point
        return point is not None

    def _is_loose(self) -> bool:
        """Whether the peak may only be a slope that levels off, toward a limit or infinity."""
        space, spreads = self.space, np.hypot.reduce(self.basis, axis=1)
        if any(
            spread > 2 and not self.family.domains[j].is_line
            for j, spread in zip(space.order, spreads, strict=True)
        ):
            return True
        return bool(space.in_frame(self.point)[1] < -1)

    def _find_limit(self) -> None:
        """Start from the posterior's peak, which a factor holds away from the edges."""
        factor = self.prior.factor if self.with_factor else information_factor(self.family)
        solution = SampleTarget(replace(self.prior, factor=factor))
        (first, last), rows = self.prior.extremes, self.prior.loss.records
        # Intervals with no point in common bound the loss, and their tails are slow to examine.
        is_bounded = first < last and rows.truncation is None and not rows.is_exact.any()
        if not (is_bounded or solution.propriety.is_proper):
            raise ImproperError(solution.propriety.reason)
        start = solution.integration.peak
        self.basis = start.basis
        (self.point,), _, (converged,) = self._climbed(start.point)
        if not converged:
            raise ConvergenceError(
                f"The {self.family.name} likelihood has no maximum that could be found. Add data "
                "or a belief, or fix a parameter."
            )

    @property
    def rank(self) -> int:
        return len(self.point)

    @property
    def parameters(self) -> dict[str, float]:
        values = self.family.values(self.space.coordinates(self.point))
        return dict(zip(self.family.names, map(float, values), strict=True))

    @property
    def open_axes(self) -> list[int]:  # type: ignore[override]
        """The axes of the parameters that have a bounded domain, and move on their own."""
        space, domains = self.space, self.family.domains
        axes = enumerate(space.order)
        return [axis for axis, j in axes if not (domains[j].is_line or space.moves_with_others(j))]

    def stated(self, points: Floats, ends: Floats) -> Floats:
        space = self.space
        values = np.transpose(self.family.values(space.coordinates(list(points.T))))
        for axis, j in enumerate(space.order):
            domain = self.family.domains[j]
            for sign, limit, end in zip(
                (-1, 1), space.limits[j], (domain.low, domain.high), strict=True
            ):
                values[(ends[:, axis] == sign) & (abs(limit) == inf), j] = end
        return values

    @cached_property
    def escape(self) -> str | None:
        if self._is_attained:
            return None
        points = self.point[None]
        peaks, total = Peaks(points, self.guarded(points), points > 0), self.prior.c + self.prior.n
        (values,) = self.stated(points, self.ends(self.guarded, peaks, total))
        for name, domain, value in zip(self.family.names, self.family.domains, values, strict=True):
            if value in (domain.low, domain.high):
                end = "infinity" if value == inf else f"{value:g}"
                return f"the loss keeps falling as {name} goes to {end}"
        return None

    @property
    def is_smooth(self) -> bool:
        return not self.escape and bool(self.space.in_frame(self.point)[1] > -7)

    def values_of(self, records: Records, v: Points) -> Floats:
        """Return each record's log-likelihood in the frame."""
        u = [np.asarray(each)[..., None] for each in self.space.in_frame(v)[0]]
        return record_values(self.family, records, self.space.loss.frame, u)

    def row_values(self) -> Floats:
        log_unit = np.log(self.space.loss.frame.unit)
        has_density = self.records.is_exact & (self.records.low != self.family.declaration.atom)
        return self.values_of(self.records, list(self.point)) - log_unit * has_density

    def resampler(self) -> Resampler:
        self._rows = rows = measure(self.prior, self.space.loss)
        if self.family.discrete and rows.is_exact.all() and rows.truncation is None:
            (values,), weights = merged([rows.low], rows.weights)
            self._rows = Records.exactly(values, weights)
        self.counts, self.has_bends = self._rows.weights, not has_kinks(self.family)
        self.spacing = SPACING if self.has_bends else 1e-6
        self.functions = np.eye(self.rank)[np.argsort(self.space.order)]
        return self

    def values(self, points: Floats) -> Floats:
        return self.values_of(self._rows, list(points.T))

    def derivatives(self) -> tuple[Floats, Floats]:
        if self.has_bends:
            return super().derivatives()
        # A kink has no curvature to observe, so the expected information stands in.
        order = np.array(self.space.order)
        matrix = information(self.family).in_coordinates(self.space.in_frame(self.point)[0])
        curvature = self.basis.T @ matrix[order][:, order] @ self.basis * self.counts.sum()
        return super().derivatives()[0], curvature

    def heights(self, counts: Floats) -> Heights:
        frame = self.space.loss.frame
        return heights_in(self.space, Loss(self.family, self._rows, frame, counts))

    def climb(self, counts: Floats) -> Peaks:
        starts = np.tile(self.point if self.is_smooth else self._off_the_limits, (len(counts), 1))
        # A parameter may run off to where rounding hides the smaller gain.
        may_run = self.space.loss.is_nonseparable or (self.has_spread and self.family.discrete)
        return climb(
            self.family, self.heights(counts), starts, self.basis, 0.01 if may_run else 1e-3
        )

    @cached_property
    def _off_the_limits(self) -> Floats:
        """A start from which a draw's minimiser can move away from a limit that the fit's is at."""
        prior = replace(self.prior, factor=information_factor(self.family))
        return SampleTarget(prior).integration.peak.point


def heights_in(space: Space, total: Loss | RowSum) -> Heights:
    """Return sums in the frame as functions of points in a space, less their rounding errors."""

    def heights(points: Floats, chosen: Any) -> Floats:
        u, log_slope = space.in_frame(list(np.moveaxis(points, -1, 0)))
        value, rounding = total.with_rounding(u, chosen)
        return value - rounding + 0 * log_slope

    return heights


@lru_cache(maxsize=256)
def _flat(family: Family) -> InformationFactor:
    return InformationFactor(family, None)


def measure(prior: SamplePrior, loss: Loss) -> Records:
    """Return Mn. The belief's nodes stand for its atoms, so the process's variance is exact."""
    belief = prior.stated_belief
    if belief is None:
        return prior.records
    if belief.is_only_a_mean:  # It says nothing of the spread, so the family supplies that.
        alone = SampleFit(prior.before_data())
        member = Distribution(prior.model, alone.space.coordinates(alone.point))
        values = member.ppf((np.arange(_N_BELIEF_ATOMS) + 0.5) / _N_BELIEF_ATOMS)
        values = values + (belief.mean() - values.mean())
        return Records.joined([Records.exactly(values, prior.c / len(values)), prior.records])
    return loss.records[loss.records.weights > 1e-12 * prior.c]
