"""A belief about a vector, of which a normal model needs only the mean and the covariance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats, Seed, floats


def moments_of(distribution: Any) -> tuple[Floats, Floats]:
    """Return the mean and the covariance of one of SciPy's multivariate distributions, or ours."""
    if type(distribution).__name__ == "multivariate_t_frozen":
        df = distribution.df
        if df <= 2:
            raise InputError(
                f"A t belief with df = {df:g} has no covariance, so the normal family's loss is "
                "infinite. Give one with df above 2."
            )
        return floats(distribution.loc), floats(distribution.shape) / (1 - 2 / df)
    mean, cov = (floats(m() if callable(m) else m) for m in (distribution.mean, distribution.cov))
    if mean.ndim != 1 or cov.shape != 2 * mean.shape or not np.isfinite(cov + mean).all():
        raise InputError(
            "A belief about a vector is one distribution with a finite mean and covariance, such "
            "as scipy.stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 2]])."
        )
    return mean, cov


@dataclass(frozen=True, eq=False)
class VectorBelief:
    """A distribution worth `c`, if there is one, together with weighted rows."""

    distribution: Any
    c: float
    rows: Floats
    weights: Floats
    columns: tuple[Any, ...] | None = None

    def __repr__(self) -> str:
        return f"<belief: {self.describe()}>"

    def describe(self) -> str:
        """Return the belief in one line."""
        rows = f"{len(self.rows):,} rows"
        if not self.c:
            return rows
        kind = type(self.distribution).__name__.removesuffix("_frozen")
        stated = (
            f"{kind} with mean {np.array2string(moments_of(self.distribution)[0], precision=4)}"
        )
        return f"[{stated}] worth {self.c:g}, and {rows}" if len(self.rows) else stated

    @property
    def total(self) -> float:
        """The weight of the distribution and the rows."""
        return self.c + float(self.weights.sum())

    def joined(self, rows: Floats, weights: Floats, worth: float) -> "VectorBelief":
        """Return this belief, taken to be worth `worth`, with further rows."""
        factor = worth / self.total
        weights = np.append(self.weights * factor, weights)
        every = np.concatenate([self.rows, rows])
        return VectorBelief(self.distribution, self.c * factor, every, weights, self.columns)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        points, shares, within = self.rows, self.weights / self.total, 0.0
        if self.c:
            mean, cov = moments_of(self.distribution)
            points, shares = np.vstack([points, mean]), np.append(shares, self.c / self.total)
            within = cov * shares[-1]
        offsets = points - points[0]  # So that a large offset, or a tie, costs no digits.
        shift = shares @ offsets
        offsets -= shift
        return points[0] + shift, within + (offsets.T * shares) @ offsets

    def mean(self) -> Floats:
        """Return the mean vector."""
        return self._moments[0].copy()

    def cov(self) -> Floats:
        """Return the covariance matrix."""
        return self._moments[1].copy()

    def rvs(self, size: int = 1, random_state: Seed = None, *, rng: Seed = None) -> Floats:
        """Return `size` random rows; `rng`, or SciPy's `random_state`, is a seed or a generator."""
        generator = np.random.default_rng(random_state if rng is None else rng)
        shares = np.append(self.weights, self.c) / self.total
        chosen = generator.choice(len(shares), size, p=shares)
        is_row, draws = chosen < len(self.rows), np.empty((size, self.rows.shape[1]))
        draws[is_row] = self.rows[chosen[is_row]]
        if count := int((~is_row).sum()):
            stated = self.distribution.rvs(size=count, random_state=generator)
            draws[~is_row] = np.reshape(stated, (count, -1))
        return draws
