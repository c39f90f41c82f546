"""What a hierarchy's posterior adds to any other: its groups."""

from typing import Any

import numpy as np

from lossprior.errors import InputError, unknown
from lossprior.inference.hierarchy.target import HierarchyTarget
from lossprior.inference.posterior import NumericalPosterior
from lossprior.inference.prediction import groups
from lossprior.inference.prediction.new_group import NewGroup, new_group
from lossprior.inference.solution import Grouped
from lossprior.priors.construction import Settings
from lossprior.priors.hierarchy.construction import HierarchyPrior


class GroupedPosterior(NumericalPosterior, Grouped):
    """The groups that were seen, and a new one."""

    target: HierarchyTarget

    @np.errstate(all="ignore")
    def effects(self, probabilities: list[float]) -> dict[str, Any]:
        if not len(self.prior.kernel.rows):
            raise InputError(
                "There are no groups yet. Update the prior with data, or use new_group."
            )
        draws = self.target.effect_draws(self.joint_draws)
        return groups.effect_table(self.target.tails, draws, np.array(probabilities))

    @np.errstate(all="ignore")
    def new_group(self, name: str | None, at: Any = None, scale: str = "response") -> NewGroup:
        names = [each.name for each in self.prior.groupings]
        if name is None and len(names) > 1:
            raise InputError(f"Say which grouping is meant, as in new_group({names[0]!r}).")
        if name is not None and name not in names:
            raise unknown("grouping", name, names)
        draws, j = self.draws, names.index(name) if name else 0
        return new_group(self.target.tails, j, draws.points, draws.weights, at, scale)


def solve(prior: HierarchyPrior, settings: Settings) -> GroupedPosterior:
    """Return the distribution; nothing is computed until it is asked for."""
    if settings.device not in (None, "cpu"):
        raise InputError(f"A hierarchy runs on device='cpu', not {settings.device!r}.")
    return GroupedPosterior(HierarchyTarget(prior), settings.method)
