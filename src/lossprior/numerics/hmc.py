"""Hamiltonian chains that move in step, for a density that costs far less a point in blocks.

The normal approximation's own motion is a rotation, which is followed exactly. Only the rest of
the gradient needs small steps, so a few of them give a nearly independent draw.
"""

from collections.abc import Callable
from math import ceil, pi
from typing import TypeAlias

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.nuts import MOST_DIVERGING, WORST_R_HAT, Chains, mixing
from lossprior.numerics.progress import progress

WithGradients: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""Maps points of shape (m, d) to m values and their gradients."""

_N_CHAINS = 32
_MOST_DRAWS = 3000  # In each chain.
_MOST_STEPS = 48
_ACCEPTANCE = 0.8


class _Ensemble:
    """The chains' state. A point is `centre + root @ z`."""

    def __init__(self, density: WithGradients, centre: Floats, root: Floats) -> None:
        self.density, self.centre, self.root = density, centre, root
        self.rng, self.n_steps, self.n_diverging = np.random.default_rng(1), 4.0, 0
        self.z = self.rng.normal(size=(_N_CHAINS, len(centre))) * 0.7
        self.excess, self.force = self._beyond_normal(self.z)

    def _beyond_normal(self, z: Floats) -> tuple[Floats, Floats]:
        values, gradients = self.density(self.centre + z @ self.root.T)
        return values + (z * z).sum(1) / 2, gradients @ self.root + z

    def move(self) -> float:
        """Move each chain by about a quarter turn, and return the share of moves accepted."""
        n_steps = ceil(self.n_steps)
        angle = self.rng.uniform(0.8, 1.2, (_N_CHAINS, 1)) * pi / 2 / n_steps
        cos, sin = np.cos(angle), np.sin(angle)
        z, force, speed = self.z, self.force, self.rng.normal(size=self.z.shape)
        gain = ((z * z + speed * speed).sum(1)) / 2 - self.excess
        for _ in range(n_steps):
            speed = speed + angle / 2 * force
            z, speed = cos * z + sin * speed, cos * speed - sin * z
            excess, force = self._beyond_normal(z)
            speed += angle / 2 * force
        gain += excess - (z * z + speed * speed).sum(1) / 2
        self.n_diverging += int((~(gain > -1000)).sum())
        accepted = gain > -self.rng.exponential(size=_N_CHAINS)
        self.z = np.where(accepted[:, None], z, self.z)
        self.force = np.where(accepted[:, None], force, self.force)
        self.excess = np.where(accepted, excess, self.excess)
        return float(accepted.mean())

    def tune(self, n_moves: int) -> tuple[Floats, Floats]:
        """Adjust the number of steps, and return the places and gradients passed on the way."""
        places, gradients = [], []
        for _ in range(n_moves):
            shortfall = _ACCEPTANCE - self.move()
            self.n_steps = float(np.clip(self.n_steps * np.exp(shortfall), 2, _MOST_STEPS))
            places.append(self.z)
            gradients.append(self.force - self.z)
        return np.vstack(places), np.vstack(gradients)

    def whiten(self, places: Floats, gradients: Floats) -> None:
        """Take the metric S with S cov(gradients) S = cov(places), which is exact for a normal."""
        ridge = np.eye(len(self.centre)) / 10
        inner = np.linalg.cholesky(np.cov(gradients.T) + ridge)
        sizes, axes = np.linalg.eigh(inner.T @ (np.cov(places.T) + ridge) @ inner)
        change = np.linalg.solve(inner.T, axes * sizes**0.25)
        shift = (places + gradients @ change @ change.T).mean(0)
        self.centre, self.root = self.centre + self.root @ shift, self.root @ change
        self.z = np.linalg.solve(change, (self.z - shift).T).T
        self.excess, self.force = self._beyond_normal(self.z)

    def draw(self, n_moves: int) -> Floats:
        """Return points of shape (chain, draw, dimension)."""
        places = np.empty((_N_CHAINS, n_moves, len(self.centre)))
        with progress("Hamiltonian Monte Carlo", n_moves) as advance:
            for index in range(n_moves):
                self.move()
                places[:, index] = self.z
                advance(1)
        return self.centre + places @ self.root.T


@np.errstate(all="ignore")
def hmc(density: WithGradients, centre: Floats, root: Floats, least_ess: float) -> Chains | None:
    """Return draws that pass the same checks as NUTS's must, or None.

    Examples
    --------
    >>> gammas = lambda x: ((3 * x - np.exp(x)).sum(1), 3 - np.exp(x))
    >>> chains = hmc(gammas, np.ones(5), np.eye(5), 4000)
    >>> round(float(np.exp(chains.points).mean()), 1)
    3.0
    """
    chains = _Ensemble(density, centre, root)
    with progress("Tuning the chains", 3) as advance:
        chains.tune(8)
        for length in (10, 20):
            advance(1)
            places, gradients = chains.tune(max(length, len(centre) * length // 200))
            if not np.isfinite(gradients).all() or chains.n_steps == _MOST_STEPS:
                return None
            chains.whiten(places, gradients)
        chains.tune(8)
    chains.n_diverging = 0
    points = chains.draw(int(1.7 * least_ess / _N_CHAINS))
    while chains.n_diverging <= MOST_DIVERGING * _N_CHAINS * (count := points.shape[1]):
        ess, r_hat = mixing(points)
        if ess >= least_ess and r_hat < WORST_R_HAT:
            measures = {"ess": ess, "r_hat": r_hat, "divergences": chains.n_diverging}
            method = "Hamiltonian Monte Carlo"
            return Chains(points, {"method": method, **measures, "n_draws": _N_CHAINS * count})
        growth = max(1.2 * least_ess / ess, 1.2 * (r_hat - 1) / (WORST_R_HAT - 1), 1.3)
        if not count * growth <= _MOST_DRAWS:
            break
        points = np.hstack([points, chains.draw(int(count * (min(growth, 4) - 1)))])
    return None
