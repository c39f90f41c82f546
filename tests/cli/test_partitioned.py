import numpy as np
import pytest
from prior_cases import trial

import lossprior as lp

GRADES = ["low", "mid", "high"]
ROWS = trial(40).assign(grade=lambda rows: np.array(GRADES)[np.digitize(rows["y"], [1.5, 2.5])])
FIT = 'fit trial.csv --formula "grade ~ dose" --family ordinal'


@pytest.fixture(autouse=True)
def _rows(cli):
    ROWS.to_csv("trial.csv", index=False)


def test_an_ordinal_fit_takes_levels_and_a_belief_and_predicts_each_chance(cli):
    assert "with --levels." in cli.refusal(FIT)
    belief = '--belief "low=50%,mid=30%,high=20%" --c 12'
    found = cli.json(f"{FIT} --levels low,mid,high {belief} --at dose=2 --save fit.json")
    model = lp.Regression("grade ~ dose", "ordinal", levels=GRADES)
    expected = lp.loss_matching(model, [0.5, 0.3, 0.2], c=12).update(ROWS).predictive({"dose": [2]})
    assert [each["outcome"] for each in found["chances"]] == GRADES
    assert [each["predictive"] for each in found["chances"]] == pytest.approx(expected.p[0])
    assert "chance of mid (dose=2)" in cli.text("fit trial.csv --prior fit.json --at dose=2")


def test_ordinal_and_categorical_fits_are_compared(cli):
    line = 'compare trial.csv --formula "grade ~ dose" --family ordinal,categorical'
    found = cli.json(f"{line} --levels low,mid,high")
    assert sorted(each["parameters"] for each in found["models"]) == [3, 4]


def test_a_piecewise_hazard_takes_its_cuts_or_chooses_them(cli):
    line = 'fit trial.csv --formula "Surv(days, left == 0) ~ dose" --exp --family'
    assert "cuts at 5, 12" in cli.text(f'{line} "piecewise_exponential(5,12)"')
    assert "as the events choose" in cli.text(f"{line} piecewise_exponential")
    found = cli.json('fit trial.csv --column days --family "piecewise_exponential(cuts=[5])"')
    expected = ((ROWS["days"] <= 5).sum() + 0.5) / ROWS["days"].clip(0, 5).sum()
    assert found["parameters"]["rate_0"]["mean"] == pytest.approx(expected)
