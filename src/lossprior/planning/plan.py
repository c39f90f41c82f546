"""A study as it is planned: its arms, their sizes and its criteria, and the way to judge it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, inf
from numbers import Real
from typing import Any, Self

import numpy as np

from lossprior.catalogue.family import Family
from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError
from lossprior.numerics.arrays import by_fields
from lossprior.planning.criteria import Criterion, read_criteria
from lossprior.planning.exact.arm import is_exact
from lossprior.planning.exact.study import ExactStudy
from lossprior.planning.results import chances
from lossprior.planning.truths import Truth, read_truths
from lossprior.priors.construction import Construction, Settings

MOST_PLANNED = 10_000_000


@dataclass(frozen=True, eq=False)
class Plan:
    """`sizes` are the observations still to come, and `seen` those of any interim looks.

    A regression's size is a table of rows.
    """

    priors: tuple[Construction, ...]
    settings: tuple[Settings, ...]
    sizes: tuple[Any, ...]
    criteria: tuple[Criterion, ...]
    duration: float | None
    seen: tuple[float, ...]

    __reduce__ = by_fields

    @property
    def has_rows(self) -> bool:
        """Whether it is a regression's."""
        return hasattr(self.priors[0].model, "formula")

    @cached_property
    def is_exact(self) -> bool:
        """Whether it needs no simulation."""
        is_plain = self.duration is None and not any(each.sandwich for each in self.settings)
        return is_plain and all(map(is_exact, self.priors))

    @cached_property
    def study(self) -> Any:
        """What computes its chances."""
        if self.is_exact:
            return ExactStudy(self.priors, self.sizes, self.criteria)
        from lossprior.planning.simulated.study import SimulatedStudy

        return SimulatedStudy(self.priors, self.settings, self.sizes, self.criteria, self.duration)

    @cached_property
    def models(self) -> Sequence[Construction]:
        """The priors, once they can name their parameters."""
        return [arm.model for arm in self.study.arms()] if self.has_rows else self.priors

    def truths(self, given: Sequence[Any]) -> tuple[list[Truth], tuple[int, ...]]:
        """Return each arm's truth, from its values or a construction, and the cases' shape."""
        if self.has_rows:
            (arm,) = self.study.arms()
            given = [arm.at_rows(e) if isinstance(e, Construction) else e for e in given]
        return read_truths(given, self.models)

    def chance(self, truths: Sequence[Truth], shape: tuple[int, ...], **effort: Any) -> Any:
        """Return the chance of success in each case; the keywords are a simulation's."""
        if self.is_exact:
            if named := [name for name, value in effort.items() if value is not None]:
                raise InputError(f"This design is exact, not simulated. Leave {named[0]} out.")
            return chances(
                np.broadcast_to(self.study.chance(truths), np.prod(shape, dtype=int))
                .reshape(shape)
                .copy()
            )
        from lossprior.planning.simulated.study import Effort

        shares, count = self.study.chance(truths, Effort(**effort))
        return chances(shares.reshape(shape), count)

    def after(self, posteriors: Sequence[Construction]) -> Self:
        """Return the plan for the rest of the study."""
        added = [new.n - old.n for new, old in zip(posteriors, self.priors, strict=True)]
        planned = [len(self.sizes[0])] if self.has_rows else self.sizes
        for n, more in zip(planned, added, strict=True):
            if more > n * (1 + 1e-12):
                raise InputError(
                    f"The interim data have {more:g} rows, but only {n:g} are planned."
                )
        sizes = tuple(max(round(n - more, 9), 0) for n, more in zip(planned, added, strict=True))
        if self.has_rows:
            sizes = (
                _rows_left(self.sizes[0], posteriors[0].core.data[len(self.priors[0].core.data) :]),
            )
        seen = tuple(n + more for n, more in zip(self.seen, added, strict=True))
        return replace(self, priors=tuple(posteriors), sizes=sizes, seen=seen)

    @cached_property
    def _finals(self) -> list[float]:
        sizes = [len(self.sizes[0])] if self.has_rows else self.sizes
        return [n + seen for n, seen in zip(sizes, self.seen, strict=True)]

    def finals_at(self, step: int) -> tuple[int, ...]:
        """Return the final sizes in these proportions, if the smallest arm has `step`."""
        least = min(filter(None, self._finals))
        return tuple(ceil(round(step * n / least, 9)) for n in self._finals)

    @property
    def own_step(self) -> int:
        """The size of the smallest arm that has any."""
        return ceil(min(filter(None, self._finals)))

    @property
    def first_step(self) -> int:
        """The least step at which no arm is smaller than what has been seen of it."""
        least = min(filter(None, self._finals))
        return max(
            1,
            *(
                ceil(round(seen * least / (n or 1), 9))
                for n, seen in zip(self._finals, self.seen, strict=True)
            ),
        )

    def at_step(self, step: int) -> Self:
        """Return the plan at another size. A regression's rows keep their proportions."""
        sizes: Any = [n - seen for n, seen in zip(self.finals_at(step), self.seen, strict=True)]
        if self.has_rows:
            rows = self.sizes[0].sort_values(list(self.sizes[0].columns))
            places = (np.arange(int(sizes[0])) + 0.5) * len(rows) / sizes[0]
            sizes = [rows.iloc[places.astype(int)].reset_index(drop=True)]
        return replace(self, sizes=tuple(sizes))

    @np.errstate(all="ignore")
    def limit(self, truths: Sequence[Truth]) -> float:
        """Return the chance that the truth meets the criteria, to which that of success tends."""
        if not all(self._finals) or self.has_rows:
            return 1.0
        rng = np.random.default_rng(0)
        draws = [truth.draws(20_000, rng) for truth in truths]
        members = [
            Distribution(prior.model, prior.model.coordinates([each[name] for name in prior.names]))
            for prior, each in zip(self.priors, draws, strict=True)
        ]
        return float(np.all([e.contains(e.values(*members)) for e in self.criteria], axis=0).mean())


def planned(
    priors: Sequence[Construction],
    settings: Sequence[Settings],
    n: Any,
    success: Any,
    duration: Any,
) -> Plan:
    """Return the plan, after checking what a user gave."""
    if len(priors) not in (1, 2):
        raise InputError(
            f"A design has one arm or two, not {len(priors)}. For more, use a Regression."
        )
    has_rows = any(hasattr(each.model, "formula") for each in priors)
    if has_rows and len(priors) > 1:
        raise InputError("A regression holds every arm. Give one prior, and the arms in n's rows.")
    for each in priors:
        family = getattr(each.model, "family", each.model)
        if not isinstance(family, Family):
            raise InputError(f"A design needs an outcome that is one number, unlike {family}.")
        low, high = family.support.low, family.support.high
        if duration is not None and not (
            isinstance(duration, Real) and low < float(duration) < high
        ):
            raise InputError(
                f"duration is one number in ({low:g}, {high:g}), not {duration!r:.60}."
            )
    sizes = (_rows(priors[0], n),) if has_rows else _sizes(n, len(priors))
    duration = None if duration is None else float(duration)
    plan = Plan(tuple(priors), tuple(settings), sizes, (), duration, (0,) * len(priors))
    for prior, size in zip(priors, () if has_rows else sizes, strict=False):
        support = prior.model.support
        is_exposure = plan.is_exact and support.discrete and support.high == inf
        if size % 1 and not is_exposure:
            raise InputError(f"n counts observations, so it is a whole number, not {size!r}.")
    return replace(plan, criteria=read_criteria(success, plan.models))


def _sizes(n: Any, n_arms: int) -> tuple[float, ...]:
    sizes = tuple(n) if isinstance(n, list | tuple | np.ndarray) else (n,)
    is_valid = all(isinstance(e, Real) and 0 <= float(e) <= MOST_PLANNED for e in sizes)
    if len(sizes) != n_arms or not is_valid or not any(sizes):
        wanted = "a number from 1" if n_arms == 1 else "a number for each arm, as in [24, 6], up"
        raise InputError(f"n is {wanted} to {MOST_PLANNED:,}, but got {n!r:.60}.")
    return tuple(float(each) if each % 1 else int(each) for each in sizes)


def _rows_left(planned: Any, tables: Sequence[Any]) -> Any:
    """Return the planned rows, less one like each of those that have been seen."""
    is_left = np.ones(len(planned), dtype=bool)
    for table in tables:
        names = [name for name in planned.columns if name in table.frame.columns]
        for row, count in zip(table.frame[names].to_numpy(), table.records.weights, strict=True):
            (alike,) = np.nonzero(is_left & (planned[names].to_numpy() == row).all(1))
            if len(alike) < count:
                given = dict(zip(names, row.tolist(), strict=True))
                raise InputError(
                    f"No planned row is left for the interim row {given}. "
                    "Update the prior with these data, and design the rest of the study from that."
                )
            is_left[alike[: round(count)]] = False
    return planned[is_left].reset_index(drop=True)


def _rows(prior: Construction, n: Any) -> Any:
    from lossprior.analysis.experiments import design_rows

    if prior.model.formula is None:
        raise InputError("A regression's design needs a formula, and n as a table of its rows.")
    _, rows, outcome = design_rows(prior.model, n)
    return rows.drop(columns=outcome, errors="ignore")
