"""Which hierarchies are proper, and which of their moments exist."""

import numpy as np
import pytest
from scipy import stats

import lossprior as lp
from lossprior.inference.methods.gibbs import by_gibbs

NORMAL = lp.Regression("y ~ 1 + (1 | site)", "normal")
ALIKE = {"y": [9, 11, 8, 12, 7, 13, 9.5, 10.5], "site": list("AABBCCDD")}
ONE = {"y": [4.1, 5.0, 5.9, 4.6], "site": ["A"] * 4}


def first(count):
    rng = np.random.default_rng(0)
    return {"y": rng.normal(size=3 * count), "site": np.arange(3 * count) // 3}


def assert_refused(posterior, match):
    assert posterior.is_proper is False
    for method in (posterior.summary, posterior.effects, posterior.new_group):
        with pytest.raises(lp.ImproperError, match=match):
            method()


def test_one_group_is_refused_by_name():
    assert_refused(lp.loss_matching(NORMAL).update(ONE), "site has one level, 'A'")


def test_one_group_with_a_proper_second_level_rests_on_it():
    prior = lp.loss_matching(
        NORMAL, effects={"site": lp.loss_matching("normal", stats.norm(5, 1), c=4)}
    )
    with pytest.warns(lp.LosspriorWarning, match="site_sd rests on its prior"):
        posterior = prior.update(ONE)
    assert "site_sd rests on its prior" in repr(posterior.summary())


def test_groups_that_are_alike():
    posterior = lp.loss_matching(NORMAL).update(ALIKE)
    assert posterior.quantile(0.5)["Intercept"] == pytest.approx(10, abs=0.005)
    assert posterior.effects()["q50"].tolist() == pytest.approx([0] * 4, abs=0.02)
    assert (
        0
        < posterior.marginal("site_sd").ppf(0.001)
        < posterior.marginal("site_sd").ppf(0.999)
        < np.inf
    )


@pytest.mark.parametrize("method", [None, "gibbs"])
@pytest.mark.parametrize("information", ["independent", "det", "sum"])
def test_no_belief_at_the_second_level_is_improper(information, method):
    second = lp.loss_matching("normal", information=information)
    posterior = lp.loss_matching(NORMAL, effects={"site": second}).update(first(30), method=method)
    assert_refused(posterior, "site_sd improper with any data")


def test_no_belief_about_gamma_effects_is_improper():
    prior = lp.loss_matching(
        lp.Regression("y ~ (1 | site)", "poisson"), effects={"site": lp.loss_matching("gamma")}
    )
    assert_refused(prior.update({**ALIKE, "y": [1, 0, 4, 6, 9, 7, 2, 2]}), "site_shape")


@pytest.mark.parametrize(
    ("second", "count", "order"),
    [
        *((None, count, count - 1) for count in (2, 3, 4)),
        *(({"information": None}, count, count - 2) for count in (2, 3, 4, 5)),
        ({"belief": stats.norm(), "c": 0.5}, 2, 1.5),
        ({"belief": stats.norm(), "c": 1}, 2, 2),
        ({"belief": stats.norm(), "c": 1, "information": "det"}, 2, 3),
    ],
)
def test_moments_follow_the_degrees_of_freedom(second, count, order):
    effects = second and {"site": lp.loss_matching("normal", **second)}
    posterior = lp.loss_matching(NORMAL, effects=effects).update(first(count))
    assert posterior.is_proper == (order > 0)
    for name in ("Intercept", "site_sd") if order else ():
        assert np.isfinite([posterior.mean()[name], posterior.std()[name]]).tolist() == [
            order > 1,
            order > 2,
        ]
    if order:
        assert np.isfinite(posterior.new_group().std()) == (order > 2)
        known, fresh = np.isfinite(posterior.predictive({"site": [0, 99]}).std())
        assert (known, fresh) == (True, order > 2)


def test_a_predictor_of_whole_groups_uses_one_up():
    rows = first(2) | {"x": [0, 0, 0, 1, 1, 1], "w": [0, 1, 2, 0, 1, 3]}
    assert lp.loss_matching(lp.Regression("y ~ w + (1 | site)", "normal")).update(rows).is_proper
    assert_refused(
        lp.loss_matching(lp.Regression("y ~ x + (1 | site)", "normal")).update(rows), "1 more"
    )


@pytest.mark.parametrize("terms", ["(1 | row)", "(1 + x | site)", "(1 | site) + (1 | row)"])
def test_effects_that_fit_every_row_leave_sd_improper(terms):
    rows = ALIKE | {"row": range(8), "x": [0, 1] * 4}
    model = lp.Regression(f"y ~ {terms}", "normal")
    assert_refused(lp.loss_matching(model).update(rows), "fit the outcomes exactly")
    assert lp.loss_matching(model, stats.norm(10, 2), c=2).update(rows).is_proper


def test_groups_with_one_kind_of_outcome_do_not_bound_the_spread():
    prior = lp.loss_matching(lp.Regression("y ~ (1 | site)", "bernoulli"), spread="information")
    assert_refused(prior.update({**ALIKE, "y": [0, 0, 1, 1, 0, 0, 1, 1]}), "cannot bound site_sd")
    posterior = prior.update({**ALIKE, "y": [0, 0, 1, 0, 0, 0, 1, 1]})
    assert np.isnan(posterior.mean()["site_sd"])
    assert np.isnan(posterior.effects()["mean"]).tolist() == [True, False, True, True]
    low, high = posterior.marginal("site_sd").isf([0.02, 0.002])
    assert high / low == pytest.approx(10, rel=0.1)  # The tail falls as 1 / sd.


def test_intercepts_and_slopes_that_separate_together():
    rows = {"y": [0, 1, 1, 0, 0, 1, 1, 0], "x": [1, 2] * 4, "site": ALIKE["site"]}
    model = lp.Regression("y ~ x + (1 + x | site)", "bernoulli")
    assert_refused(lp.loss_matching(model, spread="information").update(rows), "separate")


def test_a_new_groups_rate_has_no_mean_but_a_known_groups_has():
    rng = np.random.default_rng(1)
    rows = {"y": rng.poisson(4, 40), "site": np.arange(40) % 10}
    posterior = lp.loss_matching(lp.Regression("y ~ (1 | site)", "poisson")).update(rows)
    assert np.isnan(posterior.new_group().mean())
    assert np.isfinite(posterior.predictive({"site": [3, 99]}).mean()).tolist() == [True, False]
    assert np.isnan(posterior.summary(exp=True).loc["Intercept", "mean"])


def test_the_papers_prior_before_any_data():
    second = lp.loss_matching("normal", stats.norm(10, 1), c=3)
    prior = lp.loss_matching(
        NORMAL, lambda frame, effect: stats.norm(effect, 2), c=3, effects={"site": second}
    )
    assert prior.marginal("Intercept").ppf(0.9) == pytest.approx(
        second.marginal("mean").ppf(0.9), abs=0.02
    )
    assert np.isnan(prior.std()["Intercept"])
    assert prior.marginal("sd").median() == pytest.approx(
        stats.gamma(1.5, scale=1 / 6).median() ** -0.5, rel=0.005
    )


def test_a_chain_that_has_not_converged_gives_no_numbers():
    target = lp.loss_matching(NORMAL).update(ALIKE).internals.solution.target
    with pytest.raises(lp.ConvergenceError, match="R-hat"), np.errstate(all="ignore"):
        by_gibbs(target, "gibbs", most=20)
