"""A regression's rows: read from a user's data, and encoded as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.errors import InputError
from lossprior.models.belief_loss import outcome_of
from lossprior.models.columns import check_aligned
from lossprior.models.observed import DataOptions, Outcome, observe
from lossprior.models.regression import frames
from lossprior.models.regression.design import as_matrix
from lossprior.models.regression.encoding import Encoding, used_columns
from lossprior.models.regression.model import Regression
from lossprior.models.regression.syntax import INTERVAL, MAX_COEFFICIENTS, parsed
from lossprior.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as the user gave them, less those with a missing value, and their outcomes.

    `frame` is a pandas frame, or the matrix itself for a model with no formula.
    """

    frame: Any
    records: Records
    n_dropped: int = 0

    def scaled(self, factor: float) -> "Table":
        """Return the same rows with their weights multiplied."""
        return replace(self, records=self.records.scaled(factor))


@dataclass(frozen=True, eq=False)
class Predictors:
    """A design matrix, with each row's offset and constant (its trials or standard error)."""

    matrix: Floats
    offset: Floats | None = None
    constant: Floats | None = None

    def __len__(self) -> int:
        return len(self.matrix)

    @classmethod
    def joined(cls, parts: Sequence["Predictors"]) -> "Predictors":
        """Return the rows of all the parts, in order."""
        if len(parts) == 1:
            return parts[0]
        fields = zip(*((part.matrix, part.offset, part.constant) for part in parts), strict=True)
        matrix, *rest = (None if each[0] is None else np.concatenate(each) for each in fields)
        return cls(np.asarray(matrix), *rest)

    def collapsed(self) -> "Predictors":
        """Return the first row alone, if all the rows are the same."""
        columns: list[Any] = [self.matrix, self.offset, self.constant]
        if any((each != each[0]).any() for each in columns if each is not None):
            return self
        return Predictors(self.matrix[:1], *(e if e is None else e[:1] for e in columns[1:]))


class Rows(NamedTuple):
    """Weighted outcomes. Record i is at row `index[i]` of the predictors, or at row i."""

    predictors: Predictors
    records: Records
    index: Any = None


def dot_columns(
    model: Regression, frame: Any, options: DataOptions | None = None
) -> tuple[str, ...]:
    """Return the columns that a dot in the formula stands for: those with no other use."""
    if "." not in (model.formula or ""):
        return ()
    keywords = list(vars(options).values()) if options else []
    keywords += options.truncated if options and isinstance(options.truncated, tuple | list) else ()
    settings = (model.offset, model.trials, model.se, *keywords)
    taken = {name for each in settings for name in frames.setting_variables(each, frame)}
    taken |= {name for term in model.group_terms for name in term.columns}
    return tuple(name for name in frame.columns if isinstance(name, str) and name not in taken)


def _outcome(family: Family) -> Outcome:
    plain = Outcome(family.support, f"The {family.name} family")
    advice = "To name the success, give Regression(..., success='label')."
    return replace(plain if family.discrete else outcome_of(family), success_advice=advice)


def read_table(
    model: Regression, data: Any, options: DataOptions, dot: tuple[str, ...] | None = None
) -> Table:
    """Return the usable rows of a table, or of a pair (X, y), after checking them."""
    if options.column is not None:
        raise InputError("A regression's formula names its outcome, so leave column out.")
    if model.formula is None:
        return _read_arrays(model, data, options)
    frame = frames.as_frame(data)
    dot = dot_columns(model, frame, options) if dot is None else dot
    formula = parsed(model.formula, dot)
    settings = (model.offset, model.trials, model.se)
    needed = [*used_columns(formula.lhs), *used_columns(formula.rhs)]
    needed += [name for each in settings for name in frames.setting_variables(each, frame)]
    for term in model.group_terms:
        needed += [*term.columns, *used_columns(parsed(term.effects))]
    missing = frames.missing_rows(frame, needed[len(model.ends) :])  # A missing end is an open one.

    label, outcomes = formula.lhs[0].factors[0].expr, frame
    if not model.ends and (label not in frame.columns or model.success is not None):
        values = (
            frame[label] if label in frame.columns else _computed(label, frame, needed, missing)
        )
        outcomes = frame.assign(**{label: _as_successes(values, model.success, missing)})
    options = replace(options, column=model.ends or label)
    observed = observe(outcomes, _outcome(model.family), options, missing)
    unused = [] if not dot else [name for name in frame.columns if name not in {*dot, *needed}]
    frame = frame.drop(columns=unused) if unused else frame
    kept = frame.copy() if observed.kept.all() else frame[observed.kept]
    return Table(kept, observed.records, observed.n_dropped)


def check_outcomes(model: Regression, table: Table) -> None:
    """Refuse rows, perhaps read for another model, that this one could not have produced."""
    if (model.formula is None) != isinstance(table.frame, np.ndarray):
        raise InputError("The belief's rows and the model must both use a formula, or both arrays.")
    observe(table.records.low[table.records.is_exact], _outcome(model.family), DataOptions())


def _computed(code: str, frame: Any, needed: list[str], missing: Any) -> Any:
    present = frame[~missing]
    values = np.full(len(frame), np.nan)
    with frames.evaluating(code):
        values[~missing] = frames.evaluate(code, frames.typed(present, needed))
    frames.check_finite(values[~missing, None], [code], present)
    return values


def _as_successes(values: Any, success: Any, missing: Any) -> Any:
    if success is None:
        return values
    cells = np.asarray(values, dtype=object)[~missing]
    others = sorted(set(cells.tolist()) - {success}, key=str)
    if len(others) > 1:
        raise InputError(
            f"A Bernoulli outcome has two labels, but beside success={success!r} there are "
            f"{', '.join(map(repr, others[:10]))}. Check the spelling, or recode the column."
        )
    flags = np.full(len(missing), np.nan)
    flags[~missing] = cells == success
    return flags


def _read_arrays(model: Regression, data: Any, options: DataOptions) -> Table:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError("A regression with no formula takes its data as a pair: update((X, y)).")
    check_aligned({"X": data[0], "y": data[1]})
    matrix, y = as_matrix(data[0]), data[1]
    if hasattr(type(y), "num_censored"):
        raise InputError(
            "CensoredData regroups its rows, so they cannot be matched to X's. Give censored=, or "
            f"a formula such as {INTERVAL}."
        )
    if np.ndim(y) == 0 or len(y) != len(matrix):
        raise InputError(f"X has {len(matrix)} rows, but y has {np.size(y)} values.")
    if matrix.shape[1] > MAX_COEFFICIENTS:
        raise InputError(f"X may have {MAX_COEFFICIENTS:,} columns, not {matrix.shape[1]:,}.")
    missing: Any = None if np.isfinite(matrix).all() else np.isnan(matrix).any(1)
    if model.success is not None:
        y = _as_successes(y, model.success, np.array([v is None or v != v for v in y], dtype=bool))
    observed = observe(y, _outcome(model.family), options, missing)
    kept = matrix if observed.kept.all() else matrix[observed.kept]
    return Table(kept, observed.records, observed.n_dropped)


def array_encoding(n_columns: int) -> Encoding:
    """Return the encoding of a model with no formula, which only names the columns."""
    return Encoding("", (), tuple(f"x{index}" for index in range(n_columns)), {}, None)


def encode(model: Regression, encoding: Encoding, frame: Any, role: str = "The data") -> Predictors:
    """Return the numbers that a frame's rows, or a matrix's, put into the model."""
    if model.formula is None:
        if frame.shape[1] != len(encoding.names):
            raise InputError(
                f"{role}: X has {frame.shape[1]} columns, but the model has {len(encoding.names)}."
            )
        frames.check_finite(frame, encoding.names, frame)
        matrix = frame
    else:
        missing = frames.missing_rows(frame, encoding.variables)
        if missing.any():
            raise InputError(
                f"{role}: row {frame.index[missing.argmax()]} has a missing predictor. Fill it in "
                "or drop the row."
            )
        matrix = encoding.matrix(frame)
    offset = None if model.offset is None else frames.setting_values(model.offset, frame, "offset")
    name, setting = ("se", model.se) if model.trials is None else ("trials", model.trials)
    if setting is None:
        return Predictors(matrix, offset)
    if isinstance(setting, str) and setting.isidentifier() and setting not in frame.columns:
        raise InputError(f"{role} needs the column {setting!r}, which gives each row's {name}.")
    constant = frames.setting_values(setting, frame, name)
    wrong = constant <= 0 if name == "se" else (constant < 0) | (constant != np.floor(constant))
    if wrong.any():
        rule = "above 0" if name == "se" else "a whole number, 0 or more"
        raise InputError(
            f"{name} must be {rule}, but is {constant[wrong.argmax()]:g} in row "
            f"{frames.row_label(frame, wrong.argmax())}."
        )
    return Predictors(matrix, offset, constant)


def read_new(model: Regression, encoding: Encoding, new: Any) -> Predictors:
    """Return the numbers of the rows at which a user asks for predictions."""
    if model.formula is None:
        is_one_row = np.ndim(new) == 1 and len(encoding.names) > 1
        frame = as_matrix([new] if is_one_row else new, "new")
    else:
        frame = frames.as_frame(new, "new")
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
                f"Row {frames.row_label(table.frame, row)} has {records.low[row]:g} successes in "
                f"{predictors.constant[row]:g} trials. trials counts the failures too."
            )
    return Rows(predictors, records)
