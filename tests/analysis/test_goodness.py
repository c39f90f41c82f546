"""`check` holds its level however the rows were observed, and finds each kind of misfit."""

import json

import numpy as np
import pytest
from scipy import stats

import lossprior as lp
from lossprior.analysis.goodness import bootstrap
from lossprior.cli.main import main

# A belief far too weak to matter keeps truncated and once-inspected lives proper.
WEIBULL = lp.loss_matching("weibull", stats.weibull_min(2), c=1)


def between(low, high, **keywords):
    return WEIBULL.update({"a": low, "b": high}, column=("a", "b"), **keywords)


def stopped_at_random(x, rng):
    ends = rng.exponential(0.8, len(x))
    return WEIBULL.update(np.minimum(x, ends), censored=x > ends)


def below_a_limit(x, rng):
    limits = rng.choice([0.4, 0.8], len(x))
    return between(np.where(x < limits, 0, x), np.maximum(x, limits))


def inspected(x, rng):
    edges = np.array([0, 0.3, 0.5, 0.7, 1, 1.3, np.inf])
    return between(edges[:-1], edges[1:], weights=np.histogram(x, edges)[0])


def entering_late(x, rng):
    entries = rng.random(len(x))
    x, entries = x[x > entries], entries[x > entries]
    ends = entries + 0.8
    return WEIBULL.update(np.minimum(x, ends), censored=x > ends, truncated=(entries, np.inf))


def rounded(x, rng):
    return lp.loss_matching("normal").update(rng.normal(10, 1, 4 * len(x)).round())


def counts(x, rng):
    rows = {"x": x[:20], "y": rng.poisson(np.exp(x[:20]))}
    return lp.loss_matching(lp.Regression("y ~ x", "poisson")).update(rows)


def tails(posterior, rng=0):
    return posterior.check(rng)["tail_probability"]


@pytest.mark.parametrize(
    "observe", [stopped_at_random, below_a_limit, inspected, entering_late, rounded, counts]
)
def test_level(observe, monkeypatch):
    monkeypatch.setattr(bootstrap, "_FEWEST_SETS", 40)
    monkeypatch.setattr(bootstrap, "_MOST_SETS", 40)
    rng = np.random.default_rng(0)
    found = [tails(observe(rng.weibull(2, 40), rng), rng)["distribution"] for _ in range(16)]
    # Without the refits the mean is near 0.8, and a wrong scheme of observation sends it to 0.
    assert abs(np.mean(found) - 0.5) < 3 / np.sqrt(12 * 16)


def test_agrees_with_scipys_anderson_darling_bootstrap():
    x = stats.gamma(5).ppf((np.arange(60) + 0.5) / 60)
    want = stats.goodness_of_fit(stats.norm, x, statistic="ad", n_mc_samples=2000, rng=0).pvalue
    assert 0.01 < want < 0.5
    assert tails(lp.loss_matching("normal").update(x))["distribution"] == pytest.approx(
        want, rel=0.5
    )


def test_a_million_units_with_few_failures_keep_their_power():
    failures = stats.weibull_min(3).ppf(np.random.default_rng(0).random(60) * 6e-5)
    rows = [*failures, stats.weibull_min(3).ppf(6e-5)]
    keywords = {"censored": [0] * 60 + [1], "weights": [1] * 60 + [1e6]}
    assert tails(lp.loss_matching("exponential").update(rows, **keywords))["distribution"] < 1e-3
    assert tails(lp.loss_matching("weibull").update(rows, **keywords)).min() > 0.02


def test_a_mixture_fits_what_one_normal_does_not():
    rng = np.random.default_rng(0)
    x = rng.normal(size=80) + 4 * (rng.random(80) < 0.4)
    assert tails(lp.loss_matching("normal").update(x))["distribution"] < 0.005
    two = lp.mixture({"a": "normal", "b": "normal"})
    assert tails(lp.loss_matching(two).update(x)).min() > 0.02


def test_a_wrong_belief_is_not_blamed_on_the_family():
    x = np.random.default_rng(0).weibull(2, 50)
    wrong = lp.loss_matching("weibull", stats.weibull_min(1, scale=9), c=50).update(x)
    assert tails(wrong).to_numpy() == pytest.approx(tails(WEIBULL.update(x)), abs=0.1)


@pytest.mark.parametrize("test", ["trend", "unequal spread", "outlier"])
def test_a_regressions_misfit_is_named(test):
    x, w, noise = np.random.default_rng(0).normal(size=(3, 100))
    y = {"trend": w**2 + noise, "unequal spread": noise * np.exp(w / 2)}.get(test, noise)
    y[0] += 9 * (test == "outlier")
    model = lp.Regression("y ~ x + w", "normal")
    table = lp.loss_matching(model).update({"y": y + 3 * x, "x": x, "w": w}).check()
    assert table.loc[test, "tail_probability"] < 0.005
    assert test == "outlier" or table.loc[test, "detail"].endswith(" w")
    assert test in table.attrs["notes"][0]


@pytest.mark.parametrize("is_skewed", [False, True])
def test_a_hierarchys_effects_are_tested(is_skewed):
    rng, site = np.random.default_rng(0), np.arange(50).repeat(4)
    effects = rng.exponential(1, 50) ** 2 if is_skewed else rng.normal(size=50)
    rows = {"y": effects[site] + rng.normal(0, 0.3, 200), "site": site}
    found = tails(lp.loss_matching(lp.Regression("y ~ (1 | site)", "normal")).update(rows))
    assert (found["site effects"] < 0.01) == is_skewed
    assert found["distribution"] > 0.01


@pytest.mark.parametrize("family", ["ordinal", "beta_binomial"])
def test_a_right_regression_on_few_values_passes(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    rows = {"x": x, "y": rng.binomial(3, stats.logistic.cdf(x))}
    model = lp.Regression("y ~ x", family, trials=3 if family == "beta_binomial" else None)
    assert tails(lp.loss_matching(model).update(rows)).min() > 0.02


def test_what_cannot_be_tested_says_why():
    with pytest.raises(lp.InputError, match="a summary does not give them"):
        lp.jeffreys("poisson").update(lp.summarised(20, total=31)).check()
    with pytest.raises(lp.InputError, match="needs data"):
        WEIBULL.check()
    table = lp.jeffreys("bernoulli").update([0, 1, 1, 0, 1, 1]).check()
    assert table.empty
    assert "nothing to test" in table.attrs["notes"][0]


def test_the_command_gives_the_librarys_table(tmp_path, capsys):
    y = [0, 0, 1, 0, 9, 14, 2, 0, 6, 8]
    (path := tmp_path / "counts.csv").write_text("\n".join(["y", *map(str, y)]))
    main(["fit", str(path), "--family", "poisson", "--check", "--json"])
    found = json.loads(capsys.readouterr().out)["check"]["tests"]
    want = tails(lp.loss_matching("poisson").update(y))
    assert {each["test"]: each["tail_probability"] for each in found} == want.to_dict()
