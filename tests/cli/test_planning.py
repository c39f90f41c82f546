import pytest
from scipy import stats

import lossprior as lp

TRIAL = (
    'design --family bernoulli --parameter "p=beta(0.5,1)" --control-parameter "p=beta(11,32)" '
    '--n 24,6 --criterion "difference > 0"'
)
FANS = "hours,failed,units\n400,1,1\n900,1,1\n1000,0,50\n"
FIT = "--column hours --event failed --weights units --family exponential"


def test_a_trial(cli):
    line = f'{TRIAL} --truth 0.6,0.25 --truth-from "beta(12,8)" --truth-from "beta(11,32)"'
    found = cli.json(f"{line} --target 0.9")
    assert [row["above"] for row in found["boundary"]] == [9, 10, 11, 11, 12, 12, 13]
    assert found["power"][0]["chance"] == pytest.approx(0.9201033)
    assert found["assurance"]["chance"] == pytest.approx(0.8357766)
    assert found["sample_size"][0]["n"] == [24, 6]
    text = " ".join(cli.text(f"{line} --truth 0.25,0.25 --target 0.9").split())  # Lines may wrap.
    assert all(each in text for each in ("0.9201", "n = (24, 6)", "a type I error", "10 or more"))
    assert cli.json(f'{TRIAL} --interim "n=12,total=5" --interim "n=3,total=1"')["n"] == [12, 3]


def test_a_life_test_from_a_saved_prior(cli):
    lp.loss_matching("weibull", stats.weibull_min(2, scale=4000), c=3).save("belief.json")
    found = cli.json(
        "design --prior belief.json --n 12 --duration 1000 --failures 0 --replications 500 "
        '--criterion "P(survival(500) > 0.95) > 0.9" --truth "shape=2,scale=4000"'
    )
    assert found["sample_size"][0]["n"] == 12
    assert abs(found["power"][0]["chance"] - 0.4724) < 3.5 * found["power"][0]["error"] < 0.08


def test_a_regression_and_a_vague_mean(cli):
    found = cli.json(
        'design --family normal --formula "y ~ arm" --row arm=0 --row arm=1 --n 20 '
        '--criterion "0 < arm" --truth "Intercept=0,arm=1,sd=1" --replications 300'
    )
    assert found["power"][0]["chance"] == pytest.approx(0.694, abs=0.09)
    text = cli.text(
        'design --family "normal(sd=1)" --n 50,50 --criterion "difference>0" --truth 0,0'
    )
    assert all(each in text for each in ("0.0500", "--boundary-at", "--truth-from"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ('--criterion "difference = 0"', "is written as"),
        ('--criterion "difference > 1"', "cannot be met"),
        ("--truth 0.2,0.4 --target 0.8", "No size reaches"),
        ("--truth 0.2", "each of the design's 2 arms"),
        ('--interim "n=3,total=1"', "once for each arm"),
        ("--seed 1", "exact"),
        ("--control-c 5", "second arm"),
    ],
)
def test_design_refusals(cli, options, words):
    assert words in cli.refusal(f"{TRIAL} {options}")


def test_a_forecast_and_a_system(cli, write):
    found = cli.json(f"forecast {write(FANS)} {FIT} --horizon 100,2000")["forecast"]
    assert found[1]["mean"] == pytest.approx(50 * (1 - (51300 / 53300) ** 2), rel=0.01)
    cli.text(f"fit d.csv {FIT} --save fans.json")
    assert cli.json("forecast --prior fans.json --horizon 100,2000")["forecast"] == found
    assert "failures within" in cli.text(
        "forecast --prior fans.json --horizon 9 --ages 0 --counts 7"
    )
    assert "needs a FILE" in cli.refusal("forecast --prior fans.json --horizon 9 --column hours")
    (both,) = cli.json("system fans.json fans.json --survival-at 2000")["derived"]
    assert both["mean"] == pytest.approx((51300 / 55300) ** 2, rel=0.002)
    assert "1 of 2" in cli.text("system fans.json fans.json --needs 1 --quantile 0.1")


def test_a_summary_and_a_mixture(cli):
    found = cli.json('fit --family bernoulli --summarised "n=23,total=16"')
    assert found["parameters"]["p"]["mean"] == pytest.approx(16.5 / 24)
    assert "Give a FILE" in cli.refusal("fit --family bernoulli")
    found = cli.json("prior --family bernoulli --belief 0.25 --c 20 --as-mixture")["mixture"]
    assert found["components"] == [{"weight": 1, "a": 5.5, "b": 15.5}]


def test_a_completed_trial_has_its_verdict(cli):
    line = f'{TRIAL} --interim "n=24,total=11" --interim'
    won, lost = (cli.json(f'{line} "n=6,total={k}"') for k in (1, 4))
    assert (won["succeeds"], lost["succeeds"], won["boundary"]) == (True, False, None)
    treated, control = stats.beta(11.5, 14), stats.beta(12, 37)
    assert won["so_far"][0]["probability"] == pytest.approx(treated.expect(control.cdf), abs=0.002)
    assert "complete, and it does not succeed" in cli.text(f'{line} "n=6,total=4"')
