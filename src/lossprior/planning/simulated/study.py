"""A design's chance of success, as the share of simulated studies that succeed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np

from lossprior.analysis.experiments import whole_number
from lossprior.analysis.parallel import Seeds, mapped
from lossprior.errors import ImproperError, InputError, collected, warn
from lossprior.inference.solve import solve
from lossprior.models.observed import DataOptions
from lossprior.numerics.arrays import Floats, Seed
from lossprior.numerics.progress import progress
from lossprior.planning.criteria import Criterion
from lossprior.planning.simulated.trials import SampleTrials, Trials
from lossprior.planning.simulated.verdicts import Verdicts
from lossprior.planning.truths import Truth
from lossprior.priors.construction import Construction, Settings

MOST_REPLICATIONS, MOST_ROWS = 10_000_000, 100_000
_USUAL, _USUAL_REGRESSION, _USUAL_ALONE = 10_000, 2000, 400  # Replications; each takes seconds.
_TOGETHER, _CELLS, _ALONE = 2500, 1 << 21, 20  # In a block: studies, their rows; if not batched.
PRESUMED = (
    "With no failure this prior gives no posterior, so such a test is judged as if one unit failed "
    "just as it stopped (the Weibayes rule). Enter its data in that way."
)


class Effort(NamedTuple):
    """How a simulation is run; None leaves a choice to the library."""

    replications: int | None = None
    rng: Seed = None
    n_jobs: int | None = None


@dataclass(frozen=True, eq=False)
class SimulatedStudy:
    """One or two arms, whose `sizes` are numbers or a regression's rows."""

    priors: Sequence[Construction]
    settings: Sequence[Settings]
    sizes: Sequence[Any]
    criteria: Sequence[Criterion]
    duration: float | None

    def arms(self) -> list[Trials]:
        """Return the arms afresh, since what they cache cannot be sent to another process."""
        if not hasattr(self.priors[0].model, "formula"):
            pairs = zip(self.priors, self.sizes, strict=True)
            return [SampleTrials(prior, n, self.duration) for prior, n in pairs]
        from lossprior.planning.simulated.regression import RegressionTrials

        return [RegressionTrials(self.priors[0], self.sizes[0], self.duration)]

    @cached_property
    def presumes_a_failure(self) -> bool:
        """Whether a life test with no failure has a posterior only if one is taken to be imminent.

        Otherwise the best outcome would count against the test, and power would fall as lives grow.
        With a known shape this gives the classical success-run size, log(1 - confidence) / log R.
        """
        (arm, *others) = self.arms()
        if others or arm.rows is not None or arm.is_discrete or self.duration is None:
            return False
        if arm.prior.core.n > arm.prior.core.records.censored_weight or not arm.n:
            return False
        with collected():
            none, one = (solve(self._ended(k, is_exact=True), Settings()) for k in (0, 1))
            return none.propriety.is_proper is False and bool(one.propriety.is_proper)

    def _ended(self, failures: int, is_exact: bool) -> Construction:
        """Return the one arm's posterior, if so many fail at the duration or else before it."""
        (prior,), (n,), duration = self.priors, self.sizes, self.duration
        ends = {"after": [duration if is_exact else -inf, duration], "by": [duration, inf]}
        return prior.updated(ends, DataOptions(("after", "by"), weights=[failures, n - failures]))

    def _verdicts(self) -> Verdicts:
        return Verdicts(self.arms(), self.settings, self.criteria)

    def chance(self, truths: Sequence[Truth], effort: Effort) -> tuple[Floats, int]:
        """Return the share of successes in each case, and the replications behind each."""
        verdicts = self._verdicts()
        rows = verdicts.arms[0].rows
        n_rows = sum(self.sizes) if rows is None else len(rows)
        if n_rows > MOST_ROWS or n_rows < 1:
            raise InputError(f"A simulated study has 1 to {MOST_ROWS:,} rows, not {n_rows:,}.")
        count = _USUAL if rows is None else _USUAL_REGRESSION
        step = min(_TOGETHER, _CELLS // int(n_rows)) // (1 if rows is None else 5)
        count, step = (count, step) if verdicts.is_batched else (_USUAL_ALONE, _ALONE)
        if effort.replications is not None:
            count = whole_number(effort.replications, "replications", MOST_REPLICATIONS)
        n_cases = max((len(e) for truth in truths for e in truth.values.values()), default=1)
        seeds = Seeds.of(0 if effort.rng is None else effort.rng)
        blocks = (
            (start + 1, [{k: v[start : start + step] for k, v in each.items()} for each in drawn])
            for case in range(n_cases)
            for rng in [seeds.generator(0)]
            for drawn in [[truth.draws(count, rng, case) for truth in truths]]
            for start in range(0, count, step)
        )
        successes, reasons = [], []
        with progress("Simulating the design", count * n_cases) as advance:
            for found, why in mapped(_Block(self, seeds), blocks, effort.n_jobs):
                successes.append(found)
                reasons += why
                advance(len(found))
        if len(reasons) == count * n_cases:
            raise ImproperError("None of the simulated studies gave a posterior. " + reasons[0])
        if self.presumes_a_failure:
            warn(PRESUMED)
        if reasons:
            warn(
                f"{len(reasons):,} of {count * n_cases:,} simulated studies gave no posterior, "
                "and do not count as successes. The first: " + reasons[0]
            )
        return np.concatenate(successes).reshape(n_cases, count).mean(1), count

    @np.errstate(all="ignore")
    def passes_with(self, failures: int) -> bool:
        """Say whether one arm succeeds if so many fail, each at some time before the duration."""
        if failures >= self.sizes[0]:
            return False
        is_presumed = not failures and self.presumes_a_failure
        with collected():
            ended = self._ended(failures + is_presumed, is_exact=is_presumed)
            return self._verdicts().holds([solve(ended, self.settings[0]).checked()])


class _Block:
    """Called with a block's number and truths, it simulates and judges those studies."""

    def __init__(self, study: SimulatedStudy, seeds: Seeds) -> None:
        self.study, self.seeds = study, seeds
        self.verdicts = Verdicts(study.arms(), study.settings, study.criteria)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Block, (self.study, self.seeds)

    @np.errstate(all="ignore")
    def __call__(self, block: tuple[int, list[dict[str, Floats]]]) -> tuple[Any, list[str]]:
        rng, truths = self.seeds.generator(block[0]), block[1]
        with collected():
            arms = zip(self.verdicts.arms, truths, strict=True)
            outcomes = [arm.simulate(each, rng) for arm, each in arms]
            if self.study.presumes_a_failure:  # Each study's lives are in rising order.
                outcomes[0][:, 0] = np.minimum(outcomes[0][:, 0], self.study.duration or 0.0)
            return self.verdicts(outcomes, truths, rng)
