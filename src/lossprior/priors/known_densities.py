"""Closed forms of users' distributions, which hold far into the tails and can be exported."""

from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.member import Distribution
from lossprior.numerics.distributions.univariate import Univariate
from lossprior.priors.score import ScorePrior
from lossprior.symbolic.numpy_code import compiled
from lossprior.symbolic.parse import number, parse

# The log-density less its constant, in z = (x - loc) / scale, under SciPy's names.
_LOG_KERNELS = {
    **dict.fromkeys(("norm", "halfnorm", "truncnorm"), "-z**2/2"),
    **dict.fromkeys(("cauchy", "halfcauchy"), "-log(1 + z**2)"),
    **dict.fromkeys(("expon", "truncexpon"), "-z"),
    **dict.fromkeys(("loguniform", "reciprocal"), "-log(z)"),
    **dict.fromkeys(("logistic", "halflogistic"), "-z - 2*softplus(-z)"),
    "uniform": "0",
    "t": "-(df + 1)/2*log(1 + z**2/df)",
    "laplace": "-abs(z)",
    "gumbel_r": "-z - exp(-z)",
    "gamma": "(a - 1)*log(z) - z",
    "chi2": "(df/2 - 1)*log(z) - z/2",
    "invgamma": "-(a + 1)*log(z) - 1/z",
    "lognorm": "-log(z) - log(z)**2/(2*s**2)",
    "weibull_min": "(c - 1)*log(z) - z**c",
    "rayleigh": "log(z) - z**2/2",
    "pareto": "-(b + 1)*log(z)",
    "lomax": "-(c + 1)*log(1 + z)",
    "beta": "(a - 1)*log(z) + (b - 1)*log(1 - z)",
    "betaprime": "(a - 1)*log(z) - (a + b)*log(1 + z)",
}
# The same in x, under the class and attribute names of PreliZ and of SciPy's new style.
_BY_CLASS = {
    **dict.fromkeys(("Normal", "TruncatedNormal"), "-(x - mu)**2/(2*sigma**2)"),
    "StandardNormal": "-x**2/2",
    "HalfNormal": "-x**2/(2*sigma**2)",
    "Uniform": "0",
    "StudentT": "-(nu + 1)/2*log(1 + (x - mu)**2/(nu*sigma**2))",
    "HalfStudentT": "-(nu + 1)/2*log(1 + x**2/(nu*sigma**2))",
    "Cauchy": "-log(1 + (x - alpha)**2/beta**2)",
    "HalfCauchy": "-log(1 + x**2/beta**2)",
    "Laplace": "-abs(x - mu)/b",
    "Exponential": "-lam*x",
    "Gamma": "(alpha - 1)*log(x) - beta*x",
    "InverseGamma": "-(alpha + 1)*log(x) - beta/x",
    "LogNormal": "-log(x) - (log(x) - mu)**2/(2*sigma**2)",
    "Beta": "(alpha - 1)*log(x) + (beta - 1)*log(1 - x)",
}
_ATTRIBUTES = ("mu", "sigma", "nu", "alpha", "beta", "lam", "b")


def _of_score_prior(prior: ScorePrior, x: sp.Symbol) -> sp.Expr | None:
    offset, (low, high) = x - number(prior.centre), prior.support()
    distance = offset if low == prior.centre else -offset if high == prior.centre else abs(offset)
    return {
        "flat": sp.S.Zero,
        "bowl": number(prior.w) * offset**2 / 2,
        "lomax": -2 * sp.log(1 + distance / number(prior.form.unit)),
    }.get(prior.shape)


def shape_names(family: Any) -> list[str]:
    """Return the names of a SciPy family's shape parameters."""
    return (family.shapes or "").replace(",", " ").split()


def _guessed(stated: Any, x: sp.Symbol) -> sp.Expr | None:
    if isinstance(stated, ScorePrior):
        return _of_score_prior(stated, x)
    if isinstance(stated, Distribution):
        family = stated.family
        values = {each: number(stated.parameters[each.name]) for each in family.symbols}
        # The constant is found from the values; in symbols it could be a vast factorial.
        kernel = family.log_density.as_independent(family.x, as_Add=True)[1]
        return kernel.xreplace(values | {family.x: x})
    is_scipy = hasattr(stated, "kwds") and type(stated.dist).__module__.startswith("scipy.")
    if is_scipy and getattr(stated.dist, "name", None) in _LOG_KERNELS:
        names = [*shape_names(stated.dist), "loc", "scale"]
        given = {"loc": 0, "scale": 1} | dict(zip(names, stated.args, strict=False)) | stated.kwds
        values = {name: number(float(value)) for name, value in given.items()}
        z = (x - values["loc"]) / values["scale"]
        if values.get("df") != sp.oo:
            return parse(_LOG_KERNELS[stated.dist.name], values | {"z": z})
    library, kind = type(stated).__module__.partition(".")[0], type(stated).__name__
    if library in ("preliz", "scipy") and kind in _BY_CLASS:
        values = {n: number(float(getattr(stated, n))) for n in _ATTRIBUTES if hasattr(stated, n)}
        return parse(_BY_CLASS[kind], values | {"x": x})
    return None


@np.errstate(all="ignore")
def log_density_of(stated: Any, read: Univariate, x: sp.Symbol) -> sp.Expr | None:
    """Return the normalised log-density on its support, if a known form agrees with its values."""
    kernel = _guessed(stated, x)
    if kernel is None or not getattr(stated, "is_proper", True):
        return kernel
    points = read.ppf([0.2, 0.45, 0.9])
    gaps = read.logpdf(points) - compiled([x], kernel)(points)
    gaps = gaps[np.isfinite(gaps)]
    agrees = len(gaps) and np.ptp(gaps) < 1e-6 + 1e-12 * abs(gaps[0])
    return kernel + number(float(gaps[0])) if agrees else None
