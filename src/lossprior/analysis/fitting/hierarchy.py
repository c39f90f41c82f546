"""The best fit of a hierarchy: the maximum of the likelihood with the effects integrated out."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from lossprior.analysis.fitting.base import Fit, Resampler
from lossprior.analysis.fitting.hierarchy_terms import Chart, Term, belief_terms
from lossprior.analysis.fitting.regression import FLAT, RegressionFit
from lossprior.analysis.fitting.regression_draws import with_spread
from lossprior.analysis.fitting.units import SPACING, Units, whitening
from lossprior.errors import ConvergenceError, ImproperError, InputError
from lossprior.models.hierarchy.integral import Integral
from lossprior.models.hierarchy.rows import GroupedRows
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import positive_inverse
from lossprior.numerics.optimise.many_peaks import (
    Peaks,
    Slopes,
    ascend_all,
    by_secants,
    differenced,
)
from lossprior.priors.hierarchy.construction import HierarchyPrior
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.one_sample import SamplePrior

_TOLERANCE = 0.01  # In standard deviations, of the climb and of the rule's effect on the maximiser.
_VALUE_ERROR = 1e-3  # In the log-likelihood, between one rule and the next.
_CLEAR = 3.0  # Standard deviations from 0, past which a root's diagonal is like any other axis.
_LOOSE = 1e3  # A variance of a log or a logit that only a ridge has.
_FLAT = 1e-4  # The same, for the least of the scores' singular values over the greatest.
_COLLAPSED = 14.0  # A fall in the log of a spread, to a millionth, that only an exact fit gives.
_OVER_KINKS = 0.4  # A spacing of differences that spans the kinks at a rule's nodes.
_DEAR = 5e6  # Cells for one curvature, past which secants go most of the way more quickly.
_LEAST_UNITS = 5  # Fewer say next to nothing of how the fit varies.


def _without_factors(prior: HierarchyPrior) -> HierarchyPrior:
    def plain(level: Any) -> SamplePrior:
        level = level.settled
        return replace(level, factor=InformationFactor(level.model, None), learning_rate=1.0)

    second = {label: plain(level) for label, level in prior.second.items()}
    return replace(prior, first=replace(prior.first, factor=FLAT, learning_rate=1.0), second=second)


class HierarchyFit(Fit, Units):
    """The units are clusters of groups that share no effect, then the nodes of the beliefs.

    Attributes
    ----------
    integrals
        One for each set of rows that has effects of its own.
    """

    has_spread = True
    slack = _VALUE_ERROR

    def __init__(self, prior: HierarchyPrior, rough: bool = False) -> None:
        self.prior = prior = _without_factors(prior)
        if not prior.n:
            raise ImproperError("A hierarchy has no best fit before it has groups. Add data.")
        self._pooled = pooled = RegressionFit(prior.first)
        self.records, self.kernel = pooled.records, prior.kernel
        self.chart, space = Chart(self.kernel), self.kernel.space
        self.spacing = _OVER_KINKS if self.kernel.rows.terms.has_kink else SPACING
        self.beliefs = list(belief_terms(prior))
        self.centre = self.kernel.start.copy()
        self.centre[self.chart.diagonal] = 0.5
        self._first_basis = np.eye(space.dimension) / 5
        if not pooled.escape:
            first = slice(len(pooled.point))
            self.centre[first] = pooled.point
            self._first_basis[first, first] = np.linalg.cholesky(positive_inverse(pooled.curvature))
        self._longest = np.where(np.arange(space.dimension) < space.layout.main.size, np.inf, 1.0)
        for axis, domain in enumerate(self.kernel.response.domains, space.size):
            self._longest[axis] = np.inf if domain.is_line else 1.0
        self.open_axes = np.flatnonzero(self._longest < np.inf).tolist()
        self.fit([self.kernel.rows])

    def of(self, parts: list[GroupedRows], beliefs: list[Term]) -> Self:
        """Return the fit of the same parameters to other sets of rows, and beliefs."""
        other = copy(self)
        other.beliefs = beliefs
        other.fit(parts)
        return other

    def use(self, integrals: list[Integral]) -> None:
        """Take the rows' log-likelihood from these integrals."""
        self.integrals = integrals
        clusters = [Term(each.by_unit(), np.ones(each.rows.units.max() + 1)) for each in integrals]
        self._terms = [*clusters, *self.beliefs]
        self.counts = np.concatenate([each.counts for each in self._terms])

    def _finer(self) -> Self | None:
        finer = [each.finer() for each in self.integrals]
        if not any(finer):
            return None
        other = copy(self)
        other.use([new or old for new, old in zip(finer, self.integrals, strict=True)])
        return other

    def fit(self, parts: list[GroupedRows]) -> None:
        """Climb with ever finer rules for the integrals, until the next would not move the fit."""
        self.point, self.basis = self.centre, self._first_basis
        self.use([self.kernel.integral_of(rows) for rows in parts])
        self._idle = self._idle_directions()
        work = sum(each.cost for each in self.integrals) * len(self.point) ** 2
        if work > _DEAR and not len(self._idle):
            heights, start = self.heights(self.counts[None]), self.point[None]
            self.point = self._ascended(by_secants(heights, start, self.basis), start).points[0]
        while True:
            peak = self._ascended(self._own_slopes, self.point[None])
            self.point = peak.points[0]
            near = self.chart.outward(peak.points)[0]
            self.use([each.near(near) for each in self.integrals])
            finer, around = self._finer(), self.point + np.vstack([self.basis.T, -self.basis.T]) / 9
            if finer is None:
                break
            gaps = ((finer.values(around) - self.values(around)) @ self.counts).reshape(2, -1)
            if peak.converged[0] and np.hypot.reduce(gaps[0] - gaps[1]) * 4.5 < _TOLERANCE:
                break
            self.use(finer.integrals)
        own = self.kernel.space.own_places
        if np.abs(self.point - self.centre)[own].max(initial=0) > _COLLAPSED and self._is_rising():
            raise ImproperError(
                "The coefficients and the group effects fit the outcomes exactly, or to a "
                "millionth of their spread, so the likelihood has no maximum that can be found. "
                "Add rows within the groups, or drop a group term."
            )
        self._unit_values, error = self._at_finest()
        self.log_likelihood = float(self._unit_values @ self.counts)
        self._ends = self.ends(self.heights(self.counts[None]), peak)[0]
        free, at = self._free, self.chart.diagonal
        self.functions = np.eye(len(self.point))[free]
        is_clear = (self.point[at] ** 2 > _CLEAR**2 * self._variances[at]).all()
        self.is_regular = (
            bool(is_clear) and len(free) == len(self.point) and self.spacing == SPACING
        )
        if not (peak.converged[0] and error < 10 * _VALUE_ERROR):
            raise ConvergenceError(
                "The hierarchy's likelihood has no maximum that could be found. The groups may "
                "separate the outcomes: add rows or a belief, or drop a group term."
            )

    def _is_rising(self) -> bool:
        """Whether the second half of the way from the start still gained a good deal."""
        points, own = np.tile(self.point, (2, 1)), self.kernel.space.own_places
        points[0, own] = (self.point + self.centre)[own] / 2
        return not np.diff(self.values(points) @ self.counts)[0] < 1

    def _at_finest(self) -> tuple[Floats, float]:
        """Return the units' values at the fit, and how much the last finer rule changed them."""
        fit, values, error = self, self.values(self.point[None])[0], 0.0
        while (finer := fit._finer()) is not None:
            fit, values, before = finer, finer.values(self.point[None])[0], values
            if (error := abs((values - before) @ self.counts)) < _VALUE_ERROR:
                break
        return values, error

    def _own_slopes(self, points: Floats, bases: Floats, spacing: Floats, chosen: Any) -> Any:
        """Return the sum's derivatives, and keep the `basis` and `_variances` that they give."""
        slopes, idle = differenced(self.heights(self.counts[None])), self._idle @ bases
        value, gradient, curvature = slopes(points, bases, spacing, chosen)
        curvature += idle.mT @ idle  # Or the steps in those directions would grow without limit.
        if np.isfinite(curvature).all():
            sizes, axes = np.linalg.eigh(curvature[0])
            steps = bases[0] @ axes
            self._variances = steps**2 @ (1 / np.maximum(np.abs(sizes), 1e-12))
            self.basis = steps / np.sqrt(np.maximum(np.abs(sizes), 1))
        return value, gradient, curvature

    def _ascended(self, slopes: Slopes, starts: Floats) -> Peaks:
        def spaced(points: Floats, bases: Floats, spacing: Floats, chosen: Any) -> Any:
            # Closer differences would see the integrals' own error.
            reach = (self._longest / 10 / np.abs(bases).max(2)).min(1)
            return slopes(points, bases, np.minimum(self.spacing, reach), chosen)

        return ascend_all(spaced, starts, self.basis, _TOLERANCE, self._longest)

    def values(self, points: Floats) -> Floats:
        outward = self.chart.outward(points)
        return np.vstack([each.values(outward) for each in self._terms]).T

    def _zeroed(self, points: Floats) -> Floats:
        """Return points with 0 for each entry of a root that is within its error of that."""
        points, errors = points.copy(), _TOLERANCE * np.sqrt(np.minimum(self._variances, 1))
        for axis in (axis for column in self.chart.columns for axis in column):
            points[np.abs(points[:, axis]) < errors[axis], axis] = 0
        return points

    def stated(self, points: Floats, ends: Floats) -> Floats:
        outward = self.chart.outward(self._zeroed(np.where(ends, np.inf * ends, points)), floor=0)
        return np.transpose(self.kernel.space.stated(outward))

    def climb(self, counts: Floats) -> Peaks:
        # At a spread of 0, the slope is 0 under any counts.
        start, at = np.where(self._ends, self.centre, self.point), self.chart.diagonal
        least = np.sqrt(np.minimum(self._variances[at], 0.25))
        start[at] = np.copysign(np.maximum(np.abs(start[at]), least), start[at])
        starts = np.tile(start, (len(counts), 1))
        peaks = self._ascended(by_secants(self.heights(counts), starts, self.basis), starts)
        if len(rest := np.flatnonzero(~peaks.converged)):
            again = self._ascended(differenced(self.heights(counts[rest])), starts[rest])
            for whole, part in zip(peaks, again, strict=True):
                whole[rest] = part
        return peaks

    @property
    def rank(self) -> int:
        return len(self.point) - len(self._idle)

    def _idle_directions(self) -> Floats:
        """Return, as rows, the linear functions of a point that nothing in the sum bears on."""
        size, moves = self.kernel.space.layout.main.size, 1e-5 * self._first_basis.T
        ahead, behind = (self.chart.outward(self.point + each) for each in (moves, -moves))
        borne = [(each.values(ahead) - each.values(behind)) for each in self.beliefs]
        borne = [each / np.abs(each).max() for each in borne]
        for rows in (
            each.rows for each in self.integrals
        ):  # They bear on all that is not a coefficient.
            columns = np.linalg.qr(rows.matrix, mode="r") @ self._first_basis[:size]
            borne += [columns / np.abs(columns).max(), np.eye(len(moves))[size:]]
        _, sizes, axes = np.linalg.svd(np.linalg.qr(np.vstack(borne), mode="r"))
        return axes[(sizes > 1e-6).sum() :] @ np.linalg.inv(self._first_basis)

    @property
    def parameters(self) -> dict[str, float]:
        (values,) = self.stated(self.point[None], self._ends[None])
        return dict(zip(self.prior.names, values.tolist(), strict=True))

    @property
    def _free(self) -> list[int]:
        """The axes that have not come to rest at a spread of 0."""
        (point,) = self._zeroed(self.point[None])
        held = [axis for column in self.chart.columns if not point[column].any() for axis in column]
        held += [axis for axis in self.chart.diagonal if not point[axis]]
        return [axis for axis, end in enumerate(self._ends) if not end and axis not in held]

    def _name(self, axis: int) -> str:
        space = self.kernel.space
        is_own = axis < space.own_places.stop
        return self.prior.names[axis - space.size + len(space.shown) if is_own else axis]

    @property
    def escape(self) -> str | None:
        space, pooled = self.kernel.space, self._pooled
        if pooled.escape and self._variances[: space.size].max(initial=0) > _LOOSE:
            return pooled.escape
        if len(self._idle):
            return "the rows and the belief do not bear on every coefficient"
        spreads = [axis for column in self.chart.columns for axis in column]
        for axis in (*range(space.size, space.own_places.stop), *spreads):
            if self._ends[axis]:
                return f"the loss keeps falling as {self._name(axis)} goes to its limit"
        free = [axis for axis in self._free if axis in self.open_axes]
        if free and (self._variances[free].max() > _LOOSE or self._is_on_ridge()):
            loosest = free[self._variances[free].argmax()]
            return f"the rows do not tell {self._name(loosest)} from the other parameters"
        return None

    def _is_on_ridge(self) -> bool:
        """Whether there is a direction that none of many units bears on."""
        if self.kernel.rows.units.max() < _LEAST_UNITS * len(self.point) or self.spacing != SPACING:
            return False
        steps = SPACING * self.moves.T
        scores = self.values(self.point + steps) - self.values(self.point - steps)
        sizes = np.linalg.svd(scores * np.sqrt(self.counts), compute_uv=False)
        return bool(sizes[-1] < _FLAT * sizes[0])

    @property
    def is_smooth(self) -> bool:
        return not self.escape

    @property
    def approximation(self) -> str:
        return next((each.method for each in self.integrals if each.is_approximate), "")

    @property
    def clusters(self) -> Any:
        return self.kernel.rows.units[: len(self.records)]

    def row_values(self) -> Floats:
        rows = self.kernel.rows
        sizes = np.bincount(rows.units, rows.records.weights)
        return (self._unit_values[: len(sizes)] / sizes)[self.clusters]

    def _check_units(self) -> None:
        rows, names = self.kernel.rows, [each.name for each in self.prior.groupings]
        sizes = np.bincount(rows.units, rows.records.weights)
        largest = rows.units == sizes.argmax()
        is_crossed = all(np.ptp(members.codes[largest]) for members in rows.members)
        if is_crossed and 2 * sizes.max() > sizes.sum():
            raise InputError(
                f"The groups of {' and '.join(names)} are crossed, so there are no independent "
                "groups for the bootstrap or the sandwich variance. Use the posterior as it is, or "
                "make the grouping with few levels a predictor."
            )
        if len(sizes) < _LEAST_UNITS:
            raise InputError(
                f"The bootstrap and the sandwich variance need {_LEAST_UNITS} independent groups, "
                f"and there are {len(sizes)}. Use the posterior as it is, or add groups."
            )

    def resampler(self) -> Resampler:
        self._check_units()
        first = with_spread(self.prior.first)
        return self if first is self.prior.first else type(self)(replace(self.prior, first=first))

    @property
    def moves(self) -> Floats:
        free = self._free  # The others' scores are 0, whatever the rows.
        precision = positive_inverse(self.basis @ self.basis.T)[np.ix_(free, free)]
        return np.eye(len(self.point))[:, free] @ whitening(precision)
