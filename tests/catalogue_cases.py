"""Each built-in family at one or two parameter values, beside SciPy's version of it."""

import numpy as np
import pytest
from scipy import stats

from lossprior.catalogue.lookup import family


def _pearson3(mean, sd, skew):
    return stats.gamma(4 / skew**2, mean - 2 * sd / skew, sd * skew / 2)


def _log_pearson3(mean, sd, skew):
    logs = _pearson3(mean * np.log(10), sd * np.log(10), skew)
    shape, start, scale = logs.args

    class Exponentiated(stats.rv_continuous):
        def _logpdf(self, x):
            return logs.logpdf(np.log(x)) - np.log(x)

        def _cdf(self, x):
            return logs.cdf(np.log(x))

        def _sf(self, x):
            return logs.sf(np.log(x))

        def _ppf(self, q):
            return np.exp(logs.ppf(q))

        def _munp(self, n):
            return np.exp(n * start) * (1 - n * scale) ** -shape

    return Exponentiated(a=np.exp(start))()


_CASES = [
    ("normal", {"mean": 3.0, "sd": 2.0}, stats.norm(3, 2)),
    ("normal_precision", {"mean": -1.0, "precision": 4.0}, stats.norm(-1, 0.5)),
    ("lognormal", {"meanlog": 1.0, "sdlog": 0.6}, stats.lognorm(0.6, scale=np.e)),
    ("exponential", {"rate": 0.25}, stats.expon(scale=4)),
    ("gamma", {"shape": 2.5, "rate": 0.5}, stats.gamma(2.5, scale=2)),
    ("inverse_gamma", {"shape": 3.5, "scale": 2.0}, stats.invgamma(3.5, scale=2)),
    ("weibull", {"shape": 1.7, "scale": 30.0}, stats.weibull_min(1.7, scale=30)),
    ("loglogistic", {"shape": 3.2, "scale": 5.0}, stats.fisk(3.2, scale=5)),
    ("inverse_gaussian", {"mean": 2.0, "shape": 5.0}, stats.invgauss(0.4, scale=5)),
    ("pareto", {"shape": 3.0, "scale": 2.0}, stats.pareto(3, scale=2)),
    ("beta", {"a": 2.0, "b": 4.5}, stats.beta(2, 4.5)),
    ("uniform", {"low": -1.0, "high": 4.0}, stats.uniform(-1, 5)),
    ("logistic", {"loc": 2.0, "scale": 1.5}, stats.logistic(2, 1.5)),
    ("laplace", {"loc": 2.0, "scale": 1.5}, stats.laplace(2, 1.5)),
    ("gumbel", {"loc": 2.0, "scale": 1.5}, stats.gumbel_r(2, 1.5)),
    ("cauchy", {"loc": 2.0, "scale": 1.5}, stats.cauchy(2, 1.5)),
    ("student_t", {"df": 4.0, "loc": 2.0, "scale": 1.5}, stats.t(4, 2, 1.5)),
    ("student_t", {"df": 80.0, "loc": 0.0, "scale": 1.0}, stats.t(80)),
    ("gev", {"loc": 2.0, "scale": 1.5, "shape": 0.25}, stats.genextreme(-0.25, 2, 1.5)),
    ("gev", {"loc": 0.0, "scale": 1.0, "shape": -0.2}, stats.genextreme(0.2)),
    ("gev", {"loc": 0.0, "scale": 2.0, "shape": 0.0}, stats.gumbel_r(0, 2)),
    ("generalized_pareto", {"scale": 2.0, "shape": 0.2}, stats.genpareto(0.2, scale=2)),
    ("generalized_pareto", {"scale": 2.0, "shape": -0.2}, stats.genpareto(-0.2, scale=2)),
    ("bernoulli", {"p": 0.3}, stats.bernoulli(0.3)),
    ("binomial", {"p": 0.3}, stats.binom(12, 0.3)),
    ("poisson", {"rate": 4.5}, stats.poisson(4.5)),
    ("geometric", {"p": 0.2}, stats.geom(0.2)),
    ("negative_binomial", {"mean": 6.0, "size": 2.0}, stats.nbinom(2, 0.25)),
    ("negative_binomial", {"mean": 90.0, "size": 0.3}, stats.nbinom(0.3, 0.3 / 90.3)),
    ("smallest_extreme_value", {"loc": 2.0, "scale": 1.5}, stats.gumbel_l(2, 1.5)),
    ("pearson3", {"mean": 2.0, "sd": 1.5, "skew": 0.5}, _pearson3(2, 1.5, 0.5)),
    ("pearson3", {"mean": 2.0, "sd": 1.5, "skew": 0.0}, stats.norm(2, 1.5)),
    ("log_pearson3", {"mean": 1.0, "sd": 0.2, "skew": 0.5}, _log_pearson3(1, 0.2, 0.5)),
    ("beta_binomial", {"p": 0.3, "precision": 5.0}, stats.betabinom(12, 1.5, 3.5)),
    ("beta_binomial", {"p": 0.6, "precision": 0.5}, stats.betabinom(12, 0.3, 0.2)),
]


def named(name):
    return family(name, trials=12) if family(name).unset else family(name)


CASES = [pytest.param(named(name), values, truth, id=name) for name, values, truth in _CASES]
FIRST_CASES = list({case.id: case for case in reversed(CASES)}.values())[::-1]
