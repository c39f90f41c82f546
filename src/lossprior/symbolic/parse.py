"""Text to SymPy, through a list of allowed functions. Nothing in the text is ever run."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import sympy as sp

from lossprior.errors import InputError, unknown
from lossprior.symbolic import functions

MAX_LENGTH = 2000
MAX_DEPTH = 60
_MAX_EXACT = 10**6  # Larger numbers become floats, so SymPy never builds a huge integer.
_MAX_EXACT_ARGUMENT = 64

FUNCTIONS: dict[str, Any] = {
    **{
        name: getattr(sp, name)
        for name in (
            *("log", "exp", "sqrt", "sign", "sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
            *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "gamma"),
            *("loggamma", "digamma", "trigamma", "polygamma", "factorial", "binomial", "beta"),
            *("besseli", "besselk", "Abs", "Min", "Max", "Piecewise"),
        )
    },
    "abs": sp.Abs,
    "min": sp.Min,
    "max": sp.Max,
    "zeta": lambda s, a=sp.S.One: functions.zeta(s, a) if s.free_symbols else sp.zeta(s, a),
    "lgamma": sp.loggamma,
    "gammaln": sp.loggamma,
    "betaln": functions.log_beta.definition,
    "log1p": lambda z: sp.log(1 + z),
    "expm1": lambda z: sp.exp(z) - 1,
    "softplus": lambda z: sp.log(1 + sp.exp(z)),
    "expit": lambda z: 1 / (1 + sp.exp(-z)),
    "logit": lambda p: sp.log(p / (1 - p)),
    "where": lambda test, yes, no: sp.Piecewise((yes, test), (no, True)),
    "normal_cdf": lambda z: sp.exp(functions.log_normal_cdf(z)),
    "gammainc": lambda a, z: sp.exp(functions.log_lower_gamma(a, sp.log(z))),
    "gammaincc": lambda a, z: sp.exp(functions.log_upper_gamma(a, sp.log(z))),
    "betainc": lambda a, b, z: sp.exp(functions.log_incomplete_beta(a, b, sp.log(z / (1 - z)))),
}
_CONSTANTS = {"pi": sp.pi, "E": sp.E, "EulerGamma": sp.EulerGamma, "inf": sp.oo, "oo": sp.oo}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: sp.Eq,
}
FUNCTIONS["Eq"] = sp.Eq


def number(value: float) -> sp.Expr:
    """Return a float as a SymPy number: exact if it is a small multiple of 1/8."""
    if math.isinf(value):
        return sp.oo if value > 0 else -sp.oo
    if abs(value) <= _MAX_EXACT and float(8 * value).is_integer():
        return sp.Rational(int(8 * value), 8)
    return sp.Float(value, 18)


def parse(text: str, symbols: Mapping[str, sp.Expr], longest: float = MAX_LENGTH) -> sp.Expr:
    """Return the expression that `text` spells in the given symbols.

    Examples
    --------
    >>> parse("log(lambda) - lambda*x^2", {name: sp.Symbol(name) for name in ("x", "lambda")})
    -lambda*x**2 + log(lambda)
    """
    if len(text) > longest:
        raise InputError(f"An expression may have {MAX_LENGTH} characters, not {len(text)}.")
    # The prefix lets a Python keyword, such as lambda, name a parameter.
    source = re.sub(r"(?<![\w.])(?!True\b)([^\W\d]\w*)", r"_\1", text.replace("^", "**"))
    try:
        tree = ast.parse(" ".join(source.split()), mode="eval")
        expression = _build(tree.body, symbols, MAX_DEPTH)
    except InputError:
        raise
    except (SyntaxError, RecursionError, MemoryError):
        raise InputError(
            f"Cannot read {text!r} as an expression. Check its brackets, and write products with *."
        ) from None
    except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"Cannot read {text!r} as an expression: {error}") from None
    if not isinstance(expression, sp.Expr) or expression.has(sp.zoo, sp.nan, sp.I):
        raise InputError(f"{text!r} is not a real number. Look for a division by 0, or a bad log.")
    return expression


def _build(node: ast.expr, symbols: Mapping[str, sp.Expr], depth: int) -> Any:
    if depth == 0:
        raise InputError(f"An expression may nest {MAX_DEPTH} operations deep. Simplify it.")

    def apply(function: Callable[..., Any], *children: ast.expr) -> Any:
        return _bounded(function, [_build(child, symbols, depth - 1) for child in children])

    match node:
        case ast.Constant(value=True):
            return sp.true
        case ast.Constant(value=int() | float() as value):
            return number(float(value))
        case ast.Name(id=name):
            known = {**_CONSTANTS, **symbols}
            if name[1:] not in known:
                raise unknown("variable", name[1:], [*symbols, "pi"])
            return known[name[1:]]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], operand)
        case (
            ast.BinOp(left=left, op=op, right=right)
            | ast.Compare(left=left, ops=[op], comparators=[right])
        ) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], left, right)
        case ast.Tuple(elts=[value, test]):
            return apply(sp.Tuple, value, test)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            function = FUNCTIONS.get(name[1:]) or functions.SPECIAL.get(name[1:])
            if function is None:
                raise unknown("allowed function", name[1:], sorted(FUNCTIONS))
            return apply(function, *arguments)
    spelled = re.sub(r"(?<!\w)_", "", ast.unparse(node))
    raise InputError(
        f"{spelled!r} is not allowed in an expression. Use numbers, the variables, + - * / ** "
        "and functions such as log and exp, with no module name before them."
    )


def _bounded(function: Callable[..., Any], arguments: list[Any]) -> Any:
    """Apply the function, in floating point wherever exact numbers could grow without limit."""
    if function not in (operator.add, operator.sub, operator.mul, operator.truediv, operator.neg):
        arguments = [
            sp.Float(each, 18) if each.is_Rational and abs(each) > _MAX_EXACT_ARGUMENT else each
            for each in arguments
        ]
    result = function(*arguments)
    numbers = [each for each in result.atoms(sp.Rational, sp.Float) if each != 0]
    if any(not 0 < abs(float(each)) < math.inf for each in numbers):
        raise OverflowError("a number in it is too large or too small for floating point.")
    if result.is_number and not result.is_Atom and abs(complex(result)) == math.inf:
        raise OverflowError("a number in it is too large for floating point.")
    large = [each for each in numbers if each.is_Rational and max(abs(each.p), each.q) > _MAX_EXACT]
    return result.xreplace({each: sp.Float(each, 18) for each in large})
