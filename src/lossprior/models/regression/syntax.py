"""Read a formula's right side into terms. Every token takes effect, or is refused."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, Self

from lossprior.errors import InputError
from lossprior.models import formulaic_calls
from lossprior.models.expressions import (
    LETTER,
    QUOTED,
    Expression,
    checked,
    expression,
    function_in,
    of_column,
    tree_of,
)
from lossprior.models.formulaic_calls import Product
from lossprior.models.hierarchy.terms import pieces_of, split_formula
from lossprior.models.regression.outcome import read_outcome

MAX_LENGTH = 20_000
MAX_COEFFICIENTS = 2000
MAX_BRACKETS = 50
ANY_COLUMNS = ("",)  # What a dot stands for until there are rows.

_TOKEN = re.compile(rf"\s*({QUOTED}|{LETTER}+(?:\s*\()?|\*\*|%in%|\S)")
_SHAPE = re.compile(r"(\(*w(\)|\^n)*([-+*/:%](?=.)|$))+")

Further = tuple[tuple[str, str], ...]
"""Each further parameter that follows a linear predictor, with its formula."""


class Term(str):
    """A product of factors, such as "arm:log(dose)", or "1" for the intercept."""

    factors: tuple[Expression, ...]

    @classmethod
    def of(cls, factors: Iterable[Expression]) -> Self:
        factors = tuple(factors)
        term = cls(":".join(each.text for each in factors) or "1")
        term.factors = factors
        return term


@dataclass(frozen=True)
class RightSide:
    """The terms, from the lowest order up; the offsets; and the columns taken from a dot."""

    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    removed: tuple[str, ...]


@lru_cache(maxsize=256)
def sides(formula: str) -> tuple[str | None, str]:
    """Return the text before the ~, if there is one, and the text after it."""
    if len(formula) > MAX_LENGTH:
        raise InputError(f"A formula may have {MAX_LENGTH:,} characters, not {len(formula):,}.")
    *left, right = pieces_of(formula, "~")[::2]
    if len(left) > 1:
        raise InputError(f"A formula has one ~, but got {formula!r:.200}.")
    return (left[0].strip() or None) if left else None, right


@lru_cache(maxsize=256)
def right_side(formula: str, dot: tuple[str, ...] = ()) -> tuple[Term, ...]:
    """Return the terms that make the matrix, from the lowest order up.

    Examples
    --------
    >>> right_side("y ~ a * log(b) + . + (1 | site)", ("y", "z"))
    ('1', 'a', 'log(b)', 'z', 'a:log(b)')
    """
    return parsed(formula, dot).terms


def has_dot(formula: str) -> bool:
    """Say whether the terms depend on which columns the data have."""
    return "" in used_columns(right_side(formula, ANY_COLUMNS))


def factors_of(terms: Iterable[Term]) -> tuple[Expression, ...]:
    """Return each factor of some terms once."""
    return tuple(dict.fromkeys(factor for term in terms for factor in term.factors))


def used_columns(terms: Iterable[Term]) -> tuple[str, ...]:
    """Return the columns that some terms use."""
    return tuple(dict.fromkeys(name for each in factors_of(terms) for name in each.variables))


@lru_cache(maxsize=256)
def parsed(formula: str, dot: tuple[str, ...] = ()) -> RightSide:
    """Return the right side without its group terms; a dot stands for any of `dot` but y's."""
    left = sides(formula)[0]
    taken = read_outcome(left).variables if left else ()
    reader = _Reader(tuple(name for name in dot if name not in taken))
    terms: dict[frozenset[str], Product] = {frozenset(): ()}
    offsets = []
    for sign, text in summands(sides(split_formula(formula)[0])[1]):
        if text in ("0", "1"):
            terms.pop(frozenset(), None)
            terms |= {frozenset(): ()} if (text == "1") == (sign == "+") else {}
        elif sign == "+" and (offset := _offset(text)):
            offsets.append(offset)
        else:
            products = reader.products(text)
            if sign == "-":
                reader.check("-", [list(terms.values()), products])
            for each in products:
                if sign == "-":
                    terms.pop(frozenset(each), None)
                else:
                    terms.setdefault(frozenset(each), each)
        _check_size(len(terms))
    if reader.has_dot and left is None:
        raise InputError(f"A dot has no meaning in the effects {formula!r:.200}. Name the columns.")
    found = tuple(
        Term.of(reader.factors[name] for name in each) for each in sorted(terms.values(), key=len)
    )
    return RightSide(found, tuple(offsets), tuple(reader.removed))


def further_formula(name: str, formula: Any) -> str:
    """Return the formula of a further parameter as "~ x", after refusing what it cannot hold."""
    if not isinstance(formula, str) or "~" not in formula:
        raise InputError(
            f"The predictor of {name} is a formula such as '~ x', not {formula!r:.60}."
        )
    left, right = sides(formula)
    where = f"The predictor of {name}, {formula!r:.200},"
    if left not in (None, name):
        raise InputError(f"{where} has {left} before its ~. Leave that out.")
    if split_formula(formula)[1]:
        raise InputError(f"{where} cannot have group effects. Write the groups as a factor.")
    if "." in tokens_of(right):
        raise InputError(f"{where} cannot have a dot. Name the columns.")
    found = parsed(text := f"~ {right.strip()}")
    if found.offsets:
        raise InputError(f"{where} cannot have an offset. Make it a term, with a coefficient.")
    if not found.terms:
        raise InputError(f"{where} has no terms. For a constant, write '~ 1'.")
    return text


def summands(right: str) -> list[tuple[str, str]]:
    """Return the pieces of a right side that are added or taken away, each with its sign."""
    pieces = [each.strip() for each in ("+", *pieces_of(right, "+-"))]
    pairs = list(zip(pieces[::2], pieces[1::2], strict=True))
    for count, (sign, text) in enumerate(pairs, 1):
        if not text and (sign == "-" or count == len(pairs) > 1):
            raise InputError(f"Cannot read {right.strip()!r:.200}: no term follows a {sign}.")
    return [(sign, text) for sign, text in pairs if text]


def _offset(text: str) -> Expression | None:
    if not re.match(r"offset\s*\(", text) or len(pieces_of(text, ":*/^%")) > 1:
        return None
    call = tree_of(text)
    if not isinstance(call, ast.Call) or function_in(call) != "offset":
        return None
    if len(call.args) != 1 or call.keywords:
        raise InputError(f"offset takes one argument, as in offset(log(t)), not {text!r}.")
    return checked(call.args[0])


def _check_size(n_terms: float) -> None:
    if n_terms > 50 * MAX_COEFFICIENTS:
        raise InputError(
            f"The formula expands to over {MAX_COEFFICIENTS:,} terms. Use fewer interactions."
        )


def tokens_of(text: str) -> list[str]:
    """Return the operators, brackets and factors in part of a right side. A call is one token."""
    tokens, start, depth = [], 0, 0
    for found in _TOKEN.finditer(text):
        token = found[1]
        if depth or token == "{" or (token[-1] == "(" and len(token) > 1):
            start = start if depth else found.start(1)
            depth += (token[-1] in "({") - (token in ")}")
            tokens += [] if depth else [text[start : found.end()]]
        else:
            tokens.append(token)
    if depth:
        raise InputError(f"Cannot read {text!r:.200}: a bracket is left open.")
    return tokens


def factor_of(token: str) -> Expression | None:
    """Return the column or the call that a token is, if it is either."""
    if token[0] == "{" and len(token) > 1:
        return expression(token[1:-1])
    if token[0] == "`" and len(token) > 2:
        return of_column(token[1:-1])
    if not re.match(LETTER, token) or re.fullmatch(r"[\d.]+", token):
        return None
    return expression(token) if token[-1] == ")" else of_column(token)


class _Reader:
    """Expands the pieces of one formula, whose factors it keeps under their text."""

    def __init__(self, dot: tuple[str, ...]) -> None:
        self.factors = {each.text: each for each in map(of_column, dot)}
        self.removed: list[str] = []
        self._dot: list[Product] = [(name,) for name in self.factors]
        self.has_dot = False

    def products(self, text: str) -> list[Product]:
        """Return the terms that some factors and operators make."""
        words, leaves, shape = list[str](), dict[str, list[Product]](), ""
        for token in tokens_of(text):
            if (factor := factor_of(token)) or token == ".":
                self.factors |= {factor.text: factor} if factor else {}
                self.has_dot |= not factor
                leaves[word := f"v{len(words)}"] = [(factor.text,)] if factor else self._dot
                token, shape = word, shape + "w"
            elif token.isdecimal() and shape.endswith("^") and 0 < int(token[:9]) < 10**8:
                token, shape = str(int(token)), shape + "n"
            else:
                shape += {"**": "^", "%in%": "%"}.get(token, token if token in "()+-*/:^" else "?")
            words.append(token)
        if shape == "w":
            return leaves["v0"]
        if shape.count("(") - len(re.findall(r"\)[^()]*\(", shape)) > MAX_BRACKETS:
            raise InputError(f"A formula's brackets may be {MAX_BRACKETS} deep.")
        if not _SHAPE.fullmatch(shape) or shape.count("(") != shape.count(")"):
            raise InputError(
                f"Cannot read {text!r:.200}. Terms are columns and calls, joined by + - * : / and "
                "**. Put arithmetic inside I(), as in I(x / 2), and a name with spaces or symbols "
                "in `back-quotes`. 0 and 1 stand alone, outside brackets."
            )
        return formulaic_calls.expanded(" ".join(words), leaves, self.check)

    def check(self, symbol: str, operands: list[list[Product]]) -> None:
        """Refuse an operation that would change nothing, or take too long."""
        left, right = operands
        is_open = any("``" in each for each in (*left, *right))  # It has a dot, and no rows yet.
        if symbol == "-":
            absent = set(map(frozenset, right)) - set(map(frozenset, left))
            names = [self.factors[min(each)].column if len(each) == 1 else None for each in absent]
            if self.has_dot and None not in names:
                self.removed += map(str, names)
            elif len(absent) == len(right) and not is_open:
                taken = " + ".join(map(":".join, right))
                raise InputError(
                    f"The formula takes away {taken}, which is not among its terms. Leave that "
                    "out, or for a difference write I(a - b)."
                )
        elif symbol in ("**", "^"):
            power = int(right[0][0])
            if len(left) == 1 and not is_open:
                base = ":".join(left[0])
                raise InputError(
                    f"In a formula, {base}{symbol}{power} means interactions, and is just {base}. "
                    f"For a power, write I({base}**{power})."
                )
            _check_size(max(len(left), 2.0) ** min(power, 20))
        elif symbol != "+":
            _check_size(prod(map(len, operands)))
            if len(left) == len(right) == 1 and not is_open and set(right[0]) <= set(left[0]):
                name = ":".join(right[0])
                raise InputError(
                    f"In a formula, {name} crossed with itself is just {name}. For a square, write "
                    f"I({name}**2)."
                )
