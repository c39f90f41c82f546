"""The rows of a hierarchy, and their log-likelihood given the effects.

Linear predictors have the axes (row, node, draw), so that a sum by group is one sparse product.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.models.hierarchy.groups import Members, connected, row_hashes
from lossprior.models.regression.derivatives import Derivatives
from lossprior.models.regression.forms import forms
from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.likelihood import Likelihood
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats, floats

Slopes = tuple[Floats, Floats, Floats]
"""A value, its gradient, and minus its Hessian or a positive stand-in for that."""


class RowTerms(Likelihood):
    """Each record's unweighted log-likelihood, less `constant`, at predictors of its own."""

    @cached_property
    def _columnar(self) -> list[Any]:
        return [
            group._replace(rows=group.records, data=tuple(d[:, None, None] for d in group.data))
            for group in self._groups
        ]

    def arguments(self, rows: Any, eta: Floats, v: Sequence[Any]) -> list[Any]:
        """Return the response's arguments at some records, where v is as `Parts` has it."""
        places, count = self.index[rows], len(self.response.further)
        if count:
            v = self.layout.expanded(v, self.layout.columns[:, places])
            v = [*(each.T[:, None] for each in v[:count]), *v[count:]]
        rest = [*v, *(c[:, None, None] for c in self.layout.constants(places))]
        return [eta[rows], *(np.asarray(each, eta.dtype) for each in rest)]

    def _gathered(self, found: list[list[Any]], shape: tuple[int, ...]) -> list[Floats]:
        if len(found) == 1 and isinstance(self._groups[0].records, slice):
            return [
                each if np.shape(each) == shape else each + np.zeros(shape) for each in found[0]
            ]
        totals = np.zeros((len(found[0]), *shape), np.result_type(found[0][0]))
        for group, terms in zip(self._columnar, found, strict=True):
            for total, term in zip(totals, terms, strict=True):
                total[group.records] += term if group.weights[0] > 0 else -term
        return list(totals)

    def values(self, eta: Floats, v: Sequence[Any]) -> Floats:
        """Return the log-likelihoods."""
        found = [[g.function(*g.data, *self.arguments(g.rows, eta, v))] for g in self._columnar]
        return self._gathered(found, eta.shape)[0]

    def by_etas(self, eta: Floats, v: Sequence[Any], count: int, curved: bool) -> Derivatives:
        """Return the log-likelihoods and their derivatives by the first `count` predictors."""
        groups = (
            each._replace(data=tuple(np.asarray(d, eta.dtype) for d in each.data))
            for each in self._columnar
        )
        found = [self._terms(group, eta, v, curved, count).entries for group in groups]
        return Derivatives.of(self._gathered(found, eta.shape), count)

    def eta_slopes(self, eta: Floats, v: Sequence[Any]) -> Slopes:
        """Return the log-likelihoods and their derivatives by eta."""
        value, first, second = self.by_etas(eta, v, 1, True).entries
        # Where a heavy tail bends the wrong way, the squared slope still gives a safe step.
        return value, first, second if second.min() >= 0 else np.where(second > 0, second, first**2)


@dataclass(frozen=True, eq=False)
class GroupedRows:
    """Record i is at the layout's row `index[i]`, and in a group of each grouping."""

    response: Response
    layout: DesignMatrix
    records: Records
    index: Any
    members: tuple[Members, ...]

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def terms(self) -> RowTerms:
        """The likelihood of single rows."""
        return RowTerms(self.response, self.layout, self.records, self.index)

    @cached_property
    def matrix(self) -> Floats:
        """The main predictor's columns in the layout's basis, a row for each record."""
        return self.layout.main.columns.T[self.index]

    @cached_property
    def units(self) -> Any:
        """Each row's cluster. Clusters share no effect, so they are independent."""
        return connected([each.codes for each in self.members])

    def unit_constants(self) -> Floats:
        """Return each cluster's part of the terms' constant, as a column."""
        records, constants = self.records, self.layout.constants(self.index)
        each = np.where(
            records.is_exact, forms(self.response).constant_part(records.low, *constants), 0
        )
        return floats(np.bincount(self.units, each * records.weights))[:, None]

    def __getitem__(self, rows: Any) -> "GroupedRows":
        members = []
        for each in self.members:
            kept, codes = np.unique(each.codes[rows], return_inverse=True)
            members.append(Members(codes, each.z[:, rows], each.groups[kept]))
        return replace(
            self, records=self.records[rows], index=self.index[rows], members=tuple(members)
        )

    def predictor(self, gamma: Floats, effects: Sequence[Floats] = ()) -> Floats:
        """Return eta at rows of γ, with each grouping's effects if they are given."""
        eta = (self.matrix @ gamma.T)[:, None]
        if self.layout.offset is not None:
            eta += self.layout.offset[self.index, None, None]
        return sum(map(Members.at_rows, self.members, effects), eta)

    def log_values(self, eta: Floats, v: Sequence[Any]) -> Floats:
        """Return the whole log-likelihood at each draw, less the terms' constant."""
        return self.records.weights @ self.terms.values(eta, v)[:, 0]

    @cached_property
    def _adders(self) -> list[tuple[Any, Any, Any]]:
        """For each grouping, the matrices that give Σ w, Σ w z and Σ w z zᵀ by group."""
        w, found = self.records.weights, []
        for each in self.members:
            plain = each.adder(w).tocsr()
            products = () if each.is_intercept else (w * each.z, w * each.z * each.z[:, None])
            found.append((plain, *([each.adder(p).tocsr() for p in products] or [plain] * 2)))
        return found

    def by_group(self, j: int, values: Floats, order: int = 0) -> Floats:
        """Return weighted sums over grouping j's groups, times z to the power `order`."""
        members, sums = self.members[j], self._adders[j][order] @ values.reshape(len(self), -1)
        return sums.reshape(*[len(members.z)] * order, len(members), *values.shape[1:])

    def has_multipliers(self, j: int) -> bool:
        """Say whether each of grouping j's groups only multiplies its Poisson rows' means."""
        is_plain = self.records.truncation is None and bool(self.records.is_exact.all())
        return is_plain and self.response.is_poisson and self.members[j].is_intercept

    def given(self, j: int, eta: Floats, v: Sequence[Any]) -> "Given":
        """Return the groups' likelihoods, where `eta` lacks only grouping j's effects."""
        return (PoissonGiven if self.has_multipliers(j) else Given)(self, j, eta, v)

    def _keys(self) -> list[Floats]:
        """Return all that describes each row, but for its group, outcome and weight."""
        layout, truncation = self.layout, self.records.truncation
        keys = [*layout.columns[:, self.index], *self.members[0].z, *layout.constants(self.index)]
        keys += [] if layout.offset is None else [layout.offset[self.index]]
        return keys + ([] if truncation is None else list(truncation))

    def merged(self) -> "GroupedRows":
        """Return the rows of the one grouping in order of group, with like rows as one."""
        (members,), records = self.members, self.records
        is_linear = (
            self.response.degree == 1 and records.is_exact.all() and records.truncation is None
        )
        keys = np.vstack(
            [members.codes, *self._keys(), *([] if is_linear else [records.low, records.high])]
        )
        mixed = np.sqrt(np.arange(len(keys)) + 1.7) @ np.nan_to_num(keys, posinf=1, neginf=-1)
        order = np.lexsort([mixed, members.codes])
        keys = keys[:, order]
        starts = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(0)))
        weights = np.add.reduceat(records.weights[order], starts)
        kept = replace(records[order[starts]], weights=weights)
        if is_linear:  # Only the mean outcome matters.
            means = np.add.reduceat((records.weights * records.low)[order], starts) / weights
            kept = Records.exactly(means, weights)
        return self._taken(order[starts], kept, slice(0, len(members)))

    def distinct(self) -> tuple["GroupedRows", Any, Any]:
        """Return one of each kind of `merged` group, their codes, and each group's kind."""
        (members,), records = self.members, self.records
        hashes = row_hashes([*self._keys(), records.low, records.high, records.weights])
        starts = np.flatnonzero(np.diff(members.codes, prepend=-1))
        _, first, kinds = np.unique(np.add.reduceat(hashes, starts), True, True)
        codes, kinds = members.codes[starts[np.sort(first)]], first.argsort().argsort()[kinds]
        rows = np.flatnonzero(np.isin(members.codes, codes))
        few = Members(codes.searchsorted(members.codes[rows]), members.z[:, rows], codes)
        kept = GroupedRows(self.response, self.layout, records[rows], self.index[rows], (few,))
        return kept, codes, kinds

    def _taken(self, rows: Any, records: Records, groups: slice) -> "GroupedRows":
        (whole,) = self.members
        members = Members(whole.codes[rows] - groups.start, whole.z[:, rows], whole.groups[groups])
        return GroupedRows(self.response, self.layout, records, self.index[rows], (members,))

    def tiles(self, n_rows: int) -> Iterator[tuple[slice, "GroupedRows"]]:
        """Yield runs of whole groups with about this many rows; the rows are in order of group."""
        codes = self.members[0].codes
        edges = np.unique([0, *codes[n_rows::n_rows], len(self.members[0])])
        for groups in map(slice, edges[:-1], edges[1:]):
            rows = slice(*codes.searchsorted([groups.start, groups.stop]))
            yield groups, self._taken(rows, self.records[rows], groups)


class Given:
    """Each group's log-likelihood as a function of its own effects."""

    def __init__(self, rows: GroupedRows, j: int, eta: Floats, v: Sequence[Any]) -> None:
        self.rows, self.j, self.eta, self.v = rows, j, eta, v
        self.cells = eta.size  # The size of the work at each node.

    def _predictor(self, effects: Floats) -> Floats:
        eta = self.rows.members[self.j].at_rows(effects)
        eta += self.eta
        return eta

    def values(self, effects: Floats) -> Floats:
        """Return the log-likelihoods."""
        return self.rows.by_group(self.j, self.rows.terms.values(self._predictor(effects), self.v))

    def slopes(self, effects: Floats) -> Slopes:
        """Return them with their derivatives."""
        terms = self.rows.terms.eta_slopes(self._predictor(effects), self.v)
        value, first, second = (self.rows.by_group(self.j, t, k) for k, t in enumerate(terms))
        return value, first, second


class PoissonGiven(Given):
    """Counts with one multiplier for each group, which needs only three sums of its rows."""

    def __init__(self, rows: GroupedRows, j: int, eta: Floats, v: Sequence[Any]) -> None:
        super().__init__(rows, j, eta, v)
        y = rows.records.low[:, None, None]
        self.counts, self.linear, self.expected = (
            rows.by_group(j, each) for each in (y, y * eta, np.exp(eta))
        )
        self.cells = self.expected.size

    def values(self, effects: Floats) -> Floats:
        return self.linear + self.counts * effects[0] - self.expected * np.exp(effects[0])

    def slopes(self, effects: Floats) -> Slopes:
        mean = self.expected * np.exp(effects[0])
        value = self.linear + self.counts * effects[0] - mean
        return value, (self.counts - mean)[None], mean[None, None]
