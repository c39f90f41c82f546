"""A distribution for some parameters, with the default on the rest, against brute force."""

from math import inf

import numpy as np
import pytest
from prior_cases import HOURS, RUNNING
from scipy import special, stats

import lossprior as lp

SHAPE = stats.lognorm(0.3, scale=2)
LEVELS = [0.05, 0.5, 0.95]
TRIAL = {"arm": [0] * 12 + [1] * 12, "y": [1] * 3 + [0] * 9 + [1] * 7 + [0] * 5}
OWN_WEIBULL = lp.Family(
    "own",
    "log(shape/scale) + (shape - 1)*log(x/scale) - (x/scale)**shape",
    {"shape": (0, inf), "scale": (0, inf)},
    (0, inf),
    cdf="1 - exp(-(x/scale)**shape)",
)


def grid_quantiles(log_density, axes):
    """Return each axis's quantiles, for a density on an evenly spaced grid."""
    values = log_density(*np.meshgrid(*axes, indexing="ij", sparse=True))
    mass = np.exp(values - values.max())
    margins = [mass.sum(tuple(set(range(len(axes))) - {j})) for j in range(len(axes))]
    return [
        np.interp(LEVELS, (each.cumsum() - each / 2) / each.sum(), axis)
        for each, axis in zip(margins, axes, strict=True)
    ]


@pytest.mark.parametrize("c", [0, 6])
@pytest.mark.parametrize(
    "model", ["weibull", OWN_WEIBULL, lp.Regression("y ~ 1", "weibull")], ids=str
)
def test_a_stated_shape_leaves_the_scale_its_default(model, c):
    def log_density(log_shape, log_scale):
        life = stats.weibull_min(np.exp(log_shape), scale=np.exp(log_scale))
        rows = sum(
            life.logsf(x) if out else life.logpdf(x) for x, out in zip(HOURS, RUNNING, strict=True)
        )
        belief = c * (0.1 * life.logcdf(30) + 0.9 * life.logsf(30))
        return rows + belief + SHAPE.logpdf(np.exp(log_shape)) + log_shape

    shape, scale = grid_quantiles(
        log_density, [np.linspace(-1.2, 2, 500), np.linspace(3, 7.5, 900)]
    )
    prior = (
        lp.loss_matching(model, {0.1: 30}, c, priors={"shape": SHAPE})
        if c
        else lp.prior(model, shape=SHAPE)
    )
    found = prior.update({"y": HOURS}, censored=RUNNING).quantile(LEVELS)
    assert np.log(found["shape"]) == pytest.approx(shape, abs=1e-3)
    assert (np.log(found["scale"]) if "scale" in found else found["Intercept"]) == pytest.approx(
        scale, abs=1e-3
    )


def test_a_stated_sd_leaves_the_mean_flat():
    sd, n = stats.invgamma(3, scale=60), len(HOURS)

    def log_density(value):
        return sd.logpdf(value) - (n - 1) * np.log(value) - n * np.var(HOURS) / (2 * value**2)

    (expected,) = grid_quantiles(log_density, [np.linspace(10, 400, 20_000)])
    posterior = lp.prior("normal", sd=sd).update(HOURS)
    assert posterior.quantile(LEVELS)["sd"] == pytest.approx(expected, rel=1e-4)
    assert posterior.mean()["mean"] == pytest.approx(np.mean(HOURS))


def test_a_stated_effect_leaves_the_intercept_jeffreys_prior_given_it():
    def log_density(intercept, effect):
        control, treated = special.expit(intercept), special.expit(intercept + effect)
        rows = stats.binom.logpmf(3, 12, control) + stats.binom.logpmf(7, 12, treated)
        information = control * (1 - control) + treated * (1 - treated)
        return rows + np.log(information) / 2 + stats.norm(0, 0.7).logpdf(effect)

    expected = grid_quantiles(log_density, [np.linspace(-6, 4, 900), np.linspace(-4, 5, 900)])
    posterior = lp.prior(lp.Regression("y ~ arm", "bernoulli"), arm=stats.norm(0, 0.7)).update(
        TRIAL
    )
    assert np.array(list(posterior.quantile(LEVELS).values())) == pytest.approx(
        np.array(expected), abs=2e-3
    )


def test_a_stated_slope_needs_no_rows_that_vary_it():
    model, rows = lp.Regression("y ~ heat", "lognormal"), {"y": HOURS, "heat": [2.0] * 10}
    posterior = lp.prior(model, heat=stats.norm(0.7, 0.1)).update(rows)
    assert posterior.quantile(LEVELS)["heat"] == pytest.approx(
        stats.norm(0.7, 0.1).ppf(LEVELS), abs=0.01
    )
    assert posterior.mean()["Intercept"] == pytest.approx(np.log(HOURS).mean() - 1.4, abs=0.02)


def test_a_belief_at_use_and_one_test_temperature_fix_the_slope():
    model, at_use = lp.Regression("y ~ heat", "lognormal"), stats.lognorm(0.6, scale=5000)
    prior = lp.loss_matching(model, at_use, 3, where={"heat": [0]})
    mode = prior.update({"y": HOURS, "heat": [2.0] * 10}).mode()
    assert mode["heat"] == pytest.approx((np.log(HOURS).mean() - np.log(5000)) / 2)


def test_what_is_left_to_the_default_still_needs_rows():
    with pytest.raises(lp.ImproperError, match="a distribution for scale"):
        lp.prior("weibull", shape=SHAPE).summary()
    assert not lp.prior("weibull", shape=SHAPE).update([5, 5], censored=[1, 1]).is_proper
    assert lp.prior("weibull", shape=SHAPE).update([5, 5], censored=[0, 1]).is_proper
    flat = lp.prior(lp.Regression("y ~ a + b", "normal"), sd=stats.gamma(3))
    assert not flat.update({"y": HOURS, "a": range(10), "b": range(1, 11)}).is_proper


def test_a_misspelt_parameter_is_refused():
    with pytest.raises(lp.InputError, match="shap"):
        lp.loss_matching("weibull", {0.1: 30}, 5, priors={"shap": SHAPE})
    with pytest.raises(lp.InputError, match="amr"):
        lp.prior(lp.Regression("y ~ arm", "bernoulli"), amr=stats.norm()).update(TRIAL)
