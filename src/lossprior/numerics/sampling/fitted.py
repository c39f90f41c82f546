"""A proposal for funnels, bananas and long tails: a mixture of t's, fitted to weighted points.

It is the adaptation of Cappé et al. (2008), Statistics and Computing 18. The parts lie in the asinh
of each coordinate, which leaves the bulk as it is and makes a power tail short.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.sampling.proposals import Mixture, dealt, log_t, stretches

_DF = 30.0
_MOST_PARTS = 16
_N_POINTS, _N_STEPS = 5000, 6  # Of the fit, which would otherwise cost more than the density.
_BULK = 2.0  # In half-widths of the central 68%: nearer than this, the asinh is almost straight.
_WIDE, _WIDE_SHARE = 1.6, 0.1  # One wide part bounds the weights where no point has been.
_FURTHEST = 14.0  # In the asinh. A Cauchy has under 1e-6 beyond, where densities turn to noise.
_KEPT_FOR_MODES = 0.15
_CELLS = 2**15  # Of parts, coordinates and points in a block, which then stays in the cache.


@dataclass(frozen=True)
class Fitted:
    """Parts with these `centres`, `roots` and `shares`, in asinh((point - `middle`) / `unit`)."""

    middle: Floats
    unit: Floats
    centres: Floats
    roots: Floats
    shares: Floats

    @property
    def size(self) -> int:
        """The dimension."""
        return len(self.middle)

    @cached_property
    def _inverses(self) -> Floats:
        return floats(np.linalg.inv(self.roots))

    def log_parts(self, at: Floats) -> Floats:
        """Return each part's share times its density, in logs, with a column for each point."""
        maps, shifts = (
            self._inverses.reshape(-1, self.size),
            self._inverses @ self.centres[..., None],
        )
        squares, height = np.empty((len(shifts), len(at))), max(_CELLS // len(maps), 64)
        for block in (slice(start, start + height) for start in range(0, len(at), height)):
            moved = (maps @ at[block].T).reshape(*self.centres.shape, -1)
            moved -= shifts
            squares[:, block] = np.einsum("kdn,kdn->kn", moved, moved)
        heights = np.log(self.shares) - np.log(self.roots.diagonal(0, 1, 2)).sum(1)
        return heights[:, None] + log_t(squares, _DF, self.size)

    def _at(self, at: Floats) -> Floats:
        logs = self.log_parts(at)
        top, log_slopes = logs.max(0), np.log(self.unit * np.cosh(at)).sum(1)
        return top + np.log(np.exp(logs - top).sum(0)) - log_slopes

    def log_density(self, points: Floats) -> Floats:
        """Return the log-density at points."""
        return self._at(np.arcsinh((points - self.middle) / self.unit))

    def points(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return points and their log-density, from normal scores with one column to spare."""
        chosen, normals = dealt(self.shares, normals)
        at = normals[:, 1:] * np.exp(np.interp(normals[:, :1], *stretches(_DF, 0.0)))
        for k, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            at[chosen == k] = centre + at[chosen == k] @ root.T
        is_lost, at = (np.abs(at) > _FURTHEST).any(1), at.clip(-_FURTHEST, _FURTHEST)
        return self.middle + self.unit * np.sinh(at), np.where(is_lost, np.inf, self._at(at))


def fitted_mixture(points: Floats, weights: Floats) -> Fitted:
    """Return as many parts as the points can bear, by EM from random ones of them."""
    rng, size, worth = np.random.default_rng(0), points.shape[1], 1 / (weights @ weights)
    order = rng.permutation(len(weights))
    marks = weights[order].cumsum()[:-1].searchsorted((np.arange(_N_POINTS) + 0.5) / _N_POINTS)
    low, middle, high = np.quantile(points[order[marks]], [0.16, 0.5, 0.84], axis=0)
    unit = _BULK * (high - low) / 2 + 1e-12 * np.abs(middle) + 1e-300
    kept, counts = np.unique(order[marks], return_counts=True)
    at, weights = np.arcsinh((points[kept] - middle) / unit), counts / _N_POINTS
    centre = weights @ at
    overall = (at - centre).T * weights @ (at - centre) + 1e-12 * np.eye(size)
    whole = np.linalg.cholesky(overall)

    count = min(int(np.clip(worth / (size**2 + 10), 2, _MOST_PARTS)), len(at))
    centres = at[rng.choice(len(at), count, replace=False, p=weights)]
    roots, shares = np.tile(0.7 * whole, (count, 1, 1)), np.full(count, 1 / count)
    products = (at[:, :, None] * at[:, None]).reshape(len(at), -1)
    for _ in range(_N_STEPS):
        logs = Fitted(middle, unit, centres, roots, shares).log_parts(at)
        loads = np.exp(logs - logs.max(0))
        loads = loads * (weights / loads.sum(0)) + 1e-300
        shares = loads.sum(1)
        loads /= shares[:, None]
        centres = loads @ at
        spreads = (loads @ products).reshape(-1, size, size) - centres[:, :, None] * centres[
            :, None
        ]
        # A part that rests on few points borrows the shape of the whole.
        own = np.minimum(1 / (loads * loads).sum(1), shares * worth)
        trust = (own / (own + size / 2 + 1))[:, None, None]
        roots = np.linalg.cholesky(trust * spreads + (1 - trust) * overall / 3)
    shares = (1 - _WIDE_SHARE) * (shares + 0.2 / count) / 1.2
    centres, roots = np.vstack([centres, centre]), np.concatenate([roots, [_WIDE * whole]])
    return Fitted(middle, unit, centres, roots, np.append(shares, _WIDE_SHARE))


def covering_mixture(fixed: Mixture, points: Floats, weights: Floats) -> Mixture:
    """Return `fitted_mixture`, with a share kept for a `fixed` one so that no mode can be lost."""
    shares = np.append(1 - _KEPT_FOR_MODES, _KEPT_FOR_MODES * fixed.shares)
    return Mixture((fitted_mixture(points, weights), *fixed.parts), shares)
