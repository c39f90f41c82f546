"""The bootstrap beside a scikit-learn loop, and a ranking of ten families beside SciPy's fits."""

import numpy as np
from peers import best_time, print_rows
from scipy import special, stats

import lossprior as lp

N_DRAWS = 2000

# Each family's SciPy twin, with the location held at 0 where ours has none.
TWINS = {
    "normal": (stats.norm, {}),
    "lognormal": (stats.lognorm, {"floc": 0}),
    "exponential": (stats.expon, {"floc": 0}),
    "gamma": (stats.gamma, {"floc": 0}),
    "inverse_gamma": (stats.invgamma, {"floc": 0}),
    "weibull": (stats.weibull_min, {"floc": 0}),
    "loglogistic": (stats.fisk, {"floc": 0}),
    "inverse_gaussian": (stats.invgauss, {"floc": 0}),
    "logistic": (stats.logistic, {}),
    "gumbel": (stats.gumbel_r, {}),
}


def logistic_data(seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(1000), rng.normal(size=(1000, 9))])
    return x, (rng.random(1000) < special.expit(x @ rng.normal(0, 0.5, 10))).astype(float)


def our_draws(data):
    posterior = lp.jeffreys(lp.Regression(None, "bernoulli")).update(data)
    return np.transpose(list(posterior.bootstrap(N_DRAWS, rng=0).values()))


def their_draws(data):
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=np.inf, fit_intercept=False, warm_start=True)
    weights = np.random.default_rng(1).standard_exponential((N_DRAWS, len(data[1])))
    return np.array([model.fit(*data, sample_weight=each).coef_[0].copy() for each in weights])


def bootstrap():
    data_sets = [logistic_data(seed) for seed in range(12)]
    seconds, theirs = best_time(our_draws, data_sets), best_time(their_draws, data_sets[:3])
    ours, peer = our_draws(data_sets[0]), their_draws(data_sets[0])
    gap = np.abs(ours.std(0) / peer.std(0) - 1).max()
    accuracy = f"sds within {gap:.1%} of the peer's, from other weights"
    return (
        "2,000 bootstrap draws, logistic, 1,000 × 10",
        seconds,
        "scikit-learn",
        theirs,
        40,
        accuracy,
    )


def our_losses(x):
    return lp.compare(list(TWINS), x)["loss"]


def their_losses(x):
    return [-twin.logpdf(x, *twin.fit(x, **held)).mean() for twin, held in TWINS.values()]


def ranking():
    data_sets = [np.random.default_rng(seed).gamma(4, 20, 1000) for seed in range(30)]
    seconds, theirs = best_time(our_losses, data_sets), best_time(their_losses, data_sets)
    excess = (our_losses(data_sets[0])[list(TWINS)] - their_losses(data_sets[0])).max()
    accuracy = f"no loss exceeds the peer's by more than {max(excess, 1e-16):.0e}"
    return "rank ten families, n = 1,000", seconds, "SciPy", theirs, 2, accuracy


def rows():
    yield bootstrap()
    yield ranking()


if __name__ == "__main__":
    print_rows(rows())
