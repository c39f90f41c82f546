"""The corrected normal and the short cuts under it, against closed forms and double precision."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lossprior as lp
from lossprior.catalogue import curvatures
from lossprior.errors import Declined
from lossprior.numerics.sampling.importance import quasi_normals
from lossprior.numerics.sampling.near_normal import Problem, near_normal

LEVELS = np.array([0.025, 0.5, 0.975])
ERRORS = np.sqrt(LEVELS * (1 - LEVELS) / 4000)


@pytest.mark.parametrize("totals", [[2, 40, 25, 60, 30, 45], [1, 3, 30, 8], [400, 900, 550]])
def test_sparse_cells_are_as_good_as_4000_draws(totals):
    """Under Jeffreys's prior, each cell of a saturated Poisson model has a gamma posterior."""
    data = {"g": list("abcdef")[: len(totals)], "y": totals}
    posterior = lp.jeffreys(lp.Regression("y ~ 0 + g", "poisson")).update(data, method="laplace")
    table, exact = posterior.summary(), stats.loggamma(np.add(totals, 0.5))
    reached = exact.cdf(table[["q2.5", "q50", "q97.5"]].to_numpy().T)
    assert (np.abs(reached.T - LEVELS) < 2.5 * ERRORS).all()
    assert (np.abs(table["mean"] - exact.mean()) < 2 * exact.std() / 4000**0.5).all()
    assert table["sd"].to_numpy() == pytest.approx(exact.std(), rel=0.025)
    mode = posterior.mode()
    density = exact.logpdf(list(mode.values())).sum()
    assert posterior.logpdf(mode) == pytest.approx(density, abs=0.02)


@pytest.mark.parametrize("n", [12, 40, 3000])
def test_a_funnel_gives_the_closed_form(n):
    rng = np.random.default_rng(n)
    X = np.column_stack([np.ones(n), rng.normal(size=(n, 3))])
    prior, data = lp.loss_matching(lp.Regression(None, "normal")), (X, rng.normal(size=n))
    exact, drawn = prior.update(data), prior.update(data, method="laplace")
    for name in exact.names:
        reached = exact.marginal(name).cdf(drawn.marginal(name).ppf(LEVELS))
        assert (np.abs(reached - LEVELS) < 2.5 * ERRORS).all()
    assert drawn.std() == pytest.approx(exact.std(), rel=0.025)


@pytest.mark.parametrize("family", ["weibull", "lognormal"])
@pytest.mark.parametrize("level", [0.95, 0.8, 0.999])
def test_a_summary_holds_the_marginals_own_numbers(family, level):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=40), "z": rng.normal(size=40), "y": rng.weibull(2, 40)}
    posterior = lp.loss_matching(lp.Regression("y ~ x + z", family)).update(data)
    table = posterior.summary(level)
    for name in posterior.names:
        each = posterior.marginal(name)
        row = [each.median(), *each.interval(level), each.mean(), each.std()]
        assert table.loc[name].tolist()[:5] == pytest.approx(row, rel=1e-10)


def test_two_close_peaks_are_not_smoothed_away():
    def log_density(z):
        return np.logaddexp(*stats.norm.logpdf(z[:, 0], [[-0.9], [0.9]], 0.4)) - z[:, 1] ** 2 / 2

    with np.errstate(all="ignore"), pytest.raises(Declined):
        near_normal(Problem(log_density, np.zeros(2), np.eye(2), np.transpose))


OUTCOMES = {
    "bernoulli": lambda rng, eta: rng.random(len(eta)) < special.expit(eta),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta + 14)),  # Too large for single precision.
    "negative_binomial": lambda rng, eta: rng.poisson(np.exp(eta) * rng.gamma(2, 1, len(eta))),
    "beta": lambda rng, eta: rng.beta(50 * special.expit(eta), 50 * special.expit(-eta)),
    "student_t": lambda rng, eta: eta + rng.standard_t(4, len(eta)),
    "logistic": lambda rng, eta: 1e7 + eta + rng.logistic(size=len(eta)),
    "lognormal": lambda rng, eta: np.minimum(rng.lognormal(eta), 2),
}


@pytest.mark.parametrize("n", [40, 400])
@pytest.mark.parametrize("family", OUTCOMES)
@np.errstate(all="ignore")
def test_the_short_cuts_keep_the_density(family, n):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(n, 3))).add_prefix("x")
    frame["y"] = OUTCOMES[family](rng, frame["x0"].to_numpy() / 2)
    belief = ({0.1: -2, 0.9: 2}, 3) if family == "student_t" else ()
    prior = lp.loss_matching(lp.Regression("y ~ .", family), *belief)
    posterior = prior.update(frame, censored=frame["y"] == 2 if family == "lognormal" else None)
    space = posterior.internals.solution.target.noncentred
    for width in (1.0, 1.6):  # The second batch goes beyond the first, which is fitted to.
        z = space.centre + width * quasi_normals(len(space.centre), 0, 1024) @ space.root.T
        quick, exact = space.log_density(z), space.log_density(z, roughly=False)
        has_mass = exact > exact.max() - 12
        assert np.std((quick - exact)[has_mass]) < 0.02
        assert np.abs(quick - exact)[has_mass].max() < 0.15


def test_rows_that_share_a_size_have_the_information_of_each_alone():
    odds = np.random.default_rng(0).uniform(-4, 5, (3, 300))
    sizes, function = np.array([[-2.0], [1.0], [6.0]]), curvatures._along_rows
    alone = function(np.broadcast_to(sizes, odds.shape), odds)
    assert function(sizes, odds) == pytest.approx(alone, abs=1e-8)


def test_later_changes_to_a_frame_do_not_reach_the_posterior(tmp_path):
    frame = pd.DataFrame(
        {"x": [0.0, 1, 2, 4], "g": pd.Categorical(list("abab")), "y": [1, 2, 5, 7]}
    )
    posterior = lp.loss_matching(lp.Regression("y ~ x + g", "poisson")).update(frame)
    expected = lp.loss_matching(posterior.model).update(frame.copy()).mode()
    frame.loc[0, ["x", "g", "y"]] = 9.0, "b", 30
    posterior.save(tmp_path / "fit.json")
    assert lp.load(tmp_path / "fit.json").mode() == pytest.approx(expected)
