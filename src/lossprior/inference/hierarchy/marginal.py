"""The density of a hierarchy's parameters with the effects integrated out, and its peak."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.inference.hierarchy.start import by_moments, rough_widths
from lossprior.numerics import importance
from lossprior.numerics.arrays import Floats
from lossprior.numerics.ascent import ascend, by_differences, positive_inverse
from lossprior.numerics.modes import lower_root
from lossprior.numerics.peak import Peak, Points, maximise, polish
from lossprior.priors.hierarchy.kernel import HierarchyKernel

TOLERANCE = 0.01  # Of the sd of the log-density's error, which bounds a mean's error in sds.
_MOST_ON_STENCIL = 24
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

    def __init__(self, kernel: HierarchyKernel, is_wide: bool) -> None:
        self.kernel, self.space, self.integral = kernel, kernel.space, kernel.integral
        self.error, self._bias, self.peak = 0.0, 0.0, np.full(kernel.space.dimension, np.nan)
        self._first_error = 0.0
        start = kernel.start
        if self.integral is not None:
            self.integral = (self.integral.widened() if is_wide else self.integral).near(start)
            start = by_moments(kernel, self.integral.linearised(start))
        self._climb(start, np.diag(rough_widths(kernel)))
        if self.integral is not None:
            self.integral = self.integral.near(self.peak)
            self.check(
                lambda: (
                    self.peak + 1.3 * importance.quasi_normals(len(self.peak), 0, 24) @ self.root.T
                )
            )
            if self._first_error > 10 * TOLERANCE:
                self._climb(self.peak, self.root)

    def is_near(self, points: Floats) -> Any:
        """Say which points are within reach of floating point."""
        return ~(np.abs(points - self.peak)[:, self.space.size :] > _FARTHEST).any(1)

    def log_density(self, points: Floats, jacobian: bool = True) -> Floats:
        """Return the log-density of points, or that of the stated parameters."""
        total = self.kernel.log_prior(points)
        total = total + self.space.log_jacobian(points) if jacobian else total
        if self.integral is None:
            return total
        is_far = ~(self.is_near(points) & np.isfinite(total))
        if not is_far.any():
            return total + self.integral.log_values(points)
        total[is_far] = -np.inf
        if not is_far.all():
            total[~is_far] += self.integral.log_values(points[~is_far])
        return total

    @property
    def log_constant(self) -> float:
        """What `log_density` leaves out."""
        return (
            self.space.layout.log_volume
            + self._bias
            + (self.integral.constant if self.integral else 0.0)
        )

    def _in_steps(
        self, centre: Floats, basis: Floats, jacobian: bool
    ) -> Callable[[Points], Floats]:
        def log_density(steps: Points) -> Floats:
            stacked = np.stack(np.broadcast_arrays(*steps), -1)
            values = self.log_density(centre + stacked.reshape(-1, len(centre)) @ basis.T, jacobian)
            return np.fmax(values, -np.inf).reshape(stacked.shape[:-1])

        return log_density

    def _top(self, start: Floats, basis: Floats, jacobian: bool) -> Peak:
        """Return the peak, in steps along `basis` from `start`."""
        density, origin = self._in_steps(start, basis, jacobian), np.zeros(len(start))
        if len(start) <= _MOST_ON_STENCIL:
            return maximise(density, origin, 1.0)

        def local(at: Floats, curved: bool) -> Any:
            return by_differences(lambda steps: density(list(steps.T)), at, origin + 0.05, curved)

        found = ascend(local, origin, origin + 8, 1e-6)
        root: Any = np.linalg.cholesky(positive_inverse(local(found.point, True).curvature))
        return Peak(found.point, root, found.value, found.decrement < 1e-2)

    def _climb(self, start: Floats, basis: Floats) -> None:
        found = self._top(start, basis, True)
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

    def mode(self) -> Floats | None:
        """Return the interior maximum of the stated parameters' density, if there is one."""
        found = self._top(self.peak, self.root, False)
        if not found.converged:
            return None
        steps: Floats | None = found.point
        if len(self.peak) <= _MOST_ON_STENCIL and (
            self.integral is None or self.integral.method == "exactly"
        ):
            steps = polish(self._in_steps(self.peak, self.root, False), found)
        return None if steps is None else self.peak + self.root @ steps
