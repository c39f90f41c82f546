import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lossprior as lp
from lossprior.planning.simulated.verdicts import Verdicts

BELIEF = lp.loss_matching("weibull", stats.weibull_min(2, scale=4000), c=3)
RELIABLE = lp.criterion(lambda f: f.sf(500), above=0.95, probability=0.9)
LIFE = {"shape": 2, "scale": 4000}
ROWS = pd.DataFrame({"arm": [0] * 10 + [1] * 10})


def agrees(found, expected):
    return np.all(np.abs(found - expected) < 3.5 * found.error)


def test_the_t_test():
    plan = lp.design(lp.loss_matching("normal"), 12, lp.criterion("mean", above=100))
    found = plan.power({"mean": [100, 100.5], "sd": 1}, replications=3000)
    assert agrees(found, stats.nct(11, [0, 0.5 * 12**0.5]).sf(stats.t(11).ppf(0.95)))
    assert "±" in repr(found)


@np.errstate(all="ignore")
def test_verdicts_on_few_rows_err_seldom_and_on_both_sides():
    plan = lp.design(lp.loss_matching("normal"), 6, lp.criterion("mean", 0, probability=0.975)).plan
    rng, truths = np.random.default_rng(0), {"mean": np.ones(4000), "sd": np.ones(4000)}
    rows = rng.normal(1, 1, (4000, 6))
    found, _ = Verdicts(plan.study.arms(), plan.settings, plan.criteria)([rows], [truths], rng)
    exact = stats.ttest_1samp(rows, 0, axis=1, alternative="greater").pvalue < 0.025
    assert (found != exact).mean() < 0.015
    assert abs(found.mean() - exact.mean()) < 0.005


def test_two_arms_and_a_mixture_against_the_exact_design():
    robust = lp.loss_matching("exponential", 1.0, c=20).robust(0.3)
    arms, rule = [lp.jeffreys("exponential"), robust], lp.criterion("ratio", above=1)
    simulated = lp.design(arms, [15, 8], rule, duration=1e6).power(0.25, 0.5, replications=2000)
    assert agrees(simulated, lp.design(arms, [15, 8], rule).power(0.25, 0.5))


def test_a_regression():
    plan = lp.design(
        lp.loss_matching(lp.Regression("y ~ arm", "normal")), ROWS, lp.criterion("arm", 0)
    )
    found = plan.power({"Intercept": 50, "arm": 1, "sd": 1}, replications=1000)
    assert agrees(found, stats.nct(18, 5**0.5).sf(stats.t(18).ppf(0.95)))
    assert plan.interim({"arm": [1, 0, 1], "y": [1.0, 2, 4]}).n["arm"].sum() == 8


def test_a_demonstration_test():
    plan = lp.design(BELIEF, 12, RELIABLE, duration=1000)
    assert plan.sample_size(failures=0) == 12
    # At this size any failure is too many, so the study passes only if every unit lasts.
    assert agrees(plan.assurance(replications=3000), 0.2971)
    assert agrees(plan.power(LIFE, replications=2000), np.exp(-12 / 16))


@pytest.mark.filterwarnings("ignore:.*gave no posterior")
def test_a_test_with_few_failures_against_a_closed_form():
    # With the scale integrated out, the shape's density is known, and needs no sampling.
    rng, shapes, passes = np.random.default_rng(1), np.linspace(1e-4, 60, 1500)[:, None], []
    for lives in 4 * rng.weibull(2, (2000, 40)):
        seen = lives[lives < 1]
        total = (seen**shapes).sum(1) + 40 - len(seen)
        logs = (len(seen) - 2) * np.log(shapes[:, 0]) + shapes[:, 0] * np.log(seen).sum()
        masses = np.exp(logs - len(seen) * np.log(total))
        passes.append(len(seen) > 1 and masses[shapes[:, 0] > 1].sum() > 0.7 * masses.sum())
    rule = lp.criterion("shape", above=1, probability=0.7)
    plan = lp.design(lp.loss_matching("weibull"), 40, rule, duration=1000)
    with pytest.warns(lp.LosspriorWarning, match="gave no posterior"):
        found = plan.power(LIFE, replications=2000)
    assert abs(found - np.mean(passes)) < 3.5 * 2**0.5 * found.error


def test_a_simulated_size_and_its_seed():
    plan = lp.design(lp.loss_matching("normal"), 5, lp.criterion("mean", above=0))
    truth = {"mean": 0.5, "sd": 1}
    assert abs(plan.sample_size(0.8, truth, replications=1000) - 27) <= 3
    first, again, other = (plan.power(truth, replications=500, rng=k) for k in (1, 1, 2))
    assert first == again != other
    with pytest.raises(lp.InputError, match="no boundary"):
        plan.boundary()


def test_no_failure_with_a_known_shape_gives_the_success_run(tmp_path):
    plan = lp.design(lp.loss_matching(lp.family("weibull", shape=2)), 12, RELIABLE, duration=1000)
    with pytest.warns(lp.LosspriorWarning, match="Weibayes"):
        assert plan.sample_size(failures=0) == np.ceil(np.log(0.1) / np.log(0.95) / 2**2)
    with pytest.warns(lp.LosspriorWarning, match="Weibayes"):
        assert plan.power(1e6, replications=200) == 1  # The best product of all must pass.
    with pytest.warns(lp.LosspriorWarning, match="Weibayes"):
        plan.report(tmp_path / "plan.html", truth=[1e5, 1e6], replications=50)
    assert "Weibayes" in (tmp_path / "plan.html").read_text(encoding="utf-8")
