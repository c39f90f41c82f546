"""The nested Laplace approximation, against samplers of the exact posterior."""

import json

import numpy as np
import pandas as pd
import pytest
from hierarchy_coverage import simulate
from scipy import stats
from shared_files import SHARED

import lossprior as lp

ENDS = ["q2.5", "q50", "q97.5"]


def assert_close(found, expected, sds):
    errors = np.abs(found - expected) / np.asarray(sds)[:, None]
    assert errors[:, 1].max() < 0.07 and errors.max() < 0.15


@pytest.mark.parametrize("case", ["bernoulli", "weibull", "negative_binomial", "normal, slopes"])
def test_it_agrees_with_importance_sampling(case):
    model, rows, _ = simulate(case, np.random.default_rng(3))
    prior = lp.loss_matching(model)
    nested, exact = (
        prior.update(rows, censored="open", method=m) for m in ("nested", "importance")
    )
    found, expected = (
        np.transpose(list(each.quantile([0.16, 0.5, 0.84]).values())).T for each in (nested, exact)
    )
    assert_close(found, expected, (expected[:, 2] - expected[:, 0]) / 2)
    at = exact.quantile(0.5)
    assert nested.logpdf(at) == pytest.approx(exact.logpdf(at), abs=0.04)


def test_a_further_predictor_is_among_the_coefficients():
    rng, g = np.random.default_rng(1), np.arange(150) % 10
    x = rng.normal(size=150)
    y = rng.poisson(np.exp(1.2 + rng.normal(0, 0.5, 10)[g])) * (rng.logistic(size=150) > x - 1)
    model = lp.Regression("y ~ (1 | g)", lp.zero_inflated("poisson"), predictors={"zero": "~ x"})
    nested, exact = (
        lp.loss_matching(model).update({"y": y, "x": x, "g": g}, method=each).summary()
        for each in ("nested", "importance")
    )
    assert_close(nested[ENDS].to_numpy(), exact[ENDS].to_numpy(), exact["sd"])


def test_several_groupings_effects_against_a_normal_twin():
    """Large Poisson counts are normal on the log scale, where each effect is drawn exactly."""
    rng, a, b = np.random.default_rng(2), np.arange(240) % 40, np.arange(240) // 8
    y = rng.poisson(np.exp(6 + rng.normal(0, 0.05, 40)[a] + rng.normal(0, 0.03, 30)[b]))
    rows = {"y": y, "log_y": np.log(y + 0.5), "se": (y + 0.5) ** -0.5, "a": a, "b": b}
    spreads = dict.fromkeys(["a_sd", "b_sd"], stats.expon())
    counts = lp.loss_matching(lp.Regression("y ~ (1 | a) + (1 | b)", "poisson")).update(rows)
    twin = lp.prior(lp.Regression("log_y ~ (1 | a) + (1 | b)", "normal", se="se"), **spreads)
    found, expected = counts.effects(), twin.update(rows, method="importance").effects()
    assert counts.diagnostics["method"].startswith("nested")
    errors = (found[ENDS] - expected[ENDS]).to_numpy() / expected[["sd"]].to_numpy()
    assert np.sqrt((errors**2).mean()) < 0.07 and np.abs(errors).max() < 0.25


@pytest.mark.parametrize("family", ["normal", "weibull"])
def test_it_does_not_stop_at_a_lesser_peak(family):
    """The slope is −2 within groups and 0.3 between them, which only a large spread allows."""
    rng, g = np.random.default_rng(0), np.arange(30).repeat(6)
    between, within = rng.normal(size=30)[g], rng.normal(0, 0.1, 180)
    y = 0.3 * between - 2 * within + rng.normal(0, 0.1, 180)
    rows = {"y": y if family == "normal" else np.exp(y), "x": between + within, "g": g}
    prior = lp.loss_matching(lp.Regression("y ~ x + (1 | g)", family))
    with pytest.raises(lp.ConvergenceError, match="several peaks"):
        prior.update(rows, method="nested").mean()
    assert prior.update(rows).quantile(0.5)["x"] < -1


def test_it_declines_what_it_cannot_vouch_for():
    rows = {"y": np.random.default_rng(0).normal(size=40), "g": np.arange(40) % 8}
    posterior = lp.loss_matching(lp.Regression("y ~ (1 | g)", "cauchy")).update(
        rows, method="nested"
    )
    with pytest.raises(lp.ConvergenceError, match=r"log-concave\. Leave method out"):
        posterior.mean()


@pytest.mark.parametrize("name", ["cbpp_obs", "epilepsy", "grouseticks", "guimmun"])
def test_published_models_against_long_nuts_runs(name):
    if not (stored := SHARED / "trials" / "nested_ep.json").exists():
        pytest.skip("The outside data sets are absent.")
    suite = json.loads((SHARED / "real-models" / "suite.json").read_text())
    model = next(each for each in suite if each["name"] == name)
    rows = pd.read_csv(
        SHARED / "real-models" / "data" / model["data"], dtype=dict.fromkeys(model["factors"], str)
    )
    for column, levels in model["levels"].items():
        rows[column] = pd.Categorical(rows[column], levels)
    call, expected = (
        model["lossprior"],
        json.loads(stored.read_text())[name]["q2.5, q50, q97.5, sd"],
    )
    prior = lp.loss_matching(
        lp.Regression(call["formula"], call["family"], **call["keywords"]), information=None
    )
    table = np.array(list(expected.values()))
    assert_close(
        prior.update(rows).summary().loc[list(expected), ENDS].to_numpy(), table[:, :3], table[:, 3]
    )
