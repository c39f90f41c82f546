"""The check of a belief against data."""

from typing import Any

from lossprior.analysis.conflict import conflict_probability
from lossprior.api.prior import Prior, checked_prior
from lossprior.models.observed import DataOptions


def conflict(
    prior: Prior,
    data: Any = None,
    *,
    column: Any = None,
    censored: Any = None,
    event: Any = None,
    truncated: Any = None,
    weights: Any = None,
) -> float:
    """Return a tail probability that is small when the prior's belief and the data disagree.

    The belief counts as a sample of size c. The statistic is twice the log-likelihood that is lost
    when the two samples must share one parameter. Its distribution is simulated from the prior if
    that is proper and c or n is small, and is otherwise chi-squared. The result is the same on
    every run.

    Parameters
    ----------
    prior
        If it has seen data already, they count as part of its belief. Of a mixture, the
        informative part is checked. A proper `lp.prior` for one sample stands in for a belief.
    data, column, censored, event, truncated, weights
        As for `Prior.update`. Without `data`, a posterior's own are checked against its belief.

    Examples
    --------
    >>> import lossprior as lp
    >>> prior = lp.loss_matching("poisson", 2, c=10)
    >>> conflict(prior, [1, 3, 2, 2, 4]) > 0.1, conflict(prior, [7, 9, 6, 8, 8]) < 0.001
    (True, True)
    """
    before = after = checked_prior(prior, "conflict").internals.construction.informative
    if data is None:
        before = after.before_data()
    else:
        options = DataOptions(column, censored, event, truncated, weights)
        before = before.with_earlier_read(data, options)
        after = before.updated(data, options)
    return conflict_probability(before, after)
