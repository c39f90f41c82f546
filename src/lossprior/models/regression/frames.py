"""Users' tables as pandas frames, and their columns as floats, flags or levels."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lossprior.errors import InputError
from lossprior.models.columns import as_numbers, check_aligned, column_names, column_of, converted
from lossprior.numerics.arrays import Mask

if TYPE_CHECKING:
    import pandas as pd

_TIMES = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")
_READ = "_lossprior_read"


def table_names(data: Any, role: str = "The data") -> list[Any]:
    """Return the columns of what must be a table."""
    names = column_names(data)
    if names is None:
        raise InputError(
            f"{role} must be a table, such as a data frame or a dict of columns, but got "
            f"{type(data).__name__}. For arrays (X, y), use Regression(None, family)."
        )
    return names


def as_frame(
    data: Any, role: str = "The data", names: Collection[Any] | None = None
) -> "pd.DataFrame":
    """Return a pandas, Polars or Arrow table, or a dict of columns, as a pandas frame.

    Of any but a pandas frame, only the columns in `names` are converted, or by default all.
    """
    import pandas as pd

    if isinstance(data, pd.DataFrame):
        return data
    every = table_names(data, role)
    for name in set(names or ()).difference(every):
        column_of(data, name)  # Its refusal lists the columns that are there.
    wanted = set(every if names is None else names or every[:1])  # One column gives the length.
    given = {name: column_of(data, name) for name in every if name in wanted}
    check_aligned({repr(name): column for name, column in given.items()})
    try:
        columns = {name: converted(column) for name, column in given.items()}
        is_one_row = not any(np.ndim(each) for each in columns.values())
        if is_one_row and isinstance(data, Mapping) and len(given) < len(every):
            return as_frame(data, role)  # The other columns say how many rows there are.
        return pd.DataFrame(columns, index=[0] if is_one_row else None)
    except (ValueError, TypeError) as error:
        raise InputError(f"{role} must have flat columns of one length: {error}") from None


def joined(frames: Sequence["pd.DataFrame"]) -> "pd.DataFrame":
    """Return the rows of several frames. A column keeps every level that any of them lists."""
    import pandas as pd

    if len(frames) == 1:
        return frames[0]
    whole = pd.concat(frames, ignore_index=True)
    for name in whole.columns.drop_duplicates(keep=False):
        parts = [each[name] for each in frames if name in each]
        if len(parts) == len(frames) and any(each.dtype == "category" for each in parts):
            parts = [as_levels(each, name) for each in parts]
            levels = list(dict.fromkeys(level for each in parts for level in each.categories))
            whole[name] = pd.Categorical(
                np.concatenate([np.asarray(p, object) for p in parts]), levels
            )
    return whole


def private_copy(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Return a copy that no later change to the frame reaches. pandas 3 copies only on a write."""
    import pandas as pd

    return frame.copy(deep=pd.__version__.startswith("2."))


def settled(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Mark a frame that is ours alone and will not change, so that each column is read just once.

    pandas takes longer to hand over a column than a small regression takes to use it.
    """
    vars(frame)[_READ] = {}
    return frame


def _once(read: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    def remembered(frame: Any, name: str) -> Any:
        known = getattr(frame, "__dict__", {}).get(_READ, {})
        if (read, name) not in known:
            known[read, name] = read(frame, name)
        return known[read, name]

    return remembered


@_once
def _stored(frame: Any, name: str) -> Any:
    """Return a column as an array, if NumPy holds its numbers or it is a factor."""
    column = converted(column_of(frame, name))
    kind = column.dtype
    if isinstance(kind, np.dtype):
        return np.asarray(getattr(column, "values", column)) if kind.kind in "biuf" else column
    return getattr(column, "array", column) if kind.name == "category" else column


@_once
def _missing(frame: Any, name: str) -> Any:
    import pandas as pd

    column = _stored(frame, name)
    missing = column != column if isinstance(column, np.ndarray) else np.asarray(pd.isna(column))
    return missing if missing.any() else None


def missing_rows(frame: "pd.DataFrame", names: Iterable[str]) -> Mask:
    """Return which rows lack a value in any of the named columns, which must be there."""
    missing = np.zeros(len(frame), dtype=bool)
    for name in names:
        if (own := _missing(frame, name)) is not None:
            missing |= own
    return missing


@_once
def levels_in(frame: Any, name: str) -> "pd.Categorical":
    """Return a column's values as levels."""
    return as_levels(_stored(frame, name), name)


def typed(frame: "pd.DataFrame", name: str) -> Any:
    """Return a column with no missing values as flags, floats that cannot wrap, or levels."""
    import pandas as pd

    column = _stored(frame, name)
    if isinstance(column, np.ndarray) and column.dtype == np.float64:
        return column
    kind = pd.api.types.infer_dtype(column)
    if kind in _TIMES:
        raise InputError(
            f"Column {name!r} holds dates or durations, which have no unit. For a level of each, "
            f"write C({name}); for a trend, make it a number, such as days since the start."
        )
    if kind in ("string", "categorical", "interval"):
        return levels_in(frame, name)
    return np.asarray(column, bool) if kind == "boolean" else as_numbers(column, f"Column {name!r}")


def as_levels(column: Any, name: str) -> "pd.Categorical":
    """Return a column's values as levels. Dates, intervals and such become text, in their order."""
    import pandas as pd

    column = converted(column)
    kind = pd.api.types.infer_dtype(column)
    if kind in ("decimal", "mixed-integer-float"):
        column = as_numbers(column, f"Column {name!r}")
    elif kind.startswith("mixed"):
        kinds = {type(each).__name__: each for each in column}
        raise InputError(
            f"The values of {name} mix kinds of label: {', '.join(map(repr, kinds.values())):.200}."
            " Make them all text or all numbers."
        )
    levels = column if isinstance(column, pd.Categorical) else pd.Categorical(column)
    names = levels.categories
    if names.dtype == "str" or all(isinstance(each, str | int | float) for each in names.tolist()):
        return levels
    return levels.rename_categories(lambda each: str(each).removesuffix(" 00:00:00"))
