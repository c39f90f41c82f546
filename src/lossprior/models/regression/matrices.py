"""The X of a model with no formula. If it came as a table, its columns are matched by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lossprior.errors import InputError
from lossprior.models.columns import as_numbers, column_names, converted
from lossprior.models.regression.frames import as_frame
from lossprior.numerics.arrays import Floats


class Labelled(np.ndarray[Any, Any]):
    """A matrix that remembers what its table called its columns."""

    labels: tuple[str, ...] = ()

    def __array_finalize__(self, source: Any) -> None:
        self.labels = getattr(source, "labels", ())

    def __reduce__(self) -> tuple[Any, ...]:
        return labelled, (np.asarray(self), self.labels)


def labelled(matrix: Floats, labels: Sequence[str]) -> Floats:
    """Return a matrix with a name for each column."""
    if len(labels) != matrix.shape[1] or len(set(labels)) < len(labels):
        raise InputError(f"X has {matrix.shape[1]} columns, and needs a different name for each.")
    view = matrix.view(Labelled)
    view.labels = tuple(labels)
    return view


def labels_of(matrix: Any) -> tuple[str, ...]:
    """Return the names of a matrix's columns, each of which is "" if it has none."""
    return getattr(matrix, "labels", ()) or ("",) * matrix.shape[1]


def _places(found: Sequence[str], wanted: Sequence[str], role: str) -> list[int]:
    places = {name: place for place, name in enumerate(found)}
    for name in (each for each in wanted if each not in places):
        raise InputError(
            f"{role} lacks the column {name!r}, which the first X had. Columns are matched by "
            "name; to match them by position, pass .to_numpy()."
        )
    return [places[name] for name in wanted]


def in_order(matrix: Floats, wanted: Sequence[str], role: str) -> Floats:
    """Return the `wanted` columns in their order, if both they and the matrix's have names."""
    found = labels_of(matrix)
    if not (any(found) and any(wanted)) or found == tuple(wanted):
        return matrix
    return labelled(matrix[:, _places(found, wanted, role)], wanted)


def _numbers(column: Any, role: str) -> Floats:
    if (column := converted(column)).dtype == "category":
        raise InputError(f"{role} is a factor. Name it in a formula.")
    return as_numbers(column, role)


def as_matrix(values: Any, role: str = "X", wanted: Sequence[str] = ()) -> Floats:
    """Return a new float matrix with a row for each observation; of a table, just the `wanted`."""
    names = column_names(values)
    if names and len(set(labels := list(map(str, names)))) == len(names):
        names = [names[j] for j in _places(labels, wanted, role)] if any(wanted) else names
        frame: Any = as_frame(values, role, names)
        frame = frame if frame.columns.tolist() == names else frame[names]
        if set(frame.dtypes) != {np.dtype(float)}:
            frame = np.transpose(
                [_numbers(frame[name], f"Column {name!r} of {role}") for name in names]
            )
        return labelled(np.array(frame, dtype=np.float64), list(map(str, names)))
    try:
        array = np.asanyarray(converted(values) if names is None else values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        matrix = np.array(np.ma.filled(array.astype(float, copy=False), np.nan), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{role} must be a matrix of real numbers: {error}") from None
    if matrix.ndim not in (1, 2) or (matrix.ndim == 2 and not matrix.shape[1]):
        raise InputError(f"{role} has a row for each observation, not the shape {matrix.shape}.")
    if isinstance(values, Labelled):
        return in_order(labelled(matrix, values.labels), wanted, role)
    return matrix[:, None] if matrix.ndim == 1 else matrix
