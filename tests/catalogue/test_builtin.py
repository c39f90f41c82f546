"""The suite that every built-in family passes."""

import pickle
import warnings

import mpmath
import numpy as np
import pytest
from catalogue_cases import CASES, FIRST_CASES
from numpy.testing import assert_allclose
from scipy import integrate

from lossprior.catalogue.builtin import BUILT_IN
from lossprior.catalogue.information import information
from lossprior.catalogue.lookup import family as lookup
from lossprior.symbolic.functions import SPECIAL
from lossprior.symbolic.numpy_code import compiled

LEVELS = np.array([1e-6, 0.013, 0.31, 0.52, 0.9, 1 - 1e-6])
every_case = pytest.mark.parametrize(("family", "values", "truth"), CASES)


def test_the_suite_covers_the_catalogue():
    assert {case.id for case in CASES} == set(BUILT_IN)


@every_case
def test_distribution_matches_scipy(family, values, truth):
    member = family.at(**values)
    x = np.concatenate([truth.ppf(LEVELS), [-50.0, 1e4]])
    log_density = truth.logpmf if family.discrete else truth.logpdf
    with np.errstate(all="ignore"):
        expected, below, above = log_density(x), truth.cdf(x), truth.sf(x)
    assert_allclose(member.pdf(x), np.exp(expected), rtol=1e-8, atol=1e-300)
    assert_allclose(member.cdf(x), below, rtol=1e-8, atol=1e-300)
    assert_allclose(member.sf(x), above, rtol=1e-8, atol=1e-15)
    assert_allclose(member.ppf(LEVELS), truth.ppf(LEVELS), rtol=1e-8)
    assert_allclose(member.isf(LEVELS), truth.isf(LEVELS), rtol=1e-8)
    assert_allclose(member.support(), truth.support())
    expected = np.nan_to_num([truth.mean(), truth.var()], nan=np.inf)
    assert_allclose([member.mean(), member.var()], expected, rtol=1e-8, atol=1e-12)


def variance_of_score(family, values, truth):
    """Integrate finite differences of the log-density, with none of the package's quadrature."""

    def products(x):
        scores = []
        for name, value in values.items():
            step = 1e-6 * max(abs(value), 1)
            up, down = (family.at(**values | {name: value + s}).logpdf(x) for s in (step, -step))
            scores.append((up - down) / (2 * step))
        scores = np.nan_to_num(np.array(scores), posinf=0, neginf=0)
        return scores[:, None] * scores

    if family.discrete:
        x = np.arange(truth.support()[0], truth.isf(1e-15) + 1)
        return products(x) @ truth.pmf(x)
    z, weights = np.polynomial.legendre.leggauss(150)
    p, weights = np.maximum(((z + 1) / 2) ** 6 / 2, 1e-12), 1.5 * weights * ((z + 1) / 2) ** 5
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return products(truth.ppf(p)) @ weights + products(truth.isf(p)) @ weights


@every_case
def test_information_is_the_variance_of_the_score(family, values, truth):
    derived = information(family)
    u = family.coordinates([values[name] for name in family.names])
    slopes = np.exp(
        [domain.log_slope(each) for domain, each in zip(family.domains, u, strict=True)]
    )
    with np.errstate(all="ignore"):
        found = derived.in_coordinates(u)
        if not family.declaration.inside:
            assert_allclose(found, derived.integrated(u), rtol=1e-7, atol=1e-8)
    if not derived.jumps:
        bounded = values.get("shape", 1) < 0  # Finite differences cross the support's end.
        expected = variance_of_score(family, values, truth)
        found = found / np.outer(slopes, slopes)
        assert_allclose(found, expected, rtol=2e-3 if bounded else 2e-6, atol=1e-7)


@every_case
def test_determinant_is_that_of_the_matrix(family, values, truth):
    derived = information(family)
    with np.errstate(all="ignore"):
        determinant, *entries = compiled(family.symbols, [derived.determinant, *derived.matrix])(
            *(np.float64(values[name]) for name in family.names)
        )
    size = len(family.names)
    assert determinant == pytest.approx(np.linalg.det(np.reshape(entries, (size, size))), rel=1e-8)


@pytest.mark.parametrize(("family", "values", "truth"), FIRST_CASES)
def test_draws_follow_the_distribution(family, values, truth):
    draws = pickle.loads(pickle.dumps(family)).at(**values).rvs(4000, rng=1)
    x = truth.ppf([0.1, 0.5, 0.8])
    assert_allclose((draws[:, None] <= x).mean(0), truth.cdf(x), atol=4.5 * 0.5 / np.sqrt(4000))


@pytest.mark.parametrize("skew", [-1.3, -0.3, -3.1e-3, -2.9e-3, 1e-7, 0.05, 0.36])
def test_pearson3_keeps_its_digits_through_zero_skew(skew):
    member, z = lookup("pearson3").at(mean=0, sd=1, skew=skew), np.array([-3.0, -0.2, 1.4])
    with mpmath.workdps(50):
        g = mpmath.mpf(skew)
        a = 4 / g**2

        def density(z):
            x = a + 2 * z / g
            return 2 / abs(g) * mpmath.exp((a - 1) * mpmath.log(x) - x - mpmath.loggamma(a))

        assert_allclose(member.pdf(z), [float(density(each)) for each in z], rtol=1e-11)
        masses = [float(mpmath.quad(density, [z[0], each])) for each in z[1:]]
    assert_allclose(member.cdf(z[1:]) - member.cdf(z[0]), masses, rtol=1e-7)
    assert_allclose(member.ppf(member.cdf(z)), z, rtol=1e-8)


@pytest.mark.parametrize("df", [0.01, 3, 49, 51, 1e3, 1e12])
def test_student_t_information_keeps_its_digits(df):
    with mpmath.workdps(80):
        v = mpmath.mpf(df)
        truth = mpmath.psi(1, v / 2) - mpmath.psi(1, (v + 1) / 2) - 2 * (v + 3) / (v * (v + 1) ** 2)
    assert SPECIAL["student_t_df"].numeric(np.float64(df)) == pytest.approx(float(truth), 1e-9, 0)


@pytest.mark.parametrize("a", [1e-20, 1e-3, 2.0, 1e5, 1e18])
@pytest.mark.parametrize("b", [1e-12, 0.4, 3e4])
def test_beta_information_keeps_its_digits(a, b):
    with mpmath.workdps(90):
        ta, tb, total = (mpmath.psi(1, z) for z in (a, b, mpmath.mpf(a) + b))
        truth = float(ta * tb - (ta + tb) * total)
    assert SPECIAL["beta_determinant"].numeric(a, b) == pytest.approx(truth, 1e-8, 0)


@pytest.mark.parametrize("size", [1e-3, 0.3, 5.0, 1e9])
@pytest.mark.parametrize("mean", [1e-4, 3.0, 1e4])
def test_negative_binomial_information_sums_fishers_series(size, mean):
    with mpmath.workdps(30):
        r = mpmath.mpf(size)
        q = mean / (mean + r)

        def integrand(log_t):
            t = mpmath.exp(log_t)
            s = -mpmath.expm1(-t)
            with mpmath.workdps(90):
                return t * mpmath.exp(-r * t) * (-mpmath.log1p(-q * s) - q * s) / s

        truth = mpmath.quad(lambda v: integrand(v) / (q / r) ** 2, np.arange(-45, 15, 1.5))
        truth = float(mpmath.log(truth) + 2 * mpmath.log(q / r))
    with np.errstate(all="ignore"):
        found = SPECIAL["log_size_information"].numeric(np.log(size), np.log(mean / size))
    assert found == pytest.approx(truth, abs=2e-7)


def test_gev_shape_is_positive_for_the_heavy_tail():
    member = lookup("gev").at(loc=0, scale=1, shape=0.25)
    assert member.ppf(0.99) == pytest.approx(8.63324, abs=1e-5)
    assert integrate.quad(member.pdf, -4, 8.63324)[0] == pytest.approx(0.99, abs=1e-6)
