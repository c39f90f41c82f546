"""The columns that a formula's terms make, once each factor's levels or labels are known."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from lossprior.errors import InputError
from lossprior.models.expressions import Expression
from lossprior.models.regression.cells import distinct, told_apart
from lossprior.models.regression.syntax import MAX_COEFFICIENTS, Term, factors_of
from lossprior.numerics.arrays import Floats

FLAG = np.array([[0.0], [1.0]])


class Part(NamedTuple):
    """A factor within a product. `coding` has a row for each level, and numbers have none."""

    factor: Expression
    labels: list[str]
    coding: Floats | None
    is_reduced: bool


Column = tuple[tuple[Part, int], ...]
"""The factors of one column of the matrix, each with the place of its label."""


Scoped = tuple[tuple[int, bool], ...]
"""Numbered factors, each with whether it loses a column."""


def full_rank(terms: Iterable[tuple[int, ...]], spanning: Collection[int]) -> list[Scoped]:
    """Return products that span the terms just once, by patsy's rule ("How formulas work").

    A `spanning` factor is a constant plus its reduced columns. So each term is multiplied out, what
    earlier terms span is dropped, and the pieces are put together again where they can be.

    Examples
    --------
    >>> full_rank([(), (0,), (0, 1)], {0, 1})
    [(), ((0, True),), ((0, False), (1, True))]
    """
    spanned, found = set[frozenset[tuple[int, bool]]](), []
    for term in terms:
        check_count(2 ** sum(j in spanning for j in term))
        choices = ([((j, True),), ()] if j in spanning else [((j, False),)] for j in term)
        pieces: list[Scoped] = [sum(each, ()) for each in product(*choices)]
        pieces = [each for each in pieces if frozenset(each) not in spanned]
        spanned.update(map(frozenset, pieces))
        found += _rejoined(pieces)
    return found


def _rejoined(pieces: list[Scoped]) -> list[Scoped]:
    """Join each product to any earlier one that lacks only one of its reduced factors."""
    joined: list[Scoped] = []
    for piece in sorted(pieces, key=len):
        lacking = {piece[:k] + piece[k + 1 :]: j for k, (j, less) in enumerate(piece) if less}
        if (shorter := next((each for each in joined if each in lacking), None)) is None:
            joined.append(piece)
        else:
            joined.remove(shorter)
            whole = tuple((j, less and j != lacking[shorter]) for j, less in piece)
            joined = _rejoined([*joined, whole])
    return joined


def check_count(count: int, hint: str = "") -> None:
    """Refuse too many coefficients."""
    if count > MAX_COEFFICIENTS:
        raise InputError(
            f"A model may have {MAX_COEFFICIENTS:,} coefficients, not {count:,} or more. "
            + (hint or "Use fewer interactions, or merge levels.")
        )


@dataclass(frozen=True, eq=False)
class Products:
    """Products of factors that span the terms just once.

    A cell is a row of numbers: for each of `discrete`, the place of a level or the value of a flag.
    `owners` has the number of the linear predictor that each block is in.
    """

    blocks: list[list[Part]]
    discrete: list[Expression]
    owners: list[int]

    @classmethod
    def of(
        cls,
        formulas: list[tuple[Term, ...]],
        spanning: list[Expression],
        discrete: list[Expression],
        part: Callable[[Expression, bool], Part],
    ) -> "Products":
        """Return the products. The `spanning` factors have columns that add up to a constant."""
        found, owners = [], []
        for owner, terms in enumerate(formulas):
            factors = factors_of(terms)
            places = {factor: j for j, factor in enumerate(factors)}
            blocks = full_rank(
                tuple(tuple(places[each] for each in term.factors) for term in terms),
                frozenset(places[each] for each in spanning if each in places),
            )
            parts = {key: part(factors[key[0]], key[1]) for key in set().union(*blocks)}
            found += [[parts[key] for key in block] for block in blocks]
            owners += [owner] * len(blocks)
        return cls(found, discrete, owners)

    @cached_property
    def _groups(self) -> list[dict[int, Any]]:
        """Blocks with the same numeric factors. Only those can repeat each other, whatever x is."""
        places = {factor: j for j, factor in enumerate(self.discrete)}
        groups: dict[Any, dict[int, Any]] = {}
        for j, block in enumerate(self.blocks):
            numeric = frozenset((p.factor, p.is_reduced) for p in block if p.coding is None)
            coded = [(places[p.factor], p.coding) for p in block if p.coding is not None]
            groups.setdefault((self.owners[j], numeric), {})[j] = coded
        return list(groups.values())

    def _kept(self, cells: Any) -> dict[int, list[tuple[int, ...]]]:
        """Return, by block, the products of discrete factors that the cells tell apart."""
        kept: dict[int, list[tuple[int, ...]]] = {}
        for group in self._groups:
            kept |= dict(zip(group, told_apart(list(group.values()), cells), strict=True))
        return kept

    def n_lost(self, cells: Any) -> int:
        """Return how many products of discrete factors the cells cannot tell from the others."""
        sizes = (prod(len(p.labels) for p in b if p.coding is not None) for b in self.blocks)
        return sum(sizes) - sum(map(len, self._kept(cells).values()))

    def columns(self, cells: Any = None) -> list[tuple[int, Column]]:
        """Return every column, or those that some cells tell apart, each after its owner.

        First factors run fastest.
        """
        kept = None if cells is None else self._kept(cells)
        columns: list[tuple[int, Column]] = []
        for j, block in enumerate(self.blocks):
            coded = [k for k, part in enumerate(block) if kept and part.coding is not None]
            free = {k: range(len(part.labels)) for k, part in enumerate(block) if k not in coded}
            chosen = kept[j] if kept else [()]
            check_count(len(columns) + len(chosen) * prod(map(len, free.values())))
            places = [
                dict(zip((*coded, *free), own + rest, strict=True))
                for rest in product(*free.values())
                for own in chosen
            ]
            ordered = sorted([each[k] for k in reversed(range(len(block)))] for each in places)
            columns += [
                (self.owners[j], tuple(zip(block, each[::-1], strict=True))) for each in ordered
            ]
        return columns

    def beyond(self, seen: Any, cells: Any) -> Any:
        """Return the first of the cells that needs a column which those `seen` leave out."""
        every = distinct(np.vstack([seen, cells]))
        if len(every) == len(seen) or self.n_lost(every) == (n_lost := self.n_lost(seen)):
            return None
        ends = range(len(seen), len(every))
        return every[
            ends[bisect_left(ends, True, key=lambda j: self.n_lost(every[: j + 1]) < n_lost)]
        ]
