"""The block kernel under JAX, on whichever back end it has, against the same kernel in NumPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special

import lossprior as lp
from lossprior.errors import collected
from lossprior.inference.regression import solve as engine

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 3)), columns=["a", "b", "c"])
ETA = 0.3 + X.a / 2 - X.b / 4
ROWS = X.assign(
    cured=RNG.random(300) < special.expit(ETA),
    count=RNG.poisson(np.exp(ETA) * RNG.gamma(2, 0.5, 300)),
    time=np.exp(ETA) * RNG.weibull(1.5, 300),
    share=RNG.beta(9 * special.expit(ETA), 9 * special.expit(-ETA)),
    running=RNG.random(300) < 0.3,
    w=RNG.integers(1, 4, 300),
    trials=30,
)
CASES = {
    "logit": ("cured", "bernoulli", {}, {}, {"weights": "w"}),
    "probit, belief": ("cured", "bernoulli", {"link": "probit"}, {"belief": 0.4, "c": 5}, {}),
    "cloglog, sum": ("cured", "bernoulli", {"link": "cloglog"}, {"information": "sum"}, {}),
    "binomial": ("count", "binomial", {"trials": "trials"}, {}, {}),
    "offset": ("count", "poisson", {"offset": "log(w)"}, {}, {"truncated": (-1, 40)}),
    "negative binomial": ("count", "negative_binomial", {}, {}, {}),
    "weibull": ("time", "weibull", {}, {}, {"censored": "running"}),
    "lognormal": ("time", "lognormal", {}, {}, {"censored": "running"}),
    "gamma": ("time", "gamma", {}, {}, {"censored": "running"}),
    "beta": ("share", "beta", {}, {}, {}),
    "student_t": ("time", "student_t", {}, {}, {}),
}


def both(case):
    outcome, family, model, prior, data = CASES[case]
    prior = lp.loss_matching(lp.Regression(f"{outcome} ~ a + b + c", family, **model), **prior)
    with collected():
        return prior.update(ROWS, **data), prior.update(ROWS, device="gpu", **data)


@pytest.mark.peers
@pytest.mark.parametrize("case", CASES)
def test_the_density_is_the_same_in_several_tiles(case):
    import jax

    ours, theirs = (each.internals.engine.target for each in both(case))
    layout = theirs.kernel.likelihood.layout
    layout.cells = 100 * 256
    assert isinstance(layout.columns_at(slice(3)), jax.Array)
    assert len(list(layout.tiles(20))) > 1
    moves = np.random.default_rng(1).normal(size=(20, len(ours.peak.point))) @ ours.laplace.root.T
    for points in (ours.peak.point + 3 * moves, ours.peak.point + moves[:2]):
        with np.errstate(all="ignore"):
            found, expected = (each.kernel.log_density(points) for each in (theirs, ours))
        assert type(found) is np.ndarray
        np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.peers
@pytest.mark.parametrize("case", ["logit", "weibull"])
def test_summaries_are_the_same_and_jax_is_left_as_it_was(case):
    import jax

    was = jax.config.jax_enable_x64
    expected, found = both(case)
    with collected():
        found = pickle.loads(pickle.dumps(found))
    # Only NumPy weighs the draws in single precision.
    np.testing.assert_allclose(found.summary(), expected.summary(), atol=1e-5)
    assert jax.config.jax_enable_x64 == was


@pytest.mark.peers
def test_the_rows_terms_run_under_jax_and_a_missing_card_is_named():
    from lossprior.models.regression.forms import forms
    from lossprior.models.regression.gpu import has_gpu
    from lossprior.models.regression.information import entries
    from lossprior.symbolic.jax_code import jitted

    for case in ("logit", "probit, belief", "cloglog, sum", "offset"):
        response = both(case)[0].internals.construction.response
        assert jitted(forms(response).cores) and jitted(entries(response).fast)
    with collected() as said:
        lp.jeffreys(lp.Regression("cured ~ a", "bernoulli")).update(ROWS, device="gpu")
    assert ["finds no GPU" in each for each in said] == [True] * (not has_gpu())


def test_refusals(monkeypatch):
    prior = lp.jeffreys(lp.Regression("cured ~ a", "bernoulli"))
    with pytest.raises(lp.InputError, match="Choose from: cpu, gpu"):
        prior.update(ROWS, device="cuda")
    monkeypatch.setattr(engine, "find_spec", lambda name: None)
    with pytest.raises(lp.InputError, match="needs JAX"):
        prior.update(ROWS, device="gpu")
