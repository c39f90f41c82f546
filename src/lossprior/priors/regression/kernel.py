"""A regression's factor times its likelihood, over points (γ, v) that are free of constraints."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from math import isfinite
from typing import Any, Self

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.models.regression.likelihood import Likelihood
from lossprior.models.regression.limits import is_near_its_link
from lossprior.models.regression.response import Response
from lossprior.models.regression.rows import Predictors, Rows
from lossprior.models.regression.sparse import design_matrix
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import Local, Peak, ascend, positive_inverse
from lossprior.priors.factor import Factor, InformationRule
from lossprior.priors.regression.factors import Determinant, Flat, Shifting
from lossprior.priors.regression.given import factor_term
from lossprior.priors.regression.starts import starting_points
from lossprior.priors.regression.term import stated_coordinates
from lossprior.symbolic.domains import Domain

_ROUGH = 1e-7  # Of the squared distance from a maximum, in sds.
_MOST_FOR_NEWTON = 30  # With more coefficients, a curvature costs more than the steps it saves.


class Kernel:
    """γ holds the coefficients in the layout's basis, and v the own parameters' coordinates.

    Callers silence NumPy's warnings.

    Attributes
    ----------
    design
        The design's weight on each of the layout's rows.
    """

    _last: tuple[Any, Any] = None, None

    def __init__(
        self,
        response: Response,
        names: tuple[str, ...],
        loss: Sequence[Rows],
        design: Sequence[tuple[Predictors, Floats]],
        factor: Factor | InformationRule,
        columns: tuple[int, ...] | None = None,
    ) -> None:
        self.response, self.names = response, names
        every = [*(rows.predictors for rows in loss), *(part for part, _ in design)]
        parts = list({id(part): part for part in every}.values())
        starts = dict(zip(map(id, parts), np.cumsum([0, *map(len, parts)]).tolist(), strict=False))
        n_rows = sum(map(len, parts))

        self.design = np.zeros(n_rows)
        for part, weights in design:
            self.design[starts[id(part)] :][: len(part)] += weights
        records, index = Records.joined([rows.records for rows in loss]), None
        if len(records) != n_rows or any(rows.index is not None for rows in loss):
            places = [
                starts[id(part)] + (np.arange(len(part)) if rows is None else rows)
                for part, _, rows in loss
            ]
            index = np.concatenate([np.empty(0, dtype=int), *places])
        shares: Any = (
            records.weights if index is None else np.bincount(index, records.weights, n_rows)
        )
        if columns is not None:
            parts = [part.on_columns(columns) for part in parts]
        self.layout = design_matrix(parts, self.design + shares / (records.total or 1))
        self.size = self.layout.size
        self.likelihood = Likelihood(response, self.layout, records, index)
        self.factor = factor_term(factor, self.likelihood, self.design, names)

    def on_gpu(self) -> Self:
        """Return the same density, with its passes over the rows made by JAX."""
        from lossprior.models.regression.gpu import GpuDesignMatrix

        moved = copy(self)
        moved.likelihood, moved.factor = copy(self.likelihood), copy(self.factor)
        moved.likelihood.layout = moved.factor.layout = GpuDesignMatrix(self.layout)
        return moved

    def without_factor(self) -> Self:
        """Return the likelihood alone, on the same layout."""
        alone = copy(self)
        alone.factor = Flat(self.response, self.layout)
        return alone

    def stated(self, points: Floats) -> list[Floats]:
        """Return the stated parameters' values at points."""
        u = stated_coordinates(self.response, self.layout, points)
        return [*u[: self.size], *map(Domain.value, self.response.stated_domains, u[self.size :])]

    def points(self, values: Floats) -> Floats:
        """Return the points at which the stated parameters have these values, one a row."""
        own = map(Domain.coordinate, self.response.stated_domains, values[self.size :])
        u = np.array(self.response.unstated([*values[: self.size], *own], self.layout.main.size))
        return np.column_stack([self.layout.from_stated(u[: self.size].T), *u[self.size :]])

    def log_kernel(self, values: Sequence[Floats]) -> Floats:
        """Return the log of the factor times the likelihood, at stated values that broadcast."""
        arrays = np.broadcast_arrays(*values)
        flat = np.reshape(arrays, (len(arrays), -1))
        points = self.points(flat)
        inside = np.isfinite(points).all(1)
        result = np.where(np.isnan(flat).any(0), np.nan, -np.inf)
        if inside.any():
            found = self.likelihood.log_values(points[inside]) + self.factor.log_values(
                points[inside]
            )
            result[inside] = np.where(np.isnan(found), -np.inf, found) + self.likelihood.constant
        return result.reshape(arrays[0].shape)

    def log_jacobian(self, v: Floats) -> Any:
        """Return the log of the own parameters' derivatives by their coordinates."""
        return sum(map(Domain.log_slope, self.response.domains, v.T), np.zeros(len(v)))

    def log_density(self, points: Floats, roughly: bool = True) -> Floats:
        """Return the log-density of points, less `log_constant`; for a sampler, `roughly`."""
        factor = self.factor.rough_log_values if roughly else self.factor.log_values
        jacobian = self.log_jacobian(points[:, self.size :])
        return self.likelihood.log_values(points) + factor(points) + jacobian

    @property
    def rank(self) -> int:
        """The number of combinations of coefficients that the likelihood's rows bear on."""
        sizes = np.linalg.eigvalsh(self.layout.gram(self.likelihood.row_weights))
        return int((sizes > 1e-11 * sizes[-1]).sum())

    @property
    def merged(self) -> Likelihood:
        """The likelihood, in which like records may have been made one."""
        return self.likelihood

    @property
    def log_constant(self) -> float:
        """What `log_density` leaves out."""
        return self.likelihood.constant + self.layout.log_volume

    def local(self, point: Floats, with_curvature: bool, jacobian: bool = True) -> Local:
        """Return the density of points with its derivatives, or that of the stated parameters."""
        value, gradient, curvature, slack = self._stated_local(point, with_curvature)
        gradient, curvature = gradient.copy(), None if curvature is None else curvature.copy()
        for place, domain in enumerate(self.response.domains if jacobian else (), self.size):
            log_slope, first, second = domain.log_slope_derivatives(point[place])
            value += log_slope
            gradient[place] += first
            if curvature is not None:
                curvature[place, place] -= second
        value = value if isfinite(value + gradient @ gradient) else -np.inf
        return Local(value, gradient, curvature, slack)

    def _stated_local(self, point: Floats, with_curvature: bool) -> Local:
        """Remember the last answer, since a second ascent starts where the first one ended."""
        question, (asked, answer) = (self.factor, point.tobytes(), with_curvature), self._last
        if question != asked:
            variables = self.layout.variables(point)
            slopes = self.merged.slopes(variables[0], variables[1:], with_curvature)
            rest = self.factor.add_slopes(slopes, point, variables)
            answer = slopes.local(self.likelihood.layout)
            if rest is not None:
                value, gradient, curvature, slack = answer
                if curvature is not None and rest.curvature is not None:
                    curvature += rest.curvature
                answer = Local(value + rest.value, gradient + rest.gradient, curvature, slack)
            self._last = question, answer
        return answer

    def climb(self, start: Floats, jacobian: bool = True, roughly: bool = False) -> Peak:
        """Return the maximum of the density of points, or of the stated parameters.

        `roughly`, it is found only to about a thousandth of an sd.
        """
        longest = np.full(len(start), 2.0)
        longest[: self.layout.main.size] = np.inf if self.response.link == "identity" else 10.0
        for span, domain in zip(self.layout.spans[1:], self.response.further.values(), strict=True):
            longest[span] = np.inf if domain.is_line else 2.0
        count = self.layout.n_rows
        is_dear = count > (5 if self.response.auxiliary else 50) * self.size
        if isinstance(self.factor.default, Determinant) and is_dear and start is self.start:
            # The factor costs most and matters least, so the likelihood alone goes most of the way.
            nearer = ascend(self.likelihood_alone, start, longest, 0.5).point
            start = nearer if (np.abs(nearer - start) < 2 * longest).all() else start
        # Many rows make the sd small, so the same digits need fewer of its decimal places.
        tolerance = (
            min(max(1e-18 * count**3, 1e-14), 1e-8) if not self.response.auxiliary else 1e-14
        )
        is_exact = isinstance(self.factor, Flat | Shifting) and not self.likelihood.has_kink
        return ascend(
            lambda at, curved: self.local(at, curved, jacobian),
            start,
            longest,
            _ROUGH if roughly else tolerance,
            is_exact and self.size <= _MOST_FOR_NEWTON,
        )

    def likelihood_alone(self, point: Floats, with_curvature: bool) -> Local:
        """Return the log-likelihood with its derivatives, and no factor."""
        eta, *v = self.layout.variables(point)
        slopes = self.merged.slopes(eta, v, with_curvature)
        return slopes.local(self.likelihood.layout, roughly=True)

    def least_squares(self, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return the main predictor's γ that best fits a target by record, and the residuals."""
        layout, by_row, by_record = (
            self.layout.main,
            self.likelihood.by_row,
            self.likelihood.by_record,
        )
        inverse = positive_inverse(layout.gram(by_row(weights)))
        residuals = targets if layout.offset is None else targets - by_record(layout.offset)
        level = 0.0 if layout.level is None else float(residuals[weights.argmax()])
        gamma, residuals = np.zeros(layout.size), residuals - level
        for _ in range(2):  # The second pass recovers the digits that the first one loses.
            step = inverse @ (layout.columns @ by_row(weights * residuals))
            gamma, residuals = gamma + step, residuals - by_record(step @ layout.columns)
        return gamma if layout.level is None else gamma + level * layout.level, residuals

    @cached_property
    def start(self) -> Floats:
        """A point of ordinary density: least squares on the link's scale, then a coarse search."""
        response, records, layout = self.response, self.likelihood.records, self.layout
        point = np.zeros(self.size + len(response.v))
        if len(records) and (response.family.conditions or response.family.has_several_parts):
            return self._best(self.starts)
        is_chance = response.link in ("logit", "probit", "cloglog") and response.family.discrete
        if not len(records) or (is_chance and layout.offset is None and not response.auxiliary):
            return point
        y = np.where(records.low > response.family.support.low, records.low, records.high)
        y = np.where(np.isfinite(y), y, records.low)
        targets = 0 * y if is_chance else response.linked(y + response.family.discrete / 2)
        usable = np.isfinite(targets)
        weights = records.weights * usable
        if not usable.any():
            return point
        size = layout.main.size
        point[:size], residuals = self.least_squares(np.where(usable, targets, 0), weights)
        floor = 1e-10 * np.abs(targets[usable]).max() if response.link == "identity" else 1e-4
        spread = np.log(max(np.abs(residuals) @ weights / weights.sum() * 1.25, floor) or 1.0)
        values = [0, 1.5, 3, spread, -spread, -2 * spread, 2 * spread, 1.5 - 2 * spread]
        for level in self.levels()[::-1]:
            point = self._best(point + np.outer(values, level))
        if not (is_chance or is_near_its_link(response)):
            options = np.tile(point, (5, 1))
            options[:, :size] *= np.array([[1], [-1], [0], [2], [-2]])
            point = self._best(options)
        return point

    @cached_property
    def starts(self) -> Floats:
        """Points at which every row is possible, from which to look for several parts' peaks."""
        return starting_points(self.likelihood)

    def levels(self) -> Floats:
        """Return the moves of a point that come nearest to adding 1 to each auxiliary variable."""
        layout = self.layout
        levels = np.eye(len(self.names))[
            [p.start for p in layout.places(len(self.response.variables))[1:]]
        ]
        for level, part, span in zip(levels, layout.parts[1:], layout.spans[1:], strict=False):
            level[span] = np.linalg.lstsq(part.columns.T, np.ones(part.n_rows))[0]
        return levels

    def _best(self, options: Floats) -> Floats:
        values = self.likelihood.log_values(options)
        if self.response.auxiliary:
            values += self.factor.log_values(options)
        return options[np.where(np.isfinite(values), values, -np.inf).argmax()]
