"""A gamma and a censored Weibull with a belief, beside NUTS on the same posterior."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from peers import best_time, compiled_nuts, draws_needed, nuts_seconds, print_rows, summarised

BELIEF, WORTH = {0.05: 20, 0.5: 70, 0.95: 160}, 5
N_DATA_SETS = 40


def gamma_data(seed):
    return {"x": np.random.default_rng(seed).gamma(4, 20, 50), "censored": None}


def weibull_data(seed):
    rng = np.random.default_rng(seed)
    lives, ends = 80 * rng.weibull(2, 200), 80 * (7 / 3) ** 0.5 * rng.weibull(2, 200)
    return {"x": np.minimum(lives, ends), "censored": lives > ends}


def ours(family, data, stretch=1.0):
    import lossprior as lp

    belief = {level: stretch * value for level, value in BELIEF.items()}
    posterior = lp.loss_matching(family, belief, WORTH).update(data["x"], censored=data["censored"])
    mean, sd, quantiles = posterior.mean(), posterior.std(), posterior.quantile([0.025, 0.5, 0.975])
    return np.array([[mean[name], sd[name], *quantiles[name]] for name in posterior.names]).T


def belief_nodes(family):
    """Return 32 Gauss-Hermite nodes of the belief, which are all that the peer needs."""
    from scipy import special

    import lossprior as lp

    z, weights = special.roots_hermitenorm(32)
    belief = lp.loss_matching(family, BELIEF, WORTH).belief
    x = np.where(z < 0, belief.ppf(special.ndtr(z)), belief.isf(special.ndtr(-z)))
    return x, WORTH * weights / weights.sum()


def for_peer(data, nodes):
    x, weights = np.append(data["x"], nodes[0]), np.append(np.ones(len(data["x"])), nodes[1])
    events = weights.copy()
    if data["censored"] is not None:
        events[: len(data["x"])] = ~data["censored"]
    sums = np.array([events.sum(), events @ np.log(x), weights @ x])
    return sums, np.log(x), weights


def gamma_log_density(point, data):
    from jax import numpy as jnp
    from jax.scipy import special

    (total, sum_log, sum_x), (shape, rate) = data[0], jnp.exp(point)
    factor = jnp.log(special.polygamma(1, shape) - 1 / shape) / 2 + point[0]
    loss = total * (shape * point[1] - special.gammaln(shape)) + shape * sum_log - rate * sum_x
    return factor + loss


def weibull_log_density(point, data):
    from jax import numpy as jnp

    ((events, sum_log, _), log_x, weights), shape = data, jnp.exp(point[0])
    hazard = weights @ jnp.exp(shape * (log_x - point[1]))
    return events * point[0] + shape * (sum_log - events * point[1]) - hazard


JOBS = {
    "gamma": (gamma_data, gamma_log_density, np.log([4, 0.05])),
    "weibull": (weibull_data, weibull_log_density, np.log([2.0, 80])),
}


def side_by_side(family, label, target):
    make, log_density, start = JOBS[family]
    data_sets, nodes = [make(seed) for seed in range(N_DATA_SETS)], belief_nodes(family)
    peer_sets = [for_peer(each, nodes) for each in data_sets]
    theirs, draws = nuts_seconds(log_density, start, peer_sets, dense_mass=True)
    seconds = best_time(lambda data: ours(family, data), data_sets)
    found, sampled = ours(family, data_sets[-1]), summarised(np.exp(draws))
    gap = np.abs((found - sampled)[2:] / sampled[1]).max()
    accuracy = f"quadrature; the peer's quantiles are within {gap:.2f} sd"
    return label, seconds, "NumPyro", theirs, target, accuracy


def whole_process():
    """Time the command on a file, against a script that compiles the peer and runs it once."""
    with tempfile.TemporaryDirectory() as folder:
        data, path = weibull_data(0), Path(folder, "lives.csv")
        table = np.column_stack([data["x"], data["censored"]])
        np.savetxt(path, table, fmt="%.8g", delimiter=",", header="hours,running", comments="")
        peer_data = for_peer(data, belief_nodes("weibull"))
        np.savez(Path(folder, "peer.npz"), *peer_data)
        n_draws = draws_needed(weibull_log_density, JOBS["weibull"][2], peer_data, True)
        command = [sys.executable, "-m", "lossprior", "fit", path, "--column", "hours"]
        command += ["--censored", "running", "--family", "weibull", "--c", str(WORTH)]
        command += ["--belief", "5%=20,50%=70,95%=160"]
        script = [sys.executable, __file__, Path(folder, "peer.npz"), str(n_draws)]
        seconds, theirs = (
            best_time(lambda c: subprocess.run(c, check=True, capture_output=True), [each] * 6)
            for each in (command, script)
        )
    return "the same, as a whole new process", seconds, "NumPyro", theirs, 4, "as above"


def completion():
    """Time the Weibull's fit with a belief that is new too: a repeated one is completed once."""
    jobs = [(weibull_data(seed), 1 + seed / 1000) for seed in range(N_DATA_SETS)]
    new = best_time(lambda job: ours("weibull", *job), jobs)
    repeated = best_time(lambda job: ours("weibull", job[0]), jobs)
    return "the same, with a new belief each time", new, "the same belief", repeated, None, ""


def rows():
    yield side_by_side("gamma", "gamma with a belief, n = 50", 30)
    yield side_by_side("weibull", "Weibull with a belief, n = 200, 30% censored", 10)
    yield whole_process()
    yield completion()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run = compiled_nuts(weibull_log_density, int(sys.argv[2]), True)
        print(summarised(np.exp(run(1, JOBS["weibull"][2], tuple(np.load(sys.argv[1]).values())))))
    else:
        print_rows(rows())
