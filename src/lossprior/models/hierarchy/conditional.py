"""The normal approximation to a hierarchy's coefficients and effects, at given spreads."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from lossprior.numerics.arrays import Floats

_DAMPINGS = (0.0, 0.03, 0.3, 3.0)  # Added to the diagonal, in proportion, far from a mode.


class Quadratic(NamedTuple):
    """A log-density of γ, to second order about `centre`."""

    centre: Floats
    gradient: Floats
    precision: Floats

    def at(self, gamma: Floats) -> tuple[Floats, Floats]:
        """Return the value and the gradient at each column."""
        moves = gamma - self.centre[:, None]
        slopes = self.gradient[:, None] - self.precision @ moves
        return ((slopes + self.gradient[:, None]) * moves).sum(0) / 2, slopes


class Groups(NamedTuple):
    """The inner groups' peaks, and the roots of their curvature there and on average.

    `bends` are each row's mean curvatures across the main predictor and each predictor.
    """

    peaks: Floats
    root: Floats
    spread: Floats
    bends: Floats


class Conditional(NamedTuple):
    """The mode of x, the log-density there, and its precision's Cholesky factor."""

    mode: Floats
    height: float
    cholesky: Floats
    groups: Groups

    @property
    def log_integral(self) -> float:
        """Laplace's approximation to the integral over x."""
        log_volume = len(self.mode) * np.log(2 * np.pi) / 2 - np.log(self.cholesky.diagonal()).sum()
        return float(self.height + log_volume)

    def moves(self, scores: Floats) -> Floats:
        """Return the moves from the mode that have these columns of normal scores."""
        return lapack.dtrtrs(self.cholesky.T, scores)[0]


def factorised(precision: Floats) -> tuple[Floats, float]:
    """Return the Cholesky factor of a lower half, and the damping that it took to have one."""
    for damping in _DAMPINGS:
        damped = precision + np.diag(damping * abs(precision.diagonal())) if damping else precision
        upper, failure = lapack.dpotrf(damped.T)
        if not failure:
            return upper.T, damping
    return precision * np.nan, np.nan
