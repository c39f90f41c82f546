"""The report: run the checks, and write the page."""

from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from lossprior.analysis.conflict import NO_BELIEF, conflict_probability
from lossprior.analysis.goodness.check import check
from lossprior.api.comparison import Ranking, ranked
from lossprior.beliefs.records import Records
from lossprior.catalogue import lookup
from lossprior.catalogue.family import Family
from lossprior.catalogue.partitions.base import partition_of
from lossprior.errors import InputError, collected
from lossprior.export.saving.files import as_path, writable, write_whole
from lossprior.export.saving.rows import update_keywords
from lossprior.models.observed import DataOptions
from lossprior.report.check_sections import Checks
from lossprior.report.figures import check_view
from lossprior.report.page import page
from lossprior.report.quantities import read_quantities
from lossprior.report.subject import Subject, attempt, checked_text

# The usual rivals for each kind of outcome; `compare` tries every family.
_POSITIVE = ("weibull", "lognormal", "gamma", "exponential")
_LINE = ("normal", "logistic", "gumbel")
_COUNTS = ("poisson", "negative_binomial", "geometric")
_LINKS = ("logit", "probit", "cloglog")


def _rival_families(family: Family, records: Records) -> list[Family]:
    names: tuple[str, ...] = _POSITIVE if family.support.low >= 0 else _LINE
    if family.discrete:
        names = _COUNTS
    elif names is _LINE and records.low.min() > 0:
        names = (*_LINE[::2], *_POSITIVE[:2])
    least = records.low[records.is_exact].min(initial=inf)
    rivals = map(lookup.family, names)
    return [each for each in rivals if each != family and each.support.low <= least]


def _ranked(models: Any, data: Any, options: DataOptions) -> Ranking:
    """Rank by the data alone: Bayes factors would take an integral of every rival's prior."""
    return ranked(models, data, options, None, None, "aic")


def _options(records: Records, family: Family) -> DataOptions:
    return DataOptions(**update_keywords(records.weights, records.truncation, family.discrete))


def _rank_families(subject: Subject) -> tuple[Ranking, str]:
    family, records = subject.core.model, subject.core.records
    if family.discrete and family.support.high < inf:
        raise InputError("")
    rivals = {each.name: each for each in _rival_families(family, records)}
    own = repr(family) if family.name in rivals or family.fixed else family.name
    models = {own: family} | rivals
    return _ranked(models, records, _options(records, family)), own


def _rank_regressions(subject: Subject) -> tuple[Ranking, str]:
    from lossprior.models.regression.frames import joined
    from lossprior.models.regression.rows import Table

    core, model = subject.core, subject.prior.model
    records = Records.joined([table.records for table in core.data])
    frames = [table.frame for table in core.data]
    data = Table(
        np.vstack(frames) if model.formula is None else joined(frames),
        records,
        labels=core.data[-1].labels,
    )
    if model.link in _LINKS:
        own = f"{model.link} link"
        links = getattr(partition_of(model), "links", _LINKS)
        models = {f"{link} link": replace(model, link=link) for link in links}
        if len(models) == 1:
            raise InputError("")
    else:
        own = model.family.name
        models = {own: model}
        for family in _rival_families(model.family, records):
            with suppress(InputError):  # Such as a known standard error, with a gamma.
                rival = replace(model, family=family, link=None, parameter=None)
                models.setdefault(family.name, rival)
    return _ranked(models, data, DataOptions()), own


def _ranking(subject: Subject) -> tuple[Ranking, str]:
    """Return the ranking of the model among its rivals, and its own name there."""
    model = subject.prior.model
    if subject.core.is_regression:
        return _rank_regressions(subject)
    if not isinstance(model, Family) or subject.core.is_summarised:
        raise InputError("")  # There is nothing to compare, so the section is left out.
    return _rank_families(subject)


def _checks(subject: Subject) -> Checks:
    whole = subject.prior.internals.construction
    if not whole.n or subject.last.reason:
        return Checks()
    found, reason = attempt(lambda: _ranking(subject))
    fit, part = attempt(lambda: check(subject.prior.internals)), whole.informative
    conflict: tuple[float | None, str] = (None, "")
    if whole.holds_belief:
        conflict = attempt(lambda: conflict_probability(part.before_data(), part))
    if conflict[1].startswith(NO_BELIEF):  # As with a stated spread; the section is left out.
        conflict = (None, "")
    return Checks(fit, conflict, (found and found[0], reason), found[1] if found else "")


def write_report(prior: Any, path: Any, derived: Any, view: Any, **words: Any) -> None:
    """Write the page of a `Prior`. A part that cannot be computed says why, and the rest stands."""
    writable(path)
    checked_text(**words)
    subject = Subject.of(prior, **view)
    check_view(subject, words["kind"])
    asked = read_quantities(prior, derived, subject.levels, view["at"])
    rows = [each.new for each in asked if each.new is not None]
    if rows and view["at"] is None and words["kind"] != "forest":
        from lossprior.report.covariates import predictors_of

        subject = Subject.of(prior, **view | {"at": predictors_of(subject.core, rows)})
    with collected():  # Its warnings are about other models and values of c, or were given before.
        text = page(subject, asked, _checks(subject), as_path(path).name, **words)
    write_whole(path, text)
