"""Rank families or regressions."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from lossprior.analysis import candidates
from lossprior.analysis.comparison import fit_all, ranking, read_penalty
from lossprior.api.building import Parts, built
from lossprior.errors import InputError
from lossprior.models.observed import DataOptions
from lossprior.models.summarised import NEEDS_ROWS, Summarised
from lossprior.priors.construction import Construction
from lossprior.priors.factor import InformationRule
from lossprior.priors.stated import stated_worth

if TYPE_CHECKING:
    import pandas as pd


class Ranking(NamedTuple):
    """A row for each model, best first; notes; each one's best parameters; and the rows' weight."""

    rows: dict[str, dict[str, Any]]
    notes: list[str]
    fits: dict[str, dict[str, float]]
    n: float


def _built(belief: Any, c: float, where: Any, every: list[Any], model: Any) -> Construction:
    candidates.check_same_belief(model, belief, every)
    return built(model, Parts(InformationRule(), {}, where=where), belief, c)


def compare(
    models: Any = None,
    data: Any = None,
    belief: Any = None,
    c: float | None = None,
    penalty: Any = "aic",
    *,
    column: Any = None,
    censored: Any = None,
    event: Any = None,
    truncated: Any = None,
    weights: Any = None,
    cause: Any = None,
    where: Any = None,
    discrete: bool | None = None,
    n_jobs: int | None = None,
) -> "pd.DataFrame":
    """Rank models by the least expected loss of one observation under Mn, plus a penalty.

    Parameters
    ----------
    models
        Families or regressions, as a list or a mapping from names. None takes every built-in
        family whose support holds the data.
    data, column, censored, event, truncated, weights, cause
        As for `Prior.update`. A row that one model must drop is dropped from all.
    belief, c, where
        As for `loss_matching`. The one belief gives each model a matching prior.
    penalty
        For p parameters and N = c + n: "aic" is p/N, "bic" is p log(N)/(2N), and None is 0. A
        function takes p and N, or p alone. With censored rows, a parameter that moves a jump in
        the density counts twice.
    discrete
        With `models` left out, whether whole numbers are counts. By default they are, unless some
        are censored, or they are all positive and fill under a quarter of their range.
    n_jobs
        The number of processes, which does not change the result.

    Returns
    -------
    table
        A row for each model, best first: `loss`, `penalty` and their sum, `score`; its
        `difference` from the best, with that difference's standard error `se`; the number of
        `parameters`; and the `aic`. If every prior is proper, `log_evidence` and the `bayes_factor`
        against the first row follow. A model that cannot fit comes last, with its `reason`.
        `attrs["fits"]` holds each model's best parameters.

    References
    ----------
    Brown, P. J. and Walker, S. G. (2012). Bayesian priors from loss matching, section 6.1.

    Examples
    --------
    >>> hours = [17.9, 33.0, 42.1, 48.5, 54.1, 67.8, 68.9, 93.1, 105.8, 173.4]
    >>> list(compare(["exponential", "lognormal"], hours).index)
    ['lognormal', 'exponential']
    """
    from lossprior.report.table import noted_table

    options = DataOptions(column, censored, event, truncated, weights, cause)
    found = ranked(models, data, options, belief, c, penalty, where, discrete, n_jobs)
    table = noted_table(list(found.rows.values()), found.notes, list(found.rows), "model")
    table.attrs["fits"] = found.fits
    return table


def ranked(
    models: Any,
    data: Any,
    options: DataOptions,
    belief: Any,
    c: float | None,
    penalty: Any,
    where: Any = None,
    discrete: bool | None = None,
    n_jobs: int | None = None,
) -> Ranking:
    """Return what `compare` does, as plain values."""
    if data is None:
        raise InputError(
            "compare needs data. For every family that suits them, call compare(None, data)."
        )
    if isinstance(data, Summarised):  # It may be sufficient for each model, but not between them.
        raise InputError(NEEDS_ROWS.format("compare"))
    if discrete is not None and (models is not None or not isinstance(discrete, bool)):
        raise InputError(
            "discrete is True or False, and only chooses families when models is None."
        )
    worth, rule = stated_worth(belief, c), read_penalty(penalty)
    belief = belief if worth else None
    if models is None:
        named, notes = candidates.suitable_families(data, options, belief, discrete)
    else:
        named, notes = candidates.named_models(models), []
    data, options, jobs = candidates.shared_rows(named, data, options)
    belief = candidates.shared_belief(named.values(), belief, data, options)
    build = partial(_built, belief, worth, where, list(named.values()))
    entries = fit_all(jobs, build, data, options, n_jobs)
    rows, remarks = ranking(entries, rule, bool(worth))
    fits = {name: entries[name].parameters for name in rows if not entries[name].reason}
    return Ranking(rows, [*notes, *remarks], fits, entries[next(iter(rows))].records.total)
