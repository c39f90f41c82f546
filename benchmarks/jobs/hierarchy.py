"""Hierarchies, through the library."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

import lossprior as lp
from jobs import Job

SLOPE = "y ~ x + (1 | site)"


def simulated(family, n_groups, rng, each=10):
    site, n = np.arange(n_groups).repeat(each), n_groups * each
    x, day = rng.normal(size=n), rng.integers(8, size=n)
    levels, slopes = rng.normal(0.3, 0.5, (2, n_groups))
    eta = levels[site] + slopes[site] * x / 2 + rng.normal(0, 0.4, 8)[day]
    y = {
        "normal": lambda: rng.normal(eta),
        "bernoulli": lambda: 1.0 * (rng.random(n) < special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)),
    }[family]()
    return pd.DataFrame({"y": y, "x": x, "site": site, "day": day})


def job(family, formula, ask, n_groups, rng, second=None, **options):
    rows, effects = simulated(family, n_groups, rng), second and {"site": second()}
    prior = lp.loss_matching(lp.Regression(formula, family), effects=effects)
    return lambda: ask(prior.update(rows, **options), rows)


def summary(family, formula=SLOPE, **options):
    return partial(job, family, formula, lambda posterior, _: posterior.summary(), **options)


def of_counts(ask):
    return partial(job, "poisson", SLOPE, ask)


def student():
    return lp.loss_matching("student_t", stats.norm(0, 1), c=4)


def coverage(replications, rng):
    rows = simulated("normal", 8, rng)[["site"]]
    prior = lp.loss_matching(lp.Regression("y ~ (1 | site)", "normal"))
    return lambda: lp.coverage(prior, {"Intercept": 0, "sd": 1, "site_sd": 1}, rows, replications)


CROSSED, UNIT = f"{SLOPE} + (1 | day)", "groups of 10"
JOBS = [
    Job("normal hierarchy", 100, UNIT, summary("normal")),
    Job("the same, with correlated slopes", 30, UNIT, summary("normal", "y ~ x + (1 + x | site)")),
    Job("the same, crossed", 30, UNIT, summary("normal", CROSSED)),
    Job("Bernoulli hierarchy", 100, UNIT, summary("bernoulli")),
    Job("the same, with no predictor", 10_000, UNIT, summary("bernoulli", "y ~ (1 | site)")),
    Job("negative binomial hierarchy", 100, UNIT, summary("negative_binomial")),
    Job("crossed Poisson hierarchy", 10, UNIT, summary("poisson", CROSSED)),
    Job("Student effects", 10, UNIT, summary("normal", second=student)),
    Job("the Gibbs sampler", 10, UNIT, summary("poisson", method="gibbs")),
    Job("`effects`", 100, UNIT, of_counts(lambda posterior, _: posterior.effects())),
    Job("`new_group`", 10, UNIT, of_counts(lambda posterior, _: posterior.new_group().c)),
    Job(
        "a hierarchy's `predictive` at 20 rows",
        100,
        UNIT,
        of_counts(lambda posterior, rows: posterior.predictive(rows[:20]).interval(0.9)),
    ),
    Job("a hierarchy's `coverage`", 20, "replications", coverage),
]
