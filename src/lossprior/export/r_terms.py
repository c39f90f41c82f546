"""A checked expression as R code. Users' names and labels are only ever R's strings."""

import ast
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from lossprior.errors import InputError
from lossprior.models import formulaic_calls
from lossprior.models.evaluation import options_of
from lossprior.models.expressions import (
    CODINGS,
    ELEMENTWISE,
    KELVIN_PER_EV,
    ZERO_CELSIUS,
    column_in,
    function_in,
)

_SIGNS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "%/%", ast.Mod: "%%"},
    **{ast.Pow: "^", ast.BitAnd: "&", ast.BitOr: "|", ast.USub: "-", ast.UAdd: "+"},
    **{ast.Invert: "!", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=="},
    ast.NotEq: "!=",
}
_NAMES = {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "arcsinh": "asinh"}
_NAMES |= {"ceil": "ceiling", "minimum": "pmin", "maximum": "pmax", "where": "ifelse"}
_FORMS = {
    "arrhenius": f"I({KELVIN_PER_EV} / (({{0}}) + {ZERO_CELSIUS}))",
    "exp2": "I(2^({0}))",
    "cbrt": "I(sign({0}) * abs({0})^(1/3))",
    "square": "I(({0})^2)",
    "power": "I(({0})^({1}))",
    "clip": "pmin(pmax({0}, {1}, na.rm = TRUE), {2}, na.rm = TRUE)",
}


def literal(value: Any) -> str:
    """Return a label, a number or a list of them, as R itself would print it.

    Examples
    --------
    >>> literal([True, 2.0, 1234567, 100000, 0.0001, 'a "b"'])
    'c(TRUE, 2, 1234567, 1e+05, 1e-04, "a \\\\"b\\\\"")'
    """
    if isinstance(value, list | tuple | np.ndarray):
        return f"c({', '.join(map(literal, value))})"
    if isinstance(value, str):
        return json.dumps(value)
    if value is None or isinstance(value, bool):
        return {None: "NA", True: "TRUE", False: "FALSE"}[value]
    fixed = np.format_float_positional(float(value), trim="-").replace("inf", "Inf")
    return min(fixed, np.format_float_scientific(float(value), trim="-"), key=len)


def in_r(node: ast.expr, column: Callable[[str], str], state: dict[str, Any] | None = None) -> str:
    """Return R code. With `state`, each basis and centre has the constants that it learnt."""

    def code(each: ast.expr) -> str:
        return in_r(each, column, state)

    def operand(each: ast.expr) -> str:
        is_compound = isinstance(each, ast.BinOp | ast.UnaryOp | ast.Compare)
        return f"({code(each)})" if is_compound else code(each)

    match node:
        case ast.Constant(value=value):
            return literal(value)
        case ast.Name(id=name):
            found = column_in(node)
            return {"np.pi": "pi", "np.e": "exp(1)"}[name] if found is None else column(found)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return f"c({', '.join(map(code, items))})"
        case ast.UnaryOp(op=op, operand=only):
            return _SIGNS[type(op)] + operand(only)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return f"{operand(left)} {_SIGNS[type(op)]} {operand(right)}"
    assert isinstance(node, ast.Call)
    name = str(function_in(node)).removeprefix("np.")
    if state is not None and name not in (*ELEMENTWISE, *CODINGS):
        x = code(node.args[0])
        learnt = state.get(ast.unparse(node))
        return x if learnt is None else _transform(name, x, *options_of(node), learnt)
    arguments = [*map(code, node.args), *(f"{k.arg} = {code(k.value)}" for k in node.keywords)]
    if name in _FORMS:
        return _FORMS[name].format(*arguments)
    return f"{_NAMES.get(name, name)}({', '.join(arguments)})"


def _transform(name: str, x: str, arguments: list[Any], keywords: Any, state: Any) -> str:
    if keywords.get("extrapolation", "extend") not in ("extend", "raise"):
        raise InputError(f"R's splines cannot extrapolate as this {name} does. Use to_stan.")
    if name == "poly" and not state:
        degree = keywords.get("degree", (*arguments, 1)[0])
        return f"outer({x}, 1:{degree}, '^')"
    if name == "poly":
        alpha, norms = ([v for _, v in sorted(state[key].items())] for key in ("alpha", "norms2"))
        constants = f"list(alpha = {literal(alpha)}, norm2 = {literal([1, *norms])})"
        return f"poly({x}, degree = {len(alpha)}, coefs = {constants})"
    if "knots" not in state:
        centre, scale = state["center"], state["scale"]
        return f"((({x}) - {literal(centre or 0)}) / {literal(1 if scale is None else scale)})"
    knots = state["knots"]
    at_knots = formulaic_calls.transformed(name, np.array(knots), arguments, keywords, state)
    if name == "bs":
        degree = keywords.get("degree", arguments[2] if len(arguments) > 2 else 3)
        return (
            f"splines::bs({x}, knots = {literal(knots[degree + 1 : -degree - 1])}, degree = "
            f"{degree}, intercept = {literal(at_knots.spans_intercept)}, Boundary.knots = "
            f"{literal([knots[0], knots[-1]])})"
        )
    # Each column is the cubic spline through its own values at the knots.
    method = literal("periodic" if state["cyclic"] else "natural")
    columns = ", ".join(map(literal, at_knots.matrix.T))
    return f"sapply(list({columns}), function(v) splinefun({literal(knots)}, v, {method})({x}))"
