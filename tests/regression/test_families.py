"""Each family's kernel against SciPy, and its posterior against other routes to it."""

from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lossprior as lp

expit, exp = special.expit, np.exp
# The family, its link, its own parameters' values, and SciPy's member at a linear predictor.
CASES = {
    "normal": ("normal", None, [1.3], lambda e, s: stats.norm(e, s)),
    "precision": ("normal_precision", None, [2.0], lambda e, t: stats.norm(e, t**-0.5)),
    "student_t": ("student_t", None, [4.0, 0.8], lambda e, df, s: stats.t(df, e, s)),
    "logit": ("bernoulli", "logit", [], lambda e: stats.bernoulli(expit(e))),
    "probit": ("bernoulli", "probit", [], lambda e: stats.bernoulli(special.ndtr(e))),
    "cloglog": ("bernoulli", "cloglog", [], lambda e: stats.bernoulli(1 - exp(-exp(e)))),
    "poisson": ("poisson", None, [], lambda e: stats.poisson(exp(e))),
    "negative_binomial": (
        "negative_binomial",
        None,
        [2.0],
        lambda e, r: stats.nbinom(r, r / (r + exp(e))),
    ),
    "gamma": ("gamma", None, [3.0], lambda e, a: stats.gamma(a, scale=exp(e) / a)),
    "beta": ("beta", None, [9.0], lambda e, k: stats.beta(k * expit(e), k * expit(-e))),
    "weibull": ("weibull", None, [1.7], lambda e, k: stats.weibull_min(k, scale=exp(e))),
    "lognormal": ("lognormal", None, [0.6], lambda e, s: stats.lognorm(s, scale=exp(e))),
    "loglogistic": ("loglogistic", None, [3.0], lambda e, k: stats.fisk(k, scale=exp(e))),
    "exponential": ("exponential", None, [], lambda e: stats.expon(scale=exp(e))),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def simulated(case, n=30):
    family, link, own, member = case
    x = np.linspace(-1, 2, n)
    y = member(0.3 + 0.5 * x, *own).rvs(random_state=1)
    return lp.Regression("y ~ x", family, link=link), pd.DataFrame({"x": x, "y": y})


def log_density(member, y):
    return member.logpmf(y) if hasattr(member.dist, "pmf") else member.logpdf(y)


def kernel_at(prior, values):
    return prior.log_kernel(dict(zip(prior.names, values, strict=True)))


@each_case
def test_the_likelihood_with_censoring_and_weights_is_scipys(case):
    model, data = simulated(case)
    member, weights = case[3](0.1 - 0.4 * data["x"], *case[2]), np.linspace(0.5, 2, 30)
    censored = (np.arange(30) % 4 == 0) & (case[0] != "bernoulli")
    flat = lp.loss_matching(model, information=None).update(
        data, censored=censored, weights=weights
    )
    expected = weights @ np.where(censored, member.logsf(data["y"]), log_density(member, data["y"]))
    assert kernel_at(flat, [0.1, -0.4, *case[2]]) == pytest.approx(expected, rel=1e-11)


@each_case
def test_jeffreys_factor_is_the_root_determinant_of_the_scores_variance(case):
    model, data = simulated(case, 5)
    x = data["x"].to_numpy()

    def expected(values):
        def at(shifted):
            return case[3](shifted[0] + shifted[1] * x, *shifted[2:])

        if hasattr(at(values).dist, "pmf"):
            y = np.arange(2.0 if case[0] == "bernoulli" else 90.0)[:, None]
            chances = at(values).pmf(y)
        else:
            z = np.linspace(-6.5, 6.5, 131)[:, None]
            y, chances = at(values).ppf(special.ndtr(z)), stats.norm.pdf(z) / 10 + 0 * x
        steps = 1e-5 * np.eye(len(values))
        scores = np.array(
            [log_density(at(values + h), y) - log_density(at(values - h), y) for h in steps]
        )
        return np.linalg.slogdet(np.einsum("iab,jab,ab->ij", scores, scores, chances))[1] / 2

    prior = lp.jeffreys(lp.Regression("y ~ x", case[0], link=case[1], design=data))
    assert model.family == prior.model.family
    first, second = np.array([0.3, 0.5, *case[2]]), np.array([-0.4, 0.1, *np.add(case[2], 1)])
    found = kernel_at(prior, first) - kernel_at(prior, second)
    assert found == pytest.approx(expected(first) - expected(second), abs=1e-6)


@each_case
def test_a_belief_adds_its_expected_log_density_at_each_row(case):
    model, data = simulated(case, 4)
    model = lp.Regression("y ~ x", case[0], link=case[1], design=data)
    belief = case[3](0.2, *case[2])

    def expected(values):
        members = (case[3](values[0] + values[1] * x, *values[2:]) for x in data["x"])
        if hasattr(belief.dist, "pmf"):
            y = np.arange(2.0 if case[0] == "bernoulli" else 90.0)
            chances = belief.pmf(y)
        else:
            z = np.linspace(-7, 7, 281)
            y, chances = belief.ppf(special.ndtr(z)), stats.norm.pdf(z) / 20
        return 3 * np.mean([chances @ log_density(each, y) for each in members])

    first, second = [0.3, 0.5, *case[2]], [-0.2, 0.1, *np.multiply(case[2], 0.8)]
    for stated in (belief, lambda frame: case[3](0.2 + 0 * frame["x"], *case[2])):
        prior = lp.loss_matching(model, stated, c=3, information=None)
        found = kernel_at(prior, first) - kernel_at(prior, second)
        assert found == pytest.approx(expected(first) - expected(second), abs=1e-4)


@each_case
def test_the_mode_is_a_maximum_of_the_kernel(case):
    model, data = simulated(case, 60)
    censored = (np.arange(60) % 5 == 0) & (case[0] != "bernoulli")
    posterior = lp.jeffreys(model).update(data, censored=censored)
    mode = np.array(list(posterior.mode().values()))
    slopes = [
        kernel_at(posterior, mode + h) - kernel_at(posterior, mode - h)
        for h in 1e-5 * np.eye(len(mode))
    ]
    assert np.abs(slopes).max() / 2e-5 < 1e-4


@pytest.mark.parametrize("name", ["probit", "poisson", "negative_binomial", "beta", "weibull"])
@pytest.mark.parametrize("n", [25, 400])
def test_draws_agree_with_quadrature(name, n):
    if n > 25 and CASES[name][2]:
        n = 150
    model, data = simulated(CASES[name], n)
    model = lp.Regression("y ~ 0 + x", model.family, link=model.link) if CASES[name][2] else model
    exact, drawn = (
        lp.loss_matching(model).update(data, method=m) for m in ("quadrature", "importance")
    )
    levels = [0.025, 0.5, 0.975]
    for parameter in exact.names:
        reached = exact.marginal(parameter).cdf(drawn.marginal(parameter).ppf(levels))
        errors = np.sqrt(np.multiply(levels, levels[::-1]) / 4000)
        assert (np.abs(reached - levels) < 2 * errors).all()
    assert drawn.logpdf(exact.quantile(0.5)) == pytest.approx(
        exact.logpdf(exact.quantile(0.5)), abs=0.01
    )


def test_the_corrected_normal_agrees_with_exact_cells():
    """Under Jeffreys's prior, each cell of a saturated Poisson model has a gamma posterior."""
    totals = np.array([400, 900, 550, 2000, 700])
    data = pd.DataFrame({"g": list("abcde"), "y": totals, "time": [2.0, 3, 1, 5, 4]})
    model = lp.Regression("y ~ 0 + g", "poisson", offset="log(time)")
    posterior = lp.jeffreys(model).update(data)
    assert posterior.diagnostics["method"].startswith("Laplace")
    exact = stats.loggamma(totals + 0.5, loc=-np.log(data["time"]))
    table, error = posterior.summary(), exact.std() / 4000**0.5
    assert (np.abs(table["mean"] - exact.mean()) < 2 * error).all()
    assert (np.abs(table["sd"] - exact.std()) < 1.5 * error).all()
    assert (np.abs(table["q2.5"] - exact.ppf(0.025)) < 4 * error).all()
    assert posterior.summary(exp=True)["mean"].tolist() == pytest.approx(
        list((totals + 0.5) / data["time"]), rel=5e-3
    )


@pytest.mark.parametrize("family", ["normal", "normal_precision", "lognormal"])
@pytest.mark.parametrize("information", ["independent", "det", None])
def test_the_closed_form_is_what_quadrature_finds(family, information):
    data = {"x": [1.0, 2, 3, 4, 5, 6], "y": [1.1, 2.5, 2.7, 4.9, 4.4, 7.0]}
    prior = lp.loss_matching(
        lp.Regression("y ~ 0 + x", family),
        stats.lognorm(0.5, scale=3),
        c=2,
        information=information,
    )
    closed, integrated = (
        prior.update(data, method=m, learning_rate=0.8) for m in (None, "quadrature")
    )
    assert closed.summary().to_numpy() == pytest.approx(integrated.summary().to_numpy(), rel=1e-5)
    assert closed.logpdf(closed.mode()) == pytest.approx(integrated.logpdf(closed.mode()), abs=1e-6)


def test_a_users_family_is_tied_by_naming_its_parameter():
    mine = lp.Family(
        "mine",
        "log(k) + (k - 1)*log(x) - k*log(s) - (x/s)**k",
        {"k": (0, inf), "s": (0, inf)},
        (0, inf),
    )
    model, data = simulated(CASES["weibull"], 12)
    built_in = lp.loss_matching(model).update(data).summary(exp=True)
    own = (
        lp.loss_matching(lp.Regression("y ~ x", mine, parameter="s")).update(data).summary(exp=True)
    )
    assert own.to_numpy() == pytest.approx(built_in.to_numpy(), rel=0.02, nan_ok=True)
    assert (
        not lp.loss_matching(lp.Regression("y ~ x", mine, parameter="s")).update(data[:2]).is_proper
    )


def test_truncation_divides_by_the_chance_of_being_seen():
    data = {"y": [12.0, 15, 20]}
    posterior = lp.jeffreys(lp.Regression("y ~ 1", "exponential")).update(data, truncated=(10, inf))
    assert posterior.derive(lambda f: 1 / f.mean()).mean() == pytest.approx(3 / 17, rel=5e-3)
    assert posterior.marginal("Intercept").median() == pytest.approx(
        -np.log(stats.gamma(3, scale=1 / 17).median())
    )
