"""The coverage of a prior's intervals."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lossprior.analysis.coverage import simulate_coverage
from lossprior.api.prior import Prior
from lossprior.errors import InputError
from lossprior.numerics.arrays import Seed
from lossprior.report.display import Summary

if TYPE_CHECKING:
    import pandas as pd


def coverage(
    prior: Prior,
    truth: Mapping[str, Any],
    n: Any,
    replications: int = 1000,
    *,
    level: float = 0.95,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> "pd.DataFrame":
    """Return how often the central posterior intervals cover the truth, over simulated data sets.

    Parameters
    ----------
    prior
        The prior that each data set updates.
    truth
        The parameter values from which data are drawn.
    n
        The size of a data set. For a regression, a table of the rows of predictors; a number
        takes the rows of its design in turn.
    replications, level
        The number of data sets, and the intervals' probability.
    rng
        A seed or a generator. Without one, the result is the same on every run.
    n_jobs
        The number of processes, which does not change the result.

    Returns
    -------
    table
        A row for each parameter: `truth`; `coverage` and its Monte Carlo standard `error`; the
        shares in which the truth lay `below` or `above` the interval, or in which the update
        `failed`, as when the posterior is improper; and the intervals' median `width`.

    Examples
    --------
    >>> import lossprior as lp
    >>> table = coverage(lp.jeffreys("exponential"), {"rate": 2}, n=5, replications=100)
    >>> bool(abs(table.loc["rate", "coverage"] - 0.95) < 0.07)
    True
    """
    from lossprior.report.table import summary_table

    if not isinstance(prior, Prior):
        raise InputError(
            f"coverage takes a Prior, such as lp.jeffreys(...), but got {prior!r:.60}."
        )
    rows, notes = simulate_coverage(
        prior.internals.construction,
        prior.internals.settings,
        truth,
        n,
        replications,
        level,
        rng,
        n_jobs,
    )
    return summary_table(Summary(rows, tuple(notes)))
