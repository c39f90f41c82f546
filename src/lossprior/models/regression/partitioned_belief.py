"""Beliefs about an outcome that is divided into levels or intervals, and the division itself."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.beliefs.base import Belief
from lossprior.beliefs.convert import as_stated, read_belief
from lossprior.beliefs.foreign import method_of
from lossprior.beliefs.records import Records
from lossprior.beliefs.wrapped import is_distribution
from lossprior.catalogue.partitions.base import MOST_PARTS, partition_of
from lossprior.catalogue.partitions.levels import Levels, Ordered
from lossprior.catalogue.vector import CategoricalMember, as_label
from lossprior.errors import InputError
from lossprior.models.regression.belief import JointBelief, Stated
from lossprior.models.regression.design import Design
from lossprior.models.regression.levels import Labels, in_order, positions_in
from lossprior.models.regression.model import Regression
from lossprior.models.regression.rows import Predictors, Rows, Table
from lossprior.models.regression.rules import exact_nodes
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.quadrature.thinning import gauss_rule

_ROUNDING = 1e-6
_N_NODES = 2  # In an interval. The loss is linear there, and its variance needs the second.
_LEGENDRE = np.polynomial.legendre.leggauss(48)
_CHANCES = "A belief gives each level's chance, as in {'Low': 0.2, 'Medium': 0.5, 'High': 0.3}"


def _by_label(belief: Any) -> Any:
    """Return chances under their labels; or as they are, if they have none."""
    if isinstance(belief, CategoricalMember):
        belief = dict(zip(belief.family.categories or (), np.squeeze(belief.p).T, strict=True))
    elif is_distribution(belief):
        read = read_belief(belief)
        if read.discrete and np.ptp(read.support()) < MOST_PARTS:
            belief = dict(zip(*read.listing(), strict=True))
    if hasattr(belief, "keys"):
        return {as_label(label): chance for label, chance in belief.items()}
    return belief


def _checked(chances: Any, belief: Any) -> Floats:
    """Return chances that have the levels on a last axis."""
    try:
        chances = floats(chances())
    except (TypeError, ValueError):
        chances = np.zeros(())
    if not (chances.ndim and (chances >= 0).all()):
        raise InputError(f"{_CHANCES}, but got {belief!r:.80}.")
    totals = chances.sum(-1, keepdims=True)
    for total in totals[~(np.abs(totals - 1) <= _ROUNDING)]:
        raise InputError(f"A belief's chances must sum to 1, but sum to {total:.8g}.")
    return floats(chances / totals)


@dataclass(frozen=True, eq=False)
class Chances(Stated):
    """Each level's chance, by label or in order; or a function from a frame to those."""

    @classmethod
    def read(cls, model: Regression, belief: Any, where: Design | None) -> "Chances":
        if not callable(belief) or is_distribution(belief):
            belief = given = _by_label(belief)
            is_named = isinstance(given, Mapping)
            values = _checked(lambda: [*(given.values() if is_named else given)], given).tolist()
            belief = dict(zip(given, values, strict=True)) if is_named else tuple(values)
        return cls(model, belief, where, {})

    def describe(self) -> str:
        if callable(self.belief):
            return super().describe()
        named = self.belief if isinstance(self.belief, Mapping) else dict(enumerate(self.belief))
        text = ", ".join(f"{k}: " * (named is self.belief) + f"{p:.4g}" for k, p in named.items())
        return text + (f" at {len(self.where.weights)} stated rows" if self.where else "")

    def at(self, frame: Any) -> Floats:
        """Return a row of chances for each of the frame's, with the levels in their order."""
        given = _by_label(self.belief(frame.copy())) if callable(self.belief) else self.belief
        levels, values = partition_of(self.model).labels, given
        if isinstance(given, Mapping):
            named = [*given.values()]
            positions_in(levels, list(given), "The belief")
            if len(given) != len(levels):
                raise InputError(
                    f"The belief gives {len(given)} chances, but the levels are "
                    f"{', '.join(map(repr, levels))}. Give each one its chance, which may be 0."
                )
            values = [named[j] for j in positions_in(list(given), levels, "The outcome")]
        chances = _checked(
            lambda: values if values is given else np.transpose(np.broadcast_arrays(*values)), given
        )
        if chances.shape not in ((len(levels),), (len(frame), len(levels))):
            raise InputError(f"{_CHANCES}. There are {len(levels)} levels, but got {given!r:.80}.")
        return np.broadcast_to(chances, (len(frame), len(levels)))

    def rows(self, frame: Any, predictors: Predictors, weights: Floats) -> Rows:
        if not partition_of(self.model).labels:
            return Rows(predictors, Records.exactly(), np.empty(0, dtype=int))
        shares = self.at(frame) * weights[:, None]
        index, levels = np.nonzero(shares)
        return Rows(predictors, Records.exactly(levels, shares[index, levels]), index)


@dataclass(frozen=True, eq=False)
class InIntervals(Stated):
    """The loss is linear in y within each interval, so it needs only their masses and means."""

    @cached_property
    def common(self) -> Records:
        intervals, atoms = partition_of(self.model), self.belief.atoms()
        points, weights = exact_nodes(self.belief, intervals.holding)
        parts = [atoms[~atoms.is_exact]]
        for is_held in intervals.holding(points) * weights > 1e-40:
            rule = points[is_held], weights[is_held]
            parts.append(
                Records.exactly(*gauss_rule(*rule, _N_NODES) if is_held.sum() > 2 else rule)
            )
        return Records.joined(parts)

    @np.errstate(all="ignore")
    def _varying(self, frame: Any) -> tuple[Floats, Floats]:
        super()._varying(frame)  # It checks what the function returns.
        stated, zeros = self.belief(frame.copy()), np.zeros(len(frame))
        ends, sf = partition_of(self.model).ends, method_of(stated, "sf")
        nodes, weights = (_LEGENDRE[0] + 1) / 2, _LEGENDRE[1] / 2
        # The time at risk is the integral of the survival. Squares crowd the nodes at a start.
        times = [
            2 * (b - a) * (nodes * weights) @ (sf(a + (b - a) * nodes[:, None] ** 2) + zeros)
            for a, b in ends[:-1]
        ]
        times.append(stated.mean() - sum(times, zeros))
        if not np.isfinite(times[-1]).all():
            raise InputError("The belief needs a finite mean at every row. Give it lighter tails.")
        starts, stops = np.transpose(ends)[..., None]
        left = np.array([1 + zeros, *(sf(b) + zeros for _, b in ends[:-1]), zeros])
        masses, outlasting = -np.diff(left, axis=0), np.nan_to_num((stops - starts) * left[1:])
        means = starts + np.nan_to_num((times - outlasting) / masses, posinf=0, neginf=0)
        return means.clip(np.nextafter(starts, np.inf), stops).T, masses.T


def read_stated(model: Regression, belief: Any, where: Design | None) -> Stated:
    """Check a user's belief about y against any model."""
    partition = partition_of(model)
    kind = Chances if isinstance(partition, Levels) else InIntervals if partition else Stated
    return kind.read(model, belief, where)


def _recoded(table: Table, levels: tuple[Any, ...]) -> Table:
    """Return the table with its outcomes as positions among these levels."""
    if table.labels is None or table.labels.values == levels:
        return table if table.labels else replace(table, labels=Labels(levels))
    seen, codes = np.unique(table.records.low.astype(int), return_inverse=True)
    places = positions_in(levels, [table.labels.values[j] for j in seen], "The outcome")
    records = Records.exactly(places[codes], 1.0).scaled(table.records.weights)
    return replace(table, records=records, labels=table.labels._replace(values=levels))


def divided(
    model: Regression, belief: JointBelief | None, data: tuple[Table, ...]
) -> tuple[Regression, JointBelief | None, tuple[Table, ...]]:
    """Return all three with the levels or the cuts that the rows so far, and the belief, give."""
    partition = before = partition_of(model)
    earlier, stated = (belief.tables, belief.stated) if belief else ((), None)
    if isinstance(partition, Levels):
        named = stated.belief if stated and isinstance(stated.belief, Mapping) else ()
        own = [each.labels or Labels(partition.labels) for each in (*earlier, *data)]
        levels = model.levels or in_order(own, list(named), isinstance(partition, Ordered))
        if own and not levels:
            raise InputError(
                f"The outcome has one level, {own[0].values[0]!r}. List the others with "
                "levels, or add rows."
            )
        partition = replace(partition, labels=levels)
        earlier, data = (tuple(_recoded(t, levels) for t in each) for each in (earlier, data))
    elif partition is not None and (data or earlier):
        partition = partition.over(Records.joined([each.records for each in data or earlier]))
    if partition != before:
        model = replace(model, family=partition.family)
        given = stated and (
            as_stated(stated.belief) if isinstance(stated.belief, Belief) else stated.belief
        )
        stated = stated and read_stated(model, given, stated.where)
    if partition is not None and belief is not None:
        belief = replace(belief, stated=stated, tables=earlier)
    return model, belief, data
