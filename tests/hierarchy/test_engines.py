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


@pytest.mark.parametrize("case", ["weibull", "slopes", "crossed"])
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
