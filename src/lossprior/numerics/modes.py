"""The modes of a density, each with its normal approximation."""

from typing import Any, NamedTuple

import numpy as np

from lossprior.numerics.arrays import Floats


class Laplace(NamedTuple):
    """A mode, and the Cholesky factor of the covariance of the normal approximation there."""

    point: Floats
    root: Floats


def lower_root(basis: Floats) -> Floats:
    """Return the Cholesky factor of `basis` times its transpose, without squaring its condition."""
    triangle: Any = np.transpose(np.linalg.qr(basis.T, mode="r"))
    return triangle * np.sign(triangle.diagonal())
