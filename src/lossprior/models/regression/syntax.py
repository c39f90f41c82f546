"""Check a formula's text. formulaic evaluates terms as Python, so each is read first."""

import ast
import re
from functools import lru_cache
from math import inf, prod
from typing import Any

from lossprior.errors import InputError, unknown, warn
from lossprior.models.hierarchy.terms import split_formula

MAX_LENGTH = 20_000
MAX_TERM_LENGTH = 1000
MAX_COEFFICIENTS = 2000
_MAX_BASIS = 100
INTERVAL = "interval(low, high) ~ x"

ELEMENTWISE = (
    *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square", "abs"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh"),
    *("sign", "floor", "ceil", "round", "minimum", "maximum", "power", "clip", "where"),
)
_BASES = ("bs", "cr", "cs", "cc", "poly")
_CODINGS = ("treatment", "SAS", "sum", "helmert", "diff", "poly")
FUNCTIONS = frozenset(
    {*ELEMENTWISE, *_BASES, "I", "C", "center", "scale", "standardize"}
    | {"Treatment", "Sum", "Helmert", "Diff", "Poly"}
    | {f"np.{name}" for name in ELEMENTWISE}
    | {f"contr.{name}" for name in _CODINGS}
)
_R_FUNCTIONS = {
    "offset": "Give an offset as Regression(..., offset='log(exposure)').",
    "Surv": "In place of Surv(time, status) ~ x, write time ~ x and give event='status'.",
    "cbind": "In place of cbind(k, n - k) ~ x, write k ~ x and give trials='n'.",
    "factor": "In place of factor(x), write C(x).",
    "as.factor": "In place of as.factor(x), write C(x).",
}
_KEYWORDS = frozenset(
    {"df", "degree", "knots", "include_intercept", "lower_bound", "upper_bound", "extrapolation"}
    | {"constraints", "raw", "center", "scale", "rescale", "ddof", "levels", "contrasts", "base"}
    | {"reference", "reverse", "backward", "scores"}
)
_OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
    *(ast.USub, ast.UAdd, ast.Invert, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
)


@lru_cache(maxsize=4096)
def variables_of(code: str) -> tuple[str, ...]:
    """Return the columns that a term uses, after checking all else in it against the allowed list.

    Examples
    --------
    >>> variables_of("log(`body mass` / height**2)")
    ('body mass', 'height')
    """
    if len(code) > MAX_TERM_LENGTH:
        raise InputError(f"A term may have {MAX_TERM_LENGTH} characters, not {len(code)}.")
    # Otherwise this reader and formulaic's could disagree on where a quoted part ends.
    if "\\" in code or "'''" in code or '"""' in code or "#" in re.sub(_QUOTED, "", code):
        raise InputError(f"The term {code!r} has a backslash, a # or triple quotes. Remove them.")
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if re.search("[`'\"]", match[0][1:-1]):
            raise InputError(f"The term {code!r} has quotes inside quotes. Rename that column.")
        if match[0][0] != "`":
            return match[0]
        quoted[key := f"_quoted_{len(quoted)}"] = match[0][1:-1]
        return f" {key} "

    try:
        names = _names(ast.parse(re.sub(_QUOTED, stand_in, code).strip(), mode="eval").body, code)
    except (SyntaxError, RecursionError, MemoryError):
        raise InputError(
            f"Cannot read the term {code!r}. Put a name with spaces or symbols in `back-quotes`."
        ) from None
    return tuple(dict.fromkeys(quoted.get(name, name) for name in names))


_QUOTED = r"`[^`]*`|'[^']*'|\"[^\"]*\""


def _names(node: ast.expr, code: str) -> list[str]:
    def within(*children: ast.expr) -> list[str]:
        return [name for child in children for name in _names(child, code)]

    match node:
        case ast.Constant(value=int() | float() | str() | None):
            return []
        case ast.Name(id=name) if not name.startswith("__"):
            return [name]
        case ast.Attribute() if ast.unparse(node) in ("np.pi", "np.e") or (
            ast.unparse(node).startswith("contr.") and ast.unparse(node) in FUNCTIONS
        ):
            return []
        case ast.List(elts=items) | ast.Tuple(elts=items) if not within(*items):
            return []
        case ast.UnaryOp(op=op, operand=operand) if isinstance(op, _OPERATORS):
            return within(operand)
        case ast.Compare(left=left, ops=[op], comparators=[right]) if isinstance(op, _OPERATORS):
            return within(left, right)
        case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _OPERATORS):
            names = within(left, right)
            is_huge = isinstance(op, ast.Pow) and not names and not _is_small_power(left, right)
            if _is_numeric(left) and _is_numeric(right) and not is_huge:
                return names
        case ast.BinOp(op=ast.BitXor()):
            raise InputError(f"In the term {code!r}, write a power with **, as in I(x**2).")
        case ast.Call(func=function, args=arguments, keywords=keywords):
            name = ast.unparse(function)
            if name == "interval":
                if keywords or [type(each) for each in arguments] != [ast.Name] * 2:
                    raise InputError(f"interval takes two columns, as in {INTERVAL}, not {code!r}.")
                return within(*arguments)
            if name in _R_FUNCTIONS:
                raise InputError(_R_FUNCTIONS[name])
            if name not in FUNCTIONS:
                listed = sorted(each for each in FUNCTIONS if not each.startswith("np."))
                raise unknown("allowed function", name, listed)
            if all(each.arg in _KEYWORDS for each in keywords):
                sizes = [each.value for each in keywords if each.arg in ("df", "degree")]
                for size in [*arguments[1:2], *arguments[3:4], *sizes] if name in _BASES else ():
                    if not _is_small(size):
                        raise InputError(
                            f"In {code!r}, df and degree are numbers up to {_MAX_BASIS}."
                        )
                if name == "C":  # A coding may be named without being called, as in C(g, Sum).
                    arguments = [*arguments[:1], *(a for a in arguments[1:] if not _is_coding(a))]
                return within(*arguments, *(k.value for k in keywords if not _is_coding(k.value)))
    raise InputError(
        f"{ast.unparse(node)!r} is not allowed in the term {code!r}. Use columns, numbers, "
        "arithmetic, comparisons and functions such as log, C and bs. Put a column name with a dot "
        "or a space in `back-quotes`."
    )


def _is_coding(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id in ("Treatment", "Sum", "Helmert", "Diff", "Poly")


def _is_small(node: ast.expr) -> bool:
    value = node.value if isinstance(node, ast.Constant) else ""
    return value is None or (isinstance(value, int | float) and value <= _MAX_BASIS)


def _is_small_power(base: ast.expr, exponent: ast.expr) -> bool:
    exponent = exponent.operand if isinstance(exponent, ast.UnaryOp) else exponent
    return isinstance(base, ast.Constant | ast.Attribute) and _is_small(exponent)


def _is_numeric(node: ast.expr) -> bool:
    """Say whether no text or list could come out, since multiplying those fills memory."""
    if isinstance(node, ast.Compare):
        return True
    if isinstance(node, ast.Call | ast.BinOp | ast.UnaryOp | ast.keyword):
        return all(_is_numeric(each) for each in ast.iter_child_nodes(node))  # type: ignore[arg-type]
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return not is_text and not isinstance(node, ast.List | ast.Tuple)


@lru_cache(maxsize=256)
def parsed(text: str, columns: tuple[str, ...] = ()) -> Any:
    """Return formulaic's checked formula, less group terms; a dot stands for `columns`."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if len(text) > MAX_LENGTH:
        raise InputError(f"A formula may have {MAX_LENGTH:,} characters, not {len(text):,}.")
    text = split_formula(text)[0]
    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)
    context = {"__formulaic_variables_available__": list(columns)}
    try:
        if _most_terms(parser.get_ast(text, context=context), len(columns)) > 50 * MAX_COEFFICIENTS:
            raise InputError(
                f"The formula expands to over {MAX_COEFFICIENTS:,} terms. Use fewer interactions."
            )
        formula = Formula(text, _parser=parser, _context=context)
    except InputError:
        raise
    except (FormulaicError, SyntaxError, RecursionError, ValueError, KeyError) as error:
        reason = str(error).split("\n")[0]
        raise InputError(f"Cannot read the formula {text!r:.200}: {reason}") from None
    for side in (formula.lhs, formula.rhs) if hasattr(formula, "lhs") else (formula,):
        factor_variables(side)
    return formula


def _most_terms(node: Any, n_columns: int) -> float:
    """Return a bound on the work of expanding a formula's tree."""
    if not hasattr(node, "operator"):
        return 1
    sizes = [_most_terms(argument, n_columns) for argument in node.args]
    symbol = node.operator.symbol
    if symbol in ("**", "^"):
        power = getattr(node.args[1], "token", "")
        base = getattr(node.args[0], "token", ".")
        if base != "." and power != "1":  # It would be crossed with itself, which changes nothing.
            warn(
                f"In a formula, {base}{symbol}{power} means interactions, and is just {base}. "
                f"For a power, write I({base}**{power or 2})."
            )
        return max(sizes[0], 2.0) ** min(int(power), 20) if power.isdigit() else inf
    if symbol in ("*", ":", "/", "in"):
        return prod(sizes) + (sum(sizes) if symbol != ":" else 0)
    return n_columns if symbol == "." else sum(sizes)


def factor_variables(terms: Any) -> dict[str, tuple[str, ...]]:
    """Return the columns that each factor of one side of a formula uses."""
    return {
        factor.expr: (factor.expr,)
        if factor.eval_method.value == "lookup"
        else variables_of(factor.expr)
        for term in terms
        for factor in term.factors
        if factor.eval_method.value != "literal"
    }
