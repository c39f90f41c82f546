"""A predictor for any parameter, against one-sample fits, direct sums and R's fits."""

import pickle
from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from shared_files import SHARED

import lossprior as lp
from lossprior.models.regression.tabulated import Tabulated

_RNG = np.random.default_rng(1)
ROWS = pd.DataFrame({"x": _RNG.normal(size=36), "g": np.repeat(["a", "b"], [24, 12])})
_S = np.exp(0.4 * ROWS["x"])
ROWS["y"] = 1 + ROWS["x"] + _S * _RNG.normal(size=36)
ROWS["t"] = np.exp(ROWS["x"] / 2) * _RNG.weibull(2 * _S)
ROWS["k"] = _RNG.negative_binomial(1.5, 0.12, 36)
ROWS["p"] = _RNG.beta(3 * _S, 4 * _S)
ROWS["running"] = np.arange(36) % 5 == 0
X = np.column_stack([np.ones(36), ROWS["x"]])
FAMILIES = [
    ("normal", "y", "sd"),
    ("weibull", "t", "shape"),
    ("gamma", "t", "shape"),
    ("negative_binomial", "k", "size"),
    ("beta", "p", "precision"),
    ("student_t", "y", "scale"),
]
INFLATED = lp.Family(
    "inflated",
    "where(x < 1, log(zero + (1 - zero)*exp(-rate)),"
    " log(1 - zero) + x*log(rate) - rate - loggamma(x + 1))",
    {"rate": (0, inf), "zero": (0, 1)},
    (0, inf),
    discrete=True,
)


def fitted(formula, family="normal", rows=ROWS, **predictors):
    return lp.loss_matching(lp.Regression(formula, family, predictors=predictors)).update(rows)


@pytest.mark.parametrize("information", ["independent", "det"])
@pytest.mark.parametrize(("family", "y", "name"), FAMILIES)
def test_a_constant_predictor_gives_the_plain_density(family, y, name, information):
    plain, further = (
        lp.loss_matching(
            lp.Regression(f"{y} ~ x", family, predictors=each), information=information
        ).update(ROWS, censored="running" if y == "t" else None)
        for each in (None, {name: "~ 1"})
    )
    values = {k: np.array([0.4, 1.3, 2.2]) + (k == "df") for k in plain.names}
    logs = {k: v for k, v in values.items() if k != name}
    logs[f"{name}_Intercept"] = np.log(values[name])
    expected = plain.log_kernel(values) + np.log(values[name])
    assert further.log_kernel(logs) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("family", "y", "name"), FAMILIES[:3])
def test_groups_with_their_own_parameters_are_separate_samples(family, y, name):
    rows = ROWS[18:]
    joint = fitted(f"{y} ~ 0 + g", family, rows, **{name: "~ 0 + g"}).summary(exp=True)
    for level, part in rows.groupby("g"):
        alone = lp.loss_matching(family).update(part[y]).marginal(name)
        found = joint.filter(like=f"{name}_g[{level}]", axis=0).iloc[0]
        assert alone.cdf(found.iloc[:3]) == pytest.approx([0.5, 0.025, 0.975], abs=0.012)
        assert np.isnan(found["mean"]) == np.isnan(alone.mean())


def test_the_posterior_matches_a_grid_with_the_mean_integrated_out():
    posterior = fitted("y ~ x", sd="~ x")
    delta = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.8, 160)] * 2), -1).reshape(-1, 2)
    weights, y = np.exp(-2 * delta @ X.T), ROWS["y"].to_numpy()
    covariance = np.linalg.inv(np.einsum("dr,ri,rj->dij", weights, X, X))
    beta = np.einsum("dij,dj->di", covariance, weights * y @ X)
    squares = (weights * (y - beta @ X.T) ** 2).sum(1)
    mass = special.softmax(
        (np.log(weights).sum(1) + np.linalg.slogdet(covariance)[1] - squares) / 2
    )
    means = mass @ np.hstack([beta, delta])
    seconds = mass @ np.hstack([beta**2 + covariance.diagonal(0, 1, 2), delta**2])
    table, sds = posterior.summary(), np.sqrt(seconds - means**2)
    assert list(table.index) == ["Intercept", "x", "sd_Intercept", "sd_x"]
    assert (np.abs(table["mean"] - means) < 0.02 * sds).all()
    assert table["sd"].to_numpy() == pytest.approx(sds, rel=0.02)

    new = np.array([1, 1.5])
    spreads = np.sqrt(np.exp(2 * delta @ new) + new @ covariance @ new)
    predictive = posterior.predictive({"x": [1.5]})
    assert predictive.cdf(4.0) == pytest.approx(mass @ stats.norm.cdf(4, beta @ new, spreads), 3e-3)
    derived = posterior.derive(lambda f: f.std(), {"x": [1.5]})
    assert derived.mean() == pytest.approx(mass @ np.exp(delta @ new), rel=0.01)


def test_a_weibull_is_flat_in_both_predictors():
    model = lp.Regression("t ~ x", "weibull", predictors={"shape": "~ x"})
    posterior = lp.loss_matching(model).update(ROWS, censored="running")

    def direct(point):
        each = stats.weibull_min(np.exp(X @ point[2:]), scale=np.exp(X @ point[:2]))
        logs = np.where(ROWS["running"], each.logsf(ROWS["t"]), each.logpdf(ROWS["t"]))
        return logs.sum()

    point = np.array([0.1, 0.4, 0.5, -0.8])
    named = dict(zip(posterior.names, np.outer(point, [1, 2]), strict=True))
    rise = direct(2 * point) - direct(point)
    assert np.diff(posterior.log_kernel(named))[0] == pytest.approx(rise, rel=1e-9)
    best = optimize.minimize(lambda at: -direct(at), point, tol=1e-9).x
    assert list(posterior.mode().values()) == pytest.approx(best, abs=1e-5)


def test_a_family_of_ones_own_takes_a_predictor_for_its_zeros():
    k = np.where(ROWS["running"], 0, ROWS["k"] // 3)
    model = lp.Regression("k ~ x", INFLATED, parameter="rate", predictors={"zero": "~ x"})
    posterior = lp.loss_matching(model).update(ROWS.assign(k=k))

    def direct(point):
        eta, logit = X @ point[:2], X @ point[2:]
        zero, middle = special.expit(logit), special.expit(logit.mean())
        total = np.log(zero * (k == 0) + (1 - zero) * stats.poisson(np.exp(eta)).pmf(k)).sum()
        total += lp.jeffreys(INFLATED).log_kernel(rate=np.exp(eta.mean()), zero=middle)
        total += eta.mean() + np.log(middle * (1 - middle)) / 2
        total += np.linalg.slogdet(X.T * zero * (1 - zero) @ X)[1] / 2
        return total - eta.var() / (2 * 2.5**2) - logit.var() / (2 * 10**2)

    points = np.array([[1.2, 0.1, -1, 0.5], [0.7, -0.6, 0.4, -2]])
    found = posterior.log_kernel(dict(zip(posterior.names, points.T, strict=True)))
    assert found[1] - found[0] == pytest.approx(direct(points[1]) - direct(points[0]), abs=1e-6)


@pytest.mark.parametrize("family", ["weibull", "gamma"])
@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_a_constant_predictor_leaves_what_exists_unchanged(family, count):
    def verdict(predictors):
        model = lp.Regression("t ~ 1", family, predictors=predictors)
        posterior = lp.loss_matching(model).update(ROWS[:count], censored="running")
        if not posterior.is_proper:
            return posterior.is_proper
        intercept = posterior.marginal("Intercept")
        return list(np.isfinite([intercept.mean(), intercept.std()]))

    assert verdict({"shape": "~ 1"}) == verdict(None)


def test_a_table_of_the_information_matches_what_it_stands_for():
    def exact(a, b, c):  # The kink is more than a tile can follow.
        return [np.exp(np.abs(a - 3.1)), 0, np.tanh(b - c) / 2, 1 + b**2, 0, np.exp(a - c / 2)]

    at = np.random.default_rng(0).normal(0, 1.5, (3, 4, 500)) * [[1], [1], [1], [20]]
    for found, expected in zip(Tabulated(exact, 3)(*at[:, :2]), exact(*at[:, :2]), strict=True):
        assert found == pytest.approx(expected, rel=0.01, abs=0.01)
    assert Tabulated(exact, 3)(*at[:, 3])[3] == pytest.approx(exact(*at[:, 3])[3], rel=0.01)


def _with_group(values):
    return pd.concat([ROWS, pd.DataFrame({"y": values, "g": "c", "x": np.arange(len(values))})])


@pytest.mark.parametrize(
    ("formula", "family", "values"),
    [
        ("y ~ g", "normal", [1.0]),
        ("y ~ 1", "normal", [1.0]),
        ("y ~ x", "normal", [1.0, 5.0]),
        ("y ~ x", "normal", np.arange(9) / 3),
        ("y ~ g", "normal", [2.0] * 30),
        ("y ~ g", "cauchy", [2.0] * 4 + [0, 1, 5]),
    ],
)
def test_a_group_that_can_be_fitted_exactly_leaves_its_spread_improper(formula, family, values):
    name = "sd" if family == "normal" else "scale"
    posterior = fitted(formula, family, _with_group(values), **{name: "~ g"})
    assert posterior.is_proper is False
    with pytest.raises(lp.ImproperError, match=rf"{name}_g\[T\.c\]"):
        posterior.summary()


@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_small_group_has_the_t_distribution_of_its_own_rows(count):
    values = np.array([1.0, 2.5, 0.2, 1.9])[:count]
    posterior = fitted("y ~ 0 + g", rows=_with_group(values), sd="~ g")
    exact = stats.t(count - 1, values.mean(), stats.sem(values))
    found = posterior.marginal("g[c]")
    levels = np.array([0.025, 0.3, 0.9])
    errors = np.sqrt(levels * (1 - levels) / 4000)  # The accuracy that the manual promises.
    assert (np.abs(exact.cdf(found.ppf(levels)) - levels) < 3 * errors).all()
    exists = [count > 2, count > 3]
    assert list(np.isfinite([found.mean(), found.std()])) == exists
    ratio = posterior.summary(exp=True).filter(like="sd_g[T.c]", axis=0)
    assert list(np.isfinite(ratio[["mean", "sd"]].to_numpy()[0])) == exists
    predictive = posterior.predictive({"g": ["a", "c"]})
    assert list(np.isfinite(predictive.std())) == [True, count > 3]
    assert np.isfinite(posterior.marginal("g[a]").std())


def test_a_belief_or_a_stated_prior_holds_a_lone_row():
    model, rows = lp.Regression("y ~ g", "normal", predictors={"sd": "~ g"}), _with_group([1.0])
    assert lp.loss_matching(model, stats.norm(1, 2), c=4).update(rows).is_proper
    stated = lp.prior(model, **{"sd_g[T.c]": stats.norm(0, 0.5)}).update(rows)
    # The row is spent on its own mean, so the prior comes back.
    assert stated.marginal("sd_g[T.c]").std() == pytest.approx(0.5, rel=0.03)


def test_a_size_that_the_rows_cannot_bound_matches_a_grid():
    k = np.random.default_rng(0).poisson(5, 36)
    model = lp.Regression("k ~ 1", "negative_binomial", predictors={"size": "~ x"})
    posterior = lp.loss_matching(model).update(ROWS.assign(k=k))
    z = ((ROWS["x"] - ROWS["x"].mean()) / ROWS["x"].std(ddof=0)).to_numpy()
    axes = np.linspace(1.2, 2, 15), np.linspace(0, 16, 40), np.linspace(-6, 6, 41)
    mean, level, slope = (each.ravel() for each in np.meshgrid(*axes))
    size = np.exp(level + slope * z[:, None])
    logs = stats.nbinom(size, size / (size + np.exp(mean))).logpmf(k[:, None]).sum(0)
    alone = lp.jeffreys("negative_binomial").log_kernel(mean=np.exp(mean), size=np.exp(level))
    mass = special.softmax(logs + alone + mean + level - slope**2 / (2 * 1.5**2))
    sd = np.sqrt(mass @ slope**2 - (mass @ slope) ** 2) / ROWS["x"].std(ddof=0)
    assert posterior.marginal("size_x").std() == pytest.approx(sd, rel=0.04)


def test_ridges_that_hold_mass_are_refused_and_a_stated_prior_removes_them():
    rows = ROWS.assign(k=np.random.default_rng(0).poisson(5, 36))
    model = lp.Regression("k ~ 1", "negative_binomial", predictors={"size": "~ x"})
    with pytest.raises(lp.ConvergenceError, match="ridges"):
        lp.jeffreys(model).update(rows).summary()
    stated = lp.prior(model, size_Intercept=stats.norm(2, 1), size_x=stats.norm(0, 1))
    assert stated.update(rows).marginal("size_x").std() < 1


def test_a_change_of_unit_moves_only_the_intercepts():
    small = fitted("y ~ x", rows=ROWS.assign(y=ROWS["y"] * 1e-9, x=ROWS["x"] * 1e6), sd="~ x")
    moved = small.summary()["q50"] * [1e9, 1e15, 1, 1e6] + [0, 0, np.log(1e9), 0]
    assert moved.to_numpy() == pytest.approx(fitted("y ~ x", sd="~ x").summary()["q50"], abs=5e-3)


def test_later_rows_may_bring_a_level_of_the_further_formula():
    rows = ROWS.assign(g=pd.Categorical(ROWS["g"]))
    first = pickle.loads(pickle.dumps(fitted("y ~ x", rows=rows[:24], sd="~ g")))
    assert first.names == ("Intercept", "x", "sd_Intercept")
    assert first.update(rows[24:]).mode() == pytest.approx(fitted("y ~ x", sd="~ g").mode())


def test_the_bootstrap_matches_direct_weighted_fits():
    draws = fitted("y ~ 0 + g", sd="~ 0 + g").bootstrap(2000, rng=1)
    y = ROWS["y"][24:].to_numpy()
    weights = np.random.default_rng(2).dirichlet(np.ones(12), 20_000)
    direct = np.log(weights @ y**2 - (weights @ y) ** 2) / 2
    assert np.mean(draws["sd_g[b]"]) == pytest.approx(direct.mean(), abs=0.02)
    assert np.std(draws["sd_g[b]"]) == pytest.approx(direct.std(), rel=0.07)


def test_compare_gives_the_log_likelihood_of_betareg():
    if not (path := SHARED / "real-models/data/GasolineYield.csv").exists():
        pytest.skip("the outside data sets are absent")
    models = [
        lp.Regression("y ~ C(batch) + temp", "beta", predictors=each)
        for each in (None, {"precision": "~ temp"})
    ]
    rows = pd.read_csv(path)
    table = lp.compare(models, rows)
    found = table.loc["y ~ C(batch) + temp, precision ~ temp"]
    assert -found["loss"] * len(rows) == pytest.approx(86.97707, abs=1e-3)


def test_a_location_is_not_a_further_parameter():
    with pytest.raises(lp.InputError, match="belongs in the main formula"):
        lp.Regression("y ~ x", "normal", parameter="sd", predictors={"mean": "~ x"})


@pytest.mark.parametrize(
    ("formula", "predictors", "words"),
    [
        ("y ~ x", {"sigma": "~ x"}, "sd"),
        ("y ~ x", {"mean": "~ x"}, "main formula"),
        ("y ~ x", {"sd": "x"}, "such as"),
        ("y ~ x", {"sd": "y ~ x"}, "before its ~"),
        ("y ~ x", {"sd": "~ ."}, "dot"),
        ("y ~ x", {"sd": "~ offset(x)"}, "offset"),
        ("y ~ x", {"sd": "~ 0"}, "no terms"),
        ("y ~ x", {"sd": "~ (1 | g)"}, "group effects"),
        ("y | se(x) ~ 1", {"sd": "~ x"}, "no free parameter"),
        ("y ~ x", "sd ~ x", "maps"),
        (None, {"sd": "~ x"}, "need a formula"),
    ],
)
def test_what_cannot_take_effect_is_refused(formula, predictors, words):
    with pytest.raises(lp.InputError, match=words):
        lp.Regression(formula, "normal", predictors=predictors)
