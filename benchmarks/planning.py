"""Two-arm designs beside RBesT's recorded times: python benchmarks/planning.py

RBesT is not run. Its designs, results and CPU times are read from ../shared/reference/designs.json.
"""

import json
import time
from pathlib import Path

import numpy as np
from peers import print_rows
from scipy import stats

import lossprior as lp

RECORDED = Path(__file__).resolve().parents[2] / "shared" / "reference" / "designs.json"


def mixture(case, rows):
    make = stats.beta if case["family"] == "beta" else stats.norm
    parts = [make(a, b) for _, a, b in rows]
    stated = lp.pool(parts, [row[0] for row in rows]) if len(rows) > 1 else parts[0]
    if make is stats.beta:
        return lp.prior("bernoulli", p=stated)
    return lp.prior(lp.family("normal", sd=case["sigma"]), mean=stated)


def timed(case):
    """Return the CPU time of boundary, power and assurance from unused priors, and their error."""
    priors, drawn = ([mixture(case, e) for e in case[k]] for k in ("priors", "design_priors"))
    decision, expected = case["decision"], case["expected"]
    is_logit, side = decision["link"] == "logit", "below" if decision["lower_tail"] else "above"
    name = "odds_ratio" if is_logit else "difference"
    start = time.process_time()
    rules = [
        lp.criterion(name, probability=p, **{side: np.exp(q) if is_logit else q})
        for p, q in zip(decision["pc"], decision["qc"], strict=True)
    ]
    plan = lp.design(priors, case["n"], rules)
    plan.boundary(case["y2"] if case["family"] == "normal" else None)
    found = [*plan.power(*np.transpose(case["theta"])), plan.assurance(*drawn)]
    seconds = time.process_time() - start
    return seconds, np.abs(np.subtract(found, [*expected["oc"], expected["pos"]])).max()


def rows():
    for case in json.loads(RECORDED.read_text())["cases"] if RECORDED.exists() else ():
        if len(case["n"]) == 2:
            seconds, error = np.median([timed(case) for _ in range(10)][1:], axis=0)
            job = f"design, {case['family']} priors of {len(case['priors'][1])} parts, {case['n']}"
            theirs = sum(case["rbest_cpu_seconds"].values())
            yield job, seconds, "RBesT, as recorded", theirs, 10, f"within {error:.0e}"


if __name__ == "__main__":
    print_rows(rows())
