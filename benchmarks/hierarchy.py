"""Hierarchies beside a compiled NUTS, and how their cost grows with the number of groups."""

import numpy as np
import pandas as pd
from peers import best_time, nuts_seconds, print_rows, set_up_jax, summarised
from scipy import stats

import lossprior as lp

N_GROUPS, GROUP_SIZE, N_SETS = 100, 10, 8
PEER = "NumPyro NUTS, compiled"


def simulate(family, seed, n_groups=N_GROUPS, size=GROUP_SIZE):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(n_groups), size)
    x = rng.normal(size=len(group))
    level = 0.5 + rng.normal(size=n_groups)[group] * (0.5 if family == "poisson" else 1.0)
    columns = {"group": group, "x": x}
    for name, eta in (("y", level), ("sloped", level + 0.3 * x)):
        columns[name] = {
            "normal": lambda eta=eta: rng.normal(eta),
            "poisson": lambda eta=eta: rng.poisson(np.exp(eta)),
            "bernoulli": lambda eta=eta: rng.random(len(eta)) < 1 / (1 + np.exp(-eta)),
        }[family]().astype(float)
    return pd.DataFrame(columns)


def fit(family, formula, frame):
    return described(lp.loss_matching(lp.Regression(formula, family)).update(frame))


def described(posterior):
    results = posterior.mean(), posterior.std(), posterior.quantile([0.025, 0.5, 0.975])
    return np.vstack([np.transpose(list(each.values())) for each in results])


def peer_density(family, n_coefficients, is_centred):
    """Return the default posterior over (coefficients, log sds, effects), on a table of groups."""
    jax = set_up_jax()
    jnp = jax.numpy

    def log_density(point, data):
        y, x = data
        intercept, slope = point[0], point[1] if n_coefficients > 1 else 0.0
        log_tau, free = point[-N_GROUPS - 1], point[-N_GROUPS:]
        tau = jnp.exp(log_tau)
        if is_centred:
            levels, total = (
                free,
                -N_GROUPS * log_tau - 0.5 * jnp.sum((free - intercept) ** 2) / tau**2,
            )
        else:
            levels, total = intercept + tau * free, -0.5 * jnp.sum(free**2)
        x = x if n_coefficients > 1 else jnp.zeros((1, 1))
        eta, typical = levels[:, None] + slope * x, intercept + slope * x
        if family == "normal":
            log_sd = point[n_coefficients]
            weights = jnp.exp(-2 * log_sd) * jnp.ones_like(x)
            total += -y.size * log_sd - 0.5 * jnp.sum((y - eta) ** 2) * jnp.exp(-2 * log_sd)
        else:
            is_count = family == "poisson"
            weights = jnp.exp(typical) if is_count else 0.25 / jnp.cosh(typical / 2) ** 2
            total += jnp.sum(y * eta - (jnp.exp(eta) if is_count else jax.nn.softplus(eta)))
            shares = weights / weights.sum()
            total += 0 if is_count else n_coefficients / 2 * jnp.log(weights.sum())
            if n_coefficients > 1:
                total += 0.5 * jnp.log(jnp.sum(shares * x**2) - jnp.sum(shares * x) ** 2)
            return total + log_tau - tau
        variances = 1 / (GROUP_SIZE * weights.mean(1))
        return total + 2 * log_tau + 0.5 * jnp.log(jnp.sum((tau**2 + variances) ** -2))

    return log_density


def beside_nuts(family, formula, target):
    frames = [simulate(family, seed) for seed in range(N_SETS)]
    ours = best_time(lambda frame: fit(family, formula, frame), frames)
    found, outcome = fit(family, formula, frames[-1]), formula.split()[0]
    n_coefficients, size = 1 + ("x" in formula), found.shape[1]
    tables = [
        tuple(f[name].to_numpy().reshape(N_GROUPS, -1) for name in (outcome, "x")) for f in frames
    ]
    theirs, draws = min(  # The peer has whichever form of the effects is faster.
        (
            nuts_seconds(
                peer_density(family, n_coefficients, each),
                np.zeros(size + N_GROUPS),
                tables,
                watched=slice(size),
            )
            for each in (True, False)
        ),
        key=lambda each: each[0],
    )
    draws = np.concatenate(
        [draws[..., :n_coefficients], np.exp(draws[..., n_coefficients:size])], -1
    )
    gap = np.abs((found - summarised(draws)) / found[1]).max()
    slope = " with a slope" * (n_coefficients > 1)
    job = f"{family} hierarchy{slope}, {N_GROUPS} groups × {GROUP_SIZE}"
    return job, ours, PEER, theirs, target, f"within {gap:.2f} sd of the peer"


def with_a_belief():
    """Time a normal hierarchy whose groups' levels are believed to be N(0, 1), worth two groups."""
    jnp, model = set_up_jax().numpy, lp.Regression("y ~ (1 | group)", "normal")

    def log_density(point, y):
        (mean, log_sd, log_tau), levels = point[:3], point[3:]
        squares = jnp.sum((levels - mean) ** 2) + 2 * (mean**2 + 1)
        rows = -y.size * log_sd - jnp.sum((y - levels[:, None]) ** 2) * jnp.exp(-2 * log_sd) / 2
        return rows - (len(y) + 2) * log_tau - squares * jnp.exp(-2 * log_tau) / 2

    def job(frame):
        second = lp.loss_matching("normal", stats.norm(), 2)
        return described(lp.loss_matching(model, effects={"group": second}).update(frame))

    frames = [simulate("normal", seed) for seed in range(N_SETS)]
    tables = [each["y"].to_numpy().reshape(N_GROUPS, -1) for each in frames]
    theirs, draws = nuts_seconds(log_density, np.zeros(3 + N_GROUPS), tables, watched=slice(3))
    found, draws = job(frames[-1]), np.concatenate([draws[..., :1], np.exp(draws[..., 1:3])], -1)
    gap = np.abs((found - summarised(draws)) / found[1]).max()
    label = f"normal hierarchy, {N_GROUPS} × {GROUP_SIZE}, with a belief about one group"
    return label, best_time(job, frames), PEER, theirs, 20, f"within {gap:.2f} sd of the peer"


def growth(family):
    """Return the time for 100,000 groups, beside ten times that for 10,000."""
    small, large = (
        best_time(
            lambda f: fit(family, "y ~ (1 | group)", f),
            [simulate(family, seed, count, 5) for seed in (0, 1)],
        )
        for count in (10_000, 100_000)
    )
    return (
        f"{family} hierarchy, 100,000 groups × 5",
        large,
        "ten fits of 10,000 groups",
        10 * small,
        None,
        "",
    )


def rows():
    yield with_a_belief()
    for family in ("normal", "poisson", "bernoulli"):
        yield beside_nuts(family, "y ~ (1 | group)", None)
    for family in ("normal", "poisson", "bernoulli"):
        yield beside_nuts(family, "sloped ~ x + (1 | group)", None)
    for family in ("normal", "poisson", "bernoulli"):
        yield growth(family)


if __name__ == "__main__":
    print_rows(rows())
