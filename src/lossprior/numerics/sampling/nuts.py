"""The No-U-Turn sampler, by nutpie, run until its draws are worth 4,000 independent ones."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from lossprior.errors import ConvergenceError, Declined
from lossprior.numerics.arrays import Floats
from lossprior.numerics.progress import progress
from lossprior.numerics.sampling.chains import MOST_DIVERGING, WORST_R_HAT, Chains, mixing
from lossprior.numerics.sampling.importance import LEAST_ESS

WithGradient: TypeAlias = Callable[[Floats], tuple[float, Floats]]

_N_CHAINS, _N_TUNING = 4, 300
_MOST_DRAWS = 40_000  # In each chain.


def nuts(density: WithGradient, centre: Floats, root: Floats | None) -> Chains:
    """Sample in the coordinates that `root` whitens, if given, or raise `ConvergenceError`."""
    n_draws, acceptance = int(LEAST_ESS * 0.45), 0.8
    for _ in range(4):
        standard, n_diverging = _run(density, centre, root, n_draws, acceptance)
        points = centre + (standard if root is None else standard @ root.T)
        ess, r_hat = mixing(points)
        is_smooth = n_diverging <= MOST_DIVERGING * _N_CHAINS * n_draws
        if ess >= LEAST_ESS and r_hat < WORST_R_HAT and is_smooth:
            measures = {"ess": ess, "r_hat": r_hat, "divergences": n_diverging}
            return Chains(points, {"method": "NUTS", **measures, "n_draws": _N_CHAINS * n_draws})
        if not is_smooth:
            acceptance = 1 - (1 - acceptance) / 5
        elif not n_draws * LEAST_ESS / ess < 2 * _MOST_DRAWS:
            break
        else:
            n_draws = min(int(n_draws * max(1.3 * LEAST_ESS / ess, 1.5)), _MOST_DRAWS)
    raise Declined(
        f"NUTS did not converge: R-hat is {r_hat:.3f}, the effective sample size {ess:.0f}, and "
        f"{n_diverging} paths diverged. The data say little about some parameter: add a belief, "
        "raise c, or simplify the model."
    )


def _run(
    density: WithGradient, centre: Floats, root: Floats | None, n_draws: int, acceptance: float
) -> tuple[Floats, int]:
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    size = len(centre)

    @np.errstate(all="ignore")
    def whitened(z: Floats) -> tuple[float, Floats]:
        value, gradient = density(centre + (z if root is None else root @ z))
        return float(value), gradient if root is None else gradient @ root

    def record(z: Floats) -> dict[str, Floats]:
        advance(1)
        return {"z": np.array(z)}

    model = from_pyfunc(
        size,
        lambda: whitened,
        lambda *seeds: record,
        [np.dtype("float64")],
        [(size,)],
        ["z"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).normal(size=size) / 2,
    )
    with progress("NUTS", _N_CHAINS * (n_draws + _N_TUNING)) as advance:
        # One core: the density holds the interpreter's lock, so threads would only contend.
        running = nutpie.sample(
            model,
            draws=n_draws,
            tune=_N_TUNING,
            chains=_N_CHAINS,
            cores=1,
            seed=1,
            progress_bar=False,
            save_warmup=False,
            blocking=False,
            target_accept=acceptance,
        )
        try:
            trace = running.wait()
        except RuntimeError as error:
            raise ConvergenceError(f"NUTS could not run: {error}") from None
        except KeyboardInterrupt:
            running.cancel()
            raise
    return np.asarray(trace["posterior"]["z"]), int(trace["sample_stats"]["diverging"].sum())
