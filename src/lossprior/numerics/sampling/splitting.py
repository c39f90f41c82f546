"""A quantity's far tail by subset simulation (Au and Beck 2001, Probab. Eng. Mech. 16).

Beside a turn or a pole, the extreme values fill a thin sheet in the middle of the posterior, at
which no normal proposal can be aimed. Here the highest draws are copied, and then moved by
Metropolis steps that stay above a rising level.
"""

from collections.abc import Callable

import numpy as np

from lossprior.numerics.arrays import Floats
from lossprior.numerics.sampling import importance

_N_PARTICLES, _N_MOVES = 3000, 10
_SURVIVING = 4  # One particle in so many passes each level.
_FEWEST_DISTINCT = 100  # Among those that pass; with fewer, the steps have stopped mixing.


def split_tail(
    log_density: importance.LogDensity,
    z: Floats,
    weights: Floats,
    quantity: Callable[[Floats], Floats],
    start: tuple[float, float],
    deepest: float,
) -> tuple[Floats, Floats]:
    """Return rising values and the log of the chance beyond each, for as far as they are sound.

    `z` are weighted draws, and `start` is a level that many of them pass, with its chance.
    """
    rng, (level, chance) = np.random.default_rng(0), start
    root = np.linalg.cholesky(importance.mean_and_covariance(z, weights)[1] / z.shape[1])
    shares = weights * (quantity(z) >= level)
    z = z[rng.choice(len(z), _N_PARTICLES, p=shares / shares.sum())]
    values, logs = quantity(z), importance.evaluated(log_density, z)
    knots, chances = [], []
    while chance > deepest:
        for _ in range(_N_MOVES):
            # A sheet is about as thick as its chance, but an ordinary tail needs long steps.
            coins, powers = rng.random((2, len(z)))
            lengths = np.where(coins < 0.5, chance * 30**powers / 3, 2 * chance ** (powers**2))
            moved = z + lengths[:, None] * rng.standard_normal(z.shape) @ root.T
            there = quantity(moved)
            if len(rows := np.flatnonzero(there >= level)):
                heights = importance.evaluated(log_density, moved[rows])
                is_taken = np.log(rng.random(len(rows))) < heights - logs[rows]
                rows = rows[is_taken]
                z[rows], values[rows], logs[rows] = moved[rows], there[rows], heights[is_taken]
        best = np.argsort(-values)[: _N_PARTICLES // _SURVIVING]
        if len(np.unique(values[best])) < _FEWEST_DISTINCT:
            break
        level, chance = values[best[-1]], chance / _SURVIVING
        knots += [np.median(values), level]
        chances += [chance * _SURVIVING / 2, chance]
        z, values, logs = (each[best].repeat(_SURVIVING, 0) for each in (z, values, logs))
    return np.array(knots), np.log(chances)
