"""The two engines against each other, lme4's fits, and simulation-based calibration."""

import numpy as np
import pytest
from hierarchy_coverage import simulate
from scipy import stats
from shared_files import data_set, reference_cases

import lossprior as lp


def assert_agree(first, second):
    """Each is worth 4,000 draws, so a median's or a mean's standard error is 0.02 sd or less."""
    for one, other in ((first.summary(), second.summary()), (first.effects(), second.effects())):
        width = (one["q97.5"] - one["q2.5"]).to_numpy() / 4
        assert np.abs(one["q50"] - other["q50"]).to_numpy() / width == pytest.approx(0, abs=0.09)
        assert (other["q97.5"] - other["q2.5"]).to_numpy() / 4 == pytest.approx(width, rel=0.1)


@pytest.mark.parametrize("case", ["weibull", "normal, slopes", "crossed"])
def test_gibbs_agrees_with_the_default(case):
    model, rows, _ = simulate(case.replace("crossed", "poisson"), np.random.default_rng(4))
    if case == "crossed":
        model = lp.Regression("y ~ (1 | group) + (1 | day)", "poisson")
        rows["day"] = np.arange(80) % 10
        rows["y"] = np.random.default_rng(0).binomial(rows["y"], 0.1 + rows["day"] / 10)
    prior = lp.loss_matching(model)
    gibbs = prior.update(rows, censored="open", method="gibbs")
    assert gibbs.diagnostics["r_hat"] < 1.01
    assert gibbs.diagnostics["ess"] >= 4000
    assert_agree(prior.update(rows, censored="open"), gibbs)


def counts():
    rng, group = np.random.default_rng(7), np.arange(24) % 6
    return {"y": rng.poisson(np.exp(rng.normal(1, 0.7, 6))[group]), "g": group}


@pytest.mark.parametrize(
    ("method", "name"),
    [("hmc", "Hamiltonian Monte Carlo"), pytest.param("nuts", "NUTS", marks=pytest.mark.peers)],
)
def test_chains_agree_with_importance_sampling(method, name):
    prior = lp.loss_matching(lp.Regression("y ~ (1 | g)", "poisson"))
    default, chains = (prior.update(counts(), method=m) for m in ("importance", method))
    assert default.diagnostics["method"] == "importance sampling"
    assert chains.diagnostics["method"] == name
    assert_agree(default, chains)


def test_diagnostics_say_why_earlier_methods_declined():
    posterior = lp.loss_matching(lp.Regression("y ~ (1 | g)", "normal")).update(counts())
    assert list(posterior.diagnostics["declined"]) == ["nested Laplace", "polynomial", "Laplace"]


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_groups_that_are_alike_count_as_often_as_they_occur(family):
    rng, group = np.random.default_rng(8), np.arange(900) % 300
    y, x = rng.integers(2, size=900), rng.integers(2, size=900)
    prior = lp.loss_matching(lp.Regression("y ~ x + (1 | g)", family))
    posterior, values = prior.update({"y": y, "x": x, "g": group}), {"x": 0.4, "g_sd": 0.8}
    shifts = np.linspace(-7, 7, 281)
    eta = 0.2 + 0.4 * x[:, None] + shifts
    rows = y[:, None] * eta - (np.exp(eta) if family == "poisson" else np.logaddexp(0, eta))
    groups = np.exp(rows.reshape(3, 300, -1).sum(0)) @ stats.norm(0, 0.8).pdf(shifts) * 0.05
    before = lp.Prior.holding(posterior.internals.before_data)
    found = posterior.log_kernel(values, Intercept=0.2) - before.log_kernel(values, Intercept=0.2)
    assert found == pytest.approx(np.log(groups).sum(), abs=1e-5)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_rows_that_are_alike_change_no_prior(family):
    """A predictor that differs in its twelfth digit makes every row a kind of its own."""
    rng, levels = np.random.default_rng(8), {"y": 3, "x": 3, "t": 2, "g": 9}
    rows = {name: rng.integers(k, size=4000) for name, k in levels.items()}
    trials = "3 + t" if family == "binomial" else None
    model = lp.Regression("y ~ x + (1 + x | g)", family, offset="t / 2", trials=trials)
    found, kinds = [], []
    for x in (rows["x"], rows["x"] + 1e-11 * rng.random(4000)):
        before = lp.loss_matching(model).update(rows | {"x": x}).internals.before_data
        kinds.append(before.construction.kernel.first.n_kinds)
        at = dict.fromkeys(before.construction.names, np.array([0.2, 0.7]))
        found.append(lp.Prior.holding(before).log_kernel(at))
    assert kinds[0] == 6 and kinds[1] > 1000
    assert np.isfinite(found).all() and found[0] == pytest.approx(found[1], abs=1e-9)


def test_a_proper_student_prior_on_the_effects_stays_proper():
    second = lp.loss_matching("student_t", stats.norm(0, 1), c=4)
    rows = {"y": np.random.default_rng(9).normal(size=60), "g": np.arange(60) % 15}
    prior = lp.loss_matching(lp.Regression("y ~ (1 | g)", "normal"), effects={"g": second})
    assert second.is_proper and prior.update(rows).is_proper


def test_coverage_draws_fresh_effects_for_each_data_set():
    """With a known se and balanced groups, the intercept's interval is about Student's."""
    prior = lp.loss_matching(lp.Regression("y ~ (1 | g)", "normal", se=1))
    rows = {"g": np.arange(120) // 4}
    table = lp.coverage(prior, {"Intercept": 3, "g_sd": 2}, rows, 100, level=0.8)
    assert table["coverage"].to_numpy() == pytest.approx(0.8, abs=0.13)
    width = 2 * stats.t(29).ppf(0.9) * (4.25 / 30) ** 0.5
    assert table.loc["Intercept", "width"] == pytest.approx(width, rel=0.06)
    with pytest.raises(lp.InputError, match="g_sd lies in"):
        lp.coverage(prior, {"Intercept": 3, "g_sd": -1}, rows)


@pytest.mark.parametrize(
    "family",
    [
        "lognormal",
        "normal_precision",
        "exponential",
        "gamma",
        "inverse_gamma",
        "inverse_gaussian",
        "loglogistic",
        "beta",
        "logistic",
        "laplace",
        "gumbel",
        "cauchy",
        "student_t",
        "geometric",
        "negative_binomial",
    ],
)
def test_every_familys_effects_are_integrated_out(family):
    rng, group = np.random.default_rng(5), np.arange(12) % 3
    y = (
        rng.integers(0, 6, 12) + (family == "geometric")
        if lp.family(family).discrete
        else rng.uniform(0.1, 0.9, 12)
    )
    posterior = lp.loss_matching(lp.Regression("y ~ (1 | g)", family)).update({"y": y, "g": group})
    values = dict.fromkeys(posterior.names, 2.0) | {"Intercept": 0.2, "g_sd": 0.8}
    plain = lp.loss_matching(lp.Regression("y ~ 1", family), information=None)
    shifts, wanted = np.linspace(-6, 6, 6001), 0.0
    own = {name: values[name] for name in posterior.names[1:-1]}
    for g in range(3):
        rows = plain.update({"y": y[group == g]}).log_kernel(Intercept=0.2 + shifts, **own)
        wanted += np.log(np.exp(rows) @ stats.norm(0, 0.8).pdf(shifts) * 0.002)
    found = posterior.log_kernel(values) - lp.Prior.holding(
        posterior.internals.before_data
    ).log_kernel(values)
    assert found == pytest.approx(wanted, abs=1e-3 if family == "laplace" else 1e-6)


@pytest.mark.parametrize(
    "case", reference_cases("real-data", lambda c: "|" in c.get("formula", ""))
)
def test_lme4s_estimates_lie_well_inside_the_posterior(case):
    family = case["family"].replace("gaussian", "normal")
    model = lp.Regression(case["formula"], family, trials=case.get("trials"))
    posterior, expected = lp.loss_matching(model).update(data_set(case["data"])), case["expected"]
    group = model.group_terms[0].grouping
    sds = {f"{group}_{k}_sd".replace("_Intercept", ""): v for k, v in expected["group_sd"].items()}
    for name, value in (expected["params"] | sds).items():
        assert 0.3 < posterior.marginal(name).cdf(value) < 0.7, name
    if "loglik" in expected:
        at = expected["params"] | sds
        found = posterior.log_kernel(at) - lp.Prior.holding(
            posterior.internals.before_data
        ).log_kernel(at)
        assert found == pytest.approx(expected["loglik"], abs=1e-6)


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_calibration(family):
    """With parameters drawn from the prior, the posterior's cdf at them is uniform."""
    rng, group, ranks = np.random.default_rng(6), np.arange(120) // 4, []
    second = lp.loss_matching("normal", stats.norm(1, 0.8), c=8)
    model = lp.Regression("y ~ (1 | g)", family, se=1 if family == "normal" else None)
    prior, truths = lp.loss_matching(model, effects={"g": second}), second.sample(100, rng)
    for mean, sd in zip(*truths.values(), strict=True):
        eta = rng.normal(mean, sd, 30)[group]
        posterior = prior.update(
            {"y": rng.normal(eta) if family == "normal" else rng.poisson(np.exp(eta)), "g": group}
        )
        ranks.append(
            [posterior.marginal("Intercept").cdf(mean), posterior.marginal("g_sd").cdf(sd)]
        )
    assert (stats.kstest(ranks, "uniform").pvalue > 1e-3).all()
