"""A table as read from a file, whose columns become numbers, flags or labels on request."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from lossprior.cli.files.cells import (
    as_flag,
    as_label,
    as_number,
    evident_mark,
    is_missing,
    is_number,
    name_key,
)
from lossprior.errors import InputError, unknown
from lossprior.numerics.arrays import Floats

_FEW = 100
_NOT_PLAIN = {mark: re.compile(rf"[^0-9{mark}eE+-]") for mark in ".,"}


def _label(cell: Any) -> str | None:
    return None if is_missing(cell) else as_label(cell)


def _each(convert: Callable[[Any], Any], cells: list[Any]) -> list[Any]:
    """Return the cells converted, with the work done once for those that repeat."""
    repeats = len(set(cells[: _FEW**2])) < 0.9 * _FEW**2
    return list(map(lru_cache(None, typed=True)(convert) if repeats else convert, cells))


@dataclass(frozen=True)
class Table:
    """Columns of cells. `lines` has each row's number in the file, which calls it a `unit`."""

    names: list[str]
    columns: Sequence[list[Any]]
    lines: Sequence[int]
    unit: str
    delimiter: str | None = None
    decimal: str | None = None
    arrays: Sequence[Any] | None = None  # The same columns, if the file has given each a type.

    def matches(self, name: str) -> list[int]:
        """Return the columns with exactly this name, or else with it in another case or spacing."""
        exact = [j for j, each in enumerate(self.names) if each == name]
        return exact or [j for j, each in enumerate(self.names) if name_key(each) == name_key(name)]

    def cells(self, name: str) -> list[Any]:
        """Return the one column that a name means."""
        return self.columns[self.place(name)]

    def place(self, name: str) -> int:
        """Return which column that is."""
        found = self.matches(name)
        if not found:
            error = unknown("column", name, filter(None, self.names))
            if any("\\x" in each for each in self.names):
                raise InputError(f"{error} The file is not UTF-8: try --encoding windows-1252.")
            raise error
        if len(found) > 1:
            raise InputError(f"Several columns are named {name!r}. Rename all but one.")
        return found[0]

    def numbers(self, name: str, advice: str = "") -> Floats:
        """Return a column as numbers, with NaN where a value is missing."""
        cells = self.cells(name)
        if self.delimiter is None and set(map(type, cells)) <= {float, int, bool}:
            return np.array(cells, dtype=np.float64)
        mark = self.decimal or self._decimal_mark(name)
        if self.delimiter is not None and not _NOT_PLAIN[mark].search("".join(cells)):
            with suppress(ValueError):  # The usual column needs no look at each cell.
                plain = cells if mark == "." else [cell.replace(",", ".") for cell in cells]
                return np.array([cell or "nan" for cell in plain], dtype=np.float64)
        kind = "a number" if mark == "." else "a number with a decimal comma"
        return self._converted(name, lambda cell: as_number(cell, mark), kind, advice)

    def flags(self, name: str, advice: str = "") -> Floats:
        """Return a column as 1, 0 and NaN."""
        return self._converted(
            name, lambda cell: as_flag(as_label(cell)), "1/0, yes/no or true/false", advice
        )

    def labels(self, name: str) -> list[str | None]:
        """Return a column as text, with None where a value is missing."""
        return _each(_label, self.cells(name))

    def distinct(self, name: str) -> Iterator[str]:
        """Yield each of a column's labels, mostly once."""
        cells = self.cells(name)  # The first few mostly settle a question.
        return filter(None, map(_label, chain.from_iterable(map(set, (cells[:_FEW], cells)))))

    def inferred(self, name: str, advice: str = "") -> Any:
        """Return flags or labels if all cells are such. One number makes a column of numbers."""
        if all(as_flag(label, initials=False) is not None for label in self.distinct(name)):
            return self.flags(name)
        if any(map(is_number, self.distinct(name))):
            return self.numbers(name, advice)
        return self.labels(name)

    def _converted(
        self, name: str, convert: Callable[[Any], float | None], kind: str, advice: str
    ) -> Floats:
        values = _each(convert, self.cells(name))
        if None in values:
            others = values.count(None) - 1
            more = f" (nor {'is' if others == 1 else 'are'} {others:,} more)" if others else ""
            raise InputError(
                f"{self.described(name, values.index(None))}, which is not {kind}{more}. "
                f"Correct it, or leave it empty if it is missing. {advice}".strip()
            )
        return np.array(values, dtype=np.float64)

    def described(self, name: str, position: int) -> str:
        """Return where a cell is, and what it holds."""
        held = as_label(self.cells(name)[position])
        return f"{self.unit.title()} {self.lines[position]}, column {name!r}, holds {held!r:.60}"

    def _decimal_mark(self, name: str) -> str:
        """Return the mark that the column shows, or the file; never guess at 1,234."""
        cells = self.cells(name)
        if mark := evident_mark(cells):
            return mark
        marked = (i for i, c in enumerate(cells) if isinstance(c, str) and ("." in c or "," in c))
        position = next((i for i in marked if is_number(cells[i])), None)
        if position is None:
            return "."
        seen = "." if "." in cells[position] else ","
        usual = "," if self.delimiter == ";" else "."
        elsewhere = evident_mark(chain.from_iterable(self.columns))
        if seen == usual and elsewhere in (None, usual):
            return usual
        if seen != usual and elsewhere:
            return elsewhere
        raise InputError(
            f"{self.described(name, position)}, where {seen!r} could mark decimals or thousands. "
            "Say which is the decimal mark with --decimal . or --decimal ,"
        )
