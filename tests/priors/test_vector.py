import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats

import lossprior as lp

LEVELS = [0.025, 0.5, 0.975]
BELIEF = stats.multivariate_normal([1, 2, 0], [[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 1]])
ROWS = BELIEF.rvs(12, random_state=0)


def test_they_are_listed():
    assert {"categorical", "multivariate_normal"} <= set(lp.families())
    assert lp.family("multivariate_normal", dimension=2).names[1:4] == (
        "mean[1]",
        "cov[0,0]",
        "cov[0,1]",
    )


@pytest.mark.parametrize(
    "belief",
    [
        [0.5, 0.25, 0.25],
        {0: 0.5, 1: 0.25, 2: 0.25},
        [0, 0, 1, 2],
        stats.multinomial(1, [0.5, 0.25, 0.25]),
    ],
)
def test_the_categorical_posterior_is_dirichlet(belief):
    prior = lp.loss_matching("categorical", belief, c=4)
    posterior = pickle.loads(pickle.dumps(prior.update([0, 2]).update([2.0], weights=[3])))
    alpha = np.array([3.5, 1.5, 5.5])
    exact, point = stats.dirichlet(alpha), [0.2, 0.3, 0.5]
    assert posterior.names == ("p[0]", "p[1]", "p[2]")
    assert posterior.c == 9
    assert posterior.summary()["mean"].to_numpy() == pytest.approx(exact.mean())
    assert posterior.quantile(LEVELS)["p[1]"] == pytest.approx(stats.beta(1.5, 9).ppf(LEVELS))
    assert list(posterior.mode().values()) == pytest.approx((alpha - 1) / 7.5)
    assert posterior.logpdf(p=point) == pytest.approx(exact.logpdf(point))
    assert posterior.logpdf(p=[0.2, 0.3, 0.6]) == -np.inf
    assert posterior.predictive().pmf([0, 1, 2]) == pytest.approx(exact.mean())
    ordered = stats.dirichlet_multinomial([2.5, 1.5, 1.5], 5).logpmf([1, 0, 4]) - np.log(5)
    assert posterior.log_evidence == pytest.approx(ordered)
    assert posterior.sample(20_000, rng=0)["p[2]"].mean() == pytest.approx(5.5 / 10.5, abs=0.005)
    again = lp.loss_matching("categorical", posterior.belief, posterior.c)
    assert again.mean() == pytest.approx(posterior.mean())


@pytest.mark.parametrize(
    "wrap", [list, pd.Series, pl.Series, lambda v: pd.DataFrame({"colour": v})]
)
def test_labels(wrap):
    with pytest.warns(lp.LosspriorWarning, match="Dropped 1 of 4"):
        posterior = lp.jeffreys("categorical").update(wrap(["red", None, "blue", "red"]))
    assert posterior.mean() == pytest.approx({"p[blue]": 0.375, "p[red]": 0.625})
    assert posterior.predictive().pmf("red") == pytest.approx(0.625)
    assert set(posterior.predictive().rvs(50, rng=0)) == {"red", "blue"}
    assert "Data: n = 3 (1 more dropped" in repr(posterior.summary())


def test_categories_that_are_declared_count_even_if_unseen():
    data = pd.Series(["b", "b"], dtype=pd.CategoricalDtype(["c", "b", "a"]))
    means = lp.jeffreys("categorical").update(data).mean()
    assert list(means.items()) == [
        ("p[c]", pytest.approx(1 / 7)),
        ("p[b]", pytest.approx(5 / 7)),
        ("p[a]", pytest.approx(1 / 7)),
    ]
    with pytest.raises(lp.ImproperError, match="categories"):
        lp.jeffreys("categorical").update(["b", "b"]).mean()


def test_derived_odds_have_only_the_moments_that_exist():
    posterior = lp.jeffreys("categorical").update(["a", "b", "c"], weights=[5, 1, 9])
    ratio = posterior.derive(lambda f: f.pmf("a") / f.pmf("b"))
    assert ratio.ppf(LEVELS) == pytest.approx(stats.betaprime(5.5, 1.5).ppf(LEVELS), rel=0.02)
    assert ratio.mean() == pytest.approx(11, rel=0.05)
    assert np.isnan(ratio.std())
    log_ratio = posterior.derive(lambda f: f.logpmf("a") - f.logpmf("b"))
    assert log_ratio.var() == pytest.approx(special.polygamma(1, [5.5, 1.5]).sum(), rel=0.01)
    with pytest.raises(lp.InputError):
        posterior.marginal("p[a]") - posterior.marginal("p[b]")


@pytest.mark.parametrize("information", ["independent", "det"])
def test_one_dimension_is_the_normal_family(information):
    data = ROWS[:, :1]
    vector = lp.loss_matching(
        "multivariate_normal", stats.multivariate_normal([1], [[4]]), 3, information=information
    ).update(data)
    plain = lp.loss_matching("normal", stats.norm(1, 2), 3, information=information).update(data)
    assert vector.quantile(LEVELS)["mean[0]"] == pytest.approx(plain.quantile(LEVELS)["mean"], 1e-5)
    assert vector.quantile(LEVELS)["cov[0,0]"] == pytest.approx(
        plain.quantile(LEVELS)["sd"] ** 2, 1e-5
    )
    assert vector.log_evidence == pytest.approx(plain.log_evidence, abs=1e-5)
    assert vector.predictive().pdf([2.0]) == pytest.approx(plain.predictive().pdf(2), rel=1e-5)


def test_the_posterior_is_normal_inverse_wishart():
    prior = lp.loss_matching("multivariate_normal", BELIEF, c=5)
    posterior = pickle.loads(pickle.dumps(prior.update(ROWS[:5]).update(ROWS[5:].tolist())))
    centre, gap = (5 * BELIEF.mean + ROWS.sum(0)) / 17, ROWS.mean(0) - BELIEF.mean
    scatter = 5 * BELIEF.cov + 11 * np.cov(ROWS.T) + 60 / 17 * np.outer(gap, gap)
    wishart, point = stats.invwishart(16, scatter), {"mean": BELIEF.mean, "cov": BELIEF.cov}
    expected = wishart.logpdf(BELIEF.cov) + stats.multivariate_normal(
        centre, BELIEF.cov / 17
    ).logpdf(BELIEF.mean)
    assert posterior.logpdf(point) == pytest.approx(expected)
    bayes = prior.logpdf(point) + BELIEF.logpdf(ROWS).sum() - expected
    assert posterior.log_evidence == pytest.approx(bayes)
    table, upper = posterior.summary(), np.triu_indices(3)
    assert table["mean"].to_numpy() == pytest.approx([*centre, *wishart.mean()[upper]])
    assert table["sd"].to_numpy()[3:] == pytest.approx(np.sqrt(wishart.var()[upper]))
    mode = posterior.mode()
    assert all(
        posterior.logpdf(mode) > posterior.logpdf(mode | {n: v * k})
        for n, v in mode.items()
        for k in (0.99, 1.01)
    )
    draws, theirs = posterior.sample(4000, rng=0), wishart.rvs(4000, random_state=0)
    for name, values in [
        ("cov[1,2]", theirs[:, 1, 2]),
        *((n, draws[n]) for n in ("mean[2]", "cov[0,1]", "cov[2,2]")),
    ]:
        found = posterior.marginal(name).cdf(np.quantile(values, [0.1, 0.5, 0.9]))
        assert found == pytest.approx([0.1, 0.5, 0.9], abs=0.03)
    correlation = posterior.derive(lambda f: f.corr()[..., 0, 1])
    assert correlation.mean() == pytest.approx(
        np.mean(theirs[:, 0, 1] / np.sqrt(theirs[:, 0, 0] * theirs[:, 1, 1])), abs=0.015
    )
    again = lp.loss_matching("multivariate_normal", posterior.belief, posterior.c)
    assert again.mean() == pytest.approx(posterior.mean())


def test_columns_are_matched_by_name_and_offsets_lose_no_digits():
    frame = pd.DataFrame(np.round(ROWS[:, :2] * 8) / 8, columns=["u", "v"])
    whole = lp.loss_matching("multivariate_normal").update(frame)
    parts = (
        lp.loss_matching("multivariate_normal")
        .update(frame[:4] + 1e9)
        .update(frame[4:][["v", "u"]] + 1e9)
    )
    assert parts.std() == pytest.approx(whole.std(), rel=1e-10)
    low = whole.marginal("mean[1]").ppf(0.025)
    assert low == pytest.approx(stats.ttest_1samp(frame["v"], 0).confidence_interval().low, rel=0.1)


def test_propriety_and_missing_moments():
    prior = lp.loss_matching("multivariate_normal")
    for rows, message in [
        (ROWS[:3], "too few"),
        (ROWS[:, [0, 1, 1]], "collinear"),
        (ROWS * [1, 0, 1], "column 1"),
    ]:
        with pytest.raises(lp.ImproperError, match=message):
            prior.update(rows).summary()
    assert lp.loss_matching("multivariate_normal", BELIEF, c=3).is_proper is False
    table = prior.update(ROWS[:5]).summary()
    assert table["mean"].notna().tolist() == [True] * 3 + [False] * 6
    assert table["sd"].isna().all()
    assert "cov have no mean or sd" in repr(table)
    assert np.isnan(prior.update(ROWS[:5]).derive(lambda f: f.var()[..., 0]).mean())
    assert np.isnan(prior.update(ROWS).derive(lambda f: np.exp(f.mean()[..., 0])).mean())
    assert np.isnan(prior.update(ROWS).derive(lambda f: f.mean()[..., 0] / f.mean()[..., 2]).mean())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lp.loss_matching("categorical", [0.5, 0.6], 2), "sum to 1"),
        (lambda: lp.loss_matching("categorical", {"a": 0.5, "b": 0.5}, 2).update(["z"]), "'z'"),
        (lambda: lp.loss_matching("categorical", information="sum"), "sum"),
        (lambda: lp.jeffreys("categorical").update([1, 2], censored=[True, False]), "censored"),
        (lambda: lp.jeffreys("categorical").update([1, 2], weights=[1, -1]), "Weights"),
        (lambda: lp.family("categorical", p=0.5), "categories="),
        (lambda: lp.loss_matching("multivariate_normal", stats.norm(), 4), "multivariate"),
        (
            lambda: lp.loss_matching("multivariate_normal", stats.multivariate_t([0, 0], df=2), 4),
            "df",
        ),
        (
            lambda: lp.loss_matching("multivariate_normal", BELIEF, 4).update(ROWS[:, :2]),
            "3 columns",
        ),
        (lambda: lp.jeffreys("multivariate_normal").update([[1, np.inf]]), "Row 0"),
        (lambda: lp.jeffreys("multivariate_normal").update([[1, 2], [3]]), "table"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lp.InputError, match=message):
        call()


def test_the_predictive_is_a_multivariate_t_in_any_units():
    prior, units = lp.jeffreys("multivariate_normal"), np.array([1e-7, 1, 1e7])
    exact = stats.multivariate_t(ROWS.mean(0), np.cov(ROWS.T) * 11 * 13 / 120, df=10)
    found = prior.update(ROWS * units).predictive()
    assert found.pdf(ROWS * units) == pytest.approx(exact.pdf(ROWS))
    assert found.cdf(ROWS[0] * units) == pytest.approx(exact.cdf(ROWS[0], random_state=1), abs=2e-3)
    assert found.rvs(20_000, rng=0).var(0) == pytest.approx(found.cov().diagonal(), rel=0.06, abs=0)
    assert found.marginal(2).var() == pytest.approx(found.cov()[2, 2])


@pytest.mark.parametrize(("n", "correlation"), [(4, 0.3), (12, -0.9), (500, 0.99)])
def test_a_covariances_quick_quantiles_meet_its_adaptive_integral(n, correlation):
    cov = [[1, correlation], [correlation, 1]]
    rows = np.random.default_rng(n).multivariate_normal([0, 0], cov, n) * [1e-6, 30]
    entry = lp.loss_matching("multivariate_normal").update(rows).marginal("cov[0,1]")
    levels = np.array([0.001, 0.025, 0.5, 0.9])
    assert entry.cdf(entry.ppf(levels)) == pytest.approx(levels, rel=1e-7)
    assert entry.sf(entry.isf(levels)) == pytest.approx(levels, rel=1e-7)


@pytest.mark.parametrize("order", [None, "cov", ["mean", "cov"]])
def test_the_reference_prior_gives_each_mean_students_interval(order):
    found = lp.reference("multivariate_normal", order).update(ROWS[:, :1]).marginal("mean[0]")
    expected = stats.t(11, ROWS[:, 0].mean(), stats.sem(ROWS[:, 0])).ppf(LEVELS)
    assert found.ppf(LEVELS) == pytest.approx(expected)


def test_a_reference_prior_of_one_group_is_jeffreyss():
    prior, mean = lp.reference("multivariate_normal", [["mean", "cov"]]).update(ROWS), "mean[0]"
    scale = ROWS[:, 0].std() / np.sqrt(10)
    expected = stats.t(10, ROWS[:, 0].mean(), scale).ppf(LEVELS)
    assert prior.marginal(mean).ppf(LEVELS) == pytest.approx(expected)
    assert lp.reference("categorical").update(list("aabc")).mean()["p[a]"] == pytest.approx(5 / 11)
    with pytest.raises(lp.InputError, match="mean"):
        lp.reference("multivariate_normal", "mean[0]")
