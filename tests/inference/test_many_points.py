"""Results that are interpolated, because many are asked for at once, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import lossprior as lp

LEVELS = special.ndtr(np.linspace(-4.5, 4.5, 1001))


def normal_case(n, seed=0):
    """Return a posterior, and the exact distributions of its 90% quantile and its prediction."""
    x = np.random.default_rng([n, seed]).normal(5, 3, n)
    centre, sd, root = x.mean(), x.std(ddof=1), np.sqrt(n)
    quantile = stats.nct(n - 1, stats.norm.ppf(0.9) * root, centre, sd / root)
    predictive = stats.t(n - 1, centre, sd * np.sqrt(1 + 1 / n))
    return lp.loss_matching("normal").update(x), quantile, predictive


@pytest.mark.parametrize("n", [4, 40])
def test_a_thousand_points_are_as_good_as_one(n):
    posterior, *truths = normal_case(n)
    results = posterior.derive(lambda f: f.ppf(0.9)), posterior.predictive()
    for found, truth in zip(results, truths, strict=True):
        x = truth.ppf(LEVELS)
        assert_allclose(found.cdf(x), LEVELS, rtol=1e-5)
        assert_allclose(found.sf(x), LEVELS[::-1], rtol=1e-5)
        assert_allclose(found.pdf(x), truth.pdf(x), rtol=1e-4)
        assert_allclose(
            special.ndtri(truth.cdf(found.ppf(LEVELS))), special.ndtri(LEVELS), atol=3e-6
        )
        assert stats.kstest(found.rvs(2000, rng=0), truth.cdf).pvalue > 1e-3


def test_three_parameters_give_the_same_alone_or_in_a_crowd():
    posterior = lp.loss_matching("student_t").update(stats.t(4).rvs(80, random_state=0))
    for found in (posterior.predictive(), posterior.derive(lambda f: f.ppf(0.9))):
        x = found.ppf(np.linspace(0.01, 0.99, 300))
        assert_allclose(found.cdf(x[::60]), np.linspace(0.01, 0.99, 300)[::60], atol=3e-6)
        assert_allclose(found.cdf(x)[::60], found.cdf(x[::60]), atol=3e-6)


@pytest.mark.parametrize("gap", [0.0, 6.0, 25.0])
def test_the_difference_of_two_derived_quantities(gap):
    (first, upper, _), (second, lower, _) = normal_case(8), normal_case(15, 1)
    found = first.derive(lambda f: f.ppf(0.9)) - second.derive(lambda f: f.ppf(0.9))
    truth = integrate.quad(lambda q: upper.sf(lower.ppf(q) + gap), 0, 1, epsabs=1e-11, limit=200)[0]
    assert found.sf(gap) == pytest.approx(truth, abs=3e-7, rel=1e-6)


def test_one_quantile_of_many_shapes():
    half = (0, np.inf)
    lomax = lp.Family("lomax", "log(a/s) - (a + 1)*log(1 + x/s)", {"a": half, "s": half}, half)
    a, s = np.exp(np.random.default_rng(0).uniform(-4, 8, (2, 3000)))
    assert_allclose(lomax.at(a=a, s=s).ppf(0.1), stats.lomax.ppf(0.1, a, scale=s), rtol=1e-9)


def test_the_chance_of_one_huge_count_is_refused():
    predictive = lp.loss_matching("negative_binomial").update([3, 0, 9, 14, 2, 5]).predictive()
    with pytest.raises(lp.InputError, match="lost in rounding"):
        predictive.pmf(1e100)


def test_too_many_draws_are_refused_at_once():
    with pytest.raises(lp.InputError, match="200,000,000"):
        normal_case(5)[0].predictive().rvs((10**5, 10**5))
