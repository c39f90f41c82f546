"""Designs, forecasts and systems."""

import numpy as np
from scipy import stats

import lossprior as lp
from jobs import Job

RELIABLE = lp.criterion(lambda f: f.sf(500), above=0.95, probability=0.9)


def trial(n, rng):
    control = lp.loss_matching("bernoulli", rng.uniform(0.2, 0.3), c=40).robust(0.2)
    rule = lp.criterion("difference", above=0)
    plan = lp.design([lp.jeffreys("bernoulli"), control], [n, n // 2], rule)
    return lambda: (plan.boundary(), plan.power(np.linspace(0.1, 0.9, 9), 0.25), plan.assurance())


def life_test(c):
    def prepare(n, rng):
        prior = lp.loss_matching("weibull", *([stats.weibull_min(2, scale=4000), c] if c else []))
        plan = lp.design(prior, 20, RELIABLE, duration=3000)
        return lambda: plan.power({"shape": 2, "scale": 4000}, replications=n, rng=rng)

    return prepare


def fleet(n, rng):
    lives, ages = 1000 * rng.weibull(2, n), rng.uniform(0, 600, n)
    return lp.loss_matching("weibull").update(np.minimum(lives, ages), event=lives < ages)


def forecast(n, rng):
    return lambda: fleet(n, rng).forecast(100).interval()


def system(n, rng):
    parts = lp.joint(fleet(n, rng), fleet(n, rng))
    return lambda: parts.derive(lambda a, b: lp.series(a, b).ppf(0.1)).interval()


JOBS = [
    Job("a two-arm design with a robust control", 100, "treated", trial),
    Job("a simulated Weibull life test", 10_000, "replications", life_test(0)),
    Job("the same with a belief", 10_000, "replications", life_test(3)),
    Job("a fit and a forecast", 1000, "units", forecast),
    Job("the B10 life of two components in series", 200, "units each", system),
]
