"""Draws of all that an export holds: the named parameters, then any groups' effects."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from lossprior.inference.solution import Posterior
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction
from lossprior.priors.hierarchy.construction import HierarchyPrior

if TYPE_CHECKING:
    from lossprior.inference.hierarchy.posterior import GroupedPosterior


def effect_groups(prior: Construction) -> dict[str, Any]:
    """Return the groups of each effect, in order. Only a hierarchy that has seen rows has any."""
    if not isinstance(prior, HierarchyPrior) or not len(prior.kernel.rows):
        return {}
    pairs = zip(prior.groupings, prior.members, strict=True)
    return {label: members.groups for grouping, members in pairs for label in grouping.labels}


def split(prior: Construction, columns: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the parameters, and the effects with the groups on their last axis."""
    groups, size = effect_groups(prior), len(prior.names)
    ends = np.cumsum([size, *map(len, groups.values())])
    effects = (np.transpose(columns[start:end]) for start, end in pairwise(ends))
    return dict(zip(prior.names, columns, strict=False)), dict(zip(groups, effects, strict=True))


class Sampler:
    """Draws as rows. Those with effects come from one pool, of `most` if that is given."""

    def __init__(self, prior: Construction, solution: Posterior, most: int | None = None) -> None:
        self._prior, self._solution, self._most = prior, solution, most
        self._pool: Floats | None = None

    @np.errstate(all="ignore")
    def _with_effects(self) -> Floats:
        solution = cast("GroupedPosterior", self._solution)
        space, most = solution.prior.kernel.space, self._most
        points, batches, _ = solution.target.effect_draws(solution.joint_draws, most)
        pieces: dict[str, list[Floats]] = {label: [] for label in effect_groups(self._prior)}
        for j, _, draw in batches():
            for slot, shifts in zip(space.levels[j].slots, draw(), strict=True):
                level = space.arguments(slot, points)[0] if slot.margin.replaces else 0
                pieces[slot.margin.label].append(shifts + level)
        return np.vstack([*space.stated(points), *(e for own in pieces.values() for e in own)]).T

    def __call__(self, n: int, rng: np.random.Generator) -> Floats:
        if not effect_groups(self._prior):
            sample = self._solution.sample(n, rng)
            return np.column_stack([sample[name] for name in self._prior.names])
        if self._pool is None:
            self._pool = self._with_effects()
        return self._pool[rng.choice(len(self._pool), n, replace=n > len(self._pool))]
