"""A prior's summary and description, as plain values, text and HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from math import exp, inf, isnan
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lossprior.errors import InputError
from lossprior.inference.internals import Internals
from lossprior.inference.solution import Posterior
from lossprior.messages import Argument
from lossprior.models.columns import column_names
from lossprior.models.observed import DataOptions
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.priors.construction import Construction

KINDS = ("probability", "return_level", "survival", "effect", "forest")
_MOST_SHARES = 6
TOO_WIDE = "The prior is proper. With no belief about the coefficients, it is not summarised."
DERIVED: WeakKeyDictionary[Univariate, tuple[Construction, Any, Any]] = WeakKeyDictionary()
"""What each result of `derive` was asked of, and how, so that a report can ask it of others."""


@dataclass(frozen=True)
class Summary:
    """A row of numbers for each parameter, and the lines that belong under them."""

    rows: dict[str, dict[str, float]]
    notes: tuple[str, ...]


def outcome_name(data: Any, options: DataOptions) -> str | None:
    """Return what the data call their values, if anything."""
    column, names = options.column, column_names(data)
    if column is None and names:
        spare = set(names).difference(options.variables(data))
        column = spare.pop() if len(spare) == 1 else None
    name = getattr(data, "name", None) if column is None and not names else column
    return name if isinstance(name, str) and name else None


def quantile_headings(level: float) -> dict[str, float]:
    """Return the probabilities of the median and the central interval, under their headings."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level lies between 0 and 1, such as 0.95, but got {level!r}.")
    return {f"q{100 * each:.10g}": each for each in (0.5, (1 - level) / 2, (1 + level) / 2)}


_POINTS: WeakKeyDictionary[Univariate, tuple[tuple[float, ...], Floats]] = WeakKeyDictionary()


def central_points(distribution: Univariate, levels: Sequence[float]) -> Floats:
    """Return a row of quantiles for each entry. A command and its report ask for the same ones."""
    if _POINTS.get(distribution, ((),))[0] != tuple(levels):
        found = floats(distribution.ppf(floats(levels)[:, None]))
        _POINTS[distribution] = tuple(levels), found.reshape(len(levels), -1).T
    return _POINTS[distribution][1]


def describe_once(distribution: Univariate, level: float) -> dict[str, Any]:
    """Return `describe_distribution` of one number, and keep its quantiles for a report."""
    levels = quantile_headings(level)
    low, middle, high = central_points(distribution, sorted(levels.values()))[0]
    row = dict(zip(levels, (middle, low, high), strict=True))
    return row | {"mean": distribution.mean(), "sd": distribution.std()}


def describe_distribution(distribution: Univariate, level: float) -> dict[str, float]:
    """Return the median, the central interval, the mean and the sd, under a summary's headings."""
    levels = quantile_headings(level)
    row = dict(zip(levels, distribution.ppf(list(levels.values())).tolist(), strict=True))
    return row | {"mean": distribution.mean(), "sd": distribution.std()}


# A command and its report ask for the same one.
_SUMMARIES: WeakKeyDictionary[Internals, tuple[tuple[float, bool], Summary]] = WeakKeyDictionary()


def summarise(prior: Internals, level: float = 0.95, ratios: bool = False) -> Summary:
    """Return `described`, with lines on what the answer rests on and on any misfit."""
    from lossprior.analysis.cautions import cautions

    quantile_headings(level)
    if prior not in _SUMMARIES or _SUMMARIES[prior][0] != (level, ratios):
        construction = prior.construction
        found = described(construction, prior.solution, level, ratios)
        notes = (*found.notes, *_basis(prior), *cautions(construction, prior.solution.mode()))
        _SUMMARIES[prior] = (level, ratios), Summary(found.rows, notes)
    return _SUMMARIES[prior][1]


def described(
    construction: Construction, solution: Posterior, level: float, ratios: bool
) -> Summary:
    """Summarise a proper solution; with `ratios`, coefficients are exponentiated."""
    notes, modes, rows = solution.notes(), solution.mode(), {}
    raised = {name: solution.exponentiated(name) if ratios else None for name in construction.names}
    if ratios and not any(raised.values()):
        raise InputError(
            Argument("exp") + " is for a regression's coefficients, and this model has none."
        )
    levels = quantile_headings(level)
    table = None if ratios else solution.table(np.array([*levels.values()]))
    for j, (name, ratio) in enumerate(raised.items()):
        rows[name] = (
            describe_distribution(ratio or solution.marginal(name), level)
            if table is None
            else dict(zip([*levels, "mean", "sd"], table[j].tolist(), strict=True))
        )
        rows[name]["mode"] = (
            (inf if modes[name] > 709 else exp(modes[name])) if ratio else modes[name]
        )
        if ratio and isnan(rows[name]["sd"]):
            missing = "mean or sd" if isnan(rows[name]["mean"]) else "sd"
            notes.append(f"exp({name}) has no {missing}: its upper tail is too heavy.")
    if any(map(isnan, modes.values())):
        notes.append("There is no mode: the density keeps rising toward an edge.")
    return Summary(rows, tuple(notes))


def is_too_wide(prior: Internals) -> bool:
    """Say whether sampling this prior could take far longer than a fit, and would say little."""
    whole, core = prior.construction, prior.construction.core
    is_objective = core.is_regression and not core.is_stated
    return bool(
        is_objective and not whole.prior_sample_size + whole.n and prior.engine.propriety.is_proper
    )


def _basis(prior: Internals) -> list[str]:
    construction = prior.construction
    if not construction.n:
        return []
    data = f"Data: {construction.facts()['data']}."
    if not construction.holds_belief:
        return [f"{data} There is no belief in this answer."]
    return [data, f"The prior gives {share_in_words(prior.prior_share)}."]


def share_in_words(shares: Mapping[str, float]) -> str:
    """Return each parameter's `prior_share` as a phrase; of many, the greatest few."""
    greatest = sorted(shares, key=lambda name: -shares[name])[:_MOST_SHARES]
    first, *rest = names = [name for name in shares if name in greatest]
    parts = [f"{percent(shares[first])} of the information on {first}"]
    parts += [f"{percent(shares[name])} on {name}" for name in rest]
    if len(names) < len(shares):
        parts.append("no more on any other")
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def percent(share: float) -> str:
    """Return a share to two digits."""
    return "under 0.1%" if share < 0.001 else f"{100 * share:.{0 if share > 0.095 else 1}f}%"


def _heading(construction: Construction, solution: Posterior) -> str:
    state = {True: "proper", False: "improper", None: "not known to be proper"}
    return f"{'Posterior' if construction.n else 'Prior'} ({state[solution.propriety.is_proper]})"


def as_text(construction: Construction, solution: Posterior) -> str:
    """Return what the prior is, with its formula. Nothing is integrated."""
    facts = construction.facts() | {"density": f"∝ {construction.formula()}"}
    width = max(map(len, facts))
    lines = (f"  {label:<{width}}  {text}" for label, text in facts.items())
    return "\n".join([_heading(construction, solution), *lines])


def as_html(construction: Construction, solution: Posterior) -> str:
    """Return the same for a notebook, with the formula typeset."""
    facts = construction.facts() | {"density": rf"$\propto {construction.formula(latex=True)}$"}
    rows = "".join(
        f'<tr><th>{escape(label)}</th><td style="text-align:left">{escape(text)}</td></tr>'
        for label, text in facts.items()
    )
    return f"<table><caption>{_heading(construction, solution)}</caption>{rows}</table>"
