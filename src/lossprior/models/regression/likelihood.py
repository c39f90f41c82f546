"""The weighted log-likelihood of a regression's rows: for blocks of draws, and with derivatives."""

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.catalogue.kernels import kernels
from lossprior.models.censoring import Terms, sorted_terms
from lossprior.models.regression.derivatives import Derivatives, differenced, pairs_of
from lossprior.models.regression.forms import Differentiable, forms
from lossprior.models.regression.information import entries
from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats, distinct_rows, floats
from lossprior.numerics.interpolation.chebyshev import weighted_sums
from lossprior.symbolic.single import in_single

_FEWEST_ALIKE = 16  # Records, such as a belief's, for which a few values of a slow term can stand.
_ALIKE_ERROR = 0.01  # Of their sum. A very low one has no mass, and may err more.


class _Group(NamedTuple):
    """Records of one kind. `function` takes `data`, then a response's arguments."""

    records: Any
    rows: Any
    data: tuple[Floats, ...]
    weights: Floats
    function: Callable[..., Any]
    derivatives: Differentiable | None
    is_alike: bool = False  # Whether the records differ only in eta.


def block_sum(
    cores: Callable[..., Sequence[Any]], variables: Any, statistics: Any, xp: Any = np
) -> Any:
    """Return, for each draw in a block and each core, the sum over rows of statistic × core."""
    return xp.array([core @ row for core, row in zip(cores(*variables), statistics, strict=True)])


def _total(term: Any, weights: Floats) -> Any:
    """Return the weighted sum of a term that may be the same for every record."""
    return term @ weights if getattr(term, "shape", ()) == weights.shape else (term * weights).sum()


def _alike_sum(function: Any, data: list[Floats], variables: list[Any], weights: Floats) -> Floats:
    """Return each draw's sum over records that differ only in eta, or NaN if it is in doubt."""
    ends, own = [floats(each[0]) for each in data], list(map(floats, variables[1:]))
    sums, errors = weighted_sums(lambda eta: function(*ends, eta, *own), variables[0], weights)
    return np.where(errors < _ALIKE_ERROR * (1 + np.abs(sums) / 10), sums, np.nan)


class Likelihood:
    """Σ weight × log f(y | eta, v), where record i is at the layout's row `index[i]`, or at i.

    A point is γ followed by the own parameters' coordinates. `eta` and `v` together are the
    layout's `variables`, so v begins with any further predictors. Callers silence NumPy's warnings.
    """

    def __init__(
        self, response: Response, layout: DesignMatrix, records: Records, index: Any
    ) -> None:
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
        derivatives = self._forms.exact if kind == "density" else self._forms.tails.get(kind)
        response, n_ends = self.response, len(terms.ends)

        def function(*arguments: Any) -> Any:
            if derivatives:
                return derivatives.value(*arguments)
            kernel = kernels(response.family).log_term(kind)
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

    def arguments(self, rows: Any, eta: Floats, v: Sequence[Any]) -> list[Any]:
        """Return the response's arguments at some of the layout's rows."""
        if rows is None:
            return [eta, *v, *self.layout.constants()]
        count = len(self.response.further)
        etas = [each[..., rows] for each in (eta, *v[:count])]
        return [*etas, *v[count:], *self.layout.constants(rows)]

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
        owners = np.array(self._forms.linear_in, dtype=int)
        offsets = np.zeros(len(linear)) if layout.offset is None else linear @ layout.offset
        totals = linear @ layout.columns.T
        for place, span in enumerate(layout.spans):
            totals[owners != place, span] = 0
        return table[~is_linear], totals, offsets * (owners == 0)

    @cached_property
    def _distinct(self) -> tuple[Floats, Floats]:
        """The distinct exact outcomes and their weights, for the terms without eta."""
        _, _, (y,), weights, *_ = self._exact
        distinct, place = np.unique(y, return_inverse=True)
        return distinct, floats(np.bincount(place, weights, len(distinct)))

    @cached_property
    def _free_totals(self) -> Floats:
        _, _, (y,), weights, *_ = self._exact
        return np.array([_total(each, weights) for each in self._forms.free_statistics(y)])

    @cached_property
    def _by_ends(self) -> list[_Group]:
        """The inexact groups, with slow ones parted where many records have the same ends."""
        groups, layout = [], self.layout
        for group in self._inexact:
            if group.derivatives or len(layout.spans) > 1 or layout.constant is not None:
                groups.append(group)
                continue
            ends, kinds = distinct_rows(list(group.data))
            if len(ends[0]) * _FEWEST_ALIKE > len(kinds):
                groups.append(group)
                continue
            rows = np.arange(len(kinds)) if group.rows is None else group.rows
            for own in (kinds == each for each in range(len(ends[0]))):
                data, weights = tuple(each[own] for each in group.data), group.weights[own]
                groups.append(_Group(None, rows[own], data, weights, group.function, None, True))
        return groups

    def log_values(self, points: Floats) -> Floats:
        """Return the log-likelihood, less `constant`, at each point."""
        layout, split = self.layout, self._forms
        v = points[:, layout.size :].T[:, :, None]
        total = self._products(points, v) + self.free_values(v)
        groups = self._inexact if layout.dtype == np.float64 else self._by_ends
        if split.nonseparable:
            groups = [
                self._exact._replace(function=split.nonseparable_part, derivatives=None),
                *groups,
            ]
        for group in groups:
            function = group.derivatives.value if group.derivatives else group.function
            for places, rows, blocks in layout.tiles(len(points), group.rows):
                columns, constants = layout.columns_at(rows), layout.constants(rows)
                *data, weights = (layout.cast(e[places]) for e in (*group.data, group.weights))
                for draws in blocks:
                    variables = layout.in_tile(points[draws], columns, rows)
                    if group.is_alike and len(weights) > _FEWEST_ALIKE:
                        total[draws] += _alike_sum(function, data, variables, weights)
                    else:
                        values = layout.native(function)(*data, *variables, *constants)
                        total[draws] += values @ weights
        return total

    def _products(self, points: Floats, v: Floats) -> Floats:
        layout, split, gamma = self.layout, self._forms, points[:, : self.layout.size]
        by_row, linear, offsets = self._statistics
        sums = np.zeros((len(by_row), len(gamma)))
        for _, rows, blocks in layout.tiles(len(gamma)) if len(by_row) else ():
            columns, cores = layout.columns_at(rows), layout.native(split.cores)
            statistics = layout.cast(by_row[:, rows])
            for draws in blocks:
                variables = layout.in_tile(points[draws], columns, rows)
                sums[:, draws] += block_sum(cores, variables, statistics, layout.xp)
        parts = iter(sums), iter(linear @ gamma.T + offsets[:, None])
        scaled = zip(split.scales(*v[..., 0]), split.is_linear, strict=True)
        return sum((scale * next(parts[kind]) for scale, kind in scaled), np.zeros(len(gamma)))

    def free_values(self, v: Floats) -> Any:
        """Return the exact rows' terms that have no linear predictor."""
        split = self._forms
        if not len(self._exact.weights) or not len(v):
            return 0.0
        total = sum(map(mul, self._free_totals, split.free_scales(*v[..., 0])))
        if not split.free:
            return total
        y, weights = self._distinct
        height = max(2**15 // len(y), 1)
        starts = range(0, v.shape[1], height)
        return total + np.concatenate(
            [split.free_part(y, *v[:, start : start + height]) @ weights for start in starts]
        )

    def row_values(self, eta: Floats, v: Sequence[Any]) -> Floats:
        """Return each row's log-likelihood, less constants, at its own eta."""
        total = np.zeros(self.layout.n_rows)
        for _, rows, data, weights, function, *_ in self._groups:
            total += self._by_row(rows, function(*data, *self.arguments(rows, eta, v)) * weights)
        return total

    def record_terms(self, eta: Floats, v: Sequence[Any], order: int = 1) -> Derivatives:
        """Return each record's unweighted log-likelihood, with its derivatives up to this order.

        `eta` may have leading axes for several points, against which `v` broadcasts.
        """
        size = 1 + len(v)
        count = 1 + size + len(pairs_of(size)) * (order == 2)
        terms = np.zeros((count, *eta.shape[:-1], len(self.records)))
        for group in self._groups:
            found = self._terms(group, eta, v, order == 2).entries
            for total, term in zip(terms, found, strict=True):
                total[..., group.records] += term if group.weights[0] > 0 else -term
        return Derivatives.of(list(terms), size)

    def _terms(
        self, group: _Group, eta: Floats, v: Sequence[Any], curved: bool, count: int | None = None
    ) -> Derivatives:
        """Return some records' terms, differentiated by all the variables or the first `count`."""
        arguments, size = self.arguments(group.rows, eta, v), 1 + len(v)
        count = count or size
        if group.derivatives is None:
            unit = entries(self.response).unit(arguments[1:size], arguments[size:])
            variables, rest = arguments[:count], arguments[count:]
            return differenced(
                lambda *at: group.function(*group.data, *at, *rest), variables, unit, curved
            )
        function = group.derivatives.derivatives(count, curved)
        function = in_single(function) if eta.dtype == np.float32 else function
        terms = Derivatives.of(function(*group.data, *arguments), count)
        if curved and self._forms.has_kink:  # The observed curvature misses the kinks.
            expected = dict(zip(pairs_of(size), entries(self.response)(*arguments), strict=True))
            terms.curvature = {pair: expected[pair] for pair in terms.curvature}
        return terms

    def slopes(self, eta: Floats, v: Sequence[Any], with_curvature: bool) -> Derivatives:
        """Return the log-likelihood, less `constant`, and its derivatives at one point."""
        size, n_etas = 1 + len(v), len(self.layout.spans)
        pairs = pairs_of(size * with_curvature)
        has_eta = [False] + [j < n_etas for j in (*range(size), *[j for j, _ in pairs])]
        totals: list[Any] = []
        for group in self._groups:
            terms, weights = self._terms(group, eta, v, with_curvature).entries, group.weights
            sums = [
                self._by_row(group.rows, term * weights) if is_kept else _total(term, weights)
                for term, is_kept in zip(terms, has_eta, strict=True)
            ]
            totals = list(map(add, totals, sums)) if totals else sums
        return Derivatives.of(totals or [0 * eta if each else 0.0 for each in has_eta], size)
