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
from lossprior.models.regression.belief import JointBelief, Stated
from lossprior.models.regression.design import Design
from lossprior.models.regression.encoding import right_side, used_columns
from lossprior.models.regression.frames import setting_variables
from lossprior.models.regression.model import Regression
from lossprior.models.regression.rows import Table, encode_table
from lossprior.models.regression.syntax import parsed
from lossprior.priors.regression.construction import RegressionPrior

_SETTINGS = ("offset", "trials", "se", "success")


def predictor_columns(prior: RegressionPrior, model: Regression, frame: Any) -> set[str] | None:
    """Return the columns that the model reads, but for its outcome; None if that may be any."""
    if model.formula is None:
        return None
    if prior.encoding is not None:
        used = set(prior.encoding.variables)
    elif "" in (used := set(used_columns(right_side(model.formula, ("",))))):
        return None
    for term in model.group_terms:
        used |= {*term.columns, *used_columns(right_side(term.effects))}
    settings = (model.offset, model.trials, model.se)
    return used.union(*(setting_variables(each, frame) for each in settings))


@dataclass(frozen=True)
class Writer:
    """Writes the parts of a regression, or of a hierarchy whose first level is `prior`."""

    prior: RegressionPrior
    model: Regression

    def _frame(self, frame: Any, also: Collection[str] = ()) -> Json:
        used = predictor_columns(self.prior, self.model, frame)
        if used is not None and self.prior.encoding is not None:
            from pandas import CategoricalDtype

            # A belief's tables may be learnt from together, which must give the same levels.
            levels = self.prior.encoding.levels.items()
            kinds = {name: CategoricalDtype(each) for name, each in levels if name in frame}
            frame = frame.astype(kinds)
        return write_frame(frame, None if used is None else {*used, *also})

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
        settings = {key: getattr(model, key) for key in _SETTINGS}
        return present(
            formula=model.formula,
            family=write_family(model.family),
            link=model.link,
            parameter=model.parameter,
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
        tables = [
            {"rows": self._frame(table.frame), "outcomes": write_outcomes(table.records)}
            for table in joint.tables
        ]
        return {"belief": {"kind": "tables", "tables": tables} | stated, "c": joint.total}

    def _stated(self, stated: Stated) -> Json:
        if isinstance(stated.belief, Belief):
            belief = write_distribution(as_stated(stated.belief), "The belief")
        else:
            belief = self._values_of(stated.belief, stated.where or self.model.design)
        return present(belief=belief, where=self._design(stated.where))

    def _values_of(self, function: Any, design: Design | None) -> Json:
        name = function_name(function)
        if design is None:
            raise InputError(
                f"The belief is the function {name}, which later rows would need, and a saved file "
                "holds no code. Say at which rows it holds, with where= or Regression(..., "
                "design=), and its values there are saved."
            )
        values = function(design.frame.copy())
        if is_distribution(values):
            role = f"What the belief function {name} returns"
            return {"kind": "by_row", "distribution": write_distribution(values, role)}
        return {"kind": "by_row", "means": written(values)}

    def data(self) -> list[Json]:
        """Return each update's rows, with the outcome's own columns among the others."""
        formula = self.model.formula
        if self.model.ends:
            return [
                {"rows": self._frame(table.frame), "outcomes": write_outcomes(table.records)}
                for table in self.prior.data
            ]
        outcome = () if formula is None else used_columns(parsed(formula, ("",)).lhs)
        return [
            {"rows": self._frame(table.frame, outcome)}
            | _write_observed(table, has_outcome=formula is not None)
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
    return saved | write_window(records.window) | write_weights(records.weights)


def read_observed(entry: Entry, model: Regression) -> tuple[Any, Json]:
    """Return the data and the keywords of one `update`."""
    if model.ends:
        table = _read_table(entry)
        records = table.records
        ends = dict(zip(model.ends, (records.low, records.high), strict=True))
        keywords = update_keywords(records.weights, records.window, model.family.discrete)
        return table.frame.assign(**ends), keywords
    data = read_frame(entry["rows"])
    size = len(data)
    weights, window = read_weights(entry, size), read_window(entry, size)
    keywords = update_keywords(weights, window, model.family.discrete)
    keywords["censored"] = entry.get("censored", Entry.labels)
    if model.formula is None:
        y: Any = entry["values"].numbers(size)
        if model.success is not None:
            y = np.array(
                [{1: model.success, 0: f"not {model.success}"}[each] for each in y], object
            )
        data = data, y
    return data, keywords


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
    names = tuple(entry["coefficients"].texts())
    levels = entry.get("levels", lambda each: each.members(Entry.labels), {})
    restored: list[Any] = []  # An entry is read once, and a mixture has several parts.

    def restore(prior: RegressionPrior) -> RegressionPrior:
        learnt = prior.encoding
        if learnt is None or (names, levels) != (tuple(learnt.names), learnt.levels):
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
            design=entry.get("design", read_design),
            **{key: entry.get(key, Entry.label) for key in _SETTINGS},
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

    return read_distribution(entry, READERS | {"by_row": by_row, "tables": tables})


def _read_table(entry: Entry) -> Table:
    table = Table(read_frame(entry["rows"]), read_outcomes(entry["outcomes"]))
    if len(table.frame) != len(table.records):
        raise entry.refusal(
            f"There are {len(table.frame)} rows, but {len(table.records)} outcomes."
        )
    return table
