"""How far the coefficients, at given spreads, are from Laplace's normal; and the way there.

In the normal's scores u, let s be the true log-density's gradient plus u. By Stein's identity,
E g'(u) + E s g(u) = E u g(u). So s, which is 0 under a normal, gives the true moments with very
little noise, and a third of its even part is the map that adds the skew.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from lossprior.errors import Declined
from lossprior.models.hierarchy.conditional import Conditional
from lossprior.models.hierarchy.integral import in_blocks
from lossprior.models.hierarchy.latent import Latent
from lossprior.models.hierarchy.space import Parts
from lossprior.numerics.arrays import Floats
from lossprior.numerics.sampling import importance
from lossprior.numerics.sampling.emulator import Emulator

_MOST_PAIRS, _FIRST_PAIRS = 4096, 32
_NEGLIGIBLE = 0.004  # Of the log weights' variance: so small an error has no slope that matters.
_LEAST_EFFICIENCY = 0.03
_UNSKEWED = 0.04  # A skew that comes from so small an even part moves a 95% end by under 0.03 sd.


class Probe(NamedTuple):
    """Mirrored pairs of draws: their scores u and excesses s, by column, and their log weights."""

    u: Floats
    s: Floats
    log_weights: Floats

    @classmethod
    def of(
        cls, latent: Latent, parts: Parts, found: Conditional, shift: Floats, half: Floats
    ) -> "Probe":
        """Evaluate the true density at `shift` ± each row of `half`, which are in scores."""
        normals = np.hstack([half, -half]).reshape(-1, latent.size).T
        u = normals + shift[:, None]
        values, gradients = latent.around(parts, found, found.moves(u))
        s = linalg.solve_triangular(found.cholesky, gradients, lower=True, check_finite=False) + u
        logs = values - found.height + (normals**2).sum(0) / 2
        is_sound = np.isfinite(logs + s.sum(0))
        return cls(u, np.where(is_sound, s, 0), np.where(is_sound, logs, -np.inf))

    def joined(self, other: "Probe") -> "Probe":
        """Return both sets of draws."""
        return Probe(*(np.hstack(each) for each in zip(self, other, strict=True)))

    @property
    def weights(self) -> Floats:
        """Weights that sum to 1."""
        return importance.normalised(self.log_weights)[0]

    @property
    def log_ratio(self) -> float:
        """The log of the true integral over Laplace's."""
        return importance.normalised(self.log_weights)[1]

    @property
    def mean(self) -> Floats:
        """The true mean of u."""
        return self.s @ self.weights

    def effective_size(self, count: int) -> float:
        """Return how many independent draws would give the last `count` means and sds as well."""
        u, s = self._centred(count)
        terms = np.vstack([s, s * u / 2**0.5])
        terms = (terms - (terms @ self.weights)[:, None]) * self.weights
        return float(1 / ((terms[:, ::2] + terms[:, 1::2]) ** 2).sum(1).max())

    def _centred(self, count: int) -> tuple[Floats, Floats]:
        u, s = (each[-count:] for each in (self.u, self.s))
        return u - u @ self.weights[:, None], s - s @ self.weights[:, None]

    def unevenness(self, count: int) -> float:
        """Return the largest sd of the last `count` excesses' even parts, which make the skew."""
        return float((self.s[-count:, ::2] + self.s[-count:, 1::2]).std(1).max() / 2)

    def skewed(self, normals: Floats) -> Floats:
        """Return rows of normal scores with the true covariance and skew of the last of u."""
        count, (u, s) = normals.shape[1], self._centred(normals.shape[1])
        first, second = np.triu_indices(count)

        def products(z: Floats) -> Floats:
            return z[first] * z[second] - (first == second)[:, None]

        even, features = (s[:, ::2] + s[:, 1::2]) / 2, products((u[:, ::2] - u[:, 1::2]) / 2)
        even -= even.mean(1, keepdims=True)
        slopes = (
            np.linalg.solve(features @ features.T + np.eye(len(first)), features @ even.T).T / 3
        )
        moved = in_blocks(lambda z: z.T + slopes @ products(z.T.copy()), normals, len(first) // 2).T
        moved = moved - moved.mean(0)
        excess = s * self.weights @ u.T
        wanted = np.linalg.cholesky(np.eye(count) + (excess + excess.T) / 2)
        return moved @ np.linalg.solve(np.linalg.cholesky(moved.T @ moved / len(moved)).T, wanted.T)


Solver = Callable[[Floats], Iterable[tuple[Parts, Conditional]]]


class Correction:
    """Laplace's error at the spreads' centre, and its slope along each of their axes.

    `solve` gives the conditional at rows of t. `ess` is the worth of what is known of γ.
    """

    def __init__(self, latent: Latent, fit: Emulator, solve: Solver) -> None:
        size = latent.space.size
        self._latent, self._centre, self._size = latent, fit.centre, size
        self._slopes = np.zeros((len(fit.centre), 1 + size))
        (centre,) = solve(fit.centre[None])
        shift = self._drawn(centre, np.zeros(latent.size), 0, 8).s.mean(1)
        self.probe = probe = self._enough(centre, shift)
        self._middle = np.append(probe.log_ratio, probe.mean[-size:])
        if probe.log_weights.var() < _NEGLIGIBLE:
            return
        # The same draws serve at every place, so that their noise cancels in the slopes.
        count = int(np.clip(4 + 60 * probe.log_weights.var(), 4, 32))
        places = np.maximum(
            fit.centre + np.vstack([fit.root.T, -fit.root.T]) * 1.2, fit.floor + 0.02
        )
        probes = (self._drawn(each, shift, 0, count) for each in solve(places))
        table = [[each.log_ratio, *each.mean[-size:]] for each in probes]
        design = np.column_stack([places - fit.centre, np.ones(len(places))])
        self._slopes = np.linalg.lstsq(design, table)[0][:-1]

    def _drawn(self, at: tuple[Parts, Conditional], shift: Floats, start: int, stop: int) -> Probe:
        return Probe.of(self._latent, *at, shift, importance.quasi_normals(len(shift), start, stop))

    def _enough(self, at: tuple[Parts, Conditional], shift: Floats) -> Probe:
        size, probe = self._size, self._drawn(at, shift, 0, count := _FIRST_PAIRS)
        least = size * (size + 1) * 3 // 4 * (probe.unevenness(size) > _UNSKEWED)
        while (worth := probe.effective_size(size)) < importance.LEAST_ESS or count < least:
            efficiency = importance.effective_size(probe.weights) / (2 * count)
            needed = count * importance.LEAST_ESS / worth
            if efficiency < _LEAST_EFFICIENCY or needed > 2 * _MOST_PAIRS or count >= _MOST_PAIRS:
                raise Declined("The coefficients and the effects are too far from normal.")
            stop = max(int(np.clip(needed * 1.05, 1.25 * count, 4 * count)), least)
            probe, count = probe.joined(self._drawn(at, shift, count, stop)), stop
        if not worth > 0:
            raise Declined("The likelihood overflows near its mode.")
        self.ess = worth
        return probe

    def __call__(self, t: Floats, columns: int | slice) -> Floats:
        """Return what is added to the log marginal, and then to the mean of γ's scores."""
        return self._middle[columns] + (t - self._centre) @ self._slopes[:, columns]
