import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lossprior as lp


def test_agrees_with_the_exact_coverage():
    table = lp.coverage(lp.uniform("exponential"), {"rate": 3}, 2, replications=500, level=0.8)
    low, high = stats.gamma(2).cdf(stats.gamma(3).ppf([0.1, 0.9]))
    row = table.loc["rate"]
    assert row["error"] == pytest.approx(np.sqrt((high - low) * (1 - high + low) / 500), rel=0.1)
    assert abs(row["coverage"] - (high - low)) < 3.5 * row["error"]
    assert abs(row["below"] - low) < 3.5 * row["error"]
    assert row[["coverage", "below", "above", "failed"]].sum() == pytest.approx(1)


def test_an_improper_posterior_counts_as_a_miss():
    table = lp.coverage(lp.hartigan("poisson"), {"rate": 0.5}, 2, replications=150)
    assert table.loc["rate", "failed"] == pytest.approx(np.exp(-1), abs=0.14)
    assert table.loc["rate", "coverage"] <= 1 - table.loc["rate", "failed"] + 1e-12
    assert "count as misses" in repr(table)


def test_processes_give_the_serial_result():
    arguments = lp.reference("gamma"), {"shape": 2, "rate": 1}, 10, 8
    pd.testing.assert_frame_equal(
        lp.coverage(*arguments, rng=3), lp.coverage(*arguments, rng=3, n_jobs=2)
    )


@pytest.mark.parametrize(
    ("prior", "truth", "n"),
    [
        (lp.loss_matching("weibull", {0.1: 1, 0.9: 5}, 3), {"shape": 2, "scale": 3}, 8),
        (lp.hartigan("poisson"), {"rate": 0.5}, 2),
        (lp.jeffreys("gamma"), {"shape": 0.002, "rate": 1}, 4),  # Some values underflow to 0.
    ],
)
def test_batches_give_the_table_of_single_fits(prior, truth, n):
    together = lp.coverage(prior, truth, n, 40)
    alone = lp.coverage(prior.update([], method="quadrature"), truth, n, 40)
    pd.testing.assert_frame_equal(together, alone, rtol=1e-4)
    assert n < 8 or not together.equals(alone)  # With fewer rows, batches give way to single fits.


def test_the_sandwich_rate_is_chosen_for_each_data_set():
    plain = lp.jeffreys("poisson").update([0, 0, 0, 40])
    wary = lp.jeffreys("poisson").update([0, 0, 0, 40], learning_rate="sandwich")
    widths = [lp.coverage(p, {"rate": 10}, 4000, 3).loc["rate", "width"] for p in (plain, wary)]
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


def test_a_vector_family():
    prior = lp.jeffreys(lp.family("categorical", categories=["a", "b", "c"]))
    table = lp.coverage(prior, {"p": [0.2, 0.3, 0.5]}, 60, replications=60)
    assert table["coverage"].between(0.85, 1).all()


@pytest.mark.parametrize(
    ("truth", "n", "message"),
    [
        ({"rate": -1}, 5, "lies in"),
        ({"rate": 1}, 0, "whole number"),
        (1, 5, "maps"),
        ({}, 5, "rate"),
    ],
)
def test_refusals(truth, n, message):
    with pytest.raises(lp.InputError, match=message):
        lp.coverage(lp.jeffreys("poisson"), truth, n)
