"""Many Metropolis chains in step, for a cheap density with funnels and several peaks.

Each step is along the difference of two earlier draws (ter Braak and Vrugt 2008, Statistics and
Computing 18), or is a fresh draw from a mixture that covers the peaks. Both are fixed after the
warm-up. The chains run in the asinh of each coordinate, in which a power tail is short.
"""

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.sampling.chains import Chains, until_mixed
from lossprior.numerics.sampling.importance import (
    LEAST_ESS,
    LogDensity,
    Weighted,
    evaluated,
    scattered,
)
from lossprior.numerics.sampling.proposals import Mixture, fitted_mixture

_N_WALKERS = 512
_STEPS_A_DRAW = 6
_ROUNDS, _DRAWS_A_ROUND = 3, 8  # Of the warm-up.
_FIRST_CHECK, _MOST_DRAWS = 50, 1200
_LEAST_STEP = 0.04  # Of a difference. A whole one leaps between peaks.


class _Walkers:
    def __init__(self, log_density: LogDensity, starts: Floats, peaks: Floats) -> None:
        self._log_density, self._rng = log_density, np.random.default_rng(0)
        low, self._centre, high = np.quantile(starts, [0.1, 0.5, 0.9], axis=0)
        self._unit = (high - low) / 2 + 1e-9
        self._peaks = np.arcsinh((peaks - self._centre) / self._unit)
        every = np.arcsinh((starts - self._centre) / self._unit)
        self.at = every[:_N_WALKERS].copy()
        self._heights = self._height(self.at)
        self.learn(every)

    def outward(self, at: Floats) -> Floats:
        return self._centre + self._unit * np.sinh(at)

    def _height(self, at: Floats) -> Floats:
        return evaluated(self._log_density, self.outward(at)) + np.log(np.cosh(at)).sum(1)

    def learn(self, draws: Floats) -> None:
        self._archive, every = draws, np.vstack([draws, self._peaks])
        self._mixture: Mixture = fitted_mixture(every, np.full(len(every), 1 / len(every)))

    def _try(self, proposed: Floats, log_ratio: Floats | float = 0.0) -> None:
        heights = self._height(proposed)
        is_taken = heights - self._heights + log_ratio > -self._rng.exponential(size=_N_WALKERS)
        self.at[is_taken], self._heights[is_taken] = proposed[is_taken], heights[is_taken]

    def move(self) -> Floats:
        rng, size = self._rng, self.at.shape[1]
        for step in range(_STEPS_A_DRAW):
            if step % 2:
                fresh, log_fresh = self._mixture.points(rng.normal(size=(_N_WALKERS, size + 1)))
                order = rng.permutation(_N_WALKERS)
                self._try(fresh[order], self._mixture.log_density(self.at) - log_fresh[order])
                continue
            first, second = self._archive[rng.integers(len(self._archive), size=(2, _N_WALKERS))]
            lengths = _LEAST_STEP ** np.maximum(rng.uniform(-0.2, 1, (_N_WALKERS, 1)), 0)
            moves = rng.random(self.at.shape) < rng.uniform(0.2, 1.5, (_N_WALKERS, 1))
            self._try(self.at + lengths * moves * (first - second))
        return self.at.copy()


def ensemble(log_density: LogDensity, pilot: Weighted, peaks: Floats) -> Chains:
    """Return draws from chains that start at a pilot's, and can reach the points in `peaks`."""
    starts = pilot.points[scattered(pilot.weights, 8 * _N_WALKERS)]
    walkers = _Walkers(log_density, np.random.default_rng(0).permutation(starts), peaks)
    for _ in range(_ROUNDS):
        walkers.learn(np.vstack([walkers.move() for _ in range(_DRAWS_A_ROUND)]))
    found = until_mixed(walkers.move, "ensemble Metropolis", LEAST_ESS, _FIRST_CHECK, _MOST_DRAWS)
    return found._replace(points=walkers.outward(found.points))
