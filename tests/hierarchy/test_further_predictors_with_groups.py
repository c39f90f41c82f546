"""Group effects in the main predictor, beside a predictor for another parameter."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from shared_files import SHARED

import lossprior as lp

_RNG = np.random.default_rng(3)
SITES = np.repeat(np.arange(8), 6)
ROWS = pd.DataFrame({"site": SITES, "x": _RNG.normal(size=48), "noisy": np.arange(48) % 2})
_ETA = 1 + ROWS["x"] / 2 + _RNG.normal(size=8)[SITES]
ROWS["y"] = _ETA + (0.4 + ROWS["noisy"]) * _RNG.normal(size=48)
ROWS["t"] = np.exp(_ETA) * _RNG.weibull(2, 48)
ROWS["k"] = _RNG.negative_binomial(2, 2 / (2 + np.exp(_ETA + 1)))


@pytest.mark.parametrize(
    ("family", "y", "name"),
    [("normal", "y", "sd"), ("weibull", "t", "shape"), ("negative_binomial", "k", "size")],
)
def test_a_constant_predictor_gives_the_plain_hierarchy(family, y, name):
    plain, further = (
        lp.loss_matching(lp.Regression(f"{y} ~ x + (1 | site)", family, predictors=e)).update(ROWS)
        for e in (None, {name: "~ 1"})
    )
    values = {k: np.array([0.4, 1.3, 2.2]) for k in plain.names}
    logs = {k: v for k, v in values.items() if k != name}
    logs[f"{name}_Intercept"] = np.log(values[name])
    expected = plain.log_kernel(values) + np.log(values[name])
    assert further.log_kernel(logs) == pytest.approx(expected, rel=1e-6)


def test_the_posterior_and_a_new_site_match_a_grid():
    model = lp.Regression("y ~ (1 | site)", "normal", predictors={"sd": "~ noisy"})
    posterior = lp.loss_matching(model).update(ROWS)
    axes = np.linspace(-1.6, 0.6, 40), np.linspace(-0.6, 2.2, 40), np.linspace(-2.5, 2.5, 60)
    a, b, log_tau = (each.reshape(-1, 1) for each in np.meshgrid(*axes))
    y, precisions = ROWS["y"].to_numpy(), np.exp(-2 * (a + b * ROWS["noisy"].to_numpy()))
    by_site = np.eye(8)[SITES]
    totals, tau = precisions @ by_site, np.exp(log_tau)
    means, weights = precisions * y @ by_site / totals, 1 / (tau**2 + 1 / totals)
    centre = (weights * means).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    twice = (np.log(precisions) - precisions * (y - means[:, SITES]) ** 2).sum(1)
    twice += (np.log(weights / totals) - weights * (means - centre) ** 2).sum(1)
    twice += np.log((tau**4 * weights**2).sum(1)) - np.log(weights.sum(1))
    mass, table = special.softmax(twice / 2), posterior.summary()
    for name, values in {"sd_Intercept": a, "sd_noisy": b, "site_sd": tau}.items():
        mean = mass @ values[:, 0]
        sd = np.sqrt(mass @ (values[:, 0] - mean) ** 2)
        assert table.loc[name, "mean"] == pytest.approx(mean, abs=0.04 * sd)
        assert table.loc[name, "sd"] == pytest.approx(sd, rel=0.05)
    derived = posterior.derive(lambda f: f.std(), {"site": [0], "noisy": [1]})
    assert derived.mean() == pytest.approx(mass @ np.exp(a + b)[:, 0], rel=0.01)
    spread = np.sqrt(np.exp(2 * (a + b)) + tau**2 + 1 / weights.sum(1, keepdims=True))
    found = posterior.predictive({"site": [99], "noisy": [1]}).cdf(3.0)
    assert found == pytest.approx(mass @ stats.norm.cdf(3, centre, spread)[:, 0], abs=0.01)


@pytest.mark.parametrize(("sites", "is_proper"), [([0, 1, 2, 3], False), ([0, 0, 0, 1], True)])
def test_rows_that_the_effects_can_fit_leave_their_own_spread_improper(sites, is_proper):
    more = pd.DataFrame({"site": sites, "y": [0.3, 1.2, 2.0, 0.9], "noisy": 2})
    model = lp.Regression("y ~ (1 | site)", "normal", predictors={"sd": "~ C(noisy)"})
    assert lp.loss_matching(model).update(pd.concat([ROWS, more])).is_proper is is_proper


def test_one_row_a_group_is_improper_at_any_size():
    rows = pd.DataFrame({"site": np.arange(300), "noisy": np.arange(300) % 2})
    model = lp.Regression("y ~ (1 | site)", "normal", predictors={"sd": "~ noisy"})
    rows["y"] = np.sin(rows["site"] ** 2)
    assert lp.loss_matching(model).update(rows).is_proper is False
    assert lp.loss_matching(model).update(rows.assign(site=rows["site"] // 4)).is_proper


def test_compare_gives_about_the_log_likelihood_of_glmmtmb():
    if not (path := SHARED / "real-models/data/Salamanders.csv").exists():
        pytest.skip("the outside data sets are absent")
    rows, formula = pd.read_csv(path), "count ~ spp + mined + (1 | site)"
    model = lp.Regression(formula, "negative_binomial", predictors={"size": "~ DOY"})
    # glmmTMB's figure rests on Laplace's approximation, and this one on quadrature.
    assert -lp.compare([model], rows)["loss"].iloc[0] * len(rows) == pytest.approx(
        -825.4973, abs=0.3
    )
