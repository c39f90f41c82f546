"""From a frame to a design matrix, with the levels and bases that the first rows fixed."""

import copy
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lossprior.errors import InputError
from lossprior.models.regression import frames
from lossprior.models.regression.syntax import MAX_COEFFICIENTS, factor_variables, parsed
from lossprior.numerics.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

MAX_CELLS = 500_000_000


@dataclass(frozen=True, eq=False)
class Encoding:
    """A formula's right side and what it has learnt. Every field is plain JSON.

    Attributes
    ----------
    formula, dot
        The text, with or without a left side, and the columns that a dot in it stands for.
    names
        The matrix's columns.
    levels
        Each categorical factor's levels.
    transforms
        formulaic's state, such as knots and centres, in the form that `_plain` gives.
    """

    formula: str
    dot: tuple[str, ...]
    names: tuple[str, ...]
    levels: dict[str, list[Any]]
    transforms: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoding, (self.formula, self.dot, self.names, self.levels, self.transforms)

    @classmethod
    def learn(cls, formula: str, frame: "pd.DataFrame", dot: tuple[str, ...] = ()) -> Self:
        """Return the encoding that these rows, which have no missing values, fix."""
        terms = right_side(formula, dot)
        if not len(terms):
            raise InputError(f"The formula {formula!r} has no terms. For a constant, write y ~ 1.")
        columns = frames.typed(frame, used_columns(terms))
        if _is_plain(terms, columns):
            names = ["Intercept" if term == "1" else term.factors[0].expr for term in terms]
            return cls(formula, dot, _checked_names(names), {}, _plain({}))
        levels = _levels(terms, columns, frame)
        n_columns = sum(prod(len(levels.get(f.expr, "1")) for f in t.factors) for t in terms)
        if n_columns > 2 * MAX_COEFFICIENTS or n_columns * len(frame) > MAX_CELLS:
            most = max(levels, key=lambda name: len(levels[name]), default=None)
            raise InputError(
                f"The formula gives about {n_columns:,} columns for {len(frame):,} rows; the "
                f"limits are {MAX_COEFFICIENTS:,} columns and {MAX_CELLS:,} cells."
                + (
                    f" {most} has {len(levels[most]):,} levels: is it meant as text?"
                    if most
                    else ""
                )
            )
        spec = _materialise(_spec(terms, levels, {}), columns, frame, formula).model_spec
        names = [name.replace("`", "") for name in spec.column_names]
        return cls(formula, dot, _checked_names(names), levels, _plain(spec.transform_state))

    @cached_property
    def _terms(self) -> Any:
        return right_side(self.formula, tuple(self.dot))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that the terms use."""
        return used_columns(self._terms)

    def matrix(self, frame: "pd.DataFrame") -> Floats:
        """Return a row of finite numbers for each row of the frame."""
        columns = frames.typed(frame, self.variables)
        if not self.levels and _is_plain(self._terms, columns):
            matrix = np.empty((len(frame), len(self.names)), order="F")
            for index, term in enumerate(self._terms):
                name = term.factors[0].expr
                matrix[:, index] = columns[name].to_numpy() if name in columns else 1.0
        else:
            state = _restored(self.transforms)
            self._check_levels(columns, copy.deepcopy(state))
            spec = _spec(self._terms, self.levels, state)
            matrix = np.asarray(_materialise(spec, columns, frame, self.formula), dtype=np.float64)
        frames.check_finite(matrix, self.names, frame)
        return matrix

    def _check_levels(self, columns: dict[str, Any], state: Any) -> None:
        for code in factor_variables(self._terms):
            if code not in self.levels and code not in columns:
                continue
            values = frames.evaluate(code, columns, state)
            if code not in self.levels:
                if values.dtype == "category":
                    raise InputError(
                        f"{code} held numbers at first, but now holds {values.iloc[0]!r:.60}. "
                        "Convert the column."
                    )
                continue
            known = self.levels[code]
            unseen = set(_distinct(values)).difference(known)
            if unseen:
                listed = ", ".join(map(repr, known[:40])) + ", ..." * (len(known) > 40)
                raise InputError(
                    f"{code} has the level {min(unseen, key=str)!r}, which the model has not seen. "
                    f"Its levels are {listed}. To allow for a later level, make the column a "
                    "pandas Categorical that lists it from the first rows on."
                )
            if code in columns:
                columns[code] = values.astype("category").cat.set_categories(known)


def right_side(formula: str, dot: tuple[str, ...] = ()) -> Any:
    """Return the terms that make the matrix."""
    whole = parsed(formula, dot)
    return getattr(whole, "rhs", whole)


def used_columns(terms: Any) -> tuple[str, ...]:
    """Return the columns that some terms use."""
    return tuple(dict.fromkeys(n for names in factor_variables(terms).values() for n in names))


def _is_plain(terms: Any, columns: dict[str, Any]) -> bool:
    """Say whether each term is a numeric column, which needs no more than copying."""
    return all(
        len(term.factors) == 1
        and (term.factors[0].expr in columns or term.factors[0].eval_method.value == "literal")
        for term in terms
    ) and all(column.dtype.kind in "fb" for column in columns.values())


def _checked_names(names: list[str]) -> tuple[str, ...]:
    if len(names) > MAX_COEFFICIENTS:
        raise InputError(f"A model may have {MAX_COEFFICIENTS:,} coefficients, not {len(names):,}.")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Two coefficients would be named {twice!r}. Rename that column.")
    return tuple(names)


def _distinct(values: Any) -> list[Any]:
    import pandas as pd

    return pd.Series(values).unique().tolist()


def _levels(terms: Any, columns: dict[str, Any], frame: "pd.DataFrame") -> dict[str, list[Any]]:
    import pandas as pd

    levels = {}
    for code, used in factor_variables(terms).items():
        if code not in columns and not code.startswith(("C(", "where(", "np.where(", "I(")):
            continue
        values = frames.evaluate(code, columns, {})
        values = pd.Series(values)
        if not code.startswith("C(") and values.dtype.kind in "fbi":
            continue
        found = pd.Categorical(values).categories.tolist()
        if "levels=" in code:
            found = _stated_levels(code)
        elif len(used) == 1 and frame[used[0]].dtype.kind in "iu":  # As the user wrote them.
            found = [int(v) if isinstance(v, float) and v.is_integer() else v for v in found]
        levels[code] = found
    return levels


def _stated_levels(code: str) -> list[Any]:
    import ast
    import re

    call: Any = ast.parse(re.sub("`[^`]*`", "x", code), mode="eval").body
    with frames.evaluating(code):
        return list(ast.literal_eval(next(k.value for k in call.keywords if k.arg == "levels")))


def _spec(terms: Any, levels: dict[str, list[Any]], transforms: Any) -> Any:
    from formulaic import ModelSpec
    from formulaic.parser.types import Factor

    state = {code: (Factor.Kind.CATEGORICAL, {"categories": v}) for code, v in levels.items()}
    return ModelSpec(
        terms, output="numpy", na_action="ignore", encoder_state=state, transform_state=transforms
    )


def _materialise(spec: Any, columns: dict[str, Any], frame: "pd.DataFrame", formula: str) -> Any:
    import pandas as pd

    table = pd.DataFrame({n: c.array for n, c in columns.items()}, range(len(frame)), copy=False)
    with frames.evaluating(formula):
        return spec.get_model_matrix(table, context=frames.functions())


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
