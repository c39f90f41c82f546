import json
import pickle
from math import inf

import numpy as np
import pytest
from scipy import integrate, stats
from shared_files import SHARED, reference_cases

import lossprior as lp

KNOWN_SD = lp.family("normal", sd=1)
DIFFERENCE = lp.criterion("difference", above=0)
JEFFREYS = lp.jeffreys("bernoulli")


def beta(a, b):
    return lp.prior("bernoulli", p=stats.beta(a, b))


def mixture(case, rows):
    kind = case["family"]
    make = {"beta": stats.beta, "normal": stats.norm}.get(
        kind, lambda a, b: stats.gamma(a, 0, 1 / b)
    )
    stated = lp.pool([make(a, b) for _, a, b in rows], [row[0] for row in rows])
    if kind == "normal":
        return lp.prior(lp.family("normal", sd=case["sigma"]), mean=stated)
    return lp.prior("bernoulli", p=stated) if kind == "beta" else lp.prior("poisson", rate=stated)


@pytest.mark.parametrize("case", reference_cases("designs"))
def test_reference_designs(case):
    priors, decision = [mixture(case, rows) for rows in case["priors"]], case["decision"]
    is_logit, is_lower = decision["link"] == "logit", decision["lower_tail"]
    name = priors[0].names[0] if len(priors) == 1 else "odds_ratio" if is_logit else "difference"
    rules = [
        lp.criterion(name, probability=p, **{"below" if is_lower else "above": q})
        for p, q in zip(
            decision["pc"], np.exp(decision["qc"]) if is_logit else decision["qc"], strict=True
        )
    ]
    plan, expected = lp.design(priors, case["n"], rules), case["expected"]
    if "interim" in case:
        plan = plan.interim(*(lp.summarised(e["n"], total=e["r"]) for e in case["interim"]))
    boundary = plan.boundary(case.get("y2"))["at_most" if is_lower else "above"]
    assert boundary.tolist() == pytest.approx(expected["boundary"], abs=1e-7)
    assert plan.power(*np.transpose(case["theta"])) == pytest.approx(expected["oc"], abs=1e-7)
    drawn = [mixture(case, rows) for rows in case.get("design_priors", [])]
    assert plan.assurance(*drawn) == pytest.approx(expected["pos"], abs=1e-7)


def test_reference_size_by_assurance():
    if not (path := SHARED / "reference" / "designs.json").exists():
        pytest.skip("the reference values are absent")
    case = json.loads(path.read_text())["sample_size_by_assurance"]
    priors, drawn = (
        [mixture({"family": "beta"}, e) for e in case[k]] for k in ("priors", "design_priors")
    )
    rule = lp.criterion("difference", above=0, probability=0.975)
    found = [lp.design(priors, [n, n // 2], rule).assurance(*drawn) for n in case["n1"]]
    assert found == pytest.approx(case["pos"], abs=1e-7)
    assert lp.design(priors, [20, 10], rule).sample_size(0.8, drawn) == (44, 22)
    assert lp.design(priors, [42, 21], rule).assurance(*drawn) < 0.8


@pytest.mark.parametrize(
    "rule",
    [
        lp.criterion("difference", above=-0.3, below=0.3, probability=0.7),
        lp.criterion(lambda a, b: abs(a.mean() - b.mean()), below=0.3, probability=0.7),
    ],
)
def test_equivalence_against_quadrature(rule):
    def chance(y1, y2):
        first, second = stats.beta(y1 + 2, 13 - y1), stats.beta(y2 + 1, 8 - y2)
        p = (np.arange(4000) + 0.5) / 4000
        return np.mean(second.pdf(p) * (first.cdf(p + 0.3) - first.cdf(p - 0.3)))

    passes = np.array([[chance(a, b) > 0.7 for b in range(8)] for a in range(13)])
    expected = stats.binom(12, 0.4).pmf(range(13)) @ passes @ stats.binom(7, 0.5).pmf(range(8))
    assert 0.2 < expected < 0.9
    found = lp.design([beta(2, 1), beta(1, 1)], [12, 7], rule).power(0.4, 0.5)
    assert (found, found.error) == (pytest.approx(expected, abs=1e-12), 0)


@pytest.mark.parametrize(
    "prior",
    [
        lambda: beta(11, 32).robust(0.2),
        lambda: lp.loss_matching("bernoulli", 0.25, c={2: 0.3, 60: 0.7}),
        lambda: lp.prior("bernoulli", p=lp.pool([stats.beta(3e5, 7e5), stats.beta(1, 1)])),
        lambda: lp.prior("bernoulli", p=lp.from_histogram([0, 0.2, 0.21, 0.6, 1], [1, 30, 0, 2])),
        lambda: beta(2, 3).update([1, 0], learning_rate=0.5),
    ],
)
def test_the_boundary_is_where_the_posterior_turns(prior):
    prior = prior()
    (above,) = lp.design(prior, 40, lp.criterion("p", above=0.35)).boundary()["above"]
    chances = [
        prior.update(lp.summarised(40, y)).marginal("p").sf(0.35) for y in (above, above + 1)
    ]
    assert chances[0] < 0.95 < chances[1]


def test_closed_forms_for_means_and_lives():
    flat, z = lp.jeffreys(KNOWN_SD), stats.norm.ppf(0.95)
    plan = lp.design([flat, flat], [50, 50], DIFFERENCE)
    assert plan.power([1e6, 1e6 + 0.5], 1e6) == pytest.approx(
        [0.05, stats.norm.sf(z - 2.5)], abs=1e-7
    )
    assert plan.assurance(stats.norm(0.5, 0.3), 0) == pytest.approx(
        stats.norm.sf((0.2 * z - 0.5) / 0.13**0.5)
    )
    assert plan.sample_size(0.8, (0.2, 0)) == (310, 310)
    firm = lp.design(lp.prior(KNOWN_SD, mean=stats.norm(0, 1e-3)), 50, lp.criterion("mean", 0.01))
    assert firm.boundary()["above"][0] == pytest.approx((0.01 * 1000050 + z * 1000050**0.5) / 50)
    lives = lp.design([lp.jeffreys("exponential")] * 2, [30, 30], lp.criterion("ratio", above=1))
    assert lives.power(1, 1.5) == pytest.approx(stats.f(60, 60).sf(stats.f(60, 60).ppf(0.95) / 1.5))


def test_waiting_times_and_a_family_of_ones_own():
    plan = lp.design(lp.prior("geometric", p=stats.beta(2, 2)), 10, lp.criterion("p", above=0.2))
    most = max(k for k in range(99) if stats.beta(12, 2 + k).sf(0.2) > 0.95)
    assert plan.boundary()["at_most"][0] == most + 10
    assert plan.power(0.3) == pytest.approx(stats.nbinom(10, 0.3).cdf(most))
    own = lp.Family(
        "own", "x*t - exp(t) - loggamma(x + 1)", {"t": (-inf, inf)}, (0, inf), discrete=True
    )
    plan = lp.design(lp.jeffreys(own), 50.5, lp.criterion("t", below=np.log(1.8)))
    most = max(y for y in range(99) if stats.gamma(y + 0.5).cdf(1.8 * 50.5) > 0.95)
    assert plan.power(np.log(1.5)) == pytest.approx(stats.poisson(1.5 * 50.5).cdf(most))


def test_interim_looks_add_up_to_the_whole():
    plan = lp.design([JEFFREYS, beta(11, 32)], [10, 4], DIFFERENCE)
    looks = [plan.interim(lp.summarised(4, y), None).power(0.6, 0.25) for y in range(5)]
    assert stats.binom(4, 0.6).pmf(range(5)) @ looks == pytest.approx(plan.power(0.6, 0.25))
    ended = [plan.interim(lp.summarised(10, y), [0, 0, 0, 1]).assurance() for y in (2, 9)]
    assert ended == pytest.approx([0, 1])
    assert pickle.loads(pickle.dumps(plan)).power(0.6, 0.25) == plan.power(0.6, 0.25)


def test_a_control_with_no_patients():
    def chance(y):
        return integrate.quad(
            lambda p: stats.beta.pdf(p, 11, 32) * stats.beta.sf(p, y + 1, 25 - y), 0, 1
        )[0]

    (above,) = lp.design([beta(1, 1), beta(11, 32)], [24, 0], DIFFERENCE).boundary()["above"]
    assert chance(above) < 0.95 < chance(above + 1)


@pytest.mark.parametrize(
    ("null", "truth", "a", "b"), [(0.2, 0.4, 0.5, 0.5), (0.02, 0.08, 0.5, 0.5), (0.5, 0.6, 33, 19)]
)
def test_sample_size_against_every_size(null, truth, a, b):
    def power(n):
        y = np.arange(n + 1)
        return stats.binom.pmf(y, n, truth) @ (stats.beta.sf(null, y + a, n - y + b) > 0.95)

    reaches = np.array([power(n) >= 0.8 for n in range(1, 200)])
    size = lp.design(beta(a, b), 10, lp.criterion("p", above=null)).sample_size(0.8, truth)
    assert (size, size.from_which) == (reaches.argmax() + 1, np.flatnonzero(~reaches)[-1] + 2)
    assert size.is_stable == (size == size.from_which) == ("do not" not in repr(size))


def test_a_size_that_rests_on_the_prior():
    size = lp.design(beta(90, 10), 5, lp.criterion("p", above=0.5)).sample_size(0.8, 0.3)
    assert (size, size.from_which, size.is_stable) == (1, None, False)


def test_demonstration_tests_with_counts():
    assert (
        lp.design(beta(1, 1), 5, lp.criterion("p", 0.9, probability=0.9)).sample_size(failures=0)
        == 21
    )
    plan = lp.design(lp.jeffreys("poisson"), 5, lp.criterion("rate", below=0.01, probability=0.9))
    assert plan.sample_size(failures=2) == np.ceil(100 * stats.gamma(2.5).ppf(0.9))


def test_what_cannot_succeed_says_so():
    with pytest.warns(lp.LosspriorWarning, match="No outcome meets"):
        lp.design([JEFFREYS] * 2, [5, 5], lp.criterion("difference", above=0.9)).boundary()
    with pytest.warns(lp.LosspriorWarning, match="improper"):
        table = lp.design(
            lp.loss_matching("bernoulli", gamma=1), 10, lp.criterion("p", 0.3)
        ).boundary()
    assert table["at_most"][0] == 9
    with pytest.raises(lp.ImproperError, match="improper prior"):
        lp.design(lp.jeffreys(KNOWN_SD), 10, lp.criterion("mean", 0)).assurance()


ONE = lp.design(JEFFREYS, 40, lp.criterion("p", above=0.2))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ONE.sample_size(0.8, 0.1), "No size reaches"),
        (lambda: ONE.sample_size(0.8), "with chance 0.7"),
        (lambda: ONE.sample_size(80, 0.4), "is a chance"),
        (lambda: ONE.power(1.2), "lies in"),
        (lambda: ONE.power(0.2, 0.3), "one truth"),
        (lambda: ONE.power(0.2, replications=10), "exact"),
        (lambda: ONE.interim(lp.summarised(41, 3)), "only 40"),
        (lambda: ONE.assurance(lp.jeffreys("poisson")), "cannot come from"),
        (lambda: lp.design(JEFFREYS, 10, lp.criterion("p", above=1)), "cannot be met"),
        (lambda: lp.design(JEFFREYS, 10, DIFFERENCE), "two arms"),
        (lambda: lp.design(JEFFREYS, 10.5, ONE.success), "whole number"),
        (lambda: lp.design([JEFFREYS] * 2, 10, DIFFERENCE), "for each arm"),
        (lambda: lp.criterion("p", 0.5, 0.2), "cannot be met"),
        (lambda: lp.criterion("p", 0.5, probability=95), "such as 0.95"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(lp.InputError, match=words):
        call()


def test_a_difference_by_hand_with_a_robust_control():
    treated = JEFFREYS.update(lp.summarised(24, 15)).marginal("p")
    control = beta(200, 800).robust(0.5, stats.beta(90, 10)).marginal("p")
    parts = (stats.beta(200, 800), stats.beta(90, 10))
    expected = np.mean([each.expect(stats.beta(15.5, 9.5).sf) for each in parts])
    assert (treated - control).sf(0) == pytest.approx(expected, abs=1e-7)
