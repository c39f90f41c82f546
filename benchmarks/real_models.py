"""Published models, from the formula to the summary, beside R's fastest point estimate.

The data and R's script lie outside the project, in ../shared/real-models. RSCRIPT names an Rscript
that has lme4, glmmTMB, ordinal, pscl, betareg and flexsurv. Times are CPU seconds, and a row is a
geometric mean over its models.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from peers import print_rows

import lossprior as lp

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "real-models"
KINDS = {
    "real mixed models, one grouping": (["glmm_one"], 1),
    "real mixed models, several groupings": (["glmm_several"], 1),
    "real normal mixed models": (["lmm"], 0.5),
    "real regressions and lifetimes": (["glm", "survival"], 0.33),
}

_PAPERS, _SPECIES = "fem + mar + kid5 + phd + ment", "count ~ spp + mined + (1 | site)"
_EXTRA_ZEROS = lp.zero_inflated("negative_binomial")
# The suite gives no call for these: a formula, a family, and the regression's keywords.
FURTHER = {
    "real composites and further predictors": {
        "biochemists_zip": (f"art ~ {_PAPERS}", lp.zero_inflated("poisson"), {}),
        "biochemists_zinb": (
            f"art ~ {_PAPERS}",
            _EXTRA_ZEROS,
            {"predictors": {"zero": f"~ {_PAPERS}"}},
        ),
        "salamanders_zinb": (_SPECIES, _EXTRA_ZEROS, {"predictors": {"zero": "~ spp + mined"}}),
        "salamanders_hurdle": (
            _SPECIES,
            lp.hurdle("poisson"),
            {"predictors": {"zero": "~ spp + mined"}},
        ),
        "salamanders_disp": (_SPECIES, "negative_binomial", {"predictors": {"size": "~ DOY"}}),
        "gasoline_precision": ("y ~ batch + temp", "beta", {"predictors": {"precision": "~ temp"}}),
        "bc_cure": ("Surv(recyrs, censrec) ~ group", lp.cure("weibull"), {"parameter": "cured"}),
    },
    "real ordinal models": {
        "wine": ("rating ~ temp * contact", "ordinal", {}),
        "wine_mixed": ("rating ~ temp + contact + (1 | judge)", "ordinal", {}),
        "housing_polr": ("Sat | weights(Freq) ~ Infl + Type + Cont", "ordinal", {}),
        "soup_scale": ("SURENESS ~ PRODID", "ordinal", {"predictors": {"scale": "~ PROD"}}),
    },
}
FURTHER_TARGET = 0.33


def ours(model):
    rows = pd.read_csv(FOLDER / "data" / model["data"], dtype=dict.fromkeys(model["factors"], str))
    for column, levels in model["levels"].items():
        rows[column] = pd.Categorical(rows[column], levels)
    call, times = model["lossprior"], []
    while len(times) < 3 and sum(times) < 3:  # The first run also derives the family's code.
        start = time.process_time()
        regression = lp.Regression(call["formula"], call["family"], **call["keywords"])
        lp.loss_matching(regression).update(rows, **call["update"]).summary()
        times.append(time.process_time() - start)
    return min(times)


def in_r(names):
    """Return the time of each model's fastest fit, if any of its packages is installed."""
    command = [os.environ["RSCRIPT"], FOLDER / "peers.R", FOLDER / "data", *names]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    found = (json.loads(line) for line in lines if line.startswith("{"))
    times = {e["name"]: [f["cpu_seconds"] for f in e["fits"] if "error" not in f] for e in found}
    return {name: min(each) for name, each in times.items() if each}


def groups(suite):
    """Yield each row's label, its models by name, and the ratio to reach."""
    for label, (kinds, target) in KINDS.items():
        yield label, {m["name"]: m for m in suite if m["kind"] in kinds and m["lossprior"]}, target
    for label, calls in FURTHER.items():
        models = {m["name"]: m for m in suite if m["name"] in calls}
        for name, (formula, family, keywords) in calls.items():
            call = {"formula": formula, "family": family, "keywords": keywords, "update": {}}
            models[name] = models[name] | {"lossprior": call}
        yield label, models, FURTHER_TARGET


def rows():
    if not (FOLDER.exists() and os.environ.get("RSCRIPT")):
        print("The real models are skipped: they need their data, and RSCRIPT.", file=sys.stderr)
        return
    suite = json.loads((FOLDER / "suite.json").read_text())
    for label, models, target in groups(suite):
        theirs = in_r(models)
        times = np.array([(ours(models[name]), seconds) for name, seconds in theirs.items()])
        ratios, (own, peer) = times[:, 1] / times[:, 0], np.exp(np.log(times).mean(0))
        worst = f"the worst is {list(theirs)[ratios.argmin()]}, at {ratios.min():.2g}×"
        yield f"{label} ({len(times)})", own, "R's point estimate", peer, target, worst


if __name__ == "__main__":
    print_rows(rows())
