"""Posteriors with several peaks, against sums over grids that share no code with the engine."""

from math import inf, pi

import numpy as np
import pytest
from scipy import special, stats

import lossprior as lp

LINE = (-inf, inf)
ERROR = 0.025  # Three standard errors of a chance, from 4,000 draws.


def within_and_between(seed, gap, noise):
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(24), 4)
    centre, within = rng.normal(size=24)[group], noise * rng.normal(size=96)
    return {"y": gap * centre + rng.normal(size=96), "x": centre + within, "g": group}


def slope_below(rows, bound):
    """Sum over the ratio of the spreads; given that, the slope has a t distribution."""
    X, y = np.column_stack([np.ones(96), rows["x"]]), rows["y"]
    same = np.equal.outer(rows["g"], rows["g"])
    logs, chances = [], []
    for ratio in np.geomspace(1e-3, 1e3, 300):
        inverse = np.eye(96) - same * ratio**2 / (1 + 4 * ratio**2)
        covariance = np.linalg.inv(X.T @ inverse @ X)
        beta = covariance @ X.T @ inverse @ y
        squares = (y - X @ beta) @ inverse @ (y - X @ beta)
        log_prior = 2 * np.log(ratio) - np.log(ratio**2 + 1 / 4)
        log_volume = np.linalg.slogdet(covariance)[1] / 2 - 12 * np.log1p(4 * ratio**2)
        logs.append(log_prior + log_volume - 47 * np.log(squares))
        chances.append(stats.t(94, beta[1], np.sqrt(covariance[1, 1] * squares / 94)).cdf(bound))
    return special.softmax(logs) @ chances


@pytest.mark.parametrize(
    ("seed", "gap", "noise"), [(0, 10, 0.2), (1, 10, 0.2), (2, -30, 0.08), (3, 8, 0.25)]
)
def test_slopes_within_and_between_groups_that_disagree(seed, gap, noise):
    rows = within_and_between(seed, gap, noise)
    posterior = lp.loss_matching(lp.Regression("y ~ x + (1 | g)", "normal")).update(rows)
    expected = slope_below(rows, gap / 2)
    assert posterior.marginal("x").cdf(gap / 2) == pytest.approx(expected, abs=ERROR)
    assert ("several peaks" in str(posterior.summary())) == (0.001 < expected < 0.999)


def outlying(extra):
    rng = np.random.default_rng(2)
    x = np.r_[rng.normal(size=170), rng.normal(8, 0.3, 25)]
    y = np.r_[x[:170] + 0.1 * rng.normal(size=170), rng.normal(-4, 0.3, 25)]
    return {f"z{k}": rng.normal(size=195) for k in range(extra)} | {"x": x, "y": y}


def test_heavy_tails_ignore_a_cluster_of_outliers_among_many_predictors():
    model = lp.Regression("y ~ .", lp.family("student_t", df=3))
    assert lp.loss_matching(model).update(outlying(15)).mean()["x"] == pytest.approx(1, abs=0.03)


def test_and_in_a_hierarchy():
    rows = {name: each[::3] for name, each in outlying(0).items()} | {"g": np.arange(65) % 5}
    model = lp.Regression("y ~ x + (1 | g)", lp.family("student_t", df=2))
    assert lp.loss_matching(model).update(rows).mode()["x"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("sceptic", [stats.t(6, 0, 0.01), stats.norm(0, 0.28)], ids=["t", "normal"])
def test_a_sceptical_prior_keeps_its_own_peak(sceptic):
    x = np.tile([-0.5, 0.5], 20)
    y = 3.6 * x + np.random.default_rng(4).normal(size=40) * (1 if sceptic.args[0] else 0.3)
    posterior = lp.prior(lp.Regression("y ~ x", "normal"), x=sceptic).update({"x": x, "y": y})
    slopes = np.linspace(-2, 6, 80_001)
    squares = ((y - y.mean()) ** 2).sum() - 2 * slopes * (x @ y) + slopes**2 * (x @ x)
    masses = special.softmax(sceptic.logpdf(slopes) - 39 / 2 * np.log(squares))
    assert 0.01 < masses[slopes < 2].sum() < 0.99
    assert posterior.marginal("x").cdf(2) == pytest.approx(masses[slopes < 2].sum(), abs=ERROR)


def test_a_hierarchy_weighs_a_stated_priors_peaks():
    y, se = np.array([0.5, 2.0, -1.0, 1.5]), 1.0
    model = lp.Regression("y ~ (1 | g)", "normal", se=se)
    parts = [stats.gamma(40, 0, 0.005), stats.gamma(40, 0, 0.05)]
    posterior = lp.prior(model, g_sd=lp.pool(parts)).update({"y": y, "g": range(4)})
    sd = np.linspace(0.01, 6, 6000)
    likelihood = (sd**2 + 1) ** -1.5 * np.exp(-((y - y.mean()) ** 2).sum() / (2 * sd**2 + 2))
    masses = likelihood * sum(each.pdf(sd) for each in parts)
    expected = masses[sd < 0.7].sum() / masses.sum()
    assert posterior.marginal("g_sd").cdf(0.7) == pytest.approx(expected, abs=ERROR)


def test_an_angle_near_the_ends_of_its_range():
    text = "3*cos(x - m) - log(2*pi*besseli(0, 3))"
    family = lp.Family("angle", text, {"m": (-pi, pi)}, (-pi, pi))
    x = np.random.default_rng(3).vonmises(-3.1, 3, 25)
    angles = (np.arange(20_000) + 0.5) * pi / 10_000 - pi
    masses = special.softmax(3 * np.cos(x[:, None] - angles).sum(0))
    assert lp.uniform(family).update(x).mean()["m"] == pytest.approx(masses @ angles, abs=1e-5)


def test_components_that_can_change_places():
    text = "log(0.45*exp(-(x - a)**2/2) + 0.55*exp(-(x - b)**2/2)) - log(2*pi)/2"
    family = lp.Family("pair", text, {"a": (-20, 20), "b": (-20, 20)}, LINE)
    x = np.random.default_rng(5).normal(size=30) + np.tile([-1, 7], 15)
    grid = np.linspace(-4, 10, 281)
    each = stats.norm.pdf(x[:, None], grid)
    masses = special.softmax(np.log(0.45 * each[:, :, None] + 0.55 * each[:, None]).sum(0)).sum(1)
    assert lp.uniform(family).update(x).mean()["a"] == pytest.approx(masses @ grid, abs=1e-4)
