"""Many coefficients, several peaks, and the shortcut to Firth's estimate."""

import gc
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import lossprior as lp
from lossprior.inference.regression.firth import firth_mode
from lossprior.inference.regression.wide import WideKernel

ERROR = 4000**-0.5


@pytest.mark.parametrize(("c", "each"), [(0, 10), (20, 10), (0, 20)])
def test_a_factor_with_many_levels_is_that_many_beta_cells(c, each):
    rng, size = np.random.default_rng(1), 40
    X = np.repeat(np.eye(size), each, axis=0)
    y = rng.random(len(X)) < X @ rng.uniform(0.1, 0.7, size)
    X[:, 0] = 1
    posterior = lp.loss_matching(lp.Regression(None, "bernoulli"), 0.2, c=c).update((X, y))
    successes = y.reshape(size, each).sum(1)
    a, b = 0.5 + 0.2 * c / size + successes, 0.5 + 0.8 * c / size + each - successes
    means = special.digamma(a) - special.digamma(b)
    variances = special.polygamma(1, a) + special.polygamma(1, b)
    means[1:], sds = means[1:] - means[0], np.sqrt(variances + np.sign(range(size)) * variances[0])
    assert posterior.internals.solution.target.kernel.layout.is_sparse == (each == 20)
    assert posterior.diagnostics["ess"] >= 4000 and (each == 20 or not successes.all())
    assert np.abs((list(posterior.mean().values()) - means) / sds).max() < 4 * ERROR
    assert list(posterior.std().values()) == pytest.approx(sds, rel=5 * ERROR)


@pytest.mark.parametrize("family", ["bernoulli", "beta"])
@pytest.mark.parametrize("terms", ["I(x + 1e4) + level", "0 + level + x", "bs(x, df=24)"])
def test_keeping_the_zeros_changes_no_number(family, terms):
    rng = np.random.default_rng(4)
    rows = {"x": rng.random(900), "level": rng.integers(24, size=900).astype(str)}
    rows["y"] = rng.beta(2, 3, 900).round(0 if family == "bernoulli" else 9)
    prior = lp.loss_matching(lp.Regression(f"y ~ {terms}", family))
    kept = prior.update(rows)
    mode, solution = kept.mode(), kept.internals.solution.target
    # Turned, the same columns have no zeros. The prior and the likelihood are as they were.
    matrix = kept.internals.construction.encoded[0].predictors.matrix
    sizes, size = np.abs(matrix).max(0), matrix.shape[1]
    turn = np.linalg.qr(rng.normal(size=(size, size)))[0] / sizes[:, None]
    dense = lp.loss_matching(lp.Regression(None, family)).update((matrix @ turn, rows["y"]))
    turned = list(dense.mode().values())
    found = [*turn @ turned[:size], *turned[size:]]
    assert found == pytest.approx(list(mode.values()), rel=1e-5, abs=1e-5)
    assert solution.kernel.layout.is_sparse
    assert not dense.internals.solution.target.kernel.layout.is_sparse
    points = solution.peak.point + rng.normal(size=(40, len(mode))) @ solution.laplace.root.T
    values = solution.kernel.stated(points)
    theirs = [*np.linalg.solve(turn, values[:size]), *values[size:]]
    gaps = kept.log_kernel(dict(zip(mode, values, strict=True)))
    gaps -= dense.log_kernel(dict(zip(dense.names, theirs, strict=True)))
    assert gaps == pytest.approx(np.log(sizes).sum(), abs=1e-7)
    if family == "bernoulli":
        for each in (solution, dense.internals.solution.target):
            kernel, point = each.kernel, each.peak.point + each.laplace.root.sum(1) / 2
            (value,), (gradient,) = WideKernel(kernel, point, each.laplace.root, True)(point[None])
            assert np.isfinite(value) and gradient == pytest.approx(kernel.local(point, False)[1])


@pytest.mark.parametrize("seed", range(4))
def test_a_thousand_rows_need_few_draws_and_predict_as_all_would(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(1000), rng.normal(size=(1000, 9))])
    data = X, rng.random(1000) < special.expit(X @ rng.normal(size=10) * 0.6)
    prior = lp.jeffreys(lp.Regression(None, "bernoulli"))
    quick, full = prior.update(data), prior.update(data, method="importance")
    assert quick.diagnostics["n_draws"] <= 1024
    ours, theirs = (each.derive(lambda f: f.mean(), X[:5]) for each in (quick, full))
    assert (np.abs(ours.mean() - theirs.mean()) < 2 * ERROR * theirs.std()).all()
    assert theirs.cdf(ours.ppf(0.975)) == pytest.approx(0.975, abs=3 * 0.156 * ERROR)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_a_few_draws_predict_as_all_do_where_the_posterior_is_narrow(family):
    rng = np.random.default_rng(5)
    x = rng.normal(size=300)
    y = rng.poisson(np.exp(1 + x / 2)) if family == "poisson" else rng.gamma(3, np.exp(x / 2))
    posterior = lp.loss_matching(lp.Regression("y ~ x", family)).update(
        {"x": x, "y": y}, method="importance"
    )
    few = posterior.predictive({"x": [0, 1.5, 12]})
    every = replace(few, settled=False)
    assert few.settled.tolist() == [True, True, False]
    at = every.ppf([[0.001], [0.1], [0.9], [0.999]])
    assert few.cdf(at) == pytest.approx(every.cdf(at), rel=5e-3)
    assert few.sf(at) == pytest.approx(every.sf(at), rel=5e-3)
    if family == "gamma":
        assert few.cdf(few.ppf(0.1)) == pytest.approx(0.1, rel=1e-8)


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "negative_binomial", "weibull"])
def test_the_stand_in_is_close_and_has_its_own_gradient(family):
    rng = np.random.default_rng(2)
    X = np.column_stack([np.ones(400), rng.normal(size=(400, 11))])
    y = rng.poisson(rng.gamma(2, np.exp(X[:, 1] / 2)))
    y = {"bernoulli": y > 1, "weibull": y + 0.5}.get(family, y)
    solution = (
        lp.loss_matching(lp.Regression(None, family)).update((X, y)).internals.solution.target
    )
    peak, root = solution.laplace
    points = peak + rng.normal(size=(50, len(peak))) @ root.T
    wide, move = WideKernel(solution.kernel, peak, root), 0.02 * root.sum(1)
    values, gradients = wide(points)
    assert (values - solution.kernel.log_density(points, False)).std() < 0.15
    rises = (wide(points + move)[0] - wide(points - move)[0]) / 2
    assert gradients @ move == pytest.approx(rises, abs=1e-3)


@pytest.mark.parametrize("n_outliers", [5, 7, 10])
def test_outliers_with_extreme_predictors_make_a_second_peak(n_outliers):
    rng = np.random.default_rng(3)
    x = np.append(rng.normal(size=20), rng.normal(12, 0.3, n_outliers))
    y = np.where(x < 8, x, -x) + rng.normal(0, 0.35, len(x))
    model = lp.Regression("y ~ x", lp.family("student_t", df=2))
    slope = lp.loss_matching(model).update({"x": x, "y": y}).marginal("x")
    a, b = np.meshgrid(np.linspace(-3, 3, 121), np.linspace(-2, 2, 401), indexing="ij")
    squares = (y - a[..., None] - b[..., None] * x) ** 2
    scales = np.geomspace(0.1, 8, 30)
    logs = [-1.5 * np.log1p(squares / 2 / s**2).sum(-1) - len(x) * np.log(s) for s in scales]
    masses = special.softmax(logs).sum((0, 1))
    assert slope.sf(0.005) == pytest.approx(masses[201:].sum(), abs=2 * ERROR)
    assert slope.mean() == pytest.approx(masses @ b[0], abs=0.03)


def test_two_peaks_of_equal_mass_are_both_found():
    x = np.repeat(np.linspace(1, 3, 20), 2)
    y = (3 * x + np.repeat(stats.norm.rvs(0, 0.05, 20, random_state=1), 2)) * np.tile([1, -1], 20)
    model = lp.Regression("y ~ 0 + x", lp.family("cauchy", scale=0.1))
    slope = lp.loss_matching(model).update({"x": x, "y": y}).marginal("x")
    assert slope.sf(2) == pytest.approx(0.5, abs=2 * ERROR)
    assert slope.cdf(-2) == pytest.approx(0.5, abs=2 * ERROR)


@pytest.mark.parametrize("seed", range(12))
def test_the_shortcut_to_firths_estimate_agrees_with_the_kernel_or_gives_up(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(300), rng.standard_t(2 + seed, size=(300, 4))])
    X[:, 2] += 10.0 ** (seed - 4)
    y = rng.random(300) < special.expit(X[:, 1] * (1 + seed % 3) - seed % 4)
    weights = rng.uniform(0.5, 2, 300) if seed % 2 else None
    posterior = lp.jeffreys(lp.Regression(None, "bernoulli")).update((X, y), weights=weights)
    solution = posterior.internals.solution.target
    careful = solution.kernel.stated(solution.peak.point)
    assert list(posterior.mode().values()) == pytest.approx(careful, rel=1e-6, abs=1e-6)
    assert seed > 0 or firth_mode(posterior.internals.construction) is not None


def test_a_determinant_that_would_take_hours_is_refused():
    X, y = np.random.default_rng(6).normal(size=(56_000, 600)), np.arange(56_000) % 2
    target = lp.jeffreys(lp.Regression(None, "bernoulli")).update((X, y)).internals.engine.target
    with pytest.raises(lp.InputError, match="600 coefficients on 56,000 rows"):
        target.objection("importance", False)


def test_a_predictive_outlives_its_posterior():
    data = {"x": [0, 1, 2, 3, 4, 5], "y": [0, 2, 1, 4, 3, 9]}
    prior = lp.jeffreys(lp.Regression("y ~ x", "poisson"))
    kept, orphan = prior.update(data), prior.update(data).predictive({"x": [2]})
    gc.collect()
    assert orphan.mean() == pytest.approx(kept.predictive({"x": [2]}).mean())
