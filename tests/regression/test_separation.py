"""Completely separated outcomes, whose posterior lies along spikes far from its mode."""

import numpy as np
import pytest
from scipy import special, stats

import lossprior as lp

LOGISTIC = lp.jeffreys(lp.Regression(None, "bernoulli"))
LEVELS = np.array([0.025, 0.5, 0.975])
ERRORS = np.sqrt(LEVELS * (1 - LEVELS) / 4000)


def separated(n, p, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    return X, 1.0 * (X @ rng.normal(size=p) > 0)


def over_all_sets(X, y, count=300_000):
    """Return draws with bounded weights, from sets of p rows that are picked evenly.

    By Cauchy and Binet, the sets' shares of the determinant sum to 1 at every point. A set's own
    rows have the chances Beta(3/2, 1/2), and the rest of its share of the density is the weight.
    """
    rng, (n, p), signed = np.random.default_rng(0), X.shape, X * (2 * y[:, None] - 1)
    sets = rng.random((count, n)).argsort(1)[:, :p]
    own = np.log(rng.gamma(1.5, size=(count, p)) / rng.gamma(0.5, size=(count, p)))
    points = np.linalg.solve(signed[sets], own[..., None])[..., 0]
    margins = points @ signed.T
    fits, misses = special.log_expit(margins), special.log_expit(-margins)
    whole = np.linalg.slogdet(
        np.einsum("dn,ni,nj->dij", np.exp(fits + misses), X, X, optimize=True)
    )
    logs = fits.sum(1) + np.take_along_axis(misses - fits, sets, 1).sum(1) / 2
    logs += np.linalg.slogdet(signed[sets])[1] - whole[1] / 2
    return points, special.softmax(np.where(whole[0] > 0, logs, -np.inf))


@pytest.mark.parametrize("method", [None, "pivots"])
def test_both_methods_reach_every_spike(method):
    X, y = separated(11, 4, 3)
    posterior, (points, weights) = LOGISTIC.update((X, y), method=method), over_all_sets(X, y)
    assert ("Pivoting" in posterior.diagnostics["method"]) == bool(method)
    assert 1 / (weights @ weights) > 4000
    for values, quantiles in zip(points.T, posterior.quantile(LEVELS).values(), strict=True):
        assert (np.abs(weights @ (values[:, None] < quantiles) - LEVELS) < 4 * ERRORS).all()


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_pivoting_chains_take_links_trials_offsets_and_a_belief(link):
    rows = {"x": [-2, -1, 0, 1, 2, 2], "n": [3, 1, 4, 2, 5, 5], "y": [0, 0, 1, 2, 5, 5]}
    model = lp.Regression("y ~ x", "binomial", link=link, trials="n", offset="x**2 / 9")
    prior = lp.loss_matching(model, 0.3, c=0.5)
    posterior, drawn = prior.update(rows), prior.update(rows, method="pivots").sample(4000, rng=0)
    assert posterior.diagnostics["method"] == "quadrature"
    for name, values in drawn.items():
        assert stats.kstest(posterior.marginal(name).cdf(values), "uniform").statistic < 0.035


def test_too_many_spikes_are_refused_and_the_mode_remains():
    posterior = LOGISTIC.update(separated(90, 50, 0))
    with pytest.raises(lp.ConvergenceError, match=r"separate the outcomes completely.*belief"):
        posterior.summary()
    assert np.isfinite(list(posterior.mode().values())).all()


def test_nuts_is_not_trusted_with_spikes():
    with pytest.raises(lp.ConvergenceError, match="Leave method out"):
        LOGISTIC.update(separated(14, 4, 3), method="nuts").mean()


def test_a_bounded_prediction_needs_no_search_of_the_tails(monkeypatch):
    X, y = separated(14, 3, 1)
    posterior = LOGISTIC.update((X, y))
    assert np.isnan(posterior.derive(lambda f: f.mean() / f.cdf(0), X[y > 0]).mean()).any()
    monkeypatch.delattr("lossprior.inference.existence.directions.Directions.slowest")
    chances = posterior.derive(lambda f: f.mean(), X).mean()
    assert chances == pytest.approx(posterior.predictive(X).mean())
