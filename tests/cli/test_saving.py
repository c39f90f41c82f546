"""--save and --prior."""

import os
import sys

import pytest
from prior_cases import HOURS, trial

import lossprior as lp

PRIOR = '--family weibull --belief "5%=20,50%=70,95%=160" --c 5'


def hours(values):
    return "hours\n" + "\n".join(map(str, values))


def test_this_years_posterior_is_next_years_prior(cli, write):
    first = cli.json(f"fit {write(hours(HOURS[:6]), 'a.csv')} {PRIOR} --save a.json")
    second = cli.json(f"fit {write(hours(HOURS[6:]), 'b.csv')} --prior a.json --family weibull")
    assert second["parameters"] == cli.json(f"fit {write(hours(HOURS))} {PRIOR}")["parameters"]
    assert second["prior"]["parameters"] == first["parameters"]
    assert cli.json("prior --prior a.json")["parameters"] == first["parameters"]


def test_a_prior_is_saved_before_any_data(cli, write):
    cli.text(f"prior {PRIOR} --save p.json")
    path = write(hours(HOURS))
    assert cli.json(f"fit {path} --prior p.json") == cli.json(f"fit {path} {PRIOR}")


def test_a_regression_brings_its_formula(cli, write):
    first, later = write(trial().to_csv(), "a.csv"), write(trial(8, 0.5).to_csv(), "b.csv")
    cli.text(
        f'fit {first} --formula "cured ~ dose" --family bernoulli --success cured --save a.json'
    )
    found = cli.json(f"fit {later} --prior a.json --save b.json")
    model = lp.Regression("cured ~ dose", "bernoulli", success="cured")
    expected = lp.loss_matching(model).update(trial()).update(trial(8, 0.5))
    assert found["parameters"]["dose"]["mean"] == pytest.approx(expected.mean()["dose"])
    assert lp.load("b.json").n == 32
    assert cli.json(f'fit {later} --prior a.json --formula "cured~dose"')["n"] == 32
    assert "has the formula" in cli.refusal(f'fit {later} --prior a.json --formula "cured ~ y"')


def test_options_that_contradict_the_file_are_refused(cli, write):
    cli.text(f"prior {PRIOR} --save p.json")
    path = write(hours(HOURS))
    assert "not both" in cli.refusal(f"fit {path} --prior p.json --c 2")
    assert "for the family weibull" in cli.refusal(f"fit {path} --prior p.json --family gamma")
    assert "no formula" in cli.refusal(f'fit {path} --prior p.json --formula "hours ~ 1"')
    assert "not a saved" in cli.refusal(f"fit {path} --prior {path}")
    assert "--family" in cli.refusal(f"fit {path}")


def test_no_output_overwrites_an_input(cli, write, tmp_path, monkeypatch):
    path = write(hours(HOURS))
    cli.text(f"prior {PRIOR} --save p.json")
    os.link(path, "same.csv")
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    for option in ("--save", "--report"):
        for name in ("d.csv", "./d.csv", "same.csv", "p.json"):
            assert "would overwrite" in cli.refusal(f"fit {path} --prior p.json {option} {name}")
        assert "would overwrite" in cli.refusal(f"prior --prior p.json {option} p.json")
        with (tmp_path / "d.csv").open() as redirected:
            monkeypatch.setattr(sys, "stdin", redirected)
            assert "would overwrite" in cli.refusal(f"fit - {PRIOR} {option} d.csv")
    assert "would overwrite" in cli.refusal(f"fit {path} {PRIOR} --save out --report ./out")
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before
