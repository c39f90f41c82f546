"""Piecewise quintics through known values, slopes and curvatures."""

import numpy as np
from numpy.typing import NDArray

from lossprior.numerics.arrays import Floats

_BLOCK = 16_384  # Points at a time, so that the temporaries stay in cache.


class Quintic:
    """The interpolant that matches a function and its first two derivatives at rising knots.

    Examples
    --------
    >>> x = np.array([0.0, 2.0])
    >>> float(Quintic(x, x**5, 5 * x**4, 20 * x**3)(np.array(1.5)))
    7.59375
    """

    def __init__(self, knots: Floats, values: Floats, slopes: Floats, curvatures: Floats) -> None:
        self.knots, self.values = knots, values
        width = np.diff(knots)
        slope, bend = slopes[:-1] * width, curvatures[:-1] * width * width / 2
        gap = np.diff(values) - slope - bend
        slope_gap = slopes[1:] * width - slope - 2 * bend
        bend_gap = curvatures[1:] * width * width / 2 - bend
        self._inverse_width = 1 / width
        self._coefficients = (
            6 * gap - 3 * slope_gap + bend_gap,
            -15 * gap + 7 * slope_gap - 2 * bend_gap,
            10 * gap - 4 * slope_gap + bend_gap,
            bend,
            slope,
            values[:-1],
        )
        # Even buckets find most points' piece without a search.
        self._buckets_a_unit = 8 * len(knots) / (knots[-1] - knots[0])
        borders = knots[0] + np.arange(8 * len(knots) + 2) / self._buckets_a_unit
        first = knots[1:-1].searchsorted(borders, "right")
        self._first_piece = np.where(np.diff(first) > 1, -1, first[:-1])
        self._piece_ends = np.append(knots[1:-1], np.inf)

    def _pieces(self, x: Floats) -> NDArray[np.intp]:
        with np.errstate(invalid="ignore"):  # NaN may take any bucket.
            bucket = ((x - self.knots[0]) * self._buckets_a_unit).astype(np.intp)
        piece = self._first_piece.take(bucket, mode="clip")
        crowded = np.flatnonzero(piece < 0)
        piece += x >= self._piece_ends.take(piece)
        piece[crowded] = self.knots[1:-1].searchsorted(x[crowded], "right")
        return piece

    def __call__(self, x: Floats) -> Floats:
        """Return the value at points between the first and the last knot."""
        flat = np.ravel(x)
        result = np.empty(flat.shape)
        for start in range(0, len(flat), _BLOCK):
            part = flat[start : start + _BLOCK]
            piece = self._pieces(part)
            t = (part - self.knots.take(piece)) * self._inverse_width.take(piece)
            total = self._coefficients[0].take(piece)
            for coefficient in self._coefficients[1:]:
                total *= t
                total += coefficient.take(piece)
            result[start : start + _BLOCK] = total
        return result.reshape(np.shape(x))
