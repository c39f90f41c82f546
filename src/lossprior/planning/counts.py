"""The number of failures among units whose chances are uncertain together.

References
----------
Hong (2013). On computing the distribution function for the Poisson binomial distribution.
Computational Statistics and Data Analysis 59, 41-51.
"""

import numpy as np

from lossprior.errors import InputError
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.listed import Listed
from lossprior.numerics.distributions.univariate import MOST_LISTED_VALUES

MOST_GROUPS = 200  # Units of nearly the same chance are merged beyond this.
_TOGETHER = 25
_REACH, _DIED = 8.0, 32.0  # In sds; and minus the log of a term of the transform that is dropped.


def failure_count(chances: Floats, weights: Floats, counts: Floats) -> Listed:
    """Return the mixture, over the weighted rows of `chances`, of a sum of binomial counts."""
    means, variances = chances @ counts, chances * (1 - chances) @ counts
    mean = float(weights @ means)
    moments = mean, float(weights @ (variances + (means - mean) ** 2))
    if len(counts) > MOST_GROUPS:
        order = (weights @ chances).argsort()
        starts = np.linspace(0, len(counts), MOST_GROUPS, endpoint=False).astype(int)
        expected = np.add.reduceat((chances * counts)[:, order], starts, axis=1)
        counts = np.add.reduceat(counts[order], starts)
        chances = expected / counts
    reach = np.ceil(_REACH * np.sqrt(variances) + _REACH)
    firsts = np.maximum(np.floor(means - reach), 0).astype(int)
    least, span = firsts.min(), np.ptp(firsts) + 2 * reach.max() + 2
    if span > MOST_LISTED_VALUES:
        raise InputError(
            f"More than {MOST_LISTED_VALUES:,} counts are likely. Derive the share that fails."
        )
    masses, order = np.zeros(int(span)), variances.argsort()
    for some in np.split(order, range(_TOGETHER, len(order), _TOGETHER)):
        size = int(2 * reach[some].max() + 2)
        angles = 2 * np.pi * np.fft.rfftfreq(size)
        angles = angles[2 * variances[some].min() * np.sin(angles / 2) ** 2 < _DIED]
        steps = chances[some, None] * np.expm1(-1j * angles)[:, None]
        sizes = np.log1p(np.maximum(2 * steps.real + np.abs(steps) ** 2, 1e-16 - 1)) / 2
        phases = np.arctan2(steps.imag, 1 + steps.real) @ counts + np.outer(firsts[some], angles)
        found = np.fft.irfft(np.exp(sizes @ counts + 1j * phases), size) * weights[some, None]
        np.add.at(masses, firsts[some, None] - least + np.arange(size), found)
    values = least + np.arange(len(masses), dtype=float)
    return Listed.of(
        values, np.where((masses > 1e-13) & (values <= counts.sum()), masses, 0), moments
    )
