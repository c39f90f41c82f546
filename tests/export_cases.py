"""Priors of every kind that can be exported, each built when it is first asked for."""

from functools import cache
from math import inf

import numpy as np
import pandas as pd
from catalogue_cases import FIRST_CASES
from scipy import stats

import lossprior as lp
from lossprior.export.draws import split
from lossprior.export.program.arrays import Arrays
from lossprior.export.program.build import program_of

LIFE = {0.05: 20, 0.5: 70, 0.95: 160}
_BUILDERS = {}


def _partly_seen(values, discrete=False):
    """Return the values with some censored on each side, and some known only within an interval."""
    low = np.sort(values)[[2, 8]]
    high = low + (2 if discrete else 0.3 * (np.median(values) - values.min()))
    return stats.CensoredData(
        values[6:], left=values[:2], right=values[2:5], interval=np.column_stack([low, high])
    )


def _add_family(family, values, truth):
    data = truth.rvs(25, random_state=1).astype(float)
    belief = truth
    if family.conditions:
        belief = dict(zip((0.1, 0.5, 0.9), truth.ppf([0.1, 0.5, 0.9]), strict=True))
    _BUILDERS[family.name] = lambda: lp.loss_matching(family, belief, c=5)
    if family.name != "bernoulli":
        seen = _partly_seen(data, family.discrete)
        if family.name in ("normal", "gamma", "cauchy", "gev", "pareto"):
            _BUILDERS[f"{family.name} truncated"] = lambda: (
                lp.loss_matching(family)
                .update(data, truncated=(data.min() - 1e-3, None))
                .update(truth.rvs(25, random_state=2))
            )
        _BUILDERS[f"{family.name} censored"] = lambda: lp.loss_matching(family).update(seen)


for _case in FIRST_CASES:
    if _case.id != "log_pearson3":  # Its formulas are those of pearson3, and slow to compile.
        _add_family(*_case.values)


def _frame():
    rng = np.random.default_rng(3)
    x, group = rng.normal(size=40), np.tile(["a", "b"], 20)
    eta = 0.4 + 0.6 * x + 0.5 * (group == "b")
    return pd.DataFrame(
        {
            "x": x,
            "year": 2000 + 5 * x,
            "group": group,
            "y": eta + rng.normal(size=40),
            "time": np.exp(eta) * rng.weibull(1.5, 40),
            "count": rng.negative_binomial(2, 2 / (2 + 3 * np.exp(eta))),
            "share": rng.beta(3 * np.exp(eta), 3),
            "flag": rng.random(40) < 1 / (1 + np.exp(-eta)),
            "running": rng.random(40) < 0.25,
            "n": rng.integers(5, 9, 40),
            "hits": rng.integers(0, 5, 40),
            "se": rng.uniform(0.5, 1.5, 40),
        }
    )


FRAME = _frame()
_HOURS = FRAME["time"].to_numpy()


def _regression(outcome, family, *belief, censored=None, information="independent", **settings):
    model = lp.Regression(f"{outcome} ~ x + group", family, **settings)
    prior = lp.loss_matching(model, *belief, information=information)
    return prior.update(FRAME, censored=censored)


def _own(log_density, parameters, support=(0, inf), **settings):
    return lp.Family("own", log_density, parameters, support, **settings)


_POSITIVE = (0, inf)
_BUILDERS |= {
    "life": lambda: lp.loss_matching("weibull", LIFE, c=5),
    "life censored": lambda: lp.loss_matching("weibull", LIFE, c=5).update(
        30 * _HOURS, censored=FRAME["running"].to_numpy(), learning_rate=0.8
    ),
    "far from zero": lambda: lp.loss_matching("normal").update(1e4 + FRAME["y"].to_numpy()),
    "range": lambda: lp.loss_matching(lp.family("weibull", shape=(1, 2.5)), LIFE, c=3),
    "sum": lambda: lp.loss_matching("gamma", LIFE, c=6, information="sum"),
    "window": lambda: lp.loss_matching("poisson", 3, c=1).update([1, 2, 4, 4], truncated=(1, 6)),
    "reference": lambda: lp.reference("gamma", order=["shape", "rate"]).update(_HOURS),
    "hartigan": lambda: lp.hartigan("gamma").update(_HOURS),
    "stated": lambda: lp.prior("normal", mean=stats.t(4, 1, 2), sd=stats.uniform(0.5, 3)),
    "stated without a form": lambda: lp.prior(
        "normal", mean=stats.skewnorm(3, 1, 2), sd={0.1: 1, 0.5: 2, 0.9: 5}
    ),
    "score": lambda: lp.prior("poisson", rate=lp.score_prior(_POSITIVE, reach=20)).update([3, 6]),
    "joint score": lambda: lp.prior("gamma", joint=lp.score_prior([_POSITIVE] * 2, reach=9)),
    "own without forms": lambda: lp.loss_matching(
        _own("log(k/s) - (k + 1)*log(1 + x/s)", {"k": _POSITIVE, "s": _POSITIVE}).given(k=(1, 9))
    ).update(_HOURS, censored=FRAME["running"].to_numpy()),
    "own with a bessel": lambda: lp.loss_matching(
        _own("k*cos(x) - log(2*pi*besseli(0, k))", {"k": _POSITIVE}, (-np.pi, np.pi))
    ).update(FRAME["x"].to_numpy() / 2),
    "own counts": lambda: lp.loss_matching(
        _own("x*log(m) - m - loggamma(x + 1)", {"m": _POSITIVE}, discrete=True)
    ).update([2, 3, 5, 4], censored=[0, 0, 1, 0]),
    "categorical": lambda: lp.loss_matching("categorical", {"a": 0.2, "b": 0.5, "c": 0.3}, c=4),
    "vector": lambda: lp.loss_matching("multivariate_normal").update(FRAME[["year", "y", "se"]]),
    "sd by x": lambda: lp.loss_matching(
        lp.Regression("y ~ x", "student_t", predictors={"scale": "~ x + group"})
    ).update(FRAME),
    "extra zeros by x": lambda: _regression(
        "count", lp.zero_inflated("poisson"), predictors={"zero": "~ x"}
    ),
    "gev trend": lambda: _regression("y", "gev", censored="running"),
    "linear": lambda: lp.loss_matching(lp.Regression("y ~ year + group", "normal")).update(FRAME),
    "linear sum": lambda: _regression("y", "normal", stats.norm(1, 2), 3, information="sum"),
    "linear det": lambda: _regression("y", "student_t", information="det"),
    "known errors": lambda: _regression("y", "normal", se="se"),
    "logistic regression": lambda: _regression("flag", "bernoulli", 0.5, 2),
    "probit": lambda: _regression("hits", "binomial", trials="n", link="probit"),
    "cloglog": lambda: _regression(
        "hits", "binomial", trials="n", link="cloglog", censored="running"
    ),
    "rates": lambda: _regression("count", "poisson", offset="se"),
    "overdispersed": lambda: _regression("count", "negative_binomial"),
    "shares": lambda: _regression("share", "beta"),
    "survival": lambda: _regression("time", "weibull", stats.expon(0, 2), 2, censored="running"),
    "gamma regression": lambda: _regression("time", "gamma", censored="running"),
    "design alone": lambda: lp.loss_matching(
        lp.Regression("flag ~ x", "bernoulli", design=FRAME[["x"]]), 0.3, c=6
    ),
    "stated slope": lambda: lp.prior(
        lp.Regression("y ~ x", "normal"),
        Intercept=stats.norm(0, 5),
        x=stats.uniform(0, 0.7),
        sd=stats.halfcauchy(),
    ).update(FRAME),
}

GROUPED = FRAME.assign(site=np.repeat(list("abcdefgh"), 5), day=np.tile(np.arange(5), 8))
GROUPED["y"] += np.repeat([-2, -1, 0, 1, 3, 0.5, -1.5, 2], 5) * (1 + GROUPED["x"] / 2)


def _hierarchy(formula, family, *belief, effects=None, **settings):
    model = lp.Regression(formula, family, **settings)
    return lp.loss_matching(model, *belief, effects=effects).update(GROUPED)


_BUILDERS |= {
    "robust": lambda: built("life").robust(0.2).update(90 * _HOURS[:5]),
    "robust with a range": lambda: lp.prior("poisson", rate=stats.beta(2, 2, 1, 3)).robust(0.3),
    "learnt c": lambda: lp.loss_matching("gamma", LIFE, c=stats.lognorm(0.5, scale=8)).update(
        60 * _HOURS[:8]
    ),
    "robust regression": lambda: (
        lp.loss_matching(lp.Regression("y ~ x", "normal"), stats.norm(1, 2), 6)
        .robust(0.1)
        .update(FRAME)
    ),
    "groups": lambda: _hierarchy("y ~ x + (1 | site)", "normal"),
    "zeros in groups": lambda: _hierarchy(
        "count ~ x + (1 | site)", lp.hurdle("poisson"), predictors={"zero": "~ x"}
    ),
    "slopes": lambda: _hierarchy("y ~ x + (1 + x | site)", "normal"),
    "three effects": lambda: _hierarchy("y ~ x + se + (1 + x + se | site)", "normal"),
    "crossed": lambda: _hierarchy("y ~ 1 + (1 | site) + (1 | day)", "normal", se="se"),
    "grouped counts": lambda: _hierarchy("count ~ x + (1 | site)", "poisson"),
    "gamma effects": lambda: _hierarchy(
        "count ~ 1 + (1 | site)",
        "poisson",
        effects={"site": lp.loss_matching("gamma", {0.1: 2, 0.9: 12}, 3)},
    ),
    "beta effects": lambda: _hierarchy(
        "hits ~ x + (1 | site)",
        "binomial",
        trials="n",
        effects={"site": lp.loss_matching("beta", stats.beta(3, 6), 4)},
    ),
    "normal effects": lambda: _hierarchy(
        "y ~ x + (1 | site)",
        "normal",
        lambda frame, effect: stats.norm(effect, 1.5),
        3,
        effects={"site": lp.loss_matching("normal", stats.norm(0, 2), 4)},
    ),
    "groups to come": lambda: lp.loss_matching(
        lp.Regression("flag ~ 1 + (1 | site)", "bernoulli"),
        effects={"site": lp.loss_matching("logistic", stats.norm(0, 1), 5)},
    ),
}
NAMES = list(_BUILDERS)


@cache
def built(name):
    return _BUILDERS[name]()


def points(prior, n=6):
    """Return draws as rows, and the prior's own log-density at them."""
    rows = program_of(prior.internals).draw(n, np.random.default_rng(5))
    values, effects = split(prior.internals.construction, rows.T)
    if not effects:
        return rows, prior.logpdf(values)
    # The constant comes from the program, since a sampled hierarchy has no normaliser.
    truth = prior.internals.construction.log_joint(values, effects)
    with np.errstate(all="ignore"):
        return rows, truth - truth[-1] + program_of(prior.internals).log_density_at(
            Arrays(), rows[-1]
        )


# Between them, these use every step and every special function.
SPREAD = [
    *("life censored", "range", "beta", "laplace", "cauchy truncated", "gev truncated", "uniform"),
    *("gamma truncated", "geometric censored", "stated without a form", "own without forms"),
    *("categorical", "vector", "probit", "overdispersed", "stated slope"),
    *("robust with a range", "slopes", "beta effects"),
]


def gradient(program, free):
    """Return the gradient of the free vector's log-density, by differences in NumPy."""
    target, steps = program.log_density + program.log_jacobian, 1e-5 * np.eye(len(free))
    ahead, behind = (
        [program.forward(Arrays(), free + s, target) for s in e] for e in (steps, -steps)
    )
    return np.subtract(ahead, behind) / 2e-5


def assert_same_quantiles(prior, draws):
    """Check the share below three quantiles, to 4 standard errors of 1,000 independent draws."""
    levels = np.array([0.1, 0.5, 0.9])
    for name, quantiles in prior.quantile(levels).items():
        shares = (np.asarray(draws[name], dtype=float).reshape(-1, 1) < quantiles).mean(0)
        assert (np.abs(shares - levels) < 4 * np.sqrt(levels * (1 - levels) / 1000)).all(), name
