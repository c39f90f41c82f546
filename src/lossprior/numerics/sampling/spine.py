"""Importance sampling along a curved ridge, which no grid or single proposal can follow cheaply.

One axis is the spine. At knots along it the other axes are fitted by a normal, first by Laplace's
method and then by their weighted moments; between knots the fits are interpolated. That is a
triangular transport map (Marzouk, Moselhy, Parno and Spantini 2016), fed with Sobol points.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from lossprior.errors import Declined
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.lines import log_sum_exp
from lossprior.numerics.optimise.many_peaks import ascend_all, differenced
from lossprior.numerics.quadrature.grid import log_stretch_slope, stretch, unstretch
from lossprior.numerics.sampling.draws import Draws
from lossprior.numerics.sampling.importance import (
    LogDensity,
    effective_size,
    evaluated,
    normalised,
    quasi_normals,
)

# Knots, on the grid's stretched coordinate. Each stage starts from where the last one points.
_STAGES = (
    (1, 2, 3),
    (4.5, 6, 7.5),
    (9, 11, 13),
    (15.5, 18, 21),
    (25, 30, 36),
    (44, 54, 66),
    (84, 104, 128),
)
_FADED = 18.0  # A fall in the log of the mass.
_SPACING = 0.3  # Of differences, in sds: wide enough to describe the bulk, and to ride over noise.
_N_PILOTS, _N_CELLS, _N_PARTS = 128, 4096, 8
_AS_GUESSED = 4.0
_MOST_ERROR = 0.024  # Three standard errors of 4,000 independent draws.
_MOST_TRIES, _MOST_TURNS = 4, 10
_MOST_LOST = 1e-3  # The mass per unit of the stretched coordinate where a ridge is lost.


class _Knots(NamedTuple):
    """Rising places on the spine, and at each the other axes' centre, root, log mass and skews."""

    t: Floats
    centres: Floats
    roots: Floats
    log_masses: Floats
    skews: Floats

    def chosen(self, rows: Any) -> "_Knots":
        return _Knots(*(each[rows] for each in self))

    def joined(self, other: "_Knots") -> "_Knots":
        both = _Knots(*map(np.concatenate, zip(self, other, strict=True)))
        both = both.chosen(np.isfinite(both.log_masses))
        return both.chosen(both.t.argsort())


def _heavier(normals: Floats, skews: Any = 0.0) -> tuple[Floats, Floats]:
    """Return normal draws with their tails stretched, and the log of the density of those.

    Each of the `skews`, between -1 and 1, stretches one tail more and keeps the mean at 0.
    """
    even, odd = np.cosh(normals / 2), np.sinh(normals / 2)
    logs = -(normals**2) / 2 - np.log(0.9 * np.sqrt(2 * np.pi) * (even + skews * odd))
    return 1.8 * (odd + skews * (even - np.exp(1 / 8))), logs.sum(-1)


class Spine:
    """The ridge of a density along one `axis`, from a peak with this `covariance`.

    On a `heavy` axis the tails are powers, and the other axes level off far out.
    """

    def __init__(
        self, log_density: LogDensity, peak: Floats, covariance: Floats, axis: int, heavy: bool
    ) -> None:
        self.log_density, self.axis, self.heavy = log_density, axis, heavy
        self._middle, self._unit = peak[axis], np.sqrt(covariance[axis, axis])
        slopes = covariance[axis] / self._unit
        rest = np.delete(np.delete(covariance - np.outer(slopes, slopes), axis, 0), axis, 1)
        t = np.array([-0.5, 0.5])
        centres = np.delete(peak + np.outer(t, slopes), axis, 1)
        roots = np.array([np.linalg.cholesky(rest)] * 2)
        self.knots = self._climbed(_Knots(t, centres, roots, np.full(2, np.inf), 0 * centres))
        if not np.isfinite(self.knots.log_masses).all():
            raise Declined("No ridge runs through the peak.")
        self.lost_mass = 0.0
        self._extend()

    def _points(self, t: Floats, others: Floats) -> Floats:
        own = np.broadcast_to(self._middle + self._unit * stretch(t), others.shape[:-1])
        return np.insert(others, self.axis, own, axis=-1)

    def _heights(self, t: Floats, others: Floats) -> Floats:
        """Return the log-density of t and the other axes."""
        points = self._points(t, others)
        values = evaluated(self.log_density, points.reshape(-1, points.shape[-1]))
        return values.reshape(points.shape[:-1]) + log_stretch_slope(t) + np.log(self._unit)

    def _climbed(self, guess: _Knots) -> _Knots:
        """Return Laplace's fit at each knot; its log mass is minus infinity where there is none.

        Against a wall the curvature never settles. A peak about as high as was guessed is then
        kept with the guessed root, for the moments to correct.
        """
        t, centres, roots, *_ = guess
        differences = differenced(lambda others, rows: self._heights(t[rows, None], others))
        turns = iter(range(_MOST_TURNS))
        latest, is_near = np.array(roots), np.zeros(len(t), dtype=bool)

        def slopes(points: Floats, bases: Floats, _: Floats, rows: Any) -> Any:
            if next(turns, None) is None:  # A climb that takes longer has left the ridge.
                return np.full(len(rows), np.nan), 0 * points, 0 * bases
            found = differences(points, bases, np.full(len(rows), _SPACING), rows)
            is_sound = np.isfinite(found[2]).all((1, 2))
            sizes, axes = np.linalg.eigh(found[2][is_sound])
            scaled = axes / np.sqrt(np.clip(np.abs(sizes), 0.1, None))[:, None]
            latest[rows[is_sound]] = bases[is_sound] @ scaled
            steps = np.einsum("ij,ijk->ik", found[1][is_sound], scaled)
            is_settled = (sizes[:, 0] > 0.02) & (sizes[:, -1] < 30)
            is_near[rows[is_sound]] = is_settled & (np.abs(steps).max(1) < 2)
            return found

        peaks = ascend_all(slopes, centres, roots, 0.3)
        roots = np.swapaxes(np.linalg.qr(latest.swapaxes(1, 2), mode="r"), 1, 2)
        roots = roots * np.sign(roots.diagonal(0, 1, 2))[:, None]
        roots = np.where(is_near[:, None, None], roots, guess.roots)
        logs = peaks.values + np.log(np.sqrt(2 * np.pi) * roots.diagonal(0, 1, 2)).sum(-1)
        is_kept = is_near | (np.abs(logs - guess.log_masses) < _AS_GUESSED)
        return _Knots(t, peaks.points, roots, np.where(is_kept, logs, -np.inf), guess.skews)

    def _at(self, t: Floats) -> _Knots:
        """Return the fits between the knots, or beyond them in a straight line."""
        knots = self.knots
        before = np.clip(knots.t.searchsorted(t) - 1, 0, len(knots.t) - 2)
        low, high = knots.chosen(before), knots.chosen(before + 1)
        share = (t - low.t) / (high.t - low.t)
        along = (stretch(t) - stretch(low.t)) / (stretch(high.t) - stretch(low.t))
        along = np.clip(share, -1, 2) if self.heavy else along
        centres = low.centres + along[:, None] * (high.centres - low.centres)
        roots = low.roots + np.clip(along, 0, 1)[:, None, None] * (high.roots - low.roots)
        logs = low.log_masses + along * (high.log_masses - low.log_masses)
        skews = low.skews + np.clip(along, 0, 1)[:, None] * (high.skews - low.skews)
        return _Knots(t, centres, roots, logs, skews)

    def _extend(self) -> None:
        """Add knots outward, until the mass has faded or the ridge is lost."""
        signs = [-1, 1]
        for stage in _STAGES:
            t = np.outer(signs, stage).ravel()
            for _ in range(_MOST_TRIES):
                self.knots = knots = self.knots.joined(self._climbed(self._at(t)))
                ends, heights = knots.t[[0, -1]], knots.log_masses
                is_open = heights[[0, -1]] > heights.max() - _FADED
                sides = [t[(t < ends[0]) & is_open[0]], t[(t > ends[1]) & is_open[1]]]
                # A knot halfway to the first that failed gives the rest a better start.
                halves = [
                    (e + s[np.abs(s).argmin()]) / 2
                    for e, s in zip(ends, sides, strict=True)
                    if len(s)
                ]
                if not len(t := np.concatenate([*sides, halves])):
                    break
            for sign in list(signs):
                end = knots.chosen(0 if sign < 0 else -1)
                depth = knots.log_masses.max() - end.log_masses
                if depth > _FADED or abs(end.t) < stage[-1] or stage == _STAGES[-1]:
                    self.lost_mass += np.exp(-depth) / 2.5
                    signs.remove(sign)
            if not signs:
                return

    @property
    def length(self) -> float:
        """How much of the stretched coordinate holds mass, with a fading tail counting less."""
        knots = self.knots
        return float(np.trapezoid(np.exp((knots.log_masses - knots.log_masses.max()) / 4), knots.t))

    def _refine(self) -> None:
        """Add a knot halfway between two, for as long as it is not where they said it would be."""
        rough = np.ones(len(self.knots.t) - 1, dtype=bool)
        for _ in range(4):
            knots, top = self.knots, self.knots.log_masses.max()
            rough &= np.maximum(knots.log_masses[1:], knots.log_masses[:-1]) > top - _FADED / 1.5
            if not rough.any():
                return
            guess = self._at(((knots.t[1:] + knots.t[:-1]) / 2)[rough])
            found = self._climbed(guess)
            moves = np.linalg.solve(guess.roots, (found.centres - guess.centres)[..., None])
            is_off = (np.abs(moves).max((1, 2)) > 0.7) | (
                np.abs(found.log_masses - guess.log_masses) > 0.4
            )
            self.knots = knots.joined(found)
            beside = np.isin(self.knots.t, found.t[is_off])
            rough = beside[1:] | beside[:-1]

    def _match_moments(self) -> None:
        """Move each fit toward its weighted draws, since a skewed density's peak is off centre."""
        t, centres, roots, *_ = self.knots
        offsets, log_proposal = _heavier(quasi_normals(centres.shape[1], 0, _N_PILOTS))
        offsets, log_proposal = 1.4 * offsets, log_proposal - centres.shape[1] * np.log(1.4)
        logs = self._heights(t[:, None], centres[:, None] + offsets @ roots.swapaxes(1, 2))
        logs = logs - log_proposal + np.log(roots.diagonal(0, 1, 2)).sum(-1, keepdims=True)
        totals = log_sum_exp(logs)
        weights = np.nan_to_num(np.exp(logs - totals[:, None]))
        worth = np.nan_to_num(1 / (weights**2).sum(-1), posinf=0)
        trust = (worth / (worth + 2))[:, None, None]
        means = weights @ offsets
        gaps = offsets - means[:, None]
        covariances = (gaps * weights[..., None]).swapaxes(1, 2) @ gaps
        widened = np.linalg.cholesky(trust * covariances + (1 - trust) * np.eye(len(means.T)))
        centres = centres + (roots @ means[..., None])[..., 0]
        thirds = (weights[:, None] @ (gaps @ np.linalg.inv(widened).swapaxes(1, 2)) ** 3)[:, 0]
        skews = np.clip(thirds / 2, -0.7, 0.7) * trust[:, 0]
        knots = _Knots(t, centres, roots @ widened, totals - np.log(_N_PILOTS), skews)
        self.knots = knots.chosen(np.isfinite(totals))

    def covers(self, point: Floats) -> bool:
        """Say whether a point, such as another peak, lies on the ridge."""
        t = unstretch((point[[self.axis]] - self._middle) / self._unit)
        _, (centre,), (root,), *_ = self._at(t)
        offset = np.linalg.solve(root, np.delete(point, self.axis) - centre)
        return bool(self.knots.t[0] < t[0] < self.knots.t[-1] and np.abs(offset).max() < 3)

    def draws(self, count: int) -> Draws:
        """Return weighted draws, or decline if they are worth too few."""
        self._refine()
        for _ in range(3):
            self._match_moments()
        t = self.knots.t
        edges = np.linspace(t[0] - 1, t[-1] + 1, _N_CELLS + 1)
        logs = self._at((edges[1:] + edges[:-1]) / 2).log_masses
        # The flatter part guards against a poor fit, and reaches the tails.
        chances = 0.8 * normalised(logs)[0] + 0.2 * normalised(logs / 3)[0]
        normals = quasi_normals(self.knots.centres.shape[1] + 1, 0, count)
        t = np.interp(ndtr(normals[:, 0]), np.append(0, chances.cumsum()), edges)
        _, centres, roots, _, skews = self._at(t)
        offsets, log_proposal = _heavier(normals[:, 1:], skews)
        cell = np.clip(edges.searchsorted(t) - 1, 0, _N_CELLS - 1)
        log_proposal = log_proposal + np.log(chances[cell] / (edges[1] - edges[0]))
        log_proposal -= np.log(roots.diagonal(0, 1, 2)).sum(-1)
        others = centres + np.einsum("ijk,ik->ij", roots, offsets)
        weights, log_total = normalised(self._heights(t, others) - log_proposal)
        points, ess = self._points(t, others), effective_size(weights)
        # Uneven weights hint at heavier ones that were not drawn, which no spread can show.
        error = float(_error(points, weights) * (count / ess) ** 2 + self.lost_mass)
        if not (error < _MOST_ERROR and self.lost_mass < _MOST_LOST):
            raise Declined("The posterior's ridge could not be followed.")
        found = {"method": "importance sampling along a ridge", "error": error, "ess": ess}
        found["n_draws"] = count
        kept = weights > 0
        return Draws(
            points[kept],
            weights[kept],
            found,
            self.log_density,
            None,
            log_total,
            reaches_tails=True,
        )


def normality(log_density: LogDensity, centre: Floats, root: Floats) -> float:
    """Return the effective share of draws from Laplace's approximation; 0.9 if it is exact."""
    offsets, log_proposal = _heavier(quasi_normals(len(centre), 0, 1024))
    weights = normalised(evaluated(log_density, centre + offsets @ root.T) - log_proposal)[0]
    return effective_size(weights) / len(weights)


def _error(points: Floats, weights: Floats) -> float:
    """Return three standard errors of a marginal probability, from the spread between parts."""
    cuts = np.quantile(points[: len(points) // _N_PARTS], [0.1, 0.3, 0.5, 0.7, 0.9], axis=0)
    parts = weights.reshape(_N_PARTS, 1, -1)
    below = (points[:, None] < cuts).reshape(_N_PARTS, parts.shape[-1], -1)
    shares = (parts @ below)[:, 0] / parts.sum(-1)
    return float(3 * shares.std(0, ddof=1).max() / np.sqrt(_N_PARTS))


def longest_spines(
    log_density: LogDensity, peak: Floats, covariance: Floats, axes: Sequence[tuple[int, bool]]
) -> list[Spine]:
    """Return the two spines on which the mass reaches farthest; each axis comes with `heavy`.

    Examples
    --------
    >>> banana = lambda v: -v[:, 0] ** 2 / 2 - 50 * (v[:, 1] - v[:, 0] ** 2) ** 2
    >>> (spine,) = longest_spines(banana, np.zeros(2), np.diag([1, 0.01]), [(0, False)])
    >>> found = spine.draws(2**14)
    >>> round(float(found.weights @ found.points[:, 1]), 2)
    1.0
    """
    spines = []
    for axis, heavy in axes:
        with suppress(Declined, np.linalg.LinAlgError):
            spines.append(Spine(log_density, peak, covariance, axis, heavy))
    return sorted(spines, key=lambda each: -each.length)[:2]
