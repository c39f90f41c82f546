"""What one cell means. A cell is text, or a value that a workbook or Parquet file has typed."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from math import nan
from typing import Any

COMMENT_STARTS = ("# ", "```", "sep=")
TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|(sum|mean|average):?", re.IGNORECASE)
_MISSING = {"", ".", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_INITIALS = {word[0]: value for word, value in _FLAGS.items()}
_GROUPING = " \u00a0\u202f\u2009'’"


def _spelling(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+|\d+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?")


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}−", ".-", other + _GROUPING) for mark, other in (".,", ",.")
}


def tidy(cell: Any) -> Any:
    """Return a typed cell without the spaces around any text, and a null as empty."""
    return cell.strip() if isinstance(cell, str) else "" if cell is None else cell


def as_label(cell: Any) -> str:
    """Return a cell as text; a workbook's whole numbers have no decimal point."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def name_key(name: Any) -> str:
    """Return a header without the differences of case and spacing that people do not see."""
    words = unicodedata.normalize("NFKC", as_label(name)).replace("_", " ").split()
    return " ".join(words).strip("\ufeff").casefold()


def is_missing(cell: Any) -> bool:
    """Whether a cell is empty, or one of the usual words for a missing value."""
    return cell.lower() in _MISSING if isinstance(cell, str) else cell != cell


def as_number(cell: Any, mark: str) -> float | None:
    """Return the number in a cell under a decimal mark: NaN if missing, None if it is none.

    Examples
    --------
    >>> as_number("1.234,5", ","), as_number("1.234,5", "."), as_number("NA", ".")
    (1234.5, None, nan)
    """
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, int | float | Decimal) else None
    if _SPELLINGS[mark].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[mark]))
    return nan if is_missing(cell) else None


def as_flag(cell: Any, initials: bool = True) -> float | None:
    """Return 1 or 0 for true/false, yes/no or 1/0: NaN if missing, None if it is none of them."""
    word = as_label(cell).lower()
    if word in _FLAGS or (initials and word in _INITIALS):
        return (_FLAGS | _INITIALS)[word]
    number = as_number(cell, "," if "," in word else ".")
    return number if number in (0, 1) or number != number else None


def is_number(cell: Any) -> bool:
    """Whether a cell holds a number under either decimal mark."""
    if isinstance(cell, str):
        return bool(_SPELLINGS["."].fullmatch(cell) or _SPELLINGS[","].fullmatch(cell))
    return isinstance(cell, int | float | Decimal) and not is_missing(cell)


def is_value(cell: Any) -> bool:
    """Whether a cell holds a number or a flag, and so is unlikely to be a header."""
    return is_number(cell) or (isinstance(cell, str) and cell.lower() in _FLAGS)


def evident_mark(cells: Iterable[Any]) -> str | None:
    """Return the decimal mark of the first cell that is a number under only one of the two."""
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    return None
