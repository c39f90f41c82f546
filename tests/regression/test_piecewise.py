"""Piecewise-exponential lifetimes, against gammas and Poisson regression on split rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import lossprior as lp

RNG = np.random.default_rng(5)
CUTS, STARTS, ENDS = [20.0, 50.0], np.array([0, 20, 50]), np.array([20, 50, np.inf])
ROWS = pd.DataFrame(
    {"arm": np.arange(60) % 2, "age": RNG.normal(60, 8, 60), "site": np.arange(60) // 10}
)
ROWS["time"] = np.minimum(np.ceil(RNG.weibull(1.3, 60) * 50 * (1 + ROWS["arm"] / 2)), 90)
ROWS = ROWS.assign(died=ROWS["time"] < 90, entry=ROWS["time"] * (RNG.random(60) < 0.3) / 3)
FAMILY = lp.piecewise_exponential(CUTS)
READ = {"column": "time", "event": "died", "truncated": ("entry", None)}


def split(rows):
    """Return a row for each person and interval, with the time at risk and any event."""
    parts = [
        rows.assign(
            k=k,
            risk=rows["time"].clip(a, b) - rows["entry"].clip(a, b),
            event=1 * (rows["died"] & (rows["time"] > a) & (rows["time"] <= b)),
        )
        for k, (a, b) in enumerate(zip(STARTS, ENDS, strict=True))
    ]
    return pd.concat(parts).query("risk > 0")


def test_a_member_has_the_moments_of_its_hazard():
    member = FAMILY.at(rate_0=0.01, rate_1=0.04, rate_2=0.02)

    def survival(t):
        return np.exp(-(np.clip(t, STARTS, ENDS) - STARTS) @ [0.01, 0.04, 0.02])

    def area(function, end=3000):
        return integrate.quad(function, 0, end, points=CUTS)[0]

    assert member.hazard([20, 20.5, 70]) == pytest.approx([0.01, 0.04, 0.02])
    assert [survival(each) for each in member.isf([0.9, 0.5, 0.1])] == pytest.approx(
        [0.9, 0.5, 0.1]
    )
    assert [member.rmst(60), member.mean()] == pytest.approx([area(survival, 60), area(survival)])
    assert member.var() == pytest.approx(area(lambda t: 2 * t * survival(t)) - member.mean() ** 2)


def test_one_sample_has_gamma_rates_with_a_belief_and_late_entry():
    belief = stats.weibull_min(1.5, scale=40)
    posterior = lp.loss_matching(FAMILY, belief, c=6).update(ROWS, **READ)
    totals, logs = split(ROWS).groupby("k")[["event", "risk"]].sum(), []
    for k, (a, b) in enumerate(zip(STARTS, ENDS, strict=True)):
        shape = totals["event"][k] + 6 * (belief.sf(a) - belief.sf(b)) + 0.5
        exact = stats.gamma(
            shape, scale=1 / (totals["risk"][k] + 6 * integrate.quad(belief.sf, a, b)[0])
        )
        assert posterior.marginal(f"rate_{k}").interval(0.9) == pytest.approx(exact.interval(0.9))
        logs.append(exact.logpdf(0.015))
    assert posterior.logpdf(dict.fromkeys(posterior.names, 0.015)) == pytest.approx(sum(logs))


def test_inspected_rows_need_no_closed_form():
    exact = lp.loss_matching(FAMILY).update(ROWS, column="time", event="died")
    rows = ROWS.assign(
        low=ROWS["time"] - 1e-3 * ROWS["died"], high=ROWS["time"].where(ROWS["died"])
    )
    narrow = lp.loss_matching(FAMILY).update(rows, column=("low", "high"))
    assert narrow.diagnostics["method"] != exact.diagnostics["method"]
    assert narrow.quantile(0.9) == pytest.approx(exact.quantile(0.9), rel=1e-3)


def test_an_interval_with_no_event_leaves_a_rate_but_no_mean_life():
    posterior = lp.loss_matching(FAMILY).update([5, 12, 30, 41, 70], event=[1, 1, 1, 1, 0])
    assert posterior.mean()["rate_2"] == pytest.approx(0.5 / 20)
    assert np.isnan(posterior.derive(lambda f: f.mean()).mean())
    assert np.isfinite(posterior.derive(lambda f: f.rmst(80)).std())


def test_a_regression_is_poisson_regression_on_the_split_rows():
    model = lp.Regression("Surv(entry, time, died) ~ arm + age", FAMILY)
    counts = lp.Regression("event ~ 0 + C(k) + arm + age", "poisson", offset="log(risk)")
    found = lp.loss_matching(model).update(ROWS).summary(exp=True)
    expected = lp.loss_matching(counts).update(split(ROWS)).summary(exp=True).iloc[[3, 4, 0, 1, 2]]
    assert list(found.index) == ["arm", "age", "log_rate[0]", "log_rate[1]", "log_rate[2]"]
    assert found["mode"].to_numpy() == pytest.approx(expected["mode"].to_numpy(), rel=1e-4)
    ends = np.log([each[["q2.5", "q50", "q97.5"]] for each in (found, expected)])
    assert (np.abs(ends[0] - ends[1]).max(1) < np.ptp(ends[1], axis=1) / 40).all()
    gap = np.diff(
        [lp.compare([m], rows)["aic"].iloc[0] for m, rows in ((model, ROWS), (counts, split(ROWS)))]
    )
    assert gap == pytest.approx(-2 * split(ROWS)["event"] @ np.log(split(ROWS)["risk"]))


def test_a_frailty_is_a_poisson_group_effect():
    model = lp.Regression("Surv(entry, time, died) ~ arm + (1 | site)", FAMILY)
    counts = lp.Regression("event ~ 0 + C(k) + arm + (1 | site)", "poisson", offset="log(risk)")
    found, expected = (
        lp.loss_matching(model).update(ROWS),
        lp.loss_matching(counts).update(split(ROWS)),
    )
    values = np.array([[-0.3, 0.2], [-4.5, -4.0], [-4.0, -3.9], [-3.5, -3.8], [0.3, 0.7]])
    ours = found.log_kernel(dict(zip(found.names, values, strict=True)))
    theirs = expected.log_kernel(dict(zip(expected.names, values[[1, 2, 3, 0, 4]], strict=True)))
    assert np.diff(ours) == pytest.approx(np.diff(theirs), abs=1e-5)


@pytest.mark.parametrize("is_function", [False, True])
def test_a_belief_gives_each_interval_its_mass_and_its_time(is_function):
    belief = stats.lognorm(0.8, scale=35)
    stated = (
        (lambda frame: stats.lognorm(0.8, scale=np.full(len(frame), 35))) if is_function else belief
    )
    posterior = lp.loss_matching(
        lp.Regression("Surv(time, died) ~ arm", FAMILY), stated, 8, where={"arm": [0]}
    )
    likelihood = posterior.update(ROWS).internals.construction.belief_rows[0].records
    for a, b in zip(STARTS, ENDS, strict=True):
        inside = (likelihood.low > a) & (likelihood.low <= b)
        assert likelihood.weights @ inside == pytest.approx(8 * (belief.sf(a) - belief.sf(b)))
        time = likelihood.weights @ (likelihood.low.clip(a, b) - a)
        assert time == pytest.approx(8 * integrate.quad(belief.sf, a, b)[0])


def test_historical_controls_count_as_discounted_rows():
    model, old = lp.Regression("Surv(time, died) ~ arm", FAMILY), ROWS[:30].query("arm == 0")
    borrowed = lp.loss_matching(model, old, c=5)
    pooled = pd.concat([old.assign(w=5 / len(old)), ROWS[30:].assign(w=1)])
    expected = lp.loss_matching(model).update(pooled, weights="w").mode()
    assert borrowed.update(ROWS[30:]).mode() == pytest.approx(expected, abs=1e-5)


def test_chosen_cuts_share_out_the_events_in_any_unit_and_over_updates():
    prior = lp.loss_matching(lp.Regression("Surv(time, died) ~ arm", lp.piecewise_exponential()))
    days = prior.update(ROWS[:20]).update(ROWS[20:])
    years = prior.update(ROWS.assign(time=ROWS["time"] / 365))
    cuts = days.model.family.declaration.partition.cuts
    events = np.sort(ROWS["time"][ROWS["died"]])
    assert list(cuts) == np.quantile(events, [0.25, 0.5, 0.75], method="inverted_cdf").tolist()
    shifts = np.subtract(*([*each.mode().values()] for each in (years, days)))
    assert shifts == pytest.approx([0, *[np.log(365)] * 4], abs=1e-5)


def test_an_arm_with_no_event_has_the_ratio_of_two_gammas():
    rows = ROWS.assign(died=ROWS["died"] & (ROWS["arm"] == 1))
    model = lp.Regression("Surv(time, died) ~ arm", lp.piecewise_exponential([]))
    row = lp.loss_matching(model).update(rows).summary(exp=True).loc["arm"]
    times = rows.groupby("arm")["time"].sum()
    exact = stats.betaprime(rows["died"].sum() + 0.5, 0.5, scale=times[0] / times[1])
    assert row["q50"] == pytest.approx(exact.median(), rel=1e-3)
    assert np.isnan(row["mean"])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lp.piecewise_exponential([5, 3]), "rising times"),
        (lambda: lp.piecewise_exponential(range(1, 40)), "29 cuts"),
        (lambda: lp.cure(lp.piecewise_exponential()), "needs its cuts"),
        (lambda: lp.loss_matching(FAMILY).update([3, 30]).summary(), "between 50 and inf"),
        (
            lambda: (
                lp.jeffreys(lp.Regression("time ~ arm", FAMILY))
                .update(ROWS.query("time < 50"))
                .summary()
            ),
            "between 50 and inf",
        ),
    ],
)
def test_refusals(call, words):
    with pytest.raises((lp.InputError, lp.ImproperError), match=words):
        call()


def test_events_that_a_number_separates_have_only_a_mode_until_there_is_a_belief():
    rows = {"x": np.linspace(0, 1, 20) ** 2, "t": 1 + np.arange(20) % 3, "e": np.arange(20) == 19}
    model = lp.Regression("Surv(t, e) ~ x", lp.piecewise_exponential([1.5]))
    posterior = lp.loss_matching(model).update(rows)
    assert posterior.mode()["x"] > 0
    with pytest.raises(lp.ConvergenceError, match="Give a belief"):
        posterior.summary()
    assert lp.loss_matching(model, stats.expon(0, 9), c=2).update(rows).quantile(0.5)["x"] > 0
