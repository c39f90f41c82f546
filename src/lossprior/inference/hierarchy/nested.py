"""A mixed model's posterior from about a hundred values of its spreads.

As in Rue, Martino and Chopin (2009, JRSS B 71), the coefficients are among the effects, and only
the few other parameters t are integrated numerically. Here the largest grouping is integrated by
quadrature, and what Laplace's method then misses is measured by importance draws and put back.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.errors import Declined
from lossprior.inference.ascents import top
from lossprior.inference.hierarchy.correction import Correction
from lossprior.inference.hierarchy.spreads import NODES, Spreads
from lossprior.models.hierarchy.conditional import Conditional
from lossprior.models.regression.information import entries
from lossprior.models.regression.limits import is_log_concave
from lossprior.numerics.arrays import Floats
from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.draws import Draws
from lossprior.priors.hierarchy.kernel import HierarchyKernel

MOST_SPREADS, MOST_COEFFICIENTS, MOST_OUTER = 7, 40, 5000
_PRIOR_ERROR = 0.12  # The sd of what is left of the coefficients' prior, which moves no mean.
_QUICK_PRIOR = 1000  # Cells of a design whose prior can be taken at every draw for a small gain.
_MOST_SKEW = 0.9  # Beyond this, one quadratic map no longer gives the quantiles.
_NO_MODE = "The effects' mode could not be found at some spreads."


def against_nesting(kernel: HierarchyKernel, stated: Mapping[int, Any]) -> str | None:
    """Return why a model does not suit, given its stated distributions."""
    space = kernel.space
    sizes = sorted((len(each) * len(each.z), len(each.z)) for each in kernel.rows.members)
    margins = [each.margin for each in space.slots]
    is_plain = all(each.is_normal and not each.is_centred for each in margins)
    if not (sizes and is_plain and any(each.size for each in margins)):
        return "It needs groups with normal effects, and no belief about one group."
    # A count's chance is bounded, so no outlier can be fitted or ignored to make a further peak.
    family = kernel.response.family
    is_single = (family.discrete and not family.has_several_parts) or is_log_concave(
        kernel.response
    )
    if not is_single or kernel.rows.terms.has_kink:
        return "The rows' likelihood is not smooth and log-concave."
    if not all(each.is_log_concave for each in stated.values() if each.domain.is_line):
        return "A stated prior could make a further peak."
    if kernel.information_spreads and not entries(kernel.response).is_flat:
        return "The spreads' prior depends on the coefficients."
    n_outer = sum(size for size, _ in sizes[:-1])
    is_large = space.dimension - space.size > MOST_SPREADS or space.size > MOST_COEFFICIENTS
    if is_large or n_outer > MOST_OUTER or sizes[-1][1] not in NODES:
        return "There are too many spreads, coefficients or crossed effects."
    return None


class Nested:
    """Building one raises `Declined` unless all checks pass. Callers silence NumPy's warnings."""

    def __init__(self, kernel: HierarchyKernel, order: float) -> None:
        self.kernel, self.space, self.correction = kernel, kernel.space, None
        try:
            self.spreads = spreads = Spreads(kernel, order)
            self.emulator = spreads.emulator
            if not spreads.is_normal:
                self.correction = Correction(spreads.latent, self.emulator, spreads.with_parts)
        except np.linalg.LinAlgError:
            raise Declined(_NO_MODE) from None

    def _corrected(self, t: Floats, columns: int | slice) -> Any:
        return self.correction(t, columns) if self.correction else 0.0

    def _coefficients(self, t: Floats, scores: Floats) -> Floats:
        size = self.space.size

        def compute(block: Floats) -> Floats:
            rest = self.emulator.rest(block[:, size:])
            roots = rest[:, 1 + size :].reshape(-1, size, size)
            return rest[:, 1 : 1 + size] + np.einsum("nij,nj->ni", roots, block[:, :size])

        rows, step = np.hstack([scores, t]), importance.BATCH
        return np.vstack([compute(rows[i : i + step]) for i in range(0, len(rows), step)])

    def _weighted(self, wanted: float) -> tuple[Floats, Floats, float]:
        """Return points, weights and their log normaliser, from draws of t with this worth."""
        fit, size = self.emulator, self.space.size
        found = fit.draws(lambda t: self._corrected(t, 0), wanted)
        normals = importance.quasi_normals(len(fit.centre) + 1 + size, 0, len(found.weights))
        kept, scores = found.weights > 0, normals[:, -size:]
        if self.correction:
            self._check_skew(scores := self.correction.probe.skewed(scores))
        t, weights = found.points, found.weights[kept]
        gamma = self._coefficients(t, scores + self._corrected(t, slice(1, None)))
        points = self.spreads.points(t[kept], gamma[kept])
        logs = np.log(weights) + self._rest_of_prior(points, weights)
        weights, log_mean = importance.normalised(np.fmax(logs, -np.inf))
        return points, weights, found.log_normaliser + log_mean + np.log(len(logs))

    @cached_property
    def draws(self) -> Draws:
        """Points of the hierarchy's space. Their normaliser is short of `log_constant`."""
        fit, wanted = self.emulator, importance.LEAST_ESS * 1.25
        points, weights, log_normaliser = self._weighted(wanted)
        if wanted / 4 < (ess := importance.effective_size(weights)) < 0.9 * wanted:
            points, weights, log_normaliser = self._weighted(1.2 * wanted**2 / ess)
        if not importance.effective_size(weights) > 0.9 * wanted:
            raise Declined("The coefficients' prior is too far from normal.")
        ess, effects = importance.effective_size(weights), "integrated exactly"
        if self.correction:
            ess, count = min(ess, self.correction.ess), self.spreads.latent.n_points
            effects = f"integrated by adaptive Gauss-Hermite quadrature on {count} nodes"
        measures = {
            "method": "nested Laplace approximation, corrected by importance sampling",
            "ess": ess,
            "fit_error": fit.error,
            "n_spreads": len(fit),
            "effects": effects,
        }
        return Draws(points, weights, measures, None, None, log_normaliser)

    @property
    def log_constant(self) -> float:
        """What the draws' normaliser leaves out."""
        return self.space.layout.log_volume + self.kernel.rows.terms.constant

    def _rest_of_prior(self, points: Floats, weights: Floats) -> Floats:
        """Return what the quadratic leaves of γ's log prior, or a plane through that."""
        size, few = self.space.size, points[importance.scattered(weights, 32 + 4 * points.shape[1])]

        def left_at(at: Floats) -> Floats:
            centred = np.hstack([np.tile(self.spreads.gamma, (len(at), 1)), at[:, size:]])
            left = self.spreads.log_first(at) - self.spreads.log_first(centred)
            return left - self.spreads.prior.at(at[:, :size].T)[0]

        left, mean = left_at(few), few.mean(0)[:size]
        slopes = np.linalg.lstsq(few[:, :size] - mean, left - left.mean())[0]
        is_quick = len(self.kernel.rows) * size < _QUICK_PRIOR
        if (left - few[:, :size] @ slopes).std() < _PRIOR_ERROR / (3 if is_quick else 1):
            return (points[:, :size] - mean) @ slopes + left.mean()
        return left_at(points)

    def prior_weights(self, points: Floats) -> Floats:
        """Return the weights that put that rest back into equally likely points."""
        logs = self._rest_of_prior(points, np.ones(len(points)))
        return importance.normalised(np.fmax(logs, -np.inf))[0]

    def typical_spreads(self, count: int) -> Iterator[tuple[Floats, Conditional]]:
        """Yield points whose spreads stand for the posterior's, each with the mode of x there."""
        spreads, t = self.spreads, self.draws.points[:, self.space.size :].copy()
        t[:, spreads.sds] = np.exp(t[:, spreads.sds] / 2)  # A root's moments keep the sd's mean.
        t = importance.condensed(t, self.draws.weights, count)
        t[:, spreads.sds] = np.arcsinh(t[:, spreads.sds] ** 2 / spreads.units)
        for point, found in zip(spreads.points(t, spreads.gamma), spreads.modes(t), strict=True):
            if found is None:
                raise Declined(_NO_MODE)
            yield point, found

    def _check_skew(self, scores: Floats) -> None:
        size = self.space.size
        root = self.emulator.rest(self.emulator.centre[None])[0, 1 + size :].reshape(size, size)
        stated = self.space.layout.to_stated @ root @ scores[:2048].T
        skews = (stated * stated * stated).mean(1) / stated.std(1) ** 3
        if not np.abs(skews).max() < _MOST_SKEW:
            raise Declined("A coefficient is too skewed.")

    def mode(self) -> Floats | None:
        """Return the point at which the stated parameters' density has an interior maximum."""
        fit = self.emulator

        def log_height(t: Floats) -> Floats:
            smooth = fit.smooth(t) + self._corrected(t, 0)
            return smooth + fit.rest(t)[:, 0] + self.spreads.exact(t, jacobian=False)

        tried = fit.centre + 1.5 * importance.quasi_normals(len(fit.centre), 0, 256) @ fit.root.T
        tried = np.maximum(tried, edge := fit.floor + 0.01 * fit.root.diagonal())
        start = tried[np.nanargmax(log_height(tried))]
        if (start == edge).any():
            return None
        found = top(log_height, start, fit.root)
        t = (start + fit.root @ found.point)[None]
        if not found.converged or (t - fit.floor < 0.1 * fit.root.diagonal()).any():
            return None
        # With other effects summed out, γ's mode moves as its mean does, less its own skew's part.
        scores = np.zeros((1, self.space.size))
        scores += self._corrected(t, slice(1, None)) * (len(self.space.levels) > 1)
        return self.spreads.points(t, self._coefficients(t, scores))[0]
