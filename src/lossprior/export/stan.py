"""A prior as a Stan program."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import sympy as sp
from sympy.printing.str import StrPrinter

from lossprior.export.comments import commented
from lossprior.export.program.build import Finite, Program
from lossprior.export.program.code import Code
from lossprior.export.program.functions import NEGLIGIBLE, Definition, definition

MOST_INLINE_NUMBERS = 20_000

_RENAMED = {"Abs": "abs", "loggamma": "lgamma", "psi": "digamma"}
_RENAMED |= {"softplus": "log1p_exp", "log_add": "log_sum_exp"}
_OPERATIONS = {
    "product": "{0} * {1}",
    "gram": "crossprod(diag_pre_multiply({1}, {0}))",
    "cholesky": "cholesky_decompose({0})",
    "solve": "mdivide_left_tri_low({0}, {1})",
    "square": "to_matrix({0}, {size}, {size}, 0)",
    "flatten": "to_vector({0}')",
}
_RESERVED = frozenset(
    """
    array auto break cholesky_factor_corr cholesky_factor_cov column_stochastic_matrix complex
    complex_matrix complex_row_vector complex_vector continue corr_matrix cov_matrix data else
    export extern false fatal_error for functions generated get_lp if in int jacobian lower matrix
    model multiplier offset ordered parameters positive_ordered print profile quantities real
    reject repeat return row_stochastic_matrix row_vector simplex static struct sum_to_zero_matrix
    sum_to_zero_vector target then transformed true tuple typedef unit_vector until upper var
    vector void while candidate
    """.split()  # noqa: SIM905
)
_OWN = "lp_"  # Starts every name of the program's own, and none of the parameters'.


class StanProgram(str):
    """The text of a Stan program.

    Attributes
    ----------
    data
        What its data block reads; empty if the numbers are in the text.
    names
        Each parameter's name in Stan.
    """

    data: dict[str, Any]
    names: dict[str, str]

    @classmethod
    def of(cls, lines: Iterable[str], data: dict[str, Any], names: dict[str, str]) -> Self:
        """Return the program that has these lines."""
        program = cls("\n".join(lines) + "\n")
        program.data, program.names = data, names
        return program


def _number(value: float) -> str:
    if np.isfinite(value):
        return repr(value)
    return {np.inf: "positive_infinity()", -np.inf: "negative_infinity()"}.get(
        value, "not_a_number()"
    )


class _Printer(StrPrinter):
    """Prints scalar formulas, and collects the functions that they call."""

    def __init__(self) -> None:
        super().__init__({"order": "none"})
        self.functions: dict[Definition, str] = {}
        self.function_lines: list[str] = []

    def _print(self, expr: Any, **settings: Any) -> str:
        if isinstance(expr, sp.Expr) and expr.is_number:
            return _number(float(expr))
        if isinstance(expr, sp.Piecewise):
            text = "not_a_number()"
            for value, test in reversed(expr.args):
                piece = self._print(value)
                text = piece if test == sp.true else f"({self._print(test)} ? {piece} : {text})"
            return text if text.startswith("(") else f"({text})"
        if isinstance(expr, sp.And | sp.Or):
            joint = " && " if isinstance(expr, sp.And) else " || "
            return f"({joint.join(map(self._print, expr.args))})"
        if isinstance(expr, sp.Not):
            return f"!{self._print(expr.args[0])}"
        if isinstance(expr, sp.Rel):
            return f"({self._print(expr.lhs)} {expr.rel_op} {self._print(expr.rhs)})"
        if isinstance(expr, sp.Function | sp.Max | sp.Min):
            defined, name = definition(expr), type(expr).__name__
            name = self._defined(defined) if defined else _RENAMED.get(name, name)
            return f"{name}({', '.join(map(self._print, expr.args))})"
        return super()._print(expr, **settings)

    def _print_Pow(self, expr: sp.Pow, rational: bool = False) -> str:
        name = {2: "square", -1: "inv", sp.S.Half: "sqrt"}.get(expr.exp)
        base = self._print(expr.base)
        return f"{name}({base})" if name else f"pow({base}, {self._print(expr.exp)})"

    def shared(self, expression: sp.Expr) -> tuple[list[str], str]:
        """Return lines that name repeated parts, and the formula. Choices stay whole and lazy."""
        hidden = {each: sp.Dummy() for each in expression.atoms(sp.Piecewise)}
        shown = {dummy: each for each, dummy in hidden.items()}
        names = sp.numbered_symbols(f"{_OWN}t")
        parts, (rest,) = sp.cse(expression.xreplace(hidden), names, order="none")
        lines = [f"real {name} = {self._print(value.xreplace(shown))};" for name, value in parts]
        return lines, self._print(rest.xreplace(shown))

    def _defined(self, defined: Definition) -> str:
        if defined not in self.functions:
            lines, value = self.shared(defined.body)
            if defined.n_terms:
                loop = [
                    "real k = i - 1;",
                    *lines,
                    f"real term = {value};",
                    f"if (term < total - {NEGLIGIBLE}) break;",
                    "total = i == 1 ? term : log_sum_exp(total, term);",
                ]
                start = "real total = negative_infinity();"
                lines, value = [start, *_block(f"for (i in 1:{defined.n_terms})", loop)], "total"
            name = self.functions[defined] = f"{_OWN}{defined.name}_{len(self.functions)}"
            slots = ", ".join(f"real {each}" for each in defined.slots)
            self.function_lines += _block(f"real {name}({slots})", [*lines, f"return {value};"])
        return self.functions[defined]


def _block(head: str, lines: Iterable[str]) -> list[str]:
    inner = [f"  {line}" for line in lines]
    return [f"{head} {{".strip(), *inner, "}"] if inner else []


def _declared(name: Any, shape: tuple[int, ...], is_whole: bool = False) -> str:
    sizes = ", ".join(map(str, shape))
    if is_whole:
        return f"array[{sizes}] int {name}" if shape else f"int {name}"
    return f"{('real', f'vector[{sizes}]', f'matrix[{sizes}]')[len(shape)]} {name}"


def _literal(name: str, array: Any) -> list[str]:
    is_whole = array.dtype.kind == "i"
    text = "{" + ", ".join(map(_number, array.ravel("F").tolist())) + "}"
    if not is_whole:
        sizes = ", ".join(map(str, array.shape))
        text = f"to_vector({text})" if array.ndim == 1 else f"to_matrix({text}, {sizes})"
    line = f"{_declared(name, array.shape, is_whole)} = {text};"
    return textwrap.wrap(line, 96, subsequent_indent="  ", break_on_hyphens=False)


def _step(printer: _Printer, code: Code, symbol: sp.Symbol) -> list[str]:
    (operation, arguments), shape, name = (
        code.steps[symbol],
        code.shapes[symbol],
        _OWN + symbol.name,
    )
    start = _declared(name, shape, operation == "panel")

    def spelled(expression: sp.Expr, suffix: str = "") -> sp.Expr:
        names = {e: _OWN + e.name + suffix * bool(code.shapes[e]) for e in expression.free_symbols}
        return expression.xreplace({old: sp.Symbol(new, real=True) for old, new in names.items()})

    if operation in ("formula", "total", "log_total"):
        lines, value = printer.shared(spelled(arguments[0], f"[{_OWN}i]"))
        if not (rows := code.shape(arguments[0])):
            local = _block("", [*lines, f"{name} = {value};"])
            return [f"{start};", *local] if lines else [f"{start} = {value};"]
        terms = name if operation == "formula" else f"{name}_terms"
        loop = _block(f"for ({_OWN}i in 1:{rows[0]})", [*lines, f"{terms}[{_OWN}i] = {value};"])
        total = f"{start} = {'sum' if operation == 'total' else 'log_sum_exp'}({terms});"
        return [f"{_declared(terms, rows)};", *loop, *[total] * (operation != "formula")]
    if operation == "take":
        array, index = map(spelled, arguments)
        position = index if code.shape(arguments[1]) else index + 1
        turned = "'" * (len(code.shapes[arguments[0]]) == 2)
        return [f"{start} = {array}[{position}]{turned};"]
    texts = [printer.doprint(spelled(each)) for each in arguments]
    if operation == "panel":
        return [f"{start} = 0;", f"for ({_OWN}end in {texts[0]}) {name} += {_OWN}end < {texts[1]};"]
    if operation == "by_group":
        terms, codes = (f"{each}[{_OWN}i]" for each in texts)
        adding = f"for ({_OWN}i in 1:size({texts[1]})) {name}[{codes}] += {terms};"
        return [f"{start} = rep_vector(0, {shape[0]});", adding]
    if operation == "join":
        lines, place = [f"{start};"], 0
        for part, text in zip(arguments, texts, strict=True):
            first, place = place + 1, place + (*code.shape(part), 1)[0]
            lines.append(f"{name}[{first}{f':{place}' * bool(code.shape(part))}] = {text};")
        return lines
    return [f"{start} = {_OPERATIONS[operation].format(*texts, size=shape[0])};"]


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """Return a distinct Stan identifier for each name; one that is valid already keeps it."""
    given = list(names)
    found: dict[str, str] = {}
    for name in given:
        word = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:80]
        if not word[:1].isalpha() or word.startswith(_OWN):
            word = f"b_{word}".rstrip("_")
        word, count = (stem := word + "_" * (word in _RESERVED)), 1
        while word in found.values() or (word != name and word in given):
            count += 1
            word = f"{stem.rstrip('_')}_{count}"
        found[name] = word
    return found


def _heading(facts: Mapping[str, str], names: Mapping[str, str]) -> list[str]:
    renamed = [f"{new} is {old}" for old, new in names.items() if new != old]
    lines = ["A prior from lossprior.", *(f"{label}: {text}" for label, text in facts.items())]
    return commented("//", [*lines, *renamed])


def _finite(program: Finite) -> StanProgram:
    names, count = identifiers(program.names), len(program.weights)
    with np.errstate(divide="ignore"):
        weights = _literal(f"{_OWN}log_weights", np.log(program.weights))
    draws = [
        "// Stan has no discrete parameters. Add each candidate's log-likelihood to its entry.",
        f"vector[{count}] {_OWN}log_posterior = {_OWN}log_weights;",
        f"int candidate = categorical_rng(softmax({_OWN}log_posterior));",
        *(f"real {n} = {_OWN}candidates[candidate, {j}];" for j, n in enumerate(names.values(), 1)),
    ]
    lines = _block("transformed data", _literal(f"{_OWN}candidates", program.candidates) + weights)
    lines += _block("generated quantities", draws)
    return StanProgram.of(_heading(program.facts, names) + lines, {}, names)


def text(program: Program | Finite, inline: bool | None) -> StanProgram:
    """Return the program. Its numbers are in the text if `inline`, by default if they are few."""
    if isinstance(program, Finite):
        return _finite(program)
    chart, printer, names = program.chart, _Printer(), identifiers(program.outputs)
    code, target = chart.code, program.log_density + program.log_jacobian

    def steps(output: sp.Expr) -> list[str]:
        before, after = (
            [
                line
                for s in code.needed([each])
                if s in code.steps
                for line in _step(printer, code, s)
            ]
            for each in (program.point, output)
        )
        point = _declared(_OWN + chart.point.name, code.shapes[chart.point])
        return [*before, f"{point} = {_OWN}{program.point};", *after]

    used = code.needed([program.point, chart.values, target])
    data = {_OWN + each.name: code.data[each] for each in used if each in code.data}
    data = {name: array + 1 if array.dtype.kind == "i" else array for name, array in data.items()}
    if inline is None:
        inline = sum(array.size for array in data.values()) <= MOST_INLINE_NUMBERS
    declared, assigned = [], []
    for name, at in program.outputs.items():
        shape = () if isinstance(at, int) else (at.stop - at.start,)
        span = at + 1 if isinstance(at, int) else f"{at.start + 1}:{at.stop}"
        declared.append(f"{_declared(names[name], shape)};")
        assigned.append(f"{names[name]} = {_OWN}{chart.values}[{span}];")
    total = printer.doprint(
        target.xreplace({e: sp.Symbol(_OWN + e.name) for e in target.free_symbols})
    )
    model = [*_block("", [*steps(target), f"target += {total};"]), "// Add your likelihood here."]
    transformed = [*declared, *_block("", steps(chart.values) + assigned)]
    if inline:
        numbers = _block("transformed data", (x for each in data.items() for x in _literal(*each)))
    else:
        numbers = [f"{_declared(n, a.shape, a.dtype.kind == 'i')};" for n, a in data.items()]
        numbers = _block("data", numbers)
    lines = [
        *_heading(program.facts, names),
        *_block("functions", printer.function_lines),
        *numbers,
        *_block("parameters", [f"vector[{program.size}] {_OWN}{program.free};"]),
        *_block("transformed parameters", transformed),
        *_block("model", model),
    ]
    return StanProgram.of(lines, {} if inline else {n: a.tolist() for n, a in data.items()}, names)
