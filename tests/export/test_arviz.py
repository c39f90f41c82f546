"""The DataTree: its numbers against SciPy, and what ArviZ makes of it."""

import numpy as np
import pytest
import xarray as xr
from export_cases import FRAME, GROUPED, LIFE, assert_same_quantiles, built
from scipy import special, stats

import lossprior as lp

_GROUPS = {"posterior", "prior", "log_likelihood", "log_prior", "observed_data"}


def _draws(tree):
    return {name: each.values[..., None] for name, each in tree["posterior"].data_vars.items()}


def test_censored_and_truncated_rows():
    hours, running = np.array([31.0, 58, 77, 120]), np.array([False, True, False, False])
    prior = lp.loss_matching("weibull", LIFE, c=5)
    posterior = prior.update(hours, censored=running, truncated=(10, None))
    tree = posterior.to_arviz()
    assert isinstance(tree, xr.DataTree)
    assert set(tree.children) == _GROUPS
    at = _draws(tree)
    f = stats.weibull_min(at["shape"], scale=at["scale"])
    expected = np.where(running, f.logsf(hours), f.logpdf(hours)) - f.logsf(10)
    np.testing.assert_allclose(tree["log_likelihood"]["y"], expected, atol=1e-10)
    np.testing.assert_allclose(tree["log_prior"]["lossprior"], prior.logpdf(at)[..., 0])
    np.testing.assert_array_equal(tree["observed_data"]["y"], hours)
    assert_same_quantiles(posterior, tree["posterior"])
    assert_same_quantiles(prior, tree["prior"])
    assert tree.identical(posterior.to_arviz())


def test_a_regression_with_an_offset():
    tree = built("rates").to_arviz(20, 2)
    at = _draws(tree)
    x, is_b, offset = (e.to_numpy() for e in (FRAME["x"], FRAME["group"] == "b", FRAME["se"]))
    eta = at["Intercept"] + at["x"] * x + at["group[T.b]"] * is_b + offset
    expected = stats.poisson.logpmf(FRAME["count"], np.exp(eta))
    np.testing.assert_allclose(tree["log_likelihood"]["y"], expected)
    assert "prior" not in tree.children
    assert "not normalised" in tree["log_prior"].attrs["density"]


def test_a_hierarchy_is_conditional_on_its_effects():
    tree = built("gamma effects").to_arviz(20, 2)
    rates = np.exp(tree["posterior"]["site_effect"].sel(site_group=GROUPED["site"].to_numpy()))
    expected = stats.poisson.logpmf(GROUPED["count"], rates)
    np.testing.assert_allclose(tree["log_likelihood"]["y"], expected)


def test_whole_weights_repeat_rows():
    tree = lp.loss_matching("poisson", 3, c=1).update([2, 5], weights=[3, 1]).to_arviz(5, 1)
    assert tree["observed_data"]["y"].values.tolist() == [2, 2, 2, 5]
    assert tree["log_likelihood"]["y"].shape == (1, 5, 4)


def test_sizes_are_checked():
    posterior = lp.loss_matching("poisson", 3, c=1).update([2, 5], weights=[10**6, 1])
    with pytest.raises(lp.InputError, match="log_likelihood=False"):
        posterior.to_arviz()
    assert "log_likelihood" not in posterior.to_arviz(log_likelihood=False).children
    with pytest.raises(lp.InputError, match="whole numbers"):
        posterior.to_arviz(draws=0)


def test_names_that_a_tree_forbids():
    frame = FRAME.rename(columns={"x": "km/h", "se": "draw"})
    posterior = lp.loss_matching(lp.Regression("y ~ `km/h` + draw", "normal")).update(frame)
    assert list(posterior.to_arviz(5, 1)["posterior"]) == ["Intercept", "km∕h", "draw_", "sd"]


@pytest.mark.peers
def test_loo_agrees_with_refitting():
    import arviz as az

    counts = FRAME["hits"].to_numpy()
    prior = lp.loss_matching("poisson", 3, c=2)
    exact = sum(
        prior.update(np.delete(counts, i)).predictive().logpmf(counts[i]) for i in range(40)
    )
    found = az.loo(prior.update(counts).to_arviz())
    assert _elpd(found) == pytest.approx(exact, abs=0.1)


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize("name", ["life censored", "survival", "vector", "slopes", "robust"])
def test_summary_and_loo_run(name):
    import arviz as az

    prior = built(name)
    tree = prior.to_arviz(500, 2)
    table = az.summary(tree, round_to="none")
    for each in prior.names[:1]:
        assert abs(float(table["mean"][each]) - prior.mean()[each]) < 0.2 * prior.std()[each]
    terms = tree["log_likelihood"]["y"].values.reshape(1000, -1)
    in_sample = (special.logsumexp(terms, 0) - np.log(1000)).sum()
    assert in_sample - 25 < _elpd(az.loo(tree)) < in_sample


@pytest.mark.peers
def test_the_tree_survives_a_file(tmp_path):
    pytest.importorskip("h5netcdf")
    tree = built("life censored").to_arviz(20, 2)
    tree.to_netcdf(tmp_path / "tree.nc")
    with xr.open_datatree(tmp_path / "tree.nc") as read:
        assert read["posterior"].to_dataset().identical(tree.posterior.to_dataset())


def _elpd(loo):
    return loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo  # ArviZ 1 renamed it.
