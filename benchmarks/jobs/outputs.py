"""What is made of a posterior: programs, saved files, plots and reports."""

import pickle

import numpy as np

import lossprior as lp
from jobs import Job

BELIEF = {0.05: 20, 0.5: 70, 0.95: 160}


def sample(n, rng):
    prior = lp.loss_matching("weibull", BELIEF, c=5)
    return prior.update(80 * rng.weibull(1.8, n), censored=rng.random(n) < 0.3)


def trial(n, rng):
    dose, site = rng.normal(size=n), np.arange(n) // 20
    odds = np.exp(dose + rng.normal(size=n)[site])
    cured = (rng.random(n) < odds / (1 + odds)).astype(int)
    return {"cured": cured, "dose": dose, "arm": rng.choice(list("ABC"), n), "site": site}


def regression(n, rng):
    model = lp.Regression("cured ~ dose + arm", "bernoulli")
    return lp.loss_matching(model, 0.4, c=3).update(trial(n, rng))


def hierarchy(n, rng):
    model = lp.Regression("cured ~ dose + (1 | site)", "bernoulli")
    return lp.loss_matching(model).update(trial(n, rng))


def saved(posterior):
    posterior.save("saved.json")
    return lp.load("saved.json"), pickle.loads(pickle.dumps(posterior))


ACTIONS = {
    "`to_stan` and `to_brms`": lambda posterior: (posterior.to_stan(), posterior.to_brms()),
    "`to_arviz`": lambda posterior: posterior.to_arviz(),
    "`save`, `load` and pickling": saved,
    "`plot`, to a PNG": lambda posterior: posterior.plot().savefig("plot.png"),
    "`report`": lambda posterior: posterior.report("report.html"),
}


def job(label, action, model):
    def prepare(n, rng):
        posterior = model(n, rng)
        return lambda: action(posterior)

    return Job(f"{label}: {model.__name__}", 200, "rows", prepare)


JOBS = [job(*each, model) for each in ACTIONS.items() for model in (sample, regression, hierarchy)]


def drawing(kind):
    return lambda posterior: posterior.plot(kind=kind).savefig("plot.png")


def inspections(n, rng):
    start, wait = 80 * rng.weibull(1.8, n), rng.uniform(0, 30, (2, n))
    ends = {"low": np.maximum(start - wait[0], 0), "high": start + wait[1]}
    return lp.loss_matching("weibull").update(ends, column=("low", "high"))


def lives(n, rng):
    rows = trial(n, rng) | {"days": rng.weibull(1.5, n), "left": rng.random(n) < 0.3}
    return lp.loss_matching(lp.Regression("days ~ dose + arm", "weibull")).update(
        rows, censored="left"
    )


def design(n, rng):
    control = lp.loss_matching("bernoulli", rng.uniform(0.2, 0.3), c=40).robust(0.2)
    rule = lp.criterion("difference", above=0)
    return lp.design([lp.jeffreys("bernoulli"), control], [n, n // 2], rule)


KINDS = {
    "probability": (sample, inspections, lives),
    "return_level": (sample, lives),
    "survival": (sample, lives),
    "effect": (regression, hierarchy),
    "forest": (regression, hierarchy),
}
JOBS += [job(f"`plot`, {kind}", drawing(kind), each) for kind in KINDS for each in KINDS[kind]]
JOBS += [job(label, ACTIONS[label], design) for label in ("`plot`, to a PNG", "`report`")]
