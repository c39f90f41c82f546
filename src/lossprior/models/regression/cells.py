"""Which columns of factors the rows' cells can tell apart. R's lm gives the others as NA."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy.linalg import lapack

from lossprior.errors import InputError
from lossprior.models.regression.syntax import MAX_COEFFICIENTS
from lossprior.numerics.arrays import Floats

MAX_CELLS = 500_000_000
_MOST_SORTED = 2000  # Rows. With more, hashing repays what it costs to call pandas.
_FEW_COLUMNS = 30  # Of a product, which cost less to try than to look for among the cells.
_NO_PIVOT = 1e-9  # Of a column's squared length: what is left of it is only rounding.
Block = Sequence[tuple[int, Floats]]
"""The factors of a product: each one's column of the cells, and its coding by level."""


def distinct(cells: Any) -> Any:
    """Return each row of level numbers once, in the order in which they come."""
    import pandas as pd

    if not cells.size:
        return cells[:1]
    counts = (cells.max(0) + 1).tolist()
    if prod(counts) > 2**62 or len(counts) > 32:  # Too many for one number to tell apart.
        return cells[~pd.DataFrame(cells).duplicated().to_numpy()]
    keys = np.ravel_multi_index(cells.T, counts)
    if len(keys) > _MOST_SORTED:
        return cells[~pd.Index(keys, copy=False).duplicated()]
    return cells[np.sort(np.unique(keys, return_index=True)[1])]


def check_size(n_columns: int, n_rows: int) -> None:
    """Refuse a matrix that would fill the memory."""
    if n_columns > 2 * MAX_COEFFICIENTS or n_columns * n_rows > MAX_CELLS:
        raise InputError(
            f"The formula gives about {n_columns:,} columns for {n_rows:,} rows; the limits are "
            f"{MAX_COEFFICIENTS:,} columns and {MAX_CELLS:,} cells."
        )


def told_apart(blocks: Sequence[Block], cells: Any) -> list[list[tuple[int, ...]]]:
    """Return each block's columns that are no combination of earlier ones over the cells.

    A column is given by its place in each factor's coding.

    Examples
    --------
    >>> farm, field = (0, np.eye(2)[:, 1:]), (1, np.eye(3)[:, 1:])
    >>> told_apart([[], [farm], [field]], np.array([[0, 0], [0, 1], [1, 2]]))
    [[()], [(0,)], [(0,)]]
    """
    if not any(blocks):
        return [[()] * (j == 0) for j in range(len(blocks))]
    columns = [(j, places) for j, block in enumerate(blocks) for places in _filled(block, cells)]
    check_size(len(columns), len(cells))
    # Where some of the cells tell every column apart, all of them do.
    some = cells[:: max(len(cells) // (20 * len(columns) + 1), 1)]
    for rows in (some, cells)[len(some) == len(cells) :]:
        matrix = np.ones((len(columns), len(rows)))
        for values, (j, places) in zip(matrix, columns, strict=True):
            for (factor, coding), place in zip(blocks[j], places, strict=True):
                values *= coding[rows[:, factor], place]
        if len(kept := _independent(matrix @ matrix.T)) == len(columns):
            break
    found: list[list[tuple[int, ...]]] = [[] for _ in blocks]
    for j, places in (columns[each] for each in kept):
        found[j].append(places)
    return found


def _filled(block: Block, cells: Any) -> list[tuple[int, ...]]:
    """Return the columns that may not be 0 in every cell; the first factor changes fastest."""
    widths = [coding.shape[1] for _, coding in block]
    if len(block) < 2 or prod(widths) <= _FEW_COLUMNS:
        return [each[::-1] for each in product(*map(range, widths[::-1]))]
    own = distinct(cells[:, [factor for factor, _ in block]])
    rows, places = np.arange(len(own)), np.empty((len(own), 0), dtype=int)
    for j, (_, coding) in enumerate(block):
        check_size(coding.shape[1], len(rows))
        kept, place = np.nonzero((coding != 0)[own[rows, j]])
        rows, places = rows[kept], np.column_stack([places[kept], place])
    return sorted(map(tuple, distinct(places).tolist()), key=lambda each: each[::-1])


def _independent(gram: Floats) -> list[int]:
    """Return the columns that Cholesky's method keeps, if it passes over each with no pivot."""
    triangle, failed = lapack.dpotrf(gram)
    if not failed and (triangle.diagonal() ** 2 > _NO_PIVOT * gram.diagonal()).all():
        return list(range(len(gram)))
    root, kept = np.zeros_like(gram), list[int]()
    for j in range(len(gram)):
        rest = gram[j, j:] - root[: len(kept), j] @ root[: len(kept), j:]
        if rest[0] > _NO_PIVOT * gram[j, j]:
            root[len(kept), j:] = rest / np.sqrt(rest[0])
            kept.append(j)
    return kept
