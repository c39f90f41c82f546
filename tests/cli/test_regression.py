import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

LINE = "Trial 4\n\nBody Mass;Y;note\n0;1,0;a\n1;2,9;b\n2;5,2;3\n3;6,8;\n4;9,1;\n5;11;\n6;;\n"


def test_a_messy_file_gives_the_least_squares_interval(cli, write):
    write(LINE)
    found = cli.json("fit d.csv --family normal --formula 'y ~ `body mass`'")
    slope = found["parameters"]["body mass"]
    assert (slope["q2.5"], slope["q97.5"]) == approx((1.90107, 2.11035), abs=2e-3)
    assert "improper" in found["prior"]["notes"][0]
    assert (found["n"], found["warnings"][0][-8:]) == (6, "line 10.")


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("y,x\n" + "0,0\n" * 5 + "1,1\n" * 4, "--family bernoulli"),
        ("y,x\n" + "no,FALSE\n" * 5 + "Yes,TRUE\n" * 4, "--family bernoulli --link logit"),
        ("y,x\n" + "ill,0\n" * 5 + "well,1\n" * 4, "--family bernoulli --success well"),
        ("y,x,N\n0,0,5\n4,1,4\n", "--family binomial --trials n"),
        ("y,x,k\n0,0,5\n1,1,4\n", "--family bernoulli --weights k"),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ ."])
def test_separated_outcomes_however_they_are_written(data, options, formula, cli, write):
    write(data)
    found = cli.json(f"fit d.csv --formula '{formula}' {options} --objective jeffreys")
    modes = {name: row["mode"] for name, row in found["parameters"].items()}
    assert modes == approx({"Intercept": -np.log(11), "x": np.log(99)}, rel=1e-5)


def test_an_offset_and_ratios(cli, write):
    write("faults,years\n3,2\n4,8\n")
    line = "fit d.csv --formula 'faults ~ 1' --family poisson --offset 'log(years)' --exp"
    rate = cli.json(f"{line} --objective jeffreys")["parameters"]["Intercept"]
    assert rate["q50"] == approx(stats.gamma(7.5, scale=0.1).median(), rel=5e-3)
    assert "exp(Intercept)" in cli.text(line)


def test_a_belief_gives_a_prior_beside_the_posterior(cli, write):
    write("y\n1\n1\n0\n1\n")
    found = cli.json("fit d.csv --formula 'y ~ 1' --family bernoulli --belief 0.25 --c 4")
    for stage, truth in ((found["prior"], stats.beta(1.5, 3.5)), (found, stats.beta(4.5, 4.5))):
        upper = special.expit(stage["parameters"]["Intercept"]["q97.5"])
        assert upper == approx(truth.ppf(0.975), abs=5e-3)


def test_labels_that_look_like_numbers_or_flags_when_the_formula_asks(cli, write):
    write("y,g,s\n1,1,no\n3,1,no\n5,2b,yes\n7,2b,yes\n9,2b,yes\n")
    for term in ("C(g)", 'I(s == "yes")'):
        found = cli.json(f"fit d.csv --family normal --formula 'y ~ {term}'")["parameters"]
        assert list(found.values())[1]["mode"] == approx(5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("normal --formula 'y ~ dose'", "Line 3, column 'dose', holds '2..5'"),
        ("normal --formula 'y ~ agee'", "Did you mean 'age'"),
        ("normal --formula 'y ~ log(age)'", "line 4"),
        ("normal --formula 'y ~ open(age)'", "no allowed function"),
        ("bernoulli --formula 'state ~ age'", "--success"),
        ("binomial --formula 'y ~ 1' --trials 2", "Line 4 has 3 successes"),
        ("normal --formula 'y ~ age' --link logitt", "logitt"),
    ],
)
def test_refusals(options, words, cli, write):
    write("y,dose,age,state\n1,1.5,30,ill\n2,2..5,40,well\n3,3,0,ill\n")
    assert words in cli.refusal(f"fit d.csv --family {options}")


def test_whole_levels_are_named_as_the_file_writes_them(cli, write):
    write("y,k\n1,1\n2,1\n3,2\n5,2\n4,10\n8,10\n9,\n")
    found = cli.json("fit d.csv --formula 'y ~ C(k)' --family normal --save s.json")
    assert list(found["parameters"]) == ["Intercept", "C(k)[T.2]", "C(k)[T.10]", "sd"]
    assert cli.json("fit d.csv --prior s.json")["parameters"]["C(k)[T.10]"]["q50"] == approx(4.5)


def test_a_score_prior_on_each_coefficient(cli, write):
    write("y\n3\n4\n")
    found = cli.json("fit d.csv --formula 'y ~ 1' --family poisson --objective score")
    t = np.linspace(-5, 5, 20001)
    masses = np.exp(7 * t - 2 * np.exp(t)) / (1 + np.abs(t)) ** 2
    assert found["parameters"]["Intercept"]["mean"] == approx(masses @ t / masses.sum(), abs=0.01)
