"""Small chances from sampled posteriors, against closed forms."""

import numpy as np
import pytest
from scipy import stats

import lossprior as lp

CHANCES = np.array([1e-3, 1e-4, 1e-5, 1e-6])


def assert_within_a_factor_of_2(found, exact, inverse=np.asarray):
    ratios = [
        found.cdf(inverse(exact.ppf(CHANCES))),
        found.sf(inverse(exact.isf(CHANCES))),
    ] / CHANCES
    assert np.abs(np.log2(ratios)).max() < 1


@pytest.mark.parametrize(
    "counts", [(0, 1, 2), (2, 6, 1, 3), (40, 25, 60, 30), (2, 1, *range(3, 14))]
)
def test_a_ratio_and_a_sum_of_poisson_rates(counts):
    rows = {"y": counts, "g": [f"{k:02}" for k in range(len(counts))]}
    posterior = lp.loss_matching(lp.Regression("y ~ g", "poisson")).update(rows)
    assert "ess" in posterior.diagnostics
    ratio, exact = (
        posterior.marginal(posterior.names[1]),
        stats.betaprime(*np.add(counts[1::-1], 0.5)),
    )
    assert_within_a_factor_of_2(ratio, exact, np.log)
    assert np.abs(np.log2(exact.cdf(np.exp(ratio.ppf(CHANCES))) / CHANCES)).max() < 1
    total = posterior.derive(lambda f: f.mean().sum(1), {"g": ["00", "01"]})
    assert_within_a_factor_of_2(total, stats.gamma(sum(counts[:2]) + 1))


def test_power_tails():
    rng, prior = np.random.default_rng(0), lp.loss_matching(lp.Regression(None, "normal"))
    data = rng.normal(size=(9, 3)), rng.normal(size=9)
    exact, sampled = prior.update(data), prior.update(data, method="importance")
    for name in exact.names[2:]:
        assert_within_a_factor_of_2(sampled.marginal(name), exact.marginal(name))


def test_draws_under_a_learnt_c_have_its_tails():
    prior = lp.loss_matching("normal", stats.norm(0, 1), c=stats.lognorm(1, scale=3))
    drawn, marginal = prior.sample(50_000, 0)["sd"], prior.marginal("sd")
    for bound in (1e6, 1e20):
        assert (drawn > bound).mean() == pytest.approx(marginal.sf(bound), rel=0.2)
