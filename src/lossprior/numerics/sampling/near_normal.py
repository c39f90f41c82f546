"""Laplace's approximation, moved and skewed to suit a few draws, and then corrected by more."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import log, pi
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from lossprior.errors import Declined
from lossprior.numerics.arrays import Floats
from lossprior.numerics.sampling.controlled import Controlled, controlled, nearest_directions
from lossprior.numerics.sampling.importance import (
    LEAST_ESS,
    LogDensity,
    evaluated,
    normalised,
    pareto_k,
    quasi_normals,
)
from lossprior.numerics.sampling.skewed import Fit, Skewed, fitted

# The density and the normal differ most in the tails, so the draws are made wider than the normal.
_WIDENING = 4.0  # The variance that is added, over all the coordinates together.
_WIDE_SHARE, _WIDER = 0.2, 3.0  # Of draws that go further still; the second is in sds of |e|².
_N_SKEWED = 3  # More directions would cost as much in noise as they gain.
_WORTH_SKEWING = 0.03  # Of the variance of the log weights.
_FARTHEST = 0.8  # Past this variance, a proposal that adapts for longer does better.
_MOST_DRAWS, _MOST_VALUES = 2**14, 2**21
_BATCH, _FOR_DIRECTIONS = 128, 1024
_TOO_FAR = "The posterior is too far from normal."


class Problem(NamedTuple):
    """A density, its normal approximation, and the `quantities` to summarise, one a row.

    The coordinates at `own` are likely to be skewed, and to scale the rest. `curvature` gives
    roughly minus the Hessian at a point, which shows the other directions that are skewed.
    """

    log_density: LogDensity
    centre: Floats
    root: Floats
    quantities: Callable[[Floats], Floats]
    own: Sequence[int] = ()
    curvature: Callable[[Floats], Floats] | None = None


@dataclass(frozen=True)
class NearNormal:
    """The quantities' marginals, and the `normal` from which the density is at this `distance`.

    That is a chi-squared divergence, so no expectation under it is off by more than its root.
    """

    marginals: Controlled
    log_normaliser: float
    normal: Skewed
    distance: float

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The method, and its measures of its own error."""
        return {
            "method": "Laplace approximation, corrected by importance sampling",
            "ess": self.marginals.ess,
            "pareto_k": pareto_k(self.marginals.weights),
            "n_draws": len(self.marginals.weights),
        }


@lru_cache(maxsize=24)
def _design(size: int, count: int) -> tuple[Floats, Floats, Floats]:
    """Return mirrored pairs as columns, the normal's log-density, and their weights to it."""
    narrow = 1 + _WIDENING / (size + 2)
    wide = narrow * (1 + _WIDER / size**0.5)
    first, *half = quasi_normals(size + 1, 0, count // 2).T
    half = np.where(first < ndtri(_WIDE_SHARE), wide, narrow) ** 0.5 * half
    normals = np.ascontiguousarray(np.stack([half, np.negative(half)], -1).reshape(size, -1))
    squares = (normals * normals).sum(0)
    ratios: Any = sum(
        share * np.exp(squares * (1 - 1 / each) / 2 - size / 2 * log(each))
        for share, each in ((_WIDE_SHARE, wide), (1 - _WIDE_SHARE, narrow))
    )
    return normals, -(squares + size * log(2 * pi)) / 2, 1 / ratios


class _Draws:
    """Draws around a `normal`: their `shares` of it, and the log `ratios` of the density to it."""

    def __init__(self, problem: Problem, normal: Skewed, count: int) -> None:
        self._problem, self.normal, self.ratios = problem, normal, np.empty(0)
        self.extend(count)

    def extend(self, count: int) -> None:
        """Draw until there are this many."""
        start, size = len(self.ratios), len(self.normal.centre)
        whole = max(1024, 1 << (count - 1).bit_length())
        make = _design if size * whole <= 2**18 else _design.__wrapped__
        normals, logs, shares = (each[..., :count] for each in make(size, whole))
        points, log_slopes = self.normal.points(normals[:, start:])
        ratios = evaluated(self._problem.log_density, points) + log_slopes - logs[start:]
        values = self._problem.quantities(points)
        self.values: Floats = np.hstack([self.values, values]) if start else values
        self.ratios = np.concatenate([self.ratios, ratios])
        self.normals, self.shares = normals, shares / shares.sum()
        if not start:
            few = slice(max(_FOR_DIRECTIONS, 8 * size))
            found = nearest_directions(values[:, few], normals[:, few], shares[few])
            self.directions, self.bend = found


def _fit(problem: Problem, pilot: _Draws) -> Fit:
    """Return the skewed normal that suits the pilot's draws."""
    centre, root, n_own = problem.centre, problem.root, len(problem.own)
    turn = np.linalg.qr(root[list(problem.own)].T, "complete")[0] if n_own else np.eye(len(root))

    def along(count: int) -> Fit:
        normals = turn.T @ pilot.normals
        return fitted(centre, root @ turn, normals, pilot.shares, pilot.ratios, count, n_own)

    fit = along(n_own)
    is_worth = _needed(fit.distance, 0) > max(
        _needed(0, pilot.bend) / 2, _needed(_WORTH_SKEWING, 0)
    )
    if not (problem.curvature and is_worth and fit.distance < 4 * _FARTHEST):
        return fit
    # Skew draws the mean from the mode, and the curvature changes most where it is skewed.
    rest = root @ turn[:, n_own:]
    move = rest @ turn[:, n_own:].T @ np.linalg.solve(root, fit.normal.centre - centre)
    change = rest.T @ (problem.curvature(centre + move / 3) - problem.curvature(centre)) @ rest
    sizes, axes = np.linalg.eigh(np.where(np.isfinite(change), change, 0))
    turn[:, n_own:] = turn[:, n_own:] @ axes[:, np.argsort(-np.abs(sizes))]
    return along(min(n_own + _N_SKEWED, len(root)))


def _needed(distance: float, bend: float) -> float:
    """Return about how many draws it takes: weights and bent quantities both add to the error."""
    return LEAST_ESS * (4 * distance + bend + 2 * bend**2)


def near_normal(problem: Problem, farthest: float = _FARTHEST) -> NearNormal:
    """Summarise the quantities, or decline if the density is too far from normal."""
    centre, size = problem.centre, len(problem.centre)
    laplace = Skewed(centre, problem.root, centre[:0], centre[:0])
    draws = _Draws(problem, laplace, max(_BATCH, 2 << (4 * size).bit_length()))
    normal, distance, unfitted = _fit(problem, draws)
    if not distance < farthest:
        raise Declined(_TOO_FAR)
    most, count = min(_MOST_DRAWS, _MOST_VALUES // size // _BATCH * _BATCH), len(draws.ratios)
    if _needed(unfitted, draws.bend) > count:
        wanted = np.clip(_needed(distance, draws.bend) + _BATCH / 2, count, most / 4)
        draws = _Draws(problem, normal, _rounded(wanted))
    while True:
        count = len(draws.ratios)
        weights, log_mean = normalised(draws.ratios + np.log(draws.shares))
        found = controlled(draws.values, weights, draws.directions @ draws.normals, draws.shares)
        if found.ess >= LEAST_ESS:
            return NearNormal(found, log_mean + log(count), normal, distance)
        wanted = count * 1.2 * LEAST_ESS / np.fmax(found.ess, 1)
        if count >= most or (count >= most / 8 and wanted > 2 * most):
            raise Declined(_TOO_FAR)
        draws.extend(min(_rounded(min(wanted, 3 * count)), most))


def _rounded(count: float) -> int:
    return -int(-count // _BATCH) * _BATCH
