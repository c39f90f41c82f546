"""Robust priors and a learnt c, against conjugate mixtures."""

import pickle

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import lossprior as lp

TRIALS = [1] * 9 + [0] * 11


def beta_mixture(shapes, weights, successes, failures):
    """Return the posterior weights, the parts and the evidence."""
    a, b = np.transpose(shapes)
    masses = weights * np.exp(special.betaln(a + successes, b + failures) - special.betaln(a, b))
    return masses / masses.sum(), stats.beta(a + successes, b + failures), masses.sum()


@pytest.mark.parametrize(
    ("prior", "vague"),
    [
        (lp.loss_matching("bernoulli", 0.2, 50), None),
        (lp.prior("bernoulli", p=stats.beta(10.5, 40.5)), lp.jeffreys("bernoulli")),
        (lp.jeffreys("bernoulli").update([1, 0], weights=[10, 40]), None),
    ],
)
def test_a_robust_beta(prior, vague):
    weights, parts, evidence = beta_mixture([(10.5, 40.5), (0.5, 0.5)], np.array([0.8, 0.2]), 9, 11)
    posterior = pickle.loads(pickle.dumps(prior.robust(0.2, vague).update(TRIALS[:7]))).update(
        TRIALS[7:]
    )
    marginal, close = posterior.marginal("p"), {"rel": 1e-5}
    assert posterior.weights == pytest.approx(weights, **close)
    assert posterior.log_evidence == pytest.approx(np.log(evidence), **close)
    assert marginal.mean() == pytest.approx(weights @ parts.mean(), **close)
    assert marginal.var() == pytest.approx(
        weights @ parts.moment(2) - marginal.mean() ** 2, **close
    )
    for q in (1e-4, 0.5, 0.975):
        assert weights @ parts.cdf(marginal.ppf(q)) == pytest.approx(q, rel=1e-4)
    assert posterior.logpdf(p=0.3) == pytest.approx(np.log(weights @ parts.pdf(0.3)), **close)
    grid = np.linspace(0.1, 0.7, 60_001)
    peak = grid[(parts.pdf(grid[:, None]) @ weights).argmax()]
    assert posterior.mode()["p"] == pytest.approx(peak, abs=2e-5)
    assert posterior.predictive().pmf(1) == pytest.approx(marginal.mean(), **close)
    assert posterior.predictive().ppf([0.2, 0.9]).tolist() == [0, 1]
    assert posterior.derive(lambda f: f.sf(0)).median() == pytest.approx(marginal.median(), **close)
    assert stats.kstest(posterior.sample(2000, rng=0)["p"], marginal.cdf).pvalue > 1e-3
    assert f"{weights[1]:.3g}" in repr(posterior.summary())


def test_the_vague_part_has_the_least_proper_c_and_its_tails():
    prior = lp.loss_matching("normal", stats.norm(0, 1), 30).robust(0.1)
    assert prior.diagnostics["c"] == [30, 2]
    assert np.isnan(prior.mean()["mean"])
    expected = 0.9 * stats.t.sf(2 * 29**0.5, 29) + 0.1 * stats.t.sf(2, 1)
    assert prior.marginal("mean").sf(2) == pytest.approx(expected, rel=1e-5)
    assert prior.marginal("mean").isf(expected) == pytest.approx(2, rel=1e-5)
    assert prior.update(np.linspace(4, 6, 10)).weights[1] > 0.999


def test_a_robust_regression_yields():
    model, data = lp.Regression("y ~ 1", "bernoulli"), {"y": TRIALS}
    weights, parts, _ = beta_mixture([(10.5, 40.5), (0.7, 1.3)], np.array([0.8, 0.2]), 9, 11)
    posterior = lp.loss_matching(model, 0.2, 50).robust(0.2).update(data)
    assert posterior.weights == pytest.approx(weights, abs=0.005)
    median = special.expit(posterior.quantile(0.5)["Intercept"])
    assert weights @ parts.cdf(median) == pytest.approx(0.5, abs=0.01)
    odds = posterior.summary(exp=True).loc["Intercept", "q50"]
    assert odds == pytest.approx(median / (1 - median))


def test_listed_values_of_c():
    weights, parts, _ = beta_mixture([(0.9, 2.1), (10.5, 40.5)], np.array([0.25, 0.75]), 9, 11)
    posterior = lp.loss_matching("bernoulli", 0.2, {2: 1, 50: 3}).update(TRIALS)
    assert posterior.learnt_c.pmf(2) == pytest.approx(weights[0], rel=1e-5)
    assert posterior.c == pytest.approx(20 + weights @ [2, 50], rel=1e-5)
    assert posterior.mean()["p"] == pytest.approx(weights @ parts.mean(), rel=1e-5)


@pytest.mark.parametrize("counts", [[2, 4, 3, 3], [40, 45, 38, 51]])
def test_a_continuous_c_includes_the_priors_normaliser(counts):
    worth, total = stats.lognorm(1, scale=5), sum(counts)

    def mass(c):
        a = 3 * c + 0.5
        logs = (
            special.gammaln(a + total)
            - special.gammaln(a)
            - special.gammaln(np.add(counts, 1)).sum()
        )
        return worth.pdf(c) * np.exp(logs + a * np.log(c) - (a + total) * np.log(c + 4))

    def integral(fn, top=8):
        return integrate.quad(
            lambda t: fn(np.exp(t)) * mass(np.exp(t)) * np.exp(t), -9, top, epsabs=0
        )[0]

    def cdf(rate):
        return integral(lambda c: stats.gamma.cdf(rate, 3 * c + 0.5 + total, scale=1 / (c + 4)))

    posterior, evidence = (
        lp.loss_matching("poisson", 3, worth).update(counts),
        integral(lambda c: 1),
    )
    assert posterior.log_evidence == pytest.approx(np.log(evidence), abs=2e-4)
    assert posterior.c - 4 == pytest.approx(integral(lambda c: c) / evidence, rel=1e-3)
    assert cdf(posterior.quantile(0.025)["rate"]) / evidence == pytest.approx(0.025, abs=1e-4)
    median = optimize.brentq(lambda t: integral(lambda c: 1, t) - evidence / 2, -8, 7)
    assert posterior.learnt_c.median() == pytest.approx(np.exp(median), rel=0.01)


@pytest.mark.parametrize(
    ("model", "tolerance"), [("normal", 1e-3), (lp.Regression("y ~ 1", "normal"), 0.02)]
)
def test_c_is_cut_to_where_the_prior_is_proper(model, tolerance):
    worth, y = stats.expon(scale=6), np.linspace(3, 7, 8)

    def log_normaliser(total, variance):
        shape = (total - 1) / 2
        logs = special.gammaln(shape) - shape * np.log(total * variance / 2)
        return logs - np.log(total) / 2 - total * np.log(2 * np.pi) / 2

    def mass(c):
        variance = (c + 8 * y.var() + c * 8 / (c + 8) * y.mean() ** 2) / (c + 8)
        return worth.pdf(c) * np.exp(log_normaliser(c + 8, variance) - log_normaliser(c, 1))

    evidence = integrate.quad(mass, 1, 100, epsabs=0)[0] / worth.sf(1)
    posterior = lp.loss_matching(model, stats.norm(), worth).update({"y": y})
    assert posterior.log_evidence == pytest.approx(np.log(evidence), abs=tolerance)


def test_the_checks_take_a_mixture():
    plain = lp.loss_matching("bernoulli", 0.2, 50)
    wary = plain.robust(0.2)
    assert lp.conflict(wary, TRIALS) == lp.conflict(plain, TRIALS)
    assert lp.sensitivity(wary, TRIALS, [50])["mean"][0] == wary.update(TRIALS).mean()["p"]
    posterior = wary.update(TRIALS)
    draws = posterior.bootstrap(4000, rng=0)["p"]
    assert draws.mean() == pytest.approx(posterior.belief.mean(), abs=4 * stats.sem(draws))


def test_bad_input_is_refused():
    prior = lp.loss_matching("normal", stats.norm(), 5)
    for weight in (1, -0.1, "0.2", np.nan):
        with pytest.raises(lp.InputError, match="weight"):
            prior.robust(weight)
    with pytest.raises(lp.ImproperError, match="proper prior"):
        lp.jeffreys("normal").robust(0.1)
    with pytest.raises(lp.InputError, match="before update"):
        prior.robust(0.1).update([1]).robust(0.1)
    with pytest.raises(lp.InputError, match="above 0"):
        lp.loss_matching("normal", stats.norm(), stats.norm(5, 1))
    with pytest.raises(lp.InputError, match="needs a belief"):
        lp.loss_matching("normal", c=stats.expon())
    with pytest.raises(lp.ImproperError, match="every c"):
        lp.loss_matching("normal", stats.norm(), stats.uniform(0, 0.9)).update([1, 2, 4]).summary()


def test_a_mostly_censored_study_can_be_borrowed_from():
    hours, censored = [30, 55, 80, 95] + [100] * 36, [0] * 4 + [1] * 36
    earlier = lp.loss_matching("weibull").update(hours, censored=censored)
    new = [5, 9, 12, 20, 31]
    # One row in ten is a failure, and a Weibull needs clearly more than one failure.
    parts = [lp.loss_matching("weibull", earlier.belief, c=c).update(new) for c in (40, 12)]
    weights = np.array([0.8, 0.2]) * np.exp([part.log_evidence for part in parts])
    assert earlier.robust(0.2).update(new).weights == pytest.approx(weights / weights.sum(), 1e-4)
    learning = lp.loss_matching("weibull", earlier.belief, c=stats.uniform(0, 40))
    assert 10 < learning.update(new).learnt_c.median() < 25


def over_excess(worth, edge, fn):
    """Return the mean of fn(c - edge), for c's distribution cut at the edge."""

    def term(t):
        return fn(np.exp(t)) * worth.pdf(edge + np.exp(t)) * np.exp(t)

    top = np.log(worth.isf(1e-13) - edge)
    return integrate.quad(term, -60, top, epsabs=0, epsrel=1e-8, limit=200)[0] / worth.sf(edge)


@pytest.mark.parametrize("worth", [stats.expon(scale=6), stats.uniform(0, 3)])
def test_a_learnt_c_keeps_the_tails_of_its_barely_proper_parts(worth):
    prior = lp.loss_matching("normal", stats.norm(), worth)
    for q in (0.025, 0.5, 0.975):
        mean, sd = prior.quantile(q).values()
        found = (
            over_excess(worth, 1, lambda d, x=mean: stats.t.cdf(x * d**0.5, d)),
            over_excess(worth, 1, lambda d, x=sd: stats.chi2.sf((1 + d) / x**2, d)),
        )
        assert found == pytest.approx([q, q], abs=2e-5)
    least = prior.marginal("sd").ppf(1e-6)
    found = over_excess(worth, 1, lambda d: stats.chi2.sf((1 + d) / least**2, d))
    assert found == pytest.approx(1e-6, rel=0.02)
    density = over_excess(worth, 1, lambda d: stats.t.pdf(50 * d**0.5, d) * d**0.5)
    assert prior.marginal("mean").pdf(50) == pytest.approx(density, rel=1e-3)
    levels = np.array([0.025, 0.5, 0.975])
    assert prior.learnt_c.isf(levels) == pytest.approx(worth.isf(levels * worth.sf(1)), rel=1e-4)
    for ask in (lambda d: d.isf(2e-4), lambda d: d.sf(1e200)):
        with pytest.raises(lp.ConvergenceError, match="too far"):
            ask(prior.marginal("sd"))


def test_a_learnt_c_that_crowds_toward_0():
    worth, y = stats.gamma(0.5, scale=4), [0.5, 1, 2]
    prior = lp.loss_matching("exponential", 1, worth)
    rate = prior.quantile(0.1)["rate"]
    assert over_excess(worth, 0, lambda c: special.gammainc(c, c * rate)) == pytest.approx(
        0.1, 1e-4
    )
    evidence = over_excess(
        worth, 0, lambda c: special.poch(c, 3) * (c / (c + 3.5)) ** c / (c + 3.5) ** 3
    )
    assert prior.update(y).log_evidence == pytest.approx(np.log(evidence), abs=1e-5)


def test_a_moment_that_every_part_has_can_be_infinite_over_c():
    # The rate has mean 1 and variance 1 / c.
    wild = lp.loss_matching("exponential", 1, stats.expon(scale=6)).summary()
    assert wild.loc["rate", "mean"] == pytest.approx(1, rel=1e-5)
    assert np.isnan(wild.loc["rate", "sd"])
    assert "lacks a moment" in repr(wild)
    tame = lp.loss_matching("exponential", 1, stats.lognorm(1, scale=5))
    assert tame.marginal("rate").var() == pytest.approx(np.exp(0.5) / 5, rel=1e-4)


def test_a_listed_c_whose_normaliser_overflows_is_refused():
    posterior = lp.loss_matching("normal", stats.norm(), {1.01: 1, 5: 1}).update([1, 2, 4])
    with pytest.raises(lp.ConvergenceError, match="only just proper"):
        posterior.summary()


@pytest.mark.parametrize("c", [1.5, 2])
def test_robust_says_when_there_is_nothing_vaguer(c):
    plain, y = lp.loss_matching("normal", stats.norm(), c), [4, 5, 7]
    with pytest.warns(UserWarning, match="leaves this prior as it is"):
        posterior = plain.robust(0.2).update(y)
    assert posterior.quantile(0.9) == pytest.approx(plain.update(y).quantile(0.9))
    assert "leaves this prior as it is" in repr(posterior.summary())


@pytest.mark.parametrize("y", [[], [1, 2, 4], [1e-3, 50, 4000]])
def test_a_weibulls_learnt_c_with_its_scale_integrated_out(y):
    worth, t = stats.expon(scale=6), np.linspace(-60, 8, 3401)
    posterior = lp.loss_matching("weibull", stats.weibull_min(2), worth).update(y)
    cut = np.log(posterior.quantile(0.025)["shape"])

    def log_integrals(c, y):
        """Over all log shapes, and over those below the cut; the far tail is exponential."""
        total, logs = c + len(y), np.log(y)
        u = np.array([t, t - t[-1] + cut])
        powers = np.exp(u) * logs[:, None, None]
        sums = special.logsumexp([np.log(c) + special.gammaln(1 + np.exp(u) / 2), *powers], 0)
        heights = (total - 1) * u + (np.exp(u) - 1) * (logs.sum() - c * np.euler_gamma / 2)
        heights += special.gammaln(total) - total * sums
        values = np.exp(heights - heights.max(1, keepdims=True))
        return heights.max(1) + np.log(integrate.simpson(values, x=u) + values[:, 0] / (total - 1))

    excess = np.exp(np.linspace(-16, 5, 85))
    found = [log_integrals(1 + d, y) - log_integrals(1 + d, [])[0] for d in excess]
    evidence, below = 0.25 * excess * worth.pdf(excess) @ np.exp(found)
    assert posterior.log_evidence == pytest.approx(np.log(evidence), abs=2e-5)
    assert below / evidence == pytest.approx(0.025, abs=2e-5)
