"""The prior that is shown beside a regression on very many rows."""

import numpy as np
import pytest

import lossprior as lp
from lossprior.report.shown import has_sampled_design, shown_before


def test_a_sample_of_the_design_keeps_a_rare_level_and_large_exposures():
    rng, n = np.random.default_rng(0), 20_000
    arm = np.where(np.arange(n) < 3, "rare", "common")
    rows = {
        "y": rng.poisson(2, n),
        "x": rng.standard_t(4, n),
        "arm": arm,
        "t": rng.lognormal(0, 1, n),
    }
    model = lp.Regression("y ~ x + arm", "poisson", offset="log(t)")
    posterior = lp.loss_matching(model, 2.0, c=5).update(rows).internals
    assert has_sampled_design(posterior)
    shown, exact = (lp.Prior.holding(e) for e in (shown_before(posterior), posterior.before_data))
    assert len(shown.internals.construction.data[0].records) < 5000
    centre, spreads = exact.mode(), shown.std()
    for name, sd in spreads.items():
        assert shown.mode()[name] == pytest.approx(centre[name], abs=0.02 * sd)
        for step in (-sd, sd):  # A fall that is 4% off is an sd that is 2% off.
            moved = centre | {name: centre[name] + step}
            falls = [each.log_kernel(moved) - each.log_kernel(centre) for each in (shown, exact)]
            assert falls[0] == pytest.approx(falls[1], rel=0.04)


def test_fewer_rows_are_all_used():
    rows = {"y": [0, 1, 1, 0], "x": [1, 2, 3, 4]}
    posterior = lp.loss_matching(lp.Regression("y ~ x", "bernoulli"), 0.4, c=2).update(rows)
    assert shown_before(posterior.internals) is posterior.internals.before_data
