import numpy as np
import pytest
import sympy as sp
from scipy import stats

import lossprior as lp
from lossprior import scores

NORMAL = stats.norm()


@pytest.mark.parametrize("normal", [NORMAL, stats.Normal(), lp.family("normal").at(mean=0, sd=1)])
def test_the_standard_normal(normal):
    found = [f(normal, 1) for f in (scores.log, scores.tsallis, scores.hyvarinen)]
    found += [scores.self_information(normal), scores.fisher_information(normal)]
    expected = [1.4189385332, -0.2018466573, -0.5, -1.4189385332, 0.5]
    assert found == pytest.approx(expected, abs=1e-10)


def test_kernel_scores():
    assert scores.kernel(NORMAL, 1) == pytest.approx(-0.2620201803, abs=1e-10)
    theta = np.array([0.2, 0.9])
    expected = np.exp(-1) - (2 - np.exp(-theta) - np.exp(theta - 1))
    assert scores.kernel(stats.uniform(), theta, "exp(-abs(x - y))") == pytest.approx(expected)


@pytest.mark.parametrize("phi", ["p*log(p)", lambda p: p * np.log(p), sp.S("q*log(q)")])
def test_bregman_contains_the_log_score(phi):
    theta, gamma = np.array([0.1, 4.0]), stats.gamma(3)
    assert scores.bregman(gamma, theta, phi) == pytest.approx(-gamma.logpdf(theta), rel=1e-9)


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_hyvarinen_near_an_edge_and_in_a_tail(unit):
    x = np.array([1e-9, 0.3, 2, 300])
    expected = (-4 / x**2 + (4 / x - 1) ** 2 / 2) / unit**2
    found = scores.hyvarinen(stats.gamma(5, scale=unit), x * unit)
    assert found == pytest.approx(expected, rel=1e-7, abs=0)
    assert np.isnan(scores.hyvarinen(stats.gamma(5), -1))


@pytest.mark.parametrize("fisher", ["p'^2/(2*p)", lambda p, q: q**2 / p / 2, sp.S("q**2/p/2")])
def test_local_derives_hyvarinen(fisher):
    assert scores.local(fisher)(NORMAL, [0, 1, 3]) == pytest.approx([-1, -0.5, 3.5])


def test_local_derives_the_log_score():
    assert scores.local("p*log(p) - p")(NORMAL, 1) == pytest.approx(1.4189385332)


def test_informations():
    assert scores.fisher_information(stats.gamma(5)) == pytest.approx(1 / 6, rel=1e-8)
    assert scores.fisher_information(stats.laplace()) == pytest.approx(0.5, rel=1e-5)
    assert np.isnan(scores.fisher_information(stats.gamma(1.5)))
    assert scores.relative_fisher_information(NORMAL, stats.norm(2)) == pytest.approx(4)
    assert scores.self_information(stats.poisson(3)) == pytest.approx(-stats.poisson(3).entropy())


def test_the_smooth_shape_has_less_information_than_the_peak():
    priors = [lp.score_prior((0, 1), shape=shape) for shape in ("smooth", "peak")]
    totals = [scores.self_information(p) + scores.fisher_information(p) for p in priors]
    assert totals == pytest.approx([20.04, 23.20], abs=0.005)


def test_the_order_of_two_priors_changes_with_the_parameterisation():
    before = [scores.self_information(stats.powerlaw(a)) for a in (0.5, 1)]
    after = [scores.self_information(stats.expon(scale=1 / a)) for a in (0.5, 1)]
    assert before == pytest.approx([np.log(0.5) + 1, 0], abs=1e-8)
    assert after == pytest.approx([np.log(0.5) - 1, -1])


def test_refusals():
    with pytest.raises(lp.InputError, match="above 1"):
        scores.tsallis(NORMAL, 0, gamma=1)
    with pytest.raises(lp.InputError, match="discrete"):
        scores.hyvarinen(stats.poisson(2), 1)
    with pytest.raises(lp.InputError, match="distribution"):
        scores.log(1.0, NORMAL)
    with pytest.raises(lp.InputError, match="allowed"):
        scores.local("open(p)")


def test_the_scores_of_a_posteriors_own_distributions():
    posterior, exact = lp.jeffreys("poisson").update([3, 8, 4]), stats.gamma(15.5, scale=1 / 3)
    for found in (posterior.marginal("rate"), posterior.derive(lambda f: f.mean())):
        assert lp.scores.fisher_information(found) == pytest.approx(9 / 13.5 / 2, rel=1e-4)
        assert lp.scores.self_information(found) == pytest.approx(-exact.entropy(), rel=1e-6)


def test_the_kernel_score_of_a_heavy_tail():
    found = lp.scores.kernel(stats.cauchy(), 0, lambda x, y: 1 / (1 + (x - y) ** 2))
    assert found == pytest.approx(1 / 6 - 1 / 2, rel=1e-6)
