"""What a first-time user meets in the manual's five jobs."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import constants, stats

import lossprior as lp

LIVES = "hours,heat,Status\n" + "".join(
    f"{hours},{heat},{'Suspended' if hours == 900 else 'Failed'}\n"
    for heat, lives in ((80, (410, 650, 900, 900)), (120, (90, 160, 230, 340)))
    for hours in lives
)


@pytest.fixture
def scores():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"judge": np.repeat(np.arange(301, 309), 8), "x": [0, 1] * 32})
    rows["y"] = rows["x"] + rng.normal(size=8).repeat(8) + rng.logistic(size=64)
    return rows.assign(grade=np.array(["poor", "fair", "good"])[np.digitize(rows["y"], [0, 1.5])])


@pytest.mark.parametrize(
    ("model", "warns"),
    [
        ("--column hours", True),
        ('--formula "hours ~ heat"', True),
        ("--column hours --event status=Failed", False),
        ("""--formula "Surv(hours, Status == 'Failed') ~ heat" """, False),
        ('--formula "hours ~ Status"', False),
    ],
)
def test_a_status_column_that_is_not_read(cli, write, model, warns):
    found = cli.json(f"fit {write(LIVES)} --family lognormal {model}")
    assert any("'Status' is not used" in each for each in found["warnings"]) == warns
    assert "needs" not in " ".join(found["prior"]["notes"])  # The data have come.


def test_an_event_that_never_holds_is_named_as_the_cause(cli, write):
    write("t,status\n1,1\n2,0\n3,1\n")
    line = 'fit d.csv --column t --event "status == 2" --family weibull'
    assert "status == 2 holds in no row" in cli.refusal(line)


def test_arrhenius_gives_the_activation_energy(cli, write):
    line = f'fit {write(LIVES)} --formula "hours ~ arrhenius(heat)" --family lognormal'
    rows = pd.read_csv("d.csv")
    x = 1 / (constants.value("Boltzmann constant in eV/K") * (rows["heat"] + 273.15))
    found = cli.json(f'{line} --censored "hours > 1000"')["parameters"]["arrhenius(heat)"]
    assert found["q50"] == pytest.approx(stats.linregress(x, np.log(rows["hours"])).slope)
    fit = lp.loss_matching(lp.Regression("hours ~ arrhenius(heat)", "lognormal")).update(rows)
    assert "I(11604.518 / ((heat) + 273.15))" in fit.to_brms()


def test_a_return_level(cli, write):
    write("peak\n3\n5\n4\n8\n")
    line = "fit d.csv --family exponential --return-period"
    (found,) = cli.json(f"{line} 100")["return_levels"]
    assert found["q50"] == pytest.approx(np.log(100) / stats.gamma(4, scale=1 / 20).median())
    assert "return level for 100" in cli.text(f"{line} 100")
    assert "above 1" in cli.refusal(f"{line} 0.01")


def test_a_new_group_among_numbered_ones(cli, scores):
    scores.to_csv("d.csv", index=False)
    line = 'fit d.csv --formula "y ~ x + (1 | judge)" --family normal --at x=1'
    assert "judge=new" in cli.refusal(line)
    new, unseen = cli.json(f"{line},judge=new --at x=1,judge=999 --plot a.svg")["means"]
    assert new["sd"] == pytest.approx(unseen["sd"])

    model = lp.Regression("y ~ x + (1 | judge)", "normal")
    fit = lp.loss_matching(model).update(scores.astype({"judge": float}))
    assert fit.plot(kind="forest").axes[0].get_yticklabels()[0].get_text() == "301"
    with pytest.raises(lp.InputError, match="unseen group"):
        fit.predictive({"x": [1]})


def test_an_ordinal_mixed_model(cli, scores):
    scores.to_csv("d.csv", index=False)
    found = cli.json(
        'fit d.csv --formula "grade ~ x + (1 | judge)" --family ordinal --levels poor,fair,good '
        "--check"
    )
    assert (len(found["effects"]), found["new_group"]) == (8, {})
    assert found["check"]["tests"][1]["detail"].split()[-1] in ("poor", "fair", "good")


def test_an_ordinal_plot_has_the_rows_that_its_curves_are_for(scores):
    rows = scores.assign(late=np.where(scores["judge"] > 305, "b", "a"))
    model = lp.Regression("grade ~ x + late", "ordinal", levels=["poor", "fair", "good"])
    fit = lp.loss_matching(model).update(rows)
    lines = fit.plot(kind="effect", x="x", at={"late": "b"}).axes[0].lines
    shares = (rows["grade"] == "poor")[rows["late"] == "b"].groupby(rows["x"]).mean()
    assert next(e for e in lines if e.get_gid() == "data").get_ydata() == pytest.approx(shares)
    with pd.option_context("display.width", 40, "display.max_columns", 2):
        assert "tail_probability" in repr(fit.check())


def test_a_report_has_no_conflict_without_a_belief(cli, scores, tmp_path):
    scores.to_csv("d.csv", index=False)
    cli.text(
        'fit d.csv --formula "y ~ (1 | judge)" --family normal --report a.html '
        '--parameter "judge_sd=halfnormal(1)"'
    )
    assert "lp.loss_matching" not in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_the_greatest_historical_flood_is_on_the_plot():
    rows = {"low": [3, 4, 5, 9], "high": [3, 4, 5, 11]}
    fit = lp.loss_matching("gumbel").update(rows, column=("low", "high"))
    lines = fit.plot(kind="return_level").axes[0].lines
    assert 11 in next(each for each in lines if each.get_gid() == "data").get_ydata()


def test_arviz_does_not_sample_a_hierarchy_with_no_belief_before_its_data(scores):
    pytest.importorskip("xarray")
    fit = lp.loss_matching(lp.Regression("I(y > 0) ~ x + (1 | judge)", "bernoulli")).update(scores)
    assert "prior" not in fit.to_arviz(draws=10).children


def test_a_report_asks_its_functions_at_the_given_rows(scores, tmp_path):
    fit = lp.loss_matching(lp.Regression("y ~ x", "normal")).update(scores)
    derived, line = {"middle": lambda f: f.mean()}, stats.linregress(scores["x"], scores["y"])
    fit.report(tmp_path / "a.html", derived=derived, at={"x": 1000})
    found = re.search(r"middle\D+([\d.]+)", (tmp_path / "a.html").read_text(encoding="utf-8"))
    assert float(found[1]) == pytest.approx(line.intercept + 1000 * line.slope, rel=0.02)
    with pytest.raises(lp.InputError, match="every observed row"):
        fit.report(tmp_path / "a.html", derived=derived)
