"""Writes the files beside it, and their numbers. Run it with release 0.2.0 installed."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import lossprior as lp

rng = np.random.default_rng(5)
ROWS = pd.DataFrame(
    {
        "dose": rng.uniform(1, 9, 18).round(2),
        "pre": rng.normal(size=18).round(2),
        "a": rng.random(18) < 0.5,
        "b": rng.random(18) < 0.5,
        "g": list("uvw") * 6,
        "site": list("ppqqrrsstt" * 2)[:18],
        "count": rng.poisson(6, 18),
        "y": rng.normal(5, 2, 18).round(2),
    }
)
ODD = ROWS.rename(columns={"dose": "CD4+", "pre": "CD4-", "g": "body type"})
UNUSED = ROWS.assign(g=pd.Categorical(ROWS["g"], list("tuvw")))
WIDE = stats.norm(0, 5)


def fit(formula, rows=ROWS, family="normal", **settings):
    return lp.loss_matching(lp.Regression(formula, family, **settings)).update(rows)


def stated(formula, rows, names):
    model = lp.Regression(formula, lp.family("normal", sd=2))
    return lp.prior(model, dict.fromkeys(names, WIDE)).update(rows)


CASES = {
    "difference": lambda: fit("y - pre ~ g"),
    "base": lambda: fit("log(y, 10) ~ center(log(dose, 2)) + minimum(dose, 5, pre):g"),
    "flags": lambda: fit("y ~ I(a + b) + I(-a) + I((dose > 3) + (pre > 0)) + I(b + dose)"),
    "idle": lambda: fit("y ~ -pre + dose:dose + g - a + (b - 1)"),
    "scaled": lambda: fit("y ~ 2:dose + g"),
    "scaled-levels": lambda: fit("y ~ dose + 2:g + 3:C(site):pre"),
    "centred-spline": lambda: fit("y ~ center(bs(dose, df=4))"),
    "labels": lambda: fit("y ~ C(a * b) + I(dose + (g == 1))"),
    "offset": lambda: fit("count ~ a", family="poisson", offset="log(dose, 2)"),
    "groups": lambda: fit("y ~ log(dose, 2) + (0 + log(dose, 2) | site)"),
    "stated": lambda: stated("y ~ log(dose, 2)", ROWS, ["Intercept", "log(dose, 2)"]),
    "nested": lambda: lp.prior(
        "normal", mean=fit("y ~ log(dose, 2)").marginal("log(dose, 2)"), sd=stats.gamma(3)
    ),
    "shared-centre": lambda: fit("y ~ center(`CD4+`) + center(`CD4-`)", ODD),
    "quoted": lambda: fit("y ~ bs(`CD4+`, df=4) + C(`body type`, Sum) + {`CD4-` * 2}", ODD),
    "dot": lambda: fit("y ~ . - site - count"),
    "unused-stated": lambda: stated("y ~ g", UNUSED, ["Intercept", "g[T.u]", "g[T.v]", "g[T.w]"]),
    "unused": lambda: fit("y ~ g", UNUSED),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, medians = Path(__file__).parent, {}
    for name, build in CASES.items():
        (prior := build()).save(folder / f"{name}.json")
        medians[name] = list(prior.quantile(0.5).values()) if prior.is_proper else None
    lines = (f"  {json.dumps(name)}: {json.dumps(each)}" for name, each in medians.items())
    (folder / "medians.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
