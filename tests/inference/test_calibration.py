"""A quick, seeded run of the calibration; `python tests/calibration.py 10000` is the long one.

The normal score of a rank has variance 1 if the posterior is right, and 1 / k² if its sd is k times
what it should be. It takes about 350 ranks to tell k = 1.25 from 1, so like families are pooled.
"""

import numpy as np
import pytest
from calibration import p_values, ranks
from catalogue_cases import FIRST_CASES
from scipy import stats

# A Pearson III takes a second a fit, so it is held to a brute-force grid instead.
CASES = {case.id: case.values for case in FIRST_CASES if "pearson3" not in case.id}
ONE_PARAMETER = [name for name, (family, *_) in CASES.items() if len(family.names) == 1]
QUICK = ["normal", "normal_precision", "lognormal", "gamma", "inverse_gamma", "weibull"]
POOLS = {
    "one parameter": dict.fromkeys(ONE_PARAMETER, 100),
    "quick": dict.fromkeys(QUICK, 100),
    "slow": {name: 30 for name in CASES if name not in ONE_PARAMETER + QUICK} | {"gev": 15},
}
LEVEL = 1e-3  # Of a pool's test; each family's own are at a tenth of it.


def scores(pool):
    """Return each family's normal scores: a row a replication, a column a parameter."""
    found = {}
    for name, count in POOLS[pool].items():
        family, _, truth = CASES[name]
        each = ranks(family, truth, count, n=8, seed=list(CASES).index(name))
        assert len(each) >= 0.95 * count, name
        assert min(p_values(each)) > LEVEL / 10, name
        found[name] = stats.norm.ppf(each)
    return found


def spread_p_values(z):
    """Return, for each parameter, the chance of a sum of squares so far from its mean."""
    below = stats.chi2.cdf((z**2).sum(0), len(z))
    return 2 * np.minimum(below, 1 - below)


@pytest.mark.parametrize("pool", POOLS)
def test_posteriors_have_the_right_spread_and_one_off_by_a_quarter_would_fail(pool):
    found = scores(pool)
    for name, z in found.items():
        assert spread_p_values(z).min() > LEVEL / 10, name
    z = np.vstack([each[:, :2] for each in found.values()])
    assert len(z) >= 350
    assert spread_p_values(z).min() > LEVEL
    assert np.abs(z.mean(0)).max() * len(z) ** 0.5 < stats.norm.isf(LEVEL / 2)
    for k in (0.75, 1.25):
        assert spread_p_values(z / k).max() < LEVEL


@pytest.mark.parametrize("k", [0.75, 1.25])
def test_the_check_has_that_power_whatever_the_seed(k):
    z = np.random.default_rng(0).standard_normal((350, 2000))
    assert np.mean(spread_p_values(z / k) < LEVEL) > 0.98
    assert np.mean(spread_p_values(z) < LEVEL) < 0.005
