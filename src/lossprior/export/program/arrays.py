"""Run code on any library with NumPy's names: NumPy itself, JAX or PyTensor."""

import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import scipy.linalg
import sympy as sp
from scipy import special

from lossprior.export.program.code import Code
from lossprior.export.program.functions import COUNTER, NEGLIGIBLE, Definition, definition
from lossprior.symbolic import stable

_OPERATORS = {
    sp.Add: operator.add,
    sp.And: operator.and_,
    sp.Or: operator.or_,
    sp.StrictLessThan: operator.lt,
    sp.LessThan: operator.le,
    sp.StrictGreaterThan: operator.gt,
    sp.GreaterThan: operator.ge,
}
_RENAMED = {"Abs": "abs", "log_add": "logaddexp", "loggamma": "gammaln", "psi": "digamma"}
_RENAMED |= {name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "atan2")}
_RENAMED |= {name: f"arc{name[1:]}" for name in ("asinh", "acosh", "atanh")}
_RENAMED |= {"Equality": "equal", "Unequality": "not_equal"}


class Arrays:
    """Evaluation in NumPy. Another library overrides the attributes that differ.

    Attributes
    ----------
    modules
        Where to look, in order, for a function that has NumPy's or SciPy's name.
    """

    modules: Sequence[Any] = (stable, np, special, scipy.linalg)

    def call(self, name: str, *arguments: Any, **options: Any) -> Any:
        """Apply the library's function."""
        name = _RENAMED.get(name, name)
        module = next(each for each in self.modules if hasattr(each, name))
        return getattr(module, name)(*arguments, **options)

    def constant(self, values: Any) -> Any:
        """Return a float or a NumPy array in the library's form."""
        return np.asarray(values)

    def cholesky(self, matrix: Any) -> Any:
        """Return the lower triangle, or NaN if the matrix is not positive definite."""
        try:
            return np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return matrix * np.nan

    def by_group(self, terms: Any, codes: Any, count: int) -> Any:
        """Add up entries within groups."""
        return np.bincount(codes, terms, count)

    def solve(self, triangle: Any, right: Any) -> Any:
        """Divide by a lower triangle."""
        return self.call("solve_triangular", triangle, right, lower=True, check_finite=False)

    def run(self, code: Code, outputs: Sequence[sp.Expr], given: Mapping[Any, Any]) -> list[Any]:
        """Return the outputs' values, from those of the `given` symbols."""
        known = dict(given)
        for symbol in code.needed(outputs, given):
            if symbol in code.data:
                known[symbol] = self.constant(code.data[symbol])
                continue
            operation, arguments = code.steps[symbol]
            if operation == "take":
                known[symbol] = known[arguments[0]][self._index(arguments[1], known)]
            else:
                values = [self._value(each, known) for each in arguments]
                known[symbol] = self._apply(operation, code.shapes[symbol], *values)
        return [self._value(each, known) for each in outputs]

    def _index(self, index: sp.Expr, known: dict[Any, Any]) -> Any:
        terms = index.as_coefficients_dict().items()
        return sum(int(weight) * (1 if term == 1 else known[term]) for term, weight in terms)

    def _apply(self, operation: str, shape: tuple[int, ...], first: Any, *rest: Any) -> Any:
        match operation:
            case "total":
                return first.sum()
            case "log_total":
                return self.call("logsumexp", first)
            case "join":
                return self.call(
                    "concatenate", [self.call("atleast_1d", e) for e in (first, *rest)]
                )
            case "by_group":
                return self.by_group(first, rest[0], shape[0])
            case "panel":
                return (first < rest[0]).sum()
            case "product":
                return first @ rest[0]
            case "gram":
                scaled = first * rest[0][..., None]
                return scaled.T @ scaled
            case "cholesky":
                return self.cholesky(first)
            case "solve":
                return self.solve(first, *rest)
            case "square" | "flatten":
                return first.reshape(shape)
        return first

    def _value(self, expression: Any, known: dict[Any, Any]) -> Any:
        if expression not in known:
            known[expression] = self._worked_out(expression, known)
        return known[expression]

    def _worked_out(self, node: Any, known: dict[Any, Any]) -> Any:
        if node.is_number:
            return self.constant(float(node))
        if isinstance(node, sp.Piecewise):
            return self._choice(node.args, known)
        if node.is_Mul:
            over = [each.base**-each.exp for each in node.args if _is_divisor(each)]
            above = [each for each in node.args if not _is_divisor(each)] or [sp.S.One]
            product = reduce(operator.mul, (self._value(each, known) for each in above))
            return reduce(operator.truediv, (self._value(each, known) for each in over), product)
        if node.is_Pow and node.exp.is_Integer:
            return self._value(node.base, known) ** int(node.exp)
        values = [self._value(each, known) for each in node.args]
        if type(node) in _OPERATORS or node.is_Pow:
            return reduce(_OPERATORS.get(type(node), operator.pow), values)
        if isinstance(node, sp.Not):
            return ~values[0]
        defined = None if node.is_Relational else definition(node)
        if defined is None:
            return self.call(type(node).__name__, *values)
        return self.call_defined(defined, values)

    def call_defined(self, defined: Definition, values: list[Any]) -> Any:
        """Apply a function that is written in the primitives."""
        if defined.n_terms:
            return self._log_sum(defined, values)
        return self._value(defined.body, dict(zip(defined.slots, values, strict=True)))

    def _masked(self, keep: Any, symbols: Any, known: dict[Any, Any]) -> dict[Any, Any]:
        """Return values that pass no gradient back, not even a NaN, from where `keep` is false."""
        one = self.constant(1.0)
        return {each: self.call("where", keep, known[each], one) for each in symbols}

    def _choice(self, pieces: Any, known: dict[Any, Any]) -> Any:
        (value, test), *rest = pieces
        if test == sp.true:
            return self._value(value, known)
        holds = self._value(test, known)
        other = sp.Piecewise(*rest, evaluate=False) if rest else sp.nan
        other = rest[0][0] if rest and rest[0][1] == sp.true else other
        yes, no = (
            self._value(
                each, known if each.is_Atom else self._masked(keep, each.free_symbols, known)
            )
            for each, keep in ((value, holds), (other, ~holds))
        )
        return self.call("where", holds, yes, no)

    def _log_sum(self, defined: Definition, values: list[Any]) -> Any:
        known = {slot: each[..., None] for slot, each in zip(defined.slots, values, strict=True)}
        counter = {COUNTER: self.constant(np.arange(float(defined.n_terms)))}
        lowest = self.constant(-np.inf)
        terms = self._value(defined.body, known | counter)
        top = self.call("where", terms < np.inf, terms, lowest).max(axis=-1, keepdims=True)
        matters = (terms >= top - NEGLIGIBLE) & (terms <= top)
        terms = self._value(defined.body, self._masked(matters, defined.slots, known) | counter)
        return self.call("logsumexp", self.call("where", matters, terms, lowest), axis=-1)


def _is_divisor(factor: sp.Expr) -> bool:
    return bool(factor.is_Pow and factor.exp.is_number and factor.exp < 0)
