"""The family fills in a partial belief, and adds nothing that the user or the model did not say."""

from math import inf

import numpy as np
import pytest
from belief_coverage import coverage
from catalogue_cases import FIRST_CASES
from prior_cases import HOURS, RUNNING
from scipy import integrate, optimize, stats
from shared_files import reference_cases

import lossprior as lp

HUGE = 1e6
CHIPS = ([0, 50, 100, 200], [3, 5, 2])
OWN = [
    lp.Family("rayleigh", "log(x/s**2) - x**2/(2*s**2)", {"s": (0, inf)}, (0, inf)),
    lp.Family(
        "gompertz",
        "log(a) + b*x - a/b*(exp(b*x) - 1)",
        {"a": (0, inf), "b": (0, inf)},
        (0, inf),
        cdf="1 - exp(-a/b*(exp(b*x) - 1))",
    ),
]
EVERY_FAMILY = [
    *(pytest.param(*case.values[:2], id=case.id) for case in FIRST_CASES),
    pytest.param(OWN[0], {"s": 3.0}, id="rayleigh"),
    pytest.param(OWN[1], {"a": 0.1, "b": 0.5}, id="gompertz"),
]


def notes(prior):
    return " ".join(prior.summary().attrs["notes"])


def settled(family, belief, rows=None):
    prior = lp.loss_matching(family, belief, HUGE)
    prior = prior if rows is None else prior.update(rows)
    is_inside = np.isfinite(list(prior.mode().values())).all()
    return family.at(**prior.mode() if is_inside else prior.quantile(0.5))


def random_member(family, values, rng):
    return family.at(**{name: value * rng.uniform(0.7, 1.4) for name, value in values.items()})


@pytest.mark.parametrize("case", reference_cases("partial-beliefs"))
def test_reference_posteriors(case):
    stated, expected = case["belief"], case["expected"]
    if "quantiles" in stated:
        belief = {float(level): value for level, value in stated["quantiles"].items()}
    else:
        belief = (lp.from_moments if "mean" in stated else lp.from_histogram)(**stated)
    prior = lp.loss_matching(case["family"], belief, case["c"])
    posterior = prior.update(case["data"], censored=case.get("censored"))
    for name, quantiles in expected["quantiles"].items():
        found = posterior.marginal(name).ppf(list(map(float, quantiles)))
        assert found == pytest.approx(list(quantiles.values()), rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("family", "values"), EVERY_FAMILY)
def test_true_quantiles_give_back_the_member(family, values, seed):
    rng = np.random.default_rng(seed)
    truth = random_member(family, values, rng)
    count, top = len(values) + seed % 2, rng.choice([0.3, 0.99])
    levels = top * (np.arange(count) + rng.uniform(0.1, 0.9, count)) / count
    found = settled(family, dict(zip(levels, truth.ppf(levels), strict=True)))
    if family.discrete:  # Many members have the same quantiles.
        assert found.ppf(levels).tolist() == truth.ppf(levels).tolist()
    else:
        everywhere = np.array([0.01, 0.25, 0.5, 0.75, 0.99])
        assert found.cdf(truth.ppf(everywhere)) == pytest.approx(everywhere, abs=2e-3)


@pytest.mark.parametrize(("family", "values"), EVERY_FAMILY)
def test_one_true_quantile_is_met_whatever_the_data(family, values):
    rng = np.random.default_rng(1)
    truth, level = random_member(family, values, rng), rng.uniform(0.1, 0.9)
    value, rows = truth.ppf(level), truth.rvs(40, rng)
    found = settled(family, {level: value}, rows)
    if family.discrete:
        assert found.cdf(value - 1) - 1e-3 < level < found.cdf(value) + 1e-3
    else:
        assert found.cdf(value) == pytest.approx(level, abs=1e-3)


@pytest.mark.parametrize(("family", "values"), EVERY_FAMILY)
def test_true_moments_and_chips_give_back_the_member(family, values):
    truth = random_member(family, values, np.random.default_rng(2))
    beliefs, at = [], truth.ppf([0.05, 0.5, 0.95])
    if len(values) <= 2 and np.isfinite(truth.var()) and not family.conditions:
        beliefs.append(lp.from_moments(truth.mean(), truth.std()))
    if not family.discrete:
        levels = np.array([1e-7, 0.1, 0.35, 0.7, 0.9, 1 - 1e-7])
        beliefs.append(lp.from_histogram(truth.ppf(levels), np.diff(levels)))
    for belief in beliefs:
        assert settled(family, belief).cdf(at) == pytest.approx(truth.cdf(at), abs=2e-3)


def test_the_completion_is_the_nearest_member_rescaled_in_each_cell():
    edges, masses = np.array(CHIPS[0]), np.array(CHIPS[1]) / 10

    def member(u):
        return stats.weibull_min(np.exp(u[0]), scale=np.exp(u[1]))

    best = optimize.minimize(
        lambda u: -masses @ np.log(np.diff(member(u).cdf(edges))), [0.5, 4], method="Nelder-Mead",
        options={"xatol": 1e-9, "fatol": 1e-14},
    )  # fmt: skip
    nearest, x = member(best.x), np.array([10, 70, 190])
    belief = lp.loss_matching("weibull", lp.from_histogram(*CHIPS), 4).belief
    density = masses * nearest.pdf(x) / np.diff(nearest.cdf(edges))
    assert belief.pdf(x) == pytest.approx(density, rel=1e-5)
    assert belief.cdf(edges) == pytest.approx([0, 0.3, 0.8, 1], abs=1e-12)
    mean = integrate.quad(lambda x: x * belief.pdf(x), 0, 200, points=[50, 100])[0]
    assert belief.mean() == pytest.approx(mean, rel=1e-8)


def test_one_quantile_is_censored_rows():
    found = lp.loss_matching("weibull", {0.1: 30}, 10).update(HOURS)
    rows = lp.loss_matching("weibull").update(stats.CensoredData(HOURS, left=[30], right=[30] * 9))
    for name in found.names:
        assert found.quantile([0.05, 0.95])[name] == pytest.approx(
            rows.quantile([0.05, 0.95])[name]
        )


def test_an_unfilled_belief_says_what_would_make_it_proper():
    with pytest.raises(lp.ImproperError, match=r"second quantile.*priors="):
        lp.loss_matching("weibull", {0.1: 30}, 500).summary()
    assert lp.loss_matching("weibull", {0.1: 30}, 5, priors={"shape": stats.gamma(9)}).is_proper
    with pytest.raises(lp.ImproperError, match=r"needs c = (\d+) or more") as refusal:
        lp.loss_matching("uniform", {0.1: 40, 0.9: 120}, 1).summary()
    least = int(str(refusal.value).split("needs c = ")[1].split()[0])
    proper = [
        lp.loss_matching("uniform", {0.1: 40, 0.9: 120}, c).is_proper for c in (least - 1, least)
    ]
    assert proper[1] and not proper[0]


def test_a_belief_that_agrees_with_heavily_censored_rows_leaves_their_best_fit():
    lives = stats.weibull_min(2, scale=1000).ppf((np.arange(400) + 0.5) / 400)
    rows = stats.CensoredData.right_censored(np.minimum(lives, 130), lives > 130)
    shape, _, scale = stats.weibull_min.fit(rows, floc=0)
    belief = {level: stats.weibull_min(shape, scale=scale).ppf(level) for level in (0.01, 0.1)}
    mode = lp.loss_matching("weibull", belief, 3, information=None).update(rows).mode()
    assert mode == pytest.approx({"shape": shape, "scale": scale}, rel=1e-3)


def test_a_true_belief_covers_a_fixed_truth():
    completed, fixed = (coverage("weibull 1%, 10%", 60, complete) for complete in (True, False))
    assert min(completed.values()) > 0.9
    assert fixed["shape"] < 0.2


def test_each_part_of_a_pool_is_completed_by_itself():
    first, second = stats.weibull_min(3, scale=50), stats.weibull_min(1, scale=90)
    stated = [{p: each.ppf(p) for p in (0.02, 0.1)} for each in (first, second)]
    belief, x = lp.loss_matching("weibull", lp.pool(stated, [1, 3]), 4).belief, [40, 150]
    assert belief.cdf(x) == pytest.approx(first.cdf(x) / 4 + 3 * second.cdf(x) / 4, rel=1e-6)


def test_regressions_and_second_levels_complete_by_their_own_family():
    truth, rows = stats.weibull_min(2, scale=100), {"y": HOURS, "x": [0, 1] * 5}
    belief, model = {p: truth.ppf(p) for p in (0.01, 0.1)}, lp.Regression("y ~ x", "weibull")
    mode = lp.loss_matching(model, belief, HUGE).update(rows).mode()
    assert mode == pytest.approx({"Intercept": np.log(100), "x": 0, "shape": 2}, abs=1e-3)
    one_pump = lp.loss_matching("gamma", {p: stats.gamma(3).ppf(p) for p in (0.05, 0.3)}, 1e4)
    counts = lp.Regression("y ~ (1 | pump)", "poisson")
    prior = lp.loss_matching(counts, effects={"pump": one_pump})
    found = prior.update({"y": [1, 5, 2], "pump": [0, 1, 2]}).quantile(0.5)
    assert found == pytest.approx({"pump_shape": 3, "pump_rate": 1}, rel=0.01)


def test_a_fixed_shape_can_be_declared():
    stated = lp.from_quantiles({0.1: 20, 0.9: 80}, complete=False)
    lognormal = stats.lognorm(np.log(2) / stats.norm.ppf(0.9), scale=40)
    found, expected = (lp.loss_matching("weibull", each, 5).mode() for each in (stated, lognormal))
    assert found == pytest.approx(expected, rel=1e-6)
    with pytest.raises(lp.InputError, match="quantile"):
        lp.from_quantiles({0.1: 20}, complete=False)


def test_moments_that_no_member_has_say_what_fills_them_in():
    assert "maximum entropy" in str(lp.loss_matching("student_t", lp.from_moments(5, 1), 3))


def test_a_belief_that_the_family_cannot_hold_is_pointed_out():
    assert "cannot hold" in notes(lp.loss_matching("exponential", {0.1: 40, 0.9: 120}, 3))
    assert "cannot hold" not in notes(lp.loss_matching("weibull", {0.1: 40, 0.9: 120}, 3))


def test_no_family_gains_in_a_comparison_from_a_statement_that_all_can_hold():
    families = ["weibull", "gamma", "lognormal", "loglogistic"]
    for belief in ({0.01: 10, 0.1: 32}, lp.from_moments(80, 30)):
        table = lp.compare(families, [70.0], belief, 1e5, penalty=None)
        assert table["loss"].to_numpy() == pytest.approx(0, abs=1e-4)


def test_a_comparison_charges_a_family_the_divergence_of_the_cells():
    masses = np.array([0.1, 0.8, 0.1])

    def divergence(mean):
        return masses @ np.log(masses / np.diff(stats.expon(scale=mean).cdf([0, 40, 120, inf])))

    least = optimize.minimize_scalar(divergence, bounds=(10, 500)).fun
    table = lp.compare(["exponential", "weibull"], [70.0], {0.1: 40, 0.9: 120}, 1e6, penalty=None)
    assert table["loss"]["exponential"] == pytest.approx(least, abs=1e-4)


@pytest.mark.parametrize("formula", [None, "y ~ 1"])
def test_one_quantile_is_checked_for_conflict_by_a_likelihood_ratio(formula):
    logs = np.log(HOURS)

    def loss(u, c):
        member = stats.norm(u[0], np.exp(u[1]))
        stated = 0.1 * member.logcdf(np.log(90) / 0.9) + 0.9 * member.logsf(np.log(90) / 0.9)
        return -member.logpdf(logs).sum() - c * stated

    pooled, alone = (optimize.minimize(loss, [4, 0], args=(c,)).fun for c in (20, 0))
    statistic = 2 * (pooled - alone - 20 * stats.entropy([0.1, 0.9]))
    model = lp.Regression(formula, "lognormal") if formula else "lognormal"
    prior, rows = lp.loss_matching(model, {0.1: 90 ** (1 / 0.9)}, 20), {"y": HOURS}
    assert lp.conflict(prior, rows) == pytest.approx(stats.chi2(1).sf(statistic), rel=1e-3)
    assert "strong conflict" in notes(prior.update(rows))


def test_a_belief_about_one_arm_can_be_compared_across_families():
    rows = {"y": HOURS, "arm": [0, 1] * 5, "running": RUNNING}
    models = [lp.Regression("y ~ arm", family) for family in ("lognormal", "weibull")]
    table = lp.compare(models, rows, {0.1: 30, 0.5: 60}, 5, where={"arm": [0]}, censored="running")
    assert np.isfinite(table["score"]).all()


def test_a_sharp_corner_is_a_mode():
    truth, c = stats.laplace(2, 1.5), 1000
    mode = lp.loss_matching("laplace", {p: truth.ppf(p) for p in (0.1, 0.6)}, c).mode()
    assert mode == pytest.approx({"loc": 2, "scale": 1.5}, abs=0.1 * 1.5 / np.sqrt(c))


def test_intervals_of_great_weight_are_not_called_improper():
    assert lp.loss_matching("uniform", {0.017: -1.066, 0.2626: 0.0886}, 1e7).is_proper
