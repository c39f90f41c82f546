import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lossprior as lp
from lossprior.beliefs.base import diverges
from lossprior.beliefs.convert import as_belief
from lossprior.beliefs.foreign import RELIABLE
from lossprior.numerics.distributions.support import Support

LINE, POSITIVE, UNIT = Support(), Support(0, np.inf), Support(0, 1)
COUNTS = Support(0, np.inf, discrete=True)


def by_nodes(belief, fn):
    points, weights = belief.nodes()
    atoms = belief.atoms()
    assert (weights > 0).all()
    assert weights.sum() + atoms.total == pytest.approx(1, abs=1e-12)
    return fn(points) @ weights + fn(atoms.low) @ atoms.weights


def is_infinite(belief, log_fn):
    return any(diverges(log_fn(tail.points), tail) for tail in belief.tails())


class OnlyTheBasics:
    """Has no isf or sf, so its far quantiles cannot be asked for."""

    def __init__(self, source):
        self.pdf, self.cdf, self.ppf = source.pdf, source.cdf, source.ppf


CASES = {
    "gamma log": (stats.gamma(3, scale=2), np.log, special.digamma(3) + np.log(2)),
    "gamma 0.3 log": (stats.gamma(0.3), np.log, special.digamma(0.3)),
    "gamma 0.05 square": (stats.gamma(0.05), np.square, 0.05 * 1.05),
    "gamma reciprocal": (stats.gamma(1.2), np.reciprocal, 5),
    "lognormal power": (stats.lognorm(1.5), lambda x: x**4, np.exp(18)),
    "pareto near its index": (stats.pareto(2.2), np.square, 11),
    "t near its index": (stats.t(2.4), np.square, 6),
    "fisk": (stats.fisk(2.5), np.square, 0.8 * np.pi / np.sin(0.8 * np.pi)),
    "beta": (stats.beta(2, 3), lambda x: np.log1p(-x), -1 / 3 - 1 / 4),
    "triangle": (stats.triang(0.3), np.square, (1 + 0.3 + 0.09) / 6),
    "offset": (stats.norm(1e9, 1.5), lambda x: 1 + (x - 1e9) ** 2 / 1e3, 1 + 2.25e-3),
    "new style": (stats.Normal(mu=1, sigma=2), np.exp, np.exp(3)),
    "truncated": (stats.truncate(stats.Normal(), lb=0), np.log, -(np.euler_gamma + np.log(2)) / 2),
    "basics": (OnlyTheBasics(stats.lomax(3)), np.square, 1),
    "poisson": (stats.poisson(2), np.square, 6),
    "large poisson": (stats.poisson(1e5), lambda x: (x - 1e5) ** 2, 1e5),
    "wide nbinom": (stats.nbinom(0.5, 1e-4), np.square, 0.5 * 0.9999e8 + (0.5 * 9999) ** 2),
    "zipf": (stats.zipf(3.2), np.square, special.zeta(1.2) / special.zeta(3.2)),
    "binomial": (stats.binom(10, 0.3), np.square, 11.1),
    "large binomial": (stats.binom(10**5, 0.999), lambda x: (1e5 - x) ** 2, 99.9 + 1e4),
    "new binomial": (stats.Binomial(n=10, p=0.3), np.square, 11.1),
    "listed": (stats.rv_discrete(values=([0.5, 1e6], [0.5, 0.5])), np.abs, 500000.25),
    "two-sided counts": (stats.skellam(3, 5), np.square, 12),
}


@pytest.mark.parametrize("name", CASES)
def test_nodes_and_expect_match_closed_forms(name):
    source, fn, truth = CASES[name]
    belief = as_belief(source, LINE)
    assert by_nodes(belief, fn) == pytest.approx(truth, rel=1e-9)
    assert belief.expect(fn) == pytest.approx(truth, rel=1e-9)
    assert len(belief.nodes()[0]) < (4000 if belief.discrete else 1000)


@pytest.mark.parametrize("name", sorted(RELIABLE))
@pytest.mark.parametrize("shape", [0.4, 2.0, 300.0])
def test_quantiles_that_go_unchecked_are_right(name, shape):
    family = getattr(stats, name)
    shape = {"lognorm": min(shape, 2.0), "chi2": 2 * shape}.get(name, shape)
    source = family(*[shape] * family.numargs)
    belief = as_belief(source, LINE)
    assert len(belief.nodes()[0]) <= 130
    lower, upper = belief.tails()
    assert np.log(source.cdf(lower.points)) == pytest.approx(lower.log_mass, rel=1e-5)
    assert np.log(source.sf(upper.points)) == pytest.approx(upper.log_mass, rel=1e-5)
    assert by_nodes(belief, lambda x: -np.maximum(source.logpdf(x), -750)) == pytest.approx(
        source.entropy(), rel=2e-8
    )


@pytest.mark.parametrize(
    ("source", "log_fn", "infinite"),
    [
        (stats.cauchy(), lambda x: np.log(abs(x)), True),
        (stats.cauchy(), lambda x: 0.99 * np.log(abs(x)), False),
        (stats.t(2), lambda x: 2 * np.log(abs(x)), True),
        (stats.t(2.01), lambda x: 2 * np.log(abs(x)), False),
        (stats.fisk(4, scale=9), lambda x: 4 * np.log(x), True),
        (stats.fisk(4, scale=9), lambda x: 3.99 * np.log(x), False),
        (stats.lognorm(1), lambda x: 200 * np.log(x), False),
        (stats.lognorm(0.2), lambda x: x / 10, True),
        (stats.expon(), lambda x: x, True),
        (stats.expon(), lambda x: 0.99 * x, False),
        (stats.expon(), lambda x: -np.log(x), True),
        (stats.truncnorm(-1, np.inf, 1), lambda x: -np.log(x), True),
        (stats.norm(), lambda x: 50 * x, False),
        (stats.uniform(), lambda x: -np.log1p(-x), True),
        (stats.zipf(3), lambda x: 2 * np.log(x), True),
        (stats.zipf(3.01), lambda x: 2 * np.log(x), False),
        (stats.geom(0.5), lambda x: x * np.log(2), True),
        (stats.geom(0.5), lambda x: x * np.log(1.98), False),
        (stats.poisson(3), lambda x: 2 * x, False),
        (OnlyTheBasics(stats.lomax(2)), lambda x: 2 * np.log(x), True),
    ],
)
def test_tails_tell_infinite_expectations(source, log_fn, infinite):
    assert is_infinite(as_belief(source, LINE), log_fn) == infinite


def test_missing_moments_are_nan_and_barely_finite_ones_are_right():
    assert np.isnan(as_belief(stats.cauchy(), LINE).expect())
    assert np.isnan(as_belief(stats.invweibull(0.7), LINE).mean())
    assert np.isnan(as_belief(stats.t(2), LINE).var())
    assert as_belief(stats.pareto(1.01), LINE).expect() == pytest.approx(101, rel=1e-8)
    assert as_belief(stats.zipf(2.01), LINE).expect() == pytest.approx(stats.zipf(2.01).mean())


def test_expect_takes_kinks_jumps_and_scalar_functions():
    normal = as_belief(stats.norm(), LINE)
    for edge in (0.003, 1.7, 9.0):
        assert normal.expect(lambda x, a=edge: x > a) == pytest.approx(special.ndtr(-edge), 1e-8, 0)
    assert normal.expect(lambda x: max(x, 0)) == pytest.approx((2 * np.pi) ** -0.5, rel=1e-9)
    assert normal.expect(math.cos) == pytest.approx(np.exp(-0.5), rel=1e-9)
    wide = stats.nbinom(2, 1e-4)
    assert as_belief(wide, COUNTS).expect(lambda x: x > 31234) == pytest.approx(
        wide.sf(31234), 1e-8
    )


@pytest.mark.parametrize(
    ("value", "support", "message"),
    [
        (stats.norm(9, 3), POSITIVE, r"0\.135% of its mass outside.*truncated"),
        (stats.norm(100, 1), POSITIVE, "about 1e-2174"),
        (stats.gamma(2), COUNTS, "continuous"),
        (stats.poisson(2), Support(1, np.inf, True), r"13\.5%"),
        (stats.poisson(2), Support(0, 1, True), r"59\.4%"),
        ([1, 2.5], COUNTS, r"2\.5.*50%"),
        (stats.beta(2, 0.1), UNIT, "closer to it than a float"),
        (stats.norm(0, -1), LINE, "invalid parameters"),
        (stats.norm(np.nan, 1), LINE, "invalid parameters"),
        (stats.norm(0, np.inf), LINE, "invalid parameters|quantiles are NaN"),
        (stats.Normal(mu=0, sigma=-1), LINE, "invalid parameters"),
        (stats.poisson(-1), COUNTS, "invalid parameters"),
        (stats.norm([0, 1]), LINE, "array of distributions"),
        (stats.gamma, LINE, "no parameter values"),
        (stats.poisson(2, loc=0.5), COUNTS, "whole numbers"),
        ("normal", LINE, "A belief is"),
        (pd.Series(range(9)).quantile([0.1, 0.9]), LINE, "to_dict"),
        ([], LINE, "empty"),
        ([1, np.inf], LINE, "position 1"),
        ([[1, 2], [3, 4]], LINE, "flat"),
        ([stats.norm(), stats.norm()], LINE, "lp.pool"),
    ],
)
def test_refusals(value, support, message):
    with pytest.raises(lp.InputError, match=message):
        as_belief(value, support)


def test_a_truncated_normal_whose_end_misses_zero_by_rounding_is_accepted():
    source = stats.truncnorm(-0.7 / 0.3, np.inf, 0.7, 0.3)
    assert source.support()[0] < 0
    belief = as_belief(source, POSITIVE)
    assert by_nodes(belief, np.log) == pytest.approx(source.expect(np.log, lb=0), rel=1e-8)
    with pytest.raises(lp.InputError, match="mass outside"):
        as_belief(stats.uniform(-1e-20, 1), POSITIVE)


def test_far_quantiles_of_counts():
    belief = as_belief(stats.poisson(3), COUNTS)
    far = belief.isf(1e-30)
    assert stats.poisson(3).sf(far) <= 1e-30 < stats.poisson(3).sf(far - 1)


def test_a_wrapped_belief_describes_itself_and_pickles():
    belief = as_belief(stats.lognorm(0.6, scale=70), POSITIVE)
    belief.nodes()
    copy = pickle.loads(pickle.dumps(belief))
    assert copy.describe() == "lognorm(0.6, scale=70)"
    assert copy.median() == pytest.approx(70)


@pytest.mark.peers
def test_preliz():
    import preliz as pz

    gamma = as_belief(pz.Gamma(3, 2), POSITIVE)
    assert by_nodes(gamma, np.log) == pytest.approx(special.digamma(3) - np.log(2), rel=1e-8)
    assert by_nodes(as_belief(pz.Pareto(3, 1), POSITIVE), np.square) == pytest.approx(3, rel=1e-7)
    assert by_nodes(as_belief(pz.Poisson(2), COUNTS), np.square) == pytest.approx(6, rel=1e-9)
    assert gamma.describe() == "Gamma(alpha=3, beta=2)"
    for bad in (pz.Gamma(), pz.Normal(0, -1), pz.Normal(0, 1)):
        with pytest.raises(lp.InputError):
            as_belief(bad, POSITIVE)


@pytest.mark.parametrize(
    "source",
    [stats.norminvgauss(1.25, 0.5), stats.argus(1), stats.foldnorm(2), stats.geninvgauss(2.3, 1.5)],
)
def test_a_distribution_with_no_quantile_function_is_read_from_its_density(source, monkeypatch):
    asked, search = [], source.dist._ppf_single
    monkeypatch.setattr(
        source.dist, "_ppfvec", np.vectorize(lambda *a: asked.append(1) or search(*a), otypes="d")
    )
    belief = as_belief(source, LINE)
    mean, variance = source.stats()
    assert belief.expect() == pytest.approx(mean, rel=1e-9)
    assert belief.expect(lambda x: (x - mean) ** 2) == pytest.approx(variance, rel=1e-9)
    assert belief.expect(lambda x: x < mean) == pytest.approx(source.cdf(mean), rel=1e-7)
    assert len(asked) < 10


def test_a_density_with_a_jump_and_a_gap():
    class Blocks(stats.rv_continuous):
        def _pdf(self, x):
            return 0.7 * (x < 1) + 0.3 * (x > 2)

        def _cdf(self, x):
            return 0.7 * np.minimum(x, 1) + 0.3 * np.maximum(x - 2, 0)

    assert as_belief(Blocks(a=0, b=3)(), LINE).expect() == pytest.approx(1.1, rel=1e-6)


@pytest.mark.parametrize("n", [5, 30])
def test_a_predictive_serves_as_a_belief(n):
    x = stats.norm(70, 10).ppf((np.arange(n) + 0.5) / n)
    predictive = lp.loss_matching("normal").update(x).predictive()
    exact = stats.t(n - 1, 70, x.std(ddof=1) * (1 + 1 / n) ** 0.5)
    for family in ("normal", "logistic"):
        found, expected = (
            lp.loss_matching(family, b, 5).quantile(0.9) for b in (predictive, exact)
        )
        assert found == pytest.approx(expected, rel=1e-5)


def test_a_predictive_of_counts_serves_as_a_belief():
    belief = as_belief(lp.jeffreys("poisson").update([3, 8, 4]).predictive(), LINE)
    assert belief.expect(np.log1p) == pytest.approx(stats.nbinom(15.5, 0.75).expect(np.log1p), 1e-7)


@pytest.mark.parametrize(
    ("family", "x"), [("normal", [1, 2, 4]), ("weibull", [20, 45, 60, 70, 90, 130])]
)
def test_a_predictive_with_too_heavy_a_tail_is_refused(family, x):
    with pytest.raises(lp.InputError, match="too heavy"):
        lp.loss_matching(family, lp.loss_matching(family).update(x).predictive(), 5)
