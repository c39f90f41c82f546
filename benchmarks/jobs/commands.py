"""The command line, as whole processes."""

import shlex

import numpy as np
import pandas as pd

from jobs import Job

BELIEF = "--belief 5%=20,50%=70,95%=160 --c 5"
LIVES = f"--column hours --censored running --family weibull {BELIEF}"
WRITERS = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}


def rows(n, rng):
    dose = rng.normal(size=n).round(3)
    columns = {
        "hours": (80 * rng.weibull(1.8, n)).round(2) + 0.01,
        "running": rng.random(n) < 0.3,
        "faults": rng.negative_binomial(3, 0.04, n),
        "dose": dose,
        "cured": (rng.logistic(size=n) < dose).astype(int),
        "site": [f"s{each}" for each in np.arange(n) // 20],
    }
    return pd.DataFrame(columns)


def job(name, command, size=200, kind="csv"):
    def prepare(n, rng):
        getattr(rows(n, rng), WRITERS[kind])(f"rows.{kind}", index=False)
        return shlex.split(command.replace("FILE", f"rows.{kind}"))

    return Job(name, size, "rows", prepare)


def report(family, column="hours"):
    command = f"fit FILE --column {column} --family {family} {BELIEF} --report fit.html"
    return job(f"`fit --report`, {family}", command)


JOBS = [
    job("`fit --help`", "fit --help"),
    job("`prior --export stan`", f"prior --family weibull {BELIEF} --export stan"),
    job("`fit --quantile --save`", f"fit FILE {LIVES} --quantile 0.1 --save fit.json"),
    job("`fit`, large CSV", f"fit FILE {LIVES}", 100_000),
    job("`fit`, Excel", f"fit FILE {LIVES}", 2000, "xlsx"),
    job("`fit`, Parquet", f"fit FILE {LIVES}", 100_000, "parquet"),
    job("`fit --by`", f"fit FILE {LIVES} --by site", 20_000),
    job("`fit --formula`", "fit FILE --formula cured~dose --family bernoulli"),
    job("`fit --formula`, hierarchy", "fit FILE --formula cured~dose+(1|site) --family bernoulli"),
    job("`compare`", "compare FILE --column hours --censored running"),
    report("weibull"),
    report("negative_binomial", "faults"),
    report("student_t"),
    report("gev"),
]
