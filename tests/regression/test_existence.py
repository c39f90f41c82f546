"""Propriety and missing moments, against the rules that the exact posteriors obey."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lossprior as lp

SEPARATED = pd.DataFrame({"x": [0] * 5 + [1] * 4, "y": [0] * 5 + [1] * 4})
ARMS = pd.DataFrame({"x": [0, 1]})


def fit(formula, family, data, information="independent", belief=None, c=None, **options):
    prior = lp.loss_matching(lp.Regression(formula, family), belief, c, information=information)
    return prior.update(data, **options)


def cells(successes, trials):
    y = np.concatenate([np.arange(n) < s for s, n in zip(successes, trials, strict=True)])
    return pd.DataFrame({"x": np.repeat([0, 1], trials), "y": y})


def test_separation_under_jeffreys_is_two_beta_cells():
    posterior = fit("y ~ x", "bernoulli", SEPARATED)
    assert posterior.mode() == pytest.approx({"Intercept": -2.397895, "x": 4.595120}, abs=1e-6)
    assert (posterior.mean()["x"], posterior.std()["x"]) == pytest.approx(
        (6.92698, 3.21211), abs=1e-5
    )
    assert posterior.marginal("Intercept").ppf(1e-6) == pytest.approx(
        special.logit(stats.beta(0.5, 5.5).ppf(1e-6)), rel=1e-4
    )
    assert posterior.predictive(ARMS).mean() == pytest.approx([1 / 12, 0.9], abs=1e-6)
    ratios = posterior.summary(exp=True)
    assert ratios.loc["Intercept", "mean"] == pytest.approx(0.5 / 4.5, rel=1e-4)
    assert np.isnan(ratios.loc["x", "mean"]) and "exp(x) has no mean" in repr(ratios)


def test_the_kernel_keeps_its_digits_far_along_a_separating_ray():
    posterior = fit("y ~ x", "bernoulli", SEPARATED)
    assert np.diff(posterior.log_kernel(Intercept=0, x=[50, 100, 2000])) == pytest.approx(
        [-25, -950]
    )


@pytest.mark.parametrize("failures", [0, 1, 2])
def test_an_odds_ratio_has_the_moments_of_its_beta_cells(failures):
    """The odds of Beta(a, b) have moments below b, and their inverse below a."""
    posterior = fit("y ~ x", "bernoulli", cells([6, 9 - failures], [12, 9]))
    derived = posterior.derive(lambda f: (o := f.mean() / f.cdf(0))[:, 1] / o[:, 0], ARMS)
    table = posterior.summary(exp=True)
    for mean, sd in (table.loc["x", ["mean", "sd"]], (derived.mean(), derived.std())):
        assert (np.isnan(mean), np.isnan(sd)) == (failures < 1, failures < 2)
    if failures:
        assert table.loc["x", "mean"] == pytest.approx(
            (9.5 - failures) / (failures - 0.5) * 6.5 / 5.5, rel=1e-4
        )


def test_risk_differences_and_ratios():
    posterior = fit("y ~ x", "bernoulli", cells([4, 9], [20, 20]))
    for pick in (lambda f: f.mean()[:, 1] - f.mean()[:, 0], lambda f: f.mean()[1] - f.mean()[0]):
        difference = posterior.derive(pick, ARMS)
        assert difference.mean() == pytest.approx(5 / 21, abs=2e-3)
        assert difference.var() == pytest.approx(
            stats.beta(4.5, 16.5).var() + stats.beta(9.5, 11.5).var(), rel=0.03
        )
    ratio = posterior.derive(lambda f: f.mean()[..., 1] / f.mean()[..., 0], ARMS)
    assert ratio.mean() == pytest.approx(9.5 / 21 * 20 / 3.5, rel=0.02)
    none_in_control = fit("y ~ x", "bernoulli", cells([0, 9], [20, 20]))
    assert np.isnan(none_in_control.derive(lambda f: f.mean()[:, 1] / f.mean()[:, 0], ARMS).mean())
    risks = posterior.derive(lambda f: f.mean(), ARMS)
    assert risks.ppf([[0.1], [0.9]]) == pytest.approx(
        stats.beta([4.5, 9.5], [16.5, 11.5]).ppf([[0.1], [0.9]]), abs=5e-3
    )
    assert posterior.derive(lambda f: f.parameters["x"] > 0, ARMS).mean() == pytest.approx(
        posterior.marginal("x").sf(0), abs=5e-3
    )


@pytest.mark.parametrize("information", [None, "sum"])
def test_separation_is_refused_by_name_where_the_prior_leaves_it_improper(information):
    data = cells([3, 4], [6, 4]).assign(z=np.sin(np.arange(10)))
    posterior = fit("y ~ x + z", "bernoulli", data, information)
    assert posterior.is_proper is False
    assert np.isnan(posterior.mode()["x"]) == (information is None)  # The sum has a local peak.
    with pytest.raises(lp.ImproperError, match=r"separated.* as x goes"):
        posterior.summary()
    assert fit("y ~ x + z", "bernoulli", data, information, 0.5, 1).is_proper
    assert fit("y ~ x", "bernoulli", cells([3, 3], [6, 4]), information).is_proper


def test_an_arm_with_no_events():
    data = pd.DataFrame({"x": [0, 0, 0, 0, 1, 1], "y": [3, 5, 4, 9, 0, 0]})
    assert fit("y ~ x", "poisson", data).predictive(ARMS).mean() == pytest.approx(
        [21.5 / 4, 0.25], rel=1e-5
    )
    assert not fit("y ~ x", "poisson", data, None).is_proper
    lifetimes = data.assign(y=data["y"] + 5)
    for family in ("weibull", "lognormal", "exponential"):
        with pytest.raises(lp.ImproperError, match=r"censored.* as x goes"):
            fit("y ~ x", family, lifetimes, censored=data["x"]).summary()
        assert fit(
            "y ~ x", family, lifetimes, belief={0.1: 2, 0.9: 20}, c=2, censored=data["x"]
        ).is_proper


@pytest.mark.parametrize(("belief", "c"), [(None, None), (0.5, 4)])
def test_collinear_columns_are_refused_by_name(belief, c):
    a = np.arange(1, 7)
    data = {"a": a, "b": 2 * a, "z": a**2, "y": [0, 0, 1, 0, 1, 1]}
    posterior = fit("y ~ a + z + b", "bernoulli", data, belief=belief, c=c)
    for use in (posterior.summary, posterior.mode):
        with pytest.raises(lp.ImproperError, match="columns a and b are collinear"):
            use()


@pytest.mark.parametrize("family", ["normal", "weibull", "gamma", "logistic"])
def test_moments_below_the_residual_degrees_of_freedom(family):
    data = pd.DataFrame({"x": [0, 1, 2, 3, 4.0], "y": [1.2, 0.7, 2.9, 2.2, 5.0]})
    with pytest.raises(lp.ImproperError, match="weight above 2, but have 2"):
        fit("y ~ x", family, data[:2]).mean()
    for n in (3, 4, 5):
        table = fit("y ~ x", family, data[:n]).summary()
        assert table.loc["x", ["q50", "mean", "sd"]].notna().tolist() == [True, n > 3, n > 4]


@pytest.mark.parametrize("family", ["weibull", "lognormal", "gamma", "negative_binomial"])
def test_a_log_link_with_an_unknown_spread_has_no_mean_outcome(family):
    data = pd.DataFrame({"x": np.arange(20) % 2, "y": 1 + np.arange(20) ** 2 % 13})
    posterior = fit("y ~ x", family, data)
    assert np.isnan(posterior.predictive(ARMS).mean()).all()
    assert np.isnan(posterior.derive(lambda f: f.mean(), ARMS).mean()).all()
    assert posterior.summary(exp=True)["mean"][:2].isna().all()
    survival = posterior.derive(lambda f: f.sf(6), ARMS).mean()
    assert survival == pytest.approx(posterior.predictive(ARMS).sf(6), abs=2e-3)
    upper = posterior.predictive(ARMS).ppf(0.9)
    assert posterior.predictive(ARMS).cdf(upper) == pytest.approx(
        0.9, abs=1e-6 + 0.03 * (family[0] == "n")
    )


@pytest.mark.parametrize("n", [8, 2000])
@pytest.mark.parametrize("family", ["weibull", "lognormal", "gamma"])
def test_an_intercept_alone_has_no_more_moments_than_one_sample(family, n):
    y = np.random.default_rng(0).weibull(2, n)
    posterior, row = fit("y ~ 1", family, pd.DataFrame({"y": y})), pd.DataFrame(index=[0])
    assert np.isnan(posterior.predictive(row).mean()).all()
    for q in (0.001, 0.1, 0.5):
        assert np.isnan(posterior.derive(lambda f, q=q: f.ppf(q), row).mean())


def test_a_ratio_of_normal_means_has_no_mean_but_their_difference_has():
    posterior = fit("y ~ x", "normal", {"x": [0, 0, 0, 1, 1, 1], "y": [4, 5, 6, 7, 9, 8]})
    assert np.isnan(posterior.derive(lambda f: f.mean()[:, 1] / f.mean()[:, 0], ARMS).mean())
    assert posterior.derive(lambda f: np.diff(f.mean()), ARMS).mean() == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("family", ["normal", "weibull", "gamma", "student_t"])
def test_an_exact_fit_has_no_spread(family):
    with pytest.raises(lp.ImproperError, match="no spread"):
        fit("y ~ x", family, {"x": [0, 0, 0, 1, 1, 1], "y": [7, 7, 7, 3, 3, 3]}).summary()


def test_heavy_tails_collapse_onto_a_line_through_most_rows():
    x = np.arange(12.0)
    y = 2 * x + np.where(x % 4 == 1, x + 3, 0)
    with pytest.raises(lp.ImproperError, match="weight 9, out of 12"):
        fit("y ~ x", "student_t", {"x": x, "y": y}).summary()


def test_underdispersed_counts():
    posterior = fit("y ~ 1", "negative_binomial", {"y": [3, 4] * 4}, "det")
    table = posterior.summary(exp=True)
    assert table.loc["Intercept", ["q50", "q2.5", "q97.5"]].tolist() == pytest.approx(
        [3.66, 2.37, 5.53], rel=0.02
    )
    assert np.isnan(table.loc["size", "mean"]) and "poisson" in repr(table)
    assert not fit("y ~ 1", "negative_binomial", {"y": [3, 4] * 4}, None).is_proper


def test_a_prior_needs_rows_of_predictors():
    prior = lp.jeffreys(lp.Regression("y ~ x", "bernoulli"))
    assert prior.names == ("Intercept", "x") and "improper" in repr(prior)
    with pytest.raises(lp.ImproperError, match="design="):
        prior.sample(3)
    assert lp.jeffreys(lp.Regression("y ~ x", "bernoulli", design=ARMS)).is_proper
    assert not lp.jeffreys(lp.Regression("y ~ x", "poisson", design=ARMS)).is_proper
    assert not lp.jeffreys(
        lp.Regression("y ~ x", "bernoulli", design={"x": stats.norm()})
    ).is_proper


def test_complete_separation_against_a_grid():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(30), rng.normal(size=30)])
    prior, data = lp.jeffreys(lp.Regression(None, "bernoulli")), (X, X[:, 1] > 0)
    drawn = prior.update(data, method="importance")
    exact = prior.update(data, method="quadrature")
    for name, sd in exact.std().items():
        assert drawn.mean()[name] == pytest.approx(exact.mean()[name], abs=3 * sd / 4000**0.5)
        assert drawn.std()[name] == pytest.approx(sd, rel=0.06)


def test_complete_separation_with_a_row_for_each_coefficient():
    """Each row's chance is then an independent Beta(3/2, 1/2), or its mirror image."""
    X, y = np.random.default_rng(1).normal(size=(8, 8)), np.arange(8) % 2
    posterior = lp.jeffreys(lp.Regression(None, "bernoulli")).update((X, y))
    assert posterior.predictive(X).mean() == pytest.approx(0.25 + y / 2, abs=3.5 * 0.25 / 4000**0.5)


@pytest.mark.parametrize(
    ("family", "y"),
    [("bernoulli", [0, 0, 1, 0, 0, 1, 1, 0, 1, 1]), ("normal", [3, 1, 2, 5, 4] * 2)],
)
def test_a_ratio_whose_divisor_crosses_zero_has_no_moments(family, y):
    rows = {"y": y * 2, "x": list(range(10)) * 2}
    posterior = lp.loss_matching(lp.Regression("y ~ x", family)).update(rows)
    ratio = posterior.derive(lambda f: f.parameters["Intercept"] / f.parameters["x"])
    assert np.isnan([ratio.mean(), ratio.std()]).all() and np.isfinite(ratio.median())
    centre = posterior.mean()["x"]
    cube = posterior.derive(lambda f: (f.parameters["x"] - centre) ** 3)  # Long tails, but no pole.
    assert np.isfinite([cube.mean(), cube.std()]).all()
