import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import lossprior as lp
from lossprior.beliefs.convert import as_belief
from lossprior.beliefs.mixture import updated
from lossprior.beliefs.records import Records
from lossprior.numerics.distributions.support import Support

LINE, POSITIVE = Support(), Support(0, np.inf)
EXPONENTIAL = as_belief(stats.expon(scale=10), POSITIVE)


def rows(low, high, window=None):
    low, high = np.array(low, dtype=float), np.array(high, dtype=float)
    return Records(low, high, np.ones(len(low)), window and np.array(window, dtype=float))


def test_a_pool_is_the_weighted_mixture():
    belief = lp.pool([stats.norm(0, 1), stats.norm(8, 2), stats.cauchy()], weights=[3, 1, 0])
    truth = stats.Mixture([stats.Normal(), stats.Normal(mu=8, sigma=2)], weights=[0.75, 0.25])
    x, q = np.array([-9, 0, 4, 30.0]), np.array([1e-12, 0.3, 0.76, 0.999])
    assert belief.pdf(x) == pytest.approx(truth.pdf(x), rel=1e-12, abs=0)
    assert belief.sf(x) == pytest.approx(truth.ccdf(x), rel=1e-12, abs=0)
    assert belief.ppf(q) == pytest.approx(truth.icdf(q), rel=1e-9)
    assert belief.isf(1e-30) == pytest.approx(stats.norm(8, 2).isf(4e-30))
    assert (belief.mean(), belief.var()) == pytest.approx((2, truth.variance()))
    assert stats.kstest(belief.rvs(2000, rng=0), truth.cdf).pvalue > 1e-4
    assert isinstance(belief.rvs(rng=0), float)


def test_a_pool_names_the_part_that_is_outside_the_support():
    with pytest.raises(lp.InputError, match=r"position 1 .*norm\(9, 3\)"):
        as_belief(lp.pool([{0.1: 1, 0.9: 4}, stats.norm(9, 3)]), POSITIVE)
    with pytest.raises(lp.InputError, match="each of the 2"):
        lp.pool([1, 2], weights=[1])


def test_earlier_observations_are_their_empirical_distribution():
    values = np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3], dtype=np.int8)
    belief = as_belief(values, POSITIVE)
    q = np.arange(11) / 10
    assert belief.ppf(q).tolist() == np.sort(values)[[0, *range(10)]].tolist()
    assert (belief.mean(), belief.var(), belief.pmf(5)) == pytest.approx((3.9, values.var(), 0.2))
    with pytest.warns(lp.LosspriorWarning, match="Dropped 1"):
        assert as_belief(pd.Series([1, None, 3], dtype="Int64"), LINE).mean() == 2


def test_updating_in_parts_equals_updating_once():
    first, second = rows([1, 4], [1, np.inf]), rows([7], [7])
    parts = updated(updated(EXPONENTIAL, 2, first, False), 4, second, False)
    once = updated(EXPONENTIAL, 2, Records.joined([first, second]), False)
    assert parts.atoms().weights == pytest.approx([0.2] * 3)
    assert parts.atoms().high.tolist() == [1, np.inf, 7]
    assert parts.nodes()[1] == pytest.approx(once.nodes()[1])
    assert parts.mean() == pytest.approx(once.mean())
    assert as_belief(parts, POSITIVE) is parts


def test_quantiles_land_on_atoms():
    belief = updated(EXPONENTIAL, 1, Records.exactly([5.0, 5.0, 5.0]), False)
    assert belief.ppf([0.2, 0.8]).tolist() == [5, 5]
    assert belief.ppf(0.05) == pytest.approx(-10 * np.log(0.8))


def test_without_a_belief_censored_rows_give_kaplan_meier():
    rng = np.random.default_rng(0)
    times = np.ceil(rng.exponential(10, 60))
    data = stats.CensoredData.right_censored(times, (rng.random(60) < 0.4) & (times < times.max()))
    belief, truth = as_belief(data, POSITIVE), stats.ecdf(data).sf
    assert belief.sf(truth.quantiles) == pytest.approx(truth.probabilities)
    drops = -np.diff(truth.probabilities, prepend=1)
    assert belief.mean() == pytest.approx(truth.quantiles @ drops)
    for q in (0.1, 0.5, 0.9):
        assert belief.ppf(q) == truth.quantiles[(1 - truth.probabilities >= q).argmax()]


def test_mass_beyond_the_last_censored_row_is_not_invented():
    belief = as_belief(stats.CensoredData([1, 2, 3], right=[5]), POSITIVE)
    assert (belief.cdf(4), belief.median(), belief.ppf(0.75)) == pytest.approx((0.75, 2, 3))
    for ask in (belief.mean, belief.rvs, lambda: belief.cdf(6), lambda: belief.ppf(0.8)):
        with pytest.raises(lp.InputError, match="25% of the mass above 5"):
            ask()


def test_a_censored_row_follows_the_belief_beyond_its_bound():
    belief = updated(EXPONENTIAL, 2, rows([4, 30], [4, np.inf]), False)
    assert belief.mean() == pytest.approx((2 * 10 + 4 + 40) / 4, rel=1e-9)
    survival = (2 * np.exp(-5) + np.exp(-2)) / 4
    assert (belief.sf(50), belief.isf(survival)) == pytest.approx((survival, 50))
    assert belief.pdf(50) == pytest.approx(survival / 10)


def test_left_truncation_gives_the_product_limit():
    truncated = rows([2, 3, 5], [2, 3, 5], [[-np.inf, -np.inf, 2.5], [np.inf] * 3])
    assert updated(None, 0, truncated, False).pmf([2, 3, 5]) == pytest.approx([0.5, 0.25, 0.25])
    hidden = rows([12, 15], [12, 15], [[10, 10], [np.inf] * 2])
    with pytest.raises(lp.InputError, match="no row at risk"):
        updated(None, 0, hidden, False).mean()
    assert updated(EXPONENTIAL, 1, hidden, False).cdf(10) == pytest.approx(1 - np.exp(-1))


def test_a_window_leaves_the_mass_outside_it_to_the_belief():
    values = np.linspace(6, 19, 2000)
    belief = updated(EXPONENTIAL, 0.5, rows(values, values, [[5] * 2000, [20] * 2000]), False)
    assert (belief.cdf(5), belief.sf(20)) == pytest.approx((1 - np.exp(-0.5), np.exp(-2)))


def test_interval_censoring_maximises_the_likelihood():
    belief = updated(None, 0, rows([1, 2, 3, 0, 1.5, 1.5], [1, 2, 3, 2.5, 4, 4]), False)

    def loss(free):
        p = np.exp([*free, 0]) / np.exp([*free, 0]).sum()
        return -(np.log(p).sum() + np.log(p[0] + p[1]) + 2 * np.log(p[1] + p[2]))

    best = np.exp([*optimize.minimize(loss, [0, 0], tol=1e-12).x, 0])
    assert belief.pmf([1, 2, 3]) == pytest.approx(best / best.sum(), abs=1e-6)
    with pytest.raises(lp.InputError, match="no exact value"):
        updated(None, 0, rows([1, 4], [1, 6]), False).mean()
