"""A kernel's density at a sampler's draws, by short cuts that are each checked on those draws."""

from copy import copy
from typing import Any

import numpy as np

from lossprior.models.regression.single import SingleDesignMatrix
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.modes import Laplace
from lossprior.priors.regression.kernel import Kernel

_FEWEST_DRAWS, _FEWEST_CELLS = 64, 30_000  # With fewer, a check costs more than is saved.
_TOLERANCE = 0.025  # Of the range of the errors in the log-density, at the points that are checked.
_N_CHECKED = 3  # Of the highest points, and as many of the furthest that have mass.
_DEPTH = 15.0  # In log-density, beyond the number of parameters: lower points have no mass.
_WORST_MISS = 0.012  # Of the polynomial, over draws left out of it. No mean errs by more, in sds.
_POINTS_A_TERM, _FEWEST_POINTS = 3, 48
_REACH = 1.4  # How much further out than its own points the polynomial is believed.


class QuickKernel:
    """The rows' terms are in single precision, and a costly factor is a polynomial.

    Large counts, or an outcome far from 0, lose too many digits for the first. Few rows for each
    coefficient leave the factor too bent for the second.
    """

    def __init__(self, kernel: Kernel, laplace: Laplace) -> None:
        self._kernel, self._laplace, self._is_checked = kernel, laplace, False
        self._bare = self._single = kernel.without_factor()
        self._factor, layout = kernel.factor, kernel.likelihood.layout
        if layout.xp is np and not layout.is_sparse:
            self._single = copy(self._bare)
            self._single.likelihood = likelihood = copy(kernel.likelihood)
            likelihood.layout = SingleDesignMatrix(layout)
            self._factor = kernel.factor.through(SingleDesignMatrix)
        self._is_fitted, self._polynomial = not kernel.factor.is_determinant, np.empty(0)

    def log_density(self, points: Floats) -> Floats:
        """Return the kernel's, to about a hundredth."""
        if len(points) < _FEWEST_DRAWS:
            return self._kernel.log_density(points)
        values = self._of_rows(points)
        if not self._is_fitted:
            return values + self._fit(points)
        return values + (self._by_polynomial if len(self._polynomial) else self._of_factor)(points)

    def _of_rows(self, points: Floats) -> Floats:
        bare, count = self._bare, len(points)
        # An own parameter's tail can lose digits that the first draws kept.
        is_due = bare.response.v or not self._is_checked
        cells = count * max(bare.layout.n_rows, len(bare.likelihood.records))
        if self._single is bare or (is_due and cells < _FEWEST_CELLS):
            return bare.log_density(points)
        values = self._single.log_density(points)
        is_lost = ~np.isfinite(values)
        values[is_lost] = -np.inf
        checked = self._telling(points, values) if is_due else np.empty(0, dtype=int)
        if len(redone := np.concatenate([checked, np.flatnonzero(is_lost)])):
            exact, self._is_checked = bare.log_density(points[redone]), True
            errors = np.append(exact[: len(checked)] - values[checked], 0)
            if not np.ptp(errors) < _TOLERANCE or len(redone) > count / 2:
                self._single, self._factor = bare, self._kernel.factor
                return bare.log_density(points)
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

    def _of_factor(self, points: Floats) -> Floats:
        factor = self._kernel.factor
        values = (self._factor if len(points) >= _FEWEST_POINTS else factor).rough_log_values(
            points
        )
        if self._factor is not factor and (is_lost := ~np.isfinite(values)).any():
            values[is_lost] = factor.rough_log_values(points[is_lost])
            self._factor = factor if is_lost.mean() > 0.5 else self._factor
        return values

    def _terms(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the polynomial's terms; then the distances from the peak, and from its own part.

        Rows in all directions bend the factor nearly alike, but own parameters bend it their way.
        """
        (peak, root), size = self._laplace, self._kernel.size
        moves = (points - peak).T
        z, own = (
            np.linalg.inv(root) @ moves,
            moves[size:] / np.linalg.norm(root[size:], axis=1)[:, None],
        )
        squares = np.einsum("ij,ij->j", z, z)
        terms = [np.ones(len(points)), squares, z, own * own * own, *(each * z for each in own)]
        return np.vstack(terms), np.vstack([np.sqrt(squares), np.abs(own)])

    def _fit(self, points: Floats) -> Floats:
        """Return the factor at the first draws, and keep a polynomial if it predicts them well."""
        self._is_fitted, (terms, distances) = True, self._terms(points)
        count = max(_POINTS_A_TERM * len(terms), _FEWEST_POINTS)
        # Where the rows are few, a second call would cost more than these points do.
        count = (
            count if len(points) * self._kernel.layout.n_rows > 2 * _FEWEST_CELLS else len(points)
        )
        values = self._of_factor(points[:count])
        if _POINTS_A_TERM * len(terms) <= len(values) and np.isfinite(values).all():
            known = terms[:, :count]
            # Two own parameters' product comes twice, so the normal equations need a ridge.
            solver = np.linalg.solve(known @ known.T + 1e-8 * np.eye(len(known)), known)
            polynomial = solver @ (values - values[0])
            misses = (values - values[0] - polynomial @ known) / (1 - (solver * known).sum(0))
            if misses @ misses < _WORST_MISS**2 * len(values):
                polynomial[0] += values[0]
                self._polynomial, self._reach = polynomial, _REACH * distances[:, :count].max(1)
        if len(rest := points[count:]):
            more = self._by_polynomial(rest) if len(self._polynomial) else self._of_factor(rest)
            return np.concatenate([values, more])
        return values

    def _by_polynomial(self, points: Floats) -> Floats:
        terms, distances = self._terms(points)
        values = self._polynomial @ terms
        if not (is_near := (distances < self._reach[:, None]).all(0)).all():
            values[~is_near] = self._of_factor(points[~is_near])
        return values
