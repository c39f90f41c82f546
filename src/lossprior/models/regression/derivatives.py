"""A row's log-likelihood with its derivatives by a response's variables: the etas, then v."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from lossprior.models.regression.layout import DesignMatrix
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import Local

_STEP = 2e-4  # Near the fourth root of the rounding error, which suits second differences.
_MOST_TOGETHER = 2**14  # Values, which then stay in the cache.


@cache
def pairs_of(size: int) -> list[tuple[int, int]]:
    """Return the places in a symmetric matrix's upper triangle, row by row."""
    return list(combinations_with_replacement(range(size), 2))


@dataclass
class Derivatives:
    """`score[j]` is the derivative by variable j, and `curvature[j, k]` minus the second, j <= k.

    `curvature` is empty unless it was asked for. In a sum over rows, an entry that has an eta
    keeps a value for each row, and the others are totals.
    """

    value: Any
    score: list[Any]
    curvature: dict[tuple[int, int], Any]
    slack: float = 1.0

    @classmethod
    def of(cls, entries: Sequence[Any], size: int) -> "Derivatives":
        """Name the entries that compiled code gives in a row, for this many variables."""
        bends = zip(pairs_of(size), entries[1 + size :], strict=False)
        return cls(entries[0], list(entries[1 : 1 + size]), dict(bends))

    @property
    def entries(self) -> list[Any]:
        """The inverse of `of`."""
        return [self.value, *self.score, *self.curvature.values()]

    def add_own(self, local: Local) -> None:
        """Add to a sum over rows a function of the own coordinates alone."""
        first = len(self.score) - len(local.gradient)
        self.value += local.value
        self.score[first:] = self.score[first:] + local.gradient
        if local.curvature is not None:
            for j, k in pairs_of(len(local.gradient)):
                self.curvature[first + j, first + k] += local.curvature[j, k]

    def local(self, layout: DesignMatrix, roughly: bool = False) -> Local:
        """Return a sum's derivatives by the point (γ, v)."""
        if len(self.score) == 1:
            gram = layout.gram(self.curvature[0, 0], roughly) if self.curvature else None
            return Local(self.value, layout.columns @ self.score[0], gram, self.slack)
        parts, places = layout.parts, layout.places(len(self.score))
        by_rows = (part.columns @ score for part, score in zip(parts, self.score, strict=False))
        gradient = np.concatenate([*by_rows, self.score[len(parts) :]])
        matrix = assembled(self.curvature, layout, places) if self.curvature else None
        return Local(self.value, gradient, matrix)


def assembled(entries: dict[tuple[int, int], Any], layout: DesignMatrix, places: Any) -> Floats:
    """Return a matrix on (γ, v), from entries by row where they have an eta, and else totals."""
    parts, matrix = layout.parts, np.empty((places[-1].stop,) * 2)
    for (j, k), block in entries.items():
        if j == k < len(parts):
            block = parts[j].gram(block)
        elif k < len(parts):
            block = parts[j].columns @ (parts[k].columns * block).T
        elif j < len(parts):
            block = parts[j].columns @ block[:, None]
        matrix[places[j], places[k]] = block
        if j != k:
            matrix[places[k], places[j]] = block.T if j < len(parts) else block
    return matrix


def differenced(
    function: Callable[..., Any], variables: Sequence[Any], unit: Any, curved: bool
) -> Derivatives:
    """Return a function's derivatives by central differences; `unit` is the first variable's."""
    size = len(variables)
    steps = [_STEP * unit, *[_STEP] * (size - 1)]

    def at(moves: Any) -> Any:
        return function(*(x + m * h for x, m, h in zip(variables, moves, steps, strict=True)))

    axes, crossed = np.eye(size), [(j, k) for j, k in pairs_of(size * curved) if j != k]
    half = np.vstack([axes, *(axes[j] + axes[k] for j, k in crossed)])
    moves = np.vstack([np.zeros(size), half, -half])
    if len(moves) * np.size(variables[0]) > _MOST_TOGETHER:
        middle, *rest = map(at, moves)
    else:  # A call costs more than a few rows do, so all the moves go on a first axis.
        depth = max(map(np.ndim, [*variables, unit]))
        middle, *rest = at(moves.T.reshape(size, -1, *[1] * depth))
    ahead, behind = rest[: len(half)], rest[len(half) :]
    score = [(a - b) / (2 * h) for a, b, h in zip(ahead, behind, steps, strict=False)]
    bends, curvature = [2 * middle - a - b for a, b in zip(ahead, behind, strict=True)], {}
    for j, k in pairs_of(size * curved):
        both = bends[j] * 4 if j == k else bends[size + crossed.index((j, k))]
        curvature[j, k] = (both - bends[j] - bends[k]) / (2 * steps[j] * steps[k])
    return Derivatives(middle, score, curvature)
