"""The skewed proposal, against independent log-gamma variables under a rotation."""

from functools import partial

import numpy as np
import pytest
from scipy import special

from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.copula import fitted_copula
from lossprior.numerics.sampling.proposals import Proposal


@np.errstate(all="ignore")
def test_many_skewed_axes_are_weighed_soundly():
    shapes, axes = np.linspace(0.5, 6, 20), np.eye(20) + np.tri(20, k=-1) / 3
    density = lambda x: (shapes * (x @ axes.T) - np.exp(x @ axes.T)).sum(1)  # noqa: E731
    inverse = np.linalg.inv(axes)
    start = Proposal(inverse @ np.log(shapes), inverse / np.sqrt(shapes), 10.0)
    pilot = importance.weigh(density, start, importance.quasi_normals(21, 0, 1024))
    found = importance.by_mixture(density, pilot, partial(fitted_copula, axes), 2**15)
    assert found.is_sound()
    assert found.log_normaliser == pytest.approx(special.gammaln(shapes).sum(), abs=0.02)
    errors = found.weights @ found.points @ axes.T - special.digamma(shapes)
    assert np.abs(errors / special.polygamma(1, shapes) ** 0.5).max() < 0.04
