"""Formulas, awkward data, and refusals."""

import dataclasses
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lossprior as lp
from lossprior.models.regression.encoding import Encoding


def fit(formula, family, data, **options):
    return lp.loss_matching(lp.Regression(formula, family, **options)).update(data)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, 40)
    return pd.DataFrame(
        {
            "x": x,
            "g": list("abcd") * 10,
            "n": np.arange(40) % 3,
            "y": np.sin(x) + rng.normal(0, 0.2, 40),
        }
    )


def test_a_large_offset_loses_nothing():
    data = {"x": 1.7e12 + np.arange(6), "y": [1, 2.9, 5.2, 6.8, 9.1, 11]}
    slope = fit("y ~ x", "normal", data).marginal("x")
    assert (slope.mean(), *slope.interval()) == pytest.approx(
        (2.005714, 1.90107, 2.11035), abs=1e-5
    )
    cells = fit("y ~ 0 + g + x", "normal", data | {"g": list("ababab")})
    assert cells.mean()["x"] == pytest.approx(
        fit("y ~ g + x", "normal", data | {"g": list("ababab")}).mean()["x"]
    )
    level = fit("y ~ 1", "normal", {"y": 1e9 + np.array([-1, 0, 1])}).marginal("Intercept")
    assert level.ppf(0.975) - 1e9 == pytest.approx(2.48414, abs=1e-5)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("family", ["student_t", "weibull", "gamma"])
def test_units_change_nothing(frame, family, unit):
    frame = frame.assign(y=np.exp(frame["y"]))
    plain = fit("y ~ x + n", family, frame).marginal("x").interval()
    scaled = fit("y ~ x + n", family, frame.assign(x=frame["x"] / unit, y=frame["y"] * unit))
    factor = unit**2 if family == "student_t" else unit
    assert np.divide(scaled.marginal("x").interval(), factor) == pytest.approx(plain, rel=2e-3)


def test_a_large_offset_in_the_outcome(frame):
    model = lp.family("student_t", df=4)
    plain, moved = (fit("y ~ x + n", model, frame.assign(y=frame["y"] + k)) for k in (0, 1e9))
    assert moved.mode()["x"] == pytest.approx(plain.mode()["x"], abs=1e-6)


def test_intervals_can_be_levels(frame):
    binned = frame.assign(band=pd.cut(frame["x"], [0, 3, 6]))
    assert fit("y ~ band", "normal", binned).names[1] == "band[T.(3, 6]]"


def test_rows_with_a_missing_value_go_whole():
    data = {"y": [1, np.nan, 3, 4, 6, 7], "x": [0, 1, np.nan, 3, 4, 5], "unused": [np.nan] * 6}
    with pytest.warns(lp.LosspriorWarning, match="rows 1, 2"):
        posterior = fit("y ~ x", "normal", data)
    assert (posterior.n, posterior.mean()["x"]) == pytest.approx((4, 1.214286))
    assert "2 dropped" in repr(posterior.summary())
    with pytest.warns(lp.LosspriorWarning, match="rows 1, 2"):
        arrays = fit(None, "normal", (np.column_stack([np.ones(6), data["x"]]), data["y"]))
    assert arrays.mean()["x1"] == pytest.approx(1.214286)


@pytest.mark.parametrize(
    "y", [[True, True, True, False], [1, 1, 1, 0], ["yes", "Yes", "yes", "no"]]
)
def test_true_and_yes_are_the_success(y):
    assert fit("y ~ 1", "bernoulli", {"y": y}).predictive().mean() == pytest.approx(0.7, abs=1e-6)


def test_other_labels_need_their_success_named():
    data = {"y": ["dead", "dead", "dead", "alive"]}
    with pytest.raises(lp.InputError, match="success="):
        fit("y ~ 1", "bernoulli", data)
    assert fit("y ~ 1", "bernoulli", data, success="alive").predictive().mean() == pytest.approx(
        0.3, abs=1e-6
    )
    with pytest.raises(lp.InputError, match="'alive', 'dead'"):
        fit("y ~ 1", "bernoulli", data, success="Dead")


@pytest.mark.parametrize("term", ["g", "C(g)"])
def test_an_unseen_level_is_refused_by_name(term):
    posterior = fit(f"y ~ {term}", "normal", {"g": list("aabb"), "y": [1, 3, 5, 7]})
    assert posterior.predictive({"g": ["b"]}).median() == pytest.approx([6])
    for use in (posterior.predictive, posterior.update):
        with pytest.raises(lp.InputError, match=r"g\)? has the level 'z'.*'a', 'b'"):
            use({"g": ["z"], "y": [1.0]})


@pytest.mark.parametrize(
    "terms",
    [
        "x * g",
        "bs(x, df=5) + C(n)",
        "cr(x, df=3, constraints='center') + C(g, contr.treatment('c'))",
        "poly(x, 2) + scale(n) + C(g, Sum)",
        "np.log(x) + I(x**2) + I(g == 'a') + C(n, levels=[2, 1, 0])",
        ".",
    ],
)
def test_terms_are_formulaics_and_keep_their_meaning_on_new_rows(frame, terms):
    import formulaic

    matrix = formulaic.model_matrix(f"y ~ {terms}", frame).rhs
    posterior = fit(f"y ~ {terms}", "normal", frame)
    assert posterior.names == (*matrix.columns, "sd")
    fitted = matrix.to_numpy() @ np.linalg.lstsq(matrix.to_numpy(), frame["y"])[0]
    restored = pickle.loads(pickle.dumps(posterior))
    assert restored.predictive(frame.iloc[[7, 2]]).mean() == pytest.approx(fitted[[7, 2]])
    encoding = posterior.internals.construction.encoding
    saved = Encoding(**json.loads(json.dumps(dataclasses.asdict(encoding))))
    assert saved.matrix(frame[5:7]) == pytest.approx(matrix.to_numpy()[5:7])


def test_a_spline_extends_beyond_the_first_rows(frame):
    assert np.isfinite(
        fit("y ~ bs(x, df=4)", "normal", frame).predictive({"x": [5.1]}).mean()
    ).all()


def test_odd_column_names(frame):
    renamed = frame.rename(columns={"x": "dose (mg)", "g": "class", "n": "sd", "y": "my y"})
    posterior = fit("`my y` ~ log(`dose (mg)`) + class + sd", "normal", renamed)
    assert posterior.names[1:3] + posterior.names[-2:] == (
        "log(dose (mg))",
        "class[T.b]",
        "sd",
        "normal_sd",
    )
    assert list(posterior.mean().values()) == pytest.approx(
        list(fit("y ~ log(x) + g + n", "normal", frame).mean().values())
    )


def test_narrow_numbers_do_not_overflow(frame):
    small = frame.assign(k=(np.arange(40) + 80).astype(np.int8), x=frame["x"].astype(np.float32))
    wide = small.astype({"k": float, "x": float})
    assert (
        fit("y ~ I(k**2) + k:x", "normal", small).mean()
        == fit("y ~ I(k**2) + k:x", "normal", wide).mean()
    )


def test_other_kinds_of_table(frame):
    import polars as pl

    expected = fit("y ~ x + g", "normal", frame).mean()
    table = pl.DataFrame(frame.to_dict("list"))
    for data in (table, table.to_arrow(), frame.convert_dtypes(), frame.set_axis([0] * 40)):
        assert fit("y ~ x + g", "normal", data).mean() == pytest.approx(expected)


def test_later_changes_to_the_data_do_not_reach_the_posterior(frame):
    X, y = frame[["x", "n"]].to_numpy(copy=True), frame["y"].to_numpy(copy=True)
    expected, posterior = fit(None, "normal", (X, y)).mean(), fit(None, "normal", (X, y))
    X[:], y[:] = 0, 0
    assert posterior.mean() == expected


@pytest.mark.parametrize(
    "term",
    [
        "open('f')",
        "x.sum()",
        "I(x.__class__)",
        "np.load('f')",
        "I([v for v in x])",
        "{(lambda: x)()}",
        "I(x * 9**9**9)",
        "I('a' * 99)",
        "bs(x, df=10000000)",
        "log(x, out=x)",
        "(x + g + n)**30",
    ],
)
def test_only_allowed_terms_are_evaluated(term):
    with pytest.raises(lp.InputError):
        lp.Regression(f"y ~ {term}", "normal")


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("y ~ xx", "normal", {}, "no column 'xx'"),
        ("x + g", "normal", {}, "one outcome"),
        ("y ~ x +* ", "normal", {}, "Cannot read"),
        ("y ~ log(n)", "normal", {}, r"log\(n\) is -inf in row 0"),
        ("y ~ x", "gamma", {}, "support"),
        ("n ~ x", "poisson", {"link": "logit"}, "Use log"),
        ("n ~ x", "poisson", {"offset": "log(n)"}, "-inf in row 0"),
        ("n ~ x", "binomial", {"trials": 1}, "2 successes in 1 trials"),
        ("y ~ x", "normal", {"se": "n"}, "se must be above 0"),
        ("y ~ x", "uniform", {}, "moves with its parameters"),
        ("y ~ 0", "normal", {}, "no terms"),
    ],
)
def test_bad_models_and_data_are_refused(frame, formula, family, options, message):
    with pytest.raises(lp.InputError, match=message):
        fit(formula, family, frame, **options)


def test_series_with_different_indexes_are_refused(frame):
    with pytest.raises(lp.InputError, match="different indexes"):
        fit("y ~ x", "normal", {"x": frame["x"], "y": frame["y"][::-1]})
    with pytest.raises(lp.InputError, match="different indexes"):
        fit(None, "normal", (frame[["x"]], frame["y"][::-1]))


@pytest.mark.parametrize(
    ("family", "belief", "message"),
    [
        ("normal", stats.cauchy(), "finite"),
        ("normal", lambda d: stats.cauchy(d["x"]), "finite variance"),
        ("normal", 3.0, "mean alone"),
        ("gamma", lambda d: stats.norm(d["x"]), "support"),
        ("poisson", lambda d: stats.poisson([1, 2]), "each of the frame's 40 rows"),
        ("bernoulli", 1.2, "1.2"),
    ],
)
def test_a_belief_with_an_infinite_loss_is_refused(frame, family, belief, message):
    with pytest.raises(lp.InputError, match=message):
        lp.loss_matching(lp.Regression("y ~ x", family, design=frame), belief, c=3)


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_draws_at_several_rows_need_a_size_that_fits_them(family):
    posterior = fit("y ~ x", family, {"y": [1, 3, 2, 6, 7], "x": range(5)})
    new = {"x": [0, 1, 2]}
    for each in (posterior.predictive(new), posterior.derive(lambda f: f.mean(), new)):
        with pytest.raises(lp.InputError, match=r"size=\(10, 3\)"):
            each.rvs(10)
        assert each.rvs((10, 3), rng=0).shape == (10, 3)
