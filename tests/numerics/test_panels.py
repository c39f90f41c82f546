import numpy as np
import pytest

from lossprior import ConvergenceError
from lossprior.numerics.quadrature import panels


@pytest.mark.parametrize("size", [1, 5, 13, 14, 40, 128, 1001, 20_000])
@pytest.mark.parametrize("closed", [False, True])
def test_a_block_sums_polynomials_exactly(size, closed):
    points, weights = panels.block_rule(np.array([7.0]), np.array([7.0 + size]), closed)
    assert (points % 1 == 0).all()
    for power in (0, 1, 6, 12):
        exact = sum(k**power for k in range(7, 7 + size))
        assert (points**power * weights).sum() == pytest.approx(exact, rel=1e-11)


def test_thinned_blocks_have_positive_weights():
    sizes = np.arange(panels.SMALLEST_THINNED_BLOCK, 3000.0)
    assert panels.block_rule(np.zeros_like(sizes), sizes)[1].min() > 0


def integrate(fn):
    rule, ends = panels.interval_rule, (np.array([0.0]), np.array([1.0]))
    points, weights = rule(*panels.refine(rule, panels.halve_intervals, ends, fn, 1e-10))
    return (fn(points) * weights).sum()


@pytest.mark.parametrize("place", [1e-4, 0.3, 0.5, 0.5001, 0.9999])
def test_jumps_and_kinks_are_found_wherever_they_are(place):
    assert integrate(lambda x: 1.0 * (x > place)) == pytest.approx(1 - place, rel=1e-8)
    assert integrate(lambda x: abs(x - place)) == pytest.approx(0.5 - place + place**2, rel=1e-9)


def test_noise_is_not_integrated():
    rng = np.random.default_rng(0)
    with pytest.raises(ConvergenceError, match="random"):
        integrate(lambda x: rng.random(x.shape))


def test_the_closed_rule_is_real():
    # From NumPy 2.5, a polynomial's roots are always complex numbers.
    points, weights = panels.block_rule(np.array([0.0]), np.array([100.0]), True)
    assert points.dtype == weights.dtype == np.float64
