"""Users' families with ridges, cancelling terms or two shapes, against direct integrals."""

from math import inf

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lossprior as lp

POSITIVE, REAL = (0, inf), (-inf, inf)


def test_the_burr_information_far_along_its_power():
    density = "log(c*k) + (c - 1)*log(x) - (k + 1)*log(1 + x**c)"
    burr = lp.Family("burr", density, {"c": POSITIVE, "k": POSITIVE}, POSITIVE)
    c, k = np.array([1e-9, 0.3, 2, 1e12]), np.array([0.5, 3.0, 20, 0.1])
    spread = special.polygamma(1, 2) + special.polygamma(1, k + 1)
    on_c = 1 + k / (k + 2) * ((special.psi(2) - special.psi(k + 1)) ** 2 + spread)
    across = (special.psi(2) - special.psi(k)) / (k + 1)
    truth = np.log(on_c / k**2 - across**2) / 2 - np.log(c)
    assert_allclose(lp.jeffreys(burr).log_kernel(c=c, k=k), truth, atol=1e-6)


def test_a_gompertz_that_nears_the_exponential():
    density = "log(a*b) + b*x - a*(exp(b*x) - 1)"
    gompertz = lp.Family("gompertz", density, {"a": POSITIVE, "b": POSITIVE}, POSITIVE)
    x = stats.gompertz(0.3, scale=4).rvs(10, random_state=1)
    posterior = lp.prior(gompertz, a=stats.halfcauchy(), b=stats.expon()).update(x)
    log_b, log_ab = np.meshgrid(np.arange(-30, 1, 0.02) + 0.01, np.arange(-16, 3, 0.05))
    a, b = np.exp(log_ab - log_b), np.exp(log_b)
    logs = (
        11 * log_ab + b * (x.sum() - 1) - a * np.expm1(b[..., None] * x).sum(-1) - np.log1p(a * a)
    )
    masses = np.exp(logs - logs.max())
    truth = masses[log_b < -2].sum() / masses.sum()
    assert posterior.marginal("b").cdf(np.exp(-2)) == pytest.approx(truth, abs=3e-5)


def test_a_generalised_gamma_on_its_curved_ridge():
    density = "log(p) - d*log(a) + (d - 1)*log(x) - (x/a)**p - loggamma(d/p)"
    family = lp.Family("generalised_gamma", density, dict.fromkeys("adp", POSITIVE), POSITIVE)
    n, x = 600, stats.gengamma(2, 1.5).rvs(600, random_state=5)
    prior = lp.loss_matching(family)
    p, d = np.exp(np.arange(-3, 2, 0.005) + 0.0025)[:, None], np.exp(np.linspace(0, 3, 300))
    # The scale integrates in closed form, since the prior is flat in its log.
    logs = n * np.log(p) + d * np.log(x).sum() - n * special.gammaln(d / p) + np.log(d)
    logs += special.gammaln(n * d / p) - n * d / p * np.log((x**p).sum(1, keepdims=True))
    logs += prior.log_kernel(a=1, d=d, p=p)
    masses = np.exp(logs - logs.max()).sum(1)
    truth = masses[p[:, 0] < np.exp(0.3)].sum() / masses.sum()
    assert prior.update(x).marginal("p").cdf(np.exp(0.3)) == pytest.approx(truth, abs=1e-4)


def test_draws_that_miss_a_ridge_are_refused():
    """A quarter of this posterior lies on a plateau toward the half-normal."""
    density = "-log(w) - log(2*pi)/2 - ((x - m)/w)**2/2 + log(erfc(-a*(x - m)/w/sqrt(2)))"
    family = lp.Family("skew_normal", density, {"m": REAL, "w": POSITIVE, "a": REAL}, REAL)
    posterior = lp.loss_matching(family).update(stats.skewnorm(3).rvs(60, random_state=4))
    with pytest.raises(lp.ConvergenceError, match="ridge"):
        posterior.update([], method="importance").marginal("a")


def test_a_family_that_no_data_make_proper_asks_for_a_range():
    density = "log(sqrt(x/b) + sqrt(b/x)) - log(2*a*x) - (x/b + b/x - 2)/(2*a**2) - log(2*pi)/2"
    family = lp.Family("birnbaum_saunders", density, {"a": POSITIVE, "b": POSITIVE}, POSITIVE)
    x = [3, 4, 4, 5, 7, 8, 11, 12]
    with pytest.raises(lp.ImproperError, match="Give a range for a"):
        lp.loss_matching(family).update(x).mean()
    assert lp.loss_matching(lp.family(family, a=(0, 5))).update(x).is_proper
