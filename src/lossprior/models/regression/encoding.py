"""From a frame to a design matrix, with the levels and bases that the first rows fixed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lossprior.errors import InputError, warn
from lossprior.messages import InPython, Place
from lossprior.models import formulaic_calls
from lossprior.models.evaluation import Coded, check_finite, evaluate, evaluating, stated_coding
from lossprior.models.expressions import Expression
from lossprior.models.formulaic_calls import Basis
from lossprior.models.regression.cells import check_size, distinct
from lossprior.models.regression.frames import as_levels, levels_in, missing_rows
from lossprior.models.regression.products import FLAG, Column, Part, Products, check_count
from lossprior.models.regression.syntax import (
    Further,
    Term,
    factors_of,
    right_side,
    used_columns,
)
from lossprior.numerics.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd


def key_of(factor: Expression) -> str:
    """Return the name under which an encoding keeps what it knows of a factor."""
    return factor.text if factor.column is None else factor.column


@dataclass(frozen=True, eq=False)
class Encoding:
    """A formula's right side and what it has learnt. Every field is plain JSON.

    Attributes
    ----------
    formula, dot
        The text, with or without a left side, and the columns that a dot in it stands for.
    levels
        The levels that each categorical factor may have.
    transforms
        formulaic's state, such as knots and centres, in the form that `_plain` gives.
    bases, spanning, flags
        The labels of each numeric factor that has several columns; those of them whose columns add
        up to a constant; and the factors that are true or false.
    unused, cells
        The levels that no row has. If some columns cannot be told apart, the cells that have rows.
    further
        Each further parameter that has a predictor, and its formula. All that is learnt is shared.
    """

    formula: str
    dot: tuple[str, ...]
    levels: dict[str, list[Any]] = field(default_factory=dict)
    transforms: Any = None
    bases: dict[str, list[str]] = field(default_factory=dict)
    spanning: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    unused: dict[str, list[Any]] = field(default_factory=dict)
    cells: list[list[int]] | None = None
    further: Further = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    @classmethod
    def learn(
        cls, formula: str, frame: "pd.DataFrame", dot: tuple[str, ...] = (), further: Further = ()
    ) -> Self:
        """Return the encoding that these rows, which have no missing values, fix."""
        terms = right_side(formula, dot)
        if not terms:
            raise InputError(f"The formula {formula!r} has no terms. For a constant, write y ~ 1.")
        levels, bases, spanning, flags, state = {}, {}, [], [], dict[str, Any]()
        for factor in cls(formula, dot, further=further).factors:
            key, values = key_of(factor), evaluate(factor, frame, state)
            values = Coded(values) if hasattr(values, "categories") else values
            if isinstance(values, Coded):
                with evaluating(key):
                    levels[key] = _listed(values)
            elif isinstance(values, Basis):
                if not values.labels:
                    raise InputError(f"{key} has no columns. Raise its degree, or leave it out.")
                bases[key] = values.labels
                spanning += [key] * values.spans_intercept
            elif values.ndim == 2:
                bases[key] = [f"[{j}]" for j in range(values.shape[1])]
            elif values.dtype == bool:
                flags.append(key)
        return cls(formula, dot, levels, _plain(state), bases, spanning, flags, further=further)

    def over(self, frames: Sequence["pd.DataFrame"]) -> Self:
        """Return the encoding without the levels and columns on which none of these rows bears."""
        whole = self.whole
        if not self._discrete or not any(map(len, frames)):
            return whole
        found = distinct(np.vstack([whole.cells_of(each) for each in frames]))
        unused: dict[str, list[Any]] = {}
        for j, key in enumerate(map(key_of, self._discrete)):
            if key in self.levels:
                is_seen = np.bincount(found[:, j], minlength=len(self.levels[key])) > 0
                if not is_seen.all():
                    found[:, j] = (is_seen.cumsum() - 1)[found[:, j]]
                    unused[key] = [self.levels[key][k] for k in np.flatnonzero(~is_seen)]
        fewer = replace(whole, unused=unused) if unused else whole
        try:
            products = fewer.products
        except InputError:  # A coding that names a level, or has a row for each, awaits them all.
            if any(stated_coding(each) for each in self._discrete if key_of(each) in unused):
                return whole
            raise
        return replace(fewer, cells=found.tolist()) if products.n_lost(found) else fewer

    def keeps(self, names: Collection[str]) -> bool:
        """Say whether these coefficients are all here, and mean what they do in the whole."""
        if self.is_whole or not names:
            return True
        has_moved = any(self.levels[key][0] in each for key, each in self.unused.items())
        if has_moved and any("[" in each for each in names):  # A reference level has gone.
            return False
        return set(names).intersection(self.whole.names) <= set(self.names)

    @property
    def is_whole(self) -> bool:
        """Whether it leaves nothing out, so that no further row could add a column."""
        return not self.unused and self.cells is None

    @property
    def whole(self) -> Self:
        """The encoding with a column for every level and cell."""
        return self if self.is_whole else replace(self, unused={}, cells=None)

    @cached_property
    def _terms(self) -> list[tuple[Term, ...]]:
        further = (right_side(formula) for _, formula in self.further)
        return [right_side(self.formula, tuple(self.dot)), *further]

    @cached_property
    def factors(self) -> tuple[Expression, ...]:
        """Each factor of the terms."""
        return factors_of(chain(*self._terms))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that the terms use."""
        return used_columns(chain(*self._terms))

    @property
    def state(self) -> dict[str, Any]:
        """A new copy of what each transform has learnt, in formulaic's own form."""
        return _restored(self.transforms) or {}

    @cached_property
    def used(self) -> dict[str, list[Any]]:
        """The levels that have rows."""
        gone = {key: set(self.unused.get(key, ())) for key in self.levels}
        return {key: [e for e in each if e not in gone[key]] for key, each in self.levels.items()}

    @cached_property
    def products(self) -> Products:
        """The terms as products of factors."""
        keys = {*self.levels, *self.spanning}
        spanning = [each for each in self.factors if key_of(each) in keys]
        return Products.of(self._terms, spanning, self._discrete, self.part)

    @cached_property
    def _owned(self) -> list[tuple[int, Column]]:
        return self.products.columns(None if self.cells is None else np.array(self.cells))

    @property
    def columns(self) -> list[Column]:
        """What each column of the matrix is the product of."""
        return [column for _, column in self._owned]

    @cached_property
    def owners(self) -> tuple[int, ...] | None:
        """The number of each column's linear predictor, if there are several."""
        return tuple(owner for owner, _ in self._owned) if self.further else None

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The matrix's columns."""
        prefixes = ["", *(f"{name}_" for name, _ in self.further)]
        names = [
            prefixes[owner]
            + (":".join(part.factor.label + part.labels[j] for part, j in column) or "Intercept")
            for owner, column in self._owned
        ]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f"Two coefficients would be named {twice!r}. Rename that column.")
        owners = {owner for owner, _ in self._owned}
        for owner, formula in enumerate([self.formula, *dict(self.further).values()]):
            if owner not in owners:
                raise InputError(f"The formula {formula!r} gives no column for these rows.")
        return tuple(names)

    def warn_of_lone_levels(self) -> None:
        """Warn of a factor that has no coefficient, and can never have one."""
        if 1 not in map(len, self.levels.values()):
            return
        idle = {part.factor for block in self.products.blocks for part in block if not part.labels}
        for key in map(key_of, (each for each in self.factors if each in idle)):
            if len(self.levels.get(key, ())) == 1:
                warn(f"{key} has one level, {self.levels[key][0]!r}, so it has no coefficient.")

    def left_out(self) -> str:
        """Return a line on the levels and columns that have no coefficient, if there are any."""
        parts = [f"{key} = {_some(each, 5)}" for key, each in self.unused.items()]
        count = 0 if self.cells is None else self.products.n_lost(np.array(self.cells))
        parts += [f"{count:,} of the factors' columns, for empty cells"] * bool(count)
        return "; ".join(parts)

    def matrix(self, frame: "pd.DataFrame") -> Floats:
        """Return a row of finite numbers for each row of the frame."""
        check_size(len(self.names), len(frame))
        state = self.state
        values = {factor: self._values(factor, frame, state) for factor in self.factors}
        if self.cells is not None:
            self._check_cells(frame)
        matrix = np.empty((len(frame), len(self.names)), order="F")
        with np.errstate(all="ignore"):
            for target, column in zip(matrix.T, self.columns, strict=True):
                pieces = [_piece(part, j, values[part.factor]) for part, j in column]
                target[:] = pieces[0] if pieces else 1
                for each in pieces[1:]:
                    target *= each
        check_finite(matrix, self.names, frame)
        return matrix

    @cached_property
    def _discrete(self) -> list[Expression]:
        keys = {*self.levels, *self.flags}
        return [each for each in self.factors if key_of(each) in keys]

    def part(self, factor: Expression, is_reduced: bool) -> Part:
        """Return a factor's columns, less one if it is reduced."""
        key = key_of(factor)
        if key not in self.levels:
            labels = self.bases.get(key, [""])[is_reduced:]
            return Part(factor, labels, FLAG if key in self.flags else None, is_reduced)
        count = len(self.used[key])
        check_count(count - 1, f"{key} has {count:,} levels: is it meant as text?")
        with evaluating(key):
            coding = formulaic_calls.coding(stated_coding(factor), self.used[key], is_reduced)
        return Part(factor, coding.labels, coding.matrix, is_reduced)

    def cells_of(self, frame: Any) -> Any:
        """Return the cell of each row that has one."""
        missing = missing_rows(frame, (name for each in self._discrete for name in each.variables))
        frame, state = frame[~missing] if missing.any() else frame, self.state
        cells = np.empty((len(frame), len(self._discrete)), dtype=np.int32, order="F")
        for target, factor in zip(cells.T, self._discrete, strict=True):
            values = self._values(factor, frame, state)
            target[:] = values != 0 if key_of(factor) in self.flags else values
        return cells

    def _values(self, factor: Expression, frame: Any, state: Any) -> Any:
        """Return a factor's numbers, or the place of each row's level."""
        key = key_of(factor)
        if key in self.levels and factor.column is not None:
            return self._places(key, levels_in(frame, key))
        values = evaluate(factor, frame, state)
        if key in self.levels:
            return self._places(key, as_levels(getattr(values, "values", values), key))
        if isinstance(values, Basis):
            return values.matrix
        if hasattr(values, "categories"):
            raise InputError(
                f"{key} held numbers at first, but now holds {values[0]!r:.60}. Convert the column."
            )
        return values

    def _places(self, key: str, values: "pd.Categorical") -> Any:
        known = {level: place for place, level in enumerate(self.used[key])}
        places = np.array([known.get(each, -1) for each in values.categories.tolist()], np.intp)
        places = places[values.codes]
        if (places < 0).any():
            level = values[places < 0].tolist()[0]
            raise InputError(
                f"{key} has the level {level!r}, which the model has not seen. Its levels are "
                f"{_some(self.used[key], 40)}. "
                + (
                    "Update it with rows at that level first."
                    if level in self.levels[key]
                    else InPython(
                        "To allow for a later level, make the column a pandas Categorical that "
                        "lists it from the first rows on."
                    )
                )
            )
        return places

    def _check_cells(self, frame: Any) -> None:
        cells = self.cells_of(frame)
        if (cell := self.products.beyond(np.array(self.cells), cells)) is not None:
            named = ", ".join(
                f"{each.label} = {self.used.get(key_of(each), [False, True])[place]!r}"
                for each, place in zip(self._discrete, cell, strict=True)
            )
            raise InputError(
                Place("Row", [frame.index[(cells == cell).all(1).argmax()]])
                + f" is in the cell {named}, which the model has not seen, and of which its "
                "terms say nothing. Update it with rows there, or use fewer terms."
            )


class ArrayEncoding(Encoding):
    """The encoding of a model with no formula. `dot` has what X called its columns, or ""."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(f"x{index}" for index in range(len(self.dot)))

    @cached_property
    def factors(self) -> tuple[Expression, ...]:
        return ()


def _some(levels: list[Any], most: int) -> str:
    return ", ".join(map(repr, levels[:most])) + ", ..." * (len(levels) > most)


def _listed(coded: Coded) -> list[Any]:
    levels = coded.values.categories.tolist() if coded.levels is None else coded.levels
    if not isinstance(levels, list) or len(set(levels)) < len(levels):
        raise ValueError("levels is a list of different labels")
    return levels


def _piece(part: Part, j: int, values: Any) -> Any:
    if part.coding is not None and part.coding is not FLAG:
        return part.coding[:, j][values]
    return values if values.ndim == 1 else values[:, j + part.is_reduced]


def _plain(state: Any) -> Any:
    """Return formulaic's state as JSON, whose own objects cannot have whole numbers as keys."""
    if isinstance(state, dict):
        return {"items": [[key, _plain(value)] for key, value in state.items()]}
    if isinstance(state, np.ndarray):
        return {"array": state.tolist()}
    if isinstance(state, list | tuple):
        return list(map(_plain, state))
    return state.item() if isinstance(state, np.generic) else state


def _restored(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    if "array" in plain:
        return np.array(plain["array"], dtype=np.float64)
    return {key: _restored(value) for key, value in plain["items"]}
