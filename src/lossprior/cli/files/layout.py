"""Find the table in a file: its delimiter or sheet, its header, and the rows that are data."""

import re
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any, NamedTuple

from lossprior.cli.files.cells import (
    COMMENT_STARTS,
    TOTAL,
    as_label,
    is_missing,
    is_value,
    name_key,
)
from lossprior.cli.files.formats import Grid, Row, read_grids
from lossprior.cli.files.table import Table
from lossprior.errors import InputError, warn

MAX_TITLE_ROWS = 100
_ROWS_COMPARED = 20
_NUMBERED = re.compile(r"[-+]?\d+ +([-+\".\d]|NA|TRUE|FALSE)")
_ROW_NAMES = " If the first cells are R's row names, write the file with row.names = FALSE."


class _Header(NamedTuple):
    """A guess at the header: `names` stands on `line`, or is made up for data that start below."""

    grid: Grid
    line: int
    names: list[str]
    merit: tuple[float, ...]


class _Look(NamedTuple):
    """A row near the top. Its cells that are neither values nor missing could be names."""

    line: int
    cells: list[Any]
    n_names: int
    has_values: bool

    @classmethod
    def at(cls, line: int, cells: list[Any]) -> "_Look":
        n_values, n_missing = sum(map(is_value, cells)), sum(map(is_missing, cells))
        return cls(line, cells, len(cells) - n_values - n_missing, n_values > 0)


def read_table(
    path: str,
    wanted: Sequence[str] = (),
    *,
    encoding: str = "utf-8",
    sheet: str | None = None,
    decimal: str | None = None,
    by_column: bool | None = None,
) -> Table:
    """Return the table in a file. The `wanted` column names tell its header from a title.

    Text is read `by_column` if it is large, unless that is given.
    """
    source = "standard input" if path == "-" else path
    keys = set(map(name_key, wanted))
    grids = read_grids(path, encoding, sheet)
    if isinstance(grids, Table):
        return replace(grids, decimal=decimal)
    headers = [header for grid in grids if (header := _header(grid, keys))]
    if not headers:
        list(_filled(grids[0]) if grids else ())  # Text that is unreadable is not called empty.
        raise InputError(f"There are no data in {source}: it is empty.")
    header = max(headers, key=lambda each: each.merit)
    rivals = [each.grid.sheet for each in headers if each.merit[0] == header.merit[0]]
    if header.grid.sheet is not None and len(rivals) > 1:
        listed = ", ".join(map(repr, rivals))
        raise InputError(f"Say which sheet holds the data with --sheet. There are: {listed}.")
    unit = "line" if header.grid.delimiter else "row"
    lines, columns = _body(header, unit, header.grid.is_large if by_column is None else by_column)
    if not lines:
        raise InputError(f"There are no data in {source}: it has no rows under its header.")
    if len(columns) == 1 and header.grid.delimiter and all(map(_NUMBERED.match, columns[0])):
        raise InputError(
            f"Line {lines[0]} holds {columns[0][0]!r:.60}, where a space could mark thousands or "
            f"a new column. Remove the spaces, or give each column a name.{_ROW_NAMES}"
        )
    if len(columns) == 1 and lines[-1] - header.line > len(lines):
        _report_gaps([header.line, *lines], unit)
    return Table(header.names, columns, lines, unit, header.grid.delimiter, decimal)


def _filled(grid: Grid, keys: Set[str] = frozenset()) -> Iterator[Row]:
    for line, cells in grid.rows():
        if cells.count("") == len(cells):
            continue
        # A header such as "# of failures" looks like a comment.
        if not _is_comment(cells) or not keys.isdisjoint(map(name_key, cells)):
            yield line, cells


def _is_comment(cells: list[Any]) -> bool:
    first = cells[0]
    is_marked = isinstance(first, str) and first.startswith(COMMENT_STARTS)
    return is_marked and not any(map(is_value, cells[1:]))


def _header(grid: Grid, keys: set[str]) -> _Header | None:
    top: list[Row] = []
    with suppress(InputError):  # Under the right delimiter, reading the body says what is wrong.
        top.extend(islice(_filled(grid, keys), MAX_TITLE_ROWS + _ROWS_COMPARED))
    if not top:
        return None
    candidates = range(min(len(top), MAX_TITLE_ROWS + 1))
    looks = [_Look.at(*row) for row in top]
    merits = [_merit(grid, looks, i, keys) for i in candidates]
    best = merits.index(max(merits))
    line, cells = top[best]
    if looks[best].n_names:
        return _Header(grid, line, list(map(as_label, cells)), merits[best])
    first = next(each.line for each in looks if not each.n_names)
    return _Header(grid, first - 1, [str(j + 1) for j in range(len(cells))], merits[best])


def _merit(grid: Grid, top: list[_Look], i: int, keys: set[str]) -> tuple[float, ...]:
    """Rank row i as the header: by the names it has, then by how well it heads the rows below."""
    line, cells, n_names, _ = top[i]
    below = top[i + 1 : i + 1 + _ROWS_COMPARED]
    n_wanted = len(keys & set(map(name_key, cells))) if n_names and keys else 0
    fits = 2 * sum(len(each.cells) == len(cells) for each in below) >= len(below)
    has_values = any(each.has_values for each in below or [top[i]])
    above_values = all(each.n_names for each in top[:i])
    is_title = n_names == 1 and bool(below) and below[0].line > line + 1 and below[0].n_names
    ties = (not is_title, grid.delimiter != " ", len(cells))
    return n_wanted, above_values, fits, has_values, n_names, *ties


def _body(header: _Header, unit: str, by_column: bool) -> tuple[Sequence[int], Sequence[list[Any]]]:
    width = len(header.names)
    below = next((line for line, _ in header.grid.rows() if line > header.line), None)
    whole = (
        header.grid.columns(header.line, width) if by_column and below == header.line + 1 else None
    )
    if whole is not None and whole.are_all_data(header.names):
        return range(header.line + 1, header.line + 1 + len(whole.arrays[0])), whole
    lines: list[int] = []
    flat: list[Any] = []
    for line, cells in _filled(header.grid):
        if line <= header.line or cells == header.names:
            continue
        if len(cells) != width:
            # Between spaces, nothing shows which cell of a short row is the missing one.
            is_shifted = header.grid.delimiter == " " and any(header.names[len(cells) :])
            if is_shifted or any(cell != "" for cell in cells[width:]):
                raise InputError(
                    f"{unit.title()} {line} has {len(cells)} cells, but the header has {width}. "
                    f"Put quotation marks around any value that holds {header.grid.delimiter!r}, "
                    f"and NA for a missing one.{_ROW_NAMES * (len(cells) == width + 1)}"
                )
            cells = (cells + [""] * width)[:width]
        lines.append(line)
        flat += cells
    while lines and (label := _total_label(flat, width)):
        warn(f"Left out {unit} {lines.pop()}, which is marked {label!r} and is no observation.")
        del flat[-width:]
    return lines, [flat[j::width] for j in range(width)]


def _report_gaps(lines: list[int], unit: str) -> None:
    """Warn of the empty rows inside a lone column, where they may be missing values."""
    gaps = list(islice((gap for a, b in pairwise(lines) for gap in range(a + 1, b)), 11))
    if gaps:
        listed = ", ".join(map(str, gaps[:10])) + ", ..." * (len(gaps) > 10)
        warn(f"Passed over {unit}{'s' * (len(gaps) > 1)} {listed}, with no value.")


def _total_label(flat: list[Any], width: int) -> str | None:
    """Return the word that marks the last row as a total, unless other rows have it too."""
    j, label = next((j, cell) for j, cell in enumerate(flat[-width:]) if cell != "")
    is_total = isinstance(label, str) and TOTAL.fullmatch(label)
    return label if is_total and flat[j::width].count(label) == 1 else None
