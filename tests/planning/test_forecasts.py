import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from shared_files import SHARED

import lossprior as lp
from lossprior.planning.counts import failure_count

PUMP = lp.loss_matching("exponential").update([900, 2100, 1500, 3500])  # Gamma(4, 8000)
VALVE = lp.loss_matching("exponential").update([2500, 5500])  # Gamma(2, 8000)
LEVELS = [0.05, 0.5, 0.95]


def reference(name):
    if not (path := SHARED / "reference" / "lifetimes.json").exists():
        pytest.skip("the reference values are absent")
    case = json.loads(path.read_text())[name]
    return case, pd.DataFrame(case["data"])


def test_the_bearing_cages():
    case, rows = reference("fleet_forecast_and_probability_plot")
    fit = lp.loss_matching("weibull").update(
        rows, column="hours", event="event == 'Failed'", weights="count"
    )
    found, expected = fit.forecast([0, 300]), case["default_prior_posterior"]["failures_next_300h"]
    assert found.mean() == pytest.approx([0, expected["mean"]], abs=0.015)
    assert found[1].ppf(LEVELS).tolist() == expected["count_5_50_95"]


def test_counts_against_an_integral():
    rates = stats.gamma(4, scale=1 / 8000).ppf((np.arange(20000) + 0.5) / 20000)
    for size, at in ((30, [0, 3, 8]), (100_000, [5000, 10_000, 20_000])):
        expected = stats.binom(size, -np.expm1(-200 * rates[:, None])).cdf(at).mean(0)
        found = PUMP.forecast(200, ages=[0, 700], counts=[size - 10, 10])
        assert found.cdf(at) == pytest.approx(expected, abs=0.004)


def test_many_unlike_units_against_a_convolution():
    chances, masses = np.random.default_rng(0).beta(0.3, 0.8, 900), np.ones(1)
    for p in chances:
        masses = np.convolve(masses, [1 - p, p])
    found = failure_count(chances[None], np.ones(1), np.ones(900))
    assert found.cdf(np.arange(901)) == pytest.approx(masses.cumsum(), abs=1e-4)


def test_a_regression_allows_for_each_units_age_and_row():
    rng = np.random.default_rng(0)
    load, age = rng.integers(2, size=150), rng.uniform(0.2, 1, 150)
    life = rng.weibull(3, 150) * np.exp(-0.6 * load)
    rows = pd.DataFrame({"t": np.minimum(life, age), "failed": life < age, "load": load})
    fit = lp.loss_matching(lp.Regression("t ~ load", "weibull")).update(rows, event="failed")
    draws, running = {k: v[:, None] for k, v in fit.sample(4000, rng=0).items()}, rows[~rows.failed]
    unit = stats.weibull_min(
        draws["shape"], 0, np.exp(draws["Intercept"] + draws["load"] * running.load.values)
    )
    expected = (1 - unit.sf(running.t + 0.2) / unit.sf(running.t)).sum(1).mean()
    assert fit.forecast(0.2).mean() == pytest.approx(expected, rel=0.01)
    assert fit.forecast(0.2, "t", new=running).mean() == pytest.approx(expected, rel=0.01)
    one = fit.predictive({"load": [1]}).cdf(0.5)[0]
    assert fit.forecast(0.5, 0, 10, {"load": [1]}).mean() == pytest.approx(10 * one, rel=0.01)
    both = lp.joint(fit, VALVE).derive(lambda a, b: a.cdf(0.5) * b.sf(800), [{"load": [1]}, None])
    assert both.mean() == pytest.approx(one / 1.1**2, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((100,), "none is running"),
        ((-1, 0), "negative"),
        ((1, 0, 2.5), "whole"),
        ((1, -5), "age -5"),
    ],
)
def test_forecast_refusals(arguments, words):
    with pytest.raises(lp.InputError, match=words):
        PUMP.forecast(*arguments)


def test_device_g_at_its_estimates():
    case, _ = reference("competing_modes_mixture_and_system")
    modes, expected = case["mle"]["known_modes"].values(), case["mle"]["system"]
    system = lp.series(
        *(lp.family("weibull").at(shape=e["shape"], scale=e["scale"]) for e in modes)
    )
    assert [system.sf(200), system.ppf(0.1), system.mean()] == pytest.approx(
        list(expected.values())
    )


def test_k_of_n_against_order_statistics():
    unit = stats.weibull_min(1.5)
    system, rank = lp.k_of_n(3, *[unit] * 5), stats.beta(3, 3)
    assert system.ppf([0, 1e-9, 0.5, 1]) == pytest.approx(unit.ppf(rank.ppf([0, 1e-9, 0.5, 1])))
    assert system.pdf(0.7) == pytest.approx(rank.pdf(unit.cdf(0.7)) * unit.pdf(0.7))
    assert lp.parallel(stats.expon(), stats.expon()).var() == pytest.approx(1.25, rel=1e-5)


def test_a_series_of_two_posteriors():
    both, rate = lp.joint(PUMP, VALVE), stats.gamma(6, scale=1 / 8000)
    b10 = both.derive(lambda a, b: lp.series(a, b).ppf(0.1))
    assert b10.ppf(LEVELS) == pytest.approx(-np.log(0.9) / rate.isf(LEVELS), rel=0.01)
    assert b10.mean() == pytest.approx(-np.log(0.9) * 8000 / 5, rel=0.01)
    lasting = both.derive(lambda a, b: a.sf([100, 900]) * b.sf([100, 900]))
    assert lasting.mean() == pytest.approx((1 + np.array([100, 900]) / 8000) ** -6, rel=0.003)
    longer = both.derive(lambda a, b: a.mean() + b.mean())
    assert np.isfinite(longer.mean())
    assert np.isnan(longer.var())
    assert lp.joint(PUMP, PUMP).derive(lambda a, b: a.sf(50) - b.sf(50)).interval() == (0, 0)


@pytest.mark.parametrize("count", [2, 3, 20])
@pytest.mark.parametrize("fn", [lambda f, q: f.ppf(q), lambda f, q: [f.ppf(each) for each in q]])
def test_derive_of_a_vector(fn, count):
    q, rate = np.linspace(0.1, 0.9, count), stats.gamma(4, scale=1 / 8000)
    found = PUMP.derive(lambda f: fn(f, q))
    expected = -np.log1p(-q) / rate.isf(LEVELS)[:, None]
    assert found.ppf(np.c_[LEVELS]) == pytest.approx(expected, rel=0.01 if count > 16 else 1e-6)
    assert found[-1].mean() == pytest.approx(-np.log1p(-q[-1]) * 8000 / 3)


@pytest.mark.parametrize("shape", [0.5, 1, 30])
def test_hazard_and_restricted_mean(shape):
    f, t = lp.family("weibull").at(shape=shape, scale=10), np.array([0.1, 9, 100, 1e6])
    assert f.hazard(t[:2]) == pytest.approx(shape / 10 * (t[:2] / 10) ** (shape - 1))
    expected = 10 * special.gamma(1 + 1 / shape) * special.gammainc(1 / shape, (t / 10) ** shape)
    assert f.rmst(t) == pytest.approx(expected, rel=1e-6)


def test_hazard_and_restricted_mean_of_others():
    assert lp.family("geometric").at(p=0.3).hazard(4) == pytest.approx(0.3)
    assert lp.family("poisson").at(rate=2).rmst(2.5) == pytest.approx(
        stats.poisson(2).expect(lambda k: np.minimum(k, 2.5))
    )
    assert lp.family("gamma").at(shape=3, rate=2).rmst(2) == pytest.approx(
        integrate.quad(stats.gamma(3, 0, 0.5).sf, 0, 2)[0]
    )


@pytest.mark.parametrize(("shape", "count"), [(0.55, 2), (0.8, 2), (0.8, 3), (1.05, 1), (0.5, 2)])
def test_a_series_of_long_tailed_lives_has_the_moments_of_its_own_tail(shape, count):
    life = lp.series(*[lp.family("loglogistic").at(shape=shape, scale=1)] * count)
    # The survival is (1 + x**shape)**-count, whose integrals are beta functions.
    first, second = (
        k / shape * special.beta(k / shape, count - k / shape) if k < count * shape else np.inf
        for k in (1, 2)
    )
    assert life.mean() == pytest.approx(first, rel=1e-5)
    assert life.var() == pytest.approx(second - first**2 if second < np.inf else np.inf, rel=1e-5)


def test_a_series_has_no_mean_if_one_life_has_none_below():
    life = lp.series(stats.cauchy(), stats.norm())
    assert (life.mean(), life.var()) == (-np.inf, np.inf)
    assert lp.series(stats.norm(), stats.norm()).mean() == pytest.approx(-(np.pi**-0.5), rel=1e-5)
