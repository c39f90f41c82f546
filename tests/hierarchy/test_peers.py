"""Six well-known data sets against long NumPyro runs of the same posteriors, written out here."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from shared_files import data_set

import lossprior as lp

pytestmark = pytest.mark.peers

CASES = {
    "eight_schools": ("y ~ 1 + (1 | school)", "normal", {"se": "sigma"}),
    "dyestuff": ("yield ~ 1 + (1 | batch)", "normal", {}),
    "sleepstudy": ("reaction ~ days + (1 + days | subject)", "normal", {}),
    "cbpp": (
        "incidence ~ period2 + period3 + period4 + (1 | herd)",
        "binomial",
        {"trials": "size"},
    ),
    "epil": ("y ~ lbase + trt + lage + v4 + (1 | subject)", "poisson", {}),
    "pumps": ("failures ~ 1 + (1 | pump)", "poisson", {"offset": "log(time)"}),
}


def peer_density(name, frame, posterior):
    """Return a function of (parameters, free effects) that gives the log-density and effects."""
    import jax.numpy as jnp
    from jax.nn import softplus
    from jax.scipy.special import gammaln, polygamma

    formula, family, _ = CASES[name]
    y = frame[formula.split()[0]].to_numpy(float)
    codes = pd.factorize(frame[posterior.model.group_terms[0].grouping], sort=True)[0]
    member = np.eye(codes.max() + 1)[codes].T
    x = np.column_stack([np.ones(len(y)), frame[[n for n in posterior.names if n in frame]]])
    p = x.shape[1]

    def log_spread(tau, variances):
        return jnp.log(tau) + jnp.log(jnp.sum((tau**2 + variances) ** -2)) / 2

    def pumps(theta, free):
        (a, b), rate = theta, jnp.exp(free)
        belief = 2 * (a * jnp.log(b) - gammaln(a) - (a - 1) * np.euler_gamma - b)
        total = belief + jnp.log(polygamma(1, a) - 1 / a) / 2 - jnp.log(b)
        total += jnp.sum(a * jnp.log(b) - gammaln(a) + a * free - b * rate)
        return total + jnp.sum(y * free - rate * frame["time"].to_numpy()), rate

    def normal(theta, free):
        has_sd = "sd" in posterior.names
        sd, taus = (theta[p] if has_sd else frame["sigma"].to_numpy(float)), theta[p + has_sd :][:p]
        scores = free.reshape(p, -1)
        if p == 2:
            r = theta[-1]
            effects = jnp.stack([scores[0], r * scores[0] + jnp.sqrt(1 - r**2) * scores[1]])
            own = np.array([np.linalg.inv(x.T * m @ x).diagonal() for m in member]).T
        else:
            effects, own = scores, 1 / member.sum(1)[None]
        effects = taus[:, None] * effects
        residuals = y - jnp.sum(x * (theta[:p] + effects.T[codes]), 1)
        total = -jnp.sum(jnp.log(sd) + residuals**2 / (2 * sd**2)) - jnp.sum(free**2) / 2
        total += sum(log_spread(taus[k], sd**2 * own[k]) for k in range(p))
        return total - (jnp.log(sd) if has_sd else 0), effects.ravel()

    def counts(theta, free):
        typical, effects = x @ theta[:p], theta[p] * free
        eta = typical + effects[codes]
        if family == "poisson":
            weights, total = jnp.exp(typical), jnp.sum(y * eta - jnp.exp(eta))
            total -= p / 2 * jnp.log(weights.sum())
        else:
            size = frame["size"].to_numpy(float)
            weights, total = (
                size / (2 * jnp.cosh(typical / 2)) ** 2,
                jnp.sum(y * eta - size * softplus(eta)),
            )
        total += jnp.linalg.slogdet(x.T * weights @ x)[1] / 2 - jnp.sum(free**2) / 2
        return total - theta[p], effects

    return pumps if name == "pumps" else normal if family == "normal" else counts


@pytest.mark.parametrize("name", CASES)
def test_against_numpyro(name):
    import numpyro

    numpyro.enable_x64()
    import jax
    import jax.numpy as jnp
    from numpyro.diagnostics import effective_sample_size
    from numpyro.infer import MCMC, NUTS

    (formula, family, settings), frame = CASES[name], data_set(name)
    second = {"pump": lp.loss_matching("gamma", stats.expon(), c=2)} if name == "pumps" else None
    prior = lp.loss_matching(lp.Regression(formula, family, **settings), effects=second)
    posterior = prior.update(frame)
    density, size = peer_density(name, frame, posterior), len(posterior.names)
    is_log = np.array([n.endswith(("sd", "shape", "rate")) for n in posterior.names])
    is_corr = np.array(["corr" in n for n in posterior.names])
    table = pd.concat([posterior.summary(), posterior.effects()])
    centre, unit = table["q50"].to_numpy()[:size], table["sd"].to_numpy()[:size]  # Units alone.

    def stated(z):
        return jnp.where(
            is_log, centre * jnp.exp(z * is_log), jnp.where(is_corr, jnp.tanh(z), centre + unit * z)
        )

    def potential(point):
        z = point[:size]
        return -density(stated(z), point[size:])[0] - jnp.sum(
            z * is_log - 2 * jnp.log(jnp.cosh(z * is_corr))
        )

    kernel = NUTS(potential_fn=potential, target_accept_prob=0.9, dense_mass=True)
    run = MCMC(kernel, num_warmup=1000, num_samples=12_000, progress_bar=False)
    run.run(jax.random.PRNGKey(0), init_params=jnp.full(len(table), 0.01))
    report = jax.jit(
        jax.vmap(
            lambda z: jnp.concatenate([stated(z[:size]), density(stated(z[:size]), z[size:])[1]])
        )
    )
    draws = np.asarray(report(run.get_samples()))

    # Each quantile should have its share of the peer's draws below it, within both sides' errors.
    for column, share in (("q2.5", 0.025), ("q50", 0.5), ("q97.5", 0.975)):
        below = 1.0 * (draws < table[column].to_numpy())
        error = np.sqrt(share * (1 - share) * (1 / effective_sample_size(below[None]) + 1 / 4000))
        assert np.abs((below.mean(0) - share) / error).max() < 4, column
    # An sd is as uncertain as its squares are, which for the spread of six groups is very.
    squares = ((draws - draws.mean(0)) / draws.std(0)) ** 2
    error = squares.std(0) / 2 * np.sqrt(1 / effective_sample_size(squares[None]) + 1 / 4000)
    assert np.abs(np.log(table["sd"].to_numpy() / draws.std(0)) / error).max() < 4
    assert (table["mean"].to_numpy() - draws.mean(0)) / draws.std(0) == pytest.approx(0, abs=0.07)
