import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lossprior as lp

DATA = np.array([0.8, 1.7, 2.2, 3.1, 3.9])


def assert_moments(draws, mean, variance):
    """Both within four standard errors, which false alarms pass about once in 8,000."""
    squares = (np.asarray(draws) - mean) ** 2
    assert np.mean(draws) == pytest.approx(mean, abs=4 * np.sqrt(variance / len(draws)))
    assert squares.mean() == pytest.approx(variance, abs=4 * stats.sem(squares))


def test_the_posterior_has_the_conjugate_moments():
    belief = stats.norm(2, 1.5)
    posterior = lp.DirichletProcess(belief, 3).update(DATA)
    mass = (3 * (belief.cdf(3.1) - belief.cdf(1.7)) + 2) / 8
    assert posterior.c == 8
    assert posterior.mean().cdf(3.1) - posterior.mean().cdf(1.7) == pytest.approx(mass)
    assert posterior.var(1.7, 3.1) == pytest.approx(mass * (1 - mass) / 9)
    chances = [f.cdf(3.1) - f.cdf(1.7) for f in posterior.sample(2000, rng=0)]
    assert stats.kstest(chances, stats.beta(8 * mass, 8 * (1 - mass)).cdf).pvalue > 1e-4


@pytest.mark.parametrize("c", [0.01, 2, 100])
def test_the_mean_functional_has_the_beliefs_variance_over_c_plus_one(c):
    draws = lp.DirichletProcess(stats.norm(5, 2), c).sample(2000, rng=1)
    assert_moments([f.mean() for f in draws], 5, 4 / (c + 1))


def test_with_no_belief_it_is_the_bayesian_bootstrap():
    mean = lp.DirichletProcess().update(DATA).derive(lambda f: f.mean())
    assert_moments(mean.values, DATA.mean(), DATA.var() / 6)
    median = lp.DirichletProcess(None, 0).update(DATA).derive(lambda f: f.median())
    assert median.pmf(DATA) == pytest.approx(stats.binom(4, 0.5).pmf(range(5)), abs=0.03)


def test_updates_in_parts_weights_and_frames_agree():
    prior = lp.DirichletProcess({0.1: 1, 0.9: 5}, 2, support=(0, np.inf))
    parts = prior.update([1, 2]).update([2, 6], censored=[False, True])
    frame = pd.DataFrame({"t": [1, 2, 6], "w": [1, 2, 1], "died": [1, 1, 0]})
    once = pickle.loads(pickle.dumps(prior.update(frame, column="t", weights="w", event="died")))
    assert (parts.c, parts.var(1.5, 7)) == pytest.approx((once.c, once.var(1.5, 7)))
    assert parts.mean().mean() == pytest.approx(once.mean().mean())


def test_right_censoring_matches_reweighted_prior_draws():
    cuts, censored = np.array([1.0, 1.5, 3.0, 4.0]), [1.0, 3.0]
    prior = lp.DirichletProcess(stats.expon(scale=2), 3)
    posterior = prior.update([0.5, 2, *censored], censored=[0, 0, 1, 1])
    shapes = 3 * np.diff(stats.expon(scale=2).cdf([0, *cuts, np.inf])) + [1, 0, 1, 0, 0]
    cells = np.random.default_rng(0).dirichlet(shapes, 400_000)
    likelihood = cells[:, 1:].sum(axis=1) * cells[:, 3:].sum(axis=1)
    chance = cells[:, 2:4].sum(axis=1)
    mean = np.average(chance, weights=likelihood)
    variance = np.average((chance - mean) ** 2, weights=likelihood)
    assert posterior.mean().cdf(4) - posterior.mean().cdf(1.5) == pytest.approx(mean, rel=5e-3)
    assert posterior.var(1.5, 4) == pytest.approx(variance, rel=1e-2)
    assert_moments([f.cdf(4) - f.cdf(1.5) for f in posterior.sample(4000, 2)], mean, variance)


def test_a_row_censored_where_the_belief_has_almost_no_mass():
    posterior = lp.DirichletProcess(stats.expon(), 2).update([1, 100], censored=[False, True])
    assert posterior.var(50, np.inf) == pytest.approx(stats.beta(1, 3).var())
    draws = posterior.sample(2000, rng=3)
    assert_moments([f.sf(50) for f in draws], 0.25, stats.beta(1, 3).var())
    assert_moments([f.sf(101) for f in draws], 0.25 / np.e, posterior.var(101, np.inf))


def test_functionals_lose_the_moments_that_the_belief_lacks():
    process = lp.DirichletProcess(stats.t(1.5), 2).update(DATA)
    for fn in (lambda f: f.mean(), lambda f: f.median()):
        derived = process.derive(fn, 200)
        assert np.isfinite(derived.mean()) and np.isnan(derived.var())
    assert np.isfinite(process.derive(lambda f: f.cdf(2), 200).var())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lp.DirichletProcess(stats.norm()), "Give c"),
        (lambda: lp.DirichletProcess(stats.norm(), -1), "c is -1"),
        (lambda: lp.DirichletProcess(5, 2), "how values spread"),
        (lambda: lp.DirichletProcess(stats.norm(), 1).var(2, 1), "low ≤ high"),
        (lambda: lp.DirichletProcess(stats.norm(), 1e9).sample(1), "too many"),
        (lambda: lp.DirichletProcess().update([1, 2], censored=[0, 1]).sample(1), "above 2"),
        (lambda: lp.DirichletProcess().update([1, 2], truncated=(0.5, 3)).var(0, 1), "truncated"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lp.InputError, match=message):
        call()


def test_an_empty_process_is_improper():
    with pytest.raises(lp.ImproperError):
        lp.DirichletProcess().mean()
