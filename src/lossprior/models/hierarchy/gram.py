"""Sums of outer products of a design's rows, group by group, for many sets of loadings at once."""

from typing import Any

import numpy as np
from scipy import sparse

from lossprior.numerics.arrays import Floats

_PAIR_COST = 150  # Of a product of two cells that are looked up, in entries of a full product.


class Gram:
    """Σ over groups of (Σ left × row)(Σ right × row)ᵀ. The pattern is worked out once.

    Row i is in group `codes[i]`. Its last columns are `dense[i]`. In the `split` before those it
    has only `entries[:, i]` at `places[:, i]`, and rows past the end of these have nothing there.
    `cells` is the size of the work for one loading of one draw.
    """

    def __init__(self, codes: Any, places: Any, entries: Floats, split: int, dense: Floats) -> None:
        self._codes, self._dense, self._split = codes, dense, split
        self._n_groups = codes.max() + 1
        self.cells = int(self._n_groups * dense.shape[1])
        if not split:
            return
        # A cell is a group's total in one of the first columns.
        keys, cells = np.unique((codes[: places.shape[1]] * split + places).T, return_inverse=True)
        self._to_cells = _by_column(entries.T, cells, len(keys))
        self._owners, self._columns = np.divmod(keys, split)
        every = np.arange(len(keys))
        counts = self._owners.searchsorted(self._owners, "right") - every
        self._is_full = counts.sum() * _PAIR_COST > self._n_groups * split**2
        if self._is_full:
            self.cells += int(self._n_groups * split)
            return
        first = every.repeat(counts)
        second = first + np.arange(len(first)) - (counts.cumsum() - counts).repeat(counts)
        targets = self._columns[second] * split + self._columns[first]
        self._entries, targets = np.unique(targets, return_inverse=True)
        self._pairs = first, second
        self._to_entries = _by_column(np.ones((len(first), 1)), targets, len(self._entries))
        self.cells += len(first)

    def _sums(self, loadings: Floats) -> tuple[Floats, Any]:
        """Return the dense sums as (draw, loading and group, column), and the cells' sums."""
        n_rows, n_draws, count = loadings.shape
        flat, n_groups = loadings.reshape(n_rows, -1), self._n_groups
        places = self._codes[:, None] + n_groups * np.arange(n_draws * count)
        dense = _by_column(flat, places, n_groups * n_draws * count) @ self._dense
        dense = dense.reshape(n_draws, count * n_groups, -1)
        if not self._split:
            return dense, None
        return dense, (self._to_cells @ flat[: self._to_cells.shape[1]]).reshape(-1, n_draws, count)

    def add(self, matrices: Floats, left: Floats, right: Floats | None = None) -> None:
        """Add to each draw's lower triangle, summed over loadings given as (row, draw, loading).

        With no `right`, that is minus `left`. Otherwise `left` may be the same for every draw.
        """
        split, (dense, cells) = self._split, self._sums(left)
        (other, others), sign = ((dense, cells), -1) if right is None else (self._sums(right), 1)
        matrices[:, split:, split:] += sign * (dense.swapaxes(1, 2) @ other)
        if not split:
            return
        n_draws, count = others.shape[1:]
        draws, loadings = np.indices((n_draws, count))
        rows = self._columns[:, None, None] + split * draws
        columns = self._owners[:, None, None] + self._n_groups * (loadings + count * draws)
        values = np.broadcast_to(sign * cells, others.shape).ravel()
        shape = split * n_draws, other.size // other.shape[-1]
        crossed = sparse.coo_array((values, (rows.ravel(), columns.ravel())), shape)
        crossed = crossed @ other.reshape(shape[1], -1)
        matrices[:, split:, :split] += crossed.reshape(n_draws, split, -1).swapaxes(1, 2)
        if self._is_full:
            first = self._spread_out(cells)
            second = first if right is None else self._spread_out(others)
            matrices[:, :split, :split] += sign * (first.swapaxes(1, 2) @ second)
            return
        own = np.einsum("pdk,pdk->pd", *map(np.take, (cells, others), self._pairs, (0, 0)))
        matrices[:, *np.divmod(self._entries, split)] += sign * (self._to_entries @ own).T

    def _spread_out(self, cells: Floats) -> Floats:
        full = np.zeros((*cells.shape[1:], self._n_groups, self._split))
        full[..., self._owners, self._columns] = np.moveaxis(cells, 0, -1)
        return full.reshape(len(full), -1, self._split)


def _by_column(values: Floats, rows: Any, n_rows: int) -> Any:
    """Return the sparse matrix whose column j has `values[j]` at `rows[j]`."""
    starts = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csc_array((values.ravel(), rows.ravel(), starts), (n_rows, len(values)))
