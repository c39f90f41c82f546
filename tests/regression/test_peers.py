"""Against a long NumPyro run, and scikit-learn's own checks."""

from functools import cache

import numpy as np
import pytest
from scipy import special

import lossprior as lp

pytestmark = pytest.mark.peers


def simulated(n, p):
    rng = np.random.default_rng(n)
    X = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    return X, 1.0 * (rng.random(n) < special.expit(X[:, 1] * (3 if n < 50 else 1)))


@cache
def long_run(n, p, c):
    import jax
    import numpyro
    from numpyro.infer import MCMC, NUTS

    numpyro.enable_x64()
    jnp, (X, y) = jax.numpy, simulated(n, p)

    def potential(beta):
        eta = X @ beta
        log_p, log_q = jax.nn.log_sigmoid(eta), jax.nn.log_sigmoid(-eta)
        loss = (y * log_p + (1 - y) * log_q).sum() + c * (0.2 * log_p + 0.8 * log_q).mean()
        return -loss - jnp.linalg.slogdet(X.T * jnp.exp(log_p + log_q) @ X)[1] / 2

    sampler = MCMC(
        NUTS(potential_fn=potential), num_warmup=500, num_samples=20_000, progress_bar=False
    )
    sampler.run(jax.random.PRNGKey(0), init_params=jnp.zeros(X.shape[1]))
    return np.asarray(sampler.get_samples())


@pytest.mark.parametrize(
    ("n", "p", "c", "method"),
    [(30, 5, 4, None), (500, 6, 4, None), (30, 5, 4, "nuts"), (90, 50, 10, None)],
)
def test_a_long_numpyro_run(n, p, c, method):
    prior = lp.loss_matching(lp.Regression(None, "bernoulli"), 0.2, c=c)
    table, draws = prior.update(simulated(n, p), method=method).summary(), long_run(n, p, c)
    error = draws.std(0) / 4000**0.5
    assert (np.abs(table["mean"] - draws.mean(0)) < 3.5 * error).all()
    assert (np.abs(table["sd"] - draws.std(0)) < 3.5 * error).all()
    for column, level in (("q2.5", 0.025), ("q97.5", 0.975)):
        reached = (draws < table[column].to_numpy()).mean(0)
        assert reached == pytest.approx(level, abs=3.5 * (0.025 * 0.975 / 4000) ** 0.5)


@pytest.mark.filterwarnings("ignore::lossprior.LosspriorWarning")
@pytest.mark.parametrize("name", ["LossMatchingClassifier", "LossMatchingRegressor"])
def test_scikit_learns_estimator_checks(name):
    from sklearn.utils.estimator_checks import check_estimator

    import lossprior.sklearn

    results = check_estimator(getattr(lossprior.sklearn, name)(), on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
