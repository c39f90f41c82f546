"""Beliefs, the Dirichlet process and decisions."""

import numpy as np
from scipy import stats

import lossprior as lp
from jobs import Job

LIFE = {0.05: 20, 0.5: 70, 0.95: 160}


def lives(n, rng):
    return 80 * rng.weibull(2, n)


def as_belief(name, size, unit, make, family="weibull"):
    """Time a whole fit to 30 rows, from the function that `make` returns."""

    def prepare(n, rng):
        belief, x = make(n, rng), lives(30, rng)
        return lambda: lp.loss_matching(family, belief(), c=5).update(x).summary()

    return Job(f"a fit with {name}", size, unit, prepare)


def quantiles(n, rng):
    levels = (np.arange(n) + 0.5) / n
    stated = dict(zip(levels, stats.gamma(rng.uniform(2, 5), scale=20).ppf(levels), strict=True))
    return lambda: lp.from_quantiles(stated)


def moments(n, rng):
    return lambda: lp.from_moments(70, rng.uniform(20, 40), support=(0, n))


def histogram(n, rng):
    return lambda: lp.from_histogram(np.linspace(0, 200, n + 1), rng.integers(1, 9, n))


def experts(n, rng):
    stated = [{0.1: low, 0.9: 4 * low} for low in rng.uniform(15, 45, n)]
    return lambda: lp.pool(stated)


def observations(n, rng):
    earlier = lives(n, rng)
    return lambda: earlier


def no_quantile_function(n, rng):
    return lambda: stats.norminvgauss(n, rng.uniform(0, 1), 70, 30 * n**0.5)


def earlier_fit(family, part):
    def make(n, rng):
        posterior = lp.loss_matching(family, LIFE, c=5).update(lives(n, rng))
        return lambda: part(posterior)

    return make


def process(n, rng, share_censored=0.0):
    return lp.DirichletProcess(LIFE, 5).update(
        lives(n, rng), censored=rng.random(n) < share_censored
    )


def derived(n, rng):
    posterior = process(n, rng, 0.3)
    return lambda: posterior.derive(lambda f: f.median()).interval(0.9)


def cost(stock, demand):
    return np.maximum(stock - demand, 0) + 9 * np.maximum(demand - stock, 0)


def decision(make):
    def prepare(n, rng):
        belief = make(n, rng)
        return lambda: lp.decide(cost, belief, bounds=(0, 500))

    return prepare


def predictive(n, rng):
    return lp.loss_matching("normal").update(lives(n, rng)).predictive()


JOBS = [
    as_belief("`from_quantiles`", 10, "quantiles", quantiles),
    as_belief("`from_moments`", 300, "as the upper end", moments),
    as_belief("`from_histogram`", 20, "bins", histogram),
    as_belief("`pool`", 10, "experts", experts),
    as_belief("earlier observations", 1000, "rows", observations),
    as_belief(
        "a SciPy density that has no quantile function",
        2,
        "as its shape",
        no_quantile_function,
        "normal",
    ),
    as_belief("`posterior.belief`", 100, "rows", earlier_fit("weibull", lambda p: p.belief)),
    as_belief(
        "`posterior.predictive()`",
        30,
        "rows",
        earlier_fit("normal", lambda p: p.predictive()),
        "normal",
    ),
    Job("`DirichletProcess.derive`, censored", 100, "rows", derived),
    Job("`decide`, under a Dirichlet process", 100, "rows", decision(process)),
    Job("`decide`, under a predictive", 30, "rows", decision(predictive)),
]
