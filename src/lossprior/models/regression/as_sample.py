"""A regression's outcome as one sample, so that it is read and checked in the same way."""

from dataclasses import replace
from typing import Any

import numpy as np

from lossprior.errors import InputError
from lossprior.messages import InPython, Keyword
from lossprior.models.belief_loss import outcome_of
from lossprior.models.columns import as_flags, as_numbers, converted
from lossprior.models.evaluation import on_rows
from lossprior.models.observed import DataOptions, Outcome, looked_up
from lossprior.models.regression.levels import Labels, read_labels
from lossprior.models.regression.model import SETTINGS, Regression
from lossprior.numerics.distributions.support import Support

_NAME_IT = (
    "To name the success, give "
    + InPython("Regression(..., success='label')", Keyword("success", "'label'"))
    + "."
)


def outcome_column(model: Regression) -> Any:
    """Return what `column` is, for one sample that is to be compared with this regression."""
    for role in model.left.roles:
        raise InputError(
            f"The formula gives the {role}, which a family alone would not read. Compare it with "
            "another formula, whose right side is 1."
        )
    return model.ends or model.left.values[0].label


def allowed_outcome(model: Regression) -> Outcome:
    """Return what one of the model's outcomes may be."""
    family = model.family
    if model.labels is not None:  # A table's own levels may yet add to the model's.
        return Outcome(Support(0, np.inf, True))
    plain = Outcome(family.support, f"The {family.name} family")
    if model.trials is not None:
        plain = replace(
            plain,
            advice=(
                "For proportions, give their totals as " + Keyword("weights") + ", not trials."
            ),
        )
    return replace(plain if family.discrete else outcome_of(family), success_advice=_NAME_IT)


def with_outcome(
    model: Regression, frame: Any, options: DataOptions, missing: Any
) -> tuple[Any, DataOptions, Labels | None]:
    """Return a frame and keywords that say what the left side does, and any levels that it has."""
    left, changed = model.left, {}
    for role, each in left.roles.items():
        keyword = {"entry": "truncated", "seen": "event"}.get(role, role)
        rivals = ("event", "censored") if keyword in ("event", "censored") else (keyword,)
        for rival in (name for name in rivals if getattr(options, name, None) is not None):
            raise InputError(
                f"The formula already gives the {role}, so leave " + Keyword(rival) + " out."
            )
        if role not in (*SETTINGS, "seen"):
            changed[keyword] = (each.text, None) if role == "entry" else each.text
    options = replace(options, column=model.ends or left.values[0].label, **changed)
    if model.ends and model.labels is None:
        return frame, options, None
    outcome, label = left.values[0], left.values[0].label
    if outcome.column is None:
        values = np.full(len(frame), np.nan)
        values[~missing] = on_rows(outcome, frame[~missing], label)
    else:
        values = frame[label]
    outcomes, labels = as_outcomes(model, values, options, missing)
    columns = {label: outcomes}
    if "seen" in left.roles:
        is_seen = as_flags(looked_up(frame, left.roles["seen"].text, "event"), "event") == 1
        columns[f"{label}, if seen"] = np.where(is_seen, as_numbers(values, label), np.nan)
        options = replace(options, column=tuple(columns)[::-1])
    if outcome.column is not None and outcomes is values and len(columns) == 1:
        return frame, options, None
    frame = frame.copy(deep=False)
    for name, column in columns.items():
        frame[name] = column
    return frame, options, labels


def as_outcomes(
    model: Regression, values: Any, options: DataOptions, missing: Any
) -> tuple[Any, Labels | None]:
    """Return labels as numbers: 1 for any that is the success, or their positions as levels."""
    if model.labels is None:
        return values if model.success is None else _successes(values, model.success, missing), None
    is_bounded = model.formula and (model.ends or "seen" in model.left.roles)
    if is_bounded or any(
        e is not None for e in (options.censored, options.event, options.truncated)
    ):
        raise InputError(f"The {model.family.name} family takes no censored or truncated outcomes.")
    return read_labels(values, "the outcome", missing)


def _successes(values: Any, success: Any, missing: Any) -> Any:
    cells = np.asarray(converted(values), dtype=object)[~missing]
    others = sorted(set(cells.tolist()) - {success}, key=str)
    if len(others) > 1:
        raise InputError(
            "A Bernoulli outcome has two labels, but beside "
            + Keyword("success", repr(success))
            + f" there are "
            f"{', '.join(map(repr, others[:10]))}. Check the spelling, or recode the column."
        )
    flags = np.full(len(missing), np.nan)
    flags[~missing] = cells == success
    return flags
