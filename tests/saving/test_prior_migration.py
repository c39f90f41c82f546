"""Files that release 0.2.0 wrote under defaults that have changed since."""

import json
from contextlib import nullcontext
from pathlib import Path

import pytest

import lossprior as lp

FOLDER = Path(__file__).parent / "version-1"
QUARTILES = json.loads((FOLDER / "expected" / "priors.json").read_text())
WARNINGS = dict.fromkeys(
    ["low-tail", "pooled", "low-tail-regression", "second-level"], "would complete it differently"
) | {"wrong-scale": "read on the wrong scale"}


@pytest.mark.filterwarnings("ignore:The prior for Intercept lies between 0 and 1")
@pytest.mark.parametrize("name", QUARTILES)
def test_a_file_keeps_its_numbers_also_when_saved_again(name, again):
    warning = WARNINGS.get(name)
    with pytest.warns(lp.LosspriorWarning, match=warning) if warning else nullcontext():
        prior = lp.load(FOLDER / "priors" / f"{name}.json")
    for each in (prior, again(prior)):
        # Draws may differ between releases, within their Monte Carlo error.
        tolerance = 0.08 if "ess" in each.diagnostics or name == "covariate" else 1e-4
        for parameter, (low, median, high) in QUARTILES[name].items():
            found = each.marginal(parameter).ppf([0.25, 0.5, 0.75])
            assert found == pytest.approx([low, median, high], rel=0, abs=tolerance * (high - low))
