"""Outcomes that are known only to lie between two columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lossprior as lp

WEIBULL = lp.Regression("interval(low, high) ~ x", "weibull")


def inspected(n=60):
    """Return lifetimes seen at whole hours up to 3, of which a few were timed exactly."""
    rng = np.random.default_rng(0)
    x, unit = rng.integers(2, size=n), np.arange(n) % 6
    life = 2 * np.exp(0.4 * x + (unit - 2.5) / 5) * rng.weibull(2, n)
    low, high = np.floor(life).clip(max=3), np.where(life > 3, np.nan, np.ceil(life))
    low[:5] = high[:5] = life[:5]
    low[low == 0] = np.nan
    return pd.DataFrame({"x": x, "unit": unit, "low": low, "high": high})


def test_the_likelihood_is_scipys():
    rows = inspected()
    life = stats.weibull_min(1.7, scale=np.exp(0.6 + 0.3 * rows["x"]))
    chances = life.cdf(rows["high"].fillna(np.inf)) - life.cdf(rows["low"].fillna(0))
    wanted = np.log(np.where(rows["low"] == rows["high"], life.pdf(rows["low"]), chances)).sum()
    flat = lp.loss_matching(WEIBULL, information=None).update(rows)
    assert flat.n == len(rows) and rows["low"].isna().any() and rows["high"].isna().any()
    assert flat.log_kernel(Intercept=0.6, x=0.3, shape=1.7) == pytest.approx(wanted, abs=1e-9)


def test_with_no_predictor_it_is_one_sample():
    rows = inspected().iloc[5:]
    model = lp.Regression("interval(low, high) ~ 1", "lognormal")
    found = lp.loss_matching(model).update(rows)
    sample = lp.loss_matching("lognormal").update(rows, column=("low", "high"))
    levels = [0.025, 0.5, 0.975]
    for ours, theirs in zip(found.names, sample.names, strict=True):
        assert found.quantile(levels)[ours] == pytest.approx(sample.quantile(levels)[theirs], 1e-4)
    assert "censored, so" not in repr(found)


@pytest.mark.parametrize("terms", ["x", "x + (1 | unit)"])
def test_narrow_intervals_are_exact_values(terms):
    rng, rows = np.random.default_rng(1), inspected()
    y = rng.normal(rows["x"] + rows["unit"] / 2)
    rows = rows.assign(y=y, low=y - 1e-3, high=y + 1e-3)
    exact, narrow = (
        lp.loss_matching(lp.Regression(f"{outcome} ~ {terms}", "normal")).update(rows).summary()
        for outcome in ("y", "interval(low, high)")
    )
    assert ((narrow["q50"] - exact["q50"]).abs() < 0.06 * exact["sd"]).all()


@pytest.mark.parametrize("terms", ["x", "(1 | x)"])
def test_intervals_that_one_fit_passes_through_leave_no_spread(terms):
    x = np.arange(24) % 6
    rows = {"x": x, "low": x - 0.5 - np.arange(24) / 50, "high": x + 0.5}
    model = lp.Regression(f"interval(low, high) ~ {terms}", "normal")
    with pytest.raises(lp.ImproperError, match="exactly"):
        lp.loss_matching(model).update(rows).summary()


def test_they_are_saved_drawn_and_compared(tmp_path):
    rows = inspected()
    posterior = lp.loss_matching(WEIBULL).update(rows)
    posterior.save(tmp_path / "prior.json")
    assert lp.load(tmp_path / "prior.json").mean() == posterior.mean()
    labels = [each.get_label() for axes in posterior.plot().axes for each in axes.collections]
    assert "interval" in labels
    other = lp.Regression(WEIBULL.formula, "exponential")
    table = lp.compare({"weibull": WEIBULL, "exponential": other}, rows)
    flat = lp.loss_matching(WEIBULL, information=None).update(rows)
    assert table.loc["weibull", "loss"] == pytest.approx(-flat.log_kernel(flat.mode()) / len(rows))


@pytest.mark.parametrize("outcome", ["interval(low)", "interval(low, low)", "interval(low, 3)"])
def test_an_interval_has_two_columns(outcome):
    with pytest.raises(lp.InputError, match="two"):
        lp.Regression(f"{outcome} ~ x", "weibull")


def test_ends_must_rise():
    with pytest.raises(lp.InputError, match="exceed its 'high'"):
        lp.loss_matching(WEIBULL).update({"x": [0, 1], "low": [1, 3], "high": [2, 2]})
