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


SKEW = "log(2/s) - log(2*pi)/2 - ((x - m)/s)**2/2 + log(normal_cdf(a*(x - m)/s))"
TRIANGULAR = "where(x < t, log(2*x/t), log(2*(1 - x)/(1 - t)))"


def test_draws_follow_a_generalised_gamma_to_both_of_its_limits():
    density = "log(p) - d*log(a) + (d - 1)*log(x) - (x/a)**p - loggamma(d/p)"
    family = lp.Family("generalised_gamma", density, dict.fromkeys("adp", POSITIVE), POSITIVE)
    n, x = 30, stats.gengamma(2, 1.5).rvs(30, random_state=5)
    log_p, d = np.arange(-10, 16, 0.05)[:, None] + 0.025, np.exp(np.arange(-2, 12, 0.05))
    p, prior = np.exp(log_p), lp.loss_matching(family)
    logs = n * log_p + d * np.log(x).sum() - n * special.gammaln(d / p) + np.log(d)
    logs += special.gammaln(n * d / p) + prior.log_kernel(a=1, d=d, p=p)
    logs -= n * d / p * special.logsumexp(p * np.log(x), axis=1, keepdims=True)
    masses = np.exp(logs - logs.max()).sum(1)
    cuts, posterior = np.array([-2, -1, 0, 1, 2]), prior.update(x)
    truth = [masses[log_p[:, 0] < cut].sum() / masses.sum() for cut in cuts]
    assert "ridge" in posterior.diagnostics["method"]
    assert posterior.diagnostics["error"] < 4e-3
    assert_allclose(posterior.marginal("p").cdf(np.exp(cuts)), truth, atol=1e-3)


def test_the_information_near_a_simpler_family():
    skew = lp.jeffreys(lp.Family("skew", SKEW, {"m": REAL, "s": POSITIVE, "a": REAL}, REAL))
    a, z = np.array([0.01, 0.05, 0.2, 1, 3])[:, None], np.arange(-12, 12, 0.01)
    ratio = np.exp(stats.norm.logpdf(a * z) - special.log_ndtr(a * z))
    scores = np.stack([z - a * ratio, z * z - 1 - a * z * ratio, z * ratio], -1)
    scores *= np.sqrt(0.01 * stats.skewnorm.pdf(z, a))[..., None]
    truth = np.log(np.linalg.svd(scores, compute_uv=False)).sum(-1)
    assert_allclose(skew.log_kernel(m=0, s=1, a=a[:, 0]), truth, atol=1e-6)


def test_the_information_of_two_shapes_has_no_bad_bands():
    density = "where(x < 0.5, log(w + (1-w)*exp(-m)), log(1-w) + x*log(m) - m - loggamma(x+1))"
    family = lp.Family("zip", density, {"w": (0, 1), "m": POSITIVE}, POSITIVE, discrete=True)
    w, m = special.expit(np.linspace(-9, 3, 25))[:, None], np.exp(np.linspace(-3, 3, 9))
    truth = np.log(stats.poisson.sf(1, m) / m / (w + (1 - w) * np.exp(-m))) / 2
    assert_allclose(lp.jeffreys(family).log_kernel(w=w, m=m), truth, atol=1e-6)


def test_corners_jumps_and_humps():
    triangular = lp.jeffreys(lp.Family("triangular", TRIANGULAR, {"t": (0, 1)}, (0, 1)))
    t = np.array([0.01, 0.3, 0.9])
    assert_allclose(triangular.log_kernel(t=t), -np.log(t * (1 - t)) / 2, atol=1e-6)
    density = "where(x < 1, log(a) - a*x, log(b) - a - b*(x - 1))"
    pieces = lp.Family("pieces", density, {"a": POSITIVE, "b": POSITIVE}, POSITIVE).at(a=1, b=2)
    assert_allclose(pieces.sf([0.2, 0.9, 2]), np.exp([-0.2, -0.9, -3]), rtol=1e-7)
    density = "log(w*exp(-x**2/2) + (1 - w)*50*exp(-(50*(x - m))**2/2)) - log(2*pi)/2"
    humps = lp.Family("humps", density, {"w": (0, 1), "m": REAL}, REAL).at(w=0.3, m=40)
    assert_allclose(humps.cdf([0, 20, 40]), [0.15, 0.3, 0.65], rtol=1e-7)


def test_five_parameters():
    """A multinomial with flat priors on its conditional chances has beta posteriors."""
    names, counts = "abcde", np.array([9, 7, 12, 5, 8, 6])
    density = "+".join(
        f"where(x < {j - 0.5}, 0, where(x < {j + 0.5}, log({name}), log(1 - {name})))"
        for j, name in enumerate(names)
    )
    family = lp.Family("steps", density, dict.fromkeys(names, (0, 1)), (0, 5), discrete=True)
    posterior = lp.uniform(family).update(np.repeat(range(6), counts))
    truth = (counts + 1) / (counts[::-1].cumsum()[::-1] + 2)
    assert_allclose(list(posterior.mean().values()), truth[:5], atol=3e-3)
    assert posterior.predictive().ppf([0.1, 0.95]).tolist() == [0, 5]


def test_special_functions_in_a_density():
    zeta = lp.Family("zeta", "-s*log(x) - log(zeta(s))", {"s": (1, inf)}, (1, inf), discrete=True)
    s, h = np.array([1.2, 2, 5]), 1e-3
    bend = np.log(special.zeta(s + h) * special.zeta(s - h) / special.zeta(s) ** 2) / h**2
    assert_allclose(np.ptp(lp.jeffreys(zeta).log_kernel(s=s) - np.log(bend) / 2), 0, atol=2e-5)
    density = "log(x/s**2) - (x**2 + v**2)/(2*s**2) + log(besseli(0, x*v/s**2))"
    rice = lp.Family("rice", density, {"v": POSITIVE, "s": POSITIVE}, POSITIVE).at(v=100, s=1)
    assert rice.cdf(101) == pytest.approx(stats.rice(100).cdf(101), rel=1e-7)


def test_a_family_that_no_data_make_proper_asks_for_a_range():
    density = "log(sqrt(x/b) + sqrt(b/x)) - log(2*a*x) - (x/b + b/x - 2)/(2*a**2) - log(2*pi)/2"
    family = lp.Family("birnbaum_saunders", density, {"a": POSITIVE, "b": POSITIVE}, POSITIVE)
    x = [3, 4, 4, 5, 7, 8, 11, 12]
    with pytest.raises(lp.ImproperError, match="Give a range for a"):
        lp.loss_matching(family).update(x).mean()
    assert lp.loss_matching(lp.family(family, a=(0, 5))).update(x).is_proper


def test_a_jump_that_moves_inside_the_support():
    """The mean score of t is 2 exp(-t), which stands for the root of the information."""
    density = "where(x < t, -x, log(3) - t - 3*(x - t))"
    family = lp.Family("change", density, {"t": (0, 3)}, POSITIVE)
    x, t = np.array([0.2, 0.5, 0.9, 1.1, 1.3, 1.6]), (np.arange(30_000)[:, None] + 0.5) / 10_000
    masses = np.exp(np.where(x < t, -x, np.log(3) + 2 * t - 3 * x).sum(1) - t[:, 0])
    found = lp.loss_matching(family).update(x).mean()["t"]
    assert found == pytest.approx(masses @ t[:, 0] / masses.sum(), abs=1e-5)
    with pytest.raises(lp.InputError, match="jumps"):
        lp.jeffreys(family)


def test_the_order_of_parameters_makes_another_family():
    density, x = "log(k/s) + (k - 1)*log(x/s) - (x/s)**k", [0.4, 1.1, 2.5, 3.0, 7.2]
    expected = lp.jeffreys("weibull").update(x).quantile(0.5)
    for names in ("ks", "sk"):
        family = lp.Family("ordered", density, dict.fromkeys(names, POSITIVE), POSITIVE)
        found = lp.jeffreys(family).update(x).quantile(0.5)
        assert [found["k"], found["s"]] == pytest.approx(
            [expected["shape"], expected["scale"]], 1e-5
        )


def test_a_threshold_whose_information_is_infinite_is_flat():
    density = "log(b/a) + (b - 1)*log((x - g)/a) - ((x - g)/a)**b"
    family = lp.Family("w3", density, {"g": POSITIVE, "a": POSITIVE, "b": (1, 10)}, ("g", inf))
    prior, b = lp.loss_matching(family), np.array([1.05, 1.2, 1.5])
    # Nothing is lost to a threshold that is known exactly, which leaves the Weibull's constant.
    assert np.ptp(prior.log_kernel(g=[1, 5, 10], a=60, b=b)) < 0.01
    assert prior.log_kernel(g=1, a=6, b=3) - prior.log_kernel(g=9, a=60, b=3) == pytest.approx(
        np.log(10)
    )
    with pytest.raises(lp.InputError, match="infinite"):
        lp.jeffreys(family).log_kernel(g=1, a=1, b=1.5)
