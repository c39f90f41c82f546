"""Partial beliefs, stated parameters and borrowing give the library's numbers."""

import pandas as pd
import pytest
from prior_cases import ARMS, HOURS, RUNNING, trial
from scipy import stats

import lossprior as lp

LIVES = pd.DataFrame({"hours": HOURS, "running": RUNNING})
SHAPE = stats.lognorm(0.3, scale=2.718281828459045**0.7)
HIERARCHY = '--formula "r ~ (1 | study)" --family binomial --trials n'


def assert_medians(found, expected):
    medians = {name: row["q50"] for name, row in found["parameters"].items()}
    assert medians == pytest.approx(expected.quantile(0.5), rel=1e-6)


@pytest.mark.parametrize(
    ("options", "stated"),
    [
        ("--belief 10%=30 --c 5", {"belief": {0.1: 30}, "c": 5}),
        (
            "--belief 1%=9,10%=30 --c 5 --no-complete",
            {"belief": lp.from_quantiles({0.01: 9, 0.1: 30}, complete=False), "c": 5},
        ),
        (
            "--belief histogram(edges=[0,50,100,200],counts=[3,5,2]) --c 5",
            {"belief": lp.from_histogram([0, 50, 100, 200], [3, 5, 2]), "c": 5},
        ),
        ("--parameter shape=lognormal(meanlog=0.7,sdlog=0.3)", {"priors": {"shape": SHAPE}}),
        (
            "--belief 10%=30 --c 5 --parameter shape=5%=1,95%=3",
            {"belief": {0.1: 30}, "c": 5, "priors": {"shape": {0.05: 1, 0.95: 3}}},
        ),
        ("--earlier d.csv --c 4", {"belief": LIVES, "c": 4}),
    ],
)
def test_one_sample(cli, write, options, stated):
    write(LIVES.to_csv(index=False))
    found = cli.json(f"fit d.csv --column hours --censored running --family weibull {options}")
    expected = lp.loss_matching("weibull", **stated).update(
        LIVES, column="hours", censored="running"
    )
    assert_medians(found, expected)
    assert found["prior_share"] == pytest.approx(expected.prior_share, abs=1e-5)


def test_a_robust_belief_about_the_control_arm(cli, write):
    rows = trial().astype({"arm": str})
    write(rows.to_csv(index=False))
    found = cli.json(
        'fit d.csv --formula "y ~ arm" --family normal --belief mean=2,sd=1 --c 12 '
        "--where arm=placebo --robust 0.2"
    )
    model = lp.Regression("y ~ arm", "normal")
    prior = lp.loss_matching(model, lp.from_moments(2, 1), 12, where={"arm": ["placebo"]})
    assert_medians(found, prior.robust(0.2).update(rows))


def test_borrowing_from_a_saved_hierarchy(cli, write):
    write(pd.DataFrame(ARMS).to_csv(index=False))
    found = cli.json(f"fit d.csv {HIERARCHY} --parameter study_sd=halfnormal(0.5) --save arms.json")
    model = lp.Regression("r ~ (1 | study)", "binomial", trials="n")
    earlier = lp.prior(model, study_sd=stats.halfnorm(scale=0.5)).update(ARMS)
    assert_medians(found, earlier)
    found = cli.json(
        "prior --family bernoulli --parameter p=new_group(arms.json) --robust 0.2 --vague beta(1,1)"
    )
    expected = lp.prior("bernoulli", p=earlier.new_group()).robust(0.2, stats.beta(1, 1))
    assert_medians(found, expected)
    assert found["ess"] == pytest.approx(expected.ess(), rel=1e-4)
    assert "patients" in found["ess_unit"]


def test_a_wholly_stated_hierarchy_is_shown_before_any_data(cli):
    stated = "--parameter Intercept=normal(0,2) --parameter study_sd=halfnormal(1)"
    found = cli.json(f"prior {HIERARCHY} {stated}")
    assert found["parameters"]["study_sd"]["q50"] == pytest.approx(
        stats.halfnorm.median(), abs=0.02
    )


def test_an_exported_script_states_the_same_prior(cli):
    options = '--formula "y ~ x" --family poisson '
    options += "--parameter Intercept=normal(0,2) --parameter x=normal(1,3)"
    script, namespace = cli.text(f"prior {options} --export numpyro"), {}
    exec(script.replace("import numpyro\n", ""), namespace)
    assert namespace["prior"].mean() == pytest.approx({"Intercept": 0, "x": 1}, abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--parameter shap=gamma(2,1)", "shap"),
        ("--parameter shape=gamma(2,1) --parameter shape=gamma(3,1)", "twice"),
        ("--parameter shape", "--parameter"),
        ("--vague gamma(1,1)", "--robust"),
        ("--no-complete", "--belief"),
        ("--where arm=1", "--formula"),
    ],
)
def test_refusals(cli, options, message):
    assert message in cli.refusal(f"prior --family weibull {options}")
