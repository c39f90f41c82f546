"""Conflict, sensitivity, and the summary's cautions."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import lossprior as lp
from lossprior.analysis.cautions import cautions

BELIEF = {0.05: 20, 0.5: 70, 0.95: 160}


def from_the_prior(prior, count, n):
    values = {name: each[:, None] for name, each in prior.sample(count, rng=0).items()}
    return prior.model.at(**values).rvs((count, n), rng=1)


@pytest.mark.parametrize(
    ("prior", "n"),
    [
        (lp.loss_matching("normal", stats.norm(5, 2), 2), 10),
        (lp.loss_matching("normal", stats.norm(5, 2), 5), 1),
        (lp.loss_matching("normal", stats.norm(5, 2), 60), 80),
        (lp.loss_matching("weibull", BELIEF, 4), 100),
        (lp.loss_matching("poisson", 20, 1), 5),
        (lp.prior("exponential", rate=stats.gamma(8, scale=0.1)), 6),
    ],
)
def test_without_conflict_it_is_uniform(prior, n):
    found = [lp.conflict(prior, each) for each in from_the_prior(prior, 120, n)]
    assert stats.kstest(found, "uniform").pvalue > 0.005


def test_a_regression_without_conflict_is_uniform():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=20)})
    prior = lp.loss_matching(lp.Regression("y ~ x", "normal", design=frame), stats.norm(), 4)
    found = [
        lp.conflict(prior, frame.assign(y=rng.normal(level + slope * frame["x"], sd)))
        for level, slope, sd in zip(*prior.sample(30, rng).values(), strict=True)
    ]
    assert stats.kstest(found, "uniform").pvalue > 0.005


@pytest.mark.parametrize(("c", "tolerance"), [(3, 0.02), (100, 1e-6)])
def test_a_known_spread_gives_the_two_sample_z_test(c, tolerance):
    prior, data = lp.loss_matching(lp.family("normal", sd=1), 0, c), np.linspace(-1, 1.7, 40)
    expected = 2 * stats.norm.sf(data.mean() / np.sqrt(1 / c + 1 / 40))
    assert lp.conflict(prior, data) == pytest.approx(expected, abs=tolerance)
    assert lp.conflict(prior.update(data)) == lp.conflict(prior, data)


def test_a_belief_about_one_arm_is_checked_against_that_arm():
    model = lp.Regression("y ~ arm", "normal", se=1)
    prior = lp.loss_matching(model, 0, 10, where=pd.DataFrame({"arm": [0]}))
    data = {"arm": [0] * 10 + [1] * 10, "y": [0.8] * 10 + [50] * 10}
    assert lp.conflict(prior, data) == pytest.approx(2 * stats.norm.sf(0.8 / 0.2**0.5))


def test_earlier_rows_count_as_belief():
    first, second = np.random.default_rng(0).exponential([[1], [1.4]], (2, 60))
    lost = 120 * np.log(np.mean([first, second])) - 60 * np.log(first.mean() * second.mean())
    earlier = lp.jeffreys("exponential").update(first)
    assert lp.conflict(earlier, second) == pytest.approx(stats.chi2.sf(2 * lost, 1), rel=1e-5)


def test_categories_give_the_likelihood_ratio_test():
    prior = lp.loss_matching("categorical", {"a": 0.2, "b": 0.3, "c": 0.5}, 100)
    table = [[20, 30, 50], [25, 20, 20]]
    expected = stats.chi2_contingency(table, lambda_="log-likelihood").pvalue
    assert lp.conflict(prior, list("abc"), weights=table[1]) == pytest.approx(expected)


def test_a_strong_conflict_is_found_and_mentioned():
    prior, hours = lp.loss_matching("weibull", BELIEF, 10), np.linspace(400, 900, 15)
    assert lp.conflict(prior, hours) < 1e-3
    assert lp.conflict(prior, hours, censored=hours > 700) < 1e-3
    assert "strong conflict" in repr(prior.update(hours).summary())
    assert "conflict" not in repr(prior.update(hours / 9).summary())
    vector = lp.loss_matching("multivariate_normal", stats.multivariate_normal([0, 0]), 6)
    rows = np.random.default_rng(0).normal(size=(20, 2))
    assert lp.conflict(vector, rows + 3) < 1e-3 < 0.1 < lp.conflict(vector, rows)


def test_conflict_needs_a_belief_and_data():
    with pytest.raises(lp.InputError, match="no belief"):
        lp.conflict(lp.jeffreys("poisson"), [1, 2])
    with pytest.raises(lp.InputError, match="needs data"):
        lp.conflict(lp.loss_matching("poisson", 2, 3))
    with pytest.raises(lp.InputError, match="takes a Prior"):
        lp.conflict([1, 2], [1, 2])


@pytest.mark.parametrize(
    ("family", "belief"),
    [("normal", stats.norm()), ("weibull", BELIEF), ("poisson", 0.5), ("cauchy", stats.cauchy())],
)
def test_a_right_model_is_rarely_cautioned(family, belief):
    prior = lp.loss_matching(family, belief, 6)
    fired = [
        bool(cautions(prior.update(x).internals.construction))
        for x in from_the_prior(prior, 150, 25)
    ]
    assert sum(fired) <= 4


def test_a_regression_is_cautioned_only_when_wrong():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(400), rng.normal(size=400), rng.random(400) < 0.02])

    def said(family, y):
        return cautions(
            lp.jeffreys(lp.Regression(None, family)).update((x, y)).internals.construction
        )

    chances = special.expit(x[:, 1])
    assert sum(bool(said("bernoulli", rng.random(400) < chances)) for _ in range(100)) <= 2
    assert sum(bool(said("normal", rng.normal(size=400))) for _ in range(100)) <= 2
    assert "variance of x1 is" in said("normal", x[:, 1] * rng.normal(size=400))[0]
    assert "too wide" in said("poisson", rng.binomial(5, 0.9, 400))[0]


def test_sensitivity_finds_where_a_conclusion_tips():
    prior, counts = lp.loss_matching("poisson", 1, 5), [4, 6, 3, 5]

    def exact(c):
        return stats.gamma(c + 18.5, scale=1 / (c + 4))

    table = lp.sensitivity(prior, counts, c=[10, 0, 1], conclusion="rate > 2")
    assert table["c"].tolist() == [0, 1, 10]
    assert table["q2.5"].tolist() == pytest.approx(exact(table["c"]).ppf(0.025), rel=1e-5)
    assert table["holds"].tolist() == [True, True, False]
    tip = optimize.brentq(lambda c: exact(c).ppf(0.025) - 2, 1, 10)
    assert table.attrs["tipping"] == pytest.approx([tip], rel=2e-4)
    by_mean = lp.sensitivity(prior.update(counts), conclusion=lambda p: p.mean()["rate"] < 2)
    assert by_mean.attrs["tipping"] == pytest.approx([10.5], rel=2e-4)


def test_sensitivity_of_a_regression_equals_refitting():
    model, data = lp.Regression("y ~ x", "normal"), {"x": [0, 1, 2, 3, 4], "y": [1, 3, 2, 6, 5]}
    table = lp.sensitivity(lp.loss_matching(model, stats.norm(3, 2), 1), data, [0, 7])
    for c, rows in table.groupby("c"):
        refitted = lp.loss_matching(model, stats.norm(3, 2), c).update(data).summary()
        np.testing.assert_allclose(rows[refitted.columns], refitted)


def test_an_improper_c_has_an_empty_row_and_a_reason():
    table = lp.sensitivity(lp.loss_matching("normal", stats.norm(5, 2), 2), [7, 7, 7], [0, 2])
    assert table["q50"].isna().tolist() == [True, True, False, False]
    assert "no spread" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"c": [-1]}, "0 or more"),
        ({"c": []}, "from 1 to"),
        ({"conclusion": "rate is big"}, "such as"),
        ({"conclusion": "mean > 1"}, "no parameter"),
        ({"conclusion": lambda p: 0.3}, "True or False"),
        ({"prior": lp.jeffreys("poisson"), "c": [1]}, "no belief"),
    ],
)
def test_sensitivity_refuses_bad_input(keywords, message):
    with pytest.raises(lp.InputError, match=message):
        lp.sensitivity(**{"prior": lp.loss_matching("poisson", 1, 5), "data": [2]} | keywords)


def test_rows_too_few_to_fit_are_judged_against_a_regressions_earlier_rows():
    x = np.linspace(0, 1, 30)
    earlier = pd.DataFrame({"x": x, "y": 2 * x + np.random.default_rng(0).normal(size=30)})
    model = lp.Regression("y ~ x", "normal")
    seen, believed = lp.loss_matching(model).update(earlier), lp.loss_matching(model, earlier, c=30)
    near, far = ({"x": [0.5, 0.5], "y": [y, y + 1]} for y in (0.5, 8.0))
    assert lp.conflict(seen, near) > 0.2 and lp.conflict(seen, far) < 0.001
    assert lp.conflict(seen, near) == pytest.approx(lp.conflict(believed, near), abs=0.02)


def test_the_far_tail_for_a_few_rows_stays_near_the_predictives():
    hours = stats.weibull_min(2, scale=80).ppf((np.arange(23) + 0.5) / 23)
    prior = lp.loss_matching("weibull", BELIEF, c=5).update(hours)
    for chance in (3e-3, 1e-3):
        assert chance / 5 < lp.conflict(prior, [prior.predictive().isf(chance)]) < 5 * chance
