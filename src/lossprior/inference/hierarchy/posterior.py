"""What a hierarchy's posterior adds to any other: its groups."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.catalogue.partitions.base import partition_of
from lossprior.errors import ConvergenceError, InputError, unknown
from lossprior.inference.hierarchy.few_effects import MOST_EFFECTS, FewEffects
from lossprior.inference.hierarchy.target import HierarchyTarget
from lossprior.inference.posterior import FarTails, NumericalPosterior, at_work
from lossprior.inference.prediction import groups
from lossprior.inference.prediction.new_group import NewGroup, new_group
from lossprior.inference.solution import Grouped
from lossprior.numerics.distributions.drawn import Drawn
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.rare_events import FarTail, aimed_tail, drawn_tail
from lossprior.priors.construction import Settings
from lossprior.priors.hierarchy.construction import HierarchyPrior


class GroupedPosterior(NumericalPosterior, Grouped):
    """The groups that were seen, and a new one."""

    target: HierarchyTarget

    @at_work
    def effects(self, probabilities: list[float]) -> dict[str, Any]:
        if not len(self.prior.kernel.rows):
            raise InputError(
                "There are no groups yet. Update the prior with data, or use new_group."
            )
        draws = self.target.effect_draws(self.joint_draws)
        return groups.effect_table(self.target.tails, draws, np.array(probabilities))

    def _far_tails(self, fn: Callable[[Any], Any], new: Any) -> FarTails:
        frame = self.target.frame(new).copy()

        @np.errstate(all="ignore")
        def tail(bulk: Drawn, index: Any, side: int) -> FarTail:
            few = FewEffects(self.target, frame)
            if few.n_effects > MOST_EFFECTS:
                return drawn_tail(side * bulk.values, bulk.weights)
            states = few.states(self.target.effect_draws(self.joint_draws))
            weights = np.full(len(states), 1 / len(states))
            return aimed_tail(
                few.log_density, states, weights, lambda at: side * few.quantity(fn, at)[index]
            )

        return tail

    @cached_property
    def _wide_draws(self) -> Draws:
        """Many draws with long tails, on which a new group's rest, where they cost little."""
        if not self._attempts.asked and self.target.is_cheap:
            with suppress(ConvergenceError):
                return NumericalPosterior(self.target, "importance").draws
        return self.draws

    @at_work
    def new_group(self, name: str | None, at: Any = None, scale: str = "response") -> NewGroup:
        names = [each.name for each in self.prior.groupings]
        if partition_of(self.prior.model):
            raise InputError(
                f"A group has no one level in the {self.prior.model.family.name} family. Predict "
                "at a row whose group is not in the data."
            )
        if name is None and len(names) > 1:
            raise InputError(f"Say which grouping is meant, as in new_group({names[0]!r}).")
        if name is not None and name not in names:
            raise unknown("grouping", name, names)
        draws, j = self._wide_draws, names.index(name) if name else 0
        return new_group(self.target.tails, j, draws.points, draws.weights, at, scale)


def solve(prior: HierarchyPrior, settings: Settings) -> GroupedPosterior:
    """Return the distribution; nothing is computed until it is asked for."""
    if settings.device not in (None, "cpu"):
        raise InputError(f"A hierarchy runs on device='cpu', not {settings.device!r}.")
    return GroupedPosterior(HierarchyTarget(prior), settings.method)
