"""Straight-line code over scalars, vectors and matrices, whose formulas are SymPy expressions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import sympy as sp

from lossprior.symbolic.numpy_code import compiled

Operation = Literal[
    "formula",
    "total",
    "log_total",
    "join",
    "take",
    "by_group",
    "panel",
    "product",
    "gram",
    "cholesky",
    "solve",
    "square",
    "flatten",
]


class Step(NamedTuple):
    """How one symbol follows from earlier ones; see the method of `Code` that has this name."""

    operation: Operation
    arguments: tuple[sp.Expr, ...]


class Code:
    """Data and steps, in order. Each method adds one, and returns the symbol of its result."""

    def __init__(self) -> None:
        self.shapes: dict[sp.Symbol, tuple[int, ...]] = {}
        self.data: dict[sp.Symbol, Any] = {}
        self.steps: dict[sp.Symbol, Step] = {}
        self._known: dict[Any, sp.Symbol] = {}

    def symbol(self, hint: str, shape: tuple[int, ...] = ()) -> sp.Symbol:
        """Return a new symbol, whose value comes from outside unless a step is given to it."""
        symbol = sp.Symbol(f"{hint}_{len(self.shapes)}", real=True)
        self.shapes[symbol] = shape
        return symbol

    def shape(self, expression: sp.Expr) -> tuple[int, ...]:
        """Return the shape of an expression, which applies to vectors entry by entry."""
        return max((self.shapes[each] for each in expression.free_symbols), default=())

    def datum(self, values: Any, hint: str = "data") -> sp.Expr:
        """Return a symbol for an array of floats or of positions, or a number for a scalar."""
        array = np.asarray(values)
        if not array.ndim:
            return sp.Float(float(array))
        key = (array.shape, array.dtype, array.tobytes())
        if key not in self._known:
            self._known[key] = self.symbol(hint, array.shape)
            self.data[self._known[key]] = array
        return self._known[key]

    def _add(self, operation: Operation, shape: Any, hint: str, *arguments: sp.Expr) -> sp.Symbol:
        step = Step(operation, arguments)
        if step not in self._known:
            self._known[step] = self.symbol(hint, shape)
            self.steps[self._known[step]] = step
        return self._known[step]

    @np.errstate(all="ignore")
    def _precomputed(self, expression: sp.Expr) -> sp.Expr:
        """Return the expression with what depends on data alone worked out, in double precision."""
        symbols = sorted(expression.free_symbols, key=str)
        if expression.is_Atom or not symbols:
            return expression
        if isinstance(expression, sp.Expr) and all(each in self.data for each in symbols):
            return self.datum(compiled(symbols, expression)(*map(self.data.get, symbols)) + 0.0)
        return expression.func(*map(self._precomputed, expression.args))

    def formula(self, expression: Any, hint: str = "step") -> sp.Expr:
        """Name an expression."""
        expression = self._precomputed(sp.S(expression))
        if expression.is_Symbol or expression.is_number:
            return expression
        return self._add("formula", self.shape(expression), hint, expression)

    def total(self, terms: sp.Expr, in_logs: bool = False) -> sp.Expr:
        """Add up a vector's entries; with `in_logs`, the terms and the sum are logs."""
        terms = self._precomputed(terms)
        if terms in self.data:
            return self.datum((np.logaddexp if in_logs else np.add).reduce(self.data[terms]))
        if not self.shape(terms):
            return terms
        return self._add("log_total" if in_logs else "total", (), "sum", terms)

    def join(self, parts: Sequence[Any], hint: str = "joined") -> sp.Expr:
        """Put scalars and vectors end to end."""
        named = [self.formula(part) for part in parts]
        if len(named) == 1 and self.shape(named[0]):
            return named[0]
        length = sum((*self.shape(part), 1)[0] for part in named)
        return self._add("join", (length,), hint, *named)

    def take(self, array: sp.Expr, index: Any, hint: str = "entry") -> sp.Expr:
        """Pick an entry or a row, counting from 0, or a vector's entries at many positions."""
        if isinstance(index, range | np.ndarray):
            if np.array_equal(index, np.arange(self.shapes[array][0])):
                return array
            index = self.datum(np.asarray(index, dtype=np.int64), "positions")
        index = sp.S(index)
        return self._add("take", self.shape(index) + self.shapes[array][1:], hint, array, index)

    def by_group(self, terms: sp.Expr, codes: Any, count: int) -> sp.Symbol:
        """Add up a vector's entries within each of `count` groups, numbered from 0."""
        positions = self.datum(np.asarray(codes, dtype=np.int64), "positions")
        return self._add("by_group", (count,), "sums", self.formula(terms), positions)

    def panel(self, breaks: Any, x: sp.Expr) -> sp.Symbol:
        """Count the rising `breaks` that lie below the scalar x."""
        return self._add("panel", (), "panel", self.datum(breaks, "breaks"), self.formula(x))

    def product(self, matrix: Any, vector: sp.Expr, hint: str = "product") -> sp.Symbol:
        """Multiply a vector by a matrix of numbers."""
        left = self.datum(matrix, "matrix")
        return self._add("product", self.shapes[left][:1], hint, left, self.formula(vector))

    def gram(self, matrix: sp.Expr, scales: sp.Expr) -> sp.Symbol:
        """Multiply each row by its scale, and sum the rows' outer products."""
        size = self.shapes[matrix][1]
        return self._add("gram", (size, size), "gram", matrix, self.formula(scales))

    def cholesky(self, matrix: sp.Expr) -> sp.Symbol:
        """Factorise a positive definite matrix, giving the lower triangle."""
        return self._add("cholesky", self.shapes[matrix], "root", matrix)

    def solve(self, triangle: sp.Expr, right: sp.Expr) -> sp.Symbol:
        """Divide a vector or a matrix by a lower triangle, on the left."""
        return self._add("solve", self.shapes[right], "solved", triangle, right)

    def square(self, vector: sp.Expr) -> sp.Symbol:
        """Fill a square matrix, row by row."""
        size = round(self.shapes[vector][0] ** 0.5)
        return self._add("square", (size, size), "square", vector)

    def flatten(self, matrix: sp.Expr) -> sp.Symbol:
        """List a matrix's entries, row by row."""
        return self._add("flatten", (int(np.prod(self.shapes[matrix])),), "flat", matrix)

    def diagonal(self, matrix: sp.Expr) -> sp.Expr:
        """List a square matrix's diagonal."""
        size = self.shapes[matrix][0]
        return self.take(self.flatten(matrix), range(0, size * size, size + 1), "diagonal")

    def copied(
        self, source: "Code", outputs: Sequence[sp.Expr], given: Mapping[Any, sp.Expr]
    ) -> list[sp.Expr]:
        """Repeat the steps behind some outputs here, with new values for the `given` symbols."""
        renamed = dict(given)
        for symbol in source.needed(outputs, given):
            hint = symbol.name.rpartition("_")[0]
            if symbol in source.data:
                renamed[symbol] = self.datum(source.data[symbol], hint)
                continue
            operation, arguments = source.steps[symbol]
            arguments = tuple(each.xreplace(renamed) for each in arguments)
            renamed[symbol] = self._add(operation, source.shapes[symbol], hint, *arguments)
        return [each.xreplace(renamed) for each in outputs]

    def needed(self, outputs: Iterable[sp.Expr], given: Iterable[Any] = ()) -> list[sp.Symbol]:
        """Return the data and the steps behind the outputs, in order, stopping at `given`."""
        wanted, known = set().union(*(each.free_symbols for each in outputs)), set(given)
        for symbol, step in reversed(self.steps.items()):
            if symbol in wanted and symbol not in known:
                wanted.update(*(each.free_symbols for each in step.arguments))
        return [each for each in (*self.data, *self.steps) if each in wanted and each not in known]
