"""Find a one-sample prior's peak, and prepare the loss and the quadrature around it."""

from dataclasses import replace
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from lossprior.catalogue.information import information
from lossprior.errors import ConvergenceError
from lossprior.inference.existence.reasons import lost_in_rounding
from lossprior.inference.sample.space import Space
from lossprior.models.loss import Loss
from lossprior.models.sums import separation
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.many_peaks import ascend_all, differenced
from lossprior.numerics.optimise.modes import beyond_valleys
from lossprior.numerics.optimise.peak import Peak, maximise, polish
from lossprior.numerics.quadrature.adaptive import LOOSEST, Quadrature
from lossprior.numerics.sampling.importance import evenly
from lossprior.priors.one_sample import SamplePrior

_LONGEST_LAST_STEP = 0.6  # In sds. The curvature is that at its start.
_NOISY = 2e-8
_MANY_ROWS = 300
_THINNING_TOLERANCE = 1e-8
_EXTENDED_GAIN = float(np.finfo(np.float64).eps / np.finfo(np.longdouble).eps)
_SCATTERED, _CLIMBED = 96, 6  # Points and ascents for each parameter, in a search for peaks.
_SCOUTING_ROWS = 150
_NONE = np.empty(0)
_VALLEY, _OUT_OF_SIGHT = 10.0, 100.0  # Depths below the peak, in log-density.


@cache
def shell(size: int) -> Floats:
    """Return points, in standard deviations, that span where a peak has its mass."""
    directions = np.array([each for each in product((-1, 0, 1), repeat=size) if any(each)], float)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return np.vstack([np.zeros(size), 2 * directions, 4.5 * directions]).T


class Integration:
    """The `space` in which a prior is integrated, and its `peak` there."""

    @np.errstate(all="ignore")
    def __init__(self, prior: SamplePrior) -> None:
        self.prior = prior
        self.space = space = Space(prior, prior.loss)
        # The last step is still taken, and its error is its length squared over the root of N.
        tolerance = min(max(space.loss.records.total**0.5 / 10, 0.1), _LONGEST_LAST_STEP)
        self.peak = maximise(space.log_density, space.origin(), space.width, tolerance)
        if not self.peak.converged:  # A long stride may have ended in rounding noise.
            careful = maximise(space.guarded, space.origin(), space.width)
            self.peak = careful if careful.converged else self.peak
        self.starting_points = self._other_peaks()
        if self.peak.converged and (prior.needs_probes or space.loss.is_nonseparable):
            self.space = space = Space(prior, self._fitted_loss())
        self.noise = float(space.loss.with_rounding(space.in_frame(self.peak.point)[0])[1])
        if self.noise > _NOISY:
            self.space = space = Space(prior, space.loss, extended=True)
            self.noise /= _EXTENDED_GAIN
            self.peak = maximise(space.log_density, self.peak.point, space.width)

    def _probes(self, offsets: Floats, deepest: float) -> tuple[list[Any], Floats]:
        """Return coordinates in the frame around the peak, and how far below it each lies."""
        points = self.peak.point[:, None] + self.peak.basis @ offsets
        depths = self.peak.height - self.space.log_density(points)
        return self.space.in_frame(points[:, depths < deepest])[0], depths[depths < deepest]

    def _fitted_loss(self) -> Loss:
        """Return the loss with the belief's nodes refined, and the rows thinned, for this peak."""
        loss = self.space.loss
        if self.prior.needs_probes:
            spots = shell(len(self.space.order))
            if self.kink_parameters:  # Each probe resolves only its own corner.
                along = self.peak.basis[0] / np.hypot.reduce(self.peak.basis[0])
                spots = np.outer(along, 1.5 * special.ndtri((np.arange(60) + 0.5) / 60))
            members = self.space.outward(self._probes(spots, 12)[0])
            measure = self.prior.measure(members, min(1e-7 / self.prior.c, 3e-8))
            loss = Loss(loss.family, measure, loss.frame)
        return self._thinned(loss)

    def _thinned(self, loss: Loss, scattered: bool = False) -> Loss:
        if any(map(len, self.starting_points)) or not self.peak.converged:
            return loss
        probes, depths = self._probes(shell(len(self.space.order)), 25)
        tolerances = _THINNING_TOLERANCE * np.exp(np.maximum(depths, 0) / 2)
        return loss.thinned(probes, tolerances, scattered)

    @cached_property
    @np.errstate(all="ignore")
    def for_draws(self) -> Space:
        """The same space, with a density that is quick at many scattered points."""
        space = self.space
        if len(space.loss.records) < _MANY_ROWS:
            return space
        return Space(self.prior, self._thinned(space.loss, True), extended=space.extended)

    @cached_property
    def kink_parameters(self) -> dict[int, Any]:
        """The parameters in which the loss has a corner at each observation."""
        parts = separation(self.prior.model, "density")
        assert parts is not None
        return {
            each.needs[0]: function
            for each, function in zip(parts.statistics, parts.functions, strict=True)
            if each.kind == "distance" and each.expression in self.prior.model.u
        }

    @cached_property
    def corners(self) -> list[Floats]:
        """The values on each axis at which the density has a corner."""
        space, prior, corners = self.space, self.prior, []
        for j in space.order:
            stated = prior.factor.corners.get(prior.names[j], ())
            found = [space.axis_values(j, np.array(stated))] if stated else []
            if j in self.kink_parameters:
                found.append(space.unbend(j, space.loss.frame.x(prior.atoms.low)))
            values = np.unique(np.concatenate(found)) if found else _NONE
            corners.append(values[np.isfinite(values)])
        return corners

    def _other_peaks(self) -> list[Floats]:
        """Climb from each place that could hold a separate peak, and keep the highest as `peak`.

        Those are the factor's starting points, the data themselves for a location with heavy
        tails, and points all over the domain.
        """
        space, prior = self.space, self.prior
        starts = [
            (j, space.axis_values(j, np.array(prior.factor.starting_points[name])))
            for j, name in enumerate(prior.names)
            if name in prior.factor.starting_points
        ]
        location = space.loss.frame.maps.location
        if location is not None and space.loss.frame.maps.shifts and space.loss.is_nonseparable:
            values = np.sort(space.loss.frame.x(prior.atoms.low[prior.atoms.is_exact]))
            starts += [(location, values[:: len(values) // 24 + 1])] if len(values) else []
        lines = [self._along(j, values) for j, values in starts]
        # A built-in family's likelihood has one peak, or one at each cluster of the data.
        if prior.factor.starting_points or not prior.model.is_built_in:
            lines.append(self._scattered())
        self.peaks = peaks = [self.peak]
        if not lines:
            return [_NONE] * len(space.order)
        for point in np.vstack(lines):
            if all(_distance(each, point) > 6 for each in peaks):
                peak = maximise(space.log_density, point, space.width)
                is_new = peak.converged and all(_distance(e, peak.point) > 3 for e in peaks)
                peaks += [peak] if is_new else []
        self.peak = max(peaks, key=lambda each: each.height)
        peaks[:] = [each for each in peaks if each.height > self.peak.height - _OUT_OF_SIGHT / 2]
        others = np.reshape([e.point for e in peaks if e is not self.peak], (-1, len(space.order)))
        return [np.append(each, self._islands(axis)) for axis, each in enumerate(others.T)]

    def _along(self, j: int, values: Floats) -> Floats:
        """Return the peak with a parameter moved to each of the values that is not hopeless."""
        points = np.tile(self.peak.point, (len(values), 1))
        points[:, self.space.order.index(j)] = values
        return points[self.space.log_density(points.T) > self.peak.height - 30]

    def _scattered(self) -> Floats:
        """Return the ends of ascents from all over the domain."""
        prior, space, size = self.prior, self.space, len(self.space.order)
        loss, rng = space.loss, np.random.default_rng(0)
        if not (len(loss.records) and np.isfinite(self.peak.height)):
            return np.empty((0, size))
        rows = loss.records[np.argsort(loss.records.low)]
        if len(rows) > 2 * _SCOUTING_ROWS:
            share = rows.total / _SCOUTING_ROWS
            rows = rows[evenly(rows.weights, _SCOUTING_ROWS)]
            rows = replace(rows, weights=np.full(_SCOUTING_ROWS, share))
            space = Space(prior, Loss(loss.family, rows, loss.frame))
        values = loss.frame.x(np.where(np.isfinite(rows.low), rows.low, rows.high))
        count = _SCATTERED * size
        points = space.origin() + rng.uniform(-5, 5, (count, size))
        for axis, j in enumerate(space.order):
            if loss.family.domains[j].is_line:
                drawn = rng.choice(values, count, p=rows.weights / rows.total)
                points[::2, axis] = np.nan_to_num(drawn[::2], posinf=0, neginf=0)
            elif len(marks := prior.factor.starting_points.get(prior.names[j], ())):
                points[::2, axis] = space.axis_values(j, rng.choice(marks, count // 2))
        # Some coordinates stay near the peak's, perhaps in each other's places.
        near = rng.permuted(np.tile(self.peak.point, (count, 1)), axis=1)
        near[count // 4 :] = self.peak.point + rng.normal(size=(count - count // 4, size)) / 3
        is_near = rng.random((count, size)) < np.linspace(1, 0, count)[:, None]
        points = np.where(is_near, near, points)

        def heights(points: Floats, chosen: Any = None) -> Floats:
            return space.guarded(list(np.moveaxis(points, -1, 0)))

        starts = beyond_valleys(heights, points, self.peak.point, _CLIMBED * size)
        if not len(starts):
            return starts
        found = ascend_all(differenced(heights), starts, np.eye(size) * space.width, 0.1, 2.0, 40)
        depths = heights(self.peak.point[None]) - found.values
        is_kept = found.converged & (depths < _OUT_OF_SIGHT + rows.total / 50)
        return found.points[is_kept][depths[is_kept].argsort()]

    def _islands(self, axis: int) -> Floats:
        """Return the top of each stretch of an axis that a gap in the factor parts from the peak.

        A climb cannot be trusted to find these, since it may end at a jump or leap the gap.
        """
        space, peak, j = self.space, self.peak, self.space.order[axis]
        name, factor = self.prior.names[j], self.prior.factor
        if name not in factor.starting_points:
            return _NONE
        stated = [*factor.starting_points[name], *factor.corners.get(name, ())]
        marks = space.axis_values(j, np.array(stated))
        marks = np.union1d(marks[np.isfinite(marks)], peak.point[axis])
        shares = np.array([0, 1e-9, *np.linspace(0, 1, 2 + 400 // len(marks))[1:-1], 1 - 1e-9])
        marks = np.append(marks[:-1, None] + np.diff(marks)[:, None] * shares, marks[-1])
        line = [*peak.point[:axis], marks, *peak.point[axis + 1 :]]
        depths = np.fmin(peak.height - space.log_density(line), _OUT_OF_SIGHT)
        tops = []
        for sign in (1, -1):
            side = np.flatnonzero(sign * (marks - peak.point[axis]) > 0)[::sign]
            rises = np.diff(depths[side], prepend=0) < -1e-6
            valleys = np.flatnonzero(rises[1:] & ~rises[:-1] & (depths[side[:-1]] > _VALLEY))
            tops += [each[depths[each].argmin()] for each in np.split(side, valleys + 1)[1:]]
        return marks[tops]

    @cached_property
    @np.errstate(all="ignore")
    def quadrature(self) -> Quadrature:
        """The quadrature of a prior that is known to be proper."""
        space = self.space
        if not self.noise < LOOSEST / 3:
            raise ConvergenceError(lost_in_rounding(self.prior))
        heavy = [space.family.domains[j].is_line for j in space.order]
        is_wide = space.loss.records.total < (4.5 if len(heavy) < 3 else 30)
        # A built-in family is written so that its terms never cancel to noise far from the peak.
        is_trusted = space.extended or space.family.is_built_in
        inside = () if space.family.conditions else information(space.family).jumps
        return Quadrature(
            space.log_density if is_trusted else space.guarded,
            len(heavy),
            self.peak,
            self.corners,
            self.starting_points,
            heavy,
            self.noise,
            is_wide,
            [self.prior.names[j] in self.prior.factor.corners or j in inside for j in space.order],
        )

    @np.errstate(all="ignore")
    def mode(self) -> list[float] | None:
        """Return the coordinates of the interior maximum in the stated parameters, if any."""
        space, near = self.space, self.peak
        if not near.converged:
            near = maximise(space.log_kernel, space.origin(), space.width)
        has_kinks = any(map(len, self.corners)) or bool(self.kink_parameters)
        is_near = near.converged or has_kinks  # Newton's steps cannot settle on a corner.
        point = polish(space.log_kernel, near, has_kinks) if is_near else None
        if point is None and not has_kinks:  # Wide differences would leave a thin ridge that bends.
            near = maximise(space.log_kernel, self.peak.point, space.width, spacing=0.02)
            point = polish(space.log_kernel, near, has_kinks) if near.converged else None
        return None if point is None else [float(each) for each in space.coordinates(point)]


def _distance(peak: Peak, point: Floats) -> float:
    return float(np.hypot.reduce(np.linalg.lstsq(peak.basis, point - peak.point)[0]))
