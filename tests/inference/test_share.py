"""The prior's share and its effective sample size, against conjugate forms."""

import re

import numpy as np
import pandas as pd
import pytest
from prior_cases import HOURS
from scipy import stats
from shared_files import data_set

import lossprior as lp

KNOWN_SD = lp.family("normal", sd=2)


def notes(prior):
    return " ".join(prior.summary().attrs["notes"])


def test_complete_rows_that_agree_give_the_ratio_of_the_counts():
    lives = stats.weibull_min(2, scale=80)
    posterior = lp.loss_matching("weibull", lives, 100).update(
        lives.ppf((np.arange(300) + 0.5) / 300)
    )
    assert posterior.prior_share == pytest.approx({"shape": 0.25, "scale": 0.25}, abs=0.01)


def test_censored_rows_count_for_their_information_alone():
    posterior = lp.loss_matching("exponential", 10_050, 3).update(
        [50, 60], event=[1, 0], weights=[3, 500]
    )
    assert posterior.prior_share["rate"] == pytest.approx(3 / 6, abs=1e-4)
    assert "50% of the information" in notes(posterior)


def test_the_fans_shape_is_half_belief():
    prior = lp.loss_matching("weibull", {0.1: 3000, 0.5: 20_000}, 3)
    posterior = prior.update(data_set("genfan"), column="hours", event="event")
    assert posterior.prior_share["shape"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("mean", [3, 300], ids=["agreeing", "in conflict"])
def test_a_stated_prior_has_its_share_of_the_precision(mean, tmp_path):
    posterior = lp.prior(KNOWN_SD, mean=stats.norm(mean, 0.5)).update([2, 3, 5, 1])
    assert posterior.prior_share["mean"] == pytest.approx(4 / (4 + 1), abs=1e-4)
    posterior.report(tmp_path / "page.html")
    assert "no belief in this answer" not in notes(posterior) + (tmp_path / "page.html").read_text()


def test_each_coefficient_has_its_own_share():
    model, rows = lp.Regression("y ~ arm", KNOWN_SD), {"y": HOURS, "arm": [0] * 4 + [1] * 6}
    shares = lp.loss_matching(model, 50, 12, where={"arm": [0]}).update(rows).prior_share
    effect = 1 - (1 / 16 + 1 / 6) / (1 / 4 + 1 / 6)
    assert shares == pytest.approx({"Intercept": 12 / 16, "arm": effect}, abs=1e-4)


def test_a_hierarchys_share_has_the_effects_integrated_out():
    model = lp.Regression("y ~ (1 | study)", "normal", se=1)
    prior = lp.prior(model, Intercept=stats.norm(0, 1), study_sd=stats.lognorm(0.01, scale=2))
    shares = prior.update({"y": [-2, 1, 3, -1, 0], "study": range(5)}).prior_share
    assert shares == pytest.approx({"Intercept": 1 / (1 + 5 / (4 + 1)), "study_sd": 1}, abs=0.01)


def test_a_mixture_averages_its_parts():
    posterior = lp.loss_matching(KNOWN_SD, 3, {2: 0.5, 20: 0.5}).update([2, 3, 5, 1])
    assert posterior.prior_share["mean"] == pytest.approx(
        posterior.weights @ [2 / 6, 20 / 24], abs=1e-4
    )


def test_no_belief_has_no_share_and_no_data_leave_it_all():
    assert lp.loss_matching("weibull").update(HOURS).prior_share == {"shape": 0, "scale": 0}
    assert lp.loss_matching("poisson", 2, 3).prior_share == {"rate": 1}


@pytest.mark.parametrize("model", ["weibull", lp.Regression("t ~ 1", "weibull")], ids=str)
def test_censored_units_are_counted_by_weight(model):
    rows = pd.DataFrame({"t": [3, 5, 8, 9], "failed": [1, 1, 1, 0], "units": [1, 1, 1, 97]})
    posterior = lp.loss_matching(model).update(rows, event="failed", weights="units")
    assert re.search(r"n = 100\W+97 censored", notes(posterior))


@pytest.mark.parametrize(
    ("model", "stated", "worth", "unit"),
    [
        ("bernoulli", {"p": stats.beta(11, 32)}, 43, "patients"),
        ("bernoulli", {"p": stats.beta(0.5, 0.5)}, 1, "patients"),
        ("poisson", {"rate": stats.gamma(0.5, scale=1 / 7)}, 7, "exposure"),
        (KNOWN_SD, {"mean": stats.norm(1e6, 0.5)}, 16, "observations"),
    ],
)
def test_a_conjugate_prior_is_worth_its_own_sample(model, stated, worth, unit):
    found = lp.prior(model, stated).ess()
    assert found == pytest.approx(worth, rel=1e-3)
    assert unit in found.unit


def test_a_mixtures_worth_is_its_expected_local_information_ratio():
    logits, step = np.linspace(-25, 25, 200_001, retstep=True)
    p = 1 / (1 + np.exp(-logits))
    information = p / (1 + np.exp(logits))
    density = (0.8 * stats.beta(11, 32).pdf(p) + 0.2) * information
    curvature = -np.diff(np.log(density), 2) / step**2
    expected = ((curvature * (density / information)[1:-1]) * step)[np.abs(logits[1:-1]) < 12].sum()
    wary = lp.prior("bernoulli", p=stats.beta(11, 32)).robust(0.2, vague=stats.beta(1, 1))
    assert wary.ess() == pytest.approx(expected, rel=2e-3)


def test_ess_needs_one_parameter():
    with pytest.raises(lp.InputError, match="one parameter"):
        lp.loss_matching("weibull", {0.1: 30, 0.9: 90}, 5).ess()
