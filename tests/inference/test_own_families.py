"""A user's own family gets all that a built-in gets."""

import operator
import pickle
import subprocess
import sys
from math import inf

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import polygamma, psi

import lossprior as lp
from lossprior.catalogue.builtin import BUILT_IN

POSITIVE, REAL = (0, inf), (-inf, inf)
DATA = np.array([0.8, 1.7, 2.2, 3.1, 3.9, 1.1, 2.6, 5.2, 0.4, 2.9, 1.4])


def copy_of(name):
    """The same log-density, with none of the closed forms."""
    built_in = BUILT_IN[name]
    own = lp.Family(
        "own",
        built_in.log_density,
        built_in.parameters,
        built_in.support,
        discrete=built_in.discrete,
    )
    return lp.family(own, **built_in.ranges)


@pytest.mark.parametrize(
    "name",
    [
        *("weibull", "loglogistic", "gumbel", "laplace", "cauchy", "gamma", "inverse_gaussian"),
        *("beta", "pareto", "uniform", "negative_binomial", "geometric", "student_t"),
    ],
)
def test_a_copy_of_a_built_in_gives_its_results(name):
    data = {"beta": DATA / 6, "negative_binomial": np.ceil(DATA**2), "geometric": np.ceil(DATA)}
    censored = np.arange(11) == (-1 if name == "student_t" else 4)
    own, built_in = (
        lp.loss_matching(family).update(data.get(name, DATA), censored=censored)
        for family in (copy_of(name), name)
    )
    assert own.is_proper is True
    assert_allclose(own.summary(), built_in.summary(), rtol=2e-6)


@pytest.mark.parametrize(
    "name", ["weibull", "gumbel", "cauchy", "loglogistic", "pareto", "poisson"]
)
def test_tails_quantiles_and_moments_without_closed_forms(name):
    values = dict(zip(lp.family(name).names, (1.7, 2.5), strict=False))
    own, built_in = copy_of(name).at(**values), lp.family(name).at(**values)
    levels = np.array([1e-9, 0.02, 0.4, 0.93])
    for method, argument in (("ppf", levels), ("isf", levels), ("sf", built_in.isf(levels))):
        assert_allclose(getattr(own, method)(argument), getattr(built_in, method)(argument), 1e-7)
    assert_allclose([own.mean(), own.var()], [built_in.mean(), built_in.var()], 1e-7)


def rayleigh():
    return lp.Family("rayleigh", "log(x) - 2*log(s) - x**2/(2*s**2)", {"s": POSITIVE}, POSITIVE)


def test_rayleigh_is_conjugate():
    posterior = lp.jeffreys(rayleigh()).update(DATA, censored=DATA > 3)
    variance = stats.invgamma(8, scale=(DATA**2).sum() / 2)
    assert_allclose(posterior.quantile([0.1, 0.9])["s"], np.sqrt(variance.ppf([0.1, 0.9])), 1e-6)


def test_equal_families_share_their_derivations():
    first, second = (lp.Family("twin", "log(r) - r*x", {"r": POSITIVE}, POSITIVE) for _ in range(2))
    assert first == second
    expected = pytest.approx(len(DATA) / DATA.sum())
    assert lp.loss_matching(first).update(DATA).mean()["r"] == expected
    assert lp.jeffreys(second).update(DATA).mean()["r"] == expected


def test_sympy_and_keyword_names():
    y, rate = sp.symbols("y lambda", positive=True)
    for log_density in (sp.log(rate) - rate * y, "log(lambda) - lambda*x"):
        family = lp.Family("own", log_density, {"lambda": POSITIVE}, POSITIVE)
        assert lp.jeffreys(family).update([1, 2, 3]).mean()["lambda"] == pytest.approx(0.5)


def test_two_shapes_have_their_information_integrated():
    kumaraswamy = lp.Family(
        "kumaraswamy",
        "log(a*b) + (a - 1)*log(x) + (b - 1)*log(1 - x**a)",
        {"a": POSITIVE, "b": POSITIVE},
        (0, 1),
    )

    def log_jeffreys(a, b):  # Jones (2009).
        first = 1 + b / (b - 2) * ((psi(b) - psi(2)) ** 2 - polygamma(1, b) + polygamma(1, 2))
        return np.log(first / (a * b) ** 2 - ((psi(b + 1) - psi(2)) / (a * (b - 1))) ** 2) / 2

    a, b = np.array([0.5, 2.0, 7.0]), np.array([3.0, 0.7, 11.0])
    prior = lp.jeffreys(kumaraswamy)
    assert_allclose(prior.log_kernel(a=a, b=b), log_jeffreys(a, b), atol=1e-6)
    assert prior.update(DATA / 6).is_proper is True


def test_a_support_that_moves():
    family = lp.Family("own", "-log(theta)", {"theta": POSITIVE}, (0, "theta"))
    posterior = lp.loss_matching(family).update(DATA)
    assert posterior.quantile(0.9)["theta"] == pytest.approx(stats.pareto(11, scale=5.2).ppf(0.9))
    assert posterior.log_kernel(theta=5.1) == -inf


def test_exponential_family_is_the_papers():
    counts = lp.ExponentialFamily("exp(theta)", REAL, POSITIVE, "-loggamma(x + 1)", discrete=True)
    prior, theta = lp.loss_matching(counts, 3, 2), np.array([-1.0, 0.5, 2.0])
    paper = theta / 2 + 2 * (3 * theta - np.exp(theta))
    assert_allclose(np.diff(prior.log_kernel(theta=theta)), np.diff(paper), 1e-9)
    assert np.exp(prior.quantile(0.2)["theta"]) == pytest.approx(
        stats.gamma(6.5, scale=0.5).ppf(0.2)
    )
    waits = lp.ExponentialFamily("-log(-theta)", (-inf, 0), POSITIVE)
    assert lp.jeffreys(waits).update([1, 2, 3]).mean()["theta"] == pytest.approx(-0.5)


def test_a_pickle_opens_in_a_new_process():
    posterior = lp.jeffreys(rayleigh()).update(DATA)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).mean()['s'])"
    shown = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(posterior))
    assert float(shown) == posterior.mean()["s"]


@pytest.mark.parametrize(
    ("log_density", "message"),
    [
        ("-x**2/(2*s**2)", "must integrate to 1"),
        ("log(s) - log(1 + x)", "must integrate to 1"),
        ("-x", "does not use s"),
        ("log(s) - s*x - t", "no variable 't'"),
        ("__import__('os').getcwd()", "not allowed"),
        ("np.log(s) - s*x", "no module name"),
        ("open(s)", "no allowed function 'open'"),
        ("log(s) - s x", "write products with"),
        ("9**9**9**9 * s", "too large"),
        ("factorial(10**9) * s", "too large"),
        ("(" * 300 + "s" + ")" * 300, "Cannot read"),
        ("exp(" * 70 + "s" + ")" * 70, "nest"),
        ("s + " * 600 + "x", "2000 characters"),
        ("log(s)/0", "not a real number"),
        (lambda x, s: -x, "text or a SymPy expression"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "function",
)
def test_bad_densities_are_refused(log_density, message):
    with pytest.raises(lp.InputError, match=message):
        lp.Family("own", log_density, {"s": POSITIVE}, POSITIVE)


def test_a_cdf_must_match_its_density():
    arguments = "own", "log(r) - r*x", {"r": POSITIVE}, POSITIVE
    assert lp.Family(*arguments, cdf="1 - exp(-r*x)").at(r=2).sf(300) == pytest.approx(
        np.exp(-600), abs=0
    )
    with pytest.raises(lp.InputError, match="disagrees"):
        lp.Family(*arguments, cdf="exp(-r*x)")


def test_four_parameters_are_sampled():
    """With flat, narrow ranges on two of them, it must agree with the quadrature of the rest."""
    z = "((x - m)/s)"
    johnson = lp.Family(
        "johnson_su",
        f"log(d/s) - log(2*pi)/2 - log(1 + {z}**2)/2 - (g + d*asinh({z}))**2/2",
        {"m": REAL, "s": POSITIVE, "g": REAL, "d": POSITIVE},
        REAL,
    )
    x = stats.johnsonsu(-0.5, 1.5).rvs(80, random_state=0)
    sampled, integrated = (
        lp.loss_matching(family, information=None).update(x)
        for family in (
            lp.family(johnson, g=(-0.501, -0.499), d=(1.499, 1.501)),
            lp.family(johnson, g=-0.5, d=1.5),
        )
    )
    assert sampled.diagnostics["method"] != "quadrature"
    found, expected = sampled.summary().loc[["m", "s"]], integrated.summary()
    assert (np.abs(found - expected).max(axis=1) < 0.15 * expected["sd"]).all()
    assert sampled.predictive().cdf(1) == pytest.approx(integrated.predictive().cdf(1), abs=0.003)


def test_equal_families_share_their_derivations_safely():
    first, second = (lp.ExponentialFamily("-log(-theta)", (-inf, 0), (0, inf)) for _ in "ab")
    lp.loss_matching(first, information="sum").update([1.0, 2.0]).mean()
    posterior = lp.jeffreys(second).update([1.0, 2.0, 3.0])
    for each in (posterior, pickle.loads(pickle.dumps(posterior))):
        assert each.mean()["theta"] == pytest.approx(-3 / 6)


def test_a_derived_quantity_can_be_pickled():
    derived = lp.jeffreys("exponential").update([1, 2, 3]).derive(operator.methodcaller("mean"))
    median = derived.median()
    assert median == pytest.approx(stats.invgamma(3, scale=6).median())
    assert pickle.loads(pickle.dumps(derived)).median() == median


def test_an_exponential_loss_is_cut_only_where_it_truly_ends():
    half = (0, np.inf)
    density = "log(a*b) + b*x - a*(exp(b*x) - 1)"
    gompertz = lp.Family("gompertz", density, {"a": half, "b": half}, half)
    with pytest.warns(lp.LosspriorWarning, match=r"unless b lies in \(0, 0.5\)"):
        lp.loss_matching(gompertz, stats.expon(scale=2), 5)
    for belief in (stats.lognorm(0.3), lp.from_quantiles({0.05: 0.6, 0.95: 9.6}, complete=False)):
        with pytest.raises(lp.InputError, match="infinite for every parameter value"):
            lp.loss_matching(gompertz, belief, 5)


def test_draws_from_many_rows_follow_the_marginals():
    x = stats.weibull_min(1.5).rvs(5000, random_state=0)
    posterior = lp.loss_matching("weibull").update(np.minimum(x, 1.2), censored=x > 1.2)
    for name, draws in posterior.sample(5000, rng=1).items():
        assert stats.kstest(draws, posterior.marginal(name).cdf).pvalue > 1e-3
