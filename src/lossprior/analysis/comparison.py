"""Rank models by their least expected loss under one Mn, plus a penalty."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import inf, isfinite, log, nan
from numbers import Real
from typing import Any

import numpy as np

from lossprior.analysis.fitting.choose import best_fit, without_chains
from lossprior.analysis.parallel import tracked
from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.errors import ConvergenceError, ImproperError, InputError, unknown
from lossprior.inference.solve import solve
from lossprior.messages import C, joined
from lossprior.models.observed import DataOptions
from lossprior.numerics.arrays import Floats, floats
from lossprior.priors.construction import Construction, Settings

Penalty = Callable[[int, float], float]
"""From the number of parameters and N = c + n, to what is added to one observation's loss."""

PENALTIES: dict[str, Penalty] = {
    "aic": lambda p, total: p / total,
    "bic": lambda p, total: p * log(total) / (2 * total),
    "none": lambda p, total: 0.0,
}
_DOMINANT = 0.8  # A cluster with this share of the rows leaves no others to vary against.
_NOTED = 5  # Further down a ranking, how a penalty was counted is of no interest.
REFUSALS = (InputError, ImproperError, ConvergenceError)


@dataclass(frozen=True)
class Entry:
    """One model's result. `reason` says why it has none, and `remark` is said of one that has."""

    reason: str = ""
    remark: str = ""
    loss: float = nan
    total: float = nan
    parameters: dict[str, float] = field(default_factory=dict)
    discrete: bool = False
    has_atom_at_zero: bool = False
    records: Records = field(default_factory=Records.exactly)
    row_values: Floats = field(default_factory=lambda: np.empty(0))
    log_evidence: float = nan
    clusters: Any = None
    approximation: str = ""
    jumps: tuple[str, ...] = ()

    @property
    def n_counted(self) -> int:
        """The parameters, with each of `jumps`, which moves a jump in the density, counted twice.

        Such a one is learnt at the rate 1/n, by putting the jump on a row. That gains an
        exponential amount of log-likelihood, of mean 1, where a smooth parameter gains ½. Among
        censored rows that gain decides the ranking, since no far tail is seen to offset it.
        """
        return len(self.parameters) + len(self.jumps)


def read_penalty(penalty: Any) -> Penalty:
    """Return a named penalty, or a user's function of p, or of p and N."""
    if penalty is None or isinstance(penalty, str):
        if str(penalty).lower() not in PENALTIES:
            raise unknown("penalty", penalty, PENALTIES)
        return PENALTIES[str(penalty).lower()]
    if not callable(penalty):
        raise InputError(
            "penalty is 'aic', 'bic', None, or a function such as lambda p, n: 2 * p / n, but got "
            f"{penalty!r:.60}."
        )
    try:
        inspect.signature(penalty).bind(1, 1.0)
    except (TypeError, ValueError):
        return lambda p, total: penalty(p)
    return penalty


def _log_evidence(posterior: Construction) -> float:
    """Return the log of the prior's probability of the data, or NaN if that cannot be had."""
    before = without_chains(posterior.before_data())
    try:
        if before.propriety.is_proper:
            after = solve(posterior, Settings()).checked()
            return after.log_normaliser - before.checked().log_normaliser
    except (ConvergenceError, ImproperError):
        pass
    return nan


@np.errstate(all="ignore")
def _entry(
    build: Callable[[Any], Construction], data: Any, options: DataOptions, job: Any
) -> Entry:
    from lossprior.analysis.restated import restated  # The command's help needs none of it.

    model, column = job
    try:
        prior = build(model)
        posterior = prior.updated(data, DataOptions(**{**vars(options), "column": column}))
        counted, greatest = restated(posterior)
        fit = best_fit(counted)
        total, family = posterior.prior_sample_size + posterior.n, getattr(model, "family", model)
        is_censored = isinstance(model, Family) and not fit.records.is_exact.all()
        jumps = information(family).jumps if is_censored else ()
        return Entry(
            remark=fit.escape or "",
            loss=(greatest - fit.log_likelihood) / total,
            total=total,
            parameters=fit.parameters,
            discrete=family.discrete,
            has_atom_at_zero=isinstance(family, Family) and family.declaration.atom == 0,
            records=fit.records,
            row_values=fit.row_values(),
            log_evidence=_log_evidence(posterior) if prior.prior_sample_size else nan,
            clusters=fit.clusters,
            approximation=fit.approximation,
            jumps=tuple(family.names[j] for j in jumps),
        )
    except REFUSALS as error:
        return Entry(str(error))


def fit_all(
    jobs: Mapping[str, tuple[Any, Any]],
    build: Callable[[Any], Construction],
    data: Any,
    options: DataOptions,
    n_jobs: int | None,
) -> dict[str, Entry]:
    """Fit each model to its column. A warning that many of them give is issued once."""
    entries = tracked(
        "Fitting models", partial(_entry, build, data, options), jobs.values(), n_jobs
    )
    return dict(zip(jobs, entries, strict=True))


def _check_comparable(fitted: Mapping[str, Entry]) -> None:
    (first, lead), *rest = fitted.items()
    for name, entry in rest:
        if entry.discrete != lead.discrete:
            counts, density = (name, first) if entry.discrete else (first, name)
            raise InputError(
                f"{counts} gives the chance of a count, and {density} a density, whose size "
                "depends on the unit. They cannot be ranked together: keep to one kind."
            )
        if entry.has_atom_at_zero != lead.has_atom_at_zero and (lead.records.high == 0).any():
            raise InputError(
                f"Of {first} and {name}, one gives the chance of a zero and the other a density "
                "there. They cannot be ranked together: give both a hurdle."
            )
        read = ("low", "high", "weights", "truncation")  # A formula may say how to read each.
        if not all(np.array_equal(*(getattr(e.records, k) for e in (entry, lead))) for k in read):
            raise InputError(
                f"{first} and {name} describe different outcomes, so their losses cannot be "
                "compared. Give every model the same one: for log(y), use the lognormal family."
            )


def _standard_error(entry: Entry, best: Entry) -> float:
    """Return the sampling error of a difference in loss, by clusters; a belief is no sample."""
    weights, n = entry.records.weights, entry.records.total
    if n <= 1:
        return nan
    gaps = entry.row_values - best.row_values
    gaps -= weights @ gaps / n
    if entry is not best and (
        codes := [e.clusters for e in (entry, best) if e.clusters is not None]
    ):
        from lossprior.models.hierarchy.groups import connected

        clusters = connected(codes)
        if np.bincount(clusters, weights).max() > _DOMINANT * n:
            return nan
        gaps = floats(np.bincount(clusters, weights * gaps))
        weights, n = np.ones(len(gaps)), len(gaps)
    return float(np.sqrt(weights @ gaps**2 * n / (n - 1))) / entry.total


def _penalty_of(penalty: Penalty, name: str, entry: Entry) -> float:
    value = penalty(entry.n_counted, entry.total)
    if not isinstance(value, Real) or not isfinite(value):
        raise InputError(f"The penalty must be a finite number, but is {value!r:.60} for {name}.")
    return float(value)


@np.errstate(all="ignore")
def ranking(
    entries: Mapping[str, Entry], penalty: Penalty, has_belief: bool
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Return a row for each model, best first and then those that failed, and notes."""
    fitted = {name: entry for name, entry in entries.items() if not entry.reason}
    if not fitted:
        reasons = {entry.reason: name for name, entry in reversed(list(entries.items()))}
        listed = joined(f"{name}: " + reason for reason, name in list(reasons.items())[::-1][:5])
        raise InputError(next(iter(reasons)) if len(reasons) == 1 else "No model fits. " + listed)
    _check_comparable(fitted)
    added = {name: _penalty_of(penalty, name, entry) for name, entry in fitted.items()}
    scores = {name: entry.loss + added[name] for name, entry in fitted.items()}
    order = sorted(entries, key=lambda name: scores.get(name, inf))
    best = entries[order[0]]
    lacking = [name for name, entry in fitted.items() if not isfinite(entry.log_evidence)]
    rows: dict[str, dict[str, Any]] = {}
    notes = []
    for name in order:
        entry, score = entries[name], scores.get(name, nan)
        row: dict[str, Any] = {
            "loss": entry.loss,
            "penalty": added.get(name, nan),
            "score": score,
            "difference": score - scores[order[0]],
            "se": nan if entry.reason else _standard_error(entry, best),
            "parameters": len(entry.parameters) or nan,
            "aic": 2 * (entry.total * entry.loss + len(entry.parameters)),
        }
        if not lacking:
            row["log_evidence"] = entry.log_evidence
            row["bayes_factor"] = float(np.exp(entry.log_evidence - best.log_evidence))
        rows[name] = row | {"reason": entry.reason}
        if entry.reason:
            notes.append(f"{name} is not ranked. " + entry.reason)
        elif entry.remark:
            notes.append(f"{name} is ranked by a limit: {entry.remark}.")
        if entry.jumps and name in order[:_NOTED]:
            notes.append(
                f"For {name}, the penalty counts {' and '.join(entry.jumps)} twice, since a jump "
                "in the density can be put right at a row."
            )
        if entry.approximation:
            notes.append(f"The effects of {name} are integrated out {entry.approximation}.")
    if best.records.total > 1 and (linked := [e for e in fitted if not isfinite(rows[e]["se"])]):
        notes.append(
            f"There is no se for {', '.join(linked)}: groups link its rows, or the best model's, "
            "into one cluster."
        )
    if has_belief and lacking:
        notes.append(
            f"There are no Bayes factors, because the prior for {', '.join(lacking)} is improper "
            "or too wide to integrate. A larger " + C + " would give them."
        )
    return rows, notes
