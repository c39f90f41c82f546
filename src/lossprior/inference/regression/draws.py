"""Weighted draws from a regression's kernel, in coordinates that suit its shape."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lossprior.errors import ConvergenceError, InputError
from lossprior.inference.regression.ends import End
from lossprior.inference.regression.peaks import laplace_covariance
from lossprior.inference.regression.pivots import by_pivots, can_pivot
from lossprior.inference.regression.separated import RowSets, is_separated
from lossprior.inference.regression.wide import WideKernel, has_stand_in
from lossprior.numerics.arrays import Floats
from lossprior.numerics.importance import Adapter, importance_sample
from lossprior.numerics.proposals import Mixture, Proposal, fitted_mixture
from lossprior.numerics.sampling import Draws, by_stand_in, sample_density
from lossprior.priors.regression.factors import Determinant
from lossprior.priors.regression.kernel import Kernel

_WIDE = 36  # From this dimension on, importance sampling needs many rows and a cheap density.
_MOST_FOR_SETS = 8  # With more coefficients, too many sets of rows matter to list them.
_MOST_WORK = 2e10  # Rows times coefficients squared.
_REACH = 5  # Where the quick stand-in fails, the tails are long.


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

    @property
    def _is_wide(self) -> bool:
        """Whether chains are likely to be faster than importance sampling."""
        factor, size = self.kernel.factor, len(self.peak)
        if size < _WIDE:
            return False
        is_dear = isinstance(factor, Determinant) and not self.kernel.layout.is_sparse
        return is_dear or self.kernel.layout.n_rows < size**2 / 8

    def _check_size(self) -> None:
        """Refuse a determinant that would take hours to sample, with no stand-in to spare it."""
        layout = self.kernel.likelihood.layout
        is_dense = isinstance(self.kernel.factor, Determinant) and not layout.is_sparse
        is_vast = layout.n_rows * layout.size**2 > _MOST_WORK and layout.xp is np
        if is_dense and is_vast and not has_stand_in(self.kernel):
            raise InputError(
                f"Sampling {layout.size:,} coefficients on {layout.n_rows:,} rows would take "
                "hours. Use mode(), fewer coefficients, information=None or device='gpu'."
            )

    def _by_chains(self, centre: Floats, root: Floats, is_full: bool) -> Draws | None:
        """Return Hamiltonian draws, from a quick stand-in or with the whole determinant."""
        if not has_stand_in(self.kernel, is_full):
            return None
        wide = WideKernel(self.kernel, self.peak, self.root, is_full)

        def stand_in(points: Floats) -> tuple[Floats, Floats]:
            return self._refolded(points, *wide(self.unfolded(points)))

        return by_stand_in(self.log_density, stand_in, centre, root, _REACH if is_full else 1)

    def _by_pivots(self) -> Draws | None:
        chains = by_pivots(self.kernel, self.peak) if can_pivot(self.kernel) else None
        return chains and Draws.of_chains(chains, self.log_density)

    def _of_separated(self, method: str | None) -> Draws:
        """Return draws by the two methods that reach every spike. Hamiltonian chains do not."""
        kernel = self.kernel
        if method == "importance" or (method is None and kernel.size <= _MOST_FOR_SETS):
            sets, most = (
                RowSets(kernel, self.peak),
                2**16 if can_pivot(kernel) and not method else None,
            )
            found = importance_sample(self.log_density, self.peak, self.root, sets, most)
            if found.is_sound():
                return Draws.of_weighted(found, self.log_density)
        if method is None and (draws := self._by_pivots()):
            return draws
        remedy = "Leave method out" if method else "Give a belief about y, with c of 1 or more"
        raise ConvergenceError(
            "The predictors separate the outcomes completely, so the posterior lies along thin "
            f"spikes far from its mode, and they could not all be explored. {remedy}. mode() "
            "still gives Firth's estimate."
        )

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
        if is_separated(self.kernel, self.peak):
            return self._of_separated(method)
        self._check_size()
        is_wide = self._is_wide and not (method or other_peaks)

        def rescue(centre: Floats, root: Floats) -> Draws | None:
            quick = None if is_wide else self._by_chains(centre, root, False)
            return quick or self._by_chains(centre, root, True) or self._by_pivots()

        draws = self._by_chains(self.centre, self.root, False) if is_wide else None
        draws = draws or sample_density(
            self.log_density,
            self.centre,
            self.root @ self.root.T,
            gradient=self.with_gradient,
            rescue=rescue,
            adapt=self._between(other_peaks) if other_peaks else None,
            method=method,
        )
        if other_peaks and draws.proposal is None:
            raise ConvergenceError(
                "The posterior has peaks far apart, which a Markov chain cannot weigh against "
                "each other. Leave method out, look into the outlying rows, or raise the least "
                "df, as in lp.family('student_t', df=(4, inf))."
            )
        return replace(draws, transform=self.unfolded)
