"""The checks on hierarchies, against dense normal algebra, plain quadrature and simulation."""

import numpy as np
import pandas as pd
import pytest
from grouped_conflict_level import second_level
from scipy import stats
from scipy.optimize import approx_fprime, minimize

import lossprior as lp
from lossprior.analysis.fitting.choose import best_fit

RNG = np.random.default_rng(2)
G = np.repeat(np.arange(10), 6)
X, EFFECTS = RNG.normal(size=60), RNG.normal(size=(2, 10))
WARD = np.tile([0, 0, 1, 1, 2, 2], 10)
ROWS = pd.DataFrame({"g": G, "x": X, "ward": WARD, "row": range(60)}).assign(
    y=2 + EFFECTS[0, G] + (1 + EFFECTS[1, G] / 2) * X + RNG.normal(size=30).repeat(2) / 2,
    k=RNG.poisson(np.exp(1 + EFFECTS[0, G] / 2 + X / 4)),
    flat=np.tile([-1.0, 1, 0, 2, -2, 0], 10) + G / 100,
)
ROWS["y"] += RNG.normal(size=60) / 2
GROUPS = [each for _, each in ROWS.groupby("g")]


def normal(formula):
    return lp.Regression(formula, "normal")


def dense(covariance):
    def by_group(p):
        return np.array(
            [
                stats.multivariate_normal.logpdf(
                    e.y, p[0] + p[1] * e.x, p[2] ** 2 * np.eye(6) + covariance(e, *p[3:])
                )
                for e in GROUPS
            ]
        )

    return by_group


def slopes(rows, first, second, corr):
    z = np.column_stack([np.full(6, first), second * rows.x])
    return z @ [[1, corr], [corr, 1]] @ z.T


def poisson(p):
    z = np.linspace(-8, 8, 321)
    logs = stats.poisson.logpmf(ROWS.k, np.exp(p[0] + p[1] * X + p[2] * z[:, None]))
    return np.log(stats.norm.pdf(z) / 20 @ np.exp(logs.reshape(-1, 10, 6).sum(2)))


INTERCEPTS = dense(lambda rows, sd: sd**2)
CASES = {
    "intercepts": (normal("y ~ x + (1 | g)"), INTERCEPTS),
    "slopes": (normal("y ~ x + (x | g)"), dense(slopes)),
    "nested": (
        normal("y ~ x + (1 | g/ward)"),
        dense(lambda rows, a, b: a**2 + b**2 * (WARD[:6] == WARD[:6, None])),
    ),
    "counts": (lp.Regression("k ~ x + (1 | g)", "poisson"), poisson),
}


def scores_and_curvature(by_group, point, weights):
    def scores(p):
        steps = 1e-4 * np.eye(len(p))
        return np.array([by_group(p + each) - by_group(p - each) for each in steps]) / 2e-4

    return scores(point), -approx_fprime(point, lambda p: scores(p) @ weights, 1e-4)


@pytest.mark.parametrize("name", CASES)
def test_the_loss_the_sandwich_rate_and_a_refit_are_those_of_the_marginal_likelihood(name):
    model, by_group = CASES[name]
    table = lp.compare([model], ROWS)
    point = np.array(list(table.attrs["fits"][table.index[0]].values()))
    scores, curvature = scores_and_curvature(by_group, point, np.ones(10))
    assert -60 * table["loss"].iloc[0] == pytest.approx(by_group(point).sum(), abs=1e-3)
    assert scores.sum(1) @ np.linalg.solve(curvature, scores.sum(1)) < 0.02**2

    posterior = lp.loss_matching(model).update(ROWS, learning_rate="sandwich")
    expected = len(point) / np.trace(np.linalg.solve(curvature, scores @ scores.T))
    assert posterior.learning_rate == pytest.approx(expected, rel=0.01)

    weights = 10 * np.random.default_rng(0).dirichlet(np.ones(10))
    with np.errstate(all="ignore"):
        (found,) = (
            best_fit(posterior.internals.construction).resampler().refit(weights[None]).points
        )
    scores, curvature = scores_and_curvature(by_group, found, weights)
    assert scores @ weights @ np.linalg.solve(curvature, scores @ weights) < 0.03**2


def test_the_error_of_a_difference_is_by_groups_against_a_plain_regression_too():
    table = lp.compare({"plain": normal("y ~ x"), "grouped": CASES["intercepts"][0]}, ROWS)
    a, b, sd = table.attrs["fits"]["plain"].values()
    gaps = np.bincount(G, stats.norm.logpdf(ROWS.y, a + b * X, sd))
    gaps -= INTERCEPTS(list(table.attrs["fits"]["grouped"].values()))
    assert table.loc["plain", "se"] == pytest.approx(gaps.std(ddof=1) * 10**0.5 / 60)


def test_a_spread_of_zero_is_an_ordinary_fit():
    models = {"plain": normal("flat ~ 1"), "grouped": normal("flat ~ (1 | g)")}
    table = lp.compare(models, ROWS)
    assert table.attrs["fits"]["grouped"]["g_sd"] == 0
    assert table["loss"].iloc[1] == pytest.approx(table["loss"].iloc[0], abs=1e-7)
    assert not table.attrs["notes"]
    assert not lp.loss_matching(models["grouped"]).update(ROWS).bootstrap(50, 0)["g_sd"].any()


def test_the_bootstrap_draws_whole_groups():
    posterior = lp.loss_matching(normal("y ~ (1 | g)")).update(ROWS)
    means = ROWS.groupby("g").y.mean()  # In a balanced design, the fit is their weighted mean.
    spread = posterior.bootstrap(2000, rng=0)["Intercept"].std()
    assert spread == pytest.approx(means.std(ddof=0) / 11**0.5, rel=0.06)


def test_beliefs_at_both_levels_are_terms_of_the_loss():
    level = lp.loss_matching("normal", stats.norm(4, 2), c=3)
    prior = lp.loss_matching(CASES["intercepts"][0], stats.norm(3, 1), c=5, effects={"g": level})

    def expected(mean, sd, true_mean, true_sd):
        return stats.norm.logpdf(true_mean, mean, sd) - true_sd**2 / sd**2 / 2

    def loss(p):
        first = 5 * expected(p[0] + p[1] * X, p[2], 3, 1).mean()
        return -(INTERCEPTS(p).sum() + first + 3 * expected(p[0], p[3], 4, 2))

    with np.errstate(all="ignore"):
        found = best_fit(prior.update(ROWS).internals.construction).parameters
    assert list(found.values()) == pytest.approx(minimize(loss, [2, 1, 1, 1]).x, abs=2e-3)


@pytest.mark.parametrize(
    ("formula", "rows", "words"),
    [
        ("y ~ (1 | g) + (1 | ward)", ROWS, "g and ward are crossed"),
        ("y ~ (1 | g)", ROWS[G < 4], "5 independent groups, and there are 4"),
        ("y ~ (1 | row)", ROWS, "do not tell"),
        ("y ~ x + (1 | g)", ROWS.assign(y=X + EFFECTS[0, G]), "fit the outcomes exactly"),
    ],
)
def test_what_cannot_be_resampled_is_refused(formula, rows, words):
    prior = lp.loss_matching(normal(formula))
    with pytest.raises((lp.InputError, lp.ImproperError), match=words):
        prior.update(rows).bootstrap(10)
    with pytest.raises((lp.InputError, lp.ImproperError), match=words):
        prior.update(rows, learning_rate="sandwich")


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", "y ~ x + (1 | g) + (1 | ward)"])
def test_a_wrong_belief_about_the_groups_is_a_conflict(formula):
    def chance(mean, sd):
        level = lp.loss_matching("normal", stats.norm(mean, sd), c=10)
        return lp.conflict(lp.loss_matching(normal(formula), effects={"g": level}), ROWS)

    assert chance(2, 1) > 0.2
    assert max(chance(7, 1), chance(2, 12)) < 0.002


def test_conflict_holds_its_level_with_three_groups():
    p = np.array(list(second_level(3, 3, 60, np.random.default_rng(0))))
    assert 5 <= (p < 0.2).sum() <= 19  # With no correction for few groups, it is 21.
