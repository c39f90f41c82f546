"""Data as they really come, and the hard inputs that other tools get wrong."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import lossprior as lp

EXPONENTIAL = lp.loss_matching("exponential")


@pytest.mark.parametrize("family", ["gamma", "lognormal", "weibull", "inverse_gaussian"])
def test_a_zero_is_named_and_never_nudged(family):
    with pytest.raises(lp.InputError, match=r"support \(0, inf\).*position 0 of the data is 0"):
        lp.loss_matching(family).update([0, 1.2, 2.5, 4.1])


def test_the_exponential_takes_a_zero():
    assert EXPONENTIAL.update([0, 1.2, 2.5, 4.1]).mean()["rate"] == pytest.approx(4 / 7.8)


def test_a_belief_cures_ties():
    mean = lp.loss_matching("normal", stats.norm(5, 2), 2).update([7] * 4).marginal("mean")
    assert [mean.median(), *mean.interval()] == pytest.approx([6.3333, 4.6196, 8.0471], abs=1e-4)


@pytest.mark.parametrize("family", ["normal", "logistic", "gumbel", "laplace", "uniform"])
def test_a_large_offset_loses_no_digits(family):
    near, far = (lp.loss_matching(family).update(at + np.array([-1.0, 0, 1])) for at in (0, 1e9))
    name = near.names[0]
    assert_allclose(
        np.subtract(far.marginal(name).interval(), 1e9), near.marginal(name).interval(), atol=2e-6
    )
    if family == "normal":
        assert near.marginal(name).interval()[1] == pytest.approx(2.48414, abs=1e-5)


def test_a_censored_value_far_in_the_tail():
    posterior = lp.loss_matching(lp.family("normal", sd=1)).update([0, 100], censored=[False, True])
    assert posterior.mean()["mean"] == pytest.approx(50.0100, abs=1e-4)
    assert posterior.std()["mean"] == pytest.approx(0.70718, abs=1e-5)


def test_all_censored():
    with pytest.raises(lp.ImproperError, match="event, or a belief"):
        EXPONENTIAL.update([100] * 5, event=[0] * 5).summary()
    with pytest.warns(lp.LosspriorWarning, match="rests on the belief"):
        posterior = lp.loss_matching("exponential", 200, 2).update([100] * 5, censored=True)
    assert posterior.mean()["rate"] == pytest.approx(2 / 900)
    assert posterior.predictive().sf(100) == pytest.approx(0.81)


def test_truncation_counts_from_zero():
    posterior = EXPONENTIAL.update([12, 15, 20], truncated=(10, np.inf))
    assert posterior.mean()["rate"] == pytest.approx(3 / 17)
    with pytest.raises(lp.InputError, match="position 0 of the data is 8"):
        posterior.update([8], truncated=(10, np.inf))
    frame = pd.DataFrame({"t": [12, 15, 20], "entry": [2, 0, 10], "died": [1, 1, 0]})
    by_row = EXPONENTIAL.update(frame, event="died", truncated=("entry", None))
    assert by_row.mean()["rate"] == pytest.approx(2 / 35)


def posterior_mean(log_kernel):
    def moment(order):
        return integrate.quad(
            lambda r: r**order * np.exp(log_kernel(r)), 0, 60, points=[1e-3, 0.1, 3]
        )[0]

    return moment(1) / moment(0)


def test_truncated_counts_include_their_bounds():
    counts = np.array([1, 1, 2, 4])
    posterior = lp.jeffreys("poisson").update(counts, truncated=(1, np.inf))
    truth = posterior_mean(lambda r: 7.5 * np.log(r) - 4 * np.log(np.expm1(r)))
    assert posterior.mean()["rate"] == pytest.approx(truth, 1e-6)
    with pytest.warns(lp.LosspriorWarning, match="start it at 1"):
        lp.jeffreys("poisson").update(counts, truncated=(0, np.inf))


def test_every_kind_of_censoring_at_once_over_many_powers_of_ten():
    data = stats.CensoredData(
        [0.7], left=[0.2], right=[3.0], interval=[[1e-4, 1e3], [1.0, 1.000001]]
    )
    posterior = lp.loss_matching("exponential", 2, 1).update(data, truncated=(0, 5000))

    def log_kernel(r):
        masses = np.exp(-r * np.array([0, 3, 1e-4, 1])) * -np.expm1(
            -r * np.array([0.2, 4997, 1e3 - 1e-4, 1e-6])
        )
        return np.log(r) - 2.7 * r + np.log(1e6 * masses.prod()) - 5 * np.log(-np.expm1(-5000 * r))

    assert posterior.mean()["rate"] == pytest.approx(posterior_mean(log_kernel), 1e-6)


@pytest.mark.parametrize(
    "family", ["weibull", "gamma", "lognormal", "inverse_gaussian", "loglogistic"]
)
def test_very_narrow_intervals_are_exact_values(family):
    x = np.array([0.003, 0.8, 1.7, 22.0, 310.0, 3900.0])
    exact = lp.loss_matching(family).update(x)
    narrow = lp.loss_matching(family).update(
        stats.CensoredData(interval=np.outer(x, [1 - 1e-9, 1 + 1e-9]))
    )
    assert narrow.quantile(0.3) == pytest.approx(exact.quantile(0.3), 1e-6)


def test_weights():
    prior = lp.loss_matching("normal")
    mean = prior.update([1, 2, 6, 50], weights=[2, 1, 3, 0]).marginal("mean")
    assert [mean.median(), *mean.interval()] == pytest.approx([3.66667, 0.95704, 6.37630], abs=1e-5)
    with pytest.raises(lp.ImproperError, match=r"total weight.* 0\.6"):
        prior.update([1, 2, 6], weights=[0.2, 0.1, 0.3]).summary()
    with pytest.raises(lp.InputError, match="position 1 of weights is -1"):
        prior.update([1, 2, 6], weights=[2, -1, 3])


@pytest.mark.parametrize(
    "data",
    [
        [True, True, True, False],
        [1, 1, 1, 0],
        ["yes", "Yes", " YES", "no"],
        pd.array([1, 1, 1, 0], "boolean"),
        pd.Categorical(["TRUE"] * 3 + ["FALSE"]),
    ],
)
def test_yes_is_the_success(data):
    assert lp.jeffreys("bernoulli").update(data).mean()["p"] == pytest.approx(0.7)


def test_other_labels_must_name_the_success():
    with pytest.raises(lp.InputError, match="name the success"):
        lp.jeffreys("bernoulli").update(["dead", "alive"])


def test_a_missing_flag_drops_its_row():
    with pytest.warns(lp.LosspriorWarning, match="rows 1, 2"):
        posterior = EXPONENTIAL.update([1, np.nan, 3, 4, 5], censored=[0, 0, None, 0, 1])
    assert posterior.c == 3
    assert posterior.mean()["rate"] == pytest.approx(0.2)
    assert "2 more dropped" in repr(posterior.summary())


VALUES = [100, 120, 7]


@pytest.mark.parametrize(
    "data",
    [
        *(
            np.array(VALUES, dtype)
            for dtype in ("int8", "uint64", "float16", "float32", "longdouble")
        ),
        tuple(VALUES),
        iter(VALUES),
        list(map(Decimal, VALUES)),
        np.array(VALUES)[:, None],
        pd.Series(VALUES, dtype="Int16", index=list("abc")),
        pd.Series(VALUES, dtype="int8[pyarrow]"),
        pd.DataFrame({"x": VALUES}),
        pl.Series(VALUES, dtype=pl.UInt8),
        pl.Series(VALUES).cast(pl.Decimal(10, 2)),
        pl.DataFrame({"x": VALUES}),
        pa.array(VALUES, pa.float32()),
        pa.chunked_array([VALUES[:1], VALUES[1:]]),
        pa.table({"x": VALUES}),
        {"x": VALUES},
    ],
    ids=lambda data: type(data).__name__,
)
def test_containers_and_number_types(data):
    assert EXPONENTIAL.update(data).mean()["rate"] == pytest.approx(3 / 227, 1e-8)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_with_nulls(table):
    frame = table(
        {"t (h)": [1.0, None, 3.0, 4.0], "class": [True, False, None, False], "w": [1, 1, 1, 2]}
    )
    with pytest.warns(lp.LosspriorWarning, match="Dropped 2 of 4"):
        posterior = EXPONENTIAL.update(frame, column="t (h)", censored="class", weights="w")
    assert posterior.mean()["rate"] == pytest.approx(2 / 9)


def test_the_callers_arrays_are_copied():
    x, weights = np.array([1.0, 2, 3]), np.ones(3)
    posterior = EXPONENTIAL.update(x, weights=weights)
    x[:], weights[:] = 9, 9
    assert posterior.mean()["rate"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        (pd.Series([1, 2]), {"censored": pd.Series([0, 1], index=[1, 0])}, "different indexes"),
        ([1, 2], {"censored": [0, 1, 0]}, "3 values"),
        ([1, 2], {"censored": [0, 2]}, "position 1 holds 2"),
        ([1, 2], {"censored": [0, 1], "event": [1, 0]}, "not both"),
        ([1, 2], {"censored": "status"}, "not a table"),
        ([1, 2], {"truncated": 3}, "pair"),
        ([1, 2], {"truncated": (3, 1)}, "must rise"),
        ([1, np.inf], {}, "position 1"),
        ([1, -2], {"censored": [0, 1]}, "position 1"),
        ([1, "2"], {}, "position 1 holds '2'"),
        ([[1, 2], [3, 4]], {}, "one column"),
        ([np.nan], {}, "no data"),
        (None, {}, "None"),
        (np.array([1, 2], "timedelta64[h]"), {}, "Divide times"),
        ({"hours": [1], "b": [2]}, {}, "column="),
        ({"hours": [1]}, {"column": "Hours"}, "Did you mean 'hours'"),
    ],
)
def test_bad_data(data, keywords, message):
    with pytest.raises(lp.InputError, match=message):
        EXPONENTIAL.update(data, **keywords)


def test_counts_must_be_whole():
    with pytest.raises(lp.InputError, match=r"whole numbers.*2\.5"):
        lp.jeffreys("poisson").update([1, 2.5])


def test_a_million_weibull_rows_fit_in_300_megabytes():
    x = np.random.default_rng(0).weibull(2, 1_000_000)
    censored = x > 1.1
    tracemalloc.start()
    median = lp.loss_matching("weibull").update(np.minimum(x, 1.1), censored=censored).quantile(0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert median == pytest.approx({"shape": 2, "scale": 1}, abs=0.01)
    assert peak < 300e6
