"""A log-likelihood as a weighted sum over independent units: their influence, and its refits."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lossprior.analysis.fitting.base import Influence, Resampler
from lossprior.errors import ConvergenceError
from lossprior.numerics.arrays import Floats, Mask
from lossprior.numerics.optimise.many_peaks import Heights, Peaks
from lossprior.numerics.optimise.peak import stencil

SPACING = 1e-2  # Of differences, in standard deviations.
_SETTLED = 0.02  # In standard deviations. The step is still taken, so the error is far less.
_CLOSING = 0.6  # The most that a step may be of the one before, for shared steps to go on.
_FAR = 3.0  # A step in a log or a logit that must cost something, if the maximiser is finite.
_CELLS = 2**20  # Of points by units, held at a time.


def whitening(curvature: Floats) -> Floats:
    """Return steps, as columns, along which the curvature is the identity."""
    try:
        return np.linalg.inv(np.linalg.cholesky(curvature)).T
    except np.linalg.LinAlgError:
        raise ConvergenceError(
            "The loss does not curve in every direction at the best fit. Add data or a belief."
        ) from None


class Units(Resampler):
    """Σ count × log-likelihood, over records or over clusters of groups.

    A model gives `values`, `stated` and `climb`. The rest follows by differences, unless the model
    has a quicker way.

    Attributes
    ----------
    point, basis
        The maximiser under `counts`, and as columns steps of about a standard deviation.
    centre, open_axes
        An ordinary point, and the axes along which a maximiser may run off from it.
    functions
        For each stated parameter, a row with its gradient at `point`, to any scale.
    has_bends
        Whether the curvature differs enough between units to matter.
    is_regular
        Whether Newton's steps from `point` lead to the maximiser under other counts.
    spacing, slack
        Of differences, in standard deviations; and a loss of log-likelihood that counts as none.
    """

    point: Any
    basis: Floats
    centre: Floats
    open_axes: Sequence[int]
    functions: Floats
    has_bends = True
    is_regular = False
    spacing, slack = SPACING, 1e-5

    @abstractmethod
    def values(self, points: Floats) -> Floats:
        """Return the log-likelihoods, as (point, unit), less any constants."""

    @abstractmethod
    def stated(self, points: Floats, ends: Floats) -> Floats:
        """Return a row of parameters for each point; `ends` is ±1 where an axis has run off."""

    @abstractmethod
    def climb(self, counts: Floats) -> Peaks:
        """Return the maximum under each row of counts."""

    def heights(self, counts: Floats) -> Heights:
        """Return the sum under each row of counts."""

        def heights(points: Floats, chosen: Any) -> Floats:
            found, weights = np.empty(points.shape[:2]), counts[chosen, :, None]
            step = max(_CELLS // (points.shape[1] * counts.shape[1]), 1)
            for at in (slice(start, start + step) for start in range(0, len(points), step)):
                values = self.values(points[at].reshape(-1, points.shape[2]))
                found[at] = (values.reshape(*found[at].shape, -1) @ weights[at])[..., 0]
            return found

        return heights

    @property
    def moves(self) -> Floats:
        """Steps like those of `basis`, along which the units pull on the fit."""
        return self.basis

    def derivatives(self) -> tuple[Floats, Floats]:
        """Return the units' scores, and the sum's curvature, along `moves`."""
        spacing, (offsets, weights) = self.spacing, stencil(self.moves.shape[1])
        found = weights @ self.values(self.point + spacing * (self.moves @ offsets).T)
        return found[0] / spacing, found[1:] @ self.counts / -(spacing**2)

    @cached_property
    def local(self) -> tuple[Floats, Floats]:
        """Steps along which the sum's curvature is the identity, and the scores along them."""
        scores, curvature = self.derivatives()
        steps = whitening(curvature)
        return self.moves @ steps, steps.T @ scores

    def gradients(self, points: Floats, counts: Floats, chosen: Any) -> Floats:
        """Return the gradient along `local`'s steps at each point, under its own row of counts."""
        moves = np.vstack([np.zeros(points.shape[1]), SPACING * self.local[0].T])
        found = self.heights(counts)(points[:, None] + moves, chosen)
        # With a curvature of about 1, a difference on one side falls short by half its spacing.
        return (found[:, 1:] - found[:, :1]) / SPACING + SPACING / 2

    def influence(self) -> Influence:
        steps, scores = self.local
        directions = self.functions @ steps
        directions /= np.hypot.reduce(directions, axis=1, keepdims=True)
        bends = (lambda: self.bends(directions @ steps.T)) if self.has_bends else None
        return Influence(scores, self.counts, directions, bends)

    def bends(self, moves: Floats) -> Floats:
        """Return each unit's curvature along each row of `moves`."""
        values = self.values(self.point + SPACING * np.vstack([0 * moves[0], moves, -moves]))
        return (2 * values[0] - np.add(*np.split(values[1:], 2))) / SPACING**2

    @cached_property
    def _settled(self) -> float:
        return _SETTLED**2 * min(self.influence().variance_ratio, 1.0)

    def _by_shared_curvature(self, counts: Floats) -> tuple[Floats, Mask]:
        """Return points, and which have settled. A draw is given up once it stops closing in."""
        (basis, scores), count = self.local, len(counts)
        last = counts @ scores.T
        points, settled = self.point + last @ basis.T, np.zeros(count, dtype=bool)
        active, sizes = np.arange(count), (last**2).sum(1)
        while len(active):
            chosen = slice(None) if len(active) == count else active
            steps = self.gradients(points[active], counts, chosen)
            lengths = (steps**2).sum(1)
            closing = lengths < _CLOSING**2 * sizes
            points[active] += steps @ basis.T
            settled[active] = done = closing & (lengths < self._settled)
            active, sizes = active[closing & ~done], lengths[closing & ~done]
        return points, settled

    def ends(self, heights: Heights, peaks: Peaks, scale: float = 1.0) -> Floats:
        """Return ±1 for each axis of each peak on which the sum levels off that way, else 0."""
        ends = np.zeros_like(peaks.points)
        for axis in self.open_axes:
            moved = peaks.points[:, axis] - self.centre[axis]
            if len(far := np.flatnonzero(np.abs(moved) > _FAR)):
                beyond = peaks.points[far]
                beyond[:, axis] += _FAR * np.sign(moved[far])
                far = far[
                    heights(beyond[:, None], far)[:, 0] > peaks.values[far] - self.slack * scale
                ]
                ends[far, axis] = np.sign(moved[far])
        return ends

    def refit(self, counts: Floats) -> Peaks:
        points, converged = np.empty((len(counts), len(self.point))), np.zeros(len(counts), bool)
        if self.is_regular:
            points, converged = self._by_shared_curvature(counts)
        ends = np.zeros_like(points)
        if not converged.all():
            rest = np.flatnonzero(~converged) if converged.any() else slice(None)
            found = self.climb(counts[rest])
            points[rest], converged[rest] = found.points, found.converged
            ends[rest] = self.ends(lambda *at: self.heights(counts[rest])(*at), found)
        return Peaks(self.stated(points, ends), np.zeros(len(points)), converged)
