"""Read an expression in columns, such as log(dose) or status == 'Failed', and check all of it."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from lossprior.errors import InputError, unknown

MAX_LENGTH, MAX_DEPTH = 1000, 200
_MAX_BASIS = 100

# The fewest and the most arguments of each.
ELEMENTWISE = {
    **dict.fromkeys(["log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt"], (1, 1)),
    **dict.fromkeys(["square", "abs", "sign", "floor", "ceil", "sin", "cos", "tan"], (1, 1)),
    **dict.fromkeys(["arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh"], (1, 1)),
    **dict.fromkeys(["minimum", "maximum", "power"], (2, 2)),
    **{"log": (1, 2), "round": (1, 2), "clip": (3, 3), "where": (3, 3), "I": (1, 1)},
    "arrhenius": (1, 1),
}
# arrhenius(°C) is 1/kT in 1/eV, so that its coefficient in a log life is the activation energy.
KELVIN_PER_EV, ZERO_CELSIUS = 11604.518, 273.15
BASES = ("bs", "cr", "cs", "cc", "poly")
LEARNT = (*BASES, "center", "scale", "standardize")
FACTORS = ("C", "factor", "as.factor")
CODINGS = (
    *("Treatment", "Sum", "Helmert", "Diff", "Poly"),
    *(f"contr.{name}" for name in ("treatment", "SAS", "sum", "helmert", "diff", "poly")),
)
_FUNCTIONS = (*ELEMENTWISE, *LEARNT, *FACTORS, *CODINGS)
_PLACES = {
    "offset": "is added as a term of its own, as in y ~ x + offset(log(exposure))",
    **dict.fromkeys(["Surv", "cbind", "interval"], "stands alone before the ~"),
}
_CONSTANTS = {"True": True, "TRUE": True, "False": False, "FALSE": False, "None": None}
_NUMBERS = ("np.pi", "np.e")
_KEYWORDS = frozenset(
    {"df", "degree", "knots", "include_intercept", "lower_bound", "upper_bound", "extrapolation"}
    | {"constraints", "raw", "center", "scale", "rescale", "ddof", "levels", "contrasts", "base"}
    | {"reference", "reverse", "backward", "scores"}
)
_OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
    *(ast.USub, ast.UAdd, ast.Invert, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
)
QUOTED = r"`[^`]*`|'[^']*'|\"[^\"]*\""
LETTER = r"(?:[\w.]|[^\x00-\x7f\s])"  # \w alone lacks the accents that combine with a letter.
_TOKEN = re.compile(rf"{QUOTED}|\.?\d[\d_.]*(?:[eE][-+]?\d+)?|(?!\.){LETTER}+|#")
_PLAIN = rf"([\d.]+([eE]\d*)?)?|{'|'.join(_CONSTANTS)}"  # A number, or part of one.
_COMPARISON = re.compile(r"(.+?)\s*(==?|!=)\s*([^'\"`=<>&|()]+)")


@dataclass(frozen=True)
class Expression:
    """`text` is the one spelling of `tree`, in which a name that needs back-quotes has them."""

    text: str
    tree: ast.expr = field(compare=False, repr=False)
    variables: tuple[str, ...] = field(compare=False, repr=False)

    @cached_property
    def column(self) -> str | None:
        """The column's name, if that is all there is."""
        return column_in(self.tree)

    @property
    def label(self) -> str:
        """What a user sees it called."""
        return self.text.replace("`", "")


def column_in(node: ast.AST) -> str | None:
    """Return the column that a node of a tree names, if it names one."""
    return node.id.strip("`") if isinstance(node, ast.Name) and node.id not in _NUMBERS else None


def function_in(node: ast.AST) -> str | None:
    """Return the function that a node of a tree calls, if it is a call."""
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def of_column(name: str) -> Expression:
    """Return the expression that is one column, whatever its name."""
    text = name if name.isidentifier() and name not in _CONSTANTS else f"`{name}`"
    return Expression(text, ast.Name(text), (name,))


def tree_of(code: str) -> ast.expr:
    """Return an unchecked tree. Python sees only stand-ins, so any word can name a column."""
    if len(code) > MAX_LENGTH:
        raise InputError(f"A term may have {MAX_LENGTH} characters, not {len(code)}.")
    names: dict[str, str] = {}

    def stand_in(found: re.Match[str]) -> str:
        token = found[0]
        if token == "#" or (token[0] != "`" and "\\" in token):
            raise InputError(f"The term {code!r} has a backslash or a #. Remove it.")
        if token in _CONSTANTS:
            return f" {_CONSTANTS[token]} "
        if token[0] in "'\".0123456789":
            return f" {token} "
        names[key := f"_{len(names)}"] = of_column(token[1:-1]).text if token[0] == "`" else token
        return f" {key} "

    try:
        tree = ast.parse(" ".join(_TOKEN.sub(stand_in, code).strip().splitlines()), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"Cannot read the term {code!r}. Put a name with spaces or symbols in `back-quotes`."
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        for node in level:
            if isinstance(node, ast.Name):
                node.id = names[node.id]
            elif isinstance(node, ast.keyword) and node.arg:
                node.arg = names[node.arg]
    if level:
        raise InputError(f"A term may be {MAX_DEPTH} operations deep. Make part of it a column.")
    return tree.body


def checked(tree: ast.expr) -> Expression:
    """Return a tree as an expression, after holding all of it to the allowed list."""
    if (name := column_in(tree)) is not None:
        return of_column(name)
    text = ast.unparse(tree)
    return Expression(text, tree, tuple(dict.fromkeys(_names(tree, text))))


@lru_cache(maxsize=4096)
def expression(code: str) -> Expression:
    """Return the checked expression that some text spells.

    Examples
    --------
    >>> expression("log(`body mass`/yield**2)").variables
    ('body mass', 'yield')
    """
    return checked(tree_of(code))


def setting(text: str, is_column: Callable[[str], bool]) -> Expression:
    """Return what a keyword such as `event` says. A label that it compares needs no quotes.

    Examples
    --------
    >>> setting("status=Worn out", {"status"}.__contains__).text
    "status == 'Worn out'"
    """
    if is_column(text) or not re.search(r"[(`+*/=<>&|~^-]|^[\d.]+$", text):
        return of_column(text)
    if (found := _COMPARISON.fullmatch(text.strip())) and is_column(name := found[1].strip("`")):
        other = found[3]
        parts = (each.strip() for each in re.split("[-+*/]", other))
        if is_column(other):
            other = of_column(other).text
        elif not all(is_column(each) or re.fullmatch(_PLAIN, each) for each in parts):
            other = f"'{other}'"
        text = f"{of_column(name).text} {found[2][0]}= {other}"
    return expression(text)


def _names(node: ast.expr, code: str) -> list[str]:
    def within(*children: ast.expr) -> list[str]:
        return [name for child in children for name in _names(child, code)]

    match node:
        case ast.Constant(value=int() | float() | str() | None):
            return []
        case ast.Name(id=name) if name[0] == "`" or ".__" not in f".{name}":
            return [] if name in _NUMBERS else [name.strip("`")]
        case ast.UnaryOp(op=op, operand=operand) if isinstance(op, _OPERATORS):
            return within(operand)
        case ast.Compare(left=left, ops=[op, *more], comparators=[right, *_]):
            joins = (getattr(each, "op", None) for each in (left, right))
            if more or any(isinstance(each, ast.BitAnd | ast.BitOr) for each in joins):
                raise InputError(
                    f"In {code!r}, put each comparison in brackets, as in (x > 1) & (x < 5)."
                )
            if isinstance(op, _OPERATORS):
                return within(left, right)
        case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _OPERATORS):
            names = _names(left, code) + _names(right, code)
            is_huge = isinstance(op, ast.Pow) and not names and not _is_small_power(left, right)
            if not (is_huge or is_text(left) or is_text(right)):
                return names
        case ast.BinOp(op=ast.BitXor()):
            raise InputError(f"In the term {code!r}, write a power with **, as in I(x**2).")
        case ast.Call():
            return within(*_operands(node, code))
    raise InputError(
        f"{ast.unparse(node)!r} is not allowed in the term {code!r}. Use columns, numbers, "
        "arithmetic, comparisons and functions such as log, C and bs. Put a column name with "
        "symbols or a space in `back-quotes`."
    )


def _operands(call: ast.Call, code: str) -> list[ast.expr]:
    """Return the arguments that may read columns, after checking the others."""
    written, keywords = ast.unparse(call.func), {each.arg: each.value for each in call.keywords}
    name = written.removeprefix("np.") if written[3:] in ELEMENTWISE else written
    if name in _PLACES:
        raise InputError(f"{name}(...) {_PLACES[name]}, and cannot be part of {code!r}.")
    if name not in _FUNCTIONS:
        raise unknown("allowed function", name, sorted(_FUNCTIONS))
    if name in ELEMENTWISE:
        fewest, most = (1, 1) if written == "np.log" else ELEMENTWISE[name]
        operands = [
            *call.args,
            *([keywords.pop("base")] if name == "log" and "base" in keywords else []),
        ]
        if keywords or not call.args or not fewest <= len(operands) <= most:
            count = f"{fewest} or {most}" if fewest < most else most
            raise InputError(
                f"In {code!r}, {written} takes {count} argument{'s' * (most > 1)}, without names."
            )
        if name == "round":
            _check_options(operands[1:], [], code)
        return operands
    if name in CODINGS or not call.args:
        raise InputError(f"In {code!r}, {name} lacks its column, as in C(g, Sum) or bs(x, df=4).")
    if name in FACTORS[1:] and len(call.args) > 1:
        raise InputError(f"In {code!r}, write {name}(g, levels=[...]), or C(g, Sum) for a coding.")
    sizes = [*call.args[1:2], *(call.args[3:4] if name == "bs" else ())]
    sizes += [keywords[key] for key in ("df", "degree") if key in keywords]
    if name in BASES and not all(map(_is_small, sizes)):
        raise InputError(f"In {code!r}, df and degree are numbers up to {_MAX_BASIS}.")
    _check_options(call.args[1:], call.keywords, code)
    return call.args[:1]


def _check_options(arguments: list[ast.expr], keywords: list[ast.keyword], code: str) -> None:
    for key in {each.arg for each in keywords} - _KEYWORDS:
        raise InputError(f"In {code!r}, no allowed function has the argument {key!r}.")
    for option in (*arguments, *(each.value for each in keywords)):
        if isinstance(option, ast.List | ast.Tuple):
            _check_options(option.elts, [], code)
        elif isinstance(option, ast.Call) and function_in(option) in (*CODINGS, "c"):
            _check_options(option.args, option.keywords, code)
        elif ast.unparse(option) not in CODINGS and (names := _names(option, code)):
            raise InputError(
                f"In {code!r}, only the first argument may be a column, not {names[0]!r}. Put a "
                "label in quotes."
            )


def is_text(node: ast.AST) -> bool:
    """Say whether a node of a tree is a label in quotes."""
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _is_small(node: ast.expr) -> bool:
    value = node.value if isinstance(node, ast.Constant) else ""
    return value is None or (isinstance(value, int | float) and value <= _MAX_BASIS)


def _is_small_power(base: ast.expr, exponent: ast.expr) -> bool:
    exponent = exponent.operand if isinstance(exponent, ast.UnaryOp) else exponent
    return isinstance(base, ast.Constant | ast.Name) and _is_small(exponent)
