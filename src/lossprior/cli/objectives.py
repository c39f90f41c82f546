"""The priors that --objective names, each with any settings in brackets."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from inspect import signature
from math import inf
from typing import Any

import lossprior as lp
from lossprior.cli.notation import read_call, read_label, read_number, read_settings
from lossprior.errors import InputError, unknown

_OPTION = "--objective"
_SCORE_SETTINGS = ("shape", "scale", "centre", "reach", "u0", "c", "w")


def _plain(name: str) -> Callable[[Any, str], lp.Prior]:
    def build(model: Any, settings: str) -> lp.Prior:
        if settings:
            raise InputError(f"--objective {name} has no settings. Drop the brackets.")
        return getattr(lp, name)(model)

    return build


def _reference(model: Any, order: str) -> lp.Prior:
    return lp.reference(model, order=[name.strip() for name in order.split(",")] if order else None)


def _matching(model: Any, interest: str) -> lp.Prior:
    return lp.probability_matching(model, interest=interest or None)


def _risk(model: Any, risk: str) -> lp.Prior:
    if not risk:
        raise InputError('Give the risk as an expression, as in --objective "risk(rate/10)".')
    return lp.kullback_risk(model, risk)


def _entropy(model: Any, constraints: str) -> lp.Prior:
    stated = read_settings(constraints, _OPTION).items()
    return lp.maximum_entropy(model, {key: read_number(mean, _OPTION) for key, mean in stated})


def _domains(model: Any, rows: Any) -> dict[str, Any]:
    """Return each parameter's range. Only its rows can name a regression's."""
    if isinstance(model, lp.Family):
        return {name: model.declaration.parameters[name] for name in model.names} | model.ranges
    if not isinstance(model, lp.Regression):
        raise InputError("--objective score is for numbers. Here use jeffreys or uniform.")
    if rows is None:
        raise InputError("With a --formula, --objective score needs the rows. Use it in fit.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The fit itself gives them.
        fit = lp.uniform(model).update(rows.columns, **rows.keywords).internals.construction
    pairs = zip(fit.core.names, fit.core.domains, strict=True)
    domains = {name: (each.low, each.high) for name, each in pairs} | fit.core.model.family.ranges
    spreads = {name: (0, inf) for name in fit.names if name.endswith("_sd")}
    return spreads | {name: ends for name, ends in domains.items() if name in fit.names}


def _score(model: Any, settings: str, rows: Any = None) -> lp.Prior:
    given: dict[str, Any] = {}
    for name, value in read_settings(settings, _OPTION).items():
        if name not in _SCORE_SETTINGS:
            raise unknown("score setting", name, _SCORE_SETTINGS)
        given[name] = value if name == "shape" else read_number(value, _OPTION)
    domains = _domains(model, rows)
    return lp.prior(model, {name: lp.score_prior(ends, **given) for name, ends in domains.items()})


OBJECTIVES: dict[str, Callable[[Any, str], lp.Prior]] = {
    "jeffreys": _plain("jeffreys"),
    "reference": _reference,
    "matching": _matching,
    "score": _score,
    "uniform": _plain("uniform"),
    "hartigan": _plain("hartigan"),
    "risk": _risk,
    "entropy": _entropy,
}


def objective_prior(model: Any, text: str, rows: Any = None) -> lp.Prior:
    """Return the prior for a name such as ``jeffreys`` or ``matching(scale)``."""
    name, settings = read_call(text, _OPTION, 'jeffreys or "reference(sd,mean)"')
    if name.lower() == "score":
        return _score(model, settings, rows)
    if name.lower() in OBJECTIVES:
        return OBJECTIVES[name.lower()](model, settings)
    from lossprior.priors.derived import objective_named

    function = objective_named(lp, name.lower())
    if function is None:
        raise unknown("objective prior", name, OBJECTIVES)
    given = {key: read_label(each) for key, each in read_settings(settings, _OPTION).items()}
    try:
        signature(function).bind(model, **given)
    except TypeError as error:
        raise InputError(f"--objective {name} cannot take these settings: {error}.") from None
    return function(model, **given)
