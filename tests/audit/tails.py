"""Small chances from posteriors that are sampled, which must be right within a factor of 2."""

import numpy as np
from oracles import Check
from scipy import special, stats

import lossprior as lp

TAILS = np.array([1e-3, 1e-4, 1e-6])


def _tails(found, lower, upper):
    chances = np.r_[found.cdf(lower), found.sf(upper)]
    yield Check("log of each tail", np.log(chances + 1e-300), np.log(np.tile(TAILS, 2)), np.log(2))


def _rates(rng):
    groups = rng.integers(3, 8)
    counts = rng.poisson(rng.uniform(0.3, 3), (groups, 5)) + np.eye(1, 5, dtype=int)
    rows = {"y": counts.ravel(), "g": np.repeat(list("abcdefg"[:groups]), 5)}
    posterior = lp.loss_matching(lp.Regression("y ~ g", "poisson")).update(rows)
    return posterior, counts.sum(1) + 0.5


def log_rate_ratio(rng):
    posterior, shapes = _rates(rng)
    exact, found = stats.betaprime(shapes[1], shapes[0]), posterior.marginal(posterior.names[1])
    yield from _tails(found, np.log(exact.ppf(TAILS)), np.log(exact.isf(TAILS)))


def derived_rate_ratio(rng):
    posterior, shapes = _rates(rng)
    found = posterior.derive(lambda f: f.mean()[:, 1] / f.mean()[:, 0], {"g": ["b", "c"]})
    exact = stats.betaprime(shapes[2], shapes[1])
    yield from _tails(found, exact.ppf(TAILS), exact.isf(TAILS))


def chance_in_one_cell(rng):
    groups, n = rng.integers(3, 7), rng.integers(10, 60)
    counts = rng.integers(1, n, groups)
    rows = {
        "y": (np.arange(n) < counts[:, None]).ravel(),
        "g": np.repeat(list("abcdef"[:groups]), n),
    }
    posterior = lp.loss_matching(lp.Regression("y ~ g", "bernoulli")).update(rows)
    exact = stats.beta(counts[0] + 0.5, n - counts[0] + 0.5)
    ends = special.logit([exact.ppf(TAILS), exact.isf(TAILS)])
    yield from _tails(posterior.marginal("Intercept"), *ends)


def fitted_value(rng):
    x = rng.normal(size=rng.integers(10, 60))
    y = x + rng.normal(size=len(x))
    line = stats.linregress(x - 2, y)
    exact = stats.t(len(x) - 2, line.intercept, line.intercept_stderr)
    posterior = lp.loss_matching(lp.Regression("y ~ x", "normal")).update({"x": x, "y": y})
    found = posterior.derive(lambda f: f.mean(), {"x": [2]})
    yield from _tails(found, exact.ppf(TAILS), exact.isf(TAILS))


def beside_a_turn_or_a_pole(rng):
    posterior, shapes = _rates(rng)
    exact, power = stats.betaprime(shapes[1], shapes[0]), rng.choice([-2, -1, 1, 2])
    centre, name = np.log(exact.ppf(rng.uniform(0.02, 0.98))), posterior.names[1]
    found = posterior.derive(lambda f: abs(f.parameters[name] - centre) ** power, {"g": ["a"]})
    gaps = np.r_[found.ppf(TAILS), found.isf(TAILS)] ** (1 / power)
    inside = exact.cdf(np.exp(centre + gaps)) - exact.cdf(np.exp(centre - gaps))
    chances = np.minimum(inside, 1 - inside)
    yield Check("log of each tail", np.log(chances + 1e-300), np.log(np.tile(TAILS, 2)), np.log(2))


PROBLEMS = (
    log_rate_ratio,
    derived_rate_ratio,
    chance_in_one_cell,
    fitted_value,
    beside_a_turn_or_a_pole,
)
