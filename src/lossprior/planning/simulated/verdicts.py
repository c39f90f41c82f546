"""Whether simulated studies succeed: together where that is clear, and otherwise one by one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from lossprior.analysis.experiments import solved
from lossprior.errors import ConvergenceError, ImproperError, InputError
from lossprior.inference.solution import Posterior
from lossprior.inference.solve import solve
from lossprior.numerics.arrays import Floats, Mask
from lossprior.planning.criteria import ONE_NUMBER, Criterion
from lossprior.planning.simulated.posteriors import Posteriors
from lossprior.planning.simulated.trials import Trials
from lossprior.priors.construction import Settings

# Each stage has its draws, and the distance from a threshold that it takes as clear, in standard
# errors of as many independent draws. A closer study goes on to the next. The few that the
# last one still misjudges fall on both sides, and so all but cancel. The third number is the share
# of the draws that must count: below it, the proposal may have missed a tail.
_STAGES = ((96, 1.0, 0.55), (384, 0.45, 0.45), (1536, 0.0, 0.35))
_BEST_SHARE = 0.8  # That of a normal posterior. The error grows far faster than the share falls.
_N_PAIRINGS, _N_PAIRS = 4, 40_000  # Of two arms' draws: together, and for a study that is alone.
_OPEN: Any = None  # The verdict on a study that is still to be judged.
_MOST_POINTS = 1 << 18
_COMMON = 200  # A data set that is one in so many is fitted exactly, since its error would repeat.


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Callers silence NumPy's warnings, and collect the library's."""

    arms: Sequence[Trials]
    settings: Sequence[Settings]
    criteria: Sequence[Criterion]
    _known: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def is_batched(self) -> bool:
        """Whether most studies can be judged together."""
        is_plain = not any(each.sandwich or each.method for each in self.settings)
        return is_plain and all(arm.is_batched for arm in self.arms)

    def __call__(
        self, outcomes: Sequence[Floats], truths: Sequence[Any], rng: np.random.Generator
    ) -> tuple[Mask, list[str]]:
        """Return which studies succeed, and the reason for each that has no posterior."""
        every = np.hstack(outcomes)
        _, firsts, places, counts = np.unique(
            every.view(f"V{8 * every.shape[1]}").ravel(), True, True, True
        )
        found: Any = np.full(len(firsts), _OPEN)
        is_common = (counts > 1) & (counts * _COMMON > len(every))
        if self.is_batched and (rare := firsts[~is_common]).size:
            starts = [arm.points(each)[rare] for arm, each in zip(self.arms, truths, strict=True)]
            found[~is_common] = self._together([each[rare] for each in outcomes], starts, rng)
        for k in np.flatnonzero(np.equal(found, _OPEN)):
            key = every[firsts[k]].tobytes()
            found[k] = self._known.get(key)
            if found[k] is None:
                found[k] = self._alone([each[firsts[k]] for each in outcomes])
            if is_common[k]:
                self._known[key] = found[k]
        found = found[places]
        return np.equal(found, True), [each for each in found if isinstance(each, str)]

    def _alone(self, outcomes: Sequence[Floats]) -> bool | str:
        try:
            posteriors = [
                arm.posterior(each) for arm, each in zip(self.arms, outcomes, strict=True)
            ]
            solutions = list(map(solved, posteriors, self.settings))
        except (InputError, ImproperError, ConvergenceError) as error:
            return str(error)
        try:
            return self.holds(solutions)
        except ConvergenceError as error:
            return str(error)

    def holds(self, solutions: Sequence[Posterior]) -> bool:
        """Say whether the arms' posteriors meet every criterion."""
        if len(solutions) == 1:
            rows = self.arms[0].rows
            return all(_chance(e, solutions[0], rows) > e.probability for e in self.criteria)
        rng = np.random.default_rng(0)
        members = [
            arm.member(arm.points(solution.sample(_N_PAIRS, rng)))
            for arm, solution in zip(self.arms, solutions, strict=True)
        ]
        return all(_held(e, members, _N_PAIRS).mean() > e.probability for e in self.criteria)

    def _together(self, outcomes: Sequence[Floats], starts: Sequence[Floats], rng: Any) -> Any:
        """Return True or False for each study, a reason if it is improper, or None if in doubt."""
        found: Any = np.full(len(starts[0]), _OPEN)
        posteriors = list(map(Posteriors, self.arms, outcomes, starts))
        is_open = np.ones(len(found), dtype=bool)
        for place, each in enumerate(outcomes):
            reasons = self._improper(place, each)
            is_open &= np.equal(reasons, _OPEN)
            if self.arms[place].rows is None:  # With predictors, it matters where the values lie.
                found = np.where(np.equal(found, _OPEN), reasons, found)
        pending = np.flatnonzero(is_open)
        for fitted in posteriors:
            pending = pending[~fitted.is_level(pending)] if len(pending) else pending
        size = sum(each.size for each in posteriors)
        thresholds = ndtri([each.probability for each in self.criteria])[:, None]
        # That of a share's normal score, from one draw.
        spread = (
            np.sqrt(2 * np.pi * ndtr(thresholds) * ndtr(-thresholds)) * np.exp(thresholds**2 / 2)
        ).max()
        rows = self.arms[0].rows
        width = 1 if rows is None else len(rows)
        for draws, clear, share in _STAGES:
            count = draws * (1 + size // 3)
            blocks = np.array_split(pending, len(pending) * count * width // _MOST_POINTS + 1)
            left = [pending[:0]]
            for chosen in filter(len, blocks):
                chances, worth = self._chances([e.draws(chosen, count, rng) for e in posteriors])
                # No draw beyond a bound shows only that under about one in `worth` lies there.
                margins = ndtri(chances.clip(0.2 / worth, 1 - 0.2 / worth) if clear else chances)
                margin = (margins - thresholds).min(0)
                doubt = (
                    clear * spread * np.maximum(_BEST_SHARE * count / worth, 1) ** 4 / worth**0.5
                )
                is_clear = (np.abs(margin) >= doubt) & (worth > share * count)
                found[chosen[is_clear]] = (chances > ndtr(thresholds)).all(0)[is_clear]
                left.append(chosen[~is_clear])
            pending = np.concatenate(left)
        return found

    def _chances(self, draws: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
        """Return each criterion's chance by study, and the fewest effective draws in an arm."""
        (points, weights), (count, width) = draws[0], draws[0][1].shape
        first = self.arms[0].member(points.reshape(count * width, -1))
        worth = np.min([1 / np.vecdot(each, each) for _, each in draws], axis=0)
        sums, totals = np.zeros((len(self.criteria), count)), np.zeros(count)
        for seed in range(_N_PAIRINGS if len(draws) > 1 else 1):
            members, paired = [first], weights
            for arm, (others, shares) in zip(self.arms[1:], draws[1:], strict=True):
                order = np.resize(np.random.default_rng(seed).permutation(shares.shape[1]), width)
                members.append(arm.member(others[:, order].reshape(count * width, -1)))
                paired = weights * shares[:, order]
            for total, each in zip(sums, self.criteria, strict=True):
                total += np.vecdot(paired, _held(each, members, count * width).reshape(count, -1))
            totals += paired.sum(1)
        return sums / totals, worth

    def _improper(self, place: int, outcomes: Floats) -> Any:
        """Return why each data set's posterior is improper, or None.

        That depends on the number of distinct values that were seen, and on the values themselves
        only if they are a few counts. So one data set speaks for all that are alike in this.
        """
        arm, values = self.arms[place], np.sort(outcomes, axis=1)
        distinct = ((np.diff(values, prepend=-inf) > 0) & (values < inf)).sum(1)
        distinct = np.minimum(distinct, len(arm.domains) + 2)
        is_few = arm.is_discrete & (distinct <= 2)
        keys = np.column_stack([distinct, *np.where(is_few, values[:, :1].T, 0)])
        kinds, firsts, places = np.unique(keys, True, True, axis=0)
        reasons = []
        for kind, first in zip(kinds.tolist(), firsts, strict=True):
            if (key := (place, *kind)) not in self._known:
                verdict = solve(arm.posterior(outcomes[first]), Settings()).propriety
                self._known[key] = None if verdict.is_proper else verdict.reason
            reasons.append(self._known[key])
        return np.array(reasons, dtype=object)[places]


def _held(criterion: Criterion, members: Sequence[Any], count: int) -> Mask:
    values = criterion.values(*members)
    if values.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{ONE_NUMBER} In a regression f's methods have a column for each planned row, as in "
            "f.mean()[:, 1] - f.mean()[:, 0]."
        )
    if np.isnan(values).mean() > 0.5:
        raise InputError(f"The quantity in {criterion} is NaN. Choose one that always exists.")
    return criterion.contains(values.ravel())


def _chance(criterion: Criterion, solution: Posterior, rows: Any) -> float:
    quantity = criterion.quantity
    found = solution.derive(quantity, rows) if callable(quantity) else solution.marginal(quantity)
    if criterion.below is None:
        return float(found.sf(criterion.above))  # type: ignore[arg-type]
    below = found.cdf(np.nextafter(criterion.below, -inf))
    return float(below - (0 if criterion.above is None else found.cdf(criterion.above)))
