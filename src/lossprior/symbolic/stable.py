"""NumPy versions of special functions that keep their digits where the plain formula does not."""

from math import comb, factorial
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special

_TINY = 1e-290
_ASYMPTOTIC = 30.0  # From here Stirling's series below is good to rounding.

_MANY = 200  # Values, among which it pays to pick out those that need a slower formula.


def softplus(z: Any) -> Any:
    """Return log(1 + exp(z)), several times faster than `numpy.logaddexp`."""
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


@np.errstate(invalid="ignore")
def log_add(a: Any, b: Any) -> Any:
    """Return `numpy.logaddexp`, several times faster."""
    return np.maximum(a, b) + np.log1p(np.exp(np.fmin(-np.abs(a - b), 0)))


def log_softplus(z: Any) -> Any:
    """Return log(softplus(z))."""
    return np.where(z < -40, z, np.log(softplus(z)))


def log1mexp(z: Any) -> Any:
    """Return log(1 - exp(z)) for z <= 0."""
    if np.size(z) < _MANY:
        return np.where(z > -0.7, np.log(-np.expm1(np.minimum(z, 0))), np.log1p(-np.exp(z)))
    found, is_near = np.log1p(-np.exp(z)), z > -0.05  # expm1 is slow, and needed only there.
    found[is_near] = np.log(-np.expm1(np.minimum(z[is_near], 0)))
    return found


def log1mexp_exp(z: Any) -> Any:
    """Return log(1 - exp(-exp(z)))."""
    return np.where(z < -40, z, log1mexp(-np.exp(z)))


def log1p_ratio(a: Any, z: Any) -> Any:
    """Return log(1 + a z) / a, which is z at a = 0."""
    a = np.where(a == 0, 1e-100, a)
    return np.log1p(a * z) / a


def expm1_ratio(a: Any, z: Any) -> Any:
    """Return (exp(a z) - 1) / a, which is z at a = 0."""
    a = np.where(a == 0, 1e-100, a)
    return np.expm1(a * z) / a


def _stirling_remainder(a: Any) -> Any:
    r = 1 / (a * a)
    return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / a


def log_gamma(a: Any) -> Any:
    """Return log |gamma(a)|, in extended precision if `a` has it."""
    if np.result_type(a) != np.longdouble:
        return special.gammaln(a)
    series = (a - 0.5) * np.log(a) - a + np.log(2 * np.pi) / 2 + _stirling_remainder(a)
    return np.where(a > _ASYMPTOTIC, series, special.gammaln(np.float64(a)))


def log_rising(a: Any, n: Any) -> Any:
    """Return log gamma(a + n) - log gamma(a), also where a is far larger than n."""
    end = a + n
    direct = log_gamma(end) - log_gamma(a)
    large = np.minimum(a, end) > _ASYMPTOTIC
    if not np.any(large):
        return direct
    series = (end - 0.5) * np.log1p(n / a) + n * (np.log(a) - 1)
    return np.where(large, series + _stirling_remainder(end) - _stirling_remainder(a), direct)


def digamma_rise(a: Any, n: Any) -> Any:
    """Return digamma(a + n) - digamma(a), also where a is far larger than n."""
    end = a + n
    direct = special.psi(end) - special.psi(a)
    large = np.minimum(a, end) > _ASYMPTOTIC
    if not np.any(large):
        return direct
    r, s = 1 / (a * a), 1 / (end * end)
    series = (
        1 / 12 - (r + s) / 120 + (r * r + r * s + s * s) / 252 - (r + s) * (r * r + s * s) / 240
    )
    return np.where(
        large, np.log1p(n / a) + n / (a * end) / 2 + n * (a + end) * r * s * series, direct
    )


def _scaled_bessel_i(order: Any, z: Any) -> Any:
    """Return exp(-z) I(order, z). SciPy's general form is slow, and fails past 1e9."""
    if np.ndim(order) == 0 and order in (0, 1):
        return (special.i1e if order else special.i0e)(np.float64(z))
    far = (1 - (4 * order * order - 1) / (8 * z)) / np.sqrt(2 * np.pi * z)
    return np.where(z > 1e9, far, special.ive(np.float64(order), np.float64(z)))


def log_bessel_i(order: Any, z: Any) -> Any:
    """Return the log of the modified Bessel function of the first kind."""
    return z + np.log(_scaled_bessel_i(order, z))


def bessel_i_ratio(order: Any, z: Any) -> Any:
    """Return I(order + 1, z) / I(order, z)."""
    return _scaled_bessel_i(order + 1, z) / _scaled_bessel_i(order, z)


def zeta_derivative(order: int, s: Any, a: Any) -> Any:
    """Return a derivative of Hurwitz's zeta function by s > 1.

    It is the Euler-Maclaurin sum (Johansson 2015), differentiated term by term.
    """
    s, end = np.asarray(s, dtype=np.float64), a + 16.0
    total = sum((-np.log(a + k)) ** order * (a + k) ** -s for k in range(16))
    rising, series = Polynomial([0, 1]), Polynomial([0.5])
    terms = [(series, 0)]
    for k, weight in enumerate((1 / 12, -1 / 720, 1 / 30240, -1 / 1209600)):
        terms.append((weight * rising, 2 * k + 1))
        rising = rising * Polynomial([2 * k + 1, 1]) * Polynomial([2 * k + 2, 1])
    for m in range(order + 1):
        part = end * (-1) ** m * factorial(m) / (s - 1) ** (m + 1)
        part = part + sum(each.deriv(m)(np.minimum(s, 1e3)) / end**k for each, k in terms)
        total = total + comb(order, m) * (-np.log(end)) ** (order - m) * end**-s * part
    return total


def log_beta(a: Any, b: Any) -> Any:
    """Return the log of the beta function."""
    small = np.minimum(a, b)
    return log_gamma(small) - log_rising(np.maximum(a, b), small)


def trigamma_excess(a: Any) -> Any:
    """Return trigamma(a) - 1/a."""
    a = np.asarray(a, dtype=np.float64)
    if a.size < 100 and a.max(initial=0) < 100:  # The difference loses two digits at most.
        return special.zeta(2, a) - 1 / a
    # Ten steps of the recurrence add positive terms only, and for many values are faster too.
    near, total = a, 0.0
    for _ in range(10):
        further = near + 1
        near, total = further, total + 1 / (near * near * further)
    r = 1 / near
    s = r * r
    series = 1 / 30 - s * (1 / 42 - s * (1 / 30 - s * (5 / 66 - s * (691 / 2730 - s * 7 / 6))))
    return total + s * (0.5 + r * (1 / 6 - s * series))


def mended(direct: Any, mend: Any, broken: Any, *arguments: Any) -> Any:
    """Return `direct` with the `broken` entries recomputed by the slower `mend`."""
    if not np.any(broken):
        return direct
    result = np.array(direct, dtype=np.float64)
    broken = np.broadcast_to(broken, result.shape)
    result[broken] = mend(*(np.broadcast_to(each, result.shape)[broken] for each in arguments))
    return result


def _log_lower_gamma_series(a: Any, log_z: Any) -> Any:
    z = np.exp(log_z)
    log_gamma_next = np.where(a < 1e-8, -np.euler_gamma * a, special.gammaln(a + 1))
    fraction = 0.0  # So far into the tail, this converges at once; the series may take very long.
    for k in range(12, 0, -1):
        fraction = k * z / (a - z + k + fraction)
    series = mended(a / (a - z + fraction), special.hyp1f1, a < 100, 1, a + 1, z)
    return a * log_z - z - log_gamma_next + np.log(series)


def _log_upper_gamma_fraction(a: Any, log_z: Any) -> Any:
    z = np.exp(log_z)
    fraction = 0.0
    for k in range(12, 0, -1):
        fraction = k * (k - a) / (z + 2 * k + 1 - a - fraction)
    return a * log_z - z - special.gammaln(a) - np.log(z + 1 - a - fraction)


def log_lower_gamma(a: Any, log_z: Any) -> Any:
    """Return the log of the regularised lower incomplete gamma function."""
    value = special.gammainc(a, np.exp(log_z))
    underflows = (value < _TINY) | (log_z < -600)
    return mended(np.log(value), _log_lower_gamma_series, underflows, a, log_z)


def log_upper_gamma(a: Any, log_z: Any) -> Any:
    """Return the log of the regularised upper incomplete gamma function."""
    value = special.gammaincc(a, np.exp(log_z))
    far = mended(np.log(value), _log_upper_gamma_fraction, (value < _TINY) & (log_z > 0), a, log_z)
    return mended(far, lambda *at: log1mexp(_log_lower_gamma_series(*at)), log_z < -600, a, log_z)


def _log_beta_leading(a: Any, b: Any, logit: Any) -> Any:
    # The first step of the continued fraction; the next is negligible this far into the tail.
    step = np.log(special.expit(-logit) + (1 - b) / (a + 1) * special.expit(logit))
    return -a * softplus(-logit) - b * softplus(logit) - np.log(a) - log_beta(a, b) - step


def _log_beta_near_one(a: Any, b: Any, logit: Any) -> Any:
    rest = special.expit(-logit)
    value = 1 - special.betainc(b, a, rest)
    value = np.log(mended(value, special.betaincc, value < 1e-4, b, a, rest))  # Ten times slower.
    return mended(value, lambda *at: log1mexp(_log_beta_leading(*at)), logit > 600, b, a, -logit)


def _log_beta_saddlepoint(a: Any, b: Any, logit: Any) -> Any:
    """Return Barndorff-Nielsen's form, whose relative error falls as min(a, b)**-1.5."""
    side, small, p = np.where(a < b, 1, -1), np.minimum(a, b), np.minimum(a, b) / (a + b)
    gap = side * (logit - np.log(a / b))
    skew, root = 1 - 2 * p, np.sqrt(small * (1 - p))
    series = gap * root * np.sqrt(1 + gap * (skew / 3 + gap * (1 - 6 * p * (1 - p)) / 12))
    direct = np.sign(gap) * np.sqrt(2 * small * (np.log1p(p * np.expm1(gap)) / p - gap))
    r = np.where(np.abs(gap) < 1e-3, series, direct)
    q = root * np.expm1(gap) / (1 + p * np.expm1(gap))
    return special.log_ndtr(
        side * (r + np.where(np.abs(r) < 0.01, skew / (3 * root), np.log(q / r) / r))
    )


def log_incomplete_beta(a: Any, b: Any, logit: Any) -> Any:
    """Return the log of the regularised incomplete beta function at expit(logit)."""
    huge = np.minimum(a, b) > 1e7  # There SciPy's continued fraction takes very many steps.
    value = np.log(special.betainc(a, b, np.where(huge | (logit > 8), 1.0, special.expit(logit))))
    value = mended(value, _log_beta_near_one, (logit > 8) & ~huge, a, b, logit)
    value = mended(value, _log_beta_leading, (value < -660) | (logit < -600), a, b, logit)
    return mended(value, _log_beta_saddlepoint, huge & (np.abs(logit) < 600), a, b, logit)
