import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import lossprior as lp
from lossprior.beliefs.convert import as_belief
from lossprior.numerics.distributions.support import Support

LINE, POSITIVE, UNIT = Support(), Support(0, np.inf), Support(0, 1)
COUNTS = Support(0, np.inf, discrete=True)
LIFE = {0.05: 20, 0.5: 70, 0.95: 160}
TIGHT = {0.1: 10, 0.5: 40, 0.55: 40.5, 0.9: 200}


def measure(belief):
    points, weights = belief.nodes()
    return np.append(points, belief.atoms().low), np.append(weights, belief.atoms().weights)


@pytest.mark.parametrize("support", [LINE, POSITIVE, Support(0, 500), Support(-np.inf, 500)])
@pytest.mark.parametrize("quantiles", [LIFE, TIGHT])
def test_quantiles_are_met_by_a_density_that_the_nodes_integrate(quantiles, support):
    belief = as_belief(quantiles, support)
    levels, values = list(quantiles), list(quantiles.values())
    assert belief.ppf(levels).tolist() == values
    assert belief.cdf(values) == pytest.approx(levels, rel=1e-12)
    assert belief.pdf(np.linspace(-50, 600, 5000)).min() >= 0
    assert belief.pdf(np.array(values) - 1e-10) == pytest.approx(belief.pdf(values), rel=1e-5)
    edges = [support.low, *values, support.high]
    truth = sum(
        integrate.quad(lambda x: x * x * belief.pdf(x), *edges[i : i + 2], epsrel=1e-11)[0]
        for i in range(len(edges) - 1)
    )
    points, weights = belief.nodes()
    assert points**2 @ weights == pytest.approx(truth, rel=1e-9)
    assert support.low < points.min() and points.max() < support.high


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(1, 999), min_size=2, max_size=8, unique=True),
    st.lists(st.floats(1e-3, 1), min_size=8, max_size=8),
    st.sampled_from([1e-12, 1.0, 1e12]),
)
def test_any_rising_quantiles_give_an_invertible_cdf(levels, gaps, unit):
    quantiles = dict(zip(np.sort(levels) / 1000, unit * np.cumsum(gaps), strict=False))
    belief = lp.from_quantiles(quantiles)
    q = np.linspace(0.001, 0.999, 200)
    assert belief.cdf(belief.ppf(q)) == pytest.approx(q, abs=1e-9)
    assert belief.cdf(list(quantiles.values())) == pytest.approx(list(quantiles))


def test_two_quantiles_on_the_half_line_are_a_lognormal():
    truth = stats.lognorm(0.6, scale=70)
    belief = as_belief(lp.from_quantiles({q: truth.ppf(q) for q in (0.2, 0.7)}), POSITIVE)
    x = np.array([-1, 0, 1e-3, 50, 1e5])
    for method in ("pdf", "cdf", "sf"):
        assert getattr(belief, method)(x) == pytest.approx(getattr(truth, method)(x), 1e-9, 0)
    assert (belief.mean(), belief.var()) == pytest.approx(truth.stats(), rel=1e-9)
    assert stats.kstest(belief.rvs(2000, rng=1), truth.cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    "quantiles",
    [{0.1: 1, 0.5: 3, 0.9: 8}, {0.05: 0, 0.5: 0, 0.9: 3}, {0.1: 10**6, 0.5: 3 * 10**6, 0.9: 10**7}],
)
def test_count_quantiles_are_on_the_integers(quantiles):
    belief = as_belief(quantiles, COUNTS)
    assert belief.ppf(list(quantiles)).tolist() == list(quantiles.values())
    points, weights = belief.nodes()
    assert (points % 1 == 0).all() and points.min() >= 0 and len(points) < 3000
    middle = quantiles[0.5]
    assert weights[points <= middle].sum() == pytest.approx(belief.cdf(middle), rel=1e-8)
    assert belief.pmf(0.5) == 0


def test_open_tails_are_censored_at_the_outermost_quantiles():
    belief = as_belief(lp.pool([LIFE]), LINE, open_tails=True)
    atoms, (points, weights) = belief.atoms(), belief.nodes()
    assert (atoms.low.tolist(), atoms.high.tolist()) == ([-np.inf, 160], [20, np.inf])
    assert atoms.weights == pytest.approx([0.05, 0.05])
    assert weights.sum() == pytest.approx(0.9, rel=1e-12)
    assert belief.nodes(lambda x: np.log(x - 19.9)[None])[1].sum() == pytest.approx(0.9)
    assert points.min() > 20 and points.max() < 160
    assert (belief.span(), belief.tails()) == ((20, 160), ())
    assert not len(as_belief(belief, LINE).atoms())


@pytest.mark.parametrize(
    ("mean", "sd", "support"),
    [
        (90, 30, LINE),
        (90, 30, POSITIVE),
        (90, 89.9, POSITIVE),
        (90, 90, POSITIVE),
        (1e6, 1, POSITIVE),
        (1e-9, 5e-10, POSITIVE),
        (-3, 2, Support(-np.inf, 0)),
        (0.3, 0.1, UNIT),
        (0.3, 0.45, UNIT),
        (0.01, 0.05, UNIT),
        (0.3, None, UNIT),
        (0.5, None, UNIT),
        (1e-5, None, UNIT),
        (200, None, POSITIVE),
        (3, None, COUNTS),
        (1e-4, None, COUNTS),
        (1e7, None, COUNTS),
        (3, 2, COUNTS),
        (3.5, 0.51, COUNTS),
        (5e5, 2e5, COUNTS),
        (4, None, Support(1, np.inf, True)),
        (0.25, None, Support(0, 1, True)),
        (7, None, Support(0, 10, True)),
        (7, 4, Support(0, 10, True)),
        (7e4, None, Support(0, 1e5, True)),
    ],
)
def test_moments_are_met_with_a_log_quadratic_density(mean, sd, support):
    belief = as_belief(lp.from_moments(mean, sd), support)
    points, weights = measure(belief)
    assert weights.sum() == pytest.approx(1, abs=1e-12)
    assert points @ weights == pytest.approx(mean, rel=1e-9)
    assert sd is None or (points - mean) ** 2 @ weights == pytest.approx(sd**2, rel=1e-8)
    q = np.array([1e-6, 0.05, 0.3, 0.5, 0.8, 0.999])
    x = belief.ppf(q)
    if support.discrete:
        assert (belief.cdf(x - 1) < q).all() and (belief.cdf(x) >= q - 1e-12).all()
    else:
        assert belief.cdf(x) == pytest.approx(q, rel=1e-8)
    t = (np.unique(x) - mean) / belief.std()
    curve = np.polynomial.Polynomial.fit(
        t, belief.logpdf(np.unique(x)), min(2 if sd else 1, len(t) - 1), domain=[-1, 1]
    )
    assert curve(t) == pytest.approx(belief.logpdf(np.unique(x)), abs=1e-7)


def test_moments_on_the_half_line_are_a_truncated_normal():
    truth = stats.truncnorm(-0.5, np.inf, loc=1, scale=2)
    belief = lp.from_moments(truth.mean(), truth.std(), support=(0, None))
    assert belief.sf([0.1, 3, 40]) == pytest.approx(truth.sf([0.1, 3, 40]), rel=1e-8, abs=0)
    assert belief.isf(1e-100) == pytest.approx(1 + 2 * stats.norm.isf(1e-100 * stats.norm.sf(-0.5)))


@pytest.mark.parametrize(("support", "name"), [(POSITIVE, "gamma"), (COUNTS, "negative binomial")])
def test_moments_too_wide_for_greatest_entropy_are_still_met(support, name):
    with pytest.warns(lp.LosspriorWarning, match=name):
        points, weights = measure(as_belief(lp.from_moments(3, 6), support))
    assert [points @ weights, points**2 @ weights] == pytest.approx([3, 45], rel=1e-9)


def test_a_histogram_with_empty_bins():
    edges, counts = [-5, 0, 10, 20, 40, 50.0], [0, 2, 0, 5, 3]
    belief = as_belief(lp.from_histogram(edges, counts), POSITIVE)
    truth = stats.rv_histogram((counts, edges), density=False)
    x = np.linspace(-7, 55, 41)
    for method in ("pdf", "cdf", "sf"):
        assert getattr(belief, method)(x) == pytest.approx(getattr(truth, method)(x))
    assert belief.ppf([0, 0.1, 0.45, 1]) == pytest.approx([0, 5, 30, 50])
    points, weights = belief.nodes()
    log_mean = sum(
        share * integrate.quad(np.log, a, b)[0] / (b - a)
        for share, a, b in [(0.2, 0, 10), (0.5, 20, 40), (0.3, 40, 50)]
    )
    assert np.log(points) @ weights == pytest.approx(log_mean, rel=1e-9)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lp.from_quantiles({0.1: 30, 0.5: 20, 0.9: 80}), "0.1 quantile is 30.*0.5 q.* 20"),
        (lambda: lp.from_quantiles({5: 20, 50: 70, 95: 160}), r"0\.05, 0\.5, 0\.95"),
        (lambda: lp.from_quantiles({0: 1, 0.5: 2}), "support="),
        (lambda: lp.from_quantiles({}), "from 1 to"),
        (lambda: lp.from_quantiles({0.1: np.nan, 0.5: 2}), "0.1 quantile"),
        (lambda: lp.from_quantiles(LIFE, support=(5, 1)), "rising pair"),
        (lambda: as_belief({0.1: 2, 0.5: 2}, POSITIVE), "must rise"),
        (lambda: as_belief({0.1: 0, 0.5: 2}, POSITIVE), "outside the support"),
        (lambda: as_belief({0.1: 0.5, 0.5: 2}, COUNTS), "whole numbers"),
        (lambda: as_belief(lp.from_quantiles(LIFE, (-10, None)), POSITIVE), "mass outside"),
        (lambda: as_belief(30, Support(0, 1, True)), "write 0.3"),
        (lambda: as_belief(0, POSITIVE), "inside the support"),
        (lambda: lp.from_moments(1, 0), "positive"),
        (lambda: lp.from_moments(0.5, 0.6, (0, 1)), "between .* and 0.5"),
        (lambda: lp.from_moments(2.5, 0.1, discrete=True), "exceed 0.5"),
        (lambda: lp.from_histogram([0, 1], [1, 2]), "one more edge"),
        (lambda: lp.from_histogram([0, 2, 1], [1, 2]), "2 is followed by 1"),
        (lambda: lp.from_histogram([0, 1, 2], [1, -2]), "0 or more"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(lp.InputError, match=message):
        build()


def test_stated_beliefs_pickle_after_use():
    parts = [LIFE, lp.from_moments(90, 30), 50, lp.from_histogram([0, 1], [1]), [3, 4]]
    belief = as_belief(lp.pool(parts), POSITIVE)
    assert pickle.loads(pickle.dumps(belief)).expect(np.log) == belief.expect(np.log)
    assert belief.support() == (0, np.inf)
    assert belief.is_only_a_mean


def test_quantiles_load_none_of_scipys_slow_modules():
    script = (
        "import sys, lossprior as lp; lp.from_quantiles({0.1: 1, 0.9: 5}, (0, None)).nodes();"
        "print([m for m in ('stats', 'interpolate', 'optimize') if 'scipy.' + m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize(("mean", "sd"), [(1e4, 3.1e5), (10, 5e3), (9.99e6, 3.1e5)])
def test_counts_whose_mass_rises_again_at_the_far_end(mean, sd):
    belief = lp.from_moments(mean, sd, (0, 1e7), discrete=True)
    assert belief.expect() == pytest.approx(mean, rel=1e-7)
    assert belief.expect(lambda x: (x - mean) ** 2) == pytest.approx(sd**2, rel=1e-7)
