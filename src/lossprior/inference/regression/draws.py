"""Weighted draws from a regression's kernel, in coordinates that suit its shape."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError
from lossprior.inference.regression.ends import End
from lossprior.inference.regression.peaks import laplace_covariance
from lossprior.inference.regression.separated import RowSets, is_separated
from lossprior.inference.regression.wide import WideKernel, has_stand_in
from lossprior.numerics.arrays import Floats
from lossprior.numerics.hmc import WithGradients
from lossprior.numerics.importance import Adapter
from lossprior.numerics.proposals import Mixture, Proposal, fitted_mixture
from lossprior.numerics.sampling import Draws, sample_density
from lossprior.priors.regression.kernel import Kernel


class Folded:
    """The kernel, with each coefficient measured from the peak in units of the family's spread.

    Coefficients spread as the family does, which makes a funnel; these coordinates remove it.
    """

    def __init__(self, kernel: Kernel, ends: list[End], peak: Floats, root: Floats) -> None:
        self.kernel, self.peak, self.root = kernel, peak, root
        self._rates = np.zeros(len(peak))
        for end in ends:
            if end.widening and not kernel.response.family.discrete:
                self._rates[kernel.size + end.place] = end.sign * end.widening / (1 + abs(end.side))
        self.centre = peak + kernel.size * root @ (self._rates @ root)

    def unfolded(self, points: Floats) -> Floats:
        """Return (γ, v)."""
        moves = points - self.peak
        moves[..., : self.kernel.size] *= np.exp(moves @ self._rates)[..., None]
        return self.peak + moves

    def log_density(self, points: Floats, roughly: bool = True) -> Floats:
        """Return the log-density in these coordinates."""
        log_stretch = (points - self.peak) @ self._rates
        return (
            self.kernel.log_density(self.unfolded(points), roughly) + self.kernel.size * log_stretch
        )

    def with_gradient(self, point: Floats) -> tuple[float, Floats]:
        """Return the log-density and its gradient at one point."""
        value, gradient, *_ = self.kernel.local(self.unfolded(point), False)
        return self._refolded(point, value, gradient)

    def _refolded(self, points: Floats, values: Any, gradients: Floats) -> tuple[Any, Floats]:
        """Carry the kernel's values and gradients at the unfolded points to these coordinates."""
        size, moves = self.kernel.size, points - self.peak
        log_stretch = moves @ self._rates
        gradients[..., :size] *= np.exp(log_stretch)[..., None]
        outward = size + (gradients[..., :size] * moves[..., :size]).sum(-1)
        return values + size * log_stretch, gradients + np.multiply.outer(outward, self._rates)

    def _stand_in(self) -> WithGradients:
        wide = WideKernel(self.kernel, self.peak, self.root)
        return lambda points: self._refolded(points, *wide(self.unfolded(points)))

    def _around(self, peak: Floats) -> Proposal:
        """Return a peak's Laplace approximation, in these coordinates and with heavy tails."""
        size, moves = self.kernel.size, peak - self.peak
        shrink = np.where(np.arange(len(peak)) < size, np.exp(-moves @ self._rates), 1.0)
        slopes = np.diag(shrink)
        slopes[:size] -= np.outer((shrink * moves)[:size], self._rates)
        covariance = slopes @ laplace_covariance(self.kernel, peak) @ slopes.T
        return Proposal(self.peak + shrink * moves, np.linalg.cholesky(covariance), 5.0)

    def _between(self, other_peaks: Sequence[Floats]) -> Adapter:
        """Return an adapter whose proposals always cover every peak."""
        fixed = tuple(map(self._around, [self.peak, *other_peaks]))

        def adapt(points: Floats, weights: Floats) -> Mixture:
            fitted, shares = fitted_mixture(points, weights), np.full(len(fixed), 0.4 / len(fixed))
            return Mixture(fitted.parts + fixed, np.append(0.6 * fitted.shares, shares))

        return adapt

    def draw(self, method: str | None, other_peaks: Sequence[Floats] = ()) -> Draws:
        """Return draws of (γ, v)."""
        kernel, adapt = self.kernel, self._between(other_peaks) if other_peaks else None
        if is_separated(kernel, self.peak):
            adapt = RowSets(kernel, self.peak)
        draws = sample_density(
            self.log_density,
            self.centre,
            self.root @ self.root.T,
            gradient=self.with_gradient,
            stand_in=self._stand_in if method is None and has_stand_in(kernel) else None,
            adapt=adapt,
            method=method,
        )
        if other_peaks and draws.proposal is None:
            raise ConvergenceError(
                "The posterior has peaks far apart, which a Markov chain cannot weigh against "
                "each other. Leave method out, look into the outlying rows, or raise the least "
                "df, as in lp.family('student_t', df=(4, inf))."
            )
        return replace(draws, transform=self.unfolded)
