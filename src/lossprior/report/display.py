"""A prior's summary and description, as plain values, text and HTML."""

from dataclasses import dataclass
from html import escape
from math import exp, inf, isnan
from numbers import Real
from weakref import WeakKeyDictionary

from lossprior.errors import InputError
from lossprior.inference.internals import Internals
from lossprior.inference.solution import Solution
from lossprior.numerics.univariate import Univariate
from lossprior.priors.construction import Construction

TOO_WIDE = "The prior is proper. With no belief about one observation, it is not summarised."


@dataclass(frozen=True)
class Summary:
    """A row of numbers for each parameter, and the lines that belong under them."""

    rows: dict[str, dict[str, float]]
    notes: tuple[str, ...]


def quantile_headings(level: float) -> dict[str, float]:
    """Return the probabilities of the median and the central interval, under their headings."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level lies between 0 and 1, such as 0.95, but got {level!r}.")
    return {f"q{100 * each:.10g}": each for each in (0.5, (1 - level) / 2, (1 + level) / 2)}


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
        notes = (*found.notes, *_basis(construction), *cautions(construction))
        _SUMMARIES[prior] = (level, ratios), Summary(found.rows, notes)
    return _SUMMARIES[prior][1]


def described(
    construction: Construction, solution: Solution, level: float, ratios: bool
) -> Summary:
    """Summarise a proper solution; with `ratios`, coefficients are exponentiated."""
    modes, notes, rows = solution.mode(), solution.notes(), {}
    raised = {name: solution.exponentiated(name) if ratios else None for name in construction.names}
    if ratios and not any(raised.values()):
        raise InputError("exp is for a regression's coefficients, and this model has none.")
    for name, ratio in raised.items():
        rows[name] = describe_distribution(ratio or solution.marginal(name), level)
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
    return bool(is_objective and not whole.worth + whole.n and prior.engine.propriety.is_proper)


def _basis(construction: Construction) -> list[str]:
    worth, n = construction.worth, construction.n
    if not n:
        return []
    share = f"is worth {worth:g}: {100 * worth / (worth + n):.3g}% of the weight"
    belief = f"The belief {share}." if worth else "There is no belief in this answer."
    if getattr(construction, "second", None):  # A hierarchy's second level has priors of its own.
        belief = f"At the first level: {belief}" if worth else "The first level has no belief."
    return [f"Data: {construction.facts()['data']}. {belief}"]


def _heading(construction: Construction, solution: Solution) -> str:
    state = {True: "proper", False: "improper", None: "not known to be proper"}
    return f"{'Posterior' if construction.n else 'Prior'} ({state[solution.propriety.is_proper]})"


def as_text(construction: Construction, solution: Solution) -> str:
    """Return what the prior is, with its formula. Nothing is integrated."""
    facts = construction.facts() | {"density": f"∝ {construction.formula()}"}
    width = max(map(len, facts))
    lines = (f"  {label:<{width}}  {text}" for label, text in facts.items())
    return "\n".join([_heading(construction, solution), *lines])


def as_html(construction: Construction, solution: Solution) -> str:
    """Return the same for a notebook, with the formula typeset."""
    facts = construction.facts() | {"density": rf"$\propto {construction.formula(latex=True)}$"}
    rows = "".join(
        f'<tr><th>{escape(label)}</th><td style="text-align:left">{escape(text)}</td></tr>'
        for label, text in facts.items()
    )
    return f"<table><caption>{_heading(construction, solution)}</caption>{rows}</table>"
