"""Weighted draws from a regression's kernel, in coordinates that suit its shape."""

from dataclasses import replace

import numpy as np

from lossprior.inference.regression.ends import End
from lossprior.inference.regression.separated import RowSets, is_separated
from lossprior.models.regression.information import entries
from lossprior.numerics.arrays import Floats
from lossprior.numerics.sampling import Draws, StandIn, sample_density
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
            adapt=RowSets(self.kernel, self.peak) if is_separated(self.kernel, self.peak) else None,
            method=method,
        )
        return replace(draws, transform=self.unfolded)

    def _with_fixed_leverages(self) -> StandIn | None:
        """Return the density with its determinant replaced by a tangent, which costs far less."""
        kernel, factor, layout = self.kernel, self.kernel.factor, self.kernel.layout
        weight_and_slopes = entries(kernel.response).weight_and_slopes
        if not isinstance(factor, Determinant) or weight_and_slopes is None or kernel.size < 30:
            return None
        around = self.peak + np.random.default_rng(0).normal(size=(8, kernel.size)) @ self.root.T
        found = (weight_and_slopes(layout.predictor(each), *layout.constants()) for each in around)
        loads = factor.rule.power * np.mean(
            [factor.leverages(each[0])[1] for each in found], axis=0
        )

        def with_gradient(point: Floats) -> tuple[float, Floats]:
            eta = layout.predictor(point)
            slopes = kernel.likelihood.slopes(eta, (), False)
            first = weight_and_slopes(eta, *layout.constants())[1]
            value = slopes.value + loads @ entries(kernel.response).log_of_weight(
                eta, *layout.constants()
            )
            return value, layout.columns @ (slopes.first[0] + loads * first)

        def log_density(points: Floats) -> Floats:
            total, log_weight = (
                kernel.likelihood.log_values(points),
                entries(kernel.response).log_of_weight,
            )
            for _, rows, blocks in layout.tiles(len(points)):
                for draws in blocks:
                    eta = layout.block(points[draws], layout.columns[:, rows], rows)
                    total[draws] += log_weight(eta, *layout.constants(rows)) @ loads[rows]
            return total

        return StandIn(log_density, with_gradient)
