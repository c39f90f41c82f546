"""The polyharmonic spline, against SciPy's."""

import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

from lossprior.numerics.interpolation.radial import Polyharmonic


def test_it_equals_scipys_quintic():
    rng = np.random.default_rng(0)
    points, values, at = (
        rng.normal(size=(40, 3)),
        rng.normal(size=(40, 2)),
        rng.normal(size=(900, 3)),
    )
    smoothing = rng.uniform(0, 0.1, 40)
    expected = RBFInterpolator(points, values, kernel="quintic", degree=2, smoothing=smoothing)(at)
    assert Polyharmonic(points, values, smoothing)(at, slice(None)) == pytest.approx(
        expected, abs=1e-7
    )
