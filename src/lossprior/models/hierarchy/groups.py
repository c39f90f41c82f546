"""Which group each row is in, and the predictors of that group's effects."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np

from lossprior.errors import InputError
from lossprior.models.columns import column_of
from lossprior.models.hierarchy.terms import GroupTerm
from lossprior.models.regression.encoding import Encoding
from lossprior.models.regression.frames import as_levels
from lossprior.models.regression.syntax import right_side
from lossprior.numerics import stacks
from lossprior.numerics.arrays import Floats

MAX_EFFECTS = 12  # For each group.


@dataclass(frozen=True, eq=False)
class Grouping:
    """All the terms on one set of groups. Every field is plain.

    Attributes
    ----------
    terms, encodings
        Each term, and what the first rows taught it; None until there are rows.
    """

    terms: tuple[GroupTerm, ...]
    encodings: tuple[Encoding, ...] | None = None

    @classmethod
    def all_of(cls, terms: Sequence[GroupTerm]) -> tuple[Self, ...]:
        """Return a formula's groupings, in order."""
        names = dict.fromkeys(term.grouping for term in terms)
        return tuple(cls(tuple(t for t in terms if t.grouping == name)) for name in names)

    @property
    def name(self) -> str:
        """Such as "site" or "site:ward"."""
        return self.terms[0].grouping

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns whose values name a group."""
        return self.terms[0].columns

    def learnt(self, frame: Any) -> Self:
        """Return the grouping with the levels and bases of its effects fixed by these rows."""
        encodings = tuple(Encoding.learn(term.effects, frame) for term in self.terms)
        return type(self)(self.terms, encodings)

    def over(self, frames: Sequence[Any]) -> Self:
        """Return the grouping without the effects on which none of these rows bears."""
        assert self.encodings is not None
        return type(self)(self.terms, tuple(each.over(frames) for each in self.encodings))

    @cached_property
    def _by_term(self) -> list[tuple[str, ...]]:
        if self.encodings is not None:
            return [tuple(each.names) for each in self.encodings]
        sides = (right_side(term.effects) for term in self.terms)
        return [
            tuple("Intercept" if each == "1" else str(each).replace("`", "") for each in side)
            for side in sides
        ]

    @cached_property
    def effects(self) -> tuple[str, ...]:
        """The names of a group's effects, such as Intercept and days."""
        names = tuple(name for each in self._by_term for name in each)
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(
                f"{self.name} has the effect {twice} in two terms. A term has an intercept unless "
                f"it starts with 0, as in (1 | {self.name}) + (0 + x | {self.name})."
            )
        if not 0 < len(names) <= MAX_EFFECTS:
            raise InputError(
                f"Each group of {self.name} may have 1 to {MAX_EFFECTS} effects, not {len(names)}."
            )
        return names

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """What the names of each effect's parameters start with: site, or site_days."""
        name = self.name
        return tuple(name if each == "Intercept" else f"{name}_{each}" for each in self.effects)

    @cached_property
    def pairs(self) -> tuple[tuple[int, int], ...]:
        """Each later and earlier effect that are correlated."""
        found, start = [], 0
        for term, names in zip(self.terms, self._by_term, strict=True):
            places = range(start, start + len(names) * term.is_correlated)
            found += [(i, j) for i in places for j in range(start, i)]
            start += len(names)
        return tuple(found)

    def predictors(self, frame: Any) -> Floats:
        """Return z, with a row for each effect and a column for each of the frame's rows."""
        assert self.encodings is not None
        return np.vstack([each.matrix(frame).T for each in self.encodings])

    def keys(self, frames: Sequence[Any]) -> Any:
        """Return each row's group, as a pandas index."""
        import pandas as pd

        values = [_joined([column_of(f, name) for f in frames], name) for name in self.columns]
        return pd.Index(values[0]) if len(values) == 1 else pd.MultiIndex.from_arrays(values)

    def members(self, frames: Sequence[Any]) -> "Members":
        """Return the groups of some rows, in sorted order."""
        keys = self.keys(frames)
        if keys.nlevels == 1:
            codes, groups = keys.factorize(sort=True)
        else:  # Its levels are sorted, and pandas would make a tuple of every row.
            _, first, codes = np.unique(np.column_stack(keys.codes), True, True, axis=0)
            groups = keys[first]
        return Members(codes, np.hstack([self.predictors(each) for each in frames]), groups)


def _joined(columns: list[Any], name: str) -> Any:
    """Return one column of labels; 7 and 7.0 are the same group, and 7 beside "7" is refused."""
    import pandas as pd

    def plain(column: Any) -> Any:
        if column.dtype.kind in "biuf" and "pyarrow" not in str(column.dtype):
            return column
        levels = as_levels(column, name)  # Dates and intervals are text, as a saved file has them.
        return pd.Series(levels).astype(levels.categories.dtype)

    parts = list(map(plain, columns))
    joined = pd.concat(parts) if len(parts) > 1 else parts[0]
    if joined.dtype == object:
        joined = joined.infer_objects()
        if "mixed" in pd.api.types.infer_dtype(joined):
            kinds = {type(each).__name__: each for each in joined}
            raise InputError(
                f"The groups of {name} mix kinds of label: {', '.join(map(repr, kinds.values()))}. "
                "Make them all text or all numbers."
            )
    if joined.dtype.kind == "f" and (joined % 1 == 0).all() and joined.abs().max() < 2**53:
        joined = joined.astype(np.int64)
    return joined.array


@dataclass(frozen=True, eq=False)
class Members:
    """Row i is in group `codes[i]` of `groups`, whose effects it multiplies by `z[:, i]`."""

    codes: Any
    z: Floats
    groups: Any

    def __len__(self) -> int:
        return len(self.groups)

    @cached_property
    def is_intercept(self) -> bool:
        """Whether the one effect is a shift of the predictor."""
        return len(self.z) == 1 and bool((self.z == 1).all())

    def find(self, keys: Any, name: str) -> Any:
        """Return the code of each key, or -1 for a new group."""
        codes = self.groups.get_indexer(keys)
        lookalikes = (self.groups.map(str).get_indexer(keys.map(str)) >= 0) & (codes < 0)
        if lookalikes.any():
            raise InputError(
                f"{name} is {keys.tolist()[lookalikes.argmax()]!r} in new, but the data have that "
                "label as another type. Give both as text or both as numbers."
            )
        return codes

    def at_rows(self, effects: Floats) -> Floats:
        """Return what effects of shape (effect, group, ...) add to each row's predictor."""
        if self.is_intercept:
            return effects[0].take(self.codes, axis=0)
        z = self.z.astype(effects.dtype, copy=False).reshape(
            self.z.shape + (1,) * (effects.ndim - 2)
        )
        return stacks.inner(z, effects.take(self.codes, axis=1))

    def adder(self, weights: Floats) -> Any:
        """Return the sparse matrix that adds up weighted rows by group, for each row of weights."""
        from scipy import sparse

        weights = weights.reshape(-1, len(self.codes))
        count, n_rows = weights.shape
        places = (self.codes[:, None] + len(self) * np.arange(count)).ravel()
        starts = np.arange(0, count * n_rows + 1, count)
        return sparse.csc_array((weights.T.ravel(), places, starts), (count * len(self), n_rows))

    def totals(self, values: Floats) -> Floats:
        """Return sums by group over the last axis."""
        flat = values.reshape(prod(values.shape[:-1]), len(self.codes))
        sums = [np.bincount(self.codes, each, len(self)) for each in flat]
        return np.reshape(sums, (*values.shape[:-1], len(self)))


def connected(codes: Sequence[Any]) -> Any:
    """Return a code for each row, shared by all that some chain of the given codes links."""
    if len(codes) == 1:
        return codes[0]
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    starts = np.cumsum([0, *(each.max() + 1 for each in codes)])
    links = np.tile(codes[0], len(codes)), np.concatenate(list(map(np.add, codes, starts)))
    graph = sparse.coo_array((np.ones(len(links[0])), links), (starts[-1],) * 2)
    return np.unique(connected_components(graph, False)[1][codes[0]], return_inverse=True)[1]


def row_hashes(columns: Iterable[Floats]) -> Any:
    """Return 64 bits for each row, which are equal where the rows are, and else all but never."""
    from pandas.util import hash_array

    hashes: Any = np.uint64(0)
    for column in columns:
        hashes = hash_array(hashes + hash_array(column, categorize=False), categorize=False)
    return hashes
