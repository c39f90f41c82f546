"""Formulas, labels, units and batches."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lossprior as lp

RNG = np.random.default_rng(0)
SITE = np.arange(48) % 8
ROWS = pd.DataFrame({"site": SITE, "ward": np.arange(48) // 24, "x": RNG.normal(size=48)})
ROWS["y"] = RNG.normal(RNG.normal(size=8)[SITE] + ROWS["x"])
ROWS["count"] = RNG.poisson(np.exp(ROWS["y"] / 2))
MODEL = lp.Regression("y ~ x + (1 | site)", "normal")
NORMAL = lp.loss_matching("normal", stats.norm(), c=2)


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ (1|site) + x - 1", "x sd site_sd"),
        ("y ~ x + (x | site)", "Intercept x sd site_sd site_x_sd site_corr[Intercept,x]"),
        ("y ~ (1 | site) + (0 + x | site)", "Intercept sd site_sd site_x_sd"),
        ("y ~ (1 + x || site)", "Intercept sd site_sd site_x_sd"),
        ("y ~ (1 | site/ward)", "Intercept sd site_sd site:ward_sd"),
        ("y ~ . - count - ward + (1 | `site`)", "Intercept x sd site_sd"),
    ],
)
def test_names(formula, names):
    assert lp.loss_matching(lp.Regression(formula, "normal")).update(ROWS).names == tuple(
        names.split()
    )


@pytest.mark.parametrize(
    "terms",
    [
        "x | site",
        "(1 | )",
        "( | site)",
        "(1 | site + ward)",
        "x - (1 | site)",
        "(1 | log(site))",
        "(open('f') | site)",
        "x:(1 | site)",
    ],
)
def test_bad_group_terms(terms):
    with pytest.raises(lp.InputError):
        lp.Regression(f"y ~ {terms}", "normal")


@pytest.mark.parametrize(
    ("effects", "match"),
    [
        ({"sight": NORMAL}, "Did you mean 'site'"),
        ({"site": stats.norm()}, "takes a Prior"),
        (NORMAL, "maps each grouping"),
        ({"site": lp.loss_matching("gamma", stats.gamma(2), c=2)}, "own rate or chance"),
        ({"site": lp.loss_matching("poisson", 2, c=2)}, "need a density"),
    ],
)
def test_bad_second_levels(effects, match):
    with pytest.raises(lp.InputError, match=match):
        lp.loss_matching(MODEL, effects=effects)


def test_other_refusals():
    with pytest.raises(lp.InputError, match="belief about the effect"):
        lp.loss_matching(MODEL, lambda frame, effect: stats.norm(effect), c=2)
    with pytest.raises(lp.InputError, match="site"):
        lp.loss_matching(MODEL).update(ROWS.drop(columns="site"))
    with pytest.raises(lp.InputError, match="gibbs"):
        lp.loss_matching(MODEL).update(ROWS, method="gibs")
    with pytest.raises(lp.InputError, match="two terms"):
        lp.loss_matching(lp.Regression("y ~ (1 | site) + (x | site)", "normal"))
    with pytest.raises(lp.InputError, match="for a hierarchy"):
        NORMAL.effects()
    posterior = lp.loss_matching(MODEL).update(ROWS)
    with pytest.raises(lp.InputError, match="mix kinds"):
        posterior.update(ROWS.assign(site=SITE.astype(str)))
    with pytest.raises(lp.InputError, match="another type"):
        posterior.predictive({"site": ["3"], "x": [0]})
    with pytest.raises(lp.InputError, match="no grouping 'ward'"):
        posterior.new_group("ward")


def test_a_row_with_no_group_is_dropped_whole():
    rows = ROWS.assign(site=np.where(np.arange(48) == 5, np.nan, SITE))
    with pytest.warns(lp.LosspriorWarning, match="row 5"):
        posterior = lp.loss_matching(MODEL).update(rows)
    assert posterior.effects().index.tolist() == list(range(8))
    assert posterior.mean() == pytest.approx(lp.loss_matching(MODEL).update(ROWS.drop(5)).mean())


def test_batches_weights_earlier_rows_and_pickles_give_one_answer():
    prior, old = lp.loss_matching(MODEL), SITE < 3
    wanted = prior.update(pd.concat([ROWS, ROWS[old]])).quantile(0.9)
    for posterior in (
        prior.update(ROWS[old]).update(ROWS.astype({"site": "category"})),
        prior.update(ROWS, weights=1 + old),
        lp.loss_matching(MODEL, prior.update(ROWS[old]).belief, c=old.sum()).update(ROWS),
    ):
        assert pickle.loads(pickle.dumps(posterior)).quantile(0.9) == pytest.approx(
            wanted, rel=1e-3
        )


@pytest.mark.parametrize(("shift", "unit"), [(0, 1e-12), (1e9, 1e-2), (0, 1e12)])
def test_the_default_follows_a_change_of_unit(shift, unit):
    prior = lp.loss_matching(lp.Regression("y ~ x + (1 + x | site)", "normal"))
    before = prior.update(ROWS).quantile(0.9)
    after = prior.update(ROWS.assign(y=shift + unit * ROWS["y"], x=ROWS["x"] / 1000)).quantile(0.9)
    after["Intercept"] -= shift
    units = np.array([unit, 1000 * unit, unit, unit, 1000 * unit, 1])
    assert list(after.values()) / units == pytest.approx(list(before.values()), abs=0.01)


def test_the_default_follows_a_change_of_exposure():
    found = [
        lp.loss_matching(lp.Regression("count ~ x + (1 | site)", "poisson", offset=offset))
        .update(ROWS)
        .quantile(0.9)
        for offset in (0, 12)
    ]
    assert found[1] | {"Intercept": found[1]["Intercept"] + 12} == pytest.approx(
        found[0], abs=0.005
    )


def test_new_rows_of_one_new_group_share_its_effect():
    posterior = lp.loss_matching(MODEL).update(ROWS)
    new = {"site": [90, 90, 91], "x": [0, 1, 0]}
    same = posterior.derive(lambda f: f.mean()[:, 1] - f.mean()[:, 0], new)
    other = posterior.derive(lambda f: f.mean()[:, 2] - f.mean()[:, 0], new)
    assert same.std() == pytest.approx(posterior.std()["x"], rel=0.02)
    squares = posterior.mean()["site_sd"] ** 2 + posterior.std()["site_sd"] ** 2
    assert other.var() == pytest.approx(2 * squares, rel=0.06)


def test_draws_follow_the_seed():
    posterior = lp.loss_matching(MODEL).update(ROWS)
    draws = posterior.sample(4000, rng=1)
    assert (draws["site_sd"] == posterior.sample(4000, rng=1)["site_sd"]).all()
    assert stats.kstest(draws["site_sd"], posterior.marginal("site_sd").cdf).pvalue > 1e-3


def test_stated_distributions_for_the_spread():
    for spread in (stats.halfcauchy(), stats.uniform(0, 0.5), lp.score_prior((0, np.inf))):
        direct = lp.prior(MODEL, site_sd=spread).update(ROWS)
        second = lp.prior("normal", mean=stats.norm(0, 1e4), sd=spread)
        centred = lp.loss_matching(MODEL, effects={"site": second}).update(ROWS)
        assert direct.quantile(0.9) == pytest.approx(centred.quantile(0.9), abs=0.01)
        assert direct.marginal("site_sd").support() == spread.support()


def test_many_groups_need_no_dense_matrix():
    rng, count = np.random.default_rng(1), 100_000
    group = np.arange(2 * count) // 2
    rows = {"y": rng.normal(rng.normal(0, 2, count)[group]), "site": group}
    found = lp.loss_matching(lp.Regression("y ~ (1 | site)", "normal")).update(rows).mean()
    assert found == pytest.approx({"Intercept": 0, "sd": 1, "site_sd": 2}, abs=0.025)


def test_a_mixture_of_hierarchies_and_an_unnamed_grouping_are_refused_plainly():
    rows = {"y": [9, 11, 13, 15, 4, 6, 9, 10], "site": list("AABBCCDD"), "day": list("abababba")}
    one_site = lp.loss_matching(lp.family("normal", mean=0), stats.norm(0, 3), c=2)
    model, c_distribution = lp.Regression("y ~ (1 | site)", "normal"), {2: 0.5, 5: 0.5}
    mixed = lp.loss_matching(model, stats.norm(10, 2), c=c_distribution, effects={"site": one_site})
    with pytest.raises(lp.InputError, match="Give c as a number"):
        mixed.update(rows).to_stan()
    with pytest.warns(lp.LosspriorWarning, match="no log_likelihood"):
        assert "site_sd" in mixed.update(rows).to_arviz()["posterior"]
    crossed = lp.Regression("y ~ (1 | site) + (1 | day)", "normal")
    with pytest.raises(lp.InputError, match="which grouping"):
        lp.loss_matching(crossed).update(rows).new_group()
