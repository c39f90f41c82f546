"""Quantities that turn or blow up, and verdicts that are hard to read from the tails."""

import pickle
import tracemalloc
from math import inf

import numpy as np
import pytest
from scipy import integrate, stats

import lossprior as lp

X = np.random.default_rng(0).normal(size=12)
MEAN = stats.t(11, X.mean(), stats.sem(X))
LEVELS = np.array([1e-4, 0.025, 0.5, 0.975, 1 - 1e-4])
LINE, POSITIVE = (-inf, inf), (0, inf)


@pytest.fixture(scope="module")
def normal():
    return lp.loss_matching("normal").update(X)


def within(centre, half):
    return MEAN.cdf(centre + half) - MEAN.cdf(centre - half)


def n_moments(distribution):
    return int(np.isfinite([distribution.mean(), distribution.std()]).sum())


@pytest.mark.parametrize(
    ("function", "cdf"),
    [
        (lambda f: 1 / f.mean(), lambda y: MEAN.cdf(0) - MEAN.cdf(1 / y) + (y > 0)),
        (lambda f: (f.mean() - 0.1) ** 2 - 1e-5, lambda y: within(0.1, np.sqrt(y + 1e-5))),
        (lambda f: 1e-5 / (f.mean() - 0.1) ** 2, lambda y: 1 - within(0.1, np.sqrt(1e-5 / y))),
    ],
    ids=["odd pole", "turn", "even pole"],
)
def test_chances_across_a_turn_or_a_pole(normal, function, cdf):
    assert cdf(normal.derive(function).ppf(LEVELS)) == pytest.approx(LEVELS, abs=1e-7)


def test_a_level_set_that_closes_between_the_lines(normal):
    radius, variance = 0.004, stats.invgamma(5.5, scale=5.5 * X.var(ddof=1))

    def across(sd):
        half = np.sqrt(radius**2 - (sd - 0.8) ** 2)
        chance = np.diff(stats.norm.cdf([0.1 - half, 0.1 + half], X.mean(), sd / 12**0.5))[0]
        return 2 * sd * variance.pdf(sd**2) * chance

    expected = integrate.quad(across, 0.8 - radius, 0.8 + radius)[0]
    distance = normal.derive(lambda f: np.hypot(f.mean() - 0.1, f.std() - 0.8))
    assert distance.cdf(radius) == pytest.approx(expected, rel=1e-3)


def test_a_narrow_band_between_the_nodes(normal):
    inside = normal.derive(lambda f: abs(f.mean() - 0.13) < 0.006)
    assert inside.mean() == pytest.approx(within(0.13, 0.006), abs=1e-6)


def test_the_width_of_a_uniform_is_as_good_as_stated():
    posterior = lp.loss_matching("uniform").update([2.1, 3.4, 5.0, 2.7, 4.2])
    widths = posterior.derive(lambda f: f.std() * 12**0.5).ppf(LEVELS)
    error = np.abs(stats.beta(4, 2).sf(2.9 / widths) - LEVELS).max()
    assert error < posterior.diagnostics["error"] < 1e-6


def test_a_product_with_a_reliability_that_rounds_to_one():
    wear = lp.loss_matching("weibull").update([275, 147, 181, 212, 293, 245, 266])
    surge = lp.loss_matching("exponential").update([13, 23, 30, 65, 10, 173])
    system = wear.derive(lambda f: f.sf(1)) * surge.derive(lambda f: f.sf(1))
    alone = np.exp(-stats.gamma(6, scale=1 / 314).isf([0.05, 0.95]))
    assert system.ppf([0.05, 0.95]) == pytest.approx(alone, abs=2e-5)


@pytest.mark.parametrize(("power", "count"), [(-2, 0), (-1, 0), (-0.5, 1), (-0.2, 2), (1, 2)])
def test_a_pole_takes_moments_by_its_order_however_far_off(power, count):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 10, 30)
    posterior = lp.loss_matching(lp.Regression("y ~ x", "normal")).update(
        {"x": x, "y": 2 + x + rng.normal(size=30)}
    )
    assert n_moments(posterior.derive(lambda f: abs(f.parameters["x"]) ** power)) == count


def test_a_pole_counts_only_where_the_prior_allows_it():
    for low, count in ((0.5, 2), (-0.5, 0)):
        prior = lp.prior("normal", mean=stats.uniform(low, 9), sd=stats.halfnorm())
        assert n_moments(prior.update(X + 3).derive(lambda f: 1 / f.mean() ** 2)) == count


def test_a_bounded_quantity_has_moments():
    prior = lp.loss_matching("weibull", stats.weibull_min(2, scale=4000), c=3)
    passing = prior.derive(lambda f: f.sf(1000) ** 12)
    failing = prior.derive(lambda f: 1 - f.sf(1000) ** 12)
    assert passing.mean() == pytest.approx(1 - failing.mean(), abs=1e-6)


def test_a_student_prediction_has_a_mean_only_if_df_stays_clear_of_one():
    x = stats.t(8).rvs(40, random_state=1)
    for low, exists in ((1, False), (1.5, True)):
        posterior = lp.loss_matching(lp.family("student_t", df=(low, inf))).update(x)
        assert np.isfinite(posterior.predictive().mean()) == exists


def test_a_component_that_can_collapse_onto_ties():
    text = "log(0.7*exp(-x**2/2) + 0.3*exp(-(x-m)**2/(2*s**2))/s) - log(2*pi)/2"
    family = lp.Family("contaminated", text, {"m": LINE, "s": POSITIVE}, LINE)
    # k tied values give s**(1 - k), which a gamma prior of shape a outweighs if a > k - 1.
    for shape, is_proper in ((2, False), (2.5, True)):
        prior = lp.prior(family, m=stats.uniform(-10, 20), s=stats.gamma(shape))
        assert prior.update([*X, 2.5, 2.5, 2.5]).is_proper is is_proper


def test_proper_priors_stay_proper():
    x = np.array([410.0, 980, 1500, 1500, 1500])
    prior = lp.prior("weibull", shape=stats.lognorm(0.3, scale=2), scale=stats.loguniform(10, 1e6))
    assert prior.update(x, censored=x == 1500).mean()["shape"] == pytest.approx(1.772366, abs=1e-5)
    assert lp.prior("normal", mean=stats.norm(), sd=stats.halfcauchy()).update([3.0]).is_proper
    assert lp.loss_matching("normal", stats.zipf(5), c=8).is_proper
    text = "a*log(b) + (a-1)*log(x-m) - b*(x-m) - loggamma(a)"
    family = lp.Family("pearson", text, {"a": POSITIVE, "b": POSITIVE, "m": LINE}, ("m", inf))
    prior = lp.prior(family, a=stats.gamma(4), b=stats.expon(), m=stats.norm(0, 10))
    assert prior.update(X).is_proper
    assert not prior.update([*X, X.min()]).is_proper


def test_the_ridge_of_one_observation_is_followed_as_it_narrows():
    posterior = lp.prior("normal", mean=stats.norm(), sd=stats.halfcauchy(0, 1.7)).update([-1.1])
    evidence = integrate.quad(
        lambda sd: stats.halfcauchy.pdf(sd, 0, 1.7) * stats.norm.pdf(1.1, 0, np.hypot(1, sd)),
        0,
        inf,
    )[0]
    assert posterior.log_evidence == pytest.approx(np.log(evidence), abs=1e-7)


def test_predictions_at_many_rows_take_little_memory():
    rng = np.random.default_rng(0)
    rows = {name: rng.normal(size=5000) for name in "abc"}
    seen = {name: values[:100] for name, values in rows.items()} | {"y": rng.poisson(2, 100)}
    posterior = lp.loss_matching(lp.Regression("y ~ a + b + c", "poisson")).update(seen)
    posterior.summary()
    tracemalloc.start()
    posterior.predictive(rows).mean()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


def test_a_small_regression_derives_on_its_grid():
    rows = {"y": [3, 1, 4, 1, 5, 2], "t": [0, 0, 0, 1, 1, 1]}
    posterior = lp.loss_matching(lp.Regression("y ~ t", "poisson")).update(rows)
    found = posterior.derive(lambda f: 1 / f.parameters["t"])
    log_ratio = 1 / found.ppf(LEVELS)
    chances = 0.5 - stats.betaprime(8.5, 8.5).cdf(np.exp(log_ratio)) + (log_ratio > 0)
    assert chances == pytest.approx(LEVELS, abs=1e-6)
    assert pickle.loads(pickle.dumps(found)).ppf(0.3) == pytest.approx(found.ppf(0.3), rel=0.03)


def test_a_weak_pole_takes_a_quantity_below_the_values_at_the_nodes():
    posterior = lp.loss_matching("exponential").update(np.ones(100))
    found = posterior.derive(lambda f: 1 + 1e-4 / (f.parameters["rate"] - 1.01))
    assert found.cdf(0) == pytest.approx(np.diff(stats.gamma(100).cdf([100.99, 101]))[0], rel=1e-4)


def test_an_edge_is_a_pole_only_if_the_prior_does_not_vanish_there():
    rows = {"x": np.arange(12), "y": np.arange(12) + X}
    for slope, count in ((stats.lognorm(1), 2), (stats.halfnorm(), 0)):
        posterior = lp.prior(lp.Regression("y ~ x", "normal"), x=slope).update(rows)
        assert n_moments(posterior.derive(lambda f: 1 / f.parameters["x"])) == count


def test_ratios_in_a_hierarchy_and_in_vector_families():
    rng = np.random.default_rng(0)
    rows = {"y": rng.normal(20, 1, 30), "g": np.arange(30) % 6}
    posterior = lp.loss_matching(lp.Regression("y ~ (1|g)", "normal")).update(rows)
    new = {"g": [0, 1]}
    assert n_moments(posterior.derive(lambda f: f.mean()[:, 0] / f.mean()[:, 1], new)) == 0
    assert n_moments(posterior.derive(lambda f: f.parameters["g_sd"] / f.parameters["sd"], new))
    pairs = lp.loss_matching("multivariate_normal").update(rng.normal(10, 1, (40, 2)))
    assert n_moments(pairs.derive(lambda f: f.mean()[..., 0] / f.mean()[..., 1])) == 0


@pytest.mark.parametrize(("scale", "count"), [(0.3, 2), (0.7, 1), (0.95, 0)])
def test_a_new_studys_rate_has_the_moments_that_the_spreads_prior_leaves(scale, count):
    # With a flat intercept and 4 studies, E exp(k eta) needs k² (1 + 1/4) < 1 / scale².
    model = lp.Regression("e ~ (1 | study)", "poisson", offset="log(t)")
    rows = {"e": [14, 9, 25, 11], "t": [120, 95, 160, 130], "study": range(4)}
    posterior = lp.prior(model, study_sd=stats.halfnorm(scale=scale)).update(rows)
    assert n_moments(posterior.new_group("study")) == count
    assert n_moments(posterior.predictive({"t": [100], "study": [9]})) == count


def test_a_sampled_tail_beside_a_pole():
    rows = {"x": np.arange(12), "y": X}
    line = stats.linregress(rows["x"], X)
    posterior = lp.loss_matching(lp.Regression("y ~ x", "normal")).update(rows)
    found = posterior.derive(lambda f: 1 / f.parameters["x"]).isf([1e-3, 1e-6])
    slope = stats.t(10, line.slope, line.stderr)
    assert slope.cdf(1 / found) - slope.cdf(0) == pytest.approx([1e-3, 1e-6], rel=0.4)
