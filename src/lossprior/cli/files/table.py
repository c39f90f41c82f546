"""A table as read from a file, whose columns become numbers, flags or labels on request."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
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

_NOT_PLAIN = re.compile(r"[^0-9.eE+-]")


@dataclass(frozen=True)
class Table:
    """Columns of cells. `lines` has each row's number in the file, which calls it a `unit`."""

    names: list[str]
    columns: list[list[Any]]
    lines: list[int]
    unit: str
    delimiter: str | None = None
    decimal: str | None = None

    def matches(self, name: str) -> list[int]:
        """Return the columns with exactly this name, or else with it in another case or spacing."""
        exact = [j for j, each in enumerate(self.names) if each == name]
        return exact or [j for j, each in enumerate(self.names) if name_key(each) == name_key(name)]

    def cells(self, name: str) -> list[Any]:
        """Return the one column that a name means."""
        found = self.matches(name)
        if not found:
            error = unknown("column", name, filter(None, self.names))
            if any("\\x" in each for each in self.names):
                raise InputError(f"{error} The file is not UTF-8: try --encoding windows-1252.")
            raise error
        if len(found) > 1:
            raise InputError(f"Several columns are named {name!r}. Rename all but one.")
        return self.columns[found[0]]

    def numbers(self, name: str, advice: str = "") -> Floats:
        """Return a column as numbers, with NaN where a value is missing."""
        cells = self.cells(name)
        mark = self.decimal or self._decimal_mark(name)
        if self.delimiter is not None and mark == ".":
            with suppress(ValueError):  # The usual column needs no look at each cell.
                if not _NOT_PLAIN.search("".join(cells)):
                    return np.array(cells, dtype=np.float64)
        kind = "a number" if mark == "." else "a number with a decimal comma"
        return self._converted(name, lambda cell: as_number(cell, mark), kind, advice)

    def flags(self, name: str, advice: str = "") -> Floats:
        """Return a column as 1, 0 and NaN."""
        meaning = cache(as_flag)
        return self._converted(
            name, lambda cell: meaning(as_label(cell)), "1/0, yes/no or true/false", advice
        )

    def labels(self, name: str) -> list[str | None]:
        """Return a column as text, with None where a value is missing."""
        return [None if is_missing(cell) else as_label(cell) for cell in self.cells(name)]

    def categories(self, name: str) -> Any:
        """Return numbers if all cells are such, so that they keep their order, and else labels."""
        distinct = set(self.labels(name)) - {None}
        return self.numbers(name) if all(map(is_number, distinct)) else self.labels(name)

    def inferred(self, name: str, advice: str = "") -> Any:
        """Return flags or labels if all cells are such. One number makes a column of numbers."""
        distinct = set(self.labels(name)) - {None}
        if all(as_flag(label, initials=False) is not None for label in distinct):
            return self.flags(name)
        if any(map(is_number, distinct)):
            return self.numbers(name, advice)
        return self.labels(name)

    def _converted(
        self, name: str, convert: Callable[[Any], float | None], kind: str, advice: str
    ) -> Floats:
        values = list(map(convert, self.cells(name)))
        if None in values:
            others = values.count(None) - 1
            more = f" (nor {'is' if others == 1 else 'are'} {others:,} more)" if others else ""
            raise InputError(
                f"{self._cell(name, values.index(None))}, which is not {kind}{more}. "
                f"Correct it, or leave it empty if it is missing. {advice}".strip()
            )
        return np.array(values, dtype=np.float64)

    def _cell(self, name: str, position: int) -> str:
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
            f"{self._cell(name, position)}, where {seen!r} could mark decimals or thousands. "
            "Say which is the decimal mark with --decimal . or --decimal ,"
        )
