"""How an answer depends on c."""

from collections.abc import Callable, Mapping
from functools import partial
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np

from lossprior.analysis import tipping
from lossprior.analysis.parallel import tracked
from lossprior.api.prior import Prior, checked_prior
from lossprior.errors import ConvergenceError, ImproperError, InputError
from lossprior.report.display import describe_distribution

if TYPE_CHECKING:
    import pandas as pd

Conclusion = Callable[[Prior], bool]


def _at(posterior: Prior, c: float) -> Prior:
    return Prior(
        posterior.internals.construction.with_prior_sample_size(c), posterior.internals.settings
    )


def _holds(posterior: Prior, conclusion: Conclusion, c: float) -> bool:
    try:
        return conclusion(_at(posterior, c))
    except ImproperError:
        return False  # Nothing can be concluded.


def _rows(
    posterior: Prior,
    level: float,
    conclusion: Conclusion | None,
    derived: Mapping[str, Any],
    c: float,
) -> tuple[list[dict[str, Any]], str]:
    """Return a row for each parameter, and the reason if they have no numbers."""
    shared: dict[str, Any] = {"share": c / (c + posterior.n) if c else 0.0}
    try:
        other = _at(posterior, c)
        modes = other.mode()
        found = {
            name: describe_distribution(other.marginal(name), level) | {"mode": modes[name]}
            for name in other.names
        }
        for name, ask in derived.items():
            found[name] = {
                key: np.asarray(each).item()
                for key, each in describe_distribution(ask(other), level).items()
            } | {"mode": nan}
        shared |= {} if conclusion is None else {"holds": conclusion(other)}
        reason = ""
    except (ImproperError, ConvergenceError) as error:
        if conclusion is not None and isinstance(error, ConvergenceError):
            raise
        found, reason = (
            {name: {} for name in (*posterior.names, *derived)},
            f"At c = {c:g}: {error}",
        )
        shared |= {} if conclusion is None else {"holds": False}
    return [{"c": c, "parameter": name, **row, **shared} for name, row in found.items()], reason


def _questions(posterior: Prior, derived: Any) -> dict[str, Any]:
    from lossprior.report.quantities import named, question

    asked = {name: question(each) for name, each in named(derived).items()}
    for name, ask in asked.items():
        if name in posterior.names:
            raise InputError(f"{name!r} is a parameter. Give the derived quantity another name.")
        if ask is None or np.size(ask(posterior).median()) != 1:
            raise InputError(
                f"{name!r} must be a function that gives one number, or in a regression "
                "derive(fn, new=row)."
            )
    return asked


def sensitivity(
    prior: Prior,
    data: Any = None,
    c: Any = None,
    *,
    conclusion: Any = None,
    derived: Mapping[str, Any] | None = None,
    level: float = 0.95,
    n_jobs: int | None = None,
    **keywords: Any,
) -> "pd.DataFrame":
    """Return the posterior's summary at each of several values of c.

    Parameters
    ----------
    prior
        A prior with a belief. Data that it has seen already keep their weight.
    data, **keywords
        As for `Prior.update`. Leave them out to vary a posterior's c.
    c
        The values to try. By default 0, and a quarter to four times the prior's own.
    conclusion
        Text such as ``"rate < 0.01"``, which holds if the whole central interval is on that side;
        or a function of the posterior, such as ``lambda p: p.predictive().sf(100) > 0.9``.
    derived
        Further rows, which a conclusion may name: by name, a function for `Prior.derive`, or what
        that or `new_group` returned, such as ``prior.derive(fn, new=row)``.
    level
        The central interval's probability.
    n_jobs
        The number of processes, which does not change the result.

    Returns
    -------
    table
        A row for each `c` and `parameter`, with `summary`'s columns, the belief's `share` of the
        weight, and whether the conclusion `holds`. `attrs["tipping"]` lists each c at which that
        changes, between the values tried. Where the posterior is improper, a note says why.

    Examples
    --------
    >>> import lossprior as lp
    >>> prior = lp.loss_matching("poisson", 1, c=5)
    >>> table = sensitivity(prior, [4, 6, 3, 5], c=[0, 1, 10], conclusion="rate > 2")
    >>> [round(each, 2) for each in table.attrs["tipping"]]
    [2.5]
    """
    from lossprior.report.table import noted_table

    posterior = checked_prior(prior, "sensitivity")
    if data is not None or keywords:
        posterior = posterior.update(data, **keywords)
    sizes = tipping.read_worths(c, posterior.internals.construction.informative.prior_sample_size)
    asked = _questions(posterior, derived)
    claim = tipping.read_conclusion(conclusion, level, asked)
    found = tracked("Varying c", partial(_rows, posterior, level, claim, asked), sizes, n_jobs)
    rows, notes = [row for part, _ in found for row in part], [why for _, why in found if why]
    if len(notes) == len(found):
        raise ImproperError(f"No value of c gives a distribution. {notes[-1]}")
    points: list[float] = []
    if claim is not None:
        verdicts = {row["c"]: row["holds"] for row in rows}
        changes = tipping.brackets(verdicts)
        search = partial(tipping.tipping_point, partial(_holds, posterior, claim))
        points = tracked("Finding where the conclusion tips", search, changes, n_jobs)
        for point, (*_, held) in zip(points, changes, strict=True):
            below, above = ("holds", "fails") if held else ("fails", "holds")
            notes.append(
                f"The conclusion tips at c = {point:.4g}: it {below} below, and {above} above."
            )
        if not points:
            verdict = "holds" if rows[0]["holds"] else "fails"
            notes.append(
                f"The conclusion {verdict} at every c tried, from {sizes[0]:g} to {sizes[-1]:g}."
            )
    columns = max(rows, key=len)
    table = noted_table([{key: row.get(key, nan) for key in columns} for row in rows], notes)
    table.attrs["tipping"] = points
    return table
