"""Where a hierarchy could have a further mode.

A conflict between the slopes within and between groups, or with a belief, can be settled by a
large spread between the groups or by a small one. And heavy tails can follow outliers or not.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from lossprior.inference.hierarchy.marginal import Marginal
from lossprior.inference.hierarchy.noncentred import NonCentredHierarchy
from lossprior.inference.regression.peaks import laplace_covariance, resistant_starts
from lossprior.inference.regression.profiles import long_tails
from lossprior.models.hierarchy.conditional import Quadratic
from lossprior.models.hierarchy.groups import Members
from lossprior.models.hierarchy.integral import has_normal_rows
from lossprior.models.hierarchy.linearised import Linearised
from lossprior.models.hierarchy.rows import GroupedRows
from lossprior.models.hierarchy.space import Space
from lossprior.models.regression.limits import is_log_concave, spread_of
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.optimise.modes import Laplace, Mode, lower_root

_LOG_SPREADS = np.arange(-6.0, 8.1)  # From the mode's.
_LOG_SCALES = np.array([-2.0, -1.0, -0.4, 0.0, 0.4, 1.0, 2.0])
_FORDED = 5.0  # Draws cross a valley that is no further below the peak than this.
_VALLEY = 0.5  # A shallower dip hides no mass.
_WITHIN_REACH = 40.0  # In log-density, which so coarse a scan may understate by much.


def along_spreads(noncentred: NonCentredHierarchy) -> Iterator[Floats]:
    """Yield each other summit of a scan along a spread, with the rows' own scale at its best."""
    space, response = noncentred.space, noncentred.kernel.response
    spread = spread_of(response)
    is_scaled = spread is not None and spread.name in response.names
    scales = _LOG_SCALES if is_scaled else np.zeros(1)
    for slot in (each for each in space.slots if each.margin.size):
        z = np.tile(noncentred.peak, (len(_LOG_SPREADS), len(scales), 1))
        z[..., slot.places.stop - 1] += _LOG_SPREADS[:, None]
        if spread and is_scaled:
            z[..., space.size + response.names.index(spread.name)] += scales
        points = noncentred.points(z.reshape(-1, z.shape[-1]))
        logs = np.fmax(noncentred.marginal.log_density(points), -1e300).reshape(z.shape[:2])
        # A summit counts on any one scale, since a coarse step in that can hide it from the best.
        padded = np.pad(logs, ((1, 1), (0, 0)), constant_values=((np.inf, -np.inf), (0, 0)))
        is_summit = (logs > padded[:-2]) & (logs > padded[2:])
        gaps = np.abs(_LOG_SPREADS[:, None] - scales * np.sign(spread.power if spread else 0))
        slack = _WITHIN_REACH + is_scaled * noncentred.kernel.rows.records.total / 10
        is_other = (
            is_summit
            & (logs > logs.max() - slack)
            & (gaps > 1)
            & (np.abs(_LOG_SPREADS)[:, None] > 1)
        )
        for side in (_LOG_SPREADS < 0, _LOG_SPREADS > 0):
            if (chosen := is_other & side[:, None]).any():
                yield points[np.where(chosen, logs, -np.inf).argmax()]


def given_effects(marginal: Marginal, loose: list[int]) -> list[Mode]:
    """Return normals along the long tails that some parameters have at the likeliest effects.

    Each is then widened by what the effects add to the covariance at the peak.
    """
    kernel, space, peak = marginal.kernel, marginal.space, marginal.peak
    assert marginal.integral is not None
    given, size = copy(kernel.pooled), space.own_places.stop
    shifts = sum(map(Members.at_rows, kernel.rows.members, marginal.integral.modes(peak)))
    by_row: Any = np.bincount(kernel.rows.index, np.ravel(shifts), given.layout.n_rows)
    given.layout = copy(given.layout)
    given.layout.offset = by_row + (0 if space.layout.offset is None else space.layout.offset)
    given.factor = copy(given.factor)  # So that nothing remembered is taken for this layout's.
    top = given.climb(peak[:size], roughly=True)
    if (covariance := laplace_covariance(given, top.point)) is None:
        return []
    centre = Mode(Laplace(top.point, floats(np.linalg.cholesky(covariance))), top.value)
    sizes, axes = np.linalg.eigh(
        marginal.root @ marginal.root.T - np.pad(covariance, (0, len(peak) - size))
    )
    functions = block_diag(space.layout.to_stated, np.eye(size - space.size))[loose]
    summit = Mode(Laplace(peak, marginal.root), float(marginal.log_density(peak[None])[0]))
    found = []
    for each in long_tails(given.local, centre, functions):
        own = np.pad(each.laplace.root, ((0, len(peak) - size), (0, 0)))
        point = peak + np.pad(each.laplace.point - top.point, (0, len(peak) - size))
        laplace = Laplace(point, lower_root(np.hstack([own, axes * sizes.clip(0) ** 0.5])))
        log_mass = summit.log_mass + each.log_mass - centre.log_mass
        found.append(Mode(laplace, log_mass - Mode(laplace, 0.0).log_mass))
    return found


def has_another_summit(
    rows: GroupedRows, prior: Quadratic, space: Space, point: Floats, effects: list[Floats]
) -> bool:
    """Say whether the rows' quadratic at a mode has a second summit along some spread.

    The coefficients are integrated out. The rows' own scale is held, and is also taken at its best.
    """
    size = space.layout.main.size
    here, n_rows = space.split(point[None]), rows.records.total
    pull = np.append(prior.at(point[: space.size, None])[1][:size], 0)
    belief = np.pad(prior.precision[:size, :size], (0, 1))
    belief[-1], belief[:, -1] = -pull, -pull
    for j, level in enumerate(space.levels):
        squares = Linearised(rows, j, here, effects)
        for slot in (each for each in level.slots if each.margin.size):
            points = np.tile(point, (len(_LOG_SPREADS), 1))
            points[:, slot.places.start] += _LOG_SPREADS
            volumes, matrices = squares.expanded(space.split(points))
            matrices = np.moveaxis(matrices, -1, 0) + belief
            moves = np.linalg.solve(matrices[:, :-1, :-1], matrices[:, :-1, -1:])[..., 0]
            left = matrices[:, -1, -1] - np.vecdot(moves, matrices[:, -1, :-1])
            volumes -= np.linalg.slogdet(matrices[:, :-1, :-1])[1] / 2
            scans = [volumes - left / 2]
            if space.own.supports:
                scans.append(volumes - n_rows / 2 * np.log(left))
            slack = _WITHIN_REACH + n_rows / 10 * (not has_normal_rows(rows))
            if any(_rises_again(each, slack) for each in scans):
                return True
    return False


def _rises_again(logs: Floats, slack: float) -> bool:
    """Say whether a scan has a valley with a summit on each side, within `slack` of its middle."""
    left, right = np.fmax.accumulate(logs), np.fmax.accumulate(logs[::-1])[::-1]
    lower, here = np.minimum(left, right), logs[_LOG_SPREADS == 0]
    is_hidden = (logs < here - _FORDED) | (logs.max() > here + 1)
    return bool((is_hidden & (lower > logs + _VALLEY) & (lower > here - slack)).any())


def from_resistant_fits(marginal: Marginal) -> Iterator[Floats]:
    """Yield points whose coefficients ignore outliers, or share the rows among parts anew."""
    kernel, space = marginal.kernel, marginal.space
    is_heavy = any(each.margin.tail_index < np.inf for each in space.slots)
    if is_log_concave(kernel.response) and not is_heavy:
        return
    count = space.own_places.stop
    near = Laplace(marginal.peak[:count], marginal.root[:count, :count])
    has_parts = kernel.response.family.has_several_parts
    for start in kernel.pooled.starts if has_parts else resistant_starts(kernel.pooled, near):
        own = np.nan_to_num(space.own.inward(list(start[space.size :])), posinf=0, neginf=0)
        yield np.concatenate([start[: space.size], own, marginal.peak[count:]])
