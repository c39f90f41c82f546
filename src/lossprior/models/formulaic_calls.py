"""All that is asked of formulaic: the algebra of terms, contrasts and bases.

It evaluates none of a user's text. Two of its names here start with an underscore, and have no
other form: `_state`, which holds what a transform has learnt, and the key for the columns of a dot.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats

Product = tuple[str, ...]
_DOT = "__formulaic_variables_available__"


class Basis(NamedTuple):
    """Columns with the ends of their names, and whether they add up to a constant."""

    matrix: Floats
    labels: list[str]
    spans_intercept: bool = False


def expanded(
    text: str, leaves: dict[str, list[Product]], check: Callable[..., None]
) -> list[Product]:
    """Return the products that the operators make, where each word stands for its `leaves`.

    `check(symbol, operands)` sees each operation before it is done.
    """
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.types import Factor, OrderedSet, Term

    def products(terms: Any) -> list[Product]:
        return [tuple(factor.expr for factor in term.factors) for term in terms]

    def terms_of(node: Any) -> Any:
        if hasattr(node, "operator"):
            operands = list(map(terms_of, node.args))
            check(node.operator.symbol, list(map(products, operands)))
            return node.operator.to_terms(*operands)
        if node.token not in leaves:
            return node.to_terms()
        return OrderedSet(Term(map(Factor, each)) for each in leaves[node.token])

    try:
        return products(terms_of(DefaultFormulaParser(include_intercept=False).get_ast(text)))
    except (FormulaicError, RecursionError, TypeError):
        raise InputError("Cannot read the formula: a bracket is out of place.") from None


def own_reading(formula: str, columns: Sequence[str]) -> list[list[list[tuple[str, str]]]]:
    """Return each side's terms as formulaic itself reads them: each factor's text and its kind."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    try:
        whole: Any = Formula.from_spec(formula, context={_DOT: list(columns)})
    except (FormulaicError, SyntaxError, RecursionError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read the formula {formula!r:.200}: {error!s:.100}") from None
    return [
        [[(each.expr, each.eval_method.value) for each in term.factors] for term in side]
        for side in ((whole.lhs, whole.rhs) if hasattr(whole, "lhs") else (whole,))
    ]


def contrasts(name: str) -> Any:
    """Return the function that makes a coding, such as Sum or contr.treatment."""
    from formulaic.transforms import TRANSFORMS

    registry, _, member = name.partition(".")
    return getattr(TRANSFORMS[registry], member) if member else TRANSFORMS[name]


def coding(stated: Any, levels: Sequence[Any], is_reduced: bool) -> Basis:
    """Return a factor's columns, with a row for each level."""
    if stated is None:
        labels = [f"[{'T.' * is_reduced}{level}]" for level in levels[is_reduced:]]
        return Basis(np.eye(len(levels))[:, is_reduced:], labels)
    stated = contrasts("contr.custom")(stated) if isinstance(stated, list) else stated
    if not hasattr(stated, "get_coding_matrix"):
        raise ValueError(f"a coding is such as Sum or Treatment('b'), not {stated!r}")
    if len(levels) == 1 and is_reduced:
        return Basis(np.empty((1, 0)), [])
    table = stated.get_coding_matrix(list(levels), reduced_rank=is_reduced)
    form = stated.get_factor_format(levels, reduced_rank=is_reduced)
    fields = stated.get_coding_column_names(list(levels), reduced_rank=is_reduced)
    return Basis(table.to_numpy(np.float64), [form.format(name="", field=each) for each in fields])


def transformed(name: str, x: Any, arguments: list[Any], keywords: Any, state: Any) -> Any:
    """Return a column centred or scaled, or its `Basis`. An empty `state` is filled in."""
    from formulaic.transforms import TRANSFORMS

    if name == "bs":  # Later rows may lie beyond the first ones, which fixed the knots.
        keywords = {"extrapolation": "extend", **keywords}
    values = TRANSFORMS[name](x, *arguments, _state=state, **keywords)
    if isinstance(values, dict):  # Only a spline with its intercept has a column 0.
        matrix = np.array([values[key] for key in values]).T
        return Basis(matrix, [f"[{key}]" for key in values], 0 in values)
    matrix = np.asarray(values)
    if name != "poly":
        return matrix
    return Basis(matrix, [f"[{j + bool(state)}]" for j in range(matrix.shape[1])])
