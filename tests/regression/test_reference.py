"""Agreement with NIST, R and the paper's worked models."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from shared_files import data_set, reference_cases

import lossprior as lp


def cases(*kinds):
    return reference_cases(
        "real-data", lambda case: case["kind"] in kinds and "|" not in case.get("formula", "|")
    )


def model_of(case):
    family = {"gaussian": "normal"}.get(case["family"], case["family"])
    return lp.Regression(case["formula"], family, link=case.get("link"), trials=case.get("trials"))


@pytest.mark.parametrize("case", cases("certified"))
def test_nist_to_nine_digits(case):
    posterior = lp.loss_matching(model_of(case)).update(data_set(case["data"]))
    expected = case["expected"]
    reach = stats.t(expected["df_residual"]).ppf(0.975)
    for name, value in expected["params"].items():
        low, high = posterior.marginal(name).interval(0.95)
        assert posterior.mean()[name] == pytest.approx(value, rel=1e-10)
        assert (high - low) / 2 / reach == pytest.approx(expected["se"][name], rel=1e-10)


@pytest.mark.parametrize("case", cases("jeffreys_mode"))
def test_brglm2_modes(case):
    mode = lp.jeffreys(model_of(case)).update(data_set(case["data"])).mode()
    assert mode == pytest.approx(case["expected"]["params"], abs=3e-7)


@pytest.mark.parametrize("case", cases("mle"))
def test_a_flat_prior_peaks_at_the_maximum_likelihood(case):
    data, expected = data_set(case["data"]), case["expected"]
    posterior = lp.loss_matching(model_of(case), information=None).update(
        data, event="event" if "event" in data else None
    )
    mode = posterior.mode()
    assert {name: mode[name] for name in expected["params"]} == pytest.approx(expected["params"])
    assert posterior.log_kernel(mode) == pytest.approx(expected["loglik"], abs=1e-8)


@pytest.mark.parametrize("case", cases("posterior"))
def test_a_skewed_separated_posterior(case):
    posterior = lp.jeffreys(model_of(case)).update(data_set(case["data"]))
    table, expected = posterior.summary(), case["expected"]
    assert posterior.diagnostics["ess"] > 4000 and posterior.diagnostics["pareto_k"] < 0.7
    for column in ("mean", "sd", "q2.5", "q50", "q97.5"):
        for name, value in expected[column].items():
            # The reference's errors are those of 20 million draws; allow two of 4,000 draws'.
            allowed = 2 * expected["mcse"][column][name] * (20e6 / 4000) ** 0.5
            assert table.loc[name, column] == pytest.approx(value, abs=allowed)
    ratios = posterior.summary(exp=True)
    assert ratios["mean"].isna().tolist() == [False, True, False, False]
    assert ratios.loc["nv", "q50"] == pytest.approx(np.exp(table.loc["nv", "q50"]))


def test_the_papers_normal_regression():
    """x is N(1, 2²), and y given x is N(3 + x/2, 1.5²)."""
    model = lp.Regression("y ~ x", "normal_precision", design={"x": stats.norm(1, 2)})
    prior = lp.loss_matching(
        model, lambda d: stats.norm(3 + d["x"] / 2, 1.5), c=5, information="sum"
    )
    a, b, precision = np.array([[3, 1, -2.0], [0.5, 0, 2], [0.4, 2, 0.01]])
    loss = (3.5 - a - b) ** 2 + 4 * b**2 - 2 * b * 2 + (1 + 1.5**2)
    paper = np.log(1 / (2 * precision**2) + precision * 8) / 2
    paper += 5 / 2 * np.log(precision) - 5 * precision * loss / 2
    assert np.diff(prior.log_kernel(Intercept=a, x=b, precision=precision)) == pytest.approx(
        np.diff(paper), rel=1e-7
    )


def test_the_papers_logistic_regression():
    model = lp.Regression("y ~ 0 + x", "bernoulli", design={"x": stats.norm(0.5, 1)})
    prior = lp.loss_matching(
        model, lambda d: stats.bernoulli(special.expit(d["x"])), c=3, information="sum"
    )

    def mean(g):
        return integrate.quad(lambda x: g(x) * stats.norm.pdf(x, 0.5), -12, 12, points=[0])[0]

    def paper(t):
        information = mean(lambda x: x**2 * special.expit(t * x) * special.expit(-t * x))
        loss = mean(lambda x: t * x * special.expit(x) - np.logaddexp(0, t * x))
        return np.log(information) / 2 + 3 * loss

    values = [-2.0, 0.3, 4.0]
    assert np.diff(prior.log_kernel(x=values)) == pytest.approx(np.diff(list(map(paper, values))))


def test_normal_regression_gives_the_classical_intervals_and_predictions():
    rng = np.random.default_rng(0)
    x = rng.normal(size=12)
    y = 1 + x + rng.normal(size=12)
    fit = stats.linregress(x, y)
    posterior = lp.loss_matching(lp.Regression("y ~ x", "normal")).update({"x": x, "y": y})
    assert posterior.diagnostics["method"] == "closed form"
    assert posterior.marginal("x").interval(0.9) == pytest.approx(
        stats.t(10, fit.slope, fit.stderr).interval(0.9)
    )
    variance = ((y - fit.intercept - fit.slope * x) ** 2).sum() / 10
    spread = np.sqrt(variance * (1 + 1 / 12 + (2 - x.mean()) ** 2 / (12 * x.var())))
    classical = stats.t(10, fit.intercept + 2 * fit.slope, spread)
    assert posterior.predictive({"x": [2]}).ppf(0.9) == pytest.approx([classical.ppf(0.9)])
    assert posterior.marginal("sd").ppf(0.1) ** 2 == pytest.approx(
        10 * variance / stats.chi2(10).isf(0.1)
    )


def test_known_standard_errors_give_the_fixed_effect_meta_analysis():
    studies = pd.DataFrame({"effect": [0.3, -0.1, 0.5], "error": [0.2, 0.4, 0.1]})
    posterior = lp.loss_matching(lp.Regression("effect ~ 1", "normal", se="error")).update(studies)
    weights = studies["error"] ** -2
    assert posterior.mean() == pytest.approx(
        {"Intercept": weights @ studies["effect"] / weights.sum()}
    )
    assert posterior.std() == pytest.approx({"Intercept": weights.sum() ** -0.5})
