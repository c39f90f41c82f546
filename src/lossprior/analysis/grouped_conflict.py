"""The disagreement between a hierarchy's beliefs and its data, allowing for few groups.

A spread that is learnt from m units lengthens the statistic's tail. Dividing the statistic by its
mean over its degrees of freedom undoes that (Bartlett, 1937, Proceedings of the Royal Society A
160, 268-282). The mean is taken from normal units, for which it is exact.
"""

from dataclasses import replace
from math import log

import numpy as np
from scipy.special import digamma

from lossprior.analysis.fitting.hierarchy import HierarchyFit
from lossprior.analysis.fitting.regression_draws import with_spread
from lossprior.models.hierarchy.rows import GroupedRows
from lossprior.priors.hierarchy.construction import HierarchyPrior

_LEAST_SPARE = 0.5  # Degrees of freedom for a spread. With none, the mean would be infinite.


def _excess(m: float, k: float) -> float:
    """Return the statistic's mean less its k + 1 degrees of freedom, for m units with k means.

    Twice the log-likelihood that such a fit gains is m log(m / S) − m + Q, where S and Q are
    chi-squared on m − k and m degrees of freedom.
    """
    if not m:
        return 0.0
    return max(m * (log(m / 2) - float(digamma(max(m - k, _LEAST_SPARE) / 2))) - k - 1, 0.0)


def _between(rows: GroupedRows, j: int) -> int:
    """Return how many coefficients are learnt only from the differences between j's groups."""
    members, columns = rows.members[j], rows.matrix.T
    products = members.totals(members.z * members.z[:, None])
    pulls = members.totals(columns * members.z[:, None])
    fitted = np.linalg.pinv(products.transpose(2, 0, 1)) @ pulls.transpose(2, 0, 1)
    within = columns.T - members.at_rows(fitted.swapaxes(0, 1))
    least = 1e-6 * np.linalg.norm(columns, 2)
    return int(np.linalg.matrix_rank(columns, least) - np.linalg.matrix_rank(within, least))


def _total_excess(prior: HierarchyPrior, new: GroupedRows, earlier: GroupedRows) -> float:
    """Return the excess of the two separate fits, less that of the shared one."""
    kernel, total = prior.kernel, 0.0
    for j, level in enumerate(kernel.space.levels):
        n_new, n_earlier = len(new.members[j]), len(earlier.members[j])
        means = _between(new, j) / len(level.slots)
        for i, slot in enumerate(level.slots):
            second = prior.second.get(slot.margin.label)
            worth = n_earlier + (second.prior_sample_size + second.n if second else 0)
            k = means + sum(later == i for later, _ in level.grouping.pairs)
            shared = 0 if kernel.first.has_belief else k  # Such a belief may settle the means.
            believed = _excess(worth, k if n_earlier else slot.margin.is_centred)
            gain = _excess(n_new, k) + believed - _excess(n_new + worth, shared)
            total += gain * bool(slot.margin.size)
    if kernel.response.auxiliary:
        n, k = new.records.total, kernel.space.layout.main.size
        worth = prior.prior_sample_size + prior.n - n
        total += _excess(n, k) + _excess(worth, k) - _excess(n + worth, k)
    return total


def separate_fits(
    prior: HierarchyPrior, posterior: HierarchyPrior
) -> tuple[HierarchyFit, HierarchyFit, HierarchyFit, float]:
    """Return the fits to the beliefs, the new rows and both, and the statistic's mean excess.

    Rows that the prior has seen count as belief, and their groups as apart from the new rows'.
    """
    whole = HierarchyFit(replace(posterior, first=with_spread(posterior.first)))
    rows, seen = whole.kernel.rows, sum(len(each.records) for each in prior.first.data if prior.n)
    is_new = np.zeros(len(rows), dtype=bool)
    is_new[seen : len(whole.records)] = True
    new, earlier = rows[is_new], rows[~is_new]
    believed = [earlier] if len(earlier) else []
    pooled = whole.of([new, earlier], whole.beliefs) if believed else whole
    excess = _total_excess(whole.prior, new, earlier)
    return whole.of(believed, whole.beliefs), whole.of([new], []), pooled, excess
