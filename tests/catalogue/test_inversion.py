"""Tails and quantiles that have no formula, against SciPy and mpmath."""

from math import inf

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lossprior as lp
from lossprior.symbolic.stable import log_incomplete_beta

POSITIVE, REAL = (0, inf), (-inf, inf)
LEVELS = np.concatenate([[1e-12, 1e-5], np.linspace(0.01, 0.5, 30)])[:, None]
OWN = [
    ("log(a/b) - (a + 1)*log(1 + x/b)", POSITIVE, lambda a, b: stats.lomax(a, scale=b)),
    ("log(a/b) + (a - 1)*log(x/b) - (x/b)**a", POSITIVE, lambda a, b: stats.weibull_min(a, 0, b)),
    (
        "log(a/b) + (a - 1)*log(-x/b) - (-x/b)**a",
        (-inf, 0),
        lambda a, b: stats.weibull_max(a, 0, b),
    ),
    ("log(a/b) + (a - 1)*log(x/b)", (0, "b"), lambda a, b: stats.powerlaw(a, 0, b)),
    ("-log(2*b) - abs(x - a)/b", REAL, stats.laplace),
    ("-log(b) - (x - a)/b - exp(-(x - a)/b)", REAL, stats.gumbel_r),
]


@pytest.mark.parametrize(("log_density", "support", "scipys"), OWN)
def test_many_members_at_many_points(log_density, support, scipys):
    a, b = np.array([0.6, 0.6, 2.0, 2.0, 9.0]), np.array([0.1, 30.0, 1.0, 1e4, 2.0])
    parameters = {"a": REAL if support == REAL else POSITIVE, "b": POSITIVE}
    member, truth = lp.Family("own", log_density, parameters, support).at(a=a, b=b), scipys(a, b)
    low, high = truth.ppf(LEVELS), truth.isf(LEVELS[1:])
    assert_allclose(member.ppf(LEVELS), low, rtol=1e-8)
    assert_allclose(member.isf(LEVELS[1:]), high, rtol=1e-8)
    assert_allclose(member.cdf(low), truth.cdf(low), rtol=1e-8)
    assert_allclose(member.sf(high), truth.sf(high), rtol=1e-8)
    assert_allclose(member.cdf(low[5]), truth.cdf(low[5]), rtol=1e-8)


def test_counts_over_many_powers_of_ten():
    mean, size = np.meshgrid(10.0 ** np.arange(-2, 9), [0.05, 1, 40, 1e5])
    member = lp.family("negative_binomial").at(mean=mean, size=size)
    for q in (1e-6, 0.1, 0.6, 0.999):
        assert_allclose(member.ppf(q), stats.nbinom.ppf(q, size, size / (size + mean)), rtol=1e-9)


@pytest.mark.parametrize(("a", "b"), [(2e7, 2e7), (2e7, 1e11), (1e10, 3e7)])
@pytest.mark.parametrize("score", [-9, -1, 0.001, 2])
def test_the_incomplete_beta_at_huge_shapes(a, b, score):
    sd, centre = np.sqrt(1 / a + 1 / b), np.log(a / b)
    with mpmath.workdps(35):
        constant = mpmath.loggamma(a + b) - mpmath.loggamma(a) - mpmath.loggamma(b)
        truth = mpmath.quad(
            lambda t: mpmath.exp(a * t - (a + b) * mpmath.log1p(mpmath.exp(t)) + constant),
            centre + sd * (score - np.array([14, 4, 1, 0])),
        )
    with np.errstate(all="ignore"):
        found = log_incomplete_beta(a, b, centre + sd * score)
    assert found == pytest.approx(float(mpmath.log(truth)), abs=1e-8)


def test_an_infinite_count_leaves_the_others_tails_alone():
    member = lp.family("beta_binomial", trials=8).at(p=0.4, precision=10)
    counts = [0, 3, 1e9, np.inf]
    assert member.cdf(counts) == pytest.approx(stats.betabinom(8, 4, 6).cdf(counts))


@pytest.mark.parametrize(
    ("name", "fixed", "shape", "twin"),
    [
        ("gamma", {"rate": 1}, "shape", stats.gamma),
        ("student_t", {"loc": 0, "scale": 1}, "df", stats.t),
        ("beta", {"b": 2}, "a", lambda a: stats.beta(a, 2)),
    ],
)
def test_a_row_of_levels_at_a_column_of_many_shapes(name, fixed, shape, twin):
    shapes, levels = np.geomspace(1.01, 3000, 2000)[:, None], [0.001, 0.4, 0.999]
    found = lp.family(name).at(**fixed, **{shape: shapes}).ppf(levels)
    assert found == pytest.approx(twin(shapes).ppf(levels), rel=1e-8)
