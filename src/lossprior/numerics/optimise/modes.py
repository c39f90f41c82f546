"""The modes of a density, each with its normal approximation."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.numerics.arrays import Floats

NEGLIGIBLE = 15.0  # In the log of a mode's mass: no probability above 1e-6 could show it.
MOST_MODES = 48
_SAME = 1.5  # In sds. Two ascents that end closer than this have found one mode.
_VALLEY = 0.3  # In log-density; a shallower dip may be rounding, or a curved ridge's.
_FRACTIONS = np.array([0.1, 0.25, 0.5, 0.75])


class Laplace(NamedTuple):
    """A mode, and the Cholesky factor of the covariance of the normal approximation there."""

    point: Floats
    root: Floats

    def distance(self, points: Floats) -> Any:
        """Return how many sds away a point, or each row of points, lies."""
        return np.hypot.reduce(np.abs(np.linalg.lstsq(self.root, (points - self.point).T)[0]))


class Mode(NamedTuple):
    """A local maximum, and the log-density there."""

    laplace: Laplace
    height: float

    @property
    def log_mass(self) -> float:
        """The log of the mass around it, up to a constant."""
        return self.height + float(np.log(self.laplace.root.diagonal()).sum())


def lower_root(basis: Floats) -> Floats:
    """Return the Cholesky factor of `basis` times its transpose, without squaring its condition."""
    triangle: Any = np.transpose(np.linalg.qr(basis.T, mode="r"))
    return triangle * np.sign(triangle.diagonal())


def beyond_valleys(
    log_density: Callable[[Floats], Floats], points: Floats, mode: Floats, most: int
) -> Floats:
    """Return the highest of the points that a valley parts from a mode.

    This is the hill-valley test of Ursem (1999), Congress on Evolutionary Computation.
    """
    heights = np.fmax(log_density(points), -np.inf)
    order = np.argsort(-heights)[: np.isfinite(heights).sum()]
    between = points[order] + _FRACTIONS[:, None, None] * (mode - points[order])
    values = np.fmax(log_density(between.reshape(-1, len(mode))), -np.inf).reshape(len(between), -1)
    dips = np.maximum.accumulate(np.vstack([heights[order], values]))[1:] - values
    return points[order[(dips > _VALLEY).any(0)][:most]]


def all_modes(first: Mode, reached_from: Callable[[Sequence[Mode]], Iterable[Mode]]) -> list[Mode]:
    """Return the modes that hold mass, with the heaviest first.

    `reached_from` is given the known modes, with the one to search from last. Each new one is
    searched from in turn, so combinations of several parameters' peaks are found too.
    """
    found, searched = [first], 0
    while searched < len(found):
        origin, searched = found[searched], searched + 1
        if origin.log_mass < max(each.log_mass for each in found) - NEGLIGIBLE:
            continue
        for mode in reached_from([*found, origin]):
            is_new = all(
                max(each.distance(mode.laplace.point), mode.laplace.distance(each.point)) > _SAME
                for each, _ in found
            )
            found += [mode] * bool(is_new and np.isfinite(mode.log_mass))
        least = max(each.log_mass for each in found) - NEGLIGIBLE
        if sum(each.log_mass > least for each in found) > MOST_MODES:
            raise ConvergenceError(
                f"The posterior has over {MOST_MODES} peaks, too many to weigh. Give smoother "
                "priors, or a model whose parameters the data can tell apart."
            )
    found.sort(key=lambda each: -each.log_mass)
    return [each for each in found if each.log_mass > found[0].log_mass - NEGLIGIBLE] or [first]
