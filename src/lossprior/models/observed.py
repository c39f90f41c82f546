"""Observed rows from a user's data and keywords, checked against a support."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lossprior.beliefs.records import ANY_AGE, Records
from lossprior.errors import InputError, unknown, warn
from lossprior.messages import Argument, Keyword, Place, joined
from lossprior.models.causes import read_causes
from lossprior.models.columns import (
    as_flags,
    as_numbers,
    check_aligned,
    column_names,
    column_of,
    has_column,
    whole_if_near,
)
from lossprior.models.summarised import NEEDS_ROWS, Summarised
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.distributions.support import BINARY, Support


@dataclass(frozen=True)
class DataOptions:
    """The keywords that say how to read data; each is a column, an expression or the values."""

    column: Any = None
    censored: Any = None
    event: Any = None
    truncated: Any = None
    weights: Any = None
    cause: Any = None

    def variables(self, data: Any) -> list[str]:
        """Return the columns that the keywords other than `column` read."""
        ends = self.truncated if isinstance(self.truncated, tuple | list) else ()
        given = (self.censored, self.event, self.weights, self.cause, *ends)
        texts = [each for each in given if isinstance(each, str)]
        if all(has_column(data, each) for each in texts):
            return texts
        from lossprior.models.evaluation import setting_variables

        return [name for each in texts for name in setting_variables(each, data)]


@dataclass(frozen=True)
class Outcome:
    """What one observation may be. `open_ends` says which ends an exact value may not equal."""

    support: Support
    owner: str = "The model"
    open_ends: tuple[bool, bool] = (False, False)
    success_advice: str = "To name the success, pass data == 'label'."
    advice: str = (
        "Choose a family whose support includes this value, or drop the row if it marks missing "
        "data."
    )
    causes: tuple[str, ...] = ()
    may_be_infinite: bool = False


class Observed(NamedTuple):
    """The usable rows, which of the given rows they are, and which had a missing value.

    `kept` is a mask; or positions, where proportions have each become successes and failures.
    """

    records: Records
    kept: Any
    missing: Mask

    @property
    def n_dropped(self) -> int:
        """The number of rows that had a missing value."""
        return int(self.missing.sum())


def observe(
    data: Any, outcome: Outcome, options: DataOptions, also_missing: Mask | None = None
) -> Observed:
    """Read and check the data. Rows with a missing value, or in `also_missing`, go whole."""
    low, high, label = _values(data, outcome, options)
    given = _companions(data, options)
    check_aligned({"The data": data, **given})

    def read(role: str, convert: Callable[[Any, str], Floats]) -> Floats:
        column = convert(given[role], role)
        if len(column) != len(low) and np.ndim(given[role]) > 0:
            raise InputError(f"{role} has {len(column)} values, but the data have {len(low)} rows.")
        return np.broadcast_to(column, low.shape)

    def as_events(values: Any, role: str) -> Floats:
        name = getattr(options, role) if isinstance(getattr(options, role), str) else "status"
        advice = (
            "Say which value counts, as in "
            + Keyword(role, f'"{name} == 2"')
            + f""" or "{name} == 'Failed'"."""
        )
        return as_flags(values, role, advice)

    columns = {
        role: read(role, as_events if role in ("censored", "event") else as_numbers)
        for role in given
    }
    if outcome.support.discrete:
        low, high = [whole_if_near(low)] * 2 if low is high else map(whole_if_near, (low, high))
    if outcome.may_be_infinite:
        low = np.minimum(low, ANY_AGE)
    missing = np.isnan(low) if also_missing is None else np.isnan(low) | also_missing
    for column in columns.values():
        missing |= np.isnan(column)
    rows = _Checker(low, label, ~missing)

    weights = columns.get("weights", np.ones(len(low)))
    if "weights" in columns:
        wrong = (weights < 0) | np.isinf(weights)
        rows.refuse(
            wrong, "Weights count rows, so they are finite and 0 or more", weights, "weights"
        )
    if "censored" in columns or "event" in columns:
        censored = columns["censored"] == 1 if "censored" in columns else columns["event"] == 0
        is_bounded = (low < high) & (high < np.inf)
        rows.refuse(censored & is_bounded, "A censored row has no upper bound", high, "the bounds")
        high = np.where(censored, np.inf, high)
    is_binary = "weights" in columns and outcome.support == BINARY
    shares = low if is_binary and ((low > 0) & (low < 1) & (low == high)).any() else None
    if shares is not None:
        successes = _successes(rows, shares, weights)
        low = high = np.floor(shares)
    _check_support(rows, low, high, outcome)

    truncation = None
    if options.truncated is not None:
        truncation = np.array([columns["truncated[0]"], columns["truncated[1]"]])
        truncation = whole_if_near(truncation) if outcome.support.discrete else truncation
        low, high, truncation = _truncate(rows, low, high, truncation, outcome.support)

    report_missing(missing, data)
    kept = ~missing & (weights > 0)
    causes = data.causes if isinstance(data, Records) and outcome.causes else None
    if causes is not None and causes.max(initial=0) >= len(outcome.causes):
        raise InputError(f"{outcome.owner} has only the causes {', '.join(outcome.causes)}.")
    if options.cause is not None:
        labels = looked_up(data, options.cause, "cause")
        check_aligned({"The data": data, "cause": labels})
        causes = read_causes(labels, outcome.causes, low, high, kept)
    records = Records(low, high, np.ascontiguousarray(weights), truncation, causes)
    if shares is not None:
        counts = np.column_stack([successes, weights - successes]) * kept[:, None]
        places, is_failure = np.nonzero(counts > 0)
        records = Records.exactly(1 - is_failure, counts[places, is_failure])
        return Observed(records, places, missing)
    return Observed(records if kept.all() else records[kept], kept, missing)


def _values(data: Any, outcome: Outcome, options: DataOptions) -> tuple[Floats, Floats, str]:
    if isinstance(data, Records):  # Only their ends: weights and bounds come as keywords.
        return data.low, data.high, "The data"
    if isinstance(data, Summarised):
        raise InputError(NEEDS_ROWS.format("This"))
    if hasattr(type(data), "num_censored"):
        if any(each is not None for each in (options.censored, options.event, options.column)):
            raise InputError("CensoredData says what is censored: drop column, censored and event.")
        if data.num_censored() and any(map(np.ndim, [options.weights, *(options.truncated or ())])):
            raise InputError(
                "CensoredData regroups its rows, so a list of weights or bounds cannot be "
                "matched to them. Update once for each weight or bound, or use "
                + Keyword("censored")
                + " or "
                + Keyword("event")
                + "."
            )
        records = Records.from_censored_data(data)
        return records.low, records.high, "The data"

    name = options.column
    names = None if isinstance(name, str) else column_names(data)
    if isinstance(name, list | tuple) and len(name) == 2 and name not in (names or ()):
        return _intervals(data, *name)
    if name is None and names is not None:
        used = options.variables(data)
        spare = [each for each in names if each not in used]
        if len(spare) != 1:
            listed = ", ".join(map(repr, names[:40]))
            raise InputError(
                "Say which column holds the values with "
                + Keyword("column")
                + f". There are: {listed}."
            )
        name = spare[0]
    label = "The data" if name is None else f"Column {name!r}"
    find = looked_up if isinstance(name, str) else column_of
    values = data if name is None else find(data, name, "column")
    if data is None:
        raise InputError("The data are None. Give the observations, as a list or an array.")
    if outcome.support != BINARY:
        numbers = as_numbers(values, label)
    else:
        numbers = _binary(values, label, outcome, options)
    return numbers, numbers, label


def _binary(values: Any, label: str, outcome: Outcome, options: DataOptions) -> Floats:
    """Return flags; or with weights, which are then their totals, perhaps proportions."""
    is_plain = all(e is None for e in (options.censored, options.event, options.truncated))
    if options.weights is not None and is_plain:
        with suppress(InputError):  # Such as yes and no.
            return as_numbers(values, label)
    try:
        return as_flags(values, label, "")
    except InputError as error:
        totals = " For proportions, give their totals as " + Keyword("weights") + "."
        raise InputError(error.args[0] + outcome.success_advice + totals) from None


def _successes(rows: "_Checker", shares: Floats, totals: Floats) -> Floats:
    """Return the counts that proportions stand for. R's glm allows them the same error."""
    counts = shares * totals
    is_share = (shares > 0) & (shares < 1)
    rows.refuse(
        is_share & (np.abs(counts - np.round(counts)) > 1e-3),
        "A proportion times its weight is a whole number of successes",
        counts,
        "their products",
        "If the proportions were rounded, write 'round(p * n) | trials(n) ~ x'.",
    )
    return np.where(is_share, np.round(counts), counts)


def looked_up(data: Any, value: Any, role: str) -> Any:
    """Return a keyword's values: those given, or those of the column or expression it names."""
    if not isinstance(value, str):
        return value
    if has_column(data, value) or not column_names(data):
        return column_of(data, value, role)
    from lossprior.models.evaluation import on_rows, setting_of

    term = setting_of(value, data)
    if term.column is not None:
        if role in ("event", "censored") and term.column not in (names := column_names(data) or ()):
            error = unknown("column", value, names)
            raise InputError(
                f"{error} For a label, write " + Keyword(role, f'"status == {value!r}"') + "."
            )
        return column_of(data, term.column, role)
    return on_rows(term, data, f"{role}={value!r}")


def _intervals(data: Any, lower: Any, upper: Any) -> tuple[Floats, Floats, str]:
    """Return the ends in two columns. One that is missing is open, and with both the row is."""
    low, high = (as_numbers(column_of(data, name), f"Column {name!r}") for name in (lower, upper))
    if len(low) != len(high):
        raise InputError(f"Column {upper!r} has {len(high)} values, but {lower!r} has {len(low)}.")
    label, missing = f"Column {lower!r}", np.isnan(low) & np.isnan(high)
    _Checker(low, label, ~missing).refuse(low > high, f"No value may exceed its {upper!r}")
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    low[np.isneginf(low) & np.isposinf(high)] = np.nan
    return low, high, label


def _companions(data: Any, options: DataOptions) -> dict[str, Any]:
    """Return the keywords' values, with names looked up in `data`."""
    if options.censored is not None and options.event is not None:
        raise InputError("Give censored or event, not both: one is the opposite of the other.")
    given = {"censored": options.censored, "event": options.event, "weights": options.weights}
    if options.truncated is not None:
        if not isinstance(options.truncated, tuple | list) or len(options.truncated) != 2:
            raise InputError(
                "truncated is a pair (low, high), each a number or one bound a row, such as "
                f"(10, inf). Got {options.truncated!r:.60}."
            )
        low, high = options.truncated
        given["truncated[0]"] = -np.inf if low is None else low
        given["truncated[1]"] = np.inf if high is None else high
    return {role: looked_up(data, each, role) for role, each in given.items() if each is not None}


class _Checker(NamedTuple):
    values: Floats
    label: str
    present: Mask

    def refuse(
        self, wrong: Mask, rule: str, values: Floats | None = None, of: str = "", advice: str = ""
    ) -> None:
        wrong = wrong & self.present
        if wrong.any():
            position, count = int(wrong.argmax()), int(wrong.sum())
            value = (self.values if values is None else values)[position]
            where = (
                Place("position", [position])
                + f" of {of or self.label[0].lower() + self.label[1:]}"
            )
            more = f" (and {count - 1} more)" if count > 1 else ""
            raise InputError(joined([rule + ", but " + where + f" is {value:.12g}{more}.", advice]))


def _check_support(rows: _Checker, low: Floats, high: Floats, outcome: Outcome) -> None:
    support = outcome.support
    if low is high and len(low):  # Exact values, as most are, need only their extremes looked at.
        least, most = low.min(), low.max()
        is_inside = support.low < least <= most < support.high or (
            support.low <= least <= most <= support.high
            and not any(outcome.open_ends)
            and np.isfinite(most - least)
        )
        if is_inside and not (support.discrete and (low != np.floor(low)).any()):
            return
    exact = low == high
    outside = (high < support.low) | (low > support.high)
    outside |= (low < support.low) & (low > -np.inf) & (high == np.inf)
    outside |= exact & np.isinf(low)
    outside |= (low == support.high) & (~exact | outcome.open_ends[1])
    outside |= (high == support.low) & (outcome.open_ends[0] | (~exact & (not support.discrete)))
    if support.discrete:
        outside |= np.where(exact, low != np.floor(low), np.floor(high) <= low)
    rows.refuse(
        outside,
        f"{outcome.owner} has the support {support}",
        np.where(low > -np.inf, low, high),
        advice=outcome.advice,
    )


def _truncate(
    rows: _Checker, low: Floats, high: Floats, truncation: Floats, support: Support
) -> tuple[Floats, Floats, Floats]:
    """Return the rows cut to their windows, whose stated ends are both included."""
    exact = low == high
    rows.refuse(
        truncation[0] >= truncation[1],
        Argument("truncated") + " must rise",
        truncation[0],
        "its lower end",
    )
    outside = (high < truncation[0]) | (low > truncation[1]) | (~exact & (low == truncation[1]))
    rows.refuse(
        outside | (~exact & (high == truncation[0]) & (not support.discrete)),
        "Truncated data lie inside their bounds",
        advice="Values count from 0, not from the bound. Correct the value or its bounds.",
    )
    if support.discrete:
        if (truncation[0] == support.low).all() and (truncation[1] >= support.high).all():
            warn(
                Argument("truncated")
                + " includes its ends, so it excludes no count here. To exclude "
                f"{support.low:g}, start it at {support.low + 1:g}."
            )
        truncation = np.array([np.ceil(truncation[0]) - 1, np.floor(truncation[1])])
    return (
        np.where(exact, low, np.maximum(low, truncation[0])),
        np.minimum(high, truncation[1]),
        truncation,
    )


def report_missing(missing: Mask, data: Any) -> None:
    """Warn of the rows that are dropped for a missing value, unless there are none left."""
    if not missing.any():
        return
    if missing.all():
        raise InputError(f"All {len(missing)} rows have a missing value, so there are no data.")
    positions = np.flatnonzero(missing)
    shown = data.index[positions[:10]] if hasattr(data, "iloc") else positions[:10]
    warn(
        f"Dropped {len(positions)} of {len(missing)} rows that have a missing value: "
        + Place("row", list(shown))
        + f"{', ...' * (len(positions) > 10)}."
    )
