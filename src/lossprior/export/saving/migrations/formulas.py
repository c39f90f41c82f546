"""From version 1 to 2: a formula that was misread becomes the one that was fitted.

Version 1 gave a formula's text to formulaic, and evaluated its terms on pandas columns.
"""

import ast
import itertools
import re
from contextlib import suppress
from copy import deepcopy
from typing import Any

from lossprior.errors import InputError, warn
from lossprior.export.saving.entry import Json
from lossprior.export.saving.walk import objects_in
from lossprior.models import formulaic_calls
from lossprior.models.expressions import (
    ELEMENTWISE,
    LEARNT,
    column_in,
    function_in,
    of_column,
    tree_of,
)
from lossprior.models.hierarchy.terms import split_formula
from lossprior.models.regression.model import SETTINGS
from lossprior.models.regression.outcome import read_outcome
from lossprior.models.regression.syntax import right_side, sides

_KEEP_FLAGS = ("I", "abs", "minimum", "maximum", "clip", "where")


def from_version_1(prior: Json) -> None:
    """Rewrite the statement in place."""
    renamed: dict[int, _Reading] = {}
    everything = list(objects_in(prior))
    # Whatever has the wrong shape is left for the reader, which names the place of the fault.
    for each in everything:
        with suppress(InputError, AttributeError, LookupError, TypeError):
            if isinstance(each["regression"]["formula"], str):
                renamed[id(each)] = _migrated(each)
    for each in everything:
        if id(each.get("of")) in renamed and isinstance(each.get("name"), str):
            each["name"] = renamed[id(each["of"])].renamed(each["name"])


def _migrated(prior: Json) -> "_Reading":
    model, terms = prior["regression"], prior.get("terms", {})
    own = [model, *(prior.get(key) for key in ("data", "belief", "where"))]
    tables = [each["columns"] for part in own for each in objects_in(part) if "columns" in each]
    columns = {name: column["values"] for table in tables for name, column in table.items()}
    reading = _Reading(columns, terms)
    before = {key: model[key] for key in ("formula", *SETTINGS) if isinstance(model.get(key), str)}
    after = {
        key: reading.formula(text) if key == "formula" else reading.setting(text)
        for key, text in before.items()
    }
    for key, text in before.items():
        if after[key] != text:
            model[key] = after[key]
            terms.pop("coefficients", None)
            warn(
                f"The file's {key} {text!r} was fitted as {after[key]!r}, and is loaded as that. "
                + "".join(f"For a power, write I({x}**{k}). " for x, k in reading.powers)
                + "If that is not what you meant, correct it and fit the data again."
            )
    if "levels" in terms:
        kept = {k: v for k, v in terms["levels"].items() if k not in reading.spelt_out}
        terms["levels"] = {reading.keys.get(k, k): v for k, v in kept.items()}
    if "constants" in terms:
        terms["constants"] = _constants(terms["constants"], reading.learnt)
    for owner, key in ((prior["factor"], "distributions"), (prior, "effects")):
        if key in owner:
            owner[key] = {reading.renamed(name): value for name, value in owner[key].items()}
    return reading


def _constants(saved: Json, learnt: dict[str, str]) -> Json:
    """Return the constants by today's keys. Back-quoted names that looked alike shared theirs."""
    for old in saved:
        if len(sharing := [new for new, each in learnt.items() if each == old]) > 1:
            warn(
                f"In this file, {' and '.join(sharing)} were fitted with the same constants, "
                f"{saved[old]!r:.100}, and are loaded so. To give each its own, fit the data again."
            )
    kept = {key: value for key, value in saved.items() if key not in learnt.values()}
    return kept | {new: deepcopy(saved[old]) for new, old in learnt.items() if old in saved}


class _Reading(ast.NodeTransformer):
    """Spells out what version 1 made of some text.

    Attributes
    ----------
    keys, learnt
        Today's text of each factor by its old one; each transform's old key by today's.
    spelt_out
        The factors that have become one indicator for each level, wherever they stand.
    """

    def __init__(self, columns: dict[str, list[Any]], terms: Json) -> None:
        self._columns = {name: type(values[0]) for name, values in columns.items() if values}
        self._levels = terms.get("levels", {})
        self._coefficients = terms.get("coefficients", [])
        self.spelt_out: set[str] = set()
        self.keys: dict[str, str] = {}
        self.learnt: dict[str, str] = {}
        self.powers: list[tuple[str, str]] = []

    def renamed(self, name: str) -> str:
        """Return a parameter's name with today's spelling of its factors."""
        for pair in self.keys.items():
            old, new = (each.replace("`", "") for each in pair)
            name = new.join(re.split(rf"(?<![^:_,[]){re.escape(old)}(?![^:_,[\]])", name))
        return name

    def setting(self, text: str) -> str:
        """Return an offset, trials or se."""
        if text in self._columns or ("(" not in text and not re.search("[-+<>=]", text)):
            return text
        fitted = self._code(text)
        return text if fitted == ast.unparse(tree_of(text)) else fitted

    def formula(self, text: str) -> str:
        """Return the formula itself if it is read the same way today, and else what was fitted."""
        fixed, groups = split_formula(text)
        self.powers = re.findall(
            r"([\w.]+)\s*(?:\*\*|\^)\s*(\d+)", re.sub(r"\w\(.*?\)|\{.*?\}", "", text)
        )
        (outcome,), terms = self._sides(fixed, tuple(self._columns))
        left, is_same = ":".join(outcome), False
        with suppress(InputError):
            is_same = read_outcome(sides(fixed)[0] or "") == read_outcome(left)
        right = [
            self._right(fixed, terms),
            *(self._right(g.effects, *self._sides(g.effects)) for g in groups),
        ]
        if is_same and all(same for _, same in right):
            return text
        bars = ("|" * (2 - each.is_correlated) for each in groups)
        grouped = (
            f" + ({effects} {bar} {':'.join(of_column(name).text for name in each.columns)})"
            for (effects, _), bar, each in zip(right[1:], bars, groups, strict=True)
        )
        return f"{left} ~ {right[0][0]}{''.join(grouped)}"

    def _right(self, text: str, terms: list[list[str]]) -> tuple[str, bool]:
        spelt = [":".join(each) for each in terms if each]
        fitted = " + ".join(["0"] * ([] not in terms) + spelt) or "1"
        with suppress(InputError):
            return fitted, right_side(text, tuple(self._columns)) == right_side(fitted)
        return fitted, False

    def _sides(self, text: str, columns: tuple[str, ...] = ()) -> list[list[list[str]]]:
        read = formulaic_calls.own_reading(text, columns)
        spelt = [[each for term in side for each in self._terms(term)] for side in read]
        self.spelt_out -= {f[0] for side in read for t in side if not _is_scaled(t) for f in t}
        return spelt

    def _terms(self, factors: list[tuple[str, str]]) -> list[list[str]]:
        spelt = []
        for text, kind in factors:
            code = of_column(text).text if kind == "lookup" else self._code(text)
            if kind == "python":
                self.keys[text] = code
                code = code if function_in(tree_of(code)) else f"{{{code}}}"
            spelt += [code] * (code != "1")
        if not _is_scaled(factors):
            return [spelt]
        codes = [each.replace("{", "(").replace("}", ")") for each in spelt]
        texts = (each for each in factors if each[0] != "1")
        choices = [self._columns_of(*each, code) for each, code in zip(texts, codes, strict=True)]
        terms = []
        for column in itertools.product(*choices):
            old = ":".join(name for name, _ in column if name)
            if old in self._coefficients or all(len(each) == 1 for each in choices):
                # formulaic squared the number for each factor that kept all its levels.
                n_full = sum(bool(re.search(r"\[(?!T\.).*\]$", name)) for name, _ in column)
                parts = (
                    code if name else f"{float(code) ** 2**n_full:.17g}" for name, code in column
                )
                self.keys[old] = f"I({' * '.join(parts)})"
                terms.append([self.keys[old]])
        return terms

    def _columns_of(self, text: str, kind: str, code: str) -> list[tuple[str, str]]:
        """Return the old name and today's code of each column that a factor may have had."""
        if text not in self._levels:
            return [(text * (kind != "literal"), code)]
        self.spelt_out.add(text)
        labels = re.sub(r"^C\((.*)\)$", r"\1", code)
        return [
            (f"{text}[{coding}{level}]", f"({labels} == {level!r})")
            for level in self._levels[text]
            for coding in ("", "T.")
        ]

    def _code(self, text: str) -> str:
        return ast.unparse(self.visit(tree_of(text)))

    def _is_flag(self, node: ast.expr) -> bool:
        match node:
            case ast.BinOp(left=left, op=ast.Mult() | ast.BitAnd() | ast.BitOr(), right=right):
                return self._is_flag(left) and self._is_flag(right)
            case ast.UnaryOp(operand=operand):
                return self._is_flag(operand)
            case ast.Call(args=arguments):
                name = str(function_in(node)).removeprefix("np.")
                return name in _KEEP_FLAGS and all(map(self._is_flag, arguments[name == "where" :]))
        return isinstance(node, ast.Compare) or self._kind(node) is bool

    def _kind(self, node: ast.expr) -> type | None:
        """Return the type of a constant or of a column's values."""
        return (
            type(node.value)
            if isinstance(node, ast.Constant)
            else self._columns.get(column_in(node) or "")
        )

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if self._is_flag(node.left) and self._is_flag(node.right) and isinstance(node.op, ast.Add):
            node.op = ast.BitOr()
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub) and self._is_flag(node.operand):
            node.op = ast.Invert()
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        kinds = set(map(self._kind, (node.left, *node.comparators)))
        if str in kinds and kinds - {str, None}:  # Text never equals a number.
            return ast.Constant(isinstance(node.ops[0], ast.NotEq))
        node.left, *node.comparators = (
            ast.Call(ast.Name("I"), [each], [])
            if isinstance(getattr(each, "op", None), ast.BitAnd | ast.BitOr)
            else each
            for each in (node.left, *node.comparators)
        )
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = str(function_in(node)).removeprefix("np.")
        old = re.sub(r"`([^`]*)`", _as_identifier, ast.unparse(node))
        if name in ELEMENTWISE:  # Further arguments were dropped.
            node.args = node.args[: 1 if name == "log" else ELEMENTWISE[name][1]]
        self.generic_visit(node)
        if (
            name == "C"
            and isinstance(product := node.args[0], ast.BinOp)
            and self._is_flag(product)
        ):
            product.op = ast.BitAnd() if isinstance(product.op, ast.Mult) else product.op
        if name in LEARNT:
            self.learnt[ast.unparse(node)] = old
        return node


def _is_scaled(factors: list[tuple[str, str]]) -> bool:
    """Say whether a term has a number among its factors, as 2:x has."""
    return any(kind == "literal" and text != "1" for text, kind in factors)


def _as_identifier(quoted: re.Match[str]) -> str:
    return re.sub(r"^(?=\d)|\W", "_", quoted[1])
