"""The stated accuracy, and the error that `diagnostics` owns to."""

import numpy as np
from oracles import ON_A_GRID, Check, gauss, over_the_sd
from scipy import integrate, special, stats

import lossprior as lp

LEVELS = np.array([0.001, 0.025, 0.3, 0.5, 0.8, 0.975])


def _as_stated(posterior, found, cdf, within=ON_A_GRID):
    check = Check("chances at quantiles", [cdf(y) for y in found.ppf(LEVELS)], LEVELS, within)
    yield check
    yield check._replace(what="diagnostics", within=posterior.diagnostics["error"])


def from_a_uniform(rng):
    n, p = rng.integers(3, 60), rng.uniform(0.02, 0.98)
    x = rng.normal(0, 10) + rng.lognormal() * rng.random(n)
    posterior, span = lp.loss_matching("uniform").update(x), np.ptp(x)

    def quantile_below(y):
        # Given the width, `low` is uniform from max(x) - width to min(x).
        def share(r):
            width = span / r
            below = np.clip((y - p * width - x.max() + width) / (width - span), 0, 1)
            return below * n * (n - 1) * r ** (n - 2) * (1 - r)

        corners = span * np.array([p / (y - x.min()), (1 - p) / (x.max() - y)])
        return integrate.quad(share, 0, 1, points=corners.clip(0, 1), epsabs=1e-11)[0]

    width = posterior.derive(lambda f: f.std() * 12**0.5)
    yield from _as_stated(posterior, width, lambda y: stats.beta(n - 1, 2).sf(span / y))
    yield from _as_stated(posterior, posterior.derive(lambda f: f.ppf(p)), quantile_below)


def chance_under_a_uniform(rng):
    n = rng.integers(3, 40)
    x = rng.random(n)
    span = np.ptp(x)
    posterior, t = lp.loss_matching("uniform").update(x), x.max() + span * rng.uniform(-2, 1) / n

    def exceeds(y):
        # The chance of passing t exceeds y where low + (1 - y) width > t.
        def share(r):
            width = span / r
            above = np.clip((x.min() - t + (1 - y) * width) / (width - span), 0, 1)
            return above * n * (n - 1) * r ** (n - 2) * (1 - r)

        corners = span * np.array([(1 - y) / (t - x.min()), y / (x.max() - t)])
        return integrate.quad(share, 0, 1, points=corners.clip(0, 1), epsabs=1e-11)[0]

    found, y = posterior.derive(lambda f: f.sf(t)), rng.uniform(0, 2, 4) / (n + 2)
    stated = min(posterior.diagnostics["error"], ON_A_GRID)
    yield Check("chances", found.sf(y), [exceeds(each) for each in y], stated)
    past = (t - x.max()) / span
    mean = ((1 + past) ** (1 - n) if past > 0 else 1 - (n - 1) * past) / (n + 1)
    yield Check("mean", found.mean(), mean, stated)
    yield Check("predictive", posterior.predictive().sf(t), mean, stated)


def from_a_lognormal(rng):
    x, z = rng.normal(rng.normal(0, 3), rng.uniform(0.1, 1.5), rng.integers(3, 300)), rng.normal()
    posterior = lp.loss_matching("lognormal").update(np.exp(x))
    exact = stats.t(len(x) - 1, x.mean(), stats.sem(x))
    yield from _as_stated(posterior, posterior.marginal("meanlog"), exact.cdf)
    found = posterior.derive(lambda f: f.ppf(special.ndtr(z)))
    yield from _as_stated(
        posterior, found, lambda y: over_the_sd(x, lambda sd, cdf: cdf(np.log(y) - z * sd))
    )


def from_a_gamma(rng):
    x = rng.gamma(10 ** rng.uniform(-0.3, 1.5), rng.lognormal(), rng.integers(4, 200))
    posterior = lp.prior("gamma", shape=stats.lognorm(2), rate=stats.gamma(2, scale=5)).update(x)
    u, weights = gauss(np.linspace(-6, 9, 121), 12)
    k, n, total = np.exp(u), len(x), x.sum() + 0.2
    logs = k * np.log(x).sum() - n * special.gammaln(k) - u**2 / 8
    logs += special.gammaln(n * k + 2) - n * k * np.log(total)
    weights = weights * np.exp(logs - logs.max())

    def rate_below(limit):
        return special.gammainc(n * k + 2, total * limit) @ weights / weights.sum()

    yield from _as_stated(posterior, posterior.marginal("rate"), rate_below)
    yield from _as_stated(
        posterior, posterior.derive(lambda f: f.mean()), lambda y: 1 - rate_below(k / y)
    )


def from_three_parameters(rng):
    x, p = rng.standard_t(4, rng.integers(15, 40)), rng.uniform(0.6, 0.99)
    stated = {"df": stats.uniform(2, 8), "loc": stats.norm(0, 5), "scale": stats.lognorm(1)}
    posterior = lp.prior("student_t", **stated).update(x)
    (df, by_df), (u, by_u) = gauss([2, 5, 10], 7), gauss(np.linspace(-2.2, 1.8, 6), 12)
    df, u = df[:, None, None], u[:, None]
    constant = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - np.log(df) / 2 - u

    def integral(low, high):
        t, by_t = gauss(np.linspace(0, 1, 5), 16)
        loc = low + (high - low) * t
        logs = sum(np.log1p((each - loc) ** 2 * np.exp(-2 * u) / df) for each in x)
        logs = len(x) * constant - (df + 1) / 2 * logs - loc**2 / 50 - u**2 / 2
        return by_df @ ((np.exp(logs) * (high - low)) @ by_t) @ by_u

    centre, reach = np.median(x), 3 * np.exp(u) + 0.5

    def below(y):
        cut = (y - np.exp(u) * stats.t.ppf(p, df)).clip(centre - reach, centre + reach)
        lower, upper = integral(centre - reach, cut), integral(cut, centre + reach)
        return lower / (lower + upper)

    yield from _as_stated(posterior, posterior.derive(lambda f: f.ppf(p)), below, 4 * ON_A_GRID)


def predictions_at_many_rows(rng):
    groups, n = rng.integers(3, 7), rng.integers(2000, 20_000)
    counts, labels = rng.poisson(4, (groups, 20)), np.array(list("abcdef"[:groups]))
    rows, chosen = {"y": counts.ravel(), "g": labels.repeat(20)}, rng.integers(groups, size=n)
    posterior = lp.loss_matching(lp.Regression("y ~ g", "poisson")).update(rows)
    found = posterior.predictive({"g": labels[chosen]}).mean()
    yield Check("means", found / ((counts.sum(1)[chosen] + 0.5) / 20), 1, 0.007)


PROBLEMS = (
    from_a_uniform,
    chance_under_a_uniform,
    from_a_lognormal,
    from_a_gamma,
    from_three_parameters,
    predictions_at_many_rows,
)
