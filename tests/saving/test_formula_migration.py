"""Files that release 0.2.0 wrote, with formulas that it read in its own way."""

import json
import warnings
from pathlib import Path

import pytest

import lossprior as lp

FOLDER = Path(__file__).parent / "version-1" / "formulas"
MEDIANS = json.loads((FOLDER / "medians.json").read_text())
FITTED = {
    "difference": "y ~ g",
    "base": "log(y) ~ center(log(dose)) + minimum(dose, 5):g",
    "flags": "y ~ I(a | b) + I(~a) + I((dose > 3) | (pre > 0)) + I(b + dose)",
    "idle": "y ~ dose + g + b",
    "scaled": "y ~ I(2 * dose) + g",
    "labels": "y ~ C(a & b) + I(dose + False)",
    "offset": "log(dose)",
    "groups": "y ~ log(dose) + (0 + log(dose) | site)",
    "stated": "y ~ log(dose)",
    "nested": "y ~ log(dose)",
}


def loaded(name):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return lp.load(FOLDER / f"{name}.json"), [str(each.message) for each in caught]


@pytest.mark.parametrize("name", [name for name, each in MEDIANS.items() if each])
def test_each_keeps_the_numbers_of_the_release_and_then_saves_quietly(name, tmp_path):
    prior, _ = loaded(name)
    prior.save(tmp_path / "again.json")
    for each in (prior, lp.load(tmp_path / "again.json")):
        slack = 0.05 if "ess" in each.diagnostics else 1e-5
        assert list(each.quantile(0.5).values()) == pytest.approx(MEDIANS[name], abs=slack)


@pytest.mark.parametrize("name", FITTED)
def test_a_misread_formula_is_named_with_the_one_that_was_fitted(name):
    (message,) = loaded(name)[1]
    assert f"was fitted as {FITTED[name]!r}" in message


def test_a_centre_that_two_names_shared_is_kept_with_a_warning():
    (message,) = loaded("shared-centre")[1]
    assert "center(`CD4+`) and center(`CD4-`) were fitted with the same constants" in message


@pytest.mark.parametrize("name", ["quoted", "centred-spline", "dot", "unused-stated", "unused"])
def test_a_formula_that_was_read_rightly_stays_as_it_is(name):
    prior, messages = loaded(name)
    saved = json.loads((FOLDER / f"{name}.json").read_text())["prior"]["regression"]
    assert (prior.model.formula, messages) == (saved["formula"], [])


def test_a_level_with_no_rows_no_longer_leaves_the_posterior_improper():
    assert MEDIANS["unused"] is None
    found = list(loaded("unused")[0].quantile(0.5).values())
    assert found == pytest.approx(MEDIANS["difference"])
