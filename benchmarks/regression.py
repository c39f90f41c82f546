"""Regression against compiled NUTS and firthmodels. Run it as python benchmarks/regression.py.

Name parts (logistic, large, mode, families, wide, memory) to run only those. Accuracy is the worst
error among the summaries, in standard errors of 4,000 independent draws, against a far longer run;
such draws would themselves score between 2 and 3.
"""

import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
from peers import N_CHAINS, TARGET_ESS, WARM_UP, best_time, nuts_seconds, print_rows, set_up_jax
from scipy import special, stats

import lossprior as lp

NUTS = "NumPyro NUTS"
# The standard errors of a mean, an sd and three quantiles from one draw of a standard normal.
ERRORS = np.array([1, 0.5**0.5, 2.671, 1.253, 2.671])[:, None]


def simulated(family, n, p, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    eta = X @ (np.random.default_rng(0).normal(size=p) / p**0.5)
    draw = {
        "bernoulli": lambda: rng.random(n) < special.expit(eta),
        "normal": lambda: rng.normal(eta),
        "student_t": lambda: eta + rng.standard_t(5, n),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)),
        "gamma": lambda: rng.gamma(3, np.exp(eta) / 3),
        "beta": lambda: rng.beta(20 * special.expit(eta), 20 * special.expit(-eta)).clip(
            1e-9, 1 - 1e-9
        ),
        "weibull": lambda: np.exp(eta) * rng.weibull(1.5, n),
        "lognormal": lambda: rng.lognormal(eta),
    }
    return X, draw[family]().astype(float)


def posterior(family, data):
    """Fit through a formula, as most users do; a lifetime is censored at 2."""
    frame = data if isinstance(data, pd.DataFrame) else as_frame(family, data)
    terms = " + ".join(name for name in frame if name.startswith("x"))
    prior = lp.loss_matching(lp.Regression(f"y ~ {terms}", family))
    return prior.update(frame, censored="censored" if "censored" in frame else None)


def as_frame(family, data):
    X, y = data
    frame = pd.DataFrame(X[:, 1:]).add_prefix("x")
    is_lifetime = family in ("weibull", "lognormal")
    return frame.assign(y=np.minimum(y, 2), censored=y > 2) if is_lifetime else frame.assign(y=y)


def summary(fitted):
    quantiles = np.transpose(list(fitted.quantile([0.025, 0.5, 0.975]).values()))
    return np.vstack([list(fitted.mean().values()), list(fitted.std().values()), quantiles])


def ours(family, data_sets):
    frames = [as_frame(family, each) for each in data_sets]
    return best_time(lambda frame: summary(posterior(family, frame)), frames)


def accuracy(family, data, n_draws):
    """Compare with plain importance sampling of `log_kernel`, in mirrored quasi-random pairs."""
    fitted = posterior(family, data)
    p = data[0].shape[1]
    pilot = np.column_stack(list(fitted.sample(2000, rng=0).values()))
    floors = np.array([1.0 if name == "df" else 0.0 for name in fitted.names[p:]])
    pilot[:, p:] = np.log(pilot[:, p:] - floors)
    half = stats.norm.ppf(stats.qmc.Sobol(pilot.shape[1], rng=1).random(n_draws // 2))
    z = np.vstack([half, -half])
    u = pilot.mean(0) + 1.05 * z @ np.linalg.cholesky(np.cov(pilot.T)).T
    values = np.hstack([u[:, :p], floors + np.exp(u[:, p:])])
    logs = fitted.log_kernel(dict(zip(fitted.names, values.T, strict=True)))
    weights = special.softmax(logs + u[:, p:].sum(1) + (z**2).sum(1) / 2)
    mean = weights @ values[:, :p]
    sd = np.sqrt(weights @ (values[:, :p] - mean) ** 2)
    levels = [0.025, 0.5, 0.975]
    quantiles = np.quantile(values[:, :p], levels, 0, weights=weights, method="inverted_cdf")
    errors = (summary(fitted)[:, :p] - np.vstack([mean, sd, quantiles])) / sd / ERRORS
    found = fitted.diagnostics
    worth = f", ESS {found['ess']:,.0f} from {found['n_draws']:,} draws" if "ess" in found else ""
    return f"worst error {np.abs(errors).max() * TARGET_ESS**0.5:.1f} se{worth}"


def peer_density(family):
    """Return the same posterior in JAX. Where the factor is costly it is left out, to be fair."""
    jax = set_up_jax()
    jnp, lgamma = jax.numpy, jax.scipy.special.gammaln

    def firth(X, weights):
        return jnp.log(jnp.diag(jnp.linalg.cholesky(X.T * weights @ X))).sum()

    def log_density(point, data):
        X, y = data
        eta, v = X @ point[: X.shape[1]], point[-1]
        k = jnp.exp(v)
        if family == "bernoulli":
            chance = jax.nn.sigmoid(eta)
            return (y * eta - jnp.logaddexp(0, eta)).sum() + firth(X, chance * (1 - chance))
        if family == "poisson":
            return (y * eta - jnp.exp(eta)).sum() + firth(X, jnp.exp(eta))
        if family == "normal":
            return (-v - ((y - eta) / k) ** 2 / 2).sum()
        if family == "student_t":
            df = 1 + jnp.exp(point[-2])
            return jax.scipy.stats.t.logpdf(y, df, eta, k).sum() + point[-2] - 2 * jnp.log(df)
        if family == "gamma":
            return (k * (v - eta + jnp.log(y) - y * jnp.exp(-eta)) - lgamma(k)).sum()
        if family == "negative_binomial":
            rest = k * v + y * eta - (k + y) * jnp.logaddexp(v, eta)
            return (lgamma(y + k) - lgamma(k) + rest).sum()
        if family == "beta":
            a, b = k * jax.nn.sigmoid(eta), k * jax.nn.sigmoid(-eta)
            return (a * jnp.log(y) + b * jnp.log1p(-y) + lgamma(k) - lgamma(a) - lgamma(b)).sum()
        gap = jnp.log(jnp.minimum(y, 2)) - eta
        if family == "weibull":
            return ((y <= 2) * (v + k * gap) - jnp.exp(k * gap)).sum()
        return jnp.where(
            y <= 2, -v - (gap / k) ** 2 / 2, jax.scipy.special.log_ndtr(-gap / k)
        ).sum()

    return log_density


def against_nuts(family, target):
    data_sets = [simulated(family, 1000, 10, seed) for seed in range(1, 9)]
    start = np.zeros(len(posterior(family, data_sets[0]).names))
    theirs, _ = nuts_seconds(peer_density(family), start, data_sets[:4])
    job = "logistic regression, Jeffreys" if family == "bernoulli" else f"{family} regression"
    checked = accuracy(family, data_sets[-1], 2**15)
    return f"{job}, 1,000 × 10", ours(family, data_sets), NUTS, theirs, target, checked


def logistic():
    yield against_nuts("bernoulli", 60)


def families():
    names = ("normal", "student_t", "poisson", "negative_binomial", "gamma", "beta", "weibull")
    for family in (*names, "lognormal"):
        yield against_nuts(family, None)


def from_gradients(n, p, n_sets):
    """Time one of the peer's gradients; NUTS takes at least 7 a draw on these posteriors."""
    jax = set_up_jax()
    data_sets = [simulated("bernoulli", n, p, seed) for seed in range(1, 1 + n_sets)]
    gradient = jax.pmap(jax.value_and_grad(peer_density("bernoulli")), in_axes=(0, 0))
    shared = jax.device_put(tuple(np.stack([each] * N_CHAINS) for each in data_sets[0]))
    points = [np.full((N_CHAINS, p), 0.01 * k) for k in range(8)]
    each = best_time(lambda point: jax.block_until_ready(gradient(point, shared)), points)
    theirs = each * 7 * (WARM_UP + TARGET_ESS / 1.5 / N_CHAINS)
    return data_sets, f"{NUTS}, from the cost of a gradient", theirs


def large():
    data_sets, peer, theirs = from_gradients(100_000, 20, 4)
    checked = accuracy("bernoulli", data_sets[-1], 2**13)
    yield "the same, 100,000 × 20", ours("bernoulli", data_sets), peer, theirs, 1500, checked


def wide():
    data_sets, peer, theirs = from_gradients(2000, 200, 3)
    found = posterior("bernoulli", data_sets[0]).diagnostics
    worth = f"{found['method']}, ESS {found['ess']:,.0f}"
    job = "logistic regression, 2,000 × 200"
    yield job, ours("bernoulli", data_sets), peer, theirs, None, worth


def mode():
    from firthmodels import FirthLogisticRegression

    def mine(data):
        return lp.jeffreys(lp.Regression(None, "bernoulli")).update(data).mode()

    def firth(data):
        return FirthLogisticRegression(fit_intercept=False).fit(*data).coef_

    for n, p, count in ((1000, 10, 60), (100_000, 20, 6)):
        data_sets = [simulated("bernoulli", n, p, seed) for seed in range(count)]
        gap = np.abs(list(mine(data_sets[0]).values()) - firth(data_sets[0])).max()
        times = best_time(mine, data_sets), best_time(firth, data_sets)
        yield (
            f"its mode alone, {n:,} × {p}",
            times[0],
            "firthmodels",
            times[1],
            2,
            f"within {gap:.0e}",
        )


def memory():
    """Print the time and the peak memory for a million rows."""
    frame = as_frame("bernoulli", simulated("bernoulli", 1_000_000, 20, 1))
    tracemalloc.start()
    start = time.perf_counter()
    summary(posterior("bernoulli", frame))
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    print(f"\n1,000,000 × 20: {time.perf_counter() - start:.1f} s, {peak:.2f} GB beyond the data")
    return ()


def rows():
    for part in (logistic, large, mode, families, wide):
        yield from part()


if __name__ == "__main__":
    parts = {each.__name__: each for each in (logistic, large, mode, families, wide, memory)}
    print_rows(row for name in sys.argv[1:] or parts for row in parts[name]())
