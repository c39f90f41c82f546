"""What exists in a regression follows from the family's density, whatever its name."""

from math import inf

import numpy as np
import pytest

import lossprior as lp
from lossprior.catalogue.builtin import BUILT_IN
from lossprior.models.regression.location_scale import scale_of, tail_index

LINE, HALF = (-inf, inf), (0, inf)
LONE_ROW = {"g": [0] * 8 + [1], "y": [0.1, 0.4, 0.9, 1.2, 0.3, 0.6, 0.2, 1.5, 3]}
KNOWN = {
    "normal": ("sd", 1, inf),
    "normal_precision": ("precision", -2, inf),
    "lognormal": ("sdlog", 1, inf),
    "weibull": ("shape", -1, inf),
    "loglogistic": ("shape", -1, inf),
    "logistic": ("scale", 1, inf),
    "laplace": ("scale", 1, inf),
    "gumbel": ("scale", 1, inf),
    "cauchy": ("scale", 1, 1),
    "student_t": ("scale", 1, 1),
}


def clone(name):
    declared = BUILT_IN[name]
    own = lp.Family("own", declared.log_density, dict(declared.parameters), declared.support)
    return lp.family(own, **declared.ranges)


def fitted(family, formula, rows):
    return lp.loss_matching(lp.Regression(formula, family)).update(rows)


def response_of(family):
    return lp.Regression("y ~ 1", family).response


@pytest.mark.parametrize("name", KNOWN)
def test_the_scale_and_the_tail_are_derived(name):
    for family in (name, clone(name)):
        response = response_of(family)
        assert (*scale_of(response)[:2], tail_index(response)) == KNOWN[name]


def test_a_shapes_range_sets_the_tail():
    assert tail_index(response_of(lp.family("student_t", df=(3, 30)))) == 3
    assert tail_index(response_of(lp.family("student_t", df=4.5))) == 4.5
    assert scale_of(response_of("inverse_gaussian")) is None


@pytest.mark.parametrize("name", KNOWN)
def test_a_clone_has_the_same_moments_and_refusals(name):
    built_in, own = (fitted(each, "y ~ g", LONE_ROW) for each in (name, clone(name)))
    missing = [[bool(np.isnan(v)) for v in each.std().values()] for each in (built_in, own)]
    assert missing[0] == missing[1]
    assert missing[1][1] == (KNOWN[name][2] == 1)  # A lone row passes its own tail to its level.
    line = 2.0 * np.arange(10) + 1
    y = np.exp(line / 10) if lp.family(name).support.low == 0 else line
    with pytest.raises(lp.ImproperError, match="fit the outcomes exactly"):
        fitted(clone(name), "y ~ x", {"x": range(10), "y": y}).summary()


@pytest.mark.parametrize(("n_tied", "is_proper"), [(7, False), (3, True)])
def test_ties_under_power_tails_are_judged_as_in_one_sample(n_tied, is_proper):
    y = np.array([1.0] * n_tied + [2.5, -3, 4, 0.2, 1.7, -1, 6][: 10 - n_tied])
    log_cauchy = lp.Family(
        "log_cauchy",
        "-log(pi*s*x) - log(1 + ((log(x) - m)/s)**2)",
        {"m": LINE, "s": HALF},
        HALF,
    )
    assert lp.loss_matching("cauchy").update(y).is_proper is is_proper
    assert fitted(clone("cauchy"), "y ~ 1", {"y": y}).is_proper is is_proper
    assert fitted(log_cauchy, "y ~ 1", {"y": np.exp(y)}).is_proper is is_proper


def test_auto_is_a_method_for_a_regression_too():
    prior = lp.loss_matching(lp.Regression("y ~ g", "normal"))
    assert prior.update(LONE_ROW, method="auto").diagnostics["method"] == "closed form"
