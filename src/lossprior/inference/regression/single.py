"""A kernel's density at a sampler's draws, in single precision wherever that is seen to do."""

from copy import copy
from typing import Any

import numpy as np

from lossprior.models.regression.single import SingleDesignMatrix
from lossprior.numerics.arrays import Floats
from lossprior.priors.regression.factors import Determinant
from lossprior.priors.regression.kernel import Kernel

_FEWEST_DRAWS, _FEWEST_CELLS = 64, 80_000  # With fewer, the check costs more than is saved.
_TOLERANCE = 0.025  # Of the range of the errors in the log-density, at the points that are checked.
_N_CHECKED = 3  # Of the highest points, and as many of the furthest that have mass.
_DEPTH = 15.0  # In log-density, beyond the number of parameters: lower points have no mass.


class QuickKernel:
    """Large counts, or an outcome far from 0, lose too many digits. Then it goes back to double."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._single, self._is_checked = kernel, copy(kernel), False
        layout = kernel.likelihood.layout
        self._holds = layout.xp is np and not layout.is_sparse
        if self._holds:
            self._single.likelihood = likelihood = copy(kernel.likelihood)
            likelihood.layout = SingleDesignMatrix(layout)
            self._single.factor = kernel.factor.through(SingleDesignMatrix)

    def log_density(self, points: Floats) -> Floats:
        """Return the kernel's, to about 1e-3."""
        kernel, count = self._kernel, len(points)
        # An own parameter's tail can lose digits that the first draws kept.
        is_due = kernel.response.v or not self._is_checked
        cells = count * max(kernel.layout.n_rows, len(kernel.likelihood.records)) * (3 if isinstance(kernel.factor, Determinant) else 1)
        if not (self._holds and count >= _FEWEST_DRAWS) or (is_due and cells < _FEWEST_CELLS):
            return kernel.log_density(points)
        values = self._single.log_density(points)
        is_lost = ~np.isfinite(values)
        values[is_lost] = -np.inf
        checked = self._telling(points, values) if is_due else np.empty(0, dtype=int)
        if len(redone := np.concatenate([checked, np.flatnonzero(is_lost)])):
            exact = kernel.log_density(points[redone])
            errors = np.append(exact[: len(checked)] - values[checked], 0)
            self._is_checked = True
            if not np.ptp(errors) < _TOLERANCE or len(redone) > count / 2:
                self._holds = False
                return kernel.log_density(points)
            values[redone] = exact
        return values

    def _telling(self, points: Floats, values: Floats) -> Any:
        """Return the places of the points at which an error would show, and matter."""
        highest = values.argpartition(-_N_CHECKED)[-_N_CHECKED:]
        moves = points[:, self._kernel.size * bool(self._kernel.response.v) :]
        moves = moves - moves[highest[-1]]
        has_mass = values > values[highest[-1]] - _DEPTH - points.shape[1]
        lengths = np.einsum("ij,ij->i", moves, moves) * has_mass
        return np.append(highest, lengths.argpartition(-_N_CHECKED)[-_N_CHECKED:])
