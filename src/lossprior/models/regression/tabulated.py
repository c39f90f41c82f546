"""A table of a row's information, for families whose formula for it is slow.

It is good to about 1e-4, which is far inside the error of the draws that use it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossprior.numerics.arrays import Floats

_ETA, _V = np.arange(-16, 24.1, 0.5), np.arange(-8, 16.1, 0.5)
_FINER = 12


class Tabulated:
    """The entries (on eta, across, on v) of a family with one own parameter, by interpolation."""

    def __init__(self, exact: Callable[..., list[Any]]) -> None:
        from scipy.interpolate import make_interp_spline

        self._exact = exact
        on_eta, across, on_v = np.broadcast_arrays(*exact(_ETA, _V[:, None]))
        smooth = np.array([np.log(on_eta), across / np.sqrt(on_eta * on_v), np.log(on_v)])
        self.is_usable = bool(np.isfinite(smooth).all())
        for axis, knots in ((1, _V), (2, _ETA)) if self.is_usable else ():
            fine = np.linspace(knots[0], knots[-1], (len(knots) - 1) * _FINER + 1)
            smooth = make_interp_spline(knots, smooth, k=5, axis=axis)(fine)
        self._shape = smooth.shape[1:]
        self._tables = [
            np.ascontiguousarray(each).ravel() if each.any() else None for each in smooth
        ]

    def __call__(self, eta: Floats, v: Floats) -> list[Any]:
        (height, width), scale = self._shape, _FINER / 0.5
        x, y = (eta - _ETA[0]) * scale, (v - _V[0]) * scale
        outside = ~((x >= 0) & (x < width - 1) & ((y >= 0) & (y < height - 1)))
        column, row = x.astype(np.intp).clip(0, width - 2), y.astype(np.intp).clip(0, height - 2)
        corner, x, y = row * width + column, x - column, y - row

        def looked_up(table: Floats) -> Floats:
            base = table.take(corner)  # A plane through three corners errs as little as four do.
            return (
                base + x * (table[1:].take(corner) - base) + y * (table[width:].take(corner) - base)
            )

        first, correlation, last = (
            0.0 if each is None else looked_up(each) for each in self._tables
        )
        across = 0.0 if self._tables[1] is None else correlation * np.exp((first + last) / 2)
        found: list[Any] = [np.exp(first), across, np.exp(last)]
        if outside.any():
            exact = self._exact(eta[outside], np.broadcast_to(v, eta.shape)[outside])
            for entry, values in zip(found, exact, strict=True):
                if np.ndim(entry):
                    entry[outside] = values
        return found
