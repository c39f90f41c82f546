"""Left and interval censoring, and a regression's predictions, against closed forms and SciPy."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import lossprior as lp

BOUNDS = "from,to,lot\n3,3,a\n,2,a\n4,,a\n2.5,6,a\n5,5,a\n7,7,a\n1,1.5,a\n"
SAME = stats.CensoredData([3, 5, 7], left=[2], right=[4], interval=[[2.5, 6], [1, 1.5]])
DOSES = "y,dose,arm,old\n" + "".join(
    f"{(7 * i) % 11 + i},{i},{'AB'[i % 2]},{'yes' if i % 3 else 'no'}\n" for i in range(12)
)


def medians(found):
    return {name: row["q50"] for name, row in found["parameters"].items()}


def test_two_columns_bound_each_value(cli, write):
    options = f"{write(BOUNDS)} --column from --upper to --family weibull"
    truth = lp.loss_matching("weibull").update(SAME).quantile(0.5)
    assert medians(cli.json(f"fit {options}")) == approx(truth)
    assert medians(cli.json(f"fit {options} --by lot")["groups"]["a"]) == approx(truth, rel=1e-4)
    shape, _, scale = stats.weibull_min.fit(SAME, floc=0)
    (best,) = cli.json(f"compare {options}")["models"]
    assert best["fit"] == approx({"shape": shape, "scale": scale}, rel=1e-3)


def test_a_formula_takes_the_same_bounds(cli, write):
    path = write(BOUNDS.replace("from,to", "low,high"))
    found = cli.json(f"fit {path} --formula 'interval(low, high) ~ 1' --family weibull")
    assert found["n"] == 7
    shape = lp.loss_matching("weibull").update(SAME).quantile(0.5)["shape"]
    assert medians(found)["shape"] == approx(shape, rel=0.05)


def test_values_below_a_limit_of_detection(cli, write):
    path = write("y,below,above\n3,no,0\n2,yes,0\n4,no,1\n5,no,0\n9,,0\n7,no,0\n")
    found = cli.json(f"fit {path} --left-censored below --censored above --family lognormal")
    truth = lp.loss_matching("lognormal").update(stats.CensoredData([3, 5, 7], left=[2], right=[4]))
    assert medians(found) == approx(truth.quantile(0.5))
    assert "line 6" in found["warnings"][0]


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        ("3,2,0", "--upper b", "line 3 of column 'a' is 3"),
        ("2,3,1", "--upper b --censored c", "no upper bound"),
        ("2,1,1", "--left-censored b --censored c", "no upper bound"),
    ],
)
def test_bounds_that_contradict_each_other(rows, options, words, cli, write):
    path = write(f"a,b,c\n1,1,0\n{rows}\n")
    assert words in cli.refusal(f"fit {path} --column a --family gamma {options}")


def test_predictions_at_a_row_are_students(cli, write):
    command = f"fit {write(DOSES)} --formula 'y ~ dose + arm + old' --family normal"
    found = cli.json(f"{command} --quantile 0.5 --survival-at 12 --at 'Dose=4, arm=B, old=yes'")
    i, at = np.arange(12), np.array([1, 4, 1, 1])
    design = np.column_stack([i**0, i, i % 2, i % 3 > 0])
    fit, (squares,), *_ = np.linalg.lstsq(design, (7 * i) % 11 + i)
    leverage = at @ np.linalg.solve(design.T @ design, at)
    median = stats.t(8, at @ fit, np.sqrt(squares / 8 * leverage))
    following = stats.t(8, at @ fit, np.sqrt(squares / 8 * (1 + leverage)))
    assert found["quantiles"][0]["q97.5"] == approx(median.ppf(0.975), abs=0.05 * median.std())
    assert found["survival"][0]["predictive"] == approx(following.sf(12))
    assert found["survival"][0]["row"] == "Dose=4, arm=B, old=yes"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--quantile 0.1", '--at "dose=…,arm=…"'),
        ("--quantile 0.1 --at dose=1", "value of arm"),
        ("--quantile 0.1 --at dose=1,arm=Z", "'Z'"),
        ("--quantile 0.1 --at dose=high,arm=A", "a number for dose"),
        ("--quantile 0.1 --by old", "Drop --by"),
    ],
)
def test_a_row_that_cannot_be_predicted(options, words, cli, write):
    command = f"fit {write(DOSES)} --formula 'y ~ dose + arm' --family normal"
    assert words in cli.refusal(f"{command} {options}")


def test_a_row_alone_gives_the_mean_outcome_and_the_report_shows_it(cli, write, tmp_path):
    command = f"fit {write(DOSES)} --formula 'y ~ dose' --family normal --at dose=4"
    (found,) = cli.json(f"{command} --report r.html")["means"]
    line = np.polyfit(np.arange(12), [(7 * i) % 11 + i for i in range(12)], 1)
    assert found["q50"] == approx(np.polyval(line, 4), abs=0.02)
    assert "mean outcome (dose=4)" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--formula 'y ~ I(dose^2)' --family normal", "I(x**2)"),
        ("--formula 'y ~ dose' --family gaussian", "called 'normal'"),
    ],
)
def test_a_habit_from_r_is_named(options, words, cli, write):
    assert words in cli.refusal(f"fit {write(DOSES)} {options}")
