import numpy as np
import pytest
from scipy import special, stats

from lossprior import ConvergenceError
from lossprior.numerics.distributions.drawn import Drawn
from lossprior.numerics.progress import progress
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.importance import Weighted, importance_sample, pareto_k
from lossprior.numerics.sampling.near_normal import Problem, near_normal
from lossprior.numerics.sampling.nuts import nuts


def log_gammas(shapes):
    return lambda x: (shapes * x - np.exp(x)).sum(1), np.log(shapes), np.diag(1 / shapes)


@pytest.mark.parametrize("method", ["importance", "nuts"])
@np.errstate(all="ignore")
def test_skewed_draws_and_their_normaliser(method):
    shapes = np.array([0.7, 3.0])
    density, mode, covariance = log_gammas(shapes)
    if method == "nuts":
        chains = nuts(lambda x: (density(x[None])[0], shapes - np.exp(x)), mode, covariance**0.5)
        draws = Draws.of_chains(chains, density)
    else:
        draws = Draws.of_weighted(importance_sample(density, mode, covariance**0.5), density)
    exact = stats.loggamma(shapes)
    assert draws.diagnostics["ess"] >= 4000
    assert (
        np.abs(draws.weights @ draws.points - exact.mean()) < 3.5 * exact.std() / 4000**0.5
    ).all()
    assert draws.log_normaliser == pytest.approx(special.gammaln(shapes).sum(), abs=0.03)


def test_importance_sampling_owns_up_when_it_fails():
    density, mode, covariance = log_gammas(np.full(60, 0.3))
    with np.errstate(all="ignore"):
        assert not importance_sample(density, mode, covariance**0.5).is_sound()


@np.errstate(all="ignore")
def test_the_normal_is_corrected_only_when_it_is_close():
    def corrected(shapes):
        density, mode, covariance = log_gammas(shapes)
        return near_normal(Problem(density, mode, np.sqrt(covariance), np.transpose))

    with pytest.raises(ConvergenceError, match="too far from normal"):
        corrected(np.array([0.2, 0.2, 50.0]))
    shapes = np.array([200.0, 300.0, 4000.0])
    found, exact = corrected(shapes), stats.loggamma(shapes)
    means = found.marginals.moments(found.marginals.values, 2)[0]
    assert (np.abs(means - exact.mean()) < 2 * exact.std() / 4000**0.5).all()
    assert found.log_normaliser == pytest.approx(special.gammaln(shapes).sum(), abs=0.01)


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_finds_the_tails_shape(shape):
    weights = stats.genpareto(shape).ppf((np.arange(10_000) + 0.5) / 10_000)
    assert pareto_k(weights) == pytest.approx(shape, abs=0.03)


@pytest.mark.parametrize(("scale", "is_sound"), [(1e-5, True), (2e-4, False)])
def test_a_heavy_tail_counts_only_if_a_weight_stands_out(scale, is_sound):
    weights = 1 + stats.genpareto(1.2, scale=scale).ppf((np.arange(16_000) + 0.5) / 16_000)
    found = Weighted(np.zeros((16_000, 1)), weights / weights.sum(), 0.0, None)
    assert found.diagnostics["pareto_k"] > 1 and found.diagnostics["ess"] > 5000
    assert found.is_sound() is is_sound


def test_weighted_draws_as_a_batch_of_distributions():
    x = np.linspace(-8, 8, 20_001)
    drawn = Drawn(np.column_stack([x, 2 * x + 1]), special.softmax(-(x**2) / 2), np.array([2, 1]))
    exact = stats.norm([0, 1], [1, 2])
    assert drawn.ppf([[0.1], [0.7]]) == pytest.approx(exact.ppf([[0.1], [0.7]]), abs=2e-3)
    assert drawn.sf(0.5) == pytest.approx(exact.sf(0.5), abs=1e-3)
    assert drawn.pdf(0.5) == pytest.approx(exact.pdf(0.5), rel=0.02)
    assert drawn.std() == pytest.approx([1, np.nan], nan_ok=True)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_on_a_terminal(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr("lossprior.numerics.progress._PATIENCE", 0.0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress("Working", 2) as advance:
        advance(1)
    assert ("Working" in capsys.readouterr().err) == is_terminal
