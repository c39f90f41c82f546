"""One sample, through the library."""

from math import inf

import numpy as np
from scipy import stats

import lossprior as lp
from jobs import Job

LIFE = stats.weibull_min(1.5, scale=80)
BELIEF = {0.05: 20, 0.5: 70, 0.95: 160}
LOMAX = "lomax", "log(a/s) - (a + 1)*log(1 + x/s)", {"a": (0, inf), "s": (0, inf)}, (0, inf)


def fitted(rng, family="weibull", truth=LIFE, n=60):
    posterior = lp.loss_matching(family).update(truth.rvs(n, random_state=rng))
    posterior.mean()
    return posterior


def b10(posterior):
    return posterior.derive(lambda f: f.ppf(0.1))


def described(quantity):
    return quantity.mean(), quantity.std(), quantity.ppf([0.025, 0.5, 0.975])


def fit(n, rng):
    x = LIFE.rvs(n, random_state=rng)
    rows = {"data": np.minimum(x, 100), "censored": x > 100}
    return lambda: lp.loss_matching("weibull", BELIEF, 5).update(**rows).summary()


def intervals(n, rng):
    low = np.floor(LIFE.rvs(n, random_state=rng))
    rows = stats.CensoredData(interval=np.column_stack([low, low + rng.integers(1, 30, n)]))
    return lambda: lp.loss_matching("weibull").update(rows).summary()


def flood(n, rng):
    x = stats.genextreme(-0.1, 4, 0.3).rvs(n, random_state=rng)
    return lambda: described(lp.loss_matching("gev").update(x).derive(lambda f: f.isf(0.01)))


def own_family(n, rng):
    x = stats.lomax(3).rvs(n, random_state=rng)
    return lambda: described(b10(lp.loss_matching(lp.Family(*LOMAX)).update(x)))


def on_posterior(work, *case):
    def prepare(size, rng):
        posterior = fitted(rng, *case)
        return lambda: work(posterior, size)

    return prepare


def levels(size):
    return np.linspace(0.001, 0.999, size)


def density(posterior, size):
    return posterior.logpdf(shape=1 + levels(size), scale=80)


def predictions(posterior, size):
    predictive = posterior.predictive()
    x = predictive.ppf(levels(size))
    return predictive.cdf(x), predictive.pdf(x)


def derived(posterior, size):
    life = b10(posterior)
    return life.pdf(life.ppf(levels(size)))


def ratio(n, rng):
    first, second = (fitted(rng, n=n) for _ in range(2))
    return lambda: (b10(first) / b10(second)).interval(0.95)


JOBS = [
    Job("censored Weibull with a belief: `summary`", 100, "rows", fit),
    Job("the same, large", 100_000, "rows", fit),
    Job("interval-censored Weibull", 100, "rows", intervals),
    Job("GEV, and its 100-year level", 50, "rows", flood),
    Job("an own family with no cdf, and its B10 life", 50, "rows", own_family),
    Job("`sample`", 10_000, "draws", on_posterior(lambda p, n: p.sample(n, rng=0))),
    Job("`logpdf`", 10_000, "points", on_posterior(density)),
    Job("`predictive`: `ppf`, `cdf` and `pdf`", 200, "points", on_posterior(predictions)),
    Job(
        "the same for `student_t`",
        200,
        "points",
        on_posterior(predictions, "student_t", stats.t(4)),
    ),
    Job("`derive`: `ppf` and `pdf`", 200, "points", on_posterior(derived)),
    Job("the ratio of two derived quantities", 50, "rows", ratio),
]
