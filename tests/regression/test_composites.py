"""Regressions on a moving support or on several parts, against grids and separate fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import lossprior as lp

_RNG = np.random.default_rng(4)
X = np.linspace(-1, 1, 40)
ROWS = pd.DataFrame({"x": X, "g": np.arange(40) % 2, "site": np.arange(40) // 8})
ROWS["peak"] = 5000 + 300 * X + 200 * stats.genextreme(0.1).rvs(40, random_state=_RNG)
ROWS["excess"] = np.exp(X / 2) * stats.genpareto(-0.2).rvs(40, random_state=_RNG)
ROWS["late"] = 10 + np.exp(1 + X / 2) * _RNG.weibull(2, 40)
_LIVES = np.exp(np.outer([0.5, -0.4], X)) * _RNG.weibull([[1], [3]], (2, 40))
ROWS["t"], ROWS["mode"] = _LIVES.min(0), np.array(["a", "b"])[_LIVES.argmin(0)]
ROWS["amount"] = _RNG.gamma(2, np.exp(X)) * (_RNG.random(40) < 0.6)
LEVELS = np.array([0.05, 0.5, 0.95])


def assert_moments(posterior, log_mass, values):
    mass = special.softmax(log_mass)
    for name, each in values.items():
        mean = (mass * each).sum()
        sd = np.sqrt((mass * (each - mean) ** 2).sum())
        assert posterior.marginal(name).mean() == pytest.approx(mean, abs=0.05 * sd)
        assert posterior.marginal(name).std() == pytest.approx(sd, rel=0.05)


def middles(*ranges, count):
    edges = (np.linspace(*each, count + 1) for each in ranges)
    return np.meshgrid(*((each[1:] + each[:-1]) / 2 for each in edges))


def test_a_generalized_pareto_trend_and_its_return_level_match_a_grid():
    posterior = lp.loss_matching(lp.Regression("excess ~ x", "generalized_pareto")).update(ROWS)
    level, slope, shape = middles((-1.3, 1.1), (-0.7, 1.7), (-0.5, 1), count=40)
    z = ROWS["excess"].to_numpy() * np.exp(-level[..., None] - slope[..., None] * X)
    logs = np.log(np.maximum(1 + shape[..., None] * z, 1e-300)).sum(-1)
    log_mass = -40 * level - (1 + 1 / shape) * logs - np.log(1 + shape)
    log_mass[(shape[..., None] * z <= -1).any(-1)] = -np.inf
    assert_moments(posterior, log_mass, {"Intercept": level, "x": slope, "shape": shape})
    found = posterior.derive(lambda f: f.isf(0.01), {"x": [2.0]}).ppf(0.9)
    below = stats.genpareto(shape, scale=np.exp(level + 2 * slope)).isf(0.01) < found
    assert special.softmax(log_mass)[below].sum() == pytest.approx(0.9, abs=0.012)


def test_a_gev_trend_has_scipys_best_fit_with_rows_censored_beyond_its_end():
    rows = pd.concat([ROWS, pd.DataFrame({"x": [0.0], "peak": [-1e4]})], ignore_index=True)
    is_bound = rows.index % 8 == 0

    x, y = rows.to_numpy()[:, 0].astype(float), rows["peak"].to_numpy()

    def loss(p):
        at = y, -p[3], 100 * (p[0] + p[1] * x), 100 * p[2]
        return -np.where(is_bound, stats.genextreme.logsf(*at), stats.genextreme.logpdf(*at)).mean()

    best = optimize.minimize(loss, [50, 3, 2, 0.05], method="Nelder-Mead", tol=1e-4)
    found = lp.compare([lp.Regression("peak ~ x", "gev")], rows, censored=is_bound)
    assert found["loss"].iloc[0] == pytest.approx(best.fun, abs=1e-6)


def test_a_threshold_beside_a_slope_matches_a_grid():
    model = lp.Regression("late ~ x", lp.shifted(lp.family("weibull", shape=2)))
    posterior, y = lp.loss_matching(model).update(ROWS), ROWS["late"].to_numpy()
    level, slope, start = middles((0.3, 1.7), (-0.2, 1.3), (8, y.min()), count=40)
    z = (y - start[..., None]) * np.exp(-level[..., None] - slope[..., None] * X)
    log_mass = (np.log(z) - z**2).sum(-1) - 40 * level
    assert_moments(posterior, log_mass, {"Intercept": level, "x": slope, "threshold": start})
    assert "threshold is held to the range (0, inf)" in str(posterior.summary())
    with pytest.raises(lp.ImproperError, match="Widen its range"):
        lp.loss_matching(model).update(ROWS.assign(late=y - 12)).summary()


def test_known_causes_are_separate_regressions_and_are_saved(tmp_path):
    family = lp.competing({"a": "weibull", "b": "weibull"})
    model = lp.Regression("t ~ x", family, predictors={"b_scale": "~ x"})
    lp.loss_matching(model).update(ROWS, cause="mode").save(tmp_path / "causes.json")
    joint, plain = lp.load(tmp_path / "causes.json"), lp.Regression("t ~ x", "weibull")
    for cause, slope in (("a", "x"), ("b", "b_scale_x")):
        alone = lp.loss_matching(plain).update(ROWS, event=ROWS["mode"] == cause)
        for ours, theirs in ((slope, "x"), (f"{cause}_shape", "shape")):
            found = joint.marginal(ours).cdf(alone.marginal(theirs).ppf(LEVELS))
            assert found == pytest.approx(LEVELS, abs=0.02)
    assert np.isnan(joint.summary(exp=True)["mean"].iloc[0])


def test_both_ways_to_give_a_slope_to_one_of_two_lines_are_weighed():
    y = 2.0 * (2 * ROWS["g"].to_numpy() - 1) + 0.05 * X + _RNG.normal(size=40)
    part = lp.family("normal", sd=1)
    family = lp.mixture({"a": part, "b": part}).given(a_weight=0.5)
    posterior = lp.loss_matching(lp.Regression("y ~ x", family)).update({"y": y, "x": X})
    a, slope, b = middles((-3.5, 3.5), (-2, 2), (-3.5, 3.5), count=44)
    gaps = (y[:, None, None, None] - each for each in (a + slope * X[:, None, None, None], b))
    log_mass = np.logaddexp(*(-(each**2) / 2 for each in gaps)).sum(0)
    log_mass -= 2 * np.log1p((a - b) ** 2 / 2 / (12 * (2 * stats.norm.ppf(0.75)) ** 2))
    log_mass -= 2 * np.log1p(slope**2 * X.var() / (3 * 2.5**2))
    share = special.softmax(log_mass)[a < 0].sum()
    assert 0.1 < share < 0.9
    assert posterior.marginal("Intercept").cdf(0) == pytest.approx(share, abs=0.02)


def test_like_lines_are_in_order_at_the_average_row_in_any_unit():
    y = np.where(ROWS["g"], 2 * X, 1 - 2 * X) + 0.2 * _RNG.normal(size=40)
    family = lp.mixture({"a": "normal", "b": "normal"})
    prior = lp.loss_matching(lp.Regression("y ~ x", family, predictors={"b_mean": "~ x"}))
    plain, moved = (prior.update({"y": each, "x": X}) for each in (y, 1e6 + 1e4 * y))
    assert plain.quantile(0.5)["x"] == pytest.approx(2, abs=0.25)
    found = moved.marginal("b_mean_x").cdf(1e4 * plain.marginal("b_mean_x").ppf(LEVELS))
    assert found == pytest.approx(LEVELS, abs=0.02)
    assert "a has a lower median than b" in str(moved.summary())


@pytest.mark.parametrize("formula", ["amount ~ x", "amount ~ x + (1 | site)"])
def test_a_hurdles_zeros_say_nothing_of_its_spread(formula):
    prior = lp.loss_matching(lp.Regression(formula, lp.hurdle("gamma")))
    assert prior.update(ROWS).is_proper
    assert not prior.update(ROWS.assign(amount=3.0 * (ROWS["amount"] > 0))).is_proper


def test_the_long_tail_of_a_cure_with_no_plateau_matches_a_grid():
    lives, g = stats.expon.ppf((np.arange(200) // 2 + 0.5) / 100), np.arange(200) % 2
    lives[::6] = np.inf
    rows = {"t": lives.clip(max=2.5), "failed": lives < 2.5, "g": g}
    model = lp.Regression("Surv(t, failed) ~ g", lp.cure("exponential"), parameter="cured")
    found = lp.loss_matching(model).update(rows).marginal("g").ppf(LEVELS)
    first, second, log_rate = middles((-3, 1), (-18, 0), (-0.9, 0.5), count=60)
    log_mass = log_rate * rows["failed"].sum() - np.exp(log_rate) * lives[lives < 2.5].sum()
    for level, logit in enumerate((first, second)):
        running = (~rows["failed"] & (g == level)).sum()
        log_mass += running * np.logaddexp(logit, -2.5 * np.exp(log_rate))
        log_mass += 0.8 * logit - 101.6 * np.logaddexp(0, logit)
    mass = special.softmax(log_mass - (second - first) ** 2 / 800)
    assert [mass[second - first < each].sum() for each in found] == pytest.approx(LEVELS, abs=0.012)


def test_a_level_of_only_zeros_is_held_but_all_zeros_are_not():
    prior = lp.loss_matching(lp.Regression("k ~ g", lp.zero_inflated("poisson")))
    assert prior.update(ROWS.assign(k=ROWS["g"] * ROWS["site"])).is_proper
    assert prior.update(ROWS.assign(k=0)).is_proper is False


def test_a_ridge_of_a_family_of_ones_own_leaves_no_mean():
    positive = (0, np.inf)
    lomax = lp.Family(
        "lomax", "log(k/s) - (k + 1)*log(1 + x/s)", {"k": positive, "s": positive}, positive
    )
    posterior = lp.loss_matching(lp.Regression("amount ~ x", lomax)).update(
        ROWS.query("amount > 0")
    )
    assert np.isnan(posterior.marginal("k").mean())
