"""The default spread under unitless links, and borrowing that keeps its scale."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lossprior as lp

ARMS = lp.Regression("r ~ (1 | study)", "binomial", trials="n")
RATES = lp.Regression("r ~ (1 | study)", "poisson", offset="log(n)")
STUDIES = {"r": [21, 14, 30, 8, 33], "n": [90, 45, 88, 41, 130], "study": range(5)}
TRIAL = pd.DataFrame({"arm": [0] * 20 + [1] * 40, "y": [1] * 5 + [0] * 15 + [1] * 20 + [0] * 20})
LEVELS = [0.1, 0.5, 0.9]


def grid_posterior(row, rows, level_prior, spread_prior, levels, spreads):
    """Return the masses of (intercept, spread), with each group's effect integrated out."""
    mass = level_prior.pdf(levels)[:, None] * spread_prior.pdf(spreads)
    eta = np.linspace(levels[0] - 4, levels[-1] + 4, 1500)
    kernels = stats.norm.pdf(eta, levels[:, None, None], np.hypot(spreads, 0.006)[:, None])
    for r, n in zip(rows["r"], rows["n"], strict=True):
        mass = mass * (kernels @ row(r, n, eta))
    return mass / mass.sum()


def binomial(r, n, eta):
    return stats.binom.pmf(r, n, special.expit(eta))


@pytest.fixture(scope="module")
def earlier():
    return lp.prior(ARMS, Intercept=stats.norm(0, 2), study_sd=stats.halfnorm()).update(STUDIES)


def test_the_default_spread_is_a_unit_exponential():
    spreads = np.arange(0.005, 2.5, 0.01)
    mass = grid_posterior(
        binomial, STUDIES, stats.norm(0, 2), stats.expon(), np.linspace(-3, 1, 81), spreads
    )
    posterior = lp.prior(ARMS, Intercept=stats.norm(0, 2)).update(STUDIES)
    below = mass.sum(0).cumsum()[[9, 29, 59]]
    assert posterior.marginal("study_sd").cdf([0.1, 0.3, 0.6]) == pytest.approx(below, abs=0.015)


def test_one_event_in_four_studies_does_not_make_a_new_study_risky():
    rows = {"r": [1, 0, 0, 0], "n": [130] * 4, "study": range(4)}
    assert lp.loss_matching(ARMS).update(rows).new_group().mean() == pytest.approx(0.009, abs=0.003)
    assert lp.loss_matching(ARMS, spread="information").update(rows).new_group().mean() > 0.15


def test_a_slopes_default_spread_follows_the_unit_of_its_predictor():
    x = np.tile([-1.0, 0.0, 1.0, 2.0], 4)
    rows = {"y": [1, 2, 4, 9, 3, 2, 3, 2, 0, 2, 2, 7, 2, 1, 5, 4], "g": np.arange(16) // 4}
    prior = lp.loss_matching(lp.Regression("y ~ x + (0 + x | g)", "poisson"))
    metres, millimetres = (
        prior.update(rows | {"x": x * k}).quantile(LEVELS)["g_x_sd"] for k in (1, 1000)
    )
    assert millimetres * 1000 == pytest.approx(metres, rel=0.03)


def test_a_single_group_is_warned_that_the_spread_is_all_prior():
    with pytest.warns(lp.LosspriorWarning, match="all prior"):
        posterior = lp.loss_matching(ARMS).update({"r": [23], "n": [107], "study": [0]})
    assert posterior.quantile(0.5)["study_sd"] == pytest.approx(np.log(2), abs=0.15)


def test_few_groups_under_the_identity_link_are_told_how_to_state_the_spread():
    model, rows = (
        lp.Regression("y ~ (1 | study)", "normal", se=1),
        {"y": [1, 4, 2, 6], "study": range(4)},
    )
    assert "priors={'study_sd'" in " ".join(
        lp.loss_matching(model).update(rows).summary().attrs["notes"]
    )


def test_a_wholly_stated_hierarchy_is_proper_before_any_rows():
    prior = lp.prior(ARMS, Intercept=stats.norm(-1, 2), study_sd=stats.halfnorm())
    assert prior.is_proper
    assert prior.quantile(LEVELS)["study_sd"] == pytest.approx(stats.halfnorm.ppf(LEVELS), abs=0.03)
    assert prior.new_group(scale="link").std() == pytest.approx(np.sqrt(4 + 1), rel=0.02)
    assert prior.new_group().median() == pytest.approx(special.expit(-1), abs=0.01)


def test_a_new_rate_has_a_mean_where_the_spreads_prior_is_thin_enough():
    levels, spreads = np.linspace(-3.5, 0.5, 81), np.arange(0.005, 2.5, 0.01)
    stated = {"Intercept": stats.norm(-2, 1), "study_sd": stats.halfnorm(scale=0.5)}
    mass = grid_posterior(
        lambda r, n, eta: stats.poisson.pmf(r, n * np.exp(eta)),
        STUDIES,
        *stated.values(),
        levels,
        spreads,
    )
    expected = np.exp(levels) @ mass @ np.exp(spreads**2 / 2)
    assert lp.prior(RATES, stated).update(STUDIES).new_group().mean() == pytest.approx(
        expected, rel=0.01
    )
    assert np.isnan(lp.loss_matching(RATES).update(STUDIES).new_group().mean())


@pytest.mark.parametrize("spread", [None, "information"])
def test_a_new_rate_with_no_mean_is_still_worth_some_exposure(spread):
    rows = {"r": [14, 9], "n": [120, 95], "study": [0, 1]}
    level = lp.loss_matching(RATES, spread=spread).update(rows).new_group()
    assert 5 < level.c < 215
    assert "exposure" in level.c.unit


def test_a_new_groups_worth_is_that_of_the_prior_made_from_it(earlier):
    level = earlier.new_group()
    assert lp.prior("bernoulli", p=level).ess() == pytest.approx(level.c, rel=1e-6)


def test_a_new_group_is_at_the_average_covariates_unless_told():
    ages = [38, 41, 45, 39, 42]
    model = lp.Regression("r ~ age + (1 | study)", "binomial", trials="n")
    posterior = lp.loss_matching(model).update(STUDIES | {"age": ages})
    assert posterior.new_group().median() == pytest.approx(106 / 394, abs=0.02)
    assert "average" in str(posterior.new_group())
    centres = [posterior.new_group(at={"age": age}, scale="link").mean() for age in (40, 50)]
    assert np.diff(centres) == pytest.approx(10 * posterior.mean()["age"], abs=0.02)
    with pytest.raises(lp.InputError, match="age"):
        posterior.new_group(at={"agge": 40})


def test_a_new_group_is_carried_through_the_link(earlier):
    chance, logit = earlier.new_group(), earlier.new_group(scale="link")
    assert special.expit(logit.ppf(LEVELS)) == pytest.approx(chance.ppf(LEVELS))
    levels, effects = np.linspace(-4, 2, 601), np.linspace(-3, 5, 801)
    mass = (logit.pdf(levels) * binomial(5, 20, levels)) @ binomial(
        20, 40, levels[:, None] + effects
    )
    mass *= stats.norm(0, 3).pdf(effects)
    model = lp.Regression("y ~ arm", "bernoulli")
    for level in (chance, logit):
        posterior = lp.prior(model, Intercept=level, arm=stats.norm(0, 3)).update(TRIAL)
        assert posterior.mean()["arm"] == pytest.approx(mass @ effects / mass.sum(), abs=0.005)
    assert lp.prior("bernoulli", p=logit).quantile(LEVELS)["p"] == pytest.approx(
        chance.ppf(LEVELS), rel=1e-3
    )


def test_a_new_group_is_never_read_on_another_scale(earlier):
    with pytest.raises(lp.InputError, match="logit"):
        lp.prior(lp.Regression("y ~ arm", "bernoulli"), arm=earlier.new_group())
    with pytest.raises(lp.InputError, match="would be read as"):
        lp.prior(lp.Regression("y ~ arm", "poisson"), Intercept=earlier.new_group())


def test_a_given_vague_part_is_weighed_by_its_evidence():
    prior = lp.prior("bernoulli", p=stats.beta(11, 32)).robust(0.2, vague=stats.beta(1, 1))
    evidence = np.array([0.8 * stats.betabinom(10, 11, 32).pmf(7), 0.2 / 11])
    assert prior.update([1] * 7 + [0] * 3).weights == pytest.approx(
        evidence / evidence.sum(), rel=1e-5
    )


def test_the_default_vague_part_is_centred_where_the_prior_is():
    informative = stats.beta(11, 32)
    vague = stats.betabinom(10, 0.5 + informative.median(), 1.5 - informative.median())
    evidence = np.array([0.8 * stats.betabinom(10, 11, 32).pmf(7), 0.2 * vague.pmf(7)])
    posterior = lp.prior("bernoulli", p=informative).robust(0.2).update([1] * 7 + [0] * 3)
    assert posterior.weights == pytest.approx(evidence / evidence.sum(), rel=1e-4)


def test_a_belief_about_the_control_arm_yields_as_it_does_in_that_arm_alone():
    family, control = lp.family("normal", sd=2), [5.1, 7.3, 6.0, 8.2]
    rows = {"y": [*control, 9.0, 11.5, 10.1], "arm": [0] * 4 + [1] * 3}
    model = lp.Regression("y ~ arm", family)
    evidence = np.array(
        [stats.norm(4, 2 * np.sqrt(1 / c + 1 / 4)).pdf(np.mean(control)) for c in (30, 1)]
    )
    robust = lp.loss_matching(model, 4, 30, where={"arm": [0]}).robust(0.2)
    learnt = lp.loss_matching(model, 4, {1: 0.2, 30: 0.8}, where={"arm": [0]})
    expected = evidence * [0.8, 0.2] / (evidence @ [0.8, 0.2])
    assert robust.update(rows).weights == pytest.approx(expected, rel=1e-4)
    assert learnt.update(rows).weights == pytest.approx(expected[::-1], rel=1e-4)
