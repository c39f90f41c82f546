"""From earlier control arms to the chance that a new treatment is better."""

import pickle

import numpy as np
import pytest
from scipy import stats

import lossprior as lp

ARMS = {"y": [21, 14, 30, 8, 33, 12], "n": [90, 45, 88, 41, 130, 30], "study": range(6)}


def nearly_fixed(family, **values):
    return lp.prior(family, {k: stats.gamma(1e6, scale=v / 1e6) for k, v in values.items()})


@pytest.mark.parametrize(
    ("model", "second", "level", "c"),
    [
        (
            lp.Regression("y ~ (1 | study)", "binomial", trials="n"),
            nearly_fixed("beta", a=6, b=18),
            stats.beta(6, 18),
            24,
        ),
        (
            lp.Regression("y ~ (1 | study)", "poisson", offset="log(n)"),
            nearly_fixed("gamma", shape=5, rate=20),
            stats.gamma(5, scale=1 / 20),
            20,
        ),
        (
            lp.Regression("y ~ (1 | study)", "normal", se=12),
            nearly_fixed("normal", mean=20, sd=4),
            stats.norm(20, 4),
            9,
        ),
    ],
)
def test_a_known_second_level_is_worth_its_conjugate_count(model, second, level, c):
    new = lp.loss_matching(model, effects={"study": second}).update(ARMS).new_group("study")
    assert new.c == pytest.approx(c, rel=0.01)
    assert new.ppf([0.001, 0.5, 0.99]) == pytest.approx(level.ppf([0.001, 0.5, 0.99]), rel=0.005)
    assert (new.mean(), new.std()) == pytest.approx((level.mean(), level.std()), rel=0.005)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_the_whole_job(link):
    earlier = lp.loss_matching(
        lp.Regression("y ~ (1 | study)", "binomial", trials="n", link=link)
    ).update(ARMS)
    new = pickle.loads(pickle.dumps(earlier.new_group("study")))
    assert 10 < new.c < sum(ARMS["n"]) / 4
    control = lp.prior("bernoulli", p=new).update([1] * 3 + [0] * 7)
    treated = lp.jeffreys("bernoulli").update([1] * 11 + [0] * 13)
    chance = (treated.marginal("p") - control.marginal("p")).sf(0)

    rng, draws = np.random.default_rng(0), earlier.sample(12_000, rng=0)
    levels = rng.normal(draws["Intercept"], draws["study_sd"], (10, 12_000))
    p = (stats.logistic if link == "logit" else stats.norm).cdf(levels)
    wanted = np.average(stats.beta(11.5, 13.5).sf(p), weights=p**3 * (1 - p) ** 7)
    assert chance == pytest.approx(wanted, abs=0.003)
