"""How often the default prior's 95% intervals cover the truth. For a table:

python tests/hierarchy_coverage.py 200 [CASE ...]
"""

import sys

import numpy as np

import lossprior as lp

CASES = ("normal", "poisson", "bernoulli", "gamma", "weibull", "slopes")
N_GROUPS, GROUP_SIZE = 8, 10


def simulate(case, rng):
    """Return a model, its rows and the true values. Some of the lifetimes are censored."""
    group = np.repeat(np.arange(N_GROUPS), GROUP_SIZE)
    truth = {"Intercept": 0.5, "group_sd": np.exp(rng.uniform(np.log(0.3), np.log(1.5)))}
    eta = truth["Intercept"] + truth["group_sd"] * rng.normal(size=N_GROUPS)[group]
    rows, formula = {"group": group, "open": np.zeros(len(group), bool)}, "y ~ (1 | group)"
    if case == "slopes":
        rows["x"], formula = rng.normal(size=len(group)), "y ~ x + (1 + x | group)"
        truth |= {"x": 1.0, "group_x_sd": np.exp(rng.uniform(np.log(0.3), np.log(1.5)))}
        eta += rows["x"] * rng.normal(truth["x"], truth["group_x_sd"], N_GROUPS)[group]
    if case == "weibull":
        lives, ends = np.exp(eta) * rng.weibull(1.5, len(eta)), rng.exponential(5, len(eta))
        rows |= {"y": np.minimum(lives, ends), "open": lives > ends}
    elif case == "poisson":
        rows["y"] = rng.poisson(np.exp(eta))
    elif case == "bernoulli":
        rows["y"] = rng.logistic(eta) > 0
    else:
        rows["y"] = rng.gamma(2, np.exp(eta) / 2) if case == "gamma" else rng.normal(eta)
    return lp.Regression(formula, "normal" if case == "slopes" else case), rows, truth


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
