"""Scattered values in a few dimensions, joined by a polyharmonic spline."""

import numpy as np

from lossprior.numerics.arrays import Floats

_CELLS = 2**15


class Polyharmonic:
    """A quadratic plus multiples of −r⁵ about each point (Duchon 1977), for several columns.

    It equals SciPy's quintic `RBFInterpolator`, and is several times quicker to evaluate.

    Examples
    --------
    >>> x = np.linspace(0, 3, 9)[:, None]
    >>> Polyharmonic(x, np.sin(x), 0.0)(np.array([[1.0]]), 0).round(3)
    array([0.842])
    """

    def __init__(self, points: Floats, values: Floats, smoothing: Floats | float) -> None:
        count, size = points.shape
        self._pairs = np.triu_indices(size + 1)
        self._distances = np.column_stack([np.ones(count), -2 * points, (points**2).sum(1)])
        terms = self._terms(points)
        system = np.zeros((len(terms),) * 2)
        system[:, :count], system[:count] = terms, terms.T
        system[range(count), range(count)] -= smoothing
        self._weights = np.linalg.solve(system, np.pad(values, ((0, len(terms) - count), (0, 0))))

    def _terms(self, points: Floats) -> Floats:
        powers = np.vstack([(points**2).sum(1), points.T, np.ones(len(points))])
        squares = np.abs(self._distances @ powers)
        terms = np.empty((len(squares) + len(self._pairs[0]), len(points)))
        np.multiply(squares**2, np.sqrt(squares), out=terms[: len(squares)])
        terms[len(squares) :] = powers[1:][self._pairs[0]] * powers[1:][self._pairs[1]]
        return terms

    def __call__(self, points: Floats, columns: int | slice) -> Floats:
        """Return some columns at rows of points."""
        weights, step = self._weights[:, columns], max(_CELLS // len(self._weights), 256)
        starts = range(0, len(points) or 1, step)
        return np.concatenate([self._terms(points[i : i + step]).T @ weights for i in starts])
