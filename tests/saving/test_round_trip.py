"""A loaded prior is the saved one, now and after more data; and old files keep their meaning."""

import json
import pickle
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from prior_cases import CASES, COUNTS, HOURS, LIFE, POINTS, numbers, trial
from scipy import stats

import lossprior as lp
from lossprior.export.saving.writing import _WRITERS
from lossprior.inference.solve import _ENGINES

VERSION_1 = Path(__file__).parent / "version-1"
EXPECTED = {
    folder: json.loads((folder / "expected" / "numbers.json").read_text())
    for folder in sorted(VERSION_1.parent.glob("version-*"))
}
COMPLETED_DIFFERENTLY = {VERSION_1 / "moments.json", VERSION_1 / "histogram.json"}


def assert_same(found, expected, tolerance=1e-9):
    """Quartiles agree to a share of their own range."""
    assert (found["names"], found["proper"]) == (expected["names"], expected["proper"])
    assert (found["c"], found["n"]) == pytest.approx((expected["c"], expected["n"]), rel=1e-6)
    for name, (low, median, high) in expected.get("quartiles", {}).items():
        slack = tolerance * (high - low)
        assert found["quartiles"][name] == pytest.approx([low, median, high], rel=0, abs=slack)


def test_every_kind_of_construction_has_a_writer_and_a_file():
    assert set(_WRITERS) == set(_ENGINES)
    assert set(EXPECTED[max(EXPECTED)]) == set(CASES)
    for folder, names in EXPECTED.items():
        assert set(names) == {path.stem for path in folder.glob("*.json")}


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_prior_gives_the_same_numbers_and_updates_alike(name, again):
    prior, more = CASES[name].build(), CASES[name].more
    loaded = again(prior)
    assert_same(numbers(loaded), numbers(prior))
    assert_same(numbers(loaded.update(more)), numbers(prior.update(more)))
    assert pickle.loads(pickle.dumps(loaded)).names == prior.names


@pytest.mark.parametrize(
    "path",
    [folder / f"{name}.json" for folder, names in EXPECTED.items() for name in names],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_a_released_file_keeps_its_numbers(path):
    warned = pytest.warns(lp.LosspriorWarning, match="would complete it differently")
    with warned if path in COMPLETED_DIFFERENTLY else nullcontext():
        prior, name = lp.load(path), path.stem
    for stage, each in (("saved", prior), ("updated", prior.update(CASES[name].more))):
        # Draws may differ between releases, within their Monte Carlo error.
        is_drawn = each.is_proper and "ess" in each.diagnostics
        assert_same(numbers(each), EXPECTED[path.parent][name][stage], 0.08 if is_drawn else 1e-4)


def test_a_version_1_file_has_its_closed_form():
    rate = lp.load(VERSION_1 / "kullback-risk.json").marginal("rate")
    exact = stats.gamma(sum(COUNTS) + 0.5, scale=1 / (len(COUNTS) + 0.5))
    assert rate.ppf([0.05, 0.95]) == pytest.approx(exact.ppf([0.05, 0.95]), rel=1e-6)


@pytest.mark.parametrize(
    "belief",
    [
        lambda: stats.gamma(a=3, scale=20),
        lambda: stats.truncnorm(-70 / 30, np.inf, 70, 30),
        lambda: stats.expon,
        lambda: stats.rv_histogram(([1, 3, 2], [10, 40, 60, 200]), density=False),
        lambda: stats.make_distribution(stats.gamma)(a=3) * 20,
        lambda: stats.exp(stats.Normal(mu=4, sigma=0.5)),
        lambda: stats.Mixture([stats.Uniform(a=5, b=90), stats.Uniform(a=50, b=200)]),
        lambda: lp.from_quantiles(LIFE, support=(10, 400)),
        lambda: stats.CensoredData([40, 55, 60], right=[90]),
    ],
)
def test_a_belief_gives_the_same_kernel(belief, again):
    prior, at = lp.loss_matching("gamma", belief(), c=3), {"shape": [2, 5], "rate": [0.03, 0.1]}
    assert again(prior).log_kernel(at) == pytest.approx(prior.log_kernel(at), rel=1e-8)


@pytest.mark.peers
def test_preliz_beliefs_give_the_same_kernel(again):
    import preliz as pz

    for belief in (
        pz.Gamma(mu=70, sigma=30),
        pz.Truncated(pz.Normal(70, 30), 1, None),
        pz.Mixture([pz.Gamma(3, 0.1), pz.Gamma(9, 0.1)], [0.3, 0.7]),
    ):
        prior, at = lp.loss_matching("gamma", belief, c=3), {"shape": 2, "rate": 0.03}
        assert again(prior).log_kernel(at) == pytest.approx(prior.log_kernel(at), rel=1e-8)


def test_a_vector_posterior_and_its_predictive_can_be_beliefs(again):
    earlier = lp.jeffreys("multivariate_normal").update(POINTS * 2)
    for belief in (earlier.belief, earlier.predictive()):
        prior = lp.loss_matching("multivariate_normal", belief, c=8)
        assert_same(numbers(again(prior)), numbers(prior))


def test_a_new_group_serves_as_the_next_prior(again):
    level = CASES["hierarchy"].build().new_group("site")
    prior, at = lp.prior(lp.family("normal", sd=1), mean=level), [0.0, 1.0, 2.0]
    assert again(prior).log_kernel(mean=at) == pytest.approx(prior.log_kernel(mean=at))


def test_a_borrowed_regression_keeps_the_knots_and_levels_of_its_first_rows(again):
    later = trial(12, 0.4).assign(arm=["drug", "placebo"] * 6)
    prior = lp.loss_matching(lp.Regression("y ~ center(dose) + arm", "normal"))
    prior = prior.update(trial()).update(later).robust(0.1)
    assert_same(numbers(again(prior)), numbers(prior))


@pytest.mark.parametrize(
    "formula",
    [
        "log(days) ~ poly(dose, 2) + C(site, Sum)",
        "y ~ cr(dose, df=3) - 1 + left",
        "y ~ . - patient",
    ],
)
def test_a_formula_predicts_alike_beyond_its_first_rows(formula, again):
    columns = ["y", "dose", "patient"] if "." in formula else trial().columns
    prior = lp.jeffreys(lp.Regression(formula, "normal")).update(trial()[columns])
    new = trial(4, 0.5).assign(dose=[-1, 1, 3, 5])
    assert again(prior).predictive(new).mean() == pytest.approx(prior.predictive(new).mean())


def test_columns_that_the_model_does_not_use_stay_out_of_the_file(tmp_path):
    rows = trial().set_index("patient", drop=False)
    model = lp.Regression("y ~ dose + (1 | site)", "normal", design=rows)
    lp.loss_matching(model, rows, c=2).update(rows).save(tmp_path / "prior.json")
    text = (tmp_path / "prior.json").read_text()
    assert "patient" not in text
    assert "cured" not in text


def test_dropped_rows_and_the_method_are_remembered(again):
    with pytest.warns(lp.LosspriorWarning, match="Dropped 1"):
        prior = lp.jeffreys("normal").update([*HOURS, np.nan], method="quadrature")
    assert repr(again(prior)) == repr(prior)
    assert again(prior).internals.settings == prior.internals.settings


def test_an_unseen_level_of_a_categorical_column_is_still_allowed(again):
    rows = trial().assign(arm=pd.Categorical(trial()["arm"], ["placebo", "drug", "high"]))
    prior = lp.jeffreys(lp.Regression("y ~ arm", "normal")).update(rows)
    assert again(prior).update({"y": [3.0], "arm": ["high"]}).is_proper


def test_code_is_refused_by_name_and_nothing_is_written(tmp_path):
    def rising(frame):
        return stats.norm(frame["dose"], 1)

    class Homemade(stats.rv_continuous):
        def _pdf(self, x):
            return 2 * x

    derived = lp.jeffreys("exponential").update(HOURS).derive(lambda f: f.ppf(0.1))
    for prior, name in (
        (lp.loss_matching(lp.Regression("y ~ dose", "normal"), rising, c=2), "rising.*where="),
        (lp.prior("bernoulli", p=Homemade(a=0, b=1, name="beta")()), "for p is a Homemade"),
        (lp.prior("poisson", rate=derived), "for rate is a Derived"),
    ):
        with pytest.raises(lp.InputError, match=name):
            prior.save(tmp_path / "prior.json")
    assert not list(tmp_path.iterdir())


def test_version_1_files_open_even_where_their_answer_was_wrong():
    folder = VERSION_1 / "doubtful"
    with pytest.warns(lp.LosspriorWarning, match="loss is infinite"):
        infinite = lp.load(folder / "infinite-loss.json")
    assert (infinite.n, infinite.c, infinite.is_proper) == (3, 8, False)
    two_peaks = lp.load(folder / "two-peaks.json")
    assert two_peaks.n == 6
    assert two_peaks.diagnostics["ess"] >= 4000
    with pytest.warns(lp.LosspriorWarning, match=r"I\(x\*\*2\)"):
        assert lp.load(folder / "caret.json").mean()["x"] == pytest.approx(-2 / 3)
