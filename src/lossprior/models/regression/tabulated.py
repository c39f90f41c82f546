"""A table of a row's information, for families whose formula for it is slow.

It is good to about 1e-3, which is far inside the error of the draws that use it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossprior.numerics.arrays import Floats

_ETA, _V = np.arange(-16, 24.1, 0.5), np.arange(-8, 16.1, 0.5)
_FINER = 12
_TOLERANCE = 1e-3


def _longest_run(flags: Any) -> slice:
    """Return the longest unbroken run of true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return slice(*max(edges, key=lambda run: run[1] - run[0], default=(0, 0)))


class Tabulated:
    """The entries (on eta, across, on v) of a family with one own parameter, by interpolation."""

    def __init__(self, exact: Callable[..., list[Any]]) -> None:
        from scipy.interpolate import make_interp_spline

        self._exact = exact
        smooth = self._smooth(_ETA, _V)
        tame = _longest_run((np.abs(smooth) < 80).all((0, 1)))
        self._eta, smooth = _ETA[tame], smooth[..., tame]
        self.is_usable = len(self._eta) > 8
        if not self.is_usable:
            return
        for axis, knots in ((1, _V), (2, self._eta)):
            fine = np.linspace(knots[0], knots[-1], (len(knots) - 1) * _FINER + 1)
            smooth = make_interp_spline(knots, smooth, k=5, axis=axis)(fine)
        # A link that saturates fast, such as cloglog, leaves a shorter stretch of eta.
        middles = slice(_FINER // 2, None, _FINER)
        misses = smooth[:, middles, middles] - self._smooth(self._eta[:-1] + 0.25, _V[:-1] + 0.25)
        kept = _longest_run((np.abs(misses) < _TOLERANCE).all((0, 1)))
        self._eta, self.is_usable = self._eta[kept], kept.stop > kept.start
        smooth = smooth[..., kept.start * _FINER : kept.stop * _FINER + 1]
        self._shape = smooth.shape[1:]
        self._tables = [
            np.ascontiguousarray(each).ravel() if each.any() else None for each in smooth
        ]

    @np.errstate(all="ignore")
    def _smooth(self, eta: Floats, v: Floats) -> Floats:
        on_eta, across, on_v = np.broadcast_arrays(*self._exact(eta, v[:, None]))
        return np.array([np.log(on_eta), across / np.sqrt(on_eta * on_v), np.log(on_v)])

    def __call__(self, eta: Floats, v: Floats) -> list[Any]:
        (height, width), scale = self._shape, _FINER / 0.5
        x, y = (eta - self._eta[0]) * scale, (v - _V[0]) * scale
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
