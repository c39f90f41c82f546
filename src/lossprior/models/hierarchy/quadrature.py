"""One grouping's effects, integrated out group by group on nodes placed around each one's peak."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import lru_cache, partial
from math import log
from typing import Any, Self

import numpy as np

from lossprior.models.hierarchy.integral import CELLS, Batch, Integral, in_blocks
from lossprior.models.hierarchy.linearised import Linearised
from lossprior.models.hierarchy.rows import Given, GroupedRows, PoissonGiven
from lossprior.models.hierarchy.second_level import Effects, FamilyEffects
from lossprior.models.hierarchy.space import Parts, Space
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.stable import log_rising

# The nodes along each effect, by the number of effects. Past `_HERMITE` they are evenly spaced
# under a sinh, which reaches the long tails of Student effects and of groups with no events.
LADDERS = {
    1: (3, 5, 7, 11, 17, 33, 65, 129, 257, 1025),
    2: (3, 5, 7, 11, 17, 33, 65),
    3: (3, 5, 7, 11, 17),
}
_HERMITE = 17
_TILE_ROWS = 2048
_DRAWN_ROWS = 128  # Few, since a prediction for one group draws the effects of its whole tile.
_SETTLED = 0.1  # Of the squared Newton decrement, before one last step.
_CLOSELY = 1e-4  # The same, where the values will be differenced.
_MOST_STEPS = 60
_PROPOSAL_DF = 4


@lru_cache(maxsize=32)
def _rule(size: int, count: int) -> tuple[Floats, Floats]:
    """Return nodes (effect, 1, node, 1) and log weights: Hermite's, or even ones on (-1, 1)."""
    if count <= _HERMITE:
        nodes, weights = np.polynomial.hermite_e.hermegauss(count)
        logs = np.log(weights) + nodes**2 / 2
    else:
        nodes, logs = (2 * np.arange(count) + 1) / count - 1, np.full(count, log(2 / count))
    places = np.indices([count] * size).reshape(size, -1)
    return nodes[places][:, None, :, None], logs[places].sum(0)[:, None]


def chained(
    given: Given,
    second: Effects,
    peaks: Floats,
    root: Floats,
    length: int,
    rng: np.random.Generator,
) -> Floats:
    """Return the end of a short independence chain, whose proposal is a t around each peak."""
    effects, best = peaks, np.full(peaks.shape[1:], -np.inf)
    for _ in range(length):
        scores = rng.standard_normal(peaks.shape)
        scores /= np.sqrt(rng.standard_exponential((2, *best.shape)).mean(0))
        trial = peaks + stacks.solve_upper(root, scores)
        rarity = np.log1p(stacks.inner(scores, scores) / _PROPOSAL_DF)
        weight = given.values(trial) + second.log_density(trial)
        weight += (_PROPOSAL_DF + len(peaks)) / 2 * rarity
        is_taken = weight + rng.standard_exponential(best.shape) > best
        effects, best = np.where(is_taken, trial, effects), np.where(is_taken, weight, best)
    return effects[:, :, 0]


class Quadrature(Integral):
    """Adaptive Gauss-Hermite quadrature, with the nodes of one rung of a ladder."""

    def __init__(self, space: Space, rows: GroupedRows) -> None:
        super().__init__(space, rows)
        self._merged = rows.merged()
        # Without a continuous predictor, thousands of groups of counts are of a few kinds.
        few, codes, self._kind_of = self._merged.distinct()
        counts = np.bincount(self._kind_of).astype(float)
        self._kinds = [(codes[at], tile, counts[at]) for at, tile in few.tiles(_TILE_ROWS)]
        self._size = len(rows.members[0].z)
        self.guide: Linearised | None = None
        self.guided_at: Floats | None = None
        self.refinement_level, self.settled = 1, _SETTLED
        if rows.terms.has_kink or not space.levels[0].is_normal:
            self.refinement_level = self.widened().refinement_level

    @property
    def n_nodes(self) -> int:
        """The nodes along each effect."""
        return LADDERS[self._size][self.refinement_level]

    @property
    def method(self) -> str:  # type: ignore[override]
        rule = "Gauss-Hermite" if self.n_nodes <= _HERMITE else "trapezoid"
        return f"by adaptive {rule} quadrature on {self.n_nodes**self._size} nodes"

    @property
    def cost(self) -> float:
        tiles, is_summed = [tile for _, tile, _ in self._kinds], self._merged.has_multipliers(0)
        at_nodes = sum(len(tile.members[0] if is_summed else tile) for tile in tiles)
        return at_nodes * (self.n_nodes**self._size + 6) + is_summed * sum(map(len, tiles))

    def near(self, point: Floats) -> Self:
        guided = copy(self)
        (guided.guide,), guided.guided_at = super().linearised(point), point
        return guided

    def linearised(self, point: Floats) -> list[Linearised]:
        is_known = self.guide is not None and point is self.guided_at
        return [self.guide] if is_known else super().linearised(point)  # type: ignore[list-item]

    def widened(self) -> Self:
        wide, ladder = copy(self), LADDERS[self._size]
        wide.refinement_level = max(
            self.refinement_level, min(ladder.index(_HERMITE) + 1, len(ladder) - 2)
        )
        return wide

    def finer(self) -> Self | None:
        finer = copy(self)
        finer.refinement_level += 1
        return finer if finer.refinement_level < len(LADDERS[self._size]) else None

    def _given(self, tile: GroupedRows, parts: Parts) -> Given:
        return tile.given(0, tile.predictor(parts.gamma), parts.v)

    def _peaks(
        self, groups: Any, tile: GroupedRows, points: Floats, start: Any = None, spent: int = 0
    ) -> tuple[Given, Effects, Floats, Floats, Floats]:
        """Return the two factors of the integrand, its peaks, their heights and their roots."""
        parts = self.space.split(points)
        given, (second,) = self._given(tile, parts), parts.effects

        def at(effects: Floats) -> list[Floats]:
            return list(map(np.add, given.slopes(effects), second.slopes(effects)))

        if start is None:
            start = np.zeros((self._size, len(tile.members[0]), 1, len(points)))
            start = self.guide.conditional(parts, groups)[0] if self.guide else start
        effects, here, length = start, at(start), np.ones(())
        for count in range(spent, _MOST_STEPS + 1):
            root = stacks.cholesky(here[2])
            half = stacks.solve_lower(root, here[1])
            step, decrement = stacks.solve_upper(root, half), stacks.inner(half, half)
            is_moving = (decrement * length > self.settled).any((0, 1))
            if count == _MOST_STEPS or 4 * is_moving.sum() <= len(points):
                break
            # Far down an exponential's flat side, a full step would overflow.
            length = np.minimum(length, 3 ** (1 + count - spent) / np.sqrt(decrement))
            trial = effects + length * step
            there = at(trial)
            is_better = there[0] >= here[0] - 1e-9 * np.abs(here[0])
            effects = np.where(is_better, trial, effects)
            here = [np.where(is_better, new, old) for new, old in zip(there, here, strict=True)]
            length = np.where(is_better, np.minimum(4 * length, 1), length / 4)
        peaks, heights = effects + (decrement < max(self.settled, _SETTLED)) * step, here[0]
        if is_moving.any() and count < _MOST_STEPS:  # The few slow draws go on alone.
            rest = self._peaks(groups, tile, points[is_moving], effects[..., is_moving], count + 1)
            for whole, part in zip((peaks, heights, root), rest[2:], strict=True):
                whole[..., is_moving] = part
        return given, second, peaks, heights, root

    def _at_nodes(
        self, tile: tuple[Any, GroupedRows], points: Floats, rng: Any = None
    ) -> tuple[Floats, Iterator[tuple[Floats, Floats]]]:
        """Return the log of each integral's rough size, and the nodes with their relative masses.

        With `rng`, each group's evenly spaced nodes are shifted together at random.
        """
        given, second, peaks, heights, root = self._peaks(*tile, points)
        (nodes, logs), count = _rule(self._size, self.n_nodes), self.n_nodes
        if count > _HERMITE:
            # A group with no events is cut off sharply on one side, but on the other it is as wide
            # as the second level itself.
            ratios = np.array(
                [root[k, k] / np.sqrt(second.precision[k, k]) for k in range(self._size)]
            )
            reach = 0.8 * log(count) + 0.5
            if isinstance(second, FamilyEffects):
                reach = reach + np.log(np.maximum(ratios, 1))
            reach = np.maximum(np.arcsinh(4 * ratios), reach)
            shift = 0.0 if rng is None else rng.uniform(-1, 1, peaks.shape) / count

        def blocks() -> Iterator[tuple[Floats, Floats]]:
            step = max(CELLS // given.cells, 1)
            for chosen in (slice(start, start + step) for start in range(0, len(logs), step)):
                scores, values = nodes[:, :, chosen], logs[chosen] - heights
                if count > _HERMITE:
                    scores = 2 * np.sinh(reach * (scores + shift))
                    values = values + np.log(reach * np.sqrt(4 + scores**2)).sum(0)
                effects = peaks + stacks.solve_upper(root, scores)
                values += given.values(effects) + second.log_density(effects)
                yield effects, np.exp(np.fmax(values, -700))

        return (heights - stacks.log_determinant(root))[:, 0], blocks()

    def of_tile(self, groups: Any, tile: GroupedRows, points: Floats) -> Floats:
        """Return the log-likelihood of each of a tile's groups, as (group, point)."""
        log_size, blocks = self._at_nodes((groups, tile), points)
        return np.log(sum(masses.sum(1) for _, masses in blocks)) + log_size

    def _from_nodes(
        self, tile: tuple[slice, GroupedRows], rng: np.random.Generator, points: Floats
    ) -> Floats:
        """Return one of each group's shifted nodes, chosen by its mass."""
        drawn, best = np.zeros(()), np.zeros(())
        for effects, masses in self._at_nodes(tile, points, rng)[1]:
            keys = masses / rng.standard_exponential(masses.shape)
            place = keys.argmax(1)[:, None]
            top = np.take_along_axis(keys, place, 1)
            drawn = np.where(top > best, np.take_along_axis(effects, place[None], 2), drawn)
            best = np.maximum(top, best)
        return drawn[:, :, 0]

    def log_values(self, points: Floats) -> Floats:
        def total(groups: Any, tile: GroupedRows, counts: Floats, block: Floats) -> Floats:
            return counts @ self.of_tile(groups, tile, block)

        found = (in_blocks(partial(total, *each), points, len(each[1])) for each in self._kinds)
        return sum(found, np.zeros(len(points)))

    def by_unit(self) -> Callable[[Floats], Floats]:
        close, constants = copy(self), self.rows.unit_constants()
        close.settled = _CLOSELY

        def values(points: Floats) -> Floats:
            found = [
                in_blocks(partial(close.of_tile, groups, tile), points, len(tile))
                for groups, tile, _ in self._kinds
            ]
            return np.vstack(found)[self._kind_of] + constants

        return values

    def modes(self, point: Floats) -> list[Floats]:
        tiles = self._merged.tiles(8 * _TILE_ROWS)
        return [np.concatenate([self._peaks(*each, point[None])[2] for each in tiles], 1)]

    def _drawn(
        self, tile: tuple[slice, GroupedRows], rng: np.random.Generator, points: Floats
    ) -> Floats:
        """Return a draw of each of a tile's groups at each point."""
        if self.n_nodes > _HERMITE:
            return self._from_nodes(tile, rng, points)
        given, second, peaks, _, root = self._peaks(*tile, points)
        return chained(given, second, peaks, root, self.n_nodes + 3, rng)

    def batches(self, points: Floats) -> Iterator[Batch]:
        for groups, tile in self._merged.tiles(_DRAWN_ROWS):

            def draw(groups: slice = groups, tile: GroupedRows = tile) -> Floats:
                compute = partial(self._drawn, (groups, tile), np.random.default_rng(groups.start))
                return in_blocks(compute, points, len(tile))

            yield Batch(0, groups, draw)


class Conjugate(Quadrature):
    """Gamma effects on Poisson rates, or beta effects on chances with no other predictor."""

    method = "exactly"

    @staticmethod
    def suits(space: Space, rows: GroupedRows) -> bool:
        """Say whether the pair is conjugate."""
        margin, records = space.slots[0].margin, rows.records
        if not (margin.replaces and records.truncation is None and records.is_exact.all()):
            return False
        if margin.is_beta and rows.response.is_binary:
            return space.size == 1 and rows.layout.offset is None
        return margin.is_gamma and rows.response.is_poisson

    @property
    def cost(self) -> float:
        return 10 * sum(len(tile) for _, tile, _ in self._kinds)

    def finer(self) -> None:
        return None

    def _updated(self, tile: GroupedRows, points: Floats) -> tuple[Any, Any, Any, Any, Any]:
        """Return the second level's two parameters, what each group adds to them, and the rest."""
        parts = self.space.split(points)
        (second,) = parts.effects
        assert isinstance(second, FamilyEffects)
        known = second.family.fixed | dict(
            zip(second.family.names, second.family.values(second.u), strict=True)
        )
        a, b = (known[name] for name in second.family.declaration.parameters)
        if self.space.slots[0].margin.is_gamma:
            given = PoissonGiven(tile, 0, tile.predictor(parts.gamma), parts.v)
            return a, b, given.counts, given.expected, given.linear
        y, (*trials,) = tile.records.low, tile.layout.constants(tile.index)
        misses = (trials[0] if trials else tile.response.family.support.high) - y
        hits, misses = (tile.by_group(0, each[:, None, None]) for each in (y, misses))
        return a, b, hits, misses, second.centre

    def of_tile(self, groups: Any, tile: GroupedRows, points: Floats) -> Floats:
        a, b, hits, others, rest = self._updated(tile, points)
        if self.space.slots[0].margin.is_gamma:
            values = rest - a * np.log1p(others / b) - hits * np.log(b + others)
        else:
            values = log_rising(b, others) - log_rising(a + b, hits + others)
        return (values + log_rising(a, hits))[:, 0]

    def _drawn(
        self, tile: tuple[slice, GroupedRows], rng: np.random.Generator, points: Floats
    ) -> Floats:
        a, b, hits, others, centre = self._updated(tile[1], points)

        def log_gamma_draw(shape: Floats) -> Floats:  # A small shape's draws would underflow.
            shape = np.broadcast_to(shape, (len(hits), 1, len(points)))
            return np.log(rng.gamma(shape + 1)) - rng.standard_exponential(shape.shape) / shape

        is_rate = self.space.slots[0].margin.is_gamma
        below = np.log(b + others) if is_rate else log_gamma_draw(b + others) + centre
        return (log_gamma_draw(a + hits) - below).swapaxes(0, 1)
