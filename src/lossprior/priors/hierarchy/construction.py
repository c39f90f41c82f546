"""A hierarchy's prior: the first level's regression, and a prior for each grouping's effects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lossprior.errors import ImproperError, InputError, unknown, warn
from lossprior.messages import Call, FamilyWith, PriorFor
from lossprior.models.columns import column_names
from lossprior.models.hierarchy.groups import Grouping, Members
from lossprior.models.hierarchy.second_level import Margin
from lossprior.models.observed import DataOptions
from lossprior.models.regression.frames import as_frame
from lossprior.models.regression.model import Regression
from lossprior.models.regression.rows import Table
from lossprior.numerics.arrays import Floats, floats, named_values, plain
from lossprior.priors.construction import Construction
from lossprior.priors.hierarchy.first_level import EffectBelief
from lossprior.priors.hierarchy.kernel import HierarchyKernel
from lossprior.priors.regression.construction import RegressionPrior

NO_GROUPS = (
    "A hierarchy's prior depends on its groups, and there are none yet. Update it with data."
)
_FEW_GROUPS = 5


@dataclass(frozen=True, eq=False)
class HierarchyPrior(Construction):
    """π(θ) π(φ) × the rows' likelihood, averaged over the effects.

    The fields hold all that the user stated, and what the first rows fixed.

    Attributes
    ----------
    model
        The regression as it was given, with its group terms.
    first
        The regression without effects: the factor, a belief about a group whose effect is zero,
        the data (whose frames keep the grouping columns), the encoding and the learning rate.
    groupings
        The group terms, and the encodings of their effects.
    second
        The one-sample prior of each effect that has one, under "site" for an intercept and
        "site_days" for a slope. The other effects are normal, with the default prior on their sd.
        Correlations are always uniform.
    effect_belief
        A first-level belief that is a function of (frame, effect); `first` then has none.
    spread
        "information" asks for that default under a link that has no unit, too.
    """

    model: Regression
    first: RegressionPrior
    groupings: tuple[Grouping, ...]
    second: Mapping[str, Construction] = field(default_factory=dict)
    effect_belief: EffectBelief | None = None
    spread: str | None = None

    @property
    def is_exponential(self) -> bool:
        """Whether the default prior of a spread is Exponential(1)."""
        return self.spread is None and self.model.link != "identity"

    @cached_property
    def margins(self) -> dict[Grouping, list[Margin]]:
        """Each effect's family."""

        def margin(label: str) -> Margin:
            prior = self.second.get(label)
            return Margin(label, prior.model if prior else None, getattr(prior, "limits", {}))

        return {each: list(map(margin, each.labels)) for each in self.groupings}

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The coefficients, the family's own parameters, then each grouping's."""
        names = list(self.first.names)
        for grouping, margins in self.margins.items():
            for effect, margin in zip(grouping.effects, margins, strict=True):
                names = [each for each in names if each != effect or not margin.replaces]
                names += margin.names
            effects = grouping.effects
            names += [f"{grouping.name}_corr[{effects[j]},{effects[i]}]" for i, j in grouping.pairs]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f"Two parameters would be named {twice!r}. Rename that column.")
        return tuple(names)

    @property
    def holds_belief(self) -> bool:
        return super().holds_belief or any(e.holds_belief or e.n for e in self.second.values())

    @property
    def core(self) -> Any:
        return self.first

    def with_core(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, first=change(self.first))

    def _with_prior_sample_size(self, c: float) -> Construction:
        if self.effect_belief is None:
            return super()._with_prior_sample_size(c)
        return replace(self, effect_belief=replace(self.effect_belief, c=c) if c else None)

    @property
    def prior_sample_size(self) -> float:
        return self.effect_belief.c if self.effect_belief else self.first.prior_sample_size

    @property
    def n(self) -> float:
        return self.first.n

    @property
    def belief(self) -> Any:
        if self.effect_belief is not None:
            raise InputError(
                "A belief about (frame, effect) cannot be pooled with rows as one distribution. "
                "Update this posterior with the further data instead."
            )
        return self.first.belief

    @cached_property
    def tables(self) -> tuple[Table, ...]:
        """The rows that have groups: the data, then any of the belief that name theirs."""
        earlier = self.first.prior_belief.tables if self.first.prior_belief else ()
        columns = {name for each in self.groupings for name in each.columns}
        is_grouped = all(columns <= set(table.frame.columns) for table in earlier)
        return (*self.first.data, *(earlier if is_grouped else ()))

    @cached_property
    def members(self) -> tuple[Members, ...]:
        """For each grouping, the group and the effects' predictors of every row of `tables`."""
        frames = [table.frame for table in self.tables]
        return tuple(each.members(frames) for each in self.groupings) if frames else ()

    def updated(self, data: Any, options: DataOptions, learning_rate: float | None = None) -> Self:
        if self.effect_belief is not None and column_names(data):
            data = as_frame(data)  # The function may read any column.
        updated = replace(self, first=self.first.updated(data, options, learning_rate)).checked()
        for grouping, members in zip(updated.groupings, updated.members, strict=False):
            if len(members) == 1 and (
                self.is_exponential or set(grouping.labels) <= {*self.second}
            ):
                warn(updated.lone_group(grouping))
            for encoding in grouping.encodings or ():
                encoding.warn_of_lone_levels()
        return updated

    def lone_group(self, grouping: Grouping) -> str:
        """Return the line that says what one group leaves to the second level's prior."""
        (level,) = self.members[self.groupings.index(grouping)].groups
        names = ", ".join(name for margin in self.margins[grouping] for name in margin.names)
        return (
            f"{grouping.name} has one level, {level!r}, so {names} rests on its prior: the spread "
            "between groups is all prior."
        )

    def few_groups(self) -> list[str]:
        """Return a line for each grouping whose groups leave its spread to the prior."""
        lines = []
        for grouping, members in zip(self.groupings, self.members if self.n else (), strict=False):
            names = [f"{label}_sd" for label in grouping.labels if label not in self.second]
            if len(members) == 1:
                lines.append(self.lone_group(grouping))
            elif len(members) < _FEW_GROUPS and names:
                lines.append(
                    f"{grouping.name} has only {len(members)} groups, so the spread between them "
                    f"rests on the prior of {' and '.join(names)}. To state one, give "
                    + PriorFor(names[0])
                    + "."
                )
        return lines

    def checked(self) -> Self:
        """Return the construction with its effects encoded, or refuse what cannot be fitted."""
        if self.model.family != self.first.model.family:  # The rows have given its levels or cuts.
            self = replace(self, model=replace(self.model, family=self.first.model.family))
        if self.tables and self.groupings[0].encodings is None:
            frame = self.tables[0].frame
            return replace(self, groupings=tuple(g.learnt(frame) for g in self.groupings)).checked()
        if self.tables and not any("[" in label for label in self.second):  # None names a level.
            groupings = tuple(each.over([t.frame for t in self.tables]) for each in self.groupings)
            self = replace(self, groupings=groupings)
        labels = [label for each in self.groupings for label in each.labels]
        for label in self.second:
            is_level = not self.tables and "[" in label  # Only rows can name a factor's levels.
            if label not in labels and not is_level:
                raise unknown("group effect", label, labels)
        for grouping, margins in self.margins.items():
            for effect, margin in zip(grouping.effects, margins, strict=True):
                self._check_margin(grouping, effect, margin)
        owners = [
            m for g, ms in self.margins.items() for m in ms if m.is_centred and m.label == g.name
        ]
        if len(owners) > 1 and any(each.replaces for each in owners):
            raise InputError(
                f"The priors of {owners[0].label} and {owners[1].label} both say what the "
                "overall level is. Give one of them "
                + FamilyWith("normal", "mean", "0")
                + ", or leave it out."
            )
        _ = self.names, self.members
        if self.effect_belief is not None and self.first.encoding is not None and self.tables:
            _ = self.kernel
        return self

    def _check_margin(self, grouping: Grouping, effect: str, margin: Margin) -> None:
        family, response = margin.family, self.first.response
        if family.discrete or family.conditions:
            raise InputError(
                f"The effects of {margin.label} need a density on a fixed range, which "
                f"{family.name} lacks. Use normal, student_t, gamma or beta."
            )
        if not margin.is_normal and len(grouping.effects) > 1:
            raise InputError(
                f"{grouping.name} has several effects, which are jointly normal, so {margin.label} "
                f"cannot be {family}."
            )
        is_natural = response.link in ("log", "logit") and margin.scale == response.domain
        if not (margin.scale.is_line or (is_natural and effect == "Intercept")):
            raise InputError(
                f"{family.name} effects lie in {margin.scale}, so they suit a group's own rate or "
                f"chance under the log or logit link. Here {margin.label} shifts the "
                f"{response.link} link of {response.modelled}: use normal or student_t effects."
            )
        if margin.is_centred and self.first.encoding and effect not in self.first.names:
            raise InputError(
                f"The prior of {margin.label} is centred on the coefficient {effect}, which the "
                "formula lacks. Add it, or use "
                + FamilyWith("normal", "mean", "0")
                + " as that prior's family."
            )

    def as_prior(self) -> Construction:
        raise InputError(
            "A hierarchy already discounts its earlier groups. To borrow from them, give "
            "new_group() to "
            + Call("lp.prior")
            + "; or make the prior in effects= robust, before any data."
        )

    def before_data(self) -> Self:
        return replace(self, first=self.first.before_data())

    @property
    def has_kernel(self) -> bool:
        """Whether enough is known to write the density down."""
        is_known = all(
            label in self.second or (self.is_exponential and effect == "Intercept")
            for each in self.groupings
            for label, effect in zip(each.labels, each.effects, strict=True)
        )
        return self.first.encoding is not None and (bool(self.tables) or is_known)

    @cached_property
    @np.errstate(all="ignore")
    def kernel(self) -> HierarchyKernel:
        """The density, in a form for computing with."""
        if not self.has_kernel:
            raise ImproperError(NO_GROUPS)
        parts = self.first, self.margins, self.members, self.second, self.effect_belief
        return HierarchyKernel(*parts, self.is_exponential)

    @np.errstate(all="ignore")
    def log_kernel(self, values: Sequence[Floats]) -> Floats:
        return self.kernel.at_stated(values, self.kernel.log_marginal)

    @np.errstate(all="ignore")
    def log_joint(self, values: Mapping[str, Any], effects: Mapping[str, Any]) -> Any:
        """Return log(prior kernel × the effects' density × the likelihood given the effects).

        Its integral over the effects is `log_kernel`, constants included.

        Parameters
        ----------
        values
            Each of `names`; arrays broadcast.
        effects
            Under each label, such as "site" or "site_days", an array whose last axis runs over the
            groups in the order of `members`. A normal or Student effect is a departure from its
            coefficient. A gamma or beta effect is the log of the group's own rate or the logit of
            its own chance, and its density is of that number.
        """
        labels = [label for each in self.groupings for label in each.labels]
        if set(effects) != set(labels):
            raise InputError(f"Give the effects {', '.join(labels)}, not {', '.join(effects)}.")
        kernel, stated = self.kernel, named_values(self.names, values)
        given = {label: floats(effects[label]) for label in labels}
        shape = np.broadcast_shapes(*map(np.shape, stated), *(e.shape[:-1] for e in given.values()))

        def log_joint(points: Floats) -> Floats:
            shifts = []
            for level, members in zip(kernel.space.levels, self.members, strict=True):
                rows = [
                    np.broadcast_to(given[slot.margin.label], (*shape, len(members)))
                    .reshape(len(points), -1)
                    .T
                    - (kernel.space.arguments(slot, points)[0] if slot.margin.replaces else 0)
                    for slot in level.slots
                ]
                shifts.append(np.array(rows)[:, :, None])
            return kernel.log_joint(points, shifts) + kernel.rows.terms.constant

        return plain(kernel.at_stated([np.broadcast_to(each, shape) for each in stated], log_joint))

    def formula(self, latex: bool = False) -> str:
        if latex:
            rows = r" \int \prod_i f(y_i \mid b, \theta) \prod_g f_2(b_g \mid \phi)\, db"
            return r"\pi(\theta)\, \pi(\phi)" + rows * bool(self.n)
        return "π(θ) · π(φ)" + " · ∫ Π f(y | b, θ) Π f₂(b | φ) db" * bool(self.n)

    def facts(self) -> dict[str, str]:
        facts = self.first.facts()
        facts["model"] = facts["model"].replace(self.first.model.name, self.model.name)
        if self.effect_belief is not None:
            facts["belief"] = (
                f"a function of x and the effect, worth c = {self.prior_sample_size:g}"
            )
        counts = dict(zip(self.groupings, map(len, self.members), strict=False))
        for grouping in self.groupings:
            size = f"{counts[grouping]:,} group{'s' * (counts[grouping] > 1)}; " if counts else ""
            for label, effect in zip(grouping.labels, grouping.effects, strict=True):
                default = "sd from the information"
                if self.is_exponential:
                    default = "sd ~ Exponential(1)" + f" for one sd of {effect}" * (
                        label != grouping.name
                    )
                prior = self.second.get(label)
                stated = "; ".join(prior.facts().values()) if prior else f"normal; {default}"
                facts[f"{label} effects"] = size + stated
        return facts
