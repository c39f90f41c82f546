"""The value of a checked expression on a table: floats, flags, labels, a factor or a basis."""

import ast
import operator
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lossprior.errors import InputError, warn
from lossprior.messages import Place
from lossprior.models import expressions, formulaic_calls
from lossprior.models.columns import as_numbers, has_column
from lossprior.models.expressions import Expression, column_in, function_in
from lossprior.models.regression.frames import as_frame, as_levels, levels_in, missing_rows, typed
from lossprior.numerics.arrays import Floats

_OPERATIONS: dict[type, Callable[..., Any]] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.Pow: operator.pow},
    **{ast.USub: np.negative, ast.UAdd: np.positive},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne},
}
_LOGIC = {ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or, ast.Invert: np.logical_not}


class Coded(NamedTuple):
    """What C gives: a pandas Categorical, and any levels and coding that it states."""

    values: Any
    contrasts: Any = None
    levels: Any = None


@contextmanager
def evaluating(text: str) -> Iterator[None]:
    """Turn whatever a user's term raises into an `InputError`."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        reason = str(error).split("\n")[0]
        raise InputError(f"Cannot evaluate {text!r:.200} on these rows: {reason}") from None


def evaluate(term: Expression, frame: Any, state: dict[str, Any] | None = None) -> Any:
    """Return a value for each row. `state` holds, or learns, each call's centre or knots."""
    with evaluating(term.text):
        if term.column is not None:
            return typed(frame, term.column)
        values = _Evaluator(frame, state).value(term.tree)
        if isinstance(values, tuple) or hasattr(values, "categories"):
            return values
        values = np.broadcast_to(values, (len(frame), *np.shape(values)[1:]))
        if _is_text(values):
            return as_levels(values, term.label)
        return values if values.dtype == bool else values.astype(float, copy=False)


def on_rows(term: Expression, data: Any, role: str) -> Floats:
    """Return a number for each row of any table, with NaN where a column that it uses has none."""
    frame = as_frame(data, names=term.variables)
    missing, numbers = missing_rows(frame, term.variables), np.full(len(frame), np.nan)
    present = frame[~missing] if missing.any() else frame
    _check_labels(term.tree, present)
    if len(present):
        numbers[~missing] = found = as_numbers(evaluate(term, present), role)
        if term.column is None:
            check_finite(found[:, None], [role], present)
        match term.tree:
            case ast.Compare(ast.Name(), [ast.Eq()], [ast.Constant()]) if not found.any():
                if len(held := present[term.variables[0]].unique().tolist()) > 1:
                    warn(f"{term.label} holds in no row. That column has {held!r:.80}.")
    return numbers


def stated_coding(term: Expression) -> Any:
    """Return the coding that a term such as C(g, Sum) names, if it names one."""
    call = term.tree
    while isinstance(call, ast.Call) and function_in(call) == "I":
        call = call.args[0]
    if not isinstance(call, ast.Call) or function_in(call) not in expressions.FACTORS:
        return None
    arguments, keywords = options_of(call)
    return Coded(None, *arguments, **keywords).contrasts


def options_of(call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
    """Return the arguments after the first, which read no column."""
    return _options(call.args[1:], call.keywords)


def _options(arguments: list[ast.expr], keywords: list[ast.keyword]) -> Any:
    return list(map(_option, arguments)), {each.arg: _option(each.value) for each in keywords}


def _option(node: ast.expr) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return list(map(_option, node.elts))
    with suppress(ValueError):  # A whole number stays whole.
        return ast.literal_eval(node)
    if (name := function_in(node) or ast.unparse(node)) not in (*expressions.CODINGS, "c"):
        value = _Evaluator(None, None).value(node)
        return value.item() if isinstance(value, np.generic) else value
    arguments, keywords = _options(getattr(node, "args", []), getattr(node, "keywords", []))
    make = (lambda *values: list(values)) if name == "c" else formulaic_calls.contrasts(name)
    return make(*arguments, **keywords)


def setting_of(text: str, data: Any) -> Expression:
    """Return a keyword's text, as it reads beside a table's columns."""
    return expressions.setting(text, partial(has_column, data))


def setting_variables(setting: Any, data: Any) -> tuple[str, ...]:
    """Return the columns that a number, a column's name or an expression needs."""
    return setting_of(setting, data).variables if isinstance(setting, str) else ()


def check_finite(matrix: Floats, names: Any, frame: Any) -> None:
    """Refuse a value that is not finite, by its column and its row."""
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(
            f"{names[column]} is {matrix[row, column]} in "
            + Place("row", [row_label(frame, row)])
            + ", and must be a finite number. Correct the value or the transform, or drop the "
            "row."
        )


def row_label(frame: Any, position: Any) -> Any:
    """Return what the user calls a row of a frame or of an array."""
    return frame.index[position] if hasattr(frame, "iloc") else position


def _check_labels(node: ast.expr, frame: Any) -> None:
    """Refuse a label that looks misspelt, in a condition or in rows that would then count as 0."""
    match node:
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
            _check_labels(left, frame)
            _check_labels(right, frame)
        case ast.Compare(ast.Name(id=name), _, [ast.Constant(value=str(label))]):
            known = list(getattr(typed(frame, name.strip("`")), "categories", [label]))
            for each in known:
                if each != label and _letters(each) == _letters(label) != "":
                    raise InputError(
                        f"{name} holds {each!r}, which is nearly {label!r} but would not count as "
                        "it. Spell them alike."
                    )
            if label not in known and len(known) > 1:
                raise InputError(
                    f"No row has {name} == {label!r}; there are "
                    f"{', '.join(map(repr, known[:10]))}. Check the spelling. If the label is "
                    "right, compare with those that are there, using !=."
                )


def _letters(label: Any) -> str:
    return unicodedata.normalize("NFKC", str(label)).casefold().strip(" .")


class _Evaluator(NamedTuple):
    frame: Any
    state: dict[str, Any] | None

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                column = column_in(node)
                return getattr(np, name[3:]) if column is None else typed(self.frame, column)
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                return self._compared(left, type(op), right)
            case ast.BinOp(left=left, op=op, right=right):
                operands = [left, right]
            case ast.UnaryOp(op=op, operand=operand):
                operands = [operand]
            case _:
                assert isinstance(node, ast.Call)
                return self._called(node)
        if type(op) in _LOGIC:
            return _LOGIC[type(op)](*map(self._flags, operands))
        return _OPERATIONS[type(op)](*map(self._numbers, operands))

    def _numbers(self, node: ast.expr) -> Any:
        """Flags count as 0 and 1, so that their sum is a count."""
        values = self.value(node)
        if isinstance(values, formulaic_calls.Basis):
            return values.matrix
        if isinstance(values, Coded) or hasattr(values, "categories") or _is_text(values):
            raise InputError(
                f"{ast.unparse(node)} holds labels, where numbers are needed. Convert the column, "
                "or compare it with a label, as in g == 'a'."
            )
        return None if values is None else np.asarray(values, float)[()]

    def _flags(self, node: ast.expr) -> Any:
        values = np.asarray(self._numbers(node))
        if ((values != 0) & (values != 1)).any():
            raise InputError(f"&, | and ~ need true or false, which {ast.unparse(node)} is not.")
        return values == 1

    def _compared(self, left: ast.expr, op: type, right: ast.expr) -> Any:
        sides = [self.value(left), self.value(right)]
        if _is_text(sides[0]) != _is_text(sides[1]):
            text, number = (left, right) if _is_text(sides[0]) else (right, left)
            raise InputError(
                f"{ast.unparse(text)} is text and {ast.unparse(number)} is not, so they cannot be "
                "compared. Write a label in quotes, and a number without."
            )
        if op in (ast.Eq, ast.NotEq) and all(map(np.ndim, sides)):
            sides = list(map(np.asarray, sides))  # pandas would want the same levels in both.
        return _OPERATIONS[op](*(e.as_ordered() if hasattr(e, "ordered") else e for e in sides))

    def _called(self, call: ast.Call) -> Any:
        name = str(function_in(call)).removeprefix("np.")
        if name == "I":
            return self.value(call.args[0])
        if name == "where":
            choices = (np.asarray(self.value(each)) for each in call.args[1:])
            return np.where(self._numbers(call.args[0]), *choices)
        if name in expressions.ELEMENTWISE:
            x, *rest = map(self._numbers, [*call.args, *(each.value for each in call.keywords)])
            if name == "log" and rest:
                return np.log(x) / np.log(*rest)
            if name == "round" and rest:
                return np.round(x, operator.index(_option(call.args[1])))
            if name == "arrhenius":
                return expressions.KELVIN_PER_EV / (x + expressions.ZERO_CELSIUS)
            return getattr(np, name)(x, *rest)
        arguments, keywords = options_of(call)
        if name in expressions.FACTORS:
            return Coded(self._labels(call.args[0]), *arguments, **keywords)
        if self.state is None:
            raise InputError(
                f"{ast.unparse(call)!r} would change meaning from one set of rows to the next. "
                "Make it a column."
            )
        x, state = self._numbers(call.args[0]), self.state.setdefault(ast.unparse(call), {})
        if function_in(call.args[0]) == "bs":  # Each column keeps its number, which starts at 1.
            labels = self.value(call.args[0]).labels
            x = {label.strip("[]"): column for label, column in zip(labels, x.T, strict=True)}
        return formulaic_calls.transformed(name, x, arguments, keywords, state)

    def _labels(self, node: ast.expr) -> Any:
        if (name := column_in(node)) is not None:
            return levels_in(self.frame, name)
        values = np.broadcast_to(self.value(node), len(self.frame))
        if values.dtype.kind == "f":
            check_finite(values[:, None], [ast.unparse(node)], self.frame)
            used = expressions.checked(node).variables
            if len(used) == 1 and self.frame[used[0]].dtype.kind in "iu" and not (values % 1).any():
                values = values.astype(np.int64)  # As the user wrote them.
        return as_levels(values, ast.unparse(node))


def _is_text(values: Any) -> bool:
    labels = getattr(values, "categories", values)
    return np.asarray(labels).dtype.kind in "OU" and any(
        isinstance(e, str) for e in np.ravel(labels)
    )
