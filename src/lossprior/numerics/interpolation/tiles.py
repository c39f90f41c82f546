"""A costly function of a few numbers, interpolated from values found when first needed."""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from lossprior.numerics.arrays import Floats, distinct_rows

RowFunction = Callable[[Floats], Floats]
"""Maps points, as rows, to values; NaN where it fails."""

# The functions here straighten out far from 0, so the tiles can widen.
_EDGES = np.array([-29, -15, -7.5, -3, 0, 3, 7.5, 15, 29])
_ORDERS = {1: 16, 2: 12, 3: 9}
_MOST_CUTS = {1: 8, 2: 5, 3: 3}
_MOST_CUTS_AT_FAILURE = 2
_FAILED = 1e6  # In place of an error.
_LEFT = np.inf  # In place of a value that is left to the function, so that one call does them all.
_FEW = 64  # So few points cost less than the tiles that they might need.
_TOLERANCES = {1: 1e-6, 2: 1e-6, 3: 6e-6}  # Of the highest term kept; the next one is smaller.
_NOISE = 2e-5  # An error below this that halving does not lessen is the function's own.
_AT_ONCE = 4096


def directly(function: RowFunction, points: Floats) -> Floats:
    """Return the function's values, with each distinct point computed once."""
    distinct, inverse = distinct_rows(list(points.T))
    return function(np.transpose(distinct))[inverse]


class Tiled:
    """Chebyshev interpolation, which gives way to the function itself wherever it is not exact.

    Examples
    --------
    >>> kinked = Tiled(lambda points: np.abs(points[:, 0] - 0.7))
    >>> kinked(np.array([[0.69], [5.0]])).round(6)
    array([0.01, 4.3 ])
    """

    def __init__(self, function: RowFunction) -> None:
        self.function = function
        self._tiles: dict[int, _Tile] = {}

    def __call__(self, points: Floats) -> Floats:
        size = points.shape[1]
        if size not in _ORDERS or (size > 1 and len(points) <= _FEW):
            return directly(self.function, points)
        places = np.clip(_EDGES.searchsorted(points) - 1, 0, len(_EDGES) - 2)
        keys = (places @ len(_EDGES) ** np.arange(size)).astype(np.int16)
        order, result = keys.argsort(kind="stable"), np.empty(len(points))
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            key, place = int(keys[rows[0]]), places[rows[0]]
            if key not in self._tiles:
                self._tiles[key] = _Tile(self.function, _EDGES[place], _EDGES[place + 1])
            result[rows] = self._tiles[key](points[rows])
        if (is_left := result == _LEFT).any():
            result[is_left] = directly(self.function, points[is_left])
        return result


class _Tile:
    """A box, which is halved across its roughest axis until a polynomial fits."""

    def __init__(
        self, function: RowFunction, low: Floats, high: Floats, errors: tuple[float, ...] = ()
    ) -> None:
        self.function, self.low, self.high = function, low, high
        self.earlier_errors = errors
        self.middle, self.order = (low + high) / 2, _ORDERS[len(low)]
        self._n_asked = 0
        self._halves: dict[bool, _Tile] = {}

    @cached_property
    def _fit(self) -> tuple[Floats | None, Floats]:
        """The coefficients, or None if nothing can be computed here, and each axis's error."""
        size, nodes = len(self.low), chebyshev.chebpts1(self.order)
        axes = self.middle[:, None] + (self.high - self.middle)[:, None] * nodes
        points = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
        values = self.function(points.reshape(-1, size)).reshape(points.shape[:-1])
        failed = ~np.isfinite(values)
        if failed.any():
            changes = [np.diff(failed, axis=j).sum() + _FAILED for j in range(size)]
            return None if failed.all() else values, np.array(changes)
        inverse = np.linalg.inv(chebyshev.chebvander(nodes, self.order - 1))
        for _ in range(size):
            values = np.tensordot(values, inverse, (0, 1))
        # The last two terms, since a function that is even or odd lacks one of them.
        tops = [np.abs(np.moveaxis(values, j, 0)[-2:]).reshape(2, -1).max(1) for j in range(size)]
        return values, np.array([max(before / 8, last) for before, last in tops])

    def __call__(self, points: Floats) -> Floats:
        self._n_asked += len(points)
        if len(self.low) > 2 and self._n_asked < self.order**3 / 2:  # Not yet worth its cost.
            return np.full(len(points), _LEFT)
        coefficients, errors = self._fit
        if coefficients is None:
            return np.full(len(points), np.nan)
        error, cuts = errors.max(), len(self.earlier_errors)
        if error < _TOLERANCES[len(errors)] or (
            cuts and self.earlier_errors[-1] / 1.4 < error < _NOISE and len(errors) == 1
        ):
            blocks = (points[i : i + _AT_ONCE] for i in range(0, len(points), _AT_ONCE))
            return np.concatenate([self._polynomial(coefficients, each) for each in blocks])
        is_failing = error >= _FAILED and cuts >= _MOST_CUTS_AT_FAILURE
        if is_failing and len(errors) == 1 and abs(self.middle[0]) > _EDGES[-3]:
            return np.full(len(points), np.nan)  # This far out, the limiting slope serves.
        if is_failing or cuts == _MOST_CUTS[len(errors)]:
            return np.full(len(points), _LEFT)
        axis, result = int(errors.argmax()), np.empty(len(points))
        is_upper = points[:, axis] > self.middle[axis]
        for side, rows in ((False, ~is_upper), (True, is_upper)):
            if rows.any():
                result[rows] = self._half(axis, side)(points[rows])
        return result

    def _half(self, axis: int, is_upper: bool) -> "_Tile":
        if is_upper not in self._halves:
            ends = [self.low.copy(), self.high.copy()]
            ends[not is_upper][axis] = self.middle[axis]
            errors = (*self.earlier_errors, self._fit[1].max())
            self._halves[is_upper] = _Tile(self.function, ends[0], ends[1], errors)
        return self._halves[is_upper]

    def _polynomial(self, coefficients: Floats, points: Floats) -> Floats:
        places = (points - self.middle) / (self.high - self.middle)
        terms = np.moveaxis(chebyshev.chebvander(places.T, self.order - 1), -1, 1)
        values = coefficients.reshape(self.order, -1).T @ terms[0]
        for each in terms[1:]:
            values = np.einsum("jik,jk->ik", values.reshape(self.order, -1, len(points)), each)
        return values[0]


class Lattice:
    """A rough form in any dimension: linear on each of Kuhn's (1960) simplices of a lattice.

    Those have faces where two coordinates are equal, which is where such functions bend most.

    Examples
    --------
    >>> Lattice(lambda points: points.max(1), 2.0)(np.array([[0.5, -3, 0.7]]))
    array([0.7])
    """

    _BASE = 32  # More than the nodes along one axis.

    def __init__(self, function: RowFunction, spacing: float) -> None:
        self.function, self.spacing = function, spacing
        self._keys: Any = np.array([-1])
        self._values = np.array([np.nan])

    def __call__(self, points: Floats) -> Floats:
        size = points.shape[1]
        digits = self._BASE ** np.arange(size)
        places = np.ascontiguousarray(points.T) / self.spacing + self._BASE // 2
        corner = np.floor(places + 1e-9)
        parts, steps = list(places - corner), list(digits)
        for first, second in combinations(range(size), 2):  # Sorts far faster than `argsort`.
            swap = (parts[first] < parts[second]) * (steps[second] - steps[first])
            steps[first], steps[second] = steps[first] + swap, steps[second] - swap
            pair = parts[first], parts[second]
            parts[first], parts[second] = np.maximum(*pair), np.minimum(*pair)
        shares = -np.diff(parts, axis=0, prepend=1, append=0)
        keys = np.cumsum([digits @ corner.astype(int), *steps], axis=0)
        keys = np.where(shares > 1e-9, keys, keys[0])
        found = self._keys.searchsorted(keys, "right") - 1
        if len(new := np.unique(keys[self._keys[found] != keys])):
            nodes = (new[:, None] // digits % self._BASE - self._BASE // 2) * self.spacing
            at = self._keys.searchsorted(new)
            self._values = np.insert(self._values, at, self.function(nodes))
            self._keys = np.insert(self._keys, at, new)
            found = self._keys.searchsorted(keys)
        return np.einsum("ij,ij->j", self._values[found], shares)
