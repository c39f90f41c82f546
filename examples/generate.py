"""Write the manual's generated data sets. README.md in this folder gives the truth behind each."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats


def seals(rng):
    lives = 4500 * rng.weibull(2, 300)
    ages = np.repeat([500, 1000, 1500], 100)
    rows = pd.DataFrame({"hours": np.minimum(lives, ages).round().astype(int)})
    rows["status"] = np.where(lives < ages, "Failed", "Running")
    return rows.value_counts(sort=False).rename("units").reset_index()


def insulation(rng):
    celsius = np.repeat([80, 100, 120], 10)
    lives = rng.lognormal(-14.5 + 0.7 * 11604.518 / (celsius + 273.15), 0.5)
    hours = np.minimum(lives, 5000).round().astype(int)
    return pd.DataFrame({"celsius": celsius, "hours": hours, "failed": 1 * (lives < 5000)})


def placebo(rng):
    patients = np.array([90, 45, 88, 41, 130, 30, 64])
    responded = rng.binomial(patients, special.expit(rng.normal(-1.1, 0.3, 7)))
    return pd.DataFrame({"study": list("ABCDEFG"), "patients": patients, "responded": responded})


def peaks(rng):
    year = np.arange(1961, 2021)
    flow = stats.genextreme(-0.1, 300 + (year - 1990), 80).rvs(random_state=rng)
    return pd.DataFrame({"year": year, "flow": flow.round().astype(int)})


def floods(gauged):
    rows = pd.DataFrame({"flow": gauged["flow"], "at_most": gauged["flow"], "years": 1})
    earlier = pd.DataFrame(
        {"flow": [750, 880, None], "at_most": [830, 980, 700], "years": [1, 1, 98]}
    )
    return pd.concat([rows, earlier]).astype("Int64")


def growth(rng):
    plant, week = np.repeat(np.arange(12), 5), np.tile(np.arange(5), 12)
    fed = plant % 2
    start, rate = rng.normal(20, 3, 12)[plant], rng.normal(4, 0.8, 12)[plant] + 1.5 * fed
    height = rng.normal(start + rate * week, 1.2).round(1)
    return pd.DataFrame({"plant": plant + 1, "fed": fed, "week": week, "height": height})


if __name__ == "__main__":
    makers = (seals, insulation, placebo, peaks, growth)
    tables = {make.__name__: make(np.random.default_rng(1)) for make in makers}
    for name, table in (tables | {"floods": floods(tables["peaks"])}).items():
        table.to_csv(Path(__file__).with_name(f"{name}.csv"), index=False)
