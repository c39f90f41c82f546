"""How often a prior's intervals cover the truth, by simulation."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from lossprior.analysis.experiments import Experiment, experiment, solved, whole_number
from lossprior.analysis.groups.batch import MOST_ROWS, batches, can_batch, fit_batch
from lossprior.analysis.groups.samples import Samples
from lossprior.analysis.parallel import Seeds, mapped
from lossprior.errors import ConvergenceError, ImproperError, InputError, collected
from lossprior.models.belief_loss import outcome_of
from lossprior.models.observed import DataOptions, observe
from lossprior.numerics.arrays import Floats, Seed
from lossprior.numerics.progress import progress
from lossprior.priors.construction import Construction, Settings

MOST_REPLICATIONS = 10_000_000
_TOGETHER, _TRIAL = 500, 10


@dataclass(frozen=True)
class _Study:
    """Called with some replications' numbers, it gives each one's intervals, or why it has none."""

    prior: Construction
    settings: Settings
    design: Experiment
    levels: Floats
    seeds: Seeds
    is_batched: bool

    def __call__(self, numbers: range) -> list[Floats | str]:
        with collected():
            data = [self.design.simulate(self.seeds.generator(each)) for each in numbers]
            found = self._together(data[:_TRIAL]) if self.is_batched else {}
            if len(found) > _TRIAL / 2:  # On very few rows most would fail, and be fitted twice.
                found = self._together(data)
            return [found[k] if k in found else self._alone(each) for k, each in enumerate(data)]

    def _together(self, data: list[Floats]) -> dict[int, Floats]:
        prior: Any = self.prior
        try:
            records = observe(np.concatenate(data), outcome_of(prior.model), DataOptions()).records
        except InputError:
            return {}
        owners = np.repeat(np.arange(len(data)), len(data[0]))
        found: dict[int, Floats] = {}
        samples = Samples.gathered(records, owners, len(data))
        for groups in batches(prior, samples) if len(records) == len(owners) else ():
            numbers, _, passed = fit_batch(prior, self.levels, samples.some(groups), False)
            found.update(zip(groups[passed].tolist(), numbers[passed, :, :2], strict=True))
        return found

    def _alone(self, data: Any) -> Floats | str:
        try:
            solution = solved(self.prior.updated(data, DataOptions()), self.settings)
            return np.array([solution.marginal(e).ppf(self.levels) for e in self.design.names])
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
    is_batched = can_batch(construction, settings) and n <= MOST_ROWS
    levels, seeds = np.array([1 - level, 1 + level]) / 2, Seeds.of(0 if rng is None else rng)
    study = _Study(construction, settings, design, levels, seeds, is_batched)
    step = _TOGETHER if is_batched else 1
    blocks = (range(start, min(start + step, count)) for start in range(0, count, step))
    found, reasons = [], []
    with progress("Simulating coverage", count) as advance:
        for results in mapped(study, blocks, n_jobs):
            reasons += [each for each in results if isinstance(each, str)]
            found += [each for each in results if not isinstance(each, str)]
            advance(len(results))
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
