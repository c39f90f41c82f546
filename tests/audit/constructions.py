"""The papers' own constructions, and objective priors."""

from math import inf

import numpy as np
from oracles import ON_A_GRID, Check, gauss
from scipy import integrate, special, stats

import lossprior as lp

POSITIVE = (0, inf)


def natural_parameter(rng):
    mean, c, x = rng.lognormal(), rng.uniform(1, 10), rng.exponential(2, rng.integers(1, 20))
    family = lp.ExponentialFamily("-log(-theta)", (-inf, 0), POSITIVE, "0")
    found = lp.loss_matching(family, mean, c=c).update(x).marginal("theta").ppf(0.1)
    yield Check(
        "chance", special.gammaincc(c + len(x), -found * (c * mean + x.sum())), 0.1, ON_A_GRID
    )


def continuous_design(rng):
    design = stats.norm(rng.uniform(-1, 1), rng.uniform(0.5, 3))
    prior = lp.jeffreys(lp.Regression("y ~ 0 + x", "bernoulli", design={"x": design}))
    found = prior.marginal("x").isf(0.005)
    u, weights = gauss(np.linspace(-45, 4, 99), 10)
    x = np.exp(u)
    weights = weights * x**3 * (design.pdf(x) + design.pdf(-x))

    def density(log_slope):
        t = np.exp(log_slope)
        return t * np.sqrt(weights @ (special.expit(t * x) * special.expit(-t * x)))

    cut = np.log(found)
    inner, outer = (integrate.quad(density, *ends)[0] for ends in ((-25, cut), (cut, 38)))
    yield Check("tail", outer / (inner + outer) / 2, 0.005, 1e-4)


def one_observation(rng):
    x, scale = rng.normal(0, 3), rng.lognormal()
    found = lp.prior("normal", mean=stats.norm(), sd=stats.halfcauchy(0, scale)).update([x])
    u, weights = gauss(np.linspace(-25, 20, 46))
    sd = np.exp(u)
    terms = sd * stats.halfcauchy.pdf(sd, 0, scale) * stats.norm.pdf(x, 0, np.hypot(1, sd))
    yield Check("log evidence", found.log_evidence, np.log(terms @ weights), 1e-5)


def triangular_mode(rng):
    family = lp.Family("tri", "where(x<t, log(2*x/t), log(2*(1-x)/(1-t)))", {"t": (0, 1)}, (0, 1))
    x = rng.triangular(0, rng.uniform(0.1, 0.9), 1, rng.integers(3, 25))
    angle, weights = gauss(np.arcsin(np.sqrt([0, *np.sort(x), 1])))
    t = np.sin(angle) ** 2  # Jeffreys's prior is Beta(1/2, 1/2), which is even in the angle.
    weights = weights * stats.triang.pdf(x[:, None], t).prod(0)
    found = lp.jeffreys(family).update(x).mean()["t"]
    yield Check("mean", found, t @ weights / weights.sum(), 1e-5)


def density_with_a_jump(rng):
    cut, x = round(rng.uniform(0.5, 2), 1), rng.exponential(2, 40)
    text = f"where(x<{cut}, log(a) - a*x, log(b) - a*{cut} - b*(x-{cut}))"
    family = lp.Family("pieces", text, {"a": POSITIVE, "b": POSITIVE}, POSITIVE)
    found = lp.jeffreys(family).update(x).marginal("b").ppf(0.1)
    late = x[x >= cut] - cut  # The prior is 1/b times a function of a.
    yield Check("chance", special.gammainc(len(late), found * late.sum()), 0.1, 2e-6)


def reference_for_an_end(rng):
    x = rng.uniform(0, rng.lognormal(), rng.integers(2, 30))
    found = lp.reference(lp.family("uniform", low=0)).update(x).marginal("high").ppf(0.9)
    yield Check("chance", 1 - (x.max() / found) ** len(x), 0.9, ON_A_GRID)


PROBLEMS = (
    natural_parameter,
    continuous_design,
    one_observation,
    triangular_mode,
    density_with_a_jump,
    reference_for_an_end,
)
