"""A family's name changes nothing, and nor does writing one sample as a regression."""

import numpy as np
import pytest

import lossprior as lp
from lossprior.catalogue import lookup

FIXED = {"binomial": {"trials": 6}, "beta_binomial": {"trials": 6}}
FAMILIES = [lp.family(name, **FIXED.get(name, {})) for name in lookup.families()]
REGRESSED = [each for each in FAMILIES if not each.conditions]
STARTS = {
    "gev": "loc - scale/shape",
    "pearson3": "mean - 2*sd/skew",
    "log_pearson3": "exp(log(10)*(mean - 2*sd/skew))",
}
LEVELS = [0.025, 0.5, 0.975]


def cases(families):
    return pytest.mark.parametrize("family", families, ids=lambda each: each.name)


def clone(family):
    """Return the family as a user would declare it, from its density alone."""
    declared, support = family.declaration, family.declaration.support
    text = declared.log_density.replace("trials", "6")
    domains = dict(declared.parameters)
    if declared.inside:  # A user cannot state an end that changes sides, so the shape is positive.
        family = family.given(**{family.names[-1]: (0.05, 1.0)})
        support = (STARTS.get(family.name, 0), np.inf)
        domains[family.names[-1]] = (0, np.inf)
    support = tuple(6 if end == "trials" else end for end in support)
    own = lp.Family("own", text, domains, support, discrete=family.discrete)
    return family, own.given(**family.ranges)


def outcomes(family, n):
    values = family.values([row[0] for row in family.trial_points])
    member = family.at(**dict(zip(family.names, values, strict=True)))
    return np.random.default_rng(1).permutation(member.ppf((np.arange(n) + 0.5) / n))


def tied(family):
    """Return a parameter of the family itself that a regression can be on."""
    usual = lp.Regression("y ~ 1", family).response.modelled
    return usual if usual in family.names else family.names[-1]


def assert_alike(first, second, tolerance):
    """Quantiles agree to a share of the interval's width, and the same moments exist."""
    low, _, high = expected = first.ppf(LEVELS)
    np.testing.assert_allclose(second.cdf(expected), LEVELS, atol=tolerance)
    assert np.isnan([first.mean(), first.std()]).tolist() == (
        np.isnan([second.mean(), second.std()]).tolist()
    )
    assert second.median() == pytest.approx(expected[1], abs=tolerance * (high - low))


@cases(FAMILIES)
def test_a_built_in_family_equals_its_clone_in_one_sample(family):
    family, own = clone(family)
    y = outcomes(family, 30)
    ours, theirs = (lp.loss_matching(each).update(y) for each in (family, own))
    for name in family.names:
        assert_alike(ours.marginal(name), theirs.marginal(name), 1e-3)


@cases(REGRESSED)
def test_a_built_in_family_equals_its_clone_in_a_regression(family):
    rows = {"y": outcomes(family, 40), "x": np.linspace(-1, 1, 40)}
    models = [lp.Regression("y ~ x", each, parameter=tied(family)) for each in clone(family)]
    ours, theirs = (lp.loss_matching(each).update(rows) for each in models)
    for name in ours.names:
        assert_alike(ours.marginal(name), theirs.marginal(name), 0.02)


@cases(REGRESSED)
@pytest.mark.parametrize("rows", [[0, 1], [0, 1, 2], [0, 1, 2, 3], [0, 0, 0, 0], [0, 0, 0, 1, 2]])
def test_the_verdicts_on_few_rows_are_the_same_under_any_name(family, rows):
    data = {"y": outcomes(family, 5)[rows], "x": np.arange(len(rows)) % 2}
    models = [lp.Regression("y ~ x", each, parameter=tied(family)) for each in clone(family)]
    ours, theirs = (lp.loss_matching(each).update(data) for each in models)
    assert ours.is_proper == theirs.is_proper


@cases(REGRESSED)
def test_one_sample_equals_a_regression_on_a_constant(family):
    y, name = outcomes(family, 30), tied(family)
    model = lp.Regression("y ~ 1", family, parameter=name)
    sample, regression = (
        lp.loss_matching(family).update(y),
        lp.loss_matching(model).update({"y": y}),
    )
    for each in set(family.names) - {name}:
        assert_alike(sample.marginal(each), regression.marginal(each), 0.02)
    linked = model.response.domain.coordinate(sample.marginal(name).ppf(LEVELS))
    np.testing.assert_allclose(regression.marginal("Intercept").cdf(linked), LEVELS, atol=0.02)
