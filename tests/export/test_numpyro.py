"""Exports against NumPyro itself, in its default single precision and in double."""

import numpy as np
import pytest
from export_cases import LIFE, SPREAD, assert_same_quantiles, built, gradient, points

import lossprior as lp
from lossprior.export.program.arrays import Arrays
from lossprior.export.program.build import program_of

pytestmark = pytest.mark.peers
_SLOW_TO_COMPILE = ("beta", "gev truncated", "own without forms", "overdispersed")


def _nuts(model):
    import jax
    from numpyro.infer import MCMC, NUTS

    mcmc = MCMC(NUTS(model), num_warmup=400, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    return mcmc.get_samples()


@pytest.mark.parametrize("name", [each for each in SPREAD if each not in _SLOW_TO_COMPILE])
def test_density_and_gradient_in_double_precision(name):
    import jax
    from numpyro.infer.util import log_density, potential_energy

    prior = built(name)
    program, (rows, truth) = program_of(prior.internals), points(prior, 3)
    with jax.enable_x64(), np.errstate(all="ignore"):
        found = [log_density(prior.to_numpyro, (), {}, {"lossprior": row})[0] for row in rows]
        free = program.backward(Arrays(), rows[0])
        slope = jax.grad(lambda z: -potential_energy(prior.to_numpyro, (), {}, {"lossprior": z}))
        np.testing.assert_allclose(found, truth, rtol=0, atol=1e-8)
        np.testing.assert_allclose(slope(free), gradient(program, free), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "name", ["far from zero", "generalized_pareto", "categorical", "linear", "slopes"]
)
def test_nuts_in_single_precision(name):
    draws = _nuts(built(name).to_numpyro)
    assert draws["lossprior"].dtype == np.float32
    assert_same_quantiles(built(name), draws)


def test_what_single_precision_would_blur_is_refused():
    with pytest.raises(lp.InputError, match="enable_x64"):
        lp.loss_matching("normal").update(1e9 + np.arange(5)).to_numpyro()


def test_a_likelihood_in_numpyro_gives_our_posterior():
    import numpyro
    from numpyro.distributions import Weibull

    hours = np.array([31.0, 58, 77, 90, 104, 142, 66, 49])
    priors = {"a_": built("life"), "b_": lp.loss_matching("weibull")}

    def model():
        for prefix, prior in priors.items():
            v = prior.to_numpyro(prefix)
            numpyro.sample(f"{prefix}hours", Weibull(v["scale"], v["shape"]), obs=hours)

    with pytest.warns(lp.LosspriorWarning, match="improper"):
        draws = _nuts(model)
    for prefix, prior in priors.items():
        assert_same_quantiles(prior.update(hours), {n: draws[prefix + n] for n in prior.names})


@pytest.mark.parametrize("parallel", [False, True])
def test_prior_prediction(parallel):
    import jax
    from numpyro.infer import Predictive

    prior = lp.loss_matching("weibull", LIFE, c=5)
    draws = Predictive(prior.to_numpyro, num_samples=1500, parallel=parallel)(jax.random.key(1))
    assert_same_quantiles(prior, draws)


def test_a_finite_prior_is_a_categorical_site():
    import jax
    from numpyro.infer import Predictive

    prior = lp.min_kl("poisson", [1, 2, 6])
    draws = Predictive(prior.to_numpyro, num_samples=4000)(jax.random.key(1))["rate"]
    np.testing.assert_allclose([np.mean(draws == k) for k in (1, 2, 6)], prior.weights, atol=0.03)
