"""A file's cells, by a library's reader. The first bytes say which, so a pipe can carry any."""

import codecs
import csv
import io
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import webencodings

from lossprior.cli.files.cells import is_number, tidy
from lossprior.cli.files.table import Table
from lossprior.errors import InputError, unknown

if TYPE_CHECKING:
    from lossprior.cli.files.columnar import Columns

MAX_BYTES = 256 * 2**20
MAX_ROWS, MAX_CELLS = 20_000_000, 100_000_000  # A small Parquet file can hold far more.
_LARGE = 2**20  # Bytes of text from which Arrow repays its import.
_DELIMITERS = "\t;|, "
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Row = tuple[int, list[Any]]


@dataclass(frozen=True)
class Grid:
    """One way to see a file as numbered rows of cells: a sheet, or text under one delimiter.

    `columns` takes the header's line and its width. It is far quicker, where it gives anything,
    if the file `is_large`.
    """

    rows: Callable[[], Iterator[Row]]
    delimiter: str | None = None
    sheet: str | None = None
    columns: Callable[[int, int], "Columns | None"] = lambda line, width: None
    is_large: bool = False


def read_grids(path: str, encoding: str, sheet: str | None) -> list[Grid] | Table:
    """Return the ways to see a file, or standard input if `path` is "-". Parquet has but one."""
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing is piped to standard input. Pipe a table in, or name a file.")
        content = _limited(sys.stdin.buffer)
    else:
        with Path(path).open("rb") as file:
            content = _limited(file)
    if content.startswith(_WORKBOOK_STARTS):
        return _sheets(content, sheet)
    if sheet is not None:
        raise InputError(f"--sheet is for a workbook, and {path} is not one.")
    if content.startswith(b"PAR1\x15"):
        from lossprior.cli.files.columnar import parquet_table

        return parquet_table(content, MAX_ROWS, MAX_CELLS)
    return _text(content, encoding)


def _limited(stream: BinaryIO) -> bytes:
    content = bytearray()
    while block := stream.read(2**20):
        content += block
        if len(content) > MAX_BYTES:
            raise InputError(
                f"The file is larger than {MAX_BYTES // 2**20} MB. Keep only the columns that you "
                "need, or load it in Python."
            )
    return bytes(content)


def _text(content: bytes, encoding: str) -> list[Grid]:
    try:
        if (known := webencodings.lookup(encoding)) is None:
            "".encode(encoding)  # Python also has codecs that are not for text.
            known = webencodings.Encoding(encoding, codecs.lookup(encoding))
        # Bytes that are spelt out keep different labels apart, and can never pass for a number.
        text, _ = webencodings.decode(content, known, errors="backslashreplace")
    except (LookupError, ValueError):
        raise InputError(f"There is no --encoding {encoding!r}. Try cp1252 or utf-16.") from None
    if "\0" in text:
        raise InputError(
            "The file is not CSV, TSV, Excel or Parquet. If it is compressed, unpack it first; "
            "if it is UTF-16 text, give --encoding utf-16."
        )
    content = text.rstrip("\x1a").rstrip("\r\n").encode()
    is_large = len(content) >= _LARGE
    return [
        Grid(
            partial(_text_rows, content, each),
            each,
            None,
            partial(_columns, content, each),
            is_large,
        )
        for each in _DELIMITERS
    ]


def _columns(content: bytes, delimiter: str, line: int, width: int) -> "Columns | None":
    from lossprior.cli.files.columnar import text_columns

    return text_columns(content, delimiter, line, width)


def _text_rows(content: bytes, delimiter: str) -> Iterator[Row]:
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if reader.line_num > line and _swallows_rows(cells, delimiter):
                raise csv.Error("a quoted cell runs over the rows below it")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} cannot be read: {error}. Look there for a quotation mark left open."
        ) from None


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a cell holds whole rows of the table, as it does after a stray quotation mark."""
    later = (line.split(delimiter) for cell in cells for line in cell.split("\n")[1:])
    return len(cells) > 1 and any(
        len(row) >= len(cells) and any(map(is_number, row)) for row in later
    )


def _sheets(content: bytes, chosen: str | None) -> list[Grid]:
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if chosen is not None and chosen not in book.sheet_names:
            raise unknown("sheet", chosen, book.sheet_names)
        sheets = {}
        for name in book.sheet_names if chosen is None else [chosen]:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            sheets[name] = [
                [c.value if isinstance(c, CellError) else tidy(c) for c in row]
                if row.count("") < len(row)  # One stray cell can make a million empty rows.
                else []
                for row in rows
            ]
    except CalamineError as error:
        raise InputError(
            f"The file cannot be read as a workbook ({error}). Save it again as .xlsx or CSV."
        ) from None
    return [Grid(partial(enumerate, rows, 1), sheet=name) for name, rows in sheets.items()]
