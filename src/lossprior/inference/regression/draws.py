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


def draw(kernel: Kernel, ends: list[End], peak: Floats, root: Floats, method: str | None) -> Draws:
    """Return draws of (γ, v).

    Coefficients spread as the family's own spread does, which makes a funnel. So they are sampled
    as distances from the peak in units of that spread.
    """
    size = kernel.size
    stretches = np.zeros(len(peak) - size)
    for end in ends:
        if end.widening and not kernel.response.family.discrete:
            stretches[end.place] = end.sign * end.widening / (2 if end.side else 1)

    def unfolded(points: Floats) -> Floats:
        log_stretch = (points[..., size:] - peak[size:]) @ stretches
        gamma = peak[:size] + np.exp(log_stretch)[..., None] * (points[..., :size] - peak[:size])
        return np.concatenate([gamma, points[..., size:]], axis=-1)

    def log_density(points: Floats) -> Floats:
        log_stretch = (points[:, size:] - peak[size:]) @ stretches
        return kernel.log_density(unfolded(points)) + size * log_stretch

    def with_gradient(point: Floats) -> tuple[float, Floats]:
        log_stretch, true = (point[size:] - peak[size:]) @ stretches, unfolded(point)
        value, gradient, _ = kernel.local(true, False)
        gradient[size:] += stretches * (size + gradient[:size] @ (true - peak)[:size])
        gradient[:size] *= np.exp(log_stretch)
        return value + size * log_stretch, gradient

    covariance = root @ root.T
    centre = peak + size * covariance[:, size:] @ stretches
    draws = sample_density(
        log_density,
        centre,
        covariance,
        gradient=with_gradient,
        stand_in=lambda: _with_fixed_leverages(kernel, peak, root),
        method=method,
    )
    return replace(draws, transform=unfolded)


def _with_fixed_leverages(kernel: Kernel, peak: Floats, root: Floats) -> WithGradient | None:
    """Return the density with its determinant replaced by a tangent, which costs a pass, not p."""
    factor, layout = kernel.factor, kernel.layout
    weight_and_slopes = entries(kernel.response).weight_and_slopes
    if not isinstance(factor, Determinant) or weight_and_slopes is None or kernel.size < 20:
        return None
    around = peak + np.random.default_rng(0).normal(size=(8, len(peak))) @ root.T
    weights = (weight_and_slopes(layout.predictor(each), *layout.constants())[0] for each in around)
    loads = factor.rule.power * np.mean([factor.leverages(each)[1] for each in weights], axis=0)

    def with_gradient(point: Floats) -> tuple[float, Floats]:
        eta = layout.predictor(point)
        slopes = kernel.likelihood.slopes(eta, (), False)
        weights, first, _ = weight_and_slopes(eta, *layout.constants())
        value = slopes.value + loads @ np.log(np.maximum(weights, 1e-300))
        return value, layout.columns @ (slopes.first[0] + loads * first)

    return with_gradient
