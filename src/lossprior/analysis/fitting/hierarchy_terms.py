"""A hierarchy's log-likelihood by units, in coordinates in which an sd of 0 is an inner point."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lossprior.analysis.fitting.one_sample import measure
from lossprior.analysis.fitting.regression_draws import record_sizes, record_terms
from lossprior.models.hierarchy.space import CORRELATION, Level, Slot, Space
from lossprior.models.loss import record_values
from lossprior.numerics.arrays import Floats
from lossprior.priors.hierarchy.construction import HierarchyPrior
from lossprior.priors.hierarchy.kernel import HierarchyKernel

_FLOOR = 1e-6  # Under a root's diagonal, in units that matter to a row: the integrals invert it.


class Term(NamedTuple):
    """Some units: from points of the space to their log-likelihoods as (unit, point)."""

    values: Callable[[Floats], Floats]
    counts: Floats


class Chart:
    """The space's points, with normal effects held as the Cholesky root of their covariance.

    The likelihood is smooth and even in each column of the root, so an sd of 0 or a correlation of
    ±1 is an ordinary maximum (Bates, Mächler, Bolker and Walker, 2015, Journal of Statistical
    Software 67(1)). Entries are held as their arcsinh, which is a log when large.

    Attributes
    ----------
    columns
        For each column of a root, the axes of its entries, with the diagonal first.
    """

    def __init__(self, kernel: HierarchyKernel) -> None:
        self.columns: list[list[int]] = []
        self._levels: list[tuple[Level, Floats]] = []
        for level, members in zip(kernel.space.levels, kernel.rows.members, strict=True):
            if level.is_normal and all(slot.margin.size for slot in level.slots):
                sizes = np.sqrt(np.mean(members.z**2, axis=1))
                self._levels.append((level, kernel.unit / np.where(sizes > 0, sizes, 1)))
                for j, slot in enumerate(level.slots):
                    pairs = enumerate(level.grouping.pairs, level.places.start)
                    self.columns.append([slot.places.start, *(at for at, p in pairs if p[1] == j)])
        self.diagonal = [column[0] for column in self.columns]

    def outward(self, points: Floats, floor: float = _FLOOR) -> Floats:
        """Return points of the space."""
        found = points.copy()
        for level, scales in self._levels:
            size, pairs = len(scales), level.grouping.pairs
            diagonal = np.sinh(points.T[[slot.places.start for slot in level.slots]])
            root = np.zeros((size, size, len(points)))
            for (i, j), entry in zip(pairs, points.T[level.places], strict=True):
                root[i, j] = np.copysign(1, diagonal[j]) * np.sinh(entry)
            least = floor * (1 + 10 * np.hypot.reduce(root, axis=1))  # Short of a correlation of 1.
            root[range(size), range(size)] = np.hypot(diagonal, least)
            for slot, sd in zip(
                level.slots, np.hypot.reduce(root, 1) * scales[:, None], strict=True
            ):
                one, other = (np.log(slot.margin.sd([w])) for w in (0.0, 1.0))
                found[:, slot.places.start] = (np.log(sd) - one) / (other - one)
            for axis, (i, j) in enumerate(pairs, level.places.start):
                partial_correlation = root[i, j] / (np.hypot.reduce(root[i, j:]) + 1e-300)
                found[:, axis] = CORRELATION.coordinate(partial_correlation)
        return found


def _of_effects(space: Space, slot: Slot, prior: Any, rows: Any, points: Floats) -> Floats:
    u = np.array(np.broadcast_arrays(*slot.margin.coordinates(*space.arguments(slot, points))))
    return record_values(
        prior.model, rows, prior.loss.frame, prior.loss.frame.inward(u[..., None])
    ).T


def belief_terms(prior: HierarchyPrior) -> Iterator[Term]:
    """Yield the nodes and rows of each belief that names no groups, at either level."""
    kernel, first = prior.kernel, prior.kernel.first
    if (rows := first.belief) is not None:
        sizes = record_sizes(prior.first)[-len(rows.records) :]

        def of_rows(points: Floats) -> Floats:
            values = record_terms(rows, kernel.first_points(points))
            return ((values + rows.constant / rows.records.total) / sizes).T

        yield Term(of_rows, rows.records.weights * sizes)
    if (joint := first.joint) is not None:

        def of_joint(points: Floats) -> Floats:
            return record_terms(joint.likelihood, first.in_joint(kernel.first_points(points))).T

        yield Term(of_joint, joint.likelihood.records.weights)
    for slot in kernel.space.slots:
        second: Any = prior.second.get(slot.margin.label)
        if second is not None and second.prior_sample_size + second.n:
            nodes = measure(second, second.loss)
            yield Term(partial(_of_effects, kernel.space, slot, second, nodes), nodes.weights)
