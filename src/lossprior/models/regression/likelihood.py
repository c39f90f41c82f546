"""The weighted log-likelihood of a regression's rows: for blocks of draws, and with derivatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.catalogue.kernels import kernels
from lossprior.models.censoring import Terms, sorted_terms
from lossprior.models.regression.forms import Derivatives, forms
from lossprior.models.regression.information import entries
from lossprior.models.regression.layout import Layout
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.ascent import Local

_STEP = 2e-4


@dataclass
class RowSlopes:
    """A sum over rows, with its derivatives by each row's eta and by the own coordinates v.

    `first` holds d/d eta for each row, then a total for each v. `second` holds minus the Hessian's
    upper triangle, row by row: arrays for the entries with eta, and totals for the rest.
    """

    value: float
    first: list[Any]
    second: list[Any] | None
    slack: float = 1.0

    def local(self, layout: Layout, roughly: bool = False) -> Local:
        """Return the derivatives by (γ, v)."""
        n_own, size = len(self.first) - 1, layout.size
        gradient = layout.columns @ self.first[0]
        gradient = np.append(gradient, self.first[1:]) if n_own else gradient
        if self.second is None or not n_own:
            return Local(
                self.value,
                gradient,
                None if self.second is None else layout.gram(self.second[0], roughly),
                self.slack,
            )
        curvature = np.zeros((size + n_own, size + n_own))
        curvature[size:, size:][np.triu_indices(n_own)] = self.second[n_own + 1 :]
        curvature[:size, size:] = layout.columns @ np.transpose(self.second[1 : n_own + 1])
        curvature += np.triu(curvature, 1).T
        curvature[:size, :size] = layout.gram(self.second[0])
        return Local(self.value, gradient, curvature)


class _Group(NamedTuple):
    """Records of one kind. `function` takes `data`, then a response's arguments."""

    records: Any
    rows: Any
    data: tuple[Floats, ...]
    weights: Floats
    function: Callable[..., Any]
    derivatives: Derivatives | None


def block_sum(
    cores: Callable[..., Sequence[Any]], eta: Any, v: Any, statistics: Any, xp: Any = np
) -> Any:
    """Return, for each draw in a block and each core, the sum over rows of statistic × core."""
    return xp.stack([core @ row for core, row in zip(cores(eta, *v), statistics, strict=True)])


class Likelihood:
    """Σ weight × log f(y | eta, v), where record i is at the layout's row `index[i]`, or at i.

    A point is γ followed by the own parameters' coordinates. Callers silence NumPy's warnings.
    """

    def __init__(self, response: Response, layout: Layout, records: Records, index: Any) -> None:
        self.response, self.layout, self.records, self.index = response, layout, records, index
        self._forms = forms(response)
        self.has_kink = self._forms.has_kink
        found = sorted_terms(records, response.family.support)
        self._groups = list(map(self._group, found))
        has_exact = bool(found) and found[0].kind == "density"
        nothing = Terms(1, "density", [np.empty(0)], np.empty(0, dtype=int))
        self._exact = self._groups[0] if has_exact else self._group(nothing)
        self._inexact = self._groups[has_exact:]

    def _group(self, terms: Terms) -> _Group:
        places, kind = terms.places, terms.kind
        own_rows = None if isinstance(places, slice) else places
        rows = own_rows if self.index is None else self.index[places]
        derivatives = self._forms.exact if kind == "density" else None
        derivatives = self._forms.survival if kind == "sf" else derivatives
        response, n_ends = self.response, len(terms.ends)

        def function(*arguments: Any) -> Any:
            if derivatives:
                return derivatives.value(*arguments)
            kernel = getattr(kernels(response.family), f"log_{kind}")
            return kernel(*arguments[:n_ends], response.coordinates(*arguments[n_ends:]))

        weights = terms.weights(self.records)
        return _Group(places, rows, tuple(terms.ends), weights, function, derivatives)

    def _by_row(self, rows: Any, values: Floats) -> Floats:
        return values if rows is None else floats(np.bincount(rows, values, self.layout.n_rows))

    def by_row(self, values: Floats) -> Floats:
        """Return the total, at each of the layout's rows, of a value for each record."""
        return self._by_row(self.index, values)

    def by_record(self, values: Floats) -> Floats:
        """Return each record's entry of an array whose last axis runs over the layout's rows."""
        return values if self.index is None else values[..., self.index]

    def _at(self, rows: Any, eta: Floats) -> tuple[Floats, tuple[Floats, ...]]:
        rows = slice(None) if rows is None else rows
        return eta[..., rows], self.layout.constants(rows)

    @cached_property
    def row_weights(self) -> Floats:
        """The total weight at each of the layout's rows."""
        return self.by_row(self.records.weights)

    @cached_property
    def constant(self) -> float:
        """The part that no parameter changes, which the other methods leave out."""
        _, rows, (y,), weights, *_ = self._exact
        constants = self.layout.constants(slice(None) if rows is None else rows)
        return float((self._forms.constant_part(y, *constants) * weights).sum())

    @cached_property
    def _statistics(self) -> tuple[Floats, Floats, Floats]:
        """The cores' statistics by row; and the linear terms' totals against γ and the offset."""
        layout, (_, rows, (y,), weights, *_) = self.layout, self._exact
        found = self._forms.statistics(y, *layout.constants(slice(None) if rows is None else rows))
        table = np.reshape([self._by_row(rows, s * weights) for s in found], (-1, layout.n_rows))
        is_linear = np.array(self._forms.is_linear, dtype=bool)
        linear = table[is_linear]
        offsets = np.zeros(len(linear)) if layout.offset is None else linear @ layout.offset
        return table[~is_linear], linear @ layout.columns.T, offsets

    @cached_property
    def _distinct(self) -> tuple[Floats, Floats]:
        """The distinct exact outcomes and their weights, for the terms without eta."""
        _, _, (y,), weights, *_ = self._exact
        distinct, place = np.unique(y, return_inverse=True)
        return distinct, floats(np.bincount(place, weights, len(distinct)))

    def log_values(self, points: Floats) -> Floats:
        """Return the log-likelihood, less `constant`, at each point."""
        layout, split = self.layout, self._forms
        gamma, v = points[:, : layout.size], points[:, layout.size :].T[:, :, None]
        total = self._products(gamma, v) + self._free(v)
        groups = self._inexact
        if split.entangled:
            groups = [
                self._exact._replace(function=split.entangled_part, derivatives=None),
                *groups,
            ]
        for group in groups:
            function = group.derivatives.value if group.derivatives else group.function
            for places, rows, blocks in layout.tiles(len(points), group.rows):
                columns, constants = layout.columns_at(rows), layout.constants(rows)
                data = [each[places] for each in group.data]
                for draws in blocks:
                    eta = layout.block(gamma[draws], columns, rows)
                    values = layout.native(function)(*data, eta, *v[:, draws], *constants)
                    total[draws] += values @ group.weights[places]
        return total

    def _products(self, gamma: Floats, v: Floats) -> Floats:
        layout, split = self.layout, self._forms
        by_row, linear, offsets = self._statistics
        sums = np.zeros((len(by_row), len(gamma)))
        for _, rows, blocks in layout.tiles(len(gamma)) if len(by_row) else ():
            columns, cores = layout.columns_at(rows), layout.native(split.cores)
            for draws in blocks:
                eta = layout.block(gamma[draws], columns, rows)
                sums[:, draws] += block_sum(cores, eta, v[:, draws], by_row[:, rows], layout.xp)
        parts = iter(sums), iter(linear @ gamma.T + offsets[:, None])
        scaled = zip(split.scales(*v[..., 0]), split.is_linear, strict=True)
        return sum((scale * next(parts[kind]) for scale, kind in scaled), np.zeros(len(gamma)))

    def _free(self, v: Floats) -> Any:
        split = self._forms
        if not split.free or not len(self._exact.weights):
            return 0.0
        if not split.free.has(self.response.family.x):
            return split.free_part(0.0, 0.0, *v[..., 0]) * self._exact.weights.sum()
        y, weights = self._distinct
        height = max(2**15 // len(y), 1)
        starts = range(0, v.shape[1], height)
        return np.concatenate(
            [split.free_part(y, 0.0, *v[:, start : start + height]) @ weights for start in starts]
        )

    def row_values(self, eta: Floats, v: Sequence[Any]) -> Floats:
        """Return each row's log-likelihood, less constants, at its own eta."""
        total = np.zeros(self.layout.n_rows)
        for _, rows, data, weights, function, _ in self._groups:
            at, constants = self._at(rows, eta)
            total += self._by_row(rows, function(*data, at, *v, *constants) * weights)
        return total

    def record_terms(self, eta: Floats, v: Sequence[Any], order: int = 1) -> Floats:
        """Return each record's unweighted value and derivatives, ordered as in `RowSlopes`.

        `eta` may have leading axes for several points, against which `v` broadcasts.
        """
        size = 1 + len(v)
        count = 1 + size + (size * (size + 1) // 2 if order == 2 else 0)
        terms = np.zeros((count, *eta.shape[:-1], len(self.records)))
        for group in self._groups:
            for total, term in zip(terms, self._terms(group, eta, v, order == 2), strict=True):
                total[..., group.records] += term if group.weights[0] > 0 else -term
        return terms

    def _terms(self, group: _Group, eta: Floats, v: Sequence[Any], curved: bool) -> list[Any]:
        at, constants = self._at(group.rows, eta)
        if group.derivatives is None:
            unit = entries(self.response).unit(v, constants)
            return _differenced(
                partial(group.function, *group.data), at, v, constants, unit, curved
            )
        function = group.derivatives.second if curved else group.derivatives.first
        terms = function(*group.data, at, *v, *constants)
        if curved and self._forms.has_kink:  # The observed curvature misses the kinks.
            terms[2 + len(v) :] = entries(self.response)(at, *v, *constants)
        return terms

    def slopes(self, eta: Floats, v: Sequence[float], with_curvature: bool) -> RowSlopes:
        """Return the log-likelihood, less `constant`, and its derivatives at one point."""
        size = 1 + len(v)
        count = 1 + size + with_curvature * size * (size + 1) // 2
        totals: list[Any] = [None] * count
        for group in self._groups:
            for place, term in enumerate(self._terms(group, eta, v, with_curvature)):
                weighted = term * group.weights
                has_eta = place == 1 or size < place <= 2 * size
                total = self._by_row(group.rows, weighted) if has_eta else weighted.sum()
                totals[place] = total if totals[place] is None else totals[place] + total
        if not self._groups:
            totals = [0 * eta if k == 1 or size < k <= 2 * size else 0.0 for k in range(count)]
        return RowSlopes(float(totals[0]), totals[1 : size + 1], totals[size + 1 :] or None)


def _differenced(
    function: Callable[..., Any],
    eta: Floats,
    v: Sequence[Any],
    constants: tuple[Floats, ...],
    unit: Any,
    curved: bool,
) -> list[Any]:
    """Return each row's value and derivatives by central differences."""
    size = 1 + len(v)
    steps = [_STEP * unit, *[_STEP] * len(v)]

    def at(moves: Floats) -> Any:
        return function(
            *(x + m * h for x, m, h in zip((eta, *v), moves, steps, strict=True)), *constants
        )

    axes = np.eye(size)
    middle, ahead, behind = at(np.zeros(size)), list(map(at, axes)), list(map(at, -axes))
    terms = [middle, *((a - b) / (2 * h) for a, b, h in zip(ahead, behind, steps, strict=True))]
    own = [2 * middle - a - b for a, b in zip(ahead, behind, strict=True)]
    for i, j in zip(*np.triu_indices(size * curved), strict=True):
        both = own[i] * 4 if i == j else 2 * middle - at(axes[i] + axes[j]) - at(-axes[i] - axes[j])
        terms.append((both - own[i] - own[j]) / (2 * steps[i] * steps[j]))
    return terms
