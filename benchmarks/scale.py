"""Many fits against SciPy, and a GPU against NumPyro on it. Run it as python benchmarks/scale.py.

Name parts (groups, more_groups, gpu) to run only those. The gpu part needs a card that JAX can
see, and otherwise says that it is unmeasured.
"""

import sys
import time

import numpy as np
import pandas as pd
from peers import TARGET_ESS, WARM_UP, best_time, duration, print_rows, set_up_jax, summarised
from regression import ERRORS, NUTS, as_frame, peer_density, simulated, summary
from scipy import stats

import lossprior as lp

QUANTILES = ["q2.5", "q50", "q97.5"]
BELIEF = {0.05: 20, 0.5: 70, 0.95: 160}


def lifetimes(n_groups, seed, size=20):
    """Return parts that each have a shape and a scale of their own."""
    rng = np.random.default_rng(seed)
    shapes, scales = rng.uniform(0.8, 4, (n_groups, 1)), rng.lognormal(4.3, 0.5, (n_groups, 1))
    hours = scales * rng.weibull(shapes, (n_groups, size))
    limit = np.broadcast_to(scales * 1.2 ** (1 / shapes), hours.shape).ravel()
    frame = pd.DataFrame({"part": np.repeat(np.arange(n_groups), size), "hours": hours.ravel()})
    return frame.assign(seen=np.minimum(frame.hours, limit), running=frame.hours > limit)


def worst_error(prior, frame, table, column, keywords):
    """Return the largest relative gap between 200 groups' quantiles and their single fits'."""
    gaps = []
    for part in np.linspace(0, frame.part.max(), 200).astype(int):
        single = prior.update(frame[frame.part == part], column=column, **keywords)
        expected = list(single.quantile([0.025, 0.5, 0.975]).values())
        gaps.append(np.abs(table[table.part == part][QUANTILES].to_numpy() / expected - 1).max())
    return f"quantiles within {max(gaps):.0e} of single fits"


def against_scipy(job, build, peer, target, n_groups=10_000, n_timed=None, censored=False):
    """Time the peer on `n_timed` of the groups, if that is given, and scale it up."""
    frames = [lifetimes(n_groups, seed) for seed in range(4)]
    column, keywords = ("seen", {"censored": "running"}) if censored else ("hours", {})
    tables = []
    ours = best_time(
        lambda frame: tables.append(build().update_by(frame, "part", column, **keywords)), frames
    )
    values, flags = (frames[-1][c].to_numpy().reshape(n_groups, -1) for c in (column, "running"))
    start = time.perf_counter()
    for x, running in zip(values[:n_timed], flags, strict=False):
        peer.fit(stats.CensoredData.right_censored(x, running) if censored else x, floc=0)
    theirs = (time.perf_counter() - start) * n_groups / (n_timed or n_groups)
    name = "a loop of SciPy's fit" + (f", from {n_timed} groups" if n_timed else "")
    checked = worst_error(build(), frames[-1], tables[-1], column, keywords)
    return job, ours, name, theirs, target, checked


def groups():
    job = "10,000 Weibull groups of 20, full posteriors"
    yield against_scipy(job, lambda: lp.loss_matching("weibull"), stats.weibull_min, 15)


def more_groups():
    yield against_scipy(
        "the same with a belief, 30% censored",
        lambda: lp.loss_matching("weibull", BELIEF, c=5),
        stats.weibull_min,
        None,
        n_timed=300,
        censored=True,
    )
    job = "1,000 log-logistic groups of 20"
    yield against_scipy(job, lambda: lp.loss_matching("loglogistic"), stats.fisk, None, 1000, 300)


def on_gpu(frame, device="gpu"):
    terms = " + ".join(name for name in frame if name != "y")
    prior = lp.jeffreys(lp.Regression(f"y ~ {terms}", "bernoulli"))
    return summary(prior.update(frame, device=device))


def nuts_on_gpu(data, n_chains):
    """Return the time that vectorised chains take to an effective 4,000, and their draws.

    The program is compiled, and the data are on the card, before the clock starts.
    """
    jax = set_up_jax()
    from numpyro.diagnostics import effective_sample_size
    from numpyro.infer.hmc import hmc

    density, data = peer_density("bernoulli"), jax.device_put(data)
    start, pilot = np.zeros(data[0].shape[1]), TARGET_ESS // n_chains

    def chain(key, data):
        initial, step = hmc(lambda point: -density(point, data), algo="NUTS")

        def advance(state, _):
            state = step(state)
            return state, state.z

        return jax.lax.scan(advance, initial(start, WARM_UP, rng_key=key), length=WARM_UP + pilot)[
            1
        ]

    keys = jax.random.split(jax.random.PRNGKey(0), n_chains)
    run = jax.jit(jax.vmap(chain, (0, None))).lower(keys, data).compile()
    began = time.perf_counter()
    draws = np.asarray(run(keys, data))[:, WARM_UP:]
    seconds = time.perf_counter() - began
    # Credit the peer for any surplus, as if its warm-up steps cost no more than its draws.
    needed = pilot * TARGET_ESS / effective_sample_size(draws).min()
    return seconds * (WARM_UP + needed) / (WARM_UP + pilot), draws


def gpu(n=1_000_000, p=20, chains=(1, 4)):
    jax = set_up_jax()
    if jax.default_backend() == "cpu":
        print("JAX sees no GPU, so that row is unmeasured.", file=sys.stderr)
        return
    data_sets = [simulated("bernoulli", n, p, seed) for seed in range(1, 7)]
    frames = [as_frame("bernoulli", each) for each in data_sets]
    start = time.perf_counter()
    on_gpu(frames[0])
    first = time.perf_counter() - start
    ours, found = best_time(on_gpu, frames), on_gpu(frames[-1])
    on_cpu = best_time(lambda frame: on_gpu(frame, "cpu"), frames[:2])
    gap = np.abs((found - on_gpu(frames[-1], "cpu")) / found[1]).max()
    print(
        f"ours {duration(ours)}; first {duration(first)}; CPU {duration(on_cpu)}", file=sys.stderr
    )
    runs = {}
    for n_chains in chains:
        runs[n_chains] = nuts_on_gpu(data_sets[-1], n_chains)
        print(f"NUTS with {n_chains} chains: {duration(runs[n_chains][0])}", file=sys.stderr)
    theirs, draws = min(runs.values(), key=lambda run: run[0])
    error = np.abs((found - summarised(draws)) / found[1] / ERRORS).max() * TARGET_ESS**0.5
    checked = f"within {gap:.0e} sd of the CPU's result, and {error:.1f} se of the peer's"
    job = f"logistic, {n:,} × {p}, on one {jax.devices()[0].device_kind}"
    yield job, ours, f"{NUTS} on it", theirs, 20, checked
    yield "the same, the first time, with compilation", first, f"{NUTS} on it", theirs, None, ""
    yield "the same, on that machine's CPU", on_cpu, f"{NUTS} on the GPU", theirs, None, ""


def rows():
    for part in (groups, more_groups, gpu):
        yield from part()


if __name__ == "__main__":
    parts = {each.__name__: each for each in (groups, more_groups, gpu)}
    print_rows(row for name in sys.argv[1:] or parts for row in parts[name]())
