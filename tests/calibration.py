"""Simulation-based calibration of every built-in family.

Parameters are drawn from a proper prior and data from each draw. The posterior's cdf at the drawn
value is then uniform, exactly, if the posterior is right. For the long run, a table:

    python tests/calibration.py 10000 [FAMILY ...]
"""

import sys
import warnings

import numpy as np
from catalogue_cases import FIRST_CASES
from joblib import Parallel, delayed
from scipy import stats

import lossprior as lp


def rank(prior, true, data):
    with warnings.catch_warnings(action="ignore", category=lp.LosspriorWarning):
        try:
            posterior = prior.update(data)
        except lp.InputError:  # The draw was so extreme that its data overflowed.
            return None
        return [posterior.marginal(name).cdf(value) for name, value in true.items()]


def ranks(family, truth, replications, n=25, n_jobs=1, seed=0):
    """Return the posterior cdf at the true value: a row a replication, a column a parameter."""
    levels = [0.02, 0.2, 0.5, 0.8, 0.98]
    belief = dict(zip(levels, truth.ppf(levels), strict=True)) if family.conditions else truth
    c, n = (5, n) if len(family.names) < 3 else (200, 200)
    prior, rng = lp.loss_matching(family, belief, c), np.random.default_rng(seed)
    draws = prior.sample(replications, rng)
    truths = [dict(zip(draws, each, strict=True)) for each in zip(*draws.values(), strict=True)]
    jobs = [delayed(rank)(prior, true, family.at(**true).rvs(n, rng=rng)) for true in truths]
    return np.array([each for each in Parallel(n_jobs)(jobs) if each is not None])


def p_values(found):
    return [stats.kstest(column, "uniform").pvalue for column in found.T]


if __name__ == "__main__":
    print(
        "| family | replications | 95% intervals cover | Kolmogorov-Smirnov p |\n|---|---|---|---|"
    )
    for case in FIRST_CASES:
        family, _, truth = case.values
        if family.name in (sys.argv[2:] or [family.name]):
            found = ranks(family, truth, int(sys.argv[1]), n_jobs=-1)
            cover = ", ".join(f"{each:.3f}" for each in (np.abs(found - 0.5) < 0.475).mean(0))
            p = ", ".join(f"{each:.2f}" for each in p_values(found))
            print(f"| {family.name} | {len(found):,} | {cover} | {p} |", flush=True)
