"""The bootstrap and the sandwich, against the Dirichlet process's moments and by simulation."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lossprior as lp
from lossprior.analysis.bootstrap import dirichlet_counts
from lossprior.analysis.fitting.choose import best_fit

X = np.random.default_rng(0).gamma(2, 3, 25)
LOGISTIC = lp.Regression(None, "bernoulli")


def logistic_data(n, p):
    rng = np.random.default_rng(1)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    return x, rng.random(n) < special.expit(x[:, 1])


def assert_moments(draws, mean, variance):
    """Each to four Monte Carlo standard errors."""
    assert draws.mean() == pytest.approx(mean, abs=4 * stats.sem(draws))
    assert draws.var() == pytest.approx(variance, abs=4 * stats.sem((draws - mean) ** 2))


def test_the_bayesian_bootstraps_variance():
    draws = lp.jeffreys("normal").update(X).bootstrap(20_000, rng=0)
    assert_moments(draws["mean"], X.mean(), X.var() / 26)


@pytest.mark.parametrize("model", ["normal", lp.Regression("y ~ 1", "normal")])
def test_the_belief_brings_its_own_spread(model):
    belief = stats.expon(scale=12)
    pooled = lp.pool([belief, X], [10, 25])
    draws = lp.loss_matching(model, belief, 10).update({"y": X}).bootstrap(10_000, rng=0)
    assert_moments(next(iter(draws.values())), pooled.mean(), pooled.var() / 36)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("bernoulli", [1, 0, 0, 0]),
        (lp.Regression("y ~ 1", "bernoulli"), {"y": [1, 0, 0, 0]}),
        (lp.Regression("y ~ 1", "binomial", trials="m", design={"m": [7]}), None),
    ],
)
def test_a_chance_is_beta_distributed(model, data):
    prior = lp.loss_matching(model, 0.4, 5)
    (draws,) = (prior.update(data) if data else prior).bootstrap(4000, rng=0).values()
    chances = draws if model == "bernoulli" else special.expit(draws)
    assert stats.kstest(chances, stats.beta(*((3, 6) if data else (2, 3))).cdf).pvalue > 1e-3


def test_a_mean_alone_has_the_familys_spread():
    for model in ("poisson", lp.Regression("y ~ 1", "poisson")):
        (draws,) = lp.loss_matching(model, 30, 9).bootstrap(4000, rng=0).values()
        assert_moments(draws if model == "poisson" else np.exp(draws), 30, 3)


def test_the_vector_families():
    shares = lp.jeffreys("categorical").update(list("aaabbc")).bootstrap(4000, rng=0)
    assert stats.kstest(shares["p[b]"], stats.beta(2, 4).cdf).pvalue > 1e-3
    rows, belief = X[:24].reshape(12, 2), stats.multivariate_normal([0, 5], [[4, 1], [1, 9]])
    posterior = lp.loss_matching("multivariate_normal", belief, 3).update(rows)
    mean, cov = posterior.belief.mean(), posterior.belief.cov()
    assert_moments(posterior.bootstrap(4000, rng=0)["mean[1]"], mean[1], cov[1, 1] / 16)


@pytest.mark.parametrize(
    "model",
    ["weibull", "gamma", "laplace", "gev"]
    + [lp.Regression("y ~ x", each) for each in ("weibull", "gamma", "laplace")],
)
@pytest.mark.parametrize("is_censored", [False, True])
def test_each_draw_is_the_fit_under_its_weights(model, is_censored):
    frame = pd.DataFrame({"y": X, "x": np.linspace(-1, 1, 25), "late": is_censored & (X > 9)})
    keywords = {"censored": "late"} | ({"column": "y"} if isinstance(model, str) else {})
    posterior = lp.loss_matching(model).update(frame, **keywords)
    weights = dirichlet_counts(np.ones(25), 3, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        found = best_fit(posterior.internals.construction).resampler().refit(weights).points
    for point, row in zip(found, weights, strict=True):
        flat = lp.loss_matching(model, information=None).update(frame, weights=row, **keywords)
        least = lp.compare([model], frame, weights=row, **keywords)["loss"].iloc[0]
        reached = flat.log_kernel(dict(zip(flat.names, point, strict=True)))
        assert reached == pytest.approx(-25 * least, abs=2e-3)


def test_logistic_draws_agree_with_scikit_learn():
    from sklearn.linear_model import LogisticRegression

    data = logistic_data(200, 4)
    posterior = lp.jeffreys(LOGISTIC).update(data)
    weights = dirichlet_counts(np.ones(200), 20, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        found = best_fit(posterior.internals.construction).resampler().refit(weights).points
    peer = LogisticRegression(C=1e12, fit_intercept=False, tol=1e-10)
    expected = [peer.fit(*data, sample_weight=each).coef_[0].copy() for each in weights]
    assert np.abs((found - expected) / list(posterior.std().values())).max() < 0.02


def test_separated_data_need_a_belief():
    model, data = (
        lp.Regression("y ~ x", "bernoulli"),
        {"x": [0] * 5 + [1] * 5, "y": [0] * 5 + [1] * 5},
    )
    with pytest.raises(lp.ImproperError, match=r"separated.*belief"):
        lp.jeffreys(model).update(data).bootstrap(10)
    with pytest.raises(lp.ImproperError, match=r"p goes to 0.*belief"):
        lp.jeffreys("bernoulli").update([0] * 5).bootstrap(10)
    draws = lp.loss_matching(model, 0.5, 2).update(data).bootstrap(3000, rng=0)
    assert stats.kstest(special.expit(draws["Intercept"]), stats.beta(0.5, 5.5).cdf).pvalue > 1e-3


def test_a_draw_without_overdispersion_has_an_infinite_size():
    counts = np.array([0, 1, 1, 2, 2, 3, 3, 4, 5, 8.0])
    sizes = lp.jeffreys("negative_binomial").update(counts).bootstrap(3000, rng=0)["size"]
    weights = np.random.default_rng(1).dirichlet(np.ones(10), 100_000)
    share = np.mean(weights @ counts**2 - (weights @ counts) ** 2 < weights @ counts)
    assert np.isinf(sizes).mean() == pytest.approx(share, abs=4 * (share / 3000) ** 0.5)


def test_a_wrong_model_is_covered_and_noticed():
    rng, prior, covered, noticed = np.random.default_rng(0), lp.jeffreys("poisson"), [], []
    for _ in range(200):
        counts = rng.negative_binomial(1, 0.2, 200)  # Mean 4, variance 20.
        plain, scaled = prior.update(counts), prior.update(counts, learning_rate="sandwich")
        intervals = [each.marginal("rate").interval(0.95) for each in (plain, scaled)]
        intervals.append(np.quantile(plain.bootstrap(400, rng)["rate"], [0.025, 0.975]))
        covered.append([low < 4 < high for low, high in intervals])
        noticed.append("sandwich" in plain.summary().attrs["notes"][-1])
    own, *corrected = np.mean(covered, axis=0)
    assert own == pytest.approx(0.62, abs=0.1)
    assert corrected == pytest.approx([0.95, 0.95], abs=0.045)
    assert all(noticed)
    assert "sandwich" not in repr(scaled.summary())


def test_the_sandwich_rate_in_closed_form():
    counts = np.array([0, 0, 1, 0, 9, 14, 2, 0, 6, 8])
    whole = lp.jeffreys("poisson").update(counts, learning_rate="sandwich")
    assert whole.learning_rate == pytest.approx(counts.mean() / counts.var(), rel=1e-4)
    halves = lp.jeffreys("poisson").update(counts[:5], learning_rate="sandwich").update(counts[5:])
    assert halves.mean() == pytest.approx(whole.mean())
    assert halves.update([3], learning_rate=0.5).update([4]).learning_rate == 0.5

    x = np.column_stack([np.ones(10), np.arange(10.0)])
    posterior = lp.jeffreys(lp.Regression(None, "poisson")).update(
        (x, counts), learning_rate="sandwich"
    )
    (fit,) = lp.compare([posterior.model], (x, counts)).attrs["fits"].values()
    means = np.exp(x @ list(fit.values()))
    trace = np.trace(np.linalg.solve(x.T * means @ x, x.T * (counts - means) ** 2 @ x))
    assert posterior.learning_rate == pytest.approx(2 / trace)
    with pytest.raises(lp.InputError, match="'sandwich'"):
        whole.update([1], learning_rate="auto")


def test_memory_does_not_grow_with_draws():
    posterior, peaks = lp.jeffreys(LOGISTIC).update(logistic_data(2000, 3)), []
    for draws in (500, 500, 5000):
        tracemalloc.start()
        posterior.bootstrap(draws, rng=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1] < 8 * 2000 * 5000 / 4


def test_processes_change_nothing():
    posterior = lp.loss_matching("weibull", stats.gamma(2, scale=3), 4).update(X)
    regression = lp.loss_matching(LOGISTIC, 0.5, 2).update(logistic_data(600, 3))
    for each in (posterior, regression):
        np.testing.assert_equal(each.bootstrap(1500, 1, n_jobs=2), each.bootstrap(1500, 1))
    for table in (
        lambda n_jobs: lp.compare(["gamma", "normal"], X, n_jobs=n_jobs),
        lambda n_jobs: lp.sensitivity(posterior, conclusion="shape > 1.2", n_jobs=n_jobs),
    ):
        pd.testing.assert_frame_equal(table(2), table(None))


@pytest.mark.parametrize("model", ["weibull", lp.Regression("y ~ 1", "weibull")])
def test_a_beliefs_far_tail_does_not_set_the_sandwich_rate(model):
    rows = {"y": stats.weibull_min(2, scale=80).ppf((np.arange(23) + 0.5) / 23)}
    prior = lp.loss_matching(model, {0.1: 20, 0.5: 60, 0.9: 200}, c=5)
    posterior = prior.update(rows, learning_rate="sandwich")
    width = np.ptp(np.quantile(posterior.bootstrap(rng=0)["shape"], [0.05, 0.95]))
    assert np.ptp(posterior.marginal("shape").interval(0.9)) == pytest.approx(width, rel=0.25)
