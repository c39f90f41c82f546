"""A table of a row's information, for families whose formula for it is slow or is an integral.

It is filled a tile at a time, as points reach it. A tile is interpolated from Chebyshev points
(Trefethen 2013, Approximation Theory and Approximation Practice, chapter 8) onto a fine lattice.
It is good to about 1e-3, and 1e-2 at worst, which is inside the error of the draws that use it.
"""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from lossprior.models.regression.derivatives import pairs_of
from lossprior.numerics.arrays import Floats, floats

MOST_VARIABLES = 3  # With more, a tile would take megabytes.
_WIDTH, _N_TILES = 2.0, 26  # Along each variable, about 0. The outermost tiles are never filled.
_N_NODES = {2: 14, 3: 10}  # Along each variable, by their number.
_BITS = {2: 6, 3: 4}  # A tile has 2 to this power of cells along each.
_TOLERANCE = 5e-3  # Of a tile's last Chebyshev coefficients.
_UNFILLED = -1


def _along_each(matrix: Any, values: Floats, count: int) -> Floats:
    """Apply a matrix along each of the last `count` axes."""
    for _ in range(count):
        values = np.moveaxis(values @ matrix.T, -1, -count)
    return values


class Tabulated:
    """The information's upper triangle, as a function of `size` variables.

    It holds the logs of the diagonal and the correlations, which vary slowly. Tile 0 is NaN, and
    stands for every place where `exact` must be asked.
    """

    def __init__(self, exact: Callable[..., list[Any]], size: int) -> None:
        self._exact, self._size, self._pairs = exact, size, pairs_of(size)
        self._bits = _BITS[size]
        self._side = (1 << self._bits) + 1
        self._starts = np.pad(np.full([_N_TILES - 2] * size, _UNFILLED, np.int32), 1).ravel()
        probed = exact(*np.zeros((size, 1)))
        self._kept = [j for j, each in enumerate(probed) if np.ndim(each) or each != 0]
        self._tables = np.full((len(self._kept), self._side**size), np.nan, np.float32)
        self._used, self._lock = self._side**size, Lock()

    @np.errstate(all="ignore")
    def _fill(self, tiles: Any) -> None:
        size, count = self._size, _N_NODES[self._size]
        nodes = chebyshev.chebpts1(count)
        corners = np.array(np.unravel_index(tiles, [_N_TILES] * size)) - _N_TILES / 2
        within = (nodes[np.indices([count] * size)] + 1) / 2
        at = _WIDTH * (corners.reshape(size, -1, *[1] * size) + within[:, None])
        found = dict(zip(self._pairs, np.broadcast_arrays(*self._exact(*at), at[0]), strict=False))
        smooth = [
            np.log(entry) if j == k else entry / np.sqrt(found[j, j]) / np.sqrt(found[k, k])
            for (j, k), entry in found.items()
        ]
        to_series = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
        series = _along_each(to_series, np.array(smooth)[self._kept], size)
        is_last = np.indices([count] * size).max(0) == count - 1
        is_sound = (np.abs(series[:, :, is_last]) < _TOLERANCE).all((0, 2))
        lattice = chebyshev.chebvander(np.linspace(-1, 1, self._side), count - 1)
        values = _along_each(lattice, series[:, is_sound], size).reshape(len(series), -1)
        stop = self._used + values.shape[1]
        if stop > self._tables.shape[1]:
            self._tables = np.pad(self._tables, ((0, 0), (0, stop)))
        self._tables[:, self._used : stop] = values
        self._starts[tiles] = is_sound * (self._used + (is_sound.cumsum() - 1) * self._side**size)
        self._used = stop

    def _cells(self, variables: tuple[Any, ...]) -> tuple[Any, list[Any]]:
        """Return each point's lowest corner in the tables, and its place within that cell."""
        tiles, corners, shares, n_cells = 0, 0, list[Any](), 1 << self._bits
        for each in variables[::-1]:  # The last have the fewest values.
            scaled = (each + _WIDTH * _N_TILES / 2) * (n_cells / _WIDTH)
            floors = np.floor(scaled)
            cells = floors.astype(np.int32).clip(0, _N_TILES * n_cells - 1)
            tiles = tiles + (cells >> self._bits) * _N_TILES ** len(shares)
            corners = corners + (cells & n_cells - 1) * self._side ** len(shares)
            shares.append(scaled - floors)
        if (starts := self._starts.take(tiles)).min() == _UNFILLED:
            with self._lock:
                if len(new := np.unique(np.extract(self._starts.take(tiles) == _UNFILLED, tiles))):
                    self._fill(new)
            starts = self._starts.take(tiles)
        return (starts + corners).astype(np.intp), shares

    def __call__(self, *variables: Any) -> list[Any]:
        corners, shares = self._cells(variables)
        found: dict[tuple[int, int], Any] = dict.fromkeys(self._pairs, 0.0)
        for place, table in zip(self._kept, self._tables, strict=True):
            # A plane through the nearest corners errs as little as all the corners do.
            value = base = table.take(corners)
            for axis, share in enumerate(shares):
                value = value + share * (table[self._side**axis :].take(corners) - base)
            j, k = self._pairs[place]
            found[j, k] = np.exp(value) if j == k else value
        for j, k in (self._pairs[place] for place in self._kept):
            if j != k:
                found[j, k] = found[j, k] * np.sqrt(found[j, j] * found[k, k])
        if (outside := np.isnan(found[0, 0])).any():
            at = (floats(np.broadcast_to(each, outside.shape)[outside]) for each in variables)
            exact = self._exact(*at)
            for place in self._kept:
                found[self._pairs[place]][outside] = exact[place]
        return list(found.values())
