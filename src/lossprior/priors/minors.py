"""Densities that are products of powers of minors of the information on a family's coordinates."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information, tidy
from lossprior.numerics.arrays import Floats
from lossprior.priors.derived import Form, closed_form, log_slopes, stated_slopes
from lossprior.symbolic.domains import Coordinates
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.parse import number

Positions = tuple[int, ...]
TOLERANCE = 2e-5  # Of a property that is tested at trial points, where information is integrated.
_STEP = 0.01


class Term(NamedTuple):
    """|det I[rows, columns]| ** power, with the parameters outside `free` held at an anchor."""

    rows: Positions
    columns: Positions
    power: float
    free: Positions


def without(size: int, *dropped: int) -> Positions:
    """Return the positions below `size` that are not dropped."""
    return tuple(j for j in range(size) if j not in dropped)


def _anchor(family: Family) -> list[float]:
    return [0.0] * len(family.names)


@lru_cache(maxsize=1024)
def _minor(family: Family, rows: Positions, columns: Positions) -> sp.Expr:
    derived, slopes = information(family), stated_slopes(family)
    assert derived.matrix is not None
    if len(rows) == len(slopes):
        stated = derived.determinant
    else:
        stated = tidy(derived.matrix.extract(list(rows), list(columns)).det(method="berkowitz"))
    return stated * sp.Mul(*(slopes[j] for j in rows + columns))


def _closed_product(family: Family, terms: Sequence[Term]) -> sp.Expr:
    anchor = family.values(_anchor(family))
    powers = [(slope, -1.0) for slope in stated_slopes(family)]
    for term in terms:
        held = {family.symbols[j]: number(anchor[j]) for j in without(len(anchor), *term.free)}
        powers.append((_minor(family, term.rows, term.columns).xreplace(held), term.power))
    return positive_product(family, powers)


def positive_product(family: Family, powers: Sequence[tuple[sp.Expr, float]]) -> sp.Expr:
    """Return a product of powers, less its constants, with each base turned positive."""
    ordinary = family.values([row[0] for row in family.trial_points])
    exponents: dict[sp.Expr, sp.Expr] = {}
    for product, power in powers:
        for factor in sp.Mul.make_args(sp.factor_terms(product)):
            if factor.has(*family.symbols):
                base, exponent = factor.as_base_exp()
                if not base.is_positive and compiled(family.symbols, base)(*ordinary) < 0:
                    base = -base
                exponents[base] = exponents.get(base, 0) + exponent * number(power)
    return sp.Mul(*(base**exponent for base, exponent in exponents.items()))


def _log_minor(matrices: Floats, rows: Positions, columns: Positions) -> Floats:
    roots = np.sqrt(np.einsum("...jj->...j", matrices))
    correlations = matrices / roots[..., :, None] / roots[..., None, :]
    volume = np.abs(np.linalg.det(correlations[..., list(rows), :][..., list(columns)]))
    # Below this, the determinant of the correlations is mostly quadrature error.
    log_volume = np.where(volume > 1e-9, np.log(volume), np.nan)
    return log_volume + np.log(roots[..., list(rows + columns)]).sum(-1)


def log_product(family: Family, terms: Iterable[Term], u: Coordinates) -> Any:
    """Return the log of the product, from the information's values."""
    total: Any = 0.0
    matrices, anchor = {}, _anchor(family)
    for term in terms:
        if term.rows:
            if term.free not in matrices:
                held = [u[j] if j in term.free else np.array(anchor[j]) for j in range(len(u))]
                matrices[term.free] = information(family).in_coordinates(held)
            total = total + term.power * _log_minor(matrices[term.free], term.rows, term.columns)
    return total


def product_form(family: Family, terms: Sequence[Term], note: str = "") -> Form:
    """Return the prior whose density on the coordinates is the product of the terms."""
    terms = [term for term in terms if term.rows]
    if information(family).matrix is not None:
        return closed_form(family, _closed_product(family, terms), note)
    return Form(lambda *u: log_product(family, terms, u) - log_slopes(family, u), None, note)


def crossed(family: Family, group: Positions) -> list[Floats]:
    """Return trial points, with the group's values down the rows and the rest along them."""
    points = [row[:, None] if j in group else row for j, row in enumerate(family.trial_points)]
    return list(np.broadcast_arrays(*points, np.zeros((len(points[0]),) * 2))[:-1])


def gradients(f: Callable[[Coordinates], Floats], u: Sequence[Floats]) -> Floats:
    """Return the derivatives of f by each coordinate, on a new first axis."""
    offsets, weights = np.array([-2, -1, 1, 2]) * _STEP, np.array([1, -8, 8, -1]) / (12 * _STEP)
    moves = np.eye(len(u))[:, :, None] * offsets
    values = f([each + move[..., None] for each, move in zip(u, moves, strict=True)])
    return np.tensordot(weights, values, (0, 1))
