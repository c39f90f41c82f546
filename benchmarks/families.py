"""Every family's time for the whole job, at three sample sizes: python benchmarks/families.py"""

import sys
import warnings
from math import inf
from pathlib import Path

from peers import best_time, duration
from scipy import stats

import lossprior as lp

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from catalogue_cases import FIRST_CASES

SIZES = (10, 1_000, 100_000)
POSITIVE, REAL = (0, inf), (-inf, inf)
OWN = [
    ("own: Lomax", "log(a/s) - (a + 1)*log(1 + x/s)", {"a": POSITIVE, "s": POSITIVE}, POSITIVE),
    (
        "own: Student t",
        "loggamma((df + 1)/2) - loggamma(df/2) - log(pi*df)/2 - log(s)"
        " - (df + 1)/2*log(1 + ((x - m)/s)**2/df)",
        {"df": (1, inf), "m": REAL, "s": POSITIVE},
        REAL,
    ),
]


def seconds(family, truth, n):
    def job(x):
        posterior = lp.loss_matching(family).update(x)
        return posterior.mean(), posterior.std(), posterior.quantile([0.025, 0.5, 0.975])

    return best_time(job, [truth.rvs(n, random_state=seed) for seed in range(6)])


if __name__ == "__main__":
    warnings.simplefilter("ignore", lp.LosspriorWarning)
    cases = [case.values[::2] for case in FIRST_CASES]
    cases += zip((lp.Family(*each) for each in OWN), (stats.lomax(3), stats.t(4)), strict=True)
    print("| family | " + " | ".join(f"n = {n:,}" for n in SIZES) + " |\n|---|---|---|---|")
    for family, truth in cases:
        times = (duration(seconds(family, truth, n)) for n in SIZES)
        print(f"| {family.name} | " + " | ".join(times) + " |", flush=True)
