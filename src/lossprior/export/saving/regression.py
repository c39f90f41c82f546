"""A regression's model, design, belief and tables, and what its formula has learnt."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lossprior.beliefs.base import Belief
from lossprior.beliefs.convert import as_stated
from lossprior.beliefs.wrapped import is_distribution
from lossprior.errors import InputError
from lossprior.export.saving.distributions import (
    READERS,
    read_distribution,
    read_earlier,
    write_distribution,
)
from lossprior.export.saving.entry import Entry, Json, present, written
from lossprior.export.saving.families import read_family, write_family
from lossprior.export.saving.rows import (
    read_frame,
    read_outcomes,
    read_weights,
    read_window,
    update_keywords,
    write_frame,
    write_outcomes,
    write_weights,
    write_window,
)
from lossprior.messages import Keyword
from lossprior.models.observed import DataOptions
from lossprior.models.regression.belief import JointBelief, Stated
from lossprior.models.regression.design import Design
from lossprior.models.regression.levels import Labels, checked_levels
from lossprior.models.regression.model import SETTINGS, Regression
from lossprior.models.regression.partitioned_belief import Chances
from lossprior.models.regression.rows import (
    Table,
    dot_columns,
    encode_table,
    predictor_columns,
    read_table,
)
from lossprior.models.regression.syntax import has_dot
from lossprior.priors.regression.construction import RegressionPrior


@dataclass(frozen=True)
class Writer:
    """Writes the parts of a regression, or of a hierarchy whose first level is `prior`."""

    prior: RegressionPrior
    model: Regression

    def _frame(self, frame: Any, also: Collection[str] = ()) -> Json:
        used, encoding = self._predictors(frame), self.prior.encoding
        if used is None:
            return write_frame(frame, None)
        # A belief's tables may be learnt from together, which must give the same levels.
        return write_frame(frame, {*used, *also}, encoding.levels if encoding else {})

    def _predictors(self, frame: Any) -> Collection[str] | None:
        """Return the columns that the model reads, or None if that may be any of them."""
        model, encoding = self.model, self.prior.encoding
        if model.formula is None or (encoding is None and has_dot(model.formula)):
            return None
        return predictor_columns(model, encoding.dot if encoding else (), frame)

    def _design(self, design: Design | None) -> Json | None:
        if design is None:
            return None
        saved = {"rows": self._frame(design.frame)}
        if design.typical is design.frame and np.ptp(design.weights) == 0:
            return saved | present(continuous=design.is_continuous or None)
        saved |= write_weights(design.weights)
        return saved | {"typical": self._frame(design.typical), "continuous": design.is_continuous}

    def model_entry(self) -> Json:
        """Return the arguments of `Regression`."""
        model = self.model
        settings = model.keywords | {"success": model.success}
        return present(
            formula=model.formula,
            family=write_family(model.family),
            link=model.link,
            parameter=model.parameter,
            predictors=dict(model.further) or None,
            levels=model.levels and list(model.levels),
            **{k: v.item() if isinstance(v, np.generic) else v for k, v in settings.items()},
            design=self._design(model.design),
        )

    def belief(self) -> Json:
        """Return the members that hold the belief and the rows at which it is stated."""
        joint = self.prior.prior_belief
        if joint is None:
            return {}
        stated = {} if joint.stated is None else self._stated(joint.stated) | {"c": joint.c}
        if not joint.tables:
            return stated
        tables = list(map(self._table, joint.tables))
        read = [*(self._predictors(joint.tables[0].frame) or ())]
        read += self.model.left.variables if self.model.formula else ()
        unread = present(unread=(joint.earlier and joint.earlier.digests(read)) or None)
        return {"belief": {"kind": "tables", "tables": tables} | stated, "c": joint.total} | unread

    def _stated(self, stated: Stated) -> Json:
        if isinstance(stated.belief, Belief):
            belief = write_distribution(as_stated(stated.belief), "The belief")
        elif callable(stated.belief):
            belief = self._values_of(stated, stated.where or self.model.design)
        else:
            is_named = isinstance(stated.belief, dict)
            chances = list(stated.belief.values() if is_named else stated.belief)
            labels = list(stated.belief) if is_named else None
            belief = present(kind="categories", labels=labels, chances=chances)
        return present(belief=belief, where=self._design(stated.where))

    def _values_of(self, stated: Stated, design: Design | None) -> Json:
        name = function_name(stated.belief)
        if design is None:
            raise InputError(
                f"The belief is the function {name}, which later rows would need, and a saved "
                "file holds no code. Say at which rows it holds, with "
                + Keyword("where")
                + " or Regression(..., design=), and its values there are saved."
            )
        values = (stated.at if isinstance(stated, Chances) else stated.belief)(design.frame.copy())
        if is_distribution(values):
            role = f"What the belief function {name} returns"
            return {"kind": "by_row", "distribution": write_distribution(values, role)}
        return {"kind": "by_row", "means": written(values)}

    def _table(self, table: Table) -> Json:
        saved = {"rows": self._frame(table.frame), "outcomes": write_outcomes(table.records)}
        if table.labels is None:
            return saved
        return saved | {"levels": list(table.labels.values), "listed": table.labels.is_listed}

    def data(self) -> list[Json]:
        """Return each update's rows; a plain outcome's own columns are among the others."""
        has_outcome = self.model.formula is not None
        outcome = self.model.left.variables if has_outcome else ()
        return [
            {"rows": self._frame(table.frame, outcome)} | _write_observed(table, has_outcome)
            if table.is_plain
            else self._table(table)
            for table in self.prior.data
        ]

    def terms(self) -> Json | None:
        """Return the coefficients' names, and the levels, knots and centres that fix them."""
        encoding = self.prior.encoding
        if encoding is None or self.model.formula is None:
            return None
        return present(
            coefficients=list(encoding.names),
            levels=encoding.levels or None,
            constants=_constants(encoding.transforms) or None,
        )


def function_name(function: Any) -> str:
    """Return what to call a user's function in a message."""
    return str(getattr(function, "__name__", type(function).__name__))


def _write_observed(table: Table, has_outcome: bool) -> Json:
    records = table.records
    saved = {} if has_outcome else {"values": written(records.low)}
    if not records.is_exact.all():
        saved["censored"] = (~records.is_exact).tolist()
    return saved | write_window(records.truncation) | write_weights(records.weights)


def read_observed(entry: Entry, model: Regression) -> tuple[Any, Json]:
    """Return the data and the keywords of one `update`."""
    if model.ends or "outcomes" in entry:
        return _read_table(entry), {}
    data = read_frame(entry["rows"])
    size = len(data)
    weights, truncation = read_weights(entry, size), read_window(entry, size)
    keywords = update_keywords(weights, truncation, model.family.discrete)
    keywords["censored"] = entry.get("censored", Entry.labels)
    if model.formula is None:
        y: Any = entry["values"].numbers(size)
        if model.success is not None:
            y = np.array(
                [{1: model.success, 0: f"not {model.success}"}[each] for each in y], object
            )
        return (data, y), keywords
    # Read here, since the file lacks any column that the formula takes away from a dot.
    return read_table(model, data, DataOptions(**keywords), dot_columns(model, data)), {}


def _constants(state: Any) -> Any:
    """Return an encoding's learnt numbers as nested objects, without what is unset."""
    if not isinstance(state, dict):
        return state
    if "array" in state:
        return state["array"]
    members = {str(key): _constants(value) for key, value in state["items"]}
    return {key: value for key, value in members.items() if value not in (None, {})}


def _with_constants(state: Any, saved: Entry) -> Any:
    """Return learnt numbers with the saved ones in their place. Their shapes must agree."""
    if isinstance(state, dict) and "items" in state:
        return {
            "items": [
                [key, _with_constants(value, saved[str(key)]) if str(key) in saved else value]
                for key, value in state["items"]
            ]
        }
    learnt = _constants(state)
    if isinstance(learnt, str | bool) or learnt is None:
        if saved.label() != learnt:
            raise saved.refusal(f"The formula gives {learnt!r} here.")
        return state
    values = saved.array()
    if np.shape(values) != np.shape(learnt) or not np.isfinite(values).all():
        raise saved.refusal(f"The formula needs finite numbers in the shape {np.shape(learnt)}.")
    plain = saved.value
    return {"array": plain} if isinstance(state, dict) else plain


def read_terms(entry: Entry) -> Callable[[RegressionPrior], RegressionPrior]:
    """Return the function that gives a prior the saved constants, should its rows give others."""
    names = entry.get("coefficients", lambda each: tuple(each.texts()))
    levels = entry.get("levels", lambda each: each.members(Entry.labels), {})
    restored: list[Any] = []  # An entry is read once, and a mixture has several parts.

    def restore(prior: RegressionPrior) -> RegressionPrior:
        learnt = prior.encoding
        is_named = learnt and (names in (None, learnt.names) or names == learnt.whole.names)
        if learnt is None or not is_named or levels != learnt.levels:
            raise InputError("The formula and the rows do not give these coefficients and levels.")
        if "constants" in entry:
            restored.append(_with_constants(learnt.transforms, entry["constants"]))
        if not restored or restored[0] == learnt.transforms:
            return prior
        encoding = replace(learnt, transforms=restored[0])
        encoded = tuple(encode_table(prior.model, encoding, table) for table in prior.data)
        return replace(prior, encoding=encoding, encoded=encoded).checked()

    return restore


def read_design(entry: Entry) -> Design:
    """Return rows of predictors with their weights."""
    rows = read_frame(entry["rows"])
    if not len(rows):
        raise entry.refusal("A design needs at least one row.")
    weights = read_weights(entry, len(rows))
    typical = entry.get("typical", read_frame, rows)
    return Design(
        rows, weights / weights.sum(), typical, entry.get("continuous", Entry.flag, False)
    )


def read_regression(entry: Entry) -> Regression:
    """Return the model, whose formula is checked as a user's is."""
    with entry.checking():
        return Regression(
            entry.get("formula", Entry.text),
            read_family(entry["family"]),
            link=entry.get("link", Entry.text),
            parameter=entry.get("parameter", Entry.text),
            predictors=entry.get("predictors", lambda each: each.members(Entry.text)),
            design=entry.get("design", read_design),
            levels=entry.get("levels", Entry.labels),
            **{key: entry.get(key, Entry.label) for key in (*SETTINGS, "success")},
        )


@dataclass(frozen=True, eq=False)
class SavedFunction:
    """A belief function's values at the only rows for which they were saved."""

    rows: Any
    values: Any

    def __call__(self, frame: Any) -> Any:
        if not np.array_equal(np.asarray(frame), np.asarray(self.rows)):
            raise InputError(
                "This belief was a function, and was saved as its values at certain rows. For "
                "other rows, state the function again."
            )
        return self.values


def read_regression_belief(entry: Entry, model: Regression, where: Design | None) -> Any:
    """Return a belief as `loss_matching` takes it."""

    def by_row(each: Entry) -> SavedFunction:
        design = where or model.design
        if design is None:
            raise InputError("A belief by row needs its rows, in 'where' or the model's 'design'.")
        values = (
            each["means"].array() if "means" in each else read_distribution(each["distribution"])
        )
        return SavedFunction(design.frame, values)

    def tables(each: Entry) -> JointBelief:
        place = each.get("where", read_design)
        belief, c = read_earlier(each, lambda inner: read_regression_belief(inner, model, place))
        stated = None if belief is None else Stated(model, belief, place, {})
        return JointBelief(stated, c, tuple(map(_read_table, each["tables"].items())))

    own = {"categories": read_chances} if model.labels is not None else {}
    return read_distribution(entry, READERS | own | {"by_row": by_row, "tables": tables})


def read_chances(entry: Entry) -> Any:
    """Return the chances of some categories, under their labels if they have any."""
    if "labels" not in entry:
        return entry["chances"].numbers().tolist()
    labels = entry["labels"].labels()
    return dict(zip(labels, entry["chances"].numbers(len(labels)).tolist(), strict=True))


def _read_table(entry: Entry) -> Table:
    table = Table(read_frame(entry["rows"]), read_outcomes(entry["outcomes"]))
    if len(table.frame) != len(table.records):
        raise entry.refusal(
            f"There are {len(table.frame)} rows, but {len(table.records)} outcomes."
        )
    if "levels" not in entry:
        return table
    with entry.checking():
        levels = checked_levels(entry["levels"].labels())
    if not (np.isin(table.records.low, range(len(levels))) & table.records.is_exact).all():
        raise entry.refusal("Each outcome must be a position among the levels, from 0.")
    return replace(table, labels=Labels(levels, entry["listed"].flag()))
