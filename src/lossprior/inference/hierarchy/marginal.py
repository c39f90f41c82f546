"""The density of a hierarchy's parameters with the effects integrated out, and its peak."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.inference.ascents import MOST_ON_STENCIL, in_steps, top
from lossprior.inference.hierarchy.start import by_moments, rough_widths
from lossprior.models.hierarchy.quadrature import Quadrature
from lossprior.models.hierarchy.single import SingleQuadrature
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.modes import Laplace, lower_root
from lossprior.numerics.optimise.peak import polish
from lossprior.numerics.sampling import importance
from lossprior.priors.hierarchy.kernel import HierarchyKernel

TOLERANCE = 0.01  # Of the sd of the log-density's error, which bounds a mean's error in sds.
_MANY = 256  # Points, which repay a check of single precision.
_FARTHEST = 25.0  # In a log spread, from the peak; beyond it there is only rounding error.


class Marginal:
    """A proper posterior, up to `log_constant`. Callers silence NumPy's warnings.

    Attributes
    ----------
    integral
        With as many nodes as the checks so far have called for.
    peak, root
        Laplace's approximation.
    error
        The sd, over the posterior, of the integral's estimated error.
    """

    def __init__(self, kernel: HierarchyKernel, is_wide: bool, near: Laplace | None = None) -> None:
        self.kernel, self.space, self.integral = kernel, kernel.space, kernel.integral
        self.error, self._bias, self.peak = 0.0, 0.0, np.full(kernel.space.dimension, np.nan)
        self._first_error, self._single = 0.0, tuple[Any, ...]((None, None))
        start = near.point if near else kernel.start
        if self.integral is not None:
            self.integral = (self.integral.widened() if is_wide else self.integral).near(start)
            start = start if near else by_moments(kernel, self.integral.linearised(start))
        self._climb(start, near.root if near else np.diag(rough_widths(kernel)))
        if self.integral is not None:
            self.integral = self.integral.near(self.peak)
            self.check(self._around)
            if self._first_error > 10 * TOLERANCE:
                self._climb(self.peak, self.root)

    def is_near(self, points: Floats) -> Any:
        """Say which points are within reach of floating point."""
        return ~(np.abs(points - self.peak)[:, self.space.size :] > _FARTHEST).any(1)

    def _quick(self) -> Any:
        """Return the integral in single precision, if rows are costly and that is seen to do."""
        exact, rows = self.integral, self.kernel.rows
        if self._single[0] is not exact:
            self._single = exact, exact
            is_plain = rows.records.is_exact.all() and rows.records.truncation is None
            if type(exact) is Quadrature and is_plain and rows.response.auxiliary:
                single, points = SingleQuadrature(exact), self._around()
                if np.std(single.log_values(points) - exact.log_values(points)) < TOLERANCE:
                    self._single = exact, single
        return self._single[1]

    def _around(self) -> Floats:
        return self.peak + 1.3 * importance.quasi_normals(len(self.peak), 0, 24) @ self.root.T

    def log_density(self, points: Floats, jacobian: bool = True, roughly: bool = False) -> Floats:
        """Return the log-density of points, or that of the stated parameters."""
        total = self.kernel.log_prior(points)
        total = total + self.space.log_jacobian(points) if jacobian else total
        if self.integral is None:
            return total
        is_far = ~(self.is_near(points) & np.isfinite(total))
        integral = self._quick() if roughly and len(points) >= _MANY else self.integral
        if not is_far.any():
            return total + integral.log_values(points)
        total[is_far] = -np.inf
        if not is_far.all():
            total[~is_far] += integral.log_values(points[~is_far])
        return total

    @property
    def log_constant(self) -> float:
        """What `log_density` leaves out."""
        return (
            self.space.layout.log_volume
            + self._bias
            + (self.integral.constant if self.integral else 0.0)
        )

    def _climb(self, start: Floats, basis: Floats) -> None:
        found = top(self.log_density, start, basis)
        basis, peak = (
            basis @ found.basis if np.isfinite(found.height) else basis * np.nan,
            start + basis @ found.point,
        )
        if not np.isfinite(basis).all():
            raise ConvergenceError(
                "The posterior's peak could not be found. Look for extreme values in the data, "
                "or add a belief."
            )
        self.peak, self.root = peak, lower_root(basis)

    def check(self, probes: Callable[[], Floats]) -> bool:
        """Add nodes until the next rule agrees at the probes; say whether none were needed."""
        integral = first = self.integral
        if integral is None or integral.finer() is None:
            return True
        points = probes()
        values = integral.log_values(points)
        while (finer := integral.finer()) is not None:
            better = finer.log_values(points)
            gaps = (better - values)[np.isfinite(better - values)]
            self.error, self._bias = float(gaps.std()), float(gaps.mean())
            self._first_error = max(self._first_error, self.error)
            if self.error < TOLERANCE / 2:
                break
            integral, values, self._bias = finer, better, 0.0
        self.integral = integral
        return integral is first

    def mode(self, near: Laplace) -> Floats | None:
        """Return the interior maximum of the stated parameters' density, if there is one."""
        density = partial(self.log_density, jacobian=False)
        found = top(density, near.point, near.root)
        if not found.converged:
            return None
        steps: Floats | None = found.point
        if len(self.peak) <= MOST_ON_STENCIL and (
            self.integral is None or self.integral.method == "exactly"
        ):
            steps = polish(in_steps(density, *near), found)
        return None if steps is None else near.point + near.root @ steps
