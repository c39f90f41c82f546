"""Where a hierarchy could have a further mode.

A conflict between the slopes within and between groups, or with a belief, can be settled by a
large spread between the groups or by a small one. And heavy tails can follow outliers or not.
"""

from collections.abc import Iterator

import numpy as np

from lossprior.inference.hierarchy.marginal import Marginal
from lossprior.inference.hierarchy.noncentred import NonCentredHierarchy
from lossprior.inference.regression.peaks import resistant_starts
from lossprior.models.regression.limits import is_log_concave, spread_of
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.modes import Laplace

_LOG_SPREADS = np.arange(-6.0, 8.1)  # From the mode's.
_LOG_SCALES = np.array([-2.0, -1.0, -0.4, 0.0, 0.4, 1.0, 2.0])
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
