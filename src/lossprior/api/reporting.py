"""The report: run the checks, and write the page."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from math import inf
from typing import Any

import numpy as np

from lossprior.analysis.conflict import conflict_probability
from lossprior.api.comparison import Ranking, ranked
from lossprior.beliefs.records import Records
from lossprior.catalogue import lookup
from lossprior.catalogue.family import Family
from lossprior.errors import InputError, collected
from lossprior.export.saving.files import as_path, writable, write_whole
from lossprior.export.saving.rows import update_keywords
from lossprior.models.observed import DataOptions
from lossprior.models.regression.frames import joined
from lossprior.models.regression.model import Regression
from lossprior.models.regression.rows import Table
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.report.page import Checks, page
from lossprior.report.recipe import recipe
from lossprior.report.subject import Subject, attempt

# The usual rivals for each kind of outcome; `compare` tries every family.
_POSITIVE = ("weibull", "gamma", "lognormal", "loglogistic", "exponential")
_LINE = ("normal", "logistic", "laplace", "gumbel")
_COUNTS = ("poisson", "negative_binomial", "geometric")
_LINKS = ("logit", "probit", "cloglog")


def _rival_families(family: Family, records: Records, belief: Any) -> list[Family]:
    names: tuple[str, ...] = _POSITIVE if family.support.low >= 0 else _LINE
    if family.discrete:
        names = _COUNTS
    elif names is _LINE and records.low.min() > 0:
        names = (*_LINE[:3], *_POSITIVE[:3])
    least = records.low[records.is_exact].min(initial=inf)
    least = least if belief is None or belief.is_only_a_mean else min(least, belief.support()[0])
    rivals = map(lookup.family, names)
    return [each for each in rivals if each != family and each.support.low <= least]


def _ranked(models: Any, data: Any, options: DataOptions, subject: Subject, belief: Any) -> Ranking:
    """Rank under the belief too, unless it is a mean, which is too little for most rivals."""
    is_used = belief is not None and not (subject.belief and subject.belief.is_only_a_mean)
    belief, worth = (belief, subject.core.prior_sample_size) if is_used else (None, None)
    found = ranked(models, data, options, belief, worth, "aic")
    note = f"The loss is that of the {'belief and the data' if is_used else 'data alone'}."
    return found._replace(notes=[note, *found.notes])


def _options(records: Records, family: Family) -> DataOptions:
    return DataOptions(**update_keywords(records.weights, records.truncation, family.discrete))


def _rank_families(subject: Subject) -> tuple[Ranking, str]:
    family, records = subject.core.model, subject.core.records
    if family.discrete and family.support.high < inf:
        raise InputError("No other built-in family has the same outcomes.")
    rivals = {each.name: each for each in _rival_families(family, records, subject.belief)}
    own = repr(family) if family.name in rivals or family.fixed else family.name
    models = {own: family} | rivals
    return _ranked(models, records, _options(records, family), subject, subject.belief), own


def _rank_regressions(subject: Subject) -> tuple[Ranking, str]:
    core, model = subject.core, subject.prior.model
    records = Records.joined([table.records for table in core.data])
    frames = [table.frame for table in core.data]
    data = Table(np.vstack(frames) if model.formula is None else joined(frames), records)
    if model.link in _LINKS:
        own = f"{model.link} link"
        models = {f"{link} link": replace(model, link=link) for link in _LINKS}
    else:
        own = model.family.name
        models = {own: model}
        for family in _rival_families(model.family, records, subject.belief):
            with suppress(InputError):  # Such as a known standard error, with a gamma.
                rival = replace(model, family=family, link=None, parameter=None)
                models.setdefault(family.name, rival)
    return _ranked(models, data, DataOptions(), subject, core.prior_belief), own


def _ranking(subject: Subject) -> tuple[Ranking, str]:
    """Return the ranking of the model among its rivals, and its own name there."""
    model = subject.prior.model
    if isinstance(model, Family):
        return _rank_families(subject)
    if isinstance(model, Regression):
        return _rank_regressions(subject)
    raise InputError("Families are compared only for single numbers.")


def _checks(subject: Subject) -> Checks:
    if not subject.prior.n:
        return Checks((None, ""), (None, ""), "")
    found, reason = attempt(lambda: _ranking(subject))
    part = subject.prior.internals.construction.informative
    p, why = attempt(lambda: conflict_probability(part.before_data(), part))
    if p is None and not subject.prior.internals.construction.holds_belief:
        why = "There is no belief for the data to conflict with."
    return Checks((p, why), (found and found[0], reason), found[1] if found else "")


def write_report(prior: Any, path: Any, derived: Mapping[str, Any], command: str | None) -> None:
    """Write the page of a `Prior`. A part that cannot be computed says why, and the rest stands."""
    writable(path)
    if not isinstance(derived, Mapping):
        raise InputError("derived maps names to functions, as in {'B10': lambda f: f.ppf(0.1)}.")
    quantities = {
        str(name): each if isinstance(each, Univariate) else prior.derive(each)
        for name, each in derived.items()
    }
    if any(np.size(each.median()) != 1 for each in quantities.values()):
        raise InputError("A derived quantity in a report is at one row: give derive(fn, new=row).")
    subject = Subject.of(prior)
    with collected():  # Its warnings are about other models and values of c, or were given before.
        program = None if command else recipe(subject, as_path(path).name)
        text = page(
            subject,
            _checks(subject),
            quantities,
            version("lossprior"),
            command=command,
            program=program,
        )
    write_whole(path, text)
