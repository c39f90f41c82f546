"""A function that has no closed form, as polynomials on panels that are refined until they fit."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations, pairwise, product
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.polynomial import chebyshev

from lossprior.errors import InputError
from lossprior.export.program.chart import coordinate_of
from lossprior.export.program.code import Code
from lossprior.export.program.functions import where
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.domains import Domain

_TOLERANCE = 2e-10
_N_NODES = (12, 12, 8)
_MOST_PANELS = (1500, 300, 200)
_SEEDS = ((0, 1, 2, 4, 8, 16, 32), (0, 2, 5, 10), (0, 2, 5))
_NARROWEST = 1e-10
_DEEPEST = 1e4  # A density of 0 is written as this far below the centre's, in logs.


class Axis(NamedTuple):
    """One argument: its symbol, a typical value, its limits, and any corners of the function.

    With a `unit`, the argument is a location, and the panels widen in proportion to its distance.
    """

    symbol: sp.Expr
    centre: float
    limits: Domain = Domain()
    corners: Sequence[float] = ()
    unit: float | None = None

    def value(self, y: Any) -> Any:
        """Return the argument at a position on the panels, which have their middle at 0."""
        if self.limits.is_line and self.unit:
            return self.centre + self.unit * np.sinh(y)
        return self.limits.value(y + self.limits.coordinate(self.centre))

    def position(self, value: Any) -> Any:
        """Invert `value`."""
        if self.limits.is_line and self.unit:
            return np.arcsinh((value - self.centre) / self.unit)
        return self.limits.coordinate(value) - self.limits.coordinate(self.centre)

    def written_position(self, code: Code) -> sp.Expr:
        """Return `position` as an expression."""
        if self.limits.is_line and self.unit:
            return code.formula(sp.asinh(code.formula(self.symbol - self.centre) / self.unit))
        middle = float(self.limits.coordinate(self.centre))
        return code.formula(coordinate_of(code, self.symbol, self.limits) - middle)


@np.errstate(all="ignore")
def interpolant(code: Code, function: Callable[[list[Any]], Any], axes: Sequence[Axis]) -> sp.Expr:
    """Return a log-density less its value at the centre, with separable arguments apart."""
    middle = [np.array([axis.centre]) for axis in axes]
    height = float(np.ravel(function(middle))[0])

    def along(group: Sequence[int]) -> Callable[..., Floats]:
        def moved(*positions: Floats) -> Floats:
            arguments = [each + 0 * positions[0] for each in middle]
            for j, y in zip(group, positions, strict=True):
                arguments[j] = axes[j].value(y)
            return function(arguments) - height + 0 * positions[0]

        return moved

    trials = np.array([[0.3, -0.7, 1.3, -1.9, 2.6], [0.5, 0.9, -1.1, -0.4, 2.2]])
    groups = [{j} for j in range(len(axes))]
    for i, j in combinations(range(len(axes)), 2):
        shared = along([i, j])(*trials) - along([i])(trials[0]) - along([j])(trials[1])
        if (np.abs(shared) > 1e-8).any():
            linked = [each for each in groups if each & {i, j}]
            groups = [each for each in groups if each not in linked] + [set().union(*linked)]

    total = sp.S.Zero
    for group in map(sorted, groups):
        if len(group) > len(_N_NODES):
            raise InputError(
                f"This prior has no closed form, and ties {len(group)} parameters together. An "
                f"export can interpolate {len(_N_NODES)}. Fix a parameter, or use to_arviz."
            )
        chosen = [axes[j] for j in group]
        rate = _rate_if_linear(along(group), chosen)
        if rate is None:
            total += _written(code, along(group), chosen)
        else:
            total += round(rate, 10) * (chosen[0].symbol - chosen[0].centre)
    return total


def _rate_if_linear(function: Callable[..., Floats], axes: Sequence[Axis]) -> float | None:
    if len(axes) > 1 or axes[0].corners:
        return None
    y = np.array([1.0, -9.0, -4.1, -0.6, 0.37, 2.3, 5.2, 9.0])
    values, gaps = function(y), axes[0].value(y) - axes[0].centre
    rate = float(values[0] / gaps[0])
    return rate if np.all(np.abs(values - rate * gaps) < 1e-9 * (1 + np.abs(values))) else None


def _first_breaks(function: Callable[..., Floats], axes: Sequence[Axis]) -> list[list[float]]:
    """Return breaks that reach out as far as the function can be computed, and its corners."""
    steps, breaks = np.array(_SEEDS[len(axes) - 1][1:], dtype=float), []
    for j, axis in enumerate(axes):
        own = {0.0}
        for side in (-steps, steps):
            values = function(*(side * (i == j) for i in range(len(axes))))
            own.update(side[: max(np.cumprod(np.abs(values) < _DEEPEST).sum() + 1, 1)].tolist())
        corners = axis.position(np.array(axis.corners, dtype=float))
        breaks.append(sorted({*own, *corners[np.isfinite(corners)].tolist()}))
    return breaks


def _fitted(function: Callable[..., Floats], axes: Sequence[Axis]) -> tuple[list[Floats], Floats]:
    """Return each axis's breaks, and the Chebyshev coefficients of each cell."""
    size = len(axes)
    nodes = chebyshev.chebpts1(_N_NODES[size - 1])
    to_series = np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1))
    grid = np.array(np.meshgrid(*[nodes] * size, indexing="ij")).reshape(size, 1, -1)
    breaks, series = _first_breaks(function, axes), dict[Any, Floats]()
    while True:
        cells = list(product(*map(pairwise, breaks)))
        new = [cell for cell in cells if cell not in series]
        if new:
            low, high = np.transpose(new, (2, 1, 0))[..., None]
            points = (low + high) / 2 + (high - low) / 2 * grid
            values = function(*points.reshape(size, -1)).reshape(-1, *[len(nodes)] * size)
            values = np.where(values == -inf, -_DEEPEST, values)
            for j in range(1, size + 1):
                values = np.moveaxis(np.tensordot(to_series, values, (1, j)), 0, j)
            series |= dict(zip(new, values, strict=True))
        if failed := [cell for cell in cells if not np.isfinite(series[cell]).all()]:
            _retreat(breaks, min(failed, key=lambda cell: np.abs(cell).sum()))
            continue
        splits: dict[tuple[int, float], float] = {}
        for cell, j in product(cells, range(size)):
            (low, high), terms = cell[j], np.abs(series[cell])
            # Far from the centre there is little mass, and the function's own noise grows.
            distance = np.hypot.reduce(np.abs(cell).min(1))
            allowed = (
                _TOLERANCE * (1 + terms.flat[0]) * (1 + (distance / 5) ** 4) * 30 ** (size - 1)
            )
            if not axes[j].limits.is_line:  # The argument's own rounding shows near a limit.
                allowed += 1e-14 * np.exp(max(-low, high))
            excess = terms.take([-2, -1], j).max() / allowed
            if excess > 1 and high - low > _NARROWEST:
                key = j, (low + high) / 2
                splits[key] = max(splits.get(key, 0), excess * (high - low) / (1 + distance) ** 4)
        count = len(cells)
        for j, middle in sorted(splits, key=splits.__getitem__, reverse=True):
            if prod(len(each) - 1 for each in breaks) < _MOST_PANELS[size - 1]:
                breaks[j] = sorted([*breaks[j], middle])
        if count == prod(len(each) - 1 for each in breaks):
            return list(map(np.array, breaks)), np.array([series[cell] for cell in cells])


def _retreat(breaks: list[list[float]], cell: Any) -> None:
    """Draw the box in, halfway across a cell in which the function cannot be computed."""
    j = int(np.abs(cell).max(1).argmax())
    near, far = sorted(cell[j], key=abs)
    if abs(far) < 0.1:
        raise InputError("This prior cannot be computed near its own centre, so it has no export.")
    edge = (near + far) / 2 if abs(far - near) > 0.1 * abs(far) else near
    breaks[j] = sorted({edge, *(y for y in breaks[j] if (y - edge) * far < 0)})


def _written(code: Code, function: Callable[..., Floats], axes: Sequence[Axis]) -> sp.Expr:
    breaks, series = _fitted(function, axes)
    size, n_nodes = len(axes), series.shape[1]
    cell, terms, beyond = sp.S.Zero, sp.S.One, sp.S.Zero
    for j, (axis, ends) in enumerate(zip(axes, breaks, strict=True)):
        y, first, last = axis.written_position(code), float(ends[0]), float(ends[-1])
        inside = code.formula(where(y < first, first, where(y > last, last, y)))
        panel = code.panel(ends[1:-1] if len(ends) > 2 else ends[1:], inside)
        middle = code.take(code.datum((ends[1:] + ends[:-1]) / 2, "middles"), panel)
        t = code.formula((inside - middle) / code.take(code.datum(np.diff(ends) / 2), panel))
        polynomials = reduce(
            lambda known, _: [*known, code.formula(2 * t * known[-1] - known[-2])],
            range(n_nodes - 2),
            [sp.S.One, t],
        )
        terms *= code.take(code.join(polynomials), np.indices([n_nodes] * size)[j].ravel())
        cell = cell * (len(ends) - 1) + panel
        # Outside the panels, the function goes on in a straight line.
        spots = np.array([0.98 * first, 0.99 * first, 0.98 * last, 0.99 * last])
        heights = function(*(spots * (i == j) for i in range(size)))
        left, right = np.nan_to_num(np.diff(heights)[::2] / np.diff(spots)[::2], posinf=0, neginf=0)
        beyond += (y - inside) * where(y < 0, float(left), float(right))
    table = code.datum(series.reshape(len(series), -1), "table")
    return code.total(code.take(table, cell, "series") * terms) + code.formula(beyond)
