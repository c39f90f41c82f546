"""Writes the files beside it, and their numbers. Run it with release 0.2.0 installed."""

import json
import warnings
from pathlib import Path

from scipy import stats

import lossprior as lp

ARMS = {"r": [21, 14, 30, 8], "n": [90, 45, 88, 41], "age": [-2, 1, 5, 3], "study": range(4)}
TRIAL = {"arm": [0] * 8 + [1] * 8, "y": [1, 1] + [0] * 6 + [1] * 4 + [0] * 4}
LIVES = {"hours": [42, 68, 95, 120, 51, 33, 87, 74], "hot": [0, 0, 0, 0, 1, 1, 1, 1]}
LOW_TAIL = {0.01: 10, 0.1: 32}


def arms(formula="r ~ (1 | study)"):
    return lp.loss_matching(lp.Regression(formula, "binomial", trials="n")).update(ARMS)


def pumps():
    one_pump = lp.loss_matching("gamma", {0.05: 0.1, 0.3: 0.2}, 20)
    model = lp.Regression("r ~ (1 | study)", "poisson", offset="log(n)")
    return lp.loss_matching(model, effects={"study": one_pump}).update(ARMS)


CASES = {
    "low-tail": lambda: lp.loss_matching("weibull", LOW_TAIL, 5).update(LIVES["hours"]),
    "pooled": lambda: lp.loss_matching("weibull", lp.pool([LOW_TAIL, [40, 90]]), 5),
    "low-tail-regression": lambda: lp.loss_matching(
        lp.Regression("hours ~ hot", "weibull"), LOW_TAIL, 5
    ).update(LIVES),
    "second-level": pumps,
    "spread": arms,
    "covariate": lambda: lp.prior("bernoulli", p=arms("r ~ age + (1 | study)").new_group()).update(
        TRIAL["y"]
    ),
    "wrong-scale": lambda: lp.prior(
        lp.Regression("y ~ arm", "bernoulli"), Intercept=arms().new_group(), arm=stats.norm(0, 3)
    ).update(TRIAL),
    "vague-chance": lambda: (
        lp.prior("bernoulli", p=stats.beta(11, 32)).robust(0.2).update(TRIAL["y"])
    ),
    "vague-rate": lambda: (
        lp.prior("exponential", rate=stats.gamma(20, scale=0.005)).robust(0.2).update([30, 45])
    ),
}

if __name__ == "__main__":
    assert lp.__version__ == "0.2.0"
    warnings.simplefilter("ignore")
    here, quartiles = Path(__file__).parent, {}
    for name, build in CASES.items():
        prior = build()
        prior.save(here / f"{name}.json")
        quartiles[name] = {k: v.tolist() for k, v in prior.quantile([0.25, 0.5, 0.75]).items()}
    (here.parent / "expected" / "priors.json").write_text(json.dumps(quartiles, indent=1) + "\n")
