"""A costly smooth function of one or two numbers, interpolated on tiles made when first needed."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from lossprior.numerics.arrays import Floats, distinct_rows

_WIDTH, _ORDER = 3.0, 14
_NODES = chebyshev.chebpts1(_ORDER)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER - 1))
_CENTRAL = 6.0  # In two dimensions, a tile farther out is made only for many points at once.
_TOLERANCE = 3e-7


class Tiled:
    """`function`, from points as rows to values; a rough tile is NaN, or if central is not used."""

    def __init__(self, function: Callable[[Floats], Floats]) -> None:
        self.function = function
        self._tiles: dict[tuple[float, ...], Floats | None] = {}

    def __call__(self, points: Floats) -> Floats:
        size = points.shape[1]
        result, direct = np.empty(len(points)), np.ones(len(points), dtype=bool)
        near = np.flatnonzero(np.abs(points).max(-1) < 100) if size < 3 else np.empty(0, int)
        centres = np.round(points[near] / _WIDTH) * _WIDTH
        keys = centres @ (1000.0 ** np.arange(size))
        order = keys.argsort(kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(near) else ():
            centre, rows = centres[group[0]], near[group]
            is_shared = size == 1 or np.abs(centre).max() <= _CENTRAL or len(rows) > 2 * _ORDER**2
            coefficients = self._tile(tuple(centre)) if is_shared else None
            if coefficients is not None:
                places = (points[rows] - centre).T * (2 / _WIDTH)
                first, *second = (chebyshev.chebvander(each, _ORDER - 1).T for each in places)
                values = coefficients.T @ first
                result[rows] = np.einsum("jk,jk->k", values, *second) if second else values
                direct[rows] = False
        if direct.any():
            distinct, inverse = distinct_rows(list(points[direct].T))
            result[direct] = self.function(np.transpose(distinct))[inverse]
        return result

    def _tile(self, centre: tuple[float, ...]) -> Floats | None:
        if centre not in self._tiles:
            axes = np.meshgrid(*(each + _NODES * _WIDTH / 2 for each in centre), indexing="ij")
            values = self.function(np.stack(axes, -1).reshape(-1, len(centre))).reshape(
                axes[0].shape
            )
            coefficients = _TO_COEFFICIENTS @ values
            if len(centre) == 2:
                coefficients = coefficients @ _TO_COEFFICIENTS.T
            highest = np.abs([coefficients[-1], coefficients.T[-1]]).max()
            is_smooth = highest < _TOLERANCE * np.exp(min(np.abs(centre).max() / 2, 8))
            if not is_smooth and np.abs(centre).max() > _WIDTH:
                coefficients = coefficients * np.nan  # Out here, roughness is rounding error.
            is_lost = np.abs(centre).max() > _WIDTH or np.isnan(values).all()
            self._tiles[centre] = coefficients if is_smooth or is_lost else None
        return self._tiles[centre]
