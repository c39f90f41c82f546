import pickle

import numpy as np
import pytest
from scipy import special, stats

import lossprior as lp
from lossprior.beliefs.convert import read_belief as of

LEVELS = np.array([1e-6, 0.025, 0.5, 0.8, 1 - 1e-6])

CASES = {
    "normals": (lambda: of(stats.norm(10, 3)) - of(stats.norm(5, 4)), stats.norm(5, 5)),
    "unlike widths": (lambda: of(stats.norm(0, 1e-8)) + of(stats.norm(1, 1e3)), stats.norm(1, 1e3)),
    "offset": (lambda: of(stats.norm(1e6, 3)) + of(stats.norm(0, 4)), stats.norm(1e6, 5)),
    "cauchys": (lambda: of(stats.cauchy(1, 0.01)) + of(stats.cauchy(0, 2)), stats.cauchy(1, 2.01)),
    "spiked gammas": (lambda: of(stats.gamma(0.5)) + of(stats.gamma(0.7)), stats.gamma(1.2)),
    "uniforms": (lambda: of(stats.uniform()) - of(stats.uniform()), stats.triang(0.5, -1, 2)),
    "lognormals": (lambda: of(stats.lognorm(0.9)) * of(stats.lognorm(1.2)), stats.lognorm(1.5)),
    "beta product": (lambda: of(stats.beta(2, 0.5)) * of(stats.beta(2.5, 3)), stats.beta(2, 3.5)),
    "gamma ratio": (lambda: of(stats.gamma(3)) / of(stats.gamma(2.1)), stats.betaprime(3, 2.1)),
    "no variance": (lambda: of(stats.gamma(3)) / of(stats.gamma(2)), stats.betaprime(3, 2)),
    "no mean": (lambda: of(stats.gamma(0.5)) / of(stats.expon()), stats.betaprime(0.5, 1)),
    "negatives": (lambda: -of(stats.gamma(3)) / -of(stats.gamma(4)), stats.betaprime(3, 4)),
    "normal ratio": (lambda: of(stats.norm()) / of(stats.norm(0, 2)), stats.cauchy(0, 0.5)),
    "numbers": (lambda: 1 - np.float64(4) * of(stats.norm(1, 3)) / 2 + 3, stats.norm(2, 6)),
    "reciprocal": (lambda: 2 / of(stats.gamma(3)), stats.invgamma(3, scale=2)),
    "two-sided reciprocal": (lambda: 1 / of(stats.cauchy()), stats.cauchy()),
    "count and density": (
        lambda: of(stats.randint(0, 4)) + of(stats.uniform()),
        stats.uniform(0, 4),
    ),
    "nested": (
        lambda: (of(stats.norm()) - of(stats.norm())) - (of(stats.norm(2)) - of(stats.norm())),
        stats.norm(-2, 2),
    ),
    "nested ratio": (
        lambda: (of(stats.gamma(1)) + of(stats.gamma(2))) / of(stats.gamma(4)),
        stats.betaprime(3, 4),
    ),
    "nested divisor": (
        lambda: of(stats.gamma(4)) / (of(stats.gamma(1)) + of(stats.gamma(2))),
        stats.betaprime(4, 3),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_results_match_closed_forms(name):
    build, truth = CASES[name]
    result, points = build(), truth.ppf(LEVELS)
    near = {"rel": 1e-6, "abs": 1e-7 if "nested" in name else 0}
    assert result.cdf(points) == pytest.approx(LEVELS, **near)
    assert result.sf(points) == pytest.approx(1 - LEVELS, **near)
    assert truth.cdf(result.ppf(LEVELS)) == pytest.approx(LEVELS, **near)
    assert result.pdf(points[[1, 3]]) == pytest.approx(truth.pdf(points[[1, 3]]), rel=1e-5)
    exact = [value if np.isfinite(value) else np.nan for value in truth.stats()]
    assert [result.mean(), result.var()] == pytest.approx(exact, rel=1e-6, nan_ok=True)
    assert result.support() == truth.support()
    assert result.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    assert stats.kstest(result.rvs(500, rng=0), truth.cdf).pvalue > 1e-4


def test_the_chance_that_one_rate_beats_another():
    a, b, c, d = 12, 9.5, 0.5, 20.5
    terms = [
        special.betaln(c + i, b + d) - np.log(b + i) - special.betaln(1 + i, b) for i in range(a)
    ]
    truth = 1 - np.exp(np.array(terms) - special.betaln(c, d)).sum()
    treated, control = of(stats.beta(a, b)), of(stats.beta(c, d))
    assert (treated - control).cdf(0) == pytest.approx(truth, rel=1e-6)
    assert pickle.loads(pickle.dumps(treated / control)).cdf(1) == pytest.approx(truth, rel=1e-6)


def test_counts_stay_discrete_and_keep_their_ties():
    difference, truth = of(stats.poisson(3)) - of(stats.poisson(5)), stats.skellam(3, 5)
    assert difference.pmf([-2, 0, 0.5]) == pytest.approx(truth.pmf([-2, 0, 0.5]))
    assert (difference.sf(0), difference.var()) == pytest.approx((truth.sf(0), 8))
    assert (of([49, 98]) / of([49])).pmf(1) == 0.5
    assert (of(stats.poisson(3)) / 10).cdf(0.3) == pytest.approx(stats.poisson(3).cdf(3))
    assert np.isnan((of(stats.yulesimon(1.9)) + 1).var())


def test_a_product_with_a_count_has_mass_at_zero():
    product = of(stats.bernoulli(0.3)) * of(stats.expon())
    assert product.cdf([-1e-9, 0, 1]) == pytest.approx([0, 0.7, 1 - 0.3 / np.e])
    assert (-product).cdf(0) == 1


def test_views_of_one_joint_distribution_are_not_independent():
    joint = object()
    first, second = (of(stats.norm()).drawn_from(joint) for _ in range(2))
    with pytest.raises(lp.InputError, match="not independent"):
        first - 2 * second


def test_refusals():
    treated, control = of(stats.beta(3, 4)), of(stats.beta(2, 5))
    with pytest.raises(lp.InputError, match="not independent"):
        (treated - control) / control
    with pytest.raises(lp.InputError, match="divisor is 0"):
        treated / of(stats.poisson(2))
    with pytest.raises(lp.InputError, match="divisor is 0"):
        treated / 0
    with pytest.raises(lp.InputError, match="finite number"):
        treated + np.nan
    with pytest.raises(lp.InputError, match="mass of their own"):
        treated + lp.pool([stats.norm(), [1, 2]])


def test_two_integrated_posteriors_can_be_subtracted():
    first, second = (lp.jeffreys("bernoulli").update([1] * k + [0] * 9) for k in (14, 4))
    wanted = stats.beta(4.5, 9.5).expect(stats.beta(14.5, 9.5).sf)
    assert (first.marginal("p") - second.marginal("p")).sf(0) == pytest.approx(wanted, abs=1e-6)
