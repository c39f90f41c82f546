"""The observed rows, and each one's log-likelihood at draws of the parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.catalogue.symmetry import Symmetry
from lossprior.errors import InputError
from lossprior.export.draws import split
from lossprior.models.loss import Standardisation, record_values
from lossprior.models.regression.rows import Predictors
from lossprior.numerics.arrays import Floats
from lossprior.priors.categorical import CategoricalPrior
from lossprior.priors.construction import Construction
from lossprior.priors.finite import FinitePrior
from lossprior.priors.hierarchy.construction import HierarchyPrior
from lossprior.priors.multivariate_normal import NormalVectorPrior
from lossprior.priors.one_sample import SamplePrior
from lossprior.priors.regression.construction import RegressionPrior
from lossprior.symbolic.domains import Coordinates, Domain


class Observations(NamedTuple):
    """Columns with an entry a row, "y" first. `log_likelihood` takes a row for each draw."""

    columns: dict[str, Any]
    weights: Floats
    log_likelihood: Callable[[Floats], Floats]


def _columns(draws: Floats) -> list[Floats]:
    return list(draws.T[:, :, None])


def of_records(
    family: Family, records: Records, at: Callable[[Floats], Coordinates]
) -> Observations:
    """Return records as observations; `at` gives the family's coordinates by draw and row."""

    def log_likelihood(draws: Floats) -> Floats:
        found = record_values(family, records, Standardisation(Symmetry(None, None)), at(draws))
        return np.broadcast_to(found, (len(draws), len(records)))

    columns = {"y": np.where(records.low > -np.inf, records.low, records.high)}
    if not records.is_exact.all():
        columns |= {"y_low": records.low, "y_high": records.high}
    if records.truncation is not None:
        columns |= {"truncated_low": records.truncation[0], "truncated_high": records.truncation[1]}
    return Observations(columns, records.weights, log_likelihood)


def _regression(prior: RegressionPrior, hierarchy: HierarchyPrior | None = None) -> Observations:
    rows, response = Predictors.joined([each.predictors for each in prior.encoded]), prior.response

    def at(draws: Floats) -> Coordinates:
        values, shifts = list(draws.T), 0.0
        if hierarchy is not None:
            named, shifts = _given_effects(hierarchy, draws)
            values = [named.get(name, 0 * draws[:, 0]) for name in prior.names]
        u = list(map(Domain.coordinate, prior.domains, values))
        eta, *rest = rows.arguments(np.column_stack(response.unstated(u, rows.spans[0].stop)))
        return response.coordinates(eta + shifts, *rest)

    return of_records(response.family, Records.joined([e.records for e in prior.encoded]), at)


def _given_effects(prior: HierarchyPrior, draws: Floats) -> tuple[Any, Any]:
    """Return the named values, and what the effects add to each row's predictor.

    An effect that is a group's own rate or chance includes the intercept, which then has no name.
    """
    values, effects = split(prior, draws.T)
    rows = slice(sum(len(each.records) for each in prior.first.data))
    shifts = (
        effects[label][:, members.codes[rows]] * z[rows]
        for grouping, members in zip(prior.groupings, prior.members, strict=True)
        for label, z in zip(grouping.labels, members.z, strict=True)
    )
    return values, sum(shifts)


def observations(prior: Construction) -> Observations:
    """Return the rows that a construction has seen."""
    prior = prior.informative
    if isinstance(prior, HierarchyPrior):
        return _regression(prior.first, prior)
    if isinstance(prior, FinitePrior):
        prior = prior.sample
    if isinstance(prior, SamplePrior):
        family = prior.model
        return of_records(family, prior.records, lambda d: family.coordinates(_columns(d)))
    if isinstance(prior, RegressionPrior):
        return _regression(prior)
    if isinstance(prior, NormalVectorPrior):
        normal, rows = prior.member, prior.rows
        return Observations({"y": rows}, prior.weights, lambda d: normal(_columns(d)).logpdf(rows))
    if isinstance(prior, CategoricalPrior):
        counts = np.array([prior.counts.get(each, 0.0) for each in prior.model.categories or ()])
        seen = np.flatnonzero(counts)
        return Observations({"y": seen}, counts[seen], lambda draws: np.log(draws[:, seen]))
    raise InputError(f"This kind of prior ({prior.facts()['model']}) has no ArviZ export.")
