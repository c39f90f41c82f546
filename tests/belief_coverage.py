"""How often 95% intervals cover a fixed truth, when the user's partial belief is true. For a table:

python tests/belief_coverage.py 1000
"""

import sys

import numpy as np

import lossprior as lp

C, N_UNITS, STOPPED_AT = 5, 30, 0.2
WEIBULL, LOGNORMAL = {"shape": 2.0, "scale": 100.0}, {"meanlog": 4.0, "sdlog": 0.7}


def _quantiles(*levels):
    return lambda truth, **how: lp.from_quantiles({p: truth.ppf(p) for p in levels}, **how)


def _moments(truth, **how):
    return lp.from_moments(truth.mean(), truth.std(), **how)


def _chips(truth, **how):
    levels = np.array([0, 0.3, 0.8, 0.9999])
    return lp.from_histogram(truth.ppf(levels), np.diff(levels), **how)


CASES = {
    "weibull 1%, 10%": ("weibull", WEIBULL, _quantiles(0.01, 0.1)),
    "weibull 10%, 50%": ("weibull", WEIBULL, _quantiles(0.1, 0.5)),
    "weibull 10%": ("weibull", WEIBULL, _quantiles(0.1)),
    "exponential 1%, 10%": ("exponential", {"rate": 0.01}, _quantiles(0.01, 0.1)),
    "lognormal mean, sd": ("lognormal", LOGNORMAL, _moments),
    "gamma, three bins": ("gamma", {"shape": 4.0, "rate": 0.05}, _chips),
}


def coverage(case, replications, complete):
    """Return each parameter's coverage, among the tests whose posterior is proper."""
    family, values, state = CASES[case]
    truth, rng, hits = lp.family(family).at(**values), np.random.default_rng(0), []
    prior, end = lp.loss_matching(family, state(truth, complete=complete), C), truth.ppf(STOPPED_AT)
    for _ in range(replications):
        lives = truth.rvs(N_UNITS, rng)
        posterior = prior.update(np.minimum(lives, end), censored=lives > end)
        if posterior.is_proper:
            hits.append(
                [abs(posterior.marginal(k).cdf(v) - 0.5) < 0.475 for k, v in values.items()]
            )
    return dict(zip(values, np.mean(hits, axis=0), strict=True))


def _cell(case, complete):
    try:
        found = coverage(case, int(sys.argv[1]), complete)
    except lp.InputError:
        return "refused"
    return ", ".join(f"`{name}` {share:.3f}" for name, share in found.items())


if __name__ == "__main__":
    print("| true statement | completed by the family | with `complete=False` |\n|---|---|---|")
    for case in CASES:
        print(f"| {case} | {_cell(case, True)} | {_cell(case, False)} |", flush=True)
