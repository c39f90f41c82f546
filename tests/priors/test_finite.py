import pickle

import numpy as np
import pytest
from scipy import stats
from shared_files import reference_cases

import lossprior as lp

RATES = np.array([4, 1, 1.1])


@pytest.mark.parametrize("case", reference_cases("objective", lambda c: c["kind"] == "min_kl"))
def test_reference_values(case):
    weights = lp.min_kl(case["family"], case["candidates"], **case["args"]).weights
    assert weights == pytest.approx(case["expected"]["weights"], rel=1e-10)


def test_the_posterior_is_exact():
    prior, data = lp.min_kl("poisson", [{"rate": r} for r in RATES], belief=2, c=1.5), [1, 3, 0]
    start = lp.min_kl("poisson", RATES).weights * np.exp(1.5 * (2 * np.log(RATES) - RATES))
    joint = start / start.sum() * stats.poisson(RATES[:, None]).pmf(data).prod(axis=1)
    posterior = pickle.loads(pickle.dumps(prior.update(data[:1]).update(data[1:])))
    weights = joint / joint.sum()
    assert posterior.weights == pytest.approx(weights, rel=1e-10)
    assert posterior.log_evidence == pytest.approx(np.log(joint.sum()), rel=1e-10)
    assert np.exp(posterior.logpdf(rate=[1.1, 2])) == pytest.approx([weights[2], 0])
    assert posterior.summary().loc["rate", "mean"] == pytest.approx(weights @ RATES)
    assert posterior.mode() == {"rate": RATES[weights.argmax()]}
    assert posterior.derive(lambda f: f.pmf(0)).mean() == pytest.approx(weights @ np.exp(-RATES))
    assert set(posterior.sample(200, rng=0)["rate"]) <= set(RATES)
    assert "3 candidates" in repr(posterior)
    predictive, cdf = posterior.predictive(), weights @ stats.poisson(RATES[:, None]).cdf(range(9))
    assert predictive.cdf(range(9)) == pytest.approx(cdf)
    assert predictive.ppf([0.2, 0.99]).tolist() == cdf.searchsorted([0.2, 0.99]).tolist()
    assert predictive.mean() == pytest.approx(weights @ RATES)
    assert predictive.rvs(20_000, rng=0).var() == pytest.approx(predictive.var(), rel=0.06)


def test_censored_data_and_a_continuous_predictive():
    posterior = lp.min_kl("exponential", [1, 2]).update([0.5, 3], censored=[False, True])
    kernel = np.sqrt([1 - np.log(2), np.log(2) - 0.5]) * [1, 2] * np.exp([-3.5, -7])
    assert posterior.weights == pytest.approx(kernel / kernel.sum())
    far = posterior.predictive().isf(1e-20)
    assert posterior.weights @ np.exp([-far, -2 * far]) == pytest.approx(1e-20, rel=1e-8, abs=0)


def test_a_fine_grid_tends_to_jeffreys():
    p = np.linspace(0.05, 0.95, 91)
    assert np.ptp(np.log(lp.min_kl("bernoulli", p).weights * np.sqrt(p * (1 - p)))[1:-1]) < 0.06
    close = lp.min_kl(lp.family("normal", sd=1), [0, 1e-7, 3e-7]).weights
    assert close == pytest.approx([0.25, 0.25, 0.5], rel=1e-7)


def test_a_kink_and_an_isolated_candidate():
    gaps = np.array([1, 1, 2.0])
    roots = np.sqrt(gaps + np.exp(-gaps) - 1)
    found = lp.min_kl(lp.family("laplace", scale=1), [0, 1, 3]).weights
    assert found == pytest.approx(roots / roots.sum(), rel=1e-8)
    assert lp.min_kl("poisson", [1, 2, 5000], rule="expm1").weights.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("family", "candidates", "message"),
    [
        ("poisson", [1], "2 to"),
        ("poisson", [1, 2, 1], "same distribution"),
        ("poisson", [1, -2], "Candidate 1"),
        ("normal", [{"mean": 0}, {"mean": 1}], "sd too"),
        (lp.family("uniform", low=0), [1, 2], "infinitely far"),
    ],
)
def test_refusals(family, candidates, message):
    with pytest.raises(lp.InputError, match=message):
        lp.min_kl(family, candidates)


@pytest.mark.parametrize("family", ["normal", "cauchy"])
def test_many_candidates_find_their_nearest_rivals(family):
    rng = np.random.default_rng(0)
    loc, scale = rng.uniform(0, 9, (300, 1)), rng.uniform(0.2, 4, (300, 1))
    gap = (loc - loc.T) ** 2
    if family == "normal":
        divergences = np.log(scale.T / scale) + (scale**2 + gap) / (2 * scale.T**2) - 0.5
    else:
        divergences = np.log(((scale + scale.T) ** 2 + gap) / (4 * scale * scale.T))
    exact = np.sqrt((divergences + np.diag(np.full(300, np.inf))).min(1))
    names = lp.family(family).names
    candidates = [dict(zip(names, row, strict=True)) for row in np.hstack([loc, scale])]
    assert lp.min_kl(family, candidates).weights == pytest.approx(exact / exact.sum(), rel=1e-6)
