"""SymPy expressions as NumPy functions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.special
import sympy as sp
from sympy.printing.numpy import SciPyPrinter

from lossprior.symbolic import stable
from lossprior.symbolic.functions import SPECIAL, Special


class _Printer(SciPyPrinter):
    def _print(self, expr: Any, **settings: Any) -> str:
        if isinstance(expr, Special | sp.loggamma):
            return f"{type(expr).__name__}({', '.join(map(self._print, expr.args))})"
        if isinstance(expr, sp.Rational) and expr.q != 1:
            return repr(float(expr))
        if isinstance(expr, sp.NumberSymbol):
            return repr(float(expr))
        return super()._print(expr, **settings)

    def _print_Piecewise(self, expr: sp.Piecewise) -> str:
        code = "numpy.nan"
        for value, test in reversed(expr.args):
            piece = self._print(value)
            code = piece if test == sp.true else f"numpy.where({self._print(test)},{piece},{code})"
        return f"({code})"

    def _print_Max(self, expr: sp.Expr, name: str = "maximum") -> str:
        *rest, code = map(self._print, expr.args)
        for argument in rest:
            code = f"numpy.{name}({argument}, {code})"
        return code

    def _print_Min(self, expr: sp.Expr) -> str:
        return self._print_Max(expr, "minimum")

    def _print_binomial(self, expr: sp.Expr) -> str:
        return f"scipy.special.binom({', '.join(map(self._print, expr.args))})"

    def _print_zeta(self, expr: sp.Expr) -> str:
        return f"scipy.special.zeta({', '.join(map(self._print, expr.args))})"

    def _print_DiracDelta(self, expr: sp.Expr) -> str:
        return "0.0"


def compiled(arguments: Sequence[sp.Symbol], expressions: Any) -> Callable[..., Any]:
    """Return a NumPy function of the arguments, for one expression or a list of them.

    The result broadcasts only over the arguments that its expression holds. No symbol's name
    reaches the generated code.
    """
    slots = [sp.Symbol(f"a{index}", **each.assumptions0) for index, each in enumerate(arguments)]
    renamed = dict(zip(arguments, slots, strict=True))
    many = isinstance(expressions, list)
    shared, results = sp.cse(
        [sp.S(each).xreplace(renamed) for each in (expressions if many else [expressions])],
        order="none",
    )
    printer = _Printer({"order": "none", "fully_qualified_modules": True})
    returned = ", ".join(map(printer.doprint, results))
    lines = [
        f"def function({', '.join(map(str, slots))}):",
        *(f"    {name} = {printer.doprint(value)}" for name, value in shared),
        f"    return [{returned}]" if many else f"    return {returned}",
    ]
    namespace: dict[str, Any] = {name: function.numeric for name, function in SPECIAL.items()}
    namespace |= {"numpy": np, "scipy": scipy, "loggamma": stable.log_gamma}
    exec("\n".join(lines), namespace)
    return namespace["function"]
