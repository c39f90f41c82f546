"""The papers' own constructions, against closed forms and direct integrals."""

from math import inf

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import lossprior as lp


def test_the_exponential_in_its_natural_parameter():
    family = lp.ExponentialFamily("-log(-theta)", (-inf, 0), (0, inf), "0")
    posterior = lp.loss_matching(family, 2.0, c=3).update([1, 4])
    assert posterior.quantile(0.5)["theta"] == pytest.approx(-stats.gamma(5).median() / 11)


def test_a_term_with_no_parameter_asks_nothing_of_the_belief():
    posterior = lp.loss_matching(lp.family("inverse_gaussian", shape=1), 2, c=3).update([1, 4])
    root = np.linspace(0, 3, 30001)
    mass = integrate.cumulative_trapezoid(np.exp(5 * root**2 - 5.5 * root**4), root, initial=0)
    truth = np.interp(0.5, mass / mass[-1], root) ** -2
    assert posterior.quantile(0.5)["mean"] == pytest.approx(truth, rel=1e-4)


def test_a_slope_under_a_continuous_design_has_a_power_tail():
    """The figures are from nested quadrature of the root of E[x² exp(tx) / (1 + exp(tx))²]."""
    model = lp.Regression("y ~ 0 + x", "bernoulli", design={"x": stats.norm(1, 2)})
    assert_allclose(lp.jeffreys(model).quantile([0.975, 0.995])["x"], [190.5, 4759], rtol=0.02)


def test_the_simulated_reference_prior_of_a_triangular_mode_is_a_u():
    density = "where(x < t, log(2*x/t), log(2*(1 - x)/(1 - t)))"
    prior = lp.reference(lp.Family("triangular", density, {"t": (0, 1)}, (0, 1)), m=100)
    assert prior.log_kernel(t=0.1) - prior.log_kernel(t=0.5) == pytest.approx(0.511, abs=0.4)


def test_reference_priors_with_a_moving_jump():
    pareto = lp.reference("pareto").log_kernel(shape=[1, 2, 1], scale=[1, 1, 3])
    assert_allclose(pareto - pareto[0], -np.log([1, 2, 3]), atol=1e-9)
    uniform = lp.reference("uniform").log_kernel(low=[0, 1], high=[1, 5])
    assert uniform[1] - uniform[0] == pytest.approx(-np.log(4))


@pytest.mark.parametrize("name", ["g_sd", "sd"])
def test_a_hierarchy_refuses_data_beyond_a_score_prior(name):
    rng, g = np.random.default_rng(0), np.repeat(range(10), 5)
    y = rng.normal(rng.normal(0, 3, 10)[g], 3)
    short = {name: lp.score_prior((0, inf), u0=1.31)}
    prior = lp.prior(lp.Regression("y ~ (1 | g)", "normal"), short)
    with pytest.raises(lp.InputError, match="support"):
        prior.update({"y": 3 * y, "g": g})
    prior.update({"y": y / 20, "g": g})


def test_fisher_informations_where_a_density_underflows():
    assert lp.scores.fisher_information(stats.cosine()) == pytest.approx(0.5, rel=1e-4)
    found = lp.scores.relative_fisher_information(stats.cauchy(), stats.laplace())
    assert found == pytest.approx(1.5 - 4 / np.pi, rel=1e-4)


@pytest.mark.parametrize(
    ("domains", "settings"),
    [
        ([(0, 1), (0, inf)], {"u0": 1.31}),
        ([(0, 1), (-1, 2)], {}),
        ([(0, 1), (0, 2)], {"c": 0}),
        ([(0, 1), (0, 3)], {"shape": "lomax", "centre": [0, 1]}),
    ],
)
def test_a_joint_score_prior_with_bounded_coordinates(domains, settings):
    joint = lp.score_prior(domains, **settings)
    axes = [low + (high - low) * (np.arange(300) + 0.5) / 300 for low, high in joint.support()]
    points = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
    masses = joint.pdf(points) * np.prod(np.diff(joint.support())) / len(points)
    assert masses.sum() == pytest.approx(1, abs=2e-4)
    assert_allclose(joint.mean(), masses @ points, atol=2e-4)
    assert_allclose(joint.cov(), np.cov(points.T, aweights=masses, ddof=0), atol=2e-4)
    assert_allclose(joint.rvs(4000, rng=0).std(0), np.diag(joint.cov()) ** 0.5, rtol=0.06)


def test_a_joint_lomax_on_an_interval_and_a_half_line():
    joint = lp.score_prior([(0, inf), (0, 1)])
    total = integrate.dblquad(lambda a, b: joint.pdf([a, b]), 0, 1, 0, inf, epsabs=1e-3)[0]
    assert total == pytest.approx(1, abs=1e-3)
    family = lp.Family(
        "zip",
        "where(x < 0.5, log(w + (1-w)*exp(-m)), log(1-w) + x*log(m) - m - loggamma(x+1))",
        {"m": (0, inf), "w": (0, 1)},
        (0, inf),
        discrete=True,
    )
    m, w = np.meshgrid(np.arange(0, 12, 0.02) + 0.01, np.arange(0, 1, 0.004) + 0.002)
    masses = (w + (1 - w) * np.exp(-m)) ** 2 * (1 - w) ** 3 * m**7 * np.exp(-3 * m)
    masses /= (1 + m + np.abs(w - 0.5)) ** 3
    found = lp.prior(family, joint=joint).update([0, 0, 1, 2, 4]).mean()["w"]
    assert found == pytest.approx((masses * w).sum() / masses.sum(), abs=1e-4)
