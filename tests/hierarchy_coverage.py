"""How often the default prior's 95% intervals cover the truth. For a table:

python tests/hierarchy_coverage.py 200 [CASE ...]
"""

import sys

import numpy as np
from scipy.special import expit

import lossprior as lp

N_GROUPS, GROUP_SIZE, N_TRIALS = 8, 10, 3
_OUTCOMES = {
    "normal": lambda rng, eta: rng.normal(eta),
    "bernoulli": lambda rng, eta: rng.logistic(eta) > 0,
    "binomial": lambda rng, eta: rng.binomial(N_TRIALS, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
    "exponential": lambda rng, eta: rng.exponential(np.exp(eta)),
    "gamma": lambda rng, eta: rng.gamma(2, np.exp(eta) / 2),
    "beta": lambda rng, eta: rng.beta(30 * expit(eta), 30 * expit(-eta)).clip(1e-9, 1 - 1e-9),
    "weibull": lambda rng, eta: np.exp(eta) * rng.weibull(1.5, len(eta)),
    "loglogistic": lambda rng, eta: np.exp(rng.logistic(eta, 0.5)),
}
CASES = (*_OUTCOMES, "normal, slopes", "poisson, slopes", "bernoulli, slopes")


def simulate(case, rng):
    """Return a model, its rows and the true values. Some of the lifetimes are censored."""
    family, _, has_slopes = case.partition(", ")
    group = np.repeat(np.arange(N_GROUPS), GROUP_SIZE)
    truth = {"Intercept": 0.5, "group_sd": np.exp(rng.uniform(np.log(0.3), np.log(1.5)))}
    eta = truth["Intercept"] + truth["group_sd"] * rng.normal(size=N_GROUPS)[group]
    rows, formula = {"group": group, "open": np.zeros(len(group), bool)}, "y ~ (1 | group)"
    if has_slopes:
        rows["x"], formula = rng.normal(size=len(group)), "y ~ x + (1 + x | group)"
        truth |= {"x": 1.0, "group_x_sd": np.exp(rng.uniform(np.log(0.3), np.log(1.5)))}
        eta += rows["x"] * rng.normal(truth["x"], truth["group_x_sd"], N_GROUPS)[group]
    rows["y"] = _OUTCOMES[family](rng, eta)
    if family in ("weibull", "loglogistic"):
        ends = rng.exponential(5, len(eta))
        rows |= {"y": np.minimum(rows["y"], ends), "open": rows["y"] > ends}
    trials = N_TRIALS if family == "binomial" else None
    return lp.Regression(formula, family, trials=trials), rows, truth


def coverage(case, replications):
    rng, hits = np.random.default_rng(0), []
    for _ in range(replications):
        model, rows, truth = simulate(case, rng)
        posterior = lp.loss_matching(model).update(rows, censored="open")
        hits.append([abs(posterior.marginal(k).cdf(v) - 0.5) < 0.475 for k, v in truth.items()])
    return dict(zip(truth, np.mean(hits, axis=0), strict=True))


if __name__ == "__main__":
    print("| rows | 95% intervals cover |\n|---|---|")
    for case in sys.argv[2:] or CASES:
        found = coverage(case, int(sys.argv[1]))
        print(f"| {case} | {', '.join(f'`{k}` {v:.3f}' for k, v in found.items())} |", flush=True)
