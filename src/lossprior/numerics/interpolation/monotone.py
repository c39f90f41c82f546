"""A smooth, strictly rising curve through given points, with a closed-form inverse."""

import numpy as np

from lossprior.numerics.arrays import Floats


class RisingCurve:
    """The rational quadratic spline of Gregory and Delbourgo, straight beyond its ends.

    Its slope is continuous and positive, and points on a line give that line. The slope at a
    knot is the harmonic mean of the chords beside it, which keeps the poles far from the curve.
    Better `slopes` may be given, and are held to within a factor of 2 of those. If `y` has
    several rows, a call at a flat array gives each one's heights.

    Examples
    --------
    >>> curve = RisingCurve(np.array([0.0, 1.0, 2.0]), np.array([0.0, 1.0, 10.0]))
    >>> curve(np.array([1.0, 3.0])), curve.inverse(np.array(10.0))
    (array([ 1., 19.]), np.float64(2.0))
    """

    def __init__(self, x: Floats, y: Floats, slopes: Floats | None = None) -> None:
        self.x, self.y = x, y
        width, rise = x[1:] - x[:-1], y[..., 1:] - y[..., :-1]
        chord = rise / width
        first, last = chord[..., :1], chord[..., -1:]
        slope = np.concatenate([first, 2 / (1 / chord[..., 1:] + 1 / chord[..., :-1]), last], -1)
        if slopes is not None:
            slope = np.clip(slopes, slope / 2, slope * 2)
        self._end_slopes = (first, last) if y.ndim > 1 else (first[0], last[0])
        start = slope[..., :-1] / chord
        self._pieces = pieces = np.empty((6, *rise.shape))
        pieces[0], pieces[1] = x[:-1], width
        pieces[2:] = y[..., :-1], rise, start, start + slope[..., 1:] / chord - 2

    def _piece(self, knots: Floats, at: Floats) -> tuple[Floats, Floats]:
        inside = np.minimum(np.maximum(at, knots[0]), knots[-1])
        return inside, self._pieces.take(knots[1:-1].searchsorted(inside, "right"), axis=-1)

    def __call__(self, x: Floats) -> Floats:
        """Return the curve's height."""
        inside, (left, width, base, rise, start, bend) = self._piece(self.x, x)
        t = (inside - left) / width
        hump = t * (1 - t)
        beyond = x - inside
        height = base + rise * (t * t + start * hump) / (1 + bend * hump)
        return height + beyond * np.where(beyond < 0, *self._end_slopes)

    def slope(self, x: Floats) -> Floats:
        """Return the curve's derivative."""
        inside, (left, width, _, rise, start, bend) = self._piece(self.x, x)
        t = (inside - left) / width
        hump = t * (1 - t)
        top = (bend + 2 - start) * t * t + 2 * hump + start * (1 - t) ** 2
        return rise / width * top / (1 + bend * hump) ** 2

    def inverse(self, y: Floats) -> Floats:
        """Return where the curve has the height `y`."""
        inside, (left, width, base, rise, start, bend) = self._piece(self.y, y)
        share = (inside - base) / rise
        linear = start - share * bend
        root = np.sqrt(np.maximum(linear**2 + 4 * (1 - linear) * share, 0))
        beyond = y - inside
        place = left + width * 2 * share / (linear + root)
        return place + beyond / np.where(beyond < 0, *self._end_slopes)
