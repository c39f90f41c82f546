"""How many of the units that are still running will fail, allowing for each one's age.

References
----------
Escobar and Meeker (1999). Statistical prediction based on censored life data. Technometrics 41(2),
113-124.
"""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError
from lossprior.inference.solution import Posterior, refuse_rows
from lossprior.models.observed import looked_up
from lossprior.models.sums import merged
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.listed import Listed
from lossprior.numerics.distributions.stacked import Stacked
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.planning.counts import failure_count
from lossprior.planning.vectors import at, drawn_member, weighted_values
from lossprior.priors.construction import Construction

MOST_HORIZONS, MOST_AGES = 1000, 100_000
_N_DRAWS, _N_RANKING = 200_000, 24  # The draws, and the units whose failures put them in order.
_STRATA = np.concatenate([[0], ndtr(np.linspace(-4, 4, 599)), [1]])
_AT_ONCE = 5000  # Units.


class Fleet(NamedTuple):
    """Groups of like units: each one's age and size, and for a regression its row."""

    ages: Floats
    counts: Floats
    rows: Any = None


Chances = Callable[[float, Any, Any], tuple[Floats, Floats]]
"""From a horizon, some groups and some draws, to the chances by draw and group, and the weights."""


def forecast(
    prior: Construction, solution: Posterior, horizon: Any, ages: Any, counts: Any, new: Any
) -> Univariate:
    """Return the distribution of the number of failures, with an entry for each horizon."""
    family = getattr(prior.model, "family", prior.model)
    if not isinstance(family, Family):
        raise InputError(f"A forecast is for lives, which are one number each, unlike {family}.")
    horizons = _numbers(horizon, "horizon")
    if len(horizons) > MOST_HORIZONS or not (horizons >= 0).all():
        raise InputError(
            f"horizon is a time from now, or up to {MOST_HORIZONS:,}; none is negative."
        )
    fleet = (
        _running(prior)
        if all(e is None for e in (ages, counts, new))
        else _given(ages, counts, new)
    )
    _check(fleet, family)
    chances: Chances
    if family is prior.model:
        refuse_rows(new)
        (distinct,), sizes = merged([fleet.ages], fleet.counts)
        fleet = Fleet(distinct, sizes)
        member = drawn_member(family, solution, _N_DRAWS, np.random.default_rng(0))
        chances = partial(_in_sample, member, fleet)
    elif fleet.rows is None:
        raise InputError("A regression's units have predictors. Give their rows too, as new.")
    else:
        chances = partial(_in_regression, solution, fleet)
    if len(fleet.ages) > MOST_AGES:
        raise InputError(f"A forecast takes {MOST_AGES:,} ages. Round them, and give counts.")
    entries = [_count(chances, fleet.counts, each) for each in horizons.tolist()]
    return Stacked(entries.__getitem__, len(entries)) if np.ndim(horizon) else entries[0]


def _count(chances: Chances, counts: Floats, horizon: float) -> Listed:
    """One draw stands for each stratum of the expected count, so few do the work of many."""
    ranking, shares = np.arange(len(counts)), counts
    if len(counts) > _N_RANKING:
        places = (np.arange(_N_RANKING) + 0.5) / _N_RANKING * counts.sum()
        ranking, shares = counts.cumsum().searchsorted(places), np.ones(_N_RANKING)
    rough, weights = chances(horizon, ranking, slice(None))
    order = (rough @ shares).argsort()
    picks = order[weights[order].cumsum()[:-1].searchsorted((_STRATA[1:] + _STRATA[:-1]) / 2)]
    blocks = np.split(np.arange(len(counts)), range(_AT_ONCE, len(counts), _AT_ONCE))
    table = np.hstack([chances(horizon, each, picks)[0] for each in blocks])
    return failure_count(table[:, counts > 0], np.diff(_STRATA), counts[counts > 0])


@np.errstate(all="ignore")
def _failing(f: Distribution, ages: Floats, horizon: float) -> Floats:
    """A unit that is older than a member allows is about to fail."""
    now, then = f.logsf(ages), f.logsf(ages + horizon)
    return np.where(now > -inf, -np.expm1(np.minimum(then - now, 0)), float(horizon > 0))


def _in_sample(member: Distribution, fleet: Fleet, horizon: float, groups: Any, draws: Any) -> Any:
    found = _failing(at(member, (draws, None)), fleet.ages[groups], horizon)
    return found, np.full(len(found), 1 / len(found))


def _in_regression(
    solution: Posterior, fleet: Fleet, horizon: float, groups: Any, draws: Any
) -> Any:
    rows = getattr(fleet.rows, "iloc", fleet.rows)[groups]
    failing = partial(_failing, ages=fleet.ages[groups], horizon=horizon)
    values, weights = weighted_values(solution.derive(failing, rows))
    return values.reshape(len(values), -1)[draws], weights


def _running(prior: Construction) -> Fleet:
    """Return the right-censored rows."""
    tables = getattr(prior.core, "data", None)
    records = prior.core.records if tables is None else Records.joined([e.records for e in tables])
    is_running = (records.high == inf) & (records.low > -inf)
    if not is_running.any():
        raise InputError("No row is right-censored, so none is running. Give the units' ages.")
    rows = None
    if tables is not None:
        import pandas as pd

        join: Any = np.vstack if prior.model.formula is None else pd.concat
        rows = join([each.frame for each in tables])[is_running]
    return Fleet(records.low[is_running], records.weights[is_running], rows)


def _given(ages: Any, counts: Any, new: Any) -> Fleet:
    if ages is None:
        raise InputError("Give the units' ages too; 0 stands for new units.")
    if new is not None:
        from lossprior.models.regression.frames import as_frame

        new = new if isinstance(new, np.ndarray) else as_frame(new, "new")
        ages, counts = looked_up(new, ages, "ages"), looked_up(new, counts, "counts")
    columns: list[Any] = [
        _numbers(ages, "ages"),
        _numbers(1 if counts is None else counts, "counts"),
    ]
    columns.append(np.arange(1 if new is None else len(new)))
    if len({len(each) for each in columns} - {1}) > 1:
        sizes = " and ".join(str(len(each)) for each in columns[: 2 + (new is not None)])
        raise InputError(f"ages, counts and any new rows need one length, but have {sizes}.")
    ages, counts, places = np.broadcast_arrays(*columns)
    return Fleet(ages, counts, None if new is None else getattr(new, "iloc", new)[places])


def _numbers(values: Any, role: str) -> Floats:
    try:
        array = np.atleast_1d(floats(values))
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim > 1 or not len(array) or not np.isfinite(array).all():
        raise InputError(f"{role} is a finite number or a list of them, but got {values!r:.60}.")
    return array


def _check(fleet: Fleet, family: Family) -> None:
    ages, counts, support = fleet.ages, fleet.counts, family.support
    if ((counts < 0) | (counts % 1 > 0)).any() or not counts.any():
        raise InputError(
            "Units come in whole numbers, but some counts or weights are not. Give ages and counts."
        )
    if (is_outside := (ages < min(support.low, 0)) | (ages >= support.high)).any():
        raise InputError(
            f"No running unit has the age {ages[is_outside][0]:g}: lives lie in {support}."
        )
