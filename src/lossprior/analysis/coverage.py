"""How often a prior's intervals cover the truth, by simulation."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from lossprior.analysis.experiments import Experiment, experiment, whole_number
from lossprior.analysis.parallel import replicated
from lossprior.errors import ConvergenceError, ImproperError, InputError, collected
from lossprior.inference.beyond_support import check_within_support
from lossprior.inference.solve import solve
from lossprior.models.observed import DataOptions
from lossprior.numerics.arrays import Floats, Seed
from lossprior.numerics.progress import progress
from lossprior.priors.construction import Construction, Settings

MOST_REPLICATIONS = 10_000_000


def _intervals(
    construction: Construction,
    settings: Settings,
    design: Experiment,
    levels: list[float],
    rng: np.random.Generator,
) -> Floats | str:
    """Return each parameter's interval on one simulated data set, or why there is none."""
    with collected():
        try:
            posterior = construction.updated(design.simulate(rng), DataOptions())
            check_within_support(posterior)
            solution = solve(posterior, settings).checked()
            return np.array([solution.marginal(name).ppf(levels) for name in design.names])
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
    count = whole_number(replications, "replications", MOST_REPLICATIONS)
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level lies between 0 and 1, such as 0.95, but got {level!r}.")
    design = experiment(construction, truth, n)
    values = design.truth
    job = partial(_intervals, construction, settings, design, [(1 - level) / 2, (1 + level) / 2])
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
        for j, name in enumerate(design.names)
    }
    missed = f"{len(reasons):,} of {count:,} data sets gave no interval, and count as misses."
    return rows, [f"{missed} The first: {reasons[0]}"] if reasons else []
