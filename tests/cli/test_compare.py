"""``lossprior compare``."""

import numpy as np
import pandas as pd
import pytest

import lossprior as lp


@pytest.fixture
def lives(write):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"load": rng.normal(size=30), "failed": rng.random(30) < 0.8})
    frame["hours"] = 80 * rng.weibull(2, 30) * np.exp(-frame["load"])
    write(frame.to_csv(index=False))
    return frame


def scores(answer):
    return {row["model"]: row["score"] for row in answer["models"]}


def test_it_ranks_as_the_library_does(cli, lives):
    answer = cli.json("compare d.csv --column hours --event failed --penalty bic")
    table = lp.compare(None, lives, column="hours", event="failed", penalty="bic")
    assert scores(answer) == pytest.approx(table["score"].to_dict(), abs=1e-7)
    assert (answer["best"], answer["n"]) == (table.index[0], 30)


def test_listed_families_with_a_belief(cli, lives):
    line = 'compare d.csv --column hours --family "weibull,gamma(shape=(1,9))" --family poisson'
    text = cli.text(f'{line} --belief "5%=20,50%=70,95%=160" --c 5')
    assert "bayes factor" in text
    assert "poisson is not ranked" in text
    last = cli.json(line)["models"][-1]
    assert (last["model"], last["score"]) == ("poisson", None)
    assert "line 2" in last["reason"]


def test_each_formula_with_each_family(cli, lives):
    answer = cli.json(
        'compare d.csv --family weibull,gamma --formula "hours ~ load" --formula hours~1'
    )
    models = [
        lp.Regression(f, g) for f in ("hours ~ load", "hours~1") for g in ("weibull", "gamma")
    ]
    assert scores(answer) == pytest.approx(lp.compare(models, lives)["score"].to_dict())


def test_whole_numbers_can_be_either_kind(cli, write):
    write("visits\n1\n2\n2\n4\n")
    assert "use --measurements" in " ".join(cli.text("compare d.csv").split())
    assert "gamma" in scores(cli.json("compare d.csv --measurements"))
    assert "cannot be ranked together" in cli.refusal("compare d.csv --family poisson,gamma")
    assert "needs --family" in cli.refusal("compare d.csv --formula visits~1")
