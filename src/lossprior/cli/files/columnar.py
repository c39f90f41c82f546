"""A large, regular table, whose columns stay with Arrow until they are asked for."""

from base64 import b64decode
from collections.abc import Sequence
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lossprior.cli.files.cells import COMMENT_STARTS, TOTAL, tidy
from lossprior.cli.files.table import Table
from lossprior.errors import InputError
from lossprior.models.columns import column_names, converted


class Columns(Sequence[list[Any]]):
    """The cells that reading row by row would give."""

    def __init__(self, columns: list[Any]) -> None:
        self.arrays = columns
        self._cells: dict[int, list[Any]] = {}

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, j: Any) -> Any:
        if j not in self._cells:
            column = self.arrays[j]
            # Python's own dates end with the year 9999, and a list cannot be a label.
            if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
                cells = [str(each).replace("NaT", "") for each in converted(column)]
            else:
                cells = column.to_pylist()
            self._cells[j] = list(map(tidy, cells)) if column.null_count else cells
        return self._cells[j]

    def are_all_data(self, names: list[str]) -> bool:
        """Whether no row of text could be empty, a comment, the header again, or a total."""
        texts = self.arrays
        if not len(texts[0]) or any(TOTAL.fullmatch(each[-1].as_py()) for each in texts):
            return False
        # No comparison with a Python value, which would make Arrow import pandas.
        filled = reduce(pc.or_, (pc.binary_length(each).cast(pa.bool_()) for each in texts))
        name, column = max(zip(names, texts, strict=True), key=lambda pair: len(pair[0]))
        again = pc.and_(pc.starts_with(column, name), pc.ends_with(column, name))
        comments = [pc.starts_with(texts[0], each) for each in COMMENT_STARTS]
        return not any(pc.any(each).as_py() for each in (pc.invert(filled), again, *comments))


def parquet_table(content: bytes, most_rows: int, most_cells: int) -> Table:
    """Return a Parquet file's columns, with the types that its writer gave them."""
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        height, width = file.metadata.num_rows, file.metadata.num_columns
        if height > most_rows or height * width > most_cells:
            raise InputError(
                f"The file has {height:,} rows and {height * width:,} cells, and the most is "
                f"{most_rows:,} and {most_cells:,}. Keep only what you need, or load it in Python."
            )
        table = file.read()
        columns = table.columns
        if stored := (file.metadata.metadata or {}).get(b"ARROW:schema"):
            # Arrow restores a dictionary only if it is of text.
            for j, kind in enumerate(pa.ipc.read_schema(pa.py_buffer(b64decode(stored))).types):
                if pa.types.is_dictionary(kind) and not pa.types.is_dictionary(columns[j].type):
                    levels = pc.unique(columns[j]).drop_null().sort()
                    codes = pc.index_in(columns[j], levels).combine_chunks()
                    columns[j] = pa.DictionaryArray.from_arrays(codes, levels)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The file cannot be read as Parquet: {error}") from None
    if not height * width:
        raise InputError("There are no data in the Parquet file: it has no rows.")
    listed = column_names(table) or ()
    names = [name * (name in listed) for name in table.column_names]
    return Table(names, Columns(columns), range(1, height + 1), "row", arrays=columns)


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
    return Columns(list(map(pc.utf8_trim_whitespace, table.columns))) if is_a_row_a_line else None
