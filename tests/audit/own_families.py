"""Families that the user writes, whose information must be integrated."""

from math import inf

import numpy as np
from existence import RICE
from oracles import Check, gauss, log_root_information, masses, midpoints
from scipy import stats

import lossprior as lp

LINE, POSITIVE, UNIT = (-inf, inf), (0, inf), (0, 1)
SKEW = "log(2) - log(s) - log(2*pi)/2 - ((x-m)/s)**2/2 + log(normal_cdf(a*(x-m)/s))"
INFLATED = "where(x < 0.5, log(w + (1-w)*exp(-m)), log(1-w) + x*log(m) - m - loggamma(x+1))"
LOMAX = "log(a) - log(s) - (a+1)*log1p(x/s)"


def _inflated(x, w, m):
    return np.logaddexp(
        np.where(x == 0, np.log(w), -inf), np.log1p(-w) + stats.poisson.logpmf(x, m)
    )


def _factor(family, log_density, rule, *points):
    prior = lp.jeffreys(family)
    found = [prior.log_kernel(**dict(zip(family.names, each, strict=True))) for each in points]
    right = [log_root_information(log_density, np.array(each), *rule) for each in points]
    yield Check("log of Jeffreys's prior", np.diff(found), np.diff(right), 1e-4)


def _on_half_a_line():
    u, weights = gauss(np.linspace(-30, 60, 361), 12)
    return np.exp(u), weights * np.exp(u)


def skew_normal_information(rng):
    family = lp.Family("skew", SKEW, {"m": LINE, "s": POSITIVE, "a": LINE}, LINE)
    points = [(rng.normal(), rng.uniform(0.5, 2), 10 ** rng.uniform(-1, 1)) for _ in range(3)]
    rule = gauss(np.linspace(-25, 25, 401), 12)
    yield from _factor(family, lambda x, m, s, a: stats.skewnorm.logpdf(x, a, m, s), rule, *points)


def inflated_poisson_information(rng):
    family = lp.Family("inflated", INFLATED, {"w": UNIT, "m": POSITIVE}, POSITIVE, discrete=True)
    points = [(10 ** rng.uniform(-3, -0.1), rng.uniform(0.2, 4)) for _ in range(3)]
    yield from _factor(family, _inflated, (np.arange(200), 1), *points)


def rice_information(rng):
    family = lp.Family("rice", RICE, {"v": POSITIVE, "s": POSITIVE}, POSITIVE)
    points = [(10 ** rng.uniform(-0.5, 1), rng.uniform(0.5, 2)) for _ in range(3)]
    rule = gauss(np.linspace(0, 30, 121), 12)
    yield from _factor(family, lambda x, v, s: stats.rice.logpdf(x, v / s, 0, s), rule, *points)


def lomax_information(rng):
    family = lp.Family("lomax", LOMAX, {"a": POSITIVE, "s": POSITIVE}, POSITIVE)
    points = [(10 ** rng.uniform(-0.3, 1.3), rng.lognormal()) for _ in range(3)]
    rule = _on_half_a_line()
    yield from _factor(family, lambda x, a, s: stats.lomax.logpdf(x, a, 0, s), rule, *points)


def inflated_poisson_posterior(rng):
    n = rng.integers(30, 200)
    x = rng.poisson(rng.uniform(2, 5), n) * (rng.random(n) > rng.uniform(0.1, 0.6))
    family = lp.Family("inflated", INFLATED, {"w": UNIT, "m": POSITIVE}, POSITIVE, discrete=True)
    w, m = np.ix_(midpoints(0, 1, 2000), midpoints(0, 10, 200))
    logs = sum(count * _inflated(value, w, m) for value, count in enumerate(np.bincount(x)))
    logs = logs + (stats.poisson.logsf(1, m) - np.log(m) - _inflated(0, w, m)) / 2
    found = lp.jeffreys(family).update(x).mean()["w"]
    yield Check("mean of w", found, (masses(logs) * w).sum(), 1e-5)


PROBLEMS = (
    skew_normal_information,
    inflated_poisson_information,
    rice_information,
    lomax_information,
    inflated_poisson_posterior,
)
