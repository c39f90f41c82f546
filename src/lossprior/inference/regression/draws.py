"""Weighted draws from a regression's kernel, in coordinates that suit its shape."""

from dataclasses import replace

import numpy as np

from lossprior.inference.regression.ends import End
from lossprior.models.regression.information import entries
from lossprior.numerics.arrays import Floats
from lossprior.numerics.nuts import WithGradient
from lossprior.numerics.sampling import Draws, sample_density
from lossprior.priors.regression.factors import Determinant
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
        size, true = self.kernel.size, self.unfolded(point)
        log_stretch = (point - self.peak) @ self._rates
        value, gradient, *_ = self.kernel.local(true, False)
        gradient += self._rates * (size + gradient[:size] @ (true - self.peak)[:size])
        gradient[:size] *= np.exp(log_stretch)
        return value + size * log_stretch, gradient

    def draw(self, method: str | None) -> Draws:
        """Return draws of (γ, v)."""
        draws = sample_density(
            self.log_density,
            self.centre,
            self.root @ self.root.T,
            gradient=self.with_gradient,
            stand_in=self._with_fixed_leverages,
            method=method,
        )
        return replace(draws, transform=self.unfolded)

    def _with_fixed_leverages(self) -> WithGradient | None:
        """Return the density with its determinant replaced by a tangent, which costs far less."""
        kernel, factor, layout = self.kernel, self.kernel.factor, self.kernel.layout
        weight_and_slopes = entries(kernel.response).weight_and_slopes
        if not isinstance(factor, Determinant) or weight_and_slopes is None or kernel.size < 20:
            return None
        around = self.peak + np.random.default_rng(0).normal(size=(8, kernel.size)) @ self.root.T
        found = (weight_and_slopes(layout.predictor(each), *layout.constants()) for each in around)
        loads = factor.rule.power * np.mean(
            [factor.leverages(each[0])[1] for each in found], axis=0
        )

        def with_gradient(point: Floats) -> tuple[float, Floats]:
            eta = layout.predictor(point)
            slopes = kernel.likelihood.slopes(eta, (), False)
            weights, first, _ = weight_and_slopes(eta, *layout.constants())
            value = slopes.value + loads @ np.log(np.maximum(weights, 1e-300))
            return value, layout.columns @ (slopes.first[0] + loads * first)

        return with_gradient
