"""Run as a script: the false alarms of `conflict` on hierarchies with few groups."""

import numpy as np
import pandas as pd
from scipy import stats

import lossprior as lp

NORMAL = lp.Regression("y ~ 1 + (1 | g)", "normal")


def rows(effects, size, rng, sd=1.0):
    g = np.repeat(np.arange(len(effects)), size)
    return pd.DataFrame({"g": g, "y": effects[g] + sd * rng.standard_normal(len(g))})


def second_level(n_groups, c, count, rng, sd=0.3):
    """The groups' mean and sd come from their own prior."""
    level = lp.loss_matching("normal", stats.norm(0, 1), c=c)
    prior, truths = lp.loss_matching(NORMAL, effects={"g": level}), level.sample(count, rng)
    for mean, spread in zip(truths["mean"], truths["sd"], strict=True):
        yield lp.conflict(prior, rows(rng.normal(mean, spread, n_groups), 5, rng, sd))


def first_level(n_groups, c, count, rng):
    """The intercept and the rows' sd come from the belief's prior, and the groups differ widely."""
    prior = lp.loss_matching(NORMAL, stats.norm(0, 1), c=c)
    truths = lp.loss_matching("normal", stats.norm(0, 1), c=c).sample(count, rng)
    for mean, sd in zip(truths["mean"], truths["sd"], strict=True):
        yield lp.conflict(prior, rows(rng.normal(mean, 3, n_groups), 5, rng, sd))


def earlier_groups(n_groups, c, count, rng):
    """The belief is c earlier groups."""
    for _ in range(count):
        data = rows(rng.normal(0, 1, c + n_groups), 5, rng, 0.5)
        yield lp.conflict(lp.loss_matching(NORMAL).update(data[data.g < c]), data[data.g >= c])


def counts(n_groups, c, count, rng):
    """Poisson rates that are gamma."""
    level = lp.loss_matching("gamma", stats.gamma(4, scale=2), c=c)
    prior = lp.loss_matching(lp.Regression("y ~ 1 + (1 | g)", "poisson"), effects={"g": level})
    truths, g = level.sample(count, rng), np.repeat(np.arange(n_groups), 5)
    for shape, rate in zip(truths["shape"], truths["rate"], strict=True):
        y = rng.poisson(rng.gamma(shape, 1 / rate, n_groups)[g])
        yield lp.conflict(prior, pd.DataFrame({"g": g, "y": y}))


if __name__ == "__main__":
    for case in (second_level, first_level, earlier_groups, counts):
        for n_groups, c in [(3, 3), (4, 20), (8, 3)]:
            p = np.array(list(case(n_groups, c, 300, np.random.default_rng(0))))
            shares = ", ".join(f"{np.mean(p < level):.3f}" for level in (0.01, 0.05, 0.2))
            print(f"{case.__name__}, {n_groups} groups, c = {c}: under 0.01, 0.05, 0.2: {shares}")
