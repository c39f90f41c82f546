"""Small chances from sampled posteriors, against closed forms."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import special, stats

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


def test_a_tail_on_both_sides_of_the_posterior():
    rows = {"y": [5, 3, 12, 7], "g": list("abcd")}
    posterior = lp.loss_matching(lp.Regression("y ~ g", "poisson")).update(rows)
    exact, centre = stats.betaprime(3.5, 5.5), -1.6
    found = posterior.derive(lambda f: abs(f.parameters["g[T.b]"] - centre), {"g": ["a"]})
    gaps = found.isf(CHANCES)
    chances = exact.cdf(np.exp(centre - gaps)) + exact.sf(np.exp(centre + gaps))
    assert np.abs(np.log2(chances / CHANCES)).max() < 1


@pytest.mark.parametrize("group", [0, 3, 99])
def test_a_groups_rate_in_a_poisson_hierarchy(group):
    counts = np.array([0, 4, 9, 2, 14, 5, 3, 7])
    stated = {"Intercept": stats.norm(1, 1), "g_sd": stats.lognorm(0.4, scale=0.7)}
    prior = lp.prior(lp.Regression("y ~ 1 + (1 | g)", "poisson"), stated)
    posterior = prior.update({"y": counts, "g": np.arange(8)})
    found = posterior.derive(lambda f: np.log(f.mean()), {"g": [group]})

    centre, log_sd = np.linspace(-4, 6, 90)[:, None, None], np.linspace(-2.2, 2, 60)[:, None]
    eta = np.linspace(-22, 22, 1300)
    second = stats.norm.pdf(eta, centre, np.exp(log_sd))
    likelihoods = stats.poisson.pmf(counts[:, None], np.exp(eta))
    integrals = second @ likelihoods.T
    top = stats.norm.pdf(centre, 1, 1) * stats.norm.pdf(log_sd, np.log(0.7), 0.4)
    top = top * integrals.prod(-1, keepdims=True)
    if group < len(counts):
        top, second = top / integrals[..., group, None], second * likelihoods[group]
    masses = (top * second).sum((0, 1))
    masses /= masses.sum()
    below, above = masses.cumsum() - masses / 2, masses[::-1].cumsum()[::-1] - masses / 2
    chances = np.interp(found.ppf(CHANCES), eta, below), np.interp(found.isf(CHANCES), eta, above)
    assert np.abs(np.log2(chances / CHANCES)).max() < 1


@pytest.mark.parametrize("n_groups", [5, 30])
def test_a_contrast_with_crossed_groups(n_groups):
    rng = np.random.default_rng(1)
    a, b = np.divmod(rng.choice(n_groups**2, 4 * n_groups, replace=False), n_groups)
    y = rng.normal(size=n_groups)[a] + rng.normal(size=n_groups)[b] + rng.normal(size=len(a))
    spread = stats.lognorm(0.4)
    model = lp.Regression("y ~ 1 + (1 | a) + (1 | b)", lp.family("normal", sd=1))
    prior = lp.prior(model, {"Intercept": stats.norm(0, 2), "a_sd": spread, "b_sd": spread})
    found = prior.update({"y": y, "a": a, "b": b}).derive(
        lambda f: f.mean()[:, 0] - f.mean()[:, 1], {"a": [a[0], -1], "b": [b[0], b[0]]}
    )

    masses, means, sds = [], [], []
    for sd_a, sd_b in itertools.product(np.geomspace(0.15, 8, 24), repeat=2):
        covariance = 4 + sd_a**2 * (a == a[:, None]) + sd_b**2 * (b == b[:, None]) + np.eye(len(y))
        pull, solved = sd_a**2 * (a == a[0]), np.linalg.inv(covariance)
        log_likelihood = (np.linalg.slogdet(solved)[1] - y @ solved @ y) / 2
        masses.append(log_likelihood + stats.norm.logpdf(np.log([sd_a, sd_b]), 0, 0.4).sum())
        means.append(pull @ solved @ y)
        sds.append(np.sqrt(2 * sd_a**2 - pull @ solved @ pull))
    exact, masses = stats.norm(means, sds), special.softmax(masses)
    below, above = found.ppf(CHANCES)[:, None], found.isf(CHANCES)[:, None]
    chances = exact.cdf(below) @ masses, exact.sf(above) @ masses
    assert np.abs(np.log2(chances / CHANCES)).max() < 1


def test_each_entry_of_a_batch_has_its_tails():
    rows = {"y": [2, 6, 1, 3], "g": list("abcd")}
    posterior = lp.loss_matching(lp.Regression("y ~ g", "poisson")).update(rows)
    found, exact = posterior.derive(lambda f: f.mean(), rows), stats.gamma(np.add(rows["y"], 0.5))
    chances = CHANCES[:, None]
    ratios = [found.cdf(exact.ppf(chances)), exact.sf(found.isf(chances))] / chances
    assert np.abs(np.log2(ratios)).max() < 1
    assert pickle.loads(pickle.dumps(found)).median() == pytest.approx(exact.median(), rel=0.03)
