"""Composites against SciPy's formulas, closed-form posteriors and brute-force grids."""

import pickle
from math import inf

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lossprior as lp
from lossprior.cli.notation import read_family

RAYLEIGH = lp.Family("rayleigh", "log(x/s**2) - x**2/(2*s**2)", {"s": (0, inf)}, (0, inf))
LEVELS = np.array([0.05, 0.5, 0.95])
EVEN = (np.arange(40) + 0.5) / 40
COUNT, LIFE, OWN = stats.poisson(3), stats.weibull_min(2, scale=4), stats.rayleigh(scale=2)
WEIBULL = {"shape": 2, "scale": 4}
BOTH = {"a_shape": 2, "a_scale": 4, "b_s": 2}
TWO_RATES = lp.mixture({"a": "exponential", "b": "exponential"})
MEMBERS = {
    "zero_inflated": (
        lp.zero_inflated("poisson").at(rate=3, zero=0.2),
        lambda x: 0.2 * (x == 0) + 0.8 * COUNT.pmf(x),
        lambda x: 0.8 * COUNT.sf(x),
        2.4,
    ),
    "hurdle": (
        lp.hurdle("poisson").at(rate=3, zero=0.2),
        lambda x: np.where(x == 0, 0.2, 0.8 * COUNT.pmf(x) / COUNT.sf(0)),
        lambda x: 0.8 * COUNT.sf(x) / COUNT.sf(0),
        2.4 / COUNT.sf(0),
    ),
    "hurdle from 1": (
        lp.hurdle("geometric").at(p=0.4, zero=0.2),
        lambda x: 0.2 * (x == 0) + 0.8 * stats.geom(0.4).pmf(x),
        lambda x: 0.8 * stats.geom(0.4).sf(x),
        2.0,
    ),
    "continuous hurdle": (
        lp.hurdle("weibull").at(**WEIBULL, zero=0.2),
        lambda x: np.where(x == 0, 0.2, 0.8 * LIFE.pdf(x)),
        lambda x: 0.8 * LIFE.sf(x),
        0.8 * LIFE.mean(),
    ),
    "cure": (
        lp.cure(RAYLEIGH).at(s=2, cured=0.2),
        lambda x: 0.8 * OWN.pdf(x),
        lambda x: 0.2 + 0.8 * OWN.sf(x),
        inf,
    ),
    "shifted": (
        lp.shifted("weibull").at(**WEIBULL, threshold=1.5),
        lambda x: LIFE.pdf(x - 1.5),
        lambda x: LIFE.sf(x - 1.5),
        1.5 + LIFE.mean(),
    ),
    "mixture": (
        lp.mixture({"a": "weibull", "b": RAYLEIGH}).at(**BOTH, a_weight=0.3),
        lambda x: 0.3 * LIFE.pdf(x) + 0.7 * OWN.pdf(x),
        lambda x: 0.3 * LIFE.sf(x) + 0.7 * OWN.sf(x),
        0.3 * LIFE.mean() + 0.7 * OWN.mean(),
    ),
    "competing": (
        lp.competing({"a": "weibull", "b": RAYLEIGH}).at(**BOTH),
        lambda x: LIFE.pdf(x) * OWN.sf(x) + OWN.pdf(x) * LIFE.sf(x),
        lambda x: LIFE.sf(x) * OWN.sf(x),
        stats.weibull_min(2, scale=(1 / 16 + 1 / 8) ** -0.5).mean(),
    ),
}


@pytest.mark.parametrize("name", MEMBERS)
def test_a_member_has_the_distribution_that_defines_it(name):
    (member, density, sf, mean), x = MEMBERS[name], np.array([0.0, 1, 2, 5])
    assert_allclose(member.pdf(x), density(x), rtol=1e-7, atol=1e-300)
    assert_allclose(member.sf(x), sf(x), rtol=1e-7)
    assert_allclose(member.cdf(x), 1 - sf(x), rtol=1e-7, atol=1e-15)
    assert_allclose(member.ppf(member.cdf(x[2:])), x[2:], rtol=1e-6)
    assert member.mean() == pytest.approx(mean, rel=1e-6)
    assert pickle.loads(pickle.dumps(member.family)) == member.family


def assert_means(posterior, log_mass, values, tolerance=1e-3):
    mass = np.exp(log_mass - log_mass.max())
    for name, each in values.items():
        assert posterior.mean()[name] == pytest.approx(np.average(each, weights=mass), tolerance)


def arcsine(count):
    """Return points that are equally likely under Jeffreys's prior for a chance."""
    return np.sin(np.pi / 2 * (np.arange(count) + 0.5) / count) ** 2


def test_a_continuous_hurdle_has_two_conjugate_posteriors_and_takes_its_own_member_as_belief():
    family, y = lp.hurdle("exponential"), [0, 0, 0, 120, 450, 800, 30]
    posterior = lp.loss_matching(family, family.at(rate=0.01, zero=0.25), c=4).update(y)
    truths = {"rate": stats.gamma(4 + 3, scale=1 / (1400 + 300)), "zero": stats.beta(4.5, 7.5)}
    for name, truth in truths.items():
        assert_allclose(posterior.marginal(name).ppf(LEVELS), truth.ppf(LEVELS), rtol=1e-4)
    best = 3 * np.log(3 / 7) + 4 * np.log(4 / 7) + 4 * np.log(4 / 1400) - 4
    assert lp.compare([family], y).loss.iloc[0] == pytest.approx(-best / 7)


def test_extra_zeros_match_a_grid():
    y = np.array([0, 0, 0, 0, 0, 1, 2, 2, 3, 5])
    rate, zero = np.meshgrid(np.linspace(0.01, 12, 400), arcsine(200))
    mass = zero * (y == 0)[:, None, None] + (1 - zero) * stats.poisson(rate).pmf(y[:, None, None])
    posterior = lp.loss_matching(lp.zero_inflated("poisson")).update(y)
    assert_means(posterior, np.log(mass).sum(0) - np.log(rate) / 2, {"rate": rate, "zero": zero})


def test_a_cure_with_no_plateau_matches_a_grid():
    times = np.array([1.0, 2.5, 4, 6, 7])
    rate, cured = np.meshgrid(np.geomspace(1e-3, 3, 400), arcsine(200))
    log_mass = 5 * np.log((1 - cured) * rate) - rate * times.sum()
    log_mass += 4 * np.log(cured + (1 - cured) * np.exp(-8 * rate))
    prior = lp.loss_matching(lp.cure("exponential"))
    posterior = prior.update([*times, 8], event=[1] * 5 + [0], weights=[1] * 5 + [4])
    assert_means(posterior, log_mass, {"rate": rate, "cured": cured})
    assert posterior.predictive().ppf(0.95) == inf


def test_a_threshold_matches_a_grid_and_states_its_restrictions():
    y = 5 + LIFE.ppf(EVEN[::2])
    axes = np.linspace(0, np.log(14), 61), np.linspace(0, 2.8, 121), np.linspace(0, y[0], 61)
    log_shape, log_scale, start = np.meshgrid(*((each[1:] + each[:-1]) / 2 for each in axes))
    truth = stats.weibull_min(np.exp(log_shape), start, np.exp(log_scale))
    posterior = lp.loss_matching(lp.shifted("weibull")).update(y)
    values = {"shape": np.exp(log_shape), "threshold": start}
    assert_means(posterior, truth.logpdf(y[:, None, None, None]).sum(0), values, 3e-3)
    assert "shape is held to the range (1, inf)" in str(posterior.summary())
    assert np.isfinite(posterior.predictive().ppf(LEVELS)).all()


def test_a_threshold_that_may_lie_far_below_the_data_follows_its_ridge():
    y = 1000 + stats.weibull_min(9, scale=10).ppf(EVEN)
    edges, log_shape = np.linspace(-8, np.log(y[0]), 201), np.linspace(0.02, 7.5, 188)[:, None]
    log_gap, shape = (edges[1:] + edges[:-1]) / 2, np.exp(log_shape)
    logs = np.log(y - y[0] + np.exp(log_gap)[:, None])
    # The scale is integrated out exactly.
    log_mass = 39 * log_shape + (shape - 1) * logs.sum(1) + log_gap
    log_mass -= 40 * special.logsumexp(shape[..., None] * logs, -1)
    above = np.append(0, special.softmax(log_mass).sum(0).cumsum())
    found = lp.loss_matching(lp.shifted("weibull")).update(y).marginal("threshold").ppf(LEVELS)
    assert_allclose(1 - np.interp(np.log(y[0] - found), edges, above), LEVELS, atol=0.02)


def test_an_infinite_life_is_a_cured_unit():
    posterior = lp.loss_matching(lp.cure("exponential")).update([inf, inf, inf, inf, 2, 3, 5])
    assert posterior.quantile(0.5)["rate"] == pytest.approx(
        stats.gamma(3, scale=0.1).median(), 1e-4
    )
    assert posterior.mean()["cured"] == pytest.approx(4.5 / 8, 1e-4)


@pytest.mark.parametrize(("method", "unit"), [("quadrature", 1), ("importance", 1e4)])
def test_a_weakly_separated_mixture_matches_a_grid_in_any_unit(method, unit):
    y = np.append(stats.expon(scale=0.3).ppf(EVEN[::4]), stats.expon(scale=3).ppf(EVEN[1::3]))
    middle, gap, weight = np.meshgrid(np.linspace(-3, 3, 31), np.linspace(0.1, 13.9, 70), EVEN)
    a, b = np.exp(middle + gap / 2), np.exp(middle - gap / 2)
    log_mass = sum(
        np.log(weight * a * np.exp(-a * x) + (1 - weight) * b * np.exp(-b * x)) for x in y
    )
    spread = np.log(np.log(4) / np.log(4 / 3))
    log_mass += np.log(weight * (1 - weight)) - 2 * np.log1p(gap**2 / 2 / (12 * spread**2))
    posterior = lp.loss_matching(TWO_RATES).update(unit * y, method=method)
    assert_means(posterior, log_mass, {"a_weight": weight}, 0.003 + 0.02 * (method == "importance"))
    assert np.isnan(posterior.mean()["a_rate"])
    draws = posterior.sample(500, rng=0)
    assert (draws["a_rate"] > draws["b_rate"]).all()
    assert "a has a lower median than b" in str(posterior.summary())


def test_known_causes_are_separate_fits_and_are_saved(tmp_path):
    hours = [5.0, 9, 14, 22, 30, 41, 47, 60]
    rows = {"hours": hours, "mode": ["B", "b", "a", "b", "a", "b", "a", "running"]}
    prior = lp.loss_matching(lp.competing({"a": "exponential", "b": "exponential"}))
    prior.update(rows, event="mode != 'running'", cause="mode").save(tmp_path / "causes.json")
    posterior = lp.load(tmp_path / "causes.json")
    assert list(posterior.mean().values()) == pytest.approx([3 / 228, 4 / 228], 1e-4)
    # A masked failure comes from each cause in proportion to its rate, and updates only their sum.
    masked = posterior.update([12.0], cause=[None])
    assert list(masked.mean().values()) == pytest.approx([8 / 7 * 3 / 240, 8 / 7 * 4 / 240], 1e-4)
    with pytest.raises(lp.InputError, match="the causes are a, b"):
        prior.update(rows, cause="mode")


def test_a_hurdle_regression_on_its_zeros_is_firths_logistic_regression():
    x = np.linspace(-1, 1, 40)
    y = np.where(np.random.default_rng(0).random(40) < 0.4 + 0.3 * x, 0, 1 + np.arange(40) % 4)
    model = lp.Regression("y ~ x", lp.hurdle("poisson"), predictors={"zero": "~ x"})
    ours = lp.loss_matching(model).update({"y": y, "x": x})
    alone = lp.loss_matching(lp.Regression("y ~ x", "bernoulli")).update({"y": y == 0, "x": x})
    assert_allclose(ours.marginal("zero_x").cdf(alone.marginal("x").ppf(LEVELS)), LEVELS, atol=0.02)


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("zero_inflated(poisson, zero=0.2)", lp.zero_inflated("poisson").given(zero=0.2)),
        ("hurdle(binomial(trials=9))", lp.hurdle(lp.family("binomial", trials=9))),
        ("cure(mixture(a=exponential, b=exponential))", lp.cure(TWO_RATES)),
        (
            "shifted(weibull(shape=(0.6, 9)), threshold=(-5, inf))",
            lp.shifted("weibull").given(shape=(0.6, 9), threshold=(-5, inf)),
        ),
    ],
)
def test_the_command_line_form(text, family):
    assert read_family(text) == family


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: lp.zero_inflated("normal"), "starts at 0"),
        (lambda: lp.zero_inflated("bernoulli"), "too few values"),
        (lambda: lp.cure("beta"), "no upper end"),
        (lambda: lp.shifted(lp.cure("weibull")), "inside it"),
        (lambda: lp.mixture({"a": "normal", "b": "weibull"}), "one support"),
        (lambda: lp.mixture(["normal", "normal"]), "Give each family a name"),
        (
            lambda: lp.compare(["exponential", lp.hurdle("exponential")], [0, 1, 3.5]),
            "both a hurdle",
        ),
        (lambda: lp.jeffreys(TWO_RATES), "improper"),
        (lambda: lp.Regression("y ~ (1 | g)", TWO_RATES), "no group effects"),
        (lambda: lp.loss_matching("weibull").update([1, 2], cause=["a", "b"]), "lp.competing"),
    ],
)
def test_refusals_name_the_cause(build, words):
    with pytest.raises(lp.InputError, match=words):
        build()


def test_a_mixture_is_improper_on_one_value():
    assert not lp.loss_matching(TWO_RATES).is_proper
    assert (
        not lp.loss_matching(lp.mixture(dict.fromkeys("ab", "normal"))).update([3.0] * 9).is_proper
    )
