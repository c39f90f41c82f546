"""A large, regular table, whose columns stay with Arrow until they are asked for."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lossprior.cli.files.cells import COMMENT_STARTS, TOTAL, tidy


class Columns(Sequence[list[Any]]):
    """The cells that reading row by row would give."""

    def __init__(self, table: pa.Table) -> None:
        self.n_rows = table.num_rows
        self._columns = list(map(_trimmed, table.columns))
        self._cells: dict[int, list[Any]] = {}

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, j: Any) -> Any:
        if j not in self._cells:
            column = self._columns[j]
            cells = column.to_pylist()
            self._cells[j] = list(map(tidy, cells)) if column.null_count else cells
        return self._cells[j]

    def are_all_data(self, names: list[str]) -> bool:
        """Whether no row could be empty, a comment, the header again, or a total."""
        texts = [each for each in self._columns if _is_text(each)]
        last = (each[-1].as_py() or "" for each in texts if len(each))
        if not self.n_rows or any(map(TOTAL.fullmatch, last)):
            return False
        if not _is_text(first := self._columns[0]):
            return True
        suspects = [pc.starts_with(first, each) for each in COMMENT_STARTS]
        if len(texts) == len(self):
            # No comparison with a Python value, which would make Arrow import pandas.
            filled = reduce(pc.or_, (pc.binary_length(each).cast(pa.bool_()) for each in texts))
            name, column = max(zip(names, texts, strict=True), key=lambda pair: len(pair[0]))
            again = pc.and_(pc.starts_with(column, name), pc.ends_with(column, name))
            suspects += [pc.invert(filled), again]
        return not any(pc.any(each).as_py() for each in suspects)


def _is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _trimmed(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    return pc.utf8_trim_whitespace(column) if _is_text(column) else column


def text_columns(content: bytes, delimiter: str, header_line: int, width: int) -> Columns | None:
    """Return the columns of UTF-8 text, if each line under the header is one whole row."""
    from pyarrow import csv

    # Arrow does not pass over spaces to the next cell or quotation mark, and counts no lines.
    if delimiter == " " or b' "' in content or content.count(b"\r") != content.count(b"\r\n"):
        return None
    names = list(map(str, range(width)))
    try:
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(skip_rows=header_line, column_names=names),
            csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    is_a_row_a_line = header_line + table.num_rows == content.count(b"\n") + 1
    return Columns(table) if is_a_row_a_line else None
