"""Each kind of plot has the data where other software puts them, and the posterior's own band."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from prior_cases import ARMS, CASES, HOURS, LIFE, trial
from scipy import stats

import lossprior as lp
from lossprior.beliefs.records import Records
from lossprior.report.positions import steps


@pytest.fixture(autouse=True)
def no_window():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def drawn(posterior, kind, **keywords):
    return posterior.plot(kind=kind, **keywords).axes[0]


def points(axes):
    return [line.get_xydata().T for line in axes.lines if line.get_gid() == "data"]


def curve(axes, label):
    return next(line.get_xydata().T for line in axes.lines if label in line.get_label())


def edges(axes, x, k=0):
    """Return the lower and upper edge of a band at each x."""
    corners = axes.collections[k].get_paths()[0].vertices
    return np.transpose([np.sort(corners[corners[:, 0] == each, 1])[[0, -1]] for each in x])


def test_complete_data_lie_at_hazen_s_positions_on_weibull_paper():
    axes = drawn(
        lp.loss_matching("weibull", LIFE, 5).update(pd.Series(HOURS, name="life")),
        "probability",
        unit="h",
    )
    ((x, p),) = points(axes)
    assert (list(x), p) == (HOURS, pytest.approx((np.arange(10) + 0.5) / 10))
    heights = axes.yaxis.get_transform().transform(p)
    assert np.corrcoef(heights, np.log(-np.log1p(-p)))[0, 1] > 1 - 1e-7
    assert (axes.get_xscale(), axes.get_xlabel()) == ("log", "life (h), log scale")
    assert curve(axes, "belief").tolist() == [[20, 70, 160], [0.05, 0.5, 0.95]]


@pytest.mark.parametrize("family", ["gamma", "gumbel", "lognormal", "pareto"])
def test_the_fit_is_straight_on_its_own_paper(family):
    posterior = lp.loss_matching(family).update(HOURS)
    axes, p = drawn(posterior, "probability"), np.linspace(0.02, 0.98, 9)
    x = lp.family(family).at(**posterior.quantile(0.5)).ppf(p)
    assert np.corrcoef(axes.transData.transform(np.transpose([x, p])).T)[0, 1] > 0.9999


def test_censored_data_lie_halfway_up_the_kaplan_meier_steps():
    rng = np.random.default_rng(0)
    lives, ages = (50 * rng.weibull(2, (2, 60))).round() + 1
    times, censored = np.minimum(lives, ages), lives > ages
    posterior = lp.loss_matching("exponential").update(times, censored=censored)
    known = stats.ecdf(stats.CensoredData.right_censored(times, censored))
    ((x, p),) = points(drawn(posterior, "probability"))
    assert p == pytest.approx((known.cdf.evaluate(x) + known.cdf.evaluate(x - 0.5)) / 2)

    axes = drawn(posterior, "survival", level=0.9)
    x, y = next(e.get_xydata().T for e in axes.lines if e.get_drawstyle() == "steps-post")
    assert y == pytest.approx(known.sf.evaluate(x))
    assert axes.get_xlim() == (0, pytest.approx(times.max(), rel=0.05))
    rate = stats.gamma((~censored).sum(), scale=1 / times.sum())
    x, y = curve(axes, "posterior")
    assert y == pytest.approx(np.exp(-rate.median() * x), abs=0.005)
    assert edges(axes, x) == pytest.approx(np.exp(-np.outer(rate.ppf([0.95, 0.05]), x)), abs=0.01)


def test_current_status_data_lie_on_their_isotonic_regression():
    """That is Turnbull's estimate where each unit is inspected once."""
    from scipy.optimize import isotonic_regression

    rng = np.random.default_rng(1)
    visits = np.sort(rng.uniform(0, 2, 80))
    failed = rng.weibull(2, 80) < visits
    records = Records(
        np.where(failed, -np.inf, visits), np.where(failed, visits, np.inf), np.ones(80)
    )
    found = steps(records, False, None)
    at_visits = np.append(0, found.positions)[found.x.searchsorted(visits, "right")]
    assert at_visits == pytest.approx(isotonic_regression(failed).x, abs=1e-3)


def test_overlapping_intervals_and_exact_values_maximise_their_likelihood():
    """The likelihood is a (a + b) b² (b + c) c, and at its peak a = c by symmetry."""
    low, high = np.array([[1, 0, 2, 2, 2.5, 5], [1, 3, 3, 4, 6, np.inf]])
    found = steps(Records(low, high, np.ones(6)), False, None)
    a = np.linspace(0.01, 0.49, 4801)
    a = a[(a**2 * (1 - a) ** 2 * (1 - 2 * a) ** 2).argmax()]
    assert found.after == pytest.approx([a, 1 - a, 1], abs=1e-3)


def test_late_entry_is_allowed_for():
    times, entries = [3.0, 5, 6, 9], [1.0, 2, 4, 4]
    posterior = lp.loss_matching("exponential").update(times, truncated=(entries, None))
    ((_, p),) = points(drawn(posterior, "probability"))
    left = np.cumprod([1, 1 / 2, 2 / 3, 1 / 2, 0]) * np.exp(-posterior.quantile(0.5)["rate"])
    assert p == pytest.approx(1 - (left[1:] + left[:-1]) / 2, abs=0.01)


def test_return_levels_are_the_posterior_s():
    posterior = lp.loss_matching("gumbel").update(HOURS)
    axes = drawn(posterior, "return_level")
    assert points(axes)[0][0] == pytest.approx(10 / (10.5 - np.arange(1, 11)))
    period, level = curve(axes, "posterior")[:, -1]
    low, middle, high = posterior.derive(lambda f: f.isf(1 / period)).ppf([0.025, 0.5, 0.975])
    assert period == pytest.approx(1000)
    assert [level, *edges(axes, [period]).ravel()] == pytest.approx([middle, low, high], rel=0.04)


def accelerated():
    rows = {"hours": np.array(HOURS) * ([20, 3] * 5), "celsius": [60, 90] * 5}
    model = lp.Regression("hours ~ I(11605 / (celsius + 273.15))", "lognormal")
    return lp.loss_matching(model, {0.1: 9000, 0.5: 30_000}, 3, where={"celsius": [20]}).update(
        rows
    )


def test_life_against_stress_reaches_the_belief_and_draws_it_only_there():
    posterior = accelerated()
    axes = drawn(posterior, "effect", x="celsius")
    assert curve(axes, "belief").tolist() == [[20, 20], [9000, 30_000]]
    x, y = curve(axes, "fitted median")
    truth = posterior.derive(lambda f: f.median(), {"celsius": x}).ppf([[0.025], [0.5], [0.975]])
    assert (x[0], x[-1], axes.get_yscale()) == (20, 90, "log")
    assert np.insert(edges(axes, x), 1, y, 0) == pytest.approx(truth, rel=0.08)

    axes = drawn(posterior, "probability", at={"celsius": 40})
    assert [len(x) for x, _ in points(axes)] == [5, 5]
    x, p = curve(axes, "celsius = 40")
    assert np.interp(0.5, p, x) == pytest.approx(
        posterior.predictive({"celsius": [40]}).median(), rel=0.05
    )


def test_a_belief_about_another_arm_is_not_drawn():
    model = lp.Regression("y ~ dose + arm", "normal")
    where = {"dose": [1], "arm": ["placebo"]}
    posterior = lp.loss_matching(model, stats.norm(2, 1), 4, where=where).update(trial())
    for at, count in (("placebo", 1), ("drug", 0)):
        axes = drawn(posterior, "effect", at={"arm": at})
        assert sum("belief" in line.get_label() for line in axes.lines) == count


def test_counts_are_shown_as_rates():
    rows = trial()
    model = lp.Regression("events ~ dose", "poisson", offset="log(years)")
    posterior = lp.jeffreys(model).update(rows)
    axes = drawn(posterior, "effect")
    assert axes.get_ylabel() == "events / years"
    assert points(axes)[0][1] == pytest.approx(rows["events"] / rows["years"])
    x, y = curve(axes, "fitted mean")
    rate = posterior.derive(lambda f: f.mean(), {"dose": x, "years": 1 + 0 * x})
    assert y == pytest.approx(rate.median(), rel=0.02)
    axes = drawn(posterior, "forest")
    assert axes.get_xlabel() == "rate ratio (log scale)"
    assert axes.lines[0].get_xdata() == pytest.approx(posterior.summary(exp=True)["q50"]["dose"])


def test_survival_by_arm_averages_over_each_arm_s_rows():
    rows = trial(90)
    posterior = lp.loss_matching(lp.Regression("days ~ dose + arm", "lognormal")).update(rows)
    x, y = curve(drawn(posterior, "survival", x="arm"), "arm = drug")
    treated = posterior.predictive(rows[rows["arm"] == "drug"])
    assert y[::10] == pytest.approx(treated.sf(x[::10, None]).mean(1), abs=0.015)


def test_a_forest_has_each_study_s_own_chance_and_a_new_one_s():
    posterior = CASES["exponential-spread"].build()
    axes = drawn(posterior, "forest")
    own = posterior.derive(lambda f: f.mean(), ARMS | {"n": [1] * 4}).median()
    assert axes.lines[0].get_xdata() == pytest.approx(
        [*own, posterior.new_group().median()], abs=0.006
    )
    assert curve(axes, "data")[0, :4] == pytest.approx(np.divide(ARMS["r"], ARMS["n"]))
    assert axes.get_yticklabels()[-1].get_text() == "a new study"


@pytest.mark.parametrize("kind", ["probability", "survival", "return_level"])
def test_a_summary_is_never_drawn_as_rows(kind):
    axes = drawn(lp.jeffreys("normal").update(lp.summarised(12, mean=5, sd=2)), kind)
    assert not any(line.get_label().startswith("data") for line in axes.lines)
    assert "summary" in axes.texts[0].get_text()


@pytest.mark.parametrize(
    ("name", "keywords", "words"),
    [
        ("censored", {"kind": "probabilty"}, "Did you mean 'probability'"),
        ("censored", {"kind": "effect"}, "no predictors"),
        ("censored", {"kind": "survival", "level": 95}, "between 0 and 1"),
        ("censored", {"kind": "survival", "names": "shape"}, "leave it out"),
        ("categorical", {"kind": "survival"}, "one number"),
        ("logistic", {"x": "dos"}, "Did you mean 'dose'"),
        ("logistic", {"kind": "effect", "at": {"age": 3}}, "predictor"),
        ("improper", {"kind": "probability"}, "improper"),
    ],
)
def test_what_cannot_be_drawn_is_refused(name, keywords, words):
    with pytest.raises((lp.InputError, lp.ImproperError), match=words):
        CASES[name].build().plot(**keywords)
    assert not pyplot.get_fignums()


def test_a_design_s_power_and_boundary_are_those_of_the_z_test():
    arm = lp.jeffreys(lp.family("normal", sd=10))
    plan = lp.design([arm, arm], [50, 50], lp.criterion("difference", above=0, probability=0.975))
    power, boundary = plan.plot(105, 100).axes
    x, y = curve(power, "second arm: mean = 100")
    assert y == pytest.approx(stats.norm.cdf((x - 100) / 2 - 1.959964), abs=1e-4)
    assert y[0] < 0.025 < 0.99 < y[-1]
    assert curve(power, "alike")[1] == pytest.approx(0.025, abs=1e-4)
    corners = boundary.collections[0].get_paths()[0].vertices
    assert np.min(corners[:, 1] - corners[:, 0]) == pytest.approx(2 * 1.959964, abs=1e-3)


def test_a_simulated_design_has_a_curve_through_the_truth():
    rule = lp.criterion("mean", above=0)
    plan = lp.design(lp.loss_matching("normal"), 16, rule)
    (axes,) = plan.plot({"mean": 0.6, "sd": 1}, replications=300).axes
    x, y = curve(axes, "sd = 1")
    assert y == pytest.approx(stats.nct(15, 4 * x).sf(stats.t(15).isf(0.05)), abs=0.09)
    with pytest.raises(lp.InputError, match="truth"):
        plan.plot()


@pytest.mark.parametrize("name", ["ordinal", "multinomial"])
def test_each_level_has_its_chance_against_a_predictor(name):
    posterior = CASES[name].build()
    x, y = curve(drawn(posterior, "effect"), "site = C")
    assert y == pytest.approx(
        posterior.derive(lambda f: f.pmf("C"), {"dose": x}).median(), abs=0.02
    )
    assert drawn(posterior, "forest").get_xlabel() == "odds ratio (log scale)"


def test_piecewise_hazards_give_survival_and_hazard_ratios():
    posterior = CASES["piecewise"].build()
    x, y = curve(drawn(posterior, "survival", at={"dose": 3}), "dose = 3")
    assert y == pytest.approx(
        posterior.derive(lambda f: f.sf(x), {"dose": 3 + 0 * x}).median(), abs=0.015
    )
    assert drawn(posterior, "forest").get_xlabel() == "hazard ratio (log scale)"
