"""Derived quantities that turn back or have a pole."""

import numpy as np
from oracles import FROM_DRAWS, ON_A_GRID, Check, chance_below, gauss, over_the_sd
from scipy import special, stats

import lossprior as lp

LEVELS = np.array([0.002, 0.025, 0.4, 0.975, 0.998])


def _bent(rng, distribution):
    """Return a function that turns, or blows up, among a distribution's values."""
    a, b, c = distribution.ppf(rng.uniform(0.01, 0.99, 3))
    unit, weak = distribution.std(), 10 ** rng.uniform(-3, 0)
    choices = (
        lambda t: 1 / (t - a),
        lambda t: (t - a) ** 2,
        lambda t: abs(t - a),
        lambda t: (t - a) * (t - b) * (t - c),
        lambda t: (t - b) / (t - a) ** 2,
        lambda t: t + weak * unit**2 / (t - a),
        lambda t: np.sin(3 * (t - a) / unit) + t / unit,
        lambda t: np.log(abs(t - a)),
    )
    return choices[rng.integers(len(choices))]


def _quantiles(found, cdf, within=ON_A_GRID):
    yield Check("chances at quantiles", [cdf(y) for y in found.ppf(LEVELS)], LEVELS, within)


def of_a_chance(rng):
    n = rng.integers(5, 200)
    k = rng.integers(1, n)
    exact, posterior = stats.beta(k + 0.5, n - k + 0.5), lp.loss_matching("bernoulli")
    g = _bent(rng, exact)
    found = posterior.update(np.arange(n) < k).derive(lambda f: g(f.mean()))
    yield from _quantiles(found, lambda y: chance_below(g, exact, y))


def of_a_normal_mean(rng):
    x = rng.normal(rng.normal(0, 3), rng.lognormal(), rng.integers(12, 200))
    exact = stats.t(len(x) - 1, x.mean(), stats.sem(x))
    g = _bent(rng, exact)
    found = lp.loss_matching("normal").update(x).derive(lambda f: g(f.mean()))
    yield from _quantiles(found, lambda y: chance_below(g, exact, y))


def of_both_parameters(rng):
    n = rng.integers(5, 100)
    x, a = rng.normal(rng.normal(0, 1.5 / n**0.5), 1, n), rng.normal(0, 0.3)

    def band(cdf, half):
        return cdf(a + max(half, 0)) - cdf(a - max(half, 0))

    def root(value):
        return max(value, 0) ** 0.5

    def density(y, sd, cdf):
        return 1 - band(cdf, sd * root(-2 * np.log(y * sd * root(2 * np.pi))))

    choices = (  # The function, its cdf at y given the sd, and the sds at which that has a corner.
        (
            lambda f: f.std() / f.mean(),
            lambda y, s, cdf: cdf(0) - cdf(s / y) + (y > 0),
            lambda _: [],
        ),
        (lambda f: f.pdf(a), density, lambda y: [1 / y / root(2 * np.pi)]),
        (
            lambda f: (3 - abs(f.mean() - a)) / (3 * f.std()),
            lambda y, s, cdf: 1 - band(cdf, 3 - 3 * s * y),
            lambda y: [1 / y],
        ),
        (
            lambda f: (f.mean() - a) ** 2 + (f.std() - 1) ** 2,
            lambda y, s, cdf: band(cdf, root(y - (s - 1) ** 2)),
            lambda y: [1 - root(y), 1 + root(y)],
        ),
        (
            lambda f: 1 / (f.mean() + a * f.std()),
            lambda y, s, cdf: cdf(-a * s) - cdf(1 / y - a * s) + (y > 0),
            lambda _: [],
        ),
    )
    function, given, corners = choices[rng.integers(len(choices))]
    found = lp.loss_matching("normal").update(x).derive(function)
    yield from _quantiles(found, lambda y: over_the_sd(x, lambda *at: given(y, *at), corners(y)))


def two_reliabilities(rng):
    first, second = rng.exponential(100, rng.integers(3, 30)), rng.lognormal(5, 0.3, 10)
    age, logs = 10 ** rng.uniform(0, 2.4), np.log(second)
    parts = map(lp.loss_matching, ("exponential", "lognormal"))
    a, b = (
        p.update(x).derive(lambda f: f.sf(age)) for p, x in zip(parts, (first, second), strict=True)
    )
    z, weights = gauss(np.linspace(-7, 7, 15), 10)
    sd = np.sqrt(10 * logs.var() / stats.chi2(9).ppf(special.ndtr(z)))
    worn = special.log_ndtr((logs.mean() - np.log(age)) / sd + z[:, None] / 10**0.5)
    weights, rate = weights * stats.norm.pdf(z), stats.gamma(len(first), scale=1 / first.sum())
    yield from _quantiles(
        a * b, lambda y: weights @ rate.sf((worn - np.log(y)) / age) @ weights, 2e-4
    )


def of_two_rates(rng):
    counts = rng.poisson(rng.uniform(1, 6), (2, 5)) + np.eye(2, 5, dtype=int)
    exact = stats.betaprime(*counts.sum(1)[::-1] + 0.5)
    g, rows = _bent(rng, exact), {"y": counts.ravel(), "t": np.repeat([0, 1], 5)}
    posterior = lp.loss_matching(lp.Regression("y ~ t", "poisson")).update(rows)
    found = posterior.derive(lambda f: g(f.mean()[:, 1] / f.mean()[:, 0]), {"t": [0, 1]})
    yield from _quantiles(found, lambda y: chance_below(g, exact, y))


def of_a_slope(rng):
    x = rng.normal(size=rng.integers(15, 100))
    y = rng.normal(0, 0.3) * x + rng.normal(size=len(x))
    line = stats.linregress(x, y)
    exact = stats.t(len(x) - 2, line.slope, line.stderr)
    g = _bent(rng, exact)
    posterior = lp.loss_matching(lp.Regression("y ~ x", "normal")).update({"x": x, "y": y})
    found = posterior.derive(lambda f: g(f.parameters["x"]))
    yield from _quantiles(found, lambda level: chance_below(g, exact, level), FROM_DRAWS)


PROBLEMS = (
    of_a_chance,
    of_a_normal_mean,
    of_both_parameters,
    two_reliabilities,
    of_two_rates,
    of_a_slope,
)
