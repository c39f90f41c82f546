"""How far the coefficients, at given spreads, are from Laplace's normal; and the way there.

In the normal's scores u, let s be the true log-density's gradient plus u. By Stein's identity,
E g'(u) + E s g(u) = E u g(u). So s, which is 0 under a normal, gives the true moments with very
little noise, and a third of its even part is the map that adds the skew.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from lossprior.models.hierarchy.latent import Conditional, Latent
from lossprior.models.hierarchy.space import Parts
from lossprior.numerics.arrays import Floats
from lossprior.numerics.sampling import importance

_CELLS = 2**17


class Probe(NamedTuple):
    """Mirrored pairs of draws: their scores u and excesses s, by column, and their log weights."""

    u: Floats
    s: Floats
    log_weights: Floats

    @classmethod
    def of(
        cls, latent: Latent, parts: Parts, found: Conditional, shift: Floats, pairs: range
    ) -> "Probe":
        """Evaluate the true density around the mode plus `shift`, which is in scores."""
        half = importance.quasi_normals(latent.size, pairs.start, pairs.stop)
        normals = np.hstack([half, -half]).reshape(-1, latent.size).T
        u = normals + shift[:, None]
        x = found.mode[:, None] + linalg.solve_triangular(found.cholesky, u, lower=True, trans="T")
        cells = len(latent.rows) * latent.n_nodes ** len(found.peaks)
        blocks = np.array_split(x, min(1 + cells * x.shape[1] // _CELLS, x.shape[1]), axis=1)
        values, gradients, _ = zip(
            *(latent.evaluate(parts, e, found.peaks) for e in blocks), strict=True
        )
        s = (
            linalg.solve_triangular(
                found.cholesky, np.hstack(gradients), lower=True, check_finite=False
            )
            + u
        )
        logs = np.concatenate(values) - found.height + (normals**2).sum(0) / 2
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

    def prior_sample_size(self, count: int) -> float:
        """Return how many independent draws would give the last `count` means and sds as well."""
        u, s = (
            self.u[-count:] - self.mean[-count:, None],
            self.s[-count:] - self.mean[-count:, None],
        )
        terms = np.vstack([s, s * u / 2**0.5])
        terms = (terms - (terms @ self.weights)[:, None]) * self.weights
        return float(1 / ((terms[:, ::2] + terms[:, 1::2]) ** 2).sum(1).max())

    def skewed(self, normals: Floats) -> Floats:
        """Return rows of normal scores with the true covariance and skew of the last of u."""
        count = normals.shape[1]
        u, s, weights = self.u[-count:].T, self.s[-count:].T, self.weights
        u, s = u - weights @ u, s - weights @ s
        pairs = np.triu_indices(count)

        def products(z: Floats) -> Floats:
            return z[:, pairs[0]] * z[:, pairs[1]] - (pairs[0] == pairs[1])

        even, features = (s[::2] + s[1::2]) / 2, products((u[::2] - u[1::2]) / 2)
        ridge = np.eye(features.shape[1])
        slopes = np.linalg.solve(features.T @ features + ridge, features.T @ (even - even.mean(0)))
        moved = normals + products(normals) @ slopes / 3
        moved -= moved.mean(0)
        excess = s.T * weights @ u
        wanted = np.linalg.cholesky(np.eye(count) + (excess + excess.T) / 2)
        return moved @ np.linalg.solve(np.linalg.cholesky(moved.T @ moved / len(moved)).T, wanted.T)
