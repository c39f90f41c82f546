"""Many groups' one-sample posteriors together. A group that fails any check is left for later."""

from collections.abc import Callable, Iterator
from functools import cache
from math import inf
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from lossprior.analysis.fitting.one_sample import has_kinks
from lossprior.analysis.groups.density import GroupDensity
from lossprior.analysis.groups.samples import Samples
from lossprior.analysis.groups.verdicts import verdicts
from lossprior.errors import ConvergenceError
from lossprior.inference.existence.reasons import missing_moment
from lossprior.inference.existence.sample import Existence
from lossprior.inference.sample.integration import shell
from lossprior.models.sums import separation
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.optimise.many_peaks import Heights, ascend_all, differenced, whitened
from lossprior.numerics.optimise.peak import Points
from lossprior.numerics.quadrature.many_grids import ManyDensities
from lossprior.priors.construction import Construction, Settings
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.one_sample import SamplePrior

_MOST_GROUPS, _MOST_CELLS = 1024, 1 << 15
MOST_ROWS, _MOST_NONSEPARABLE_ROWS = 1000, 100  # Past these, a single fit is faster.
_NOISY = 1e-8
_FROM_INFORMATION = ("reference", "probability_matching", "hartigan")  # Smooth, with power tails.


class Batch(NamedTuple):
    """For each group and parameter: the quantiles, mean, sd and mode, and why any is missing."""

    numbers: Floats
    notes: Any
    passed: Mask


def can_batch(prior: Construction, settings: Settings) -> TypeGuard[SamplePrior]:
    """Say whether the posteriors are smooth densities on a line or a plane, left to us to fit."""
    kind = getattr(getattr(prior, "factor", None), "kind", None)
    return (
        isinstance(prior, SamplePrior)
        and not settings.sandwich
        and settings.method in (None, "auto")
        and not prior.model.has_several_parts
        and (isinstance(prior.factor, InformationFactor) or kind in _FROM_INFORMATION)
        and len(prior.names) <= 2
        and not (prior.limits or prior.model.conditions or has_kinks(prior.model))
    )


def batches(prior: SamplePrior, samples: Samples) -> Iterator[Any]:
    """Yield the groups that are to go together: those of like size, so that little is padded."""
    parts = separation(prior.model, "density")
    is_nonseparable = parts is None or parts.is_nonseparable
    most_rows = _MOST_NONSEPARABLE_ROWS if is_nonseparable else MOST_ROWS
    most = _MOST_GROUPS // (8 if is_nonseparable else 1)
    groups = samples.sizes.argsort(kind="stable")
    has_event = samples.total(samples.records.high < inf) > 0
    groups = groups[(has_event & (samples.sizes <= most_rows))[groups]]
    while len(groups):
        sizes = samples.sizes[groups[:most]]
        count = int((sizes * np.arange(1, len(sizes) + 1) <= _MOST_CELLS).sum())
        yield groups[:count]
        groups = groups[count:]


@np.errstate(all="ignore")
def fit_batch(prior: SamplePrior, levels: Floats, samples: Samples, moments: bool = True) -> Batch:
    """Return each group's summary, with quantiles at `levels`; without `moments`, those are NaN."""
    family, count, every = prior.model, samples.count, np.arange(samples.count)
    found, described = verdicts(prior, samples), cache(_described)
    passed = np.array([each.escape is None for each in found])
    orders, notes = map(np.array, zip(*map(described, found), strict=True))
    density = GroupDensity(prior, samples)
    order, size = list(density.order), len(density.order)
    heavy = [family.domains[j].is_line for j in order]
    longest = np.where(heavy, inf, 1.5)

    widths = (4 + prior.loss.records.total + samples.total(samples.records.weights)) ** -0.5
    bases, heights = widths[:, None, None] * np.eye(size), _heights(density.log_density)
    starts = np.where(passed[:, None], np.zeros(size), np.nan)
    peaks = ascend_all(differenced(heights), starts, bases, 0.1, longest)
    passed &= peaks.converged
    for spacing in (1e-3, 0.4):
        bases, curvatures = whitened(heights, peaks.points, bases, spacing)
    passed &= (curvatures > 0.3) & (density.rounding(_axes(peaks.points), every)[:, 0] < _NOISY)
    if prior.needs_probes or density.shared.is_nonseparable:
        probes = peaks.points[:, None] + (bases @ shell(size)).swapaxes(1, 2)
        depths = np.where(passed[:, None], peaks.values[:, None] - heights(probes, every), inf)
        try:
            density.fit_belief(list(np.moveaxis(probes, -1, 0)), every, depths)
        except ConvergenceError:
            passed[:] = False

    kernel = _heights(density.log_kernel)
    starts = np.where(passed[:, None], peaks.points, np.nan)
    modes = ascend_all(differenced(kernel), starts, bases, 1e-3, longest)
    passed &= modes.converged & (whitened(kernel, modes.points, bases, 0.01)[1] > 0.05)

    def coordinate(axis: int, v: Floats, chosen: Any) -> Floats:
        return density.coordinates([v] * size, chosen)[order[axis]]

    def stated(axis: int, v: Floats, chosen: Any) -> Floats:
        """A value on the whole line stays in the frame, where it has all its digits."""
        return v if heavy[axis] else family.domains[order[axis]].value(coordinate(axis, v, chosen))

    covariances = np.where(passed[:, None, None], bases @ bases.swapaxes(1, 2), np.eye(size))
    marginals = ManyDensities(
        density.log_density,
        stated,
        peaks.points,
        peaks.values,
        covariances,
        orders[:, order] * moments,
        heavy,
        density.cost,
    ).marginals(levels, passed)
    passed &= marginals.passed
    passed &= ~_may_peak_elsewhere(density, samples, peaks.points, peaks.values, marginals.ends)

    numbers = np.empty((count, size, len(levels) + 3))
    for axis, j in enumerate(order):
        mean, sd = marginals.means[:, axis], marginals.sds[:, axis]
        if heavy[axis]:
            is_stretched = density.frame.maps.powers and density.frame.maps.powers[j] is None
            mean, sd = (
                coordinate(axis, mean, every),
                sd * (density.frame.unit if is_stretched else 1),
            )
        places = np.column_stack([marginals.quantiles[:, axis], modes.points[:, axis]])
        values = family.domains[j].value(coordinate(axis, places, every))
        numbers[:, j] = np.column_stack([values[:, :-1], mean, sd, values[:, -1]])
    return Batch(numbers, notes, passed)


def _described(found: Existence) -> tuple[list[int], Any]:
    """Return how many moments each parameter has, and the reason for any that it lacks."""
    size = len(found.prior.names)
    moments = [(0, None)] * size if found.escape else list(map(found.moments, range(size)))
    lines = [
        missing_moment(found.prior, j, order, escape) if escape else ""
        for j, (order, escape) in enumerate(moments)
    ]
    return [order for order, _ in moments], np.array(lines, dtype=object)


def _axes(points: Floats) -> list[Floats]:
    return list(points.T[..., None])


def _heights(function: Callable[[Points, Any], Floats]) -> Heights:
    return lambda points, chosen: function(list(np.moveaxis(points, -1, 0)), chosen)


def _may_peak_elsewhere(
    density: GroupDensity, samples: Samples, points: Floats, heights: Floats, ends: Floats
) -> Any:
    """Say where a location with heavy tails is still likely at a row that lies beyond the grid."""
    maps, shift, unit = density.frame
    if maps.location is None or not maps.shifts:
        return np.False_
    axis, v, atoms = density.order.index(maps.location), _axes(points), density.prior.atoms
    own = samples.records.low[samples.padded(np.arange(len(samples.records)))[0]]
    earlier = np.sort(atoms.low[atoms.is_exact])
    values = np.hstack([own, np.tile(earlier[:: len(earlier) // 24 + 1], (samples.count, 1))])
    v[axis] = ((values.T - shift) / unit).T
    is_beyond = (v[axis] < ends[:, axis, :1]) | (v[axis] > ends[:, axis, 1:])
    if not (chosen := np.flatnonzero(is_beyond.any(1))).size:
        return np.False_
    found = density.log_density([each[chosen] for each in v], chosen)
    is_beyond[chosen] &= found > heights[chosen, None] - 25
    return is_beyond.any(1)
