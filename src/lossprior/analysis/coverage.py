"""How often a prior's intervals cover the truth, by simulation."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from lossprior.analysis.parallel import replicated
from lossprior.catalogue.family import Family
from lossprior.errors import ConvergenceError, ImproperError, InputError, LosspriorWarning
from lossprior.inference.beyond_support import check_within_support
from lossprior.inference.solve import solve
from lossprior.models.observed import DataOptions
from lossprior.numerics.arrays import Floats, Seed, named_values
from lossprior.numerics.progress import progress
from lossprior.priors.construction import Construction, Settings

MOST_REPLICATIONS = MOST_ROWS = 10_000_000

Simulator = Callable[[np.random.Generator], Any]


def _count(value: Any, role: str, most: int) -> int:
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise InputError(f"{role} is a whole number from 1 to {most:,}, but got {value!r:.60}.")
    return int(value)


def _drawn(member: Any, n: int, rng: np.random.Generator) -> Any:
    return member.rvs(n, rng=rng)


def _experiment(construction: Construction, truth: Any, n: Any) -> tuple[Floats, Simulator]:
    """Return the true values in order, and a function that draws one data set."""
    if not hasattr(truth, "keys"):
        raise InputError(
            f"truth maps {', '.join(construction.names)} to their values, but got {truth!r:.60}."
        )
    given: Mapping[str, Any] = construction.entries(dict(truth))
    values = named_values(construction.names, given)
    if any(map(np.ndim, values)):
        raise InputError("truth has one number for each parameter. Call coverage once for each.")
    if isinstance(construction.model, Family):
        member = construction.model.at(**given)
    elif hasattr(construction, "member"):
        member = construction.member(values)
        if not np.isfinite(construction.before_data().log_kernel(values)):
            raise InputError(f"truth is not a value of {construction.model}'s parameters.")
    else:
        raise InputError(f"coverage cannot simulate data for {construction.model}.")
    return np.array(values), partial(_drawn, member, _count(n, "n", MOST_ROWS))


def _intervals(
    construction: Construction,
    settings: Settings,
    simulate: Simulator,
    levels: list[float],
    rng: np.random.Generator,
) -> Floats | str:
    """Return each parameter's interval on one simulated data set, or why there is none."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LosspriorWarning)
        try:
            posterior = construction.updated(simulate(rng), DataOptions())
            check_within_support(posterior)
            solution = solve(posterior, settings)
            if not solution.propriety.is_proper:
                return solution.propriety.reason
            return np.array([solution.marginal(name).ppf(levels) for name in construction.names])
        except (InputError, ImproperError, ConvergenceError) as error:
            return str(error)


def simulate_coverage(
    construction: Construction,
    settings: Settings,
    truth: Any,
    n: Any,
    replications: int,
    level: float,
    rng: Seed,
    n_jobs: int | None,
) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Return a row for each parameter, and notes. A data set with no interval is a miss."""
    count = _count(replications, "replications", MOST_REPLICATIONS)
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level lies between 0 and 1, such as 0.95, but got {level!r}.")
    values, simulate = _experiment(construction, truth, n)
    job = partial(_intervals, construction, settings, simulate, [(1 - level) / 2, (1 + level) / 2])
    found, reasons = [], []
    with progress("Simulating coverage", count) as advance:
        for result in replicated(job, count, 0 if rng is None else rng, n_jobs):
            if isinstance(result, str):
                reasons.append(result)
            else:
                found.append(result)
            advance(1)
    if not found:
        raise InputError(f"None of the simulated data sets gave a posterior. {reasons[0]}")
    low, high = np.moveaxis(found, -1, 0)
    covered = ((low <= values) & (values <= high)).sum(axis=0) / count
    columns = {
        "truth": values,
        "coverage": covered,
        "error": np.sqrt(covered * (1 - covered) / count),
        "below": (values < low).sum(axis=0) / count,
        "above": (values > high).sum(axis=0) / count,
        "failed": np.full(len(values), len(reasons) / count),
        "width": np.median(high - low, axis=0),
    }
    rows = {
        name: {label: float(column[j]) for label, column in columns.items()}
        for j, name in enumerate(construction.names)
    }
    missed = f"{len(reasons):,} of {count:,} data sets gave no interval, and count as misses."
    return rows, [f"{missed} The first: {reasons[0]}"] if reasons else []
