import pytest
from prior_cases import trial

import lossprior as lp

FIT = 'fit trial.csv --formula "y ~ dose" --family normal'


@pytest.fixture(autouse=True)
def _rows(cli):
    trial().to_csv("trial.csv", index=False)


def test_a_further_predictor_gives_the_numbers_of_the_library(cli):
    model = lp.Regression("y ~ dose", "normal", predictors={"sd": "~ site"})
    median = lp.loss_matching(model).update(trial()).marginal("sd_site[T.B]").median()
    lines = cli.text(f'{FIT} --predictor "sd ~ site" --save fit.json').splitlines()
    (line,) = (each for each in lines if each.startswith("sd_site[T.B]"))
    assert float(line.split()[2]) == pytest.approx(median, rel=1e-3)
    assert "sd ~ site" in cli.text("fit trial.csv --prior fit.json")
    assert "Leave it out" in cli('fit trial.csv --prior fit.json --predictor "sd ~ dose"')[2]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f'{FIT} --predictor "~ site"', "names its parameter"),
        (f'{FIT} --predictor "sd ~ site" --predictor "sd ~ dose"', "twice"),
        ('fit trial.csv --column y --family normal --predictor "sd ~ site"', "needs --formula"),
    ],
)
def test_a_predictor_that_cannot_take_effect_is_refused(cli, line, words):
    status, _, error = cli(line)
    assert status and words in error
