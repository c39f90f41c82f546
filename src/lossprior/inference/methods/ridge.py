"""One sample whose parameters the data barely tell apart, by draws along their ridge."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.catalogue.member import Distribution
from lossprior.catalogue.numerical import integrator
from lossprior.catalogue.symmetry import symmetry
from lossprior.errors import Declined
from lossprior.inference.methods.approximation import Sampled
from lossprior.inference.sample.space import Space
from lossprior.inference.sample.target import MOST_ON_A_GRID, SampleTarget
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.modes import lower_root
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.importance import importance_sample
from lossprior.numerics.sampling.spine import longest_spines, normality

_MANY, _FEWER = 2**16, 2**14  # Draws.
_PLAIN = 0.2
_WELL_FITTED = 0.85  # With a smaller effective share of them, another spine is tried too.
_STAYS_NEAR = 5.0  # In a standard member's units.


def _to_location(space: Space) -> Callable[[Floats], Floats]:
    """Return what the location lies above a member's peak, as a move of points.

    Near a limiting family the location runs off exponentially while the peak stays with the data.
    So the ridge is far straighter with the peak in its place, which changes no volume.
    """
    family, maps = space.family, symmetry(space.family)
    j = information(family).location
    if _has_threshold(family):
        return partial(
            _to_threshold, space, space.order.index(family.symbols.index(family.ends[0]))
        )
    is_free = j is not None and space.limits[j] == (-np.inf, np.inf) and not family.conditions
    if j is None or not (
        is_free and integrator(family).is_one_hump and (maps.shifts or maps.powers)
    ):
        return np.zeros_like
    corners = np.random.default_rng(0).choice([-3.0, 3.0], (len(space.order), 24))
    extremes = maps.standardised(list(corners))[0]
    if (np.abs(integrator(family).summits(extremes)) < _STAYS_NEAR).all():
        return np.zeros_like
    rate = 1.0 if maps.shifts else maps.powers and maps.powers[j]
    direction = np.eye(len(space.order))[space.order.index(j)]

    def move(points: Floats) -> Floats:
        u = space.in_frame(list((points * (1 - direction)).T))[0]
        return -np.outer(
            np.nan_to_num(integrator(family).summits(u), posinf=0, neginf=0), rate * direction
        )

    return move


def _has_threshold(family: Family) -> bool:
    return (
        bool(family.parts) and family.ends[0] in family.symbols and family.declaration.atom is None
    )


def _to_threshold(space: Space, axis: int, points: Floats) -> Floats:
    """Return what a threshold lies above the median, which stays with the data as it falls."""
    direction = np.eye(len(space.order))[axis]
    u = space.in_frame(list((points * (1 - direction)).T))[0]
    u[space.order[axis]] = np.zeros(len(points))
    return -np.outer(np.nan_to_num(Distribution(space.family, u).median(), posinf=0), direction)


def along_a_ridge(target: SampleTarget, asked: str | None) -> Sampled:
    """Return weighted draws that follow the shape parameter with the longest tail."""
    space, (centre, root) = target.integration.space, target.laplace
    is_spared = len(centre) > MOST_ON_A_GRID and not asked
    if is_spared and normality(target.log_density, centre, root) > _PLAIN:
        raise Declined("The posterior is near enough to normal for plain draws.")
    family, move = space.family, _to_location(space)
    if len(centre) < 2 or not np.isfinite(root).all():
        raise Declined("There is no ridge to follow.")

    def straightened(points: Floats) -> Floats:
        return points - move(points)

    def log_density(points: Floats) -> Floats:
        return np.fmax(space.guarded(list((points + move(points)).T)), -np.inf)

    near = straightened(centre + np.vstack([0 * centre, 1e-3 * root.T]))
    steps = (near[1:] - near[0]) / 1e-3
    standard = symmetry(family).standardised(family.trial_points)[0]
    shapes = [axis for axis, j in enumerate(space.order) if np.abs(standard[j]).max() > 1e-9]
    axes = [(axis, family.domains[space.order[axis]].is_line) for axis in shapes or [0]]
    is_cheap = len(centre) <= MOST_ON_A_GRID and not target.integrates_tails
    count, found = _MANY if is_cheap else _FEWER, []
    for spine in longest_spines(log_density, near[0], steps.T @ steps, axes):
        with suppress(Declined):
            draws = spine.draws(count)
            if all(spine.covers(straightened(each[0][None])[0]) for each in target.other_modes):
                found.append(draws)
                if draws.diagnostics["ess"] > _WELL_FITTED * count:
                    break
    if (
        not found and _has_threshold(family) and not target.other_modes
    ):  # Its two walls bend the ridge, but a mixture follows.
        drawn = importance_sample(log_density, near[0], lower_root(steps.T))
        found = [Draws.of_weighted(drawn, log_density)] if drawn.is_sound() else []
    if not found:
        raise Declined("The posterior's mass does not lie along one ridge that can be followed.")
    best = min(found, key=lambda each: each.diagnostics.get("error", 0.0))
    best = replace(best, transform=lambda points: points + move(points))
    values = target.stated(best.points)
    target.check_bounds(lambda j: (values[j], best.weights))
    return Sampled(target, best)
