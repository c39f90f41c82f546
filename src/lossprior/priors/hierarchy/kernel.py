"""A hierarchy's density at points of its space, with the effects given or integrated out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError, InputError
from lossprior.models.hierarchy.groups import Grouping, Members
from lossprior.models.hierarchy.integral import Integral, NormalIntegral, has_normal_rows, in_blocks
from lossprior.models.hierarchy.laplace import Laplace
from lossprior.models.hierarchy.quadrature import LADDERS, Conjugate, Quadrature
from lossprior.models.hierarchy.rows import GroupedRows
from lossprior.models.hierarchy.second_level import Margin
from lossprior.models.hierarchy.space import Space
from lossprior.models.regression.information import entries, main_unit
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction
from lossprior.priors.hierarchy.first_level import EffectBelief, FirstLevel, typical
from lossprior.priors.hierarchy.spread import ExponentialSpread, InformationSpread
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import RegressionPrior

_TOLERANCE = 1e-7


class HierarchyKernel:
    """Callers silence NumPy's warnings.

    Attributes
    ----------
    pooled
        The kernel of the regression without effects, whose layout this one shares.
    rows
        The records that have groups; none of the data's, in the prior that the data updated.
    spreads
        The default prior of each effect that has no other, by label.
    """

    def __init__(
        self,
        first: RegressionPrior,
        margins: Mapping[Grouping, Sequence[Margin]],
        members: Sequence[Members],
        second: Mapping[str, Construction],
        effect_belief: EffectBelief | None,
        is_exponential: bool,
    ) -> None:
        self.pooled = pooled = (replace(first, is_held=False) if first.is_held else first).kernel
        self.response, self.second = pooled.response, dict(second)
        limits = getattr(first.factor, "limits", {})
        self.space = space = Space(self.response, pooled.layout, first.names, limits, margins)
        count = len(members[0].codes) if members else 0
        self.first = FirstLevel(first, pooled, count, space, self.second, effect_belief)
        records, index = pooled.likelihood.records[:count], np.arange(count)
        self._entries = entries(self.response)

        fixed = None
        if self._entries.is_uniform:
            constants = pooled.layout.constants(index)
            fixed = self._entries(0.0, *constants)[0] if constants else np.ones(count)
        weights = records.weights / first.learning_rate
        units = weights * (1 if first.model.trials is None else pooled.layout.constants(index)[0])

        def spread(j: int, k: int) -> ExponentialSpread | InformationSpread:
            if not is_exponential:
                return InformationSpread(members[j], k, weights, fixed, self.first.kinds)
            return ExponentialSpread.of(members[j].z[k], units) if members else ExponentialSpread()

        self.spreads = {
            slot.margin.label: spread(j, k)
            for j, level in enumerate(space.levels)
            for k, slot in enumerate(level.slots)
            if slot.margin.label not in second
        }
        self.information_spreads = () if is_exponential else tuple(self.spreads)
        kept = slice(sum(len(each.records) for each in first.data) if first.is_held else 0, None)
        members = [Members(each.codes[kept], each.z[:, kept], each.groups) for each in members]
        self.rows = GroupedRows(
            self.response, pooled.layout, records[kept], index[kept], tuple(members)
        )

    def first_points(self, points: Floats) -> Floats:
        """Return (γ, v), as the first level takes them."""
        space, own = self.space, self.space.own
        if own.supports == own.domains:
            return points[:, : space.own_places.stop]
        return np.column_stack(
            [points[:, : space.size], *own.outward(list(points.T[space.own_places]))]
        )

    def log_second(self, points: Floats) -> Any:
        """Return the log-density of the second-level priors that the user stated."""
        total: Any = 0.0
        for slot in self.space.slots:
            if (prior := self.second.get(slot.margin.label)) is not None:
                u = slot.margin.coordinates(*self.space.arguments(slot, points))
                total = total + _log_prior(prior, u)
        return total

    def _log_priors(self, points: Floats) -> Floats:
        return self.first.log_values(self.first_points(points)) + self.log_spreads(points)

    def log_spreads(self, points: Floats) -> Floats:
        """Return log π(φ)."""
        first, total = self.first_points(points), self.log_second(points)
        information: Any = 1.0
        if self.information_spreads and not self._entries.is_uniform:
            information = self.first.information(first)
        elif self.information_spreads and self.space.layout.constant is None:
            information = self._entries(0.0, *first[:, self.space.size :].T)[0]
        for slot in self.space.slots:
            if (spread := self.spreads.get(slot.margin.label)) is not None:
                total = total + spread.log_values(np.exp(points[:, slot.places.start]), information)
        return total

    def log_prior(self, points: Floats) -> Floats:
        """Return log π(θ) + log π(φ), as a density of the stated parameters."""
        layout = self.space.layout
        is_short = self._entries.is_uniform and layout.constant is None
        width = max([self.first.n_kinds, *map(len, self.rows.members)])
        return in_blocks(self._log_priors, points, 4 if is_short else width // 4)

    def log_joint(self, points: Floats, effects: Sequence[Floats]) -> Floats:
        """Return `log_prior`, plus the log-density of the effects and of the rows given them.

        Each grouping's effects have the axes (effect, group, 1, draw). The rows' constant is
        left out.
        """
        return self.log_prior(points) + self.log_given(self.rows, points, effects)

    def log_given(self, rows: GroupedRows, points: Floats, effects: Sequence[Floats]) -> Any:
        """Return the log-density of some rows and of their groups' effects, given the points."""
        gamma, v, second = self.space.split(points)
        total = sum(e.log_density(b).sum((0, 1)) for e, b in zip(second, effects, strict=True))
        return total + rows.log_values(rows.predictor(gamma, effects), v) if len(rows) else total

    @cached_property
    def start(self) -> Floats:
        """The pooled regression's starting point, with effects that matter about as a row does."""
        space, pooled = self.space, self.pooled.start
        point, v = np.zeros(space.dimension), list(pooled[space.size :])
        point[: space.size] = pooled[: space.size]
        point[space.own_places] = np.nan_to_num(space.own.inward(v), posinf=0, neginf=0)
        for j, level in enumerate(space.levels):
            for k, slot in enumerate(level.slots):
                margin, z = slot.margin, self.rows.members[j].z[k] if len(self.rows) else np.ones(1)
                log_sd = np.log(0.7 * self.unit / (np.sqrt(np.mean(z**2)) or 1.0))
                point[slot.places] = margin.around(log_sd)
                if (prior := self.second.get(margin.label)) is not None:
                    point = self._within_prior(point, slot, *typical(slot, prior))
        return point

    def _within_prior(self, point: Floats, slot: Any, centre: float, w: list[float]) -> Floats:
        """Move a margin's parameters to its prior's own, if it takes that to have some density."""
        options = np.tile(point, (3, 1))
        options[1:, slot.places] = np.where(np.isfinite(w), w, point[slot.places])
        if slot.margin.is_centred:
            gap = centre - self.space.arguments(slot, options)[0][2]
            options[2, : self.space.size] += self.space.layout.from_stated(
                gap * np.eye(self.space.size)[slot.coefficient]
            )
        u = slot.margin.coordinates(*self.space.arguments(slot, options))
        return options[np.isfinite(_log_prior(self.second[slot.margin.label], u)).argmax()]

    @cached_property
    def unit(self) -> float:
        """A change in the linear predictor that matters to one row."""
        return main_unit(self.response, self.space.layout, self.pooled.start)

    @cached_property
    def integral(self) -> Integral | None:
        """The best way to integrate the effects out; None if there are no rows."""
        return self.integral_of(self.rows) if len(self.rows) else None

    def integral_of(self, rows: GroupedRows) -> Integral:
        """Return the best way to integrate the effects out of some of the rows."""
        space = self.space
        if len(rows.members) == 1:
            if has_normal_rows(rows) and space.levels[0].is_normal and self._entries.is_uniform:
                return NormalIntegral(space, rows, self.start)
            if len(rows.members[0].z) in LADDERS:
                return (Conjugate if Conjugate.suits(space, rows) else Quadrature)(space, rows)
        return Laplace(space, rows)

    def log_marginal(self, points: Floats) -> Floats:
        """Return `log_prior` plus the rows' log-likelihood, to the accuracy of the finest rule."""
        integral, total = self.integral, self.log_prior(points)
        if integral is None:
            return total
        if integral.is_approximate:
            raise InputError(
                "These effects cannot be integrated out exactly, so there is no kernel of the "
                "parameters alone. Work from draws, with sample."
            )
        integral = integral.widened()
        values, pending = integral.log_values(points), np.isfinite(total)
        while pending.any() and (finer := integral.finer()) is not None:
            integral, before = finer, values[pending]
            values[pending] = integral.log_values(points[pending])
            error = np.abs(values[pending] - before)
            if integral.finer() is None and (error > 1e-3).any():
                raise ConvergenceError("The effects could not be integrated out at these values.")
            pending[pending] = error > _TOLERANCE
        return total + values + integral.constant

    def at_stated(self, values: Sequence[Floats], compute: Callable[[Floats], Floats]) -> Floats:
        """Return a log-density of points at stated values, which broadcast."""
        arrays = np.broadcast_arrays(*values)
        flat = np.reshape(arrays, (len(arrays), -1))
        points = self.space.from_stated(flat)
        inside = np.asarray(np.isfinite(points).all(1))
        found = compute(np.where(inside[:, None], points, self.start))
        found = np.where(inside, np.fmax(found, -np.inf), -np.inf)
        return np.where(np.isnan(flat).any(0), np.nan, found).reshape(arrays[0].shape)


def _log_prior(prior: Construction, u: list[Any]) -> Floats:
    values = prior.model.values(u)
    if not isinstance(prior, SamplePrior) or prior.factor.conditions:
        return prior.log_kernel(np.broadcast_arrays(*values))
    total = prior.factor.log_density(u) + prior.loss(u) + 0 * sum(u)
    for name, (low, high) in prior.limits.items():
        value = values[prior.names.index(name)]
        total = np.where((value >= low) & (value <= high), total, -np.inf)
    return total
