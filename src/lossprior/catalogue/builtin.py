"""The built-in families of one number. To add one, declare it here."""

from math import inf
from typing import Any

# These define functions that are named below.
from lossprior.catalogue import beta_binomial, curvatures, pearson, shape_quantiles  # noqa: F401
from lossprior.catalogue.declaration import Declaration

REAL, POSITIVE, UNIT = (-inf, inf), (0.0, inf), (0.0, 1.0)
_LOCATION_SCALE = {"loc": REAL, "scale": POSITIVE}
_SHAPE_SCALE = {"shape": POSITIVE, "scale": POSITIVE}
_Z = "((x - loc)/scale)"
_T_TAIL = f"exp(log_incomplete_beta(df/2, 1/2, log(df/{_Z}**2)))/2"
_SHAPES = "p*precision, (1 - p)*precision"


def _pearson3(name: str, y: str, log_slope: str, **rest: Any) -> Declaration:
    """Return the family in which `y`, a function of x, has Pearson's type III distribution."""
    z, rim = f"(({y} - mean)/sd)", "((4 - skew**2)*(2 - skew**2))"
    return Declaration(
        name,
        f"{log_slope} - log(sd) - log(2*pi)/2 - stirling_rest(skew**2/4)"
        f" + pearson3_exponent(skew, {z})",
        {"mean": REAL, "sd": POSITIVE, "skew": REAL},
        ranges={"skew": (-1.4, 1.4)},  # The information is infinite from the root of 2 on.
        inside=f"sd + skew*({y} - mean)/2",
        cdf=f"exp(log_pearson3_cdf(skew, {z}))",
        sf=f"exp(log_pearson3_cdf(-skew, -{z}))",
        information=(
            *("2/(sd**2*(2 - skew**2))", "-2*skew/(sd**2*(2 - skew**2))", f"2*skew**2/(sd*{rim})"),
            *("4/(sd**2*(2 - skew**2))", f"-4*skew/(sd*{rim})"),
            f"trigamma_rest(skew**2/4) + 2*skew**2/{rim}",
        ),
        determinant="4*(trigamma_rest(skew**2/4) + 2*skew**2/(4 - skew**2)**2)"
        "/(sd**4*(2 - skew**2))",
        **rest,
    )


def _log_pearson3_moment(order: int) -> str:
    s = f"({order}*log(10)*sd)"
    return f"exp({order}*log(10)*mean - {s}**2*log1p_rest(-skew*{s}/2))"


_DECLARATIONS = (
    Declaration(
        "normal",
        "-log(sd) - log(2*pi)/2 - (x - mean)**2/(2*sd**2)",
        {"mean": REAL, "sd": POSITIVE},
        REAL,
        cdf="normal_cdf((x - mean)/sd)",
        quantile="mean + sd*normal_quantile(log_p)",
        mean="mean",
        variance="sd**2",
    ),
    Declaration(
        "normal_precision",
        "log(precision)/2 - log(2*pi)/2 - precision*(x - mean)**2/2",
        {"mean": REAL, "precision": POSITIVE},
        REAL,
        cdf="normal_cdf((x - mean)*sqrt(precision))",
        quantile="mean + normal_quantile(log_p)/sqrt(precision)",
        mean="mean",
        variance="1/precision",
    ),
    Declaration(
        "lognormal",
        "-log(x) - log(sdlog) - log(2*pi)/2 - (log(x) - meanlog)**2/(2*sdlog**2)",
        {"meanlog": REAL, "sdlog": POSITIVE},
        POSITIVE,
        cdf="normal_cdf((log(x) - meanlog)/sdlog)",
        quantile="exp(meanlog + sdlog*normal_quantile(log_p))",
        mean="exp(meanlog + sdlog**2/2)",
        variance="expm1_ratio(1, sdlog**2)*exp(2*meanlog + sdlog**2)",
    ),
    Declaration(
        "exponential",
        "log(rate) - rate*x",
        {"rate": POSITIVE},
        POSITIVE,
        sf="exp(-rate*x)",
        quantile="-log_q/rate",
        mean="1/rate",
        variance="1/rate**2",
        by_mean={"rate": "1/mean"},
    ),
    Declaration(
        "gamma",
        "shape*log(rate) - loggamma(shape) + (shape - 1)*log(x) - rate*x",
        {"shape": POSITIVE, "rate": POSITIVE},
        POSITIVE,
        cdf="gammainc(shape, rate*x)",
        sf="gammaincc(shape, rate*x)",
        quantile="exp(log_gamma_quantile(shape, log_p, log_q))/rate",
        mean="shape/rate",
        variance="shape/rate**2",
        by_mean={"rate": "shape/mean"},
    ),
    Declaration(
        "inverse_gamma",
        "shape*log(scale) - loggamma(shape) - (shape + 1)*log(x) - scale/x",
        _SHAPE_SCALE,
        POSITIVE,
        cdf="gammaincc(shape, scale/x)",
        sf="gammainc(shape, scale/x)",
        quantile="scale*exp(-log_gamma_quantile(shape, log_q, log_p))",
        mean="where(shape > 1, scale/(shape - 1), inf)",
        variance="where(shape > 2, scale**2/((shape - 1)**2*(shape - 2)), inf)",
    ),
    Declaration(
        "weibull",
        "log(shape) - log(x) + shape*log(x/scale) - (x/scale)**shape",
        _SHAPE_SCALE,
        POSITIVE,
        sf="exp(-(x/scale)**shape)",
        quantile="scale*exp(log(-log_q)/shape)",
        mean="scale*exp(loggamma(1 + 1/shape))",
        variance="scale**2*exp(loggamma(1 + 2/shape))"
        "*(1 - exp(2*loggamma(1 + 1/shape) - loggamma(1 + 2/shape)))",
        information=(
            "(pi**2/6 + (1 - EulerGamma)**2)/shape**2",
            "-(1 - EulerGamma)/scale",
            "shape**2/scale**2",
        ),
        determinant="pi**2/(6*scale**2)",
    ),
    Declaration(
        "loglogistic",
        "log(shape) - log(x) + shape*log(x/scale) - 2*log(1 + (x/scale)**shape)",
        _SHAPE_SCALE,
        POSITIVE,
        sf="1/(1 + (x/scale)**shape)",
        quantile="scale*exp((log_p - log_q)/shape)",
        mean="where(shape > 1, scale*pi/shape/sin(pi/shape), inf)",
        variance="where(shape > 2, scale**2*"
        "(2*pi/shape/sin(2*pi/shape) - (pi/shape/sin(pi/shape))**2), inf)",
        information=("(3 + pi**2)/(9*shape**2)", "0", "shape**2/(3*scale**2)"),
    ),
    Declaration(
        "inverse_gaussian",
        "log(shape/(2*pi*x**3))/2 - shape*(x - mean)**2/(2*mean**2*x)",
        {"mean": POSITIVE, "shape": POSITIVE},
        POSITIVE,
        cdf="normal_cdf(sqrt(shape/x)*(x/mean - 1))"
        " + exp(2*shape/mean)*normal_cdf(-sqrt(shape/x)*(x/mean + 1))",
        sf="normal_cdf(sqrt(shape/x)*(1 - x/mean))"
        " - exp(2*shape/mean)*normal_cdf(-sqrt(shape/x)*(x/mean + 1))",
        mean="mean",
        variance="mean**3/shape",
    ),
    Declaration(
        "pareto",
        "log(shape) - log(x) - shape*log(x/scale)",
        _SHAPE_SCALE,
        ("scale", inf),
        sf="(scale/x)**shape",
        quantile="scale*exp(-log_q/shape)",
        mean="where(shape > 1, shape*scale/(shape - 1), inf)",
        variance="where(shape > 2, shape*scale**2/((shape - 1)**2*(shape - 2)), inf)",
        information=("1/shape**2", "0", "shape**2/scale**2"),
    ),
    Declaration(
        "beta",
        "(a - 1)*log(x) + (b - 1)*log(1 - x) - betaln(a, b)",
        {"a": POSITIVE, "b": POSITIVE},
        UNIT,
        cdf="betainc(a, b, x)",
        sf="betainc(b, a, 1 - x)",
        mean="a/(a + b)",
        variance="a*b/((a + b)**2*(a + b + 1))",
        determinant="beta_determinant(a, b)",
        by_mean={"a": "mean*precision", "b": "(1 - mean)*precision"},
    ),
    Declaration(
        "uniform",
        "-log(high - low)",
        {"low": REAL, "high": REAL},
        ("low", "high"),
        cdf="(x - low)/(high - low)",
        sf="(high - x)/(high - low)",
        quantile="low*exp(log_q) + high*exp(log_p)",
        mean="(low + high)/2",
        variance="(high - low)**2/12",
        information=("1/(high - low)**2", "0", "1/(high - low)**2"),
    ),
    Declaration(
        "logistic",
        f"-log(scale) + {_Z} - 2*softplus({_Z})",
        _LOCATION_SCALE,
        REAL,
        cdf=f"expit({_Z})",
        quantile="loc + scale*(log_p - log_q)",
        mean="loc",
        variance="pi**2*scale**2/3",
        information=("1/(3*scale**2)", "0", "(3 + pi**2)/(9*scale**2)"),
        if_binary="The logistic family is continuous. For a logistic regression, use bernoulli.",
    ),
    Declaration(
        "laplace",
        "-log(2*scale) - abs(x - loc)/scale",
        _LOCATION_SCALE,
        REAL,
        cdf=f"where(x < loc, exp({_Z})/2, 1 - exp(-{_Z})/2)",
        sf=f"where(x > loc, exp(-{_Z})/2, 1 - exp({_Z})/2)",
        quantile="loc + scale*where(log_p < log_q, log_p + log(2), -log_q - log(2))",
        mean="loc",
        variance="2*scale**2",
        information=("1/scale**2", "0", "1/scale**2"),
    ),
    Declaration(
        "gumbel",
        f"-log(scale) - {_Z} - exp(-{_Z})",
        _LOCATION_SCALE,
        REAL,
        cdf=f"exp(-exp(-{_Z}))",
        quantile="loc - scale*log(-log_p)",
        mean="loc + EulerGamma*scale",
        variance="pi**2*scale**2/6",
        information=(
            "1/scale**2",
            "-(1 - EulerGamma)/scale**2",
            "(pi**2/6 + (1 - EulerGamma)**2)/scale**2",
        ),
        determinant="pi**2/(6*scale**4)",
    ),
    Declaration(
        "smallest_extreme_value",
        f"-log(scale) + {_Z} - exp({_Z})",
        _LOCATION_SCALE,
        REAL,
        sf=f"exp(-exp({_Z}))",
        quantile="loc + scale*log(-log_q)",
        mean="loc - EulerGamma*scale",
        variance="pi**2*scale**2/6",
        information=(
            "1/scale**2",
            "(1 - EulerGamma)/scale**2",
            "(pi**2/6 + (1 - EulerGamma)**2)/scale**2",
        ),
        determinant="pi**2/(6*scale**4)",
    ),
    Declaration(
        "cauchy",
        f"-log(pi*scale) - log(1 + {_Z}**2)",
        _LOCATION_SCALE,
        REAL,
        cdf=f"atan2(1, -{_Z})/pi",
        sf=f"atan2(1, {_Z})/pi",
        quantile="loc + scale*where(log_p < log_q, -1/tan(pi*exp(log_p)), 1/tan(pi*exp(log_q)))",
        mean="inf",
        variance="inf",
        information=("1/(2*scale**2)", "0", "1/(2*scale**2)"),
    ),
    Declaration(
        "student_t",
        "loggamma((df + 1)/2) - loggamma(df/2) - log(pi*df)/2 - log(scale)"
        f" - (df + 1)/2*log(1 + {_Z}**2/df)",
        {"df": POSITIVE, **_LOCATION_SCALE},
        REAL,
        ranges={"df": (1.0, inf)},
        tends_to=("df", "normal"),
        cdf=f"where(x < loc, {_T_TAIL}, 1 - {_T_TAIL})",
        sf=f"where(x > loc, {_T_TAIL}, 1 - {_T_TAIL})",
        quantile="loc + scale*student_t_quantile(df, log_p, log_q)",
        mean="where(df > 1, loc, inf)",
        variance="where(df > 2, scale**2*df/(df - 2), inf)",
        information=(
            *("student_t_df(df)/4 + 2/(df*(df + 1)**2*(df + 3))", "0"),
            "-2/((df + 1)*(df + 3)*scale)",
            *("(df + 1)/((df + 3)*scale**2)", "0", "2*df/((df + 3)*scale**2)"),
        ),
        determinant="student_t_df(df)*df*(df + 1)/(2*(df + 3)**2*scale**4)",
    ),
    Declaration(
        "gev",
        f"-log(scale) - (1 + shape)*log1p_ratio(shape, {_Z}) - exp(-log1p_ratio(shape, {_Z}))",
        {**_LOCATION_SCALE, "shape": (-0.5, inf)},
        REAL,
        ranges={"shape": (-0.5, 1.0)},
        inside="scale + shape*(x - loc)",
        cdf=f"exp(-exp(-log1p_ratio(shape, {_Z})))",
        quantile="loc + scale*expm1_ratio(shape, -log(-log_p))",
        mean="where(shape >= 1, inf, loc + scale*where(abs(shape) < 1e-5,"
        " EulerGamma + (EulerGamma**2/2 + pi**2/12)*shape, (gamma(1 - shape) - 1)/shape))",
        variance="where(shape >= 1/2, inf, scale**2*where(abs(shape) < 1e-4,"
        " pi**2/6 + (EulerGamma*pi**2/3 + 2*zeta(3))*shape,"
        " (gamma(1 - 2*shape) - gamma(1 - shape)**2)/shape**2))",
        information=(
            "(1 + shape)**2*gamma(1 + 2*shape)/scale**2",
            *("gev_loc_scale(shape)/scale**2", "gev_loc_shape(shape)/scale"),
            *("gev_scale_scale(shape)/scale**2", "gev_scale_shape(shape)/scale"),
            "gev_shape_shape(shape)",
        ),
        determinant="gev_determinant(shape)/scale**4",
    ),
    Declaration(
        "generalized_pareto",
        "-log(scale) - (1 + shape)*log1p_ratio(shape, x/scale)",
        {"scale": POSITIVE, "shape": (-0.5, inf)},
        POSITIVE,
        ranges={"shape": (-0.5, 1.0)},
        inside="scale + shape*x",
        sf="exp(-log1p_ratio(shape, x/scale))",
        quantile="scale*expm1_ratio(shape, -log_q)",
        mean="where(shape < 1, scale/(1 - shape), inf)",
        variance="where(shape < 1/2, scale**2/((1 - shape)**2*(1 - 2*shape)), inf)",
        information=(
            "1/((1 + 2*shape)*scale**2)",
            "1/((1 + shape)*(1 + 2*shape)*scale)",
            "2/((1 + shape)*(1 + 2*shape))",
        ),
    ),
    _pearson3(
        "pearson3",
        "x",
        "0",
        support=REAL,
        quantile="mean + sd*pearson3_quantile(skew, log_p, log_q)",
        mean="mean",
        variance="sd**2",
    ),
    _pearson3(
        "log_pearson3",
        "log(x)/log(10)",
        "-log(x) - log(log(10))",
        support=POSITIVE,
        quantile="exp(log(10)*(mean + sd*pearson3_quantile(skew, log_p, log_q)))",
        mean=f"where(skew*sd*log(10) < 2, {_log_pearson3_moment(1)}, inf)",
        variance="where(skew*sd*log(10) < 1,"
        f" {_log_pearson3_moment(2)} - {_log_pearson3_moment(1)}**2, inf)",
    ),
    Declaration(
        "bernoulli",
        "x*log(p) + (1 - x)*log(1 - p)",
        {"p": UNIT},
        UNIT,
        discrete=True,
        sf="p",
        mean="p",
        variance="p*(1 - p)",
    ),
    Declaration(
        "binomial",
        "log(binomial(trials, x)) + x*log(p) + (trials - x)*log(1 - p)",
        {"p": UNIT},
        (0.0, "trials"),
        discrete=True,
        constants=("trials",),
        cdf="betainc(trials - x, x + 1, 1 - p)",
        sf="betainc(x + 1, trials - x, p)",
        mean="trials*p",
        variance="trials*p*(1 - p)",
    ),
    Declaration(
        "beta_binomial",
        "log(binomial(trials, x)) + log_rising(p*precision, x)"
        " + log_rising((1 - p)*precision, trials - x) - log_rising(precision, trials)",
        {"p": UNIT, "precision": POSITIVE},
        (0.0, "trials"),
        discrete=True,
        constants=("trials",),
        mean="trials*p",
        variance="trials*p*(1 - p)*(precision + trials)/(precision + 1)",
        tends_to=("precision", "binomial"),
        information=(
            f"beta_binomial_information(0, trials, {_SHAPES})/(p*(1 - p))**2",
            f"beta_binomial_information(1, trials, {_SHAPES})/(p*(1 - p)*precision)",
            f"beta_binomial_information(2, trials, {_SHAPES})/precision**2",
        ),
    ),
    Declaration(
        "poisson",
        "x*log(rate) - rate - loggamma(x + 1)",
        {"rate": POSITIVE},
        POSITIVE,
        discrete=True,
        cdf="gammaincc(x + 1, rate)",
        sf="gammainc(x + 1, rate)",
        mean="rate",
        variance="rate",
    ),
    Declaration(
        "geometric",
        "log(p) + (x - 1)*log(1 - p)",
        {"p": UNIT},
        (1.0, inf),
        discrete=True,
        sf="(1 - p)**x",
        mean="1/p",
        variance="(1 - p)/p**2",
    ),
    Declaration(
        "negative_binomial",
        "loggamma(x + size) - loggamma(size) - loggamma(x + 1)"
        " - size*log(1 + mean/size) - x*log(1 + size/mean)",
        {"mean": POSITIVE, "size": POSITIVE},
        POSITIVE,
        discrete=True,
        cdf="exp(log_incomplete_beta(size, x + 1, log(size/mean)))",
        sf="exp(log_incomplete_beta(x + 1, size, log(mean/size)))",
        mean="mean",
        variance="mean + mean**2/size",
        tends_to=("size", "poisson"),
        information=(
            *("size/(mean*(mean + size))", "0"),
            "exp(log_size_information(log(size), log(mean/size)))",
        ),
    ),
)

BUILT_IN = {declaration.name: declaration for declaration in _DECLARATIONS}
