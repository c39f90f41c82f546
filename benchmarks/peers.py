"""The peer of most benchmarks: NumPyro's NUTS at its best, and the shared way to time and print."""

import os
import time

N_CHAINS = os.cpu_count() or 1
WARM_UP = 300
TARGET_ESS = 4000


def best_time(job, inputs):
    """Return the median time of `job` on inputs that it has not seen, after one to warm up."""
    times = []
    for each in inputs:
        start = time.perf_counter()
        job(each)
        times.append(time.perf_counter() - start)
    return sorted(times[1:])[(len(times) - 1) // 2]


def set_up_jax():
    """Import JAX with a device for each core, in double precision."""
    import numpyro

    numpyro.set_host_device_count(N_CHAINS)
    numpyro.enable_x64()
    import jax

    return jax


def compiled_nuts(log_density, n_draws, dense_mass=False):
    """Return `run(seed, start, data)`, compiled once, which gives (chains, draws, parameters)."""
    jax = set_up_jax()
    import numpy as np
    from numpyro.infer.hmc import hmc

    def chain(key, start, data):
        initial, step = hmc(lambda point: -log_density(point, data), algo="NUTS")
        state = initial(start, WARM_UP, rng_key=key, dense_mass=dense_mass)

        def advance(state, _):
            state = step(state)
            return state, state.z

        return jax.lax.scan(advance, state, length=WARM_UP + n_draws)[1][WARM_UP:]

    chains = jax.pmap(chain, in_axes=(0, None, None))

    def run(seed, start, data):
        return np.asarray(chains(jax.random.split(jax.random.PRNGKey(seed), N_CHAINS), start, data))

    return run


def draws_needed(log_density, start, data, dense_mass=False, watched=slice(None)):
    """Return the draws a chain that bring the worst parameter to an effective 4,000."""
    from numpyro.diagnostics import effective_sample_size

    pilot = TARGET_ESS // N_CHAINS
    draws = compiled_nuts(log_density, pilot, dense_mass)(0, start, data)
    return int(pilot * TARGET_ESS / effective_sample_size(draws[..., watched]).min()) + 1


def summarised(draws):
    """Return the job's result: each parameter's mean, sd and 2.5, 50 and 97.5% quantiles."""
    import numpy as np

    flat = draws.reshape(-1, draws.shape[-1])
    return np.vstack([flat.mean(0), flat.std(0), np.quantile(flat, [0.025, 0.5, 0.975], axis=0)])


def nuts_seconds(log_density, start, data_sets, dense_mass=False, watched=slice(None)):
    """Return the peer's time for one job, and its draws on the last data set.

    `log_density(point, data)` is a JAX function of an unconstrained vector. The data sets have one
    shape, so that nothing is compiled again; `watched` picks the parameters that must converge.
    """
    n_draws = draws_needed(log_density, start, data_sets[0], dense_mass, watched)
    run, latest = compiled_nuts(log_density, n_draws, dense_mass), []

    def job(data):
        latest[:] = [run(1, start, data)]
        summarised(latest[0][..., watched])

    return best_time(job, data_sets), latest[0]


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def print_rows(rows, with_header=True):
    """Print rows of (job, our time, peer, its time, the ratio to reach, accuracy) as Markdown."""
    if with_header:
        print("| job | lossprior | peer | its time | ratio | target | accuracy |")
        print("|---|---|---|---|---|---|---|")
    for job, ours, peer, theirs, target, accuracy in rows:
        missed = " (missed)" if target and theirs / ours < target else ""
        ratio = f"{theirs / ours:,.1f}×" if theirs < 100 * ours else f"{theirs / ours:,.0f}×"
        ratio = f"{theirs / ours:.2g}×" if theirs < ours else ratio
        cells = [job, duration(ours), peer, duration(theirs), ratio]
        cells += [f"{target:g}×{missed}" if target else "", accuracy]
        print("| " + " | ".join(cells) + " |", flush=True)
