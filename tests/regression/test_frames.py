"""A table means the same whichever library or file holds it."""

import datetime
import json

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import lossprior as lp
from lossprior.cli.main import main

ORDER = ["none", "low", "high"]
NUMERIC = ["x", "`log dose`", "log(`log dose`)", "center(x)", "poly(x, 2)", "bs(`log dose`, df=3)"]
NUMERIC += ["I(x * scale(`log dose`))", "count", "I((x > 0) + (count > 2))"]
DISCRETE = ["class", "C(class, Sum)", "C(plot)", "C(count)", "flag", "C(day)", "I(class == 'b')"]
DISCRETE += ["C(grade, levels=['none', 'low', 'high'])", "where(x > 0, 'up', 'down')"]


def fit(formula, data):
    return lp.loss_matching(lp.Regression(formula, "normal")).update(data)


def matrix_of(posterior):
    return posterior.internals.construction.encoded[0].predictors.matrix


def random_formula(rng, factors):
    def piece():
        chosen = rng.choice(factors, rng.integers(1, 3), replace=False)
        return rng.choice([":", " * ", " / "]).join(chosen)

    return " + ".join(
        [*["0"] * (rng.random() < 0.2), *(piece() for _ in range(rng.integers(1, 4)))]
    )


def random_columns(rng, n):
    columns = {
        "y": rng.normal(size=n),
        "x": rng.normal(size=n),
        "log dose": rng.uniform(1, 9, n),
        "count": rng.choice([1, 2, 10], n),
        "flag": rng.random(n) < 0.5,
        "class": rng.choice(["a", "b", "c, d"], n),
        "plot": rng.choice(["1.1", "1.10", "1.2"], n),
        "grade": rng.choice(ORDER, n),
        "day": np.datetime64("2024-02-28") + rng.integers(3, size=n),
    }
    return {k: [None if rng.random() < 0.02 else e for e in v.tolist()] for k, v in columns.items()}


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("seed", range(40))
def test_every_holder_gives_the_same_model_matrix(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    columns = random_columns(rng, 90)
    formula = f"y ~ {random_formula(rng, [*NUMERIC, *DISCRETE, 'grade'])}"
    frame = pd.DataFrame(columns).astype({"count": "Int64", "day": "datetime64[s]"})
    frame["grade"] = pd.Categorical(frame["grade"], ORDER)
    polars = pl.DataFrame(
        columns, schema_overrides={"grade": pl.Enum(ORDER), "class": pl.Categorical}
    )
    arrow = pa.Table.from_pandas(frame)
    tables = [
        polars,
        pa.concat_tables([arrow[:50], arrow[50:]]),
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
    ]
    expected, found = fit(formula, frame), [fit(formula, each) for each in tables]

    def caught(prior, *arguments, update=lp.Prior.update, **keywords):
        found.append(update(prior, *arguments, **keywords))
        raise lp.InputError("The posterior need not be proper.")

    monkeypatch.setattr(lp.Prior, "update", caught)
    frame.to_parquet(tmp_path / "d.parquet")
    frame.to_csv(tmp_path / "d.csv", na_rep=rng.choice(["", "NA", "."]))
    # Text has no order of its own, so there the formula states it.
    ordered = (
        formula.replace("C(grade,", "C(@,").replace("grade", DISCRETE[-2]).replace("@", "grade")
    )
    for file, text in (("d.parquet", formula), ("d.csv", ordered)):
        main(["fit", str(tmp_path / file), "--family", "normal", "--formula", text])
    assert len(found) == 5
    assert all(each.names == expected.names for each in found[:4])
    if formula.count(DISCRETE[-2]) in (0, ordered.count(DISCRETE[-2])):
        np.testing.assert_allclose(matrix_of(found[4]), matrix_of(expected), atol=1e-12)
    for each in found[:4]:
        np.testing.assert_allclose(matrix_of(each), matrix_of(expected), atol=1e-12)


@pytest.mark.parametrize("seed", range(40))
def test_with_every_cell_filled_the_matrix_is_formulaics(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.choice(list("abc"), 300) for name in "fgh"})
    frame = frame.assign(x=rng.normal(size=300), z=rng.uniform(1, 2, 300), y=rng.normal(size=300))
    factors = ["f", "C(g, Helmert)", "C(h, contr.poly)", "x", "cr(z, df=3)", "poly(z, 2, raw=True)"]
    factors += ["bs(x, df=4, include_intercept=True)"]
    formula = random_formula(rng, factors) + rng.choice(["", " + (f + x + z)**2 - x:z"])
    theirs, ours = formulaic.model_matrix(formula, frame), fit(f"y ~ {formula}", frame)
    assert ours.names[:-1] == tuple(theirs.columns)
    np.testing.assert_allclose(matrix_of(ours), theirs.to_numpy(), atol=1e-12)


@pytest.mark.parametrize("nulls", ["mask", "encode"])
def test_a_null_in_a_dictionary_is_missing(nulls):
    column = pa.chunked_array([pa.array(["no", None, "yes", "no", None]).dictionary_encode(nulls)])
    with pytest.warns(lp.LosspriorWarning, match="rows 1, 4"):
        assert lp.jeffreys("bernoulli").update(column).mean()["p"] == approx(1.5 / 4)


def test_an_enum_lists_a_categorical_familys_labels():
    posterior = lp.jeffreys("categorical").update(pl.Series(["high", "none"], dtype=pl.Enum(ORDER)))
    assert list(posterior.mean().values()) == approx([1.5 / 3.5, 0.5 / 3.5, 1.5 / 3.5])


@pytest.mark.parametrize("kind", [pd.Categorical, lambda v: list(map(str, v))])
def test_a_parquet_factor_of_digits_is_no_slope(kind, tmp_path, capsys):
    frame = pd.DataFrame(
        {"k": kind([1, 1, 2, 2, 5, 5]), "y": [0, 2, 8, 10, 3, 5.0]}, [9, 3, 4, 1, 0, 7]
    )
    frame.to_parquet(path := tmp_path / "d.parquet")
    main(["fit", str(path), "--family", "normal", "--formula", "y ~ .", "--at", "k=2", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert [each["q50"] for each in found["parameters"].values()][:-1] == approx([1, 8, 3])
    assert found["means"][0]["q50"] == approx(9, abs=0.05)


WAITS = [datetime.timedelta(hours=each) for each in (1, 2, 4, 5)]


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_duration_is_never_given_a_unit(table):
    rows, y = table({"wait": WAITS, "y": [1.0, 2, 4, 3]}), [1.0, 2, 4, 3]
    for attempt in (
        lambda: fit("y ~ wait", rows),
        lambda: fit("wait ~ y", rows),
        lambda: fit("y ~ offset(wait)", rows),
        lambda: fit(None, (table({"wait": WAITS}), y)),
        lambda: fit(None, (np.array(WAITS, "m8[us]"), y)),
        lambda: lp.jeffreys("gamma").update(rows, column="wait"),
    ):
        with pytest.raises(lp.InputError, match=r"wait|timedelta"):
            attempt()


def test_only_the_columns_in_use_are_converted():
    odd = {"list": [[1], [], [2, 3]], "thing": pl.Series([object()] * 3, dtype=pl.Object)}
    rows = pl.DataFrame({"y": [1.0, 2, 6], "age": [1, 2, 3], **odd})
    assert list(fit("y ~ 1", rows).internals.construction.data[0].frame) == ["y"]
    believed = lp.loss_matching(lp.Regression("y ~ 1", "poisson"), lambda d: d["age"] * 3, c=3)
    assert believed.update(rows).mode()["Intercept"] == approx(np.log(27.5 / 6))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_with_no_formula_columns_are_matched_by_name(table, tmp_path):
    u, v = np.array([1.0, 2, 3, 4, 5, 7]), np.array([2.0, 7, 1, 8, 2, 8])
    y = np.array([3.0, 1, 4, 1, 5, 9])
    fit(None, (table({"u": u[:4], "v": v[:4]}), y[:4])).save(tmp_path / "p.json")
    posterior = lp.load(tmp_path / "p.json").update((table({"v": v[4:], "u": u[4:]}), y[4:]))
    truth = np.linalg.lstsq(np.column_stack([u, v]), y)[0]
    new = table({"note": ["-"], "v": [10.0], "u": [1.0]})
    assert posterior.predictive(new).median() == approx([truth @ [1, 10]])
    assert posterior.predictive(pd.Series({"v": 10, "u": 1})).median() == approx([truth @ [1, 10]])
    with pytest.raises(lp.InputError, match="lacks the column 'v'"):
        posterior.predictive(table({"u": [1.0], "w": [2.0]}))


@pytest.mark.parametrize("terms", ["C(day)", "band", "C(band)", "(1 | day)", "(1 | band)"])
def test_dates_and_intervals_are_levels_also_when_saved(terms, tmp_path):
    y = np.array([1, 5, 2, 7, 11, 3, 6, 13, 12.0])
    rows = pd.DataFrame({"y": y, "band": pd.cut(y, [0, 4, 10, 20])})
    rows["day"] = pd.Timestamp("2023-12-31") + pd.to_timedelta(rows["band"].cat.codes, "D")
    (posterior := fit(f"y ~ {terms}", rows)).save(tmp_path / "p.json")
    loaded = lp.load(tmp_path / "p.json")
    assert loaded.names == posterior.names
    new = {"day": [datetime.date(2024, 1, 2)], "band": [pd.Interval(10, 20)]}
    assert loaded.predictive(new).median() == approx([12], abs=0.3 if "|" in terms else 1e-9)
    assert loaded.update(rows).n == 18
    with pytest.raises(lp.InputError, match=r"C\(day\)"):
        fit("y ~ day", rows)
