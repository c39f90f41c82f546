"""Flood frequency: a regional prior on the skew alone, with historical years as censored rows."""

import numpy as np
import pytest
from scipy import stats

import lossprior as lp


def test_a_stated_skew_and_censored_years_match_a_grid():
    logs = stats.pearson3(-0.3, 3.7, 0.28).ppf((np.arange(30) + 0.5) / 30)
    rows = {"low": [*10**logs, np.nan], "high": [*10**logs, 15000], "years": [1] * 30 + [20]}
    regional = stats.norm(-0.5, 0.4)
    posterior = lp.prior("log_pearson3", skew=regional).update(
        rows, column=("low", "high"), weights="years"
    )
    axes = np.linspace(3.4, 3.95, 28), np.geomspace(0.15, 0.55, 28), np.linspace(-1.4, 1.4, 41)
    mean, sd, skew = np.meshgrid(*axes)
    with np.errstate(all="ignore"):
        truth = stats.pearson3(skew, mean, sd)
        mass = truth.pdf(logs[:, None, None, None]).prod(0) * truth.cdf(np.log10(15000)) ** 20
    mass *= regional.pdf(skew)
    mass[..., [0, -1]] /= 2
    expected = [np.average(each, weights=mass) for each in (mean, sd, skew)]
    assert list(posterior.mean().values()) == pytest.approx(expected, abs=1e-3)
