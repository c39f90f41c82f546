"""Users' tables as pandas frames of floats, flags and categories, and terms evaluated on them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from lossprior.errors import InputError
from lossprior.models.columns import as_numbers, check_aligned, column_names, column_of
from lossprior.models.regression.syntax import ELEMENTWISE, variables_of
from lossprior.numerics.arrays import Floats, Mask

if TYPE_CHECKING:
    import pandas as pd


def as_frame(data: Any, role: str = "The data") -> "pd.DataFrame":
    """Return a pandas, Polars or Arrow table, or a dict of columns, as a pandas frame."""
    import pandas as pd

    if isinstance(data, pd.DataFrame):
        return data
    names = column_names(data)
    if names is None:
        raise InputError(
            f"{role} must be a table, such as a data frame or a dict of columns, but got "
            f"{type(data).__name__}. For arrays (X, y), use Regression(None, family)."
        )
    if not isinstance(data, Mapping):
        import narwhals as nw

        table = nw.from_native(data, eager_only=True)
        return pd.DataFrame({name: table[name].to_numpy() for name in names})
    check_aligned({repr(name): column for name, column in data.items()})
    try:
        is_one_row = not any(np.ndim(column) for column in data.values())
        return pd.DataFrame(dict(data), index=[0] if is_one_row else None)
    except (ValueError, TypeError) as error:
        raise InputError(f"{role} must have flat columns of one length: {error}") from None


def missing_rows(frame: "pd.DataFrame", names: Iterable[str]) -> Mask:
    """Return which rows lack a value in any of the named columns, which must be there."""
    missing = np.zeros(len(frame), dtype=bool)
    for name in names:
        column = column_of(frame, name)
        missing |= (
            np.isnan(column.to_numpy()) if column.dtype == float else column.isna().to_numpy()
        )
    return missing


def typed(frame: "pd.DataFrame", names: Iterable[str]) -> dict[str, Any]:
    """Return the named columns: text as categories, and numbers as floats that cannot wrap."""
    import pandas as pd

    columns = {}
    for name in names:
        column = column_of(frame, name)
        if column.dtype == object:
            column = column.infer_objects()
        if column.dtype.kind == "b" and not column.hasnans:
            column = column.astype(bool)
        elif column.dtype.kind in "biufmMc":
            if column.dtype != np.float64:
                column = pd.Series(as_numbers(column, f"Column {name!r}"), column.index, name=name)
        elif column.dtype == "category":
            if not all(
                isinstance(each, str | int | float) for each in column.cat.categories.tolist()
            ):
                column = column.cat.rename_categories(str)  # Such as the intervals of pandas.cut.
        else:
            kind = pd.api.types.infer_dtype(column)
            if kind == "string":
                column = column.astype(object).astype("category")
            else:
                column = pd.Series(as_numbers(column, f"Column {name!r}"), column.index, name=name)
        columns[name] = column
    return columns


@cache
def functions() -> dict[str, Any]:
    """Return what the names in a term mean."""
    from formulaic.transforms import TRANSFORMS, basis_spline, stateful_transform

    def bs(x: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
        # Later rows may lie beyond the first ones, which fixed the knots.
        return basis_spline(x, *arguments, _state=_state, **{"extrapolation": "extend", **options})

    def elementwise(function: Any) -> Any:
        # NumPy would take a further argument as the place to write its result.
        return lambda *arguments: function(*arguments[: getattr(function, "nin", 3)])

    plain = {name: elementwise(getattr(np, name)) for name in ELEMENTWISE}
    module = type("np", (), {**plain, "pi": np.pi, "e": np.e})
    return {**TRANSFORMS, **plain, "np": module, "bs": stateful_transform(bs)}


@contextmanager
def evaluating(text: str) -> Iterator[None]:
    """Turn whatever a user's term raises into an `InputError`."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        reason = str(error).split("\n")[0]
        raise InputError(f"Cannot evaluate {text!r:.200} on these rows: {reason}") from None


def evaluate(code: str, columns: Mapping[str, Any], state: Any = None) -> Any:
    """Return the values of a checked term, or of the column with that name."""
    from formulaic.utils.stateful_transforms import stateful_eval

    if code in columns:
        return columns[code]
    variables_of(code)
    learnt = {} if state is None else state
    with evaluating(code):
        values = stateful_eval(code, {**functions(), **columns}, None, learnt, None)
    if learnt and state is None:
        raise InputError(
            f"{code!r} would change meaning from one set of rows to the next. Make it a column."
        )
    return getattr(values, "__wrapped__", values)


def setting_variables(setting: Any, frame: "pd.DataFrame") -> tuple[str, ...]:
    """Return the columns that a number, a column's name or an expression needs."""
    if not isinstance(setting, str):
        return ()
    is_name = setting in frame.columns or not any(sign in setting for sign in "(`+-*/=<>")
    return (setting,) if is_name else variables_of(setting)


def setting_values(setting: Any, frame: Any, role: str) -> Floats:
    """Return a finite number for each row, from a number, a column's name or an expression."""
    if not isinstance(setting, str):
        return np.full(len(frame), float(setting))
    values = evaluate(setting, typed(frame, setting_variables(setting, frame)))
    numbers = np.broadcast_to(as_numbers(values, f"{role}={setting!r}"), len(frame))
    check_finite(numbers[:, None], [f"{role}={setting!r}"], frame)
    return numbers


def check_finite(matrix: Floats, names: Any, frame: Any) -> None:
    """Refuse a value that is not finite, by its column and its row."""
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(
            f"{names[column]} is {matrix[row, column]} in row {row_label(frame, row)}, and must be "
            "a finite number. Correct the value or the transform, or drop the row."
        )


def row_label(frame: Any, position: Any) -> Any:
    """Return what the user calls a row of a frame or of an array."""
    return frame.index[position] if hasattr(frame, "iloc") else position
