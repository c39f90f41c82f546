"""π(θ): the first level's factor and belief."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lossprior.errors import InputError
from lossprior.models.hierarchy.groups import row_hashes
from lossprior.models.hierarchy.space import Slot, Space
from lossprior.models.regression.belief import Stated
from lossprior.models.regression.design import Design
from lossprior.models.regression.information import entries
from lossprior.models.regression.likelihood import Likelihood
from lossprior.models.regression.rules import exact_nodes
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.quadrature.thinning import gauss_rule
from lossprior.priors.construction import Construction
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.priors.regression.factors import Determinant, Shifting, Summed
from lossprior.priors.regression.kernel import Kernel

_N_NODES = 16
_FEW_ROWS = 3000  # Below this, looking for like rows costs more than it saves.


@dataclass(frozen=True, eq=False)
class EffectBelief:
    """`function(frame, effect)` gives y's distribution in a group whose own level is `effect`.

    The effect is drawn from the belief of the prior labelled `label`. `where` holds the rows at
    which the belief is stated, if they are not the design.
    """

    function: Callable[[Any, Floats], Any]
    c: float
    label: str
    where: Design | None = None


class FirstLevel:
    """The regression's own factor and belief, changed in the two ways that a hierarchy needs.

    If a second level's prior covers the intercept, the factor is taken with the intercept held at
    that prior's centre, so that the two priors are independent. And under a log link the
    information is taken relative to its total, which leaves the prior flat in the intercept: its
    usual growth, exp(intercept / 2), outruns any likelihood once the effects' sd is free to grow.

    Attributes
    ----------
    belief
        The kernel's likelihood of the records that have no groups, if there are any.
    follows_eta
        Whether the factor is a determinant that the main predictor changes.
    held
        The slot whose prior covers the intercept, if any.
    kinds
        A code for each of the layout's rows; those that share one have the same predictors.
    """

    def __init__(
        self,
        prior: RegressionPrior,
        kernel: Kernel,
        n_grouped: int,
        space: Space,
        second: dict[str, Construction],
        effect_belief: EffectBelief | None,
    ) -> None:
        self.kernel, self.space, self._entries = kernel, space, entries(kernel.response)
        every, layout = kernel.likelihood, kernel.layout
        self.belief = None
        if n_grouped < len(every.records):
            index = np.arange(len(every.records)) if every.index is None else every.index
            records = every.records[n_grouped:]
            self.belief = Likelihood(kernel.response, layout, records, index[n_grouped:])
        self.factor = factor = kernel.factor.default.beside_groups()
        is_firths = isinstance(factor, Determinant) and not self._entries.is_flat
        self.follows_eta = is_firths or factor.holds(0)
        self.is_relative = self.follows_eta and kernel.response.link == "log"
        intercepts = [
            level.slots[level.grouping.effects.index("Intercept")]
            for level in space.levels
            if "Intercept" in level.grouping.effects
        ]
        self.held = next((slot for slot in intercepts if slot.margin.is_centred), None)
        self.anchor = (
            0.0 if self.held is None else typical(self.held, second[self.held.margin.label])[0]
        )
        self._examples = self.kinds = np.arange(layout.n_rows)
        if layout.n_rows > _FEW_ROWS and not self._entries.is_uniform:
            offsets = [] if layout.offset is None else [layout.offset]
            hashes = row_hashes([*layout.columns, *offsets, *layout.constants()])
            _, self._examples, self.kinds = np.unique(hashes, True, True)
        self._shares = np.bincount(self.kinds, kernel.design)
        if isinstance(factor, Determinant) and self.n_kinds < layout.n_rows / 2:
            design = floats(np.bincount(self._examples, self._shares, layout.n_rows))
            self.factor = Determinant(kernel.response, layout, design, factor.rule, factor.held)
        if self.held is not None and isinstance(factor, Summed):
            self.factor = Summed(kernel.response, layout, kernel.design, factor.rule, factor.held)
            self.factor.row_sums = factor.row_sums - 1  # θ lacks the intercept.
        self.joint = None
        if effect_belief is not None:
            slot = next(each for each in intercepts if each.margin.label == effect_belief.label)
            self.joint = _joint_kernel(prior, effect_belief, slot, second[effect_belief.label])

    @property
    def has_belief(self) -> bool:
        """Whether there is a belief that names no groups."""
        return self.belief is not None or self.joint is not None

    def _with_intercept(self, points: Floats, value: float) -> Floats:
        assert self.held is not None and self.space.layout.level is not None
        moved = points.copy()
        gap = value - self.space.arguments(self.held, points[:, : self.space.size])[0]
        moved[:, : self.space.size] += gap[:, None] * self.space.layout.level
        return moved

    @property
    def n_kinds(self) -> int:
        """The number of kinds of row."""
        return len(self._examples)

    def information(self, points: Floats) -> Floats:
        """Return each kind of row's information on eta where the effects are 0, as (kind, draw)."""
        layout = self.kernel.layout
        rows = slice(None) if self.kinds is self._examples else self._examples
        eta, *v = layout.in_tile(points, layout.columns[:, rows], rows)
        return np.broadcast_to(self._entries.fast(eta, *v, *layout.constants(rows))[0], eta.shape).T

    def row_information(self, points: Floats) -> Floats:
        """Return the same for each row."""
        return self.information(points)[self.kinds]

    def log_factor(self, points: Floats) -> Floats:
        factor, size = self.factor, self.kernel.size
        if self.held is not None and not isinstance(factor, Shifting):
            points = self._with_intercept(points, self.anchor)
        if (
            isinstance(factor, Determinant)
            and points.shape[1] == 1
            and (self.is_relative or self.held)
        ):
            return np.zeros(len(points))
        values = factor.rough_log_values(points)
        if self.is_relative and isinstance(factor, Determinant):
            total = self._shares @ self.information(factor.anchored(points))
            count = factor.is_free[: self.space.layout.main.size].sum()
            return values - factor.rule.power * count * np.log(total)
        if self.is_relative:
            return values - factor.log_growth(points)  # type: ignore[attr-defined]
        if self.held is not None and isinstance(factor, Determinant) and not self.follows_eta:
            total = self._shares @ self.information(points)
            return values - factor.rule.power * (factor.rule.option == "det") * np.log(total)
        has_intercept = isinstance(factor, Shifting) and factor.rule.option == "det"
        if self.held is not None and has_intercept and points.shape[1] > size:
            information = self._entries(0.0, *points[:, size:].T)[0]
            return values - factor.rule.power * np.log(information)  # type: ignore[attr-defined]
        return values

    def log_values(self, points: Floats) -> Floats:
        """Return the log-density of the stated parameters, at points (γ, v)."""
        stated = self.kernel.factor.stated_values(points)
        return self.log_factor(points) + stated + self.log_belief(points)

    def log_belief(self, points: Floats) -> Any:
        """Return the part of `log_values` that a belief with no groups gives."""
        total: Any = 0.0
        if self.belief is not None:
            total = total + self.belief.log_values(points) + self.belief.constant
        if self.joint is not None:
            likelihood = self.joint.likelihood
            total = total + likelihood.log_values(self.in_joint(points)) + likelihood.constant
        return total

    def in_joint(self, points: Floats) -> Floats:
        """Return points as `joint` takes them, whose offsets stand in for the intercept."""
        assert self.joint is not None
        layout, moved = self.kernel.layout, self._with_intercept(points, 0.0)
        gamma = self.joint.layout.from_stated(moved[:, : layout.size] @ layout.to_stated.T)
        return np.column_stack([gamma, moved[:, layout.size :]])


def typical(slot: Slot, prior: Construction) -> tuple[float, list[float]]:
    """Return a centre and coordinates w at which a second level's prior has ordinary density."""
    margin = slot.margin
    marks = getattr(getattr(prior, "factor", None), "starting_points", {})
    values = [np.median(marks[name]) if name in marks else np.nan for name in prior.names]
    centre, w = margin.from_coordinates(margin.family.coordinates(values))
    if not np.isfinite(centre) and prior.belief is not None:
        centre = margin.scale.coordinate(
            prior.belief.mean()
            if prior.belief.is_only_a_mean
            else prior.belief.starting_points(0.5)
        )
    return float(centre) if np.isfinite(centre) else 0.0, list(map(float, w))


def _joint_kernel(
    prior: RegressionPrior, stated: EffectBelief, slot: Slot, second: Construction
) -> Kernel:
    """Return c E log f(y | x, effect), as a regression in which each effect is an offset."""
    model, scale = prior.model, slot.margin.scale
    values, weights = exact_nodes(second.belief)
    shifts = scale.coordinate(values)
    kept = np.isfinite(shifts) & (weights > 1e-40)
    if not kept.any():
        raise InputError(f"The belief about {stated.label} gives no effects to average over.")
    shifts, weights = gauss_rule(shifts[kept], weights[kept] / weights[kept].sum(), _N_NODES)
    places = prior.believed_rows(stated.where, stated.c * prior.learning_rate)
    loss = []
    for shift, weight in zip(shifts, weights, strict=True):

        def at_effect(frame: Any, effect: float = scale.value(shift)) -> Any:
            return stated.function(frame, np.full(len(frame), effect))

        for frame, part, shares in places:
            moved = replace(
                part, offset=np.full(len(part), shift) + (0 if part.offset is None else part.offset)
            )
            loss.append(Stated(model, at_effect, None, {}).rows(frame, moved, weight * shares))
    return Kernel(
        prior.response,
        prior.names,
        loss,
        [(loss[0].predictors, places[0][2] / places[0][2].sum())],
        InformationRule(None),
    )
