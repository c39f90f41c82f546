"""Users' lists, arrays, series and frames as plain float columns, with NaN for what is missing."""

import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from lossprior.errors import InputError, unknown
from lossprior.messages import Place
from lossprior.numerics.arrays import Floats, Mask

_FLAGS = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}
_LARGEST_EXACT_INTEGER = 2**53
_PLAIN = re.compile(r"(u?int|float)\d*|double", re.IGNORECASE)  # These need no pandas.


def column_names(data: Any) -> list[Any] | None:
    """Return the columns of a pandas, Polars or Arrow table or of a dict, or None for others."""
    if isinstance(data, Mapping):
        return list(data)
    if hasattr(type(data), "collect_schema") and not hasattr(data, "__len__"):
        raise InputError("The data are a lazy frame. Call .collect() on it first.")
    names = getattr(data, "column_names", None) if hasattr(type(data), "column_names") else None
    if names:  # Arrow keeps a pandas index as a column, under a name of this form.
        return [name for name in names if not name.startswith("__index_level_")]
    if getattr(type(data), "columns", None) is None:
        return None
    return data.columns.tolist() if hasattr(data.columns, "tolist") else list(data.columns)


def has_column(data: Any, name: str) -> bool:
    """Say whether the data are a table with this column, without listing a pandas frame's."""
    return name in (data.columns if hasattr(type(data), "iterrows") else column_names(data) or ())


def column_of(frame: Any, name: Any, role: str = "column") -> Any:
    """Return one named column of a table."""
    index = frame.columns if hasattr(type(frame), "iterrows") else None
    if index is not None and isinstance(name, str) and index.is_unique and name in index:
        return frame[name]  # Far quicker than listing the names.
    names = column_names(frame)
    if names is None:
        raise InputError(f"{role}={name!r} names a column, but the data are not a table.")
    if name not in names:
        raise unknown("column", name, names)
    if names.count(name) > 1:
        raise InputError(f"Several columns are named {name!r}. Rename all but one.")
    return frame[name]


def converted(column: Any) -> Any:
    """Return a Polars or Arrow column as pandas would hold it, and any other as it is.

    NumPy's route would lose a dictionary's nulls and its order, and the unit of a duration.
    """
    package, kind = type(column).__module__.partition(".")[0], getattr(column, "dtype", None)
    if package not in ("polars", "pyarrow") and type(kind).__name__ != "ArrowDtype":
        return column
    import pandas as pd
    import pyarrow as pa

    if package == "polars":
        if str(kind) == "Object":
            return pd.Series(column.to_list(), dtype=object).array
        # Only an Enum has an order. Polars itself sorts a Categorical as text.
        column = (column.cast(str) if str(kind).startswith("Categorical") else column).to_arrow()
    values = column if package != "pandas" else pa.array(column)
    if not pa.types.is_dictionary(values.type):
        is_gapped = pa.types.is_integer(values.type) and values.null_count
        whole = {values.type: pd.Int64Dtype()} if is_gapped else {}
        return values.to_pandas(date_as_object=False, types_mapper=whole.get).array
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    labels = values.dictionary.to_pandas()  # These too may be null, or repeat.
    codes = values.indices.cast(pa.int64()).fill_null(-1).to_numpy()
    return pd.Categorical(labels, labels.dropna().unique()).take(codes, allow_fill=True)


def _as_array(values: Any, role: str) -> np.ndarray[Any, Any]:
    kind = values.dtype if hasattr(values, "dtype") else getattr(values, "type", "double")
    if not (isinstance(kind, np.dtype) or _PLAIN.fullmatch(str(kind))):
        values = converted(values)
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind not in "mM":
        return np.array(values.ravel().tolist(), dtype=object)
    if isinstance(values, set | frozenset | Mapping):
        raise InputError(f"{role} must be in order, as a list or an array, not {values!r:.60}.")
    if hasattr(values, "__next__"):
        values = list(values)
    try:
        is_series = hasattr(values, "iloc") and isinstance(kind, np.dtype)
        array = np.asarray(values.values if is_series else values)  # Asking NumPy is far slower.
    except ValueError:
        raise InputError(f"{role} must be one flat list of values.") from None
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim > 1:
        raise InputError(f"{role} must be one column of values, not an array of {array.shape}.")
    if array.dtype.kind in "mMc":
        raise InputError(
            f"{role} must be real numbers, not {array.dtype}. Divide times by a unit, such as "
            "np.timedelta64(1, 'h')."
        )
    return (
        np.atleast_1d(array) if array.dtype.kind != "U" else np.atleast_1d(np.array(values, object))
    )


def _is_missing(cell: Any) -> bool:
    return cell is None or ("pandas" in sys.modules and bool(sys.modules["pandas"].isna(cell)))


def as_numbers(values: Any, role: str) -> Floats:
    """Return a new float column. Text is refused, even if it spells a number."""
    array = _as_array(values, role)
    is_huge = array.dtype.kind in "iu" and np.abs(array).max(initial=0) > _LARGEST_EXACT_INTEGER
    if is_huge and any(int(float(each)) != each for each in array.tolist()):
        raise InputError(
            f"{role} has integers beyond 2**53, which floating point would round. "
            "Subtract an offset, or convert them to floats yourself."
        )
    if array.dtype.kind in "biuf":
        return array.astype(np.float64)
    numbers = np.empty(len(array))
    for position, cell in enumerate(array):
        try:
            if isinstance(cell, str | bytes | np.timedelta64 | np.datetime64):
                raise TypeError
            numbers[position] = np.nan if _is_missing(cell) else float(cell)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"{role} must be numbers, but "
                + Place("position", [position])
                + f" holds {cell!r:.60}. Convert the column, or correct that value."
            ) from None
    return numbers


def whole_if_near(values: Floats) -> Floats:
    """Return numbers with those that are only a rounding error from whole made whole.

    Examples
    --------
    >>> whole_if_near(np.array([0.07 * 100, 7.001])).tolist()
    [7.0, 7.001]
    """
    whole = np.round(values)
    if (whole == values).all():
        return values
    with np.errstate(all="ignore"):
        error = np.where(values == values.astype(np.float32), 2.4e-7, 1e-9)
        is_near = np.abs(values - whole) <= np.minimum(error * np.maximum(np.abs(whole), 1), 1e-3)
    return np.where(is_near, whole + 0.0, values)


def as_labels(values: Any, role: str) -> tuple[np.ndarray[Any, Any], Mask]:
    """Return a column of numbers or text as it is, and which of its cells are missing."""
    array = _as_array(values, role)
    if array.dtype.kind != "O":
        return array, array != array
    return array, np.array([_is_missing(cell) or cell != cell for cell in array], dtype=bool)


def as_flags(values: Any, role: str, advice: str = "Recode the column.") -> Floats:
    """Return 1, 0 or NaN for true/false, yes/no or 1/0 in any letter case."""
    array = _as_array(values, role)
    if array.dtype.kind == "O":
        meanings = {cell: _flag(cell) for cell in set(array.tolist()) if not _is_missing(cell)}
        flags = np.array([meanings.get(cell, np.nan) for cell in array.tolist()], dtype=np.float64)
    else:
        flags = array.astype(np.float64)
        if (flags * flags == flags).all() and flags.max(initial=0) <= 1:
            return flags
        flags = whole_if_near(flags)
    wrong = (flags != 0) & (flags != 1) & ~np.isnan(flags)
    if wrong.any():
        position = int(wrong.argmax())
        raise InputError(
            f"{role} must be true/false, yes/no or 1/0, but "
            + Place("position", [position])
            + f" holds {array.tolist()[position]!r:.60}. "
            + advice
        )
    return flags


def _flag(cell: Any) -> float:
    if isinstance(cell, str):
        return _FLAGS.get(cell.strip().lower(), -1.0)
    return float(cell) if cell in (0, 1) or cell != cell else -1.0


def check_aligned(columns: Mapping[str, Any]) -> None:
    """Refuse pandas objects with different indexes: pairing their rows by position is a guess."""
    indexed = [(role, each.index) for role, each in columns.items() if hasattr(each, "iloc")]
    for role, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise InputError(
                f"{indexed[0][0]} and {role} are pandas objects with different indexes, so their "
                "rows may not match. Put them in one frame, or pass .to_numpy() to pair them "
                "by position."
            )
