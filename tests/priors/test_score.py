import pickle
from math import inf

import numpy as np
import pytest
from scipy import integrate, stats
from shared_files import reference_cases

import lossprior as lp

LINE, HALF = (-inf, inf), (0, inf)
PRIORS = [
    {"domain": (0, 1)},
    {"domain": (0, 1), "shape": "smooth"},
    {"domain": (0, 1), "u0": 1.14, "centre": 0.2},
    {"domain": (0, 1e-7), "u0": 1.14},
    {"domain": HALF, "u0": 1.31},
    {"domain": (-inf, 3), "reach": 60},
    {"domain": HALF, "reach": 1e6},
    {"domain": LINE, "u0": 0.01},
    {"domain": LINE, "u0": 1e-200},
    {"domain": LINE, "reach": 1e-6},
    {"domain": LINE, "u0": 0.8, "c": 5, "w": 2, "centre": 1},
    {"domain": LINE, "reach": 1, "c": 1},
    {"domain": LINE, "reach": 0.5, "c": 7},
    {"domain": (-2, 3), "c": 0, "w": 5, "centre": 0},
    {"domain": (2, 5), "u0": 0},
    {"domain": (-1, 40), "shape": "lomax", "centre": 0, "scale": 2},
]


def integral(prior, fn, high=inf):
    low, end = prior.support()
    points = np.clip([prior.centre, low + 45, end - 45], low, end)
    edges = np.unique(np.minimum([low, *points, end], high))
    return sum(
        integrate.quad(lambda x: fn(x) * prior.pdf(x), a, b, epsabs=0, epsrel=1e-10)[0]
        for a, b in zip(edges[:-1], edges[1:], strict=False)  # noqa: RUF007
    )


@pytest.mark.parametrize("case", reference_cases("objective", lambda c: c["kind"] == "score"))
def test_reference_values(case):
    prior, expected = lp.score_prior(**case["args"]), case["expected"]
    assert prior.support() == pytest.approx([float(end) for end in expected["support"]], rel=1e-11)
    assert prior.pdf(expected["points"]) == pytest.approx(expected["pdf"], rel=1e-10, abs=0)
    assert prior.cdf(expected["points"]) == pytest.approx(expected["cdf"], rel=1e-10, abs=0)


@pytest.mark.parametrize("arguments", PRIORS, ids=str)
def test_is_a_whole_distribution(arguments):
    prior = pickle.loads(pickle.dumps(lp.score_prior(**arguments)))
    levels = np.array([1e-4, 0.01, 0.3, 0.62, 0.99])
    points = prior.ppf(levels)
    assert prior.cdf(points) == pytest.approx(levels, rel=1e-9)
    assert prior.sf(prior.isf(levels)) == pytest.approx(levels, rel=1e-9)
    assert integral(prior, lambda x: 1, points[3]) == pytest.approx(0.62, rel=1e-9)
    mean, sd = prior.mean(), prior.std()
    assert integral(prior, lambda x: 9 + (x - mean) / sd) == pytest.approx(9, rel=1e-9)
    assert integral(prior, lambda x: ((x - mean) / sd) ** 2) == pytest.approx(1, rel=1e-8)
    low, high = prior.support()
    outside = [-inf, low - 1, high + 1, inf]
    assert prior.pdf(outside).tolist() == [0] * 4
    assert prior.cdf(outside).tolist() == [0, 0, 1, 1]
    assert stats.kstest(prior.rvs(2000, rng=1), prior.cdf).pvalue > 1e-4


@pytest.mark.parametrize("arguments", PRIORS[:-1], ids=str)
def test_the_combined_score_is_constant(arguments):
    prior = lp.score_prior(**arguments)
    if prior.support()[1] - prior.support()[0] < 1e-6:  # Rounding hides so slight a curvature.
        prior = lp.score_prior(**arguments | {"domain": (0, 0.1)})
    points = prior.ppf(np.linspace(0.02, 0.98, 12))
    score = lp.scores.combined(prior, points, prior.w)
    size = np.abs(lp.scores.hyvarinen(prior, points)).max() + 1
    assert np.ptp(score) < 1e-7 * size


def test_the_lomax_score_is_zero():
    prior = lp.score_prior(HALF, scale=3)
    assert lp.scores.local("p**3/dp**2")(prior, [0.1, 2, 30]) == pytest.approx(0, abs=1e-3)
    assert prior.ppf([1e-14, 0.75]) == pytest.approx([3e-14, 9], rel=1e-12, abs=0)
    assert prior.sf(3e20) == pytest.approx(1e-20, rel=1e-12, abs=0)
    assert np.isnan(prior.mean())
    assert lp.score_prior(LINE).pdf(-1) == pytest.approx(1 / 8)


@pytest.mark.parametrize(
    ("u0", "c"), [(1.31, 2), (0.01, 2), (0.5, 3 * np.exp(-0.5) + 1e-9), (1e-9, 30), (9, 0.01)]
)
def test_agrees_with_the_equation_for_the_root_of_the_density(u0, c):
    prior = lp.score_prior(HALF, u0=u0, c=c)
    x = prior.reach * np.linspace(0, 0.999, 200)
    solved = integrate.solve_ivp(
        lambda _, y: [y[1], y[0] * (np.log(y[0]) - u0 / 2)],
        (0, x[-1]),
        [1, -np.sqrt(c * np.exp(u0) - 2 * (1 + u0)) / 2],
        "DOP853",
        x,
        rtol=1e-13,
        atol=1e-15,
    )
    assert prior.pdf(x) / prior.pdf(0) == pytest.approx(solved.y[0] ** 2, rel=2e-8, abs=0)


def test_published_constants():
    peaks = [lp.score_prior(HALF, u0=u0).reach for u0 in (1.1, 1.14, 1.31)]
    assert peaks == pytest.approx([1.0247358417, 0.9956340754, 0.8847105494], abs=1e-10)
    smooth = [lp.score_prior(LINE, u0=u0).reach for u0 in (0.01, 0.1, 1)]
    assert smooth == pytest.approx([6.23881264, 3.96649145, 1.92548922], abs=1e-8)
    bowls = [lp.score_prior((-2, 2), c=0, w=w).pdf(0) for w in (1, 2, 5)]
    assert bowls == pytest.approx([0.1057326602, 0.03039028216, 0.0002139988708], rel=1e-9)
    assert lp.score_prior((0, 1)).u0 == pytest.approx(2.2405087398, abs=1e-10)
    assert lp.score_prior(HALF, reach=100).u0 * np.exp(100) == pytest.approx(2.5526946358, 1e-9)
    assert lp.score_prior((-1000, 1000), c=0).cdf(0) == 0.5


def test_flat_on_an_unbounded_domain_is_improper():
    flat = lp.score_prior(HALF, shape="flat")
    assert flat.logpdf([-1, 5]).tolist() == [-inf, 0]
    for method in (flat.cdf, flat.ppf, flat.rvs):
        with pytest.raises(lp.ImproperError):
            method(1)


@pytest.mark.parametrize(
    ("domain", "arguments", "message"),
    [
        ((0, 1), {"u0": 1, "reach": 1}, "not both"),
        (HALF, {"shape": "peak"}, "u0 or reach"),
        (HALF, {"u0": 1, "scale": 2}, "does not use scale"),
        (HALF, {"w": 2}, "does not use w"),
        (LINE, {"shape": "smooth", "u0": 1, "c": 2}, "does not use c"),
        ((0, 1), {"w": 0}, "above 0"),
        ((0, 1), {"u0": -1}, "0 or more"),
        ((0, 1), {"u0": 0.1, "c": 1}, "at least"),
        (HALF, {"reach": 50, "c": 3}, "no u0"),
        (HALF, {"reach": 50, "c": 1}, "no u0"),
        (HALF, {"c": 0}, "bounded domain"),
        ((0, 1), {"centre": 2}, "centre"),
        ((1, 0), {}, "rising"),
        ((0, 1), {"shape": "peek"}, "peak"),
        ([(0, 1)] * 6, {}, "bounded domains"),
        ([HALF, HALF], {"u0": 1, "c": [2, 3]}, "equal"),
    ],
)
def test_refusals(domain, arguments, message):
    with pytest.raises(lp.InputError, match=message):
        lp.score_prior(domain, **arguments)


def test_joint_prior():
    prior = lp.score_prior([HALF, HALF], u0=1.31)
    assert prior.pdf([0, 0]) == pytest.approx(12.64254195, rel=1e-9)
    assert prior.mean() == pytest.approx([0.1844793120] * 2, rel=1e-9)
    assert prior.pdf([[0.5, 0.5], [-0.1, 0.1]]).tolist() == [0, 0]
    assert lp.score_prior([LINE, LINE], u0=1).shape == "smooth"

    mixed = lp.score_prior([LINE, (-inf, 2), HALF], reach=3)
    draws = mixed.rvs(100_000, rng=0)
    assert draws.mean(axis=0) == pytest.approx(mixed.mean(), abs=0.012)
    assert np.cov(draws.T) == pytest.approx(mixed.cov(), abs=0.012)


def test_joint_lomax_has_lomax_margins():
    prior = lp.score_prior([HALF, LINE], scale=2)
    margin = 2 * integrate.quad(lambda y: prior.pdf([3, y]), 0, inf)[0]
    assert margin == pytest.approx(2 / 25)
    assert stats.kstest(prior.rvs(5000, rng=0)[:, 0], stats.lomax(1, scale=2).cdf).pvalue > 1e-4


@pytest.mark.parametrize("reach", [1e9, 1e15, 1e100])
def test_a_very_long_reach_is_uniform(reach):
    prior = lp.score_prior(HALF, reach=reach)
    found = prior.mean() / reach, prior.cdf(reach / 2), prior.ppf(0.5) / reach, prior.pdf(1) * reach
    assert found == pytest.approx([0.5, 0.5, 0.5, 1], rel=1e-8)
