import numpy as np
import pytest
from scipy import stats

import lossprior as lp

DEMAND = stats.lognorm(0.6, scale=70)


def squared(action, x):
    return (action - x) ** 2


def pinball(level):
    return lambda action, x: np.where(x > action, level, level - 1) * (x - action)


@pytest.mark.parametrize("bounds", [(0, 500), (0, 1e9), (-np.inf, np.inf)])
def test_squared_loss_gives_the_mean_and_pinball_loss_the_quantile(bounds):
    assert lp.decide(squared, DEMAND, bounds=bounds) == pytest.approx(DEMAND.mean(), rel=1e-6)
    assert lp.decide(pinball(0.9), DEMAND, bounds=bounds) == pytest.approx(DEMAND.ppf(0.9), 1e-6)


@pytest.mark.parametrize(("loc", "scale"), [(0, 1e-9), (1e9, 1), (0, 1e12)])
def test_units_do_not_matter(loc, scale):
    best = lp.decide(pinball(0.8), stats.norm(loc, scale), bounds=(None, None))
    assert (best - loc) / scale == pytest.approx(stats.norm.ppf(0.8), abs=1e-3 if loc else 1e-6)


def test_a_kink_away_from_the_action():
    best = lp.decide(lambda a, x: pinball(0.3)(np.exp(a), x), DEMAND, bounds=(0, 10))
    assert np.exp(best) == pytest.approx(DEMAND.ppf(0.3), rel=1e-5)


def test_under_a_process_the_best_stock_can_be_an_observed_value():
    process = lp.DirichletProcess(DEMAND, 2).update([52.3, 61.7, 88.1, 95.9, 140.2])
    assert lp.decide(pinball(0.7), process, bounds=(0, 500)) == process.mean().ppf(0.7) == 95.9
    assert lp.decide(squared, process, bounds=(0, 500)) == pytest.approx(process.mean().mean())
    assert lp.decide(pinball(0.9), stats.poisson(40), bounds=(0, 99)) == stats.poisson(40).ppf(0.9)


def test_the_median_of_many_observations_is_found_exactly():
    values = np.random.default_rng(0).exponential(10, 20_001)
    assert lp.decide(pinball(0.5), values, bounds=(0, 100)) == pytest.approx(
        np.median(values), 1e-12
    )


def test_a_replacement_age_with_a_jump_in_the_loss():
    def cost(age, life):
        return np.where(life < age, 50.0, 0.0) - np.minimum(age, life)

    # At the best age, the hazard equals the value of an hour over the cost of a failure.
    best = lp.decide(cost, stats.weibull_min(3, scale=100), bounds=(0, np.inf))
    assert 3 * best**2 / 100**3 == pytest.approx(1 / 50, rel=1e-6)
    assert lp.decide(cost, [30, 90, 100, 120], bounds=(0, 200)) == 90


def test_the_best_of_two_dips_and_an_optimum_at_a_bound():
    belief = lp.pool([stats.norm(0, 1), stats.norm(50, 1)], [0.4, 0.6])
    best = lp.decide(lambda a, x: abs(a - x) > 1, belief, bounds=(-1000, 1000))
    assert best == pytest.approx(50, abs=1e-4)
    assert lp.decide(squared, DEMAND, bounds=(0, 10)) == 10


def test_several_numbers_the_interval_score_gives_the_central_interval():
    def score(ends, x):
        return pinball(0.05)(ends[0], x) + pinball(0.95)(ends[1], x)

    best = lp.decide(score, DEMAND, bounds=[(0, 500), (0, 500)])
    assert best == pytest.approx(DEMAND.ppf([0.05, 0.95]), rel=1e-6)
    best = lp.decide(score, DEMAND, bounds=[(0, np.inf), (0, 100)])
    assert best == pytest.approx([DEMAND.ppf(0.05), 100], rel=1e-6)


def test_log_loss_gives_the_nearest_member():
    def log_loss(theta, x):
        return np.log(theta[1]) + (x - theta[0]) ** 2 / (2 * theta[1] ** 2)

    best = lp.decide(log_loss, stats.gamma(4), bounds=[(-10, 10), (0.1, 10)])
    assert best == pytest.approx([4, 2], rel=1e-6)


def test_listed_actions_can_be_anything():
    def cost(plan, damage):
        return 9.0 if plan == "insure" else damage

    assert lp.decide(cost, stats.expon(scale=8), actions=["insure", "risk"]) == "risk"
    assert lp.decide(cost, stats.lomax(1, scale=1e-9), actions=["risk", "insure"]) == "insure"


@pytest.mark.parametrize(
    ("loss", "belief", "options", "message"),
    [
        (squared, stats.cauchy(), {"bounds": (-5, 5)}, "infinite expected loss"),
        (lambda a, x: -a * x, stats.lomax(1), {"actions": [0, 1]}, "gain is infinite"),
        (lambda a, x: np.log(x - a), DEMAND, {"actions": [50]}, "NaN"),
        (lambda a, x: x - a, DEMAND, {"bounds": (0, np.inf)}, "still falling"),
        (lambda a, x: x - a.sum(), DEMAND, {"bounds": [(0, np.inf)] * 2}, "still falling"),
        (squared, DEMAND, {}, "either"),
        (squared, DEMAND, {"actions": []}, "at least one"),
        (squared, DEMAND, {"bounds": (5, 1)}, "rising pair"),
    ],
)
def test_refusals(loss, belief, options, message):
    with pytest.raises(lp.InputError, match=message):
        lp.decide(loss, belief, **options)
