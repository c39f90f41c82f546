"""Where to start the search for a hierarchy's peak, and with what steps."""

from collections.abc import Sequence

import numpy as np

from lossprior.models.hierarchy.linearised import Linearised
from lossprior.models.regression.location_scale import is_normal_about_predictor, scale_of
from lossprior.numerics.arrays import Floats
from lossprior.priors.hierarchy.kernel import HierarchyKernel


def rough_widths(kernel: HierarchyKernel) -> Floats:
    """Return a guess at the posterior sd of each coordinate."""
    space, counts = kernel.space, [len(each) for each in kernel.rows.members] or [1]
    widths = np.full(space.dimension, 0.8 * min(counts) ** -0.5)
    size = space.layout.main.size
    widths[:size] *= kernel.unit
    widths[size : space.own_places.stop] = 0.8 * max(kernel.rows.records.total, 1) ** -0.5
    for level, count in zip(space.levels, counts, strict=False):
        widths[level.slots[0].places.start : level.places.stop] = 0.8 * count**-0.5
    return widths


def by_moments(kernel: HierarchyKernel, guides: Sequence[Linearised]) -> Floats:
    """Return the kernel's start, moved by an analysis of variance if it has one default effect."""
    space, point, (guide, *_) = kernel.space, kernel.start.copy(), guides
    if len(space.slots) > 1 or not kernel.spreads or space.own.supports != space.own.domains:
        return point
    scores, n_groups, noise = guide.between[0, :, -1], guide.between.shape[1], 1.0
    scale, n_left = scale_of(kernel.response), kernel.rows.records.total - n_groups
    if (
        is_normal_about_predictor(kernel.response)
        and scale
        and kernel.response.v
        and n_left > space.size
    ):
        noise = guide.within[-1, -1] / n_left
        point[space.size] += scale.power * np.log(noise) / 2
    excess = max(scores @ scores - n_groups * noise, n_groups**0.5 * noise)
    point[-1] = np.log(excess / guide.information.sum()) / 2
    return point if np.isfinite(point).all() else kernel.start
