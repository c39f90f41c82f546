"""A regression's rows: read from a user's data, and encoded as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.errors import InputError
from lossprior.messages import Keyword, Place
from lossprior.models.columns import (
    as_labels,
    check_aligned,
    column_of,
    converted,
    whole_if_near,
)
from lossprior.models.evaluation import (
    check_finite,
    on_rows,
    row_label,
    setting_of,
    setting_variables,
)
from lossprior.models.observed import DataOptions, observe
from lossprior.models.regression.as_sample import allowed_outcome, as_outcomes, with_outcome
from lossprior.models.regression.encoding import ArrayEncoding, Encoding
from lossprior.models.regression.frames import (
    as_frame,
    joined,
    missing_rows,
    private_copy,
    settled,
    table_names,
)
from lossprior.models.regression.levels import Labels
from lossprior.models.regression.matrices import as_matrix, in_order, labels_of
from lossprior.models.regression.model import SETTINGS, Regression
from lossprior.models.regression.outcome import INTERVAL
from lossprior.models.regression.partitioned import arranged_matrix
from lossprior.models.regression.syntax import (
    MAX_COEFFICIENTS,
    has_dot,
    parsed,
    right_side,
    used_columns,
)
from lossprior.numerics.arrays import Floats, floats


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as the user gave them, less those with a missing value, and their outcomes.

    `frame` is a pandas frame, or the matrix itself for a model with no formula. `is_plain` says
    that the outcome's own columns, read again, would give these records' values. With `labels`,
    those values are positions among them.
    """

    frame: Any
    records: Records
    n_dropped: int = 0
    is_plain: bool = False
    labels: Labels | None = None

    def scaled(self, factor: float) -> "Table":
        """Return the same rows with their weights multiplied."""
        return replace(self, records=self.records.scaled(factor))


@dataclass(frozen=True, eq=False)
class Predictors:
    """A design matrix, with each row's offset and constant (its trials or standard error).

    With several linear predictors their columns lie end to end, and `owners` numbers each one's.
    """

    matrix: Floats
    offset: Floats | None = None
    constant: Floats | None = None
    owners: tuple[int, ...] | None = None

    def __len__(self) -> int:
        return len(self.matrix)

    @classmethod
    def joined(cls, parts: Sequence["Predictors"]) -> "Predictors":
        """Return the rows of all the parts, in order."""
        if len(parts) == 1:
            return parts[0]
        fields = zip(*((part.matrix, part.offset, part.constant) for part in parts), strict=True)
        matrix, offset, constant = (
            None if each[0] is None else np.concatenate(each) for each in fields
        )
        return cls(np.asarray(matrix), offset, constant, parts[0].owners)

    def collapsed(self) -> "Predictors":
        """Return the first row alone, if all the rows are the same."""
        columns: list[Any] = [self.matrix, self.offset, self.constant]
        if any((each != each[0]).any() for each in columns if each is not None):
            return self
        return self[:1]

    def merged(self, weights: Floats) -> Floats:
        """Return the weights with those of like rows all put on the first of them."""
        columns = [each for each in (self.matrix, self.offset, self.constant) if each is not None]
        _, first, kinds = np.unique(np.column_stack(columns), True, True, axis=0)
        return floats(np.bincount(first[kinds], weights, len(self)))

    def __getitem__(self, rows: Any) -> "Predictors":
        offset, constant = (e if e is None else e[rows] for e in (self.offset, self.constant))
        return Predictors(self.matrix[rows], offset, constant, self.owners)

    def on_columns(self, columns: Sequence[int]) -> "Predictors":
        """Return the rows with only these columns, which include one of each predictor's."""
        owners = self.owners and tuple(self.owners[j] for j in columns)
        if set(owners or ()) != set(self.owners or ()):
            raise InputError("The belief bears on no term of one formula. State it at more rows.")
        return replace(self, matrix=self.matrix[:, columns], owners=owners)

    @property
    def spans(self) -> tuple[slice, ...]:
        """Each linear predictor's columns."""
        if self.owners is None:
            return (slice(0, self.matrix.shape[1]),)
        ends = np.bincount(self.owners).cumsum().tolist()
        return tuple(map(slice, [0, *ends], ends))

    def arguments(self, points: Floats) -> list[Any]:
        """Return what a response's functions take at these rows, which are on a last axis.

        A point has a coefficient for each column, then the own parameters' coordinates.
        """
        constants = () if self.constant is None else (self.constant,)
        return [*variables(points, self.matrix.T, self.spans, self.offset), *constants]


def variables(points: Floats, columns: Any, spans: Sequence[slice], offset: Any) -> list[Any]:
    """Return each linear predictor by row, then the own coordinates, at one point or several."""
    size = spans[-1].stop
    if len(spans) == 1:  # Sparse columns are dear to slice.
        etas = [points[..., :size] @ columns]
    else:
        etas = [points[..., span] @ columns[span] for span in spans]
    if offset is not None:
        etas[0] = etas[0] + offset
    return [*etas, *(points[size:] if points.ndim == 1 else points.T[size:, :, None])]


class Rows(NamedTuple):
    """Weighted outcomes. Record i is at row `index[i]` of the predictors, or at row i."""

    predictors: Predictors
    records: Records
    index: Any = None


def dot_columns(
    model: Regression, data: Any, options: DataOptions | None = None
) -> tuple[str, ...]:
    """Return the columns that a dot in the formula stands for: those with no other use.

    With no formula, they are what X calls its columns.
    """
    if model.formula is None:
        return labels_of(data)
    if not has_dot(model.formula):
        return ()
    taken = {*_beside_terms(model, data), *(options.variables(data) if options else ())}
    return tuple(n for n in table_names(data) if isinstance(n, str) and n not in taken)


def _beside_terms(model: Regression, data: Any) -> list[str]:
    settings = [name for role in SETTINGS for name in setting_variables(getattr(model, role), data)]
    return settings + [name for term in model.group_terms for name in term.columns]


def predictor_columns(model: Regression, dot: tuple[str, ...], data: Any) -> list[str]:
    """Return the columns that a formula and its settings read, other than for the outcome."""
    terms = [*right_side(model.formula or "", tuple(dot))]
    terms += [each for _, formula in model.further for each in right_side(formula)]
    terms += [each for term in model.group_terms for each in right_side(term.effects)]
    return [*used_columns(terms), *_beside_terms(model, data)]


def needed_columns(model: Regression, dot: tuple[str, ...], data: Any) -> list[str]:
    """Return the columns in which a row must have a value. A missing end is only an open one."""
    own = [name for name in model.left.variables if name not in model.ends]
    return [*own, *predictor_columns(model, dot, data)]


def read_table(
    model: Regression, data: Any, options: DataOptions, dot: tuple[str, ...] | None = None
) -> Table:
    """Return the usable rows of a table, of a pair (X, y) or of a `Table`, after checking them."""
    if options.column is not None:
        raise InputError("A regression's formula names its outcome, so leave column out.")
    if isinstance(data, Table):
        observe(data.records, allowed_outcome(model), DataOptions())
        return data
    if model.formula is None:
        return _read_arrays(model, data, options, dot or ())
    if not hasattr(type(data), "iterrows"):
        table_names(data)
    if dot is None:
        dot = dot_columns(model, data, options)
        for name in parsed(model.formula, dot).removed:
            column_of(data, name)  # Misspelt, it would leave in what was to be taken out.
    needed = needed_columns(model, dot, data)
    frame = as_frame(data, names=[*needed, *model.ends, *options.variables(data)])
    used = {*dot, *needed, *model.ends}
    own = settled(private_copy(frame))
    missing = missing_rows(own, needed)
    outcomes, options, labels = with_outcome(model, own, options, missing)
    observed = observe(outcomes, allowed_outcome(model), options, missing)
    if dot and not used.issuperset(own.columns):
        own = settled(own[[name for name in own.columns if name in used]])
    is_masked = observed.kept.dtype == bool
    kept = own if is_masked and observed.kept.all() else settled(own.iloc[observed.kept])
    is_plain = is_masked and not model.ends and set(model.left.roles) <= set(SETTINGS)
    is_plain = is_plain and observed.records.causes is None and not labels
    return Table(kept, observed.records, observed.n_dropped, is_plain, labels)


def check_outcomes(model: Regression, table: Table) -> None:
    """Refuse rows, perhaps read for another model, that this one could not have produced."""
    if (model.formula is None) != isinstance(table.frame, np.ndarray):
        raise InputError("The belief's rows and the model must both use a formula, or both arrays.")
    if (model.labels is None) != (table.labels is None):
        raise InputError("The belief's outcomes and the model's must both be levels, or neither.")
    observe(table.records.low[table.records.is_exact], allowed_outcome(model), DataOptions())


def _read_arrays(
    model: Regression, data: Any, options: DataOptions, labels: tuple[str, ...]
) -> Table:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError("A regression with no formula takes its data as a pair: update((X, y)).")
    check_aligned({"X": data[0], "y": data[1]})
    matrix, y = as_matrix(data[0], "X", labels), converted(data[1])
    if hasattr(type(y), "num_censored"):
        raise InputError(
            "CensoredData regroups its rows, so they cannot be matched to X's. Give "
            + Keyword("censored")
            + f", or a formula such as {INTERVAL}."
        )
    if np.ndim(y) == 0 or len(y) != len(matrix):
        raise InputError(f"X has {len(matrix)} rows, but y has {np.size(y)} values.")
    if matrix.shape[1] > MAX_COEFFICIENTS:
        raise InputError(f"X may have {MAX_COEFFICIENTS:,} columns, not {matrix.shape[1]:,}.")
    missing: Any = None if np.isfinite(matrix).all() else np.isnan(matrix).any(1)
    levels = None
    if model.success is not None or model.labels is not None:
        y, levels = as_outcomes(model, y, options, as_labels(y, "y")[1])
    observed = observe(y, allowed_outcome(model), options, missing)
    is_all = observed.kept.dtype == bool and observed.kept.all()
    is_plain = observed.records.causes is None and not levels
    kept = matrix if is_all else matrix[observed.kept]
    return Table(kept, observed.records, observed.n_dropped, is_plain, levels)


def learnt(model: Regression, frames: list[Any], dot: tuple[str, ...]) -> Encoding:
    """Return the encoding that the first rows fix, with a column for every level and cell."""
    if model.formula is None:
        return ArrayEncoding("", labels_of(frames[0]))
    return Encoding.learn(model.formula, joined(frames), dot, model.further)


def encode(model: Regression, encoding: Encoding, frame: Any, role: str = "The data") -> Predictors:
    """Return the numbers that a frame's rows, or a matrix's, put into the model."""
    if model.formula is None:
        matrix = np.asarray(in_order(frame, encoding.dot, role))
        if matrix.shape[1] != len(encoding.names):
            raise InputError(
                f"{role}: X has {frame.shape[1]} columns, but the model has {len(encoding.names)}."
            )
        check_finite(matrix, encoding.names, matrix)
    else:
        missing = missing_rows(frame, encoding.variables)
        if missing.any():
            raise InputError(
                f"{role}: "
                + Place("row", [frame.index[missing.argmax()]])
                + " has a missing predictor. Fill it in or drop the row."
            )
        matrix = encoding.matrix(frame)
    offset = None if model.offset is None else _values(model.offset, frame, "offset", role)
    name, setting = ("se", model.se) if model.trials is None else ("trials", model.trials)
    if setting is None:
        matrix, owners = arranged_matrix(model, encoding, matrix)
        return Predictors(matrix, offset, None, owners)
    pair = model.left.variables if model.formula and model.left.is_pair else ()
    if pair and frame.columns.intersection(pair).empty:
        setting = 1  # R too predicts the chance of one success.
    constant = _values(setting, frame, name, role)
    constant = whole_if_near(constant) if name == "trials" else constant
    wrong = constant <= 0 if name == "se" else (constant < 0) | (constant != np.floor(constant))
    if wrong.any():
        rule = "above 0" if name == "se" else "a whole number, 0 or more"
        raise InputError(
            f"{name} must be {rule}, but is {constant[wrong.argmax()]:g} in "
            + Place("row", [row_label(frame, wrong.argmax())])
            + "."
        )
    return Predictors(matrix, offset, constant, encoding.owners)


def _values(setting: Any, frame: Any, name: str, role: str) -> Floats:
    """Return a finite number for each row, from a number, a column's name or an expression."""
    if not isinstance(setting, str):
        return np.full(len(frame), float(setting))
    term = setting_of(setting, frame)
    for column in (each for each in term.variables if each not in frame.columns):
        raise InputError(f"{role} needs the column {column!r}, which gives each row's {name}.")
    numbers = on_rows(term, frame, f"{name}={setting!r}")
    check_finite(numbers[:, None], [f"{name}={setting!r}"], frame)
    return numbers


def read_new(model: Regression, encoding: Encoding, new: Any) -> Predictors:
    """Return the numbers of the rows at which a user asks for predictions."""
    if model.formula is None:
        if not hasattr(new, "columns") and np.ndim(new) == 1 and len(encoding.names) > 1:
            is_named = hasattr(new, "iloc") and set(map(str, new.index)) == set(encoding.dot)
            new = new.to_frame().T.infer_objects() if is_named else [new]
        frame = as_matrix(new, "new", encoding.dot)
    else:
        wanted = {*predictor_columns(model, encoding.dot, new), *model.left.variables}
        names = wanted.intersection(table_names(new, "new")).union(encoding.variables)
        frame = as_frame(new, "new", names)
    if not len(frame):
        raise InputError("new has no rows. Give at least one.")
    return encode(model, encoding, frame, "new")


def encode_table(model: Regression, encoding: Encoding, table: Table) -> Rows:
    """Return a table's rows as numbers."""
    predictors, records = encode(model, encoding, table.frame), table.records
    if model.trials is not None and predictors.constant is not None:
        over = np.where(records.is_exact, records.low, records.low + 1) > predictors.constant
        if over.any():
            row = over.argmax()
            raise InputError(
                Place("Row", [row_label(table.frame, row)])
                + f" has {records.low[row]:g} successes in {predictors.constant[row]:g} trials. "
                "trials counts the failures too."
            )
    return Rows(predictors, records)
