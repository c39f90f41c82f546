"""One observation's Fisher information: declared, solved from the density, or integrated."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.family import Family
from lossprior.catalogue.kernels import kernels
from lossprior.catalogue.numerical import integrator
from lossprior.catalogue.symmetry import distinct_members, symmetry
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.domains import Coordinates, slope
from lossprior.symbolic.functions import in_plain_functions, trigamma_excess
from lossprior.symbolic.logs import stabilise
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.statistics import split

_MOST_BIAS = 1e-6  # A score that has cancelled to noise gives itself away by not averaging 0.
_ROUNDING = 1e-19  # With less than this share of its variance left, a score has under six digits.
_FAR = 4.0  # From an ordinary member, in a coordinate.


class Information:
    """The information of a family, in its stated parameters or in their coordinates.

    With `apart`, a composite has its parts' information and its added chances', as if each had a
    row of its own, and 1 for a threshold. Beside an atom, that is the truth but for a weight.
    """

    def __init__(self, family: Family, apart: bool = False) -> None:
        self.family, self._apart = family, apart
        self._in_blocks = apart or family.declaration.atom is not None
        self.slopes = [
            slope(u, *domain.ends()) for u, domain in zip(family.u, family.domains, strict=True)
        ]

    @cached_property
    def scores(self) -> list[sp.Expr]:
        """The log-density's derivative by each stated parameter."""
        return [self.family.log_density.diff(each) for each in self.family.symbols]

    @cached_property
    def location(self) -> int | None:
        """The position of the parameter that shifts x or log x."""
        family, stated = self.family, self.family.declaration.location
        return family.names.index(stated) if stated in family.names else symmetry(family).location

    @cached_property
    @np.errstate(all="ignore")
    def jumps(self) -> tuple[int, ...]:
        """The parameters that move a jump in the density, at an end of the support or inside."""
        family, u = self.family, self.family.trial_points
        moving: set[sp.Symbol] = set()
        for end, bound, inward in zip(family.ends, family.bounds(u), (1, -1), strict=True):
            if end.has(*family.symbols) and not family.discrete:
                near, nearer = (
                    kernels(family).log_density(bound + inward * gap, u) for gap in (1e-6, 1e-12)
                )
                moving |= end.free_symbols if np.all(np.abs(nearer - near) < 1e-3) else set()
        if family.log_density.has(sp.Piecewise, sp.sign):
            found = integrator(family)
            for corner, x in zip(found.corners, found.corners_at(u), strict=True):
                below, above = (kernels(family).log_density(x + gap, u) for gap in (-1e-9, 1e-9))
                moving |= corner.free_symbols if np.any(np.abs(above - below) > 1e-5) else set()
        return tuple(j for j, each in enumerate(family.symbols) if each in moving)

    @cached_property
    @np.errstate(all="ignore")
    def threshold(self) -> int | None:
        """The position of a lower end that shifts x, if its information can be infinite.

        That is so where the density starts as a power of at most 1, but for a jump.
        """
        family, end = self.family, self.family.ends[0]
        if family.discrete or end not in family.symbols:
            return None
        j, points = family.symbols.index(end), np.array(family.trial_points)
        if j in self.jumps or family.log_density.subs(family.x, family.x + end).has(end):
            return None
        moves = np.delete(_FAR * np.eye(len(points)), j, 1)
        u = list(np.hstack([points, points[:, :1] + moves, points[:, :1] - moves]))
        near, nearer, nearest = (
            kernels(family).log_density(family.bounds(u)[0] + gap, u)
            for gap in (1e-8, 1e-10, 1e-12)
        )
        powers = np.array([near - nearer, nearer - nearest]) / np.log(100)
        return j if ((np.abs(powers[0] - powers[1]) < 0.01) & (powers[1] < 1)).any() else None

    @cached_property
    def matrix(self) -> sp.Matrix | None:
        """The information in the stated parameters, or None if there is no closed form."""
        family, declaration = self.family, self.family.declaration
        if self._in_blocks:
            return self._blocks()
        if declaration.information is None:
            return self._solved()
        pairs = combinations_with_replacement(declaration.parameters, 2)
        texts = dict(zip(map(frozenset, pairs), declaration.information, strict=True))
        return sp.Matrix(
            [
                [family.expression(texts[frozenset((a, b))]) for a in family.names]
                for b in family.names
            ]
        )

    def _blocks(self) -> sp.Matrix | None:
        family, recipe = self.family, self.family.declaration.recipe
        assert recipe is not None
        found = sp.diag(
            *(1 / (s * (1 - s)) if s.name in recipe.shares else 1 for s in family.symbols)
        )
        kept = 1 if self._apart else 1 - family.expression(recipe.shares[0])
        for part, places in (each for each in family.parts if each[1]):
            if (own := information(part, self._apart and bool(part.parts)).matrix) is None:
                return None
            names = {s: family.symbols[j] for s, j in zip(part.symbols, places, strict=True)}
            found[places[0], places[0]] = own.xreplace(names) * kept
        return found

    def _integrated_blocks(self, u: Coordinates) -> Floats:
        family, recipe, size = self.family, self.family.declaration.recipe, len(self.family.names)
        assert recipe is not None
        values = family.fixed | dict(zip(family.names, family.values(u), strict=True))
        found = np.zeros((*np.broadcast(*u).shape, size, size))
        for j, name in enumerate(family.names):
            found[..., j, j] = 0.25 / np.cosh(u[j] / 2) ** 2 if name in recipe.shares else 1.0
        kept = np.asarray(1.0 if self._apart else 1 - values[recipe.shares[0]])[..., None, None]
        for part, places in (each for each in family.parts if each[1]):
            own, span = (
                information(part, self._apart and bool(part.parts)),
                slice(places[0], places[-1] + 1),
            )
            found[..., span, span] = own.in_coordinates([*u[span], *u[size:]]) * kept
        return found

    @cached_property
    def _exponential_form(self) -> tuple[sp.Expr, list[sp.Expr]] | None:
        """The terms without x and each statistic's weight, for a full exponential family."""
        family, x = self.family, self.family.x
        if family.conditions or family.parts:
            return None
        terms = split(stabilise(family.log_density), x, expand_data=True)
        offset = in_plain_functions(terms.pop(sp.S.One, sp.S.Zero))
        if any(statistic.has(*family.symbols) for statistic in terms):
            return None
        weights = [in_plain_functions(each) for each in terms.values() if each.has(*family.symbols)]
        if len(weights) != len(family.symbols):
            return None
        return offset, weights

    @property
    def natural_parameters(self) -> list[sp.Expr] | None:
        """The weight of each sufficient statistic, or None outside a full exponential family."""
        return None if self._exponential_form is None else self._exponential_form[1]

    def _solved(self) -> sp.Matrix | None:
        """Solve an exponential family: the mean score is 0, which gives each statistic's mean."""
        if self._exponential_form is None:
            return None
        family, (offset, weights) = self.family, self._exponential_form
        means = [sp.Dummy() for _ in weights]
        mean_log_density = offset + sp.Add(*map(sp.Mul, weights, means))
        equations = [mean_log_density.diff(each) for each in family.symbols]
        system, right = sp.linear_eq_to_matrix(equations, means)
        determinant = sp.together(system.det(method="berkowitz"))
        if sp.cancel(determinant) == 0:
            return None
        solution = dict(zip(means, system.adjugate() * right / determinant, strict=True))
        hessian = sp.Matrix(equations).jacobian(family.symbols).xreplace(solution)
        return hessian.applyfunc(lambda entry: tidy(-entry))

    @cached_property
    def determinant(self) -> sp.Expr | None:
        """The determinant of `matrix`, in a form that does not cancel."""
        family, text = self.family, self.family.declaration.determinant
        if text and not family.fixed:
            return family.expression(text)
        return None if self.matrix is None else tidy(self.matrix.det(method="berkowitz"))

    @cached_property
    def _closed_form(self) -> Callable[..., Any] | None:
        if self.matrix is None:
            return None
        scaled = sp.diag(*self.slopes) * self.matrix * sp.diag(*self.slopes)
        return compiled([*self.family.u, *self.family.unset], list(map(self.family.stable, scaled)))

    def in_coordinates(self, u: Coordinates) -> Floats:
        """Return the information on the coordinates, as matrices on two last axes."""
        if self._closed_form is None:
            return self.integrated(u)
        entries = np.broadcast_arrays(*self._closed_form(*u), *u)[: -len(u)]
        size = len(self.family.names)
        return np.stack(entries, axis=-1).reshape(*entries[0].shape, size, size)

    def _weighted_scores(self, y: Floats, roots: Floats, columns: list[Floats]) -> list[Floats]:
        is_held = roots > 1e-20
        scores = integrator(self.family).scores(y, *columns)
        return [np.where(is_held, each * roots, 0.0) for each in scores]

    def log_pivots(self, u: Coordinates, order: list[int], rough: bool = False) -> Floats:
        """Return the log information on each parameter that those before it in `order` leave.

        The scores are made orthogonal node by node (modified Gram-Schmidt; Björck 1967). Near a
        simpler family, that keeps the digits which the matrix's determinant would cancel.
        """

        def reduce(y: Floats, log_weights: Floats, columns: list[Floats]) -> Floats:
            roots = np.exp(log_weights / 2)
            scores, pivots = self._weighted_scores(y, roots, columns), []
            earlier: list[Floats] = []
            for j in order:
                rest = scores[j]
                if j in self.jumps:
                    pivots.append(_dot(rest, roots) ** 2)
                    continue
                for each in earlier:
                    rest = rest - _dot(rest, each) * each
                left = _dot(rest, rest)
                earlier.append(rest / np.sqrt(left))
                is_sound = np.abs(_dot(earlier[-1], roots)) < (1e-2 if rough else _MOST_BIAS)
                is_sound &= left > _ROUNDING * _dot(scores[j], scores[j])
                pivots.append(np.where(is_sound, left, np.nan))
            return np.log(np.hstack(pivots))

        return integrator(self.family).integrate(reduce, u, len(order), rough)

    def integrated(self, u: Coordinates) -> Floats:
        """Return `in_coordinates` as the variance of the score, by quadrature."""
        if self._in_blocks:
            return self._integrated_blocks(u)
        size = len(self.family.names)

        def reduce(y: Floats, log_weights: Floats, columns: list[Floats]) -> Floats:
            roots = np.exp(log_weights / 2)
            scores = np.stack(self._weighted_scores(y, roots, columns), 1)
            matrices = scores @ scores.swapaxes(1, 2)
            for j in self.jumps:
                matrices[:, j, :] = matrices[:, :, j] = 0
                matrices[:, j, j] = (scores[:, j] * roots).sum(-1) ** 2
            bias = np.abs((scores * roots[:, None]).sum(-1)) / np.einsum("ijj->ij", matrices) ** 0.5
            matrices[~(np.delete(bias, self.jumps, axis=1) < _MOST_BIAS).all(-1)] = np.nan
            return matrices.reshape(len(roots), -1)

        members = distinct_members(self.family, u)
        values = integrator(self.family).integrate(reduce, members.u, size * size)
        stretch = self.stretches(members.log_unit)
        matrices = values.reshape(-1, size, size)[members.rows]
        return matrices * stretch[..., :, None] * stretch[..., None, :]

    def skewness(self, u: Coordinates) -> Floats:
        """Return I^jk E[l_i l_j l_k] for the scores l by the coordinates, on a last axis."""

        def reduce(y: Floats, log_weights: Floats, columns: list[Floats]) -> Floats:
            masses = np.exp(log_weights)[:, None]
            scores = np.stack(
                np.broadcast_arrays(*integrator(self.family).scores(y, *columns), y)[:-1], 1
            )
            scores = np.where(masses > 1e-60, scores, 0.0)
            sizes = np.sqrt((scores**2 * masses).sum(-1, keepdims=True))
            scores = scores / sizes
            matrices = np.nan_to_num((scores * masses) @ scores.swapaxes(1, 2))
            lengths = (scores * (np.linalg.pinv(matrices) @ scores)).sum(1, keepdims=True)
            return (scores * sizes * lengths * masses).sum(-1)

        return integrator(self.family).integrate(reduce, u, len(self.family.names))

    def stretches(self, log_unit: Any) -> Floats:
        """Return the derivative of each of a standard member's coordinates by the member's own."""
        powers = symmetry(self.family).powers or (0.0,) * len(self.family.names)
        stretches = [np.exp(-log_unit) if power is None else 1.0 for power in powers]
        return np.stack(np.broadcast_arrays(*stretches), axis=-1)


def _dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->i", first, second)[:, None]


def tidy(expression: sp.Expr) -> sp.Expr:
    """Return a ratio of polynomials in factors, with each trigamma's leading term cancelled."""
    exposed = expression.replace(
        lambda node: isinstance(node, sp.polygamma) and node.args[0] == 1,
        lambda node: 1 / node.args[1] + trigamma_excess(node.args[1]),
    )
    if exposed.has(sp.Float) or not exposed.has(sp.Add):
        return sp.factor_terms(sp.together(exposed))
    return sp.factor(exposed)


@lru_cache(maxsize=256)
def information(family: Family, apart: bool = False) -> Information:
    """Return the family's information, derived once."""
    return Information(family, apart)
