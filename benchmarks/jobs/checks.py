"""Checks, mixtures and many fits at once."""

import numpy as np
import pandas as pd
from scipy import stats

import lossprior as lp
from jobs import Job
from jobs.beliefs import LIFE, lives


def on_rows(name, size, work, family="weibull", c=5):
    """Time `work(prior, rows, running)`, where 30% of the rows are still running."""

    def prepare(n, rng):
        x, running = lives(n, rng), rng.random(n) < 0.3
        return lambda: work(lp.loss_matching(family, LIFE, c), x, running)

    return Job(name, size, "rows", prepare)


def summary(prior, x, running, **keywords):
    return prior.update(x, censored=running, **keywords).summary()


def bootstrap(prior, x, running):
    return prior.update(x, censored=running).bootstrap(2000, rng=0)


def by_group(family, size):
    def prepare(n, rng):
        frame = pd.DataFrame({"part": np.repeat(np.arange(n), 20), "hours": lives(20 * n, rng)})
        return lambda: lp.loss_matching(family, LIFE, 5).update_by(frame, "part", "hours")

    return Job(f"`update_by`, {family}", size, "groups of 20", prepare)


def coverage(n, rng):
    truth = {"shape": rng.uniform(1, 4), "rate": 1}
    return lambda: lp.coverage(lp.reference("gamma"), truth, 10, replications=n)


JOBS = [
    on_rows(
        "`compare`, every family, with a belief",
        100,
        lambda _, x, r: lp.compare(None, x, LIFE, 5, censored=r),
    ),
    on_rows("`check`", 100, lambda prior, x, r: prior.update(x, censored=r).check()),
    on_rows("`conflict`", 30, lambda prior, x, r: lp.conflict(prior, x, censored=r)),
    on_rows(
        "`sensitivity`, with a conclusion",
        30,
        lambda prior, x, r: lp.sensitivity(prior, x, censored=r, conclusion="shape > 1.5"),
    ),
    on_rows("`bootstrap`, weibull", 100, bootstrap),
    on_rows("`bootstrap`, laplace", 100, bootstrap, "laplace"),
    on_rows("the sandwich rate", 100, lambda *a: summary(*a, learning_rate="sandwich")),
    on_rows("`robust`", 30, lambda prior, *a: summary(prior.robust(0.2), *a)),
    on_rows("a learnt c", 30, summary, c=stats.lognorm(1, scale=5)),
    by_group("weibull", 1000),
    by_group("laplace", 20),
    Job("`coverage`", 1000, "data sets", coverage),
]
