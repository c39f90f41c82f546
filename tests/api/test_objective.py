import pickle
from math import inf

import numpy as np
import pytest
from scipy import integrate, special, stats
from shared_files import reference_cases

import lossprior as lp

LINE, HALF = (-inf, inf), (0, inf)
KNOWN_SD = lp.family("normal", sd=1)
A = np.array([0.3, 2.5, 40.0])
T = special.polygamma(1, A)


@pytest.fixture(scope="module")
def own_weibull():
    density = "log(k/s) + (k - 1)*log(x/s) - (x/s)**k"
    return lp.Family("own", density, {"k": HALF, "s": HALF}, HALF)


def assert_proportional(prior, expected, tolerance=1e-9, **values):
    assert np.ptp(prior.log_kernel(**values) - np.log(expected)) < tolerance


@pytest.mark.parametrize("case", reference_cases("objective", lambda c: c["kind"] == "objective"))
def test_reference_values(case):
    prior = pickle.loads(pickle.dumps(getattr(lp, case["prior"])(case["family"], **case["args"])))
    for each in case["expected"]["log_prior_diff"]:
        found = prior.log_kernel(each["at"]) - prior.log_kernel(each["from"])
        assert found == pytest.approx(each["value"], abs=1e-10)


@pytest.mark.parametrize(
    ("build", "arguments", "expected"),
    [
        (lp.reference, {}, np.sqrt(T - 1 / A) / A[::-1]),
        (lp.reference, {"order": ["rate"]}, np.sqrt(T) / A[::-1]),
        (lp.reference, {"order": [["rate", "shape"]]}, np.sqrt(A * T - 1) / A[::-1]),
        (lp.probability_matching, {}, np.sqrt(T - 1 / A) / A[::-1]),
        (lp.probability_matching, {"interest": "rate"}, np.sqrt(T * (A * T - 1)) / A[::-1]),
        (lp.hartigan, {}, 1),
        (lp.uniform, {}, 1),
    ],
)
def test_gamma(build, arguments, expected):
    assert_proportional(build("gamma", **arguments), expected, shape=A, rate=A[::-1])


def test_a_large_gamma_shape_keeps_its_digits():
    a = np.array([1e4, 1e9, 1e30])
    expected = np.sqrt(1 / (2 * a**2) + 1 / (6 * a**3))
    assert_proportional(lp.reference("gamma"), expected, shape=a, rate=1)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("build", [lp.reference, lp.probability_matching])
def test_location_and_scale_families(build, first, own_weibull):
    assert_proportional(build("normal", ("mean", "sd")[first]), 1 / A, mean=-A, sd=A)
    b = A[[1, 2, 0]]
    assert_proportional(build("weibull", ("shape", "scale")[first]), 1 / A / b, shape=A, scale=b)
    assert_proportional(build(own_weibull, "ks"[first]), 1 / A / b, 1e-6, k=A, s=b)


def test_a_users_family_gives_the_built_in_posterior(own_weibull):
    data = [0.8, 1.7, 2.2, 3.1, 3.9, 1.1]
    own = lp.reference(own_weibull).update(data).quantile([0.05, 0.95])
    known = lp.loss_matching("weibull").update(data).quantile([0.05, 0.95])
    assert np.array(list(own.values())) == pytest.approx(np.array(list(known.values())), rel=1e-5)


def test_matching_gives_the_confidence_limits_of_a_normal_sd():
    data = np.array([0.8, 1.7, 2.2, 3.1, 3.9])
    found = lp.probability_matching("normal", interest="sd").update(data).marginal("sd").ppf(0.95)
    assert found == pytest.approx(np.sqrt(5 * data.var() / stats.chi2(4).ppf(0.05)), rel=1e-6)


def test_reference_on_a_compact_set():
    with pytest.raises(lp.InputError, match="Bound b"):
        lp.reference("beta")

    def direct(a, b):
        def h2(b):
            return special.polygamma(1, b) - special.polygamma(1, a + b)

        def h1(b):
            both = special.polygamma(1, a + b)
            return special.polygamma(1, a) - both - both**2 / h2(b)

        total = integrate.quad(lambda b: h2(b) ** 0.5, 0.5, 20)[0]
        mean = integrate.quad(lambda b: h2(b) ** 0.5 * np.log(h1(b)) / 2, 0.5, 20)[0] / total
        return np.exp(mean) * h2(b) ** 0.5 / total

    b, prior = np.array([1, 3, 9.0]), lp.reference(lp.family("beta", b=(0.5, 20)))
    assert_proportional(prior, list(map(direct, A, b)), 1e-7, a=A, b=b)


@pytest.fixture(scope="module")
def between_theta_and_its_square():
    return lp.Family("u", "-log(t**2 - t)", {"t": (1, inf)}, ("t", "t**2"))


def test_non_regular_limits(between_theta_and_its_square):
    prior = lp.reference(between_theta_and_its_square)
    assert prior.log_kernel(t=4) - prior.log_kernel(t=2) == pytest.approx(-1.17641, abs=1e-5)
    assert prior.update([2.5, 3.9, 3.1]).marginal("t").support() == pytest.approx((3.9**0.5, 2.5))
    prior = lp.reference(lp.family("uniform", low=0))
    assert_proportional(prior, 1 / A, high=A)
    assert prior.update([1, 4, 2]).marginal("high").sf(8) == pytest.approx(1 / 8, rel=1e-6)


def test_the_numerical_algorithm(between_theta_and_its_square):
    prior = lp.reference(between_theta_and_its_square, method="simulation")
    assert prior.log_kernel(t=4) - prior.log_kernel(t=2) == pytest.approx(-1.17641, abs=0.01)
    assert "Monte Carlo error" in repr(prior)
    assert_proportional(lp.reference(lp.family("uniform", low=0), k=20, m=20), 1 / A, 1e-5, high=A)
    assert_proportional(lp.reference("exponential", k=20, m=20), 1 / A, 1e-3, rate=A)
    ramp = lp.Family("ramp", "log(2*(t - x)/t**2)", {"t": HALF}, (0, "t"))
    assert_proportional(lp.reference(ramp), 1 / A, 1e-3, t=A)


@pytest.mark.parametrize(
    ("family", "data", "estimate"),
    [("poisson", [2, 5, 5], 4), ("bernoulli", [1, 0, 0, 0], 0.25)],
)
def test_hartigans_estimate_is_the_maximum_likelihood_one(family, data, estimate):
    prior = lp.hartigan(family)
    assert list(prior.update(data).mean().values()) == pytest.approx([estimate], rel=1e-6)
    assert prior.update([0, 0]).is_proper is False


def test_hartigan_outside_exponential_families(own_weibull):
    # For the Laplace, I = diag(1, 1) / scale**2 and E[l_ij l_k] I^jk = (0, -3 / scale).
    assert_proportional(lp.hartigan("laplace"), A**-3, loc=A, scale=A)
    for family in ("weibull", own_weibull):
        with pytest.raises(lp.InputError, match="does not exist"):
            lp.hartigan(family)

    def gradient(r):  # E[l'' l'] / E[l'**2] for the size of a negative binomial with mean 2.
        x = np.arange(3000)
        first = special.psi(x + r) - special.psi(r) + np.log(r / (r + 2)) + (2 - x) / (r + 2)
        second = special.polygamma(1, x + r) + x / (r + 2) ** 2
        mass = stats.nbinom(r, r / (r + 2)).pmf(x)
        return mass @ (first * second) / (mass @ first**2)

    prior = lp.hartigan(lp.family("negative_binomial", mean=2))
    found = prior.log_kernel(size=5) - prior.log_kernel(size=0.5)
    assert found == pytest.approx(integrate.quad(gradient, 0.5, 5)[0], abs=1e-7)


def test_kullback_risk():
    rate = lp.kullback_risk("poisson", "rate").marginal("rate")
    assert rate.ppf([0.1, 0.9]) == pytest.approx(stats.gamma(0.5).ppf([0.1, 0.9]), rel=1e-6)
    matched = lp.loss_matching("normal", stats.norm(), c=3, information="det")
    risk = lp.kullback_risk("normal", "3*(log(sd) + (1 + mean**2)/(2*sd**2))")
    assert_proportional(risk, np.exp(matched.log_kernel(mean=A, sd=A)), mean=A, sd=A)


@pytest.mark.parametrize(
    ("family", "constraints", "expected"),
    [
        ("poisson", {"rate": 2e-9}, stats.expon(scale=2e-9)),
        ("poisson", {"rate": 1, "rate**2": 2}, stats.expon()),
        ("poisson", {"rate": 3, "log(rate)": special.psi(3)}, stats.gamma(3)),
        (KNOWN_SD, {"mean": 1, "mean**2": 5}, stats.norm(1, 2)),
        (KNOWN_SD, {"mean": 1000, "mean**2": 1e6 + 1}, stats.norm(1000, 1)),
        (KNOWN_SD, {"abs(mean - 1)": 2}, stats.laplace(1, 2)),
        (KNOWN_SD, {"log(1 + mean**2)": np.log(4)}, stats.cauchy()),
        ("bernoulli", {"p": 0.3}, stats.truncexpon(2.6721038553, scale=1 / 2.6721038553)),
    ],
)
def test_maximum_entropy(family, constraints, expected):
    prior, levels = lp.maximum_entropy(family, constraints), [0.05, 0.6, 0.9]
    (name,), points = prior.names, expected.ppf(levels)
    assert_proportional(prior, expected.pdf(points), 1e-8, **{name: points})
    assert prior.quantile(levels)[name] == pytest.approx(points, rel=1e-5, abs=0)


def test_maximum_entropy_of_linked_parameters_and_of_a_die():
    prior = lp.maximum_entropy("gamma", {"shape": 2, "rate": 1, "shape*rate": 1.5})
    assert prior.mean() == pytest.approx({"shape": 2, "rate": 1}, rel=1e-5)
    product = prior.derive(lambda f: f.parameters["shape"] * f.parameters["rate"])
    assert product.mean() == pytest.approx(1.5, rel=1e-5)
    die = lp.maximum_entropy("poisson", {"rate": 4.5}, candidates=range(1, 7))
    assert np.diff(np.log(die.weights)) == pytest.approx(0.3710489381, abs=1e-10)
    based = lp.maximum_entropy("poisson", {"rate": 3}, base="1/sqrt(rate)")
    assert_proportional(based, stats.gamma(0.5, scale=6).pdf(A), rate=A)


@pytest.mark.parametrize(
    ("family", "constraints"),
    [
        (KNOWN_SD, {"mean": 1}),
        ("bernoulli", {"p": 1.3}),
        ("poisson", {"rate": 1, "rate**2": 3}),
        ("poisson", {"rate": 1, "rate**2": 0.5}),
        ("normal", {"sd": 2}),
    ],
)
def test_no_density_of_greatest_entropy(family, constraints):
    with pytest.raises(lp.InputError, match="greatest entropy"):
        lp.maximum_entropy(family, constraints)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lp.reference("gamma", ["shape", "shape"]), "once"),
        (lambda: lp.reference("gamma", ["scale"]), "no parameter"),
        (lambda: lp.reference("gamma", method="simulation"), "one parameter"),
        (lambda: lp.reference("binomial"), "trials"),
        (lambda: lp.hartigan("categorical"), "lp.jeffreys"),
        (lambda: lp.hartigan("pareto"), "Fisher information"),
        (lambda: lp.probability_matching("beta", "a"), "Peers"),
        (lambda: lp.kullback_risk("poisson", "x"), "no variable"),
        (lambda: lp.maximum_entropy("poisson", ["rate"]), "maps"),
        (lambda: lp.maximum_entropy(KNOWN_SD, {"log(mean)": 1}), "undefined"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lp.InputError, match=message):
        call()


def test_hartigans_prior_for_a_symmetric_location_is_flat():
    own = lp.Family("own", "-log(pi*(1 + (x - m)**2))", {"m": LINE}, LINE)
    assert lp.hartigan(own).update([1, 2, 3, 4]).mean()["m"] == pytest.approx(2.5)
