"""One sample, through the library."""

import lossprior as lp
from jobs import Job


def fit(n, rng):
    x = rng.weibull(1.5, n)
    return lambda: lp.loss_matching("weibull").update(x).summary()


JOBS = [Job("`update` and `summary`", 100, "rows", fit)]
