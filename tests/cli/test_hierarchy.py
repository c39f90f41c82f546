import pandas as pd
import pytest

import lossprior as lp

ROWS = pd.DataFrame(
    {"y": [2, 8, 3, 14, 1, 6], "s": [1.5, 3, 2, 4, 1, 2.5], "study": ["1.1", "1.10", *"2345"]}
)
META = '--formula "y ~ (1 | study)" --family normal --se s'


@pytest.fixture
def path(write):
    return write(ROWS.to_csv(index=False))


def test_a_meta_analysis_matches_the_library(cli, path):
    found = cli.json(f'fit {path} {META} --group-belief "mean=5,sd=4" --group-c 2')
    second = lp.loss_matching("normal", lp.from_moments(5, 4), c=2)
    model = lp.Regression("y ~ (1 | study)", "normal", se="s")
    posterior = lp.loss_matching(model, effects={"study": second}).update(ROWS)
    assert found["parameters"]["study_sd"]["q50"] == pytest.approx(
        posterior.quantile(0.5)["study_sd"]
    )
    assert [row["group"] for row in found["effects"]] == ROWS["study"].tolist()
    assert found["effects"][1]["mean"] == pytest.approx(posterior.effects()["mean"].iloc[1])
    assert found["new_group"]["study"]["c"] == pytest.approx(posterior.new_group().c)


def test_the_text_shows_the_groups(cli, path):
    text = cli.text(
        f'fit {path} --formula "y ~ (1|study)" --family poisson --group-family gamma '
        '--group-belief "study: mean=5,sd=4" --group-c 2'
    )
    assert all(each in text for each in ("study_shape", "study[1.10]", "new group's level"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f'{META} --group-belief "mean=5,sd=4"', "both --group-belief and --group-c"),
        (f'{META} --group-belief "mean=5,sd=4" --group-c 0', "leave --group-belief out"),
        (f"{META} --group-belief about --group-c 2", "--group-belief is written as"),
        ('--formula "y ~ s" --family normal --group-c 2', "needs a --formula with groups"),
        ('--formula "y ~ (1|study) + (1|s)" --family normal --group-c 2', "Say which"),
    ],
)
def test_refusals(cli, path, options, message):
    assert message in cli.refusal(f"fit {path} {options}")


def test_one_group(cli, write):
    path = write("y,site\n4.1,A\n5.0,A\n5.9,A\n")
    message = cli.refusal(f'fit {path} --formula "y ~ (1 | site)" --family normal')
    assert "site has one level, 'A'" in message
    assert "--group-belief" in message


def test_hierarchies_are_compared(cli, path):
    found = cli.json(f'compare {path} {META} --formula "y ~ 1"')
    models = [lp.Regression(each, "normal", se="s") for each in ("y ~ (1 | study)", "y ~ 1")]
    expected = lp.compare(models, ROWS)
    assert [row["loss"] for row in found["models"]] == pytest.approx(list(expected["loss"]))
    assert found["models"][1]["se"] == pytest.approx(expected["se"].iloc[1])
