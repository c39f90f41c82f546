"""A design's chance of success, by enumeration for counts and by quadrature otherwise."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from lossprior.errors import ImproperError, InputError, warn
from lossprior.numerics.arrays import Floats
from lossprior.planning.criteria import Criterion
from lossprior.planning.exact.arm import Arm, is_exact
from lossprior.planning.exact.boundary import Boundary, Passing
from lossprior.planning.exact.outcomes import FEW, AtTruths, Outcomes, OverPrior
from lossprior.planning.exact.panels import refined
from lossprior.planning.truths import Truth
from lossprior.priors.construction import Construction

MOST_OUTCOMES = 200_000
_ROUGHNESS = 1e-6  # Of the integrand on a panel; at a kink, that is about its error.
_SHOWN = 21  # Rows of a boundary in a continuous outcome.
_quietly = np.errstate(all="ignore")


class ExactStudy:
    """One or two arms, and the criteria that must all hold."""

    def __init__(
        self, priors: Sequence[Construction], sizes: Sequence[float], criteria: Sequence[Criterion]
    ) -> None:
        self.arms, self.criteria = list(map(Arm, priors, sizes)), criteria
        self._is_small = all(arm.total.high <= FEW for arm in self.arms)

    def _boundary(self, within: tuple[float, float] | None = None) -> Boundary:
        total = self.arms[0].total
        return Boundary(self.arms, self.criteria, within or (total.low, total.high))

    def _passing(self, boundary: Boundary, seconds: Floats) -> Passing:
        was_told, found = boundary.has_improper, boundary.passing(seconds)
        if boundary.has_improper and not was_told:
            warn("Some outcomes leave the posterior improper. They do not count as successes.")
        return found

    @cached_property
    def _whole(self) -> tuple[Floats, Passing]:
        """Every total of the second arm, if there is one, and the runs of success."""
        seconds = _listed(0, self.arms[1].total.high if len(self.arms) > 1 else 0)
        return seconds, self._passing(self._boundary(), seconds)

    @_quietly
    def chance(self, truths: Sequence[Truth]) -> Floats:
        """Return the chance of success in each case."""
        first, *others = map(_outcomes, self.arms, truths)
        if not others:
            runs = self._whole[1]
            return first.between(runs.above, runs.at_most).sum(1).clip(0, 1)
        second, boundary = others[0], self._boundary(first.span)

        def terms(seconds: Floats, runs: Passing) -> Floats:
            given = first.between(runs.above, runs.at_most)
            by_column = np.zeros((len(given), len(seconds)))
            np.add.at(by_column.T, runs.columns, given.T)
            return by_column * second.density(seconds)

        if self._is_small:
            return terms(*self._whole).sum(1).clip(0, 1)
        if second.total.discrete:
            seconds = _listed(*second.span)
            return terms(seconds, self._passing(boundary, seconds)).sum(1).clip(0, 1)

        def at_scores(scores: Floats) -> Floats:
            seconds = second.total.at_score(scores)
            return terms(seconds, self._passing(boundary, seconds))

        axis, values = refined(second.edges(), at_scores, lambda a, v: a.weights * v, _ROUGHNESS)
        return (values @ axis.weights).clip(0, 1)

    @_quietly
    def boundary(self, at: Floats | None) -> dict[str, Floats]:
        """Return columns that have a row for each run of success, or for a lack of any."""
        first, second = self.arms[0], self.arms[-1]
        if at is None and (len(self.arms) == 1 or second.total.high < inf):
            seconds, runs = self._whole
        else:
            seconds = self._usual() if at is None else np.unique(_as_totals(second, at))
            runs = self._passing(self._boundary(), seconds)
        total = first.total
        lacking = np.setdiff1d(np.arange(len(seconds)), runs.columns)
        ends = (total.low - total.discrete, total.high)
        # An empty run lies at the end toward which the others shrink.
        is_low = len(runs.above) and np.isneginf(runs.above).all() and runs.at_most.min() < inf
        empty = np.full(len(lacking), ends[not is_low])
        columns = np.append(runs.columns, lacking)
        order = columns.argsort(kind="stable")
        found = {
            name: _as_outcomes(first, np.append(values.clip(*ends), empty)[order])
            for name, values in (("above", runs.above), ("at_most", runs.at_most))
        }
        if len(self.arms) == 1:
            return found
        return {"second": _as_outcomes(second, seconds[columns[order]]), **found}

    def _usual(self) -> Floats:
        """Return the second arm's totals that its own prior makes likely."""
        try:
            outcomes = OverPrior(self.arms[1])
        except ImproperError:
            raise ImproperError(
                "The second arm's prior does not say which outcomes to show. Give them, as in "
                "boundary(at=[10, 20, 30])."
            ) from None
        low, high = outcomes.central(0.99)
        if outcomes.total.discrete and high - low < FEW:
            return _listed(low, high)
        totals = np.linspace(low, high, _SHOWN)
        return np.round(totals) if outcomes.total.discrete else totals

    @_quietly
    def passes_with(self, failures: int) -> bool:
        """Say whether one arm succeeds at that count from the end which is its best outcome."""
        runs, high = self._whole[1], self.arms[0].total.high
        if not len(runs.above) or failures > high:
            return False
        is_low = runs.above[0] < 0 and runs.at_most[0] >= failures
        return bool(is_low or (runs.at_most[-1] >= high and runs.above[-1] < high - failures < inf))

    @_quietly
    def least_sd(self, truths: Sequence[Truth]) -> float:
        """Return the sd of the arm whose counts are fewest, or infinity if none are counted."""
        rng = np.random.default_rng(0)
        sds = [
            np.sqrt(arm.n * np.median(arm.member(_coordinates(arm, truth.draws(99, rng))).var()))
            for arm, truth in zip(self.arms, truths, strict=True)
            if arm.n and arm.total.discrete
        ]
        return float(min(sds, default=inf))


def _outcomes(arm: Arm, truth: Truth) -> Outcomes:
    if truth.prior is None:
        return AtTruths(arm, _coordinates(arm, truth.values))
    if is_exact(truth.prior):
        return OverPrior(Arm(truth.prior, arm.n))
    raise InputError("Truths are drawn from a prior with a density. Use power at its candidates.")


def _coordinates(arm: Arm, values: Mapping[str, Floats]) -> Floats:
    return arm.domain.coordinate(values[arm.prior.names[0]])


def _listed(low: float, high: float) -> Floats:
    if high - low > MOST_OUTCOMES:
        raise InputError(
            f"The second arm has more than {MOST_OUTCOMES:,} likely outcomes, too many to "
            "enumerate. Draw its truth from a narrower prior, or plan with a normal mean."
        )
    return np.arange(low, high + 1)


def _as_outcomes(arm: Arm, totals: Floats) -> Any:
    """Return totals as a user states them: a count, or else the mean."""
    if not arm.total.discrete:
        return totals / arm.n + arm.start
    counts = totals + arm.n * arm.start
    return counts.astype(int) if np.isfinite(counts).all() and not (counts % 1).any() else counts


def _as_totals(arm: Arm, outcomes: Floats) -> Floats:
    total = arm.total
    totals = outcomes - arm.n * arm.start if total.discrete else (outcomes - arm.start) * arm.n
    is_possible = np.isfinite(total.score(totals)) & (totals >= total.low) & (totals <= total.high)
    if not len(totals) or not is_possible.all() or (total.discrete and (totals % 1).any()):
        kind = "count" if total.discrete else "mean"
        raise InputError(f"at lists values that the second arm's {kind} can take, not {outcomes}.")
    return totals
