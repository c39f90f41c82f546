"""A posterior for each group of a table: together where they can be, and else one by one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lossprior.analysis.groups.batch import batches, can_batch, fit_batch
from lossprior.analysis.groups.table import GroupedTable, Part
from lossprior.analysis.parallel import tracked
from lossprior.errors import ConvergenceError, ImproperError, InputError, collected, warn
from lossprior.messages import joined, relocated
from lossprior.models.belief_loss import outcome_of
from lossprior.models.observed import DataOptions
from lossprior.report.display import describe_distribution, described, quantile_headings

_GROUPS_A_JOB = 8


@dataclass(frozen=True)
class Request:
    """What to report of each group, and `update`'s keywords for how to compute it."""

    level: float = 0.95
    exp: bool = False
    derived: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def headings(self) -> list[str]:
        """The names of the columns of numbers."""
        return [*quantile_headings(self.level), "mean", "sd", "mode", "n"]


class _Fitted(NamedTuple):
    """One group's numbers and note under each name; if it failed, the kind of error."""

    rows: dict[str, tuple[list[float], str]]
    failure: type[Exception] | None = None
    has_warnings: bool = False


def update_by(
    prior: Any, data: Any, by: Any, options: DataOptions, request: Request, n_jobs: int | None
) -> pd.DataFrame:
    """Return the table of `Prior.update_by`."""
    headings, table = request.headings, GroupedTable(data, by, options)
    for name in set(table.labels) & {"parameter", *headings, "note"}:
        raise InputError(f"The result has its own column {name!r}. Rename the column in by.")
    derived = request.derived
    if not isinstance(derived, Mapping) or not all(map(callable, derived.values())):
        raise InputError(
            "derived maps names to functions, as in {'b10': lambda f: f.ppf(0.1)}, "
            f"not {derived!r:.60}."
        )
    # What is wrong with the call itself shows on no rows at all, and is no one group's fault.
    nothing = table.whole[:0]
    is_calibrated = (
        request.settings.get("learning_rate") == "sandwich" or prior.internals.settings.sandwich
    )
    settings = {**request.settings, "learning_rate": 1.0} if is_calibrated else request.settings
    start = prior.update(nothing.frame, **vars(nothing.options), **settings).internals
    base = start.construction

    pieces: list[Any] = []
    left = np.ones(len(table), dtype=bool)
    if can_batch(base, start.settings) and not (is_calibrated or derived or request.exp):
        samples = table.samples(outcome_of(base.model))
        totals, size = samples.total(samples.records.weights) + base.n, len(base.names)
        chosen = list(batches(base, samples))
        job = partial(fit_batch, base, np.array(list(quantile_headings(request.level).values())))
        found = tracked("Groups", job, list(map(samples.some, chosen)), n_jobs)
        for groups, (numbers, notes, passed) in zip(chosen, found, strict=True):
            left[groups[passed]], owners = False, np.repeat(groups[passed], size)
            rows = np.column_stack([numbers[passed].reshape(-1, len(headings) - 1), totals[owners]])
            pieces.append((owners, base.names * passed.sum().item(), rows, notes[passed].ravel()))

    rest = np.flatnonzero(left)
    jobs: Any = _Jobs(table, rest, _GROUPS_A_JOB if len(rest) > 32 * _GROUPS_A_JOB else 1)
    results = tracked("Single fits", partial(_fit_each, prior, request), jobs, n_jobs)
    fits = [each for some in results for each in some]
    if len(fits) == len(table) and all(each.failure is InputError for each in fits):
        raise InputError(next(iter(fits[0].rows.values()))[1])
    for group, fit in zip(rest, fits, strict=True):
        pieces.append(
            ([group] * len(fit.rows), list(fit.rows), *zip(*fit.rows.values(), strict=True))
        )
    if failed := sum(each.failure is not None for each in fits):
        warn(
            f"{failed:,} of {len(table):,} groups {'has' if failed == 1 else 'have'} no posterior. "
            "The note in each one's rows says why."
        )
    if warned := sum(each.has_warnings for each in fits):
        warn(f"There is a warning for {warned:,} of {len(table):,} groups, in the notes.")
    return _assembled(table.labels, headings, pieces)


@dataclass(frozen=True)
class _Jobs:
    """The groups' rows, a few groups a job, cut out only when they are needed."""

    table: GroupedTable
    groups: Any
    size: int

    def __len__(self) -> int:
        return -(-len(self.groups) // self.size)

    def __iter__(self) -> Iterator[list[Part]]:
        for start in range(0, len(self.groups), self.size):
            yield list(map(self.table.part, self.groups[start : start + self.size]))


def _fit_each(prior: Any, request: Request, parts: list[Part]) -> list[_Fitted]:
    return [_fit(prior, request, part) for part in parts]


def _fit(prior: Any, request: Request, part: Part) -> _Fitted:
    posterior = None
    try:
        with collected() as warnings:
            posterior = prior.update(part.frame, **vars(part.options), **request.settings)
            solution, construction = posterior.internals.solution, posterior.internals.construction
            summary = described(construction, solution, request.level, request.exp)
            rows = {name: list(row.values()) for name, row in summary.rows.items()}
            for name, function in request.derived.items():
                rows[name] = [*_derived(posterior, name, function, request.level), nan]
    except (InputError, ImproperError, ConvergenceError) as error:
        names = [*(posterior or prior).names, *request.derived]
        blank = [nan] * (len(request.headings) - 1) + [posterior.n if posterior else nan]
        return _Fitted(dict.fromkeys(names, (blank, relocated(error, part.in_whole))), type(error))
    lines = list(dict.fromkeys([*summary.notes, *warnings]))
    noted = {
        key: ([*row, posterior.n], _about(key, list(rows), lines)) for key, row in rows.items()
    }
    return _Fitted(noted, None, bool(warnings))


def _derived(posterior: Any, name: str, function: Any, level: float) -> list[float]:
    if name in posterior.names:
        raise InputError(f"{name!r} is a parameter. Give the derived quantity another name.")
    row = list(describe_distribution(posterior.derive(function), level).values())
    if np.size(row) != len(row):
        raise InputError(f"{name!r} must be one number a group, but differs from row to row.")
    return row


def _about(name: str, names: Sequence[str], lines: Sequence[str]) -> str:
    """Return the lines that are not about some other parameter."""
    others = tuple(
        start
        for each in names
        if each != name
        for start in (f"{each} ", f"{each}:", f"exp({each})")
    )
    return joined(line for line in lines if not line.startswith(others))


def _assembled(labels: pd.DataFrame, headings: list[str], pieces: list[Any]) -> pd.DataFrame:
    owners, names, numbers, notes = (
        np.concatenate([np.asarray(piece[k], kind) for piece in pieces])
        for k, kind in enumerate((int, object, float, object))
    )
    order = owners.argsort(kind="stable")
    columns = {"parameter": names[order], **dict(zip(headings, numbers[order].T, strict=True))}
    note = pd.Series(notes[order], dtype=object)  # A column of strings would lose the remedies.
    return labels.iloc[owners[order]].reset_index(drop=True).assign(**columns, note=note)
