"""Propriety and missing moments, against rules that were worked out by hand for each family."""

import numpy as np
import pytest
from scipy import stats

import lossprior as lp
from lossprior.numerics.tails.across import ridge_ends

POSITIVE_BELIEF = stats.lognorm(0.5, scale=3)
REAL_BELIEF = stats.norm(4, 2)
FIVE = [0.8, 1.7, 2.2, 3.1, 3.9]


def worth(family, information, total):
    """A prior whose only weight is a belief, so that any N can be had."""
    belief = REAL_BELIEF if lp.family(family).support.low < 0 else POSITIVE_BELIEF
    if family == "beta":
        belief = stats.beta(2, 3)
    return lp.loss_matching(family, belief, total, information=information)


def orders(prior):
    """The number of moments, up to two, that the tails allow each parameter."""
    existence = prior.internals.engine.target.existence
    return {name: existence.moments(j)[0] for j, name in enumerate(prior.names)}


LOCATION_SCALE = ["normal", "lognormal", "logistic", "laplace", "gumbel"]
THRESHOLDS = [
    *(
        (family, information, least)
        for family in LOCATION_SCALE
        for information, least in [("independent", 1), ("det", 0), ("sum", 1), (None, 2)]
    ),
    ("normal_precision", "independent", 1),
    ("normal_precision", "det", 0),
    ("normal_precision", "sum", 1),
    ("normal_precision", None, 0),
    *(
        (family, "independent", 1)
        for family in ("gamma", "inverse_gamma", "weibull", "loglogistic")
    ),
    ("gamma", "det", 0.5),
    ("gamma", "sum", 0),
    ("gamma", None, 0),
    ("weibull", "det", 0),
    ("loglogistic", "det", 0),
    ("exponential", "independent", 0),
    ("beta", "independent", 0),
]


@pytest.mark.parametrize(("family", "information", "least"), THRESHOLDS)
def test_proper_exactly_above_the_threshold(family, information, least):
    assert worth(family, information, least + 0.02).is_proper is not False
    assert worth(family, information, least + 0.2).is_proper is True
    assert worth(family, information, least + 6).is_proper is True
    if least:
        assert worth(family, information, least).is_proper is False
        assert worth(family, information, least - 0.02).is_proper is False
    elif (family, information) != ("normal_precision", None):
        assert worth(family, information, 0).is_proper is False


@pytest.mark.parametrize("family", ["weibull", "loglogistic"])
@pytest.mark.parametrize("information", ["sum", None])
@pytest.mark.parametrize("n", [5, 300, 20_000])
def test_weibull_is_never_proper_without_the_default(family, information, n):
    data = np.random.default_rng(n).weibull(2, n)
    posterior = lp.loss_matching(family, information=information).update(data)
    assert posterior.is_proper is False
    with pytest.raises(lp.ImproperError, match="independent"):
        posterior.mean()


@pytest.mark.parametrize("family", LOCATION_SCALE)
@pytest.mark.parametrize(("total", "order"), [(2, 0), (2.05, 1), (3, 1), (3.05, 2), (40, 2)])
def test_location_scale_moments_stop_at_the_degrees_of_freedom(family, total, order):
    assert set(orders(worth(family, "independent", total)).values()) == {order}


@pytest.mark.parametrize("n", [3, 20, 400, 50_000])
@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("weibull", {"shape": 2, "scale": 0}),
        ("loglogistic", {"shape": 2, "scale": 0}),
        ("gamma", {"shape": 2, "rate": 2}),
        ("inverse_gamma", {"shape": 2, "scale": 2}),
        ("inverse_gaussian", {"mean": 0, "shape": 2}),
        ("pareto", {"shape": 2, "scale": 2}),
        ("negative_binomial", {"mean": 0, "size": 0}),
    ],
)
def test_moments_that_no_amount_of_data_changes(family, expected, n):
    data = np.random.default_rng(n).gamma(2, 4, n)
    posterior = lp.loss_matching(family).update(np.ceil(data) if "binomial" in family else data)
    assert posterior.is_proper is True
    assert orders(posterior) == expected


@pytest.mark.parametrize("n", [6, 30, 3000])
@pytest.mark.parametrize(
    ("family", "fn", "order"),
    [
        ("weibull", lambda f: f.ppf(0.1), 0),
        ("weibull", lambda f: f.mean(), 0),
        ("weibull", lambda f: np.log(f.parameters["scale"]), 2),
        ("weibull", lambda f: f.sf(3), 2),
        ("weibull", lambda f: f.parameters["shape"] ** 3, 2),
        ("lognormal", lambda f: f.median(), 0),
        ("lognormal", lambda f: np.log(f.median()), 2),
        ("gamma", lambda f: f.mean(), 0),
        ("gamma", lambda f: 1 / f.parameters["rate"], 0),
        ("gamma", lambda f: f.std() / f.mean(), None),
        ("normal", lambda f: f.ppf(0.9), 2),
        ("normal", lambda f: f.std() / f.mean(), 0),
        ("normal", lambda f: np.exp(f.mean()), 0),
        ("exponential", lambda f: f.mean(), 2),
        ("exponential", lambda f: np.exp(f.mean()), 0),
        ("pareto", lambda f: f.mean(), 0),
    ],
)
def test_moments_of_derived_quantities(family, fn, order, n):
    posterior = lp.loss_matching(family).update(np.random.default_rng(n).gamma(3, 1, n))
    derived = posterior.derive(fn)
    if order is not None:
        assert derived.order == order
    assert np.isfinite([derived.mean(), derived.std()]).sum() == derived.order


def test_log_scale_moments_stop_at_n_minus_one():
    def order(n):
        posterior = lp.loss_matching("weibull").update(FIVE[:n])
        return posterior.derive(lambda f: np.log(f.parameters["scale"])).order

    assert [order(n) for n in (2, 3, 4)] == [0, 1, 2]


@pytest.mark.parametrize(
    "family",
    [
        *LOCATION_SCALE,
        *("gamma", "inverse_gamma", "weibull", "loglogistic", "inverse_gaussian", "pareto"),
        *("uniform", "cauchy", "student_t", "gev", "beta"),
    ],
)
@pytest.mark.parametrize("value", [0.7, 7e-5])
def test_tied_data_are_improper(family, value):
    posterior = lp.loss_matching(family).update([value] * 4)
    assert posterior.is_proper is False
    with pytest.raises(lp.ImproperError, match="no spread"):
        posterior.summary()


@pytest.mark.parametrize("family", ["exponential", "generalized_pareto", "poisson", "geometric"])
def test_ties_are_harmless_where_the_family_cannot_shrink(family):
    assert lp.loss_matching(family).update([7] * 4).is_proper is True


@pytest.mark.parametrize("family", ["cauchy", "student_t"])
@pytest.mark.parametrize(
    ("tied", "others", "proper"), [(3, 2, False), (3, 3, True), (31, 30, False), (30, 30, True)]
)
def test_heavy_tailed_families_bear_ties_up_to_half(family, tied, others, proper):
    data = [2.0] * tied + list(np.random.default_rng(1).normal(5, 1, others))
    assert lp.loss_matching(family).update(data).is_proper is proper


def test_student_t_without_a_floor_on_df():
    free = lp.family("student_t", df=(0, np.inf))
    assert lp.loss_matching(free).update(FIVE).is_proper is not False
    assert lp.loss_matching(free).update([*FIVE, 2.2]).is_proper is False
    assert lp.jeffreys(free).update(FIVE).is_proper is False


def test_student_t_df_has_no_mean_and_needs_the_information():
    data = np.random.default_rng(0).standard_t(3, 60)
    assert orders(lp.loss_matching("student_t").update(data)) == {"df": 0, "loc": 2, "scale": 2}
    for information in ("sum", None):
        assert (
            lp.loss_matching("student_t", information=information).update(data).is_proper is False
        )


def test_gev_ties_at_the_minimum_are_checked_against_the_shape_range():
    rest = [2.3, 3.1, 4.7]
    assert lp.loss_matching("gev").update([1, 1, 1, *rest]).is_proper is True
    assert lp.loss_matching("gev").update([1, 1, 1, 1, *rest]).is_proper is False
    wide = lp.family("gev", shape=(-0.5, 3.5))
    assert lp.loss_matching(wide).update([1, 1, *rest]).is_proper is False
    assert lp.jeffreys(lp.family("gev", shape=(-0.5, np.inf))).update(FIVE).is_proper is False


def test_generalized_pareto_zeros():
    assert lp.loss_matching("generalized_pareto").update([0, 1.2, 2.5]).is_proper is True
    assert lp.loss_matching("generalized_pareto").update([0, 0, 1.2, 2.5]).is_proper is False


def test_negative_binomial_needs_half_a_positive_count():
    prior = lp.jeffreys("negative_binomial")
    assert prior.update([0, 0, 0]).is_proper is False
    assert prior.update([0, 3], weights=[5, 0.48]).is_proper is False
    assert prior.update([0, 3], weights=[5, 0.52]).is_proper is not False
    assert prior.update([0, 3], weights=[5, 0.7]).is_proper is True


@pytest.mark.parametrize("family", ["weibull", "gamma", "lognormal", "normal"])
def test_censored_rows_do_not_count_toward_n(family):
    prior = lp.loss_matching(family)
    assert prior.update([1, 2, 3], censored=[0, 1, 1]).is_proper is False
    assert prior.update([1, 2, 3], censored=[0, 0, 1]).is_proper is True
    assert prior.update([1, 3, 3], censored=[1, 0, 0]).is_proper is False
    assert prior.update([2, 2, 3], censored=[0, 0, 1]).is_proper is True
    for c, proper in ((1, False), (1.1, True)):
        with pytest.warns(lp.LosspriorWarning, match="rests on the belief"):
            posterior = worth(family, "independent", c).update([5, 5], censored=[1, 1])
        assert posterior.is_proper is proper


@pytest.mark.parametrize("family", ["weibull", "lognormal", "normal", "gamma"])
def test_intervals_that_share_a_point_are_like_ties(family):
    prior = lp.loss_matching(family)
    assert prior.update(stats.CensoredData(interval=[[1, 4], [2, 5], [3, 6]])).is_proper is False
    assert prior.update(stats.CensoredData(interval=[[1, 2], [2, 5], [3, 6]])).is_proper is True


@pytest.mark.parametrize("family", ["normal", "lognormal", "weibull"])
def test_truncation_needs_a_belief(family):
    """Without one, a ridge runs off to the exponential or Pareto that any far tail looks like."""
    data = 10 + np.random.default_rng(0).gamma(3, 1, 40)
    posterior = lp.loss_matching(family).update(data, truncated=(10, np.inf))
    assert posterior.is_proper is False
    with pytest.raises(lp.ImproperError, match="Truncated"):
        posterior.mean()
    assert worth(family, "independent", 2).update(data, truncated=(10, np.inf)).is_proper is True


def test_intervals_leave_a_proper_student_prior_proper():
    prior = lp.loss_matching("student_t", stats.norm(), c=4)
    assert prior.update(stats.CensoredData(interval=[[-2.56, 2.56]] * 12)).is_proper
    far = lp.family("student_t").at(df=1e26, loc=0, scale=1).logsf(50)
    assert far == pytest.approx(stats.norm.logsf(50), abs=1e-5)


def test_the_exponentiated_weibull_is_proper():
    """Given a, log x is a location-scale family, whose evidence is bounded as a runs to either end.

    The default prior of log a falls as a^½ below and as (log a)^-2 above, so its integral ends.
    """
    density = "log(a*k/s) + (k-1)*log(x/s) - (x/s)**k + (a-1)*log(1 - exp(-(x/s)**k))"
    family = lp.Family("ew", density, dict.fromkeys("aks", (0, np.inf)), (0, np.inf))
    lives = stats.exponweib(2, 1.5).rvs(60, random_state=0)
    assert lp.loss_matching(family).update(lives).is_proper


@pytest.mark.parametrize(("power", "ends"), [(-2, True), (-1, False), (0, False)])
@np.errstate(all="ignore")
def test_a_slanting_ridge_ends_by_its_power_whatever_fades_on_the_way(power, ends):
    def log_density(distance, other, inner):
        across = (other + np.log(distance)) ** 2 + (inner - np.exp(-other)) ** 2
        return power * np.log(distance) + 900 / distance - 50 * across

    assert ridge_ends(log_density) == ends
