"""Posteriors with more than one peak."""

from math import inf, pi

import numpy as np
from oracles import FROM_DRAWS, Check, masses, midpoints
from scipy import special, stats

import lossprior as lp

LINE, POSITIVE = (-inf, inf), (0, inf)


def slopes_within_and_between(rng):
    groups, size, between = rng.integers(15, 40), rng.integers(3, 8), rng.uniform(6, 14)
    centre = rng.normal(size=(groups, 1))
    within = rng.uniform(0.1, 0.25) * rng.normal(size=(groups, size))
    x, y = centre + within, between * centre - within + rng.normal(size=within.shape)
    wide = stats.lognorm(2)
    model = lp.Regression("y ~ x + (1|g)", "normal")
    prior = lp.prior(model, Intercept=stats.norm(0, 1e3), x=stats.norm(0, 1e3), sd=wide, g_sd=wide)
    rows = {"y": y.ravel(), "x": x.ravel(), "g": np.arange(groups).repeat(size)}

    slope, u, v = np.ix_(midpoints(-8, 20, 280), midpoints(-0.8, 1.6, 70), midpoints(-8, 4, 100))
    residuals = y - slope * x
    means = residuals.mean(-1, keepdims=True)
    inner = ((residuals - means) ** 2).sum((1, 2), keepdims=True)
    spread = np.exp(2 * v) + np.exp(2 * u) / size
    logs = -groups * (size - 1) * u - inner / 2 * np.exp(-2 * u) - (u**2 + v**2) / 8
    logs = (
        logs - (groups - 1) / 2 * np.log(spread) - groups * means.var(1, keepdims=True) / 2 / spread
    )
    cut = round(between / 2)
    right = masses(logs)[slope.ravel() < cut].sum()
    yield Check("P(slope < cut)", prior.update(rows).marginal("x").cdf(cut), right, FROM_DRAWS)


def leverage_outliers(rng):
    n, k, df = rng.integers(15, 30), rng.integers(3, 9), rng.choice([1.0, 2.0, 4.0])
    x = np.r_[rng.normal(size=n), rng.normal(rng.uniform(6, 10), 0.3, k)]
    y = np.r_[x[:n] + rng.uniform(0.25, 0.5) * rng.normal(size=n), rng.normal(-5, 0.3, k)]
    model = lp.Regression("y ~ x", lp.family("student_t", df=df))
    prior = lp.prior(model, Intercept=stats.norm(0, 5), x=stats.norm(0, 5), scale=stats.lognorm(2))

    a, b, u = np.ix_(midpoints(-2.5, 2.5, 70), midpoints(-1.5, 2.1, 180), midpoints(-3, 1.5, 24))
    logs = -(a**2 + b**2) / 50 - u**2 / 8 - len(x) * u
    for each, value in zip(x, y, strict=True):
        logs = logs - (df + 1) / 2 * np.log1p((value - a - b * each) ** 2 * np.exp(-2 * u) / df)
    found = prior.update({"x": x, "y": y}).marginal("x").cdf(0.3)
    yield Check("P(slope < 0.3)", found, masses(logs)[:, b.ravel() < 0.3].sum(), FROM_DRAWS)


def sceptical_prior(rng):
    n, sceptic = 2 * rng.integers(12, 30), stats.t(rng.integers(4, 10), 0, rng.uniform(0.02, 0.06))
    x = np.arange(n) % 2
    y = rng.uniform(2, 4.5) * x + rng.normal(size=n)
    stated = {"Intercept": stats.norm(0, 1e3), "x": sceptic, "sd": stats.lognorm(3)}
    posterior = lp.prior(lp.Regression("y ~ x", "normal"), **stated).update({"x": x, "y": y})

    b, u = np.ix_(midpoints(-1, 7, 4000), midpoints(-1.5, 2, 100))
    squares = n * (y - b * x).var(1, keepdims=True)
    shares = masses(sceptic.logpdf(b) - u**2 / 18 - (n - 1) * u - squares / 2 * np.exp(-2 * u))
    yield Check("P(x > 0.5)", posterior.marginal("x").sf(0.5), shares[750:].sum(), FROM_DRAWS)


def two_components(rng):
    w, n, gap = round(rng.uniform(0.35, 0.5), 2), rng.integers(15, 60), rng.uniform(1.5, 4)
    x = rng.normal(size=n) + np.where(np.arange(n) % 2, gap, -gap)
    text = f"log({w}*exp(-(x-a)**2/2) + (1-{w})*exp(-(x-b)**2/2)) - log(2*pi)/2"
    family = lp.Family("two", text, {"a": LINE, "b": LINE}, LINE)
    posterior = lp.prior(family, a=stats.norm(0, 5), b=stats.norm(0, 5)).update(x)

    a, b = np.ix_(*[midpoints(-12, 12, 300)] * 2)
    logs = -(a**2 + b**2) / 50
    for each in x:
        logs = logs + np.log(w * stats.norm.pdf(each, a) + (1 - w) * stats.norm.pdf(each, b))
    yield Check("mean of a", posterior.mean()["a"], (masses(logs) * a).sum(), 1e-4)


def angle_near_the_wrap(rng):
    x = rng.vonmises(pi + rng.normal(0, 0.1), rng.uniform(2, 12), rng.integers(10, 60))
    text = "k*cos(x-m) - log(2*pi*besseli(0,k))"
    family = lp.Family("angle", text, {"m": (-pi, pi), "k": POSITIVE}, (-pi, pi))
    posterior = lp.prior(family, m=stats.uniform(-pi, 2 * pi), k=stats.expon(0, 10)).update(x)

    m, u = np.ix_(midpoints(-pi, pi, 8000), midpoints(-6, 5, 110))
    k, cosines = np.exp(u), np.cos(x - m).sum(1, keepdims=True)
    shares = masses(k * cosines - len(x) * (np.log(special.i0e(k)) + k) + u - k / 10)
    yield Check("P(m < 0)", posterior.marginal("m").cdf(0), shares[:4000].sum(), 1e-4)


PROBLEMS = (
    slopes_within_and_between,
    leverage_outliers,
    sceptical_prior,
    two_components,
    angle_near_the_wrap,
)
