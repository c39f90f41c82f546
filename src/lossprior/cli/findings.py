"""The questions that a command asks of a prior or a posterior, and their answers as plain data."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import dataclass, field
from math import isfinite
from operator import methodcaller
from typing import Any

import numpy as np

import lossprior as lp
from lossprior.cli.notation import as_float, read_belief, read_probability
from lossprior.cli.tables import quantity_label
from lossprior.cli.wording import in_options
from lossprior.errors import ConvergenceError, ImproperError, InputError
from lossprior.report.display import TOO_WIDE, describe_once, is_too_wide, summarise
from lossprior.report.shown import shown_before, shown_notes

_USUAL_PROBABILITIES = (0.05, 0.5, 0.95)


def add_options(parser: ArgumentParser, has_periods: bool = True) -> None:
    """Add the options that say what to report."""
    add = parser.add_argument_group("what to report").add_argument
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--quantile", metavar="P", help="a quantile: 0.1 is the B10 life; may repeat", **repeated)
    add("--survival-at", metavar="X", help="the chance of exceeding X; may repeat", **repeated)
    parser.set_defaults(return_period=[])
    if has_periods:
        meaning = "the level exceeded once in N observations: 100 is the 100-year flood; may repeat"
        add("--return-period", metavar="N", help=meaning, **repeated)
    add("--level", default="0.95", metavar="P", help="of the central intervals (default: 0.95)")


@dataclass(frozen=True)
class Questions:
    """What to report; `compared` has the probabilities at which belief and predictive meet."""

    level: float
    quantiles: list[float]
    survival_at: list[float]
    periods: list[float]
    compared: list[float]
    ratios: bool = False
    answers: dict[str, Any] = field(default_factory=dict)
    """The distribution of each quantity, under its label, once it has been worked out."""

    @property
    def asked(self) -> list[tuple[str, dict[str, float], methodcaller]]:
        """Each quantity's key in the JSON, the entry that states it, and its function."""
        return [
            *(("quantiles", {"probability": p}, methodcaller("ppf", p)) for p in self.quantiles),
            *(("survival", {"at": x}, methodcaller("sf", x)) for x in self.survival_at),
            *(("return_levels", {"period": n}, methodcaller("isf", 1 / n)) for n in self.periods),
        ]


def asking_option(args: Namespace) -> str | None:
    """Return the first option that asks for a quantity, if any does."""
    names = ("quantile", "survival_at", "return_period")
    return next(("--" + name.replace("_", "-") for name in names if getattr(args, name)), None)


def read_questions(args: Namespace, model: Any, has_rows: bool = False) -> Questions:
    """Return the questions, checked before anything slow begins."""
    if (option := asking_option(args)) and not (has_rows or isinstance(model, lp.Family)):
        raise InputError(f"{option} is for one number, not {model.name}.")
    belief = read_belief(args.belief) if args.belief and isinstance(model, lp.Family) else None
    return Questions(
        read_probability(args.level, "--level"),
        [read_probability(text, "--quantile") for text in args.quantile],
        list(map(_threshold, args.survival_at)),
        list(map(_period, args.return_period)),
        sorted(belief if isinstance(belief, dict) else _USUAL_PROBABILITIES),
        getattr(args, "exp", False),
    )


def _threshold(text: str) -> float:
    value = as_float(text)
    if value is None or not isfinite(value):
        raise InputError(f"--survival-at needs a finite number, such as 100, but got {text!r:.60}.")
    return value


def _period(text: str) -> float:
    value = as_float(text)
    if value is None or not (isfinite(value) and value > 1):
        raise InputError(f"--return-period is a number above 1, such as 100, not {text!r:.60}.")
    return value


def identity(prior: lp.Prior, questions: Questions) -> dict[str, Any]:
    """Return what a prior is and how it is summarised, with nothing integrated."""
    raised = [
        name
        for name in prior.names
        if questions.ratios and prior.internals.solution.exponentiated(name)
    ]
    sizes = {"n": prior.n, "c": prior.c, "level": questions.level, "exp": raised}
    return sizes | {"description": prior.internals.construction.facts()}


def summary(prior: lp.Prior, questions: Questions) -> dict[str, Any]:
    """Return the parameters' summary and the lines under it, or refuse an improper one."""
    found = summarise(prior.internals, questions.level, questions.ratios)
    notes = [in_options(note) for note in found.notes if not note.startswith("Data: ")]
    return {"parameters": found.rows, "proper": True, "notes": notes}


def summary_or_reason(prior: lp.Prior, questions: Questions) -> dict[str, Any]:
    """Return the summary of a prior that is allowed to have none, with its formula."""
    try:
        found = summary(prior, questions)
    except (ImproperError, ConvergenceError) as error:
        reason = in_options(str(error))
        if isinstance(error, ConvergenceError):
            reason = "The prior itself is not summarised. " + reason
        elif prior.is_proper is False and "improper" not in reason:
            reason = "The prior is improper. " + reason
        found = {"parameters": None, "proper": prior.is_proper, "notes": [reason]}
    return found | {"formula": prior.internals.construction.formula()} | _worth(prior, found)


def _worth(prior: lp.Prior, found: dict[str, Any]) -> dict[str, Any]:
    """Return the effective sample size of a prior for one parameter, if no plain c gives it."""
    construction = prior.internals.construction
    is_plain = construction.informative is construction and not construction.is_stated
    if (
        is_plain
        or not (found["parameters"] and len(prior.names) == 1)
        or not isinstance(prior.model, lp.Family)
    ):
        return {}
    size: Any = prior.ess()
    return {"ess": size, "ess_unit": size.unit}


def worth_lines(found: dict[str, Any]) -> list[str]:
    """Return the sentence for a summary's effective sample size, if it has one."""
    return [f"The prior is worth {found['ess']:.3g} {found['ess_unit']}."] if "ess" in found else []


def before_data(stated: lp.Prior, posterior: lp.Prior, questions: Questions) -> dict[str, Any]:
    """Return the summary of a posterior's prior, for which only the rows may give a design."""
    if stated.n:
        return summary_or_reason(stated, questions)
    before = shown_before(posterior.internals)
    if is_too_wide(before):
        formula = before.construction.formula()
        return {"parameters": None, "proper": True, "notes": [TOO_WIDE], "formula": formula}
    found = summary_or_reason(lp.Prior.holding(before), questions)
    found["notes"] += shown_notes(posterior.internals) if found["parameters"] else []
    if found["proper"] is False and not before.construction.prior_sample_size:
        # Its own reason asks for data, which have now come.
        found["notes"] = ["The prior is improper, so it has no summary. The posterior is proper."]
    return found


def _asked(
    prior: lp.Prior, questions: Questions, new: Any = None, text: str | None = None
) -> dict[str, Any]:
    """Return the quantiles and survivals asked for; for a regression, at the one row `new`."""
    predictive = prior.predictive(new)

    def describe(of: methodcaller, **entry: Any) -> dict[str, Any]:
        entry |= {} if text is None else {"row": text}
        questions.answers[quantity_label(entry)] = quantity = prior.derive(of, new)
        row = describe_once(quantity, questions.level) | {"predictive": of(predictive)}
        return entry | {key: np.asarray(each).item() for key, each in row.items()}

    if text is not None and not questions.asked:
        if labels := prior.model.labels:
            return {"chances": [describe(methodcaller("pmf", e), outcome=e) for e in labels]}
        return {"means": [describe(methodcaller("mean"))]}
    found: dict[str, list[Any]] = {"quantiles": [], "survival": []}
    for key, entry, of in questions.asked:
        found.setdefault(key, []).append(describe(of, **entry))
    return found


def at_rows(prior: lp.Prior, questions: Questions, rows: dict[str, Any]) -> dict[str, Any]:
    """Return a regression's quantiles and survivals, or else its mean, at each row."""
    found: dict[str, list[Any]] = {}
    for text, new in rows.items():
        for key, entries in _asked(prior, questions, new, text).items():
            found.setdefault(key, []).extend(entries)
    return found


def predictions(prior: lp.Prior, questions: Questions, stated: lp.Prior) -> dict[str, Any]:
    """Return the quantiles and survivals asked for, and the predictive beside the belief."""
    if not isinstance(prior.model, lp.Family):
        return {}
    predictive, belief = prior.predictive(), stated.belief

    compared = questions.compared
    believed = [None] * len(compared)
    with suppress(InputError):  # A lone quantile has no others, nor have some censored rows.
        believed = believed if belief is None else list(belief.ppf(compared))
    if not prior.model.discrete and len(compared) > 1 and believed[0] == believed[-1]:
        believed = [None] * len(compared)  # A mean on the whole line says nothing of quantiles.
    return _asked(prior, questions) | {
        "predictive": [
            {"probability": p, "belief": before, "predictive": after}
            for p, before, after in zip(compared, believed, predictive.ppf(compared), strict=True)
        ],
    }
