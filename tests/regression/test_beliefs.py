"""Beliefs, designs and updating, checked on saturated models whose cells are known exactly."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lossprior as lp

ARMS = pd.DataFrame({"arm": ["control", "treated"]})
TRIAL = pd.DataFrame(
    {"arm": ["control"] * 6 + ["treated"] * 10, "y": [1, 0, 0, 0, 0, 0] + [1] * 6 + [0] * 4}
)
MODEL = lp.Regression("y ~ arm", "bernoulli")


def assert_cells(posterior, a, b):
    predictive = posterior.predictive(ARMS)
    assert predictive.mean() == pytest.approx(np.divide(a, np.add(a, b)), abs=1e-6)
    logits = special.digamma(a) - special.digamma(b)
    assert list(posterior.mean().values()) == pytest.approx(
        [logits[0], logits[1] - logits[0]], abs=1e-5
    )


def test_a_belief_is_spread_over_the_rows_so_far():
    shares = np.array([6, 10]) / 16
    posterior = lp.loss_matching(MODEL, 0.2, c=4).update(TRIAL)
    assert_cells(posterior, [1.5, 6.5] + 0.8 * shares, [5.5, 4.5] + 3.2 * shares)
    assert posterior.c == 20


def test_a_design_gives_a_prior_before_any_data():
    for design in (ARMS, {"arm": {"control": 0.5, "treated": 0.5}}):
        prior = lp.loss_matching(lp.Regression("y ~ arm", "bernoulli", design=design), 0.2, c=4)
        assert_cells(prior, [0.9, 0.9], [2.1, 2.1])
    evidence = special.betaln([1.9, 6.9], [7.1, 6.1]).sum() - 2 * special.betaln(0.9, 2.1)
    assert prior.update(TRIAL).log_evidence == pytest.approx(evidence, abs=1e-6)


def test_where_limits_a_belief_to_the_control_arm():
    posterior = lp.loss_matching(MODEL, 0.2, c=10, where=ARMS[:1]).update(TRIAL)
    assert_cells(posterior, [3.5, 6.5], [13.5, 4.5])


def test_a_belief_as_a_function_of_the_design():
    model = lp.Regression("y ~ arm", "bernoulli", design=ARMS)
    prior = lp.loss_matching(
        model, lambda d: stats.bernoulli(np.where(d["arm"] == "control", 0.2, 0.5)), c=10
    )
    assert_cells(prior.update(TRIAL), [2.5, 9], [9.5, 7])


def test_earlier_rows_are_discounted_to_c():
    controls = pd.DataFrame({"arm": "control", "y": [1] * 30 + [0] * 70})
    assert_cells(lp.loss_matching(MODEL, controls, c=10).update(TRIAL), [4.5, 6.5], [12.5, 4.5])


def test_counts_of_trials_equal_their_rows():
    counts = ARMS.assign(y=[1, 6], n=[6, 10])
    grouped = lp.loss_matching(lp.Regression("y ~ arm", "binomial", trials="n"), 0.2, c=4).update(
        counts
    )
    single = lp.loss_matching(MODEL, 0.2, c=4).update(TRIAL)
    assert grouped.summary().to_numpy() == pytest.approx(single.summary().to_numpy(), abs=1e-5)
    assert grouped.predictive(ARMS.assign(n=[1, 20])).mean() == pytest.approx(
        single.predictive(ARMS).mean() * [1, 20]
    )
    assert grouped.predictive(ARMS.assign(n=[1, 20])).ppf(1.0).tolist() == [1, 20]


def test_a_learning_rate_multiplies_the_belief_and_the_data():
    posterior = lp.loss_matching(MODEL, 0.2, c=10, where=ARMS[:1]).update(TRIAL, learning_rate=0.5)
    assert_cells(posterior, [2, 3.5], [7, 2.5])


@pytest.fixture
def lifetimes():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"x": rng.normal(size=30), "g": list("abc") * 10})
    return frame.assign(y=np.exp(frame["x"]) * rng.weibull(2, 30), out=rng.random(30) < 0.2)


def test_two_updates_equal_one_and_a_posterior_is_a_belief(lifetimes):
    prior = lp.loss_matching(lp.Regression("y ~ x + g", "weibull"), {0.1: 0.2, 0.9: 4}, c=3)
    whole = prior.update(lifetimes, censored="out")
    first = prior.update(lifetimes[:3], censored="out")
    again = lp.loss_matching(first.model, first.belief, c=first.c)
    for start in (first, again):
        parts = start.update(lifetimes[3:], censored="out")
        assert parts.summary().to_numpy() == pytest.approx(whole.summary().to_numpy(), abs=1e-4)


def test_the_coding_of_the_predictors_does_not_matter(lifetimes):
    data = lifetimes.assign(y=lifetimes["y"] > 1, z=1000 - 7 * lifetimes["x"])
    first, second = (
        lp.loss_matching(lp.Regression(formula, "bernoulli"), 0.2, c=4).update(data)
        for formula in ("y ~ x + g", "y ~ z + C(g, contr.treatment('c'))")
    )
    assert first.mode()["x"] == pytest.approx(-7 * second.mode()["z"], abs=1e-6)
    assert first.predictive(data[:5]).mean() == pytest.approx(
        second.predictive(data[:5]).mean(), abs=5e-3
    )


def test_draws_repeat_with_their_seed_and_leave_numpys_own_alone(lifetimes):
    posterior = lp.loss_matching(lp.Regression("y ~ x + g", "weibull")).update(lifetimes)
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    draws = posterior.sample(20_000, rng=1)
    assert (posterior.sample(20_000, rng=1)["x"] == draws["x"]).all()
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
    assert stats.kstest(draws["shape"], posterior.marginal("shape").cdf).statistic < 0.02
    predictive = posterior.predictive(lifetimes[:2])
    outcomes = predictive.rvs((4000, 2), rng=0)
    assert (outcomes < predictive.ppf(0.3)).mean(0) == pytest.approx(0.3, abs=0.025)


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_simulation_based_calibration(family):
    """Truths drawn from the prior have uniform posterior ranks. False alarms: 1 in 1,000."""
    rng = np.random.default_rng(5)
    X = np.column_stack([np.ones(15), rng.normal(size=(15, 3))])
    prior = lp.loss_matching(lp.Regression(None, family, design=X), 0.6, c=6)
    truths = np.column_stack(list(prior.sample(100, rng).values()))
    ranks = []
    for truth in truths:
        y = (
            rng.poisson(np.exp(X @ truth))
            if family == "poisson"
            else rng.random(15) < special.expit(X @ truth)
        )
        posterior = prior.update((X, y))
        ranks.append([posterior.marginal(f"x{j}").cdf(value) for j, value in enumerate(truth)])
    assert stats.kstest(ranks, "uniform", axis=0).pvalue.min() > 1e-3 / 4
