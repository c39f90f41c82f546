"""One small prior of every kind, with further rows to update it with."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import lossprior as lp

LIFE = {0.05: 20, 0.5: 70, 0.95: 160}
HOURS = [17.9, 33.0, 42.1, 48.5, 54.1, 67.8, 68.9, 93.1, 105.8, 173.4]
RUNNING = [False] * 7 + [True] * 3
COUNTS = [1, 3, 2, 2, 5, 1, 4]
POINTS = [[0.1, 1.2], [1.4, 2.9], [-0.3, 0.2], [0.8, 1.1], [2.0, 3.3]]


def trial(n: int = 24, shift: float = 0.0) -> pd.DataFrame:
    """Rows made by arithmetic, so that no random generator's version matters."""
    i = np.arange(n) + shift
    dose, noise = np.round(2 + 2 * np.sin(1.7 * i), 2), np.round(np.cos(2.3 * i**1.5), 2)
    site = np.arange(n) % 4
    y = np.round(1 + 0.5 * dose + noise + np.array([-1.0, 0.2, 0.9, 0.1])[site], 2)
    return pd.DataFrame(
        {
            "patient": [f"patient {k}" for k in range(n)],
            "dose": dose,
            "arm": pd.Categorical(
                np.where(np.arange(n) % 3, "drug", "placebo"), ["placebo", "drug"]
            ),
            "site": np.array(list("ABCD"))[site],
            "y": y,
            "cured": np.where(dose + 2 * noise > 2, "cured", "ill"),
            "events": np.floor(np.exp(y / 2)).astype(int),
            "years": 1 + site / 2,
            "days": np.round(np.exp(y), 1),
            "left": noise > 0.7,
        }
    )


class Case(NamedTuple):
    """`build` gives the prior, and `more` is data for a later update."""

    build: Callable[[], lp.Prior]
    more: Any


def _life(belief: Any, family: Any = "gamma") -> Case:
    return Case(lambda: lp.loss_matching(family, belief(), c=4).update(HOURS[:5]), HOURS[5:])


def _rows(build: Callable[[], lp.Prior], **keywords: Any) -> Case:
    return Case(lambda: build().update(trial(), **keywords), trial(8, 0.5))


def _rayleigh() -> lp.Family:
    return lp.Family("rayleigh", "log(x/s**2) - x**2/(2*s**2)", {"s": (0, inf)}, (0, inf))


def _normal(formula: str, **settings: Any) -> lp.Regression:
    return lp.Regression(formula, "normal", **settings)


def _arrays(frame: pd.DataFrame) -> tuple[Any, Any]:
    return np.column_stack([np.ones(len(frame)), frame["dose"]]), frame["cured"].to_numpy()


def _rising(frame: pd.DataFrame) -> Any:
    return stats.norm(1 + frame["dose"] / 2, 1.5)


def _weibull() -> lp.Prior:
    return lp.loss_matching("weibull", LIFE, c=5)


def _counted(prior: lp.Prior) -> lp.Prior:
    return prior.update(COUNTS)


CASES = {
    "prior": Case(_weibull, HOURS),
    "improper": Case(lambda: lp.jeffreys("normal"), HOURS),
    "censored": Case(lambda: _weibull().update(HOURS, censored=RUNNING), [60, 75]),
    "intervals": Case(
        lambda: (
            lp.loss_matching("lognormal", LIFE, c=2, information="det", gamma=0.4)
            .update(stats.CensoredData([40, 55], left=[30], right=[90], interval=[[50, 80]]))
            .update([45, 70], truncated=(10, [100, inf]), weights=[2, 0.5], learning_rate=0.8)
        ),
        HOURS,
    ),
    "truncated-counts": Case(
        lambda: lp.loss_matching("poisson", 2, c=3).update(COUNTS, truncated=(1, 9)), COUNTS
    ),
    "sandwich": Case(lambda: _weibull().update(HOURS, learning_rate="sandwich"), [60, 75]),
    "fixed": _life(lambda: LIFE, lp.family("normal", sd=30, mean=(0, 500))),
    "moving-support": _life(lambda: LIFE, "generalized_pareto"),
    "own-family": Case(lambda: lp.loss_matching(_rayleigh(), LIFE, c=2).update(HOURS), [50]),
    "moments": _life(lambda: lp.from_moments(80, 40)),
    "histogram": _life(lambda: lp.from_histogram([10, 50, 100, 200], [3, 5, 2])),
    "observations": _life(lambda: _weibull().update(HOURS, censored=RUNNING).belief),
    "pool": _life(lambda: lp.pool([LIFE, [40, 90], stats.lognorm(0.5, 0, 70)], [2, 1, 1])),
    "scipy-variable": _life(lambda: stats.truncate(40 * stats.Normal() + 70, lb=0)),
    "member": _life(lambda: lp.family("weibull").at(shape=2, scale=80)),
    "listed": Case(
        lambda: lp.loss_matching("poisson", stats.rv_discrete(values=([1, 4], [0.3, 0.7])), c=2),
        COUNTS,
    ),
    "predictive": Case(
        lambda: lp.loss_matching("poisson", lp.min_kl("poisson", [1, 3]).predictive(), c=3),
        COUNTS,
    ),
    "reference": Case(lambda: lp.reference("normal", ["sd", "mean"]).update(HOURS), [50]),
    "matching": Case(lambda: lp.probability_matching("normal", "sd").update(HOURS), [50]),
    "hartigan": Case(lambda: _counted(lp.hartigan("poisson")), COUNTS),
    "kullback-risk": Case(lambda: _counted(lp.kullback_risk("poisson", "rate/2")), COUNTS),
    "maximum-entropy": Case(lambda: _counted(lp.maximum_entropy("poisson", {"rate": 2})), COUNTS),
    "stated": Case(
        lambda: lp.prior("weibull", shape=lp.score_prior((0, inf)), scale=LIFE).update(HOURS), [50]
    ),
    "joint": Case(
        lambda: lp.prior("normal", joint=lp.score_prior([(-inf, inf), (0, inf)], scale=50)).update(
            HOURS
        ),
        [50],
    ),
    "marginal": Case(
        lambda: lp.prior("exponential", rate=_weibull().update(HOURS).marginal("shape")), [0.4, 0.7]
    ),
    "finite": Case(lambda: _counted(lp.min_kl("poisson", [1, 2, 3, 5], belief=2, c=1)), COUNTS),
    "categorical": Case(
        lambda: lp.loss_matching("categorical", {"red": 0.2, "blue": 0.5, 3: 0.3}, c=4).update(
            ["red", "blue", "red"]
        ),
        ["blue"],
    ),
    "multivariate-normal": Case(
        lambda: lp.loss_matching(
            "multivariate_normal", stats.multivariate_normal([0, 1], [[1, 0.5], [0.5, 2]]), c=6
        ).update(pd.DataFrame(POINTS, columns=["height", "mass"])),
        {"mass": [1.0], "height": [0.5]},
    ),
    "robust": Case(lambda: _counted(lp.loss_matching("poisson", 1, c=20).robust(0.2)), COUNTS),
    "borrowed": Case(lambda: _counted(_counted(lp.hartigan("poisson")).robust(0.1)), COUNTS),
    "learnt-c": Case(lambda: _counted(lp.loss_matching("poisson", 1, c={1: 0.5, 20: 0.5})), COUNTS),
    "regression": _rows(
        lambda: lp.loss_matching(_normal("y ~ bs(dose, df=4) + arm"), stats.norm(2, 2), c=3)
    ),
    "regression-no-rows": Case(lambda: lp.loss_matching(_normal("y ~ dose")), trial()),
    "logistic": _rows(
        lambda: lp.jeffreys(lp.Regression("cured ~ scale(dose)", "bernoulli", success="cured"))
    ),
    "arrays": Case(
        lambda: lp.jeffreys(lp.Regression(None, "bernoulli", success="cured")).update(
            _arrays(trial())
        ),
        _arrays(trial(8, 0.5)),
    ),
    "survival": _rows(
        lambda: lp.loss_matching(lp.Regression("days ~ dose", "weibull")), censored="left"
    ),
    "design": Case(
        lambda: lp.loss_matching(
            lp.Regression(
                "events ~ dose",
                "poisson",
                offset="log(years)",
                design={"dose": stats.randint(0, 5), "years": [1, 2]},
            ),
            3,
            c=4,
        ),
        trial(),
    ),
    "function": _rows(
        lambda: lp.loss_matching(_normal("y ~ dose"), _rising, c=5, where={"dose": [0, 2, 4]})
    ),
    "earlier-rows": _rows(lambda: lp.loss_matching(_normal("y ~ dose"), trial(9, 0.3), c=3)),
    "stated-regression": _rows(
        lambda: lp.prior(
            _normal("y ~ dose"), sd=stats.halfnorm(0, 2), joint=stats.multivariate_t([0, 0], df=5)
        )
    ),
    "hierarchy": _rows(lambda: lp.loss_matching(_normal("y ~ dose + (1 | site)"))),
    "second-level": _rows(
        lambda: lp.loss_matching(
            _normal("y ~ dose + (1 | site)"),
            effects={"site": lp.loss_matching("normal", stats.norm(1, 1), c=4)},
        )
    ),
}

ARMS = {"r": [21, 14, 30, 8], "n": [90, 45, 88, 41], "age": [38, 41, 45, 39], "study": range(4)}


def _arms(formula: str = "r ~ (1 | study)", **settings: Any) -> lp.Prior:
    model = lp.Regression(formula, "binomial", trials="n")
    return lp.loss_matching(model, **settings).update(ARMS)


def _lives() -> lp.Regression:
    return lp.Regression("days ~ dose", "weibull")


_SHAPE = {"shape": stats.lognorm(0.3, scale=2)}
_CURES = [1, 0, 0, 1, 0]

CASES |= {
    "one-quantile": _life(lambda: {0.1: 30}, "weibull"),
    "fixed-shape": _life(lambda: lp.from_quantiles(LIFE, complete=False)),
    "completed": _life(
        lambda: lp.loss_matching("weibull", {0.01: 9, 0.1: 30}, 3).belief, "weibull"
    ),
    "some-parameters": Case(
        lambda: lp.loss_matching("weibull", {0.1: 30}, 4, priors=_SHAPE), HOURS
    ),
    "some-coefficients": _rows(lambda: lp.prior(_lives(), dose=stats.norm(0, 0.3))),
    "censored-earlier-rows": _rows(
        lambda: lp.loss_matching(_lives(), trial(12, 0.3), 5, censored="left"), censored="left"
    ),
    "exponential-spread": Case(_arms, ARMS),
    "information-spread": Case(lambda: _arms(spread="information"), ARMS),
    "new-group": Case(
        lambda: lp.prior(
            "bernoulli", p=_arms("r ~ age + (1 | study)").new_group(at={"age": 40}, scale="link")
        ),
        _CURES,
    ),
    "carried": _rows(
        lambda: lp.prior(
            lp.Regression("cured ~ dose", "bernoulli", success="cured"),
            Intercept=_arms().new_group(),
        )
    ),
    "composite": Case(
        lambda: lp.loss_matching(lp.competing({"a": "exponential", "b": "exponential"})).update(
            HOURS[:4], cause=["a", "b", None, "b"]
        ),
        HOURS[4:],
    ),
    "summarised": Case(lambda: lp.jeffreys("poisson").update(lp.summarised(2.5, total=7)), COUNTS),
    "vague": Case(
        lambda: lp.prior("bernoulli", p=stats.beta(11, 32)).robust(0.2, stats.beta(1, 1)), _CURES
    ),
    "further-predictor": _rows(
        lambda: lp.loss_matching(_normal("y ~ dose", predictors={"sd": "~ scale(dose) + arm"}))
    ),
    "ordinal": _rows(
        lambda: lp.loss_matching(
            lp.Regression("site ~ dose", "ordinal"), {"D": 0.1, "A": 0.2, "B": 0.3, "C": 0.4}, c=8
        )
    ),
    "multinomial": _rows(
        lambda: lp.loss_matching(lp.Regression("site ~ dose", "categorical"), trial(24, 0.3), c=12)
    ),
    "piecewise": _rows(
        lambda: lp.loss_matching(lp.Regression("days ~ dose", lp.piecewise_exponential()))
    ),
    "piecewise-sample": Case(
        lambda: lp.loss_matching(lp.piecewise_exponential([50]), LIFE, c=4).update(HOURS), HOURS
    ),
    "r-spelling": _rows(
        lambda: lp.loss_matching(lp.Regression("Surv(days, left == 0) ~ factor(site)", "weibull"))
    ),
}


def numbers(prior: lp.Prior) -> dict[str, Any]:
    """Return what a user would see of a prior."""
    found = {"names": list(prior.names), "c": prior.c, "n": prior.n, "proper": prior.is_proper}
    if prior.is_proper:
        found["quartiles"] = {k: v.tolist() for k, v in prior.quantile([0.25, 0.5, 0.75]).items()}
    return found
