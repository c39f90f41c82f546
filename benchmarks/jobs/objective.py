"""Objective and stated priors, scores, and the vector families."""

from math import inf

import numpy as np
from scipy import stats

import lossprior as lp
from jobs import Job
from jobs.beliefs import lives

HALF = (0, inf)


def fit(name, build):
    def prepare(n, rng):
        x = lives(n, rng)
        return lambda: build().update(x).summary()

    return Job(f"a fit with {name}", 50, "rows", prepare)


def candidates(n, rng):
    given = [{"shape": rng.uniform(1, 4), "scale": rng.uniform(40, 120)} for _ in range(n)]
    return lambda: lp.min_kl("weibull", given).update(lives(50, rng)).summary()


def scores(score):
    def prepare(n, rng):
        return lambda: score(stats.gamma(rng.uniform(4, 6)), rng.uniform(1, 9, n))

    return Job(f"`scores.{score.__name__}`", 100, "points", prepare)


def normal_vector(n, rng):
    rows = rng.normal(size=(200, n)) @ (np.eye(n) + 0.3)
    return lambda: lp.loss_matching("multivariate_normal").update(rows).summary()


def categorical(n, rng):
    labels = rng.integers(n, size=20 * n).astype(str)
    return lambda: lp.loss_matching("categorical").update(labels).summary()


JOBS = [
    fit("`reference`", lambda: lp.reference("gamma", order=["rate", "shape"])),
    fit("`probability_matching`", lambda: lp.probability_matching("weibull", interest="scale")),
    fit("`hartigan`", lambda: lp.hartigan("loglogistic")),
    fit("`maximum_entropy`", lambda: lp.maximum_entropy("weibull", {"shape": 2, "scale": 90})),
    fit(
        "`lp.prior`",
        lambda: lp.prior("weibull", shape={0.05: 1, 0.95: 4}, scale=stats.lognorm(1, scale=80)),
    ),
    fit(
        "`score_prior`",
        lambda: lp.prior(
            "weibull", shape=lp.score_prior(HALF), scale=lp.score_prior(HALF, reach=300)
        ),
    ),
    Job("`min_kl`", 50, "candidates", candidates),
    scores(lp.scores.hyvarinen),
    scores(lp.scores.kernel),
    Job("`multivariate_normal`", 3, "dimensions", normal_vector),
    Job("`categorical`", 20, "categories", categorical),
]
