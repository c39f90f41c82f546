import pickle
from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import lossprior as lp

LINE, HALF, WIDE = (-inf, inf), (0, inf), stats.norm(0, 5)
_RNG = np.random.default_rng(0)
X = _RNG.normal(size=20)
DATA = pd.DataFrame(
    {
        "x": X,
        "count": _RNG.poisson(np.exp(0.5 * X)),
        "sign": X > 0,
        "far": 500 + X + _RNG.normal(size=20),
    }
)


@pytest.mark.parametrize(
    ("outcome", "intercept", "slope"),
    [
        ("sign", WIDE, WIDE),
        ("sign", WIDE, stats.gamma(3)),
        ("count", WIDE, stats.uniform(1, 2)),
        ("count", lp.score_prior(LINE), lp.score_prior(LINE)),
        ("count", lp.score_prior(LINE, u0=0.01), lp.score_prior(LINE, shape="peak", reach=4)),
    ],
)
def test_against_a_direct_integral(outcome, intercept, slope):
    model = lp.Regression(f"{outcome} ~ x", "bernoulli" if outcome == "sign" else "poisson")
    posterior = pickle.loads(
        pickle.dumps(lp.prior(model, Intercept=intercept, x=slope).update(DATA))
    )
    a, b = np.linspace(-7, 7, 351)[:, None], np.arange(-3, 30, 0.02) + 0.01
    eta, y = a[..., None] + b[:, None] * X, DATA[outcome].to_numpy()
    partition = np.logaddexp(0, eta) if outcome == "sign" else np.exp(eta)
    weights = np.exp((y * eta - partition).sum(-1)) * intercept.pdf(a) * slope.pdf(b)
    weights /= weights.sum()
    for name, values in (("Intercept", a), ("x", b)):
        mean = (weights * values).sum()
        sd = np.sqrt((weights * (values - mean) ** 2).sum())
        assert posterior.mean()[name] == pytest.approx(mean, abs=0.02 * sd)
        assert posterior.std()[name] == pytest.approx(sd, rel=0.02)
    assert posterior.quantile(1e-6)["x"] >= slope.support()[0]
    assert posterior.sample(500, rng=0)["x"].min() >= slope.support()[0]
    rate = posterior.derive(lambda f: f.mean(), {"x": [0]})
    fitted = 1 / (1 + np.exp(-a)) if outcome == "sign" else np.exp(a)
    assert rate.ppf(0.5) == pytest.approx(
        fitted[weights.sum(1).cumsum().searchsorted(0.5), 0], 0.03
    )


def test_the_mode_under_laplace_priors_is_the_lasso():
    rng = np.random.default_rng(1)
    matrix = rng.normal(size=(40, 8)) + rng.normal(size=(40, 1))
    y = matrix[:, :2] @ [2, -1] + rng.normal(size=40)
    model = lp.Regression(None, lp.family("normal", sd=1))
    prior = lp.prior(model, {f"x{j}": stats.laplace(0, 0.1) for j in range(8)})
    split = np.hstack([matrix, -matrix])
    found = optimize.minimize(
        lambda b: (((split @ b - y) ** 2).sum() / 2 + 10 * b.sum(), split.T @ (split @ b - y) + 10),
        np.zeros(16),
        jac=True,
        bounds=[(0, None)] * 16,
        tol=1e-14,
    ).x
    mode = list(prior.update((matrix, y)).mode().values())
    assert mode == pytest.approx(found[:8] - found[8:], abs=1e-4)


def test_the_evidence_under_a_bounded_prior():
    model = lp.Regression("far ~ 1", lp.family("normal", sd=1))
    stated = stats.uniform(499, 1.2)
    found = lp.prior(model, Intercept=stated).update(DATA).log_evidence
    exact = lp.prior(lp.family("normal", sd=1), mean=stated).update(DATA["far"]).log_evidence
    assert found == pytest.approx(exact, abs=0.01)


def test_refusals():
    model, bounded = lp.Regression("far ~ x", "normal"), lp.score_prior(LINE, u0=0.01)
    with pytest.raises(lp.InputError, match="peaks at Intercept = "):
        lp.prior(model, Intercept=bounded, x=bounded, sd=lp.score_prior(HALF)).update(DATA)
    with pytest.raises(lp.InputError, match="Did you mean 'x'"):
        lp.prior(model, Intercept=WIDE, xx=WIDE, sd=stats.expon()).update(DATA)
    with pytest.raises(lp.InputError, match="one sample"):
        lp.reference(model)
    exact = lp.prior(model, Intercept=WIDE, x=WIDE, sd=stats.expon()).update(DATA.assign(far=2 * X))
    with pytest.raises(lp.ImproperError, match="exactly"):
        exact.mean()


def test_coverage_of_the_exact_t_intervals():
    prior = lp.loss_matching(lp.Regression("y ~ x", "normal"))
    table = lp.coverage(prior, {"Intercept": 1, "x": 2, "sd": 3}, DATA[["x"]], 300, level=0.5)
    assert (abs(table["coverage"] - 0.5) < 3.5 * table["error"]).all()


@pytest.mark.parametrize(
    ("slope", "exists"),
    [
        (stats.norm(0, 1), True),
        (stats.laplace(0, 0.2), True),
        (stats.laplace(0, 2), False),
        (stats.t(9), False),
    ],
)
def test_an_odds_ratio_of_separated_data_has_the_priors_moments(slope, exists):
    prior = lp.prior(lp.Regression("sign ~ x", "bernoulli"), Intercept=WIDE, x=slope)
    assert np.isfinite(prior.update(DATA).summary(exp=True).loc["x", "sd"]) == exists


def test_one_of_many_coefficients_beyond_its_support():
    rng = np.random.default_rng(2)
    matrix, noise = rng.normal(size=(100, 8)), rng.normal(size=100)
    stated = {f"x{j}": lp.score_prior(LINE, reach=5) for j in range(8)}
    prior = lp.prior(lp.Regression(None, lp.family("normal", sd=1)), stated)
    assert prior.update((matrix, noise)).is_proper
    fitted = np.linalg.lstsq(matrix, noise)[0][6]
    with pytest.warns(lp.LosspriorWarning, match="x6 = 4.95"):
        prior.update((matrix, noise + (4.95 - fitted) * matrix[:, 6]))
    with pytest.raises(lp.InputError, match="peaks at x6"):
        prior.update((matrix, noise - 9 * matrix[:, 6]))


def test_collinear_columns_rest_on_a_bounded_prior():
    bounded, model = lp.score_prior(LINE, reach=5), lp.Regression("count ~ 0 + x + z", "poisson")
    with pytest.warns(lp.LosspriorWarning, match="edge"):
        means = lp.prior(model, x=bounded, z=bounded).update(DATA.assign(z=X)).mean()
    assert means["x"] == pytest.approx(means["z"], abs=0.1)


EXPERTS = lp.pool([stats.norm(0.5, 0.1), stats.norm(4, 0.1)])


@pytest.mark.parametrize("slope", [EXPERTS, lp.from_histogram([0, 1, 3, 3.5, 5], [2, 0, 3, 1])])
def test_every_peak_of_a_stated_prior_is_found(slope):
    x, y = np.array([-0.4, 0.1, 0.3, 0.5]), np.array([-0.7, 0.9, 0.2, 1.4])
    model = lp.Regression("y ~ x", lp.family("normal", sd=1))
    posterior = lp.prior(model, x=slope, Intercept=stats.norm(0, 2)).update({"x": x, "y": y})
    grid = np.arange(-1, 6, 1e-3) + 5e-4
    likelihood = stats.multivariate_normal(cov=np.eye(4) + 4).pdf(y - grid[:, None] * x)
    masses = slope.pdf(grid) * likelihood * 1e-3
    assert posterior.log_evidence == pytest.approx(np.log(masses.sum()), abs=0.01)
    masses /= masses.sum()
    assert posterior.marginal("x").cdf(2) == pytest.approx(masses[grid < 2].sum(), abs=0.01)
    assert posterior.summary(exp=True)["mean"]["x"] == pytest.approx(masses @ np.exp(grid), 0.02)
    assert (posterior.sample(4000, 0)["x"] < 2).mean() == pytest.approx(
        masses @ (grid < 2), abs=0.03
    )


def test_thirty_cusped_priors_on_orthogonal_columns():
    """With a known sd the coefficients are then independent, so each is a sum on one line."""
    rng = np.random.default_rng(0)
    x = 6 * np.linalg.qr(rng.normal(size=(60, 30)))[0]
    y = x[:, :4] @ [1, -1, 0.5, 0.3] + rng.normal(size=60)
    priors = {f"x{j}": lp.score_prior((-np.inf, np.inf)) for j in range(30)}
    posterior = lp.prior(lp.Regression(None, lp.family("normal", sd=1)), priors).update((x, y))
    line = np.arange(-30_000, 30_001) / 10_000
    densities = np.exp(-18 * (line - (y @ x / 36)[:, None]) ** 2) / (1 + np.abs(line)) ** 2
    medians = line[(densities.cumsum(1) < densities.sum(1, keepdims=True) / 2).sum(1)]
    assert posterior.diagnostics["method"] == "importance sampling"
    assert list(posterior.quantile(0.5).values()) == pytest.approx(medians, abs=0.012)
    assert list(posterior.mode().values()) == pytest.approx(line[densities.argmax(1)], abs=2e-4)
