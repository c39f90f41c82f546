"""One-sample results against closed forms and one-dimensional integrals."""

from itertools import compress, pairwise

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import lossprior as lp

LEVELS = np.array([0.005, 0.025, 0.3, 0.5, 0.9, 0.975])
FIVE = np.array([0.8, 1.7, 2.2, 3.1, 3.9])


def assert_same(found, truth, spread=0.0):
    """Quantiles, probabilities, density and moments agree to 1e-6."""
    x = truth.ppf(LEVELS)
    assert_allclose(found.ppf(LEVELS), x, rtol=1e-6, atol=1e-6 * spread)
    assert_allclose(found.cdf(x), LEVELS, atol=1e-7)
    assert_allclose(found.sf(x), 1 - LEVELS, atol=1e-7)
    assert_allclose(found.pdf(x), truth.pdf(x), rtol=1e-5)
    moments = np.array([truth.mean(), truth.std()])
    expected = np.where(np.isfinite(moments), moments, np.nan)
    assert_allclose([found.mean(), found.std()], expected, rtol=1e-6, atol=1e-6 * spread)


@pytest.mark.parametrize("c", [1.2, 2, 2.3, 3.2, 7, 60, 1e6])
def test_normal_prior_is_student_t_however_heavy(c):
    prior = lp.loss_matching("normal_precision", stats.norm(4, 2), c)
    scale = 2 / np.sqrt(c - 1)
    assert_same(prior.marginal("mean"), stats.t(c - 1, 4, scale), scale)
    assert_same(prior.marginal("precision"), stats.gamma((c - 1) / 2, scale=2 / (4 * c)))


def test_mass_beyond_floating_point_is_never_cut_off_silently():
    with pytest.raises(lp.ConvergenceError):
        lp.loss_matching("normal", stats.norm(4, 2), 1.02).quantile(0.9)
    with pytest.raises(lp.ConvergenceError):
        lp.loss_matching("normal_precision", stats.norm(4, 2), 1.01).quantile(0.9)
    with pytest.raises(lp.ConvergenceError):
        lp.loss_matching("normal", stats.norm(4, 2), 1.06).marginal("sd").isf(1e-12)


@pytest.mark.filterwarnings("ignore:The .* could not be computed")
@pytest.mark.parametrize("margin", [0.005, 0.02, 0.03, 0.1])
def test_a_moment_that_only_just_exists_is_right_or_missing(margin):
    def normal(c):
        return lp.loss_matching("normal", stats.norm(), c + margin)

    exponential = lp.loss_matching("exponential", 2, 1 + margin)
    mean_sd = np.sqrt(1 + margin / 2) * special.gamma(margin / 2) / special.gamma(0.5 + margin / 2)
    for found, truth in [
        (normal(2).mean()["sd"], mean_sd),
        (normal(3).std()["mean"], margin**-0.5),
        (normal(3).predictive().var(), (4 + margin) / margin),
        (exponential.derive(lambda f: f.mean()).mean(), 2 + 2 / margin),
    ]:
        assert found == pytest.approx(truth, rel=1e-5) or (np.isnan(found) and margin < 0.1)


@pytest.mark.parametrize("seed", range(18))
def test_a_stated_prior_may_have_jumps_and_gaps(seed):
    rng = np.random.default_rng(seed)
    edges = rng.uniform(0.2, 2, 7).cumsum()
    counts = rng.uniform(0.01, 1, 6) * [1, *rng.choice([0, 1e-9, 1], 4), 1]
    bins = [stats.uniform(low, high - low) for low, high in pairwise(edges)]
    stated = [
        lp.from_histogram(edges, counts),
        stats.rv_histogram((counts, edges), density=False).freeze(),
        lp.pool(list(compress(bins, counts)), weights=counts[counts > 0] / counts.sum()),
    ][seed % 3]
    x = rng.poisson(rng.uniform(*edges[[0, -1]]), rng.choice([1, 3, 20]))
    masses = counts / np.diff(edges) * np.diff(stats.gamma(x.sum() + 1, 0, 1 / len(x)).cdf(edges))
    found = lp.prior("poisson", rate=stated).update(x).marginal("rate").cdf(edges[1:])
    assert_allclose(found, masses.cumsum() / masses.sum(), atol=1e-6)


@pytest.mark.parametrize("n", [2, 3, 4, 12, 3000])
def test_normal_predictive_is_student_t(n):
    x = np.random.default_rng(n).normal(5, 3, n)
    truth = stats.t(n - 1, x.mean(), x.std(ddof=1) * np.sqrt(1 + 1 / n))
    assert_same(lp.loss_matching("normal").update(x).predictive(), truth, 3)


@pytest.mark.parametrize("n", [3, 10, 200])
def test_a_normal_quantile_is_noncentral_t(n):
    x = np.random.default_rng(n).normal(5, 3, n)
    derived = lp.loss_matching("normal").update(x).derive(lambda f: f.ppf(0.9))
    truth = stats.nct(n - 1, stats.norm.ppf(0.9) * np.sqrt(n), x.mean(), x.std(ddof=1) / np.sqrt(n))
    assert_same(derived, truth, 1)


def test_a_quantity_that_turns_back():
    """The squared mean has two roots on every line, which meet at 0."""
    posterior = lp.loss_matching("normal").update(FIVE - 2)
    mean = stats.t(4, FIVE.mean() - 2, FIVE.std(ddof=1) / np.sqrt(5))
    roots = np.array([0.05, 0.4, 2.0])
    found = posterior.derive(lambda f: f.mean() ** 2).cdf(roots**2)
    assert_allclose(found, mean.cdf(roots) - mean.cdf(-roots), atol=1e-6)


def test_an_indicator_and_a_count_quantile_are_discrete():
    posterior = lp.jeffreys("poisson").update([3, 5, 4])
    rate = stats.gamma(12.5, scale=1 / 3)
    assert posterior.derive(lambda f: f.mean() > 5).mean() == pytest.approx(rate.sf(5), abs=1e-7)
    median = posterior.derive(lambda f: f.median())
    assert median.cdf(4) == pytest.approx(rate.cdf(special.gammainccinv(5, 0.5)), abs=1e-7)
    assert median.median() == 4


@pytest.mark.parametrize("c", [0.3, 4, 500])
def test_conjugate_families(c):
    bernoulli = lp.loss_matching("bernoulli", 0.2, c, information="sum")
    assert_same(bernoulli.marginal("p"), stats.beta(0.2 * c + 0.5, 0.8 * c + 0.5))
    poisson = lp.loss_matching("poisson", 3, c, information="sum")
    assert_same(poisson.marginal("rate"), stats.gamma(3 * c + 0.5, scale=1 / c))
    counts = np.arange(8)
    assert_allclose(
        poisson.predictive().pmf(counts), stats.nbinom(3 * c + 0.5, c / (c + 1)).pmf(counts), 1e-6
    )
    assert_allclose(
        poisson.predictive().ppf(LEVELS), stats.nbinom(3 * c + 0.5, c / (c + 1)).ppf(LEVELS)
    )
    exponential = lp.loss_matching("exponential", 200, c)
    assert_same(exponential.marginal("rate"), stats.gamma(c, scale=1 / (200 * c)))
    binomial = lp.loss_matching(lp.family("binomial", trials=10), 2, c).update([1, 4])
    assert_same(binomial.marginal("p"), stats.beta(2 * c + 5.5, 8 * c + 15.5))


def test_logpdf_and_evidence_are_normalised():
    prior = lp.loss_matching("poisson", 3, 2)
    posterior, rate = prior.update([1, 4, 2]), np.array([0.5, 2.0, 9.0])
    assert_allclose(
        posterior.logpdf(rate=rate), stats.gamma(13.5, scale=1 / 5).logpdf(rate), atol=1e-7
    )
    exact = special.gammaln(13.5) - 13.5 * np.log(5) - special.gammaln(6.5) + 6.5 * np.log(2)
    assert posterior.log_evidence == pytest.approx(exact - np.log(24 * 2), abs=1e-7)
    assert posterior.logpdf(rate=-1.0) == -np.inf
    with pytest.raises(lp.ImproperError, match="proper prior"):
        _ = lp.jeffreys("poisson").update([1, 4]).log_evidence


def test_the_papers_normal_and_gamma_priors():
    mean, precision = np.array([3.0, 5.5, 4.0]), np.array([0.2, 1.0, 7.0])
    found = lp.loss_matching("normal_precision", stats.norm(4, 2), 3, information="sum")
    paper = np.log(precision + 0.5 / precision**2) / 2 + 1.5 * np.log(precision)
    paper -= 1.5 * precision * ((mean - 4) ** 2 + 4)
    assert_allclose(np.diff(found.log_kernel(mean=mean, precision=precision)), np.diff(paper), 1e-9)

    a, b = np.array([0.5, 2.0, 9.0]), np.array([1.0, 0.3, 4.0])
    found = lp.loss_matching("gamma", stats.lognorm(0.5, scale=2), 3, information="sum")
    paper = np.log(special.polygamma(1, a) - 2 / b + a / b**2) / 2
    paper += 3 * (a * np.log(b) - special.gammaln(a) + a * np.log(2) - 2 * np.exp(0.125) * b)
    assert_allclose(np.diff(found.log_kernel(shape=a, rate=b)), np.diff(paper), 1e-9)


@pytest.mark.parametrize("gamma", [0, 0.25, 1])
def test_gamma_is_the_power_of_the_information(gamma):
    posterior = lp.loss_matching("poisson", gamma=gamma).update([3, 5])
    assert_same(posterior.marginal("rate"), stats.gamma(9 - gamma, scale=0.5))


@pytest.mark.parametrize(
    ("unit", "interval"), [(1, (1.03, 3.65)), (1e-3, (1.38, 3.30)), (1e3, (0.84, 3.84))]
)
def test_the_sum_of_the_information_depends_on_the_unit(unit, interval):
    posterior = lp.loss_matching("normal_precision", information="sum").update(FIVE * unit)
    assert np.divide(posterior.marginal("mean").interval(), unit) == pytest.approx(
        interval, abs=0.006
    )


def mixed_over_shape(log_weight, conditional_cdf):
    def integral(fn):
        def integrand(u):
            return np.exp(log_weight(np.exp(u)) - log_weight(1.0) + u) * fn(np.exp(u))

        return integrate.quad(integrand, -40, 5, points=[-10, -3, 0, 2], epsrel=1e-11, limit=300)[0]

    return integral(conditional_cdf) / integral(lambda shape: 1.0)


@pytest.mark.parametrize("n_events", [2, 3, 5])
def test_weibull_b10_life_under_heavy_censoring(n_events):
    """Given the shape k, scale**-k is a gamma variable, which leaves one integral."""
    x = np.concatenate([FIVE[:n_events], np.full(300, 4.0)]) / 4
    posterior = lp.loss_matching("weibull").update(x, event=np.arange(len(x)) < n_events)

    def log_weight(k):
        events = k * np.log(x[:n_events]).sum()
        return (n_events - 2) * np.log(k) + events - n_events * np.log((x**k).sum())

    for level, life in zip(
        LEVELS[1:-1], posterior.derive(lambda f: f.ppf(0.1)).ppf(LEVELS[1:-1]), strict=True
    ):

        def below(k, life=life):
            return special.gammaincc(n_events, -np.log(0.9) * ((x / life) ** k).sum())

        assert mixed_over_shape(log_weight, below) == pytest.approx(level, abs=2e-7)


@pytest.mark.parametrize("spread", [0.5, 1e-2, 1e-4])
def test_gamma_on_data_that_hardly_vary(spread):
    x = 1 + spread * np.array([-1.0, -0.3, 0.1, 0.2, 1.4, 0.7, -0.6])
    posterior = lp.loss_matching("gamma").update(x)
    with mpmath.workdps(40):
        total, log_total = mpmath.fsum(x), mpmath.fsum(map(mpmath.log, x))

        def weight(t):
            a = t / spread**2
            log = (
                mpmath.loggamma(7 * a)
                - 7 * mpmath.loggamma(a)
                + a * (log_total - 7 * mpmath.log(total))
            )
            return mpmath.exp(log) * mpmath.sqrt(mpmath.psi(1, a) - 1 / a)

        edges = [0, 0.3, 1, 3, 10, 60]
        mean = mpmath.quad(lambda t: t * weight(t), edges) / mpmath.quad(weight, edges) / spread**2
    assert posterior.mean() == pytest.approx(
        {"shape": float(mean), "rate": float(mean) / x.mean()}, 1e-6
    )


def test_huge_counts_keep_their_digits():
    counts = np.array([1_000_020_000, 999_990_000, 1_000_003_000])
    truth = stats.gamma(counts.sum() + 0.5, scale=1 / 3)
    found = lp.jeffreys("poisson").update(counts).marginal("rate")
    assert_allclose(found.ppf(LEVELS), truth.ppf(LEVELS), atol=1e-5 * truth.std())
    assert found.std() == pytest.approx(truth.std(), 1e-6)


def test_uniform_and_pareto_edges():
    uniform = lp.loss_matching(lp.family("uniform", low=0)).update(FIVE)
    assert_same(uniform.marginal("high"), stats.pareto(5, scale=3.9))
    assert np.isnan(uniform.mode()["high"])
    assert uniform.predictive().sf(3.9) == pytest.approx(1 / 6, abs=1e-7)
    both = lp.loss_matching("uniform").update(FIVE)
    assert_same(both.marginal("high"), stats.pareto(4, loc=0.8, scale=3.1))
    pareto = lp.loss_matching("pareto").update(FIVE)
    assert_same(pareto.marginal("shape"), stats.gamma(4, scale=1 / np.log(FIVE / 0.8).sum()))
    assert pareto.marginal("scale").support() == pytest.approx((0, 0.8))
    with pytest.raises(lp.InputError, match="independent"):
        lp.jeffreys("uniform")


@pytest.mark.parametrize("n", [3, 8, 400])
def test_laplace_location_between_its_corners(n):
    x = np.sort(np.random.default_rng(n).laplace(2, 1, n))
    posterior = lp.loss_matching("laplace").update(x)
    least = np.abs(x - np.median(x)).sum()

    def mass(low, high):
        return integrate.quad(
            lambda m: (np.abs(x - m).sum() / least) ** -n, low, high, epsrel=1e-11
        )[0]

    running = np.cumsum([mass(a, b) for a, b in zip([-np.inf, *x], [*x, np.inf], strict=True)])
    assert_allclose(posterior.marginal("loc").cdf(x), running[:-1] / running[-1], atol=1e-7)
    assert x[(n - 1) // 2] - 1e-6 <= posterior.mode()["loc"] <= x[n // 2] + 1e-6
    assert posterior.mode()["scale"] == pytest.approx(least / (n + 1), 1e-6)


def test_two_distant_peaks_are_both_found():
    x = [0.0, 0.3, -0.2, 0.1, 5000.0, 5000.2, 4999.9, 4999.7]
    posterior = lp.loss_matching(lp.family("cauchy", scale=1)).update(x)
    masses = [
        integrate.quad(
            lambda m: np.prod(stats.cauchy.pdf(x, m)) * 1e30, at - 99, at + 99, points=[at]
        )[0]
        for at in (0, 5000)
    ]
    assert posterior.marginal("loc").cdf(2500) == pytest.approx(masses[0] / sum(masses), abs=1e-6)


@pytest.mark.parametrize("family", ["logistic", "cauchy", "laplace"])
@pytest.mark.parametrize("scale", [3.0, 0.02])
def test_a_vague_belief_is_integrated_finely_for_a_narrow_member(family, scale):
    belief, prior = (
        stats.norm(1, 5),
        lp.loss_matching(family, stats.norm(1, 5), 2, information=None),
    )
    member = getattr(stats, family)(0.4, scale)
    log_density = (
        member.logpdf
        if family != "laplace"
        else lambda x: -abs(x - 0.4) / scale - np.log(2 * scale)
    )
    loss = integrate.quad(
        lambda x: log_density(x) * belief.pdf(x),
        -60,
        60,
        points=[0, 0.4, 1],
        epsrel=1e-12,
        limit=200,
    )
    assert prior.log_kernel(loc=0.4, scale=scale) == pytest.approx(2 * loss[0], rel=1e-8)


def plain_grid(posterior, box, size):
    """Return each parameter's mean and sd from a Gauss-Legendre grid on the log kernel."""
    z, weights = np.polynomial.legendre.leggauss(size)
    axes = np.meshgrid(
        *((a + b + (b - a) * z) / 2 for a, b in box.values()), indexing="ij", sparse=True
    )
    logs = posterior.log_kernel(dict(zip(box, axes, strict=True)))
    masses = np.exp(logs - logs.max()) * np.prod(np.meshgrid(*[weights] * len(box)), axis=0)
    masses /= masses.sum()
    means = {name: (masses * axis).sum() for name, axis in zip(box, axes, strict=True)}
    return means, {
        n: np.sqrt((masses * (a - means[n]) ** 2).sum()) for n, a in zip(box, axes, strict=True)
    }


@pytest.mark.parametrize(
    ("family", "truth", "box"),
    [
        ("gev", stats.genextreme(-0.1), {"loc": (-1, 1), "scale": (0.5, 2), "shape": (-0.4, 0.9)}),
        (
            lp.family("student_t", df=(1, 9)),
            stats.t(3),
            {"df": (1, 9), "loc": (-1, 1), "scale": (0.3, 2.2)},
        ),
        ("generalized_pareto", stats.genpareto(0.2), {"scale": (0.3, 3), "shape": (-0.3, 1)}),
    ],
)
def test_ranges_and_moving_supports_against_a_plain_grid(family, truth, box):
    posterior = lp.loss_matching(family).update(truth.ppf((np.arange(120) + 0.5) / 120))
    means, sds = plain_grid(posterior, box, 64 if len(box) == 3 else 300)
    assert posterior.mean() == pytest.approx(means, rel=1e-6, abs=2e-7)
    assert posterior.std() == pytest.approx(sds, rel=2e-6)


def test_draws_follow_the_marginals_and_the_seed():
    posterior = lp.loss_matching("gamma").update(FIVE)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    draws = posterior.sample(200_000, rng=3)
    for name, values in draws.items():
        found = (values[:, None] <= posterior.marginal(name).ppf(LEVELS)).mean(0)
        assert (np.abs(found - LEVELS) < 4.5 * np.sqrt(LEVELS * (1 - LEVELS) / 200_000)).all()
    ratio = posterior.derive(lambda f: f.mean()).ppf(0.3)
    assert (draws["shape"] / draws["rate"] < ratio).mean() == pytest.approx(0.3, abs=0.005)
    assert_allclose(posterior.sample(5, rng=1)["rate"], posterior.sample(5, rng=1)["rate"], 0)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    next_ones = posterior.predictive().rvs(20_000, rng=1)
    assert (next_ones < 2).mean() == pytest.approx(posterior.predictive().cdf(2), abs=0.016)


def test_far_tails_keep_their_relative_accuracy():
    posterior = lp.loss_matching("exponential").update([1, 2, 3])
    assert posterior.predictive().sf(6e6) == pytest.approx((6 / (6 + 6e6)) ** 3, rel=1e-6, abs=0)
    assert posterior.predictive().ppf(1e-12) == pytest.approx(2e-12, rel=1e-6, abs=0)
    truth, tails = stats.gamma(3, scale=1 / 6), np.array([1e-5, 1e-12])
    assert_allclose(posterior.marginal("rate").ppf(tails), truth.ppf(tails), 1e-6)
    assert_allclose(posterior.marginal("rate").sf(truth.isf(tails)), tails, 1e-5)
    mean = lp.loss_matching("normal").update(FIVE).marginal("mean")
    truth = stats.t(4, FIVE.mean(), FIVE.std(ddof=1) / np.sqrt(5))
    assert_allclose(mean.isf(tails), truth.isf(tails), 1e-6)


def test_a_quantity_that_sits_on_its_bounds():
    """The chance of passing a point is exactly 0 wherever the support ends before it."""
    x = np.array([0.2, 0.9, 0.4, 0.7, 0.5])
    posterior = lp.loss_matching(lp.family("uniform", low=0)).update(x)
    high, beyond = stats.pareto(5, scale=0.9), posterior.derive(lambda f: f.sf(1.0))
    assert beyond.cdf(0) == pytest.approx(high.cdf(1), abs=1e-6)
    assert_allclose(beyond.ppf(LEVELS), np.maximum(1 - 1 / high.ppf(LEVELS), 0), atol=1e-6)

    mean = stats.t(4, x.mean(), stats.sem(x))
    clipped = lp.loss_matching("normal").update(x).derive(lambda f: np.clip(f.mean(), 0.4, 0.6))
    assert_allclose(clipped.cdf([0.39, 0.4, 0.5, 0.6]), [0, *mean.cdf([0.4, 0.5]), 1], atol=1e-6)
    assert_allclose(clipped.ppf(LEVELS), np.clip(mean.ppf(LEVELS), 0.4, 0.6), atol=1e-6)


def test_a_flood_that_may_be_impossible():
    posterior = lp.loss_matching("gev").update(stats.genextreme(0.1).rvs(60, random_state=0))
    draws, chance = (
        posterior.model.at(**posterior.sample(40_000, 0)).sf(8),
        posterior.derive(lambda f: f.sf(8)),
    )
    assert chance.ppf(0.025) == 0
    assert chance.cdf(0) == pytest.approx((draws == 0).mean(), abs=0.01)
    assert (draws > chance.ppf(0.975)).mean() == pytest.approx(0.025, abs=0.003)
