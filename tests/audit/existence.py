"""Whether a posterior is proper, and which moments a quantity has."""

from math import inf

import numpy as np
from oracles import FROM_DRAWS, Check, masses, midpoints, n_moments
from scipy import special, stats

import lossprior as lp

LINE, POSITIVE = (-inf, inf), (0, inf)
RICE = "log(x) - 2*log(s) - (x**2+v**2)/(2*s**2) + log(besseli(0, x*v/s**2))"


def _pole(rng):
    """Return a function with a pole at 0, and how many moments that leaves it."""
    choices = (
        (lambda t: 1 / t, 0),
        (lambda t: 1 / t**2, 0),
        (lambda t: t + 1 / abs(t), 0),
        (lambda t: np.exp(1 / t), 0),
        (lambda t: abs(t) ** -0.6, 1),
        (lambda t: 1 / (1 + t**2), 2),
        (lambda t: np.log(abs(t)), 2),
    )
    return choices[rng.integers(len(choices))]


def pole_in_one_sample(rng):
    name = rng.choice(["normal", "logistic", "gumbel", "laplace"])
    x = rng.normal(10 ** rng.uniform(0.5, 2), 1, rng.integers(20, 100)) * 10 ** rng.uniform(-1, 2)
    g, count = _pole(rng)
    found = lp.loss_matching(name).update(x).derive(lambda f: g(f.ppf(0.4)))
    yield Check("moments", n_moments(found), count)


def pole_in_a_regression(rng):
    n, name = rng.integers(60, 400), rng.choice(["normal", "poisson", "bernoulli"])
    rows = {f"x{j}": rng.normal(size=n) for j in range(rng.integers(1, 6))}
    eta = 0.3 + rng.uniform(0.7, 1.5) * rows["x0"]
    y = {"normal": rng.normal(eta), "poisson": rng.poisson(np.exp(eta))}
    y = y.get(name, rng.random(n) < special.expit(eta))
    model = lp.Regression("y ~ " + " + ".join(rows), name)
    g, count = _pole(rng)
    found = lp.loss_matching(model).update(rows | {"y": y}).derive(lambda f: g(f.parameters["x0"]))
    yield Check("moments", n_moments(found), count)


def bounded_quantity(rng):
    x, age = 100 * rng.weibull(2, rng.integers(3, 12)), 10 ** rng.uniform(0.5, 2.2)
    power, top = rng.integers(1, 60), rng.choice([1, 100])
    posterior = lp.prior("weibull", shape=stats.lognorm(1)).update(x)
    found = posterior.derive(lambda f: top * f.sf(age) ** power).mean() / top
    # Given the shape k, scale**-k has a gamma distribution.
    u = midpoints(-6, 4, 2000)
    k, totals = np.exp(u), special.logsumexp(np.outer(np.exp(u), np.log(x / age)), 1)
    shares = masses(-(u**2) / 2 + (len(x) - 1) * u + k * np.log(x / age).sum() - len(x) * totals)
    yield Check("mean", found, shares @ special.expit(totals - np.log(power)) ** len(x), 1e-6)


def rate_of_a_new_study(rng):
    k, scale = rng.integers(3, 8), rng.choice([0.25, 0.35, 0.45, 1.2])
    t = rng.integers(60, 200, k)
    events = rng.poisson(t * np.exp(rng.normal(-2, 0.3, k)))
    model = lp.Regression("e ~ (1 | study)", "poisson", offset="log(t)")
    prior = lp.prior(model, Intercept=stats.norm(-2, 1), study_sd=stats.halfnorm(scale=scale))
    found = prior.update({"e": events, "t": t, "study": range(k)}).new_group("study").mean()
    # exp(tau²/2) has a mean under a half-normal only if the scale is below 1.
    yield Check("has a mean", np.isfinite(found), scale < 1)
    if scale < 1:
        mu, tau, z = np.ix_(midpoints(-4.5, 0.5, 100), midpoints(0, 2.5, 60), midpoints(-6, 6, 200))
        eta = mu + tau * z
        logs = -((mu + 2) ** 2) / 2 - (tau / scale) ** 2 / 2
        for e, each in zip(events, t, strict=True):
            terms = e * eta - each * np.exp(eta) - z**2 / 2
            logs = logs + special.logsumexp(terms, -1, keepdims=True)
        right = (masses(logs) * np.exp(mu + tau**2 / 2)).sum()
        yield Check("mean", found / right, 1, FROM_DRAWS)


def collapse_onto_ties(rng):
    k, shape, place = (
        rng.integers(1, 6),
        rng.integers(1, 5) + rng.choice([0, 0.5]),
        rng.uniform(1, 5),
    )
    x = np.r_[rng.lognormal(size=rng.integers(10, 400)), [place] * k]
    text = rng.choice(
        [
            "log(0.7*exp(-x) + 0.3*exp(-(log(x)-m)**2/(2*s**2))/(s*x*sqrt(2*pi)))",
            "log(0.5*exp(-x/2)/2 + 0.25*exp(-abs(log(x)-m)/s)/(s*x))",
        ]
    )
    family = lp.Family("parts", str(text), {"m": LINE, "s": POSITIVE}, POSITIVE)
    posterior = lp.prior(family, m=stats.norm(0, 3), s=stats.gamma(shape)).update(x)
    # Across the spike, k tied values leave s**(1 - k), and the prior s**(shape - 1).
    yield Check("is proper", posterior.is_proper is True, shape > k - 1)


def proper_priors(rng):
    name = rng.choice(["weibull", "gamma", "lognormal", "loglogistic", "normal", "gumbel"])
    choices = (
        stats.loguniform(10 ** rng.uniform(-3, -1), 10 ** rng.uniform(2, 6)),
        stats.halfcauchy(),
        stats.uniform(0.01, 500),
        stats.lognorm(rng.uniform(0.3, 2)),
    )
    stated = {each: choices[rng.integers(4)] for each in lp.family(name).names}
    x = rng.lognormal(rng.uniform(0, 3), 0.5, rng.integers(1, 12))
    posterior = lp.prior(name, **stated).update(x, censored=rng.random(len(x)) < 0.3)
    yield Check("is proper", posterior.is_proper is True, True)


def rice_or_pearson(rng):
    n = rng.integers(20, 100)
    if rng.random() < 0.5:
        family = lp.Family("rice", RICE, {"v": POSITIVE, "s": POSITIVE}, POSITIVE)
        posterior = lp.loss_matching(family).update(
            stats.rice(rng.uniform(1, 6)).rvs(n, random_state=rng)
        )
    else:
        text = "a*log(b) + (a-1)*log(x-m) - b*(x-m) - loggamma(a)"
        family = lp.Family("pearson", text, {"a": POSITIVE, "b": POSITIVE, "m": LINE}, ("m", inf))
        prior = lp.prior(family, a=stats.gamma(4), b=stats.expon(), m=stats.norm(0, 10))
        posterior = prior.update(rng.normal(0, 3) + rng.gamma(rng.uniform(2, 8), 1, n))
    yield Check("is proper", posterior.is_proper is True, True)


def count_belief_with_a_power_tail(rng):
    belief = (stats.zipf, stats.yulesimon)[rng.integers(2)](rng.uniform(4, 10))
    c = rng.uniform(3, 20)
    found = lp.loss_matching("normal", belief, c=c).marginal("sd").median()
    yield Check("median", stats.chi2(c - 1).sf(c * belief.var() / found**2), 0.5, 1e-6)


PROBLEMS = (
    pole_in_one_sample,
    pole_in_a_regression,
    bounded_quantity,
    rate_of_a_new_study,
    collapse_onto_ties,
    proper_priors,
    rice_or_pearson,
    count_belief_with_a_power_tail,
)
