"""Exports against PyMC itself. Most graphs run uncompiled, since compiling takes far longer."""

import numpy as np
import pytest
from export_cases import SPREAD, assert_same_quantiles, built, gradient, points

import lossprior as lp
from lossprior.export.program.arrays import Arrays
from lossprior.export.program.build import program_of

pytestmark = [
    pytest.mark.peers,
    pytest.mark.filterwarnings("ignore::RuntimeWarning:pytensor"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning:pymc"),
]


@pytest.fixture
def uncompiled():
    import pytensor

    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):
        yield


@pytest.mark.parametrize("name", SPREAD)
def test_density_and_gradient(name, uncompiled):
    import pymc as pm
    from pytensor.compile import Mode

    prior, mode = built(name), Mode("py", None)
    program, (rows, truth) = program_of(prior.internals), points(prior, 3)
    with pm.Model() as model:
        assert tuple(prior.to_pymc()) == tuple(program.outputs)
    logp = model.compile_logp(jacobian=False, mode=mode)
    with np.errstate(all="ignore"):
        points_ = [{"lossprior_free__": program.backward(Arrays(), row)} for row in rows]
        np.testing.assert_allclose(list(map(logp, points_)), truth, rtol=0, atol=1e-8)
        expected = gradient(program, points_[0]["lossprior_free__"])
        np.testing.assert_allclose(model.compile_dlogp(mode=mode)(points_[0]), expected, 1e-5, 1e-6)


def test_nuts_with_a_likelihood_and_prior_prediction():
    import pymc as pm

    prior, hours = built("life"), np.array([31.0, 58, 77, 90, 104, 142, 66, 49])
    with pm.Model():
        v = prior.to_pymc()
        pm.Weibull("hours", v["shape"], v["scale"], observed=hours)
        before = pm.sample_prior_predictive(1500, random_seed=1)
        after = pm.sample(
            2000, tune=400, chains=2, cores=1, random_seed=1, progressbar=False, nuts_sampler="pymc"
        )
    assert_same_quantiles(prior, before["prior"])
    assert_same_quantiles(prior.update(hours), after["posterior"])
    share = float((before["prior_predictive"]["hours"] > 100).mean())
    assert share == pytest.approx(prior.predictive().sf(100), abs=0.03)


def test_priors_share_a_model_under_prefixes(uncompiled):
    import pymc as pm

    finite = lp.min_kl("poisson", [1, 2, 6])
    with pm.Model() as model:
        finite.to_pymc("a_")
        built("life").to_pymc("b_")
    draws = pm.draw(model["a_rate"], 4000, random_seed=0)
    np.testing.assert_allclose([np.mean(draws == k) for k in (1, 2, 6)], finite.weights, atol=0.03)
    rows, truth = points(built("life"))
    np.testing.assert_allclose(pm.logp(model["b_lossprior"], rows).eval(mode="FAST_COMPILE"), truth)


def test_it_needs_an_open_model():
    with pytest.raises(lp.InputError, match="inside a model"):
        built("life").to_pymc()


def test_any_name_of_a_column_or_a_level(uncompiled):
    import pymc as pm

    names = ["mg/kg", "mg_kg", "a::b", ":", "x__", "chain", "draw", "lossprior"]
    rng = np.random.default_rng(0)
    rows = {name: rng.normal(size=30) for name in [*names, "y"]} | {"g": ["/", "1/2", "1_2"] * 10}
    posterior = lp.loss_matching(lp.Regression("y ~ .", "normal")).update(rows)
    with pm.Model():
        variables = posterior.to_pymc()
        draws = pm.sample_prior_predictive(400, random_seed=0)["prior"]
    assert tuple(variables) == posterior.names
    assert variables["mg_kg"].name == "mg_kg"
    for name, variable in variables.items():
        error = 4 * posterior.marginal(name).std() / 20
        assert draws[variable.name].mean() == pytest.approx(posterior.mean()[name], abs=error)
