"""Ascents of a target from places where it could have a further mode."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.modes import Laplace, Mode, lower_root
from lossprior.numerics.optimise.peak import Peak, Points, maximise
from lossprior.priors.margin import Margin
from lossprior.symbolic.domains import Domain

MOST_ON_STENCIL = 24  # In more dimensions, a full stencil at every step costs too much.
_LEVELS = np.linspace(0.002, 0.998, 200)
_GAIN = 1.0  # In log-density. A prior's lower peak cannot hold the likelihood's slope.
_NEAR = 2.0  # In sds, within which the mode's own tails cover a prior's peak.

Density = Callable[[Floats], Floats]


def in_steps(log_density: Density, start: Floats, basis: Floats) -> Callable[[Points], Floats]:
    """Return a log-density of rows of points as one of steps along the columns of `basis`."""

    def of_steps(steps: Points) -> Floats:
        stacked = np.stack(np.broadcast_arrays(*steps), -1)
        values = log_density(start + stacked.reshape(-1, basis.shape[1]) @ basis.T)
        return np.fmax(values, -np.inf).reshape(stacked.shape[:-1])

    return of_steps


def top(log_density: Density, start: Floats, basis: Floats) -> Peak:
    """Return the maximum, in steps along the columns of `basis` from `start`."""
    density, origin = in_steps(log_density, start, basis), np.zeros(basis.shape[1])
    if len(origin) <= MOST_ON_STENCIL:
        return maximise(density, origin, 1.0)
    from lossprior.numerics.optimise.ascent import ascend, by_differences, positive_inverse

    def local(at: Floats, curved: bool) -> Any:
        return by_differences(lambda steps: density(list(steps.T)), at, origin + 0.05, curved)

    found = ascend(local, origin, origin + 8, 1e-6)
    root: Any = np.linalg.cholesky(positive_inverse(local(found.point, True).curvature))
    return Peak(found.point, root, found.value, found.decrement < 1e-2)


def climbed(log_density: Density, start: Floats, basis: Floats) -> list[Mode]:
    """Return the mode that is uphill from `start`, if the ascent settles on one."""
    found = top(log_density, start, basis)
    if not found.converged:
        return []
    return [
        Mode(Laplace(start + basis @ found.point, lower_root(basis @ found.basis)), found.height)
    ]


def prior_led(
    log_density: Density,
    coordinates: Callable[[Floats], Any],
    margins: Mapping[int, tuple[Margin, Domain]],
    origin: Laplace,
) -> Iterator[Floats]:
    """Yield the best point with a parameter held at each peak of its stated distribution.

    `margins` has, by position, each such distribution and the parameter's support.
    """
    if not margins:
        return
    moves = origin.root.T / 100
    here, ahead, behind = (
        np.array(coordinates(origin.point + each)) for each in (0 * moves[:1], moves, -moves)
    )
    for j, (margin, support) in margins.items():
        slopes = (ahead[j] - behind[j]) * 50  # By each sd of the origin's.
        for gap in _peaks_of(margin, support, here[j, 0]) - here[j, 0]:
            if abs(gap) > _NEAR * np.linalg.norm(slopes):
                start = origin.point + origin.root @ slopes * gap / (slopes @ slopes)
                free = origin.root @ np.linalg.svd(slopes[None])[2][1:].T
                yield start + free @ top(log_density, start, free).point if free.size else start


def _peaks_of(margin: Margin, support: Domain, here: float) -> Floats:
    """Return the coordinates of a distribution's peaks that are well above the way to `here`."""
    marks = support.coordinate(margin.read.ppf(_LEVELS))
    marks = np.union1d(marks[np.isfinite(marks)], here)
    marks = np.sort(np.append(marks, (marks[1:] + marks[:-1]) / 2))
    logs = margin.log_density(margin.domain.coordinate(support.value(marks)))
    logs, place, found = logs + support.log_slope(marks), int(marks.searchsorted(here)), []
    for way in (np.arange(place, len(marks)), np.arange(place, -1, -1)):
        lowest, best = logs[place], place
        for k in [*way.tolist(), -1]:
            height = logs[k] if k >= 0 else -np.inf
            if logs[best] > lowest + _GAIN and height < logs[best] - _GAIN:
                found.append(marks[best])
                lowest, best = height, k
            elif height < lowest:
                lowest, best = height, k
            elif height > logs[best]:
                best = k
    return np.array(found)
