"""Regression and the scikit-learn estimators, through the library."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

import lossprior as lp
from jobs import Job

FORMULA = "y ~ x0 + x1 + x2 + x3"
RAYLEIGH = "log(x) - 2*log(s) - x**2/(2*s**2)"


def simulated(family, n, rng, strength=0.5):
    X = rng.normal(size=(n, 4))
    eta = 0.3 + strength * X @ rng.normal(size=4)
    y = {
        "bernoulli": lambda: 1.0 * (rng.random(n) < special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "gamma": lambda: rng.gamma(3, np.exp(eta) / 3),
        "weibull": lambda: np.exp(eta) * rng.weibull(1.5, n),
    }[family]()
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def fitted(family, rows, formula=FORMULA, belief=None, c=None, **options):
    return lp.loss_matching(lp.Regression(formula, family), belief, c).update(rows, **options)


def odds_ratios(n, rng):
    rows = simulated("bernoulli", n, rng)
    return lambda: fitted("bernoulli", rows).summary(exp=True)


def separated(n, rng):
    rows = simulated("bernoulli", n, rng, 1e6)
    return lambda: fitted("bernoulli", rows).summary()


def censored_with_belief(n, rng):
    rows = simulated("weibull", n, rng)
    rows = rows.assign(y=rows["y"].clip(upper=2), open=rows["y"] > 2)
    return lambda: fitted("weibull", rows, FORMULA, stats.gamma(2), 8, censored="open").summary()


def intervals(n, rng):
    rows = simulated("weibull", n, rng)
    rows = rows.assign(low=np.floor(2 * rows["y"]) / 2, high=np.ceil(2 * rows["y"]) / 2)
    return lambda: fitted("weibull", rows, "interval(low, high) ~ x0 + x1 + x2 + x3").summary()


def factor(levels, rng):
    rows = simulated("poisson", 50 * levels, rng).assign(site=np.arange(50 * levels) % levels)
    return lambda: fitted("poisson", rows, "y ~ x0 + x1 + C(site)").summary()


def spline(n, rng):
    rows = simulated("bernoulli", n, rng)
    return lambda: fitted("bernoulli", rows, "y ~ x0 + bs(x1, df=8)").summary()


def evidence(n, rng):
    rows = simulated("poisson", n, rng)
    return lambda: fitted("poisson", rows, belief=lambda d: np.exp(d["x0"] / 4), c=8).log_evidence


def draws(count, rng):
    rows = simulated("weibull", 200, rng)
    return lambda: fitted("weibull", rows).sample(count)


def predictive(family, count, rng):
    rows, new = simulated(family, 200, rng), simulated(family, count, rng)
    return lambda: fitted(family, rows).predictive(new).interval(0.9)


def chances(count, rng):
    rows, new = simulated("bernoulli", 100, rng), simulated("bernoulli", count, rng)
    return lambda: fitted("bernoulli", rows).derive(lambda f: f.mean(), new).interval(0.9)


def own_family(count, rng):
    family = lp.Family("rayleigh", RAYLEIGH, {"s": (0, np.inf)}, (0, np.inf))
    rows, new = simulated("weibull", 200, rng), simulated("weibull", count, rng)
    return lambda: fitted(family, rows).predictive(new).interval(0.9)


def classifier(n, rng):
    from lossprior.sklearn import LossMatchingClassifier

    rows = simulated("bernoulli", n, rng)
    X, y = rows.drop(columns="y"), rows["y"]
    return lambda: LossMatchingClassifier().fit(X, y).predict_proba(X)


JOBS = [
    Job("logistic regression, with odds ratios", 1000, "rows", odds_ratios),
    Job("completely separated logistic regression", 20, "rows", separated),
    Job("censored Weibull regression with a belief", 500, "rows", censored_with_belief),
    Job("interval-censored Weibull regression", 500, "rows", intervals),
    Job("Poisson regression on a factor, 50 rows a level", 12, "levels", factor),
    Job("logistic regression on a spline", 500, "rows", spline),
    Job("a regression's `log_evidence`", 500, "rows", evidence),
    Job("a regression's `sample`", 10_000, "draws", draws),
    Job("Poisson predictive intervals", 100, "new rows", partial(predictive, "poisson")),
    Job("gamma predictive intervals", 100, "new rows", partial(predictive, "gamma")),
    Job("`derive` of chances", 100, "new rows", chances),
    Job("predictive intervals in a family with no cdf", 10, "new rows", own_family),
    Job("`LossMatchingClassifier`, fit and predict", 2000, "rows", classifier),
]
