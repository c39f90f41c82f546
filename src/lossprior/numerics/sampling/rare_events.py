"""A quantity's far tails, from draws that are aimed at them.

Each round fits a proposal to the draws beyond a rising level, as in the cross-entropy method
(Rubinstein and Kroese 2004). All rounds are pooled by Veach and Guibas's (1995) balance heuristic.
A tail that this cannot reach is left to subset simulation.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.numerics.interpolation.monotone import RisingCurve
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.proposals import Proposal
from lossprior.numerics.sampling.splitting import split_tail
from lossprior.symbolic.domains import Domain

RARE = 0.0049  # Ordinary draws serve down to this chance, which keeps 99% intervals cheap.
DEEPEST = 3e-8  # Beyond this chance a tail goes on along its last slope.
_PROMISED = 1e-6
_ANCHOR = 0.05  # The chance at which the aimed draws are scaled to the ordinary ones.
_STEP = 0.06  # Of each level's chance, over the one before.
_N_DRAWS, _MOST_ROUNDS = 2048, 14
_LEAST_ESS = 25  # Beyond a level. The chance's relative error is then a fifth.
_FEWEST = 6  # Draws beyond a level, which give its chance within a factor of 2.

FarTail = tuple[Floats, Floats]
"""Rising values, and the log of the chance beyond each."""


@np.errstate(all="ignore")
def aimed_tail(
    log_density: importance.LogDensity,
    z: Floats,
    weights: Floats,
    quantity: Callable[[Floats], Floats],
) -> FarTail:
    """Return the upper tail of a quantity, given ordinary weighted draws `z` of the density."""
    size, values = z.shape[1], quantity(z)
    mean, covariance = importance.mean_and_covariance(z, weights)
    order = np.argsort(-values)
    anchor = values[order[weights[order].cumsum().searchsorted(_ANCHOR)]]
    level, chance, ordinary = anchor, _ANCHOR, (z, weights)
    sides = np.linalg.solve(covariance, (z[values >= anchor] - mean).T).T
    levels = np.geomspace(DEEPEST, 2 * RARE, 36)
    parts: list[Proposal] = []
    pool, logs, pooled = np.empty((0, size)), np.empty(0), np.empty(0)
    for turn in range(_MOST_ROUNDS):
        elite = importance.flattened(weights[values >= level], 2 * size + 50)
        centre, spread = importance.mean_and_covariance(z[values >= level], elite)
        trust = 1 / (1 + (size**2 / 4 + 5) / importance.effective_size(elite))
        root = np.linalg.cholesky(trust * spread + (1 - trust / 2) * covariance)
        # A tail on both sides of the posterior would lose the side that is lighter at first.
        is_two_sided = (sides @ (centre - mean) < 0).any()
        centres = [centre, 2 * mean - centre][: 1 + is_two_sided]
        aimed = [Proposal(each, floats(root), 5.0 + size) for each in centres]
        normals = importance.quasi_normals(size + 1, turn * _N_DRAWS, (turn + 1) * _N_DRAWS)
        fresh, parts = np.vstack([each.points(normals)[0] for each in aimed]), parts + aimed
        logs = np.append(logs, importance.evaluated(log_density, fresh))
        pool, pooled = np.vstack([pool, fresh]), np.append(pooled, quantity(fresh))
        proposed = log_sum_exp(np.transpose([p.at_radius(p.squared_radius(pool)) for p in parts]))
        order = np.argsort(-pooled)
        order = order[(pooled[order] >= anchor) & (logs[order] > -np.inf)]
        if not len(order):
            break
        z, values = pool[order], pooled[order]
        weights = importance.normalised((logs - proposed)[order])[0] * _ANCHOR
        beyond = weights.cumsum()
        is_known = beyond**2 >= _LEAST_ESS * (weights**2).cumsum()
        places = np.minimum(beyond.searchsorted(levels), len(beyond) - 1)
        # Until a proposal has been aimed that far, stray draws can only seem to cover the tail.
        needed = levels > (_PROMISED if turn == _MOST_ROUNDS - 1 else 0)
        if chance < _PROMISED and is_known[places][needed].all():
            knots, first = np.unique(values[places], return_index=True)
            return knots, np.log(levels[first])
        chance = max(chance * _STEP, levels[~is_known[places]].max(initial=0) * (chance < RARE))
        level = values[min(max(beyond.searchsorted(chance), 2 * size + 10), len(values) - 1)]
    knots, logs = split_tail(log_density, *ordinary, quantity, (anchor, _ANCHOR), DEEPEST)
    return (knots, logs) if logs.min(initial=0) < np.log(_PROMISED) else _unsettled()


def drawn_tail(values: Floats, weights: Floats) -> FarTail:
    """Return the upper tail of draws that were spread into it from the start."""
    order, levels = np.argsort(-values), np.geomspace(DEEPEST, 2 * RARE, 36)
    places = weights[order].cumsum().searchsorted(levels)
    knots, first = np.unique(values[order[places[places >= _FEWEST]]], return_index=True)
    return knots, np.log(levels[places >= _FEWEST][first])


def _unsettled(side: int = 0) -> FarTail:
    raise ConvergenceError(
        f"Chances below {RARE:.1g} cannot be computed for this quantity: draws that were aimed at "
        "its tail did not settle. Ask for a less extreme one."
    )


@dataclass(frozen=True, eq=False, repr=False)
class Aimed(Univariate):
    """A distribution from draws, whose tails beyond `RARE` are found when they are asked for.

    `tail(side)` gives that of the coordinate on `domain`, times `side`.
    """

    bulk: Univariate
    domain: Domain
    tail: Callable[[int], FarTail]
    _curves: dict[int, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return repr(self.bulk)

    def __reduce__(self) -> tuple[Any, ...]:
        for side in (-1, 1):  # `tail` holds compiled code, so its results travel instead.
            with suppress(ConvergenceError):
                self._curve(side)
        source = {name: value for name, value in vars(self).items() if name == "_source"}
        return Aimed, (self.bulk, self.domain, _unsettled, self._curves), source

    def with_tolerance(self, least: float) -> Univariate:
        return self.bulk if least > RARE / 10 else self

    def _curve(self, side: int) -> RisingCurve | None:
        """Return the map from depth, minus the log of a chance, to the coordinate times `side`."""
        if side not in self._curves:
            knots, logs = self.tail(side)
            joint = side * self.domain.coordinate(
                (self.bulk.isf if side > 0 else self.bulk.ppf)(RARE)
            )
            # The two estimates differ a little at the joint, and that soon fades.
            there = np.interp(joint, knots, logs)
            fading = np.clip(1 + (logs - there) / 1.5, 0, 1)
            logs = logs + np.clip(np.log(RARE) - there, -1, 1) * fading
            is_kept = (logs < np.log(RARE) - 0.1) & (knots > joint) & np.isfinite(knots)
            knots, depths = (
                np.append(joint, knots[is_kept]),
                -np.append(np.log(RARE), logs[is_kept]),
            )
            is_kept = knots > np.maximum.accumulate(np.append(-np.inf, knots[:-1]))
            self._curves[side] = (
                RisingCurve(depths[is_kept], knots[is_kept]) if is_kept.sum() > 3 else None
            )
        return self._curves[side]

    def _chance(self, side: int, x: Floats) -> Floats:
        chances = np.array(self.bulk._tail(x, side > 0))
        y = side * self.domain.coordinate(x.clip(self.domain.low, self.domain.high))
        is_rare = (chances < RARE) & (y < np.inf)
        if is_rare.any() and (curve := self._curve(side)) is not None:
            chances[is_rare] = np.exp(-curve.inverse(np.asarray(y)[is_rare]))
        return chances

    def _tail(self, x: Floats, upper: bool) -> Floats:
        """Return the chance on one side, from whichever tail is the smaller."""
        side = 1 if upper else -1
        is_near_1 = (own := self._chance(side, x)) > 1 - RARE
        return np.where(is_near_1, 1 - self._chance(-side, np.where(is_near_1, x, np.nan)), own)

    def _point(self, q: Floats, upper: bool) -> Floats:
        values = np.array(self.bulk._point(q, upper))
        for side in (-1, 1):
            chances = np.asarray(q if upper == (side > 0) else 1 - q)
            is_rare = (chances < RARE) & (chances > 0)
            if is_rare.any() and (curve := self._curve(side)) is not None:
                values[is_rare] = self.domain.value(side * curve(-np.log(chances[is_rare])))
        return values

    def _density(self, x: Floats) -> Floats:
        return self.bulk._density(x)

    def _draw(self, shape: tuple[int, ...] | None, rng: np.random.Generator) -> Floats:
        return self.bulk._draw(shape, rng)

    def mean(self) -> Any:
        return self.bulk.mean()

    def var(self) -> Any:
        return self.bulk.var()
