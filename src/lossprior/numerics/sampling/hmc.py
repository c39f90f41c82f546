"""Hamiltonian chains that move in step, for a density that costs far less a point in blocks.

The normal approximation's own motion is a rotation, which is followed exactly. Only the rest of
the gradient needs small steps, so a few of them give a nearly independent draw (Shahbaba, Lan,
Johnson and Neal 2014, Statistics and Computing 24).
"""

from collections.abc import Callable
from math import ceil, pi
from typing import TypeAlias

import numpy as np

from lossprior.errors import Declined
from lossprior.numerics.arrays import Floats
from lossprior.numerics.progress import progress
from lossprior.numerics.sampling.chains import MOST_DIVERGING, N_CHAINS, Chains, until_mixed

WithGradients: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""Maps points of shape (m, d) to m values and their gradients."""

_MOST_DRAWS = 3000  # In each chain.
_MOST_STEPS = 48
_ACCEPTANCE = 0.8


class _Ensemble:
    """The chains' state. A point is `centre + root @ z`."""

    def __init__(self, density: WithGradients, centre: Floats, root: Floats, reach: int) -> None:
        self.density, self.centre, self.root, self._reach = density, centre, root, reach
        self.rng, self.n_steps, self.n_diverging = np.random.default_rng(1), 4.0, 0
        self.z = self.rng.normal(size=(N_CHAINS, len(centre))) * 0.7
        self.excess, self.force = self._beyond_normal(self.z)

    def _beyond_normal(self, z: Floats) -> tuple[Floats, Floats]:
        values, gradients = self.density(self.centre + z @ self.root.T)
        return values + (z * z).sum(1) / 2, gradients @ self.root + z

    def move(self) -> float:
        """Move each chain by about `reach` quarter turns, and return the share accepted."""
        n_steps = ceil(self.n_steps)
        angle = self.rng.uniform(0.8, 1.2, (N_CHAINS, 1)) * pi / 2 / n_steps
        cos, sin = np.cos(angle), np.sin(angle)
        z, force, speed = self.z, self.force, self.rng.normal(size=self.z.shape)
        gain = ((z * z + speed * speed).sum(1)) / 2 - self.excess
        for _ in range(n_steps * (self.rng.integers(2 * self._reach - 1) + 1)):
            speed = speed + angle / 2 * force
            z, speed = cos * z + sin * speed, cos * speed - sin * z
            excess, force = self._beyond_normal(z)
            speed += angle / 2 * force
        gain += excess - (z * z + speed * speed).sum(1) / 2
        self.n_diverging += int((~(gain > -1000)).sum())
        accepted = gain > -self.rng.exponential(size=N_CHAINS)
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

    def draw(self) -> Floats:
        """Move, and return each chain's point."""
        self.move()
        return self.centre + self.z @ self.root.T


@np.errstate(all="ignore")
def hmc(
    density: WithGradients, centre: Floats, root: Floats, least_ess: float, reach: int = 1
) -> Chains:
    """Return draws that pass the same checks as NUTS's must, or decline.

    A `reach` above 1 makes the paths that many times longer, which pays under long tails.

    Examples
    --------
    >>> gammas = lambda x: ((3 * x - np.exp(x)).sum(1), 3 - np.exp(x))
    >>> chains = hmc(gammas, np.ones(5), np.eye(5), 4000)
    >>> round(float(np.exp(chains.points).mean()), 1)
    3.0
    """
    chains = _Ensemble(density, centre, root, reach)
    with progress("Tuning the chains", 3) as advance:
        chains.tune(8)
        for length in (10, 20):
            advance(1)
            places, gradients = chains.tune(max(length, len(centre) * length // 200))
            if not np.isfinite(gradients).all() or chains.n_steps == _MOST_STEPS:
                raise Declined("Hamiltonian chains need too many steps here.")
            chains.whiten(places, gradients)
        chains.tune(8)
    chains.n_diverging = 0
    first = int(1.7 * least_ess / N_CHAINS)
    found = until_mixed(chains.draw, "Hamiltonian Monte Carlo", least_ess, first, _MOST_DRAWS)
    if chains.n_diverging > MOST_DIVERGING * found.diagnostics["n_draws"]:
        raise Declined(f"{chains.n_diverging} Hamiltonian paths diverged.")
    return found._replace(diagnostics=found.diagnostics | {"divergences": chains.n_diverging})
