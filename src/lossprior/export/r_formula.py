"""A regression as a brms formula, with the names that R gives to its coefficients.

Where R would learn levels, centres or knots afresh, `prepare` makes a column with ours.
"""

import ast
import re
from collections.abc import Iterable
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from lossprior.export.r_terms import in_r, literal
from lossprior.models.evaluation import setting_of
from lossprior.models.expressions import (
    FACTORS,
    LEARNT,
    Expression,
    column_in,
    function_in,
    is_text,
)
from lossprior.models.regression.encoding import Encoding, key_of
from lossprior.models.regression.model import Regression
from lossprior.models.regression.products import FLAG, Column, Part
from lossprior.models.regression.syntax import MAX_COEFFICIENTS

_SPELLED = str.maketrans({"+": "P", "-": "M", "*": "MU", "/": "D", "^": "E", "=": "EQ", "$": "USD"})
_RESERVED = {
    *("if", "else", "repeat", "while", "function", "for", "in", "next", "break", "TRUE", "FALSE"),
    *("NULL", "NA", "Inf", "NaN", "Intercept", "intercept"),
}
_TO_FLAG = 'c(true = TRUE, yes = TRUE, "1" = TRUE, false = FALSE, no = FALSE, "0" = FALSE)'


def cleaned(name: str) -> str:
    """Return what brms makes of a column's name in R's model matrix."""
    return re.sub(r"[ ()\[\],\"'?]", "", name).translate(_SPELLED)


def _given(name: str) -> str:
    return f"given[[{literal(name)}]]"


class Side(NamedTuple):
    """Terms as R code, brms's name for each of our columns, and any columns that only R makes."""

    text: str
    names: list[str]
    spare: list[str]


class _Variable(NamedTuple):
    """A factor in R. `levels` and `contrasts` end its columns' names, when full and reduced."""

    text: str
    levels: dict[Any, str]
    contrasts: dict[Any, str] | None = None


class Script:
    """Collects the columns that `prepare` must make, while a model's parts are put into R."""

    def __init__(
        self, model: Regression, encodings: Iterable[Encoding], columns: list[str]
    ) -> None:
        self._model, self._columns = model, columns
        self._factors = {each for encoding in encodings for each in encoding.factors}
        self._flags = {name for encoding in encodings for name in encoding.flags}
        self._steps: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def prepare(self) -> list[str]:
        """Return the lines that define the function."""
        steps = [f"  {each}" for each in self._steps.values()]
        return ["prepare <- function(given) {", "  data <- given", *steps, "  data", "}"]

    def _made(self, wanted: str, code: str, is_own: bool = False) -> str:
        """Return the name of a new column, which may replace the user's `wanted` if `is_own`."""
        if code not in self._names:
            name = re.sub(r"\W|_(?=_|$)", ".", wanted)
            name = name if name[:1].isalpha() else f"X{name}"
            theirs = () if is_own and name == wanted else self._columns
            while name in (*_RESERVED, *self._steps, *theirs):
                name += "."
            self._names[code], self._steps[name] = name, f"data[[{literal(name)}]] <- {code}"
        return self._names[code]

    def column(self, name: str) -> str:
        """Return a name for a user's column that brms accepts."""
        if name in self._flags:
            return self._made(name, f"unname({_TO_FLAG}[tolower({_given(name)})])", is_own=True)
        is_valid = re.fullmatch(r"[^\W\d_](_?([^\W_]|\.))*", name)
        return name if is_valid and name not in _RESERVED else self._made(name, _given(name), True)

    def _inline(self, term: Expression) -> str:
        return in_r(term.tree, self.column)

    def _setting(self, value: Any, role: str) -> str:
        term = setting_of(str(value), dict.fromkeys(self._columns))
        if isinstance(value, str) and term.variables:
            return self._inline(term)
        number = self._inline(term) if isinstance(value, str) else literal(value)
        return number if role == "trials" else self._made(role, number)

    def outcome(self) -> str:
        """Return the left side, with its trials, se, censoring, truncation and weights."""
        model, left = self._model, self._model.left
        roles = {role: self._inline(each) for role, each in left.roles.items()}
        forms = {"event": "cens(1 - ({}))", "seen": "cens(({}) - 1)", "censored": "cens({})"}
        forms |= {"entry": "trunc(lb = {})", "weights": "weights({})"}
        more = [form.format(roles[role]) for role, form in forms.items() if role in roles]
        known = {"trials": model.family.fixed.get("trials", model.trials), "se": model.se}
        more += [f"{k}({self._setting(v, k)})" for k, v in known.items() if v is not None]
        y = left.values[0]
        if model.ends:
            low, high = map(_given, model.ends)
            is_left = f"is.na({low}) | {low} <= {literal(model.family.support.low)}"
            is_right = f"is.na({high}) | {high} == Inf"
            kind = f'ifelse({low} == {high}, "none", "interval")'
            kind = self._made(
                "censored", f'ifelse({is_right}, "right", ifelse({is_left}, "left", {kind}))'
            )
            more.append(
                f"cens({kind}, {self._made('upper', f'ifelse({is_right}, {low}, {high})')})"
            )
            text = self._made("lower", f"ifelse({is_left}, {high}, {low})")
        elif model.success is not None:
            text = self._made(
                "success", f"as.numeric({in_r(y.tree, _given)} == {literal(model.success)})"
            )
        else:
            text = self._term(y)
        return text + " | " * bool(more) + " + ".join(more)

    def offset(self) -> str:
        """Return the offset as a further term, if there is one."""
        value = self._model.offset
        return "" if value is None else f" + offset({self._setting(value, 'offset')})"

    def _term(self, factor: Expression) -> str:
        is_bare = isinstance(factor.tree, ast.Name | ast.Call)
        return self._inline(factor) if is_bare else f"I({self._inline(factor)})"

    def _variable(self, encoding: Encoding, factor: Expression) -> _Variable:
        key, tree = key_of(factor), factor.tree
        nodes = [each for each in ast.walk(tree) if isinstance(each, ast.expr)]
        if key not in encoding.levels:
            is_learnt = any(function_in(each) in LEARNT for each in nodes)
            # R prints a label in a name as it sees fit, unless it is plain.
            if is_learnt or any(is_text(e) and "\\" in in_r(e, str) for e in nodes):
                wanted = cleaned(in_r(tree, str))
                text = self._made(wanted, in_r(tree, _given, encoding.state))
            else:
                text = self._term(factor)
            if key in encoding.flags:
                return _Variable(text, {0: "FALSE", 1: "TRUE"}, {1: "TRUE"})
            count = len(encoding.bases.get(key, [""]))
            return _Variable(text, {j: str(j + 1) * (count > 1) for j in range(count)})
        levels, coding = encoding.used[key], encoding.part(factor, True).coding
        assert coding is not None
        labels = [each if isinstance(each, str) else _label(each) for each in levels]
        base = _base(coding)
        order = sorted(range(len(levels)), key=lambda j: j != base)
        x = in_r(tree, _given, encoding.state)
        x = f"as.character({x})" if isinstance(levels[0], str) else x
        code = (
            f"factor(match({x}, {literal([levels[j] for j in order])}), 1:{len(levels)}, "
            f"{literal([labels[j] for j in order])})"
        )
        contrasts: dict[Any, str] = {j: labels[j] for j in order[1:]}
        if base is None:
            ends = encoding.part(factor, True).labels
            contrasts = {(j,): e[1:-1] if e[1] in ".^" else str(j + 1) for j, e in enumerate(ends)}
            names = f"dimnames = list(NULL, {literal(list(contrasts.values()))})"
            matrix = f"matrix({literal(coding.T.ravel())}, {len(levels)}, {names})"
            code = f"C({code}, {matrix}, {len(ends)})"
        inner = (
            tree.args[0] if isinstance(tree, ast.Call) and function_in(tree) in FACTORS else tree
        )
        name = column_in(inner) if function_in(tree) in (None, "C") else None
        others = [n for each in self._factors - {factor} for n in each.variables]
        is_alone = name not in others and self._columns.count(name or "") == 1
        prefix = f"{function_in(tree)}" if function_in(tree) in FACTORS[1:] else ""
        wanted = name or cleaned(prefix + in_r(inner, str))
        text = self._made(wanted, code, factor.column is not None or is_alone)
        return _Variable(text, {j: labels[j] for j in order}, contrasts)

    def side(self, encoding: Encoding, may_have_spare: bool = True) -> Side:
        """Return R's own terms if they make all our columns, and else a term for each column."""
        variables = {each: self._variable(encoding, each) for each in encoding.factors}
        blocks = [tuple(part.factor for part in block) for block in encoding.products.blocks]
        terms = list({frozenset(each): each for each in blocks if each}.values())
        terms.sort(key=len)
        start = "1" if () in blocks else "0"
        theirs = _r_columns(terms, variables, start == "1")
        ours = [frozenset((p.factor, _place(p, j)) for p, j in each) for each in encoding.columns]
        spare = [name for key, name in theirs.items() if key not in set(ours)]
        is_distinct = len(set(theirs.values())) == len(theirs)
        if is_distinct and theirs.keys() >= set(ours) and (may_have_spare or not spare):
            texts = [":".join(variables[each].text for each in term) for term in terms]
            names = [theirs[each] for each in ours]
        else:
            texts = [self._product(each, variables) for each in encoding.columns if each]
            names, spare = ["Intercept"] * (start == "1") + texts, []
        return Side(" + ".join([start] * (start == "0" or not texts) + texts), names, spare)

    def _product(self, column: Column, variables: dict[Expression, _Variable]) -> str:
        pieces, name = [], []
        for part, j in column:
            variable, place = variables[part.factor], _place(part, j)
            if variable.contrasts is None:
                pieces.append(f"as.matrix({variable.text})[, {place + 1}]")
            else:
                assert part.coding is not None
                values = part.coding[list(variable.levels), j]
                pieces.append(f"{literal(values)}[{'1 + ' * (part.coding is FLAG)}{variable.text}]")
            name.append(variable.text + (variable.levels | (variable.contrasts or {}))[place])
        return self._made(cleaned(":".join(name)), f"with(data, {' * '.join(pieces)})")


def _label(level: Any) -> str:
    return str(level) if type(level) is int else literal(level)


def _base(coding: Any) -> int | None:
    """Return the reference level, if each of the others has a column that marks it."""
    base = int((~coding.any(1)).argmax())
    return base if np.array_equal(np.delete(np.eye(len(coding)), base, 1), coding) else None


def _place(part: Part, j: int) -> Any:
    """Return a column's place: among numbers or levels, or in a tuple, among other contrasts."""
    if part.coding is None:
        return j + part.is_reduced
    is_marking = not part.is_reduced or _base(part.coding) is not None
    return int(part.coding[:, j].argmax()) if is_marking else (j,)


def _r_columns(
    terms: list[tuple[Expression, ...]], variables: dict[Expression, _Variable], has_intercept: bool
) -> dict[frozenset[Any], str]:
    """Return the columns of R's model.matrix, by the rule in its help for terms.object."""
    order = list(dict.fromkeys(factor for term in terms for factor in term))
    columns: dict[frozenset[Any], str] = {frozenset(): "Intercept"} if has_intercept else {}
    is_spanned = has_intercept
    for count, term in enumerate(terms):
        choices = []
        for factor in sorted(term, key=order.index):
            variable, rest = variables[factor], set(term) - {factor}
            has_margin = not rest or any(rest <= set(each) for each in terms[:count])
            ends = variable.levels
            if variable.contrasts is not None and has_margin:
                ends, is_spanned = variable.contrasts if is_spanned else ends, True
            choices.append([((factor, j), variable.text + end) for j, end in ends.items()])
        if len(columns) + prod(map(len, choices)) > 2 * MAX_COEFFICIENTS:
            return {}
        for each in product(*choices):
            columns[frozenset(key for key, _ in each)] = cleaned(":".join(n for _, n in each))
    return columns
