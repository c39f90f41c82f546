"""Time the objective priors; with --coverage, print the table of their coverage instead."""

import sys
import time
from math import exp, inf, log, sqrt

import numpy as np
from scipy.integrate import solve_ivp

import lossprior as lp

U0 = 1.31
POINTS = np.random.default_rng(0).uniform(0, 0.88, 1_000_000)


def best_time(job, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def solved_density(tolerance=1e-12):
    """Return the peak's density from SciPy, by the equation for its square root."""

    def slopes(_, y):
        return [y[1], y[0] * (log(abs(y[0]) or 1) - U0 / 2), y[0] ** 2]

    def edge(_, y):
        return y[0]

    edge.terminal = True
    start = [1, -sqrt(2 * (exp(U0) - 1 - U0)) / 2, 0]
    options = {"rtol": tolerance, "atol": tolerance / 100, "dense_output": True, "events": edge}
    solved = solve_ivp(slopes, (0, 50), start, "DOP853", **options)
    return lambda x: solved.sol(x)[0] ** 2 / solved.y[2, -1]


def built(**arguments):
    prior = lp.score_prior((0, inf), **arguments)
    prior.pdf(0.1)
    return prior


def derivation_time(construct, unit):
    """Time a first derivation for a family that is new, so that nothing is cached."""
    densities = (
        f"a*log({unit}*b) - loggamma(a) + (a - 1)*log(x) - {unit}*b*x",
        f"log({unit}*a/x) + {unit}*a*log(x/b) - 2*log(1 + (x/b)**({unit}*a))",
    )
    half = (0, inf)
    return max(
        best_time(lambda d=d: construct(lp.Family("own", d, {"a": half, "b": half}, half)), 1)
        for d in densities
    )


def rows():
    """Yield (job, ours_seconds, peer_name, peer_seconds, target_ratio, accuracy_text)."""
    ours, peer, some = built(u0=U0), solved_density(), POINTS[:10_000]
    exact = solved_density(3e-14)(some)
    errors = [np.abs(density(some) / exact - 1).max() for density in (ours.pdf, peer)]
    accuracy = "density within {:.0e}, SciPy's within {:.0e}".format(*errors)
    ode = "SciPy solve_ivp"
    yield (
        "build a score prior",
        best_time(lambda: built(u0=U0)),
        ode,
        best_time(solved_density),
        1,
        accuracy,
    )
    yield (
        "its density at 1,000,000 points",
        best_time(lambda: ours.pdf(POINTS)),
        ode,
        best_time(lambda: peer(POINTS), 2),
        1,
        accuracy,
    )
    budget = "time budget"
    yield (
        "build a score prior from its reach",
        best_time(lambda: built(reach=20)),
        budget,
        0.005,
        1,
        "",
    )
    yield "its cdf at 1,000,000 points", best_time(lambda: ours.cdf(POINTS)), budget, 0.1, 1, ""
    for unit, construct in enumerate((lp.reference, lp.probability_matching, lp.hartigan), 2):
        job = f"derive {construct.__name__} for a user's two-parameter family"
        yield job, derivation_time(construct, unit), budget, 1.0, 1, ""


def coverage_table(replications=1000):
    """Yield the lines of a Markdown table: the misses below and above each 90% interval."""
    cases = [
        ("normal", {"mean": 0, "sd": 1}, 5, "sd"),
        ("gamma", {"shape": 2, "rate": 1}, 10, "rate"),
        ("weibull", {"shape": 2, "scale": 100}, 10, "shape"),
        ("exponential", {"rate": 1}, 5, "rate"),
    ]

    def score(name, _):
        family = lp.family(name)
        domains = zip(family.names, family.domains, strict=True)
        return lp.prior(family, {n: lp.score_prior((d.low, d.high)) for n, d in domains})

    priors = {
        "`loss_matching`": lambda name, _: lp.loss_matching(name),
        "`probability_matching`": lp.probability_matching,
        "`reference`": lp.reference,
        "`jeffreys`": lambda name, _: lp.jeffreys(name),
        "`score_prior`": score,
        "`hartigan`": lambda name, _: lp.hartigan(name),
        "`uniform`": lambda name, _: lp.uniform(name),
    }
    yield "| Prior | " + " | ".join(f"{c[0]} {c[3]}, n = {c[2]}" for c in cases) + " |"
    yield "|---" * (len(cases) + 1) + "|"
    for label, build in priors.items():
        cells = []
        for name, truth, n, interest in cases:
            try:
                table = lp.coverage(build(name, interest), truth, n, replications, level=0.9)
            except lp.InputError:
                cells.append("no posterior")
                continue
            shares = 100 * table.loc[interest, ["coverage", "below", "above"]]
            cells.append("{:.0f} ({:.0f}, {:.0f})".format(*shares))
        yield f"| {label} | {' | '.join(cells)} |"


if __name__ == "__main__":
    if "--coverage" in sys.argv:
        for line in coverage_table():
            print(line, flush=True)
    else:
        for job, ours, peer, theirs, target, accuracy in rows():
            times = f"{ours * 1e3:.3g} ms; {peer} {theirs * 1e3:.4g} ms"
            print(f"{job}: {times}; {theirs / ours:.3g}x (target {target}x). {accuracy}")
