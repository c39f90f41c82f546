"""Data sets drawn from a model at stated parameter values."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from lossprior.analysis.sandwich import calibrated
from lossprior.catalogue.family import Family
from lossprior.catalogue.member import Distribution
from lossprior.catalogue.partitions.base import partition_of
from lossprior.errors import InputError, collected
from lossprior.inference.existence.beyond_support import check_within_support
from lossprior.inference.solution import Posterior
from lossprior.inference.solve import solve
from lossprior.messages import Keyword
from lossprior.models.observed import DataOptions
from lossprior.models.regression.design import Design
from lossprior.models.regression.model import SETTINGS, Regression
from lossprior.models.regression.rows import encode
from lossprior.numerics.arrays import Floats, named_values
from lossprior.priors.construction import Construction, Settings
from lossprior.priors.hierarchy.construction import HierarchyPrior
from lossprior.priors.regression.construction import RegressionPrior, regression_prior
from lossprior.symbolic.domains import Domain

MOST_ROWS = 10_000_000


class Experiment(NamedTuple):
    """The parameters, their true values, and a function that draws one data set."""

    names: tuple[str, ...]
    truth: Floats
    simulate: Callable[[np.random.Generator], Any]


def whole_number(value: Any, role: str, most: int) -> int:
    """Return a count from 1 to `most`."""
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise InputError(f"{role} is a whole number from 1 to {most:,}, but got {value!r:.60}.")
    return int(value)


def solved(posterior: Construction, settings: Settings) -> Posterior:
    """Return a simulated data set's posterior, after the checks that `Prior.update` makes."""
    check_within_support(posterior)
    return solve(calibrated(posterior) if settings.sandwich else posterior, settings).checked()


def _true_values(names: tuple[str, ...], truth: Mapping[str, Any]) -> list[Floats]:
    values = named_values(names, truth)
    if any(map(np.ndim, values)):
        raise InputError("truth has one number for each parameter. Call coverage once for each.")
    return values


def _sample(member: Any, n: int, rng: np.random.Generator) -> Any:
    return member.rvs(n, rng=rng)


def experiment(construction: Construction, truth: Any, n: Any) -> Experiment:
    """Return the experiment of `n` observations; for a regression `n` may be rows of predictors."""
    if not hasattr(truth, "keys"):
        raise InputError(
            f"truth maps {', '.join(construction.names)} to their values, but got {truth!r:.60}."
        )
    given = construction.entries(dict(truth))
    if isinstance(construction, RegressionPrior):
        return _regression(construction, given, n)
    if isinstance(construction, HierarchyPrior):
        return _hierarchy(construction, given, n)
    values = _true_values(construction.names, given)
    if isinstance(construction.model, Family):
        member = construction.model.at(**given)
    elif hasattr(construction, "member"):
        member = construction.member(values)
        if not np.isfinite(construction.before_data().log_kernel(values)):
            raise InputError(f"truth is not a value of {construction.model}'s parameters.")
    else:
        raise InputError(f"Data cannot be simulated for {construction.model}.")
    simulate = partial(_sample, member, whole_number(n, "n", MOST_ROWS))
    return Experiment(construction.names, np.array(values), simulate)


def _outcomes(
    member: Distribution, rows: Any, outcome: str | None, rng: np.random.Generator
) -> Any:
    y = member.rvs(rng=rng)
    return (rows, y) if outcome is None else rows.assign(**{outcome: y})


def design_rows(model: Regression, n: Any) -> tuple[Design, Any, str | None]:
    """Return the design, the rows of one data set, and the outcome's column."""
    if partition_of(model):
        raise InputError(
            f"Data sets are not simulated for a regression on the {model.family.name} family. "
            "Draw them with predictive(new).rvs(), and update with each."
        )
    design = model.design if isinstance(n, Integral) else replace(model, design=n).design
    if design is None or design.is_continuous:
        raise InputError("For a regression, give n as a table of the rows of predictors.")
    rows = design.frame
    if isinstance(n, Integral):  # The design's rows, in turn.
        order = np.arange(whole_number(n, "n", MOST_ROWS)) % len(rows)
        rows = rows[order] if model.formula is None else rows.iloc[order].reset_index(drop=True)
    outcome = None
    if model.formula is not None:
        outcome, roles = model.left.values[0].column, model.left.roles
        is_read = any(k not in SETTINGS or outcome in v.variables for k, v in roles.items())
        if outcome is None or is_read or model.ends or model.success is not None:
            raise InputError(
                "To simulate, name the outcome as a plain column, with no "
                + Keyword("success")
                + "."
            )
    return design, rows, outcome


def _regression(prior: RegressionPrior, truth: Mapping[str, Any], n: Any) -> Experiment:
    model = prior.model
    design, rows, outcome = design_rows(model, n)
    if prior.encoding is None:
        prior = regression_prior(replace(model, design=design), prior.factor, prior.prior_belief)
    assert prior.encoding is not None
    values, predictors = _true_values(prior.names, truth), encode(model, prior.encoding, rows, "n")
    with np.errstate(all="ignore"):
        u = [domain.coordinate(value) for domain, value in zip(prior.domains, values, strict=True)]
    for name, domain, coordinate in zip(prior.names, prior.domains, u, strict=True):
        if not np.isfinite(coordinate):
            raise InputError(f"{name} lies in {domain}, but got {truth[name]!r}.")
    member = prior.response.at(*predictors.arguments(np.array(u)))
    return Experiment(prior.names, np.array(values), partial(_outcomes, member, rows, outcome))


def _hierarchy(prior: HierarchyPrior, truth: Mapping[str, Any], n: Any) -> Experiment:
    """Each data set has fresh effects, so the coverage is averaged over them."""
    _, rows, outcome = design_rows(prior.model, n)
    support, start = prior.model.family.support, sum(len(t.records) for t in prior.first.data)
    any_value = support.low if support.discrete else Domain(support.low, support.high).value(0.0)
    with collected():
        encoded = prior.updated(rows.assign(**{str(outcome): any_value}), DataOptions())
    if encoded.first.data[-1].n_dropped:
        raise InputError("n has a row with a missing value. Fill it in or drop the row.")
    values, kernel = np.array(_true_values(encoded.names, truth)), encoded.kernel
    with np.errstate(all="ignore"):
        point = kernel.space.from_stated(values[:, None])
    for name, domain, value in zip(encoded.names, kernel.space.supports, values, strict=True):
        if not domain.low < value < domain.high:
            raise InputError(f"{name} lies in {domain}, but got {truth[name]!r}.")
    if not np.isfinite(point).all():
        raise InputError("The correlations in truth cannot all hold together.")
    own = slice(start, start + len(rows))
    return Experiment(encoded.names, values, partial(_grouped, encoded, point, own, rows, outcome))


@np.errstate(all="ignore")
def _grouped(
    prior: HierarchyPrior, point: Floats, own: slice, rows: Any, outcome: Any, rng: Any
) -> Any:
    grouped, response = prior.kernel.rows, prior.kernel.response
    gamma, v, levels = prior.kernel.space.split(point)
    effects = [
        level.from_normals(rng.standard_normal((len(members.z), len(members), 1, 1)))
        for level, members in zip(levels, grouped.members, strict=True)
    ]
    arguments = grouped.terms.arguments(own, grouped.predictor(gamma, effects), v)
    return _outcomes(response.at(*map(np.ravel, arguments)), rows, outcome, rng)
