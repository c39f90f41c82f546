"""Further peaks: heavy tails can either follow a cluster of outlying rows or ignore it."""

from math import inf

import numpy as np

from lossprior.models.regression.location_scale import scale_of, tail_index
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.ascent import Peak, positive_inverse
from lossprior.priors.regression.kernel import Kernel

_N_SUBSETS, _N_REFINED, _N_CLIMBED = 64, 8, 3
_MOST_ROWS, _MOST_SIZE = 500, 40
_NEGLIGIBLE = 9.0  # In the log of a peak's mass.
_APART = 9.0  # In squared sds, beyond the number of coefficients.


def laplace_covariance(kernel: Kernel, point: Floats) -> Floats | None:
    """Return the inverse of the curvature at a peak, or None if it is not finite."""
    value, _, curvature, _ = kernel.local(point, True)
    if curvature is None or not np.isfinite(value + curvature.sum()):
        return None
    covariance = positive_inverse(curvature)
    return (covariance + covariance.T) / 2


@np.errstate(all="ignore")
def all_peaks(kernel: Kernel) -> list[Peak]:
    """Return the peaks that have mass and lie apart, highest first."""
    size, response, first = kernel.layout.main.size, kernel.response, kernel.climb(kernel.start)
    is_heavy = size <= _MOST_SIZE and tail_index(response) < inf
    if not is_heavy or kernel.likelihood.records.is_exact.sum() <= 2 * size:
        return [first]
    if (covariance := laplace_covariance(kernel, first.point)) is None:
        return [first]
    found = [(first, covariance)]

    def is_new(point: Floats) -> bool:
        gaps = [(point[:size] - peak.point[:size], cov[:size, :size]) for peak, cov in found]
        return all(gap @ positive_inverse(spread) @ gap > _APART + size for gap, spread in gaps)

    n_climbed = 0
    for gamma, scale in zip(*_resistant_fits(kernel), strict=True):
        if n_climbed == _N_CLIMBED or not is_new(gamma):
            continue
        start = np.concatenate([gamma, first.point[size : kernel.size], np.zeros(len(response.v))])
        if (own := scale_of(response)) and own.name in response.names:
            place = response.names.index(own.name)
            coordinate = response.domains[place].coordinate(scale**own.power)
            start[kernel.size + place] = np.nan_to_num(coordinate, posinf=0, neginf=0)
        peak, n_climbed = kernel.climb(start), n_climbed + 1
        if peak.decrement < 1e-4 and is_new(peak.point):
            covariance = laplace_covariance(kernel, peak.point)
            found += [] if covariance is None else [(peak, covariance)]
    masses = np.array([peak.value + np.linalg.slogdet(spread)[1] / 2 for peak, spread in found])
    kept = [found[place][0] for place in np.flatnonzero(masses > masses.max() - _NEGLIGIBLE)]
    return sorted(kept, key=lambda peak: -peak.value) or [first]


def _resistant_fits(kernel: Kernel) -> tuple[Floats, Floats]:
    """Return planes that pass close to many rows, and their residuals' scales.

    They start through random sets of as many rows as coefficients, some of which hold no outlier.
    """
    likelihood, layout, rng = kernel.likelihood, kernel.layout.main, np.random.default_rng(0)
    records = likelihood.records
    chosen = np.flatnonzero(records.is_exact)
    if len(chosen) > _MOST_ROWS or np.ptp(records.weights[chosen]):
        shares = records.weights[chosen]
        chosen = rng.choice(chosen, _MOST_ROWS, p=shares / shares.sum())
    rows = chosen if likelihood.index is None else likelihood.index[chosen]
    matrix = layout.columns[:, rows].T
    y = kernel.response.linked(records.low[chosen])
    y = y - (0 if layout.offset is None else layout.offset[rows])
    ridge = 1e-9 * np.eye(layout.size)

    def steps(rows: Floats, weights: Floats, residuals: Floats) -> Floats:
        weighted = rows.swapaxes(-1, -2) * weights[:, None]
        totals = weighted @ residuals[..., None]
        return floats(np.linalg.solve(weighted @ rows + ridge, totals)[..., 0])

    centre = np.linalg.lstsq(matrix, y)[0]
    y, subsets = y - matrix @ centre, rng.integers(len(y), size=(_N_SUBSETS, layout.size + 1))
    fits = steps(matrix[subsets], np.ones(subsets.shape), y[subsets])
    rank = (2 * len(y)) // 5 + layout.size // 2
    for turn in range(6):
        residuals = y - fits @ matrix.T
        scales = np.partition(np.abs(residuals), rank, axis=1)[:, rank] + 1e-9 * np.abs(y).max()
        best = scales.argsort()[:_N_REFINED]
        fits, residuals, scales = fits[best], residuals[best], scales[best]
        if turn < 5:
            fits = fits + steps(matrix, 1 / (1 + (residuals / scales[:, None] / 3) ** 2), residuals)
    return centre + fits, 1.5 * scales
