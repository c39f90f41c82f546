import numpy as np
import pytest
from scipy import stats

import lossprior as lp

LIVES = np.array([3.1, 0.4, 7.9, 2.2, 5.0])


@pytest.mark.parametrize(
    ("family", "rows", "sd"),
    [
        ("bernoulli", [1, 0, 0, 1, 1], None),
        (lp.family("binomial", trials=9), [9, 0, 4], None),
        ("poisson", [0, 0, 11, 3], None),
        ("geometric", [1, 9, 3], None),
        ("exponential", LIVES, None),
        (lp.family("normal", sd=2), LIVES, None),
        ("normal", LIVES, LIVES.std(ddof=1)),
    ],
)
def test_a_summary_gives_the_rows_own_posterior(family, rows, sd):
    prior = lp.jeffreys(family)
    found = prior.update(lp.summarised(len(rows), mean=np.mean(rows), sd=sd))
    assert found.quantile(0.1) == pytest.approx(prior.update(rows).quantile(0.1), rel=1e-6)


def test_a_summary_is_not_taken_for_rows(tmp_path):
    posterior = lp.jeffreys("poisson").update(lp.summarised(2.5, total=7))
    assert posterior.mean()["rate"] == pytest.approx(3)
    posterior.save(tmp_path / "p.json")
    with pytest.raises(lp.InputError, match="observations themselves"):
        lp.load(tmp_path / "p.json").bootstrap()
    many = lp.summarised(500, total=2200)
    assert "looks wrong" not in repr(lp.jeffreys("poisson").update(many).summary())
    with pytest.raises(lp.InputError, match="observations themselves"):
        lp.compare(["poisson", "geometric"], many)


@pytest.mark.parametrize(
    ("family", "summary", "words"),
    [
        ("weibull", {"total": 9}, "observations themselves"),
        (lp.family("gamma", rate=1), {"total": 9}, "observations themselves"),
        ("normal", {"total": 9}, "sd too"),
        ("poisson", {"total": 9, "sd": 1}, "leave sd out"),
        ("poisson", {"mean": 0.5}, "whole number"),
        ("bernoulli", {"total": 9}, "support"),
        ("bernoulli", {}, "one of total and mean"),
    ],
)
def test_summaries_that_do_not_do(family, summary, words):
    with pytest.raises(lp.InputError, match=words):
        lp.jeffreys(family).update(lp.summarised(5, **summary))


def test_as_mixture_finds_a_mixture_again():
    stated = lp.pool([stats.gamma(20, scale=1 / 200), stats.gamma(300, scale=1 / 30)], [0.7, 0.3])
    table = lp.prior("poisson", rate=stated).as_mixture()
    assert list(table) == ["weight", "shape", "rate"]
    assert table.to_numpy() == pytest.approx(np.array([[0.7, 20, 200], [0.3, 300, 30]]), rel=2e-3)


@pytest.mark.parametrize("k", [1, None])
def test_as_mixture_states_its_true_distance(k):
    exact = stats.t(3, 1e6, 2)
    table = lp.prior(lp.family("normal", sd=1), mean=exact).as_mixture(k)
    x = exact.ppf(np.linspace(0.0005, 0.9995, 2000))
    mixed = stats.norm(table["mean"], table["sd"]).cdf(x[:, None]) @ table["weight"]
    assert table.distance == pytest.approx(np.abs(mixed - exact.cdf(x)).max(), rel=0.02)
    assert (table.distance < 0.002) == (k is None)


def test_a_new_group_as_a_mixture_and_as_a_control():
    arms = {"r": [23, 12, 19, 9, 39], "n": [107, 44, 51, 39, 139], "study": range(5)}
    model = lp.Regression("r ~ (1 | study)", "binomial", trials="n")
    level = lp.loss_matching(model).update(arms).new_group("study")
    table = level.as_mixture()
    typed = lp.pool(list(map(stats.beta, table["a"], table["b"])), table["weight"])
    assert typed.cdf(level.ppf([0.05, 0.5, 0.9])) == pytest.approx([0.05, 0.5, 0.9], abs=0.002)
    rule = lp.criterion("difference", above=0)
    plans = [
        lp.design([lp.jeffreys("bernoulli"), lp.prior("bernoulli", p=e)], [24, 6], rule)
        for e in (level, typed)
    ]
    assert plans[0].assurance() == pytest.approx(plans[1].assurance(), abs=0.005)
