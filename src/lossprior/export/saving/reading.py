"""From a saved statement to a `Prior`, by the calls that a user would make."""

from collections.abc import Callable
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from inspect import signature
from math import inf
from typing import Any

import numpy as np

from lossprior.catalogue.vector import Categorical, MultivariateNormal
from lossprior.errors import InputError
from lossprior.export.saving import regression
from lossprior.export.saving.distributions import READERS, read_distribution
from lossprior.export.saving.entry import Entry, Json
from lossprior.export.saving.families import read_family
from lossprior.export.saving.rows import read_frame, read_outcomes, read_weights, update_keywords
from lossprior.export.saving.scales import as_it_stands
from lossprior.models.belief_loss import IS_OPENING
from lossprior.models.earlier import Earlier
from lossprior.models.observed import DataOptions
from lossprior.models.regression.model import Regression
from lossprior.priors.construction import Settings
from lossprior.priors.derived import objective_named
from lossprior.priors.finite import FinitePrior, read_candidates
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.priors.stated import INFORMATION_OPTIONS, positive_number


def read_prior(entry: Entry) -> Any:
    """Return the `Prior` that the statement and the rows give."""
    with entry.checking():
        is_regression = "regression" in entry
        model = (
            regression.read_regression(entry["regression"])
            if is_regression
            else read_family(entry["family"])
        )
        opening = copy_context()
        opening.run(IS_OPENING.set, True)
        prior = opening.run(_stated, entry, model)
        if "robust" in entry:
            prior = prior.robust(entry["robust"].number(), entry.get("vague", read_prior))
        for batch in entry.get("data", Entry.items, []):
            with batch.checking():
                data, keywords = _read_data(batch, model)
                prior = prior.update(data, **keywords)

        construction = prior.internals.construction
        if n_dropped := entry.get("dropped", Entry.count):
            construction = construction.with_core(lambda core: _with_dropped(core, n_dropped))
        if entry.get("summarised", Entry.flag, False):
            construction = construction.with_core(lambda core: replace(core, is_summarised=True))
        if "unread" in entry:
            earlier = Earlier(
                None, DataOptions(), tuple(e.count() for e in entry["unread"].items())
            )
            construction = construction.with_core(lambda core: _with_earlier(core, earlier))
        if is_regression and "terms" in entry:
            terms = entry["terms"]
            with terms.checking():
                construction = construction.with_core(regression.read_terms(terms))
        if "learning_rate" in entry:
            rate = positive_number(entry["learning_rate"].number(), "learning_rate")
            construction = construction.with_rate(rate)
        settings = Settings(
            method=entry.get("method", Entry.text),
            sandwich=entry.get("sandwich", Entry.flag, False),
        )
        return type(prior)(construction, settings)


def _with_earlier(core: Any, earlier: Earlier) -> Any:
    if not core.is_regression:
        return replace(core, earlier=earlier)
    return replace(core, prior_belief=replace(core.prior_belief, earlier=earlier))


def _with_dropped(core: Any, n_dropped: int) -> Any:
    if not isinstance(core, RegressionPrior):
        return replace(core, n_dropped=n_dropped)
    return replace(core, data=(replace(core.data[0], n_dropped=n_dropped), *core.data[1:]))


def _stated(entry: Entry, model: Any) -> Any:
    """Return the prior before any data."""
    keywords, factor = _belief_keywords(entry, model), entry["factor"]
    match_loss = entry.package.loss_matching
    kind = factor["kind"].text()
    if kind == "information":
        return match_loss(model, **_information(factor), **keywords)
    if kind == "stated" and "joint" not in factor:
        with factor.checking():
            keywords |= factor.get("default", _default, {})
            return match_loss(model, priors=_distributions(factor, model), **keywords)
    if kind == "finite":
        flat = match_loss(model, information=None, gamma=0.0, **keywords)
        with factor.checking():
            return type(flat)(_finite(factor, flat.internals.construction))
    with factor.checking():
        alone = _objective(factor, kind, model)
    if not keywords:
        return alone
    # No one call gives both: `robust` turns a posterior's rows into a belief beside its factor.
    own = alone.internals.construction.core.factor
    flat = match_loss(model, information=None, **keywords)
    return type(flat)(flat.internals.construction.with_core(lambda core: replace(core, factor=own)))


def _information(factor: Entry) -> Json:
    option = factor["information"].choice({each or "none": each for each in INFORMATION_OPTIONS})
    return {"information": option, "gamma": factor["gamma"].number()}


def _default(factor: Entry) -> Json:
    return factor["kind"].choice({"information": _information})(factor)


def _distributions(factor: Entry, model: Any) -> Json:
    """Return a stated factor's distributions. One marked as_is is not carried through a link."""
    given = factor["distributions"].members(
        lambda each: (read_distribution(each), each.get("as_is", Entry.flag, False))
    )
    return {
        name: as_it_stands(model, name, stated) if is_plain else stated
        for name, (stated, is_plain) in given.items()
    }


def _belief_keywords(entry: Entry, model: Any) -> Json:
    keywords: Json = {}
    if "belief" in entry:
        c = entry["c"]
        keywords["c"] = read_distribution(c) if isinstance(c.value, dict) else c.number()
        if isinstance(model, Regression):
            where = keywords["where"] = entry.get("where", regression.read_design)
            keywords["belief"] = regression.read_regression_belief(entry["belief"], model, where)
        else:
            readers = (
                {"categories": regression.read_chances}
                if isinstance(model, Categorical)
                else READERS
            )
            keywords["belief"] = read_distribution(entry["belief"], readers)
    if "effects" in entry:
        keywords["effects"] = entry["effects"].members(read_prior)
    if "spread" in entry:
        keywords["spread"] = entry["spread"].text()
    return keywords


def _finite(factor: Entry, sample: Any) -> FinitePrior:
    log_weights = factor["log_weights"].numbers()
    columns = factor["candidates"].members(lambda each: each.numbers(len(log_weights)))
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    candidates = read_candidates(sample.model, rows)
    if not abs(log_weights.max()) < inf or len(set(map(tuple, candidates))) < len(rows):
        raise InputError("The candidates must differ, and the largest log weight must be finite.")
    return FinitePrior(sample, candidates, log_weights, factor["description"].text())


def _read_data(entry: Entry, model: Any) -> tuple[Any, Json]:
    """Return the data and the keywords of one `update`."""
    if isinstance(model, Regression):
        return regression.read_observed(entry, model)
    if isinstance(model, Categorical):
        labels = entry["labels"].labels()
        return np.array(labels, dtype=object), {"weights": entry["counts"].numbers(len(labels))}
    if isinstance(model, MultivariateNormal):
        rows, names = entry["matrix"].matrix(), entry.get("names", Entry.labels)
        data = rows if names is None else dict(zip(names, rows.T, strict=True))
        return data, {"weights": read_weights(entry, len(rows))}
    records = read_outcomes(entry)
    return records, update_keywords(records.weights, records.truncation, model.discrete)


def _constraints(factor: Entry) -> Json:
    texts = factor["expressions"].texts()
    pairs = zip(texts, factor["expectations"].numbers(len(texts)).tolist(), strict=True)
    return {"constraints": list(pairs), "base": factor["base"].text()}


def _order(factor: Entry) -> Json:
    order = [group.texts() for group in factor["order"].items()]
    return {"order": order, "k": factor.get("k", Entry.count), "m": factor.get("m", Entry.count)}


def _by_name(function: Callable[..., Any], factor: Entry) -> Json:
    """Return all the function's arguments after the model, which it checks for itself."""
    return {name: factor[name].plain() for name in list(signature(function).parameters)[1:]}


def _objective(factor: Entry, kind: str, model: Any) -> Any:
    """Return the prior that is this factor alone."""
    if kind != "stated":
        function = objective_named(factor.package, kind)
        if function is None:
            raise InputError(f"There is no kind of factor {kind!r:.60}.")
        return function(model, **_KEYWORDS.get(kind, partial(_by_name, function))(factor))
    joint = read_distribution(factor["joint"])
    return factor.package.prior(model, _distributions(factor, model), joint=joint)


_KEYWORDS: dict[str, Callable[[Entry], Json]] = {
    "maximum_entropy": _constraints,
    "reference": _order,
}


def _asked(method: str) -> Callable[[Entry], Any]:
    def read(entry: Entry) -> Any:
        arguments = entry.get("name", lambda each: [each.text()], [])
        keywords = {}
        if method == "new_group":
            at = entry.get("at", lambda each: each.count() if each.value == 0 else read_frame(each))
            keywords = {"at": at, "scale": entry.get("scale", Entry.text, "response")}
        return getattr(read_prior(entry["of"]), method)(*arguments, **keywords)

    return read


# These distributions hold a prior of their own.
READERS.update({method: _asked(method) for method in ("marginal", "predictive", "new_group")})
